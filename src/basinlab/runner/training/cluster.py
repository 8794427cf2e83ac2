"""A pool of Dask workers. Everything travels through the scheduler, so they need no shared disk."""

import hashlib
import logging
import site
import sys
import sysconfig
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from basinlab.analysis.parallel import Columns, RowFunction
from basinlab.config.spec import ExecutorSpec
from basinlab.engine.job import Job
from basinlab.engine.part import Part
from basinlab.errors import InputError, SchedulerError, one_line
from basinlab.runner import keys
from basinlab.runner.machine import local_threads
from basinlab.runner.training.executor import ReportProgress, WorkItem

try:
    import cloudpickle
    from distributed import Client, LocalCluster

    from basinlab.runner.training import worker
except ImportError as error:
    raise InputError("executor=dask needs Dask: in basinlab's folder, pip install '.[dask]'") from error

CONNECT_SECONDS = 10
SMALL_BYTES = 2**16  # up to here a pickle goes with each task, which saves a round trip to the scheduler
LOOPBACK = "127.0.0.1"


def _own_modules() -> list[ModuleType]:
    """Returns the modules that were imported from the user's files, and not from an installed package."""
    homes = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    installed = [Path(home).resolve() for home in homes]
    return [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and module.__name__ == name
        and name.partition(".")[0] != "basinlab"
        and (file := vars(module).get("__file__") or "").endswith(".py")
        and not any(map(Path(file).resolve().is_relative_to, installed))
    ]


@contextmanager
def _own_code_by_value() -> Iterator[None]:
    """Makes pickles carry the user's code itself, and not the name of a file that workers may lack."""
    already = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as stack:
        for module in _own_modules():
            if module.__name__ not in already:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


class DaskPool:
    """A `Pool` on a Dask cluster. It counts at least `min_workers`, since workers may not have joined yet."""

    def __init__(self, client: Client, min_workers: int, own_code: Mapping[Job, keys.OwnCode | None]) -> None:
        self._client, self._min_workers, self._own_code = client, min_workers, own_code
        self._executor = client.get_executor(pure=False)
        self._counted, self._threads = -float("inf"), 0
        self._splits: dict[tuple[int, ...], worker.Parcel] = {}
        self._program, self._bare = cache(self._pack), cache(self._pack_bare)
        self._prefix, self._published = f"basinlab-{uuid.uuid4().hex}", set[str]()
        self._function = worker.Parcel("", None)  # of the analysis that is running
        self._bound: tuple[RowFunction | None, Any] = None, None

    @property
    def workers(self) -> int:
        """The number of worker threads, counted afresh because batch jobs join and leave during a sweep."""
        if time.monotonic() - self._counted > 1:
            try:
                self._counted, self._threads = time.monotonic(), sum(self._client.nthreads().values())
            except Exception as error:  # which one depends on how far Dask has got with reconnecting
                raise SchedulerError from error
        return max(self._threads, self._min_workers)

    def _pack(self, value: object) -> worker.Parcel:
        """Pickles a value, and leaves a large pickle with the scheduler.

        As a worker's data it would be lost with that worker, and as a task's result Dask can hang on
        computing it again.
        """
        content = cloudpickle.dumps(value)
        name = f"{self._prefix}-{hashlib.sha256(content).hexdigest()[:32]}"  # equal ones are opened once
        if len(content) <= SMALL_BYTES:
            return worker.Parcel(name, content)
        if name not in self._published:
            self._client.publish_dataset(content, name=name)
            self._published.add(name)
        return worker.Parcel(name, None)

    def _pack_bare(self, job: Job) -> worker.Parcel:
        return self._pack(replace(job, program=None, splits={}))  # type: ignore[arg-type]

    def _parcels(self, job: Job) -> list[worker.Parcel]:
        data = tuple(id(array) for pair in job.splits.values() for array in pair)
        if data not in self._splits:
            self._splits[data] = self._pack(job.splits)
        return [self._bare(job), self._program(job.program), self._splits[data]]

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a part is sent once, to one worker
            return self._executor.submit(function, *arguments)

    def submit(self, job: Job, item: WorkItem, seconds: float, report: ReportProgress) -> Future[Part]:
        code = keys.code(keys.TRAINING_CODE)
        return self._submit(worker.train, code, self._own_code[job], self._parcels(job), item, seconds)

    def bind(self, job: Job, function: RowFunction, shared: Any) -> Callable[[Columns], Future[Columns]]:
        """Returns what starts a part of an analysis of this job. The function before it is withdrawn."""
        if self._bound[0] is not function or self._bound[1] is not shared:  # or it is packed already
            earlier, self._function = self._function, self._pack(partial(function, shared))
            self._bound = function, shared
            if earlier != self._function and earlier.name in self._published:
                self._published.remove(earlier.name)
                self._client.unpublish_dataset(earlier.name)
        code, own = keys.code(keys.ANALYSIS_CODE), self._own_code[job]
        parcels = self._parcels(job) if own else []
        return partial(self._submit, worker.analyse, code, own, parcels, self._function)

    def close(self) -> None:
        """Removes the pickles that were left with the scheduler."""
        with suppress(Exception):  # a scheduler that is lost holds nothing
            for name in self._published:
                self._client.unpublish_dataset(name)

    def halt(self) -> bool:
        return False


@dataclass(frozen=True)
class AnalysisWorkers:
    """A cluster as the `Workers` of the analyses of one job."""

    pool: DaskPool
    job: Job

    @property
    def workers(self) -> int:
        """The current number of worker threads."""
        return self.pool.workers

    def bind(self, function: RowFunction, shared: Any) -> Callable[[Columns], Future[Columns]]:
        return self.pool.bind(self.job, function, shared)


@contextmanager
def _local_cluster(workers: int) -> Iterator[LocalCluster]:
    # A new process first runs the script that `__main__` names, and so would start the sweep again.
    main = vars(sys.modules["__main__"])
    named: dict[str, Any] = {name: main[name] for name in ("__file__", "__spec__") if name in main}
    main.update(dict.fromkeys(named))
    try:
        with LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=None,  # the plan has checked it, and Dask would kill a worker at its share
            silence_logs=logging.CRITICAL,
            preload=["import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"],  # Ctrl-C is the driver's
        ) as made:
            yield made
    finally:
        main.update(named)


@contextmanager
def cluster(
    spec: ExecutorSpec, own_code: Mapping[Job, keys.OwnCode | None], say: Callable[[str], None]
) -> Iterator[DaskPool]:
    """Connects to the scheduler at `executor.address`, or starts a local cluster if there is no address.

    Args:
        spec: The `executor` node.
        own_code: For each job, the fingerprint of the user's components, which the workers check.
        say: Prints a message for the user.

    Yields:
        The pool of workers.
    """
    with ExitStack() as stack:
        # It logs a traceback for a lost scheduler, which is reported in one line.
        chatter = logging.getLogger("distributed.client")
        stack.callback(chatter.setLevel, chatter.level)
        chatter.setLevel(logging.CRITICAL)
        where = spec.address or stack.enter_context(_local_cluster(local_threads(spec)))
        try:
            client = stack.enter_context(Client(where, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise SchedulerError(
                f"cannot reach executor.address={spec.address}: {one_line(error)}"
            ) from error
        if any(own_code.values()):
            stack.enter_context(_own_code_by_value())
        count = len(client.nthreads())
        say(f"Dask workers: {count}." if count else f"Waiting for workers to join {spec.address}.")
        yield stack.enter_context(closing(DaskPool(client, spec.workers or 1, own_code)))
