"""One adaptive step of the gradient flow, for a block of members."""

from enum import IntEnum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from basinlab.analysis.census.field import Expansion, Field
from basinlab.analysis.census.solvers import conjugate_gradients, factorise

HORIZON = 1e12  # in the landscape's own unit of time: that of its slowest weight, scale² / loss
FAILED_SOLVE = 100  # steps charged when conjugate gradients fail, which can take as long as that many
RISE = 1e-6  # of the loss's scale: the flow only descends, so a step that climbs further is refused
STILL = 1e-11  # a step this short, in the weights' scales, is no move

# RODAS3 (Sandu et al. 1997): a Rosenbrock method of order 3, L-stable, with an embedded error estimate.
# Stage i solves (1/(γh) + H) kᵢ = −∇E(w + Σ Aᵢⱼ kⱼ) + Σ Cᵢⱼ kⱼ / h. The last stage is the error.
GAMMA = 0.5
A = np.array([[0, 0, 0, 0], [0, 0, 0, 0], [2, 0, 0, 0], [2, 0, 1, 0]], float)
C = np.array([[0, 0, 0, 0], [4, 0, 0, 0], [1, -1, 0, 0], [1, -1, -8 / 3, 0]])
ORDER = 3
Sums = tuple[Array, Array, Array]  # Σ A k and Σ C k for every stage, and the latest k


class End(IntEnum):
    RUNNING = 0
    HORIZON = (
        1  # it reached the time that was asked for, or nothing but rounding errors would move it before then
    )
    STILL = 2  # at rest, on negative curvature
    FLOOR = 3  # the loss fell below the floor that the caller set
    BUDGET = 4


# A block's state is one array, which is quickest to pass: the P rows of the weights, and then these.
# STEP is the length of the next try. BLOCKED is 1 if the last was too long for the negative curvature here.
# STIFFNESS is the largest curvature along one weight, in natural units, or 0 where no Hessian is formed.
STEP, TIME, FLOOR, BLOCKED, STEPS, STIFFNESS, END = range(-7, 0)


class Limits(NamedTuple):
    loss_unit: float
    horizon: float
    until: float  # the time at which to stop, which is at most the horizon
    tolerance: float
    max_steps: float


def step_block(field: Field, scale: Array, limits: Array, state: Array, here: Expansion) -> Array:
    """Try one step in every lane, and choose the length of the next. `limits` holds a `Limits`."""
    block, (loss, gradient, hessian) = state[:STEP], here
    loss_unit, horizon, until, tolerance, max_steps = limits
    step = jnp.minimum(state[STEP], until - state[TIME])
    # 1/h for each weight. None steps past the horizon in its own unit of time, or so far that the rounding
    # of its curvature would outweigh 1/h: it would wander along valleys on rounding errors.
    rate = loss_unit * jnp.maximum(1 / (step * scale.max() ** 2), 1 / (horizon * scale**2))
    rounding = 4 * loss_unit / scale  # of the gradient, in units of the machine's epsilon
    stiffness = state[STIFFNESS]
    if hessian is None:
        solve = conjugate_gradients(jax.linearize(field.gradient, block)[1], rate / GAMMA, scale)
    else:
        rate = jnp.maximum(rate, 1e-14 * jnp.diagonal(hessian).T)
        stiffness = (jnp.diagonal(hessian).T * scale**2).max(0) / loss_unit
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
    # The error is relative to the weights. Where huge ones cancel, a step within it can still change the fit.
    rise = (field.loss(block + move) - loss) / (RISE * (loss_unit + abs(loss)))
    error = jnp.where(rise > 1, jnp.maximum(error, 8.0), error)
    failed = ~jnp.isfinite(error + length)
    running = state[END] == End.RUNNING
    # Long steps damp the rounding of stiff directions, and can still follow a slope that is smaller.
    resting = (abs(gradient) <= np.finfo(float).eps * rounding).all(0) & (step < HORIZON / 1000)
    growth = jnp.clip(0.85 * error ** (-1 / ORDER), 0.1, jnp.where(length < 1e-6, 100.0, 6.0))
    growth = jnp.where(failed, 0.25, jnp.where(state[BLOCKED] > 0, jnp.minimum(growth, 1.5), growth))
    # A step that is mostly error, on next to no gradient, follows rounding noise along a valley.
    # One that is far longer than the gradient explains is leaving a saddle instead.
    slope = abs(gradient * scale).max(0) / loss_unit
    noise = (error > 0.3) & (slope < 1e-12) & (length < jnp.minimum(3 * tolerance, 10 * step * slope))
    accepted = running & ~resting & ~noise & ~failed & (error <= 1) & (loss >= state[FLOOR])
    time = state[TIME] + jnp.where(accepted, step, 0.0)
    end = jnp.select(
        [
            ~running,
            loss < state[FLOOR],
            resting | noise | (time >= until * (1 - 1e-9)),
            accepted & (state[BLOCKED] > 0) & (length < STILL),
            state[STEPS] + 1 >= max_steps,
        ],
        [state[END], End.FLOOR, End.HORIZON, End.STILL, End.BUDGET],
        End.RUNNING,
    )
    steps = state[STEPS] + running * jnp.where(failed & (hessian is None), FAILED_SOLVE, 1)
    rest = jnp.stack([step * growth, time, state[FLOOR], failed, steps, stiffness, end])
    return jnp.concatenate([jnp.where(accepted, block + move, block), rest])
