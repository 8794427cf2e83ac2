"""Loss barriers: how far the loss rises on the straight line between two sets of weights."""

from collections.abc import Iterable, Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike

from basinlab.analysis.census.alignment import align
from basinlab.analysis.census.field import Field
from basinlab.analysis.census.settling import checked_weights
from basinlab.analysis.census.shapes import WeightVector
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.analysis.census.values import losses
from basinlab.analysis.chords import refined_peaks
from basinlab.engine.landscape import Landscape
from basinlab.engine.shapes import WeightMatrix
from basinlab.errors import InputError

POINTS = 25
BATCH_WORK = 2**20  # points × weights × examples in a batch of pairs: at most 8 MiB of weights


class Barrier(NamedTuple):
    """The loss along the straight line between two sets of weights.

    Attributes:
        height: The most that the loss rises above the chord between its values at the two ends.
        at: The fraction of the way at which that happens.
        distance: The length of the line.
        fractions: Evenly spaced fractions of the way, from 0 to 1.
        losses: The loss at each of them.
    """

    height: float
    at: float
    distance: float
    fractions: Float[np.ndarray, " points"]
    losses: Float[np.ndarray, " points"]


def barrier(
    landscape: Landscape, a: ArrayLike, b: ArrayLike, *, aligned: bool = True, points: int = POINTS
) -> Barrier:
    """Measures the loss barrier max over t of E((1 − t)a + tb) − [(1 − t)E(a) + tE(b)].

    The definition is that of Entezari et al. (2022), and E includes the penalty. A curved path may cross
    lower, so this is an upper bound on the height of the pass between the two.

    Args:
        landscape: The loss E.
        a: The flat weights at one end.
        b: The flat weights at the other.
        aligned: Whether to `align` b's units with a's first.
        points: How many points of the line to sample. As many again are sampled around the highest, and a
            ridge narrower than their spacing can be missed.

    Returns:
        The barrier's height and position, and the loss along the line.

    Example:
        Two networks that differ only in the order of their units have no barrier once they are aligned.

        >>> from basinlab.landscapes import SafranShamir, closed_form
        >>> landscape = closed_form(SafranShamir(k=2))
        >>> line = barrier(landscape, [1, 0, 0, 1], [0, 1, 1, 0], aligned=False)
        >>> round(line.height, 3), line.at
        (0.091, 0.5)
        >>> barrier(landscape, [1, 0, 0, 1], [0, 1, 1, 0]).height < 1e-12
        True
    """
    if points < 3:
        raise InputError(f"a barrier needs at least 3 points, not {points}")
    first, second = (_finite(landscape, np.asarray(weights)[None])[0] for weights in (a, b))
    if aligned:
        second = align(Symmetry.of(landscape), first, second)
    return next(barriers_between(Field.of(landscape), [(first, second)], points))


def barrier_table(landscape: Landscape, weights: ArrayLike, *, aligned: bool = True) -> pd.DataFrame:
    """Measures the `barrier` between every pair of batch minima.

    Args:
        landscape: The loss.
        weights: The flat weights of each minimum, with the shape (minima, P).
        aligned: Whether to `align` the units of each pair first.

    Returns:
        A row for each pair. `minimum` and `other` are its rows in `weights`, `barrier` is the height, and
        `at` and `distance` are as in `Barrier`.

    Example:
        >>> from basinlab.landscapes import SafranShamir, closed_form
        >>> landscape = closed_form(SafranShamir(k=2))
        >>> barrier_table(landscape, [[1, 0, 0, 1], [0, 1, 1, 0]], aligned=False).round(3)
           minimum  other  barrier   at  distance
        0        0      1    0.091  0.5       2.0
    """
    rows, symmetry = _finite(landscape, weights), Symmetry.of(landscape)
    first, second = np.triu_indices(len(rows), 1)
    pairs = ((a, align(symmetry, a, b) if aligned else b) for a, b in combinations(rows, 2))
    results = np.reshape([line[:3] for line in barriers_between(Field.of(landscape), pairs, POINTS)], (-1, 3))
    columns = dict(zip(("barrier", "at", "distance"), results.T, strict=True))
    return pd.DataFrame({"minimum": first, "other": second} | columns)


def barriers_between(
    field: Field, pairs: Iterable[tuple[WeightVector, WeightVector]], points: int
) -> Iterator[Barrier]:
    """Yields the barrier of each pair, without aligning it. Many pairs are evaluated in one call."""
    size, waiting = field.landscape.objective.size, iter(pairs)
    work = points * size * np.shape(field.landscape.inputs)[0]
    while batch := list(islice(waiting, max(BATCH_WORK // work, 1))):
        firsts, seconds = np.array(batch, float).swapaxes(0, 1)
        yield from _barriers(field, firsts, seconds, points)


def _barriers(field: Field, firsts: WeightMatrix, seconds: WeightMatrix, points: int) -> Iterator[Barrier]:
    def along(at: np.ndarray) -> np.ndarray:
        weights = (1 - at[..., None]) * firsts[:, None] + at[..., None] * seconds[:, None]
        return losses(field, weights.reshape(-1, firsts.shape[1])).reshape(len(firsts), -1)

    fractions = np.linspace(0, 1, points)
    profiles = along(fractions)
    for row, (height, at) in enumerate(zip(*refined_peaks(profiles, along), strict=True)):
        distance = float(np.linalg.norm(seconds[row] - firsts[row]))
        yield Barrier(float(height), float(at), distance, fractions, profiles[row])


def _finite(landscape: Landscape, weights: ArrayLike) -> WeightMatrix:
    checked = checked_weights(landscape, weights)
    if not np.isfinite(checked).all():
        raise InputError("a barrier needs finite weights at both ends")
    return checked
