"""Weights that grow without end: following the flow one decade of time after another, and reading the trend.

Without weight decay the loss often has its lowest value at infinite weights. They then grow as log t, where a
unit saturates, or as a power of t, where two large terms cancel. No single point shows either, so the
evidence is what the weights and the loss did over the last few decades.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from basinlab.analysis.census.field import Field
from basinlab.analysis.census.flow import follow, step_budget
from basinlab.analysis.census.scales import Scales
from basinlab.analysis.census.stepping import HORIZON, End
from basinlab.analysis.census.values import losses

FIRST_RECORD = 1e6  # the stiffest members seen had to stop at 1e10, and the evidence takes four decades
VERDICT_TIME = 100 * HORIZON  # members that still move at the horizon are followed at least this far
LAST_TIME = 1e17  # gradients of order 1/time are lost in rounding here
# Curvature × time. Near this a decade took 400 to 1,500 steps on iris, spirals and vowels, and the next
# twice as many. It depends on the member's place alone, so members on one path stop at the same time.
TOO_STIFF = 3e13
BUDGETS = 3  # all the decades together may take this many times the steps of one call of `follow`

SAME_LOSS = 1e-10  # a smaller change of the loss, in its own scale, may be rounding
SAME_FIT = 1e-9  # while the loss falls by this much, outputs change by about 5e-5
MOVING = 0.05  # the least distance in a decade that counts as moving, in the weights' scales
# The norm's gain in a decade, over its gain in the decade before. It is 1 for log t, 0.92 or more for a root
# of log t, and 10ᵃ for tᵃ. Approaching a finite point as t⁻ᵃ gives 10⁻ᵃ, which is 0.68 even for the loss w⁸.
STEADY = 0.85
# The loss falls by at least distance² / time, so a bounded loss allows no more than this. A drift on rounding
# errors along a flat valley has a constant speed, and gives 10.
FASTEST = 10**0.5
REGULAR = 0.15  # how far two such ratios in a row may differ. Those of a walk on rounding errors are random


class Followed(NamedTuple):
    """Where the flow took some members. Each array has a row for each member."""

    weights: np.ndarray
    end: np.ndarray
    steps: np.ndarray
    growing: np.ndarray  # whether its weights grow without end while its loss converges
    time: np.ndarray  # where they do, the time of the weights; NaN elsewhere
    last_fall: np.ndarray  # and how far the loss fell in the last decade that was followed

    @classmethod
    def staying(cls, weights: np.ndarray) -> Self:
        """Members that have not been followed yet, in arrays of their own."""
        count = len(weights)
        end, steps = np.full(count, End.STILL), np.zeros(count, int)
        return cls(weights.copy(), end, steps, np.zeros(count, bool), *np.full((2, count), np.nan))

    def put(self, rows: np.ndarray, other: Self) -> None:
        """Overwrite these rows with those of `other`."""
        for mine, theirs in zip(self, other, strict=True):
            mine[rows] = theirs


def grows_without_end(norms: np.ndarray, loss: np.ndarray) -> np.ndarray:
    """Whether the weights keep growing while the loss converges.

    The norm must have risen in each of the last three decades, by a gain that is not dying out. The loss must
    fall more slowly than it did. Where its fall is too small to measure, the gains must show that instead.

    Args:
        norms: (members, 5), the norm of the weights at five times a decade apart. NaN is a time not recorded.
        loss: (members, 5), the loss at those times, in its own scale.

    Returns:
        (members,) booleans.
    """
    gains, falls = np.diff(norms)[:, -3:], -np.diff(loss)
    rising = (gains > 0).all(1) & (gains[:, 2] >= STEADY * gains[:, 1])
    earlier, latest = (gains[:, 1:] / gains[:, :-1]).T
    regular = (latest <= FASTEST) & (abs(latest / earlier - 1) < REGULAR)
    # Not against the decade just before: arriving at a distant finite minimum would pass that test.
    slowing = (falls[:, -3:] > SAME_LOSS).all(1) & (falls[:, -1] < np.fmax(falls[:, 0], falls[:, 1]))
    return rising & (regular | slowing)


def follow_by_decades(
    field: Field,
    scales: Scales,
    weights: np.ndarray,
    *,
    time: float = 0.0,
    floor: ArrayLike = -np.inf,
    perfect: float = -np.inf,
) -> Followed:
    """Follow the flow until each member has stopped moving, or is seen to grow without end.

    Growing members are followed to `VERDICT_TIME`, or for as long as their stiffness allows, and further only
    where the evidence is not yet there. Members on one path thus stop at one time, and can be compared.

    Args:
        field: The landscape.
        scales: Its natural scales.
        weights: (members, P), where the members are at `time`.
        time: 0, or a power of ten.
        floor: A member stops as soon as its loss is below this.
        perfect: A member is not followed past the horizon if its loss, in its own scale, is below this.

    Returns:
        The members' last weights. Those of a growing member are the ones at the horizon if its fit has not
        changed since, because float64 still resolves the gradient there.
    """
    count = len(weights)
    found = Followed.staying(weights)
    floors, rows = np.broadcast_to(floor, count), np.arange(count)
    norms, loss = np.full((2, count, 5), np.nan)
    at_horizon, loss_at_horizon = weights.copy(), np.full(count, np.inf)

    def record(rows: np.ndarray) -> None:
        points, found.time[rows] = found.weights[rows], time
        norms[rows] = np.c_[norms[rows, 1:], np.linalg.norm(points / scales.weights, axis=1)]
        loss[rows] = np.c_[loss[rows, 1:], losses(field, points) / scales.loss]
        if time == HORIZON:
            at_horizon[rows], loss_at_horizon[rows] = points, loss[rows, -1]

    patience = VERDICT_TIME if time >= HORIZON else HORIZON  # a member that is still by then has stopped
    if time:
        record(rows)
    while rows.size:
        before, later = found.weights[rows], max(10 * time, FIRST_RECORD)
        span = {"horizon": max(later, HORIZON), "until": later - time, "first_step": max(time / 4, 0.1)}
        flowed, time = follow(field, scales, before, floor=floors[rows], **span), later
        found.steps[rows] += flowed.steps
        # Where steps or precision run out, a growing member keeps the weights of its last whole decade.
        imprecise = (flowed.end == End.HORIZON) & ~flowed.arrived & (time > HORIZON)
        kept = found.growing[rows] & (imprecise | (flowed.end == End.BUDGET))
        found.weights[rows[~kept]], found.end[rows[~kept]] = flowed.weights[~kept], flowed.end[~kept]
        found.growing[rows[~kept]] = False

        rows, before, stiffness = (each[flowed.arrived] for each in (rows, before, flowed.stiffness))
        record(rows)
        moving = np.linalg.norm((found.weights[rows] - before) / scales.weights, axis=1) > MOVING
        growing = found.growing[rows] = moving & grows_without_end(norms[rows], loss[rows])
        done = growing & ((time >= VERDICT_TIME) | (stiffness * time > TOO_STIFF))
        if time >= HORIZON:
            done |= (~moving & (time >= patience)) | (loss[rows, -1] < perfect)
        spent = ~done & ((found.steps[rows] >= BUDGETS * step_budget(field)) | (time >= LAST_TIME))
        found.end[rows[spent]] = End.BUDGET
        rows = rows[~done & ~spent]

    same_fit = loss_at_horizon - loss[:, -1] < SAME_FIT
    if field.built_in:
        # Float64 can give out before a trend shows. Rounding moves a built-in network by about 1e-3 in these
        # decades, so a clear growth is real. The rounding errors of a user's model can be far larger.
        found.growing[same_fit & _larger(at_horizon / scales.weights, found.weights / scales.weights)] = True
    found.end[found.growing] = End.HORIZON
    found.last_fall[found.growing] = (loss[:, -2] - loss[:, -1])[found.growing] * scales.loss
    rows = np.flatnonzero(found.growing & same_fit)
    found.weights[rows], found.time[rows] = at_horizon[rows], HORIZON
    found.time[~found.growing] = np.nan
    return found


def _larger(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    grew = (abs(after) - abs(before)).max(1) > 2 * MOVING
    return grew & (np.linalg.norm(after, axis=1) > np.linalg.norm(before, axis=1))
