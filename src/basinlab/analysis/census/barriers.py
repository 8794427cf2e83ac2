"""The loss along the straight line between two sets of weights."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.census.alignment import align
from basinlab.analysis.census.field import Field, in_float64, losses
from basinlab.analysis.census.settling import checked_weights
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.engine.compiler import arithmetic
from basinlab.engine.landscape import Landscape
from basinlab.errors import InputError


class Barrier(NamedTuple):
    height: float
    at: float  # the fraction of the way at which the height is reached
    distance: float
    fractions: np.ndarray
    losses: np.ndarray


def barrier(
    landscape: Landscape, a: ArrayLike, b: ArrayLike, *, aligned: bool = True, points: int = 25
) -> Barrier:
    """max over t of E((1 − t)a + tb) − [(1 − t)E(a) + tE(b)], after aligning b's units with a's.

    The definition is that of Entezari et al. (2022), and E includes the penalty. The line is sampled at
    `points` places, and at as many again around the highest, so a narrower ridge can be missed. A curved path
    may cross lower: this is an upper bound on the pass between the two.
    """
    if points < 3:
        raise InputError(f"a barrier needs at least 3 points, not {points}")
    start, end = (checked_weights(landscape, np.asarray(weights)[None])[0] for weights in (a, b))
    if not np.isfinite([start, end]).all():
        raise InputError("a barrier needs finite weights at both ends")
    field = Field(in_float64(landscape))
    if aligned:
        end = align(Symmetry.of(field.landscape), start, end)

    def along(fractions: np.ndarray) -> np.ndarray:
        with arithmetic("float64"):
            return losses(field, np.outer(1 - fractions, start) + np.outer(fractions, end))

    fractions = np.linspace(0, 1, points)
    profile = along(fractions)
    peak = int(np.argmax(profile - np.interp(fractions, [0, 1], profile[[0, -1]])))
    near = np.linspace(fractions[max(peak - 1, 0)], fractions[min(peak + 1, points - 1)], points | 1)
    excess = along(near) - np.interp(near, [0, 1], profile[[0, -1]])
    distance = float(np.linalg.norm(end - start))
    return Barrier(float(excess.max()), float(near[excess.argmax()]), distance, fractions, profile)


def barrier_table(landscape: Landscape, weights: ArrayLike, *, aligned: bool = True) -> pd.DataFrame:
    """A row for each pair of rows of `weights`: minimum, other, barrier, at and distance."""
    weights = checked_weights(landscape, weights)
    rows = [
        (i, j, *barrier(landscape, weights[i], weights[j], aligned=aligned)[:3])
        for i, j in combinations(range(len(weights)), 2)
    ]
    return pd.DataFrame(rows, columns=["minimum", "other", "barrier", "at", "distance"])
