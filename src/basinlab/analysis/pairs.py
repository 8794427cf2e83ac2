"""Samples pairs of members that share an initialization or an order, and averages a measure over them."""

import math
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
)
from basinlab.errors import InputError

Factor = Literal["init", "order"]


class Pairs(NamedTuple):
    """A sample of pairs of members, as `sample_pairs` returns it.

    Attributes:
        first: The index of each pair's first member.
        second: The index of each pair's second member.
        shared: What the two members of a pair have in common: "init" or "order".
        possible: The number of such pairs in the design.
    """

    first: NDArray[np.intp]
    second: NDArray[np.intp]
    shared: Factor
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
    shared: Factor,
    count: int,
    seed: int = 0,
    among: ArrayLike | None = None,
    init_ids: ArrayLike | None = None,
    order_ids: ArrayLike | None = None,
) -> Pairs:
    """Draws pairs of members uniformly, without replacement.

    Args:
        design: A crossed design.
        shared: Whether the two members of a pair share their "init" or their "order".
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
    usable = np.outer(*first_occurrences(design, init_ids, order_ids))
    if among is not None:
        usable &= design.table(among, bool)
    usable, _ = group_by_factor(usable, design, shared)
    members = group_by_factor(design.table(np.arange(design.members)), design, shared)[0][usable]
    earlier = (usable.cumsum(1) - 1)[usable]  # each member pairs with those before it in its row
    ends, possible = earlier.cumsum(), int(earlier.sum())
    chosen = np.sort(np.random.default_rng(seed).choice(possible, min(count, possible), replace=False))
    later = np.searchsorted(ends, chosen, side="right")
    return Pairs(members[later - (ends[later] - chosen)], members[later], shared, possible)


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
    influence, members = (measured - mean) / n, np.concatenate([first, second])

    def by_member(weights: Floats) -> tuple[NDArray, tuple[bool, bool]]:
        totals = np.bincount(members, np.tile(weights, 2), design.members)
        return group_by_factor(design.table(totals), design, pairs.shared)

    totals, sampled = by_member(influence)
    levels = np.array(np.unravel_index([first, second], design.shape)[pairs.shared == "init"])
    _, kind = np.unique(levels.min(0) * max(design.shape) + levels.max(0), return_inverse=True)
    floor = float((np.bincount(kind, influence) ** 2).sum())
    error = pair_error(totals, by_member(np.full(n, 1 / n))[0], sampled, floor)
    if not any(sampled) and pairs.first.size < pairs.possible:
        unmeasured = 1 - pairs.first.size / pairs.possible
        error = design_error(influence[:, None] * math.sqrt(unmeasured), np.ones((n, 1), bool), (True, False))
    interval = skewed_interval(mean, error)
    return interval if bounds is None else clip_interval(interval, *bounds)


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
