"""Two stored cells, compared on the initializations that they share."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from basinlab.analysis.census import best_membership, lowest_unsettled
from basinlab.analysis.crossed import CrossedMembers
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
from basinlab.measurements.census.results import census_sample, lowest_losses, members_at_losses, stored_ends
from basinlab.measurements.kit.base import stored_inits
from basinlab.measurements.kit.results import Results


class Paired(NamedTuple):
    """The comparison of cell a with cell b, as `Sweep.compare` returns it.

    Attributes:
        differences: A row for each metric, with its values `a` and `b`, their `difference` (b − a) with its
            95% interval, and the numbers of `pairs` that were used and `left_out`.
        transitions: How often a member that ends at `a_minimum` in a ends at `b_minimum` in b: the `count`,
            the `share` with its interval, and both verdicts. The minimum −1 is unsettled or diverged.
        notes: What could not be compared, and why.
        settings: A row for a and one for b, with each config key in which they differ.
    """

    differences: pd.DataFrame
    transitions: pd.DataFrame
    notes: list[str]
    settings: pd.DataFrame


class _CensusSample(NamedTuple):
    labels: np.ndarray  # of shape (initializations, orders)
    best: Membership
    design: Design
    verdicts: dict[int, str]  # by label


def _check_same_inits(results: Results, cells: tuple[int, int]) -> None:
    a, b = (stored_inits(results, cell) for cell in cells)
    shared = min(len(a), len(b))
    if not np.array_equal(a[:shared].astype(np.float32), b[:shared].astype(np.float32)):
        raise InputError(
            f"cells {cells[0]} and {cells[1]} have different initializations, so their members cannot be "
            "paired. Pairing needs the same seed, the same init settings and the same shape of model"
        )


def _settled_in_both(results: Results, a: int, b: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the initializations that both censuses settled, and the orders too if those are paired."""
    inits, orders = map(np.intersect1d, census_sample(results, a)[:2], census_sample(results, b)[:2])
    return inits, orders if results.design(a).orders == results.design(b).orders else None


def _read_sample(results: Results, cell: int, inits: np.ndarray, orders: np.ndarray | None) -> _CensusSample:
    """Reads the census of these initializations and orders. None means all the orders that it settled."""
    own_inits, own_orders, design = census_sample(results, cell)
    orders = own_orders if orders is None else orders
    landscape = results.listing(cell).landscape
    same_landscape = [each.cell for each in results.manifest.cells if each.landscape == landscape]
    group_losses = lowest_losses(results, same_landscape).to_numpy(float)
    members = members_at_losses(results, cell, group_losses)
    ends = stored_ends(results, cell)
    unsettled = [
        lowest_unsettled(members_at_losses(results, other, group_losses))
        for other in same_landscape
        if results.listing(other).summary["verdict_unsettled"]
    ]
    best_loss = results.listing(cell).summary["best_loss"]
    best = best_membership(members, ends.loss_scale, best_loss, min(unsettled, default=np.nan))
    rows = np.ix_(np.searchsorted(own_inits, inits), np.searchsorted(own_orders, orders))
    sample = Design(
        len(inits),
        design.orders and len(orders),
        design.random_inits or len(inits) < len(own_inits),
        design.random_orders or len(orders) < len(own_orders),
    )
    labels = census_labels(members)
    verdicts = dict(zip(labels.tolist(), members["verdict"], strict=True))
    labels, seen, surely, possibly = (design.table(each)[rows] for each in (labels, *best[:3]))
    return _CensusSample(
        labels, Membership(seen, surely, possibly, best.blank or no_minimum_known(labels)), sample, verdicts
    )


def compare(results: Results, a: int, b: int) -> Paired:
    """Compares two cells, as `Sweep.compare` describes.

    Cells with the same number of orders are paired member by member, and others by initialization.
    """
    cells, comparisons, notes = (a, b), dict[str, Comparison](), []
    _check_same_inits(results, cells)
    in_a, in_b = (CrossedMembers(results.cell_members(cell), results.design(cell), {}) for cell in cells)
    first, second = (results.listing(cell) for cell in cells)
    designs = in_a.design, in_b.design
    for metric in in_a.members:
        if all(f"{metric}_mean" in each.summary for each in (first, second)):
            # A cell's mean is blank if a member lacks the metric, since the others could be a biased sample.
            blank = any(np.isnan(each.summary[f"{metric}_mean"]) for each in (first, second))
            x, y = (np.where(blank, np.nan, each.values(metric)) for each in (in_a, in_b))
            comparisons[metric] = paired_difference(x, y, *designs)
    comparisons["diverged_share"] = paired_share_difference(~in_a.not_diverged, ~in_b.not_diverged, *designs)

    moves = pd.DataFrame(
        columns=["a", "b", "count", "share", "share_low", "share_high", "a_verdict", "b_verdict"]
    )
    if first.landscape is None or second.landscape is None:
        notes.append("Minima are not compared: that needs a census of both cells.")
    elif first.landscape != second.landscape:
        notes.append("The cells have different landscapes, so their minima are not compared.")
    elif any(shared is not None and not len(shared) for shared in _settled_in_both(results, a, b)):
        notes.append("Minima are not compared: the two censuses' samples have no member in common.")
    else:
        ends_a, ends_b = (_read_sample(results, cell, *_settled_in_both(results, a, b)) for cell in cells)
        designs = ends_a.design, ends_b.design
        comparisons["best_share"] = paired_membership_difference(ends_a.best, ends_b.best, *designs)
        moves = transitions(ends_a.labels, ends_b.labels, *designs)
        moves = moves.assign(
            a_verdict=moves["a"].map(ends_a.verdicts), b_verdict=moves["b"].map(ends_b.verdicts)
        )
        moves[["a", "b"]] = moves[["a", "b"]].replace(DIVERGED, -1)  # as in the column `minimum` of members
        if UNSETTLED in ends_a.labels or UNSETTLED in ends_b.labels:
            notes.append(
                "Some members are unsettled. The intervals of best_share and of the transitions allow for "
                "them to end anywhere, and best_share is blank where no member was placed."
            )

    rows = {
        metric: {"a": each.a, "b": each.b}
        | interval_columns("difference", each.difference)
        | {"pairs": each.pairs, "left_out": each.left_out}
        for metric, each in comparisons.items()
    }
    differences = pd.DataFrame.from_dict(rows, orient="index").rename_axis("figure")
    return Paired(
        differences,
        moves.rename(columns={"a": "a_minimum", "b": "b_minimum"}),
        notes,
        results.settings([a, b]),
    )
