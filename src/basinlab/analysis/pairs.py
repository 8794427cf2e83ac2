"""Means over pairs of members that share a start or an order: disagreement, distance, barrier."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from basinlab.analysis.copies import originals
from basinlab.analysis.intervals import (
    NO_ERROR,
    UNDEFINED,
    UNKNOWN_ERROR,
    Design,
    Error,
    Floats,
    Interval,
    Mask,
    Z,
    beyond,
    clipped,
    combined,
    design_error,
    skewed_interval,
    student,
)
from basinlab.errors import InputError

Shared = Literal["init", "order"]


class Pairs(NamedTuple):
    first: NDArray[np.intp]  # member numbers
    second: NDArray[np.intp]
    shared: Shared  # what the two members of a pair have in common
    possible: int  # how many such pairs the design has


def grouped(table: NDArray, design: Design, shared: Shared) -> tuple[NDArray, tuple[bool, bool]]:
    """A (starts, orders) table turned so that pairs lie within rows, and whether each axis is sampled."""
    if shared not in ("init", "order"):
        raise InputError(f"Pairs share an 'init' or an 'order', not {shared!r}.")
    return (table, design.sampled) if shared == "init" else (table.T, design.sampled[::-1])


def sample_pairs(
    design: Design,
    shared: Shared,
    count: int,
    seed: int = 0,
    among: ArrayLike | None = None,
    init_ids: ArrayLike | None = None,
    order_ids: ArrayLike | None = None,
) -> Pairs:
    """Draw `count` pairs evenly, without replacement, or take all where there are no more.

    Only members in `among` are used. Of starts, or orders, with equal ids only the first is.
    """
    if count < 1 or seed < 0:
        raise InputError(f"Sampling pairs needs count ≥ 1 and seed ≥ 0, not {count} and {seed}.")
    usable = np.outer(*originals(design, init_ids, order_ids))
    if among is not None:
        usable &= design.table(among, bool)
    usable, _ = grouped(usable, design, shared)
    members = grouped(design.table(np.arange(design.members)), design, shared)[0][usable]
    earlier = (usable.cumsum(1) - 1)[usable]  # each member pairs with those before it in its row
    ends, possible = earlier.cumsum(), int(earlier.sum())
    chosen = np.sort(np.random.default_rng(seed).choice(possible, min(count, possible), replace=False))
    later = np.searchsorted(ends, chosen, side="right")
    return Pairs(members[later - (ends[later] - chosen)], members[later], shared, possible)


def pair_interval(
    values: ArrayLike, pairs: Pairs, design: Design, bounds: tuple[float, float] | None = None
) -> Interval:
    """The mean of a symmetric measure over `pairs`, NaN ones left out, with its interval.

    It allows for pairs that have a start or an order in common, and for measuring only some of the pairs.
    The bounds are NaN with fewer than three sampled levels to pair, and lean wide when the pairs are few.
    """
    measured = np.asarray(values, float)
    if measured.shape != pairs.first.shape:
        raise InputError(f"Expected one value for each of {pairs.first.size} pairs, not {measured.shape}.")
    kept = ~np.isnan(measured)
    measured, first, second = measured[kept], pairs.first[kept], pairs.second[kept]
    if not measured.size:
        return UNDEFINED
    mean, n = float(measured.mean()), measured.size
    if not math.isfinite(mean):
        return Interval(mean, math.nan, math.nan)
    influence, members = (measured - mean) / n, np.concatenate([first, second])

    def by_member(weights: Floats) -> tuple[NDArray, tuple[bool, bool]]:
        totals = np.bincount(members, np.tile(weights, 2), design.members)
        return grouped(design.table(totals), design, pairs.shared)

    totals, sampled = by_member(influence)
    levels = np.array(np.unravel_index([first, second], design.shape)[pairs.shared == "init"])
    _, kind = np.unique(levels.min(0) * max(design.shape) + levels.max(0), return_inverse=True)
    floor = float((np.bincount(kind, influence) ** 2).sum())
    error = pair_error(totals, by_member(np.full(n, 1 / n))[0], sampled, floor)
    if not any(sampled) and pairs.first.size < pairs.possible:
        unmeasured = 1 - pairs.first.size / pairs.possible
        error = design_error(influence[:, None] * math.sqrt(unmeasured), np.ones((n, 1), bool), (True, False))
    interval = skewed_interval(mean, error)
    return interval if bounds is None else clipped(interval, *bounds)


def pair_error(influence: Floats, weight: Floats, sampled: tuple[bool, bool], floor: float) -> Error:
    """The error of a mean over pairs that lie within the rows of a table.

    Each entry sums, over the pairs that a member is in, (value − mean)/pairs in `influence` and 1/pairs in
    `weight`. Rows are independent clusters. Columns are jackknifed, as for a U-statistic, less what the rows
    already count. The jackknife can vanish by chance (two minima, half the starts in each), so the variance
    is at least `floor`: that of treating each pair of columns as one independent draw.
    """
    present: Mask = weight > 0
    rows = design_error(influence / 2, present, (sampled[0], False))
    if not sampled[1]:
        return rows
    used = present.any(0)
    levels = int(used.sum())
    left = 1 - weight.sum(0)[used]
    if levels < 3 or left.min() < 1e-9:
        return UNKNOWN_ERROR
    columns = _jackknife(influence.sum(0)[used] / left, levels)
    twice = _jackknife((influence[:, used] / left).ravel(), levels) if sampled[0] else NO_ERROR
    error = combined(rows, beyond(columns, twice))
    return Error(floor, Z * math.sqrt(floor), error.third) if error.variance < floor else error


def _jackknife(changes: Floats, levels: int) -> Error:
    changes = changes * math.sqrt((levels - 1) / levels)
    variance = float(changes @ changes)
    return Error(variance, student(levels - 1) * math.sqrt(variance), float((changes**3).sum()))
