"""Stop rules, one member beside scikit-learn, and what is done with a stored sweep.

taskset -c 0 python benchmarks/features.py [stopping] [alone] [stored]     (default: all)
"""

import sys
import tempfile
import time
import warnings
from functools import partial
from itertools import count
from pathlib import Path

from by_hand import epochs_a_second
from sklearn.neural_network import MLPClassifier
from tables import row

import basinlab
from basinlab.runner.publishing import write_figures
from basinlab.store.export import write_tables

STOPPING = {  # a cell, and its rule
    "2-2-1, XOR": ("population.inits=65536 train.epochs=8000 optimizer.lr=1", "train.stop_loss=0.01"),
    "the same, by the gradient": (
        "population.inits=65536 train.epochs=8000 optimizer.lr=1 seed=2",
        "train.stop_grad=3e-4",
    ),
    "4-8-3, iris": (
        "data=iris model.hidden=[8] population.inits=4096 train.epochs=2000",
        "train.stop_loss=0.01",
    ),
    "the same, stopping at once": (
        "data=iris model.hidden=[8] population.inits=4096 train.epochs=2000 seed=2",
        "train.stop_loss=0.015",
    ),
    "64-32-10, digits": (
        "data=digits model.hidden=[32] population.inits=128 train.epochs=100",
        "train.stop_loss=0.01",
    ),
}
STORED = {
    "100 members": "",
    "1,000 cells of 8": "population.inits=8 train.epochs=10 seed=range(1000)",
    "a million members": "population.inits=1000000 train.epochs=100",
}


def run(folder, overrides):
    lines = [f"store={folder / 'results'}", "census.enabled=false", "figures.enabled=false"]
    return basinlab.run([*lines, *overrides.split()], quiet=True)


def timed(function, *args):
    began = time.perf_counter()
    return function(*args), time.perf_counter() - began


def stopping(folder):
    row("Cell", "Share of the updates made", "Share of the time taken", "Ratio")
    for name, (cell, rule) in STOPPING.items():
        times = []
        for lines in (cell, f"{cell} {rule}"):
            run(folder, f"{lines} train.epochs=1 seed=1")
            sweep, seconds = timed(run, folder, lines)
            times.append(seconds)
        made, taken = sweep.members["epochs"].mean() / sweep.cells["train.epochs"][0], times[1] / times[0]
        row(name, f"{made:.2f}", f"{taken:.2f}", f"{taken / made:.2f}")
        if taken > 1.5 * made:
            yield f"{name}: over 1.5 times the updates' share"


def alone(folder):
    row("One member, batch size 1", "scikit-learn, updates a second", "basinlab", "Ratio")
    warnings.simplefilter("ignore")  # that the epochs ran out
    seeds = count()
    for name, width in (("iris", 8), ("digits", 32)):
        cell = f"data={name} model.hidden=[{width}] loss=cross_entropy optimizer.lr=0.01 population.inits=1"
        data = run(folder, f"{cell} train.epochs=0").data(0)

        def ours(epochs, cell=cell):
            run(folder, f"{cell} train.epochs={epochs} seed={next(seeds)}")
            return epochs

        def theirs(epochs, data=data, width=width):
            same = {"alpha": 0, "momentum": 0, "learning_rate_init": 0.01, "n_iter_no_change": epochs}
            net = MLPClassifier((width,), "tanh", solver="sgd", batch_size=1, max_iter=epochs, **same)
            return net.fit(data.inputs, data.labels).n_iter_

        rates = [len(data.inputs) * epochs_a_second(trained, 2) for trained in (theirs, ours)]
        row(name, *(f"{rate:,.0f}" for rate in rates), f"{rates[1] / rates[0]:.0f}")
    return []


def stored(folder):
    row(
        "Seconds", "load", "members", "curves", "CSV", "Parquet", "predict", "first replay", "next", "figures"
    )
    for name, overrides in STORED.items():
        sweep, seconds = timed(basinlab.load, run(folder, overrides).id, folder / "results")
        steps = [partial(getattr, sweep, table) for table in ("members", "curves")]
        steps += [
            lambda kind=kind, s=sweep: write_tables(s.tables(), folder, kind) for kind in ("csv", "parquet")
        ]
        steps += [partial(sweep.predict, 0, sweep.data(0).inputs)]
        steps += [partial(sweep.replay, 0, member) for member in (0, 1)]
        steps += [partial(write_figures, sweep, folder)]
        row(name, f"{seconds:.2f}", *(f"{timed(step)[1]:.2f}" for step in steps))
    return []


if __name__ == "__main__":
    parts = {"stopping": stopping, "alone": alone, "stored": stored}
    with tempfile.TemporaryDirectory() as scratch:
        missed = [miss for part in sys.argv[1:] or parts for miss in parts[part](Path(scratch))]
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)
