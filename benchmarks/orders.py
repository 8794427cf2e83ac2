"""The figures in docs/performance.md (speed) and docs/statistics.md (coverage). Times are process CPU time.

python benchmarks/orders.py [speed] [coverage]     (default: both)

`speed` fails unless every order that does not look at the weights trains at half of reshuffle's rate.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tables import row

import basinlab
from basinlab.analysis.flips import init_flip_rate, order_flip_rate
from basinlab.analysis.intervals import Design
from basinlab.analysis.variance import variance_components
from basinlab.config.compose import Composer
from basinlab.engine.part import initial_part
from basinlab.engine.training import Training
from basinlab.runner.planning.plan import plan

# The overrides, the number of examples, and the starts that meet 24 orders.
CASES = {
    "2-2-1": ("data=xor train.epochs=4000", 4, 128),
    "3-4-1": ("data=parity data.bits=3 model.hidden=[4] train.epochs=500", 8, 128),
    "4-8-3": ("data=iris model.hidden=[8] train.epochs=100", 150, 16),
    "4-8-3, batch 16": ("data=iris model.hidden=[8] order.batch_size=16 train.epochs=100", 150, 16),
    "64-32-10": ("data=digits model.hidden=[32] train.epochs=16", 1797, 1),
    "64-32-10, batch 32": ("data=digits model.hidden=[32] order.batch_size=32 train.epochs=32", 1797, 1),
}
BLIND = ["reshuffle", "replacement", "shuffle_once", "flip_flop", "cyclic", "sorted", "all", "file", "batch"]
SEEING = ["grab", "sorted order.by=loss"]


def examples_a_second(overrides):
    """Of one part, the best of three runs after one that compiles."""
    (cell,) = plan(Composer().cells([*overrides.split(), "census.enabled=false"]))
    job, seconds = cell.job, []
    members = range(min(job.members, job.program.layout.capacity))
    for _ in range(4):
        training, began = Training(job, initial_part(job, members)), time.process_time()
        list(training)
        seconds.append(time.process_time() - began)
    return len(members) * job.epochs * job.examples / min(seconds[1:])


def speed(folder):
    rates = {order: [] for order in BLIND + SEEING}
    for case, examples, inits in CASES.values():
        rows = np.tile(np.arange(examples), (24, 2, 1))
        np.save(path := folder / "orders.npy", np.random.default_rng(0).permuted(rows, axis=2))
        for order, found in rates.items():
            own = {"file": f"order.path={path}", "all": "population.inits=1" * (examples > 4)}.get(order, "")
            overrides = f"{case} population.inits={inits} population.orders=24 order={order} {own}"
            found.append(np.nan if order == "all" and examples > 9 else examples_a_second(overrides))
    row("order", *CASES)
    row(*["---"] * (1 + len(CASES)))
    row("`reshuffle`, million examples a second", *(f"{rate / 1e6:.3g}" for rate in rates["reshuffle"]))
    ratios = {order: np.divide(found, rates["reshuffle"]) for order, found in rates.items()}
    for order in list(rates)[1:]:
        row(f"`{order}`", *("" if np.isnan(ratio) else f"{ratio:.2f}" for ratio in ratios[order]))
    if slow := [order for order in BLIND if np.nanmin(ratios[order]) < 0.5]:
        sys.exit(f"under half of reshuffle's rate: {', '.join(slow)}")


def _estimates(members, rows, columns, size):
    design, place = Design(len(rows), len(columns)), np.ix_(rows, columns)
    loss, minimum = (members[name].to_numpy().reshape(size, size)[place] for name in ("loss", "minimum"))
    parts = variance_components(loss, design)
    return np.array(
        [*parts[:3], *parts[4:7], order_flip_rate(minimum, design), init_flip_rate(minimum, design)]
    )


def coverage(folder, size=200, samples=1000):
    """How often the intervals of 20 × 20 of a trained table hold the whole table's values."""
    rng, everything = np.random.default_rng(0), np.arange(size)
    sweep = basinlab.run(
        f"store={folder / 'results'} loss.l2=1e-4 init.scale=2 train.epochs=1000 optimizer.lr=0.5,2,8 "
        f"population.inits={size} population.orders={size} census.enabled=true effects.enabled=false "
        "figures.enabled=false".split(),
        quiet=True,
    )
    sources = ("initialization", "order", "interaction")
    row(
        "learning rate",
        *sources,
        *(f"{source} share" for source in sources),
        "order flips",
        "initialization flips",
    )
    row(*["---"] * 9)
    for cell, rate in enumerate(sweep.cells["optimizer.lr"]):
        members = sweep.cell_members(cell)
        truth, held = np.maximum(_estimates(members, everything, everything, size)[:, 0], 0), 0
        for _ in range(samples):
            rows, columns = (rng.choice(size, 20, replace=False) for _ in range(2))
            _, low, high = _estimates(members, rows, columns, size).T
            held += (low <= truth) & (truth <= high)
        row(rate, *(f"{100 * count / samples:.0f}" for count in held))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ["speed", "coverage"]:
            {"speed": speed, "coverage": coverage}[part](Path(scratch))
