"""A cell's members as a table of initializations by orders."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.intervals import UNDEFINED, Design, interval_columns
from basinlab.analysis.unplaced import census_labels
from basinlab.analysis.variance import variance_components
from basinlab.errors import InputError

SOURCES = ("init", "order", "interaction")


@dataclass(frozen=True, eq=False)
class Crossed:
    members: pd.DataFrame
    design: Design
    ids: dict[str, Any]  # init_ids and order_ids, which are equal for copies
    chance_copies: bool = False  # the orders could have differed, and the draw gave copies of one

    def sample(self, starts: np.ndarray, orders: np.ndarray, design: Design) -> Self:
        """Returns the members of these initializations and orders, under the design of that sample."""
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
            | interval_columns("variance", found[source])
            | interval_columns("share", found.get(f"{source}_share", UNDEFINED))
            | {"members": found["members"]}
            for source in (*SOURCES, "total")
        )
