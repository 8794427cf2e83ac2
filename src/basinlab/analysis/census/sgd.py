"""Whether SGD can stay in a minimum: the linear stability criterion of Wu, Ma and E (2018).

Where every example's gradient vanishes, an update multiplies a small displacement by I − lr·Ĥ, in which Ĥ is
the mean Hessian of the batch. Its expected squared length cannot grow if no eigenvalue of

    E (I − lr·Ĥ)² = (I − lr·H)² + lr²·c·Σ

is above 1. Here H is the mean of the examples' Hessians Hᵢ, Σ = mean(Hᵢ²) − H², and c is `batch_variance`.
The condition is sufficient. It is also necessary for one weight, but with more it can fail where SGD stays.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from basinlab.analysis.census.field import Field
from basinlab.analysis.census.program import program
from basinlab.analysis.census.scales import scales_of
from basinlab.analysis.census.shapes import MemberMask, WeightVector
from basinlab.analysis.serial import one_thread
from basinlab.engine.compiler import arithmetic
from basinlab.engine.landscape import Landscape
from basinlab.engine.shapes import WeightMatrix

Example = tuple[Any, Any]  # its inputs and its target

MOST_WEIGHTS = 1000  # the criterion takes dense matrices, and at this size a second or so for each point
VANISHING = 1e-6  # of a gradient's entries, in natural units: above the rounding of float32 data
FLAT = 1e-9  # of the sharpness: a direction with less curvature runs along a valley


class Stability(NamedTuple):
    """The linear stability of SGD at one point.

    Attributes:
        factor: The criterion's top eigenvalue: the most that one update multiplies the expected squared
            distance from the point by. A flat direction makes it at least 1.
        stable_lr: The highest learning rate at which `factor` is at most 1.
    """

    factor: float
    stable_lr: float


def batch_variance(examples: int, batch_size: int, replacement: bool = False) -> float:
    """Returns the variance of a random batch's mean, as a share of the variance over the examples.

    Example:
        >>> batch_variance(5, 1), batch_variance(5, 5), batch_variance(5, 5, replacement=True)
        (1.0, 0.0, 0.2)
    """
    return 1 / batch_size if replacement else (examples - batch_size) / (batch_size * max(examples - 1, 1))


def _example_gradient(landscape: Landscape, example: Example, weights: Array) -> Array:
    return jax.grad(replace(landscape, inputs=example[0][None], targets=example[1][None]).loss)(weights)


@program
def _steepest_entries(landscape: Landscape, weights: Array) -> Array:
    def steeper(most: Array, example: Example) -> tuple[Array, None]:
        return jnp.maximum(most, abs(_example_gradient(landscape, example, weights))), None

    return lax.scan(steeper, jnp.zeros_like(weights), (landscape.inputs, landscape.targets))[0]


@program
def _hessian_moments(landscape: Landscape, weights: Array) -> Array:
    """Returns the means of Hᵢ and of Hᵢ². Differentiating twice over is far cheaper than squaring Hᵢ."""

    def add(totals: Array, example: Example) -> tuple[Array, None]:
        times = jax.vmap(jax.linearize(lambda w: _example_gradient(landscape, example, w), weights)[1])
        hessian = times(jnp.eye(len(weights), dtype=weights.dtype))
        return totals + jnp.stack([hessian, times(hessian)]), None

    zeros = jnp.zeros((2, len(weights), len(weights)), weights.dtype)
    return lax.scan(add, zeros, (landscape.inputs, landscape.targets))[0] / np.shape(landscape.inputs)[0]


def fits_every_example(landscape: Landscape, weights: WeightMatrix) -> MemberMask:
    """Marks the rows of `weights` at which every example's gradient vanishes, with any penalty included."""
    landscape = Field.of(landscape).landscape
    with arithmetic("float64"):
        scales, on_device = scales_of(landscape), jax.device_put(landscape)
        steepest = [np.max(np.asarray(_steepest_entries(on_device, row)) * scales.weights) for row in weights]
    return np.array(steepest) <= VANISHING * scales.loss


def sgd_stability(landscape: Landscape, minimum: WeightVector, lr: float, variance: float) -> Stability:
    """Evaluates the criterion at a minimum that `fits_every_example`.

    Args:
        landscape: The loss.
        minimum: The flat weights.
        lr: The learning rate.
        variance: The result of `batch_variance`.

    Returns:
        The factor at this learning rate, and the highest stable learning rate.

    Example:
        Two examples with the curvatures 0.2 and 3.8 have the mean curvature 2, so that full-batch descent is
        stable up to a learning rate of 1.

        >>> from basinlab.landscapes import Landscape, Objective, WuMaE
        >>> from basinlab.problems import wu_ma_e
        >>> x, t = wu_ma_e()
        >>> landscape = Landscape(Objective(WuMaE(), 1, 1), x, t[:, None])
        >>> np.round(sgd_stability(landscape, np.ones(1), 0.7, batch_variance(2, 1)), 4).tolist()
        [1.7476, 0.5525]
    """
    with arithmetic("float64"):
        hessian, square = np.asarray(_hessian_moments(Field.of(landscape).landscape, minimum))
    if not np.isfinite(square).all():
        return Stability(np.nan, np.nan)
    with one_thread():
        curvatures, axes = np.linalg.eigh(hessian)
        if curvatures[-1] <= 0:
            return Stability(1 + lr**2 * variance * np.linalg.eigvalsh(square)[-1], np.nan)
        # In H's own axes the criterion's matrix is I − 2·lr·H + lr²·E Ĥ².
        second = variance * axes.T @ square @ axes + (1 - variance) * np.diag(curvatures**2)
        curvatures = np.maximum(curvatures, FLAT * curvatures[-1])
        factor = 1 + np.linalg.eigvalsh(lr**2 * second - 2 * lr * np.diag(curvatures))[-1]
        stable_lr = 2 / np.linalg.eigvalsh(second / np.sqrt(np.outer(curvatures, curvatures)))[-1]
    return Stability(1.0 if abs(factor - 1) < 10 * FLAT else max(factor, 0.0), stable_lr)
