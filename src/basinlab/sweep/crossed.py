"""A stored cell as a table of starts by orders."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.intervals import UNDEFINED, Design, Interval
from basinlab.analysis.variance import variance_components
from basinlab.errors import InputError
from basinlab.store.results import Results

SOURCES = ("init", "order", "interaction")


def columns_of(name: str, interval: Interval) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), map(float, interval), strict=True))


def census_levels(results: Results, cell: int) -> tuple[np.ndarray, np.ndarray, Design]:
    """The starts and the orders whose members the census settled, and the design of that sample."""
    settled = results.arrays(cell, "census", "members")["members"]
    starts, orders = np.divmod(settled, results.design(cell).shape[1])
    return np.unique(starts), np.unique(orders), Design(**results.notes(cell, "census")["design"])


@dataclass(frozen=True, eq=False)
class Crossed:
    members: pd.DataFrame
    design: Design
    ids: dict[str, Any]  # init_ids and order_ids, which are equal for copies

    @classmethod
    def stored(cls, results: Results, cell: int) -> Self:
        return cls(results.cell_members(cell), results.design(cell), results.arrays(cell, "effects"))

    @property
    def sound(self) -> np.ndarray:
        return (self.members["status"] != "diverged").to_numpy()

    def values(self, column: str | ArrayLike) -> np.ndarray:
        """A column of the members, by name or given. NaN where a member diverged."""
        if isinstance(column, str):
            numeric = self.members.select_dtypes(["number", "bool"])
            if column not in numeric:
                raise InputError(f"members have no numeric column {column!r}; they have {', '.join(numeric)}")
            column = numeric[column]
        return np.where(self.sound, self.design.table(column, float).ravel(), np.nan)

    def variance(self, column: str | ArrayLike) -> pd.DataFrame:
        """A row for each of SOURCES, and one for their total."""
        found = variance_components(self.values(column), self.design, **self.ids)._asdict()
        if self.design.inits == 1 and self.design.random_inits:  # one draw says nothing of what starts do
            found = dict.fromkeys(found, UNDEFINED) | {key: found[key] for key in ("total", "members")}
        return pd.DataFrame(
            {"source": source}
            | columns_of("variance", found[source])
            | columns_of("share", found.get(f"{source}_share", UNDEFINED))
            | {"members": found["members"]}
            for source in (*SOURCES, "total")
        )
