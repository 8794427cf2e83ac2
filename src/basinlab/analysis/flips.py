"""Flip rates: how often a different order, or a different initialization, leads to a different minimum."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from basinlab.analysis.copies import first_occurrences
from basinlab.analysis.intervals import UNDEFINED, Design, Interval, dependent_share_interval, skewed_interval
from basinlab.analysis.pairs import Factor, group_by_factor, pair_error
from basinlab.analysis.unplaced import UNSETTLED, spanning
from basinlab.errors import InputError

FLATTENING = 2.0  # theory allows 0 to 4; the worst coverage at 20 × 20 was 88% at 0, 91% at 1, 96% at 2
FLOOR_LEVELS = 32  # the variance floor takes quadratic time, so it uses at most this many levels


def order_flip_rate(
    minimum: ArrayLike, design: Design, init_ids: ArrayLike | None = None, order_ids: ArrayLike | None = None
) -> Interval:
    """Estimates the probability that two orders take one initialization to different minima.

    The estimate is the share of pairs with different labels, among the pairs of members that have the same
    initialization and a known minimum. The lower bound counts no pair with an unsettled member as a flip, and
    the upper bound counts all of them.

    Args:
        minimum: An integer label for each member's minimum. The label −1 marks an unsettled member. Members
            with a lower label, such as −2 for diverged, are in no pair.
        design: A crossed design.
        init_ids: One id per initialization, equal for identical ones. Only the first with each id is used,
            even if a random sample drew the duplicate by chance.
        order_ids: The same for the orders.

    Returns:
        The flip rate and its 95% interval. It is exactly 0 if all the orders are duplicates of one. It is NaN
        if no pair has two known minima, as with a single order.

    Example:
        Two of the first initialization's three pairs differ, and none of the second's.

        >>> order_flip_rate([[0, 0, 1], [1, 1, 1]], Design(inits=2, orders=3)).value == 2 / 6
        True
    """
    return _flip_rate(minimum, design, "init", init_ids, order_ids)


def init_flip_rate(
    minimum: ArrayLike, design: Design, init_ids: ArrayLike | None = None, order_ids: ArrayLike | None = None
) -> Interval:
    """Estimates the probability that one order takes two initializations to different minima.

    This is `order_flip_rate` with the two factors exchanged, and it treats unsettled members in the same way.

    Args:
        minimum: An integer label for each member's minimum, with −1 for unsettled and −2 for diverged.
        design: A crossed design.
        init_ids: One id per initialization, equal for identical ones. Only the first with each id is used.
        order_ids: The same for the orders.

    Returns:
        The flip rate and its 95% interval.

    Example:
        The two initializations end in different minima under two of the three orders.

        >>> init_flip_rate([[0, 0, 1], [1, 1, 1]], Design(inits=2, orders=3)).value == 2 / 3
        True
    """
    return _flip_rate(minimum, design, "order", init_ids, order_ids)


def minimum_labels(minimum: ArrayLike, design: Design) -> NDArray[np.int64]:
    """Checks that the members' labels are integers, and reshapes them to (initializations, orders)."""
    labels = design.table(minimum)
    if labels.dtype.kind not in "iub":
        raise InputError(f"Minima are labelled by whole numbers, negative for none, not by {labels.dtype}.")
    return labels.astype(np.int64)


def flips_by_member(labels: NDArray[np.int64], unsettled: bool | None = None) -> tuple[NDArray, NDArray]:
    """Counts the pairs that each member forms within its row of `labels`, and those that flip.

    Args:
        labels: The label of each member's minimum, as a table.
        unsettled: Whether a pair with an unsettled member counts as a flip. With None, such pairs are left
            out.

    Returns:
        Two tables: each member's number of partners, and the number of them that ended in another minimum.
    """
    present = labels >= 0
    keys = np.arange(len(labels))[:, None] * (max(labels.max(), 0) + 2) + np.maximum(labels, -1)
    _, group, group_sizes = np.unique(keys, return_inverse=True, return_counts=True)
    sizes = present.sum(1, keepdims=True)
    known, flips = (sizes - 1) * present, (sizes - group_sizes[group]) * present
    if unsettled is None:
        return known, flips
    paired = labels >= UNSETTLED
    partners = (paired.sum(1, keepdims=True) - 1) * paired
    return partners, flips + unsettled * (partners - known)


def _flip_rate(
    minimum: ArrayLike,
    design: Design,
    shared: Factor,
    init_ids: ArrayLike | None,
    order_ids: ArrayLike | None,
) -> Interval:
    distinct = minimum_labels(minimum, design)[np.ix_(*first_occurrences(design, init_ids, order_ids))]
    labels, sampled = group_by_factor(distinct, design, shared)
    if labels.shape[1] == 1 < design.shape[shared == "init"] and (labels >= 0).any():
        return Interval(0.0, 0.0, 0.0)
    # Duplicates of one level count as that level, held fixed.
    if len(labels) == 1 < design.shape[shared == "order"]:
        sampled = False, sampled[1]
    partners, flips = flips_by_member(labels)
    if not partners.any():
        return UNDEFINED
    cases = (False, True) if (labels == UNSETTLED).any() else (False,)
    rate = int(flips.sum()) / int(partners.sum())
    return spanning(rate, *(_interval(labels, shared, sampled, unsettled) for unsettled in cases))


def _interval(
    labels: NDArray[np.int64], shared: Factor, sampled: tuple[bool, bool], unsettled: bool
) -> Interval:
    """Returns the flip rate within rows, given whether pairs with an `unsettled` member flip."""
    partners, flips = flips_by_member(labels, unsettled)
    pairs = int(partners.sum()) // 2
    rate = int(flips.sum()) // 2 / pairs
    if not any(sampled):
        return Interval(rate, rate, rate)
    used = partners > 0
    floor = _variance_floor(labels[:, used.any(0)], rate, unsettled) / pairs**2 if sampled[1] else 0.0
    error = pair_error((flips - rate * partners) / pairs, partners / pairs, sampled, floor)
    # The independent units are the initializations if they are sampled, and otherwise the orders. n levels
    # make n/2 independent pairs.
    inits_sampled = sampled[shared == "order"]
    in_rows = inits_sampled == (shared == "init")
    units = int(used.any(1).sum()) if in_rows else int(used.any(0).sum()) // 2
    interval = dependent_share_interval(rate, error.margin, pairs, units, floor=inits_sampled)
    if not error.variance > 0:
        return interval
    # The flip rate, 1 − Σp², flattens near its maximum, so a sample there understates its own variance.
    flattened = error._replace(
        third_cumulant=error.third_cumulant - FLATTENING * math.sqrt(floor / 2) * error.variance
    )
    return interval._replace(low=min(interval.low, max(skewed_interval(rate, flattened).low, 0.0)))


def _variance_floor(labels: NDArray[np.int64], rate: float, unsettled: bool) -> float:
    """Returns Σ over pairs of columns of (Σ over rows of (flipped − rate))²."""
    some = labels[:, :FLOOR_LEVELS]
    total = 0.0
    for later in range(1, some.shape[1]):
        before, column = some[:, :later], some[:, later, None]
        lower = np.minimum(before, column)
        flipped = np.where(lower == UNSETTLED, unsettled, before != column)
        total += float((((flipped - rate) * (lower >= UNSETTLED)).sum(0) ** 2).sum())
    levels, kept = labels.shape[1], some.shape[1]
    return total * levels * (levels - 1) / (kept * (kept - 1))
