"""The stored effects of initialization and order."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.crossed import CrossedMembers
from basinlab.measurements.census.results import census_sample
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.sources import with_source_names


def stored_variance(results: Results, cell: int, column: str | ArrayLike) -> pd.DataFrame:
    """Splits the variance of a metric over a stored cell's members, as `Sweep.variance` describes.

    A metric that only the census's sample has is analysed as a random sample, even if the cell itself is a
    grid under every possible order.
    """
    ids, chance_copies = results.arrays(cell, "effects"), results.notes(cell, "effects").get("chance_copies")
    crossed = CrossedMembers(results.cell_members(cell), results.design(cell), ids, bool(chance_copies))
    values = crossed.values(column)
    if "census" in results.listing(cell).analyses:
        sample = crossed.sample(*census_sample(results, cell))
        rows = sample.members["member"].to_numpy()
        if np.isnan(np.delete(values, rows)).all():
            crossed, values = sample, values[rows]
    return with_source_names(crossed.variance(values), results.listing(cell).config)
