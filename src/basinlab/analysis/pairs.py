"""Samples pairs of members that share an initialization, an order or nothing, and averages over them."""

import math
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from basinlab.analysis.copies import first_occurrences
from basinlab.analysis.intervals import (
    NO_ERROR,
    UNDEFINED,
    UNKNOWN_ERROR,
    Design,
    Floats,
    Interval,
    Mask,
    SamplingError,
    Z,
    clip_interval,
    design_error,
    skewed_interval,
    student_quantile,
    subtract_error,
    sum_errors,
    wilson,
)
from basinlab.errors import InputError

Factor = Literal["init", "order"]
Shared = Factor | Literal["nothing"]


class Pairs(NamedTuple):
    """A sample of pairs of members, as `sample_pairs` returns it.

    Attributes:
        first: The index of each pair's first member.
        second: The index of each pair's second member.
        shared: What the two members of a pair have in common: "init", "order" or "nothing".
        possible: The number of such pairs in the design.
    """

    first: NDArray[np.intp]
    second: NDArray[np.intp]
    shared: Shared
    possible: int


def group_by_factor(table: NDArray, design: Design, shared: Factor) -> tuple[NDArray, tuple[bool, bool]]:
    """Orients an (initializations, orders) table so that each row shares a level of `shared`.

    Returns:
        The table or its transpose, and whether each of its two axes is sampled.
    """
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
    """Draws pairs of members uniformly, without replacement.

    Args:
        design: How the members were drawn.
        shared: Whether the two members of a pair share their "init", their "order" or "nothing". Members
            that share nothing differ in every factor that has more than one level.
        count: The number of pairs to draw. If there are no more than this, all are taken.
        seed: The seed of the draw.
        among: Which members may be used. By default all may.
        init_ids: One id per initialization, equal for identical ones. Only the first with each id is used.
        order_ids: The same for the orders.

    Returns:
        The indices of the two members of each pair, and the number of possible pairs.

    Example:
        >>> pairs = sample_pairs(Design(inits=2, orders=2), "init", count=10)
        >>> pairs.first.tolist(), pairs.second.tolist(), pairs.possible
        ([0, 2], [1, 3], 2)
    """
    if count < 1 or seed < 0:
        raise InputError(f"Sampling pairs needs count ≥ 1 and seed ≥ 0, not {count} and {seed}.")
    if shared == "nothing" and design.orders is None:
        design = replace(design, orders=1)
    usable = np.outer(*first_occurrences(design, init_ids, order_ids))
    if among is not None:
        usable &= design.table(among, bool)
    rng = np.random.default_rng(seed)
    if shared == "nothing":
        return _unrelated_pairs(usable, count, rng)
    usable, _ = group_by_factor(usable, design, shared)
    members = group_by_factor(design.table(np.arange(design.members)), design, shared)[0][usable]
    first, second, possible = draw_pairs(usable.sum(1), count, rng)
    return Pairs(members[first], members[second], shared, possible)


def draw_pairs(
    lengths: NDArray[np.intp], count: int, rng: np.random.Generator, within: bool = True
) -> tuple[NDArray[np.intp], NDArray[np.intp], int]:
    """Draws pairs of items, uniformly and without replacement.

    Args:
        lengths: The number of items in each row. The items are numbered row after row.
        count: The most pairs to draw.
        rng: The source of the draw.
        within: Whether the two items of a pair are from the same row, or from different rows.

    Returns:
        The earlier and the later item of each pair, and the number of possible pairs.
    """
    row_start = np.repeat(lengths.cumsum() - lengths, lengths)
    stop = np.arange(lengths.sum()) if within else row_start  # an item's partners end just before this
    partners = stop - row_start * within
    ends, possible = partners.cumsum(), int(partners.sum())
    chosen = np.sort(rng.choice(possible, min(count, possible), replace=False))
    later = np.searchsorted(ends, chosen, side="right")
    return stop[later] - (ends[later] - chosen), later, possible


def _unrelated_pairs(usable: Mask, count: int, rng: np.random.Generator) -> Pairs:
    """Draws among all pairs, and rejects those that share a row or a column of the table `usable`."""
    members, levels = np.flatnonzero(usable), np.nonzero(usable)
    varying = [level for level, size in zip(levels, usable.shape, strict=True) if size > 1]
    total = math.comb(len(members), 2)
    possible = total - sum(math.comb(n, 2) for level in varying for n in np.bincount(level).tolist())
    enough = math.ceil((2 * count + 50) * total / max(possible, 1))
    first, second, _ = draw_pairs(np.array([len(members)]), enough, rng)
    kept = np.flatnonzero(np.all([level[first] != level[second] for level in varying] or [first < 0], axis=0))
    kept = np.sort(rng.permutation(kept)[:count])
    return Pairs(members[first[kept]], members[second[kept]], "nothing", possible)


def pair_interval(
    values: ArrayLike, pairs: Pairs, design: Design, bounds: tuple[float, float] | None = None
) -> Interval:
    """Estimates the mean of a symmetric measure over pairs, such as a distance or a loss barrier.

    The interval allows for pairs that have an initialization or an order in common, and for measuring only
    some of the pairs. It tends to be too wide when the pairs are few.

    Args:
        values: The measure for each pair. NaN values are left out.
        pairs: The result of `sample_pairs`.
        design: The design that the pairs were drawn from.
        bounds: The lowest and highest possible mean. The interval is clipped to them.

    Returns:
        The mean and its 95% interval. The bounds are NaN if the factor that differs within a pair is sampled
        and has fewer than three levels.

    Example:
        With two fixed orders, the three pairs are independent, and the interval is 2 ± 4.303 / √3.

        >>> design = Design(inits=3, orders=2, random_orders=False)
        >>> np.round(pair_interval([1, 2, 3], sample_pairs(design, "init", 3), design), 2).tolist()
        [2.0, -0.48, 4.48]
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
    influence, members = (measured - mean) / n, np.array([first, second])
    totals, weights = (
        design.table(np.bincount(members.ravel(), np.tile(each, 2), design.members))
        for each in (influence, np.full(n, 1 / n))
    )
    levels, sampled = np.unravel_index(members, design.shape), design.sampled

    def floor(factor: int) -> float:
        ends = levels[factor]
        _, kind = np.unique(ends.min(0) * max(design.shape) + ends.max(0), return_inverse=True)
        return float((np.bincount(kind, influence) ** 2).sum())

    if pairs.shared == "nothing":  # each factor is jackknifed, which counts the noise of a pair twice
        tables = ((totals.T, weights.T), (totals, weights))
        factors = [factor for factor in (0, 1) if sampled[factor] and design.shape[factor] > 1]
        error = sum_errors(NO_ERROR, *(pair_error(*tables[f], (False, True), floor(f)) for f in factors))
    else:
        totals, sampled = group_by_factor(totals, design, pairs.shared)
        weights, _ = group_by_factor(weights, design, pairs.shared)
        error = pair_error(totals, weights, sampled, floor(int(pairs.shared == "init")))
    if not any(sampled) and pairs.first.size < pairs.possible:
        unmeasured = 1 - pairs.first.size / pairs.possible
        error = design_error(influence[:, None] * math.sqrt(unmeasured), np.ones((n, 1), bool), (True, False))
    interval = skewed_interval(mean, error)
    return interval if bounds is None else clip_interval(interval, *bounds)


def pair_share_interval(mask: ArrayLike, pairs: Pairs, design: Design) -> Interval:
    """Estimates the share of pairs that meet a condition. Arguments are as for `pair_interval`.

    Even if all the measured pairs agree, others may not. So the interval is at least Wilson's for as many
    trials as the pairs have disjoint couples of members.
    """
    found = pair_interval(mask, pairs, design, (0, 1))
    if math.isnan(found.value) or (not any(design.sampled) and pairs.first.size == pairs.possible):
        return found
    members = np.unravel_index(np.concatenate([pairs.first, pairs.second]), design.shape)
    levels = [len(np.unique(each)) for each, sampled in zip(members, design.sampled, strict=True) if sampled]
    floor = wilson(found.value, min([pairs.first.size, *(count // 2 for count in levels if count > 1)]))
    return Interval(found.value, float(np.fmin(found.low, floor.low)), float(np.fmax(found.high, floor.high)))


def pair_error(influence: Floats, weight: Floats, sampled: tuple[bool, bool], floor: float) -> SamplingError:
    """Returns the sampling error of a mean over pairs that lie within the rows of a table.

    The rows are independent clusters. The columns are jackknifed, as for a U-statistic, and the part that the
    rows already count is subtracted.

    Args:
        influence: For each member, the sum of (value − mean) / pairs over the pairs that it is in.
        weight: For each member, the sum of 1 / pairs over the same pairs.
        sampled: Whether the rows are random draws, and whether the columns are.
        floor: The smallest variance to report: that of treating each pair of columns as one independent draw.
            It is needed because the jackknife can vanish by chance, as when two minima each take half of the
            initializations.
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
    error = sum_errors(rows, subtract_error(columns, twice))
    return (
        SamplingError(floor, Z * math.sqrt(floor), error.third_cumulant) if error.variance < floor else error
    )


def _jackknife(changes: Floats, levels: int) -> SamplingError:
    changes = changes * math.sqrt((levels - 1) / levels)
    variance = float(changes @ changes)
    return SamplingError(
        variance, student_quantile(levels - 1) * math.sqrt(variance), float((changes**3).sum())
    )
