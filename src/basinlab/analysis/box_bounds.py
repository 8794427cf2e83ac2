"""The measures of a basin map that has unsettled pixels, and the range that those pixels leave open.

Each measure is taken over the placed pixels. Its range holds the measure of every map that could result
from giving the unsettled pixels labels, old or new.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from basinlab.analysis.basin_measures import fit_exponent, whole_boxes
from basinlab.analysis.intervals import UNDEFINED, Interval
from basinlab.analysis.unplaced import UNSETTLED, nobody_placed, slope_range


def label_counts(rows: NDArray) -> tuple[NDArray, NDArray]:
    """Sorts the last axis, and counts each label other than UNSETTLED.

    Returns:
        The sorted labels, and an array that holds each label's count at its last place and 0 elsewhere.
    """
    ranked, place = np.sort(rows, axis=-1), np.arange(rows.shape[-1])
    opens = np.ones(ranked.shape, bool)
    opens[..., 1:] = ranked[..., 1:] != ranked[..., :-1]
    run = place + 1 - np.maximum.accumulate(np.where(opens, place, 0), axis=-1)
    return ranked, run * (np.roll(opens, -1, axis=-1) & (ranked != UNSETTLED))


def entropy_ranges(labels: NDArray, box: int) -> tuple[Interval, Interval]:
    """The basin entropy and the boundary entropy, each with its least and its greatest possible value.

    A box has the least entropy if its unsettled pixels join its commonest label, and the most if each of
    them has a label of its own.
    """
    counts = label_counts(whole_boxes(labels, box))[1]
    size, placed, top = counts.shape[1], counts.sum(1), counts.max(1)
    missing, known = size - placed, entr(counts / size).sum(1)
    seen = entr(counts / np.maximum(placed, 1)[:, None]).sum(1)
    least = known - entr(top / size) + entr((top + missing) / size)
    most = known + missing * entr(1 / size)
    informed = (placed > 0).any() and not nobody_placed(labels)
    basin = Interval(seen[placed > 0].mean() if informed else math.nan, least.mean(), most.mean())

    # The boundary entropy is a mean over the mixed boxes, and a box with unsettled pixels may be one.
    mixed = top < placed
    maybe = ~mixed & (missing > 0)
    barely = entr(1 / size) + entr(1 - 1 / size)
    low = (least[mixed].sum() + maybe.sum() * barely) / (mixed | maybe).sum() if mixed.any() else 0.0
    totals = np.cumsum([most[mixed].sum(), *np.sort(most[maybe])[::-1]])
    high = (totals / np.maximum(mixed.sum() + np.arange(len(totals)), 1)).max()
    value = seen[mixed].sum() / max(mixed.sum(), 1) if informed else math.nan
    return basin, Interval(value, low, high)


def exponent_range(labels: NDArray, sides: Sequence[int]) -> tuple[Interval, float]:
    """The uncertainty exponent with its least and greatest possible value, and the margin of its fit.

    The range is unbounded, and the exponent NaN, if only unsettled pixels could make a box of some side
    mixed.
    """
    sides, shares = sorted(set(sides)), []
    for side in sides:
        boxes = whole_boxes(labels, side)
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
