"""A stored sweep as tables and arrays. Reading runs no stored code, and never imports a `_target_`."""

import operator
import os
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from basinlab.analysis.intervals import Design
from basinlab.analysis.pooling import DATA_SEED, SEED, CellPool, split_overlaps
from basinlab.analysis.selection import TIE_BREAKER, best_cell, same_validation_set, selection_scores
from basinlab.data import Dataset
from basinlab.errors import InputError, StoreError, SweepError
from basinlab.store import records
from basinlab.store.bundles import open_store
from basinlab.store.files import RunFiles
from basinlab.store.records import Listing, Manifest
from basinlab.store.settings import derived_keys
from basinlab.store.tracking import Store


def position(what: str, number: int, count: int) -> int:
    """Returns `number` if it is an index below `count`, and otherwise raises an InputError about `what`."""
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
        opened = open_store(store)
        return cls.read(opened, records.find_sweep(opened, sweep_id))

    @classmethod
    def read(cls, store: Store, sweep_id: str) -> Self:
        """Reads the sweep with this whole id from a store that is open, as the sweep is stored now."""
        return cls(store, sweep_id, records.read_sweep(store, sweep_id))

    def __repr__(self) -> str:
        cells = len(self.manifest.cells)
        return f"<Sweep {self.id[:8]} of {self.name!r}: {cells} cells in {self.store.location}>"

    @property
    def name(self) -> str:
        """The name of the sweep's study."""
        return self.manifest.name

    @property
    def varied(self) -> list[str]:
        """The config keys that the sweep varied, as columns of `cells`.

        Example:
            >>> sweep.varied
            ['optimizer.lr']
        """
        return self.manifest.varied

    @property
    def configs(self) -> list[dict[str, Any]]:
        """Each cell's resolved config, by dotted key.

        Example:
            >>> sweep.configs[0]["model.hidden"]
            [2]
        """
        return [each.config for each in self.manifest.cells]

    @cached_property
    def derived(self) -> list[str]:
        """The other config keys that differ between cells, such as an automatic learning rate."""
        return derived_keys(self.configs, self.varied)

    def settings(self, cells: Iterable[int] | None = None) -> pd.DataFrame:
        """Tabulates the settings in which cells differ.

        Args:
            cells: The numbers of the cells to compare. By default, all.

        Returns:
            A row for each of them, with `cell` and each key of `varied` and `derived` in which they differ.

        Example:
            >>> sweep.settings().to_dict("list")
            {'cell': [0, 1], 'optimizer.lr': [0.3, 1.0]}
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
        """Returns a cell's summary metrics, computing the scores that `best` uses if none were stored."""
        summary = self.listing(cell).summary
        if "validation_loss_mean" in summary and TIE_BREAKER not in summary:
            return summary | selection_scores(self.files(cell).table(records.MEMBERS))
        return summary

    @property
    def provenance(self) -> dict[str, str]:
        """How the sweep was made: its `command`, the `versions` of its packages, and its `backend`.

        Example:
            >>> sweep.provenance["command"]
            'basinlab run -m optimizer.lr=0.3,1 ...'
        """
        return self.manifest.provenance

    @property
    def trained(self) -> list[Listing]:
        """The records of the cells whose training did not fail."""
        return [each for each in self.manifest.cells if each.run_id]

    @property
    def run_ids(self) -> list[str]:
        """The ids of the cells' MLflow runs. A run that several cells share is listed once."""
        return [*dict.fromkeys(each.run_id for each in self.manifest.cells if each.run_id)]

    def listing(self, cell: int) -> Listing:
        """Returns the sweep's record of a cell."""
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
        """Raises a SweepError if any cell failed."""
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
        for cell in [each.cell for each in self.trained] if cells is None else cells:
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
        """Reads a table that an analysis made.

        Args:
            name: One of `table_names`.

        Returns:
            The rows of all the cells that have the table, with a `cell` column.

        Example:
            >>> sweep.table("minima")["cell"].unique().tolist()
            [0, 1]
        """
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
        """The names that `table` takes.

        Example:
            >>> "minima" in sweep.table_names
            True
        """
        found = (name for each in self.manifest.cells for names in each.tables.values() for name in names)
        return [name for name in dict.fromkeys(found) if name != "members"]

    def arrays(self, cell: int, analysis: str, *names: str) -> dict[str, np.ndarray]:
        """Reads the arrays that an analysis saved for a cell.

        Args:
            cell: The cell's number.
            analysis: The analysis, such as "census".
            *names: The arrays to read. By default, all.

        Returns:
            The arrays, by name.

        Example:
            >>> sweep.arrays(0, "census", "settled")["settled"].shape
            (8, 9)
        """
        return self.files(cell, analysis).arrays(records.ARRAYS, *names)

    def notes(self, cell: int, analysis: str) -> dict[str, Any]:
        """Returns what an analysis saved for a cell as JSON."""
        return self.files(cell, analysis).json(records.FINDINGS)["notes"]

    def cell_members(self, cell: int) -> pd.DataFrame:
        """Returns the rows of `members` for one cell."""
        members = self.files(cell).table(records.MEMBERS)
        for analysis, names in self.listing(cell).tables.items():
            if "members" in names:
                members = members.merge(self.cell_table(cell, "members", analysis), "left", "member")
        return members

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A row for each cell, with its number, MLflow run, config and summary metrics.

        Example:
            >>> sweep.cells["members"].tolist()
            [8, 8]
        """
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
        """A row for each member of each cell, with its final metrics."""
        return self._stacked(self.cell_members)

    def cell_curves(self, cell: int) -> pd.DataFrame:
        """Returns the rows of `curves` for one cell."""
        arrays = self.files(cell).arrays(records.CURVES)
        epochs, count = arrays.pop("epoch"), len(arrays["loss"])
        columns = {"member": np.arange(count).repeat(len(epochs)), "epoch": np.tile(epochs, count)}
        return pd.DataFrame(columns | {name: values.ravel() for name, values in arrays.items()}, copy=False)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each member and recorded epoch, with its metrics.

        Example:
            >>> list(sweep.curves)
            ['cell', 'member', 'epoch', ...]
        """
        return self._stacked(self.cell_curves)

    def data(self, cell: int = 0) -> Dataset:
        """Reads the data on which a cell was trained.

        Args:
            cell: The cell's number.

        Returns:
            The training set and any held-out sets, after preprocessing.

        Example:
            >>> sweep.data(0).inputs.shape
            (4, 2)
        """
        run_id = self.listing(cell).data_run_id
        if run_id not in self._data:
            self._data[run_id] = records.read_data(self.store, run_id)
        return self._data[run_id]

    def weights(self, cell: int = 0, at: str | int = "end") -> np.ndarray:
        """Returns flat weights (members, P) at "start" (the initialization), "end" or a snapshot's epoch."""
        kept = ["start", "end", *map(str, self.listing(cell).config["train.snapshots"] or ())]
        if str(at) not in kept:
            raise InputError(
                f"cell {cell} has weights at {', '.join(kept)}, not at {at!r}; see train.snapshots"
            )
        return self.files(cell).arrays(records.WEIGHTS, str(at))[str(at)]

    def state(self, cell: int = 0) -> dict[str, np.ndarray]:
        """Reads the final state of a cell's optimizer and example order.

        Args:
            cell: The cell's number.

        Returns:
            The arrays, by their path in the state. The first axis of each is the member.

        Example:
            >>> all(len(array) == 8 for array in sweep.state(0).values())
            True
        """
        return self.files(cell).arrays(records.STATE)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Reads every table, as `basinlab export` writes them.

        Returns:
            The tables, by name.

        Example:
            >>> list(sweep.tables())
            ['cells', 'members', 'curves', ...]
        """
        return {"cells": self.cells, "members": self.members, "curves": self.curves} | self.measured_tables()

    def measured_tables(self) -> dict[str, pd.DataFrame]:
        """The tables that the measurements made, by name."""
        return {name: self.table(name) for name in self.table_names}

    @property
    def pooled_keys(self) -> list[str]:
        """The keys that `best` and the figures pool over: `data.seed` if it was swept, and `seed` with it."""
        seeds = [key for key in (DATA_SEED, SEED) if key in self.varied]
        swept = [key for key in seeds if len({config[key] for config in self.configs}) > 1]
        return swept if DATA_SEED in swept else []

    def pools(self, *keys: str) -> list[CellPool]:
        """Groups the trained cells that differ only in these keys. `pool` describes the arguments."""
        configs = self.configs

        def settings(names: Iterable[str]) -> list[str]:
            return [repr([config.get(name) for name in names]) for config in configs]

        merged = [f"{key}.name" if f"{key}.name" in self.varied else key for key in keys]
        for key in merged or [""]:
            if key not in self.varied or len(set(settings([key]))) < 2:
                varied = ", ".join(self.varied) or "none"
                raise InputError(f"pool takes keys that the sweep varied ({varied}), not {key!r}")
        others = [key for key in self.varied if key not in merged]
        alone = len(set(settings(merged)))
        in_step = [
            key
            for key in others
            if 1 < len(set(settings([key]))) <= len(set(settings([*merged, key]))) == alone
        ]
        if tied := [key for key in in_step if key not in (DATA_SEED, SEED)]:
            raise InputError(f"{tied[0]} moves in step with {', '.join(merged)}; give pool both keys")
        merged += in_step
        groups: dict[str, list[int]] = {}
        for cell, setting in enumerate(settings([key for key in others if key not in merged])):
            if self.listing(cell).run_id:
                groups.setdefault(setting, []).append(cell)
        return [
            CellPool(
                cells,
                {key: [repr(configs[cell].get(key)) for cell in cells] for key in merged},
                [self.design(cell) for cell in cells],
                split_overlaps(configs[cells[0]], self.files(cells[0]).json(records.CELL)["data"]["report"]),
            )
            for cells in groups.values()
        ]

    def pooled_summary(self, pool: CellPool) -> dict[str, float]:
        """Returns the summary metrics of one of the `pools`."""
        members = self._stacked(lambda cell: self.files(cell).table(records.MEMBERS), pool.cells)
        return pool.summary([self.summary(cell) for cell in pool.cells], members)

    def _pooled_row(self, pool: CellPool) -> dict[str, Any]:
        configs = [self.listing(cell).config for cell in pool.cells]
        row: dict[str, Any] = {"cell": pool.cells[0], "cells": pool.cells}
        for key in dict.fromkeys(key for config in configs for key in config if key not in pool.levels):
            values = [config.get(key) for config in configs]
            row[key] = values[0] if all(value == values[0] for value in values) else values
        return row | self.pooled_summary(pool)

    def pool(self, *keys: str) -> pd.DataFrame:
        """Merges the cells that differ only in a key, with intervals that include that key's effect.

        The key's values count as a random sample. For `data.seed`, the intervals allow for the overlap of the
        splits, and are for the result that new data of the same size would give on average.
        docs/statistics.md has the formula and its measured coverage.

        Args:
            *keys: One or more config keys that the sweep varied, such as "data.seed" or "seed".

        Returns:
            A table like `cells`, with a row for each setting of the other keys. `cells` lists the cells that
            a row merges, and `cell` is the first of them. Cells that failed are left out. A setting that
            differs among the merged cells, such as an automatic learning rate, lists each cell's value.

        Raises:
            InputError: The sweep did not vary the key.

        Example:
            >>> sweep.pool("optimizer.lr")[["cells", "members"]].to_dict("records")
            [{'cells': [0, 1], 'members': 16}]
        """
        return pd.DataFrame([self._pooled_row(pool) for pool in self.pools(*keys)])

    def best(self) -> pd.Series:
        """Chooses the cell with the best validation score. Test metrics play no part.

        If the sweep varied `data.seed`, it chooses the best setting over all the splits, never the luckiest
        split.

        Returns:
            That cell's row of `cells`, or that setting's row of `pool("data.seed")`.

        Raises:
            InputError: The sweep has no validation set, or its cells have different ones.

        Example:
            >>> overrides = ["data=iris", "data.validation_fraction=0.2", "train.epochs=0,5",
            ...     "population.inits=4"]
            >>> tuned = basinlab.run([*overrides, "census.enabled=false", "figures.enabled=false"],
            ...     quiet=True)
            >>> int(tuned.best()["train.epochs"])
            5
        """
        if not self.pooled_keys:
            best = best_cell(self.cells, self.members)
            self._check_same_validation_sets(best, self.members["cell"].unique())
            return self.cells.iloc[best]
        pools = self.pools(*self.pooled_keys)
        # A setting that lost a split to a failure could owe its score to that, so it does not compete.
        splits = {seed for pool in pools for seed in pool.levels[DATA_SEED]}
        whole = {pool.cells[0]: pool for pool in pools if set(pool.levels[DATA_SEED]) == splits}
        if not whole:
            raise InputError("best() compares settings on the same splits, but none has every data.seed")
        first = {cell: number for number, pool in whole.items() for cell in pool.cells}
        members = self.members[self.members["cell"].isin(first)]
        best = best_cell(self.cells.drop(columns=DATA_SEED), members.assign(cell=members["cell"].map(first)))
        seed = self.listing(best).config[DATA_SEED]
        self._check_same_validation_sets(
            best, [c for c in first if self.listing(c).config[DATA_SEED] == seed]
        )
        return pd.Series(self._pooled_row(whole[best]), name=best)

    def _check_same_validation_sets(self, best: int, cells: Iterable[int]) -> None:
        for cell in cells:
            if self.listing(cell).data_run_id == self.listing(best).data_run_id:
                continue
            if not same_validation_set(self.data(best), self.data(cell)):
                raise InputError(
                    f"best() compares cells on the same validation set, but cells {best} and {cell} keep "
                    "different examples: their columns have different gaps or lags"
                )
