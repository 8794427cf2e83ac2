"""One adaptive step of the gradient flow, for a block of members."""

from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from basinlab.analysis.census.field import Expansion, Field
from basinlab.analysis.census.solvers import conjugate_gradients, factorise

HORIZON = 1e12  # when the flow usually stops, in the time unit of the slowest weight, scale² / loss
FAILED_SOLVE = 100  # steps charged when conjugate gradients fail, which can take as long as that many
RISE = 1e-6  # the flow only descends, so a step that raises the loss by this much of its scale is refused
STILL = 1e-11  # a step this short, in the weights' scales, counts as not moving

# RODAS3 (Sandu et al. 1997): a Rosenbrock method of order 3, L-stable, with an embedded error estimate.
# Stage i solves (1/(γh) + H) kᵢ = −∇E(w + Σ Aᵢⱼ kⱼ) + Σ Cᵢⱼ kⱼ / h. The last stage is the error.
GAMMA = 0.5
A = np.array([[0, 0, 0, 0], [0, 0, 0, 0], [2, 0, 0, 0], [2, 0, 1, 0]], float)
C = np.array([[0, 0, 0, 0], [4, 0, 0, 0], [1, -1, 0, 0], [1, -1, -8 / 3, 0]])
ORDER = 3
StageSums = tuple[Array, Array, Array]  # Σ A k and Σ C k for every stage, and the latest k
Values = TypeVar("Values", Array, np.ndarray)


class StopReason(IntEnum):
    """Why a member stopped following the flow."""

    RUNNING = 0  # it has not stopped
    HORIZON = 1  # it reached the time that was asked for, or only rounding errors would move it before then
    STILL = 2  # it is at rest, on negative curvature
    FLOOR = 3  # its loss fell below the floor that the caller set
    BUDGET = 4  # it ran out of steps


class FlowState(NamedTuple, Generic[Values]):
    """The integrator's state. Every array holds floats, and has the members on its last axis.

    Attributes:
        weights: Where each member is, with the shape (weights, members).
        step_size: The span of time that its next step will try.
        time: How long it has followed the flow.
        loss_floor: It stops once its loss is below this.
        blocked: 1 if its last step was too long for the negative curvature there, and otherwise 0.
        refused: 1 if its last step was refused for any reason, and otherwise 0.
        steps: The number of steps that it has tried.
        stiffness: The largest diagonal entry of its Hessian, in natural units, or 0 if none is formed.
        stop_reason: A `StopReason`.
    """

    weights: Values
    step_size: Values
    time: Values
    loss_floor: Values
    blocked: Values
    refused: Values
    steps: Values
    stiffness: Values
    stop_reason: Values


class StepLimits(NamedTuple):
    """The integrator's settings, which all members share.

    Attributes:
        loss_scale: The natural scale of the loss.
        horizon: No weight takes a longer step than this, in its own unit of time.
        until: The time at which to stop, which is at most the horizon.
        tolerance: The largest error of a step, relative to the weights.
        max_steps: A member stops after trying this many steps.
    """

    loss_scale: float | Array
    horizon: float | Array
    until: float | Array
    tolerance: float | Array
    max_steps: float | Array


def step_block(
    field: Field,
    scale: Float[Array, "weights 1"],
    limits: StepLimits,
    state: FlowState[Array],
    expansion: Expansion,
) -> FlowState[Array]:
    """Tries one step for every member of a block, and chooses the size of the next.

    Args:
        field: The landscape.
        scale: The natural scale of each weight.
        limits: The integrator's settings.
        state: The block's state before the step.
        expansion: The loss and its derivatives at `state.weights`.

    Returns:
        The new state. A member keeps its weights if its step was refused, or if it had stopped.
    """
    block, (loss, gradient, hessian) = state.weights, expansion
    loss_scale, horizon, until, tolerance, max_steps = limits
    step = jnp.minimum(state.step_size, until - state.time)
    # This is 1/h for each weight. No weight steps past the horizon in its own unit of time, or so far that
    # the rounding error of its curvature outweighs 1/h, since it would then wander along valleys.
    inverse_step = loss_scale * jnp.maximum(1 / (step * scale.max() ** 2), 1 / (horizon * scale**2))
    gradient_error = 4 * loss_scale / scale  # from rounding, in units of the machine's epsilon
    stiffness = state.stiffness
    if hessian is None:
        solve = conjugate_gradients(field.hessian_times(block), inverse_step / GAMMA, scale)
    else:
        inverse_step = jnp.maximum(inverse_step, 1e-14 * jnp.diagonal(hessian).T)
        stiffness = (jnp.diagonal(hessian).T * scale**2).max(0) / loss_scale
        gradient_error += 2 * (abs(hessian) * abs(block)[:, None]).sum(0)
        solve = factorise(hessian, inverse_step / GAMMA)

    def stage(sums: StageSums, row: tuple[Array, ArrayLike, ArrayLike]) -> tuple[StageSums, None]:
        offsets, carried, _ = sums
        i, a, c = map(jnp.asarray, row)
        stage_gradient = jax.lax.cond(
            jnp.asarray(A.any(1))[i], lambda: field.gradient(block + offsets[i]), lambda: gradient
        )
        k = solve(inverse_step * carried[i] - stage_gradient)
        return (offsets + a[:, None, None] * k, carried + c[:, None, None] * k, k), None

    zeros = jnp.zeros((len(A), *block.shape))
    (offsets, _, last), _ = jax.lax.scan(stage, (zeros, zeros, zeros[0]), (jnp.arange(len(A)), A.T, C.T))
    move = offsets[-1] + last
    size = scale + abs(block)
    error = jnp.sqrt(((last / size) ** 2).sum(0)) / tolerance
    length = jnp.sqrt(((move / size) ** 2).sum(0))
    # The error is relative to the weights. Where huge ones cancel, a step within it can still change the fit.
    rise = (field.loss(block + move) - loss) / (RISE * (loss_scale + abs(loss)))
    error = jnp.where(rise > 1, jnp.maximum(error, 8.0), error)
    failed = ~jnp.isfinite(error + length)
    running = state.stop_reason == StopReason.RUNNING
    # Long steps damp the rounding of stiff directions, and can still follow a slope that is smaller.
    resting = (abs(gradient) <= np.finfo(float).eps * gradient_error).all(0) & (step < HORIZON / 1000)
    growth = jnp.clip(0.85 * error ** (-1 / ORDER), 0.1, jnp.where(length < 1e-6, 100.0, 6.0))
    growth = jnp.where(failed, 0.25, jnp.where(state.blocked > 0, jnp.minimum(growth, 1.5), growth))
    # A step that is mostly error, on next to no gradient, follows rounding noise along a valley.
    # One that is far longer than the gradient explains is leaving a saddle instead.
    slope = abs(gradient * scale).max(0) / loss_scale
    noise = (error > 0.3) & (slope < 1e-12) & (length < jnp.minimum(3 * tolerance, 10 * step * slope))
    accepted = running & ~resting & ~noise & ~failed & (error <= 1) & (loss >= state.loss_floor)
    time = state.time + jnp.where(accepted, step, 0.0)
    stop_reason = jnp.select(
        [
            ~running,
            loss < state.loss_floor,
            resting | noise | (time >= until * (1 - 1e-9)),
            accepted & (state.blocked > 0) & (length < STILL),
            state.steps + 1 >= max_steps,
        ],
        [state.stop_reason, StopReason.FLOOR, StopReason.HORIZON, StopReason.STILL, StopReason.BUDGET],
        StopReason.RUNNING,
    )
    steps = state.steps + running * jnp.where(failed & (hessian is None), FAILED_SOLVE, 1)
    return state._replace(
        weights=jnp.where(accepted, block + move, block),
        step_size=step * growth,
        time=time,
        blocked=failed.astype(float),
        refused=(~accepted).astype(float),
        steps=steps,
        stiffness=stiffness,
        stop_reason=stop_reason,
    )
