"""The effects of initialization and order, as the terminal shows them."""

from basinlab.data.description import counted
from basinlab.measurements.census.notes import has_narrow_intervals
from basinlab.measurements.connectivity.results import flips_by_cluster
from basinlab.measurements.connectivity.summary import matching_words
from basinlab.measurements.effects.columns import PREFIXES, SHARING
from basinlab.measurements.kit.base import Printer, print_estimates
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.sources import source_words
from basinlab.measurements.kit.text import estimate, metric_words
from basinlab.store.records import Listing

MOST_RANKED = 3

# The heading of each column of `sweep.cells`.
FLIPS = {"order_flip_rate": "order flips", "init_flip_rate": "init flips"}
MEASURES = {
    "disagreement": "disagreement",
    "distance": "distance",
    "barrier": "loss barrier",
    "error_barrier": "error barrier",
}


def _show_rankings(terminal: Printer, results: Results, cell: Listing) -> None:
    orders, inits = (results.cell_table(cell.cell, name).head(MOST_RANKED) for name in ("orders", "starts"))
    if cell.summary["distinct_orders"] > 1:
        best = [f"{row['order']} at {estimate(row, 'effect')}" for row in orders.to_dict("records")]
        metric = metric_words(orders["column"][0])
        terminal.line(f"Best orders, by {metric} minus each initialization's mean: {'; '.join(best)}.")
        terminal.line("The intervals ignore selection, so the best of many orders looks better than it is.")
        known = inits.dropna(subset="flip_rate") if "flip_rate" in inits else inits
        if len(known):
            terminal.line(f"Initializations most sensitive to order: {', '.join(map(str, known['init']))}.")
    terminal.line('The full results are in sweep.table("variance"), "pairs", "orders" and "starts".')


def _show_pairs(terminal: Printer, cell: Listing) -> None:
    summary, config = cell.summary, cell.config
    kinds = {shared: prefix for shared, prefix in PREFIXES.items() if f"{prefix}_distance" in summary}
    if not kinds:
        return
    measures = [name for name in MEASURES if any(f"{prefix}_{name}" in summary for prefix in kinds.values())]
    rows = [
        [SHARING[shared], *(estimate(summary, f"{prefix}_{name}") for name in measures)]
        for shared, prefix in kinds.items()
    ]
    matching = matching_words(config["effects.align"], config.get("effects.repair", False))
    terminal.line(f"\nThese are means over pairs of members, {matching}.")
    terminal.table(["members that share", *(MEASURES[name] for name in measures)], rows)
    if left_out := int(summary.get("pairs_at_chance", 0)):
        terminal.line(
            f"The barriers leave out {counted(left_out, 'pair')} in which a member does little better than "
            'guessing. sweep.table("pairs") has their barriers too.'
        )


def _split_metric(cell: Listing) -> str:
    """Returns the metric whose variance is printed: the user's first choice, or else a held-out one."""
    columns: list[str] = cell.config["effects.columns"]
    held_out = [name for name in columns if name.startswith(("validation_", "test_"))]
    return held_out[0] if held_out and not cell.asked["effects"].get("columns") else columns[0]


def show_effects(terminal: Printer, results: Results, cells: list[Listing], in_full: bool) -> None:
    """Prints each cell's shares of the variance, and for a single cell its pairs and rankings too."""
    sources = source_words(results)
    for metric in dict.fromkeys(map(_split_metric, cells)):
        terminal.line(
            f"\nWhy do the members differ? The variance of the {metric_words(metric)} is split into the "
            f"shares of three sources: the {sources['init']}; the order; and their interaction."
        )
        headings = {f"{metric}_total_variance": "variance"}
        headings |= {f"{metric}_{key}_share": name for key, name in sources.items()} | FLIPS
        alike = [each for each in cells if _split_metric(each) == metric]
        print_estimates(terminal, results, alike, headings, "effects")
    if flipping := [each for each in cells if "order_flip_rate" in each.summary]:
        places = dict.fromkeys("cluster" if flips_by_cluster(each) else "minimum" for each in flipping)
        terminal.line(
            f"order flips, init flips: the chance that another order, or another {sources['init']}, leads "
            f"to a different {' or '.join(places)}."
        )
        if any(flips_by_cluster(each) and not each.summary["clusters_clear"] for each in flipping):
            terminal.line("Where there are no clear clusters, a flip rate's interval runs from 0 to 1.")
        if any(each.summary.get("verdict_unsettled") and not has_narrow_intervals(each) for each in cells):
            terminal.line("The intervals of flip rates allow for the unsettled members to end anywhere.")
    if len(cells) > 1:
        return
    _show_pairs(terminal, cells[0])
    _show_rankings(terminal, results, cells[0])
