"""How the end of training depends on what a sweep varied."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from basinlab.analysis.intervals import share_interval
from basinlab.errors import InputError
from basinlab.figures.kit import derived, series, style
from basinlab.figures.kit.axes import category_ticks, intervals_along, key_axis, spans_decades
from basinlab.figures.kit.base import figure
from basinlab.figures.kit.estimates import (
    estimate_label,
    estimates,
    headline,
    member_values,
    positive_throughout,
)
from basinlab.figures.kit.labels import plain, value_labels
from basinlab.figures.kit.memo import per_sweep
from basinlab.figures.kit.options import Key, Log, Reference
from basinlab.measurements.kit.results import Results

SOME_DIVERGED, ALL_DIVERGED = "some members diverged", "all diverged"
_STACK = 0.03  # of a panel's height, between the marks of lines that have no value: about one marker


@figure(default=series.varying, panels=series.crowded_along, share="xy")
def outcome(
    ax: Axes,
    results: Results,
    cells: list[int],
    *,
    metric: str | None = None,
    x: Key | None = None,
    log: Log = "auto",
) -> pd.DataFrame:
    """Where training ended, against a setting, with 95% intervals. A mean leaves out the members that
    diverged, and a cross marks the cells that had any."""
    return along_key(ax, results, cells, metric or headline(results), x, log)


def along_key(
    ax: Axes,
    results: Results,
    cells: list[int],
    metric: str,
    x: str | None,
    log: Log = "auto",
    alone: str = "",
) -> pd.DataFrame:
    """`alone` names the line where there is only one."""
    key = x or series.main_key(results, cells)
    lines, note = series.thinned(series.lines(results, cells, [key]), "lines")
    cells = [cell for line in lines for cell in line.cells]
    places = key_axis(ax, results, cells, key, None if log == "auto" else "x" in log)
    joined = series.numeric(series.values(results, cells, key))
    table = estimates(results, cells, metric).set_index("cell", drop=False)
    stacked = 0
    for number, line in enumerate(lines):
        # Over names they stand side by side, so that their intervals do not hide each other.
        aside = 0 if joined else (number - (len(lines) - 1) / 2) * min(0.15, 0.7 / len(lines))
        rows = table.loc[line.cells].assign(x=[places[cell] + aside for cell in line.cells]).sort_values("x")
        marker, label = line.marker if len(rows) <= 40 else "", line.label or alone
        look = {"linestyle": "-" if joined else "", "marker": marker, "label": label}
        high = rows["high"].where(np.isfinite(rows["high"]))
        style.bars(ax, rows["x"], rows["value"], rows["low"], high, line.colour, **look)
        _mark_gaps(ax, rows, line.colour, 1 - _STACK * stacked)
        stacked += joined and not np.isfinite(rows["value"]).all()
    if stacked:  # so that the values stay under the marks
        ax.set_ymargin(max(ax.get_ymargin(), 0.05 + 1.5 * _STACK * (stacked - 1)))
    values = table["value"]
    wide = spans_decades(values) and positive_throughout(results, metric)
    wide = wide and not metric.endswith(("share", "accuracy", "converged", "diverged"))
    if wide if log == "auto" else "y" in log and (values > 0).any():
        style.log_axis(ax, "y")
    ax.set_ylabel(estimate_label(results, cells[0], metric))
    table.insert(0, key, series.values(results, cells, key))
    table.attrs["note"] = note
    return table


def _mark_gaps(ax: Axes, rows: pd.DataFrame, colour: str, height: float) -> None:
    """What has no place on the axis is marked along its top, at this share of its height."""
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


def _two_keys(results: Results, cells: list[int], x: str | None, y: str | None) -> tuple[str, str]:
    x = x or series.main_key(results, cells, [y] if y else [])
    if y is None and not series.apart_from(results, cells, [x]):
        raise InputError("the figure heat_map needs a sweep over two keys")
    return x, y or series.main_key(results, cells, [x])


def _heat_panels(results: Results, cells: list[int], x: str | None = None, y: str | None = None) -> list[str]:
    return series.apart_from(results, cells, _two_keys(results, cells, x, y))


def _grid_of_cells(results: Results, cells: list[int]) -> bool:
    if len(series.apart_from(results, cells, [])) < 2:
        return False
    return all(
        len(series.grouped(results, cells, [key])) >= 3 for key in _two_keys(results, cells, None, None)
    )


@per_sweep
def _every_cell(results: Results, metric: str) -> pd.DataFrame:
    cells = [each.cell for each in results.manifest.cells if each.run_id]
    return estimates(results, cells, metric).set_index("cell", drop=False)


@figure(default=_grid_of_cells, panels=_heat_panels, aspect=0.8)
def heat_map(
    ax: Axes,
    results: Results,
    cells: list[int],
    *,
    metric: str | None = None,
    x: Key | None = None,
    y: Key | None = None,
) -> pd.DataFrame:
    """Where training ended, over two settings. Crosses mark the cells in which members diverged.
    The intervals are in the CSV."""
    metric, keys = metric or headline(results), _two_keys(results, cells, x, y)
    series.check_alike(results, cells, keys)
    scale = _every_cell(results, metric)  # one scale for all panels
    table, places = scale.loc[cells].copy(), []
    for key, axis in zip(keys, (ax.xaxis, ax.yaxis), strict=True):
        found = series.values(results, cells, key)
        levels = series.in_order(results, cells, [key])
        names = series.values(results, levels, key)
        places.append(np.array([names.index(value) for value in found]))
        category_ticks(axis, value_labels(names), 6 if series.numeric(names) else 20)
        axis.set_label_text(derived.axis_label(results, levels, key))
        table.insert(0, key, found)
    column, row = places
    grid = np.full((row.max() + 1, column.max() + 1), np.nan)
    grid[row, column] = table["value"]
    gone = (table["diverged"] == table["members"]).to_numpy()
    finite = scale["value"][np.isfinite(scale["value"])]
    limits = (finite.min(), finite.max()) if len(finite) else (0, 1)
    norm = (LogNorm if spans_decades(finite) and "share" not in metric else Normalize)(*limits)
    image = ax.imshow(grid, norm=norm, cmap=style.SEQUENTIAL, origin="lower", aspect="auto")
    style.colourbar(ax, image, estimate_label(results, cells[0], metric))
    if gone.any():
        ax.plot(column[gone], row[gone], "X", mfc="white", mec="black", mew=0.7, ms=5, label=ALL_DIVERGED)
    if (some := (table["diverged"] > 0).to_numpy() & ~gone).any():
        ax.plot(column[some], row[some], "X", mfc="black", mec="white", mew=0.5, ms=5, label=SOME_DIVERGED)
    return table


@figure(
    suits=lambda results, cell: (
        "accuracy_mean" in results.listing(cell).summary
        and results.listing(cell).config["init.name"] != "plane"
    ),
    needs="classes, and starts that are not a grid",
)
def failures(
    ax: Axes, results: Results, cells: list[int], *, x: Key = "init.scale", reference: Reference | None = None
) -> pd.DataFrame:
    """The share of members that end with a training example wrong, or diverge, with 95% intervals."""
    failed = {cell: member_values(results.cell_members(cell), "accuracy") != 1 for cell in cells}
    shares = [share_interval(mask, results.design(cell)) for cell, mask in failed.items()]
    configs = [results.listing(cell).config for cell in cells]
    if reference and any(c.get(key) != value for c in configs for key, value in reference.where.items()):
        reference = None
    table = intervals_along(
        ax, results, pd.DataFrame(shares, index=cells), x, "measured" if reference else ""
    )
    if reference:
        label = plain(reference.label)
        ax.plot(*zip(*reference.points, strict=True), "s", color="black", fillstyle="none", ms=6, label=label)
        table["recomputed"] = table["x"].map(dict(reference.points))
        table.attrs["note"] = reference.note
    ax.set(ylabel="share that fails", ylim=(0, 1))
    return table
