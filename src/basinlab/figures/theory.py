"""A linear unit's measurements beside what theory predicts."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from basinlab.figures.kit import series, style
from basinlab.figures.kit.axes import spans_decades
from basinlab.figures.kit.base import Draw, Plot, figure, having
from basinlab.figures.kit.estimates import estimates
from basinlab.figures.outcomes import along_key
from basinlab.measurements.kit.results import Results

RATE = "optimizer.lr"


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
    """The mean loss with its 95% interval, until a member diverges. Dashes are the prediction: exact for
    batch descent, and for LMS that of independent Gaussian inputs."""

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


def _against_rate(ax: Axes, results: Results, cells: list[int], metric: str) -> pd.DataFrame:
    """With each line's predicted log-log slope, from its lowest rate to the next."""
    table = along_key(ax, results, cells, metric, RATE, "xy", "measured")
    table["theory"] = estimates(results, list(table["cell"]), f"{metric}_theory").set_index("cell")["value"]
    for line in series.lines(results, list(table["cell"]), [RATE]):
        rows = table.loc[line.cells].sort_values(RATE).drop_duplicates(RATE)
        rows = rows[np.isfinite(rows["theory"]) & (rows["theory"] > 0)]
        if len(rows):
            ax.plot(rows[RATE], rows["theory"], label="theory", marker="_", zorder=3, **style.THEORY)
        if len(rows) > 1:
            rate, error = rows[RATE].to_numpy(), rows["theory"].to_numpy()
            slope = np.log(error[1] / error[0]) / np.log(rate[1] / rate[0])
            table.loc[line.cells, "slope"] = slope
            place = {"xytext": (-4, 0), "textcoords": "offset points", "ha": "right", "va": "center"}
            ax.annotate(f"{slope:.1f}", (rate[0], error[0]), color=line.colour, **place)  # type: ignore[arg-type]
    ax.set_xmargin(0.12)
    return table


def _with_theory(metric: str, needs: str, aspect: float) -> Callable[[Draw], Plot]:
    """Declares a figure against the rate, of the cells that have a prediction of this metric."""
    return figure(
        suits=lambda results, cell: f"{metric}_theory" in results.listing(cell).summary,
        needs=needs,
        default=lambda results, cells: RATE in series.varying(results, cells),
        panels=lambda results, cells: series.crowded(results, cells, [RATE]),
        share="xy",
        aspect=aspect,
    )


@_with_theory("excess_error", "an Adaline under order=replacement", aspect=0.75)
def excess_error(ax: Axes, results: Results, cells: list[int]) -> pd.DataFrame:
    """LMS's final loss above the optimum's, as a multiple of it, with 95% intervals. Dashes are the
    stationary value for Gaussian inputs, and a number is their slope at the lowest rates."""
    return _against_rate(ax, results, cells, "excess_error")


@_with_theory("squared_distance", "plain descent of one linear weight", aspect=0.9)
def stationary_error(ax: Axes, results: Results, cells: list[int]) -> pd.DataFrame:
    """The mean squared distance to the optimum at the last epoch's end, with 95% intervals. Dashes are the
    exact stationary value, and a number is their slope at the lowest rates."""
    table = _against_rate(ax, results, cells, "squared_distance")
    ax.set_ylabel("squared distance to the optimum")
    return table
