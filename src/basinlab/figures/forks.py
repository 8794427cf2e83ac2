"""When in training the order of the examples matters."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from basinlab.figures.kit import series
from basinlab.figures.kit.along import metric_along
from basinlab.figures.kit.axes import spans_decades
from basinlab.figures.kit.base import figure
from basinlab.measurements.forks import FORK, measure_words
from basinlab.measurements.kit.results import Results

MOST_TICKS = 9


def _has_barrier(results: Results, cell: int) -> bool:
    listing = results.listing(cell)
    return "fork_barrier" in listing.summary and listing.config[FORK] is not None


@figure(
    suits=_has_barrier,
    needs="order.fork_epoch, and the barriers that effects measures",
    default=lambda results, cells: FORK in series.varying(results, cells),
    panels=lambda results, cells: series.crowded(results, cells, [FORK]),
    share="xy",
)
def fork_barriers(ax: Axes, results: Results, cells: list[int]) -> pd.DataFrame:
    """The barrier between two copies of a network against the epoch at which their orders of the examples
    fork, with 95% intervals. A ring marks the first fork from which the upper bound stays under the
    tolerance.
    """
    table = metric_along(ax, results, cells, "fork_barrier", FORK, "none")
    for name in ("fork_tolerance", "stable_fork_epoch"):
        table[name] = [results.listing(cell).summary.get(name, np.nan) for cell in table["cell"]]
    look: dict[str, Any] = {"color": "black", "linewidth": 0.7, "label": "tolerance", "zorder": 0}
    if table["fork_tolerance"].nunique() == 1:
        ax.axhline(table["fork_tolerance"].iloc[0], linestyle="--", **look)
    else:
        ax.plot(table[FORK], table["fork_tolerance"], "_", **look)
    if len(stable := table[table[FORK] == table["stable_fork_epoch"]]):
        ring: dict[str, Any] = {
            "color": "black",
            "fillstyle": "none",
            "ms": 8,
            "mew": 0.7,
            "label": "stable from here",
        }
        ax.plot(stable[FORK], stable["value"], "o", **ring)
    epochs = np.unique(table[FORK])
    if spans_decades(later := epochs[epochs > 0], 10) and np.ptp(np.diff(epochs)) > later[0]:
        ax.set_xscale("symlog", linthresh=later[0], linscale=0.4)  # logarithmic, but with a place for 0
        ticks = epochs[:: -(-len(epochs) // MOST_TICKS)]
        ax.set_xticks(ticks, [f"{epoch:g}" for epoch in ticks])
        ax.xaxis.set_minor_locator(NullLocator())
    ax.set_ylabel(f"{measure_words(results, cells)} between copies")
    return table
