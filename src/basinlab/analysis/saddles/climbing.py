"""Eigenvector following, which climbs from many points at once to the transition states near them."""

from typing import NamedTuple

import numpy as np

from basinlab.analysis.census.shapes import MemberInts, MemberMask
from basinlab.analysis.census.verdict import zero_curvature
from basinlab.analysis.saddles.terrain import Terrain
from basinlab.engine.shapes import WeightMatrix

MAX_STEPS = 100  # of one search; on XOR and iris, nine in ten of those that converged took under 40
FIRST_RADIUS, MAX_RADIUS = 0.2, 1.0  # on XOR, a fixed radius of 0.3 took 1.2 times as many steps
GOOD, POOR = 0.1, 0.4  # relative errors of the quadratic model, at which the radius grows and shrinks
ARRIVED = 1e-8  # after a Newton step this short, the next would be lost in rounding


class Climbs(NamedTuple):
    """Where each search ended.

    Attributes:
        weights: Its last point.
        verified: Whether that point is a transition state.
        steps: The number of Hessians that the search evaluated.
    """

    weights: WeightMatrix
    verified: MemberMask
    steps: MemberInts


def climb(terrain: Terrain, starts: WeightMatrix) -> Climbs:
    """Searches for a transition state from each point, by eigenvector following.

    Along the Hessian's eigenvector with eigenvalue λ, where the slope is g, a step has the length
    2|g| / (|λ| + √(λ² + 4g²/r²)). It goes uphill along the lowest eigenvector and downhill along the others.
    That is Newton's step near a transition state, and is never longer than the trust radius r. A search fails
    where the lowest eigenvector leads up a valley that has no pass.

    Args:
        terrain: The landscape.
        starts: The flat weights at which the searches begin.

    Returns:
        The end of each search, which is the same bits whatever the other searches are.
    """
    count, size = starts.shape
    weights, verified, steps = starts.copy(), np.zeros(count, bool), np.zeros(count, int)
    radius, predicted, change = np.full(count, FIRST_RADIUS), np.full(count, np.nan), np.ones(count)
    rows, arrived = np.arange(count), np.zeros(count, bool)
    signs = np.r_[1.0, -np.ones(size - 1)]
    while rows.size:
        loss, slopes, curvatures, directions = terrain.modes(weights[rows])
        steps[rows] += 1
        error = abs(loss - predicted[rows]) / (change[rows] + 1e-13 * (1 + abs(loss)))
        radius[rows] = (radius[rows] * np.select([error > POOR, error < GOOD], [0.5, 1.5], 1)).clip(
            max=MAX_RADIUS
        )
        damped = abs(curvatures) + np.hypot(curvatures, 2 * slopes / radius[rows, None])
        move = 2 * signs * slopes / np.maximum(damped, np.finfo(float).tiny)
        terms = move * (slopes + curvatures * move / 2)
        predicted[rows], change[rows] = loss + terms.sum(1), abs(terms).sum(1)

        # A search that arrived in its last step is now tested at the very point that it will report.
        tested, zero = arrived[rows], zero_curvature(curvatures[:, -1])
        at_rest = (abs(slopes) <= ARRIVED * abs(curvatures)).all(1)
        one_way_down = (curvatures[:, 0] < -zero) & (curvatures[:, 1:2] > zero[:, None]).all(1)
        verified[rows] = tested & at_rest & one_way_down & np.isfinite(loss)
        arrived[rows] = abs(move).max(1) < ARRIVED
        going = ~tested & np.isfinite(loss) & (steps[rows] < MAX_STEPS)
        rows = rows[going]
        weights[rows] += (directions[going] * move[going, :, None]).sum(1) * terrain.scales.weights
    return Climbs(weights, verified, steps)
