"""Runs a sweep. `basinlab run` and `basinlab.run` both come here."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from basinlab.errors import InputError, SweepError
from basinlab.store import records
from basinlab.store.files import RunFiles
from basinlab.store.records import Listing, Manifest, Outcome
from basinlab.store.tracking import Entry, Store
from basinlab.sweep.compose import Composed, Composer
from basinlab.sweep.executor import train_all, work
from basinlab.sweep.loaded import Sweep
from basinlab.sweep.outcome import entry_of, outcome_of
from basinlab.sweep.plan import Cell, plan
from basinlab.sweep.provenance import provenance
from basinlab.sweep.terminal import Terminal


class _Recorder:
    """Stores cells, and lists them for the sweep. Cells of one key and one study share a run."""

    def __init__(self, store: Store, cells: Sequence[Cell]) -> None:
        self.store = store
        data_runs = {
            digest: records.write_data(store, data)
            for digest, data in {c.data.digest: c.data for c in cells}.items()
        }
        self.listings = [Listing(c.number, c.name, c.config, c.key, data_runs[c.data.digest]) for c in cells]
        self._runs: dict[tuple[str, str], str] = {}

    def _list(self, cell: Cell, run_id: str, summary: dict[str, float]) -> None:
        self._runs[cell.key, cell.spec.name] = run_id
        self.listings[cell.number].run_id, self.listings[cell.number].summary = run_id, summary

    def write(self, cell: Cell, outcome: Outcome) -> None:
        run_id = self._runs.get((cell.key, cell.spec.name))
        run_id = run_id or self.store.write(cell.spec.name, entry_of(cell, outcome), outcome.files())
        self._list(cell, run_id, outcome.about["summary"])

    def reuse(self, cell: Cell) -> bool:
        """Whether the cell was stored before. One from another study is copied, so that this study shows it."""
        runs = self.store.find("cell", cell.key)
        for run in runs:
            if run.info.experiment_id == self.store.study(cell.spec.name):
                self._list(
                    cell, run.info.run_id, RunFiles(self.store, run.info.run_id).json(records.CELL)["summary"]
                )
                return True
        if runs:
            self.write(cell, Outcome.read(RunFiles(self.store, runs[0].info.run_id)))
        return bool(runs)

    def fail(self, cell: Cell, error: Exception) -> None:
        message = self.listings[cell.number].error = f"{type(error).__name__}: {error}".strip().splitlines()[
            0
        ]
        entry = Entry("cell", cell.key, cell.name, cell.config, tags={"basinlab.error": message})
        self.store.write(cell.spec.name, entry, {}, "FAILED")


def _varied(composed: Sequence[Composed], config: dict[str, Any]) -> list[str]:
    keys = dict.fromkeys(key for each in composed for key in each.swept)
    return [f"{key}.name" if f"{key}.name" in config else key for key in keys]


def run(
    overrides: Sequence[str] = (),
    *,
    data: Any = None,
    config_dir: str | os.PathLike[str] | None = None,
    config_name: str = "config",
    quiet: bool = False,
) -> Sweep:
    """Train and store every cell of a sweep that is not stored yet.

    `overrides` are in Hydra's grammar, as in `["data=iris", "optimizer.lr=0.01,0.1"]`. `data` is a DataFrame or
    a pair (inputs, targets) to train on. `config_dir` holds group and experiment files of your own.

    Raises InputError before any training where a cell is at fault, and SweepError after it where one failed.
    """
    if isinstance(overrides, str) or not all(isinstance(line, str) for line in overrides):
        raise InputError(
            'overrides must be a list of strings, such as ["data=iris", "optimizer.lr=0.01,0.1"]'
        )
    terminal = Terminal(quiet)
    composed = Composer(config_dir, config_name).cells(overrides, own_data=data is not None)
    cells = plan(composed, data)
    terminal.planned(cells)

    flags = [
        *(["--config-dir", os.fspath(config_dir)] if config_dir else []),
        *(["--config-name", config_name] * (config_name != "config")),
    ]
    origin = provenance(["run", "-m", *flags, *overrides])
    first = cells[0].spec
    store = Store(first.store, create=True)
    recorder = _Recorder(store, cells)
    missing: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        if cell.key in missing or not recorder.reuse(cell):
            missing[cell.key].append(cell)

    groups = list(missing.values())
    jobs = [group[0].job for group in groups]
    with (
        terminal.progress(len(cells) - sum(map(len, groups)), len(jobs), sum(map(work, jobs))) as progress,
        closing(train_all(jobs, first.executor.workers, progress.advance)) as trained,
    ):
        for number, result in trained:
            if isinstance(result, Exception):
                for cell in groups[number]:
                    recorder.fail(cell, result)
            else:
                outcome = outcome_of(groups[number][0], result, origin)
                for cell in groups[number]:
                    recorder.write(cell, outcome)
            progress.cell_done()

    manifest = Manifest(first.name, _varied(composed, cells[0].config), origin, recorder.listings)
    sweep = Sweep(store, records.write_sweep(store, manifest, {}), manifest)
    terminal.show(sweep)
    if failures := [listing for listing in manifest.cells if listing.error]:
        raise SweepError(
            f"{len(failures)} of {len(cells)} cells failed; the rest are in sweep {sweep.id}. "
            f"Cell {failures[0].cell} ({failures[0].name}): {failures[0].error}"
        )
    return sweep
