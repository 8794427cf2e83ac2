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

# A part to continue, or the ids of members to train from their initial weights.
WorkItem = Part | np.ndarray
ReportProgress = Callable[[float], None]


class Pool(Protocol):
    """Workers that train parts: local threads, or a Dask cluster."""

    @property
    def workers(self) -> int:
        """The current number of workers."""

    def submit(self, job: Job, item: WorkItem, seconds: float, report: ReportProgress) -> Future[Part]:
        """Runs `train_for` on a worker. It may call `report` with the share that is done as it goes."""

    def halt(self) -> bool:
        """Asks the workers to return their parts at once, finished or not, and returns whether they will."""


class Checkpointer(Protocol):
    """Saves and restores partly trained cells. A job is identified by its position in the list of jobs."""

    def recall(self, number: int, covered: np.ndarray, size: int) -> Iterator[Part]:
        """Yields the parts of a job that have been trained before.

        Args:
            number: The job's position.
            covered: Marks the members to leave out. The caller updates it after each part.
            size: The number of members that a part should have.
        """

    def save(self, number: int, part: Part) -> None:
        """Saves a part as a checkpoint."""


class ThreadPool:
    """A pool of local threads. They run in parallel because XLA releases the interpreter's lock."""

    def __init__(self, executor: ThreadPoolExecutor, workers: int) -> None:
        self._executor, self.workers, self._halted = executor, workers, False

    def submit(self, job: Job, item: WorkItem, seconds: float, report: ReportProgress) -> Future[Part]:
        def keep_going(share: float) -> bool:
            report(share)
            return not self._halted

        return self._executor.submit(train_for, job, item, seconds, keep_going)

    def halt(self) -> bool:
        self._halted = True
        return True


@contextmanager
def threads(workers: int) -> Iterator[Pool]:
    """Opens a pool of this many local threads, and stops them on leaving."""
    executor = ThreadPoolExecutor(workers, "basinlab")
    pool = ThreadPool(executor, workers)
    try:
        yield pool
    finally:
        pool.halt()
        executor.shutdown(cancel_futures=True)


def work(job: Job) -> int:
    """Returns a measure of a job's cost, which is proportional to its training time."""
    return job.members * max(job.epochs, 1) * job.examples * (job.program.objective.size + 8)


def part_size(job: Job, members: int, workers: int) -> int:
    """Returns the members per part: whole blocks, in as few parts as keep every worker busy."""
    layout = job.program.layout
    blocks = -(-members // layout.width)
    parts = -(-blocks // layout.blocks)
    if work(job) > SPLIT_WORK:
        parts = -(-parts // workers) * workers
    return -(-blocks // parts) * layout.width


@dataclass
class _OpenCell:
    """A cell of which some parts are still being trained."""

    number: int
    job: Job
    whole: PartCollector
    unsaved: list[np.ndarray] = field(default_factory=list)  # the members of parts finished since `since`
    since: float = field(default_factory=time.monotonic)
    failed: bool = False


class Trainer:
    """Trains jobs in parts on a pool of workers, and saves checkpoints.

    A part is trained for `seconds` at a time, and saved in between. A part that finishes before the rest of
    its cell is saved within `seconds` more. A kill therefore loses at most twice that time, and a cell that
    trains quickly saves no checkpoint.

    Args:
        pool: The workers.
        checkpoints: Saves and restores parts.
        seconds: The time between checkpoints.
        share_of: Given the `work` of a part, returns the function to which its progress is reported.
        stop: Says when the user has asked to stop.
    """

    def __init__(
        self,
        pool: Pool,
        checkpoints: Checkpointer,
        seconds: float,
        share_of: Callable[[float], ReportProgress],
        stop: Stop,
    ) -> None:
        self._pool, self._checkpoints, self._seconds = pool, checkpoints, seconds
        self._share_of, self._stop = share_of, stop
        self._running: dict[Future[Part], tuple[_OpenCell, ReportProgress]] = {}
        self._open: dict[int, _OpenCell] = {}

    def _pieces(self, number: int, job: Job) -> Iterator[WorkItem]:
        covered = np.zeros(job.members, bool)
        for part in self._checkpoints.recall(
            number, covered, part_size(job, job.members, self._pool.workers)
        ):
            covered[part.members] = True
            yield part
        if len(rest := np.flatnonzero(~covered)):
            size = part_size(job, len(rest), self._pool.workers)
            yield from (rest[first : first + size] for first in range(0, len(rest), size))

    def _tasks(self, jobs: Sequence[Job]) -> Iterator[tuple[_OpenCell, WorkItem]]:
        for number, job in enumerate(jobs):
            cell = self._open[number] = _OpenCell(number, job, PartCollector(job))
            for item in self._pieces(number, job):
                if cell.failed:
                    break
                yield cell, item

    def _submit(self, cell: _OpenCell, item: WorkItem, report: ReportProgress | None = None) -> None:
        job, members = cell.job, item.members if isinstance(item, Part) else item
        report = report or self._share_of(work(job) * len(members) / job.members)
        future: Future[Part] = Future()
        if isinstance(item, Part) and item.epoch == job.epochs:
            future.set_result(item)
        else:
            try:
                future = self._pool.submit(job, item, self._seconds, report)
            except Exception as error:  # such as a user's component that cannot be pickled
                future.set_exception(error)
        self._running[future] = cell, report

    def _take(self, future: Future[Part], cell: _OpenCell, report: ReportProgress) -> Part | Exception | None:
        """Handles a returned part. Returns the finished cell, its exception, or None while parts remain."""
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
            self._checkpoints.save(cell.number, part)
            if not self._stop.asked:
                self._submit(cell, part, report)
        return None

    def _save_finished(self, older: float) -> None:
        for cell in self._open.values():
            if not cell.unsaved:
                cell.since = time.monotonic()
            elif time.monotonic() - cell.since >= older:
                while cell.unsaved:
                    self._checkpoints.save(cell.number, cell.whole.piece(cell.unsaved.pop()))
                cell.since = time.monotonic()

    def _fill(self, tasks: Iterator[tuple[_OpenCell, WorkItem]]) -> None:
        # Submitting only a few parts at a time bounds the memory.
        while not self._stop.asked and len(self._running) < 2 * self._pool.workers:
            if (task := next(tasks, None)) is None:
                break
            self._submit(*task)

    def train(self, jobs: Sequence[Job]) -> Generator[tuple[int, Part | Exception]]:
        """Yields each job's position as the job ends, with all its trained members or its exception."""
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
