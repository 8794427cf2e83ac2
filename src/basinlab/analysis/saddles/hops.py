"""Hops between basins: where members that begin in a minimum go as they train, and how soon."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from basinlab.analysis.census.grouping import TIED_LOSS
from basinlab.analysis.census.settling import settle
from basinlab.analysis.census.shapes import MemberInts
from basinlab.analysis.intervals import UNDEFINED, Design, Interval, interval_columns, share_interval
from basinlab.analysis.parallel import map_rows, stop_if_abandoned
from basinlab.analysis.saddles.terrain import Terrain
from basinlab.analysis.unplaced import DIVERGED, UNSETTLED, Membership
from basinlab.engine.forks import Window
from basinlab.engine.initializers import FixedInit
from basinlab.engine.job import Job, Population
from basinlab.engine.part import DIVERGED as DIVERGED_STATUS
from basinlab.engine.part import initial_part
from basinlab.engine.shapes import MemberIds, WeightMatrix
from basinlab.engine.training import Training

# A member's place is a minimum's row, or one of these. Its own minimum's row means a symmetric copy of that.
STAYED, ELSEWHERE = -3, -4
ENDS = {STAYED: "stayed", ELSEWHERE: "elsewhere", UNSETTLED: "unsettled", DIVERGED: "diverged"}
PERTURBATIONS = (1e-3, 1e-4, 1e-5, 1e-6)  # of each weight, in natural units


class Hops(NamedTuple):
    """Where each member was seen.

    Attributes:
        origin: The row of the minimum in which it began.
        first: Its place at the first check that did not find it in that basin, or STAYED.
        check: The index of that check, or of the last one.
        final: Its place at the last check.
    """

    origin: MemberInts
    first: MemberInts
    check: MemberInts
    final: MemberInts

    def of(self, origin: int) -> "Hops":
        """Returns the members that began in one minimum."""
        return Hops(*(values[self.origin == origin] for values in self))


def places(
    terrain: Terrain, minima: WeightMatrix, origin: MemberInts, weights: WeightMatrix, workers: int = 1
) -> MemberInts:
    """Settles members, and finds whose basin each is in.

    Args:
        terrain: The landscape.
        minima: The known minima.
        origin: The row in `minima` of the minimum in which each member began.
        weights: The members' weights. Those of a diverged member are NaN.
        workers: The number of threads.

    Returns:
        Each member's place: a row of `minima`, or a key of `ENDS`.
    """
    settled = settle(terrain.field.landscape, weights, workers=workers)
    verdict, strict = settled.verdict, np.flatnonzero(settled.verdict == "minimum")
    place = np.select([verdict == "diverged", verdict == "unsettled"], [DIVERGED, UNSETTLED], ELSEWHERE)
    moved = terrain.apart(minima[origin[strict]], settled.weights[strict])
    place[strict[~moved]] = STAYED
    numbers, _ = terrain.identify(minima, settled.weights[strict[moved]])
    place[strict[moved]] = np.where(numbers < len(minima), numbers, ELSEWHERE)
    if terrain.symmetry.continuous:  # a member can drift along its minimum's orbit without any hop
        place[place == origin] = STAYED
    return place


def perturbed_minima(
    terrain: Terrain, minima: WeightMatrix, origin: MemberInts, rng: np.random.Generator, workers: int = 1
) -> WeightMatrix:
    """Draws a point just beside its minimum for each member, and inside that minimum's basin.

    A minimum often has two identical units, or a unit whose weights are all zero. No gradient breaks such a
    symmetry, so a member that began exactly there could reach only a part of the landscape.
    """
    noise = rng.normal(size=(len(origin), minima.shape[1])) * terrain.scales.weights
    points, rows = minima[origin], np.arange(len(origin))
    for size in PERTURBATIONS:
        trial = points[rows] + size * noise[rows]
        inside = places(terrain, minima, origin[rows], trial, workers) == STAYED
        points[rows[inside]], rows = trial[inside], rows[~inside]
    return points


def check_epochs(epochs: int, count: int) -> list[int]:
    """Returns `count` epochs up to `epochs`, or all of them. They are spaced by ones, and then by a ratio.

    Example:
        >>> check_epochs(1000, 4), check_epochs(6, 5)
        ([1, 10, 100, 1000], [1, 2, 3, 4, 6])
    """
    checks = [1] if count > 1 else [epochs]
    while (last := checks[-1]) < epochs:
        checks.append(max(last + 1, round(last * (epochs / last) ** (1 / (count - len(checks))))))
    return checks


@dataclass(frozen=True, eq=False)
class _Independent(Population):
    """Members that each have an order of their own. Orders that are listed beforehand are drawn at random."""

    listed: int

    def order_ids(self, members: MemberIds) -> MemberIds:
        """Returns which of the orders each of these members has."""
        if not self.listed:
            return members
        return np.random.default_rng(self.seed).integers(self.listed, size=self.inits)[members]


def trained_snapshots(
    job: Job, weights: WeightMatrix, checks: Sequence[int], workers: int = 1
) -> Float[np.ndarray, "checks members weights"]:
    """Trains new members from these weights as the job does, and returns their weights at each of `checks`.

    The optimizer and its schedule begin afresh. No stop rule applies, since a member in a minimum would meet
    it at once, and no fork, since no two share an order. A member that diverged has NaN from then on.
    """
    job = replace(
        job,
        program=replace(job.program, stops=(), observer=None),
        population=_Independent(
            FixedInit(weights), len(weights), None, job.population.seed, len(job.order_table)
        ),
        hyperparams=job.hyperparams._replace(stop_grad=None, stop_loss=None),
        epochs=checks[-1],
        snapshots=tuple(checks),
        metrics=(),
        record_every=None,
        window=job.window and Window(0),
    )

    layout, members = job.program.layout, np.arange(len(weights))
    (snapshots,) = map_rows(_train_part, job, members, most=layout.capacity, workers=workers)
    return snapshots.swapaxes(0, 1)


def _train_part(job: Job, members: MemberIds) -> list[Float[np.ndarray, "members checks weights"]]:
    training = Training(job, initial_part(job, members))
    for _ in training:
        stop_if_abandoned()
    part = training.part()
    diverged = (part.status == DIVERGED_STATUS) & (part.epochs <= np.array(job.snapshots)[:, None])
    return [np.where(diverged[..., None], np.nan, part.snapshots).swapaxes(0, 1)]


def follow_hops(
    terrain: Terrain,
    minima: WeightMatrix,
    origin: MemberInts,
    snapshots: Float[np.ndarray, "checks members weights"],
    workers: int = 1,
) -> Hops:
    """Finds when each member is first seen outside its basin. After that it is settled only at the end."""
    first, check = np.full(len(origin), STAYED), np.zeros(len(origin), int)
    final = places(terrain, minima, origin, snapshots[-1], workers)
    for index, weights in enumerate(snapshots):
        rows, last = np.flatnonzero(first == STAYED), index == len(snapshots) - 1
        first[rows] = final[rows] if last else places(terrain, minima, origin[rows], weights[rows], workers)
        check[rows] = index
    return Hops(origin, first, check, final)


def _share(seen: np.ndarray, place: MemberInts) -> Interval:
    """Estimates a share of members, whose upper bound also counts those that could not be settled."""
    return Membership.of(seen, place)._replace(blank=(place == UNSETTLED).all()).share(Design(len(place)))


def left_share(hops: Hops) -> Interval:
    """Estimates the share of members that were seen outside their basin. A diverged member has left it."""
    return _share(~np.isin(hops.first, (STAYED, UNSETTLED)), hops.first)


def transition_table(hops: Hops) -> pd.DataFrame:
    """Returns the matrix of transitions, with a row for each origin and each place that any member had."""
    origins = np.unique(hops.origin)
    seen = np.unique(np.r_[origins, hops.first, hops.final, STAYED])
    rows = []
    for origin in origins:
        own = hops.of(origin)
        for place in [*seen[seen >= 0], *(end for end in ENDS if end in seen)]:
            end = ENDS.get(place, "own copy" if place == origin else "minimum")
            row = {"minimum": origin, "end": end, "to_minimum": max(place, -1)}
            for prefix, found in (("", own.first), ("final_", own.final)):
                row[f"{prefix}count"] = int((found == place).sum())
                row |= interval_columns(f"{prefix}share", _share(found == place, found))
            rows.append(row)
    return pd.DataFrame(rows)


def stay_times(hops: Hops, checks: Sequence[int]) -> tuple[pd.DataFrame, Interval]:
    """Estimates how long members stay in their basin.

    Returns:
        The share that has not been seen outside the basin, by epoch, and the first epoch at which that is a
        half or less. A hop happens between two checks, so that median's interval begins a check earlier.
    """
    until = (np.where(hops.check <= index, hops.first, STAYED) for index in range(len(checks)))
    survival, high, low = 1 - np.array([left_share(hops._replace(first=first)) for first in until]).T
    epochs = np.r_[0, checks, np.inf]
    middle, earliest, latest = (np.r_[share <= 0.5, True].argmax() for share in (survival, low, high))
    curve = pd.DataFrame({"epoch": checks, "survival": survival, "survival_low": low, "survival_high": high})
    if np.isnan(survival[-1]):
        return curve, UNDEFINED
    return curve, Interval(*epochs[[middle + 1, earliest, latest + 1]].tolist())


def lowest_exits(saddles: pd.DataFrame, minimum: int) -> np.ndarray:
    """Returns the places behind a minimum's lowest saddle, and behind any that tie with it."""
    a, b = saddles["minimum_a"].to_numpy(), saddles["minimum_b"].to_numpy()
    touching = (a == minimum) | (b == minimum)
    loss, behind = saddles["loss"].to_numpy()[touching], np.where(a == minimum, b, a)[touching]
    return np.where(behind < 0, ELSEWHERE, behind)[loss - TIED_LOSS * abs(loss) <= loss.min(initial=np.inf)]


def lowest_exit_share(hops: Hops, exits: Mapping[int, np.ndarray]) -> Interval:
    """Estimates the share of first hops that led to a place behind the lowest saddle of their minimum.

    `exits` has the `lowest_exits` of each minimum. Members that diverged, and those of a minimum with no
    known saddle, are left out. The bounds allow for the members that could not be settled.
    """
    lowest = np.array([place in exits[origin] for origin, place in zip(hops.origin, hops.first, strict=True)])
    counted = ~np.isin(hops.first, (STAYED, DIVERGED)) & [len(exits[origin]) > 0 for origin in hops.origin]
    unknown, design = hops.first == UNSETTLED, Design(len(lowest))
    return Interval(
        share_interval(lowest, design, counted & ~unknown).value,
        share_interval(lowest, design, counted).low,
        share_interval(lowest | unknown, design, counted).high,
    )
