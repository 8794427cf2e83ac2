"""A sweep's census, as the terminal shows it."""

import math
from collections.abc import Mapping
from typing import Any

from basinlab.analysis.kinds import KINDS, count_kinds
from basinlab.measurements.census.notes import census_verdict, has_narrow_intervals
from basinlab.measurements.kit.base import Printer
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import interval, number
from basinlab.store.records import Listing

MAX_MINIMA = 12
STILL_FALLING = 1e-4  # of a group's loss: a larger fall in a decade would change the digits that are printed
PERFECT_FIT = 1e-9  # in the landscape's own scale, as in the census's verdicts: the limit of such a loss is 0

# The heading of each column of `sweep.minima`. "settled" goes before it, to tell it from training's.
METRICS = {
    "accuracy": "training accuracy",
    "rmse": "training RMSE",
    "validation_accuracy": "validation accuracy",
    "validation_rmse": "validation RMSE",
    "test_accuracy": "test accuracy",
    "test_rmse": "test RMSE",
    "weight_norm": "weight norm",
}
# An explanation for each verdict whose name does not say enough.
MEANINGS = {
    "kink": (
        "A kink is an end point on a corner of the ReLU, where the loss has no Hessian. It is a local "
        "minimum, except that reviving a dead unit can lower its loss."
    ),
    "flat": "A flat valley is a continuum of minima that give the same outputs on the training set.",
    "infinite": (
        "A fit at infinity is not a minimum: the weights grow without bound while the training outputs "
        "converge. Weight decay, such as loss.l2=1e-3, keeps the weights finite."
    ),
    "saddle": "A saddle is not a minimum, and never counts as the best.",
}


def _counts(results: Results, cell: Listing) -> Mapping[str, float]:
    """Counts the groups of each kind. The summaries that earlier versions stored do not have these counts."""
    if all(kind.column in cell.summary for kind in KINDS.values()):
        return cell.summary
    return count_kinds(results.cell_table(cell.cell, "minima")["verdict"])


def found_text(counts: Mapping[str, float]) -> str:
    """Lists the numbers of groups by kind, as in "2 strict minima, 1 saddle"."""
    found = [(kind, int(counts[kind.column])) for kind in KINDS.values() if counts[kind.column] > 0]
    return ", ".join(f"{count:,} {kind.plural if count > 1 else kind.name}" for kind, count in found)


def _share(cell: Listing, row: Mapping[Any, Any], name: str) -> str:
    if has_narrow_intervals(cell):
        row = {name: row[name], f"{name}_low": math.nan, f"{name}_high": math.nan}
    return interval(row, name, None)


def _cell_row(cell: Listing, counts: Mapping[str, float]) -> list[str]:
    summary, found = cell.summary, found_text(counts)
    shares = [_share(cell, summary, name) for name in ("best_share", "unseen_share")]
    if summary["verdict_unsettled"] and not found:
        found, shares = "–", ["–", "–"]
    return [
        found or "nothing",
        number(summary["best_loss"]),
        *shares,
        f"{summary['verdict_unsettled']}/{summary['census_members']}",
        *(number(summary[name]) for name in ("moved_median", "lowered_median")),
    ]


def _show_cells(terminal: Printer, results: Results, cells: list[Listing]) -> None:
    counts = [_counts(results, each) for each in cells]
    terminal.line(f"\n{census_verdict(results, cells)}")
    terminal.line("The census follows the gradient flow from where each member's training ended.")
    headers = ["found", "best loss", "share at best", "unseen", "unsettled", "moved", "lowered"]
    rows = [_cell_row(each, found) for each, found in zip(cells, counts, strict=True)]
    terminal.cell_table(results, cells, headers, rows, "census")
    if len({each.landscape for each in results.manifest.cells}) < len(results.manifest.cells):
        terminal.line(
            "best loss: the lowest that was reached in any cell with the same data, model and loss."
        )
    terminal.line("share at best: the share of members that reach the best loss, with its 95% interval.")
    terminal.line(
        "unseen: the estimated chance that a new initialization leads somewhere that no member reached."
    )
    terminal.line(
        "moved, lowered: how far the gradient flow moved the weights, and lowered the loss, after training "
        "ended (medians)."
    )
    for verdict, meaning in MEANINGS.items():
        if any(each[KINDS[verdict].column] > 0 for each in counts):
            terminal.line(meaning)
    if any(each.summary["verdict_unsettled"] and not has_narrow_intervals(each) for each in cells):
        terminal.line(
            "The census could not tell where the unsettled members end. The lower end of each interval "
            "counts none of them, and the upper end counts all of them. The brackets under unseen allow "
            "for those members, but not for sampling error. A dash means that nothing is known."
        )
    if any(each.summary["best_share"] > 0 == each.summary["best_share_low"] for each in cells):
        terminal.line(
            "Where the interval of the share at best begins at 0, an unsettled member is already below the "
            "best loss, so that may not be the lowest."
        )
    if any(
        2 * each.summary["verdict_unsettled"] > each.summary["census_members"] and not each.config["loss.l2"]
        for each in cells
    ):
        terminal.line(
            "Where most members are unsettled, their weights may be growing without bound. Weight decay, "
            "such as loss.l2=1e-3, gives them minima to reach."
        )


def _range_text(row: Mapping[Any, Any], name: str, digits: int = 3) -> str:
    """Formats the range over a group's members, or one value where they agree."""
    low, high = (number(row.get(f"{name}_{end}", row[name]), digits) for end in ("min", "max"))
    return low if low == high else f"{low} to {high}"


def _is_still_falling(results: Results, group: Mapping[Any, Any]) -> bool:
    """Returns whether a group's loss is visibly above its limit. A perfect fit's limit is plainly 0."""
    loss = abs(group["loss"])
    if not STILL_FALLING * loss < group.get("last_fall", math.nan) < loss:
        return False
    scale = results.arrays(group["cell"], "census", "ends.loss_scale")["ends.loss_scale"]
    return bool(loss > PERFECT_FIT * scale)


def _show_groups(terminal: Printer, results: Results) -> None:
    groups = results.minima.groupby("cell").head(MAX_MINIMA)
    # Earlier versions stored one member's metrics for a whole group, and no range.
    metrics = [name for name in METRICS if f"{name}_min" in groups]
    rows = [
        [
            str(row["cell"]),
            str(row["minimum"]),
            KINDS[row["verdict"]].name,
            _share(results.listing(row["cell"]), row, "share"),
            _range_text(row, "loss", 6 if row["grouped_by"] == "weights" else 4),
            *(_range_text(row, name) for name in metrics),
        ]
        for row in groups.to_dict("records")
    ]
    terminal.line("\nThese are the groups of members that settle alike, from the lowest loss.")
    headings = [f"settled {heading}" for heading in ("loss", *(METRICS[name] for name in metrics))]
    terminal.table(["cell", "number", "kind", "share", *headings], rows)
    terminal.line(
        "settled: measured after the gradient flow, not at the end of training. The metrics of the trained "
        "networks are in the first table, and can be very different."
    )
    if len(groups) < len(results.minima):
        terminal.line(f"sweep.minima also lists {len(results.minima) - len(groups):,} more, of higher loss.")
    for row in groups.to_dict("records"):
        if _is_still_falling(results, row):
            terminal.line(
                f"The loss of number {row['minimum']} in cell {row['cell']} is not yet its limit: it fell by "
                f"{row['last_fall']:.1g} over the last factor of ten in the flow's time."
            )
    if any(" to " in text for row in rows for text in row):
        terminal.line(
            "A range runs from the lowest to the highest value among a group's members, which can be "
            "different networks."
        )


def show_census(terminal: Printer, results: Results, cells: list[Listing], in_full: bool) -> None:
    """Prints each cell's census, and the groups too for a single cell or where `in_full` is set."""
    _show_cells(terminal, results, cells)
    if (len(cells) == 1 or in_full) and len(results.minima):
        _show_groups(terminal, results)
