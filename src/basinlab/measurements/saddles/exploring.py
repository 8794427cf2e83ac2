"""A cell's disconnectivity graph as a chart whose leaves can be clicked."""

import numpy as np
import pandas as pd

from basinlab.measurements.kit.charts import BLACK, Card, Chart, ChartAxis, Exploration, Marks
from basinlab.measurements.kit.headlines import as_percent
from basinlab.measurements.kit.minima import first_colour, minimum_id
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import number
from basinlab.measurements.saddles.graph import graph_segments, hides_a_branch, stretched_levels

MOST_LEAVES, MOST_TICKS = 32, 16


def _stretched(segments: pd.DataFrame) -> tuple[pd.DataFrame, ChartAxis]:
    """Moves the segments to heights that leave room between all levels, and names the levels on an axis."""
    losses, heights = stretched_levels(segments)
    moved = {end: np.interp(segments[end], losses, heights, right=1.05) for end in ("y0", "y1")}
    moved["y0"] = moved["y0"].clip(max=1)  # rounding can put a join just above the top level
    moved["y1"] = np.where(segments["saddle"] >= 0, moved["y1"].clip(max=1), moved["y1"])
    shown = np.unique(np.linspace(0, len(losses) - 1, MOST_TICKS).round().astype(int))
    digits = next((n for n in range(3, 12) if len({number(v, n) for v in losses[shown]}) == len(shown)), 12)
    ticks = [number(loss, digits) for loss in losses[shown]]
    return segments.assign(**moved), ChartAxis("training loss (stretched)", False, ticks, heights[shown])


def explore_graph(results: Results, cell: int) -> Exploration:
    """Returns the graph, and for each leaf's card the barrier on its way to a lower minimum."""
    if not (count := int(results.listing(cell).summary["graph_minima"])):
        return Exploration()
    segments = graph_segments(results, cell, MOST_LEAVES)
    drawn, axis = _stretched(segments) if hides_a_branch(segments) else (segments, ChartAxis("training loss"))
    is_leaf = segments["minimum"] >= 0
    leaves, joins = segments[is_leaf].to_dict("records"), segments[~is_leaf]
    numbers = [row["minimum"] for row in leaves]
    names = [minimum_id(results, cell, each) for each in numbers]
    x, y = (drawn[[f"{xy}0", f"{xy}1"]].assign(gap=np.nan).to_numpy(float).ravel() for xy in "xy")
    marks = [
        Marks("line", x, y, BLACK, text=[""] * 3 * len(drawn)),
        Marks(
            "points",
            drawn["x0"][~is_leaf],
            drawn["y0"][~is_leaf],
            BLACK,
            text=[f"saddle {row.saddle}, loss {number(row.y0, 9)}" for row in joins.itertuples()],
            size=5,
        ),
        Marks(
            "points",
            drawn["x0"][is_leaf],
            drawn["y0"][is_leaf],
            [first_colour(results, cell) + each for each in numbers],
            text=[
                f"minimum {name}, loss {number(row['y0'], 6)}, reached by {as_percent(row, 'share')}"
                for name, row in zip(names, leaves, strict=True)
            ],
            cards=numbers,
            size=[10 + 20 * np.nan_to_num(row["share"]) ** 0.5 for row in leaves],
        ),
    ]
    caption = (
        "Each leaf is a minimum, and is larger the more members settle there. Its branch rises to the saddle "
        "at which a known path joins it to a lower minimum. Click a leaf."
    ) + f" Of {count:,} minima, the lowest and the commonest are shown." * (len(leaves) < count)
    cards = {
        row["minimum"]: Card(facts={"barrier to a lower leaf": number(row["y1"] - row["y0"], 4)})
        for row in leaves
        if row["saddle"] >= 0
    }
    graph = Chart("Disconnectivity graph", caption, ChartAxis("minimum", ticks=names), axis, marks)
    return Exploration([graph], cards)
