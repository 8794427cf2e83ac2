"""Shows the choice that `best()` makes, and the results over several splits that it rests on."""

from collections.abc import Sequence

import pandas as pd

from basinlab.analysis.selection import ACCURACY_SCORE, RMSE_SCORE
from basinlab.errors import BasinlabError
from basinlab.measurements.kit.base import Printer
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import cells_text, interval, metric_words, number, value_text

TEST = ("test_accuracy", "test_rmse")


def best_row(results: Results) -> pd.Series | None:
    """Returns what `best()` does, if there is a choice to make and it can make it."""
    scored = [each.config for each in results.manifest.cells if "validation_loss_mean" in each.summary]
    keys = [key for key in results.varied if key not in results.pooled_keys]
    if len({repr([config.get(key) for key in keys]) for config in scored}) < 2:
        return None
    try:
        return results.best()
    except BasinlabError:
        return None


def best_remark(best: pd.Series) -> str:
    """Returns the sentences that name the best cell, or the best pooled cells, and give the test metric."""
    if "cells" in best:
        whose, choice = "Their", f"Over all the splits, {cells_text(best['cells'])} have the best score"
        choice += ", and best() returns them pooled."
    else:
        whose, choice = "Its", f"Cell {best['cell']} has the best score, and is the one that best() returns."
    row = best.dropna().to_dict()
    tests = [
        f"{whose} {metric_words(each)} is {interval(row, each)}." for each in TEST if f"{each}_mean" in row
    ]
    return " ".join([choice, *tests])


def pooled_remark(results: Results) -> str:
    """Returns the sentence that says what a table of pooled cells holds."""
    return (
        f"Pooled over {' and '.join(results.pooled_keys)}. These intervals include the variation between the "
        "splits of the data, which a single cell's do not."
    )


def show_pooled(terminal: Printer, results: Results, metrics: Sequence[str], limit: int | None) -> None:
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
