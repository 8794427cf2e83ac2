"""The time that a folder store takes for each tiny cell, when the cell is new and when it is stored already.

It includes preparing the sweep's view in MLflow. Usage: python benchmarks/storing.py [OVERRIDE…]
"""

import gc
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import basinlab
from basinlab.runner import publishing
from basinlab.runner.planning.provenance import Invocation
from basinlab.runner.training.running import _Recorder

CELLS = 40
STEPS = {
    _Recorder: ("__init__", "reuse", "write"),
    Invocation: ("cell_command",),
    publishing: ("overview", "label"),
}
cpu, wall = defaultdict[str, float](float), defaultdict[str, float](float)


def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds a function's times to the totals. CPU time is its own thread's, since others train meanwhile."""

    def call(*args: Any) -> Any:
        began = time.thread_time(), time.perf_counter()
        result = function(*args)
        cpu[name] += 1000 * (time.thread_time() - began[0]) / CELLS
        wall[name] += 1000 * (time.perf_counter() - began[1]) / CELLS
        return result

    return call


if __name__ == "__main__":
    gc.set_threshold(100_000)  # as the command does
    with tempfile.TemporaryDirectory() as store:
        tiny = [f"store={store}", "population.inits=8", "census.enabled=false", "figures.enabled=false"]
        basinlab.run([*tiny, *sys.argv[1:]], quiet=True)
        for owner, names in STEPS.items():
            for name in names:
                setattr(owner, name, timed(name, getattr(owner, name)))
        for state in ("new", "stored"):
            cpu.clear()
            wall.clear()
            basinlab.run([*tiny, *sys.argv[1:], f"seed=range(1,{CELLS + 1})"], quiet=True)
            parts = ", ".join(f"{name} {value:.1f}" for name, value in cpu.items())
            clock, processor = sum(wall.values()), sum(cpu.values())
            print(f"A {state} cell: {clock:.0f} ms, and {processor:.0f} ms of CPU time ({parts})")
