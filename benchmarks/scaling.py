"""Time and peak memory of `basinlab run` at a usual size and at ten times that, with no census or figures.

python benchmarks/scaling.py
"""

import os
import subprocess
import sys
import tempfile
import time

from basinlab.config.compose import Composer
from basinlab.engine.part import trace
from basinlab.runner.machine import cores
from basinlab.runner.planning import limits
from basinlab.runner.planning.plan import plan

TINY = "population.inits=8 train.epochs=10"
DIGITS = "data=digits optimizer=adam order.batch_size=32 train.epochs=1 population.inits=20"
CASES = [
    ("1 cell", TINY),
    *((f"{n:,} cells", f"{TINY} seed=range({n})") for n in (100, 1000)),
    ("the same again", None),
    *((f"{n:,} members", f"train.epochs=100 population.inits={n}") for n in (10**5, 10**6)),
    *((f"{75 * n + 10:,} weights", f"{DIGITS} model.hidden=[{n}]") for n in (200, 2000)),
]


def measure(overrides: list[str], store: str) -> tuple[float, float, float]:
    """Seconds on the clock and of CPU, and MiB at the peak (as Linux reports it)."""
    began = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "basinlab", "run", "-q", f"store={store}", *overrides])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**10


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, line) in enumerate(CASES):
            if line:
                overrides = [*line.split(), "census.enabled=false", "figures.enabled=false"]
                store = f"{folder}/{number}"
            rows.append((name, overrides, measure(overrides, store)))
    print("| Size | Clock, s | CPU, s | Peak, MiB | Estimate, MiB |\n|---|---|---|---|---|")
    for name, overrides, (clock, cpu, peak) in rows:
        job = plan(Composer().cells(overrides)[:1])[0].job
        estimate = (limits.IMPORTS + limits.memory_needed(job, trace(job)[1], cores())) / 2**20
        print(f"| {name} | {clock:.1f} | {cpu:.1f} | {peak:,.0f} | {estimate:,.0f} |")


if __name__ == "__main__":
    main()
