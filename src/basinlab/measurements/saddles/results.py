"""A stored search for saddles, as weights and paths."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from basinlab.errors import InputError
from basinlab.measurements.kit.results import Results
from basinlab.store.results import position

if TYPE_CHECKING:
    from basinlab.analysis.saddles import SaddlePath
    from basinlab.engine.landscape import Landscape


def stored_saddle(results: Results, cell: int, saddle: int) -> np.ndarray:
    """Returns the flat weights of one saddle, as `Sweep.saddle_weights` describes."""
    weights = results.arrays(cell, "saddles", "saddles")["saddles"]
    if not len(weights):
        raise InputError(f"the search found no saddle on the landscape of cell {cell}")
    return weights[position("saddle", saddle, len(weights))]


def stored_path(results: Results, cell: int, first: int, second: int, landscape: Landscape) -> SaddlePath:
    """Traces the lowest known path between two minima, as `Sweep.lowest_path` describes."""
    from basinlab.analysis.saddles import lowest_path

    weights = results.arrays(cell, "saddles", "saddles")["saddles"]
    start, _ = (results.minimum_weights(cell, minimum) for minimum in (first, second))
    return lowest_path(landscape, results.cell_table(cell, "saddles"), weights, first, second, start)
