"""Trains some of a cell's members: the unit of work that threads and workers share out."""

from collections.abc import Iterator
from dataclasses import dataclass

import jax
import numpy as np
from jax.stages import Lowered

from basinlab.engine.compiler import arithmetic, compile_once, lower
from basinlab.engine.job import Job, rungs
from basinlab.engine.layout import Tree
from basinlab.engine.loop import BAD_INDEX, RUNNING, State, advance, begin
from basinlab.errors import InputError

STATUSES = ("finished", "converged", "diverged")
FINISHED, CONVERGED, DIVERGED = range(3)
DIVERGENCE = 1e12
CALL_WORK = 2**31  # weights × examples in one call, about 0.3 s: how long Ctrl-C and the progress bar wait


def take(tree: Tree, rows: np.ndarray) -> Tree:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[rows], tree)


def padded(rows: np.ndarray, capacity: int) -> np.ndarray:
    """`rows`, then copies of the last one, which stop when it does."""
    return np.concatenate([rows, np.full(capacity - len(rows), rows[-1])])


@dataclass
class Part:
    """Members at the end of `epoch`. It is NumPy arrays alone, and training can go on from it.

    A member that is still running has the status FINISHED.
    """

    members: range
    epoch: int
    start: np.ndarray  # (members, P)
    state: State
    status: np.ndarray
    epochs: np.ndarray  # that each member trained for
    curves: np.ndarray  # (figures, members, len(job.curve_epochs))
    snapshots: np.ndarray  # (len(job.snapshots), members, P)


class Whole:
    """Gathers a cell's parts, in any order, into one."""

    part: Part

    def __init__(self, members: int) -> None:
        self._members = self._missing = members

    def add(self, part: Part) -> bool:
        """Whether it is complete now."""
        if len(part.members) == self._members:
            self.part = part
            return True
        pieces = _members_first(part)
        if self._missing == self._members:
            empty = jax.tree.map(lambda a: np.empty((self._members, *a.shape[1:]), a.dtype), pieces[:-2])
            wide = (
                np.empty((len(a), self._members, a.shape[2]), a.dtype) for a in (part.curves, part.snapshots)
            )
            self.part = Part(range(self._members), part.epoch, *empty, *wide)
        for whole, piece in zip(
            jax.tree.leaves(_members_first(self.part)), jax.tree.leaves(pieces), strict=True
        ):
            whole[part.members.start : part.members.stop] = piece
        self._missing -= len(part.members)
        return not self._missing


def _members_first(part: Part) -> tuple[Tree, ...]:
    return (
        part.start,
        part.state,
        part.status,
        part.epochs,
        part.curves.swapaxes(0, 1),
        part.snapshots.swapaxes(0, 1),
    )


def trace(job: Job) -> tuple[list[Lowered], int]:
    """The job's programs, not yet compiled, and the bytes of a member's state. A model's faults show here."""
    program, capacity = job.program, job.program.layout.capacity
    with arithmetic(program.dtype):
        shared, splits, units = job.shapes()
        traits = jax.tree.map(
            lambda a: jax.ShapeDtypeStruct((capacity, *a.shape[1:]), a.dtype), job.traits(np.arange(1))
        )
        starts = jax.ShapeDtypeStruct((capacity, program.objective.size), program.dtype)
        beginning = lower(begin, program, starts, traits, shared)
        state = beginning.out_info
        training = lower(advance, program, state, traits, shared, np.zeros(3, np.uint32))
        measuring = job.meter.lower(state.weights, splits, units)
    return [beginning, training, measuring], sum(
        a.size * a.dtype.itemsize for a in jax.tree.leaves(state)
    ) // capacity


def first_part(job: Job, members: range) -> Part:
    """At most `layout.capacity` members at their starts."""
    program, count = job.program, len(members)
    start, rows = job.start_weights(members), padded(np.arange(count), program.layout.capacity)
    with arithmetic(program.dtype):
        args = (start[rows], job.traits(members.start + rows), job.on_device()[0])
        state = take(compile_once(lower(begin, program, *args), False)(*args), np.arange(count))
    curves = np.full((len(job.meter.names), count, len(job.curve_epochs)), np.nan, program.dtype)
    snapshots = np.empty((len(job.snapshots), *start.shape), program.dtype)
    return Part(
        members,
        -1,
        start,
        state,
        np.full(count, FINISHED, np.int8),
        np.zeros(count, np.int32),
        curves,
        snapshots,
    )


class Training:
    """Iterating trains `part` to the job's last epoch, and yields the share that is done after each call.

    Stopped members are dropped from the blocks, whose width never changes.
    """

    def __init__(self, job: Job, part: Part) -> None:
        self.job, self._part = job, part
        self._rows = np.flatnonzero(part.status == FINISHED)  # the part's members that are on the device
        self._state: State | None = None

    def part(self) -> Part:
        """The part as it stands. Call it between steps, or at the end."""
        if self._state is not None:
            self._keep(np.flatnonzero(self._part.status[self._rows] == FINISHED))
        return self._part

    def _keep(self, places: np.ndarray) -> None:
        """Copy these places on the device into the part."""
        rows = self._rows[places]
        for kept, leaf in zip(jax.tree.leaves(self._part.state), jax.tree.leaves(self._state), strict=True):
            kept[rows] = np.asarray(leaf)[places]

    def _load(self) -> None:
        """Fill the blocks with the members that still run."""
        part = self.part()
        self._rows = np.flatnonzero(part.status == FINISHED)
        rows = padded(self._rows, self.job.program.layout.capacity)
        traits = self.job.traits(part.members.start + rows)
        self._l2 = np.asarray(traits.numbers["l2"])[: len(self._rows)]
        self._state, self._traits = jax.device_put((take(part.state, rows), traits))

    def _blocks(self, members: int) -> int:
        return -(-members // self.job.program.layout.width)

    def __iter__(self) -> Iterator[float]:
        job, part, program = self.job, self._part, self.job.program
        judged = set(rungs(job.epochs))
        with arithmetic(program.dtype):
            shared, splits, units = job.on_device()
            if len(self._rows):
                self._load()
                assert self._state is not None
                lowered = lower(advance, program, self._state, self._traits, shared, np.zeros(3, np.uint32))
                train = compile_once(lowered, program.layout.matrix)
                measure = job.meter.bind(self._state.weights, splits, units)

        for pause in sorted(epoch for epoch in judged | set(job.snapshots) if epoch > part.epoch):
            running = int(np.count_nonzero(part.status == FINISHED))
            while running and max(part.epoch, 0) < pause:
                with arithmetic(program.dtype):
                    if self._blocks(running) <= 0.9 * self._blocks(len(self._rows)):
                        self._load()
                    blocks, first = self._blocks(len(self._rows)), max(part.epoch, 0)
                    work = blocks * program.layout.width * (program.objective.size + 8) * job.examples
                    part.epoch = min(pause, first + max(1, CALL_WORK // work))
                    span = np.array([blocks, first, part.epoch], np.uint32)
                    self._state = jax.block_until_ready(train(self._state, self._traits, shared, span))
                if part.epoch < pause:
                    yield part.epoch / job.epochs
            part.epoch = pause
            if running:
                with arithmetic(program.dtype):
                    assert self._state is not None
                    self._judge(measure(self._state.weights, self._l2), pause in judged)
            if pause in job.snapshots:
                part.snapshots[job.snapshots.index(pause)] = program.objective.flatten(
                    self.part().state.weights, 1
                )
            yield pause / job.epochs if job.epochs else 1.0

    def _judge(self, figures: np.ndarray, look_for_divergence: bool) -> None:
        """Record the figures, and retire members. A converged one keeps them; a diverged one has none."""
        job, part = self.job, self._part
        assert self._state is not None
        stopped = np.asarray(self._state.stopped)[: len(self._rows)]
        live = part.status[self._rows] == FINISHED
        if (stopped == BAD_INDEX).any():
            raise InputError(f"order: it gave an index outside 0 to {job.examples - 1}")
        point = int(np.searchsorted(job.curve_epochs, part.epoch))
        with np.errstate(over="ignore"):
            figures = figures.astype(part.curves.dtype)
        places: np.ndarray | slice = slice(None) if live.all() else np.flatnonzero(live)
        rows = self._rows[places]
        part.curves[:, rows, point] = figures[:, places]
        part.epochs[rows] = part.epoch

        converged = live & (stopped != RUNNING)
        bound = DIVERGENCE * np.maximum(1, part.curves[0, self._rows, 0], dtype=np.float64)
        diverged = (
            live & ~(np.isfinite(figures[0]) & (figures[0] <= bound)) & (converged | look_for_divergence)
        )
        if (ended := converged | diverged).any():
            self._keep(np.flatnonzero(ended))
            rows = self._rows[converged]
            part.status[rows], part.epochs[rows] = CONVERGED, stopped[converged]
            part.curves[:, rows, point:] = figures[:, converged, None]
            part.status[self._rows[diverged]] = DIVERGED
            part.curves[:, self._rows[diverged], point:] = np.nan
