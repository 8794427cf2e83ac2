"""A cell's census as a chart of shares, with a card for each minimum."""

import math
from collections.abc import Mapping
from typing import Any

from basinlab.analysis.kinds import KINDS
from basinlab.measurements.census.notes import has_narrow_intervals
from basinlab.measurements.census.summary import METRICS
from basinlab.measurements.kit.charts import Card, Chart, ChartAxis, Exploration, Marks
from basinlab.measurements.kit.headlines import as_percent
from basinlab.measurements.kit.minima import (
    first_colour,
    landscape_letter,
    landscape_words,
    minimum_id,
    minimum_name,
)
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import number

MOST_BARS = 30


def _card(results: Results, cell: int, row: Mapping[Any, Any], place: str) -> Card:
    facts = {
        "kind": KINDS[row["verdict"]].name,
        "members that settle here": f"{row['count']:,}, which is {as_percent(row, 'share')}",
        "training loss": number(row["loss"], 6),
    }
    for name, words in (METRICS | {"eigenvalue_max": "sharpness (top Hessian eigenvalue)"}).items():
        if not math.isnan(row.get(name, math.nan)):
            facts[words] = number(row[name], 4)
    title = minimum_name(results, cell, row["minimum"], row["verdict"]) + place
    member = int(row["representative"]) if row["representative"] >= 0 else None
    return Card(title[0].upper() + title[1:], facts, member=member)


def explore_census(results: Results, cell: int) -> Exploration:
    """Returns a card for each of a cell's minima, and a chart of the shares of the commonest."""
    minima = results.minima[results.minima["cell"] == cell]
    if has_narrow_intervals(results.listing(cell)):
        minima = minima.assign(share_low=math.nan, share_high=math.nan)
    place = f" of {landscape_words(results, cell)}" if landscape_letter(results, cell) else ""
    cards = {row["minimum"]: _card(results, cell, row, place) for row in minima.to_dict("records")}
    if (shown := minima[minima["count"] > 0].nlargest(MOST_BARS, "count").sort_values("minimum")).empty:
        return Exploration(cards=cards)
    numbers = shown["minimum"].tolist()
    bars = Marks(
        "bars",
        range(len(shown)),
        shown["share"],
        (shown["minimum"] + first_colour(results, cell)).tolist(),
        low=shown["share_low"],
        high=shown["share_high"],
        text=[
            f"{cards[row['minimum']].title}, loss {number(row['loss'], 6)}: {as_percent(row, 'share')}"
            for row in shown.to_dict("records")
        ],
        cards=numbers,
    )
    caption = "The share of members that settle in each minimum, with 95% intervals. Click a bar."
    caption += f" Only the {MOST_BARS} commonest are shown." * bool((minima["count"] > 0).sum() > MOST_BARS)
    names = ChartAxis("minimum", ticks=[minimum_id(results, cell, each) for each in numbers])
    return Exploration([Chart("Minima", caption, names, ChartAxis("share of members"), [bars])], cards)
