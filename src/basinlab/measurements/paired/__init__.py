"""Two stored cells, compared on the starts that they share."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from basinlab.analysis.census import best_membership, lowest_unsettled
from basinlab.analysis.crossed import Crossed
from basinlab.analysis.intervals import Design, interval_columns
from basinlab.analysis.paired import (
    Comparison,
    paired_difference,
    paired_membership_difference,
    paired_share_difference,
    transitions,
)
from basinlab.analysis.unplaced import DIVERGED, UNSETTLED, Membership, census_labels, no_minimum_known
from basinlab.errors import InputError
from basinlab.measurements.census.results import census_levels, members_at_levels, stored_ends
from basinlab.measurements.kit.results import Results


class Paired(NamedTuple):
    differences: pd.DataFrame  # by figure: a, b, difference (b − a) with its interval, pairs, left_out
    # a_minimum, b_minimum, count, share with its interval, a_verdict, b_verdict; −1 is unsettled or diverged
    transitions: pd.DataFrame
    notes: list[str]  # what could not be compared, and why
    settings: pd.DataFrame  # a row for a and for b: cell, and each config key in which they differ


class _Census(NamedTuple):
    labels: np.ndarray  # (starts, orders)
    best: Membership
    design: Design
    verdicts: dict[int, str]  # by label


def _check_starts(results: Results, cells: tuple[int, int]) -> None:
    a, b = (results.weights(cell, "start")[:: results.design(cell).shape[1]] for cell in cells)
    shared = min(len(a), len(b))
    if not np.array_equal(a[:shared].astype(np.float32), b[:shared].astype(np.float32)):
        raise InputError(
            f"cells {cells[0]} and {cells[1]} have different starts, so they do not pair; that takes the "
            "same seed, init and shape of model"
        )


def _settled_in_both(results: Results, a: int, b: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The starts, and the orders too where the cells pair member by member."""
    starts, orders = map(np.intersect1d, census_levels(results, a)[:2], census_levels(results, b)[:2])
    return starts, orders if results.design(a).orders == results.design(b).orders else None


def _census(results: Results, cell: int, starts: np.ndarray, orders: np.ndarray | None) -> _Census:
    """Of these starts and orders, which the cell's census must have settled. None is all of its orders."""
    own_starts, own_orders, design = census_levels(results, cell)
    orders = own_orders if orders is None else orders
    landscape = results.listing(cell).landscape
    alike = [each.cell for each in results.manifest.cells if each.landscape == landscape]
    levels = results.minima[results.minima["cell"].isin(alike)].groupby("minimum")["loss"].min()
    members = members_at_levels(results, cell, levels.to_numpy(float))
    ends = stored_ends(results, cell)
    unsettled = [
        lowest_unsettled(members_at_levels(results, other, levels.to_numpy(float)))
        for other in alike
        if results.listing(other).summary["verdict_unsettled"]
    ]
    best_loss = results.listing(cell).summary["best_loss"]
    best = best_membership(members, ends.loss_scale, best_loss, min(unsettled, default=np.nan))
    rows = np.ix_(np.searchsorted(own_starts, starts), np.searchsorted(own_orders, orders))
    sample = Design(
        len(starts),
        design.orders and len(orders),
        design.random_inits or len(starts) < len(own_starts),
        design.random_orders or len(orders) < len(own_orders),
    )
    labels = census_labels(members)
    verdicts = dict(zip(labels.tolist(), members["verdict"], strict=True))
    labels, seen, surely, possibly = (design.table(each)[rows] for each in (labels, *best[:3]))
    return _Census(
        labels, Membership(seen, surely, possibly, best.blank or no_minimum_known(labels)), sample, verdicts
    )


def compare(results: Results, a: int, b: int) -> Paired:
    """Cells with as many orders as each other pair member by member, and others start by start."""
    cells, found, notes = (a, b), dict[str, Comparison](), []
    _check_starts(results, cells)
    x, y = (Crossed(results.cell_members(cell), results.design(cell), {}) for cell in cells)
    first, second = (results.listing(cell) for cell in cells)
    for figure in x.members:
        if all(f"{figure}_mean" in each.summary for each in (first, second)):
            found[figure] = paired_difference(x.values(figure), y.values(figure), x.design, y.design)
    found["diverged_share"] = paired_share_difference(~x.sound, ~y.sound, x.design, y.design)

    moves = pd.DataFrame(
        columns=["a", "b", "count", "share", "share_low", "share_high", "a_verdict", "b_verdict"]
    )
    if first.landscape is None or second.landscape is None:
        notes.append("Minima are not compared: that takes a census of both cells.")
    elif first.landscape != second.landscape:
        notes.append("The cells have different landscapes: two losses are compared, and no minima.")
    elif any(levels is not None and not len(levels) for levels in _settled_in_both(results, a, b)):
        notes.append("Minima are not compared: the two censuses' samples have no member in common.")
    else:
        p, q = (_census(results, cell, *_settled_in_both(results, a, b)) for cell in cells)
        found["best_share"] = paired_membership_difference(p.best, q.best, p.design, q.design)
        moves = transitions(p.labels, q.labels, p.design, q.design)
        moves = moves.assign(a_verdict=moves["a"].map(p.verdicts), b_verdict=moves["b"].map(q.verdicts))
        moves[["a", "b"]] = moves[["a", "b"]].replace(DIVERGED, -1)  # as in the column `minimum` of members
        if UNSETTLED in p.labels or UNSETTLED in q.labels:
            notes.append(
                "Some members are unsettled. The intervals of best_share and of the transitions allow for "
                "them to end anywhere, and best_share is blank where no member was placed."
            )

    rows = {
        figure: {"a": each.a, "b": each.b}
        | interval_columns("difference", each.difference)
        | {"pairs": each.pairs, "left_out": each.left_out}
        for figure, each in found.items()
    }
    differences = pd.DataFrame.from_dict(rows, orient="index").rename_axis("figure")
    return Paired(
        differences,
        moves.rename(columns={"a": "a_minimum", "b": "b_minimum"}),
        notes,
        results.settings([a, b]),
    )
