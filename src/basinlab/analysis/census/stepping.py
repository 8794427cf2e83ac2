"""One adaptive step of the gradient flow, for a block of members."""

from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from basinlab.analysis.census.field import Expansion, Field
from basinlab.analysis.census.shapes import LaneFloats, WeightBlock
from basinlab.analysis.census.solvers import conjugate_gradients, factorise

HORIZON = 1e12  # when the flow usually stops, in the time unit of the slowest weight, scale² / loss
FAILED_SOLVE = 100  # steps charged when conjugate gradients fail, which can take as long as that many
RISE = 1e-6  # the flow only descends, so a step that raises the loss by this much of its scale is refused
STILL = 1e-11  # a step this short, in the weights' scales, counts as not moving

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
        steps: The number of steps that it has tried.
        stiffness: The largest diagonal entry of its Hessian, in natural units, or 0 if none is formed.
        stop_reason: A `StopReason`.
    """

    weights: Values
    step_size: Values
    time: Values
    loss_floor: Values
    blocked: Values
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


def next_step(state: FlowState[Array], limits: StepLimits) -> Array:
    """Returns the span of time of the next step, which may not pass the end."""
    return jnp.minimum(state.step_size, limits.until - state.time)


def inverse_steps(step: Array, scale: Array, limits: StepLimits, hessian: Array | None) -> WeightBlock:
    """Returns 1/h for each weight, in the units of the Hessian.

    No weight steps past the horizon in its own unit of time, or so far that the rounding error of its
    curvature outweighs 1/h, since it would then wander along valleys.
    """
    inverse = limits.loss_scale * jnp.maximum(1 / (step * scale.max() ** 2), 1 / (limits.horizon * scale**2))
    return inverse if hessian is None else jnp.maximum(inverse, 1e-14 * jnp.diagonal(hessian).T)


def gradient_noise(block: WeightBlock, scale: Array, limits: StepLimits, hessian: Array | None) -> Array:
    """Estimates the rounding error of each entry of the gradient."""
    from_weights = 0 if hessian is None else 2 * (abs(hessian) * abs(block)).sum(1)
    return np.finfo(float).eps * (4 * limits.loss_scale / scale + from_weights)


def stiffness(hessian: Array, scale: Array, limits: StepLimits) -> LaneFloats:
    """Returns the Hessian's largest diagonal entry, in natural units."""
    return (jnp.diagonal(hessian).T * scale**2).max(0) / limits.loss_scale


def relative_length(vector: WeightBlock, scale: Array, block: WeightBlock) -> LaneFloats:
    """Returns a vector's norm, with each entry relative to its weight's scale and size."""
    return jnp.sqrt(((vector / (scale + abs(block))) ** 2).sum(0))


def has_risen(loss: LaneFloats, before: LaneFloats, limits: StepLimits) -> Array:
    """Returns whether the loss is clearly above what it was before a step."""
    return loss - before > RISE * (limits.loss_scale + abs(before))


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
    block, (_, gradient, hessian) = state.weights, expansion
    inverse_step = inverse_steps(next_step(state, limits), scale, limits, hessian)
    if hessian is None:
        solve = conjugate_gradients(field.hessian_times(block), 2 * inverse_step, scale)
    else:
        solve = factorise(hessian, 2 * inverse_step)

    # RODAS3 (Sandu et al. 1997) is a Rosenbrock method of order 3, L-stable, whose last stage is its error.
    # Each stage solves (2/h + H) k = c/h − ∇E(w + a), where a is 0, 0, 2k₁ and 2k₁ + k₃, and c is 0, 4k₁,
    # k₁ − k₂ and k₁ − k₂ − 8k₃/3. The step is 2k₁ + k₃ + k₄. Loops compile sooner than four copies would.
    def early_stage(k: Array, _: None) -> tuple[Array, Array]:
        k = solve(inverse_step * 4 * k - gradient)
        return k, k

    def late_stage(_: int, sums: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        a, c = sums[:2]
        k = solve(inverse_step * c - field.gradient(block + a))
        return a + k, c - 8 / 3 * k, k

    _, (k1, k2) = jax.lax.scan(early_stage, jnp.zeros_like(block), length=2, unroll=field.is_alone)
    move, _, error = jax.lax.fori_loop(0, 2, late_stage, (2 * k1, k1 - k2, k2))
    length, error = (relative_length(each, field.error_scale(scale, block), block) for each in (move, error))
    return _judge(scale, limits, state, expansion, move, length, error, field.loss(block + move))


def _judge(
    scale: Array,
    limits: StepLimits,
    state: FlowState[Array],
    expansion: Expansion,
    move: WeightBlock,
    length: LaneFloats,
    move_error: LaneFloats,
    new_loss: LaneFloats,
) -> FlowState[Array]:
    """Accepts or refuses each member's move, sizes its next step, and decides whether it has stopped."""
    block, (loss, gradient, hessian), step = state.weights, expansion, next_step(state, limits)
    loss_scale, _, until, tolerance, max_steps = limits
    error = move_error / tolerance
    # The error is relative to the weights. Where huge ones cancel, a step within it can still change the fit.
    error = jnp.where(has_risen(new_loss, loss, limits), jnp.maximum(error, 8.0), error)
    failed = ~jnp.isfinite(error + length)
    running = state.stop_reason == StopReason.RUNNING
    # Long steps damp the rounding of stiff directions, and can still follow a slope that is smaller.
    resting = (abs(gradient) <= gradient_noise(block, scale, limits, hessian)).all(0) & (
        step < HORIZON / 1000
    )
    growth = jnp.clip(0.85 * error ** (-1 / 3), 0.1, jnp.where(length < 1e-6, 100.0, 6.0))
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
        steps=steps,
        stiffness=state.stiffness if hessian is None else stiffness(hessian, scale, limits),
        stop_reason=stop_reason,
    )
