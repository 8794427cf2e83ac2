"""A stored sweep as tables and arrays. Reading runs no stored code, and never imports a `_target_`."""

import operator
import os
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from basinlab.analysis.intervals import Design
from basinlab.analysis.selection import TIE_BREAKER, best_cell, same_validation_set, selection_scores
from basinlab.data import Dataset
from basinlab.errors import InputError, StoreError, SweepError
from basinlab.store import records
from basinlab.store.files import RunFiles
from basinlab.store.records import Listing, Manifest
from basinlab.store.settings import derived_keys
from basinlab.store.tracking import Store


def position(what: str, number: int, count: int) -> int:
    try:
        if 0 <= operator.index(number) < count:
            return operator.index(number)
    except TypeError:
        pass
    raise InputError(f"{what} must be a whole number from 0 to {count - 1}, not {number!r}")


class StoredSweep:
    """A sweep's cells, with whatever summaries, tables and arrays its measurements stored."""

    def __init__(self, store: Store, sweep_id: str, manifest: Manifest) -> None:
        self.store, self.id, self.manifest = store, sweep_id, manifest
        self._data: dict[str, Dataset] = {}

    @classmethod
    def open(cls, sweep_id: str | None, store: str | os.PathLike[str] | None) -> Self:
        """Reads the sweep whose id begins with `sweep_id`, or else the latest, from a store."""
        opened = Store(store)
        found = records.find_sweep(opened, sweep_id)
        return cls(opened, found, records.read_sweep(opened, found))

    def __repr__(self) -> str:
        cells = len(self.manifest.cells)
        return f"<Sweep {self.id[:8]} of {self.name!r}: {cells} cells in {self.store.location}>"

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def varied(self) -> list[str]:
        """The columns of `cells` that the sweep varied."""
        return self.manifest.varied

    @property
    def configs(self) -> list[dict[str, Any]]:
        """Each cell's resolved config, by dotted key."""
        return [each.config for each in self.manifest.cells]

    @property
    def derived(self) -> list[str]:
        """The other config keys that differ between cells, such as an automatic learning rate."""
        return derived_keys(self.configs, self.varied)

    def settings(self, cells: Iterable[int] | None = None) -> pd.DataFrame:
        """What sets cells apart.

        Args:
            cells: The numbers of the cells to compare. By default, all.

        Returns:
            A row for each of them, with `cell` and each key of `varied` and `derived` in which they differ.
        """
        listings = self.manifest.cells if cells is None else [*map(self.listing, cells)]
        configs = [each.config for each in listings]
        keys = [key for key in self.varied if len({repr(config.get(key)) for config in configs}) > 1]
        columns = {
            key: pd.Series([config.get(key) for config in configs])
            for key in (*keys, *derived_keys(configs, self.varied))
        }
        return pd.DataFrame({"cell": [each.cell for each in listings]} | columns)

    def summary(self, cell: int) -> dict[str, float]:
        """A cell's summaries. The scores that `best` ranks by are worked out if they were not stored."""
        summary = self.listing(cell).summary
        if "validation_loss_mean" in summary and TIE_BREAKER not in summary:
            return summary | selection_scores(self.files(cell).table(records.MEMBERS))
        return summary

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
        if analysis and analysis not in listing.analyses:
            raise InputError(f"cell {cell} has no {analysis}; run it with {analysis}.enabled=true")
        return RunFiles(self.store, listing.run_id, listing.analyses[analysis] if analysis else "")

    def design(self, cell: int) -> Design:
        """How the cell's members were drawn, as the intervals need it."""
        return Design(**self.files(cell).json(records.CELL)["design"])

    def raise_failures(self) -> None:
        if failed := [listing for listing in self.manifest.cells if listing.error]:
            raise SweepError(
                f"{len(failed)} of {len(self.manifest.cells)} cells failed, and the rest are in sweep "
                f"{self.id}. "
                f"Cell {failed[0].cell} ({failed[0].name}): {failed[0].error}"
            )

    def _stacked(
        self, table: Callable[[int], pd.DataFrame], cells: Iterable[int] | None = None
    ) -> pd.DataFrame:
        tables = []
        for cell in [each.cell for each in self.manifest.cells if each.run_id] if cells is None else cells:
            tables.append(table(cell))
            tables[-1].insert(0, "cell", cell)
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame({"cell": []})

    def cell_table(self, cell: int, name: str, analysis: str | None = None) -> pd.DataFrame:
        """A table that an analysis made for one cell."""
        listing = self.listing(cell)
        analysis = analysis or next((each for each, names in listing.tables.items() if name in names), None)
        if analysis is None:
            raise InputError(f"cell {cell} has no table {name!r}")
        return self.files(cell, analysis).table(f"{name}.parquet")

    def table(self, name: str) -> pd.DataFrame:
        """`cell_table` for all the cells that have it."""
        if name not in self.table_names:
            raise InputError(
                f"this sweep has no table {name!r}; it has {', '.join(self.table_names) or 'none'}"
            )
        cells = [
            each.cell for each in self.manifest.cells if any(name in names for names in each.tables.values())
        ]
        return self._stacked(lambda cell: self.cell_table(cell, name), cells)

    @property
    def table_names(self) -> list[str]:
        found = (name for each in self.manifest.cells for names in each.tables.values() for name in names)
        return [name for name in dict.fromkeys(found) if name != "members"]

    def arrays(self, cell: int, analysis: str, *names: str) -> dict[str, np.ndarray]:
        """The arrays that an analysis saved for a cell: those named, or all."""
        return self.files(cell, analysis).arrays(records.ARRAYS, *names)

    def notes(self, cell: int, analysis: str) -> dict[str, Any]:
        return self.files(cell, analysis).json(records.FINDINGS)["notes"]

    def cell_members(self, cell: int) -> pd.DataFrame:
        members = self.files(cell).table(records.MEMBERS)
        for analysis, names in self.listing(cell).tables.items():
            if "members" in names:
                members = members.merge(self.cell_table(cell, "members", analysis), "left", "member")
        return members

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A row a cell: its number, run, config and summary."""
        listings = self.manifest.cells
        parts = [
            [{"cell": each.cell, "run_id": each.run_id} for each in listings],
            [each.config for each in listings],
            [self.summary(each.cell) for each in listings],
            [{"error": each.error} if each.error else {} for each in listings],
        ]
        return pd.concat([pd.DataFrame(part, index=range(len(listings))) for part in parts], axis=1)

    @cached_property
    def members(self) -> pd.DataFrame:
        """A row a member."""
        return self._stacked(self.cell_members)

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
        return self.files(cell).arrays(records.STATE)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, by name."""
        return {"cells": self.cells, "members": self.members, "curves": self.curves} | self.measured_tables()

    def measured_tables(self) -> dict[str, pd.DataFrame]:
        """The tables that the measurements made, by name."""
        return {name: self.table(name) for name in self.table_names}

    def best(self) -> pd.Series:
        """The row of `cells` that has the best validation score. Test metrics play no part."""
        best = best_cell(self.cells, self.members)
        for cell in self.members["cell"].unique():
            if not same_validation_set(self.data(best), self.data(cell)):
                raise InputError(
                    f"best() compares cells on the same validation set, but cells {best} and {cell} keep "
                    "different rows: their columns have different gaps or lags"
                )
        return self.cells.iloc[best]
