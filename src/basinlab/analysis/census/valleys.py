"""Takes long steps along a narrow, curved valley, where the steps of `stepping.py` would crawl.

Those steps linearise the flow once. A straight step leaves the floor of a curved valley, and the steep walls
then swamp the slope along it. So a member that crawls changes to the two-step backward differentiation
formula (BDF2), solved by Newton's method with a new Hessian in each iteration. It changes back as soon as its
motion is no longer steady, so that only `step_block` decides that a member is at rest.

Only ReLU networks do this. The others have a looser tolerance, and took no fewer steps with it.
"""

from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from basinlab.analysis.census.field import Expansion, Field
from basinlab.analysis.census.solvers import factorise
from basinlab.analysis.census.stepping import (
    FlowState,
    StepLimits,
    StopReason,
    Values,
    gradient_noise,
    has_risen,
    inverse_steps,
    next_step,
    relative_length,
    step_block,
    stiffness,
)

TOLERANCE = 3e-5  # of a step's error and of Newton's last correction, relative to the weights
ERROR_CONSTANT = 0.3  # BDF2's error, as a share of the distance from its prediction
MOST_ITERATIONS = 8  # a step mostly takes 2 to 4
MOST_GROWTH = 2.4  # BDF2 is unstable if its steps keep growing by more than 1 + √2
# Off the floor, the valley's bend adds a curvature of about the gradient's norm, which can be negative.
# Newton's method is damped by this many times as much.
BEND = 2.0
# A member crawls if its step is `STIFF` times the walls' time scale and cannot grow by half, although its
# velocity changed by less than the share `CRAWLING`.
STIFF = 1e5
CRAWLING = 0.05
UNSTEADY = 0.5  # a larger change ends the crawl


class Track(NamedTuple, Generic[Values]):
    """What a member remembers of its last steps. As in `FlowState`, the members are on the last axis.

    Attributes:
        trial: Where its next step needs the expansion: Newton's iterate, or else its weights.
        velocity: The first divided difference of its weights, over the last step.
        bend: The second, over the last two.
        last_step: The span of time of the last step.
        loss: The loss that the next step may not rise above.
        iteration: The number of Newton's next iteration within a step, from 1. It is 0 outside a crawl.
    """

    trial: Values
    velocity: Values
    bend: Values
    last_step: Values
    loss: Values
    iteration: Values


def step_alone(
    field: Field,
    scale: Float[Array, "weights 1"],
    limits: StepLimits,
    state: FlowState[Array],
    track: Track[Array],
    expansion: Expansion,
) -> tuple[FlowState[Array], Track[Array]]:
    """Tries one step or one of Newton's iterations, for a block of one member with a dense Hessian.

    The arguments are those of `step_block`, but the `expansion` is at `track.trial`.
    """
    length = partial(relative_length, scale=field.error_scale(scale, state.weights), block=state.weights)
    after, iterate, iteration = jax.lax.cond(
        track.iteration[0] > 0,
        lambda: _iterate(length, scale, limits, state, track, expansion),
        lambda: (step_block(field, scale, limits, state, expansion), track.trial, track.iteration),
    )
    return after, _remember(
        length, limits, state, after, track._replace(trial=iterate, iteration=iteration), expansion.loss
    )


def _remember(
    length: Callable[[Array], Array],
    limits: StepLimits,
    state: FlowState[Array],
    after: FlowState[Array],
    track: Track[Array],
    loss: Array,
) -> Track[Array]:
    """Adds any step from `state` to `after` to the track, and decides whether and where Newton goes on."""
    step, moved = next_step(state, limits), after.time > state.time
    velocity = (after.weights - state.weights) / step
    change, speed = length(velocity - track.velocity), length(velocity)
    held_back = (step * after.stiffness > STIFF) & (after.step_size < 1.5 * step)
    crawls = jnp.where(
        track.iteration > 0, change < UNSTEADY * speed, held_back & (change < CRAWLING * speed)
    )
    bend = (velocity - track.velocity) / (step + track.last_step)
    new = Track(track.trial, velocity, bend, step, loss, (crawls & (loss >= state.loss_floor)).astype(float))
    track = jax.tree.map(lambda new, old: jnp.where(moved, new, old), new, track)
    first = jnp.where(
        track.iteration > 0, _predict(after.weights, track, next_step(after, limits)), after.weights
    )
    return track._replace(trial=jnp.where(track.iteration > 1, track.trial, first))


def _predict(weights: Array, track: Track[Array], step: Array) -> Array:
    """Extends the parabola through the last three points."""
    return weights + step * (track.velocity + track.bend * (step + track.last_step))


def _iterate(
    length: Callable[[Array], Array],
    scale: Array,
    limits: StepLimits,
    state: FlowState[Array],
    track: Track[Array],
    expansion: Expansion,
) -> tuple[FlowState[Array], Array, Array]:
    """Makes one iteration, and returns the new state, the next iterate and the next iteration's number."""
    weights, (loss, gradient, hessian), step = state.weights, expansion, next_step(state, limits)
    assert hessian is not None
    # The step solves ∇E(w) + (w − anchor) / span = 0.
    ratio = step / track.last_step
    anchor, span = (
        weights + step * ratio / (1 + 2 * ratio) * track.velocity,
        step * (1 + ratio) / (1 + 2 * ratio),
    )
    inverse_span = inverse_steps(span, scale, limits, hessian)
    residual, size = gradient + inverse_span * (track.trial - anchor), scale + abs(weights)
    excess = jnp.maximum(abs(residual) - gradient_noise(weights, scale, limits, hessian), 0)
    damping = BEND * jnp.linalg.norm(excess * size, axis=0) / size**2
    correction = factorise(hessian, inverse_span + damping)(-residual)
    iterate = track.trial + correction

    # Once the damping is small, the factorisation also shows that the step is not too long for a saddle.
    converged = (damping <= inverse_span).all(0) & (length(correction) < TOLERANCE)
    converged &= ~has_risen(loss, track.loss, limits)
    error = ERROR_CONSTANT / TOLERANCE * length(iterate - _predict(weights, track, step))
    accepted, too_long = converged & (error <= 1), error > jnp.where(converged, 1, 3)
    failed = ~jnp.isfinite(error) | (~accepted & ~too_long & (track.iteration >= MOST_ITERATIONS))
    growth = jnp.where(accepted | too_long, jnp.clip(0.85 * error ** (-1 / 3), 0.2, MOST_GROWTH), 1)
    time = state.time + jnp.where(accepted, step, 0.0)
    after = state._replace(
        weights=jnp.where(accepted, iterate, weights),
        step_size=step * jnp.where(failed, 0.1, growth),
        time=time,
        steps=state.steps + 1,
        stiffness=stiffness(hessian, scale, limits),
        stop_reason=jnp.select(
            [time >= limits.until * (1 - 1e-9), state.steps + 1 >= limits.max_steps],
            [StopReason.HORIZON, StopReason.BUDGET],
            state.stop_reason,
        ),
    )
    return after, iterate, jnp.where(failed, 0, jnp.where(accepted | too_long, 1, track.iteration + 1))
