"""A stored cell as a table of starts by orders."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.intervals import UNDEFINED, Design, columns_of
from basinlab.analysis.unplaced import census_labels
from basinlab.analysis.variance import variance_components
from basinlab.errors import InputError
from basinlab.store.results import Results

SOURCES = ("init", "order", "interaction")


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
    chance_copies: bool = False  # the orders could have differed, and the draw gave copies of one

    @classmethod
    def stored(cls, results: Results, cell: int) -> Self:
        ids, chance = results.arrays(cell, "effects"), results.notes(cell, "effects").get("chance_copies")
        return cls(results.cell_members(cell), results.design(cell), ids, bool(chance))

    def settled(self, results: Results, cell: int) -> Self:
        """The members that the cell's census settled, under the design of that sample."""
        starts, orders, design = census_levels(results, cell)
        ids = {"init_ids": self.ids["init_ids"][starts], "order_ids": self.ids["order_ids"][orders]}
        missed = len(set(ids["order_ids"])) == 1 < len(set(self.ids["order_ids"]))
        members = self.members.iloc[(starts[:, None] * self.design.shape[1] + orders).ravel()]
        return type(self)(members, design, ids, self.chance_copies or missed)

    @property
    def sound(self) -> np.ndarray:
        return (self.members["status"] != "diverged").to_numpy()

    @property
    def labels(self) -> np.ndarray | None:
        """Each member's minimum as `census_labels` gives it, or None if the cell has no census."""
        return census_labels(self.members) if "verdict" in self.members else None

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
        # One draw says nothing of what starts do, or of what orders do.
        if (self.design.inits == 1 and self.design.random_inits) or self.chance_copies:
            found = dict.fromkeys(found, UNDEFINED) | {key: found[key] for key in ("total", "members")}
        return pd.DataFrame(
            {"source": source}
            | columns_of("variance", found[source])
            | columns_of("share", found.get(f"{source}_share", UNDEFINED))
            | {"members": found["members"]}
            for source in (*SOURCES, "total")
        )


def stored_variance(results: Results, cell: int, column: str | ArrayLike) -> pd.DataFrame:
    """A column that only a census's sample has is a sample, even of a grid under every order."""
    crossed = Crossed.stored(results, cell)
    values = crossed.values(column)
    if "census" in results.listing(cell).analyses:
        sample = crossed.settled(results, cell)
        rows = sample.members["member"].to_numpy()
        if np.isnan(np.delete(values, rows)).all():
            return sample.variance(values[rows])
    return crossed.variance(values)
