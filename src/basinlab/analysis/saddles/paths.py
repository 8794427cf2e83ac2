"""The weights along the lowest known path between two minima."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from basinlab.analysis.census.alignment import align, arrangement, rearranged
from basinlab.analysis.census.field import Field
from basinlab.analysis.census.grouping import coordinates
from basinlab.analysis.census.shapes import MemberInts, WeightVector
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.analysis.census.values import losses
from basinlab.analysis.saddles.descents import descend
from basinlab.analysis.saddles.routes import lowest_routes
from basinlab.analysis.saddles.terrain import Terrain
from basinlab.analysis.serial import on_one_thread
from basinlab.engine.landscape import Landscape
from basinlab.engine.shapes import WeightMatrix
from basinlab.errors import InputError, ReplayError

STANDING = 1e-7  # a point this near to the one before it, in natural units, is left out of a path
LINE_POINTS, ZOOMS = 33, 5  # each zoom on the highest point of a line makes its loss 256 times as accurate


class SaddlePath(NamedTuple):
    """The lowest known path between two minima, which follows the gradient flow down from each saddle.

    Attributes:
        saddle_loss: The highest loss on the path, which is the true barrier.
        minima: The numbers of the minima that it passes through, from the first to the last.
        saddles: The numbers of the saddles between them.
        weights: Points along it. They begin at the first minimum, and end at a symmetric copy of the last.
        distances: The length of the path up to each point.
        losses: The loss at each point.
    """

    saddle_loss: float
    minima: Int[np.ndarray, " saddles+1"]
    saddles: Int[np.ndarray, " saddles"]
    weights: Float[np.ndarray, "points weights"]
    distances: Float[np.ndarray, " points"]
    losses: Float[np.ndarray, " points"]


@on_one_thread
def lowest_path(
    landscape: Landscape,
    saddles: pd.DataFrame,
    saddle_weights: WeightMatrix,
    first: int,
    second: int,
    start: WeightVector,
) -> SaddlePath:
    """Traces the known path between two minima whose highest point is lowest.

    Args:
        landscape: The loss.
        saddles: The table of saddles, as in `SaddleGraph`.
        saddle_weights: The flat weights of each saddle.
        first: The number of the minimum at which the path begins.
        second: The number of the minimum at which it ends.
        start: The flat weights of the first minimum.

    Returns:
        The path's weights, its profile of loss, and the saddles and minima on it.

    Raises:
        InputError: If no known path joins the two minima.

    Example:
        >>> from basinlab.analysis.saddles import find_saddles
        >>> from basinlab.landscapes import Formula, closed_form
        >>> wells = closed_form(Formula(lambda w: (w**2 - 1) ** 2 + w / 10, size=1))
        >>> graph = find_saddles(wells, [[-1.0], [1.0]], steps=1000)
        >>> path = lowest_path(wells, graph.saddles, graph.saddle_weights, 0, 1, graph.minimum_weights[0])
        >>> round(path.saddle_loss, 3), path.weights[[0, -1], 0].round(2).tolist()
        (1.001, [-1.01, 0.99])
    """
    route = lowest_routes(saddles, first, [second]).get(second)
    if route is None:
        raise InputError(
            f"no known path joins minimum {first} to minimum {second}; a search with more steps may find one"
        )
    terrain, pieces = Terrain.of(landscape), [np.array([start], float)]
    for crossing in route:
        points, here = _both_sides(terrain, saddle_weights[crossing.saddle]), pieces[-1][-1]
        ends, _ = terrain.identify(here[None], points[[0, -1]])
        if (ends == 0).sum() != 1:
            raise ReplayError(
                f"the flow from saddle {crossing.saddle} no longer leads to minimum {crossing.before}. The "
                "model, the libraries or the processor differ from those of the search; search again"
            )
        pieces.append(_continuing(terrain.symmetry, here, points[::-1] if ends[0] else points)[1:])
    weights = np.vstack(pieces)
    profile = losses(terrain.field, weights)
    return SaddlePath(
        float(max((each.loss for each in route), default=profile[0])),
        np.array([first, *(each.after for each in route)]),
        np.array([each.saddle for each in route], int),
        weights,
        np.r_[0, np.linalg.norm(np.diff(weights, axis=0), axis=1).cumsum()],
        profile,
    )


def highest_on_line(landscape: Landscape, a: WeightVector, b: WeightVector) -> float:
    """Finds the highest loss on the straight line between two networks, after aligning their units.

    Args:
        landscape: The loss.
        a: The flat weights at one end.
        b: The flat weights at the other.

    Returns:
        That loss, to compare with a path's `saddle_loss`. A ridge under 1/32 of the line wide can be missed.

    Example:
        >>> from basinlab.landscapes import Formula, closed_form
        >>> wells = closed_form(Formula(lambda w: (w**2 - 1) ** 2, size=1))
        >>> round(highest_on_line(wells, np.array([-1.0]), np.array([1.2])), 9)
        1.0
    """
    field, points = Field.of(landscape), np.linspace(a, align(Symmetry.of(landscape), a, b), LINE_POINTS)
    for _ in range(ZOOMS):
        profile = losses(field, points)
        before, after = points.take(profile.argmax() + np.array([-1, 1]), 0, mode="clip")
        points = np.linspace(before, after, LINE_POINTS)
    return float(profile.max())


def _both_sides(terrain: Terrain, saddle: WeightVector) -> WeightMatrix:
    """Returns the points from the minimum on one side of a saddle, over it, to that on the other."""
    sides = [saddle], [saddle]

    def record(rows: MemberInts, weights: WeightMatrix) -> None:
        for row, point in zip(rows, weights, strict=True):
            if abs((point - sides[row][-1]) / terrain.scales.weights).max() > STANDING:
                sides[row].append(point)

    ends, _ = descend(terrain, saddle[None], record)
    return np.array([ends[0], *sides[0][-2:0:-1], saddle, *sides[1][1:-1], ends[1]])


def _continuing(symmetry: Symmetry, here: WeightVector, points: WeightMatrix) -> WeightMatrix:
    """Returns the symmetric copy of a path that begins `here`, at a copy of its first point."""
    if symmetry.continuous:  # `align` gives no map to apply to other points, so each follows the one before
        aligned = [here]
        for point in points:
            aligned.append(align(symmetry, aligned[-1], point))
        return np.array(aligned[1:])
    reference, first = coordinates(symmetry, np.array([here, points[0]]))
    return rearranged(points, arrangement(symmetry, reference, first[None]))
