"""Ranks initializations by how much they depend on the order, and orders by how well they train."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.copies import first_occurrences
from basinlab.analysis.flips import flips_by_member, minimum_labels
from basinlab.analysis.intervals import Design, wilson_bounds
from basinlab.analysis.summary import column_means
from basinlab.analysis.unplaced import UNSETTLED


def fragile_starts(
    values: ArrayLike,
    design: Design,
    minimum: ArrayLike | None = None,
    init_ids: ArrayLike | None = None,
    order_ids: ArrayLike | None = None,
    some_orders: bool = False,
) -> pd.DataFrame:
    """Ranks the initializations of a crossed design by how much their outcome depends on the order.

    Args:
        values: A metric for each member, such as the final loss.
        design: A crossed design.
        minimum: An integer label for each member's minimum, with −1 for unsettled and −2 for diverged.
        init_ids: One id per initialization, equal for identical ones. Only the first with each id is used.
        order_ids: The same for the orders.
        some_orders: Whether `minimum` is known only for a random sample of the orders. Even a fixed set of
            orders then has a sampling error.

    Returns:
        One row per distinct initialization (`init`), with the most sensitive first. `sd`, `lowest` and
        `highest` describe `values` over the distinct orders, and `left_out` counts the NaN values.
        With `minimum`, the rows are sorted by `flip_rate`, the share of pairs of orders that lead to
        different minima. Its bounds treat k sampled orders as k/2 independent pairs, which makes them too
        wide if anything. `minima` counts the minima reached, and `commonest` is the most frequent one, or −1.
        `unsettled` counts the members labelled −1, which widen the bounds as in `flips.order_flip_rate`.

    Example:
        >>> fragile_starts([[5, 5, 5], [1, 2, 3]], Design(inits=2, orders=3))[["init", "sd"]]
           init   sd
        0     1  1.0
        1     0  0.0
    """
    inits, orders = first_occurrences(design, init_ids, order_ids)
    kept = pd.DataFrame(design.table(values, float)[np.ix_(inits, orders)])
    table = pd.DataFrame(
        {
            "init": np.flatnonzero(inits),
            "sd": kept.sub(kept.max(axis=1), axis=0).std(axis=1, ddof=int(design.random_orders)),
            "lowest": kept.min(axis=1),
            "highest": kept.max(axis=1),
            "left_out": kept.isna().sum(axis=1),
        }
    )
    if minimum is None:
        return table.sort_values("sd", ascending=False, kind="stable", ignore_index=True)
    labels = minimum_labels(minimum, design)[np.ix_(inits, orders)]
    partners, flips = flips_by_member(labels)
    alike = np.where(labels >= 0, partners - flips + 1, 0)
    with np.errstate(invalid="ignore", divide="ignore"):  # the flip rate is NaN with under two known outcomes
        rate = flips.sum(1) / partners.sum(1)
        cases = (flips_by_member(labels, unsettled) for unsettled in (False, True))
        low, high = (np.where(np.isnan(rate), np.nan, some.sum(1) / every.sum(1)) for every, some in cases)
        if design.random_orders or some_orders:
            pairs = (labels >= UNSETTLED).sum(1) // 2
            low, high = wilson_bounds(low, pairs)[0], wilson_bounds(high, pairs)[1]
    table = table.assign(
        flip_rate=rate,
        flip_rate_low=low,
        flip_rate_high=high,
        minima=np.rint(((labels >= 0) / np.maximum(alike, 1)).sum(1)).astype(int),
        commonest=np.maximum(labels[np.arange(len(labels)), alike.argmax(1)], -1),
        unsettled=(labels == UNSETTLED).sum(1),
    )
    return table.sort_values(["flip_rate", "sd"], ascending=False, kind="stable", ignore_index=True)


def rank_orders(
    values: ArrayLike,
    design: Design,
    higher_is_better: bool = False,
    init_ids: ArrayLike | None = None,
    order_ids: ArrayLike | None = None,
) -> pd.DataFrame:
    """Ranks the orders of a crossed design by their effect on a metric.

    Each interval holds for one order at a time, so the best of many orders looks better than it is.

    Args:
        values: A metric for each member.
        design: A crossed design.
        higher_is_better: Whether a higher value of the metric is better.
        init_ids: One id per initialization, equal for identical ones. Only the first with each id is used.
        order_ids: The same for the orders.

    Returns:
        One row per distinct `order`, sorted by `rank`. `mean` is the mean over the initializations. `effect`,
        which decides the rank, is the mean difference from each initialization's own mean over these orders,
        so differences between initializations cancel in it. Both have 95% intervals. `left_out` counts NaN
        values, such as those of diverged members. Leaving them out would flatter an order, so an order with
        more of them ranks lower whatever its effect.

    Example:
        >>> rank_orders([[3, 1], [12, 10]], Design(inits=2, orders=2))[["rank", "order", "mean", "effect"]]
           rank  order  mean  effect
        0     1      1   5.5    -1.0
        1     2      0   7.5     1.0
    """
    inits, orders = first_occurrences(design, init_ids, order_ids)
    kept = pd.DataFrame(design.table(values, float)[np.ix_(inits, orders)])
    shifted = kept.sub(kept.max(axis=1), axis=0)  # exactly zero where the orders agree
    deviations = shifted.sub(shifted.mean(axis=1), axis=0)
    column = Design(len(kept), random_inits=design.random_inits, random_orders=False)
    means = column_means("mean", kept.to_numpy(), column)
    table = means.join(column_means("effect", deviations.to_numpy(), column, signed=True))
    table.insert(0, "order", np.flatnonzero(orders))
    table["left_out"] = kept.isna().sum().to_numpy()
    ranks = table["effect"].rank(method="min", ascending=not higher_is_better, na_option="bottom")
    table.insert(0, "rank", (table["left_out"] * len(table) + ranks).rank(method="min").astype(int))
    return table.sort_values("rank", kind="stable", ignore_index=True)
