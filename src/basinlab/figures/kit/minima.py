"""A landscape's minima, with their colours and their entries in a legend."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from basinlab.analysis.intervals import Design
from basinlab.analysis.unplaced import census_labels
from basinlab.figures.kit import palette
from basinlab.figures.kit.memo import per_sweep
from basinlab.measurements.kit.minima import first_colour, minimum_name
from basinlab.measurements.kit.results import Results

_first_colour = per_sweep(first_colour)


def on_one_landscape(results: Results, cells: Sequence[int]) -> bool:
    """Returns whether a minimum's number means the same minimum in all these cells."""
    return len({results.listing(cell).landscape for cell in cells}) == 1


@per_sweep
def landscape_minima(results: Results, landscape: int | None) -> pd.DataFrame:
    """Returns each minimum's `verdict`, its `loss` and the sum of the cells' `share`, by its number."""
    cells = [each.cell for each in results.manifest.cells if each.landscape == landscape]
    rows = results.minima[results.minima["cell"].isin(cells)]
    return rows.groupby("minimum").agg({"verdict": "first", "loss": "first", "share": "sum"})


def census_members(results: Results, cell: int) -> tuple[pd.DataFrame, np.ndarray, Design]:
    """Returns the members that the census sampled, their `census_labels`, and the design of that sample."""
    members = results.cell_table(cell, "members", "census")
    return members, census_labels(members), Design(**results.notes(cell, "census")["design"])


def minimum_colour(results: Results, cell: int, minimum: int, diverged: bool = False) -> str:
    """Returns a colour that is the same in every panel of a landscape. −1 is unsettled, or diverged."""
    if diverged or minimum < 0:
        return palette.DIVERGED if diverged else palette.UNSETTLED
    return palette.colour(_first_colour(results, cell) + minimum)


def minimum_label(results: Results, cell: int, minimum: int) -> str:
    """Returns a label such as "minimum 2 (loss 0.0657)", for a minimum of this cell's landscape."""
    if minimum < 0:
        return "unsettled"
    row = landscape_minima(results, results.listing(cell).landscape).loc[minimum]
    return f"{minimum_name(results, cell, minimum, row['verdict'])} (loss {row['loss']:.3g})"
