"""Two cells compared on the same initializations, as the terminal shows them."""

import math
from collections.abc import Sequence

from basinlab.analysis.kinds import group_name
from basinlab.measurements.census.results import lowest_losses
from basinlab.measurements.kit.base import Printer
from basinlab.measurements.kit.remarks import derived_remark, training_remark
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import estimate, metric_words, value_text
from basinlab.measurements.paired import Paired

MOST_ROWS = 20


def show_paired(terminal: Printer, results: Results, cells: Sequence[int], paired: Paired) -> None:
    """Prints the differences between two cells, and which minimum in the first became which in the second."""
    for name, cell in zip("AB", cells, strict=True):
        terminal.line(f"{name} is cell {cell}: {results.listing(cell).name}")
    if derived := derived_remark(results, cells):
        keys = list(results.settings(cells))[1:]
        settings = [
            [name, *(value_text(results.listing(cell).config.get(key)) for key in keys)]
            for name, cell in zip("AB", cells, strict=True)
        ]
        terminal.line()
        terminal.table(["cell", *keys], settings)
        terminal.line(derived)
    rows = [
        [
            metric_words(row["figure"]),
            *(estimate(row, name) for name in ("a", "b", "difference")),
            *(f"{row[name]:,}" for name in ("pairs", "left_out")),
        ]
        for row in paired.differences.reset_index().to_dict("records")
    ]
    terminal.line()
    terminal.table(["metric", "A", "B", "B − A", "pairs", "left out"], rows)
    terminal.line(
        "Paired by initialization, with 95% intervals. A mean leaves out pairs in which one diverged."
    )
    if remark := training_remark(results, cells):
        terminal.line(remark)
    if len(paired.transitions):
        losses = lowest_losses(results, cells)

        def end(minimum: int, verdict: str) -> str:
            if minimum < 0:
                return verdict
            return f"{group_name(verdict, minimum)} (loss {losses.get(minimum, math.nan):.4g})"

        rows = [
            [
                *(end(row[f"{side}_minimum"], row[f"{side}_verdict"]) for side in "ab"),
                f"{row['count']:g}",
                estimate(row, "share"),
            ]
            for row in paired.transitions.head(MOST_ROWS).to_dict("records")
        ]
        terminal.line()
        terminal.table(["end in A", "end in B", "count", "share"], rows)
        if len(paired.transitions) > MOST_ROWS:
            terminal.line(f"… and {len(paired.transitions) - MOST_ROWS:,} rarer ones, which --out writes.")
    for note in paired.notes:
        terminal.line(note)
