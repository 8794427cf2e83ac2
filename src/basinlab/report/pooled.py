"""The results of a sweep over `data.seed`, merged over the splits, as the terminal shows them."""

from collections.abc import Sequence

from basinlab.analysis.selection import ACCURACY_SCORE, RMSE_SCORE
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import interval, metric_words, number, value_text
from basinlab.report.terminal import Terminal


def pooled_remark(results: Results) -> str:
    """Returns the sentence that says what a table of pooled cells holds."""
    return (
        f"Pooled over {' and '.join(results.pooled_keys)}. These intervals include the variation between the "
        "splits of the data, which a single cell's do not."
    )


def show_pooled(terminal: Terminal, results: Results, metrics: Sequence[str], limit: int | None) -> None:
    """Prints a row for each of the first `limit` settings, with these metrics merged over the splits."""
    table = results.pool(*results.pooled_keys)
    keys = [key for key in (*results.varied, *results.derived) if key in table]
    scores = [score for score in (ACCURACY_SCORE, RMSE_SCORE) if score in table and len(table) > 1]
    rows = [
        [
            value_text(row["cells"]),
            *(value_text(row[key]) for key in keys),
            *(interval(row, metric) for metric in metrics),
            *(number(row[score], 4) for score in scores),
            f"{row['diverged']}/{row['members']}",
        ]
        for row in table.to_dict("records")[:limit]
    ]
    terminal.line(f"\n{pooled_remark(results)}")
    terminal.table(["cells", *keys, *map(metric_words, metrics), *scores, "diverged"], rows)
