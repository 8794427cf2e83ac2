"""Shares the long loops of the analyses among threads or a cluster, and lets them be stopped and resumed.

An analysis calls `map_rows`. By default its parts run on local threads. Inside `using`, they go to the
workers and the checkpoints that the runner provides, so no analysis needs to know of either.
"""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

import numpy as np

from basinlab.analysis.serial import one_thread

Columns = Sequence[np.ndarray]  # arrays that each have a row for every item
RowFunction = Callable[..., Columns]
Progress = Callable[[int, int], None]  # (items done, items in all)

WAIT_SECONDS = 0.2  # between looks at the clock, and at a cluster's number of workers


class Workers(Protocol):
    """Where the parts run."""

    @property
    def workers(self) -> int:
        """The current number of workers."""

    def bind(self, function: RowFunction, shared: Any) -> Callable[[Columns], Future[Columns]]:
        """Returns what starts `function(shared, *part)` for a part."""


class Journal(Protocol):
    """Remembers finished parts for a later run of the same analysis."""

    def begin(self, function: RowFunction, columns: Columns) -> Iterable[tuple[np.ndarray, Columns]]:
        """Begins the next call of `map_rows`. Returns the rows that are done already, with their results."""

    def add(self, rows: np.ndarray, results: Columns) -> None:
        """Notes a finished part of the current call."""

    def save_if_due(self) -> None:
        """Saves a checkpoint if it is time for one."""


class Backend(NamedTuple):
    """What `map_rows` uses inside `using`.

    Attributes:
        cluster: Returns the cluster, which is started when it is first needed. None means local threads.
        journal: Keeps finished parts, if they are to be kept.
    """

    cluster: Callable[[], Workers] | None = None
    journal: Journal | None = None


_backend = ContextVar[Backend | None]("backend", default=None)
_abandoned = ContextVar[threading.Event | None]("abandoned", default=None)  # set on a thread inside a part


@contextmanager
def using(backend: Backend) -> Iterator[None]:
    """Makes this thread's calls of `map_rows` use a backend."""
    token = _backend.set(backend)
    try:
        yield
    finally:
        _backend.reset(token)


def stop_if_abandoned() -> None:
    """Ends the part that this thread is working on if nobody waits for it any more, as after Ctrl-C."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError


class _Threads:
    def __init__(self, workers: int) -> None:
        self.workers, self._abandoned = workers, threading.Event()
        self._pool = ThreadPoolExecutor(workers, "basinlab", _abandoned.set, (self._abandoned,))

    def bind(self, function: RowFunction, shared: Any) -> Callable[[Columns], Future[Columns]]:
        return lambda part: self._pool.submit(function, shared, *part)

    def close(self) -> None:
        """Does not wait for the threads, since a compiled call cannot be interrupted."""
        self._abandoned.set()
        self._pool.shutdown(wait=False, cancel_futures=True)


def map_rows(
    function: RowFunction,
    shared: Any,
    *columns: np.ndarray,
    most: int,
    least: int = 1,
    workers: int = 1,
    progress: Progress | None = None,
) -> list[np.ndarray]:
    """Computes `function(shared, *columns)` in parts of some rows each, and joins the results.

    The result for a row must be the same bits whichever other rows share its part. Then it depends neither on
    the workers nor on where a run was interrupted. BLAS runs on one thread for the same reason.

    Args:
        function: Returns arrays of numbers or strings, with a row for each row that it is given. A Dask
            worker imports it by name, so it belongs in `analysis` or `engine`.
        shared: What all the parts need, such as a landscape. It is pickled once for a cluster.
        *columns: Arrays with the same number of rows.
        most: The most rows in a part. It bounds the memory, and the work that an interruption loses.
        least: The fewest rows that are worth a part of their own.
        workers: The number of local threads.
        progress: Called after each part with the number of rows done and the number in all.

    Returns:
        The function's arrays, for all the rows in their order.

    Example:
        >>> map_rows(lambda factor, x: [factor * x], 10, np.arange(3), most=2, workers=2)
        [array([ 0, 10, 20])]
    """
    count, (cluster, journal) = len(columns[0]), _backend.get() or Backend()
    if not count:
        return list(function(shared, *columns))
    whole, done = list[np.ndarray](), np.zeros(count, bool)

    def put(rows: np.ndarray, results: Columns) -> None:
        if not whole:
            whole.extend(np.empty((count, *each.shape[1:]), each.dtype) for each in results)
        for array, values in zip(whole, results, strict=True):
            array[rows] = values
        done[rows] = True

    for rows, results in journal.begin(function, columns) if journal else ():
        put(rows, results)
    left, finished = np.flatnonzero(~done), int(done.sum())
    if not left.size:
        return whole
    threads, running = _Threads(workers), dict[Future[Columns], np.ndarray]()
    with one_thread():
        try:
            pool = cluster() if cluster else threads
            start = pool.bind(function, shared)
            # Two parts for each worker even out the work, and holding no more than that bounds the memory.
            length = max(min(max(math.ceil(len(left) / (2 * pool.workers)), least), most), 1)
            while left.size or running:
                while left.size and len(running) < 2 * pool.workers:
                    rows, left = left[:length], left[length:]
                    running[start([column[rows] for column in columns])] = rows
                for future in wait(running, WAIT_SECONDS, FIRST_COMPLETED).done:
                    put(rows := running.pop(future), results := future.result())
                    if journal:
                        journal.add(rows, results)
                    if progress:
                        progress(finished := finished + len(rows), count)
                stop_if_abandoned()
                if journal:
                    journal.save_if_due()
        finally:
            threads.close()
            for future in running:
                future.cancel()
    return whole
