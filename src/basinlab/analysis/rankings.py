"""Which starts are fragile, and which orders are best."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.copies import originals
from basinlab.analysis.flips import flips_by_member, minimum_labels
from basinlab.analysis.intervals import Design, mean_interval, wilson_bounds
from basinlab.analysis.unplaced import UNSETTLED


def fragile_starts(
    values: ArrayLike,
    design: Design,
    minimum: ArrayLike | None = None,
    init_ids: ArrayLike | None = None,
    order_ids: ArrayLike | None = None,
    some_orders: bool = False,
) -> pd.DataFrame:
    """A row for each distinct start, the one that depends most on the order first.

    `sd`, `lowest` and `highest` describe `values` over the distinct orders, and `left_out` counts the NaN.
    With `minimum`, rows are sorted by `flip_rate`: the share of pairs of orders that part ways. Its bounds
    take k sampled orders as k/2 independent pairs, which errs wide. `minima` counts those reached, and
    `commonest` is the likeliest of them, or −1. `some_orders` says that `minimum` is known for a random
    sample of the orders alone, so that even a fixed set of them gives an error. `unsettled` counts the
    members labelled −1, which widen the bounds as in `flips.order_flip_rate`.
    """
    starts, orders = originals(design, init_ids, order_ids)
    kept = pd.DataFrame(design.table(values, float)[np.ix_(starts, orders)])
    table = pd.DataFrame(
        {
            "init": np.flatnonzero(starts),
            "sd": kept.sub(kept.max(axis=1), axis=0).std(axis=1, ddof=int(design.random_orders)),
            "lowest": kept.min(axis=1),
            "highest": kept.max(axis=1),
            "left_out": kept.isna().sum(axis=1),
        }
    )
    if minimum is None:
        return table.sort_values("sd", ascending=False, kind="stable", ignore_index=True)
    labels = minimum_labels(minimum, design)[np.ix_(starts, orders)]
    partners, flips = flips_by_member(labels)
    alike = np.where(labels >= 0, partners - flips + 1, 0)
    with np.errstate(invalid="ignore", divide="ignore"):  # a start with fewer than two minima has no rate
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
    """A row for each distinct order, the best first.

    `mean` is over the starts. `effect`, which sets the rank, is the mean gap to each start's own mean over
    these orders: the starts' differences cancel in it. `left_out` counts NaN values, such as diverged
    members. They would flatter an order, so one with more of them ranks lower whatever its effect. The
    intervals hold one at a time: the best of many orders looks better than it is.
    """
    starts, orders = originals(design, init_ids, order_ids)
    kept = pd.DataFrame(design.table(values, float)[np.ix_(starts, orders)])
    shifted = kept.sub(kept.max(axis=1), axis=0)  # exactly zero where the orders agree
    gaps = shifted.sub(shifted.mean(axis=1), axis=0)
    column = Design(len(kept), random_inits=design.random_inits, random_orders=False)
    bounds = (-np.inf if (kept < 0).any(axis=None) else 0.0, np.inf)
    rows = [
        (*mean_interval(value, column, bounds), *mean_interval(gap, column))
        for value, gap in zip(kept.to_numpy().T, gaps.to_numpy().T, strict=True)
    ]
    table = pd.DataFrame(
        rows, columns=["mean", "mean_low", "mean_high", "effect", "effect_low", "effect_high"]
    )
    table.insert(0, "order", np.flatnonzero(orders))
    table["left_out"] = kept.isna().sum().to_numpy()
    ranks = table["effect"].rank(method="min", ascending=not higher_is_better, na_option="bottom")
    table.insert(0, "rank", (table["left_out"] * len(table) + ranks).rank(method="min").astype(int))
    return table.sort_values("rank", kind="stable", ignore_index=True)
