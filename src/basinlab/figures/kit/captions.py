"""The sentences that say what one drawn figure shows: its own axes, its own cells and its own values."""

import numpy as np
import pandas as pd

from basinlab.figures.kit.series import varying
from basinlab.figures.kit.sheets import Sheet
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.settings import key_words, settings_words
from basinlab.measurements.kit.text import number

MOST_SERIES = 4  # that each get a sentence


def _as_written(label: str) -> str:
    """Undoes `labels.plain`, and the line breaks."""
    return " ".join(label.replace(r"\$", "$").replace("\N{ZERO WIDTH SPACE}", "").split())


def for_cells(results: Results, sheet: Sheet) -> str:
    """Returns a clause such as ", for 6 cells that differ in learning rate", or "" in a sweep of one cell."""
    if keys := varying(results, sheet.cells):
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
    keys, rows = varying(results, rows["cell"].tolist()), rows[np.isfinite(rows[column])]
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


def _title(results: Results, sheet: Sheet) -> str:
    ax = sheet.figure.axes[0]
    x, y = _as_written(ax.get_xlabel()), _as_written(ax.get_ylabel())
    if ax.child_axes and (bar := _as_written(ax.child_axes[0].get_ylabel())):
        return over_axes(results, sheet, bar)
    title = " against ".join(filter(None, (y, x)))
    title = f"a map of {title}" if ax.images and title else title
    return f"{title[0].upper()}{title[1:]}{for_cells(results, sheet)}." if title else ""


def _values(results: Results, table: pd.DataFrame) -> list[str]:
    """Returns sentences on the column `value`, if each cell has one, a curve of them, or a few named ones."""
    if table["cell"].is_unique:
        return [extremes(results, table, "value", "It")]
    if "epoch" in table and not table.duplicated(["cell", "epoch"]).any():
        return [extremes(results, table.groupby("cell").tail(1), "value", "At the last epoch it")]
    for name in table:
        few = isinstance(table[name].iloc[0], str) and table[name].nunique() <= MOST_SERIES
        if few and not table.duplicated(["cell", name]).any():
            return [
                extremes(results, rows, "value", f"For {str(label).replace('_', ' ')} it")
                for label, rows in table.groupby(name, sort=False)
            ]
    return []


def from_axes(results: Results, sheet: Sheet) -> str:
    """Says what any figure shows, from the labels of its axes and the column `value` of its table."""
    values = _values(results, sheet.table) if {"cell", "value"} <= set(sheet.table) else []
    return " ".join(filter(None, [_title(results, sheet), *values]))
