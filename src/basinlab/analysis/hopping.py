"""Orr and Leen's survival recursion, on a grid that is laid over a landscape of one weight."""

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

POINTS = 2**14  # on the study's logistic unit, four times as many changed no chance by 0.003
MOST_EXAMPLES = 512
MOST_WORK = 4e9  # examples × points × updates: about ten seconds
WIDENINGS = 8


def _slopes(_: None, landscape: Landscape, grid: Array) -> Array:
    def example(x: ArrayLike, t: ArrayLike) -> Array:
        loss = replace(landscape, inputs=jnp.atleast_2d(x), targets=jnp.atleast_2d(t)).loss
        return jax.vmap(jax.grad(loss))(grid[:, None])[:, 0]

    return jax.vmap(example)(landscape.inputs, landscape.targets)


def predicted_survival(
    landscape: Landscape, lr: float, basin: tuple[float, float], starts: np.ndarray, updates: int
) -> np.ndarray | None:
    """The chance of staying in `basin` for 0 to `updates` updates, each on one example drawn at random.

    On a side where the basin has no end, the grid grows until the weight stays on it. The result is None if
    it never does, and where the recursion would take more than seconds.
    """
    examples = np.shape(landscape.inputs)[0]
    if examples > MOST_EXAMPLES or examples * POINTS * updates > MOST_WORK:
        return None
    landscape, starts = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), (landscape, starts))
    known = np.concatenate([starts, [end for end in basin if np.isfinite(end)]])
    for widening in range(WIDENINGS):
        reach = 2**widening * (np.ptp(known) or 1.0)
        grid = np.linspace(max(basin[0], known.min() - reach), min(basin[1], known.max() + reach), POINTS)
        with arithmetic("float64"):
            slopes = np.asarray(compile_once(lower(_slopes, None, landscape, grid), True)(landscape, grid))
        with suppress(InputError):
            return survival_recursion(grid, grid - lr * slopes, basin, starts, updates)
    return None
