"""A user's own model, loss, optimizer, order and data, each beside the built-in that it imitates."""

import os
import subprocess
import sys

import numpy as np
import oracle
import pytest

import basinlab

MODULE = """
import jax, jax.numpy as jnp, numpy as np, optax

class Net:
    __hash__ = None
    def __init__(self, hidden, gain=1.0):
        self.width, self.gain = hidden[0], gain
    def init(self, key, inputs, outputs):
        first = {"w": jax.random.uniform(key, (self.width, 1 + inputs), minval=3, maxval=4)}
        return {"a": first, "b": (jnp.zeros((outputs, 1 + self.width)),)}
    def apply(self, weights, x):
        first, (second,) = weights["a"]["w"], weights["b"]
        return second[:, 0] + second[:, 1:] @ jnp.tanh(self.gain * (first[:, 0] + first[:, 1:] @ x))

class Factoring:
    def init(self, key, inputs, outputs):
        return jnp.zeros((48, 48))
    def apply(self, weights, x):
        return jnp.linalg.cholesky(jnp.eye(48) + weights @ weights.T).trace()[None] / 48

class Flat(Net):
    def apply(self, weights, x):
        return super().apply(weights, x)[0]

def squares(outputs, targets, factor=0.5):
    return factor * jnp.sum((outputs - targets) ** 2)

def last_layer_only(rate):
    return optax.chain(optax.stateless(lambda layers, _: [0 * layers[0], layers[1]]), optax.sgd(rate))

def shuffled(view):
    return jax.random.permutation(view.key, view.examples)

def hardest_first(view):
    return jnp.argsort(-view.landscape.example_losses(view.weights))

def by_numpy(view):
    return np.random.permutation(view.examples)

class Fixed(Net):
    def init(self, key, inputs, outputs):
        return super().init(jax.random.key(0), inputs, outputs)

def whole_state(rate):
    return optax.GradientTransformation(lambda w: 0, lambda g, state, w: (g, state + g[0].sum()))

def off_by_one(view):
    return jnp.arange(view.examples) + 1

class SteepestLast:
    def init(self, view):
        return jnp.zeros(view.examples)
    def epoch(self, norms, view):
        return jnp.argsort(norms), norms
    def observe(self, norms, index, gradient):
        return norms.at[index].set(gradient @ gradient)

def line(slope, size=20):
    x = np.linspace(0, 10, size)
    return x, slope * x + 100
"""
EXACT = "train.precision=float64 train.epochs=4 optimizer.lr=0.5 population.inits=8"


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)


@pytest.mark.parametrize("size", [1, 32])
def test_a_model(run, size):
    base = f"{EXACT} data=iris model.hidden=[3] order.batch_size={size} optimizer.lr=0.1"
    own, built_in = run(f"{base} model._target_=mine.Net"), run(base)
    np.testing.assert_allclose(own.weights(0), built_in.weights(0), rtol=1e-8)
    np.testing.assert_allclose(own.predict(0, [[5, 3, 1, 0]]), built_in.predict(0, [[5, 3, 1, 0]]), rtol=1e-8)
    np.testing.assert_allclose(own.replay(0, 2).weights, built_in.replay(0, 2).weights, atol=1e-9)
    assert own.cells["model.name"][0] == "mine.Net"


def test_a_models_own_starts_and_options(run):
    sweep = run(f"{EXACT} model._target_=mine.Net +model.gain=0.1,0.2 init=model")
    starts = sweep.weights(0, "start")
    assert (starts[:, :6] >= 3).all() and not starts[:, 6:].any() and len(np.unique(starts, axis=0)) == 8
    np.testing.assert_array_equal(sweep.weights(1, "start"), starts)
    assert sweep.cells["model.gain"].tolist() == [0.1, 0.2] and (sweep.weights(0) != sweep.weights(1)).all()


@pytest.mark.slow
def test_linear_algebra_in_a_model_does_not_deadlock_the_workers(store):
    lines = "model._target_=mine.Factoring init.scale=0.1 population.inits=32 train.epochs=10 seed=0,1,2,3"
    command = [
        sys.executable,
        "-m",
        "basinlab",
        "run",
        f"store={store}",
        "executor.workers=4",
        "figures.enabled=false",
        *lines.split(),
    ]
    subprocess.run(command, env=os.environ | {"PJRT_NPROC": "2"}, check=True, timeout=300)
    assert basinlab.load(store=store).cells["finished"].tolist() == [32] * 4


def test_an_edited_model_does_not_predict_with_old_weights(run, monkeypatch):
    sweep = run(f"{EXACT} model._target_=mine.Net")
    apply = sys.modules["mine"].Net.apply
    monkeypatch.setattr("mine.Net.apply", lambda self, weights, x: -apply(self, weights, x))
    with pytest.raises(basinlab.InputError, match=r"mine.Net has changed since cell 0 was trained"):
        sweep.predict(0, [[1, 1]])


def test_a_loss(run):
    own = run(f"{EXACT} loss._target_=mine.squares +loss.factor=1.0 optimizer.lr=0.25")
    built_in = run(EXACT)
    np.testing.assert_allclose(own.weights(0), built_in.weights(0), rtol=1e-9)
    np.testing.assert_allclose(own.members["loss"], 2 * built_in.members["loss"], rtol=1e-9)


def test_an_optimizer_sees_a_list_of_layers(run):
    sweep = run(f"{EXACT} optimizer._target_=mine.last_layer_only")
    start, path = sweep.weights(0, "start")[1], sweep.replay(0, 1)
    expected = oracle.Net(sweep).descend(start, path.examples, lambda g, _: 0.5 * g * (np.arange(9) >= 6))
    np.testing.assert_allclose(path.weights, expected, rtol=1e-9)


def test_a_random_order_has_a_key_for_each_order_and_epoch(run):
    sweep = run(f"{EXACT} data=iris order._target_=mine.shuffled population.orders=2")
    first, second, again = (
        np.concatenate(sweep.replay(0, member).examples).reshape(4, 150) for member in (0, 1, 2)
    )
    assert len(np.unique([*first, *second], axis=0)) == 8 and (np.sort(first) == np.arange(150)).all()
    np.testing.assert_array_equal(first, again)


def test_an_order_that_sees_the_weights(run):
    sweep = run(f"{EXACT} order._target_=mine.hardest_first")
    net, path, data = oracle.Net(sweep), sweep.replay(0, 3), sweep.data(0)
    for epoch, rows in enumerate(np.concatenate(path.examples).reshape(4, 4)):
        errors = abs(net.outputs(path.weights[4 * epoch], data.inputs) - data.targets)[:, 0]
        np.testing.assert_array_equal(rows, np.argsort(-errors))


@pytest.mark.parametrize("size", [1, 2])
def test_an_order_with_state_that_sees_each_examples_gradient(run, size):
    sweep = run(f"{EXACT} order._target_=mine.SteepestLast order.batch_size={size}")
    net, path, norms = oracle.Net(sweep), sweep.replay(0, 3), np.zeros(4)
    for update, (w, rows) in enumerate(zip(path.weights, path.examples, strict=False)):
        if update * size % 4 == 0:
            planned = list(np.argsort(norms, kind="stable"))
        assert rows.tolist() == [planned.pop(0) for _ in rows]
        norms[rows] = [np.sum(net.gradient(w, [row]) ** 2) for row in rows]
    np.testing.assert_allclose(sweep.state(0)["order"][3], norms, rtol=1e-9)


def test_an_index_out_of_range_is_no_silent_clamp(run):
    with pytest.raises(basinlab.SweepError, match="index outside 0 to 3"):
        run(f"{EXACT} order._target_=mine.off_by_one")


def test_data_is_standardised_and_predicted_in_its_own_units(run):
    sweep = run("model=adaline data._target_=mine.line +data.slope=3 +data.size=30 train.precision=float64")
    assert sweep.data(0).inputs.shape == (30, 1) and sweep.data(0).inputs.std() == pytest.approx(1)
    np.testing.assert_allclose(sweep.predict(0, [[20.0]]), 160)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model._target_=mine.Nope", r"model._target_=mine.Nope: .*Nope"),
        ("model._target_=nowhere.Net", r"model._target_=nowhere.Net: .*No module named 'nowhere'"),
        ("model._target_=mine.Net +model.gian=1", r"model._target_=mine.Net: .*gian"),
        ("model._target_=mine.Flat", r"apply must return shape \(1,\)"),
        ("model._target_=mine.Net init=he", r"init=he is for built-in models"),
        ("loss._target_=jax.numpy.subtract", r"loss._target_=jax.numpy.subtract: .*one number"),
        ("order._target_=mine.squares", r"order._target_=mine.squares: .*targets"),
        ("data=iris order._target_=mine.by_numpy", r"draw with jax.random from view.key"),
        ("model._target_=mine.Fixed init=model", r"every initialization the same weights"),
        ("optimizer._target_=mine.whole_state", r"state begins as int32 and becomes float32"),
        ("model._target_=mine.Net model.bias=false,true", r"mine.Net has no argument bias"),
        ("data=iris,or data._target_=mine.line +data.slope=1", r"data is swept"),
        ("data._target_=mine.line", r"data._target_=mine.line: .*slope"),
    ],
)
def test_a_faulty_component_is_named_before_training(run, overrides, message):
    with pytest.raises(basinlab.InputError, match=message):
        run(overrides)


def test_components_from_a_notebook(run, monkeypatch):
    """A notebook's definitions live in `__main__`, and have no source file."""
    losses = []
    for factor in (0.5, 2.0):
        cell = {}
        exec(f"def loss(outputs, targets): return {factor} * ((outputs - targets) ** 2).sum()", cell)
        monkeypatch.setattr(sys.modules["__main__"], "loss", cell["loss"], raising=False)
        losses.append(run("loss._target_=__main__.loss train.epochs=0").members["loss"])
    np.testing.assert_allclose(losses[1], 4 * losses[0], rtol=1e-6)


def test_the_command_finds_the_module_and_reading_never_imports_it(store, tmp_path):
    command = [
        f"{sys.prefix}/bin/basinlab",
        "run",
        f"store={store}",
        "model._target_=mine.Net",
        "train.epochs=2",
    ]
    subprocess.run(command, check=True)
    (tmp_path / "mine.py").write_text("raise SystemExit('imported')")
    sweep = basinlab.load(store=store)
    assert len(sweep.tables()["members"]) == 100 and sweep.weights(0).shape == (100, 9)
    assert "mine" not in sys.modules
