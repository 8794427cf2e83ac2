"""A stored sweep as the measurements and the figures read it.

A census gives each minimum one number for the whole sweep, and every other topic refers to it by that number.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from basinlab.errors import InputError
from basinlab.store.results import StoredSweep


def _whole_labels(members: pd.DataFrame) -> pd.DataFrame:
    """A member that no census settled has no verdict, and −1 for its labels."""
    return members.assign(
        **{c: members[c].fillna(-1).astype(np.int64) for c in ("minimum", "copy") if c in members}
    )


class Results(StoredSweep):
    """A stored sweep whose tables use the sweep's numbers for its minima."""

    def cell_table(self, cell: int, name: str, analysis: str | None = None) -> pd.DataFrame:
        """A table that a measurement made for one cell.

        A column named `minimum` or `…_minimum` is stored with the cell's own numbers, and is read with
        the sweep's.
        """
        table = super().cell_table(cell, name, analysis)
        if (minima := self.listing(cell).minima) is None:
            return table
        numbers = np.array([*minima, -1])
        return table.assign(**{c: numbers[table[c]] for c in table if c.rpartition("_")[2] == "minimum"})

    def cell_members(self, cell: int) -> pd.DataFrame:
        """A row for each member of one cell."""
        return _whole_labels(super().cell_members(cell))

    @cached_property
    def members(self) -> pd.DataFrame:
        """A row for each member of each cell."""
        members = super().members
        return _whole_labels(members if "verdict" in members else members.assign(verdict=None, minimum=-1))

    @cached_property
    def minima(self) -> pd.DataFrame:
        """A row for each cell and each minimum that its members reached. Cells without a census have none."""
        if "minima" not in self.table_names:
            return pd.DataFrame(
                columns=["cell", "minimum", "verdict", "loss", "count", "share", "share_low", "share_high"]
            )
        return self.table("minima").sort_values(["cell", "minimum"], ignore_index=True)

    def minimum_weights(self, cell: int, minimum: int) -> np.ndarray:
        """Flat weights (P,) of a minimum that this cell, or another of its landscape, reached."""
        landscape = self.listing(cell).landscape
        for each in (self.listing(cell), *self.manifest.cells):
            if each.landscape == landscape and minimum in (each.minima or ()):
                return self.arrays(each.cell, "census", "ends.weights")["ends.weights"][
                    (each.minima or []).index(minimum)
                ]
        raise InputError(f"no census of cell {cell}'s landscape found a minimum {minimum!r}")

    def weights(self, cell: int = 0, at: str | int = "end") -> np.ndarray:
        """Flat weights (members, P), at "start", "end", "settled" or a snapshot's epoch.

        A member outside the census's sample has NaN for its settled weights.
        """
        if at != "settled":
            return super().weights(cell, at)
        arrays = self.arrays(cell, "census", "settled", "members")
        settled = np.full((int(self.listing(cell).summary["members"]), arrays["settled"].shape[1]), np.nan)
        settled[arrays["members"]] = arrays["settled"]
        return settled

    def measured_tables(self) -> dict[str, pd.DataFrame]:
        """The tables that the measurements made, by name."""
        return {name: self.minima if name == "minima" else self.table(name) for name in self.table_names}
