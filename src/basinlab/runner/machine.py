"""The cores and memory that this process may use. A container or a batch job has less than its machine."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from basinlab.config.spec import ExecutorSpec
from basinlab.engine.compiler import on_cpu


def _limits(root: Path, controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each cgroup that holds this process and sets them, parents too."""
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):  # version 2 names no controller
            for group in (Path(path), *Path(path).parents):
                folder = root / "sys/fs/cgroup" / controller / group.relative_to("/")
                with suppress(OSError, ValueError):  # "max" is no limit
                    yield [int(word) for name in names for word in (folder / name).read_text().split()]


def memory(root: Path = Path("/")) -> int:
    """Returns the bytes of memory that this process may use."""
    limits = [*_limits(root, "", "memory.max"), *_limits(root, "memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def cores(root: Path = Path("/")) -> int:
    """Returns the number of cores that this process may use, or 1 on a GPU."""
    if not on_cpu():
        return 1
    quotas = [*_limits(root, "", "cpu.max"), *_limits(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def local_threads(executor: ExecutorSpec) -> int:
    """Returns the number of threads for the work that is done on this machine."""
    return (None if executor.address else executor.workers) or cores()
