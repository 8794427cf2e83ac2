"""Shares the parts of all cells out over a pool of workers, and gathers them into whole cells."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from basinlab.engine.job import Job
from basinlab.engine.part import Part, PartCollector
from basinlab.engine.training import train_for
from basinlab.errors import BasinlabError
from basinlab.runner.training.signals import Stop

SPLIT_WORK = 10**8  # weights × examples seen: under this, about 20 ms, a second part costs more than it saves
LOST = "the scheduler was lost. Finished work is kept, and the same command goes on from there"

Begun = Part | np.ndarray  # a part to go on with, or the numbers of members to train from their starts
Report = Callable[[float], None]


class Pool(Protocol):
    @property
    def workers(self) -> int:
        """How many there are now."""

    def submit(self, job: Job, begun: Begun, seconds: float, report: Report) -> Future[Part]:
        """`train_for`. It may report the share that is done as it goes."""

    def halt(self) -> bool:
        """Whether the parts in hand will now come back at once, trained or not."""


class Memory(Protocol):
    """Where work that is done comes from and goes to. Jobs are known by their number."""

    def recall(self, number: int, covered: np.ndarray, size: int) -> Iterator[Part]:
        """Parts of members that are not `covered`, which the caller brings up to date after each."""

    def save(self, number: int, part: Part) -> None: ...


class Threads:
    """XLA releases the interpreter's lock while it trains."""

    def __init__(self, executor: ThreadPoolExecutor, workers: int) -> None:
        self._executor, self.workers, self._halted = executor, workers, False

    def submit(self, job: Job, begun: Begun, seconds: float, report: Report) -> Future[Part]:
        def go_on(share: float) -> bool:
            report(share)
            return not self._halted

        return self._executor.submit(train_for, job, begun, seconds, go_on)

    def halt(self) -> bool:
        self._halted = True
        return True


@contextmanager
def threads(workers: int) -> Iterator[Pool]:
    executor = ThreadPoolExecutor(workers, "basinlab")
    pool = Threads(executor, workers)
    try:
        yield pool
    finally:
        pool.halt()
        executor.shutdown(cancel_futures=True)


def work(job: Job) -> int:
    """In proportion to the time that training takes."""
    return job.members * max(job.epochs, 1) * job.examples * (job.program.objective.size + 8)


def part_size(job: Job, members: int, workers: int) -> int:
    """Whole blocks, in as few parts as keep every worker busy. The results do not depend on it."""
    layout = job.program.layout
    blocks = -(-members // layout.width)
    parts = -(-blocks // layout.blocks)
    if work(job) > SPLIT_WORK:
        parts = -(-parts // workers) * workers
    return -(-blocks // parts) * layout.width


@dataclass
class _Open:
    """A cell that has parts out."""

    number: int
    job: Job
    whole: PartCollector
    unsaved: list[np.ndarray] = field(default_factory=list)  # the members of parts finished since `since`
    since: float = field(default_factory=time.monotonic)
    failed: bool = False


class Trainer:
    """A part is trained for `seconds` at a time, and saved in between. One that finishes before its cell is
    saved within `seconds` more, so a kill loses twice that at most, and a short cell saves nothing.
    """

    def __init__(
        self, pool: Pool, memory: Memory, seconds: float, share_of: Callable[[float], Report], stop: Stop
    ) -> None:
        self._pool, self._memory, self._seconds = pool, memory, seconds
        self._share_of, self._stop = share_of, stop
        self._running: dict[Future[Part], tuple[_Open, Report]] = {}
        self._open: dict[int, _Open] = {}

    def _pieces(self, number: int, job: Job) -> Iterator[Begun]:
        covered = np.zeros(job.members, bool)
        for part in self._memory.recall(number, covered, part_size(job, job.members, self._pool.workers)):
            covered[part.members] = True
            yield part
        if len(rest := np.flatnonzero(~covered)):
            size = part_size(job, len(rest), self._pool.workers)
            yield from (rest[first : first + size] for first in range(0, len(rest), size))

    def _tasks(self, jobs: Sequence[Job]) -> Iterator[tuple[_Open, Begun]]:
        for number, job in enumerate(jobs):
            cell = self._open[number] = _Open(number, job, PartCollector(job))
            for begun in self._pieces(number, job):
                if cell.failed:
                    break
                yield cell, begun

    def _submit(self, cell: _Open, begun: Begun, report: Report | None = None) -> None:
        job, members = cell.job, begun.members if isinstance(begun, Part) else begun
        report = report or self._share_of(work(job) * len(members) / job.members)
        future: Future[Part] = Future()
        if isinstance(begun, Part) and begun.epoch == job.epochs:
            future.set_result(begun)
        else:
            try:
                future = self._pool.submit(job, begun, self._seconds, report)
            except Exception as error:  # such as a user's component that cannot be pickled
                future.set_exception(error)
        self._running[future] = cell, report

    def _take(self, future: Future[Part], cell: _Open, report: Report) -> Part | Exception | None:
        """The cell's end, if this was it."""
        if future.cancelled():
            raise BasinlabError(LOST)
        try:
            part = future.result()
            report(max(part.epoch, 0) / cell.job.epochs if cell.job.epochs else 1.0)
            if part.epoch == cell.job.epochs and cell.whole.add(part):
                return cell.whole.part
        except Exception as error:
            cell.failed = True
            return error
        if part.epoch == cell.job.epochs:
            cell.unsaved.append(part.members)
        else:
            self._memory.save(cell.number, part)
            if not self._stop.asked:
                self._submit(cell, part, report)
        return None

    def _save_finished(self, older: float) -> None:
        for cell in self._open.values():
            if not cell.unsaved:
                cell.since = time.monotonic()
            elif time.monotonic() - cell.since >= older:
                while cell.unsaved:
                    self._memory.save(cell.number, cell.whole.piece(cell.unsaved.pop()))
                cell.since = time.monotonic()

    def _fill(self, tasks: Iterator[tuple[_Open, Begun]]) -> None:
        # Few at a time bounds the memory.
        while not self._stop.asked and len(self._running) < 2 * self._pool.workers:
            if (task := next(tasks, None)) is None:
                break
            self._submit(*task)

    def train(self, jobs: Sequence[Job]) -> Generator[tuple[int, Part | Exception]]:
        """Each job's number with its members, or with what went wrong, as it ends."""
        tasks = self._tasks(jobs)
        while not self._stop.asked or self._pool.halt():
            self._fill(tasks)
            if not self._running:
                break
            finished = wait(self._running, 0.2, FIRST_COMPLETED).done
            for future in [each for each in self._running if each in finished]:
                cell, report = self._running.pop(future)
                if not cell.failed and (end := self._take(future, cell, report)) is not None:
                    del self._open[cell.number]
                    self._fill(tasks)  # so that the workers train while the caller stores this cell
                    yield cell.number, end
                    del cell.whole, end  # before the next cell takes as much memory
            self._save_finished(self._seconds)
        self._save_finished(0)
