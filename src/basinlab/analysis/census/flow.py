"""Following the gradient flow dw/dt = −∇E with a stiff integrator, many members at once."""

from enum import IntEnum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from basinlab.analysis.census.field import DENSE_LIMIT, Field, expand, has_kinks
from basinlab.analysis.census.program import program
from basinlab.analysis.census.scales import Scales
from basinlab.analysis.census.solvers import conjugate_gradients, factorise

HORIZON = 1e12  # in the landscape's own unit of time: that of its slowest weight, scale² / loss
TOLERANCE = 1e-3  # of a step; 2,047 of 2,048 XOR members ended as at 1e-5, in a third of the time
BAND_TOLERANCE = 0.12  # of a kink's band; at 0.8, 5% of ReLU XOR members stepped to and fro across it
MAX_STEPS = 3000  # XOR needs at most 600; a tanh fit whose weights grow like a power of time, over 1,000
FAILED_SOLVE = 100  # steps charged when conjugate gradients fail, which can take as long as that many
STILL = 1e-11

# RODAS3 (Sandu et al. 1997): a Rosenbrock method of order 3, L-stable, with an embedded error estimate.
# Stage i solves (1/(γh) + H) kᵢ = −∇E(w + Σ Aᵢⱼ kⱼ) + Σ Cᵢⱼ kⱼ / h. The last stage is the error.
GAMMA = 0.5
A = np.array([[0, 0, 0, 0], [0, 0, 0, 0], [2, 0, 0, 0], [2, 0, 1, 0]], float)
C = np.array([[0, 0, 0, 0], [4, 0, 0, 0], [1, -1, 0, 0], [1, -1, -8 / 3, 0]])
ORDER = 3
Sums = tuple[Array, Array, Array]  # Σ A k and Σ C k for every stage, and the latest k


class End(IntEnum):
    RUNNING = 0
    HORIZON = 1  # or nothing but rounding errors would move it before then
    STILL = 2  # at rest, on negative curvature
    FLOOR = 3  # the loss fell below the floor that the caller set
    BUDGET = 4


class Lanes(NamedTuple):
    """The members now in a block. The member axis is last."""

    weights: Array
    step: Array
    time: Array
    floor: Array
    blocked: Array  # 1 if the last try was too long for the negative curvature here
    steps: Array
    end: Array


class Flowed(NamedTuple):
    weights: np.ndarray
    end: np.ndarray
    steps: np.ndarray


def follow(
    field: Field,
    scales: Scales,
    weights: np.ndarray,
    *,
    horizon: float = HORIZON,
    floor: ArrayLike = -np.inf,
    first_step: float = 0.1,
) -> Flowed:
    """Take each row of `weights` along the flow. A member that ends gives its lane to the next."""
    count, width = len(weights), field.width
    flowed = Flowed(weights.copy(), np.zeros(count, int), np.zeros(count, int))
    if not count:
        return flowed
    floors = np.broadcast_to(floor, count)
    first_step *= (scales.weights.min() / scales.weights.max()) ** 2
    tolerance = min(TOLERANCE, float(np.asarray(field.rounding)) * BAND_TOLERANCE or 1.0)
    max_steps = MAX_STEPS * (2 if has_kinks(field.landscape.objective) else 1)
    if weights.shape[1] > DENSE_LIMIT:  # each step may cost thousands of Hessian-vector products
        max_steps = MAX_STEPS // 3
    field, scale, limits = jax.device_put(
        (field, scales.weights[:, None], np.array([scales.loss, horizon, tolerance, max_steps]))
    )
    block, rest = np.tile(weights[0][:, None], width), np.ones((6, width))
    members, waiting = np.full(width, -1), 0
    while True:
        lanes = Lanes._make([block, *rest])
        ended = np.flatnonzero(lanes.end)
        done = ended[members[ended] >= 0]
        flowed.weights[members[done]] = block.T[done]
        flowed.end[members[done]], flowed.steps[members[done]] = lanes.end[done], lanes.steps[done]
        members[done] = -1
        free = ended[: count - waiting]
        members[free] = np.arange(waiting, waiting + len(free))
        waiting += len(free)
        if (members < 0).all():
            return flowed
        block[:, free], rest[:, free] = weights[members[free]].T, 0
        rest[0, free], rest[2, free] = first_step, floors[members[free]]
        state = jax.device_put((block, rest))
        for _ in range(4 if width > 16 else 1):
            state = _advance(field, scale, limits, *state, *expand(field, state[0]))
        block, rest = map(np.array, state)


@program
def _advance(
    field: Field,
    scale: Array,
    limits: Array,
    block: Array,
    rest: Array,
    loss: Array,
    gradient: Array,
    hessian: Array | None,
) -> tuple[Array, Array]:
    """Try one step in every lane, and choose the length of the next."""
    lanes, (loss_unit, horizon, tolerance, max_steps) = Lanes(block, *rest), limits
    step = jnp.minimum(lanes.step, horizon - lanes.time)
    # 1/h for each weight. None steps past the horizon in its own unit of time, or so far that the rounding
    # of its curvature would outweigh 1/h: it would wander along valleys on rounding errors.
    rate = loss_unit * jnp.maximum(1 / (step * scale.max() ** 2), 1 / (horizon * scale**2))
    rounding = 4 * loss_unit / scale  # of the gradient, in units of the machine's epsilon
    if hessian is None:
        solve = conjugate_gradients(jax.linearize(field.gradient, block)[1], rate / GAMMA, scale)
    else:
        rate = jnp.maximum(rate, 1e-14 * jnp.diagonal(hessian).T)
        rounding += 2 * (abs(hessian) * abs(block)[:, None]).sum(0)
        solve = factorise(hessian, rate / GAMMA)

    def stage(sums: Sums, row: tuple[Array, ArrayLike, ArrayLike]) -> tuple[Sums, None]:
        offsets, carried, _ = sums
        i, a, c = map(jnp.asarray, row)
        there = jax.lax.cond(
            jnp.asarray(A.any(1))[i], lambda: field.gradient(block + offsets[i]), lambda: gradient
        )
        k = solve(rate * carried[i] - there)
        return (offsets + a[:, None, None] * k, carried + c[:, None, None] * k, k), None

    zeros = jnp.zeros((len(A), *block.shape))
    (offsets, _, last), _ = jax.lax.scan(stage, (zeros, zeros, zeros[0]), (jnp.arange(len(A)), A.T, C.T))
    move = offsets[-1] + last
    size = scale + abs(block)
    error = jnp.sqrt(((last / size) ** 2).sum(0)) / tolerance
    length = jnp.sqrt(((move / size) ** 2).sum(0))
    failed = ~jnp.isfinite(error + length)
    running = lanes.end == End.RUNNING
    # Long steps damp the rounding of stiff directions, and can still follow a slope that is smaller.
    resting = (abs(gradient) <= np.finfo(float).eps * rounding).all(0) & (step < HORIZON / 1000)
    accepted = running & ~resting & ~failed & (error <= 1) & (loss >= lanes.floor)
    growth = jnp.clip(0.85 * error ** (-1 / ORDER), 0.1, jnp.where(length < 1e-6, 100.0, 6.0))
    growth = jnp.where(failed, 0.25, jnp.where(lanes.blocked > 0, jnp.minimum(growth, 1.5), growth))
    time = lanes.time + jnp.where(accepted, step, 0.0)
    # A step that is mostly error, on next to no gradient, follows rounding noise along a valley.
    # One that is far longer than the gradient explains is leaving a saddle instead.
    slope = abs(gradient * scale).max(0) / loss_unit
    noise = (error > 0.3) & (slope < 1e-12) & (length < jnp.minimum(3 * tolerance, 10 * step * slope))
    end = jnp.select(
        [
            ~running,
            loss < lanes.floor,
            resting | noise | (time >= horizon * (1 - 1e-9)),
            accepted & (lanes.blocked > 0) & (length < STILL),
            lanes.steps + 1 >= max_steps,
        ],
        [lanes.end, End.FLOOR, End.HORIZON, End.STILL, End.BUDGET],
        End.RUNNING,
    )
    after = Lanes(
        jnp.where(accepted, block + move, block),
        step * growth,
        time,
        lanes.floor,
        failed,
        lanes.steps + running * jnp.where(failed & (hessian is None), FAILED_SOLVE, 1),
        end,
    )
    return after.weights, jnp.stack(after[1:])
