"""CNNs and MLPs with layer norm, residual links and dropout, against XLA's convolution and plain loops."""

import math
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from commands import PLAIN, assert_same_bits
from jax import lax
from scipy import stats

import basinlab
from basinlab.engine import noise
from basinlab.engine.layered import HiddenLayer, LayeredNetwork

UNITS = {"relu": jax.nn.relu, "tanh": jnp.tanh, "gelu": lambda x: jax.nn.gelu(x, approximate=False)}


def examples(shape, count=23, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(count, *shape)), np.array(list("abc"))[np.arange(count) % 3]


def documented_network(config, shape, flat, x):
    """The logits, computed from flat weights as docs/models.md says, with the channels last."""
    used, bias = 0, int(config["model.bias"])

    def matrix(rows, columns):
        nonlocal used
        used += rows * columns
        return flat[used - rows * columns : used].reshape(rows, columns)

    def layer(units, *sources):
        both = matrix(units, bias + math.prod(sources))
        return both[:, bias:].reshape(units, *sources), both[:, 0] * bias

    def activated(z):
        if config["model.norm"]:
            offset, gain = matrix(z.shape[-1], 2).T
            z = offset + gain * jax.nn.standardize(z, epsilon=1e-5)
        return UNITS[config["model.activation"]](z)

    channels, axes = config.get("model.channels") or (), len(shape) - 1
    x = x.reshape(len(x), *shape)
    for n, units in enumerate(channels):
        kernel, stride, padding = (config[f"model.{key}"][n] for key in ("kernel", "stride", "padding"))
        padding = padding.upper() if isinstance(padding, str) else [(padding, padding)] * axes

        def convolve(x, w, stride=stride, padding=padding):
            form = ("NWC", "OIW", "NWC") if axes == 1 else ("NHWC", "OIHW", "NHWC")
            return lax.conv_general_dilated(x, w, (stride,) * axes, padding, dimension_numbers=form)

        w, b = layer(units, x.shape[-1], *(kernel,) * axes)
        y = activated(convolve(x, w) + b)
        if config["model.residual"] and n and units == x.shape[-1]:
            y += convolve(x, jnp.zeros_like(w).at[(..., *((kernel - 1) // 2,) * axes)].set(jnp.eye(units)))
        window = (1, *(config["model.pool"][n] if config["model.pool"] else 1,) * axes, 1)
        x = lax.reduce_window(y, -jnp.inf, lax.max, window, window, "VALID")
    x = (jnp.moveaxis(x, -1, 1) if channels else x).reshape(len(x), -1)
    for n, units in enumerate(config["model.hidden"]):
        w, b = layer(units, x.shape[1])
        y = activated(x @ w.T + b)
        x = y + x if config["model.residual"] and n and units == x.shape[1] else y
    w, b = layer(3, x.shape[1])
    assert used == len(flat)
    return x @ w.T + b


WARM_COSINE = optax.warmup_cosine_decay_schedule(0, 0.05, warmup_steps=3, decay_steps=6)
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("shape", "overrides", "optimizer"),
    [
        pytest.param(
            (17, 2),
            "model=cnn model.channels=4 model.residual=true model.norm=layer model.activation=gelu "
            "optimizer=adamw optimizer.weight_decay=0.3 optimizer.warmup_epochs=1 optimizer.schedule=cosine",
            optax.adamw(WARM_COSINE, weight_decay=0.3),
            marks=SLOW,
        ),
        pytest.param(
            (9, 8, 3),
            "model=cnn model.channels=[4,5] model.kernel=[3,2] model.padding=[same,valid] model.pool=[2,1] "
            "model.hidden=[6] optimizer=sgd",
            optax.sgd(0.05),
        ),
        pytest.param(  # large enough to be convolved in strips, with a row that the pooling leaves out
            (40, 33, 3),
            "model=cnn model.channels=[2,3] model.kernel=[5,3] model.pool=[3,2] optimizer=sgd",
            optax.sgd(0.05),
        ),
        pytest.param(
            (7, 9, 1),
            "model=cnn model.channels=[3,3] model.kernel=4 model.stride=[3,1] model.padding=same "
            "model.bias=false model.residual=true model.activation=tanh optimizer=momentum order=cyclic",
            optax.sgd(0.05, 0.9),
            marks=SLOW,
        ),
        pytest.param(
            (12, 1),
            "model.hidden=[5,5,4] model.residual=true model.norm=layer loss=cross_entropy "
            "optimizer.warmup_epochs=0.5",
            optax.sgd(lambda step: 0.05 * jnp.minimum(step / 1.5, 1)),
            marks=SLOW,
        ),
        pytest.param(
            (12, 1),
            "model.activation=gelu loss=cross_entropy optimizer=adamw",
            optax.adamw(0.05, weight_decay=0.01),
        ),
    ],
)
def test_training_follows_a_plain_loop_on_the_documented_layout(run, shape, overrides, optimizer):
    common = "train.epochs=2 order.batch_size=10 optimizer.lr=0.05 population.inits=3 train.precision=float64"
    sweep = run(f"{overrides} {common} loss.l2=0.01", data=examples(shape))
    config, data, path = sweep.configs[0], sweep.data(0), sweep.replay(0, 2)

    @jax.jit
    @jax.value_and_grad
    def loss(flat, rows):
        logits = documented_network(config, shape, flat, jnp.asarray(data.inputs)[rows])
        return (
            optax.softmax_cross_entropy(logits, jnp.asarray(data.targets)[rows]).mean() + 0.005 * flat @ flat
        )

    with jax.enable_x64():
        flat = jnp.asarray(path.weights[0])
        state = optimizer.init(flat)
        for rows in path.examples:
            updates, state = optimizer.update(loss(flat, rows)[1], state, flat)
            flat += updates
        value, gradient = loss(flat, np.arange(23))
    assert [len(rows) for rows in path.examples] == [10, 10, 3] * 2
    np.testing.assert_allclose(sweep.weights(0)[2], flat, atol=1e-6)  # Optax's schedules are in float32
    assert sweep.members["loss"][2] == pytest.approx(float(value), rel=1e-5)
    np.testing.assert_allclose(sweep.landscape(0).gradient(np.asarray(flat)), gradient, atol=1e-10)


SIGNALS = "data=digits data.shape=[64] data.train_size=230 population.inits=3"
NOISY = (
    f"{SIGNALS} model=cnn model.channels=[8,8] model.dropout=0.2 data.augment=[shift,flip] optimizer=adamw"
)


def test_dropout_drops_its_share_independently_and_keeps_the_mean():
    network = LayeredNetwork((1,), (HiddenLayer(40),), dropout=0.25)
    weights = [jnp.ones((40, 2)), jnp.eye(40, 41, 1)]  # every hidden unit is 2, and is an output
    keys = noise.update_keys(np.array([[5, 6], [7, 7]], np.uint32), np.uint32(3))
    first, second = (np.asarray(network.train(weights, jnp.ones((500, 1)), key)[0]) for key in keys)
    np.testing.assert_allclose(np.unique(first), [0, 2 / 0.75])
    assert stats.binomtest(int((first == 0).sum()), first.size, 0.25).pvalue > 1e-3
    for a, b in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 3.5 / a.size**0.5
    assert (network.evaluate(weights, jnp.ones((5, 1))) == 2).all()


def test_augmentation_draws_every_shift_and_flip_equally_often():
    image = np.arange(5 * 6 * 2.0).reshape(5, 6, 2)
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), mode="edge")
    possible = [
        each[i : i + 5, j : j + 6] for each in (padded, padded[:, ::-1]) for i in range(3) for j in range(3)
    ]
    drawn = jax.jit(noise.Augmentation((5, 6, 2), 1, True))(
        np.uint32([1, 2]), np.tile(image.ravel(), (1800, 1))
    )
    counts = [(np.asarray(drawn) == each.ravel()).all(1).sum() for each in possible]
    assert sum(counts) == 1800 and stats.chisquare(counts).pvalue > 1e-3


@SLOW
@pytest.mark.parametrize("source", ["model.dropout=0.5", "data.augment=shift"])
def test_the_noise_goes_with_the_order_and_is_new_in_every_update(run, tmp_path, source):
    """Under full batches and with a tiny learning rate, only the noise tells one update from another."""
    settings = "order=batch population.orders=2 train.epochs=2 optimizer.lr=1e-7 train.precision=float64"
    np.save(tmp_path / "same.npy", np.tile(np.random.default_rng(0).normal(size=760) / 4, (3, 1)))
    sweep = run(f"{SIGNALS} {source} {settings} model.hidden=[10] init=file init.path={tmp_path}/same.npy")
    weights, steps = sweep.weights(0), np.diff(sweep.replay(0, 0).weights, axis=0)
    np.testing.assert_array_equal(weights[:2], weights[2:4])
    assert (weights[0] != weights[1]).any()
    assert np.linalg.norm(steps[0] - steps[1]) > 0.01 * np.linalg.norm(steps[0])
    assert sweep.members["loss"][0] == pytest.approx(sweep.landscape(0).loss(weights[0]), rel=1e-10)


@SLOW
@pytest.mark.parametrize(
    "settings",
    [
        f"{NOISY} optimizer.warmup_epochs=1.5",
        "data=digits data.shape=[8,8] model=cnn model.channels=[32,64] model.pool=2 model.norm=layer "
        "population.inits=2 order.batch_size=600",
        "data=digits model.hidden=[600] optimizer.lr=1 population.inits=2",
    ],
    ids=["noise", "large products", "deferred updates"],
)
def test_resuming_replay_and_threads_change_no_bit(run, trained, tmp_path, settings):
    run(f"{settings} train.epochs=2")
    resumed = run(f"{settings} train.epochs=4")
    assert {stretch[1:] for stretch in trained} == {(0, 2), (2, 4)}
    lines = [*settings.split(), *PLAIN, "train.epochs=4", f"store={tmp_path}/many"]
    command = [sys.executable, "-m", "basinlab", "run", "-q", *lines]
    subprocess.run(command, env=os.environ | {"PJRT_NPROC": "12"}, check=True)
    assert_same_bits(resumed, basinlab.load(store=tmp_path / "many"))
    np.testing.assert_array_equal(resumed.replay(0, 1, every=500).weights[-1], resumed.weights(0)[1])


@SLOW
def test_the_code_for_a_gpu_gives_the_same_cnn(run, monkeypatch, tmp_path):
    settings = f"{NOISY} model.residual=true model.pool=[2,1] train.epochs=2 train.precision=float64"
    here = run(settings)
    for module in ("tuning", "loop", "shuffles", "metrics", "convolution"):
        monkeypatch.setattr(f"basinlab.engine.{module}.on_cpu", lambda: False)
    there = run(f"{settings} store={tmp_path}/other")
    assert there.files(0).json("cell.json")["layout"] != here.files(0).json("cell.json")["layout"]
    np.testing.assert_allclose(there.weights(0), here.weights(0), atol=1e-9)
    np.testing.assert_allclose(there.curves["loss"], here.curves["loss"], rtol=1e-9)


@SLOW
def test_a_cnn_is_initialized_by_its_fan_in(run):
    cnn = "data=digits data.shape=[8,8] model=cnn model.channels=[6,9] model.norm=layer"
    sweep = run(f"{cnn} init=he,glorot train.epochs=0")
    for cell, variances in enumerate([(2 / 9, 2 / 54, 2 / 36), (2 / 63, 2 / 135, 2 / 46)]):
        first, norm, second, _, last = sweep.landscape(cell).unflatten(sweep.weights(cell, "start"))
        assert (norm == [0, 1]).all()
        for matrix, variance in zip((first, second, last), variances, strict=True):
            assert not matrix[..., 0].any() and matrix[..., 1:].var() == pytest.approx(variance, rel=0.1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("data=iris model=cnn", r"how the 4 inputs of an example are arranged. Set data.shape"),
        (
            "model=cnn model.kernel=11",
            r"model.kernel=11 is larger than the input of convolution 1, which is 8 × 8",
        ),
        (
            "model=cnn model.pool=3",
            r"model.pool=3 is larger than the output of convolution 2, which is 2 × 2",
        ),
        ("model=cnn model.channels=[4,4] model.kernel=[3]", "model.channels has 2 and model.kernel has 1"),
        ("model=cnn model.channels=0", "model.channels"),
        ("model=cnn model.padding=full", "should be a whole number from 0, same or valid"),
        ("model=cnn model.channels=[4,5] model.residual=true", "this network has none"),
        ("model=cnn census.enabled=true", "symmetries of a CNN are not known to the census"),
        ("model.kernel=3", "model.kernel is for model=cnn, and this is model=mlp"),
        ("model=adaline model.dropout=0.1", "model.dropout is for model=mlp and model=cnn"),
        ("model.dropout=1", "model.dropout=1: should be less than 1"),
        ("model.norm=batch", "model.norm=batch: should be 'layer'"),
        ("data=iris data.augment=flip", "set data.shape"),
        ("data.augment=shift data.max_shift=8", "out of sight"),
        ("optimizer.warmup_epochs=5 train.epochs=3", "is longer than train.epochs=3"),
    ],
)
def test_a_network_that_cannot_be_built_is_refused(settings, message):
    digits = [] if "data=" in settings else ["data=digits", "data.shape=[8,8]"]
    with pytest.raises(basinlab.InputError, match=message):
        basinlab.dry_run([*digits, *settings.split()])
