"""The loss over a line or a plane in weight space, with training trajectories projected onto it.

These records hold only NumPy arrays, so they can be plotted without the model.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Path:
    """A training trajectory, projected onto a surface. Each array has one row per recorded point.

    Attributes:
        member: The member that was trained.
        order: The name of its example order.
        twin: Whether this is full-batch descent from the member's initialization, instead of the member
            itself.
        cut: Whether training diverged. The path then ends where it leaves the neighbourhood of its
            initialization.
        updates: The number of updates made before each point.
        place: The coordinates on the surface, of shape (points, axes).
        off: The distance from the line or plane.
        loss: The loss at the trajectory's own weights, not at their projection.
    """

    member: int
    order: str
    twin: bool
    cut: bool
    updates: np.ndarray
    place: np.ndarray
    off: np.ndarray
    loss: np.ndarray


@dataclass(frozen=True, eq=False)
class Surface:
    """The loss on a line or a plane, as `basinlab.error_surface` returns it.

    The point with coordinates c has the weights center + (c − origin) @ directions.

    Attributes:
        names: The names of the one or two axes.
        center: The weights that the surface passes through, of shape (P,).
        directions: The orthonormal directions of the axes, of shape (axes, P).
        origin: The coordinates of `center`. On an axis along a single weight it is that weight's value, and
            on other axes it is 0.
        coordinates: The grid along each axis, of shape (axes, resolution).
        loss: The loss, of shape (resolution,) or (resolution, resolution). The first coordinate varies along
            a row.
        paths: The projected trajectories.

    Example:
        This surface is the line along the first of two weights. A path moves 2 along it and 3 away from it.

        >>> path = Path(
        ...     member=0, order="cyclic", twin=False, cut=False, updates=np.arange(2),
        ...     place=np.array([[0.0], [2.0]]), off=np.array([0.0, 3.0]), loss=np.array([0.0, 6.5]),
        ... )
        >>> surface = Surface(
        ...     names=["weight 0"], center=np.zeros(2), directions=np.eye(2)[:1], origin=np.zeros(1),
        ...     coordinates=np.array([[0.0, 2.0]]), loss=np.array([0.0, 2.0]), paths=[path],
        ... )
        >>> surface.distances()[["off_max", "span"]]
           off_max  span
        0      3.0   2.0
    """

    names: list[str]
    center: np.ndarray
    directions: np.ndarray
    origin: np.ndarray
    coordinates: np.ndarray
    loss: np.ndarray
    paths: list[Path]

    def distances(self) -> pd.DataFrame:
        """Measures how far each trajectory lies from the line or plane.

        Returns:
            One row per path, with its largest, root mean square, first and last distance (`off_max`,
            `off_rms`, `off_start` and `off_end`). For comparison, `span` is the diagonal of the box around
            its projection.
        """
        rows = [
            (
                *(path.member, path.order, path.twin, path.cut),
                *(path.off.max(), np.sqrt(np.mean(path.off**2)), path.off[0], path.off[-1]),
                np.linalg.norm(np.ptp(path.place, axis=0)),
            )
            for path in self.paths
        ]
        distances = ["off_max", "off_rms", "off_start", "off_end", "span"]
        return pd.DataFrame(rows, columns=["member", "order_name", "twin", "cut", *distances])

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Returns the surface as named arrays, for storing."""
        arrays = _arrays(self, "")
        for number, path in enumerate(self.paths):
            arrays |= _arrays(path, f"paths.{number}.")
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Restores a surface from the result of `to_arrays`."""
        paths: list[Path] = []
        while (prefix := f"paths.{len(paths)}.") + "member" in arrays:
            paths.append(Path(**_values(Path, arrays, prefix)))
        return cls(**_values(cls, arrays, ""), paths=paths)


def _arrays(record: Path | Surface, prefix: str) -> dict[str, np.ndarray]:
    return {prefix + f.name: np.asarray(getattr(record, f.name)) for f in fields(record) if f.name != "paths"}


def _values(kind: type, arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, Any]:
    found = {f.name: arrays[prefix + f.name] for f in fields(kind) if f.name != "paths"}
    return {name: a.tolist() if not a.ndim or a.dtype.kind == "U" else a for name, a in found.items()}
