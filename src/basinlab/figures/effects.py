"""The effect of the order of the examples, compared with that of the initialization."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, to_rgb

from basinlab.analysis.maps import member_labels
from basinlab.analysis.unplaced import DIVERGED, UNSETTLED, Membership
from basinlab.errors import InputError
from basinlab.figures.kit import series, style
from basinlab.figures.kit.along import numbered, points_along
from basinlab.figures.kit.axes import category_ticks, spans_decades
from basinlab.figures.kit.base import figure, having
from basinlab.figures.kit.cells import LEARNING_RATE
from basinlab.figures.kit.estimates import estimates, member_values
from basinlab.figures.kit.labels import metric_label
from basinlab.figures.kit.minima import census_members, minimum_colour, minimum_label
from basinlab.figures.kit.options import Key
from basinlab.measurements.connectivity.results import flips_by_cluster
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.sources import source_words

MOST_INITS, MOST_ORDERS, MOST_NAMED = 200, 60, 8


def _side_by_side(
    ax: Axes, results: Results, cells: list[int], x: str | None, tables: Mapping[str, pd.DataFrame]
) -> pd.DataFrame:
    """Draws a line for each table against the setting `x`, or for a single cell a point for each table."""
    lines = [numbered(number, table, label) for number, (label, table) in enumerate(tables.items())]
    if series.varying(results, cells):
        key = x or series.main_key(results, cells)
        series.check_alike(results, cells, [key])
        points_along(ax, results, cells, key, lines)
    else:
        category_ticks(ax.xaxis, list(tables))
        ax.set_xlim(-0.5, len(tables) - 0.5)
        for place, (table, colour, *_) in enumerate(lines):
            style.bars(ax, [place] * len(table), table["value"], table["low"], table["high"], colour)
    return pd.concat(tables.values())


@figure(
    suits=having("effects"),
    needs="population.orders of 2 or more",
    default=True,
    panels=series.all_but,
    share="y",
)
def variance_shares(
    ax: Axes, results: Results, cells: list[int], *, metric: str = "loss", x: Key | None = None
) -> pd.DataFrame:
    """The shares of a final metric's variance that are due to the initialization, to the order of the
    examples and to their interaction, with 95% intervals. A negative estimate of a variance counts as 0.

    Args:
        metric: One of the metrics in `effects.columns`.
        x: The config key on the x axis. By default, a numeric swept key with the most values.
    """
    table = pd.concat(results.cell_table(cell, "variance").assign(cell=cell) for cell in cells)
    if metric not in set(table["column"]):
        raise InputError(f"metric={metric}: the variance is split for {', '.join(table['column'].unique())}")
    table = table[table["column"] == metric][["cell", "column", "source", "share", "share_low", "share_high"]]
    table = table.rename(columns={"share": "value", "share_low": "low", "share_high": "high"})
    ax.axhline(0, color=style.UNSETTLED, linewidth=0.6, zorder=0)
    ax.set_ylabel(f"share of the variance\nof {metric_label(metric)}")
    sources = {label: table[table["source"] == source] for source, label in source_words(results).items()}
    return _side_by_side(ax, results, cells, x, sources)


def _flips(results: Results, cell: int) -> bool:
    summary = results.listing(cell).summary
    return bool(np.isfinite(summary.get("order_flip_rate", np.nan)))


@figure(
    suits=_flips,
    needs="a census or clusters, with several initializations and several orders",
    default=True,
    panels=series.all_but,
    share="y",
)
def flip_rates(ax: Axes, results: Results, cells: list[int], *, x: Key | None = None) -> pd.DataFrame:
    """The probability that another initialization, or another order of the examples, leads to a different
    minimum, or without a census to a different cluster. The 95% intervals allow for the unsettled members to
    end anywhere.

    Args:
        x: The config key on the x axis. By default, a numeric swept key with the most values.
    """
    places = dict.fromkeys("cluster" if flips_by_cluster(results.listing(c)) else "minimum" for c in cells)
    ax.set(ylabel=f"probability of another {' or '.join(places)}", ylim=(-0.02, 1.02))
    flips = {f"another {source_words(results)[name]}": f"{name}_flip_rate" for name in ("init", "order")}
    return _side_by_side(ax, results, cells, x, {k: estimates(results, cells, v) for k, v in flips.items()})


def _one_cell(results: Results, cells: list[int]) -> bool:
    return len(cells) == 1


@figure(
    suits=having("effects"), needs="population.orders of 2 or more", default=_one_cell, aspect=1.1, share="xy"
)
def starts_by_orders(ax: Axes, results: Results, cell: int, *, metric: str | None = None) -> pd.DataFrame:
    """Where each initialization (a row) ends under each order of the examples (a column). A row of one colour
    does not depend on the order, and a column that stands out shows that order's own effect. The first 200
    initializations and 60 orders are shown.

    Args:
        metric: The column of `sweep.members` that gives the colour. By default, the minimum if the census
            covered every member, or else the loss.
    """
    members = results.cell_members(cell)
    whole = results.listing(cell).summary.get("census_members") == len(members)
    metric = metric or ("minimum" if whole and (members["minimum"] >= 0).any() else "loss")
    if metric == "minimum" and not whole:
        raise InputError(f"starts_by_orders by minimum needs a census of every member of cell {cell}")
    members = members[(members["init"] < MOST_INITS) & (members["order"] < MOST_ORDERS)]
    shape = members["init"].nunique(), members["order"].nunique()
    diverged = member_labels(members, "minimum" if metric == "minimum" else "status") == DIVERGED
    if metric == "minimum":
        colours = [
            to_rgb(minimum_colour(results, cell, *end)) for end in zip(members[metric], diverged, strict=True)
        ]
        ax.imshow(np.reshape(colours, (*shape, 3)), aspect="auto")
        for minimum in members["minimum"][~diverged].value_counts().index[:MOST_NAMED]:
            style.swatch(ax, minimum_colour(results, cell, minimum), minimum_label(results, cell, minimum))
    else:
        values = member_values(members, metric)
        norm = LogNorm() if spans_decades(values) else Normalize()
        style.colourbar(ax, ax.imshow(values.reshape(shape), norm=norm, aspect="auto"), metric_label(metric))
        ax.imshow(np.where(diverged, 0, np.nan).reshape(shape), cmap="gray", vmin=0, vmax=1, aspect="auto")
    if diverged.any():
        style.swatch(ax, style.DIVERGED, "diverged")
    ax.locator_params(integer=True)
    ax.set(xlabel="order", ylabel=source_words(results)["init"])
    return members[list(dict.fromkeys(["init", "order", "status", metric]))]


def _one_learning_rate(results: Results, cell: int) -> bool:
    return having("census")(results, cell) and bool(results.listing(cell).config[LEARNING_RATE])


@figure(suits=_one_learning_rate, needs="a census at one learning rate", share="y")
def poor_minima(
    ax: Axes,
    results: Results,
    cells: list[int],
    *,
    above: float = 0.01,
    equal: Literal["rate", "step"] = "rate",
) -> pd.DataFrame:
    """The share of members that settled in a poor minimum or diverged, with 95% intervals. An unsettled
    member that is still above the threshold counts only in the upper end. At equal learning rate, an epoch of
    small batches moves further than one full-batch update. At equal step per epoch, which is the learning
    rate times the updates in an epoch, both move equally far.

    Args:
        above: The loss above which a minimum counts as poor.
        equal: The x axis: "rate" for the learning rate, or "step" for the step per epoch.
    """
    tables = []
    for line in series.lines(results, cells, [LEARNING_RATE]):
        rows = []
        for cell in line.cells:
            members, labels, design = census_members(results, cell)
            config = results.listing(cell).config
            # The flow only descends, so an unsettled member that is under the threshold stays under it.
            good = (members["settled_loss"] <= above).to_numpy()
            share = Membership.of(~good & (labels != UNSETTLED), np.where(good, 0, labels)).share(design)
            lr, steps = (
                config[LEARNING_RATE],
                -(-len(results.data(cell).inputs) // config["order.batch_size"]),
            )
            rows.append((cell, lr, lr * steps, above, *share))
        table = pd.DataFrame(rows, columns=["cell", "rate", "step", "above", "share", "low", "high"])
        tables.append(table := table.sort_values(equal))
        look = {"marker": line.marker, "label": line.label}
        style.bars(ax, table[equal], table["share"], table["low"], table["high"], line.colour, **look)
    style.log_axis(ax, "x")
    ax.set_ylabel(f"share that settles above a loss of {above:g}")
    ax.set_xlabel("learning rate" if equal == "rate" else "step per epoch: learning rate × updates")
    ax.set_title("at equal learning rate" if equal == "rate" else "at equal step per epoch")
    return pd.concat(tables)
