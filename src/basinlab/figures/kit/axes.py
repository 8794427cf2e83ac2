"""Axes that show config keys and names, and when one should be logarithmic."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FixedFormatter, NullLocator

from basinlab.figures.kit import derived, series, style
from basinlab.figures.kit.cells import numeric
from basinlab.figures.kit.estimates import positive_throughout
from basinlab.figures.kit.labels import sweep_labels
from basinlab.figures.kit.options import Log
from basinlab.measurements.kit.results import Results

MOST_EPOCH_TICKS = 9


class _Names(FixedFormatter):
    """Panels that share an axis share its formatter, and so learn where the others put each name."""

    names: list[str]


def spans_decades(values: Any, factor: float = 20) -> bool:
    """Returns whether these values are positive, and range widely enough for a log axis."""
    finite = np.asarray(values, float)[np.isfinite(np.asarray(values, float))]
    return bool(finite.size and finite.min() > 0 and finite.max() >= factor * finite.min())


def metric_axis(ax: Axes, results: Results, metric: str, values: pd.Series, log: Log) -> None:
    """Makes y logarithmic if `log` says so. "auto" does so for a wide range, unless it is of shares."""
    is_share = metric.endswith(("share", "accuracy", "converged", "diverged"))
    wide = not is_share and spans_decades(values) and positive_throughout(results, metric)
    if wide if log == "auto" else "y" in log and (values > 0).any():
        style.log_axis(ax, "y")


def epoch_axis(ax: Axes, epochs: np.ndarray) -> None:
    """Makes x logarithmic, but with a place for epoch 0, and puts its ticks at these sorted epochs."""
    ax.set_xscale("symlog", linthresh=epochs[epochs > 0][0], linscale=0.4)
    ticks = epochs[:: -(-len(epochs) // MOST_EPOCH_TICKS)]
    ax.set_xticks(ticks, [f"{epoch:.10g}" for epoch in ticks])
    ax.xaxis.set_minor_locator(NullLocator())


def key_axis(
    ax: Axes, results: Results, cells: Sequence[int], key: str, log: bool | None = None
) -> dict[int, float]:
    """Makes x the axis of a config key, and gives each cell's place on it. Names are spaced evenly."""
    found = series.values(results, cells, key)
    ax.set_xlabel(derived.axis_label(results, series.in_order(results, cells, [key]), key))
    if numeric(found):
        # The axis spans every cell, also those that have no value to draw.
        ax.update_datalim([(min(found), 0), (max(found), 0)], updatey=False)
        if min(found) > 0 and (spans_decades(found, 10) if log is None else log):
            style.log_axis(ax, "x")
        elif all(isinstance(value, int) for value in found):
            style.whole_ticks(ax)
        return dict(zip(cells, map(float, found), strict=True))
    texts = [sweep_labels(results, key)[cell] for cell in cells]
    earlier = ax.xaxis.get_major_formatter()
    names = list(dict.fromkeys([*(earlier.names if isinstance(earlier, _Names) else ()), *texts]))
    category_ticks(ax.xaxis, names)
    ax.set_xlim(-0.5, len(names) - 0.5)
    return {cell: float(names.index(text)) for cell, text in zip(cells, texts, strict=True)}


def category_ticks(axis: Any, names: Sequence[str], most: int = 20) -> None:
    """Puts names at the ticks 0, 1, and so on. Some are left out if there are more than `most`."""
    shown = range(0, len(names), -(-len(names) // most))
    slanted = axis.axis_name == "x" and len(shown) * max(map(len, names)) > 26
    look = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    formatter = _Names([names[place] for place in shown])
    formatter.names = list(names)
    axis.set_ticks(list(shown), formatter.seq, **look)
    axis.set_major_formatter(formatter)
