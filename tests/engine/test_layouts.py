"""Every layout, forced on random nets, beside a NumPy loop. XLA compiles each in another way."""

import os
import random

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import Net

from basinlab.build import job
from basinlab.engine import adaptive, landscape, metrics, tuning
from basinlab.engine.compiler import arithmetic
from basinlab.engine.landscape import Objective
from basinlab.engine.layout import Layout
from basinlab.engine.models import Network

LAYOUTS = {
    "narrow": Layout(16, 2, True, False),
    "32 lanes": Layout(32, 1, True, False),
    "wide": Layout(64, 1, True, False),
    "one by one": Layout(3, 8, False, False),
    "matrix": Layout(5, 4, False, True),
    "columns": Layout(7, 4, False, True, True),
}
SEEDS = range(int(os.environ.get("LAYOUT_SEEDS", 2)))  # raise it after a change of JAX or of its options


def random_cell(rng):
    inputs, examples = rng.choice([1, 3, 11, 37]), rng.choice([5, 23, 40])
    hidden = [rng.choice([1, 2, 9, 19]) for _ in range(rng.randrange(3))]
    numbers = np.random.default_rng(rng.randrange(999))
    data = numbers.normal(size=(examples, inputs)), np.arange(examples) % rng.choice([2, 3])
    choices = {
        "model.activation": "tanh logistic relu",
        "model.bias": "true true false",
        "loss": "mse cross_entropy",
        "order": "reshuffle replacement cyclic batch grab",
        "order.batch_size": "1 4 20",
        "optimizer": "sgd momentum adam",
    }
    lines = [f"{key}={rng.choice(values.split())}" for key, values in choices.items()]
    return [*lines, f"model.hidden={str(hidden).replace(' ', '')}", "data.task=classification"], data


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_follows_the_numpy_loop(run, monkeypatch, name, seed):
    monkeypatch.setattr(job, "choose_layout", lambda work: LAYOUTS[name])
    monkeypatch.setattr(landscape, "RUN", 16)  # so that batches are cut into runs
    if name == "32 lanes":  # which are then evaluated by matrix products, as a larger net's are
        monkeypatch.setattr(metrics, "LANE_WEIGHTS", 0)
    lines, data = random_cell(random.Random(f"{name} {seed}"))
    lines += ["train.precision=float64 train.epochs=2 optimizer.lr=0.05 loss.l2=0.01 population.inits=19"]
    sweep = run(" ".join(lines), data=data)
    net, config = Net(sweep), sweep.cells.iloc[0]
    for member in (0, 18):
        rule = {"sgd": oracle.sgd(0.05), "momentum": oracle.heavy_ball(0.05, 0.9), "adam": oracle.adam(0.05)}
        path = sweep.replay(0, member)  # which raises unless it gives the same bits in another place
        if config["order.name"] != "replacement":
            assert np.bincount(np.concatenate(path.examples)).tolist() == [2] * len(data[0])
        expected = net.descend(
            sweep.weights(0, "start")[member], path.examples, rule[config["optimizer.name"]]
        )
        np.testing.assert_allclose(path.weights, expected, atol=1e-10, rtol=1e-9)
        assert sweep.members["loss"][member] == pytest.approx(net.loss(expected[-1]), rel=1e-9)


@pytest.mark.parametrize(
    "overrides",
    [
        "model.hidden=[16,3] loss.l2=0.05 optimizer.schedule=inverse optimizer.warmup_epochs=0.5",
        pytest.param(
            "model.hidden=[] model.bias=false order=cyclic loss=cross_entropy", marks=pytest.mark.slow
        ),
    ],
)
def test_deferred_updates_follow_the_numpy_loop(run, overrides):
    data = np.random.default_rng(0).normal(size=(43, 150)), np.arange(43) % 8
    common = "train.precision=float64 train.epochs=2 optimizer.lr=0.02 population.inits=9"
    sweep = run(f"{overrides} {common} data.task=classification train.record_every=0.25", data=data)
    assert sweep.files(0).json("cell.json")["layout"]["deferred"] == 16

    def rule(gradient, number):
        epochs = number / 43
        scheduled = 2 * epochs if epochs < 0.5 else 1 / (1 + (epochs - 0.5) / 0.3)
        return 0.02 * (scheduled if "schedule" in overrides else 1) * gradient

    net, path = Net(sweep), sweep.replay(0, 8)
    expected = net.descend(sweep.weights(0, "start")[8], path.examples, rule)
    np.testing.assert_allclose(path.weights, expected, atol=1e-11)
    curve = sweep.cell_curves(0).query("member == 8")
    assert len(curve) == 9
    updates = np.round(curve["epoch"] * 43).astype(int)
    np.testing.assert_allclose(curve["loss"], [net.loss(w) for w in expected[updates]], rtol=1e-10)


@pytest.mark.parametrize("inputs", [4, 100])
def test_a_full_batch_in_overlapping_chunks_counts_each_example_once(run, inputs):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(2053, inputs)), rng.normal(size=2053)
    settings = "order=batch model=adaline population.inits=4 train.epochs=3 train.precision=float64"
    sweep = run(f"{settings} optimizer.lr=0.3 census.enabled=false", data=data)
    x, y = np.c_[np.ones(2053), sweep.data().inputs], sweep.data().targets
    weights = sweep.weights(0, "start").T
    for _ in range(3):
        weights = weights - 0.3 * x.T @ (x @ weights - y) / 2053
    np.testing.assert_allclose(sweep.weights(0), weights.T, atol=1e-12)
    np.testing.assert_allclose(sweep.members["loss"], ((x @ weights - y) ** 2).mean(0) / 2, rtol=1e-12)


def test_a_decay_too_weak_for_float32_to_hold_its_factor_still_acts(run):
    """1 − 2e-8 rounds to 1. The input that is always 0 gives weights that only decay."""
    inputs = np.random.default_rng(0).normal(size=(640, 1024)) * (np.arange(1024) > 0)
    settings = "model.hidden=[16] optimizer.lr=0.001 loss.l2=2e-5 train.epochs=3 population.inits=1"
    sweep = run(settings, data=(inputs, inputs[:, 1] > 0))
    before, after = (sweep.weights(0, at)[0, 1 : 16 * 1025 : 1025] for at in ("start", "end"))
    assert (1 - after / before).mean() == pytest.approx(3 * 640 * 2e-8, rel=0.05)


@pytest.mark.parametrize("batch_size", [1, 32])
def test_the_layouts_of_a_gpu_give_the_same_training(run, monkeypatch, tmp_path, batch_size):
    """The code that a GPU takes, run on whatever JAX has."""
    lines = (
        f"data=iris population.inits=20 train.epochs=3 train.precision=float64 order.batch_size={batch_size}"
    )
    here = run(lines)
    for module in ("tuning", "loop", "shuffles", "metrics"):
        monkeypatch.setattr(f"basinlab.engine.{module}.on_cpu", lambda: False)
    monkeypatch.setattr("basinlab.engine.layout.one_kernel", lambda function, *args: function(*args))
    there = run(f"{lines} store={tmp_path}/other")
    assert there.files(0).json("cell.json")["layout"] != here.files(0).json("cell.json")["layout"]
    np.testing.assert_allclose(there.weights(0), here.weights(0), rtol=1e-10)
    np.testing.assert_allclose(there.curves["loss"], here.curves["loss"], rtol=1e-10)


@given(
    st.lists(st.integers(1, 300), min_size=2, max_size=4),
    st.integers(1, 10**6),
    st.integers(1, 5000),
    st.booleans(),
    st.sampled_from(["float32", "float64"]),
)
def test_the_blocks_of_over_64_members_are_alike(sizes, more, batch_size, shared, dtype):
    objective = Objective(Network(tuple(sizes[1:-1])), sizes[0], sizes[-1])
    small, large = (
        vars(tuning.choose_layout(tuning.Workload(objective, members, batch_size, shared, dtype)))
        for members in (65, 65 + more)
    )
    assert small | {"blocks": 0} == large | {"blocks": 0}


def test_losses_are_ranked_as_by_a_stable_sort():
    values = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1.5, -1.5, 1e-30, 3e38], np.float32)
    table = np.random.default_rng(0).choice(values, (300, 7))
    with arithmetic("float32"):
        ranked = adaptive._argsort_columns(table)
    np.testing.assert_array_equal(ranked, np.argsort(table, axis=0, kind="stable"))


@pytest.mark.parametrize(
    ("sizes", "members", "batch_size", "expected"),
    [
        ((2, 2, 1), 65536, 1, (128, True, False)),
        ((4, 8, 3), 4096, 1, (64, True, False)),
        ((4, 8, 3), 32, 1, (16, True, False)),
        ((1, 16, 1), 1, 1, (1, False, False)),
        ((64, 32, 10), 128, 1, (10, False, True)),  # with deferred updates
        ((784, 100, 10), 4, 32, (1, False, True)),
    ],
)
def test_the_usual_nets_get_the_layout_that_was_measured_fastest(sizes, members, batch_size, expected):
    objective = Objective(Network(sizes[1:-1]), sizes[0], sizes[-1])
    layout = tuning.choose_layout(tuning.Workload(objective, members, batch_size, False, "float32"))
    assert (layout.width, layout.lanes, layout.columns) == expected
