"""A sweep's cells, as the terminal shows them."""

import shlex

from basinlab.store.results import Results
from basinlab.sweep.showing.census import show_census
from basinlab.sweep.showing.numbers import interval, settings
from basinlab.sweep.showing.order_effects import show_orders
from basinlab.sweep.showing.terminal import Terminal


def show_sweep(terminal: Terminal, results: Results, limit: int | None) -> None:
    listings = results.manifest.cells
    columns = {key for listing in listings for key in listing.summary}
    shown = ("loss", "accuracy", "rmse", "validation_accuracy", "validation_rmse")
    figures = [figure for figure in shown if f"{figure}_mean" in columns]
    counts = ["converged"] * any(listing.summary.get("converged") for listing in listings) + ["diverged"]
    rows = [
        [
            str(each.cell),
            *settings(results, each),
            *(interval(each.summary, figure) for figure in figures),
            *(
                "failed" if not each.run_id else f"{each.summary[n]}/{each.summary['members']}"
                for n in counts
            ),
        ]
        for each in listings[:limit]
    ]
    terminal.line()
    terminal.table(["cell", *results.varied, *figures, *counts], rows)
    if len(rows) < len(listings):
        terminal.line(f"… and {len(listings) - len(rows):,} more, which `basinlab show` lists.")
    terminal.line("Means over the members that did not diverge, with 95% intervals.")
    show_census(terminal, results, limit)
    show_orders(terminal, results, limit)
    where = str(results.store.location)
    which = f"{results.id[:8]} --store {shlex.quote(where)}"
    terminal.line(f"\nSweep {results.id} of the study {results.name!r} is in {where}. To look at it:")
    terminal.line(f"  basinlab ui {which}\n  basinlab export {which}")
    terminal.line(f"  python: basinlab.load({results.id[:8]!r}, store={where!r})")
