"""The stored effects of initialization and order."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.crossed import Crossed
from basinlab.measurements.census.results import census_levels
from basinlab.measurements.kit.results import Results


def stored_variance(results: Results, cell: int, column: str | ArrayLike) -> pd.DataFrame:
    """A column that only a census's sample has is a sample, even of a grid under every order."""
    ids, chance = results.arrays(cell, "effects"), results.notes(cell, "effects").get("chance_copies")
    crossed = Crossed(results.cell_members(cell), results.design(cell), ids, bool(chance))
    values = crossed.values(column)
    if "census" in results.listing(cell).analyses:
        sample = crossed.sample(*census_levels(results, cell))
        rows = sample.members["member"].to_numpy()
        if np.isnan(np.delete(values, rows)).all():
            return sample.variance(values[rows])
    return crossed.variance(values)
