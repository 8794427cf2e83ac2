"""Other shapes, orders, batch sizes and optimizers through `basinlab.run`, beside the loop written by hand.

taskset -c 0 python benchmarks/shapes.py              the named cases
taskset -c 0 python benchmarks/shapes.py 4000 4060    random ones, from these seeds

The choice of layouts was adjusted on seeds under 3,000, so use others. Every fourth seed draws a CNN,
whose yardstick is the fastest of the three loops in peers.py. Times are processor times.
"""

import math
import random
import statistics
import sys
import tempfile
import time
from itertools import count, pairwise

from by_hand import Case, by_hand, epochs_a_second
from nets import Cnn
from peers import Work, plain_jax, through_basinlab
from tables import row

import basinlab

NAMED = [
    *(
        Case(sizes, 256, 256, order, batch_size)
        for sizes in ((13, 5, 1), (60, 12, 1), (2, 16, 16, 1))
        for order, batch_size in (("reshuffle", 1), ("reshuffle", 32), ("batch", 256))
    ),
    *(
        Case((4, 8, 3), 256, 256, order)
        for order in ("replacement", "cyclic", "flip_flop", "grab", "by_loss")
    ),
    *(Case((4, 8, 3), 256, 256, optimizer=name) for name in ("momentum", "adam")),
    Case((4, 8, 3), 256, 256, loss="cross_entropy"),
    Case((4, 8, 3), 256, 256, precision="float64"),
    Case((4, 8, 3), 256, 10),
    Case((4, 8, 3), 256, 1),
    Case((11, 1), 256, 256, loss="perceptron"),
    Case((11, 1), 100_000, 64),
    Case((13, 5, 1), 100_000, 32, "batch", 100_000),
    Case((8, 1), 100_000, 1, "cyclic", loss="adaline"),
    Case((64, 32, 10), 1792, 32, optimizer="adam"),
    Case((64, 32, 10), 1792, 32, batch_size=32),
    Case((64, 32, 10), 1792, 32, "batch", 1792),
    Case((784, 100, 10), 2048, 4, batch_size=32),
]


def drawn(seed):
    rng = random.Random(seed)

    def between(low, high):
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    if seed % 4 == 3:
        axes, depth, (stride, pool) = (
            rng.choice([1, 2]),
            rng.choice([1, 2, 2, 3]),
            rng.choice([(2, 1), (2, 1), (1, 2)]),
        )
        shape = (*(between(24, 200) if axes == 1 else between(12, 32),) * axes, rng.choice([1, 1, 3]))
        kernels = (rng.choice([3, 5]), *(3,) * (depth - 1))
        net = Cnn(shape, tuple(between(4, 48) for _ in kernels), kernels, stride, pool)
        size = rng.choice([1, 8, 32, 50, 64, 100, 128])
        return Work(net, size, rng.choice(["sgd", "adam"]), size * -(-512 // size), rng.choice([1, 2, 4]))
    loss = rng.choice(["mse"] * 4 + ["cross_entropy"] * 3 + ["adaline"] * 2)
    sizes = (between(2, 200), 1)
    if loss != "adaline":
        hidden = [between(2, 64) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3]))]
        sizes = (sizes[0], *hidden, rng.choice([1, 1, 3, 10]))
    examples = 32 * between(1, 100)
    others = ["replacement", "cyclic", "cyclic", "shuffle_once", "flip_flop", "grab", "by_loss"]
    order = rng.choice(["reshuffle", "batch"] * 3 + others)
    batch_size = {"batch": examples, "grab": 1}.get(order) or rng.choice([1, 1, 1, 4, 8, 32, 32])
    optimizer = rng.choice(["sgd", "sgd", "sgd", "momentum", "adam", "adam", "rmsprop"])
    weights = sum((n + 1) * m for n, m in pairwise(sizes))
    members = min(rng.choice([1, 4, 10, 32, 100, 100, 500]), 1 + 10**9 // (weights * examples))
    unit, precision = (
        rng.choice(["tanh", "tanh", "relu", "logistic"]),
        rng.choice(["float32"] * 5 + ["float64"]),
    )
    return Case(sizes, examples, members, order, batch_size, optimizer, unit, loss, precision)


def overrides(case):
    lines = ["census.enabled=false", "figures.enabled=false", f"population.inits={case.members}"]
    lines += ["order=sorted", "order.by=loss"] if case.order == "by_loss" else [f"order={case.order}"]
    lines += [
        f"order.batch_size={case.batch_size}",
        f"train.precision={case.precision}",
        "optimizer.lr=0.001",
    ]
    lines += ["optimizer=momentum" if case.optimizer == "momentum" else f"optimizer.name={case.optimizer}"]
    if case.loss in ("perceptron", "adaline"):
        return [*lines, f"model={case.loss}"]
    lines += [f"model.hidden={list(case.sizes[1:-1])}", f"model.activation={case.unit}"]
    return [*lines, "data.task=regression", "model.output=logistic", f"loss={case.loss}"]


def through_run(case, store):
    """As `by_hand`, with composing, curves and storing. Members that stop early count for less."""
    seeds, data = count(), case.data()

    def trained(epochs):
        lines = [*overrides(case), f"store={store}", f"train.epochs={epochs}", f"seed={next(seeds)}"]
        return basinlab.run(lines, data=data, quiet=True).members["epochs"].mean()

    return trained


def described(case):
    if isinstance(case, Work):
        return str(case.net), f"batches of {case.batch_size}, {case.optimizer}"
    unusual = [
        f"batches of {value:,}" if name == "batch_size" else value
        for name, usual in Case._field_defaults.items()
        if (value := getattr(case, name)) != usual and (name, case.order) != ("batch_size", "batch")
    ]
    return "-".join(map(str, case.sizes)), ", ".join(unusual)


def examples_a_second(case, store):
    """By hand, and through basinlab."""
    if isinstance(case, Work):
        return plain_jax(case, 0.2), through_basinlab(case, store, 3)
    loops = (by_hand(case), 0.3), (through_run(case, store), 3)
    return [case.members * case.examples * epochs_a_second(*each, time.process_time) for each in loops]


def main():
    ratios = []
    print("| Net | Examples | Members | Training | By hand | basinlab | Ratio |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as store:
        for case in map(drawn, range(*map(int, sys.argv[1:]))) if sys.argv[1:] else NAMED:
            (hand, ours), (net, training) = examples_a_second(case, store), described(case)
            ratios.append(ours / hand)
            rates = f"{hand / 1e6:.3g}", f"{ours / 1e6:.3g}", f"{ours / hand:.2f}"
            row(net, f"{case.examples:,}", f"{case.members:,}", training, *rates)
    mean, slower = statistics.geometric_mean(ratios), sum(ratio < 0.9 for ratio in ratios)
    print(f"Millions of examples a second. Ratios: geometric mean {mean:.2f}, least {min(ratios):.2f}.")
    sys.exit(f"Missed: {slower} of {len(ratios)} are under 0.9 of by hand" if slower or mean < 2 else 0)


if __name__ == "__main__":
    main()
