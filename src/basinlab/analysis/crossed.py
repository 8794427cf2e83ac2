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
class CrossedMembers:
    """The members of a cell in which every initialization is trained under every order of examples.

    Attributes:
        members: A row for each member, by initialization and then by order.
        design: The numbers of initializations and orders, and whether they are random samples.
        ids: The arrays `init_ids` and `order_ids`. Identical initializations, or orders, have the same id.
        chance_copies: Whether the orders are random but all happen to be the same, so that they show nothing
            about the effect of the order.
        clusters: A label for each member that takes the place of its minimum, as in `census_labels`.
    """

    members: pd.DataFrame
    design: Design
    ids: dict[str, Any]
    chance_copies: bool = False
    clusters: np.ndarray | None = None

    def sample(self, inits: np.ndarray, orders: np.ndarray, design: Design) -> Self:
        """Returns the members of these initializations and orders, under the design of that sample."""
        ids = {"init_ids": self.ids["init_ids"][inits], "order_ids": self.ids["order_ids"][orders]}
        one_order_left = len(set(ids["order_ids"])) == 1 < len(set(self.ids["order_ids"]))
        rows = (inits[:, None] * self.design.shape[1] + orders).ravel()
        clusters = None if self.clusters is None else self.clusters[rows]
        return type(self)(
            self.members.iloc[rows], design, ids, self.chance_copies or one_order_left, clusters
        )

    @property
    def not_diverged(self) -> np.ndarray:
        """Whether each member's training ended without diverging."""
        return (self.members["status"] != "diverged").to_numpy()

    @property
    def labels(self) -> np.ndarray | None:
        """Each member's cluster, or else its minimum, or None if the cell has neither."""
        if self.clusters is not None:
            return self.clusters
        return census_labels(self.members) if "verdict" in self.members else None

    def values(self, column: str | ArrayLike) -> np.ndarray:
        """Returns the named column of `members`, or the given values, with NaN for diverged members."""
        if isinstance(column, str):
            numeric = self.members.select_dtypes(["number", "bool"])
            if column not in numeric:
                raise InputError(f"members have no numeric column {column!r}; they have {', '.join(numeric)}")
            column = numeric[column]
        return np.where(self.not_diverged, self.design.table(column, float).ravel(), np.nan)

    def variance(self, column: str | ArrayLike) -> pd.DataFrame:
        """Splits the variance of `values(column)`, with a row for each of SOURCES and one for the total."""
        components = variance_components(self.values(column), self.design, **self.ids)._asdict()
        # A single random initialization, or a single order, shows nothing about the variance between them.
        if (self.design.inits == 1 and self.design.random_inits) or self.chance_copies:
            components = dict.fromkeys(components, UNDEFINED) | {
                key: components[key] for key in ("total", "members")
            }
        return pd.DataFrame(
            {"source": source}
            | interval_columns("variance", components[source])
            | interval_columns("share", components.get(f"{source}_share", UNDEFINED))
            | {"members": components["members"]}
            for source in (*SOURCES, "total")
        )
