"""The loss against what it cost."""

import pandas as pd
from matplotlib.axes import Axes

from basinlab.figures.kit import series, style
from basinlab.figures.kit.base import figure, having
from basinlab.measurements.kit.results import Results

WHOLE = "#555555"


def _against(ax: Axes, results: Results, cells: list[int], cost: str) -> pd.DataFrame:
    by_batch = set(series.apart_from(results, cells, [])) <= {"order.name", "order.batch_size"}

    def draw(cell: int, line: series.Line) -> pd.DataFrame:
        curve = results.cell_table(cell, "timing")
        curve = curve.loc[curve["epoch"] > 0, ["epoch", cost, "loss", "loss_low", "loss_high"]]
        colour, label = line.colour, line.label
        if by_batch and results.listing(cell).config["order.name"] == "batch":
            colour, label = WHOLE, "full batch"  # its size differs by panel, and its look must not
        style.band(ax, curve[cost], curve["loss"], curve["loss_low"], curve["loss_high"], colour, label=label)
        return curve

    table = series.by_line(results, cells, draw)
    style.log_axis(ax, "xy" if (table["loss"] > 0).any() else "x")
    ax.set_ylabel("mean training loss")
    return table


@figure(suits=having("timing"), needs="timing.enabled=true", default=True, panels=series.crowded, share="xy")
def loss_by_examples(ax: Axes, results: Results, cells: list[int]) -> pd.DataFrame:
    """The mean training loss against the number of examples seen, from the end of the first epoch, with its
    95% interval.
    """
    ax.set_xlabel("examples seen")
    return _against(ax, results, cells, "examples_seen")


@figure(
    suits=having("timing"),
    needs="timing.enabled=true",
    default=True,
    panels=series.crowded,
    share="xy",
    timed=True,
)
def loss_by_seconds(ax: Axes, results: Results, cells: list[int]) -> pd.DataFrame:
    """The mean loss against the processor time that a member's updates took. The seconds belong to
    the machine that ran the study, and differ from run to run."""
    ax.set_xlabel("seconds")
    return _against(ax, results, cells, "seconds")
