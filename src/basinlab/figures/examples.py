"""Results by example: which ones are hard, what their outcome varies with, and the effect of recency."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from basinlab.analysis.crossed import SOURCES
from basinlab.errors import InputError
from basinlab.figures.kit import series, style
from basinlab.figures.kit.base import figure, having
from basinlab.measurements.examples import main_split
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.sources import source_words

SplitName = Literal["train", "validation", "test"]


def _ranked(results: Results, cell: int, split: str | None) -> tuple[pd.DataFrame, str, str]:
    """Returns a split's examples from the hardest to the easiest, the ranking metric and an axis label."""
    table, split = results.cell_table(cell, "examples"), split or main_split(results, cell)
    if split not in set(table["split"]):
        raise InputError(f"split={split}: cell {cell} has {', '.join(table['split'].unique())}")
    table = table[table["split"] == split].sort_values("loss", ascending=False, kind="stable")
    metric = "accuracy" if "accuracy" in table else "loss"
    if metric == "accuracy":
        table = table.sort_values(metric, kind="stable")
    words = f"{split.replace('train', 'training')} examples, hardest first (share of the set)"
    return table.assign(rank=(np.arange(len(table)) + 0.5) / len(table)), metric, words


@figure(suits=having("examples"), needs="examples.enabled=true", default=True, share="y")
def example_difficulty(
    ax: Axes, results: Results, cell: int, *, split: SplitName | None = None
) -> pd.DataFrame:
    """The share of members that classify each example correctly, or for regression its mean loss, with 95%
    intervals. The examples are sorted from the hardest to the easiest.

    Args:
        split: The set of examples. By default, the validation set, or else the test set or the training set.
    """
    table, metric, words = _ranked(results, cell, split)
    columns = [metric, f"{metric}_low", f"{metric}_high"]
    draw = style.band if len(table) > 40 else style.bars
    draw(ax, table["rank"], table[metric], table[columns[1]], table[columns[2]], style.colour(0))
    ax.set(xlabel=words, xlim=(0, 1), ylabel="mean loss")
    if metric == "accuracy":
        ax.set(ylabel="share of members that are right", ylim=(-0.02, 1.02))
    return table[["split", "example", "rank", *columns]]


def _is_crossed(results: Results, cell: int) -> bool:
    return having("examples")(results, cell) and "total_variance" in results.cell_table(cell, "examples")


@figure(
    suits=_is_crossed,
    needs="examples.enabled=true and population.orders of 2 or more",
    default=True,
    share="y",
)
def example_variance(
    ax: Axes, results: Results, cell: int, *, split: SplitName | None = None, groups: int = 20
) -> pd.DataFrame:
    """How much an example's outcome varies with the initialization, with the order and with their
    interaction. The outcome is being right (1) or wrong (0), or for regression the loss. Each point is the
    mean over a group of examples of similar difficulty. The estimates are unbiased, so one can be negative.

    Args:
        split: The set of examples. By default, the validation set, or else the test set or the training set.
        groups: The number of groups, of equal size.
    """
    table, metric, words = _ranked(results, cell, split)
    columns = ["rank", *(f"{source}_variance" for source in SOURCES)]
    means = table[columns].groupby((table["rank"] * max(groups, 1)).astype(int).to_numpy()).mean()
    ax.axhline(0, color=style.UNSETTLED, linewidth=0.6, zorder=0)
    for number, (source, label) in enumerate(source_words(results).items()):
        colour, marker = style.colour(number), style.marker(number)
        ax.plot(means["rank"], means[f"{source}_variance"], color=colour, marker=marker, label=label)
    outcome = "being right" if metric == "accuracy" else "the loss"
    ax.set(xlabel=words, xlim=(0, 1), ylabel=f"variance of {outcome}")
    return means


def _has_recency(results: Results, cell: int) -> bool:
    return "recency" in results.listing(cell).tables.get("examples", ())


def _recency_is_known(results: Results, cells: list[int]) -> bool:
    return any(np.isfinite(results.listing(cell).summary["recency_effect"]) for cell in cells)


@figure(
    suits=_has_recency,
    needs="examples.enabled=true, several batches in an epoch, and an order that ignores the weights",
    default=_recency_is_known,
    share="xy",
)
def recency(
    ax: Axes, results: Results, cells: list[int], *, metric: Literal["excess_loss", "loss"] = "excess_loss"
) -> pd.DataFrame:
    """The final loss of the training examples against their place in the last epoch, with 95% intervals. The
    excess loss compares each example with itself in the members that saw it elsewhere in that epoch.

    Args:
        metric: "excess_loss", or "loss" for the plain mean, which also reflects which examples are there.
    """

    def draw(cell: int, line: series.Line) -> pd.DataFrame:
        table = results.cell_table(cell, "recency")
        value, low, high = (table[metric + end] for end in ("", "_low", "_high"))
        style.band(ax, table["place"], value, low, high, line.colour, label=line.label)
        return table

    if metric == "excess_loss":
        ax.axhline(0, color=style.UNSETTLED, linewidth=0.6, zorder=0)
    label = "final loss" if metric == "loss" else "excess final loss"
    ax.set(xlabel="place in the last epoch", xlim=(0, 1), ylabel=f"{label} of a training example")
    return series.by_line(results, cells, draw)
