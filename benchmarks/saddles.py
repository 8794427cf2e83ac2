"""The figures in docs/saddles.md: the time of a whole search, and verified saddles a second beside pele.

python benchmarks/saddles.py [--pele PYTHON]

pele is under the GPL, and is no dependency. Install it in an environment of its own, and name that
environment's Python. Exits non-zero where a target is missed. Run it on an idle machine, as whole searches
are judged by the clock.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tables import row

from basinlab.analysis.saddles import find_saddles
from basinlab.analysis.saddles.climbing import climb
from basinlab.analysis.saddles.starts import starting_points
from basinlab.analysis.saddles.terrain import Terrain
from basinlab.analysis.serial import one_thread
from basinlab.config.compose import Composer
from basinlab.runner.planning.plan import plan

LANDSCAPES = {  # the overrides, and the most seconds for the whole search
    "XOR 2-2-1": (["data=xor", "model.hidden=[2]", "loss.l2=1e-4"], 10),
    "iris 4-3-3": (["data=iris", "model.hidden=[3]", "loss.l2=1e-3"], 60),
}
MIN_RATIO, STARTS = 10, 2048


def whole_search(name):
    """Returns the landscape, its graph, and the clock's and the processor's seconds, with compilation."""
    (cell,) = plan(Composer().cells([*LANDSCAPES[name][0], "loss=mse", "census.enabled=false"]))
    landscape = cell.job.landscape
    points = np.random.default_rng(0).normal(size=(16, landscape.objective.size))
    clock, processor = time.perf_counter(), time.process_time()
    graph = find_saddles(landscape, points, workers=2)
    return landscape, graph, time.perf_counter() - clock, time.process_time() - processor


def beside_pele(name, landscape, graph, python):
    """Both search from the same points on one thread. Returns basinlab's rate over the best of pele's."""
    terrain, minima = Terrain.of(landscape), graph.minimum_weights
    starts = starting_points(terrain, minima, np.arange(STARTS) % len(minima), np.random.default_rng(1))
    began = time.process_time()
    verified = sum(climb(terrain, part).verified.sum() for part in np.split(starts, 4))
    rate, best = verified / (time.process_time() - began), 0
    row(name, "basinlab", STARTS, verified, f"{rate:.0f}", "", "")
    with tempfile.TemporaryDirectory() as folder:
        file, threads = Path(folder, "pele.npz"), {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        (hidden,) = landscape.objective.model.hidden
        np.savez(file, x=landscape.inputs, t=landscape.targets, l2=landscape.l2, hidden=hidden, starts=starts)
        script = Path(__file__).with_name("saddles_pele.py")
        subprocess.run(
            [python, "-I", script, file], check=True, env=os.environ | threads, stdout=subprocess.DEVNULL
        )
        with np.load(file) as found:
            for setting in found["settings"]:
                searches, seconds, in_gradient = found[f"{setting} cost"]
                # pele stops early, so its result counts if a few of Newton's steps from it are verified.
                polished = climb(terrain, found[setting])
                good = polished.weights[polished.verified & (polished.steps <= 8)]
                new = len(terrain.identify(graph.saddle_weights, good)[1]) - len(graph.saddles)
                best = max(best, len(good) / seconds)
                share = f"{in_gradient / seconds:.0%}"
                row(
                    name,
                    f"pele, {setting}",
                    int(searches),
                    len(good),
                    f"{len(good) / seconds:.1f}",
                    share,
                    new,
                )
    return rate / best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pele", metavar="PYTHON", help="a Python that has pele")
    python, met = parser.parse_args().pele, True
    row("Landscape", "Minima", "Saddles", "Searches", "Seconds", "Processor seconds", "Target")
    searched = {name: whole_search(name) for name in LANDSCAPES}
    for name, (_, graph, clock, processor) in searched.items():
        counts = len(graph.minima), len(graph.saddles), graph.summary["saddle_searches"]
        row(name, *counts, f"{clock:.1f}", f"{processor:.1f}", LANDSCAPES[name][1])
        met &= clock < LANDSCAPES[name][1] and graph.summary["saddle_search_exhausted"]
    if python:
        row("Landscape", "Tool", "Searches", "Verified", "A second", "Time in gradients", "Not in the graph")
        with one_thread():
            ratios = {name: beside_pele(name, *found[:2], python) for name, found in searched.items()}
        for name, ratio in ratios.items():
            print(f"{name}: {ratio:.0f} times pele's best rate; the target is {MIN_RATIO}.")
        met &= min(ratios.values()) >= MIN_RATIO
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
