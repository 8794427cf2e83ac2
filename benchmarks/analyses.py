"""The analyses under heavy use: their memory on 200,000 examples, and how soon Ctrl-C ends them.

python benchmarks/analyses.py [census] [memory] [ctrl_c]     (default: all; Linux)
"""

import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import fields
from pathlib import Path

import numpy as np
from tables import row

ANALYSES = ["census", "connectivity", "effects", "examples", "fits", "perturb", "portraits", "surface"]
# Samples and grids are small, since every member or point takes a pass over all the examples.
SETTINGS = """data=file data.path=data.npz model.hidden=[16,16] model.activation=tanh population.inits=2
population.orders=2 train.epochs=1 census.sample=2 perturb.sample=2 perturb.sizes=[0.1] perturb.by=status
surface.resolution=5 surface.points=16 surface.batch=false surface.axes=[random,random] executor.workers=2
figures.enabled=false""".split()  # noqa: SIM905

# A step of the flow takes seconds here and each takes the same memory, so a member gets only two.
# After each analysis this prints the peak memory since the one before, and the memory check's estimate.
WATCHED = """
import dataclasses, pathlib, re, basinlab.cli, basinlab.analysis.census.flow as flow
from basinlab.measurements.registry import MEASUREMENTS
from basinlab.runner.planning import analyses, limits
flow.MAX_STEPS = 2

def watched(key, run):
    def measure(settings, context, results, resources):
        pathlib.Path("/proc/self/clear_refs").write_text("5")
        found = run(settings, context, results, resources)
        peak = int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) // 1024
        estimate = limits.IMPORTS + analyses.measurement_memory(key, context, resources.workers)
        print(f"| {key} | {peak} | {estimate // 2**20} |", flush=True)
        return found
    return measure

for key, each in MEASUREMENTS.items():
    MEASUREMENTS[key] = dataclasses.replace(each, run=each.run and watched(key, each.run))
basinlab.cli.command()
"""


def memory():
    """A 2-16-16-1 network has 337 weights. The command runs every analysis that suits it."""
    row("Analysis", "The process's peak (MiB)", "Estimate (MiB)")
    inputs = np.random.default_rng(0).normal(size=(200_000, 2))
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "data.npz"), X=inputs, y=(np.sin(2 * inputs).prod(1) > 0).astype(int))
        enabled = [f"{name}.enabled=true" for name in ANALYSES]
        command = [sys.executable, "-c", WATCHED, "run", "-q", "store=results", *SETTINGS, *enabled]
        subprocess.run(command, cwd=folder, check=True)


def census():
    """A whole census of 337 weights on 200,000 examples, and then the grouping of 400 members at infinity.

    The data are four clusters with XOR's labels, so every fit is at infinity. To save time, two members begin
    where they settled on the first 200 examples. The 400 are copies of them with noise in their weights.
    """
    import basinlab
    from basinlab.analysis.census import Settled, count_minima
    from basinlab.engine.landscape import Landscape, Objective
    from basinlab.engine.models import Network

    def report(name, examples, members, minima):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        groups = ", ".join(
            f"{count} {verdict}" for count, verdict in zip(minima["count"], minima["verdict"], strict=True)
        )
        row(name, examples, members, groups, f"{time.process_time():.0f}", peak)

    row(
        "Work",
        "Training examples",
        "Members",
        "Groups' sizes",
        "Processor seconds so far",
        "Peak so far (MiB)",
    )
    rng = np.random.default_rng(0)
    corners = np.tile([[1, 1], [1, -1], [-1, 1], [-1, -1]], (50_000, 1))
    x, y = corners + rng.uniform(-0.02, 0.02, corners.shape), (corners.prod(1) > 0).astype(int)
    with tempfile.TemporaryDirectory() as folder:
        settings = [
            "model.hidden=[16,16]",
            "model.activation=tanh",
            "population.inits=2",
            f"store={folder}/s",
        ]
        settings += ["census.enabled=true", "figures.enabled=false", "executor.workers=2"]
        small = basinlab.run([*settings, "train.epochs=20"], data=(x[:200], y[:200]), quiet=True)
        np.save(start := Path(folder, "start.npy"), small.weights(0, "settled"))
        settings += ["train.epochs=0", "init=file", f"init.path={start}"]
        sweep = basinlab.run(settings, data=(x, y), quiet=True)
        data, members, weights = sweep.data(), sweep.members, sweep.weights(0, "settled")
        report(f"{members['settled_steps'].sum()} steps", len(data.inputs), 2, sweep.minima)
        model, rows = Network((16, 16)), np.arange(400) % 2
        objective = Objective(model, 2, 1, sweep.listing(0).config["model.output"])
    columns = dict.fromkeys((each.name for each in fields(Settled)), members["settled_loss"].to_numpy()[rows])
    columns["weights"] = weights[rows] + rng.normal(0, 1e-3, (400, objective.size))
    columns |= {"verdict": members["verdict"].to_numpy(str)[rows], "spread": np.ones(400, bool)}
    found = count_minima(Landscape(objective, data.inputs, data.targets), Settled(**columns))
    report("grouping", len(data.inputs), 400, found.minima)


def seconds_to_stop(overrides, delay, presses):
    """Presses Ctrl-C this long after the start, as a terminal does: for the whole process group."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "basinlab", "run", "store=results", *overrides.split()],
            cwd=folder,
            stdout=log,
            stderr=log,
            process_group=0,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        for pause in [delay, 0.2][:presses]:
            time.sleep(pause)
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)
        began, status = time.monotonic(), process.wait(60)
        log.seek(0)
        return time.monotonic() - began, status, "Traceback" in log.read()


def ctrl_c():
    row("Command", "Presses", "Trials", "Slowest (s)", "Exit statuses", "Tracebacks")
    census = "data=digits model.hidden=[1400] population.inits=2 train.epochs=1 census.enabled=true"
    sweep = "population.inits=8 train.epochs=10 seed=range(500)"
    for overrides, delays, presses in [
        (census, [12], 1),
        (census, [12], 2),
        (sweep, np.linspace(0.2, 7, 18), 1),
    ]:
        seconds, statuses, traced = zip(
            *(seconds_to_stop(overrides, d, presses) for d in delays), strict=True
        )
        row(overrides, presses, len(delays), f"{max(seconds):.1f}", set(statuses), sum(traced))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (census, memory, ctrl_c)}
    for name in sys.argv[1:] or parts:
        print(f"\n{name}", flush=True)
        parts[name]()
