"""A linear unit's measurements beside what theory predicts."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from basinlab.figures.kit import series, style
from basinlab.figures.kit.along import metric_along
from basinlab.figures.kit.axes import spans_decades
from basinlab.figures.kit.base import DrawPanel, Plot, figure, having
from basinlab.figures.kit.cells import LEARNING_RATE
from basinlab.figures.kit.estimates import estimates
from basinlab.measurements.kit.results import Results


def _has_curve(results: Results, cell: int) -> bool:
    return having("theory")(results, cell) and "predicted" in results.cell_table(cell, "theory")


@figure(
    suits=_has_curve,
    needs="an Adaline under order=batch or order=replacement",
    default=True,
    panels=series.crowded,
    share="xy",
)
def predicted_curves(ax: Axes, results: Results, cells: list[int]) -> pd.DataFrame:
    """The mean training loss with its 95% interval, until a member diverges. The dashed line is the
    prediction. It is exact for full-batch gradient descent, and for LMS it assumes independent Gaussian
    inputs.
    """

    def draw(cell: int, line: series.Line) -> pd.DataFrame:
        curve = results.cell_table(cell, "theory")
        shown = curve[curve["loss"].notna()]
        epoch, mean, low, high = (shown[name] for name in ("epoch", "loss", "loss_low", "loss_high"))
        style.band(ax, epoch, mean, low, high, line.colour, label=line.label or "measured")
        ax.plot(epoch, shown["predicted"], label="theory", **style.THEORY)
        return curve

    table = series.by_line(results, cells, draw)
    if spans_decades(table["loss"]):
        style.log_axis(ax, "y")
    ax.set(xlabel="epoch", ylabel="mean training loss")
    return table


def _against_learning_rate(ax: Axes, results: Results, cells: list[int], metric: str) -> pd.DataFrame:
    """Draws a metric, its prediction, and the predicted log-log slope at the lowest learning rates."""
    table = metric_along(ax, results, cells, metric, LEARNING_RATE, "xy", "measured")
    table["theory"] = estimates(results, list(table["cell"]), f"{metric}_theory").set_index("cell")["value"]
    for line in series.lines(results, list(table["cell"]), [LEARNING_RATE]):
        rows = table.loc[line.cells].sort_values(LEARNING_RATE).drop_duplicates(LEARNING_RATE)
        rows = rows[np.isfinite(rows["theory"]) & (rows["theory"] > 0)]
        if len(rows):
            ax.plot(rows[LEARNING_RATE], rows["theory"], label="theory", marker="_", zorder=3, **style.THEORY)
        if len(rows) > 1:
            lr, error = rows[LEARNING_RATE].to_numpy(), rows["theory"].to_numpy()
            slope = np.log(error[1] / error[0]) / np.log(lr[1] / lr[0])
            table.loc[line.cells, "slope"] = slope
            place = {"xytext": (-4, 0), "textcoords": "offset points", "ha": "right", "va": "center"}
            ax.annotate(f"{slope:.1f}", (lr[0], error[0]), color=line.colour, **place)  # type: ignore[arg-type]
    ax.set_xmargin(0.12)
    return table


def _with_theory(metric: str, needs: str, aspect: float) -> Callable[[DrawPanel], Plot]:
    """Declares a figure against the learning rate, for the cells that have a prediction of this metric."""
    return figure(
        suits=lambda results, cell: f"{metric}_theory" in results.listing(cell).summary,
        needs=needs,
        default=lambda results, cells: LEARNING_RATE in series.varying(results, cells),
        panels=lambda results, cells: series.crowded(results, cells, [LEARNING_RATE]),
        share="xy",
        aspect=aspect,
    )


@_with_theory("excess_error", "an Adaline under order=replacement", aspect=0.75)
def excess_error(ax: Axes, results: Results, cells: list[int]) -> pd.DataFrame:
    """How far the final loss of LMS lies above the optimal loss, as a multiple of it, with 95% intervals. The
    dashed line is the stationary value for Gaussian inputs, labelled with its slope at the lowest learning
    rates.
    """
    return _against_learning_rate(ax, results, cells, "excess_error")


@_with_theory("squared_distance", "plain gradient descent on one linear weight", aspect=0.9)
def stationary_error(ax: Axes, results: Results, cells: list[int]) -> pd.DataFrame:
    """The mean squared distance to the optimum after the last epoch, with 95% intervals. The dashed line is
    the exact stationary value, labelled with its slope at the lowest learning rates.
    """
    table = _against_learning_rate(ax, results, cells, "squared_distance")
    ax.set_ylabel("squared distance to the optimum")
    return table
