"""Shares the parts of all cells out over threads. XLA releases the interpreter's lock while it trains."""

import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Annotated, Literal

from pydantic import Field

from basinlab.engine.compiler import on_cpu
from basinlab.engine.job import Job
from basinlab.engine.part import Part, Training, Whole, first_part
from basinlab.sweep.schema import Count, Node

SPLIT_WORK = 10**8  # weights × examples seen: under this, about 20 ms, a second part costs more than it saves


class ExecutorSpec(Node):
    name: Literal["local"]
    workers: Annotated[Count, Field(le=4096)] | None


def cores() -> int:
    if not on_cpu():
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def work(job: Job) -> int:
    """In proportion to the time that training takes."""
    return job.members * max(job.epochs, 1) * job.examples * (job.program.objective.size + 8)


def split(job: Job, workers: int) -> list[range]:
    """Whole blocks, in as few parts as keep every worker busy. The results do not depend on the split."""
    layout = job.program.layout
    blocks = -(-job.members // layout.width)
    parts = -(-blocks // layout.blocks)
    if work(job) > SPLIT_WORK:
        parts = -(-parts // workers) * workers
    size = -(-blocks // parts) * layout.width
    return [range(first, min(first + size, job.members)) for first in range(0, job.members, size)]


def train_all(
    jobs: Sequence[Job], workers: int | None, share_of: Callable[[float], Callable[[float], None]]
) -> Generator[tuple[int, Part | Exception]]:
    """Each job's number with its members, or with what went wrong, as it ends."""
    workers = workers or cores()
    stop = threading.Event()
    wholes: dict[int, Whole] = {}
    failed: set[int] = set()

    def train(job: Job, members: range) -> Part:
        training = Training(job, first_part(job, members))
        report = share_of(work(job) * len(members) / job.members)
        for share in training:
            report(share)
            if stop.is_set():
                break
        return training.part()

    tasks = (
        (number, part)
        for number, job in enumerate(jobs)
        for part in split(job, workers)
        if number not in failed
    )
    running: dict[Future[Part], int] = {}
    with ThreadPoolExecutor(workers, "basinlab") as pool:
        try:
            while True:
                for number, members in islice(
                    tasks, 2 * workers - len(running)
                ):  # few at a time bounds the memory
                    running[pool.submit(train, jobs[number], members)] = number
                if not running:
                    return
                finished = wait(running, return_when=FIRST_COMPLETED).done
                future = next(each for each in running if each in finished)
                if (number := running.pop(future)) in failed:
                    continue
                if isinstance(error := future.exception(), Exception):
                    failed.add(number)
                    wholes.pop(number, None)
                    yield number, error
                elif wholes.setdefault(number, Whole(jobs[number].members)).add(future.result()):
                    yield number, wholes.pop(number).part
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
