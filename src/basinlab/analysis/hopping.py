"""Predicts how long SGD stays in a basin of a one-weight loss, by Orr and Leen's recursion on a grid."""

from contextlib import suppress
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from basinlab.analysis.survival import survival_recursion
from basinlab.engine.compiler import arithmetic, compile_once, lower
from basinlab.engine.landscape import Landscape
from basinlab.errors import InputError

POINTS = 2**14  # on the basin_hopping study, a grid four times finer changed no probability by 0.003
MAX_EXAMPLES = 512
MAX_WORK = 4e9  # examples × points × updates: about ten seconds
WIDENINGS = 8


def _example_gradients(_: None, landscape: Landscape, grid: Array) -> Array:
    def example(x: ArrayLike, t: ArrayLike) -> Array:
        loss = replace(landscape, inputs=jnp.atleast_2d(x), targets=jnp.atleast_2d(t)).loss
        return jax.vmap(jax.grad(loss))(grid[:, None])[:, 0]

    return jax.vmap(example)(landscape.inputs, landscape.targets)


def predicted_survival(
    landscape: Landscape, lr: float, basin: tuple[float, float], initial_weights: np.ndarray, updates: int
) -> np.ndarray | None:
    """Predicts the probability that SGD has stayed in a basin after each update.

    Each update uses one example, drawn at random with replacement. On a side where the basin is unbounded,
    the grid is widened until the weight stays on it.

    Args:
        landscape: A loss with a single weight.
        lr: The learning rate.
        basin: The lower and upper ends of the basin. Either may be infinite.
        initial_weights: The initial weight of each member.
        updates: The number of updates.

    Returns:
        The probabilities for 0 to `updates` updates. The result is None if the weight leaves even the widest
        grid, or if the recursion would take more than seconds.
    """
    examples = np.shape(landscape.inputs)[0]
    if examples > MAX_EXAMPLES or examples * POINTS * updates > MAX_WORK:
        return None
    landscape, initial_weights = jax.tree.map(
        lambda leaf: np.asarray(leaf, np.float64), (landscape, initial_weights)
    )
    known = np.concatenate([initial_weights, [end for end in basin if np.isfinite(end)]])
    for widening in range(WIDENINGS):
        reach = 2**widening * (np.ptp(known) or 1.0)
        grid = np.linspace(max(basin[0], known.min() - reach), min(basin[1], known.max() + reach), POINTS)
        with arithmetic("float64"):
            gradients = np.asarray(
                compile_once(lower(_example_gradients, None, landscape, grid), True)(landscape, grid)
            )
        with suppress(InputError):
            return survival_recursion(grid, grid - lr * gradients, basin, initial_weights, updates)
    return None
