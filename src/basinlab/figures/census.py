"""Where the census found that members settle."""

from typing import Annotated

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from pydantic import Field

from basinlab.analysis.intervals import share_interval
from basinlab.analysis.kinds import KINDS
from basinlab.analysis.unplaced import DIVERGED, UNSETTLED, Membership
from basinlab.errors import InputError
from basinlab.figures.kit import captions, series, style
from basinlab.figures.kit.axes import category_ticks, key_axis
from basinlab.figures.kit.base import figure, having
from basinlab.figures.kit.cells import numeric
from basinlab.figures.kit.minima import (
    census_members,
    landscape_minima,
    minimum_colour,
    minimum_label,
    on_one_landscape,
)
from basinlab.figures.kit.options import Key
from basinlab.figures.kit.sheets import Sheet
from basinlab.measurements.kit.minima import landscapes, minimum_id
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.settings import cell_words
from basinlab.measurements.kit.text import number as number_text

Most = Annotated[int, Field(ge=1, le=30)]
MOST_IN_LEGEND = 3  # landscapes; with more, the ticks alone name the minima
_REST = {"other minima": "#808080", "unsettled": style.UNSETTLED, "diverged": style.DIVERGED}
_MARKS = {"kink": "kink", "flat": "flat", "infinite": "∞", "saddle": "saddle"}  # under a bar, by verdict


def _commonest(minima: pd.DataFrame, most: int) -> list[int]:
    """Returns a landscape's lowest minimum and its commonest others, which all its panels show."""
    ranked = minima["share"].sort_values(ascending=False, kind="stable").index
    return sorted([*dict.fromkeys([*minima.index[:1], *ranked])][:most])


def _shares(results: Results, cells: list[int], shown: list[int]) -> pd.DataFrame:
    """Returns each cell's share of each minimum of `shown` and of each other kind of end. They add up to 1.

    The shares of minima are blank where no member was placed.
    """
    rows = []
    for cell in cells:
        _, labels, design = census_members(results, cell)
        groups = [("minimum", number, labels == number) for number in shown]
        groups.append(("other minima", -1, (labels >= 0) & ~np.isin(labels, shown)))
        for end, number, mask in groups:
            rows.append((cell, end, number, int(mask.sum()), *Membership.of(mask, labels).share(design)))
        for end, mask in (("unsettled", labels == UNSETTLED), ("diverged", labels == DIVERGED)):
            rows.append((cell, end, -1, int(mask.sum()), *share_interval(mask, design)))
    return pd.DataFrame(rows, columns=["cell", "end", "minimum", "count", "share", "low", "high"])


def _look(results: Results, cell: int, end: str, minimum: int) -> tuple[str, str]:
    if end in _REST:
        minima = all(KINDS[verdict].is_minimum for verdict in set(results.minima["verdict"]))
        return _REST[end], end if minima else end.replace("minima", "groups")
    return minimum_colour(results, cell, minimum), minimum_label(results, cell, minimum)


def _along_numbers(results: Results, cells: list[int]) -> bool:
    """Whether the sweep takes one landscape through three or more values of a number."""
    key = series.main_key(results, cells)
    levels = series.grouped(results, cells, [key])
    if len(levels) < 3 or not numeric(series.values(results, cells, key)):
        return False
    groups = series.grouped(results, cells, series.apart_from(results, cells, [key]))
    return all(on_one_landscape(results, group) for group in groups)


def _shows(results: Results, sheet: Sheet) -> str:
    title = f"The share of members that settle in each minimum{captions.for_cells(results, sheet)}."
    if (minima := sheet.table[sheet.table["end"] == "minimum"].dropna(subset="share")).empty:
        return f"{title} No member could be settled."
    top = minima.iloc[minima["share"].argmax()]
    where = f", in {cell_words(results, top['cell'])}" * (len(sheet.cells) > 1)
    name = minimum_label(results, top["cell"], top["minimum"])
    return f"{title} The largest share is {number_text(top['share'])}, for {name}{where}."


@figure(
    suits=having("census"),
    needs="a census",
    shows=_shows,
    default=lambda results, cells: not _along_numbers(results, cells),
    share="y",
)
def shares(ax: Axes, results: Results, cell: int, *, most: Most = 8) -> pd.DataFrame:
    """The share of members that settle in each minimum, with 95% intervals whose upper ends count all the
    unsettled members. Kinks, flat valleys, fits at infinity (∞) and saddles are marked as such. All are
    numbered from the lowest loss, after a letter for the landscape if there are several.

    Args:
        most: How many minima to show separately. They are the lowest one and the most common others.
    """
    minima = landscape_minima(results, results.listing(cell).landscape)
    table = _shares(results, [cell], _commonest(minima, most))
    table = table[(table["end"] == "minimum") | (table["count"] > 0)]
    table = table.merge(results.minima[["cell", "minimum", "verdict", "loss"]], "left", ["cell", "minimum"])
    verdicts = minima["verdict"]
    for place, row in enumerate(table.to_dict("records")):
        colour, label = _look(results, cell, row["end"], row["minimum"])
        named = row["minimum"] < 0 or len(landscapes(results)) <= MOST_IN_LEGEND
        ax.bar(place, row["share"], 0.7, color=colour, label=label if named else None)
    ax.vlines(range(len(table)), table["low"], table["high"], color="#444444", linewidth=0.9)
    ticks = (
        f"{minimum_id(results, cell, n)}\n{_MARKS.get(verdicts[n], '')}".strip() if n >= 0 else "–"
        for n in table["minimum"]
    )
    category_ticks(ax.xaxis, list(ticks))
    only_minima = all(KINDS[verdict].is_minimum for verdict in verdicts)
    ax.set(xlabel="minimum" if only_minima else "where the flow ends", ylabel="share of members")
    return table


@figure(
    suits=having("census"),
    needs="a census",
    default=_along_numbers,
    panels=series.all_but,
    share="xy",
    shows=_shows,
)
def shares_along(
    ax: Axes, results: Results, cells: list[int], *, x: Key | None = None, most: Most = 6
) -> pd.DataFrame:
    """The share of members that settle in each minimum as a hyperparameter changes, with 95% intervals whose
    upper ends count all the unsettled members. Minima are numbered from the lowest loss.

    Args:
        x: The config key on the x axis. By default, a numeric swept key with the most values.
        most: How many minima to show separately. They are the lowest one and the most common others.
    """
    key = x or series.main_key(results, cells)
    series.check_alike(results, cells, [key])
    if not on_one_landscape(results, cells):
        raise InputError(f"{key} changes the landscape, so minima cannot be followed along it; draw shares")
    places = key_axis(ax, results, cells, key)
    shown = _commonest(landscape_minima(results, results.listing(cells[0]).landscape), most)
    joined = numeric(series.values(results, cells, key))
    table = _shares(results, sorted(cells, key=places.__getitem__), shown)
    table = table[table.groupby(["end", "minimum"])["count"].transform("sum") > 0]
    groups = [rows for _, rows in table.groupby(["end", "minimum"], sort=False)]
    for number, rows in enumerate(groups):
        end, minimum, at = rows["end"].iloc[0], rows["minimum"].iloc[0], rows["cell"].map(places)
        colour, label = _look(results, cells[0], end, minimum)
        look = {"label": label, "marker": style.marker(minimum) if minimum >= 0 else "x"}
        if joined:
            style.band(ax, at, rows["share"], rows["low"], rows["high"], colour, **look)
        else:
            at = at + (number - (len(groups) - 1) / 2) * 0.6 / len(groups)
            style.bars(ax, at, rows["share"], rows["low"], rows["high"], colour, linestyle="", **look)
    ax.set(ylabel="share of members", ylim=(-0.02, 1.02))
    table.insert(0, key, series.values(results, list(table["cell"]), key))
    return table
