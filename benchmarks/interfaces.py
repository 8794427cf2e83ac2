"""Each analysis and tool through the command and through Python, on a small and on a large input.

python benchmarks/interfaces.py [commands] [calls]     (default: both, in about five minutes)

Times are by the clock. A command's include its imports, and a call's include any compilation.
"""

import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tables import row

import basinlab

SMALL = "data=spirals model.hidden=[5] loss.l2=1e-3 population.inits=16 population.orders=2 train.epochs=100"
LARGE = (
    "data=fashion_mnist data.train_size=20000 model=cnn population.inits=4 population.orders=2 train.epochs=4"
)
ANALYSES = {  # added to a run whose members are stored already, unless the setting changes their training
    "`train.metrics=[sharpness]`, for 2 members at 2 points": (
        "train.metrics=[sharpness] train.record_every=100 population.inits=1"
    ),
    "`order.fork_epoch=1`": "order.fork_epoch=1",
    "`connectivity.enabled=true`": "connectivity.enabled=true connectivity.align=activations",
    "`examples.enabled=true`": "examples.enabled=true",
    "`perturb.enabled=true`": "perturb.enabled=true perturb.sizes=[1] perturb.epochs=[2]",
    "`surface.enabled=true`, 11 × 11": "surface.enabled=true surface.resolution=11 surface.batch=false",
    "`saddles.enabled=true`": "saddles.enabled=true",
}
TOOLS = (
    *(
        "show",
        "figures --out plots",
        "member --cell 0 --member 1 --out plots",
        "export --format latex --out tex",
    ),
    *("bundle --out paper.zip", "reproduce paper.zip --store again"),
)
CALLS = {
    "sweep.landscape(0).loss(weights)": lambda sweep: sweep.landscape(0).loss(sweep.weights(0)),
    "sweep.landscape(0).gradient(weights)": lambda sweep: sweep.landscape(0).gradient(sweep.weights(0)),
    "sweep.landscape(0).sharpness(weights[0])": lambda sweep: sweep.landscape(0).sharpness(
        sweep.weights(0)[0]
    ),
    "sweep.network(0, 0)(inputs)": lambda sweep: sweep.network(0, 0)(np.asarray(sweep.data(0).inputs)),
    "sweep.align(0, 0, 2)": lambda sweep: sweep.align(0, 0, 2),
    'sweep.align(0, 0, 2, by="activations")': lambda sweep: sweep.align(0, 0, 2, by="activations"),
    "sweep.interpolate(0, 0, 2)": lambda sweep: sweep.interpolate(0, 0, 2),
    "the same with align and repair": lambda sweep: sweep.interpolate(0, 0, 2, align="weights", repair=True),
    "sweep.replay(0, 0, every=100)": lambda sweep: sweep.replay(0, 0, every=100),
}


def seconds(function, *args):
    began = time.perf_counter()
    function(*args)
    taken = time.perf_counter() - began
    return f"{taken:.2g}" if taken < 10 else round(taken)


def command(folder, line):
    done = subprocess.run(
        [sys.executable, "-m", "basinlab", *shlex.split(line)], cwd=folder, capture_output=True
    )
    if done.returncode:
        sys.exit(f"basinlab {line}: {done.stderr.decode()}")


def commands(folders):
    for tool in TOOLS:
        row(f"`basinlab {tool.split(' --')[0]}`", *(seconds(command, folder, tool) for folder in folders))
    for name, settings in ANALYSES.items():
        lines = {folder: f"run {cell} {settings}" for folder, cell in folders.items()}
        suits = list(lines)[: 1 if "saddles" in name else 2]  # a saddle search needs a census
        row(name, *(seconds(command, folder, lines[folder]) if folder in suits else "–" for folder in lines))


def calls(sweeps):
    for name, call in CALLS.items():
        row(f"`{name}`" if "(" in name else name, *(seconds(call, sweep) for sweep in sweeps))


if __name__ == "__main__":
    parts = sys.argv[1:] or ["commands", "calls"]
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        folders = {small: SMALL, large: LARGE}
        row("`basinlab run`", *(seconds(command, folder, f"run {cell}") for folder, cell in folders.items()))
        if "calls" in parts:
            calls([basinlab.load(store=Path(folder, "results")) for folder in folders])
        if "commands" in parts:
            commands(folders)
