"""Frees disk: removes sweeps, with the cells, analyses and data sets that no other sweep uses."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from mlflow.entities import Run

from basinlab.errors import StoreError
from basinlab.store import labels, records
from basinlab.store.checkpoints import Checkpoints
from basinlab.store.faults import DeniedError
from basinlab.store.records import Manifest
from basinlab.store.runs import KEY_TAG, KIND_TAG
from basinlab.store.tracking import Store


@dataclass(frozen=True)
class Removal:
    """What removing some sweeps takes away, and what it keeps. Nothing changes until `carry_out`.

    Attributes:
        sweeps: The runs of the sweeps.
        cells: The runs of the cells that go.
        data: The runs of the data sets that go.
        kept: The runs of those sweeps' cells that another sweep lists.
        analyses: By the id of such a run, the folders of the analyses that only those sweeps use.
        checkpoints: The keys of the checkpoints that go.
        followers: The ids of the other sweeps whose commands take their initializations from one of these.
        size: The bytes of all the files that go.
    """

    sweeps: list[Run]
    cells: list[Run]
    data: list[Run]
    kept: list[Run]
    analyses: dict[str, set[str]]
    checkpoints: set[str]
    followers: list[str]
    size: int

    @property
    def ids(self) -> set[str]:
        """The runs, the folders and the checkpoints that go."""
        folders = {f"{run_id}/{folder}" for run_id, each in self.analyses.items() for folder in each}
        return (
            folders | self.checkpoints | {run.info.run_id for run in (*self.sweeps, *self.cells, *self.data)}
        )

    def carry_out(self, store: Store) -> int:
        """Removes it all. The sweeps go first, so an interruption never leaves one without its cells.

        Returns:
            The number of cells and data sets that stay, because they are another user's.
        """
        denied = 0
        for sweep in self.sweeps:
            store.delete(sweep.info.run_id)
        for run in (*self.cells, *self.data):
            try:
                store.delete(run.info.run_id)
            except DeniedError:
                denied += 1
        for run_id, folders in self.analyses.items():
            store.remove(run_id, folders)
        for key in self.checkpoints:
            Checkpoints(store.location).drop(key)
        studies = {run.info.experiment_id for run in (*self.sweeps, *self.cells, *self.kept)}
        labels.unlabel(store, [sweep.info.run_id for sweep in self.sweeps], self.kept, studies)
        return denied


def _used(manifests: Iterable[Manifest]) -> dict[str, set[str]]:
    """The runs that these sweeps list, each with the folders of its analyses that they list."""
    used: dict[str, set[str]] = defaultdict(set)
    for cell in (cell for manifest in manifests for cell in manifest.cells):
        used.setdefault(cell.data_run_id, set())
        if cell.run_id:
            used[cell.run_id] |= {folder.rstrip("/") for folder in cell.analyses.values()}
    return used


def plan_removal(store: Store, sweep_ids: Collection[str], unlisted: bool = False) -> Removal:
    """Finds what would go with these sweeps. It changes nothing.

    Args:
        store: The store.
        sweep_ids: The whole ids of the sweeps.
        unlisted: Whether all that stopped commands left goes too: the cells and data sets that no sweep
            lists, and every checkpoint.

    Raises:
        StoreError: If a sweep that stays cannot be read, so that what it uses is unknown.
    """
    sweeps, going, staying = [], [], {}
    for run in store.find("sweep"):
        if (sweep_id := run.info.run_id) in sweep_ids:
            sweeps.append(run)
            with suppress(StoreError):  # a damaged sweep can go, and leaves its cells unlisted
                going.append(records.read_sweep(store, sweep_id))
            continue
        try:
            staying[sweep_id] = records.read_sweep(store, sweep_id)
        except StoreError as error:
            raise StoreError(
                f"nothing is removed, because sweep {sweep_id[:8]} may use the same cells and cannot be "
                f"read. Remove it too, or mend it: {error}"
            ) from error

    theirs, needed = _used(going), _used(staying.values())
    runs = store.runs(theirs)
    if unlisted:
        found = (run for kind in ("cell", "data") for run in store.find(kind))
        runs |= {run.info.run_id: run for run in found if run.info.run_id not in needed}
    cells = {run_id: run for run_id, run in runs.items() if run.data.tags[KIND_TAG] == "cell"}
    gone = [run_id for run_id in runs if run_id not in needed]
    analyses = {run_id: theirs[run_id] - needed[run_id] for run_id in cells if run_id in needed}
    starts = {
        sweep_id: {cell.config.get("init.sweep") for cell in manifest.cells} - {None}
        for sweep_id, manifest in staying.items()
    }
    checkpoints = Checkpoints(store.location)
    keys = tuple(cells[run_id].data.tags[KEY_TAG] for run_id in gone if run_id in cells)
    abandoned = {key for key in checkpoints.keys() if unlisted or key.startswith(keys)}  # noqa: SIM118
    folders: list[tuple[str, str | None]] = [(run_id, None) for run_id in (*sweep_ids, *gone)]
    folders += [(run_id, folder) for run_id, each in analyses.items() for folder in each]
    file_sizes = (size for folder in folders for _, size in store.walk(*folder))
    return Removal(
        sweeps=sweeps,
        cells=[runs[run_id] for run_id in gone if run_id in cells],
        data=[runs[run_id] for run_id in gone if run_id not in cells],
        kept=[cells[run_id] for run_id in analyses],
        analyses={run_id: each for run_id, each in analyses.items() if each},
        checkpoints=abandoned,
        followers=[each for each, sources in starts.items() if sources & set(sweep_ids)],
        size=sum(file_sizes) + sum(map(checkpoints.size, abandoned)),
    )
