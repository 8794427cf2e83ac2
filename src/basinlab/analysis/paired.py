"""Paired comparisons of two cells that were trained from the same initializations.

Cells with the same `orders` are paired member by member. Other cells are paired by initialization, and each
initialization is represented by its mean over its orders. Sampled initializations that only one cell has are
not used.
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
    Floats,
    Interval,
    Mask,
    SamplingError,
    clip_interval,
    crossed_errors,
    dependent_share_interval,
    design_error,
    independent_error,
    mean_interval,
    share_interval,
    skewed_interval,
    sum_errors,
    wilson,
)
from basinlab.analysis.unplaced import UNSETTLED, Membership, spanning
from basinlab.errors import InputError


class Comparison(NamedTuple):
    """The result of a paired comparison of cell b with cell a.

    Attributes:
        difference: The mean of b − a, with its 95% interval.
        a: The mean of cell a over the pairs.
        b: The mean of cell b over the pairs.
        pairs: The number of paired members, or of paired initializations.
        left_out: The number of pairs that lack a value in either cell.
    """

    difference: Interval
    a: float
    b: float
    pairs: int
    left_out: int


class _OrderInfluence(NamedTuple):
    """The contribution of one cell's orders to the error of an estimate."""

    influence: Floats
    present: Mask
    design: Design


def paired_difference(a: ArrayLike, b: ArrayLike, design_a: Design, design_b: Design) -> Comparison:
    """Estimates the mean difference in a metric between two cells.

    Pairs with a NaN are left out, so compare the shares of members that diverged as well.

    Args:
        a: The metric for each member of the first cell.
        b: The metric for each member of the second cell.
        design_a: How the first cell's members were drawn.
        design_b: How the second cell's members were drawn.

    Returns:
        The mean of b − a with its 95% interval, the two means, and the numbers of pairs used and left out.

    Example:
        The differences are 1, 2 and 3, so Student's paired interval is 2 ± 4.303 / √3.

        >>> result = paired_difference([10, 20, 30], [11, 22, 33], Design(3), Design(3))
        >>> np.round(result.difference, 2).tolist()
        [2.0, -0.48, 4.48]
    """
    x, y, design_a, design_b = _common_inits(
        design_a.table(a, float), design_b.table(b, float), design_a, design_b
    )
    if design_a.orders == design_b.orders:
        both = ~(np.isnan(x) | np.isnan(y))
        difference = mean_interval(y - x, _joint_design(design_a, design_b))
        return _comparison(difference, x, y, both)
    both = ~(np.isnan(x).all(1) | np.isnan(y).all(1))
    if not both.any():
        return _comparison(UNDEFINED, x, y, both)
    mean_x, mean_y = np.full((2, len(x)), np.nan)
    mean_x[both], mean_y[both] = np.nanmean(x[both], axis=1), np.nanmean(y[both], axis=1)
    differences = (mean_y - mean_x)[both]
    error = _paired_error(
        differences, _order_influence(x[both], -1.0, design_a), _order_influence(y[both], 1.0, design_b)
    )
    return _comparison(skewed_interval(float(differences.mean()), error), mean_x, mean_y, both)


def paired_share_difference(a: ArrayLike, b: ArrayLike, design_a: Design, design_b: Design) -> Comparison:
    """Estimates the difference between two cells in the share that meets a condition.

    Few pairs may disagree, or none. So the interval is at least wide enough to allow for an unseen kind of
    pair that changes in either direction, and is as common as Wilson's bound permits for an event that was
    never observed.

    Args:
        a: Whether each member of the first cell meets the condition.
        b: Whether each member of the second cell meets it.
        design_a: How the first cell's members were drawn.
        design_b: How the second cell's members were drawn.

    Returns:
        The share in b minus the share in a, with its 95% interval, and the two shares.

    Example:
        >>> result = paired_share_difference([1, 0, 0, 0], [1, 1, 1, 0], Design(4), Design(4))
        >>> result.a, result.b, result.difference.value
        (0.25, 0.75, 0.5)
    """
    result = paired_difference(np.asarray(a, bool), np.asarray(b, bool), design_a, design_b)
    value, low, high = result.difference
    if not any(design_a.sampled + design_b.sampled):
        return result
    if math.isnan(low):
        return result._replace(difference=Interval(value, -1.0, 1.0))
    inits = min(design_a.inits, design_b.inits)
    members = inits * max(design_a.shape[1], design_b.shape[1])
    unseen = wilson(0, _independent_units(inits, design_a, design_b) if low == high else members).high
    interval = Interval(
        value, min(low, value - unseen * (1 + value)), max(high, value + unseen * (1 - value))
    )
    return result._replace(difference=clip_interval(interval, -1.0, 1.0))


def paired_membership_difference(
    a: Membership, b: Membership, design_a: Design, design_b: Design
) -> Comparison:
    """Computes `paired_share_difference` for sets that unsettled members may belong to.

    The lower bound counts all of a's unsettled members and none of b's, and the upper bound does the reverse.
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
    """Tabulates which minimum in the first cell became which minimum in the second.

    The labels −1 (unsettled) and −2 (diverged) get rows too. A row's upper bound counts every pair that would
    join the row if its unsettled members reached that minimum.

    Args:
        a: The label of each member's minimum in the first cell.
        b: The same for the second cell. Both cells must number their minima alike.
        design_a: How the first cell's members were drawn.
        design_b: How the second cell's members were drawn.
        intervals: How many of the first rows get an interval. Each interval takes a pass over the members.

    Returns:
        One row for each pair of labels `a` and `b` that occurs, with the most common first. The columns are
        `count`, `share`, `share_low` and `share_high`. If the cells are paired by initialization, `count`
        counts initializations, and each is split evenly over its pairs of members.

    Example:
        >>> transitions([0, 0, 0, 1], [1, 1, 1, 1], Design(4), Design(4))[["a", "b", "count", "share"]]
           a  b  count  share
        0  0  1      3   0.75
        1  1  1      1   0.25
    """
    x, y, design_a, design_b = _common_inits(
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
            share_interval(u & v, _joint_design(design_a, design_b))
            if matched
            else _joint_share(u, v, design_a, design_b)
            for u, v in ((sure, possible) if unsettled else (sure,))
        ]
        bounds[row] = min(share, (span := spanning(share, *cases)).low), max(share, span.high)  # for rounding
    return table.assign(share_low=bounds[:, 0], share_high=bounds[:, 1])


def _common_inits(x: NDArray, y: NDArray, a: Design, b: Design) -> tuple[NDArray, NDArray, Design, Design]:
    if a.inits != b.inits and not (a.random_inits and b.random_inits):
        raise InputError(
            f"Paired cells need the same initializations, but these have fixed sets of {a.inits} and "
            f"{b.inits}."
        )
    n = min(a.inits, b.inits)
    return x[:n], y[:n], replace(a, inits=n), replace(b, inits=n)


def _joint_design(a: Design, b: Design) -> Design:
    return Design(a.inits, a.orders, a.random_inits or b.random_inits, a.random_orders or b.random_orders)


def _independent_units(inits: int, *designs: Design) -> int:
    """Returns the smaller cell's number of sampled initializations, or else of sampled orders."""
    return min(inits if d.sampled[0] else d.shape[1] for d in designs if any(d.sampled))


def _comparison(difference: Interval, x: Floats, y: Floats, both: Mask) -> Comparison:
    pairs = int(both.sum())
    a, b = (float(side[both].mean()) if pairs else math.nan for side in (x, y))
    return Comparison(difference, a, b, pairs, both.size - pairs)


def _order_influence(table: Floats, slope: Floats | float, design: Design) -> _OrderInfluence:
    """Finds how one cell's orders move an estimate that averages one term per initialization.

    `slope` is the derivative of each term with respect to the mean of its row of `table`.
    """
    present = ~np.isnan(table)
    deviations = np.where(present, table - np.nanmean(table, axis=1, keepdims=True), 0.0)
    return _OrderInfluence(slope * deviations / present.sum(1, keepdims=True) / len(table), present, design)


def _paired_error(terms: Floats, *sides: _OrderInfluence) -> SamplingError:
    """Returns the error of the mean of `terms`, which has one term per initialization.

    Orders that both cells share are treated as independent.
    """
    if not any(side.design.sampled[0] for side in sides):
        return sum_errors(*(design_error(s.influence, s.present, s.design.sampled) for s in sides))
    init_error = independent_error((terms - terms.mean()) / terms.size)
    return sum_errors(
        init_error, *(crossed_errors(s.influence, s.present)[1] for s in sides if s.design.sampled[1])
    )


def _joint_share(x: Mask, y: Mask, design_a: Design, design_b: Design) -> Interval:
    p, q = x.mean(1, keepdims=True), y.mean(1, keepdims=True)
    share = float((p * q).mean())
    if not any(design_a.sampled + design_b.sampled):
        return Interval(share, share, share)
    error = _paired_error(
        (p * q).ravel(),
        _order_influence(x.astype(float), q, design_a),
        _order_influence(y.astype(float), p, design_b),
    )
    inits_sampled = design_a.sampled[0] or design_b.sampled[0]
    units = _independent_units(len(x), design_a, design_b)
    return dependent_share_interval(share, error.margin, max(x.size, y.size), units, floor=inits_sampled)


def _tally(labels: NDArray, name: str) -> pd.DataFrame:
    inits = np.repeat(np.arange(len(labels)), labels.shape[1])
    return pd.DataFrame({"init": inits, name: labels.ravel()}).value_counts().reset_index()
