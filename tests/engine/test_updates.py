"""Every model and update rule beside a NumPy loop, in float64."""

import math

import numpy as np
import optax
import oracle
import pytest
from oracle import Net

EXACT = "train.precision=float64 train.epochs=3 optimizer.lr=0.05 population.inits=8"
SMALL = "data=spirals data.size=11"


def check_path(sweep, rule, cell=0, member=1):
    net, path = Net(sweep, cell), sweep.replay(cell, member)
    expected = net.descend(sweep.weights(cell, "start")[member], path.examples, rule)
    assert np.abs(expected[-1] - expected[0]).max() > 1e-3
    np.testing.assert_allclose(path.weights, expected, atol=1e-11, rtol=1e-9)
    np.testing.assert_allclose(sweep.weights(cell)[member], expected[-1], atol=1e-11, rtol=1e-9)
    return net, expected[-1]


@pytest.mark.parametrize(
    "overrides",
    [
        "model=adaline data=linear data.size=12 order=replacement",
        "model=adaline data=iris model.bias=false order=batch loss.l2=0.1",
        f"model=soft_threshold {SMALL} order=shuffle_once order.batch_size=4",
        f"model=soft_threshold {SMALL} loss=cross_entropy order=cyclic population.inits=2",
        "data=iris model.hidden=[5,3] loss=cross_entropy order.batch_size=32 loss.l2=0.01",
        "data=iris model.hidden=[3] model.output=softmax order.batch_size=32 population.inits=2",
        f"{SMALL} model.hidden=[4,3,2] model.activation=relu init.scale=1 model.output=tanh",
        "data=curve data.size=9 model.activation=logistic model.bias=false order.batch_size=2 "
        "population.inits=2",
        "data=digits model.hidden=[16] model.activation=linear order.batch_size=3 train.epochs=1 "
        "optimizer.lr=0.05",
    ],
)
def test_models_follow_the_numpy_loop_and_report_its_figures(run, overrides):
    sweep = run(f"{EXACT} {overrides}")
    net, end = check_path(sweep, oracle.sgd(0.05))
    row, data = sweep.members.iloc[1], sweep.data(0)
    assert row["loss"] == pytest.approx(net.loss(end), rel=1e-9)
    assert row["data_loss"] == pytest.approx(net.data_loss(end, data.inputs, data.targets), rel=1e-9)
    outputs = net.outputs(end, data.inputs)
    if data.classes is None:
        assert row["rmse"] == pytest.approx(np.sqrt(np.mean((outputs - data.targets) ** 2)), rel=1e-9)
    else:
        middle = 0.5 if net.output == "logistic" else 0
        answers = outputs.argmax(1) if outputs.shape[1] > 1 else outputs[:, 0] > middle
        assert row["accuracy"] == pytest.approx(np.mean(answers == data.labels))


def test_the_perceptron_follows_rosenblatts_rule_and_counts_its_mistakes(run):
    sweep = run(f"{EXACT} {SMALL} model=perceptron init=zeros")
    check_path(sweep, oracle.sgd(0.05))
    steps = np.diff(sweep.replay(0, 1).weights, axis=0)
    assert sweep.members["mistakes"][1] == steps.any(axis=1).sum() > 0


@pytest.mark.parametrize(
    ("overrides", "rule"),
    [
        ("optimizer=momentum optimizer.momentum=0.7", oracle.heavy_ball(0.05, 0.7)),
        ("optimizer=momentum optimizer.nesterov=true", oracle.heavy_ball(0.05, 0.9, True)),
        ("optimizer=adam optimizer.b1=0.8 loss.l2=0.1", oracle.adam(0.05, b1=0.8)),
    ],
)
def test_optimizers(run, overrides, rule):
    check_path(run(f"{EXACT} {overrides}"), rule)


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("inverse", lambda u: 1 / (1 + u)),
        ("inverse_sqrt", lambda u: (1 + u) ** -0.5),
        ("exponential", lambda u: 0.5**u),
        ("linear", lambda u: max(0, 1 - u)),
        ("cosine", lambda u: math.cos(math.pi * min(u, 1) / 2) ** 2),
    ],
)
def test_schedules(run, name, factor):
    sweep = run(f"{EXACT} model=adaline optimizer.schedule={name} optimizer.decay_epochs=2")
    check_path(sweep, lambda g, number: 0.05 * factor(number / 4 / 2) * g)


def test_the_final_optimizer_state_is_stored(run):
    sweep = run(f"{EXACT} model=adaline optimizer=momentum")
    (trace,) = sweep.state(0).values()
    before, after = sweep.replay(0, 5).weights[-2:]
    np.testing.assert_allclose(trace[5].ravel(), (before - after) / 0.05, rtol=1e-9)


@pytest.mark.parametrize("name", ["lamb", "lars", "adafactor"])
def test_layerwise_optimizers_see_one_members_layers(run, name):
    import jax

    sweep = run(f"{EXACT} order=batch optimizer.name={name}")
    net, optimizer = Net(sweep), getattr(optax, name)(0.05)
    with jax.enable_x64(True):
        w = sweep.weights(0, "start")[3]
        state = optimizer.init(net.layers(w))
        for _ in range(3):
            change, state = optimizer.update(net.layers(net.gradient(w)), state, net.layers(w))
            w = w + np.concatenate([np.ravel(layer) for layer in change])
    np.testing.assert_allclose(sweep.weights(0)[3], w, rtol=1e-6)


def test_optax_optimizers_of_first_order_can_all_be_traced():
    from basinlab.config.compose import Composer
    from basinlab.runner.planning.plan import plan

    names = (
        "adabelief adadelta adagrad adamax adamw adan amsgrad fromage lion nadam novograd polyak_sgd radam"
    )
    names += " rmsprop rprop sign_sgd sm3 yogi optimistic_gradient_descent"
    cells = plan(Composer().cells(["model=adaline", f"optimizer.name={','.join(names.split())}"]))
    assert len({cell.key for cell in cells}) == len(names.split())


def test_each_member_has_its_own_gradient_noise(run):
    sweep = run(
        "model=adaline order=batch init=zeros optimizer.name=noisy_sgd population.inits=8 train.epochs=3"
    )
    assert len(np.unique(sweep.weights(0), axis=0)) == 8
    assert sweep.cells["loss_low"][0] < sweep.cells["loss_high"][0]


def test_the_batch_gradient_is_the_mean_of_the_per_example_ones(run):
    """At so low a rate, an epoch of single steps adds up the gradients at the start."""
    sweep = run(f"{EXACT} data=iris order=batch,cyclic optimizer.lr=1e-9 train.epochs=1")
    batch, single = (sweep.weights(cell) - sweep.weights(cell, "start") for cell in (0, 1))
    np.testing.assert_allclose(single / 150, batch, atol=1e-5 * abs(batch).max())


def test_float32_agrees_with_float64_to_its_precision(run):
    sweep = run("data=iris train.epochs=3 population.inits=8 train.precision=float32,float64")
    single, double = sweep.weights(0), sweep.weights(1)
    assert (single.dtype, double.dtype) == (np.float32, np.float64)
    assert 0 < abs(single - double).max() < 1e-4
