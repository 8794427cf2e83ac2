"""The lines between trained networks, their barriers, and the clusters that they form."""

from itertools import chain
from typing import Literal

import pandas as pd
from matplotlib.axes import Axes

from basinlab.errors import InputError
from basinlab.figures.kit import series, style
from basinlab.figures.kit.along import mark_tolerances, numbered, points_along
from basinlab.figures.kit.axes import category_ticks
from basinlab.figures.kit.base import figure, having
from basinlab.figures.kit.estimates import estimates
from basinlab.figures.kit.memo import per_sweep
from basinlab.figures.kit.options import Key
from basinlab.measurements.connectivity.results import AT_CHANCE, UNPLACED, held_out_words
from basinlab.measurements.effects.columns import SHARING
from basinlab.measurements.kit.results import Results

MOST_PANELS, MOST_CLUSTERS = 4, 10
MATCHING_KEYS = ("connectivity.align", "connectivity.repair")
NEEDS = "connectivity.enabled=true"
_BARRIER_OF = {"error_barrier": "error", "held_out_barrier": "held_out_loss", "barrier": "loss"}

LineMetric = Literal["error", "train_error", "loss", "held_out_loss"]


def _matching_label(results: Results, cell: int, node: str = "connectivity") -> str:
    config = results.listing(cell).config
    align = config[f"{node}.align"]
    label = {False: "unmatched", True: "matched by every symmetry"}.get(align, f"matched by {align}")
    return label + ", with REPAIR" * config[f"{node}.repair"]


def _metric_label(results: Results, cell: int, metric: str) -> str:
    split = "training" if metric in ("loss", "train_error") else held_out_words(results.listing(cell))
    return f"{split} {metric.rpartition('_')[2]}"


def _stored_lines(results: Results, cell: int) -> dict[str, str]:
    """Returns the names of the cell's tables of lines, by their measurement."""
    listing, names = results.listing(cell), {"effects": "pair_lines", "connectivity": "lines"}
    return {node: name for node, name in names.items() if name in listing.tables.get(node, ())}


def _pair_labels(results: Results, cell: int, node: str) -> dict[str, str]:
    """Describes a measurement's pairs, by their value in the column `shared`."""
    kinds = (
        {key: f"sharing {words}" for key, words in SHARING.items()}
        if node == "effects"
        else {"": "random pairs"}
    )
    return {key: f"{words}, {_matching_label(results, cell, node)}" for key, words in kinds.items()}


@per_sweep
def _kinds_of_pair(results: Results) -> list[str]:
    """Lists the labels of all cells, so that each has one colour in every panel."""
    cells = [each.cell for each in results.manifest.cells]
    found = (
        _pair_labels(results, cell, node).values() for cell in cells for node in _stored_lines(results, cell)
    )
    return list(dict.fromkeys(chain(*found)))


def _few_cells(results: Results, cells: list[int]) -> bool:
    return len(cells) <= MOST_PANELS


@figure(
    suits=lambda results, cell: bool(_stored_lines(results, cell)),
    needs=f"{NEEDS} and two members that learnt, or population.orders of 2 or more",
    default=_few_cells,
    share="xy",
)
def interpolation(ax: Axes, results: Results, cell: int, *, metric: LineMetric | None = None) -> pd.DataFrame:
    """The error or the loss along the straight line between two members' final weights, for a few random
    pairs. A flat line means that the two are in one basin, and a hump is a barrier.

    Args:
        metric: "error" (on held-out data if there is any), "train_error", "loss" or "held_out_loss". By
            default the first of error, held-out loss and training loss that the cell has.
    """
    tables = []
    for node, name in _stored_lines(results, cell).items():
        table, labels = results.cell_table(cell, name), _pair_labels(results, cell, node)
        tables.append(table.assign(pairs=table["shared"].map(labels) if "shared" in table else labels[""]))
    table = pd.concat(tables, ignore_index=True)
    known = [name for name in ("error", "held_out_loss", "loss", "train_error") if name in table]
    if (chosen := metric or known[0]) not in known:
        raise InputError(f"metric={metric}: the lines of cell {cell} have {', '.join(known)}")
    for label, lines in table.groupby("pairs", sort=False):
        colour = style.colour(_kinds_of_pair(results).index(str(label)))
        for row, (_, line) in enumerate(lines.groupby(["first", "second"])):
            ax.plot(line["alpha"], line[chosen], color=colour, alpha=0.7, lw=0.8, label="" if row else label)
    ax.set_xlabel("position α on the line")
    ax.set_ylabel(_metric_label(results, cell, chosen))
    return table[["pairs", "first", "second", "alpha", chosen]]


@per_sweep
def _matchings(results: Results) -> list[str]:
    """Lists the ways of matching in all cells, so that each has one colour in every panel."""
    return list(dict.fromkeys(_matching_label(results, cell) for cell in matched_barriers.suited(results)))


def _along(results: Results, cells: list[int], x: str | None) -> str:
    others = [key for key in series.varying(results, cells) if key not in MATCHING_KEYS]
    return x or series.main_key(results, cells, MATCHING_KEYS if others else ())


def _other_keys(results: Results, cells: list[int], x: str | None = None) -> list[str]:
    return series.apart_from(results, cells, [_along(results, cells, x), *MATCHING_KEYS])


@figure(suits=having("connectivity"), needs=NEEDS, default=series.varying, panels=_other_keys, share="xy")
def matched_barriers(ax: Axes, results: Results, cells: list[int], *, x: Key | None = None) -> pd.DataFrame:
    """The mean barrier on the straight line between a random pair of members, with 95% intervals, for each
    way of matching their hidden units. Two members whose barrier is under the tolerance count as connected.

    Args:
        x: The config key on the x axis. By default, a numeric swept key with the most values.
    """
    key = _along(results, cells, x)
    series.check_alike(results, cells, [key, *MATCHING_KEYS])
    measures = {cell: results.notes(cell, "connectivity")["measure"] for cell in cells}
    table = pd.concat(estimates(results, [cell], f"connectivity_{measures[cell]}") for cell in cells).assign(
        matching=[_matching_label(results, cell) for cell in cells],
        tolerance=[results.listing(cell).summary["connectivity_tolerance"] for cell in cells],
    )
    lines = [
        numbered(_matchings(results).index(label), table[table["matching"] == label], label)
        for label in table["matching"].unique()
    ]
    places = table["cell"].map(points_along(ax, results, cells, key, lines))
    mark_tolerances(ax, places, table["tolerance"])
    ax.update_datalim([(places.min(), 0)])
    metrics = dict.fromkeys(_metric_label(results, cell, _BARRIER_OF[measures[cell]]) for cell in cells)
    ax.set_ylabel("barrier in the " + "\nor the ".join(metrics))
    return table


def _has_clear_clusters(results: Results, cell: int) -> bool:
    summary = results.listing(cell).summary
    return bool(summary.get("clusters_clear") and summary["lines_connected"])


def _several_clusters(results: Results, cells: list[int]) -> bool:
    shares = (results.listing(cell).summary["largest_cluster_share"] for cell in cells)
    return _few_cells(results, cells) and any(share < 1 for share in shares)


@figure(
    suits=_has_clear_clusters, needs=f"clear clusters, from {NEEDS}", default=_several_clusters, share="y"
)
def cluster_shares(ax: Axes, results: Results, cell: int) -> pd.DataFrame:
    """The share of members in each of the ten largest clusters of linearly connected members, with 95%
    intervals. Grey bars hold the other members. Clusters are numbered within each cell.
    """
    members = results.cell_table(cell, "members", "connectivity")
    largest = results.cell_table(cell, "clusters").head(MOST_CLUSTERS).astype({"cluster": str})
    table = largest[["cluster", "share", "share_low", "share_high"]]
    others = {"smaller": (members["cluster"] >= MOST_CLUSTERS).mean()} | {
        status: (members["cluster_status"] == status).mean() for status in (UNPLACED, AT_CHANCE, "diverged")
    }
    rest = [{"cluster": name, "share": share} for name, share in others.items() if share]
    colours = [style.colour(0)] * len(table) + [style.UNSETTLED] * len(rest)
    table = pd.DataFrame([*table.to_dict("records"), *rest])
    ax.bar(table.index, table["share"], color=colours)
    ax.vlines(table.index, table["share_low"], table["share_high"], color="black", linewidth=0.9)
    category_ticks(ax.xaxis, list(table["cluster"]))
    ax.set(xlabel="cluster", ylabel="share of members", ylim=(0, 1.02))
    return table
