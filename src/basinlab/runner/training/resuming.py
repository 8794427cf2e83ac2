"""Restores training that is already done, from a cell's checkpoints or from a stored cell of its family.

A part comes from a stored cell only where it equals, bit for bit, the part that new training would reach.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import jax
import numpy as np
import pandas as pd

from basinlab.engine.job import Job, curve_epochs, divergence_check_epochs
from basinlab.engine.loop import RUNNING
from basinlab.engine.part import DIVERGED, STATUSES, Part, blank_part, part_from, trace
from basinlab.errors import StoreError
from basinlab.runner import keys
from basinlab.runner.machine import local_threads
from basinlab.runner.planning import limits
from basinlab.runner.planning.plan import Cell
from basinlab.runner.training.beginnings import SweepBeginnings, still_needed
from basinlab.runner.training.outcome import state_arrays
from basinlab.store.checkpoints import Checkpoints
from basinlab.store.files import RunFiles
from basinlab.store.records import CELL, Outcome
from basinlab.store.tracking import FAMILY_TAG, Store

_curve_epochs = cache(curve_epochs)


def _rows(job: Job, population: dict[str, Any], members: np.ndarray) -> np.ndarray:
    """Returns each member's id in a stored population, matched by initialization and order, or else −1."""
    inits, orders = job.population.init_ids(members), job.population.order_ids(members)
    per_init = population["orders"]
    exists = (inits < population["inits"]) & (orders < per_init if per_init else orders == inits)
    return np.where(exists, inits * per_init + orders if per_init else inits, -1)


def _epochs_saved(job: Job, training: dict[str, Any]) -> int:
    """Estimates the members × epochs that a stored cell of the job's family would save, or 0 if none."""
    epochs, population = training["train"]["epochs"], training["population"]
    kept = {0, epochs, *(training["train"]["snapshots"] or ())}
    fits = (
        epochs <= job.epochs
        and all(epoch in kept for epoch in job.snapshots if epoch <= epochs)
        and (
            job.record_every is not None  # which a family shares, so the stored curves have all its points
            or all(e in kept or e in _curve_epochs(epochs) for e in job.curve_epochs.tolist() if e <= epochs)
        )
    )
    inits = min(job.population.inits, population["inits"])
    return fits * epochs * inits * min(job.population.orders or 1, population["orders"] or 1)


def _reusable(job: Job, stored: Outcome, members: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Marks the members that the stored cell holds exactly as this job would have them at that epoch."""
    epochs, table = stored.about["training"]["train"]["epochs"], stored.members
    theirs, ours = stored.weights["start"][rows], job.initial_weights(members)
    reusable = (theirs.view(np.uint8) == ours.view(np.uint8)).all(axis=1)
    # The stored cell checked for divergence at its last epoch, where this job would have kept training.
    if epochs not in divergence_check_epochs(job.epochs):
        status, trained = (table[name].iloc[rows].to_numpy() for name in ("status", "epochs"))
        reusable &= (status != STATUSES[DIVERGED]) | (trained < epochs)
    return reusable


def _restored(job: Job, stored: Outcome, members: np.ndarray, rows: np.ndarray) -> Part:
    epochs, table = stored.about["training"]["train"]["epochs"], stored.members.iloc[rows]
    part = blank_part(job, members, epochs)
    part.initial_weights[:] = stored.weights["start"][rows]
    part.status[:] = pd.Categorical(table["status"], STATUSES).codes
    part.epochs[:] = table["epochs"]
    weights = job.program.objective.unflatten(stored.weights["end"][rows])
    seen: dict[str, Any] = {name: np.array(table[name]) for name in part.state.seen}
    stopped: Any = np.full_like(part.state.stopped, RUNNING)  # a member that has stopped is not trained again
    part.state = part.state._replace(stopped=stopped, seen=seen, weights=jax.tree.map(np.array, weights))
    for name, leaf in state_arrays(part).items():
        leaf[:] = stored.state[name][rows]
    # Later points take the last metrics: a converged member keeps them, and training overwrites the rest.
    points = np.searchsorted(stored.curves["epoch"], np.minimum(job.curve_epochs, epochs))
    for curves, name in zip(part.curves, job.metric_names, strict=True):
        curves[:] = stored.curves[name][rows][:, points]
    for snapshot, epoch in zip(part.snapshots, job.snapshots, strict=True):
        if epoch <= epochs:
            snapshot[:] = stored.weights[{0: "start", epochs: "end"}.get(epoch, str(epoch))][rows]
    return part


class CheckpointManager:
    """The executor's `Checkpointer`, for the cells that have to be trained.

    Attributes:
        resumed: The positions of the cells that were resumed from a checkpoint.
        built_on: For each cell that continued a stored cell, the id of that cell's run.
    """

    def __init__(self, store: Store, cells: Sequence[Cell]) -> None:
        self._store, self._cells, self.checkpoints = store, cells, Checkpoints(store.location)
        self._families = store.look_up(FAMILY_TAG, (cell.family for cell in cells))
        self._training = cache(self._read_training)
        self._saved = self.checkpoints.keys()
        self._beginnings = SweepBeginnings(cells)
        self.resumed: set[int] = set()
        self.built_on: dict[int, str] = {}

    def _read_training(self, run_id: str) -> dict[str, Any] | None:
        with suppress(StoreError):
            return RunFiles(self._store, run_id).json(CELL)["training"]
        return None

    def save(self, number: int, part: Part) -> None:
        key, arrays = self._cells[number].key, jax.tree.leaves(part.arrays())
        named = {"members": part.members, "epoch": np.array(part.epoch)}
        name = f"{part.members[0]:09}-{keys.digest(part.members)[:16]}"
        # A shared beginning has its own name, since the other copies need it after this one goes on.
        if self._cells[number].job.is_shared_at(part.epoch):
            name = f"shared-{name}"
        self._saved.add(key)
        self.checkpoints.save(key, name, named | {str(place): array for place, array in enumerate(arrays)})

    def share(self, number: int, beginning: Part) -> None:
        self._beginnings.keep(number, beginning)

    def forget(self, key: str) -> None:
        """Deletes the checkpoints of a cell, once it is stored."""
        if key in self._saved:
            self.checkpoints.drop(key)

    def _checkpointed(self, number: int, covered: np.ndarray, beginnings: list[Part]) -> Iterator[Part]:
        """Yields the checkpoints, except those from before a fork, which it adds to `beginnings`."""
        cell = self._cells[number]
        for arrays in self.checkpoints.read(cell.key) if cell.key in self._saved else ():
            # Commands that ran side by side may have split the cell differently.
            members, epoch = arrays.pop("members"), int(arrays.pop("epoch"))
            if cell.job.is_shared_at(epoch):
                self.resumed.add(number)
                every = np.arange(len(members))
                beginnings.append(part_from(cell.job, members, epoch, arrays.values(), every))
            elif (new := ~covered[members]).any():
                self.resumed.add(number)
                yield part_from(cell.job, members[new], epoch, arrays.values(), new)

    def _from_stored_cell(self, number: int, covered: np.ndarray, size: int) -> Iterator[Part]:
        job, family = self._cells[number].job, self._families.get(self._cells[number].family, ())
        savings = {run.run_id: _epochs_saved(job, it) for run in family if (it := self._training(run.run_id))}
        if covered.all() or not any(savings.values()):
            return
        run_id = max(savings, key=savings.__getitem__)
        try:
            size_stored = sum(filter(None, self._store.sizes(run_id).values()))
            workers = local_threads(self._cells[number].requested.executor)
            if not limits.fits(size_stored + limits.memory_needed(job, trace(job)[1], workers)):
                return
            stored = Outcome.read(RunFiles(self._store, run_id))
        except StoreError:  # a damaged cell is not built on
            return
        members = np.flatnonzero(~covered)
        rows = _rows(job, stored.about["training"]["population"], members)
        members, rows = members[rows >= 0], rows[rows >= 0]
        for first in range(0, len(members), size):
            some, theirs = members[first : first + size], rows[first : first + size]
            if (reusable := _reusable(job, stored, some, theirs)).any():
                self.built_on[number] = run_id
                yield _restored(job, stored, some[reusable], theirs[reusable])

    def recall(self, number: int, covered: np.ndarray, size: int) -> Iterator[Part]:
        beginnings = self._beginnings.take(number)
        yield from self._checkpointed(number, covered, beginnings)
        yield from self._from_stored_cell(number, covered, size)
        yield from still_needed(self._cells[number].job, beginnings, covered)
