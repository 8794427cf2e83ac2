"""The entropies and the uncertainty exponent of a basin map in which some pixels are unsettled.

Each measure is estimated from the pixels whose basin is known. It comes with a range that covers every map
that could result from giving the unsettled pixels labels, whether existing labels or new ones.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from basinlab.analysis.basin_measures import fit_exponent, split_into_boxes
from basinlab.analysis.intervals import UNDEFINED, Interval
from basinlab.analysis.unplaced import UNSETTLED, no_minimum_known, slope_range


def label_counts(labels: NDArray) -> tuple[NDArray, NDArray]:
    """Sorts labels along the last axis, and counts each label other than UNSETTLED.

    Returns:
        The sorted labels, and an array that holds each label's count at its last position and 0 elsewhere.
    """
    ranked, position = np.sort(labels, axis=-1), np.arange(labels.shape[-1])
    begins_run = np.ones(ranked.shape, bool)
    begins_run[..., 1:] = ranked[..., 1:] != ranked[..., :-1]
    run_length = position + 1 - np.maximum.accumulate(np.where(begins_run, position, 0), axis=-1)
    return ranked, run_length * (np.roll(begins_run, -1, axis=-1) & (ranked != UNSETTLED))


def entropy_ranges(labels: NDArray, box: int) -> tuple[Interval, Interval]:
    """Returns the basin entropy and the boundary entropy, each with its possible range.

    A box has the lowest entropy if its unsettled pixels join its most common label, and the highest if each
    of them has a label of its own.

    Args:
        labels: The map, with integer labels.
        box: The side of a box, in pixels.
    """
    counts = label_counts(split_into_boxes(labels, box))[1]
    size, placed, top = counts.shape[1], counts.sum(1), counts.max(1)
    missing, known = size - placed, entr(counts / size).sum(1)
    seen = entr(counts / np.maximum(placed, 1)[:, None]).sum(1)
    least = known - entr(top / size) + entr((top + missing) / size)
    most = known + missing * entr(1 / size)
    has_estimate = (placed > 0).any() and not no_minimum_known(labels)
    basin = Interval(seen[placed > 0].mean() if has_estimate else math.nan, least.mean(), most.mean())

    # The boundary entropy is a mean over the mixed boxes, and a box with unsettled pixels may be one.
    mixed = top < placed
    maybe_mixed = ~mixed & (missing > 0)
    one_pixel_entropy = entr(1 / size) + entr(1 - 1 / size)
    low = (
        (least[mixed].sum() + maybe_mixed.sum() * one_pixel_entropy) / (mixed | maybe_mixed).sum()
        if mixed.any()
        else 0.0
    )
    totals = np.cumsum([most[mixed].sum(), *np.sort(most[maybe_mixed])[::-1]])
    high = (totals / np.maximum(mixed.sum() + np.arange(len(totals)), 1)).max()
    value = seen[mixed].sum() / max(mixed.sum(), 1) if has_estimate else math.nan
    return basin, Interval(value, low, high)


def exponent_range(labels: NDArray, sides: Sequence[int]) -> tuple[Interval, float]:
    """Returns the uncertainty exponent with its possible range, and the margin of its fit.

    If at some side only unsettled pixels could make a box mixed, the exponent is NaN and its range is
    unbounded.
    """
    sides, shares = sorted(set(sides)), []
    for side in sides:
        boxes = split_into_boxes(labels, side)
        missing = boxes == UNSETTLED
        mixed = np.where(missing, np.iinfo(np.int64).min, boxes).max(1, keepdims=True) != boxes
        mixed = (mixed & ~missing).any(1)
        shares.append((mixed.mean(), (mixed | missing.any(1)).mean()))
    fewest, most = np.transpose(shares)
    if ((fewest == 0) & (most > 0)).any():
        return Interval(math.nan, -math.inf, math.inf), math.nan
    fit, used = fit_exponent(sides, fewest), fewest > 0
    if math.isnan(fit.alpha):
        return UNDEFINED, math.nan
    low, high = slope_range(np.log(sides)[used], fewest[used], most[used])
    return Interval(fit.alpha, min(low, fit.alpha), max(high, fit.alpha)), fit.high - fit.alpha
