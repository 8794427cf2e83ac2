"""Two cells compared on the same starts.

Cells with the same `orders` are paired member by member. Otherwise they are paired start by start, each
start standing for its mean over its orders. Sampled starts that only one cell has are unused.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from basinlab.analysis.flips import minimum_labels
from basinlab.analysis.intervals import (
    UNDEFINED,
    Design,
    Error,
    Floats,
    Interval,
    Mask,
    clipped,
    combined,
    crossed_errors,
    dependent_share,
    design_error,
    independent_error,
    mean_interval,
    share_interval,
    skewed_interval,
    wilson,
)
from basinlab.analysis.unplaced import UNSETTLED, Membership, spanning
from basinlab.errors import InputError


class Comparison(NamedTuple):
    difference: Interval  # b − a
    a: float  # the means over what was paired
    b: float
    pairs: int  # members, or starts
    left_out: int  # pairs that lack a value on either side


class _Side(NamedTuple):
    """What one cell's orders add to an estimate's error."""

    influence: Floats
    present: Mask
    design: Design


def paired_difference(a: ArrayLike, b: ArrayLike, design_a: Design, design_b: Design) -> Comparison:
    """The mean of b − a. Pairs with a NaN are left out, so compare the shares that diverged as well."""
    x, y, design_a, design_b = _common_starts(
        design_a.table(a, float), design_b.table(b, float), design_a, design_b
    )
    if design_a.orders == design_b.orders:
        both = ~(np.isnan(x) | np.isnan(y))
        difference = mean_interval(y - x, _joint(design_a, design_b))
        return _comparison(difference, x, y, both)
    both = ~(np.isnan(x).all(1) | np.isnan(y).all(1))
    if not both.any():
        return _comparison(UNDEFINED, x, y, both)
    mean_x, mean_y = np.full((2, len(x)), np.nan)
    mean_x[both], mean_y[both] = np.nanmean(x[both], axis=1), np.nanmean(y[both], axis=1)
    gaps = (mean_y - mean_x)[both]
    error = _error(gaps, _side(x[both], -1.0, design_a), _side(y[both], 1.0, design_b))
    return _comparison(skewed_interval(float(gaps.mean()), error), mean_x, mean_y, both)


def paired_share_difference(a: ArrayLike, b: ArrayLike, design_a: Design, design_b: Design) -> Comparison:
    """The share of b's members for which a mask holds, less that of a's.

    Few pairs may disagree, or none. So the interval is at least wide enough for a kind of pair, changing
    in either direction, that is as common as Wilson's bound allows for something never seen.
    """
    result = paired_difference(np.asarray(a, bool), np.asarray(b, bool), design_a, design_b)
    value, low, high = result.difference
    if not any(design_a.sampled + design_b.sampled):
        return result
    if math.isnan(low):
        return result._replace(difference=Interval(value, -1.0, 1.0))
    starts = min(design_a.inits, design_b.inits)
    members = starts * max(design_a.shape[1], design_b.shape[1])
    unseen = wilson(0, _units(starts, design_a, design_b) if low == high else members).high
    interval = Interval(
        value, min(low, value - unseen * (1 + value)), max(high, value + unseen * (1 - value))
    )
    return result._replace(difference=clipped(interval, -1.0, 1.0))


def paired_membership_difference(
    a: Membership, b: Membership, design_a: Design, design_b: Design
) -> Comparison:
    """`paired_share_difference` for sets that unplaced members may belong to.

    The lower bound counts all of a's unplaced members and none of b's, and the upper bound the reverse.
    """
    result = paired_share_difference(a.seen, b.seen, design_a, design_b)
    cases = (
        paired_share_difference(x, y, design_a, design_b).difference
        for x, y in ((a.possibly, b.surely), (a.surely, b.possibly))
    )
    return result._replace(
        difference=spanning(math.nan if a.blank or b.blank else result.difference.value, *cases),
        a=math.nan if a.blank else result.a,
        b=math.nan if b.blank else result.b,
    )


def transitions(
    a: ArrayLike, b: ArrayLike, design_a: Design, design_b: Design, intervals: int = 200
) -> pd.DataFrame:
    """Which minimum in a became which in b: a row for each pair of labels that occurs, commonest first.

    The labels must be numbered alike in both cells. −1 (unsettled) and −2 (diverged) are labels too, and a
    row's upper bound counts every pair that would join it if its unsettled members reached that minimum.
    Paired start by start, `count` is in starts, each split evenly over its pairs of members. Each interval
    takes a pass over the members, so only the first `intervals` rows have one.
    """
    x, y, design_a, design_b = _common_starts(
        minimum_labels(a, design_a), minimum_labels(b, design_b), design_a, design_b
    )
    matched = design_a.orders == design_b.orders
    if matched:
        counts = pd.DataFrame({"a": x.ravel(), "b": y.ravel()}).groupby(["a", "b"]).size()
    else:
        joined = _tally(x, "a").merge(_tally(y, "b"), on="init")
        counts = (joined["count_x"] * joined["count_y"]).groupby([joined["a"], joined["b"]]).sum()
        counts = counts / (x.shape[1] * y.shape[1])
    table = counts.sort_values(ascending=False, kind="stable").reset_index(name="count")
    table["share"] = table["count"] / (x.size if matched else len(x))
    bounds, unsettled = np.full((len(table), 2), np.nan), UNSETTLED in x or UNSETTLED in y
    for row, (p, q, share) in enumerate(table[["a", "b", "share"]].head(intervals).itertuples(index=False)):
        sure = x == p, y == q
        possible = sure[0] | ((x == UNSETTLED) & (p >= 0)), sure[1] | ((y == UNSETTLED) & (q >= 0))
        cases = [
            share_interval(u & v, _joint(design_a, design_b))
            if matched
            else _joint_share(u, v, design_a, design_b)
            for u, v in ((sure, possible) if unsettled else (sure,))
        ]
        bounds[row] = min(share, (span := spanning(share, *cases)).low), max(share, span.high)  # for rounding
    return table.assign(share_low=bounds[:, 0], share_high=bounds[:, 1])


def _common_starts(x: NDArray, y: NDArray, a: Design, b: Design) -> tuple[NDArray, NDArray, Design, Design]:
    if a.inits != b.inits and not (a.random_inits and b.random_inits):
        raise InputError(
            f"Paired cells need the same starts, but these have fixed sets of {a.inits} and {b.inits}."
        )
    n = min(a.inits, b.inits)
    return x[:n], y[:n], replace(a, inits=n), replace(b, inits=n)


def _joint(a: Design, b: Design) -> Design:
    return Design(a.inits, a.orders, a.random_inits or b.random_inits, a.random_orders or b.random_orders)


def _units(starts: int, *designs: Design) -> int:
    """The fewest independent draws behind either cell: starts, or orders where only they are sampled."""
    return min(starts if d.sampled[0] else d.shape[1] for d in designs if any(d.sampled))


def _comparison(difference: Interval, x: Floats, y: Floats, both: Mask) -> Comparison:
    pairs = int(both.sum())
    a, b = (float(side[both].mean()) if pairs else math.nan for side in (x, y))
    return Comparison(difference, a, b, pairs, both.size - pairs)


def _side(table: Floats, slope: Floats | float, design: Design) -> _Side:
    """`slope` is how much each start's term moves with the mean of its row of `table`."""
    present = ~np.isnan(table)
    deviations = np.where(present, table - np.nanmean(table, axis=1, keepdims=True), 0.0)
    return _Side(slope * deviations / present.sum(1, keepdims=True) / len(table), present, design)


def _error(terms: Floats, *sides: _Side) -> Error:
    """The error of the mean of one term a start. Orders that both cells share count as independent."""
    if not any(side.design.sampled[0] for side in sides):
        return combined(*(design_error(s.influence, s.present, s.design.sampled) for s in sides))
    starts = independent_error((terms - terms.mean()) / terms.size)
    return combined(
        starts, *(crossed_errors(s.influence, s.present)[1] for s in sides if s.design.sampled[1])
    )


def _joint_share(x: Mask, y: Mask, design_a: Design, design_b: Design) -> Interval:
    p, q = x.mean(1, keepdims=True), y.mean(1, keepdims=True)
    share = float((p * q).mean())
    if not any(design_a.sampled + design_b.sampled):
        return Interval(share, share, share)
    error = _error((p * q).ravel(), _side(x.astype(float), q, design_a), _side(y.astype(float), p, design_b))
    by_start = design_a.sampled[0] or design_b.sampled[0]
    units = _units(len(x), design_a, design_b)
    return dependent_share(share, error.margin, max(x.size, y.size), units, floor=by_start)


def _tally(labels: NDArray, name: str) -> pd.DataFrame:
    starts = np.repeat(np.arange(len(labels)), labels.shape[1])
    return pd.DataFrame({"init": starts, name: labels.ravel()}).value_counts().reset_index()
