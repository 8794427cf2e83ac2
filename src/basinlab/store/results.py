"""A stored sweep as tables and arrays. Reading runs no stored code, and never imports a `_target_`."""

import operator
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from basinlab.analysis.intervals import Design
from basinlab.analysis.selection import best_cell
from basinlab.data import Dataset
from basinlab.errors import InputError, StoreError
from basinlab.store import records
from basinlab.store.files import RunFiles
from basinlab.store.records import Listing, Manifest
from basinlab.store.tracking import Store


def position(what: str, number: int, count: int) -> int:
    try:
        if 0 <= operator.index(number) < count:
            return operator.index(number)
    except TypeError:
        pass
    raise InputError(f"{what} must be a whole number from 0 to {count - 1}, not {number!r}")


class Results:
    def __init__(self, store: Store, sweep_id: str, manifest: Manifest) -> None:
        self.store, self.id, self.manifest = store, sweep_id, manifest
        self._data: dict[str, Dataset] = {}

    def __repr__(self) -> str:
        return f"<Sweep {self.id[:8]} of {self.name!r}: {len(self.manifest.cells)} cells in {self.store.location}>"

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def varied(self) -> list[str]:
        """The columns of `cells` that the sweep varied."""
        return self.manifest.varied

    @property
    def provenance(self) -> dict[str, str]:
        return self.manifest.provenance

    def listing(self, cell: int) -> Listing:
        return self.manifest.cells[position("cell", cell, len(self.manifest.cells))]

    def files(self, cell: int, analysis: str | None = None) -> RunFiles:
        """The files of a cell's run, or of one of its analyses."""
        listing = self.listing(cell)
        if listing.run_id is None:
            raise StoreError(f"cell {cell} failed, and has no results: {listing.error}")
        return RunFiles(self.store, listing.run_id, listing.analyses[analysis] if analysis else "")

    def design(self, cell: int) -> Design:
        """How the cell's members were drawn, as the intervals need it."""
        return Design(**self.files(cell).json(records.CELL)["design"])

    def _stacked(self, table: Callable[[int], pd.DataFrame]) -> pd.DataFrame:
        tables = []
        for listing in self.manifest.cells:
            if listing.run_id is not None:
                tables.append(table(listing.cell))
                tables[-1].insert(0, "cell", listing.cell)
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame({"cell": []})

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A row a cell: its number, run, config and summary."""
        listings = self.manifest.cells
        parts = [
            [{"cell": each.cell, "run_id": each.run_id} for each in listings],
            [each.config for each in listings],
            [each.summary for each in listings],
            [{"error": each.error} if each.error else {} for each in listings],
        ]
        return pd.concat([pd.DataFrame(part, index=range(len(listings))) for part in parts], axis=1)

    @cached_property
    def members(self) -> pd.DataFrame:
        """A row a member."""
        return self._stacked(lambda cell: self.files(cell).table(records.MEMBERS))

    def cell_curves(self, cell: int) -> pd.DataFrame:
        arrays = self.files(cell).arrays(records.CURVES)
        epochs, count = arrays.pop("epoch"), len(arrays["loss"])
        columns = {"member": np.arange(count).repeat(len(epochs)), "epoch": np.tile(epochs, count)}
        return pd.DataFrame(columns | {name: values.ravel() for name, values in arrays.items()}, copy=False)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each member and recorded epoch."""
        return self._stacked(self.cell_curves)

    def data(self, cell: int = 0) -> Dataset:
        """The data as the cell was trained on it."""
        run_id = self.listing(cell).data_run_id
        if run_id not in self._data:
            self._data[run_id] = records.read_data(self.store, run_id)
        return self._data[run_id]

    def weights(self, cell: int = 0, at: str | int = "end") -> np.ndarray:
        """Flat weights (members, P), at "start", "end" or a snapshot's epoch."""
        kept = ["start", "end", *map(str, self.listing(cell).config["train.snapshots"] or ())]
        if str(at) not in kept:
            raise InputError(
                f"cell {cell} has weights at {', '.join(kept)}, not at {at!r}; see train.snapshots"
            )
        return self.files(cell).arrays(records.WEIGHTS, str(at))[str(at)]

    def state(self, cell: int = 0) -> dict[str, np.ndarray]:
        """The optimizer's and the order's final state, by path. Members come first in each array."""
        return {
            name: array for name, array in self.files(cell).arrays(records.STATE).items() if name != "table"
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"cells": self.cells, "members": self.members, "curves": self.curves}

    def best(self) -> pd.Series:
        """The row of `cells` that did best on the validation rows. Test figures play no part in the choice."""
        return self.cells.iloc[best_cell(self.cells, self.members)]
