"""A sweep's census, as the terminal shows it."""

from basinlab.store.records import Listing
from basinlab.store.results import Results
from basinlab.sweep.showing.numbers import interval, number, settings
from basinlab.sweep.showing.terminal import Terminal

MAX_MINIMA = 12


def _drifts(cell: Listing) -> bool:
    return (
        2 * cell.summary["verdict_unsettled"] > cell.summary["census_members"] and not cell.config["loss.l2"]
    )


def show_census(terminal: Terminal, results: Results, limit: int | None) -> None:
    counted_cells = [each for each in results.manifest.cells if "census" in each.analyses][:limit]
    if not counted_cells:
        return
    rows = []
    for each in counted_cells:
        summary, cell = each.summary, [str(each.cell), *settings(results, each)]
        shares = [interval(summary, "best_share", None), number(summary["unseen_share"])]
        moved = [number(summary[name]) for name in ("moved_median", "lowered_median")]
        unsettled = f"{summary['verdict_unsettled']}/{summary['census_members']}"
        found = [str(summary["minima_found"]), number(summary["best_loss"])]
        rows.append([*cell, *found, *shares, unsettled, *moved])
    terminal.line("\nCensus: where the gradient flow takes each member from the end of its training.")
    headers = ["minima", "best loss", "share at best", "unseen", "unsettled", "moved", "lowered"]
    terminal.table(["cell", *results.varied, *headers], rows)
    terminal.line(
        "The flow, not training, moved the median member's weights and lowered its loss by the last two."
    )
    if any(_drifts(each) for each in counted_cells):
        terminal.line(
            "Where most members are unsettled, the weights may be growing without end. Weight decay, such as "
            "loss.l2=1e-3, gives them minima to reach."
        )
    if (len(counted_cells) == 1 or limit is None) and len(results.minima):
        minima = results.minima.groupby("cell").head(MAX_MINIMA)
        rows = [
            [
                *(str(row[key]) for key in ("cell", "minimum", "verdict")),
                f"{row['loss']:.6g}",
                interval(row, "share", None),
            ]
            for row in minima.to_dict("records")
        ]
        terminal.line()
        terminal.table(["cell", "minimum", "verdict", "loss", "share"], rows)
        if len(minima) < len(results.minima):
            terminal.line(f"… and {len(results.minima) - len(minima):,} higher ones, in sweep.minima.")
