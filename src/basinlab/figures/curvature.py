"""Sharpness along training, and the minima in which a learning rate and a batch size let training stay."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from basinlab.analysis.unplaced import Membership
from basinlab.errors import InputError
from basinlab.figures.census import Most
from basinlab.figures.kit import series, style
from basinlab.figures.kit.along import Points, points_along
from basinlab.figures.kit.axes import spans_decades
from basinlab.figures.kit.base import figure, having
from basinlab.figures.kit.cells import LEARNING_RATE
from basinlab.figures.kit.estimates import default_metric, estimate_label, estimates
from basinlab.figures.kit.minima import census_members, minimum_colour, minimum_label, on_one_landscape
from basinlab.figures.kit.options import Key, Log
from basinlab.figures.learning import curves
from basinlab.measurements.kit.results import Results

_LEFT = {"trained_share": "value", "trained_share_low": "low", "trained_share_high": "high"}


def _dashed(colour: str) -> dict[str, Any]:
    return style.THEORY | {"color": colour}


def _sharpness_limit(config: dict[str, Any]) -> float | None:
    """Returns the sharpness above which the cell's full-batch update is unstable on a quadratic."""
    name, lr = config["optimizer.name"], config[LEARNING_RATE]
    momentum = config.get("optimizer.momentum", 0.9 * (name == "momentum"))
    if name not in ("sgd", "momentum") or config["optimizer.schedule"] != "constant" or not lr:
        return None
    if momentum is None and name == "momentum":  # it is an axis of a map
        return None
    momentum = momentum or 0
    return (2 + 2 * momentum) / lr / (1 + 2 * momentum * bool(config.get("optimizer.nesterov")))


def _has_limit(results: Results, cell: int) -> bool:
    listing = results.listing(cell)
    recorded = "sharpness_mean" in listing.summary and listing.config["train.epochs"] > 0
    return recorded and _sharpness_limit(listing.config) is not None


@figure(
    suits=_has_limit,
    needs="train.metrics=[sharpness], and SGD or momentum at a constant learning rate",
    panels=series.crowded,
    share="xy",
    pools=True,
)
def edge_of_stability(ax: Axes, results: Results, cells: list[int], *, log: Log = "y") -> pd.DataFrame:
    """The members' mean sharpness during training, with its 95% interval. Each dashed line is the sharpness
    above which full-batch descent is unstable: 2 / lr, or (2 + 2β) / lr with momentum β, which Nesterov's
    divides by 1 + 2β. Smaller batches are unstable sooner.

    Args:
        log: The axes that are logarithmic: "x", "y", "xy" or "none". "auto" chooses by their ranges.
    """
    table = curves.draw(ax, results, cells, metric="sharpness", log=log)
    limits = {cell: _sharpness_limit(results.listing(cell).config) or np.nan for cell in set(table["cell"])}
    for line in series.lines(results, cells):
        for cell in limits.keys() & line.cells:
            ax.axhline(limits[cell], **_dashed(line.colour))
    ax.plot([], [], label="stability limit", **style.THEORY)
    table["limit"] = table["cell"].map(limits)
    return table


def _has_criterion(results: Results, cell: int) -> bool:
    return having("census")(results, cell) and "sgd_stability" in results.minima


def _left_by_training(results: Results, cell: int, minima: pd.Index) -> pd.DataFrame:
    """Returns a row for each of `minima`, also for those in which no member of this cell settled."""
    _, labels, design = census_members(results, cell)
    reached = results.minima[results.minima["cell"] == cell].set_index("minimum")
    table = reached[[*_LEFT, "sgd_stability"]].reindex(minima)
    nobody = Membership.of(np.zeros(len(labels), bool), labels)
    table.loc[~minima.isin(reached.index), list(_LEFT)] = list(nobody.share(design))
    return table.reset_index().assign(cell=cell)


@figure(
    suits=_has_criterion,
    needs="a census",
    default=lambda results, cells: (
        LEARNING_RATE in results.varied and results.minima["sgd_stability"].notna().any()
    ),
    panels=lambda results, cells: series.all_but(results, cells, LEARNING_RATE),
    share="xy",
)
def sgd_stability(ax: Axes, results: Results, cells: list[int], *, most: Most = 6) -> pd.DataFrame:
    """The share of members that training itself, before any settling, left in each minimum, with 95%
    intervals. A dashed line is the learning rate above which SGD is linearly unstable in the minimum of that
    colour, at this batch size. A shaded strip is the range of that learning rate along a flat valley.

    Args:
        most: How many minima to show. They are the most common ones.
    """
    series.check_alike(results, cells, [LEARNING_RATE])
    if not on_one_landscape(results, cells):
        raise InputError(
            "the landscape changes with the learning rate, so minima cannot be followed along it"
        )
    found = results.minima[results.minima["cell"].isin(cells)].groupby("minimum")
    shown = found["share"].sum().nlargest(most).index.sort_values()
    rising = series.in_order(results, cells, [LEARNING_RATE])
    table = pd.concat([_left_by_training(results, cell, shown) for cell in rising])
    limits = found.agg({"sgd_stable_lr": "median", "sgd_stable_lr_min": "min", "sgd_stable_lr_max": "max"})
    lines = []
    for minimum, (limit, lowest, highest) in zip(shown, limits.loc[shown].to_numpy(), strict=True):
        rows, colour = table[table["minimum"] == minimum], minimum_colour(results, cells[0], minimum)
        label = minimum_label(results, cells[0], minimum)
        lines.append(Points(rows.rename(columns=_LEFT), colour, style.marker(minimum), label))
        if np.isfinite(limit):
            ax.axvline(limit, **_dashed(colour))
            ax.axvspan(lowest, highest, color=colour, alpha=0.12, linewidth=0)
    points_along(ax, results, cells, LEARNING_RATE, lines)
    ax.set(ylabel="share left there by training", ylim=(-0.02, 1.02))
    table = table.join(limits, "minimum")
    table.insert(0, LEARNING_RATE, series.values(results, list(table["cell"]), LEARNING_RATE))
    if table["sgd_stable_lr"].notna().any():
        ax.plot([], [], label="stability limit", **style.THEORY)
    else:
        table.attrs["note"] = "The criterion needs plain SGD, and minima that fit every example."
    return table


@figure(panels=lambda results, cells, along=None: series.crowded_along(results, cells, along), pools=True)
def two_metrics(
    ax: Axes,
    results: Results,
    cells: list[int],
    *,
    x: str = "loss",
    y: str | None = None,
    along: Key | None = None,
) -> pd.DataFrame:
    """One final metric against another, with a point for each cell and 95% intervals on both axes. Means
    leave out the members that diverged.

    Args:
        x: A column of `sweep.cells` without its `_mean`, or a column of `sweep.members`.
        y: Likewise. By default, the validation score, or else the training loss.
        along: The config key along which a line joins the cells. By default, a numeric swept key with the
            most values.
    """
    y, key = y or default_metric(results), along or series.main_key(results, cells)
    lines, note = series.thinned(series.lines(results, cells, [key]), "lines")
    parts = []
    for line in lines:
        ordered = series.in_order(results, line.cells, [key])
        across, up = (estimates(results, ordered, metric) for metric in (x, y))
        ax.hlines(up["value"], across["low"], across["high"], color=line.colour, linewidth=0.9)
        look = {"label": line.label, "marker": line.marker}
        style.bars(ax, across["value"], up["value"], up["low"], up["high"], line.colour, **look)
        parts.append(across.merge(up, on=["cell", "members", "diverged"], suffixes=("_x", "_y")))
    table = pd.concat(parts)
    if spans_decades(table["value_x"]):
        style.log_axis(ax, "x")
    if spans_decades(table["value_y"]):
        style.log_axis(ax, "y")
    ax.set(xlabel=estimate_label(results, cells[0], x), ylabel=estimate_label(results, cells[0], y))
    table.attrs["note"] = note
    return table
