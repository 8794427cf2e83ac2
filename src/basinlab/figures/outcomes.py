"""How the end of training depends on what a sweep varied."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from basinlab.analysis.intervals import Interval, share_interval
from basinlab.errors import InputError
from basinlab.figures.kit import derived, series, style
from basinlab.figures.kit.along import ALL_DIVERGED, SOME_DIVERGED, intervals_along, metric_along
from basinlab.figures.kit.axes import category_ticks, spans_decades
from basinlab.figures.kit.base import figure
from basinlab.figures.kit.cells import numeric, trained_cells
from basinlab.figures.kit.estimates import default_metric, estimate_label, estimates, member_values
from basinlab.figures.kit.labels import plain, value_labels
from basinlab.figures.kit.memo import per_sweep
from basinlab.figures.kit.options import Key, Log, Reference
from basinlab.figures.kit.pooling import over_splits
from basinlab.measurements.kit.results import Results


@figure(default=series.varying, panels=series.crowded_along, share="xy", pools=True)
def outcome(
    ax: Axes,
    results: Results,
    cells: list[int],
    *,
    metric: str | None = None,
    x: Key | None = None,
    log: Log = "auto",
) -> pd.DataFrame:
    """A final metric against a setting, with 95% intervals. A mean leaves out the members that diverged, and
    a cross marks the cells that had any.

    Args:
        metric: A column of `sweep.cells` without its `_mean`, or a column of `sweep.members`. By default, the
            validation score, or else the training loss.
        x: The config key on the x axis. By default, a numeric swept key with the most values.
        log: The axes that are logarithmic: "x", "y", "xy" or "none". "auto" chooses by their ranges.
    """
    return metric_along(ax, results, cells, metric or default_metric(results), x, log)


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
    return estimates(results, trained_cells(results), metric).set_index("cell", drop=False)


@figure(default=_grid_of_cells, panels=_heat_panels, aspect=0.8, pools=True)
def heat_map(
    ax: Axes,
    results: Results,
    cells: list[int],
    *,
    metric: str | None = None,
    x: Key | None = None,
    y: Key | None = None,
) -> pd.DataFrame:
    """A final metric over two settings. Crosses mark the cells in which members diverged. The intervals are
    in the CSV file.

    Args:
        metric: A column of `sweep.cells` without its `_mean`, or a column of `sweep.members`. By default, the
            validation score, or else the training loss.
        x: The config key on the x axis. By default, a numeric swept key with the most values.
        y: The config key on the y axis, which is chosen in the same way among the other keys.
    """
    metric, keys = metric or default_metric(results), _two_keys(results, cells, x, y)
    series.check_alike(results, cells, keys)
    scale = _every_cell(results, metric)  # one scale for all panels
    table, places = scale.loc[cells].copy(), []
    for key, axis in zip(keys, (ax.xaxis, ax.yaxis), strict=True):
        found = series.values(results, cells, key)
        levels = series.in_order(results, cells, [key])
        names = series.values(results, levels, key)
        places.append(np.array([names.index(value) for value in found]))
        category_ticks(axis, value_labels(names), 6 if numeric(names) else 20)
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
    needs="classes, and initializations that are not a grid",
    pools=True,
)
def failures(
    ax: Axes, results: Results, cells: list[int], *, x: Key = "init.scale", reference: Reference | None = None
) -> pd.DataFrame:
    """The share of members that diverge, or end with a training example misclassified, with 95% intervals.

    Args:
        x: The config key on the x axis.
        reference: Results from elsewhere to draw beside these, with the fields of `Reference`.
    """

    def failed(cell: int) -> list[Interval]:
        mask = member_values(results.cell_members(cell), "accuracy") != 1
        return [share_interval(mask, results.design(cell))]

    shares = pd.concat([over_splits(results, cell, "failure_share", failed) for cell in cells])
    configs = [results.listing(cell).config for cell in cells]
    if reference and any(c.get(key) != value for c in configs for key, value in reference.where.items()):
        reference = None
    shares.insert(0, "cell", cells)
    table = intervals_along(ax, results, shares, x, "measured" if reference else "")
    if reference:
        label = plain(reference.label)
        ax.plot(*zip(*reference.points, strict=True), "s", color="black", fillstyle="none", ms=6, label=label)
        table["recomputed"] = table["x"].map(dict(reference.points))
        table.attrs["note"] = reference.note
    ax.set(ylabel="share of members that fail", ylim=(0, 1))
    return table
