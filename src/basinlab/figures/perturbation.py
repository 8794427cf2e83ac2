"""How often a perturbation of the weights changes where a member ends."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from basinlab.errors import InputError
from basinlab.figures.kit import style
from basinlab.figures.kit.axes import epoch_axis
from basinlab.figures.kit.base import figure, having
from basinlab.measurements.kit.results import Results

ChangeOf = Literal["auto", "minimum", "copy", "basin", "status"]


def _perturbations(ax: Axes, results: Results, cell: int, by: ChangeOf) -> pd.DataFrame:
    table = results.cell_table(cell, "perturbations")
    label = table["by"].iloc[0] if by == "auto" else by
    if label not in set(table["by"]):
        raise InputError(f"by={by}: cell {cell} has changes of {', '.join(table['by'].unique())} alone")
    ax.set_ylabel(f"share whose {label} changes")
    return table[table["by"] == label]


@figure(suits=having("perturb"), needs="perturb.enabled=true", default=True, share="xy")
def sensitivity(ax: Axes, results: Results, cell: int, *, by: ChangeOf = "auto") -> pd.DataFrame:
    """How often a perturbation of length ε changes where a member ends, with 95% intervals that allow for the
    unsettled members. Where no member changed, a triangle marks the upper bound.

    Args:
        by: What counts as a different outcome: another "minimum", symmetric "copy", linearly connected
            "basin" or training "status". "auto" follows `perturb.by`.
    """
    table = _perturbations(ax, results, cell, by)
    for (epoch, rows), colour in zip(
        table.groupby("epoch"), style.ramp(table["epoch"].nunique()), strict=True
    ):
        seen, label = rows["changed"] > 0, f"after epoch {epoch}" if epoch else "at initialization"
        shares = (rows[name].where(seen) for name in ("share", "share_low", "share_high"))
        style.bars(ax, rows["size"], *shares, colour, label=label)  # type: ignore[call-arg]
        ax.plot(rows["size"][~seen], rows["share_high"][~seen], "v", color=colour, fillstyle="none")
    style.log_axis(ax, "xy")
    ax.set_xlabel("perturbation length ε")
    fits = results.cell_table(cell, "perturbation_exponents").dropna()
    for fit in fits[(fits["by"] == table["by"].iloc[0]) & (fits["epoch"] == 0)].itertuples():
        ax.set_title(
            f"slope at initialization {fit.exponent:.2f} [{fit.exponent_low:.2f}, {fit.exponent_high:.2f}]"
        )
    return table


@figure(
    suits=lambda results, cell: (
        "perturb" in results.listing(cell).analyses
        and len(results.listing(cell).config["perturb.epochs"]) > 1
    ),
    needs="perturb.enabled=true with several perturb.epochs",
    default=True,
    share="xy",
)
def decision(ax: Axes, results: Results, cell: int, *, by: ChangeOf = "auto") -> pd.DataFrame:
    """When the outcome is decided: how often a perturbation changes it, against the epoch of the
    perturbation.

    Args:
        by: What counts as a different outcome: another "minimum", symmetric "copy", linearly connected
            "basin" or training "status". "auto" follows `perturb.by`.
    """
    table = _perturbations(ax, results, cell, by)
    for (size, rows), colour in zip(table.groupby("size"), style.ramp(table["size"].nunique()), strict=True):
        shares = rows["share"], rows["share_low"], rows["share_high"]
        style.band(ax, rows["epoch"], *shares, colour, marker="o", label=f"ε = {size:g}")
    epoch_axis(ax, np.unique(table["epoch"]))
    ax.set(xlabel="epoch of the perturbation", ylim=(0, None))
    return table
