"""Following the gradient flow dw/dt = −∇E with a stiff integrator, many members at once."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from basinlab.analysis.census.field import DENSE_LIMIT, Expansion, Field, has_kinks
from basinlab.analysis.census.program import program
from basinlab.analysis.census.scales import Scales
from basinlab.analysis.census.stepping import (
    END,
    FLOOR,
    HORIZON,
    STEP,
    STEPS,
    STIFFNESS,
    TIME,
    End,
    Limits,
    step_block,
)
from basinlab.analysis.census.values import as_blocks, as_rows

TOLERANCE = 1e-3  # of a step; 2,047 of 2,048 XOR members ended as at 1e-5, in a third of the time
BAND_TOLERANCE = 0.12  # of a kink's band; at 0.8, 5% of ReLU XOR members stepped to and fro across it
MAX_STEPS = 3000  # XOR needs at most 600; a tanh fit whose weights grow like a power of time, over 1,000
CALL_ENTRIES = 2**15  # of a call's Hessians; with one block a call, a census of XOR took 1.4 times as long
BUSY = 0.75  # a block is packed anew once fewer of its lanes are running

Turn = tuple[Array, Expansion]  # the state after a step, and the expansion before it


class Flowed(NamedTuple):
    weights: np.ndarray
    end: np.ndarray
    steps: np.ndarray
    arrived: np.ndarray  # whether it was followed for all of the time, and did not end sooner
    stiffness: np.ndarray  # the largest curvature along one weight, in natural units


def step_budget(field: Field) -> int:
    """The most steps that a member may take in one call of `follow`."""
    objective = field.landscape.objective
    if objective.size > DENSE_LIMIT:  # each step may cost thousands of Hessian-vector products
        return MAX_STEPS // 3
    return MAX_STEPS * (2 if has_kinks(objective) else 1)


def follow(
    field: Field,
    scales: Scales,
    weights: np.ndarray,
    *,
    horizon: float = HORIZON,
    until: float | None = None,
    floor: ArrayLike = -np.inf,
    first_step: float = 0.1,
) -> Flowed:
    """Take each row of `weights` along the flow, until it ends, or for the time `until` if that is given."""
    tolerance = min(TOLERANCE, float(np.asarray(field.rounding)) * BAND_TOLERANCE or 1.0)
    limits = Limits(scales.loss, horizon, until or horizon, tolerance, step_budget(field))
    state = _state(weights, End.RUNNING)
    state[:, STEP], state[:, FLOOR] = first_step * (scales.weights.min() / scales.weights.max()) ** 2, floor
    while (rows := np.flatnonzero(state[:, END] == End.RUNNING)[: _capacity(field)]).size:
        state[rows] = as_rows(_call(field, scales.weights, limits, state[rows])[0], len(rows))
    end, steps = state[:, [END, STEPS]].T.astype(int)
    arrived = (end == End.HORIZON) & (state[:, TIME] >= limits.until * (1 - 1e-9))
    return Flowed(state[:, :STEP].copy(), end, steps, arrived, state[:, STIFFNESS])


def to_valley_floor(field: Field, scales: Scales, weights: np.ndarray) -> np.ndarray:
    """A long last step along a curved valley ends a little off its floor. A few short ones go back down."""
    return follow(field, scales, weights, horizon=1e5, first_step=1e4).weights


def expand(field: Field, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The loss, the gradient and, unless it is too large, the Hessian, with a row for each of `weights`.

    They come from the flow's own program, since another would take half as long again to compile. The members
    have ended, and their step of 0 gives NaN, on which conjugate gradients stop at once.
    """
    parts = []
    for first in range(0, len(weights), _capacity(field)):
        state = _state(weights[first : first + _capacity(field)], End.HORIZON)
        _, here = _call(field, np.ones(weights.shape[1]), Limits(1, 1, 1, 1, 1), state)
        parts.append(jax.tree.map(partial(as_rows, count=len(state)), tuple(here)))
    return jax.tree.map(lambda *each: np.concatenate(each), *parts)


def _state(weights: np.ndarray, end: End) -> np.ndarray:
    state = np.hstack([weights, np.zeros((len(weights), -STEP))])
    state[:, END] = end
    return state


def _capacity(field: Field) -> int:
    """Members in a call."""
    size, width = field.landscape.objective.size, field.width
    return width * min(max(CALL_ENTRIES // (size**2 * width), 1), 32)


def _call(field: Field, scale: np.ndarray, limits: Limits, state: np.ndarray) -> Turn:
    width, count = field.width, -(-len(state) // field.width)
    (blocks,) = as_blocks(state, _capacity(field) // width, width)
    fewest = BUSY * width if count > 1 else 1
    return _advance(field, scale[:, None], np.array([*limits, fewest, count], float), blocks)


@program
def _advance(field: Field, scale: Array, numbers: Array, blocks: Array) -> Turn:
    """Step each of the first `count` blocks once, and on while at least `fewest` of its lanes run."""
    limits, fewest, count = numbers[:-2], numbers[-2], numbers[-1].astype(int)
    size, width = len(scale), field.width
    hessian = jnp.zeros((size, size, width)) if size <= DENSE_LIMIT else None
    blank = Expansion(jnp.zeros(width), jnp.zeros((size, width)), hessian)

    def turn(carry: tuple[Turn, Array]) -> tuple[Turn, Array]:
        (state, _), _ = carry
        here = field.expand(state[:STEP])
        state = step_block(field, scale, limits, state, here)
        return (state, here), (state[END] == End.RUNNING).sum() >= fewest

    def visit(block: Array, found: Turn) -> Turn:
        last, _ = jax.lax.while_loop(
            lambda carry: carry[1], turn, ((found[0][block], blank), jnp.array(True))
        )
        return jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_index_in_dim(old, new, block, 0), found, last
        )

    stacked = jax.tree.map(lambda part: jnp.zeros((len(blocks), *part.shape)), blank)
    return jax.lax.fori_loop(0, count, visit, (blocks, stacked))
