"""How long members stay in a basin."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from basinlab.figures.kit import series, style
from basinlab.figures.kit.along import metric_along
from basinlab.figures.kit.base import figure, having
from basinlab.figures.kit.options import Key
from basinlab.measurements.kit.results import Results


@figure(suits=having("escape"), needs="escape times", default=True, panels=series.crowded, share="xy")
def survival(ax: Axes, results: Results, cells: list[int]) -> pd.DataFrame:
    """The Kaplan–Meier estimate of the probability that a member has not escaped yet, with its pointwise 95%
    band. The dashed line is Orr and Leen's recursion, which holds for one weight and independently drawn
    examples.
    """

    def draw(cell: int, line: series.Line) -> pd.DataFrame:
        curve = results.cell_table(cell, "escape")
        # The curve is 1 until the first escape, and a log axis has no place for update 0.
        updates = np.r_[1, curve["updates"].clip(lower=1)]
        share, low, high = (np.r_[1, curve[f"survival{end}"]] for end in ("", "_low", "_high"))
        style.steps(ax, updates, share, low, high, line.colour, label=line.label)
        if "predicted" in curve:
            predicted = np.r_[1, curve["predicted"]]
            ax.step(updates, predicted, where="post", label="survival recursion", **style.THEORY)
        return curve

    table = series.by_line(results, cells, draw)
    style.log_axis(ax, "x")
    ax.set(xlabel="updates", ylabel="probability of not having escaped", ylim=(0, 1.02))
    return table


@figure(
    suits=having("escape"),
    needs="escape times",
    default=series.varying,
    panels=series.crowded_along,
    share="xy",
)
def escape_medians(ax: Axes, results: Results, cells: list[int], *, x: Key | None = None) -> pd.DataFrame:
    """The median time to escape, with its 95% interval. If over half the members never escaped, there is no
    median, and a triangle marks the top of the axis.

    Args:
        x: The config key on the x axis. By default, a numeric swept key with the most values.
    """
    return metric_along(ax, results, cells, "escape_median", x)
