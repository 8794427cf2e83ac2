"""Lines of values with their intervals, against a config key."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from basinlab.figures.kit import series, style
from basinlab.figures.kit.axes import key_axis, metric_axis
from basinlab.figures.kit.cells import numeric
from basinlab.figures.kit.estimates import estimate_label, estimates
from basinlab.figures.kit.options import Log
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import value_text

SOME_DIVERGED, ALL_DIVERGED = "some members diverged", "all diverged"
_STACK = 0.03  # the gap between marks along the top, as a share of the panel's height: about one marker


class Points(NamedTuple):
    """The values of one line, and its look.

    Attributes:
        table: The columns `cell`, `value`, `low` and `high`. If it also has `members` and `diverged`, the
            cells with diverged members or without a finite value are marked.
    """

    table: pd.DataFrame
    colour: str
    marker: str
    label: str


def numbered(number: int, table: pd.DataFrame, label: str) -> Points:
    """Returns a line with the colour and the marker of that number."""
    return Points(table, style.colour(number), style.marker(number), label)


def points_along(
    ax: Axes,
    results: Results,
    cells: Sequence[int],
    key: str,
    lines: Sequence[Points],
    log: bool | None = None,
) -> dict[int, float]:
    """Draws lines of values with intervals against a config key, and returns each cell's place on it."""
    places, joined = key_axis(ax, results, cells, key, log), numeric(series.values(results, cells, key))
    stacked = 0
    for number, (table, colour, marker, label) in enumerate(lines):
        # On an axis of names the lines stand side by side, so that their intervals do not hide each other.
        aside = 0 if joined else (number - (len(lines) - 1) / 2) * min(0.15, 0.7 / len(lines))
        rows = table.assign(x=table["cell"].map(places) + aside).sort_values("x", kind="stable")
        look = {"linestyle": "-" if joined else "", "marker": marker * (len(rows) <= 40), "label": label}
        high = rows["high"].where(np.isfinite(rows["high"]))
        style.bars(ax, rows["x"], rows["value"], rows["low"], high, colour, **look)
        if "diverged" in rows:
            _mark_gaps(ax, rows, colour, 1 - _STACK * stacked)
            stacked += joined and not np.isfinite(rows["value"]).all()
    if stacked:  # so that the values stay under the marks
        ax.set_ymargin(max(ax.get_ymargin(), 0.05 + 1.5 * _STACK * (stacked - 1)))
    return places


def intervals_along(
    ax: Axes, results: Results, table: pd.DataFrame, key: str, sole_label: str = "", log: bool | None = None
) -> pd.DataFrame:
    """Draws values with intervals against a config key, with a line for each setting of the other keys.

    Args:
        ax: The panel.
        results: The sweep.
        table: A row for each cell, as in `Points`.
        key: The config key on the x axis.
        sole_label: The line's label, if there is only one line.
        log: Whether the x axis is logarithmic. By default that depends on the key's range.

    Returns:
        The table, with the key's value in the column `x`.
    """
    cells = table["cell"].tolist()
    lines = [
        Points(table[table["cell"].isin(line.cells)], line.colour, line.marker, line.label or sole_label)
        for line in series.lines(results, cells, [key])
    ]
    points_along(ax, results, cells, key, lines, log)
    found = series.values(results, cells, key)
    return table.assign(x=found if numeric(found) else list(map(value_text, found)))


def metric_along(
    ax: Axes,
    results: Results,
    cells: list[int],
    metric: str,
    x: str | None,
    log: Log = "auto",
    sole_label: str = "",
) -> pd.DataFrame:
    """Draws a metric with `intervals_along`, and returns the plotted values, indexed by cell."""
    key = x or series.main_key(results, cells)
    lines, note = series.thinned(series.lines(results, cells, [key]), "lines")
    cells = [cell for line in lines for cell in line.cells]
    table = estimates(results, cells, metric).set_index("cell", drop=False)
    intervals_along(ax, results, table, key, sole_label, None if log == "auto" else "x" in log)
    metric_axis(ax, results, metric, table["value"], log)
    ax.set_ylabel(estimate_label(results, cells[0], metric))
    table.insert(0, key, series.values(results, cells, key))
    table.attrs["note"] = note
    return table


def mark_tolerances(ax: Axes, x: pd.Series, tolerances: pd.Series) -> None:
    """Draws the cells' tolerance as a dashed line, or as a dash for each cell if it differs between them."""
    if tolerances.nunique() == 1:
        ax.axhline(tolerances.iloc[0], label="tolerance", **style.THEORY)
    else:
        ax.plot(x, tolerances, "_", color="black", label="tolerance")


def _mark_gaps(ax: Axes, rows: pd.DataFrame, colour: str, height: float) -> None:
    """Marks divergence. A cell without a finite value is marked at `height`, a share of the panel's."""
    x, value, diverged = (rows[name].to_numpy() for name in ("x", "value", "diverged"))
    drawn, lost = np.isfinite(value), diverged == rows["members"].to_numpy()
    if (some := drawn & (diverged > 0)).any():
        ax.plot(x[some], value[some], "x", color=style.DIVERGED, mew=0.8, ms=6, zorder=3, label=SOME_DIVERGED)
    top, hollow = ax.get_xaxis_transform(), dict[str, Any](fillstyle="none", ms=5, mew=0.7)
    for mask, marker, label in ((~drawn & lost, "X", ALL_DIVERGED), (~drawn & ~lost, "^", "no finite value")):
        if mask.any():
            y = np.full(mask.sum(), height)
            ax.plot(x[mask], y, marker, color=colour, transform=top, clip_on=False, **hollow)
            ax.plot([], [], marker, color="black", label=label, **hollow)
    # An interval without an upper end, such as a censored median's.
    for row in rows[drawn & np.isposinf(rows["high"])].to_dict("records"):
        arrow = {"arrowstyle": "<-", "color": colour, "linewidth": 0.9, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", (row["x"], row["low"]), (row["x"], 1), textcoords=top, arrowprops=arrow)
