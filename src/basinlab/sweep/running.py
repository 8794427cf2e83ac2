"""Planned cells → a stored sweep."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

from basinlab.errors import one_line
from basinlab.store import records
from basinlab.store.files import RunFiles
from basinlab.store.location import Location
from basinlab.store.records import Listing, Manifest, Outcome
from basinlab.store.results import Results
from basinlab.store.tracking import Entry, Store
from basinlab.sweep.analysing import analyse
from basinlab.sweep.executor import train_all, work
from basinlab.sweep.loaded import Sweep
from basinlab.sweep.outcome import entry_of, outcome_of
from basinlab.sweep.plan import Cell
from basinlab.sweep.terminal import Terminal, counted


class _Recorder:
    """Stores cells, and lists them for the sweep. Cells of one key and one study share a run."""

    def __init__(self, store: Store, cells: Sequence[Cell]) -> None:
        self.store = store
        data_runs = {
            digest: records.write_data(store, data)
            for digest, data in {c.data.digest: c.data for c in cells}.items()
        }
        self.listings = [
            Listing(c.number, c.name, c.config, c.key, data_runs[c.data.digest], c.asked) for c in cells
        ]
        self._runs: dict[tuple[str, str], str] = {}

    def _list(self, cell: Cell, run_id: str, summary: dict[str, float]) -> None:
        self._runs[cell.key, cell.spec.name] = run_id
        self.listings[cell.number].run_id, self.listings[cell.number].summary = run_id, dict(summary)

    def write(self, cell: Cell, outcome: Outcome) -> None:
        run_id = self._runs.get((cell.key, cell.spec.name))
        run_id = run_id or self.store.write(cell.spec.name, entry_of(cell, outcome), outcome.files())
        self._list(cell, run_id, outcome.about["summary"])

    def reuse(self, cell: Cell) -> bool:
        """Whether the cell was stored before. One from another study is copied, so that this one shows it."""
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
        message = self.listings[cell.number].error = one_line(error)
        entry = Entry("cell", cell.key, cell.name, cell.config, tags={"basinlab.error": message})
        self.store.write(cell.spec.name, entry, {}, "FAILED")


def stored_keys(cells: Sequence[Cell]) -> set[str]:
    """The keys of those cells that would not be trained again. Writes nothing, and creates no store."""
    database = Location.of(cells[0].spec.store).database
    if database and not database.exists():
        return set()
    store = Store(cells[0].spec.store)
    return {cell.key for cell in cells if store.find("cell", cell.key, limit=1)}


def run_cells(
    cells: Sequence[Cell],
    varied: list[str],
    origin: dict[str, str],
    terminal: Terminal,
    write_sweep: bool = True,
) -> Sweep:
    """Train what is missing, analyse it, and store the sweep. A failed cell is listed with its error.

    Without `write_sweep` only the cells are stored, and the sweep that is returned has the id "".
    """
    first = cells[0].spec
    store = Store(first.store, create=True)
    recorder = _Recorder(store, cells)
    missing: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        if cell.key in missing or not recorder.reuse(cell):
            missing[cell.key].append(cell)

    groups = list(missing.values())
    jobs = [group[0].job for group in groups]
    if stored := len(cells) - sum(map(len, groups)):
        terminal.err.print(f"Already stored: {counted(stored, 'cell')}.")
    with (
        terminal.progress("Trained", len(jobs), sum(map(work, jobs))) as progress,
        closing(train_all(jobs, first.executor.workers, progress.share_of)) as trained,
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

    manifest = Manifest(first.name, varied, origin, recorder.listings)
    analyse(Results(store, "", manifest), cells, first.executor.workers, terminal)
    return Sweep(store, records.write_sweep(store, manifest) if write_sweep else "", manifest)
