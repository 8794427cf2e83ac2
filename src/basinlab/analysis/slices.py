"""The loss over a line or a plane, with paths projected onto it. NumPy only, so drawing needs no model."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Path:
    """A trajectory as a surface sees it. Arrays have a row for each point kept."""

    member: int
    order: str  # the name of the order that made it
    twin: bool  # batch descent from the member's start, and not the member itself
    cut: bool  # it diverged, and is shown only until it leaves the neighbourhood of its start
    updates: np.ndarray
    place: np.ndarray  # (points, axes), in the surface's coordinates
    off: np.ndarray  # the distance from the line or plane
    loss: np.ndarray  # at the path's own weights, and not at their projection


@dataclass(frozen=True, eq=False)
class Surface:
    """The point with coordinates c has the weights center + (c − origin) @ directions."""

    names: list[str]  # of the one or two axes
    center: np.ndarray  # (P,)
    directions: np.ndarray  # (axes, P), orthonormal
    origin: np.ndarray  # (axes,): along a weight, the coordinate is the weight itself; otherwise 0
    coordinates: np.ndarray  # (axes, resolution)
    loss: np.ndarray  # (resolution,) or (resolution, resolution), the first axis varying along a row
    paths: list[Path]

    def distances(self) -> pd.DataFrame:
        """A row a path: how far it lies off the plane, beside the `span` of its projection."""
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
        arrays = _arrays(self, "")
        for number, path in enumerate(self.paths):
            arrays |= _arrays(path, f"paths.{number}.")
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        paths: list[Path] = []
        while (start := f"paths.{len(paths)}.") + "member" in arrays:
            paths.append(Path(**_values(Path, arrays, start)))
        return cls(**_values(cls, arrays, ""), paths=paths)


def _arrays(record: Path | Surface, prefix: str) -> dict[str, np.ndarray]:
    return {prefix + f.name: np.asarray(getattr(record, f.name)) for f in fields(record) if f.name != "paths"}


def _values(kind: type, arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, Any]:
    found = {f.name: arrays[prefix + f.name] for f in fields(kind) if f.name != "paths"}
    return {name: a.tolist() if not a.ndim or a.dtype.kind == "U" else a for name, a in found.items()}
