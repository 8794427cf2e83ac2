"""A stored map or surface as arrays."""

from dataclasses import dataclass

import numpy as np

from basinlab.analysis import maps, unplaced
from basinlab.analysis.slices import Surface
from basinlab.errors import InputError
from basinlab.measurements.kit.results import Results
from basinlab.store.results import position


@dataclass(frozen=True, eq=False)
class BasinMap:
    """Pixels are (resolution, resolution), the first axis varying along a row; a line's are (resolution,)."""

    by: str
    values: np.ndarray
    certainty: np.ndarray | None  # the share of the orders that agree with a pixel's label
    axes: list[str]
    coordinates: np.ndarray  # (axes, resolution)
    log: list[bool]  # whether an axis is evenly spaced in its logarithm
    points: np.ndarray  # (0 or 3, 2): where the points that define the plane lie
    certainty_high: np.ndarray | None = None  # `certainty`, had the unsettled orders all agreed too


def basin_map(results: Results, cell: int = 0, by: str = "minimum", order: int | None = None) -> BasinMap:
    """A cell's pixels under one `order`, or else their commonest label or median value over the orders.

    By "minimum", a label is the sweep's number for it; by "copy", minimum × 2³² + copy; by "status", 0 for
    finished and 1 for converged. In all three, −1 is unsettled and −2 diverged. By "loss" or by "epochs" to
    converge, a diverged pixel is infinite, and in the latter one that did not converge is NaN.
    """
    if by not in (*maps.LABELLINGS, "epochs", "loss"):
        raise InputError(f"a map is by {', '.join(maps.LABELLINGS)}, epochs or loss, not by {by!r}")
    if "maps" not in results.listing(cell).analyses:
        raise InputError(f"cell {cell} has no map; run it with init=plane")
    notes, arrays = results.notes(cell, "maps"), results.arrays(cell, "maps", "coordinates", "points")
    if by in maps.LABELLINGS and by not in notes["labellings"]:
        raise InputError(
            f"a map by {by} needs a census of every pixel, and cell {cell} has none. `basinlab census` adds "
            "one; status, epochs and loss need none"
        )
    members, orders = results.cell_members(cell), results.design(cell).shape[1]
    if order is not None:
        members, orders = members.iloc[position("order", order, orders) :: orders], 1
    axes, resolution = arrays["coordinates"].shape
    shape = (*[resolution] * axes, orders)
    if by in maps.LABELLINGS:
        labels = maps.member_labels(members, by).reshape(shape)
        values, certainty = maps.consensus(labels)
        most = maps.most_certainty(labels, certainty)
    else:
        status = maps.member_labels(members, "status").reshape(shape)
        values, certainty, most = members[by].to_numpy(float).reshape(shape), None, None
        lacking = status != maps.CONVERGED if by == "epochs" else status == unplaced.DIVERGED
        values = np.quantile(np.where(lacking, np.inf, values), 0.5, axis=-1, method="lower")
        if by == "epochs":
            diverged = (status == unplaced.DIVERGED).sum(-1) > (status == maps.FINISHED).sum(-1)
            values[np.isinf(values) & ~diverged] = np.nan
    return BasinMap(
        by, values, certainty, notes["axes"], arrays["coordinates"], notes["log"], arrays["points"], most
    )


def stored_surface(results: Results, cell: int = 0) -> Surface:
    """The surface that was saved when the cell ran with `surface.enabled=true`."""
    return Surface.from_arrays(results.arrays(cell, "surface"))
