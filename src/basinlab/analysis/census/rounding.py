"""Rounds ReLU's corner, over a width that follows the size of each unit."""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from basinlab.analysis.census.backprop import Activation, stored
from basinlab.engine.landscape import Objective
from basinlab.engine.shapes import FlatWeights

ATANH_SERIES = 1 / np.arange(33, 0, -2)  # of atanh(s)/s in s², from the highest power; exact for s ≤ 1/3


def softplus(z: Array, band: Array) -> Array:
    """Rounds ReLU's corner over a width `band`, or leaves it sharp where that is 0.

    With a rounding that ended at a finite distance, 18% of ReLU members on XOR oscillated across its edge.
    """
    width = jnp.where(band > 0, band, 1.0)
    return jnp.where(band > 0, width * _softplus(z * (1 / width)), jax.nn.relu(z))


def rounded_corner(z: Array, band: Array) -> Activation:
    """Returns `softplus` with its two derivatives, which share one exponential and one division."""
    inverse = 1 / jnp.where(band > 0, band, 1.0)
    small = stored(jnp.where(band > 0, jnp.exp(-abs(z * inverse)), 0.0))
    shared = stored(1 / ((1 + small) * (2 + small)))
    sigmoid = (2 + small) * shared  # of |z| / band
    value = jnp.maximum(z, 0) + band * _twice_atanh(small * (1 + small) * shared)
    return Activation(value, jnp.where(z > 0, 1, small) * sigmoid, small * sigmoid**2 * inverse)


@jax.custom_jvp
def _softplus(u: Array) -> Array:
    small = jnp.exp(-abs(u))
    return jnp.maximum(u, 0) + _twice_atanh(small / (2 + small))


_softplus.defjvps(lambda tangent, _, u: jax.nn.sigmoid(u) * tangent)


def _twice_atanh(s: Array) -> Array:
    """Returns log(1 + x) from s = x / (2 + x). XLA does not vectorize a float64 logarithm."""
    return 2 * s * reduce(lambda total, term: total * s**2 + term, ATANH_SERIES, 0.0)


def relative_derivatives(
    objective: Objective,
    root: Float[Array, "rank inputs"],
    inverse_sizes: Float[Array, "units 1"],
    weights: FlatWeights,
    gradient: FlatWeights,
    hessian: Float[Array, "weights weights"] | None = None,
) -> list[Array]:
    """Corrects the derivatives of a network with one hidden layer for a rounding that follows its weights.

    Widening unit j's band by the factor exp(λⱼ) is the same as dividing its incoming weights by that factor
    and multiplying its outgoing ones. So the derivatives with respect to λ follow from those with respect to
    the weights, and the chain rule for λⱼ = log ‖R wⱼ‖ does the rest. That needs no pass over the examples.

    Args:
        objective: The network.
        root: The matrix R.
        inverse_sizes: 1/‖R wⱼ‖ for each hidden unit.
        weights: The point.
        gradient: The gradient there for bands of a fixed width.
        hessian: The Hessian likewise, if it is to be corrected too.
    """
    first, last = objective.unflatten(np.arange(objective.size))
    units, padding = len(first), (0, last.size)
    signs = np.zeros((units, objective.size))  # the derivative of log |weight| with respect to each λ
    signs[np.c_[:units], first], signs[np.c_[:units], last[:, -units:].T] = -1, 1
    tangents, unit_of = signs * weights, (signs < 0).astype(float)

    scaled = (objective.unflatten(weights)[0][..., None] * root.T).sum(1) * inverse_sizes
    slopes = (scaled[..., None] * root).sum(1) * inverse_sizes  # of each λ, in its unit's incoming weights
    jacobian = unit_of * jnp.pad(slopes.ravel(), padding)

    by_width = (tangents * gradient).sum(1, keepdims=True)
    corrected = gradient + (by_width * jacobian).sum(0)
    if hessian is None:
        return [corrected]
    moments = (root[:, :, None] * root[:, None]).sum(0)
    mixed = (tangents[:, None] * hessian).sum(2) + signs * gradient
    twice = (mixed[:, None] * tangents).sum(2) - 2 * by_width * np.eye(units)
    half = (jacobian[:, :, None] * (mixed + (twice[..., None] * jacobian).sum(1) / 2)[:, None]).sum(0)
    curved = jnp.pad(jnp.kron(by_width * inverse_sizes**2 * np.eye(units), moments), padding)
    return [corrected, hessian + half + half.T + curved]
