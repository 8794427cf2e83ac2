"""A sweep's cells, as the terminal shows them."""

import math
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence

from basinlab.analysis.selection import ACCURACY_SCORE, RMSE_SCORE
from basinlab.data import Dataset
from basinlab.data.description import counted, describe
from basinlab.measurements.kit.base import CellContext, Printer
from basinlab.measurements.kit.remarks import SCORES, derived_remark, recorded_metrics, training_remark
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import interval, metric_words, number
from basinlab.measurements.registry import MEASUREMENTS
from basinlab.report.pooled import TEST, best_remark, best_row, show_pooled
from basinlab.report.terminal import Terminal

MAX_ROWS = 60
NEXT_COMMANDS = {
    "figures": "writes its figures, and report.html",
    "ui": "compares its cells in a browser",
    "export": "writes its tables as CSV",
}
MADE_BY_0_1 = "basinlab 0.1 made this sweep. The changelog lists results that have been corrected since."


def main_names(results: Results, with_test: bool) -> list[str]:
    """Returns the metrics that a table of cells shows, where the cells have them."""
    held_out = ("validation_accuracy", "validation_rmse", *(TEST if with_test else ()))
    return ["loss", "accuracy", "rmse", *held_out, *recorded_metrics(results)]


def show_cells(terminal: Printer, results: Results, limit: int | None, every_test: bool = False) -> None:
    """Prints the settings that vary and the main metrics, for at most `limit` cells.

    Where validation data chooses a cell, only that cell's test metric is shown, to keep it a test, unless
    `every_test` is set.
    """
    listings, best = results.manifest.cells, best_row(results)
    summaries = [results.summary(each.cell) for each in listings]
    columns = {key for summary in summaries for key in summary}
    shown = main_names(results, with_test=best is None or every_test)
    metrics = [metric for metric in shown if f"{metric}_mean" in columns]
    scores = [score for score in (ACCURACY_SCORE, RMSE_SCORE) if score in columns and len(listings) > 1]
    counts = ["converged"] * any(summary.get("converged") for summary in summaries) + ["diverged"]
    rows = [
        [
            *(interval(summary, metric) for metric in metrics),
            *(number(summary.get(score, math.nan), 4) for score in scores),
            *(f"{summary[n]}/{summary['members']}" if summary else "failed" for n in counts),
        ]
        for summary in summaries[:limit]
    ]
    terminal.line()
    terminal.cell_table(results, listings[:limit], [*map(metric_words, metrics), *scores, *counts], rows)
    if len(rows) < len(listings):
        terminal.line(f"… and {len(listings) - len(rows):,} more, which `basinlab show` lists.")
    terminal.line("Means over the members that did not diverge, with 95% intervals.")
    for remark in filter(None, [derived_remark(results), training_remark(results), *map(SCORES.get, scores)]):
        terminal.line(remark)
    if results.pooled_keys:
        show_pooled(terminal, results, metrics, limit)
    if best is not None:
        terminal.line(best_remark(best))


def data_descriptions(datasets: Iterable[Dataset]) -> list[str]:
    """Describes each data set once, however many splits of it there are."""
    splits = defaultdict[str, dict[str, int]](dict)
    for data in datasets:
        duplicates = sum(data.report.get("also_in_training", {}).values())
        splits[describe(data.report | {"also_in_training": {}})][data.describe()] = duplicates
    remark = "\nThe number of duplicates differs between the splits. This is the split that has the most."
    return [max(each, key=each.__getitem__) + remark * (len(each) > 1) for each in splits.values()]


def show_plan(terminal: Terminal, cells: Sequence[CellContext]) -> None:
    """Describes the data and the size of a sweep before it trains, with the measurements' warnings."""
    for text in data_descriptions(cell.data for cell in cells):
        terminal.err.print(text)
    members = sum(cell.job.members for cell in cells)
    updates = sum(cell.job.members * cell.job.epochs * cell.job.steps_per_epoch for cell in cells)
    terminal.err.print(
        f"The sweep has {counted(len(cells), 'cell')} (one for each configuration) and "
        f"{counted(members, 'member')} (one for each training run), with up to {counted(updates, 'update')}."
    )
    for measurement in MEASUREMENTS.values():
        for text in measurement.warnings(cells):
            terminal.err.print(text)


def show_findings(terminal: Printer, results: Results, limit: int | None) -> None:
    """Prints each measurement's summary, for at most `limit` cells in each table."""
    for key, measurement in sorted(MEASUREMENTS.items()):
        if cells := [each for each in results.manifest.cells if key in each.analyses][:limit]:
            measurement.summary(terminal, results, cells, limit is None)
        for note in measurement.notes(results, sweep_arguments(results)):
            terminal.line(f"\n{note}")


def sweep_arguments(results: Results) -> str:
    """Returns the words by which a command selects this sweep."""
    return f"{results.id[:8]} --store {shlex.quote(str(results.store.location))}"


def show_sweep(terminal: Terminal, results: Results, limit: int | None = MAX_ROWS) -> None:
    """Prints the cells and each measurement's summary, for at most `limit` cells in each table."""
    if terminal.out.quiet:
        return
    where, which = str(results.store.location), sweep_arguments(results)
    show_cells(terminal, results, limit)
    show_findings(terminal, results, limit)
    if results.manifest.made_by_0_1:
        terminal.line(f"\n{MADE_BY_0_1}")
    terminal.line(f"\nSweep {results.id} of the study {results.name!r} is in {where}. To look at it:")
    for command, purpose in NEXT_COMMANDS.items():
        terminal.line(f"  basinlab {command} {which}   # {purpose}")
    terminal.line(f"  In Python: basinlab.load({results.id[:8]!r}, store={where!r})")
