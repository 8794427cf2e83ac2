"""A stored sweep as the measurements and the figures read it.

A census gives each minimum one number for the whole sweep, and every other topic refers to it by that number.
"""

import re
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from basinlab.errors import InputError
from basinlab.store import records
from basinlab.store.results import StoredSweep, position

_MINIMUM = re.compile(r"(.*_)?minimum|minimum_[ab]")


def _with_integer_labels(members: pd.DataFrame) -> pd.DataFrame:
    """Sets `minimum`, `copy` and `cluster` to −1 where a member has none, so that they hold integers."""
    return members.assign(
        **{c: members[c].fillna(-1).astype(np.int64) for c in ("minimum", "copy", "cluster") if c in members}
    )


class Results(StoredSweep):
    """A stored sweep whose tables use the sweep's numbers for its minima."""

    def cell_table(self, cell: int, name: str, analysis: str | None = None) -> pd.DataFrame:
        """Reads a table that a measurement made for one cell.

        A column named `minimum`, `…_minimum`, `minimum_a` or `minimum_b` is stored with the cell's own
        numbers for its minima, and is returned with the sweep's. A search for saddles adds rows or columns to
        the census's tables "minima" and "barriers"; name the analysis "census" to read them without those.

        Args:
            cell: The cell's number.
            name: The table's name, such as "barriers".
            analysis: The measurement's config key, for a name that several measurements use.

        Returns:
            The table, without a `cell` column.

        Example:
            >>> sweep.cell_table(0, "members", "census").columns[:3].tolist()
            ['member', 'verdict', 'minimum']
        """
        extended = "saddles" if name in self.listing(cell).tables.get("saddles", ()) else None
        table = super().cell_table(cell, name, analysis or extended)
        if (minima := self.listing(cell).minima) is None:
            return table
        numbers = np.array([*minima, -1])
        return table.assign(**{c: numbers[table[c]] for c in table if _MINIMUM.fullmatch(c)})

    def cell_members(self, cell: int) -> pd.DataFrame:
        """Reads the members of one cell.

        Args:
            cell: The cell's number.

        Returns:
            A row for each member, with its final metrics and what the measurements found about it.

        Example:
            >>> len(sweep.cell_members(0))
            8
        """
        return _with_integer_labels(super().cell_members(cell))

    @cached_property
    def members(self) -> pd.DataFrame:
        """A row for each member of each cell. `minimum` is −1 where no census placed the member.

        Example:
            >>> sweep.members.groupby("cell").size().tolist()
            [8, 8]
        """
        members = super().members
        return _with_integer_labels(
            members if "verdict" in members else members.assign(verdict=None, minimum=-1)
        )

    @cached_property
    def minima(self) -> pd.DataFrame:
        """A row for each cell and each minimum that its members reached. Cells without a census have none.

        After a search for saddles, the landscape's other strict minima are listed too, with a `count` of 0.
        Its metrics are those of the settled weights, after the gradient flow, and not those at the end of
        training.

        Example:
            >>> sweep.minima.groupby("cell")["count"].sum().tolist()
            [8, 8]
        """
        if "minima" not in self.table_names:
            return pd.DataFrame(
                columns=["cell", "minimum", "verdict", "loss", "count", "share", "share_low", "share_high"]
            )
        return self.table("minima").sort_values(["cell", "minimum"], ignore_index=True)

    def minimum_weights(self, cell: int, minimum: int) -> np.ndarray:
        """Reads the weights of a minimum that a census, or a search for saddles, found on this landscape.

        Args:
            cell: The cell's number.
            minimum: The minimum's number in `minima`.

        Returns:
            The flat weights, of shape (P,).

        Raises:
            InputError: If no census of that landscape found such a minimum.

        Example:
            >>> sweep.minimum_weights(0, minimum=0).shape
            (9,)
        """
        landscape = self.listing(cell).landscape
        for each in (self.listing(cell), *self.manifest.cells):
            if each.landscape == landscape and minimum in (each.minima or ()):
                return own_minima(self, each.cell)[(each.minima or []).index(minimum)]
        raise InputError(f"no census of cell {cell}'s landscape found a minimum {minimum!r}")

    def weights(self, cell: int = 0, at: str | int = "end") -> np.ndarray:
        """Reads the weights of a cell's members.

        Args:
            cell: The cell's number.
            at: "start" for the initial weights, "end" for the final ones, an epoch of `train.snapshots`, or
                "settled" for the weights after the census's gradient flow.

        Returns:
            The flat weights, of shape (members, P). A member outside the census's sample has NaN for its
            settled weights.

        Example:
            >>> sweep.weights(0, at="settled").shape
            (8, 9)
        """
        if at != "settled":
            return super().weights(cell, at)
        arrays = self.arrays(cell, "census", "settled", "members")
        settled = np.full((int(self.listing(cell).summary["members"]), arrays["settled"].shape[1]), np.nan)
        settled[arrays["members"]] = arrays["settled"]
        return settled

    def measured_tables(self) -> dict[str, pd.DataFrame]:
        """Returns all the tables that the measurements made, by name."""
        return {name: self.minima if name == "minima" else self.table(name) for name in self.table_names}


def own_minima(results: Results, cell: int) -> np.ndarray:
    """Returns the weights of a cell's minima, by its own numbers: the census's, and then the search's."""
    finders = [name for name in ("census", "saddles") if name in results.listing(cell).analyses]
    return np.vstack([results.arrays(cell, name, "ends.weights")["ends.weights"] for name in finders])


def trained_weights(results: Results, cell: int, member: Any) -> np.ndarray:
    """Returns one member's final flat weights, or raises InputError if it diverged."""
    status = results.files(cell).table(records.MEMBERS)["status"]
    member = position("member", member, len(status))
    if status[member] == "diverged":
        raise InputError(f"member {member} of cell {cell} diverged, so it has no trained network")
    return results.weights(cell)[member]
