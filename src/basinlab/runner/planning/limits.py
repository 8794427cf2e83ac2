"""Refuses a cell that cannot fit in the memory or on the disk, before anything large is allocated."""

import shutil
from collections.abc import Sequence
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np

from basinlab.config.spec import MAX_MEMBERS, ResolvedSpec
from basinlab.engine.initializers import FixedInit
from basinlab.engine.job import Job, curve_epochs
from basinlab.engine.layout import RUN
from basinlab.engine.models import Network
from basinlab.errors import InputError, StoreError
from basinlab.runner import machine
from basinlab.store.location import Location

IMPORTS = 650 * 2**20  # a command peaked at 470 MiB with one tiny cell, and at 600 with a larger compilation
ROW_BYTES = 150  # a member's row of the table, and its summary's copies: about 100 with 6 million members
PART_COPIES = 5  # of a part's state: on the host, padded, on the device before and after a call, and queued

_memory = cache(machine.memory)


def _size(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.0f} MiB"


def fits(needed: int) -> bool:
    return IMPORTS + needed <= _memory()


def check_memory(needed: int, what: str, lower: str) -> None:
    if not fits(needed):
        raise InputError(
            f"{what} would need about {_size(IMPORTS + needed)} of memory, and this process can have "
            f"{_size(_memory())}; lower {lower}"
        )


def check_starts(spec: ResolvedSpec, weights: int) -> None:
    """A lower bound, for the kinds of start that take time or memory before there is a job to judge."""
    init, inits = spec.init, spec.population.inits
    if init.path is not None and (path := Path(init.path).expanduser()).is_file():
        check_memory(3 * path.stat().st_size, f"init.path={init.path}", "its number of rows")
    elif init.name == "model":
        needed = inits * (16 * weights + ROW_BYTES)
        check_memory(needed, f"{inits:,} starts of {weights:,} weights", "population.inits")
    elif init.name == "plane":
        members = (init.resolution or 1) ** len(init.axes or ()) * (spec.population.orders or 1)
        numbers = 3 * weights + 2 * len(curve_epochs(spec.train.epochs))
        if members <= MAX_MEMBERS:  # past that, the plane names the limit
            check_memory(members * (4 * numbers + ROW_BYTES), f"{members:,} members", "init.resolution")


def _kept(job: Job) -> int:
    """The bytes of a member's starting weights, snapshots and curves, and of its weights at the end."""
    numbers = job.program.objective.size * (2 + len(job.snapshots))
    return (numbers + len(job.evaluator.names) * len(job.curve_epochs)) * np.dtype(job.program.dtype).itemsize


def memory_needed(job: Job, state_bytes: int, workers: int) -> int:
    """The whole cell as it is gathered, its data, and the parts that `workers` threads here have in hand."""
    layout, item = job.program.layout, np.dtype(job.program.dtype).itemsize
    data = sum(array.size for pair in job.splits.values() for array in pair) * (8 + item)
    whole = job.members * (_kept(job) + state_bytes + ROW_BYTES)
    drawn = 24 * job.program.objective.size  # starts are drawn in 64 bits
    part = (
        layout.capacity * (_kept(job) + PART_COPIES * state_bytes + drawn) + 8 * layout.width * job.examples
    )
    model = job.program.objective.model
    if isinstance(model, Network) and not layout.lanes:  # the activations, when a split is measured
        rows = max(len(inputs) for inputs, _ in job.splits.values())
        part += (
            item
            * sum(model.hidden)
            * (layout.width * min(rows, RUN) if job.program.objective.is_vectorized else rows)
        )
    return data + whole + min(workers, -(-job.members // layout.width)) * part


class Held:
    """The arrays that planned cells keep until the sweep ends: data, starts and orders. Cells share some."""

    def __init__(self) -> None:
        self._seen, self._bytes = set[int](), 0

    def add(self, job: Job) -> None:
        initializer = job.population.initializer
        starts = [initializer.weights] if isinstance(initializer, FixedInit) else []
        for array in (*chain(*job.splits.values()), *job.stored_arrays.values(), *starts):
            self._bytes += array.nbytes * (id(array) not in self._seen)
            self._seen.add(id(array))
        check_memory(self._bytes, "the cells' data, starts and orders", "the number of cells in one command")


def check_job(job: Job, state_bytes: int, workers: int) -> None:
    """`state_bytes` are those of one member's weights, optimizer and order."""
    if job.members > MAX_MEMBERS:
        raise InputError(
            f"population.inits × population.orders is {job.members:,}, and the limit is {MAX_MEMBERS:,}"
        )
    check_memory(
        memory_needed(job, state_bytes, workers),
        f"{job.members:,} members of {job.program.objective.size:,} weights",
        "population.inits, population.orders, init.resolution, model.hidden or the number of train.snapshots",
    )


def check_disk(location: Location, jobs: Sequence[Job]) -> None:
    """By the weights and curves alone, so that nothing which would fit is refused."""
    if location.database:
        needed, free = (
            sum(job.members * _kept(job) for job in jobs),
            shutil.disk_usage(location.database).free,
        )
        if needed > free:
            raise StoreError(
                f"the missing cells need at least {_size(needed)} in the store {location}, and its disk has "
                f"{_size(free)} free; make room, or lower the number of cells, members or train.snapshots"
            )
