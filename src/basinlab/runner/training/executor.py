"""Shares the parts of all cells out over a pool of workers, and gathers them into whole cells."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple, Protocol

import numpy as np

from basinlab.engine.job import Job
from basinlab.engine.part import Part, PartCollector, copies_of
from basinlab.engine.training import train_for
from basinlab.errors import SchedulerError
from basinlab.runner.signals import Stop

SPLIT_WORK = 10**8  # weights × examples seen: under this, about 20 ms, a second part costs more than it saves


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

        A part that is not past the job's `shared_epochs` stands for all the members of its initializations.

        Args:
            number: The job's position.
            covered: Marks the members to leave out. The caller updates it after each part.
            size: The number of members that a part should have.
        """

    def save(self, number: int, part: Part) -> None:
        """Saves a part as a checkpoint."""

    def share(self, number: int, beginning: Part) -> None:
        """Offers a finished shared beginning to the jobs that have not started yet."""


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
        executor.shutdown(wait=False, cancel_futures=True)  # a second Ctrl-C must not wait for them


def _epoch_work(job: Job) -> int:
    return job.examples * (job.program.objective.cost + 8)


def work(job: Job) -> int:
    """Returns a measure of a job's cost, which is proportional to its training time."""
    shared = job.shared_epochs
    return (job.population.inits * shared + job.members * max(job.epochs - shared, 1)) * _epoch_work(job)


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
    waiting: np.ndarray  # marks the members that are to be copied from a shared beginning
    unsaved: list[np.ndarray] = field(default_factory=list)  # the members of parts finished since `since`
    since: float = field(default_factory=time.monotonic)
    worked: list[float] = field(default_factory=list)  # when workers began and ended its parts
    failed: bool = False


class _PartTask(NamedTuple):
    """A part to train, and whether it is a shared beginning, with one member for each initialization."""

    cell: _OpenCell
    item: WorkItem
    is_beginning: bool = False

    @property
    def epochs(self) -> range:
        """The epochs that it is trained through."""
        job = self.cell.job
        return range(job.shared_epochs) if self.is_beginning else range(job.shared_epochs, job.epochs)


class Trainer:
    """Trains jobs in parts on a pool of workers, and saves checkpoints.

    A part is trained for `seconds` at a time, and saved in between. A part that finishes before the rest of
    its cell is saved within `seconds` more. A kill therefore loses at most twice that time, and a cell that
    trains quickly saves no checkpoint.

    The epochs before a fork are trained for one member of each initialization, which is then copied to the
    others. That gives the same bits, since a member's results do not depend on which others share its part.

    Args:
        pool: The workers.
        checkpoints: Saves and restores parts.
        seconds: The time between checkpoints.
        share_of: Given the `work` of a part, returns the function to which its progress is reported.
        stop: Says when the user has asked to stop.

    Attributes:
        durations: For each job that has ended, the seconds from the start of its first part to its end.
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
        self._running: dict[Future[Part], tuple[_PartTask, ReportProgress]] = {}
        self._branches: deque[Iterator[_PartTask]] = deque()  # of the shared beginnings that are finished
        self._open: dict[int, _OpenCell] = {}
        self.durations: dict[int, float] = {}

    def _pieces(self, cell: _OpenCell) -> Iterator[_PartTask]:
        job, covered = cell.job, np.zeros(cell.job.members, bool)

        def task(item: WorkItem, is_beginning: bool) -> _PartTask:
            members = item.members if isinstance(item, Part) else item
            if is_beginning:
                members = job.population.with_same_init(members)
                cell.waiting[members] |= ~covered[members]
            covered[members] = True
            return _PartTask(cell, item, is_beginning)

        size = part_size(job, job.members, self._pool.workers)
        for part in self._checkpoints.recall(cell.number, covered, size):
            yield task(part, job.is_shared_at(part.epoch))
        rest = np.flatnonzero(~covered)
        if job.shared_epochs:
            rest = job.population.one_for_each_init(rest)
        yield from (task(members, job.shared_epochs > 0) for members in self._split(job, rest))

    def _split(self, job: Job, members: np.ndarray) -> Iterator[np.ndarray]:
        if len(members):
            size = part_size(job, len(members), self._pool.workers)
            yield from (members[first : first + size] for first in range(0, len(members), size))

    def _tasks(self, jobs: Sequence[Job]) -> Iterator[_PartTask]:
        for number, job in enumerate(jobs):
            cell = self._open[number] = _OpenCell(
                number, job, PartCollector(job), np.zeros(job.members, bool)
            )
            yield from takewhile(lambda task: not task.cell.failed, self._pieces(cell))

    def _branch(self, cell: _OpenCell, beginning: Part) -> Iterator[_PartTask]:
        """Yields copies of a finished shared beginning, for the members that wait for it."""
        members = cell.job.population.with_same_init(beginning.members)
        for some in self._split(cell.job, members[cell.waiting[members]]):
            if not cell.failed:
                yield _PartTask(cell, copies_of(cell.job, beginning, some))

    def _reporter(self, task: _PartTask) -> ReportProgress:
        """Returns the function that takes the share of the job's epochs that the task has reached."""
        job, epochs = task.cell.job, task.epochs
        members = task.item.members if isinstance(task.item, Part) else task.item
        report = self._share_of(len(members) * max(len(epochs), 1) * _epoch_work(job))
        return lambda share: report((share * job.epochs - epochs.start) / len(epochs) if epochs else 1.0)

    def _submit(self, task: _PartTask, report: ReportProgress) -> None:
        future: Future[Part] = Future()
        if isinstance(task.item, Part) and task.item.epoch == task.epochs.stop:
            future.set_result(task.item)
        else:
            try:
                future = self._pool.submit(task.cell.job, task.item, self._seconds, report)
            except Exception as error:  # such as a user's component that cannot be pickled
                future.set_exception(error)
        self._running[future] = task, report

    def _take(self, future: Future[Part], task: _PartTask, report: ReportProgress) -> Part | Exception | None:
        """Handles a returned part. Returns the finished cell, its exception, or None while parts remain."""
        if future.cancelled():
            raise SchedulerError
        cell = task.cell
        try:
            part = future.result()
            cell.worked += part.worked
            report(max(part.epoch, 0) / cell.job.epochs if cell.job.epochs else 1.0)
            finished = part.epoch == task.epochs.stop
            if finished and not task.is_beginning and cell.whole.add(part):
                return cell.whole.part
        except Exception as error:
            cell.failed = True
            return error
        if not finished or (task.is_beginning and self._stop.asked):
            self._checkpoints.save(cell.number, part)
            if not self._stop.asked:
                self._submit(task._replace(item=part), report)
        elif task.is_beginning:
            self._checkpoints.share(cell.number, part)
            self._branches.append(self._branch(cell, part))
        else:
            cell.unsaved.append(part.members)
        return None

    def _save_finished(self, older: float) -> None:
        for cell in self._open.values():
            if not cell.unsaved:
                cell.since = time.monotonic()
            elif time.monotonic() - cell.since >= older:
                while cell.unsaved:
                    self._checkpoints.save(cell.number, cell.whole.piece(cell.unsaved.pop()))
                cell.since = time.monotonic()

    def _next(self, tasks: Iterator[_PartTask]) -> _PartTask | None:
        while self._branches:  # these go first, so that few beginnings are held at a time
            if task := next(self._branches[0], None):
                return task
            self._branches.popleft()
        return next(tasks, None)

    def _fill(self, tasks: Iterator[_PartTask]) -> None:
        # Submitting only a few parts at a time bounds the memory.
        while not self._stop.asked and len(self._running) < 2 * self._pool.workers:
            if (task := self._next(tasks)) is None:
                break
            self._submit(task, self._reporter(task))

    def train(self, jobs: Sequence[Job]) -> Generator[tuple[int, Part | Exception]]:
        """Yields each job's position as the job ends, with all its trained members or its exception."""
        tasks = self._tasks(jobs)
        while not self._stop.asked or self._pool.halt():
            self._fill(tasks)
            if not self._running:
                break
            finished = wait(self._running, 0.2, FIRST_COMPLETED).done
            for future in [each for each in self._running if each in finished]:
                task, report = self._running.pop(future)
                cell = task.cell
                if not cell.failed and (end := self._take(future, task, report)) is not None:
                    del self._open[cell.number]
                    self.durations[cell.number] = float(np.ptp(cell.worked or [0]))
                    self._fill(tasks)  # so that the workers train while the caller stores this cell
                    yield cell.number, end
                    del cell.whole, task, end  # before the next cell takes as much memory
            self._save_finished(self._seconds)
        self._save_finished(0)
