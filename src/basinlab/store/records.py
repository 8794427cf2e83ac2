"""What is stored for a data set, a cell and a sweep. docs/store.md describes the format."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
from mlflow.entities import Run

from basinlab.data import Dataset
from basinlab.errors import StoreError
from basinlab.store.disk import Files, Writer
from basinlab.store.faults import DeniedError
from basinlab.store.files import IncompleteError, RunFiles, arrays_file, json_file, table_file, with_record
from basinlab.store.markdown import escaped
from basinlab.store.old_commands import EXPECT, UNCHECKED, pinned
from basinlab.store.runs import KEY_TAG, TAG_LENGTH, Entry
from basinlab.store.tracking import DATA_STUDY, NOTE_TAG, Store

CELL, MEMBERS, WEIGHTS = "cell.json", "members.parquet", "weights.npz"
CURVES, STATE, GIVEN = "curves.npz", "state.npz", "given.npz"
FINDINGS, ARRAYS = "findings.json", "arrays.npz"
SWEEP, DATA, DATA_RECORD = "sweep.json", "data.npz", "data.json"


@dataclass
class Outcome:
    """What training a cell gave."""

    about: dict[str, Any]  # its config, layout, design, summary and provenance
    members: pd.DataFrame
    weights: dict[str, np.ndarray]  # "start", "end" and each snapshot's epoch -> (members, P)
    curves: dict[str, np.ndarray]  # "epoch", and each metric -> (members, epochs)
    state: dict[str, np.ndarray]  # of the optimizer and the order, at the end
    given: dict[str, np.ndarray]  # the order's table, and the hyperparameters that vary by member

    def files(self) -> dict[str, Writer]:
        """Returns a writer for each file of the cell's run."""
        files = {
            MEMBERS: table_file(self.members),
            WEIGHTS: arrays_file(self.weights),
            CURVES: arrays_file(self.curves),
            STATE: arrays_file(self.state),
            GIVEN: arrays_file(self.given),
        }
        return with_record(files, CELL, self.about)

    @classmethod
    def read(cls, files: RunFiles) -> "Outcome":
        """Reads a stored cell."""
        return cls(
            files.json(CELL), files.table(MEMBERS), *map(files.arrays, (WEIGHTS, CURVES, STATE, GIVEN))
        )


@dataclass
class Findings:
    """What an analysis found in one cell.

    `summary` joins the cell's row and its metrics. The table "members", which has a `member` column, joins
    the cell's members.
    """

    summary: dict[str, float] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)  # anything that JSON holds

    def files(self, folder: str, settings: dict[str, Any]) -> dict[str, Writer]:
        """Returns a writer for each file, by its path in the cell's run."""
        about = {
            "settings": settings,
            "summary": self.summary,
            "tables": list(self.tables),
            "notes": self.notes,
        }
        files = {f"{name}.parquet": table_file(table) for name, table in self.tables.items()}
        files = with_record(files | {ARRAYS: arrays_file(self.arrays)}, FINDINGS, about)
        return {folder + name: write for name, write in files.items()}


@dataclass
class Listing:
    """A cell as its sweep lists it. Cells of several sweeps may point to one run."""

    cell: int
    name: str
    config: dict[str, Any]  # by dotted key, each `auto` resolved
    key: str
    data_run_id: str
    asked: dict[str, dict[str, Any]]  # each analysis's settings, before `auto` was resolved
    run_id: str | None = None  # None where the cell failed
    error: str | None = None
    summary: dict[str, float] = field(default_factory=dict)
    analyses: dict[str, str] = field(default_factory=dict)  # name -> its folder in the run
    tables: dict[str, list[str]] = field(default_factory=dict)  # an analysis -> the tables that it made
    minima: list[int] | None = None  # the sweep's number for each of the cell's own minima
    landscape: int | None = None  # cells with the same number share their minima's numbers
    ruled_out: dict[str, str] = field(default_factory=dict)  # an analysis -> why the cell cannot have it

    def forget_findings(self, summary: dict[str, float]) -> None:
        """Returns the listing to its state after training, when it had this summary."""
        self.summary, self.analyses, self.tables = summary, {}, {}
        self.minima = self.landscape = self.error = None


@dataclass
class Manifest:
    """A sweep's own record: its study's name, how it was made, and its cells."""

    name: str
    varied: list[str]  # the columns that the sweep varied
    provenance: dict[str, str]
    cells: list[Listing]

    @property
    def made_by_0_1(self) -> bool:
        """Whether basinlab 0.1 made the sweep. Every later version stores the key `init.grid`."""
        return "init.grid" not in self.cells[0].config

    def files(self) -> dict[str, Writer]:
        """Returns the writer of the record. `asdict` would copy it first, and take seven times as long."""
        return {SWEEP: json_file(vars(self) | {"cells": [vars(each) for each in self.cells]})}


def cell_record(store: Store, run_id: str, retire: bool = True) -> dict[str, Any] | None:
    """Returns what a cell's run says `about` itself, or None unless all its files are whole.

    With `retire`, a run that has lost a file or part of one, as in half a copy, is marked as FAILED. A run
    whose whole folder is out of sight is left as it is, because its files may be there for others, or later.
    """
    try:
        return RunFiles(store, run_id).record(CELL)
    except IncompleteError as error:
        if retire and store.in_sight(run_id):
            with suppress(DeniedError):  # it is another user's
                store.retire(run_id, str(error))
        return None


# By run id. A sweep's report and figures read its data while the cells still hold it, which would double it.
_LARGE_DATA: WeakValueDictionary[str, Dataset] = WeakValueDictionary()


def _mended(store: Store, run_id: str, files: Files) -> bool:
    """Whether a data set's run is whole, or could be written again. That mends the sweeps that use it."""
    stored = RunFiles(store, run_id)
    try:
        stored.record(DATA_RECORD)
    except IncompleteError:
        if not store.in_sight(run_id):
            return False
        with suppress(StoreError):  # basinlab 0.2 and earlier kept no sizes, and a whole file stays as it is
            stored.read(DATA, _load_data)
            files = {DATA_RECORD: json_file({"sizes": {DATA: store.sizes(run_id)[DATA]}})}
        try:
            store.attach(run_id, files)
        except DeniedError:
            return False
    return True


def write_data(store: Store, datasets: Iterable[Dataset]) -> dict[str, str]:
    """Stores each distinct data set once, and returns the id of its run, by digest."""
    distinct = {data.digest: data for data in datasets}
    stored, runs = store.look_up(KEY_TAG, distinct), {}
    for digest, data in distinct.items():
        files = with_record({DATA: partial(_save_data, data)}, DATA_RECORD, {})
        found = next((run.run_id for run in stored[digest] if _mended(store, run.run_id, files)), None)
        entry = Entry("data", digest, digest[:12], tags={NOTE_TAG: escaped(data.describe())})
        runs[digest] = found or store.write(DATA_STUDY, entry, files)
        if data.inputs.nbytes > 2**25:
            _LARGE_DATA[runs[digest]] = data
    return runs


def _save_data(data: Dataset, path: Path) -> None:
    with path.open("wb") as file:
        data.write(file)


def _load_data(path: Path) -> Dataset:
    try:
        return Dataset.read(path)
    except StoreError as error:
        if error.__cause__:  # damage, which the caller reports with the file's name
            raise ValueError(error.__cause__) from error
        raise


def read_data(store: Store, run_id: str) -> Dataset:
    """Reads a stored data set, unless it is a large one that this process still holds."""
    return _LARGE_DATA.get(run_id) or RunFiles(store, run_id).read(DATA, _load_data)


def provenance_tags(provenance: Mapping[str, str]) -> dict[str, str]:
    """Returns the MLflow tags that show how a run was made."""
    tags = {f"basinlab.{name}": text for name, text in provenance.items()}
    if len(provenance["command"]) > TAG_LENGTH:  # cut short it could still run, with other values
        tags["basinlab.command"] = "(The command is too long for an MLflow tag. basinlab show prints it.)"
    if "git_commit" in provenance:
        tags["mlflow.source.git.commit"] = provenance["git_commit"]
    return tags


def write_sweep(store: Store, manifest: Manifest) -> str:
    """Stores a new sweep, and returns its id."""
    tags = provenance_tags(manifest.provenance) | {
        "basinlab.study": manifest.name,
        "basinlab.cells": str(len(manifest.cells)),
    }
    entry = Entry("sweep", "", f"sweep over {', '.join(manifest.varied) or 'one cell'}", tags=tags)
    return store.write(manifest.name, entry, manifest.files())


def rewrite_sweep(store: Store, run_id: str, manifest: Manifest) -> None:
    """Replaces the record of a stored sweep."""
    store.attach(run_id, manifest.files())
    store.log(run_id, tags=provenance_tags(manifest.provenance))


def read_sweep(store: Store, run_id: str) -> Manifest:
    """Reads a sweep's record. The command of a sweep from basinlab 0.1 is made safe to run again."""
    stored = RunFiles(store, run_id).json(SWEEP)
    manifest = Manifest(**stored | {"cells": [Listing(**cell) for cell in stored["cells"]]})
    if manifest.made_by_0_1:
        configs = [each.config for each in manifest.cells]
        manifest.provenance["command"] = pinned(manifest.provenance["command"], configs, manifest.varied)
    return manifest


def find_sweep(store: Store, sweep_id: str | None, what: str = "sweep") -> str:
    """Returns the whole id that begins with `sweep_id`, or the latest. `what` names it in an error."""
    runs = store.find("sweep", limit=None if sweep_id else 1)
    ids = [run.info.run_id for run in runs if run.info.run_id.startswith(sweep_id or "")]
    if len(ids) > 1:
        raise StoreError(
            f"{len(ids)} sweeps in {store.location} begin with {sweep_id!r}; give more of the id"
        )
    if not ids:
        which = f"{what} {sweep_id!r}; `basinlab ls` lists them" if sweep_id else "finished sweep"
        raise StoreError(f"the store {store.location} has no {which}")
    return ids[0]


def _listed_command(store: Store, run: Run) -> str:
    command: str = run.data.tags["basinlab.command"]
    if "basinlab 0.1." not in run.data.tags["basinlab.versions"]:
        return command
    try:
        return read_sweep(store, run.info.run_id).provenance["command"]
    except StoreError:  # a sweep whose files are out of reach is still listed
        return command if EXPECT in command else f"{command} {EXPECT}{UNCHECKED}"


def list_sweeps(store: Store) -> pd.DataFrame:
    """Returns a row for each sweep, newest first."""
    time = partial(pd.Timestamp, unit="ms", tz="UTC")
    rows = [
        (
            run.info.run_id,
            time(run.info.start_time),
            run.data.tags["basinlab.study"],
            run.data.tags["basinlab.cells"],
            _listed_command(store, run),
        )
        for run in store.find("sweep")
    ]
    return pd.DataFrame(rows, columns=["sweep", "time", "study", "cells", "command"]).astype({"cells": int})
