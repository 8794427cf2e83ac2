"""Weights that grow without end: following the flow one decade of time after another, and reading the trend.

Without weight decay the loss often has its lowest value at infinite weights. They then grow as log t, where a
unit saturates, or as a power of t, where two large terms cancel. No single point shows either, so the
evidence is what the weights and the loss did over the last few decades.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from basinlab.analysis.census.field import Field
from basinlab.analysis.census.flow import FlowResult, follow, step_budget
from basinlab.analysis.census.scales import Scales
from basinlab.analysis.census.shapes import MemberFloats, MemberInts, MemberMask
from basinlab.analysis.census.stepping import HORIZON, StopReason
from basinlab.analysis.census.values import losses
from basinlab.engine.shapes import WeightMatrix

FIRST_RECORD = 1e6  # the stiffest members seen had to stop at 1e10, and the evidence takes four decades
VERDICT_TIME = 100 * HORIZON  # members that still move at the horizon are followed at least this far
# Where every output is saturated, curvature × time stays under about 1e6 and a decade takes 7 steps. Such a
# fit with wrong examples is mostly a plateau: on iris, 17 of 18 were left for a better fit before time 1e30.
ALL_SATURATED = 1e9
LAST_TIME = 1e30
LOST_IN_ROUNDING = 1e17  # curvature × time at which the gradient's rounding errors outweigh 1/time
# A limit on curvature × time. Near it a decade took 400 to 1,500 steps on iris, spirals and vowels, and the
# next twice as many. It depends on a member's weights alone, so members on one path stop at the same time.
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


class FlowSummary(NamedTuple):
    """Where the flow took each member in the end, after any number of calls of `follow`.

    Attributes:
        weights: Where it stopped.
        stop_reason: Why it stopped, as a `StopReason`.
        steps: The number of steps that it tried.
        growing: Whether its weights grow without end while its loss converges.
        time: For a growing member, the time of its `weights`. NaN for the others.
        last_fall: For a growing member, how far its loss fell in the last decade. NaN for the others.
    """

    weights: WeightMatrix
    stop_reason: MemberInts
    steps: MemberInts
    growing: MemberMask
    time: MemberFloats
    last_fall: MemberFloats

    @classmethod
    def at(cls, weights: WeightMatrix) -> Self:
        """Returns the record of members that have not moved yet, with a copy of their weights."""
        count = len(weights)
        stop_reason, steps = np.full(count, StopReason.STILL), np.zeros(count, int)
        return cls(weights.copy(), stop_reason, steps, np.zeros(count, bool), *np.full((2, count), np.nan))

    def put(self, rows: MemberInts, other: Self) -> None:
        """Overwrites these rows with all the rows of `other`."""
        for mine, theirs in zip(self, other, strict=True):
            mine[rows] = theirs


def grows_without_end(
    norms: Float[np.ndarray, "members 5"], loss: Float[np.ndarray, "members 5"]
) -> MemberMask:
    """Returns whether each member's weights keep growing while its loss converges.

    The norm must have risen in each of the last three decades, by a gain that is not dying out. The loss must
    fall more slowly than it did. Where its fall is too small to measure, the gains must show that instead.

    Args:
        norms: The norm of the weights at five times a decade apart. NaN is a time not recorded.
        loss: The loss at those times, in its own scale.
    """
    gains, falls = np.diff(norms)[:, -3:], -np.diff(loss)
    rising = (gains > 0).all(1) & (gains[:, 2] >= STEADY * gains[:, 1])
    earlier, latest = (gains[:, 1:] / gains[:, :-1]).T
    regular = (latest <= FASTEST) & (abs(latest / earlier - 1) < REGULAR)
    # The last fall is not compared with the one just before: arriving at a distant minimum would pass that.
    slowing = (falls[:, -3:] > SAME_LOSS).all(1) & (falls[:, -1] < np.fmax(falls[:, 0], falls[:, 1]))
    return rising & (regular | slowing)


def follow_by_decades(
    field: Field,
    scales: Scales,
    weights: WeightMatrix,
    *,
    time: float = 0.0,
    floor: ArrayLike = -np.inf,
    perfect_loss: float = -np.inf,
) -> FlowSummary:
    """Follows the flow until each member has stopped moving, or is seen to grow without end.

    Growing members are followed to `VERDICT_TIME`, or for as long as their stiffness allows, and further only
    where the evidence is not yet there. Members on one path thus stop at one time, and can be compared. Those
    whose outputs are all saturated are cheap to follow and often on a plateau, so they go on to `LAST_TIME`.

    Args:
        field: The landscape.
        scales: Its natural scales.
        weights: Where the members are at `time`.
        time: 0, or a power of ten.
        floor: A member stops as soon as its loss is below this.
        perfect_loss: A member is not followed past the horizon if its loss, in its own scale, is below this.

    Returns:
        The members' last weights. Those of a growing member are the ones at the horizon if its fit has not
        changed since, because float64 still resolves the gradient there.
    """
    history, floors = _History(field, scales, weights), np.broadcast_to(floor, len(weights))
    summary, rows = history.summary, np.arange(len(weights))
    patience = VERDICT_TIME if time >= HORIZON else HORIZON  # a member that is still by then has stopped
    if time:
        history.record(rows, time)
    while rows.size:
        before, later = summary.weights[rows], max(10 * time, FIRST_RECORD)
        span: dict[str, Any] = {
            "horizon": max(later, HORIZON),
            "until": later - time,
            "first_step": max(time / 4, 0.1),
        }
        decade, time = follow(field, scales, before, floor=floors[rows], **span), later
        history.accept(rows, decade, time)

        rows, before, stiffness = (each[decade.arrived] for each in (rows, before, decade.stiffness))
        norms, loss = history.record(rows, time)
        moving = np.linalg.norm((summary.weights[rows] - before) / scales.weights, axis=1) > MOVING
        growing = summary.growing[rows] = moving & grows_without_end(norms, loss)
        done = growing & (stiffness * time > (ALL_SATURATED if time >= VERDICT_TIME else TOO_STIFF))
        if time >= HORIZON:
            done |= (~moving & (time >= patience)) | (loss[:, -1] < perfect_loss)
        late = (time >= LAST_TIME) | ((time > VERDICT_TIME) & (stiffness * time > LOST_IN_ROUNDING))
        exhausted = ~done & (late | (summary.steps[rows] >= BUDGETS * step_budget(field)))
        summary.stop_reason[rows[exhausted]] = StopReason.BUDGET
        rows = rows[~done & ~exhausted]
    return history.conclude()


class _History:
    """The members' progress in `follow_by_decades`, with their norms and losses at the last five decades."""

    def __init__(self, field: Field, scales: Scales, weights: WeightMatrix) -> None:
        self.field, self.scales, self.summary = field, scales, FlowSummary.at(weights)
        self.norms, self.loss = np.full((2, len(weights), 5), np.nan)
        self.weights_at_horizon, self.loss_at_horizon = weights.copy(), np.full(len(weights), np.inf)

    def accept(self, rows: MemberInts, decade: FlowResult, time: float) -> None:
        """Moves these members to where the decade that ends at `time` took them.

        Where steps or precision ran out, a growing member keeps the weights of its last whole decade, unless
        its loss has begun to fall faster, as when it leaves a plateau.
        """
        summary = self.summary
        summary.steps[rows] += decade.steps
        imprecise = (decade.stop_reason == StopReason.HORIZON) & ~decade.arrived & (time > HORIZON)
        earlier, latest = self.loss[rows, -2:].T
        loss, cut = latest.copy(), ~decade.arrived
        loss[cut] = losses(self.field, decade.weights[cut]) / self.scales.loss
        steady = summary.growing[rows] & (latest - loss <= np.maximum(2 * (earlier - latest), SAME_FIT))
        moves = ~(steady & (imprecise | (decade.stop_reason == StopReason.BUDGET)))
        rows = rows[moves]
        self.loss[rows, -1] = loss[moves]
        summary.weights[rows], summary.stop_reason[rows] = decade.weights[moves], decade.stop_reason[moves]
        summary.growing[rows] = False

    def record(self, rows: MemberInts, time: float) -> tuple[np.ndarray, np.ndarray]:
        """Notes these members' norms and losses at `time`, and returns the last five of each."""
        points, self.summary.time[rows] = self.summary.weights[rows], time
        norm, loss = np.linalg.norm(points / self.scales.weights, axis=1), losses(self.field, points)
        norms = self.norms[rows] = np.column_stack([self.norms[rows, 1:], norm])
        loss = self.loss[rows] = np.column_stack([self.loss[rows, 1:], loss / self.scales.loss])
        if time == HORIZON:
            self.weights_at_horizon[rows], self.loss_at_horizon[rows] = points, loss[:, -1]
        return norms, loss

    def conclude(self) -> FlowSummary:
        """Decides which members are growing, and takes those whose fit has converged back to the horizon."""
        summary, scale, growing = self.summary, self.scales.weights, self.summary.growing
        same_fit = self.loss_at_horizon - self.loss[:, -1] < SAME_FIT
        if self.field.is_mlp:
            # Float64 can give out before a trend shows. Rounding moves a `Network` by about 1e-3 in these
            # decades, so a clear growth is real. The rounding errors of a user's model can be far larger.
            growing |= same_fit & _clearly_grew(self.weights_at_horizon / scale, summary.weights / scale)
        summary.stop_reason[growing] = StopReason.HORIZON
        summary.last_fall[growing] = (self.loss[:, -2] - self.loss[:, -1])[growing] * self.scales.loss
        converged = growing & same_fit
        summary.weights[converged], summary.time[converged] = self.weights_at_horizon[converged], HORIZON
        summary.time[~growing] = np.nan
        return summary


def _clearly_grew(before: WeightMatrix, after: WeightMatrix) -> MemberMask:
    grew = (abs(after) - abs(before)).max(1) > 2 * MOVING
    return grew & (np.linalg.norm(after, axis=1) > np.linalg.norm(before, axis=1))
