"""Lines between Flax and Equinox modules with batch normalisation, against plain forward passes."""

import equinox as eqx
import jax
import numpy as np
import optax
import pytest
from flax import nnx

from basinlab import InputError

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
LABELS = np.arange(60) % 3
DATA = RANDOM.normal(size=(60, 6, 2)) + RANDOM.normal(size=(3, 6, 2))[LABELS], np.array(list("abc"))[LABELS]
SETTINGS = "train.epochs=15 order.batch_size=20 population.inits=3 census.enabled=auto"


class Undeclared(nnx.Module):
    def __init__(self, rngs):
        self.conv, self.norm = nnx.Conv(2, 4, 3, strides=2, rngs=rngs), nnx.BatchNorm(4, rngs=rngs)
        self.dense, self.again = nnx.Linear(12, 5, rngs=rngs), nnx.BatchNorm(5, rngs=rngs)
        self.out = nnx.Linear(5, 3, rngs=rngs)

    def activations(self, x):
        channels = nnx.relu(self.norm(self.conv(x)))
        return {"c": channels, "h": nnx.relu(self.again(self.dense(channels.reshape(len(x), -1))))}

    def __call__(self, x):
        return self.out(self.activations(x)["h"])


class FlaxNet(Undeclared):
    permutation_axes = {  # noqa: RUF012
        "conv.kernel": (None, None, "c"),
        "dense.kernel": ((..., "c"), "h"),
        "out.kernel": ("h", None),
        "conv.bias": ("c",),
        "dense.bias": ("h",),
        **{
            f"{norm}.{name}": (group,)
            for norm, group in (("norm", "c"), ("again", "h"))
            for name in ("scale", "bias", "mean", "var")
        },
    }


def equinox_net(mode):
    class EquinoxNet(eqx.Module):
        layers: list

        def __init__(self, key):
            a, b, c = jax.random.split(key, 3)
            norms = [eqx.nn.BatchNorm(units, "batch", mode=mode) for units in (4, 5)]
            self.layers = [
                eqx.nn.Linear(12, 4, key=a),
                norms[0],
                eqx.nn.Linear(4, 5, key=b),
                norms[1],
                eqx.nn.Linear(5, 3, key=c),
            ]

        def __call__(self, x, state):
            x = x.ravel()
            for linear, norm in (self.layers[:2], self.layers[2:4]):
                x, state = norm(linear(x), state)
                x = jax.nn.relu(x)
            return self.layers[4](x), state

    return EquinoxNet


def loss(logits):
    return float(optax.softmax_cross_entropy_with_integer_labels(logits, LABELS).mean())


def test_a_flax_module_is_matched_and_gets_the_statistics_of_each_point(run):
    sweep = run(SETTINGS, data=DATA, model=FlaxNet)
    assert sweep.configs[0]["connectivity.align"] == "weights" and sweep.cells["members_compared"][0] == 3
    landscape, x, (a, b, _) = sweep.landscape(), sweep.data().inputs.reshape(60, 6, 2), sweep.weights()
    for by in ("weights", "activations"):
        matched = sweep.align(0, 0, 1, by)
        assert not np.array_equal(matched, b) and landscape.loss(matched) == pytest.approx(
            landscape.loss(b), rel=1e-4
        )
        assert np.array_equal(sweep.align(0, 1, matched, by), b)
    module, expected = FlaxNet(nnx.Rngs(0)), []
    for t in (0, 0.5, 1):
        nnx.update(module, landscape.unflatten(a + t * (b - a)).params)
        expected.append(loss(module(x)))  # in training mode, on the whole set
    np.testing.assert_allclose(sweep.interpolate(0, 0, 1, points=3)["loss"], expected, rtol=2e-3)
    assert landscape.loss((a + b) / 2) != pytest.approx(expected[1], rel=0.05)
    with pytest.raises(InputError, match="repair=True needs a built-in model"):
        sweep.interpolate(0, 0, 1, repair=True)


@pytest.mark.parametrize("mode", ["batch", "ema"])
def test_an_equinox_module_gets_the_statistics_of_each_point(run, mode):
    sweep = run(
        f"{SETTINGS} census.enabled=false data.shape=[12]",
        data=(DATA[0].reshape(60, 12), DATA[1]),
        model=equinox_net(mode),
    )
    a, b, _ = sweep.weights()
    *hidden, out = sweep.landscape().unflatten((a + b) / 2).params.layers
    x = sweep.data().inputs
    for linear, norm in (hidden[:2], hidden[2:]):
        z = x @ linear.weight.T + linear.bias
        x = np.maximum((z - z.mean(0)) / np.sqrt(z.var(0) + 1e-5) * norm.weight + norm.bias, 0)
    # Equinox's mode "batch" stores the unbiased variance.
    assert sweep.interpolate(0, 0, 1, points=3)["loss"][1] == pytest.approx(
        loss(x @ out.weight.T + out.bias), rel=0.02 if mode == "batch" else 2e-3
    )


class EquinoxCNN(eqx.Module):
    conv: eqx.nn.Conv1d
    norm: eqx.nn.BatchNorm
    out: eqx.nn.Linear

    permutation_axes = {  # noqa: RUF012
        "conv.weight": ("c", None, None),
        "conv.bias": ("c", None),
        "out.weight": (None, ("c", ...)),
        **dict.fromkeys(("norm.weight", "norm.bias", "1.0", "1.1"), ("c",)),
    }

    def __init__(self, key):
        a, b = jax.random.split(key)
        self.conv, self.out = eqx.nn.Conv1d(2, 6, 3, key=a), eqx.nn.Linear(24, 3, key=b)
        self.norm = eqx.nn.BatchNorm(6, "batch", mode="batch")

    def activations(self, x, state):
        x, state = self.norm(self.conv(x), state)
        return {"c": jax.nn.relu(x)}, state

    def __call__(self, x, state):
        found, state = self.activations(x, state)
        return self.out(found["c"].ravel()), state


def test_an_equinox_module_is_matched_with_its_channels_first(run):
    sweep = run(f"{SETTINGS} census.enabled=false", data=DATA, model=EquinoxCNN)
    landscape, b = sweep.landscape(), sweep.weights()[1]
    for by in ("weights", "activations"):
        matched = sweep.align(0, 0, 1, by)
        assert not np.array_equal(matched, b) and np.array_equal(sweep.align(0, 1, matched, by), b)
        assert landscape.loss(matched) == pytest.approx(landscape.loss(b), rel=1e-4)


def test_a_module_that_declares_nothing_is_labelled_unmatched(run, capsys):
    with pytest.raises(InputError, match=r"connectivity\.align=weights needs to know which hidden units"):
        run(f"{SETTINGS} connectivity.align=weights", data=DATA, model=Undeclared)
    sweep = run(SETTINGS, data=DATA, model=Undeclared, quiet=False)
    assert sweep.configs[0]["connectivity.align"] is False
    assert "By linear connectivity, with hidden units unmatched" in " ".join(capsys.readouterr().out.split())
    with pytest.raises(InputError, match="does not say"):
        sweep.align(0, 0, 1)
