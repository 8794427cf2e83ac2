"""Grouping settled members into minima, and matching minima between cells."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from basinlab.analysis.census.alignment import arrangement, rearranged
from basinlab.analysis.census.fits import SKETCH_VALUES, fit_distances, sketch
from basinlab.analysis.census.shapes import MemberFloats, MemberInts, MemberMask, Verdicts
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.engine.landscape import Landscape
from basinlab.engine.shapes import WeightMatrix
from basinlab.errors import InputError

# Settled copies of a strict minimum agree to about 1e-12, and of a kink to about 1e-6.
SAME_WEIGHTS = 1e-4
SAME_OUTPUTS = 1e-3
SAME_LEVEL = 1e-6
TIED_LOSS = 1e-12  # relative; the tied minima of XOR differ by up to 1e-15
UNGROUPED = ("unsettled", "diverged")

_COLUMNS = ("weights", "verdict", "spread", "loss", "fit")


@dataclass(frozen=True, eq=False)
class EndPoints:
    """The end points of some members' gradient flows, with all that grouping needs in place of the model.

    Attributes:
        symmetry: The landscape's symmetries.
        loss_scale: The natural scale of its loss.
        closed_form: Whether it is a formula, with no data and no outputs.
        weights: The settled weights.
        verdict: Each point's verdict.
        spread: Whether the point lies in a continuum of equally good ones, as in `Settled`.
        loss: The loss at each point.
        fit: The outputs on the training set, flattened and divided by their scale, or a sketch of them where
            there are more than 2,048. It has rows only for the points that are `spread`.
    """

    symmetry: Symmetry
    loss_scale: float
    closed_form: bool
    weights: WeightMatrix
    verdict: Verdicts
    spread: MemberMask
    loss: MemberFloats
    fit: Float[np.ndarray, "spread_members values"]

    def take(self, rows: MemberInts) -> Self:
        """Returns the end points in these rows."""
        fit = self.fit[(np.cumsum(self.spread) - 1)[rows[self.spread[rows]]]]
        return replace(self, fit=fit, **{name: getattr(self, name)[rows] for name in _COLUMNS[:-1]})

    @property
    def grouped_by(self) -> np.ndarray:
        """What each point is compared by: `weights`, `outputs` or, in a valley of a closed form, `loss`."""
        return np.where(self.spread, "loss" if self.closed_form else "outputs", "weights")

    @property
    def is_sketched(self) -> bool:
        """Whether `fit` may hold sketches, so that only the model can confirm that two fits agree."""
        return self.fit.size > 0 and self.fit.shape[1] == SKETCH_VALUES

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Returns the fields as arrays that `numpy.savez` can store without pickling."""
        names = ("loss_scale", "closed_form", *_COLUMNS)
        return self.symmetry.to_arrays() | {name: np.asarray(getattr(self, name)) for name in names}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Rebuilds the end points from the result of `to_arrays`."""
        shared = Symmetry.from_arrays(arrays), float(arrays["loss_scale"]), bool(arrays["closed_form"])
        fit = sketch(arrays["fit"])  # earlier versions stored every output
        return cls(*shared, arrays["weights"], arrays["verdict"], arrays["spread"], arrays["loss"], fit)


class MatchedMinima(NamedTuple):
    """One numbering of the minima of several cells.

    Attributes:
        numbers: For each cell, the shared number of each of its own minima.
        representatives: The end point of lowest loss for each shared number.
    """

    numbers: list[Int[np.ndarray, " minima"]]
    representatives: EndPoints


def group(
    ends: EndPoints, cell: MemberInts | None = None, landscape: Landscape | None = None
) -> tuple[MemberInts, Int[np.ndarray, " minima"]]:
    """Groups end points that are the same minimum up to symmetry.

    Points are taken in order of loss and then of weights, so the order in which they are given does not
    matter. Each that has no group yet begins one, and takes all the remaining points that match it.

    Args:
        ends: The end points.
        cell: The cell of each point. Two points of one cell are never put in one group.
        landscape: The points' landscape. Points whose sketches agree are then compared on every output.
            Without it the sketches decide, and can miss a small difference on a few examples.

    Returns:
        Each point's group, counting up from the lowest loss, or −1 if it is unsettled or diverged; and the
        row of each group's representative.
    """
    order = np.lexsort((*ends.weights.T, ends.loss))
    order = order[~np.isin(ends.verdict[order], UNGROUPED)]
    leader = np.full(len(ends.loss), -1)
    for verdict in np.unique(ends.verdict[order]):
        for spread in (False, True):
            rows = order[(ends.verdict[order] == verdict) & (ends.spread[order] == spread)]
            if rows.size:
                leader[rows] = rows[
                    _leaders(ends.take(rows), None if cell is None else cell[rows], landscape)
                ]
    leaders = _break_ties(ends, order[leader[order] == order])
    number = np.full(len(leader) + 1, -1)
    number[leaders] = np.arange(len(leaders))
    return number[leader], leaders


def match_minima(cells: Sequence[EndPoints], landscape: Landscape | None = None) -> MatchedMinima:
    """Gives the minima of several cells one numbering.

    Args:
        cells: The `Census.representatives` of each cell. The cells must share a landscape.
        landscape: That landscape, as in `group`. It is used only where the end points hold sketches.

    Returns:
        The shared number of each cell's minima, and a representative for each number.

    Example:
        >>> from basinlab.analysis.census import take_census
        >>> from basinlab.landscapes import SafranShamir, closed_form
        >>> landscape = closed_form(SafranShamir(k=2))
        >>> one = take_census(landscape, [[0.9, 0.1, 0.2, 0.8]])
        >>> other = take_census(landscape, [[0.1, 1.2, 0.7, 0.1]])
        >>> match_minima([one.representatives, other.representatives]).numbers
        [array([0]), array([0])]
    """
    if len({(cell.weights.shape[1], cell.fit.shape[1], cell.symmetry.activation) for cell in cells}) != 1:
        raise InputError("minima can be matched only among one or more cells that share a landscape")
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(cell, name) for cell in cells]) for name in _COLUMNS
    }
    pooled, counts = replace(cells[0], **columns), [len(cell.loss) for cell in cells]
    numbers, leaders = group(pooled, np.repeat(np.arange(len(cells)), counts), landscape)
    return MatchedMinima(np.split(numbers, np.cumsum(counts)[:-1]), pooled.take(leaders))


def symmetric_copies(representatives: EndPoints, weights: WeightMatrix, minimum: MemberInts) -> MemberInts:
    """Finds which reordering and flipping of its minimum's units each member is nearest to.

    Arrangements that give the same point, such as swapping two equal units, are one copy.

    Args:
        representatives: An end point for each minimum.
        weights: The members' settled weights.
        minimum: Each member's row in `representatives`, or −1.

    Returns:
        Each member's copy, counting from 0 among the given members of its minimum. −1 where `minimum` is.

    Example:
        The last member has its two units in the other order.

        >>> from basinlab.analysis.census import take_census
        >>> from basinlab.landscapes import SafranShamir, closed_form
        >>> landscape = closed_form(SafranShamir(k=2))
        >>> weights = [[0.9, 0.1, 0.2, 0.8], [1.1, 0.2, 0.1, 0.9], [0.1, 1.2, 0.7, 0.1]]
        >>> census = take_census(landscape, weights)
        >>> copy = symmetric_copies(census.representatives, census.weights, np.array([0, 0, 0]))
        >>> (copy == copy[0]).tolist()
        [True, True, False]
    """
    symmetry, copy = representatives.symmetry, np.full(len(minimum), -1)
    references = coordinates(symmetry, representatives.weights)
    for reference, rows in zip(references, members_of(minimum, len(references)), strict=True):
        if len(rows) < 2:
            copy[rows] = 0
            continue
        codes = arrangement(symmetry, reference, coordinates(symmetry, weights[rows]))
        codes, which = np.unique(codes, axis=0, return_inverse=True)
        images = np.zeros(codes.shape)
        np.put_along_axis(images, abs(codes) - 1, reference * np.sign(codes), 1)
        order = np.lexsort(images.T)
        copies = np.zeros(len(order), int)
        copies[order] = np.unique(_cluster(images[order] / SAME_WEIGHTS), return_inverse=True)[1]
        copy[rows] = copies[which]
    return copy


def members_of(minimum: MemberInts, count: int) -> list[np.ndarray]:
    """Returns the members of each minimum from 0 to `count` − 1."""
    order = np.argsort(minimum, kind="stable")
    return np.split(order, np.searchsorted(minimum[order], np.arange(count + 1)))[1:-1]


def coordinates(symmetry: Symmetry, weights: WeightMatrix) -> np.ndarray:
    """Returns coordinates in which differences are absolute for small weights, and relative for large."""
    return np.arcsinh(symmetry.invariant(symmetry.standardise(weights)))


def _break_ties(ends: EndPoints, rows: np.ndarray) -> np.ndarray:
    """Puts `rows`, which rise in loss, in an order that rounding errors do not decide.

    A symmetry of the data gives several minima one loss. Ordered by its last bits, they would swap their
    numbers from one seed, or one machine, to the next.
    """
    loss = ends.loss[rows]
    rises = np.diff(loss, prepend=-np.inf) > TIED_LOSS * abs(loss)
    if rises.all():
        return rows
    keys = _sorted_units(ends.symmetry, coordinates(ends.symmetry, ends.weights[rows]))
    mixed = (keys * np.random.default_rng(0).normal(size=keys.shape[1])).sum(1)
    return rows[np.lexsort((mixed, rises.cumsum()))]


def _leaders(ends: EndPoints, cell: MemberInts | None, landscape: Landscape | None) -> MemberInts:
    """Returns the first row of each end point's group. The points are of one kind, and in order of loss."""
    symmetry, spread = ends.symmetry, ends.spread[0]
    level = np.arcsinh(np.maximum(ends.loss / ends.loss_scale, -1e8))[:, None]
    if spread:
        keys = level / SAME_LEVEL if ends.closed_form else ends.fit / SAME_OUTPUTS
    else:
        points = coordinates(symmetry, ends.weights)
        keys = np.hstack([_sorted_units(symmetry, points) / SAME_WEIGHTS, level / (10 * SAME_LEVEL)])

    def confirm(first: int, rows: np.ndarray) -> np.ndarray:
        if not spread:
            aligned = rearranged(points[rows], arrangement(symmetry, points[first], points[rows]))
            rows = rows[abs(aligned - points[first]).max(1) <= SAME_WEIGHTS]
        elif ends.is_sketched and landscape is not None:
            rows = rows[fit_distances(landscape, ends.weights[first], ends.weights[rows]) <= SAME_OUTPUTS]
        if cell is not None:
            rows = rows[cell[rows] != cell[first]]
            rows = rows[np.unique(cell[rows], return_index=True)[1]]
        return rows

    return _cluster(keys, confirm)


def _sorted_units(symmetry: Symmetry, points: np.ndarray) -> np.ndarray:
    """Returns a fingerprint that all copies of a point share, and that moves no more than the point does.

    A canonical order of the units would not do: it jumps where two units tie, as they do on XOR.
    """
    keys = points.copy()
    keys[:, symmetry.units] = np.sort(keys[:, symmetry.units], axis=1)
    if symmetry.activation not in ("", "linear"):
        keys = abs(keys) if symmetry.flips else keys
        for layer in symmetry.layers(keys)[1:]:
            layer[..., int(symmetry.bias) :].sort(axis=2)
        for layer in symmetry.layers(keys)[:-1]:
            layer.sort(axis=1)
    return keys


def _cluster(
    keys: np.ndarray, confirm: Callable[[int, np.ndarray], np.ndarray] = lambda first, rows: rows
) -> np.ndarray:
    """Returns each row's leader: the first leader that is within 1 in every key and passes `confirm`."""
    mixing = np.random.default_rng(0).normal(size=(keys.shape[1], 3))
    # These projections are no further apart than the keys, and have few enough dimensions for a tree.
    projections = keys @ (mixing / abs(mixing).sum(0))
    tree, leader = KDTree(projections), np.full(len(keys), -1)
    for first in range(len(keys)):
        if leader[first] < 0:
            leader[first] = first
            rows = np.array(tree.query_ball_point(projections[first], 1, p=np.inf, return_sorted=True))
            rows = rows[leader[rows] < 0]
            rows = rows[abs(keys[rows] - keys[first]).max(1) <= 1]
            if rows.size:
                leader[confirm(first, rows)] = first
    return leader
