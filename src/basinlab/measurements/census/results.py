"""A stored census, as typed records and tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from basinlab.analysis.intervals import Design
from basinlab.config.schema import changed
from basinlab.config.spec import InitSpec
from basinlab.data import Dataset
from basinlab.errors import InputError, StoreError
from basinlab.measurements.kit.base import stored_spec
from basinlab.measurements.kit.results import Results
from basinlab.store import records

if TYPE_CHECKING:
    from basinlab.analysis.census import EndPoints
    from basinlab.engine.landscape import Objective

# These columns are renamed, so that a value after settling is not mistaken for one after training.
SETTLED = {name: f"settled_{name}" for name in ("loss", "data_loss", "gradient_norm", "steps")}


def members_at_losses(results: Results, cell: int, group_losses: np.ndarray) -> pd.DataFrame:
    """Returns the census's members, with `group_losses[minimum]` as the loss of each one that has a group.

    Members whose weights grow without bound stop at slightly different losses. By its own loss, a member in
    the sweep's best group might therefore not count as reaching the best loss.
    """
    members = results.cell_table(cell, "members", "census")
    members = members.rename(columns={new: old for old, new in SETTLED.items()})
    placed = members["minimum"] >= 0
    return members.assign(
        loss=np.where(placed, np.append(group_losses, np.nan)[members["minimum"]], members["loss"])
    )


def lowest_losses(results: Results, cells: Sequence[int]) -> pd.Series:
    """Returns the lowest loss that any of these cells found for each minimum, by the minimum's number."""
    return results.minima[results.minima["cell"].isin(cells)].groupby("minimum")["loss"].min()


def census_sample(results: Results, cell: int) -> tuple[np.ndarray, np.ndarray, Design]:
    """Returns the initializations and the orders that the census sampled, and the design of that sample."""
    settled = results.arrays(cell, "census", "members")["members"]
    inits, orders = np.divmod(settled, results.design(cell).shape[1])
    return np.unique(inits), np.unique(orders), Design(**results.notes(cell, "census")["design"])


def stored_ends(results: Results, cell: int, analysis: str = "census") -> EndPoints:
    """Returns the representative of each group that the cell's census found, or that "saddles" added."""
    from basinlab.analysis.census import EndPoints

    return EndPoints.from_arrays(results.files(cell, analysis).arrays(records.ARRAYS, prefix="ends."))


def stored_minima(init: InitSpec, objective: Objective, data: Dataset) -> tuple[InitSpec, dict[str, Any]]:
    """Sets `init.points` to three minima of a stored census, and returns their landscape's settings too.

    The second and the third are the symmetric copies nearest to the first.
    """
    from basinlab.analysis.census import align
    from basinlab.build.planes import landscape_settings

    cell, minima = init.cell or 0, init.minima or (0, 1, 2)
    try:
        sweep = Results.open(init.sweep, init.store)
        ends = stored_ends(sweep, cell)
        first, *others = (sweep.minimum_weights(cell, minimum) for minimum in minima)
    except (StoreError, InputError) as error:
        raise InputError(
            f"init.axes=minima needs a census with minima {list(minima)} in init.sweep="
            f"{init.sweep or 'null (the latest)'}: {error}"
        ) from None
    earlier = sweep.data(cell)
    same_data = np.array_equal(earlier.inputs, data.inputs) and np.array_equal(earlier.targets, data.targets)
    if len(first) != objective.size or not same_data:
        raise InputError(
            f"init.sweep={sweep.id[:8]}, init.cell={cell} had other data or another model; give the same here"
        )
    points = [first, *(align(ends.symmetry, first, other) for other in others)]
    listed = tuple(tuple(point.tolist()) for point in points)
    found = changed(init, sweep=sweep.id, cell=cell, minima=minima, points=listed)
    return found, landscape_settings(stored_spec(sweep, cell))
