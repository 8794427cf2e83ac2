"""When in training the order of the examples matters."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from basinlab.figures.kit import series
from basinlab.figures.kit.along import mark_tolerances, metric_along
from basinlab.figures.kit.axes import epoch_axis, spans_decades
from basinlab.figures.kit.base import figure
from basinlab.measurements.forks import FORK, measure_words
from basinlab.measurements.kit.results import Results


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
    mark_tolerances(ax, table[FORK], table["fork_tolerance"])
    if len(stable := table[table[FORK] == table["stable_fork_epoch"]]):
        ring = {"color": "black", "fillstyle": "none", "ms": 8, "mew": 0.7, "label": "stable from here"}
        ax.plot(stable[FORK], stable["value"], "o", **ring)  # type: ignore[arg-type]
    epochs = np.unique(table[FORK])
    if spans_decades(later := epochs[epochs > 0], 10) and np.ptp(np.diff(epochs)) > later[0]:
        epoch_axis(ax, epochs)
    ax.set_ylabel(f"{measure_words(results, cells)} between copies")
    return table
