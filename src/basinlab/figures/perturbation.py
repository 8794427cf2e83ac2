"""How much the end depends on the start: numbers of maps, nudges and failures."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from basinlab.analysis.intervals import share_interval
from basinlab.errors import InputError
from basinlab.figures.kit import series, style
from basinlab.figures.kit.axes import key_axis, spans_decades
from basinlab.figures.kit.base import figure, having
from basinlab.figures.kit.estimates import member_values
from basinlab.figures.kit.labels import metric_label, value_text
from basinlab.figures.kit.options import Key
from basinlab.store.results import Results

By = Literal["auto", "minimum", "copy", "status"]

# The shares of 250 runs a range that failed in an independent recomputation, at the settings below.
# There, a run failed if it never had all four outputs on the right side of 0.5.
RECOMPUTED = {0.5: 0.06, 2.0: 0.29, 4.0: 0.47, 10.0: 0.76}
_RECOMPUTED_AT = {
    "data.name": "xor",
    "model.hidden": [2],
    "model.activation": "logistic",
    "model.output": "logistic",
    "model.bias": True,
    "loss.name": "mse",
    "loss.l2": 0,
    "optimizer.name": "sgd",
    "optimizer.lr": 4,
    "order.name": "batch",
    "init.name": "uniform",
    "train.epochs": 50_000,
}


def _along(ax: Axes, results: Results, table: pd.DataFrame, key: str, alone: str = "") -> pd.DataFrame:
    """Draws `value`, `low` and `high` against a key. `table` has a row for each cell, which is its index."""
    cells = list(table.index)
    found = series.values(results, cells, key)
    numeric = series.numeric(found)
    places = pd.Series(key_axis(ax, results, cells, key, numeric and spans_decades(found, 8)))
    for line in series.lines(results, cells, [key]):
        at = places[line.cells].sort_values()
        rows = table.loc[at.index]
        look = {"marker": line.marker, "label": line.label or alone, "linestyle": "-" if numeric else ""}
        style.bars(ax, at, rows["value"], rows["low"], rows["high"], line.colour, **look)
    return (
        table.assign(x=found if numeric else list(map(value_text, found))).rename_axis("cell").reset_index()
    )


def _numeric_keys(results: Results, cells: list[int]) -> list[str]:
    return [
        key for key in series.varying(results, cells) if series.numeric(series.values(results, cells, key))
    ]


@figure(
    suits=having("maps"),
    needs="init=plane",
    default=lambda results, cells: (
        bool(_numeric_keys(results, cells))
        and all("basin_entropy" in results.listing(cell).summary for cell in cells)
    ),
)
def map_numbers(
    ax: Axes,
    results: Results,
    cells: list[int],
    *,
    number: Literal["basin_entropy", "boundary_entropy", "uncertainty_exponent"] = "basin_entropy",
    by: By = "auto",
    x: Key | None = None,
) -> pd.DataFrame:
    """A number of each map along a setting. Under several orders it is their mean, with a 95% interval.
    The interval also spans every value that the unsettled pixels leave possible."""
    rows = results.cells.iloc[cells]
    census = all("basin_entropy" in results.listing(cell).summary for cell in cells)
    by = ("minimum" if census else "status") if by == "auto" else by
    if by != "status" and not census:
        raise InputError(f"map_numbers by {by} needs a census of every pixel of every map")
    name = f"{by}_{number}".removeprefix("minimum_")
    table = rows[[name, f"{name}_low", f"{name}_high"]].set_axis(["value", "low", "high"], axis=1)
    key = x or [*_numeric_keys(results, cells), *series.varying(results, cells), "init.name"][0]
    table = _along(ax, results, table, key)
    ax.set_ylabel(f"{metric_label(number)}, by {by}")
    if number == "boundary_entropy":
        ax.axhline(np.log(2), label="ln 2: above it, the boundary is fractal", **style.THEORY)
    elif number == "uncertainty_exponent":
        ax.axhline(1, label="a smooth boundary", **style.THEORY)
    ax.set_ylim(bottom=min(0, ax.get_ylim()[0]))
    return table.assign(number=name)


@figure(
    suits=lambda results, cell: (
        "accuracy_mean" in results.listing(cell).summary
        and results.listing(cell).config["init.name"] != "plane"
    ),
    needs="classes, and starts that are not a grid",
)
def failures(ax: Axes, results: Results, cells: list[int], *, x: Key = "init.scale") -> pd.DataFrame:
    """The share of members that end with a training example wrong, or diverge, with 95% intervals. Any
    hollow squares are from a separate implementation at the same settings, in which a run failed only if it
    was never right on all four examples."""
    failed = {cell: member_values(results.cell_members(cell), "accuracy") != 1 for cell in cells}
    shares = [share_interval(mask, results.design(cell)) for cell, mask in failed.items()]
    configs = [results.listing(cell).config for cell in cells]
    recomputed = x == "init.scale" and all(c[key] == v for c in configs for key, v in _RECOMPUTED_AT.items())
    table = _along(ax, results, pd.DataFrame(shares, index=cells), x, "measured" if recomputed else "")
    if recomputed:
        label = "separate implementation, 250 runs"
        ax.plot(
            [*RECOMPUTED], [*RECOMPUTED.values()], "s", color="black", fillstyle="none", ms=6, label=label
        )
        table["recomputed"] = table["x"].map(RECOMPUTED)
    ax.set(ylabel="share that fails", ylim=(0, 1))
    return table


def _nudges(ax: Axes, results: Results, cell: int, by: By) -> pd.DataFrame:
    table = results.cell_table(cell, "perturbations")
    label = table["by"].iloc[0] if by == "auto" else by
    if label not in set(table["by"]):
        raise InputError(f"cell {cell} was perturbed by status alone, so it has no changes of {label}")
    ax.set_ylabel(f"share whose {label} changes")
    return table[table["by"] == label]


@figure(suits=having("perturb"), needs="perturb.enabled=true", default=True, share="xy")
def sensitivity(ax: Axes, results: Results, cell: int, *, by: By = "auto") -> pd.DataFrame:
    """How often a nudge of length ε changes where a member ends, with 95% intervals that allow for the
    unsettled ends. Where none changed, a triangle marks the upper bound."""
    table = _nudges(ax, results, cell, by)
    for (epoch, rows), colour in zip(
        table.groupby("epoch"), style.ramp(table["epoch"].nunique()), strict=True
    ):
        seen, label = rows["changed"] > 0, f"after epoch {epoch}" if epoch else "at the start"
        shares = (rows[name].where(seen) for name in ("share", "share_low", "share_high"))
        style.bars(ax, rows["size"], *shares, colour, label=label)  # type: ignore[call-arg]
        ax.plot(rows["size"][~seen], rows["share_high"][~seen], "v", color=colour, fillstyle="none")
    style.log_axis(ax, "xy")
    ax.set_xlabel("length ε of the nudge")
    fits = results.cell_table(cell, "perturbation_exponents").dropna()
    for fit in fits[(fits["by"] == table["by"].iloc[0]) & (fits["epoch"] == 0)].itertuples():
        ax.set_title(
            f"slope at the start {fit.exponent:.2f} [{fit.exponent_low:.2f}, {fit.exponent_high:.2f}]"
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
def decision(ax: Axes, results: Results, cell: int, *, by: By = "auto") -> pd.DataFrame:
    """When the outcome is decided: how often a nudge changes it, against the epoch of the nudge."""
    table = _nudges(ax, results, cell, by)
    for (size, rows), colour in zip(table.groupby("size"), style.ramp(table["size"].nunique()), strict=True):
        shares = rows["share"], rows["share_low"], rows["share_high"]
        style.band(ax, rows["epoch"], *shares, colour, marker="o", label=f"ε = {size:g}")
    epochs = np.unique(table["epoch"])
    ax.set_xscale("symlog", linthresh=epochs[epochs > 0][0], linscale=0.5)
    ticks = epochs[:: -(-len(epochs) // 8)]
    ax.set_xticks(ticks, map(str, ticks))
    ax.set(xlabel="epoch of the nudge", ylim=(0, None))
    return table
