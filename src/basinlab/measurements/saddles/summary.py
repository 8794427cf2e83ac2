"""A sweep's saddles, as the terminal and the report's opening show them."""

import pandas as pd

from basinlab.data.description import counted
from basinlab.data.table import listing
from basinlab.measurements.kit.base import Printer
from basinlab.measurements.kit.minima import landscape_words, minimum_id
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import MOST_NAMED, cells_text, number
from basinlab.store.records import Listing

MAX_PAIRS = 15


def _searches(cells: list[Listing]) -> list[list[Listing]]:
    """Groups the cells that share one search."""
    groups: dict[tuple, list[Listing]] = {}
    for each in cells:
        key = each.landscape, each.config["saddles.steps"], each.config["saddles.seed"]
        groups.setdefault(key, []).append(each)
    return list(groups.values())


def _minima(results: Results, cells: list[Listing]) -> pd.DataFrame:
    """Returns a row for each minimum of the cells' graph, with the number of members that any of them has."""
    rows = results.minima[results.minima["cell"].isin([each.cell for each in cells])]
    kept = rows.dropna(subset="component").groupby("minimum")
    return kept.agg(count=("count", "sum"), component=("component", "first"))


def _named(results: Results, cell: int, minima: pd.Index) -> str:
    names = [minimum_id(results, cell, minimum) for minimum in minima]
    return f"{'minima' if len(names) > 1 else 'minimum'} {listing(names, MOST_NAMED)}"


def _where(results: Results, cells: list[Listing], searches: list[list[Listing]]) -> str:
    """Returns the words that tell one search from the sweep's others."""
    if len(searches) == 1:
        return ""
    if len({group[0].landscape for group in searches}) == len(searches):
        return f" of {landscape_words(results, cells[0].cell)}"
    return f" for {cells_text([each.cell for each in cells])}"


def _findings(results: Results, cells: list[Listing], where: str) -> str:
    """Says what one search found, and how complete it looks."""
    summary, minima = cells[0].summary, _minima(results, cells)
    if minima.empty:
        return f"The search{where} found no strict minimum to begin from, and neither did training."
    found = counted(int(summary["transition_states"]), "transition state")
    sentences = [
        f"The search{where} found {found} and {len(minima):,} {'minima' if len(minima) > 1 else 'minimum'}."
    ]
    if len(unreached := minima.index[minima["count"] == 0]):
        sentences.append(f"No training run reached {_named(results, cells[0].cell, unreached)}.")
    if len(apart := minima.index[minima["component"] > 0]):
        sentences.append(f"No known path joins {_named(results, cells[0].cell, apart)} to the lowest.")
    searches, quiet = summary["saddle_searches"], summary["saddle_searches_since_new"]
    if summary["saddle_search_exhausted"]:
        sentences.append(f"The last {quiet:,} of its {searches:,} attempts found nothing new.")
    else:
        sentences.append(
            f"It used up its budget after {searches:,} attempts, so saddles may be missing; raise "
            f"saddles.steps above {cells[0].config['saddles.steps']:,}."
        )
    if any(each.summary["lines_below_paths"] for each in cells):
        sentences.append("A straight line is lower than the lowest known path, so a saddle is missing.")
    return " ".join(sentences)


def headline(results: Results, cells: list[Listing], best: Listing | None) -> list[str]:
    """Returns what the search found on the landscape of the best cell, or else of the first."""
    searches = _searches(cells)
    chosen = next((group for group in searches if best in group), searches[0])
    return [_findings(results, chosen, _where(results, chosen, searches))]


def _show_barriers(terminal: Printer, results: Results, cell: int) -> None:
    table = results.cell_table(cell, "barriers").head(MAX_PAIRS)
    if table.empty:
        return
    losses = results.cell_table(cell, "minima").set_index("minimum")["loss"]
    rows = []
    for row in table.to_dict("records"):
        pair = [row["minimum"], row["other_minimum"]]
        heights = (number(row[name] - losses[pair].max()) for name in ("saddle_loss", "line_loss"))
        names = (minimum_id(results, cell, minimum) for minimum in pair)
        rows.append([*names, number(row["saddles_crossed"]), number(row["saddle_loss"], 6), *heights])
    terminal.table(
        ["from minimum", "to minimum", "saddles crossed", "saddle loss", "true barrier", "on the line"], rows
    )
    terminal.line(
        "saddle loss: the highest loss on the lowest known path. true barrier: its height above the higher "
        "of the two minima. on the line: the same height for the straight line between them."
    )


def show_saddles(terminal: Printer, results: Results, cells: list[Listing], in_full: bool) -> None:
    """Prints what each search found, and the barriers too for a single search or where `in_full` is set."""
    searches = _searches(cells)
    terminal.line("\nA transition state is a saddle with one downhill direction: a pass between two minima.")
    for group in searches:
        terminal.line(_findings(results, group, _where(results, group, searches)))
        if len(searches) == 1 or in_full:
            _show_barriers(terminal, results, min(group, key=lambda c: c.summary["unreached_minima"]).cell)
