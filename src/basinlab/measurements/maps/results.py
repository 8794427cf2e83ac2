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
    """Where training ends from each pixel of a plane or a line, as `basinlab.basin_map` returns it.

    Attributes:
        by: What `values` holds: "minimum", "copy", "status", "loss" or "epochs".
        values: The pixels, of shape (resolution, resolution) with the first axis varying along a row, or
            (resolution,) for a line.
        certainty: The share of the orders that agree with each pixel's label. It is None for a map by "loss"
            or "epochs".
        axes: The names of the axes.
        coordinates: The values along each axis, of shape (axes, resolution).
        log: Whether each axis is evenly spaced in its logarithm.
        points: The coordinates of the three points that define the plane, of shape (3, 2), or (0, 2) if it
            was defined in another way.
        certainty_high: What `certainty` would be if the unsettled members all agreed too.
    """

    by: str
    values: np.ndarray
    certainty: np.ndarray | None
    axes: list[str]
    coordinates: np.ndarray
    log: list[bool]
    points: np.ndarray
    certainty_high: np.ndarray | None = None


def basin_map(results: Results, cell: int = 0, by: str = "minimum", order: int | None = None) -> BasinMap:
    """Reads the map of a cell that was run with `init=plane`.

    Args:
        results: The sweep.
        cell: The cell's number.
        by: What each pixel holds. "minimum" is the sweep's number for the minimum, "copy" is
            minimum × 2³² + the number of its symmetric copy, and "status" is 0 for finished and 1 for
            converged. In these three, −1 is unsettled and −2 is diverged, and the first two need a census of
            every pixel. "loss" is the final loss, and "epochs" is the number of epochs to converge, or NaN if
            the member did not. In these two, a diverged pixel is infinite.
        order: The number of one order of examples. By default each pixel has its most common label, or its
            median value, over all the orders.

    Returns:
        The pixels, with their coordinates.

    Raises:
        InputError: If the cell has no map, or lacks the census that `by` needs.

    Example:
        >>> plane = ["init=plane", "init.resolution=4", "train.epochs=5"]
        >>> sweep = basinlab.run([*plane, "census.enabled=false", "figures.enabled=false"], quiet=True)
        >>> basinlab.basin_map(sweep, by="loss").values.shape
        (4, 4)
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
        certainty_high = maps.most_certainty(labels, certainty)
    else:
        status = maps.member_labels(members, "status").reshape(shape)
        values, certainty, certainty_high = members[by].to_numpy(float).reshape(shape), None, None
        lacking = status != maps.CONVERGED if by == "epochs" else status == unplaced.DIVERGED
        values = np.quantile(np.where(lacking, np.inf, values), 0.5, axis=-1, method="lower")
        if by == "epochs":
            diverged = (status == unplaced.DIVERGED).sum(-1) > (status == maps.FINISHED).sum(-1)
            values[np.isinf(values) & ~diverged] = np.nan
    return BasinMap(
        by,
        values,
        certainty,
        notes["axes"],
        arrays["coordinates"],
        notes["log"],
        arrays["points"],
        certainty_high,
    )


def stored_surface(results: Results, cell: int = 0) -> Surface:
    """Reads the loss surface that was saved when a cell ran with `surface.enabled=true`.

    Args:
        results: The sweep.
        cell: The cell's number.

    Returns:
        The loss on a line or a plane, with the members' paths, as `basinlab.error_surface` gives it.

    Example:
        >>> surface = ["surface.enabled=true", "surface.resolution=5", "surface.batch=false"]
        >>> small = ["population.inits=8", "census.enabled=false", "figures.enabled=false"]
        >>> sweep = basinlab.run([*surface, *small], quiet=True)
        >>> basinlab.stored_surface(sweep).loss.shape
        (5, 5)
    """
    return Surface.from_arrays(results.arrays(cell, "surface"))
