"""A cell's map as a chart whose pixels can be clicked."""

import numpy as np

from basinlab.analysis.maps import member_labels
from basinlab.measurements.kit.charts import BLACK, GREY, Chart, ChartAxis, Exploration, Pixels, needs_log
from basinlab.measurements.kit.minima import first_colour, minimum_name
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.settings import key_words
from basinlab.measurements.maps.results import BasinMap, basin_map

TITLE = "Map"


def _of_minima(results: Results, cell: int, found: BasinMap, grid: dict) -> tuple[list[Pixels], str]:
    minima, first = results.minima[results.minima["cell"] == cell], first_colour(results, cell)
    labels = {GREY: ("unsettled", GREY), BLACK: ("diverged", BLACK)} | {
        number: (f"{minimum_name(results, cell, number, verdict)} (loss {loss:.4g})", first + number)
        for number, verdict, loss in minima[["minimum", "verdict", "loss"]].itertuples(index=False)
    }
    values, offsets = np.atleast_2d(found.values), None
    caption = "The minimum that training leads to from each pixel."
    if grid["members_each"] > 1:
        own = member_labels(results.cell_members(cell), "minimum").reshape(*values.shape, -1)
        offsets = (own == values[..., None]).argmax(-1)
        caption = "The minimum that most orders of the examples lead to from each pixel."
    return [Pixels(values=values, labels=labels, opens_cards=True, offsets=offsets, **grid)], caption


def _of_values(found: BasinMap, grid: dict) -> tuple[list[Pixels], str]:
    values, name = np.atleast_2d(found.values), {"loss": "final loss"}.get(found.by, "epochs to converge")
    finite = np.isfinite(values)
    images = [Pixels(values=np.where(finite, values, np.nan), name=name, log=needs_log(values), **grid)]
    if not finite.all():
        labels = {GREY: ("did not converge", GREY), BLACK: ("diverged", BLACK)}
        failed = np.where(finite, np.nan, np.where(np.isnan(values), GREY, BLACK))
        images.append(Pixels(values=failed, labels=labels, **grid))
    median = ", as the median over the orders of the examples" * (grid["members_each"] > 1)
    return images, f"The {name} from each pixel{median}. No census covers this map, so it shows no minima."


def explore_map(results: Results, cell: int) -> Exploration:
    """Returns the map by minimum. Without a census, it is by the epochs to converge or by the final loss."""
    census = "minimum" in results.notes(cell, "maps")["labellings"]
    by = "minimum" if census else "epochs" if results.listing(cell).summary["converged"] else "loss"
    found = basin_map(results, cell, by)
    x, y, *_ = [*found.coordinates, np.zeros(1)]
    grid = {"x": x, "y": y, "members_each": results.design(cell).shape[1]}
    images, caption = _of_minima(results, cell, found, grid) if census else _of_values(found, grid)
    across, up, *_ = [*map(ChartAxis, map(key_words, found.axes), found.log), ChartAxis("", ticks=[""])]
    return Exploration([Chart(TITLE, f"{caption} Click a pixel, or drag to zoom.", across, up, (), images)])
