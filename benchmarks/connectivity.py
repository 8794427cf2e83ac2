"""Times linear connectivity on one core. docs/connectivity.md has the results.

taskset -c 0 python benchmarks/connectivity.py line      # an 11-point line, against a plain PyTorch loop
taskset -c 0 python benchmarks/connectivity.py cost      # the estimates that size the default samples
taskset -c 0 python benchmarks/connectivity.py overhead  # the default analyses, against the training
"""

import copy
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace

import numpy as np
from tables import row

import basinlab
from basinlab.analysis.connectivity.aligning import default_alignment
from basinlab.analysis.connectivity.cost import forward_seconds, line_cost
from basinlab.analysis.connectivity.measures import ALPHAS, Lines, PairMeasures
from basinlab.analysis.connectivity.symmetries import as_layered
from basinlab.analysis.serial import one_thread
from basinlab.config.compose import Composer
from basinlab.measurements.registry import MEASUREMENTS
from basinlab.runner.planning.plan import plan

NETS = {
    "MLP 40-100-100-10, MNIST-1D": "data=mnist1d",
    "CNN, MNIST-1D": "data=mnist1d model=cnn",
    "MLP 784-300-100-10, Fashion-MNIST": "data=fashion_mnist model.hidden=[300,100]",
    "CNN, Fashion-MNIST": "data=fashion_mnist model=cnn",
}
MORE = {
    "2-2-1, XOR": "data=xor",
    "4-8-3 ReLU, iris": "data=iris model.activation=relu",
    "64-32-10 tanh, digits": "data=digits model.hidden=[32]",
    "64-512-512-10 ReLU, digits": "data=digits model.hidden=[512,512] model.activation=relu",
}
TRAININGS = {
    "MLP, MNIST-1D, 32 members": "data=mnist1d",
    "CNN, MNIST-1D, 4 × 4 members": "data=mnist1d model=cnn population.inits=4 population.orders=4",
    "CNN, MNIST-1D, 8 × 3 members, forked": (
        "data=mnist1d model=cnn train.epochs=50 population.inits=8 population.orders=3 order.fork_epoch=1"
    ),
    "CNN, Fashion-MNIST, 2 × 2 members, 3 epochs": (
        "data=fashion_mnist model=cnn population.inits=2 population.orders=2 train.epochs=3"
    ),
}


def planned(overrides):
    return plan(Composer().cells([*overrides.split(), "connectivity.enabled=false"]))[0]


def random_weights(cell):
    return cell.job.initial_weights(np.arange(2))


def fastest(function, repeats=5):
    times = []
    for _ in range(1 + repeats):  # the first call compiles
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return min(times[1:]), result


def torch_model(objective, flat):
    """Builds the same network in PyTorch."""
    import torch
    from torch import nn

    network, modules = as_layered(objective), []
    for layer, role, matrix in zip(
        (*network.layers, None), network.roles(objective.outputs), objective.unflatten(flat), strict=True
    ):
        if layer and (windows := layer.windows):
            kind = (nn.Conv1d, nn.Conv2d)[len(windows.size) - 1]
            module = kind(
                role.sources,
                role.units,
                windows.kernel,
                windows.stride,
                [before for before, _ in windows.padding],
            )
        else:
            modules.append(nn.Flatten())
            module = nn.Linear(role.sources * role.span, role.units)
        module.bias.data = torch.tensor(matrix[:, 0])
        module.weight.data = torch.tensor(matrix[:, 1:]).reshape(module.weight.shape)
        modules += [module, *[nn.ReLU()] * bool(layer)]
    return nn.Sequential(*modules).eval()


def torch_line(ends, x, labels, batch):
    import torch

    model, (a, b), found = copy.deepcopy(ends[0]), (end.state_dict() for end in ends), []
    with torch.inference_mode():
        for alpha in ALPHAS.tolist():
            model.load_state_dict({name: torch.lerp(a[name], b[name], alpha) for name in a})
            logits = torch.cat([model(part) for part in x.split(batch)])
            loss = torch.nn.functional.cross_entropy(logits, labels)
            found.append((loss.item(), (logits.argmax(1) != labels).float().mean().item()))
    return np.array(found).T


def line():
    import torch

    torch.set_num_threads(1)
    row("Network", "Examples", "PyTorch, ms", "basinlab, ms", "Ratio")
    for name, overrides in NETS.items():
        cell = planned(overrides)
        objective, test, (a, b) = cell.job.program.objective, cell.data.test, random_weights(cell)
        lines = Lines(cell.job.landscape, cell.data, "float32")

        def ours(lines=lines, a=a, b=b):
            values = lines.between(a, b)(ALPHAS, "test")
            return values.losses, lines.errors(values, "test")

        x = np.moveaxis(test.inputs.reshape(-1, *as_layered(objective).shape), -1, 1)
        x, labels = torch.tensor(x, dtype=torch.float32).contiguous(), torch.tensor(test.labels)
        ends, repeats = [torch_model(objective, end) for end in (a, b)], 9 if len(x) < 5000 else 1
        theirs, expected = min(
            (fastest(lambda: torch_line(ends, x, labels, batch), repeats) for batch in (250, 1000)),  # noqa: B023
            key=lambda each: each[0],
        )
        seconds, found = fastest(ours, repeats)
        np.testing.assert_allclose(found, expected, atol=2e-3)
        row(name, f"{len(x):,}", f"{1e3 * theirs:.0f}", f"{1e3 * seconds:.0f}", f"{theirs / seconds:.1f}")


def cost():
    row("Network", "Forward pass, ns", "One barrier, ms", "Estimate", "Every measure, ms", "Estimate")
    for name, overrides in (MORE | NETS).items():
        cell = planned(overrides)
        objective = cell.job.program.objective
        by = default_alignment(objective)
        meter = PairMeasures(
            Lines(cell.job.landscape, cell.data, "float32", by, examples=2048), random_weights(cell)
        )
        with one_thread():
            times = [fastest(lambda f=f: f(0, 1), 2)[0] for f in (meter.deciding_barrier, meter.measure)]
        estimate = line_cost(cell.job, 2048, by, False)
        seconds = times[0], estimate.deciding, times[1], estimate.full
        row(name, f"{1e9 * forward_seconds(objective):.0f}", *(f"{1e3 * each:.1f}" for each in seconds))


def overhead():
    seconds = Counter()

    def timed(name, run):
        def wrapped(*arguments):
            start = time.process_time()
            findings = run(*arguments)
            seconds[name] += time.process_time() - start
            return findings

        return wrapped

    for name, measurement in list(MEASUREMENTS.items()):
        if measurement.run:
            MEASUREMENTS[name] = replace(measurement, run=timed(name, measurement.run))
    row("Training", "Training, s", "Analyses, s", "Added", "connectivity.sample", "effects.pairs")
    for name, overrides in TRAININGS.items():
        with tempfile.TemporaryDirectory() as store:
            settings = [*overrides.split(), f"store={store}", "figures.enabled=false"]
            off = ["census.enabled=false", "effects.enabled=false"]
            # This makes the store and reads the data.
            basinlab.run([*settings, *off, "train.epochs=0", "order.fork_epoch=null"], quiet=True)
            seconds.clear()
            start = time.process_time()
            config = basinlab.run(settings, quiet=True).configs[0]
            analyses = seconds.total()
            training = time.process_time() - start - analyses
        sizes = config["connectivity.sample"], config["effects.pairs"] or "–"
        row(name, f"{training:.1f}", f"{analyses:.1f}", f"{analyses / training:.0%}", *sizes)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("line", "cost", "overhead"):
        {"line": line, "cost": cost, "overhead": overhead}[part]()
