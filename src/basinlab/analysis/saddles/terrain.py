"""What every part of the search knows about a landscape: its scales, its symmetries and its curvature."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from basinlab.analysis.census.field import Field
from basinlab.analysis.census.grouping import SAME_WEIGHTS, EndPoints, group
from basinlab.analysis.census.scales import Scales, scales_of
from basinlab.analysis.census.shapes import MemberFloats, MemberInts, MemberMask
from basinlab.analysis.census.spectrum import symmetry_directions
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.analysis.census.values import derivatives, losses
from basinlab.engine.compiler import arithmetic
from basinlab.engine.landscape import Landscape
from basinlab.engine.shapes import WeightMatrix


class Curvatures(NamedTuple):
    """The loss near each of some points, along the eigenvectors of its Hessian.

    Attributes:
        loss: The loss at each point. It is NaN where a derivative is not finite.
        slopes: The gradient's component along each eigenvector.
        curvatures: The eigenvalues, in ascending order. The directions of the continuous symmetries come
            last, with a positive value in place of their 0.
        directions: The eigenvectors, as rows.
    """

    loss: MemberFloats
    slopes: Float[np.ndarray, "points weights"]
    curvatures: Float[np.ndarray, "points weights"]
    directions: Float[np.ndarray, "points weights weights"]


@dataclass(frozen=True, eq=False)
class Terrain:
    """A smooth landscape in float64, with its natural scales and its symmetries."""

    field: Field
    scales: Scales
    symmetry: Symmetry

    @classmethod
    def of(cls, landscape: Landscape) -> Self:
        """Returns the terrain of a landscape."""
        field = Field.of(landscape)
        with arithmetic("float64"):
            return cls(field, scales_of(field.landscape), Symmetry.of(field.landscape))

    def modes(self, points: WeightMatrix, natural: bool = True) -> Curvatures:
        """Diagonalizes the Hessian at each point, in the `natural` units or else in the user's."""
        size = points.shape[1]
        scale, loss_scale = (self.scales.weights, self.scales.loss) if natural else (np.ones(size), 1.0)
        loss, gradient, hessian = derivatives(self.field, points)
        gradient, hessian = gradient * (scale / loss_scale), hessian * np.outer(scale, scale / loss_scale)
        finite = np.isfinite(loss + gradient.sum(1) + hessian.sum((1, 2)))
        hessian[~finite] = 0
        for row in np.flatnonzero(finite & self.symmetry.continuous):
            flat = symmetry_directions(self.symmetry, self.scales, scale, points[row])
            along = flat @ flat.T
            across = np.eye(size) - along
            hessian[row] = across @ hessian[row] @ across + np.linalg.norm(hessian[row]) * along
        curvatures, columns = np.linalg.eigh(hessian)
        directions = np.ascontiguousarray(columns.mT)
        slopes = (directions * gradient[:, None]).sum(2)
        return Curvatures(np.where(finite, loss / loss_scale, np.nan), slopes, curvatures, directions)

    def apart(self, points: WeightMatrix, others: WeightMatrix) -> MemberMask:
        """Returns whether settled points differ from `others` as they stand, with no symmetry applied."""
        return (abs(points - others) / (self.scales.weights + abs(points))).max(1) > SAME_WEIGHTS

    def identify(self, known: WeightMatrix, points: WeightMatrix) -> tuple[MemberInts, WeightMatrix]:
        """Numbers isolated points up to symmetry, with the census's grouping.

        Args:
            known: Distinct points, whose numbers are their rows.
            points: The points to number.

        Returns:
            The number of each of `points`, and `known` with a row added for each new point, from the lowest.
        """
        if not len(points):
            return np.zeros(0, int), known
        pooled = np.vstack([known, points])
        kinds = np.full(len(pooled), "minimum"), np.zeros(len(pooled), bool)
        loss, no_fits = losses(self.field, pooled), np.zeros((0, 0))
        groups, leaders = group(
            EndPoints(self.symmetry, self.scales.loss, False, pooled, *kinds, loss, no_fits)
        )
        numbers = np.full(len(leaders), -1)
        numbers[groups[: len(known)]] = np.arange(len(known))
        new = np.flatnonzero(numbers < 0)
        numbers[new] = len(known) + np.arange(len(new))
        return numbers[groups[len(known) :]], np.vstack([known, pooled[leaders[new]]])
