"""Learning curves, and the distribution of a final metric over the members."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from basinlab.analysis.intervals import Interval, share_interval
from basinlab.analysis.summary import metric_mean
from basinlab.errors import InputError
from basinlab.figures.kit import captions, series, style
from basinlab.figures.kit.axes import metric_axis, spans_decades
from basinlab.figures.kit.base import figure
from basinlab.figures.kit.estimates import member_values
from basinlab.figures.kit.labels import metric_label
from basinlab.figures.kit.options import Log
from basinlab.figures.kit.pooling import merged_cells, over_splits
from basinlab.figures.kit.sheets import Sheet
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import metric_words
from basinlab.store import records


def _curve(results: Results, cell: int, metric: str) -> pd.DataFrame:
    def means(cell: int) -> list[Interval]:
        files, design = results.files(cell), results.design(cell)
        arrays = files.arrays(records.CURVES)
        if metric not in (names := [name for name in arrays if name != "epoch"]):
            raise InputError(f"metric={metric}: cell {cell} has curves of {', '.join(names)}")
        values = np.ascontiguousarray(arrays[metric].T, dtype=float)
        diverged = np.zeros(values.shape[1], bool)
        if results.listing(cell).summary["diverged"]:
            diverged = (files.table(records.MEMBERS)["status"] == "diverged").to_numpy()
        return [metric_mean(row, diverged, design, metric) for row in values]

    summary, epochs = results.listing(cell).summary, results.files(cell).arrays(records.CURVES, "epoch")
    table = pd.DataFrame({"cell": cell, "metric": metric} | epochs).join(
        over_splits(results, cell, metric, means)
    )
    return table.assign(members=summary["members"], diverged=summary["diverged"])


def _remarks(ax: Axes, remarks: list[tuple[str, str]]) -> None:
    """Writes remarks in the lower left corner, each after a square of its line's colour."""
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.5}
    look: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "fontsize": 6.5}
    for row, (text, colour) in enumerate(remarks):
        ax.annotate("■", (0, 0), (3, 3 + 8 * row), color=colour, **look)
        ax.annotate(text, (0, 0), (11, 3 + 8 * row), bbox=box, **look)


def _trained(results: Results, cell: int) -> bool:
    return results.listing(cell).config["train.epochs"] > 0


@figure(
    suits=_trained, needs="an epoch of training", default=True, panels=series.crowded, share="xy", pools=True
)
def curves(
    ax: Axes, results: Results, cells: list[int], *, metric: str = "loss", log: Log = "auto"
) -> pd.DataFrame:
    """The mean of a metric over the members during training, with its 95% interval. Members that diverged are
    left out of the whole curve, and are counted in the corner.

    Args:
        metric: A column of `sweep.curves`.
        log: The axes that are logarithmic: "x", "y", "xy" or "none". "auto" chooses by their ranges.
    """
    longest = max(results.listing(cell).config["train.epochs"] for cell in cells)
    evenly = all(results.listing(cell).config.get("train.record_every") for cell in cells)
    log_x = longest > 32 and not evenly if log == "auto" else "x" in log
    remarks = []

    def draw(cell: int, line: series.Line) -> pd.DataFrame:
        curve, summary = _curve(results, cell, metric), results.listing(cell).summary
        curve = curve[curve["epoch"] > 0] if log_x else curve
        epoch, mean, low, high = (curve[name].to_numpy() for name in ("epoch", "value", "low", "high"))
        style.band(ax, epoch, mean, low, high, line.colour, label=line.label)
        if summary["diverged"]:
            remarks.append((f"{summary['diverged']:,}/{summary['members']:,} diverged", line.colour))
        return curve

    table = series.by_line(results, cells, draw)
    if log_x:
        style.log_axis(ax, "x")
    elif table["epoch"].dtype.kind == "i":
        style.whole_ticks(ax)
    metric_axis(ax, results, metric, table["value"], log)
    if table["value"].isna().all():
        ax.set_xlim(table["epoch"].min(), longest)
    _remarks(ax, remarks)
    ax.set(xlabel="epoch", ylabel=f"mean {metric_label(metric)}")
    return table


def _few_populations(results: Results, cells: list[int]) -> bool:
    summaries = [results.listing(cell).summary for cell in cells]
    several = any(s["members"] - s["diverged"] > 1 for s in summaries)
    return len(cells) <= 6 and several and not any("minima_found" in s for s in summaries)


def _spread_shows(results: Results, sheet: Sheet) -> str:
    name = metric_words(sheet.table["metric"].iloc[0]) if len(sheet.table) else "metric"
    title = f"How the final {name} is spread over the members{captions.for_cells(results, sheet)}."
    halves = sheet.table[sheet.table["share"] >= 0.5].groupby("cell").head(1)
    return f"{title} {captions.extremes(results, halves, 'value', 'The median')}".strip()


@figure(default=_few_populations, panels=series.crowded, share="xy", pools=True, shows=_spread_shows)
def spread(ax: Axes, results: Results, cells: list[int], *, metric: str = "loss") -> pd.DataFrame:
    """The share of members whose final metric is at most each value, with its 95% interval. A step marks a
    value that many members reached. If a line stops short of 1, the other members diverged.

    Args:
        metric: A column of `sweep.members`.
    """

    def draw(cell: int, line: series.Line) -> pd.DataFrame:
        values = {
            each: member_values(results.cell_members(each), metric) for each in merged_cells(results, cell)
        }
        levels = np.concatenate([each[np.isfinite(each)] for each in values.values()])
        if levels.size:
            levels = np.unique(np.quantile(levels, np.linspace(0, 1, 101), method="lower"))

        def below(cell: int) -> list[Interval]:
            design = results.design(cell)
            return [share_interval(values[cell] <= level, design) for level in levels]

        shares = over_splits(results, cell, f"{metric}_share", below).to_numpy()
        share, low, high = np.vstack([0 * shares[:1], shares]).T
        style.steps(ax, np.r_[levels[:1], levels], share, low, high, line.colour, label=line.label)
        columns = dict(zip(("share", "low", "high"), shares.T, strict=True))
        return pd.DataFrame({"cell": cell, "metric": metric, "value": levels} | columns)

    table = series.by_line(results, cells, draw)
    if spans_decades(table["value"]):
        style.log_axis(ax, "x")
    ax.set(xlabel=f"final {metric_label(metric)}", ylabel="cumulative share", ylim=(0, 1.02))
    return table
