"""Following the gradient flow dw/dt = −∇E with a stiff integrator, many members at once."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from basinlab.analysis.census.field import DENSE_LIMIT, Expansion, Field, has_kinks
from basinlab.analysis.census.program import program
from basinlab.analysis.census.scales import Scales
from basinlab.analysis.census.shapes import MemberFloats, MemberInts, MemberMask, WeightVector
from basinlab.analysis.census.stepping import HORIZON, FlowState, StepLimits, StopReason, Values, step_block
from basinlab.analysis.census.valleys import Track, step_alone
from basinlab.analysis.census.values import as_blocks, as_rows
from basinlab.engine.shapes import WeightMatrix

TOLERANCE = 1e-3  # of a step's error; 2,047 of 2,048 XOR members ended as with 1e-5, in a third of the time
BAND_TOLERANCE = 0.12  # of the rounding's width; at 0.8, 5% of ReLU members on XOR oscillated across a kink
MAX_STEPS = 3000  # XOR needs at most 600; a tanh fit whose weights grow like a power of time, over 1,000
CALL_ENTRIES = 2**15  # of the Hessians in one call; with one block a call, XOR took 1.4 times as long
BUSY = 0.75  # members are regrouped into blocks once a smaller share of a block's lanes is running
CALL_WORK = 2**31  # steps × weights² × examples in one call: about 0.3 s, for which Ctrl-C has to wait

# The compiled program takes its `FlowState` as one array, because each argument adds to the cost of a call.
PackedStates = Float[np.ndarray, "members packed"]
PackedBlocks = Float[Array, "blocks packed lanes"]
_Outcome = tuple[Array, Expansion]  # the packed state after a step, and the expansion before it
# The state, its track, the point of the last expansion, that expansion, and the steps left in this call.
_Carry = tuple[FlowState[Array], Track[Array] | None, Array, Expansion, Array]


class FlowResult(NamedTuple):
    """What one call of `follow` did to each member.

    Attributes:
        weights: Where it stopped.
        stop_reason: Why it stopped, as a `StopReason`.
        steps: The number of steps that it tried.
        arrived: Whether it followed the flow for the whole of the time.
        stiffness: The largest diagonal entry of its Hessian, in natural units, or 0 if none is formed.
    """

    weights: WeightMatrix
    stop_reason: MemberInts
    steps: MemberInts
    arrived: MemberMask
    stiffness: MemberFloats


def step_budget(field: Field) -> int:
    """Returns the most steps that a member may take in one call of `follow`."""
    objective = field.landscape.objective
    if objective.size > DENSE_LIMIT:  # each step may cost thousands of Hessian-vector products
        return MAX_STEPS // 3
    return MAX_STEPS * (2 if has_kinks(objective) else 1)


def follow(
    field: Field,
    scales: Scales,
    weights: WeightMatrix,
    *,
    horizon: float = HORIZON,
    until: float | None = None,
    floor: ArrayLike = -np.inf,
    first_step: float = 0.1,
    on_step: Callable[[MemberInts, WeightMatrix], None] | None = None,
) -> FlowResult:
    """Takes each member along the gradient flow until it stops.

    Args:
        field: The landscape.
        scales: Its natural scales.
        weights: Where the members begin.
        horizon: The longest time that matters. It also limits the size of a step.
        until: How long to follow the flow, if that is less than `horizon`.
        floor: A member stops once its loss is below this. One value, or one for each member.
        first_step: The size of the first step, in the time unit of the fastest weight.
        on_step: Is called after every step, with the rows of the members that tried it and their weights.
            It changes no result.

    Returns:
        Where each member stopped, and why.
    """
    tolerance = min(TOLERANCE, float(np.asarray(field.rounding)) * BAND_TOLERANCE or 1.0)
    limits = StepLimits(scales.loss, horizon, until or horizon, tolerance, step_budget(field))
    packed, state = _new_state(field, weights, StopReason.RUNNING)
    state.step_size[:] = first_step * (scales.weights.min() / scales.weights.max()) ** 2
    state.loss_floor[:] = floor
    capacity = _members_per_call(field)
    while (rows := np.flatnonzero(state.stop_reason == StopReason.RUNNING.value)[:capacity]).size:
        advanced, _ = _advance(field, scales.weights, limits, packed[rows], one_step=on_step is not None)
        packed[rows] = as_rows(advanced, len(rows))
        if on_step:
            on_step(rows, packed[rows, : weights.shape[1]])
    stop_reason, steps = state.stop_reason.astype(int), state.steps.astype(int)
    arrived = (stop_reason == StopReason.HORIZON) & (state.time >= limits.until * (1 - 1e-9))
    return FlowResult(state.weights.T.copy(), stop_reason, steps, arrived, state.stiffness)


def to_valley_floor(field: Field, scales: Scales, weights: WeightMatrix) -> WeightMatrix:
    """Takes a few short steps, since a long last step along a curved valley ends a little above its floor."""
    return follow(field, scales, weights, horizon=1e5, first_step=1e4).weights


def expand(
    field: Field, weights: WeightMatrix
) -> tuple[MemberFloats, WeightMatrix, Float[np.ndarray, "members weights weights"] | None]:
    """Returns each member's loss, gradient and Hessian. Above `DENSE_LIMIT` weights the Hessian is None.

    They come from the flow's own program, since compiling another would add half as much time again. The
    members are marked as stopped, and their step size of 0 gives NaN, which ends conjugate gradients at once.
    """
    parts, capacity = [], _members_per_call(field)
    for first in range(0, len(weights), capacity):
        packed, _ = _new_state(field, weights[first : first + capacity], StopReason.HORIZON)
        _, expansion = _advance(field, np.ones(weights.shape[1]), StepLimits(1, 1, 1, 1, 1), packed)
        parts.append(jax.tree.map(partial(as_rows, count=len(packed)), tuple(expansion)))
    return jax.tree.map(lambda *each: np.concatenate(each), *parts)


def _new_state(
    field: Field, weights: WeightMatrix, stop_reason: StopReason
) -> tuple[PackedStates, FlowState[np.ndarray]]:
    """Returns the packed state of members at time 0, and a `FlowState` of views into it."""
    count, size = weights.shape
    columns = [weights, np.zeros((count, len(FlowState._fields) - 1))]
    if field.is_alone and has_kinks(field.landscape.objective):
        columns += [weights, np.zeros((count, 2 * size + 3))]
    packed = np.hstack(columns)
    state, _ = _unpack(packed.T, size)
    state.stop_reason[:] = stop_reason
    return packed, state


def _unpack(packed: Values, size: int) -> tuple[FlowState[Values], Track[Values] | None]:
    """Returns the state, and the track if the members have one. `jnp.vstack` packs their arrays again."""
    end = size + len(FlowState._fields) - 1
    state, rest = FlowState(packed[:size], *packed[size:end]), packed[end:]
    return state, Track(*rest[: 3 * size].reshape(3, size, -1), *rest[3 * size :]) if len(rest) else None


def _members_per_call(field: Field) -> int:
    size, width = field.landscape.objective.size, field.width
    return width * min(max(CALL_ENTRIES // (size**2 * width), 1), 32)


def _advance(
    field: Field, scale: WeightVector, limits: StepLimits, packed: PackedStates, one_step: bool = False
) -> _Outcome:
    """Arranges the members in blocks, and calls the compiled program once."""
    width = field.width
    used_blocks = -(-len(packed) // width)
    (blocks,) = as_blocks(packed, _members_per_call(field) // width, width)
    size, examples = len(scale), np.shape(field.landscape.inputs)[0]
    most_steps = (
        1 if one_step or size > DENSE_LIMIT else CALL_WORK // (used_blocks * size**2 * (examples + size))
    )
    settings = np.array(
        [used_blocks, BUSY * width if used_blocks > 1 else 1, max(most_steps, 1), *limits], float
    )
    return _advance_blocks(field, scale[:, None], settings, blocks)


@program
def _advance_blocks(
    field: Field, scale: Float[Array, "weights 1"], settings: Float[Array, " settings"], blocks: PackedBlocks
) -> _Outcome:
    """Steps each block that is in use once, and then up to `most_steps` while `min_running` members run."""
    (used_blocks, min_running, most_steps), limits = settings[:3], StepLimits(*settings[3:])
    size, width = len(scale), field.width
    hessian = jnp.zeros((size, size, width)) if size <= DENSE_LIMIT else None
    blank = Expansion(jnp.zeros(width), jnp.zeros((size, width)), hessian)

    def step(carry: _Carry) -> _Carry:
        state, track, expanded_at, known, steps_left = carry
        point = state.weights if track is None else track.trial
        if width > 1:
            expansion = field.expand(point)
        else:  # a refused step leaves the weights, and so their expansion, as they were
            expansion = jax.lax.cond((point == expanded_at).all(), lambda: known, lambda: field.expand(point))
        if track is None:
            state = step_block(field, scale, limits, state, expansion)
        else:
            state, track = step_alone(field, scale, limits, state, track, expansion)
        running = (state.stop_reason == StopReason.RUNNING).sum()
        return state, track, point, expansion, jnp.where(running >= min_running, steps_left - 1, 0)

    def run_block(index: Array, outcomes: _Outcome) -> _Outcome:
        first = *_unpack(outcomes[0][index], size), jnp.full((size, width), jnp.nan), blank, most_steps
        state, track, _, expansion, _ = jax.lax.while_loop(lambda carry: carry[-1] > 0, step, first)
        last = jnp.vstack([*state, *(track or ())]), expansion
        return jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_index_in_dim(old, new, index, 0), outcomes, last
        )

    stacked = jax.tree.map(lambda part: jnp.zeros((len(blocks), *part.shape)), blank)
    return jax.lax.fori_loop(0, used_blocks.astype(int), run_block, (blocks, stacked))
