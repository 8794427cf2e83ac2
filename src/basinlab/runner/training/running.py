"""Trains the planned cells that are not stored yet, measures them, and stores the sweep."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING

from basinlab.analysis.parallel import Workers
from basinlab.engine.job import Job
from basinlab.engine.part import Part
from basinlab.errors import StoreError, one_line
from basinlab.measurements.kit.results import Results
from basinlab.report.terminal import Terminal, counted
from basinlab.runner.machine import local_threads
from basinlab.runner.measuring import Machines, measure
from basinlab.runner.planning.limits import check_disk
from basinlab.runner.planning.plan import Cell
from basinlab.runner.signals import Stop, deferred_signals
from basinlab.runner.training.executor import Pool, Trainer, threads, work
from basinlab.runner.training.outcome import entry_of, outcome_of
from basinlab.runner.training.resuming import CheckpointManager
from basinlab.store import records
from basinlab.store.checkpoints import Checkpoints
from basinlab.store.faults import DamageError, DeniedError
from basinlab.store.files import RunFiles
from basinlab.store.labels import run_name
from basinlab.store.records import Listing, Manifest, Outcome
from basinlab.store.runs import KEY_TAG, Entry
from basinlab.store.schema import NoStoreError
from basinlab.store.tracking import Store

if TYPE_CHECKING:
    from basinlab.runner.training.cluster import DaskPool


def _shown(entry: Entry, cell: Cell, seconds: float) -> Entry:
    """Gives a cell's run its short name, its data set and its duration."""
    source = PurePath(cell.config.get("data.path") or "").name or cell.config["data.name"]
    data = ("from Python" if source == "file" else source, cell.data.digest, cell.data.describe())
    return replace(entry, name=run_name(cell.name, cell.key), data=data, seconds=seconds)


class _Recorder:
    """Stores cells, and lists them for the sweep. Cells of one key and one study share a run."""

    def __init__(self, store: Store, cells: Sequence[Cell], origin: dict[str, str]) -> None:
        self.store, self._origin = store, origin
        data_runs = records.write_data(store, (cell.data for cell in cells))
        self.listings = [
            Listing(c.number, c.name, dict(c.config), c.key, data_runs[c.data.digest], c.asked) for c in cells
        ]
        self._stored = store.look_up(KEY_TAG, (cell.key for cell in cells))
        self._runs: dict[tuple[str, str], str] = {}

    def _list(self, cell: Cell, run_id: str, summary: dict[str, float]) -> None:
        self._runs[cell.key, cell.requested.name] = run_id
        self.listings[cell.number].run_id, self.listings[cell.number].summary = run_id, dict(summary)

    def write(self, cell: Cell, outcome: Outcome, seconds: float, built_on: str | None = None) -> None:
        if (run_id := self._runs.get((cell.key, cell.requested.name))) is None:
            entry = _shown(entry_of(cell, outcome, built_on), cell, seconds)
            run_id = self.store.write(cell.requested.name, entry, outcome.files())
        self._list(cell, run_id, outcome.about["summary"])

    def reuse(self, cell: Cell) -> bool:
        """Lists the cell if it is stored, and returns whether it is. One from another study is copied."""
        study, runs = self.store.study(cell.requested.name), self._stored[cell.key]
        for run in sorted(runs, key=lambda run: run.experiment_id != study):
            if about := records.cell_record(self.store, run.run_id):
                if run.experiment_id == study:
                    self._list(cell, run.run_id, about["summary"])
                else:
                    outcome = Outcome.read(RunFiles(self.store, run.run_id))
                    outcome.about |= {"config": cell.config, "provenance": self._origin}
                    self.write(cell, outcome, run.seconds)
                return True
        return False

    def fail(self, cell: Cell, error: Exception) -> None:
        message = self.listings[cell.number].error = one_line(error)
        entry = Entry("cell", cell.key, cell.name, cell.config, tags={"basinlab.error": message})
        self.store.write(cell.requested.name, _shown(entry, cell, 0), {}, "FAILED")


class _Executor(ExitStack):
    """The sweep's workers. A cluster is started when it is first needed, for training and analyses alike."""

    def __init__(self, cells: Sequence[Cell], terminal: Terminal) -> None:
        super().__init__()
        self._cells, self._terminal, self.spec = cells, terminal, cells[0].requested.executor

    @cached_property
    def _cluster(self) -> "DaskPool":
        from basinlab.runner.training.cluster import cluster  # Dask is an extra

        own_code = {cell.job: cell.own_code for cell in self._cells}
        return self.enter_context(cluster(self.spec, own_code, self._terminal.err.print))

    def for_training(self) -> AbstractContextManager[Pool]:
        return threads(local_threads(self.spec)) if self.spec.name == "local" else nullcontext(self._cluster)

    def for_analyses(self, job: Job) -> Workers:
        from basinlab.runner.training.cluster import AnalysisWorkers

        return AnalysisWorkers(self._cluster, job)


def _train(
    groups: Sequence[Sequence[Cell]],
    recorder: _Recorder,
    origin: dict[str, str],
    terminal: Terminal,
    executor: _Executor,
    stop: Stop,
) -> None:
    """Trains and stores one cell of each group. The cells of a group have the same key."""
    cells = [group[0] for group in groups]
    jobs, checkpoints = [cell.job for cell in cells], CheckpointManager(recorder.store, cells)
    check_disk(recorder.store.location, jobs)

    def finish(number: int, result: Part | Exception) -> None:
        try:
            outcome = outcome_of(cells[number], result, origin) if isinstance(result, Part) else result
        except Exception as error:
            outcome = error
        for cell in groups[number]:
            if isinstance(outcome, Outcome):
                recorder.write(cell, outcome, trainer.durations[number], checkpoints.built_on.get(number))
            else:
                terminal.err.print(f"Cell {cell.number} ({cell.name}) failed: {one_line(outcome)}")
                recorder.fail(cell, outcome)
        if isinstance(outcome, Outcome):
            checkpoints.forget(cells[number].key)

    with (
        executor.for_training() as pool,
        terminal.progress("Training", len(jobs), sum(map(work, jobs)), done="Trained") as progress,
    ):
        trainer = Trainer(pool, checkpoints, executor.spec.checkpoint_seconds, progress.share_of, stop)
        lost: StoreError | None = None
        for number, result in trainer.train(jobs):
            if lost is None:
                try:
                    finish(number, result)
                except StoreError as error:
                    lost, stop.asked = error, True  # so that the parts in hand are saved too
            if lost is not None and isinstance(result, Part):
                with suppress(StoreError):
                    checkpoints.save(number, result)
            progress.cell_done()
            del result  # before the next cell takes as much memory
        if lost is not None:
            raise lost
        if stop.asked:
            raise KeyboardInterrupt
    if checkpoints.resumed:
        terminal.err.print(f"Resumed from a checkpoint: {counted(len(checkpoints.resumed), 'cell')}.")
    if checkpoints.built_on:
        terminal.err.print(f"Built on a stored cell: {counted(len(checkpoints.built_on), 'cell')}.")


def stored_keys(cells: Sequence[Cell]) -> set[str]:
    """Returns the keys of the cells that are already stored. It writes nothing, and creates no store."""
    try:
        store = Store(cells[0].requested.store)
    except NoStoreError:
        return set()
    return {
        key
        for key, runs in store.look_up(KEY_TAG, (cell.key for cell in cells)).items()
        if any(records.cell_record(store, run.run_id, retire=False) for run in runs)
    }


def _store_cells(
    store: Store,
    cells: Sequence[Cell],
    origin: dict[str, str],
    terminal: Terminal,
    executor: _Executor,
    launched: bool,
) -> list[Listing]:
    with deferred_signals() as stop:
        store.tidy()
        recorder, missing = _Recorder(store, cells, origin), defaultdict(list)
        for cell in cells:
            if stop.asked:
                raise KeyboardInterrupt
            if cell.key in missing or not recorder.reuse(cell):
                missing[cell.key].append(cell)
        checkpoints = Checkpoints(store.location)
        for key in checkpoints.keys() & {cell.key for cell in cells} - missing.keys():
            checkpoints.drop(key)  # left by a kill just after the cell was stored
        stored = len(cells) - sum(map(len, missing.values()))
        if stored and not launched:
            terminal.err.print(f"Already stored: {counted(stored, 'cell')}.")
        if any(cell.own_code and cell.own_code.with_metrics.opaque for cell in cells):
            terminal.err.print(
                "Your code calls back into Python, where no change can be seen, so it is always trained anew."
            )
        if missing:
            _train(list(missing.values()), recorder, origin, terminal, executor, stop)
    return recorder.listings


def run_cells(
    cells: Sequence[Cell],
    varied: list[str],
    origin: dict[str, str],
    terminal: Terminal,
    write_sweep: bool = True,
    launched: bool = False,
) -> Results:
    """Trains the missing cells, measures all of them, and stores the sweep.

    Args:
        cells: The planned cells.
        varied: The config keys that are swept.
        origin: The provenance to store with the results.
        terminal: Shows the progress.
        write_sweep: With False, only the cells are stored, and the sweep that is returned has the id "".
        launched: Whether a Hydra launcher or sweeper has just stored the cells for this same command. They
            are then not announced as already stored.

    Returns:
        The sweep. A cell that failed is listed in it with its error.
    """
    first = cells[0].requested
    store = Store(first.store, create=True)
    try:
        with _Executor(cells, terminal) as executor:
            listings = _store_cells(store, cells, origin, terminal, executor, launched)
            manifest = Manifest(first.name, varied, origin, listings)
            cluster = None if executor.spec.name == "local" else executor.for_analyses
            machines = Machines(local_threads(executor.spec), executor.spec.checkpoint_seconds, cluster)
            measure(Results(store, "", manifest), cells, machines, terminal)
        with deferred_signals():
            sweep_id = records.write_sweep(store, manifest) if write_sweep else ""
    except StoreError as error:
        if isinstance(error, DeniedError) or isinstance(error.__cause__, DamageError):  # it would fail again
            raise
        raise StoreError(
            f"{error}. Finished work is kept, and the same command goes on from there"
        ) from error
    return Results(store, sweep_id, manifest)
