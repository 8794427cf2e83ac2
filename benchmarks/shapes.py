"""Other shapes, orders, batch sizes and optimizers through `basinlab.run`, beside the loop written by hand.

taskset -c 0 python benchmarks/shapes.py [WORD]     (only the cases that have WORD in their row)
"""

import math
import statistics
import sys
import tempfile
import time
from itertools import pairwise

import jax
import numpy as np
from by_hand import by_hand

import basinlab

CASES = [  # sizes, examples, members, order, batch size, optimizer, precision
    ((13, 5, 1), 256, 1024, "reshuffle", 1, "sgd", "float32"),
    ((60, 12, 1), 256, 256, "reshuffle", 1, "sgd", "float32"),
    ((2, 16, 16, 1), 256, 256, "replacement", 1, "sgd", "float32"),
    ((4, 8, 3), 256, 256, "reshuffle", 1, "sgd", "float64"),
    ((4, 8, 3), 256, 256, "cyclic", 1, "adam", "float32"),
    ((11, 1), 100_000, 64, "reshuffle", 1, "sgd", "float32"),
    ((8, 1), 100_000, 1, "cyclic", 1, "sgd", "float32"),
    ((4, 8, 3), 256, 1, "reshuffle", 1, "sgd", "float32"),
    ((13, 5, 1), 256, 1024, "reshuffle", 32, "sgd", "float32"),
    ((60, 12, 1), 256, 256, "reshuffle", 32, "sgd", "float32"),
    ((60, 12, 1), 256, 256, "batch", 256, "sgd", "float32"),
    ((2, 16, 16, 1), 256, 256, "reshuffle", 32, "adam", "float32"),
    ((2, 16, 16, 1), 256, 256, "batch", 256, "sgd", "float32"),
    ((64, 32, 10), 1792, 32, "reshuffle", 1, "adam", "float32"),
    ((64, 32, 10), 1792, 32, "reshuffle", 32, "sgd", "float32"),
    ((64, 32, 10), 1792, 32, "batch", 1792, "sgd", "float32"),
    ((784, 100, 10), 2048, 4, "reshuffle", 32, "sgd", "float32"),
]
WORK = 3e10  # weights × examples seen: a second or two


def through_run(store, sizes, examples, members, epochs, order, batch_size, optimizer, precision):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(examples, sizes[0])), rng.integers(0, 2, (examples, sizes[-1]))
    lines = [f"store={store}", "census.enabled=false", "figures.enabled=false", "data.task=regression"]
    lines += [f"model.hidden={list(sizes[1:-1])}", "model.output=logistic", f"population.inits={members}"]
    lines += [
        f"order={order}",
        f"order.batch_size={batch_size}",
        f"optimizer={optimizer}",
        "optimizer.lr=0.01",
    ]
    lines += [f"train.precision={precision}"]
    basinlab.run([*lines, "train.epochs=1"], data=data, quiet=True)
    began = time.perf_counter()
    basinlab.run([*lines, f"train.epochs={epochs}", "seed=1"], data=data, quiet=True)
    return members * examples * epochs / (time.perf_counter() - began)


def main():
    ratios = []
    print(
        "| Net | Examples | Members | Order, batch size | Optimizer | By hand | basinlab | Ratio |\n"
        + "|---" * 8
        + "|"
    )
    with tempfile.TemporaryDirectory() as store:
        for sizes, examples, members, order, batch_size, optimizer, precision in CASES:
            net = "-".join(map(str, sizes)) + (", float64" if precision == "float64" else "")
            row = f"| {net} | {examples:,} | {members:,} | {order}, {batch_size} | {optimizer} |"
            if sys.argv[1:] and sys.argv[1] not in row:
                continue
            weights = sum((n + 1) * m for n, m in pairwise(sizes)) + 50
            epochs = math.ceil(
                WORK / (min(weights, 20_000) * examples * max(members, 8 if weights < 1000 else 1))
            )
            how = order, batch_size, optimizer
            with jax.enable_x64(precision == "float64"):
                hand = by_hand(sizes, examples, members, math.ceil(epochs / 40), *how)
            ours = through_run(store, sizes, examples, members, epochs, *how, precision)
            ratios.append(ours / hand)
            print(f"{row} {hand / 1e6:.3g} | {ours / 1e6:.3g} | {ours / hand:.2f} |", flush=True)
    mean = statistics.geometric_mean(ratios)
    print(f"Millions of examples a second. The geometric mean of the ratios is {mean:.2f}.")


if __name__ == "__main__":
    main()
