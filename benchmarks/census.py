"""The census's figures in docs/census.md (scipy, kinks, infinite) and docs/performance.md (the rest).

Times are process CPU time, so pin the run to one core.

python benchmarks/census.py [scipy] [kinks] [infinite] [speed] [grouping] [relu] [cost] [unfitted]

All parts run by default. The first census of a network includes its compilation: run one to see that.
"""

import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace

import jax
import numpy as np
from scipy.integrate import LSODA, Radau
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from tables import row

import basinlab
from basinlab.analysis.census import (
    EndPoints,
    Symmetry,
    census_seconds,
    count_minima,
    group,
    settle,
    take_census,
)
from basinlab.analysis.census.cost import COMPILE_SECONDS
from basinlab.analysis.census.field import Field
from basinlab.analysis.census.flow import follow
from basinlab.analysis.census.scales import scales_of
from basinlab.analysis.serial import one_thread
from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.models import Network

GRADIENT, HESSIAN = (jax.jit(derivative(Landscape.loss, 1)) for derivative in (jax.grad, jax.hessian))


def xor(l2, hidden=(2,), activation="tanh"):
    inputs, targets = np.array([[0, 0], [0, 1], [1, 0], [1, 1.0]]), np.array([[0], [1], [1], [0.0]])
    return Landscape(Objective(Network(hidden, activation), 2, 1, "logistic"), inputs, targets, l2)


def classifier(load, l2, hidden, activation="tanh"):
    inputs, labels = load(return_X_y=True)
    inputs = (inputs - inputs.mean(0)) / np.where(inputs.std(0) > 0, inputs.std(0), 1)
    targets = np.eye(labels.max() + 1)[labels]
    model = Network(hidden, activation)
    return Landscape(
        Objective(model, inputs.shape[1], targets.shape[1], "softmax", "cross_entropy"), inputs, targets, l2
    )


def regression(l2, inputs, hidden, examples, activation="tanh"):
    """A smooth function of normal inputs, with noise."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(examples, inputs))
    targets = np.sin(x @ rng.normal(size=(inputs, 1)) / inputs**0.5) + x[:, :1] * x[:, 1:2] / 2
    targets += rng.normal(0, 0.3, targets.shape)
    return Landscape(Objective(Network(hidden, activation), inputs, 1), x, targets, l2)


def descended(landscape, starts, lr, steps):
    def descend(start):
        return jax.lax.fori_loop(0, steps, lambda _, w: w - lr * jax.grad(landscape.loss)(w), start)

    return np.asarray(jax.jit(lambda starts: jax.lax.map(descend, starts, batch_size=64))(starts), float)


def trained(landscape, count, scale=2.0, lr=1.0, epochs=1000, seed=0):
    """Where batch descent in float32 ends, from normal starts."""
    starts = np.random.default_rng(seed).normal(0, scale, (count, landscape.objective.size))
    return descended(landscape, starts, lr, epochs)


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - start


def verdicts(column):
    return ", ".join(f"{count} {name}" for name, count in Counter(column.tolist()).most_common())


def scipy_flow(landscape, ends, rtol):
    """LSODA with compiled derivatives, to time 1e12; also its seconds a member. NaN where it stalls."""
    with jax.enable_x64(True):
        slope = jax.jit(jax.grad(lambda w: -landscape.loss(w)))
        jacobian = jax.jit(jax.jacfwd(slope))

        def integrate(end):
            options = {"jac": lambda _, w: np.asarray(jacobian(w)), "rtol": rtol, "atol": rtol / 100}
            solver = LSODA(lambda _, w: np.asarray(slope(w)), 0, end, 1e12, **options)
            while solver.status == "running" and solver.nfev < 50_000:  # now and then it stalls for good
                solver.step()
            return solver.y if solver.status == "finished" else end * np.nan

        slope(ends[0]), jacobian(ends[0])
        found, seconds = timed(lambda: np.array([integrate(end) for end in ends]))
    return found, seconds / len(ends)


def scipy():
    row("Net", "l2", "Members", "LSODA finished", "Agree with it", "Verdicts")
    for hidden, l2, count in [((2,), 1e-4, 1000), ((2,), 0.0, 1000), ((3, 3), 1e-3, 300), ((2, 2), 0.0, 300)]:
        landscape = xor(l2, hidden)
        ends = trained(landscape, count)
        settled = settle(landscape, ends)
        pair = [settled.weights, scipy_flow(landscape, ends, 1e-7)[0]]
        if not l2:
            with jax.enable_x64(True):
                pair = [np.asarray(jax.vmap(landscape.outputs)(weights))[..., 0] for weights in pair]
        gap = abs(pair[0] - pair[1]).max(1)
        row(hidden, l2, count, np.isfinite(gap).sum(), (gap < 1e-3).sum(), verdicts(settled.verdict))


def kinks():
    """ReLU members against gradient descent with small steps, on the network itself with no rounding."""
    row("Net", "l2", "Members", "Same loss", "Largest difference", "Verdicts")
    for name, landscape, count in (
        ("XOR 2-3-1", xor(1e-3, (3,), "relu"), 500),
        ("iris 4-4-3", classifier(load_iris, 1e-3, (4,), "relu"), 64),
        ("wine 13-5-3", classifier(load_wine, 1e-2, (5,), "relu"), 32),
        ("iris 4-4-4-3", classifier(load_iris, 1e-2, (4, 4), "relu"), 32),
    ):
        ends = trained(landscape, count, 0.5, 0.3, seed=4)
        settled = settle(landscape, ends)
        with jax.enable_x64(True):
            later = descended(landscape, descended(landscape, ends, 0.03, 1_000_000), 0.003, 30_000)
            gap = abs(np.asarray(jax.vmap(landscape.loss)(later)) - settled.loss)
        row(name, landscape.l2, count, (gap < 3e-5).sum(), f"{gap.max():.1g}", verdicts(settled.verdict))


def default_ends(task, width, count):
    """The landscape of `basinlab run data=TASK model.hidden=[WIDTH]`, and where its first members end."""
    with tempfile.TemporaryDirectory() as store:
        settings = [f"data={task}", f"model.hidden=[{width}]", f"population.inits={count}", f"store={store}"]
        sweep = basinlab.run([*settings, "census.enabled=false", "figures.enabled=false"], quiet=True)
        data = sweep.data()
        objective = Objective(Network((width,)), data.inputs.shape[1], data.targets.shape[1], "logistic")
        return Landscape(objective, data.inputs.astype(float), data.targets.astype(float)), sweep.weights()


def longer_by_scipy(landscape, start, time):
    """Radau from `start`, for nine times `time`. NaN if it fails or takes over 400 steps."""
    unit = scales_of(landscape).weights.max() ** 2
    options = {"jac": lambda _, w: -unit * np.asarray(HESSIAN(landscape, w)), "rtol": 1e-4, "atol": 1e-4}
    solver = Radau(lambda _, w: -unit * np.asarray(GRADIENT(landscape, w)), 0, start, 9 * time, **options)
    for _ in range(400):
        if solver.status == "running":
            solver.step()
    return solver.y if solver.status == "finished" else start * np.nan


def longer_by_own_flow(landscape, start, time):
    """The census's integrator from `start`, for nine times `time`. NaN if it runs out of steps."""
    span = {"horizon": max(10 * time, 1e12), "until": 9 * time, "first_step": time / 100}
    flowed = follow(Field.of(landscape), scales_of(landscape), start[None], **span)
    return flowed.weights[0] if flowed.arrived[0] else start * np.nan


def recheck(landscape, members, starts, integrate):
    """Of the members that got ten times as far: their number, those that grew, and those whose group held."""
    with jax.enable_x64(True), one_thread():
        later = np.array(
            [integrate(landscape, *each) for each in zip(starts, members["flow_time"], strict=True)]
        )
        done = np.isfinite(later.reshape(starts.shape)).all(1)
        if not done.any():
            return 0, 0, 0
        fits = np.asarray(jax.vmap(landscape.outputs)(later[done]))
    grew = np.linalg.norm(later[done], axis=1) > np.linalg.norm(starts[done], axis=1) + 0.05
    close, labels = abs(fits[:, None] - fits).max((2, 3)) < 1e-3, members["minimum"].to_numpy()[done]
    return done.sum(), grew.sum(), (close == (labels[:, None] == labels)).all(1).sum()


def infinite():
    """Verdicts without weight decay. Two members of each imperfect fit, six at most, are followed further."""
    checks = [
        f"{name}: {count}" for name in ("RODAS3", "Radau") for count in ("finished", "grew", "group held")
    ]
    row("Data", "Units", "Members", "Verdicts", "Groups", "Checked", *checks)
    for task, count in (("iris", 100), ("spirals", 100), ("vowels", 12)):
        for width in (2, 3, 4, 8):
            landscape, ends = default_ends(task, width, count)
            census = take_census(landscape, ends)
            growing = census.members.query("verdict == 'infinite' and flow_time > 0")
            members = growing.groupby("minimum").head(2).head(6)
            starts = census.weights[members.index]
            found = [
                recheck(landscape, members, starts, way) for way in (longer_by_own_flow, longer_by_scipy)
            ]
            counts = count, verdicts(census.members["verdict"]), len(census.minima), len(members)
            row(task, width, *counts, *found[0], *found[1])


def speed():
    row("l2", "Census of 10,000 (s)", "Again (s)", "LSODA, from 100 (s)", "Ratio")
    for l2 in (1e-4, 0.0):
        ends = trained(xor(l2), 10_000)
        first, again = (timed(take_census, xor(l2), ends)[1] for _ in range(2))
        each = scipy_flow(xor(l2), ends[:100], 1e-6)[1] * len(ends)
        row(l2, f"{first:.1f}", f"{again:.1f}", f"{each:.0f}", f"{each / first:.0f}")


def grouping():
    row("Members", "XOR with decay, whole table (s)", "Minima", "All distinct, grouping (s)")
    landscape, rng = xor(1e-4), np.random.default_rng(0)
    settled = settle(landscape, trained(landscape, 2000))
    count_minima(landscape, settled)
    for count in (10**4, 10**5):
        rows = rng.integers(2000, size=count)
        many = replace(settled, **{name: column[rows] for name, column in vars(settled).items()})
        many = replace(many, weights=many.weights + rng.normal(0, 1e-12, many.weights.shape))
        census, seconds = timed(count_minima, landscape, many)
        columns = rng.normal(size=(count, 9)), many.verdict, many.spread, many.loss, np.zeros((0, 4))
        apart = timed(group, EndPoints(Symmetry.of(landscape), 1.0, False, *columns))[1]
        row(count, f"{seconds:.2f}", len(census.minima), f"{apart:.2f}")


def relu():
    """The time of a ReLU member on iris once the programs are compiled, and the steps of its flow."""
    row("l2", "Members", "Seconds a member", "Steps", "Verdicts")
    for l2, count in ((1e-3, 32), (0.0, 16)):
        landscape = classifier(load_iris, l2, (4,), "relu")
        ends = trained(landscape, count, 0.5, 0.3)
        settle(landscape, ends[:1])
        settled, seconds = timed(settle, landscape, ends)
        row(l2, count, f"{seconds / count:.3f}", f"{settled.steps.mean():.0f}", verdicts(settled.verdict))


def cost():
    """The cases that the constants of the estimate were fitted to."""
    cases = [
        ("XOR 2-4-1", xor(1e-4, (4,)), 2000, 2, 1),
        ("XOR 2-8-1", xor(1e-4, (8,)), 1000, 2, 1),
        ("XOR 2-8-1", xor(0.0, (8,)), 500, 2, 1),
        ("XOR 2-3-1, ReLU", xor(1e-3, (3,), "relu"), 500, 1, 0.3),
        ("iris 4-3-3", classifier(load_iris, 1e-3, (3,)), 256, 0.5, 0.3),
        ("iris 4-8-3", classifier(load_iris, 1e-3, (8,)), 256, 0.5, 0.3),
        ("iris 4-3-3", classifier(load_iris, 0.0, (3,)), 64, 0.5, 0.3),
        ("iris 4-4-3, ReLU", classifier(load_iris, 1e-3, (4,), "relu"), 32, 0.5, 0.3),
        ("iris 4-4-3, ReLU", classifier(load_iris, 0.0, (4,), "relu"), 16, 0.5, 0.3),
        ("iris 4-16-3", classifier(load_iris, 0.0, (16,)), 32, 0.5, 0.3),
        ("iris 4-32-3", classifier(load_iris, 1e-3, (32,)), 16, 0.5, 0.3),
        ("iris 4-64-3", classifier(load_iris, 1e-3, (64,)), 4, 0.3, 0.3),
        ("9-2-1, 614 rows", regression(0.0, 9, (2,), 614), 8, 0.3, 0.1),
        ("13-5-1, 500 rows", regression(1e-3, 13, (5,), 500), 16, 0.3, 0.1),
        ("2-16-16-1, 256 rows", regression(1e-3, 2, (16, 16), 256), 2, 0.3, 0.05),
        ("4-3-1, 20,000 rows", regression(1e-3, 4, (3,), 20_000), 4, 0.3, 0.1),
        ("digits 64-16-10", classifier(load_digits, 1e-3, (16,)), 1, 0.1, 0.5),
    ]
    cases = [(name, landscape, trained(landscape, *how)) for name, landscape, *how in cases]
    for task, width, count in (("spirals", 4, 12), ("vowels", 2, 4), ("vowels", 4, 3)):
        cases.append((f"{task}, {width} units", *default_ends(task, width, count)))
    compare_estimates(cases)


def unfitted():
    """Cases that the estimate was not fitted to."""
    cases = [
        ("wine 13-6-3", classifier(load_wine, 1e-3, (6,)), 300, 0.3, 0.3),
        ("wine 13-2-3", classifier(load_wine, 0.0, (2,)), 300, 0.3, 0.3),
        ("wine 13-5-3, ReLU", classifier(load_wine, 1e-2, (5,), "relu"), 48, 0.3, 0.3),
        ("cancer 30-3-2", classifier(load_breast_cancer, 1e-3, (3,)), 64, 0.2, 0.3),
        ("cancer 30-2-2", classifier(load_breast_cancer, 0.0, (2,)), 32, 0.2, 0.3),
        ("iris 4-3-3, ReLU", classifier(load_iris, 0.0, (3,), "relu"), 48, 0.5, 0.3),
        ("2-6-1, ReLU, 300 rows", regression(1e-3, 2, (6,), 300, "relu"), 64, 0.5, 0.1),
        ("wine 13-3-3-3, ReLU", classifier(load_wine, 1e-2, (3, 3), "relu"), 16, 0.5, 0.3),
        ("5-4-1, 400 rows", regression(0.0, 5, (4,), 400), 48, 0.3, 0.1),
        ("3-6-6-1, 1,000 rows", regression(1e-3, 3, (6, 6), 1000), 48, 0.3, 0.1),
    ]
    compare_estimates([(name, landscape, trained(landscape, *how)) for name, landscape, *how in cases])


def compare_estimates(cases):
    """A network that an earlier row has compiled is not compiled again, and its estimate allows for that."""
    compiled = set()
    row("Landscape", "P", "l2", "Members", "Steps", "Seconds", "Estimate", "Verdicts")
    for name, landscape, ends in cases:
        objective, count = landscape.objective, len(ends)
        settled, seconds = timed(settle, landscape, ends)
        sizes = objective.size, len(landscape.inputs), count, landscape.l2 > 0, objective.model.activation
        kind = objective.output == "linear", objective.outputs, len(objective.model.hidden)
        estimate = census_seconds(*sizes, *kind) - COMPILE_SECONDS * (name in compiled)
        compiled.add(name)
        times = (f"{each:.1f}" for each in (seconds, estimate))
        steps = f"{settled.steps.mean():.0f}"
        row(name, objective.size, landscape.l2, count, steps, *times, verdicts(settled.verdict))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scipy, kinks, infinite, speed, grouping, relu, cost, unfitted)}
    for name in sys.argv[1:] or parts:
        print(f"\n{name}")
        parts[name]()
