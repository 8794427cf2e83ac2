"""A sweep's landscapes and networks, against NumPy, and saved networks in a process without basinlab."""

import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import basinlab

PAGE = (Path(__file__).parents[2] / "docs/python.md").read_text("utf-8")
EXAMPLE, RELOADING, JAX_RECIPE, NUMPY_RECIPE = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.M)
PLAIN = {"census.enabled": False, "figures.enabled": False, "population.inits": 3, "train.epochs": 3}

X = np.random.default_rng(0).normal([1000, -5, 7], [10, 2, 0], (40, 3))  # the last column is constant
Y = 300 + X[:, 0] * X[:, 1]
NEW = X[:7] + 1


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    settings = PLAIN | {"store": tmp_path_factory.mktemp("store"), "model.hidden": [4], "loss.l2": 0.01}
    grid = [{"train.precision": ["float64", "float32"]}, {"optimizer.lr": [1e6]}]
    return basinlab.run(settings, grid=grid, data=(X, Y), quiet=True)


def forward(w, x):
    first, last = w[:16].reshape(4, 4), w[16:]
    standard = np.column_stack([(x - X.mean(0))[:, :2] / X.std(0)[:2], np.zeros(len(x))])
    return np.tanh(standard @ first[:, 1:].T + first[:, 0]) @ last[1:] + last[0]


def loss(w):
    return np.mean((forward(w, X) - (Y - Y.mean()) / Y.std()) ** 2) / 2 + 0.005 * (w @ w)


def gradient(w):
    return np.array([loss(w + 1e-20j * step).imag / 1e-20 for step in np.eye(21)])  # the complex-step formula


@pytest.mark.parametrize(("cell", "dtype", "tolerance"), [(0, "float64", 1e-8), (1, "float32", 2e-5)])
def test_the_landscape_agrees_with_numpy_at_any_weights(sweep, cell, dtype, tolerance):
    landscape, weights = sweep.landscape(cell), np.random.default_rng(1).normal(size=(3, 21)) / 2
    w = weights[0]
    hessian = np.array([gradient(w + 1e-5 * step) - gradient(w - 1e-5 * step) for step in np.eye(21)]) / 2e-5
    for found, expected in [
        (landscape.loss(weights), [*map(loss, weights)]),
        (landscape.loss(landscape.unflatten(w)), loss(w)),
        (landscape.gradient(weights), [*map(gradient, weights)]),
        (landscape.hvp(w, np.eye(21)), hessian),
        (landscape.hvp(weights, w)[0], hessian @ w),
        (landscape.predict(w, NEW), forward(w, NEW)[:, None] * Y.std() + Y.mean()),
    ]:
        assert found.dtype == dtype and found.shape == np.shape(expected)
        np.testing.assert_allclose(found, expected, tolerance, tolerance)
    assert landscape.sharpness(weights)[0] == pytest.approx(np.linalg.eigvalsh(hessian)[-1], rel=0.01)
    assert landscape.predict(weights, NEW).shape == (3, 7, 1)


@pytest.mark.parametrize("cell", [0, 1])
def test_members_that_are_spread_over_threads_get_the_same_bits(sweep, cell, monkeypatch):
    landscape, weights = sweep.landscape(cell), np.random.default_rng(2).normal(size=(5, 21))
    alone = [landscape.hvp(weights[0], vector) for vector in weights]
    monkeypatch.setattr("basinlab.engine.probe.THREAD_WORK", 0)
    np.testing.assert_array_equal(landscape.hvp(weights[0], weights), alone, strict=True)


def test_jax_can_transform_the_landscape(sweep):
    landscape, w = sweep.landscape(1), sweep.weights(1)[0]
    relative = jax.jit(jax.grad(lambda w: landscape.loss(w) - landscape.loss(np.zeros(21))))
    np.testing.assert_allclose(relative(w), gradient(w.astype(float)), atol=1e-5)
    assert landscape.loss(w) == pytest.approx(loss(w), 1e-5)


def test_weights_of_another_shape_are_refused(sweep):
    with pytest.raises(basinlab.InputError, match=r"\(21,\) or \(n, 21\), not \(20,\)"):
        sweep.landscape(0).loss(np.zeros(20))
    with pytest.raises(basinlab.InputError, match="same number of rows"):
        sweep.landscape(0).hvp(np.zeros((2, 21)), np.zeros((3, 21)))


def test_a_network_is_one_member_in_the_users_units(sweep, tmp_path):
    net, w = sweep.network(0, member=2), sweep.weights(0)[2]
    np.testing.assert_allclose(net(NEW)[:, 0], forward(w, NEW) * Y.std() + Y.mean())
    np.testing.assert_array_equal(net.params[0], w[:16].reshape(4, 4))
    first, second = np.load(net.save(tmp_path / "net")), load_file(net.save(tmp_path / "a/net.safetensors"))
    np.testing.assert_equal(dict(first) | {"program": 0}, second | {"program": 0})
    for call, message in [
        (lambda: sweep.network(2, member=0), "diverged"),
        (lambda: sweep.network(0), "either member= or minimum="),
        (lambda: sweep.network(0, member=3), "from 0 to 2"),
        (lambda: net.save(tmp_path / "net.pt"), ".npz or .safetensors"),
    ]:
        with pytest.raises(basinlab.InputError, match=message):
            call()


def elsewhere(folder, script):
    """Runs the manual's recipes and a script in a process that cannot import basinlab, Flax or Equinox."""
    barred = "import sys\nsys.modules.update(basinlab=None, flax=None, equinox=None)\n"
    command = [sys.executable, "-c", barred + JAX_RECIPE + NUMPY_RECIPE + script]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


class Radial:
    def init(self, key, inputs, outputs):
        return {"centres": jnp.zeros((4, inputs)), "heights": jnp.zeros((outputs, 4))}

    def apply(self, weights, x):
        return weights["heights"] @ jnp.exp(-jnp.sum((x - weights["centres"]) ** 2, axis=1) / 4)


def test_saved_networks_give_their_outputs_without_basinlab(sweep, store, tmp_path):
    frame = pd.DataFrame({"size": X[:, 0], "colour": ["red", "blue"] * 20, "kind": [*"abcd"] * 10})
    own = basinlab.run(PLAIN | {"store": store}, data=frame, model=Radial(), quiet=True).network(0, 1)
    assert own.data.input_names == ("size", "colour=blue", "colour=red")
    indicators = np.column_stack([frame["size"], frame["colour"] == "blue", frame["colour"] == "red"])
    cases = {"double": (sweep.network(0, 1), NEW, NEW), "own": (own, frame, indicators)}
    for name, (net, inputs, x) in cases.items():
        net.save(tmp_path / name)
        np.savez(tmp_path / f"{name}-case", x=x, y=net(inputs))
    elsewhere(
        tmp_path,
        """
for name, tolerance in [("double", 1e-11), ("own", 1e-5)]:
    case = np.load(f"{name}-case.npz")
    np.testing.assert_allclose(load_network(f"{name}.npz")(case["x"]), case["y"], tolerance)
case = np.load("double-case.npz")
np.testing.assert_allclose(predict("double.npz", case["x"]), case["y"], 1e-11)
""",
    )


@pytest.mark.slow
def test_the_manuals_example(store, monkeypatch):
    monkeypatch.chdir(store.parent)
    exec(EXAMPLE + RELOADING, names := {})
    assert names["sharpness"].shape == (20,) and "first_norm" in names["sweep"].curves
    assert np.sqrt(np.mean((names["predictions"][:, 0] - names["y"][130:]) ** 2)) < names["y"].std() / 2
    exec(NUMPY_RECIPE, names)
    np.testing.assert_allclose(names["predict"]("net.npz", names["x"][130:]), names["predictions"], atol=1e-5)
