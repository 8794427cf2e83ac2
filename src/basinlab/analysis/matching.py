"""Weight matching: reordering a network's hidden units so that its weights lie near those of another.

The census and the connectivity analysis both use it. It knows a network only by its `UnitGroup`s.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

from basinlab.engine.shapes import WeightMatrix

MAX_PASSES = 50  # a limit on coordinate descent, which stops when a pass changes nothing
LEAST_GAIN = 1e-4  # a step that shortens the squared distance by a smaller share is not taken

Codes = Int[np.ndarray, "members weights"]  # an entry ±(j + 1) says that this position takes ± weight j


class Tensor(NamedTuple):
    """An array of weights, and how it changes when hidden units are reordered.

    Attributes:
        indices: The position of each entry in the flat weights.
        axes: For each axis, the name of the group of units that it runs over, or None if it is fixed.
        trained: False for running statistics, which move with their units but are not compared.
    """

    indices: Int[np.ndarray, "..."]
    axes: tuple[str | None, ...]
    trained: bool = True


class UnitWeights(NamedTuple):
    """One axis of a `Tensor`, seen from the units that it runs over.

    Attributes:
        indices: The flat indices, with a row for each unit.
        others: The groups that reorder the entries within a row.
        trained: As in `Tensor`.
    """

    indices: Int[np.ndarray, "units entries"]
    others: frozenset[str]
    trained: bool


class UnitGroup(NamedTuple):
    """Hidden units that can be reordered freely: those of a layer, or of layers that residual links join.

    Attributes:
        name: The group's name.
        weights: Every array of weights that moves with the units.
        flips: Whether the signs of all of a unit's weights can be flipped too, as with tanh.
    """

    name: str
    weights: tuple[UnitWeights, ...]
    flips: bool = False

    @property
    def units(self) -> int:
        """The number of units."""
        return len(self.weights[0].indices)

    @property
    def neighbours(self) -> frozenset[str]:
        """The groups that share weights with this one. A residual link can make a group its own neighbour."""
        return frozenset().union(*(each.others for each in self.weights))

    def move(self, points: np.ndarray, order: np.ndarray, signs: np.ndarray | None = None) -> None:
        """Rearranges the rows of `points` in place: unit i of row m becomes its unit `order[m, i]`."""
        rows = np.arange(len(points))[:, None]
        for each in self.weights:
            moved = points.take(each.indices, 1)[rows, order]
            points[:, each.indices] = moved if signs is None else moved * signs[..., None]


def unit_groups(tensors: Iterable[Tensor], flipping: Collection[str] = ()) -> tuple[UnitGroup, ...]:
    """Collects the groups that the tensors name, in order. Those in `flipping` can flip their signs."""
    found: dict[str, list[UnitWeights]] = {}
    for indices, axes, trained in tensors:
        for axis, name in enumerate(axes):
            if name is not None:
                rows = np.ascontiguousarray(np.moveaxis(indices, axis, 0).reshape(indices.shape[axis], -1))
                others = frozenset(filter(None, axes[:axis] + axes[axis + 1 :]))
                found.setdefault(name, []).append(UnitWeights(rows, others, trained))
    return tuple(UnitGroup(name, tuple(weights), name in flipping) for name, weights in found.items())


def layer_tensors(
    matrix: Int[np.ndarray, "units columns"], bias: bool, own: str | None, source: str | None, sources: int
) -> Iterator[Tensor]:
    """Describes a built-in layer, whose rows are the group `own`, and which reads `sources` units."""
    if bias:
        yield Tensor(matrix[:, 0], (own,))
    yield Tensor(matrix[:, int(bias) :].reshape(len(matrix), sources, -1), (own, source, None))


def best_assignments(scores: Float[np.ndarray, "members units units"]) -> Int[np.ndarray, "members units"]:
    """Returns the assignment of columns to rows with the highest total, for each matrix of scores."""
    orders = [linear_sum_assignment(score, maximize=True)[1] for score in scores]
    return np.array(orders, int).reshape(scores.shape[:2])


def match_weights(
    groups: Sequence[UnitGroup], reference: Float[np.ndarray, " weights"], points: WeightMatrix
) -> Codes:
    """Finds the reordering and sign flips of units that bring each of `points` near to `reference`.

    This is the coordinate descent of Ainsworth, Hayase and Srinivasa (2023, arXiv:2209.04836): each step
    solves a linear assignment problem for one group, with the others held fixed. Where no two groups share
    weights, as with one hidden layer, the result is the nearest possible. Otherwise it is a local optimum.

    The first pass compares the weights that lead to unmatched groups after sorting them, which no reordering
    changes. So an exact copy is recovered at any depth, where a descent from the given order can get stuck.

    Args:
        groups: The network's groups of units, from its inputs to its outputs.
        reference: The flat weights to approach.
        points: The flat weights to rearrange.

    Returns:
        Codes for `rearranged`. No point ends further from `reference` than it was.

    Example:
        >>> groups = unit_groups([Tensor(np.arange(4).reshape(2, 2), ("hidden", None))])
        >>> match_weights(groups, np.array([1, 0, 0, 1]), np.array([[0.1, 1.2, 0.7, 0.2]])).tolist()
        [[3, 4, 1, 2]]
    """
    search = _Search(reference, points)
    unmatched = {group.name for group in groups}
    for group in groups:
        search.first_step(group, unmatched)
        unmatched.remove(group.name)
    stale = {group.name for group in groups if group.neighbours}
    if not stale:
        return search.codes
    trained = np.zeros(reference.size, bool)
    for each in (each for group in groups for each in group.weights):
        trained[each.indices] = each.trained
    search.keep_if_nearer(points, search.unchanged(), trained)
    for _ in range(MAX_PASSES):
        for group in groups:
            if group.name in stale:
                stale.remove(group.name)
                stale |= group.neighbours if search.step(group, trained) else set()
    return search.codes


def rearranged(points: WeightMatrix, codes: Codes) -> WeightMatrix:
    """Applies the codes from `match_weights` to `points`."""
    return np.take_along_axis(points, abs(codes) - 1, 1) * np.sign(codes).astype(points.dtype)


class _Search:
    """The state of `match_weights`: the points as they are arranged so far, and the codes for that."""

    def __init__(self, reference: np.ndarray, points: WeightMatrix) -> None:
        self.reference, self.points = np.asarray(reference, float), np.array(points, float)
        self.codes = self.unchanged()
        self.distances = np.zeros(len(points))  # squared, and known after `keep_if_nearer`

    def unchanged(self) -> Codes:
        return np.tile(np.arange(1, self.reference.size + 1), (len(self.points), 1))

    def _products(self, weights: Iterable[UnitWeights], units: int) -> np.ndarray:
        products = np.zeros((len(self.points), units, units))
        for each in weights:
            products += self.reference[each.indices] @ self.points.take(each.indices, 1).mT
        return products

    def _move(self, group: UnitGroup, order: np.ndarray, products: np.ndarray) -> None:
        """Moves the units, each with the sign that makes its entry of `products` positive if it can flip."""
        signs = np.where(_chosen(products, order) < 0, -1, 1) if group.flips else None
        group.move(self.points, order, signs)
        group.move(self.codes, order, signs)

    def first_step(self, group: UnitGroup, unmatched: set[str]) -> None:
        trained = [each for each in group.weights if each.trained]
        products = self._products([each for each in trained if not each.others & unmatched], group.units)
        scores = abs(products) if group.flips else products.copy()
        for each in trained:
            if each.others & unmatched:
                target, units = abs(self.reference[each.indices]), abs(self.points.take(each.indices, 1))
                scores += np.sort(target) @ np.sort(units).mT
        self._move(group, best_assignments(scores), products)

    def keep_if_nearer(self, points: WeightMatrix, codes: Codes, trained: np.ndarray) -> np.ndarray:
        """Goes back to an earlier arrangement wherever the present one is no nearer. Returns where it is."""
        now, before = (np.square(each - self.reference) @ trained for each in (self.points, points))
        nearer = now < before
        self.points[~nearer], self.codes[~nearer] = points[~nearer], codes[~nearer]
        self.distances = np.minimum(now, before)
        return nearer

    def step(self, group: UnitGroup, trained: np.ndarray) -> bool:
        """Matches one group with the others held fixed. Returns whether any point came nearer."""
        products = self._products([each for each in group.weights if each.trained], group.units)
        scores = abs(products) if group.flips else products
        order = best_assignments(scores)
        gains = 2 * (_chosen(scores, order) - products.diagonal(0, 1, 2)).sum(1)
        idle = gains <= LEAST_GAIN * self.distances + 1e-12 * abs(products).max((1, 2))
        if idle.all():
            return False
        order[idle], products[idle] = np.arange(group.units), 0
        if group.name not in group.neighbours:
            self._move(group, order, products)
            self.distances = np.maximum(self.distances - gains * ~idle, 0)
            return True
        # Both axes of a matrix move, so the scores are only a linear approximation, and the step can fail.
        before = self.points.copy(), self.codes.copy()
        self._move(group, order, products)
        return bool(self.keep_if_nearer(*before, trained).any())


def _chosen(scores: np.ndarray, order: np.ndarray) -> Float[np.ndarray, "members units"]:
    return np.take_along_axis(scores, order[..., None], 2)[..., 0]
