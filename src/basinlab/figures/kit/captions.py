"""The sentences that say what one drawn figure shows: its own axes, its own cells and its own values."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.collections import QuadMesh

from basinlab.figures.kit.sheets import Sheet
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.settings import key_words, settings_words
from basinlab.measurements.kit.text import number


def _as_written(label: str) -> str:
    """Undoes `labels.plain`, and the line breaks."""
    return " ".join(label.replace(r"\$", "$").replace("\N{ZERO WIDTH SPACE}", "").split())


def _differing(results: Results, cells: Sequence[int]) -> list[str]:
    configs = [results.listing(cell).config for cell in cells]
    return [key for key in results.varied if len({repr(config.get(key)) for config in configs}) > 1]


def for_cells(results: Results, sheet: Sheet) -> str:
    """Returns a clause such as ", for 6 cells that differ in learning rate", or "" in a sweep of one cell."""
    if keys := _differing(results, sheet.cells):
        return f", for {len(sheet.cells):,} cells that differ in {' and '.join(map(key_words, keys))}"
    settings = settings_words(results, sheet.cells[0], results.varied)
    return f", for {settings}" if settings else ""


def over_axes(results: Results, sheet: Sheet, subject: str) -> str:
    """Returns the sentence on a map, which begins with `subject` and names the axes."""
    ax = sheet.figure.axes[0]
    axes = " and ".join(filter(None, map(_as_written, (ax.get_xlabel(), ax.get_ylabel()))))
    return f"{subject[0].upper()}{subject[1:]}, over {axes}{for_cells(results, sheet)}."


def extremes(results: Results, rows: pd.DataFrame, column: str, subject: str) -> str:
    """Returns a sentence that begins with `subject`, on the range of a column with one row for each cell."""
    keys, rows = _differing(results, rows["cell"].tolist()), rows[np.isfinite(rows[column])]
    if rows.empty:
        return ""
    low, high = (rows.iloc[pick(rows[column].to_numpy())] for pick in (np.argmin, np.argmax))
    least, most = number(low[column]), number(high[column])
    if len(rows) == 1 and keys:
        return f"{subject} is {least} for {settings_words(results, int(low['cell']), keys)}."
    if least == most:
        return f"{subject} is {least}{' throughout' * (len(rows) > 1)}."
    first, second = (settings_words(results, int(row["cell"]), keys) for row in (low, high))
    return f"{subject} runs from {least} ({first}) to {most} ({second})."


def from_axes(results: Results, sheet: Sheet) -> str:
    """Says what any figure shows, from the labels of its axes and the column `value` of its table."""
    ax, table = sheet.figure.axes[0], sheet.table
    x, y = _as_written(ax.get_xlabel()), _as_written(ax.get_ylabel())
    if ax.images or any(isinstance(each, QuadMesh) for each in ax.collections) or ax.child_axes:
        bar = _as_written(ax.child_axes[0].get_ylabel()) if ax.child_axes else ""  # type: ignore[attr-defined]
        title = over_axes(results, sheet, bar or "a map")
    else:
        title = f"{y[:1].upper()}{y[1:]} against {x}{for_cells(results, sheet)}." if x and y else ""
    if not {"cell", "value"} <= set(table):
        return title
    subject = "It"
    if "epoch" in table and not table.duplicated(["cell", "epoch"]).any():
        table, subject = table.groupby("cell").tail(1), "At the last epoch it"
    return f"{title} {extremes(results, table, 'value', subject) if table['cell'].is_unique else ''}".strip()
