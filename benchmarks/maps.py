"""The figures in docs/performance.md: a 512 × 512 map of XOR, 1,000 epochs.

python benchmarks/maps.py [rate] [whole]     (default: both)

Exits non-zero where a target is missed. Run it on an idle machine, as `whole` is judged by the clock.
"""

import os
import subprocess
import sys
import tempfile
import time

from basinlab.config.compose import Composer
from basinlab.engine.part import initial_part
from basinlab.engine.training import Training
from basinlab.runner.planning.plan import plan

COMMON = ["train.epochs=1000", "optimizer.lr=4", "init.scale=1"]
MAP = ["init=plane", "init.axes=random", "init.extent=8", "init.resolution=512"]
MIN_RATE, MAX_GIB, MAX_SECONDS = 0.8, 2, 120


def examples_a_second(overrides):
    """On one thread, by CPU time: the best of three, so compilation is left out."""
    (cell,) = plan(Composer().cells([*COMMON, "census.enabled=false", *overrides]))
    job, times = cell.job, []
    capacity = job.program.layout.capacity
    for _ in range(3):
        began = time.process_time()
        for first in range(0, job.members, capacity):
            for _ in Training(job, initial_part(job, range(first, min(first + capacity, job.members)))):
                pass
        times.append(time.process_time() - began)
    return job.members * job.epochs * job.examples / min(times)


def rate():
    print("order | map (million examples a second) | best of 4,096, 32,768 and 262,144 random starts | ratio")
    met = True
    for order in ("batch", "reshuffle"):
        own = examples_a_second([*MAP, f"order={order}"])
        best = max(examples_a_second([f"order={order}", f"population.inits={2**n}"]) for n in (12, 15, 18))
        print(f"{order} | {own / 1e6:.0f} | {best / 1e6:.0f} | {own / best:.2f}", flush=True)
        met &= own >= MIN_RATE * best
    return met


def whole():
    """The command, from start to stored figures, in a process of its own."""
    print("overrides | seconds | CPU seconds | peak GiB")
    met = True
    for case in (
        "loss.l2=1e-4 census.enabled=false",
        "loss.l2=1e-4 census.enabled=true",
        "loss.l2=0 census.enabled=true",
    ):
        with tempfile.TemporaryDirectory() as store:
            command = [
                sys.executable,
                "-m",
                "basinlab",
                "run",
                "-q",
                f"store={store}",
                *COMMON,
                *MAP,
                *case.split(),
            ]
            began = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        seconds = time.perf_counter() - began
        gib = usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)
        print(f"{case} | {seconds:.0f} | {usage.ru_utime + usage.ru_stime:.0f} | {gib:.2f}", flush=True)
        met &= status == 0 and seconds <= MAX_SECONDS and gib < MAX_GIB
    return met


if __name__ == "__main__":
    parts = {"whole": whole, "rate": rate}  # a child's peak memory starts from its parent's
    missed = [name for name, part in parts.items() if name in (sys.argv[1:] or parts) and not part()]
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)
