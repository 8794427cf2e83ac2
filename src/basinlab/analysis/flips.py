"""How often another order, or another start, leads to another minimum."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from basinlab.analysis.copies import originals
from basinlab.analysis.intervals import UNDEFINED, Design, Interval, dependent_share, skewed_interval
from basinlab.analysis.pairs import Shared, grouped, pair_error
from basinlab.analysis.unplaced import UNSETTLED, spanning
from basinlab.errors import InputError

FLATTENING = 2.0  # theory allows 0 to 4. The worst coverage at 20 × 20 was 88% at 0, 91% at 1 and 96% at 2
FLOOR_LEVELS = 32  # the variance floor, quadratic in the levels, is estimated from at most this many


def order_flip_rate(
    minimum: ArrayLike, design: Design, init_ids: ArrayLike | None = None, order_ids: ArrayLike | None = None
) -> Interval:
    """The chance that two different orders take one start to different minima.

    It is the share of the pairs of placed members with one start whose labels differ. The label −1 marks an
    unsettled member: the interval's lower end counts none of its pairs as a flip, and the upper end all of
    them. Members with a lower label, such as −2 for diverged, are in no pair.

    Of starts, or orders, with equal ids only the first is used, even if a sample drew the copy by chance.
    Where the orders are all copies of one, the rate is exactly 0. With no pair of placed members, as with a
    single order, it is NaN.
    """
    return _flip_rate(minimum, design, "init", init_ids, order_ids)


def init_flip_rate(
    minimum: ArrayLike, design: Design, init_ids: ArrayLike | None = None, order_ids: ArrayLike | None = None
) -> Interval:
    """The chance that one order takes two different starts to different minima. See `order_flip_rate`."""
    return _flip_rate(minimum, design, "order", init_ids, order_ids)


def minimum_labels(minimum: ArrayLike, design: Design) -> NDArray[np.int64]:
    labels = design.table(minimum)
    if labels.dtype.kind not in "iub":
        raise InputError(f"Minima are labelled by whole numbers, negative for none, not by {labels.dtype}.")
    return labels.astype(np.int64)


def flips_by_member(labels: NDArray[np.int64], unsettled: bool | None = None) -> tuple[NDArray, NDArray]:
    """For each member, how many others in its row it pairs with, and how many of those end elsewhere.

    A pair with an unsettled member counts as a flip or not as `unsettled` says. With None it is left out.
    """
    present = labels >= 0
    keys = np.arange(len(labels))[:, None] * (max(labels.max(), 0) + 2) + np.maximum(labels, -1)
    _, kind, alike = np.unique(keys, return_inverse=True, return_counts=True)
    sizes = present.sum(1, keepdims=True)
    known, flips = (sizes - 1) * present, (sizes - alike[kind]) * present
    if unsettled is None:
        return known, flips
    paired = labels >= UNSETTLED
    partners = (paired.sum(1, keepdims=True) - 1) * paired
    return partners, flips + unsettled * (partners - known)


def _flip_rate(
    minimum: ArrayLike,
    design: Design,
    shared: Shared,
    init_ids: ArrayLike | None,
    order_ids: ArrayLike | None,
) -> Interval:
    distinct = minimum_labels(minimum, design)[np.ix_(*originals(design, init_ids, order_ids))]
    labels, sampled = grouped(distinct, design, shared)
    if labels.shape[1] == 1 < design.shape[shared == "init"] and (labels >= 0).any():
        return Interval(0.0, 0.0, 0.0)
    if len(labels) == 1 < design.shape[shared == "order"]:  # copies of one level are that level, held fixed
        sampled = False, sampled[1]
    partners, flips = flips_by_member(labels)
    if not partners.any():
        return UNDEFINED
    cases = (False, True) if (labels == UNSETTLED).any() else (False,)
    rate = int(flips.sum()) / int(partners.sum())
    return spanning(rate, *(_interval(labels, shared, sampled, unsettled) for unsettled in cases))


def _interval(
    labels: NDArray[np.int64], shared: Shared, sampled: tuple[bool, bool], unsettled: bool
) -> Interval:
    """The flip rate within rows, if the pairs with an unsettled member all flip, or if none does."""
    partners, flips = flips_by_member(labels, unsettled)
    pairs = int(partners.sum()) // 2
    rate = int(flips.sum()) // 2 / pairs
    if not any(sampled):
        return Interval(rate, rate, rate)
    used = partners > 0
    floor = _floor(labels[:, used.any(0)], rate, unsettled) / pairs**2 if sampled[1] else 0.0
    error = pair_error((flips - rate * partners) / pairs, partners / pairs, sampled, floor)
    # The units are starts if those are sampled, else orders. n levels make n/2 independent pairs.
    starts_sampled = sampled[shared == "order"]
    in_rows = starts_sampled == (shared == "init")
    units = int(used.any(1).sum()) if in_rows else int(used.any(0).sum()) // 2
    interval = dependent_share(rate, error.margin, pairs, units, floor=starts_sampled)
    if not error.variance > 0:
        return interval
    # The rate, 1 − Σp², flattens towards its peak, so a sample near the peak understates its own variance.
    flattened = error._replace(third=error.third - FLATTENING * math.sqrt(floor / 2) * error.variance)
    return interval._replace(low=min(interval.low, max(skewed_interval(rate, flattened).low, 0.0)))


def _floor(labels: NDArray[np.int64], rate: float, unsettled: bool) -> float:
    """Σ over pairs of columns of (Σ over rows of (flipped − rate))²."""
    some = labels[:, :FLOOR_LEVELS]
    total = 0.0
    for later in range(1, some.shape[1]):
        before, column = some[:, :later], some[:, later, None]
        lower = np.minimum(before, column)
        flipped = np.where(lower == UNSETTLED, unsettled, before != column)
        total += float((((flipped - rate) * (lower >= UNSETTLED)).sum(0) ** 2).sum())
    levels, kept = labels.shape[1], some.shape[1]
    return total * levels * (levels - 1) / (kept * (kept - 1))
