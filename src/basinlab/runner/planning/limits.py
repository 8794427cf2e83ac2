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
from basinlab.engine.models import BatchModel, Network
from basinlab.errors import InputError, StoreError
from basinlab.runner import machine
from basinlab.store.location import Location

IMPORTS = 650 * 2**20  # a command peaked at 470 MiB with one tiny cell, and at 600 with a larger compilation
ROW_BYTES = 150  # a member's row of the table, and its summary's copies: about 100 with 6 million members
PART_COPIES = 5  # of a part's state: on the host, padded, on the device before and after a call, and queued
MAX_POINTS = 1_000_000  # of a learning curve
METRIC_BYTES = 2**28  # the chunks and kept activations of a built-in metric, beside its vectors of weights
METRIC_VECTORS = 16
ACTIVATION_COPIES = 2  # the forward pass's, and their gradients

_memory = cache(machine.memory)


def _size(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.0f} MiB"


def fits(needed: int) -> bool:
    """Returns whether this many bytes fit in memory, beside the imported libraries."""
    return IMPORTS + needed <= _memory()


def check_memory(needed: int, what: str, keys: str) -> None:
    """Raises an InputError if `what` needs more bytes than fit, and names the `keys` to lower."""
    if not fits(needed):
        raise InputError(
            f"{what} would need about {_size(IMPORTS + needed)} of memory, and this process can have "
            f"{_size(_memory())}; lower {keys}"
        )


def check_initializations(spec: ResolvedSpec, weights: int) -> None:
    """Checks a lower bound on the memory, for initializations that are costly before a job exists."""
    init, inits = spec.init, spec.population.inits
    if init.path is not None and (path := Path(init.path).expanduser()).is_file():
        check_memory(3 * path.stat().st_size, f"init.path={init.path}", "its number of rows")
    elif init.name == "model":
        needed = inits * (16 * weights + ROW_BYTES)
        check_memory(needed, f"{inits:,} initializations of {weights:,} weights", "population.inits")
    elif init.name == "plane":
        members = (init.resolution or 1) ** len(init.axes or ()) * (spec.population.orders or 1)
        values = 3 * weights + 2 * len(curve_epochs(spec.train.epochs))
        if members <= MAX_MEMBERS:  # past that, the plane names the limit
            check_memory(members * (4 * values + ROW_BYTES), f"{members:,} members", "init.resolution")


def _recorded_bytes(job: Job) -> int:
    """Returns the bytes of one member's initial and final weights, snapshots and learning curves."""
    values = job.program.objective.size * (2 + len(job.snapshots))
    return (values + len(job.metric_names) * len(job.curve_epochs)) * np.dtype(job.program.dtype).itemsize


def data_bytes(job: Job) -> int:
    """Returns the bytes of a job's data, which is held in 64 bits and in the job's precision."""
    return sum(array.size for array in chain(*job.splits.values())) * (
        8 + np.dtype(job.program.dtype).itemsize
    )


def memory_needed(job: Job, state_bytes: int, workers: int) -> int:
    """Estimates the peak memory of training a cell.

    Args:
        job: The cell's job.
        state_bytes: The size of one member's weights, optimizer state and order state.
        workers: The number of threads that train in this process.

    Returns:
        The bytes of the data, of the whole cell's results, and of the parts that are being trained.
    """
    layout, objective = job.program.layout, job.program.objective
    item, rows = np.dtype(job.program.dtype).itemsize, max(len(inputs) for inputs, _ in job.splits.values())
    whole = job.members * (_recorded_bytes(job) + state_bytes + ROW_BYTES)
    drawn = 24 * objective.size  # initial weights are drawn in 64 bits
    part = layout.capacity * (_recorded_bytes(job) + PART_COPIES * state_bytes + drawn)
    part += 8 * layout.width * job.examples
    if job.metrics:
        vectors = METRIC_VECTORS * item * objective.size
        part += vectors + min(METRIC_BYTES, vectors * job.examples)
    model = objective.model
    if isinstance(model, Network) and not layout.lanes:  # the activations, when a split is measured
        part += (
            item * sum(model.hidden) * (layout.width * min(rows, RUN) if objective.is_vectorized else rows)
        )
    at_once = min(objective.chunk, rows)
    if isinstance(model, BatchModel) and model.couples_examples:
        at_once = max(at_once, job.program.batch_size)
    part += ACTIVATION_COPIES * item * objective.values * at_once * layout.width
    return data_bytes(job) + whole + min(workers, -(-job.members // layout.width)) * part


class SweepMemory:
    """Adds up the data, initial weights and orders that the planned cells keep until the sweep ends."""

    def __init__(self) -> None:
        self._seen, self._bytes = set[int](), 0

    def add(self, job: Job) -> None:
        """Counts those of a job's arrays that no earlier cell shares, and checks that the total fits."""
        initializer = job.population.initializer
        fixed = [initializer.weights] if isinstance(initializer, FixedInit) else []
        for array in (*chain(*job.splits.values()), *job.stored_arrays.values(), *fixed):
            self._bytes += array.nbytes * (id(array) not in self._seen)
            self._seen.add(id(array))
        check_memory(
            self._bytes, "the cells' data, initial weights and orders", "the number of cells in one command"
        )


def check_job(job: Job, state_bytes: int, workers: int) -> None:
    """Refuses a job with too many members, or too large for memory. See `memory_needed` for the arguments."""
    if job.members > MAX_MEMBERS:
        raise InputError(
            f"population.inits × population.orders is {job.members:,}, and the limit is {MAX_MEMBERS:,}"
        )
    if job.record_every and job.epochs * job.steps_per_epoch / job.updates_between_points > MAX_POINTS:
        raise InputError(
            f"train.record_every={job.record_every:g} over {job.epochs:,} epochs would give a curve more "
            f"than {MAX_POINTS:,} points, which is the limit; raise train.record_every"
        )
    check_memory(
        memory_needed(job, state_bytes, workers),
        f"{job.members:,} members of {job.program.objective.size:,} weights",
        "population.inits, population.orders, init.resolution, model.hidden or the number of train.snapshots"
        + ", or the model's channels or order.batch_size" * bool(job.program.objective.values)
        + ", or raise train.record_every" * bool(job.record_every),
    )


def check_disk(location: Location, jobs: Sequence[Job]) -> None:
    """Refuses jobs too large for the disk. Only weights and curves count, so none that fits is refused."""
    if location.database:
        needed = sum(job.members * _recorded_bytes(job) for job in jobs)
        free = shutil.disk_usage(location.database).free
        if needed > free:
            raise StoreError(
                f"the missing cells need at least {_size(needed)} in the store {location}, and its disk has "
                f"{_size(free)} free; make room, or lower the number of cells, members or train.snapshots"
            )
