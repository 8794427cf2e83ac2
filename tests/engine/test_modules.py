"""Flax NNX and Equinox modules, passed as they are, against a plain loop of their own library."""

import os
import subprocess
import sys
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from commands import assert_same_bits
from flax import nnx
from jax import lax

import basinlab

RANDOM = np.random.default_rng(0)
DATA = RANDOM.normal(size=(23, 6, 5, 2)), np.array(list("abc"))[np.arange(23) % 3]
COMMON = (
    "train.epochs=2 order.batch_size=10 optimizer=momentum optimizer.lr=0.05 loss.l2=0.1 population.inits=2"
)


class FlaxNet(nnx.Module):
    def __init__(self, rngs, rate=0.0):
        self.conv = nnx.Conv(2, 4, (3, 3), strides=2, rngs=rngs)
        self.norm = nnx.BatchNorm(4, momentum=0.8, rngs=rngs)
        self.drop = nnx.Dropout(rate, rngs=rngs)
        self.out = nnx.Linear(36, 3, rngs=rngs)

    def __call__(self, x):
        return self.out(self.drop(nnx.relu(self.norm(self.conv(x)))).reshape(len(x), -1))


class EquinoxNet(eqx.Module):
    conv: eqx.nn.Conv2d
    norm: eqx.nn.BatchNorm
    drop: eqx.nn.Dropout
    out: eqx.nn.Linear

    def __init__(self, key, rate=0.0):
        first, second = jax.random.split(key)
        self.conv = eqx.nn.Conv2d(2, 4, 3, stride=2, padding=1, key=first)
        self.norm = eqx.nn.BatchNorm(4, "examples", momentum=0.8, mode="batch")
        self.drop = eqx.nn.Dropout(rate)
        self.out = eqx.nn.Linear(36, 3, key=second)

    def __call__(self, x, state, *, key=None):
        x, state = self.norm(self.conv(x), state)
        return self.out(self.drop(jax.nn.relu(x), key=key).ravel()), state


def flat(*trees):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(trees)])


def sgd():
    return optax.chain(optax.add_decayed_weights(0.1), optax.sgd(0.05, 0.9))


def flax_loop(module, x, targets, batches):
    optimizer = nnx.Optimizer(module, sgd(), wrt=nnx.Param)

    @nnx.jit
    def step(module, optimizer, x, targets):
        optimizer.update(
            module, nnx.grad(lambda m: optax.softmax_cross_entropy(m(x), targets).mean())(module)
        )

    for rows in batches:
        step(module, optimizer, x[rows], targets[rows])
    module.eval()
    return flat(nnx.state(module, nnx.Param)), module(x)


def equinox_loop(module, x, targets, batches):
    module, state = eqx.nn.make_with_state(lambda: module)()
    x, optimizer = np.moveaxis(x, -1, 1), sgd()
    memory = optimizer.init(eqx.filter(module, eqx.is_inexact_array))

    def forward(module, state, x):
        return jax.vmap(module, (0, None), (0, None), axis_name="examples")(x, state)

    @eqx.filter_jit
    @lambda loss: eqx.filter_grad(loss, has_aux=True)
    def gradient_of(module, state, x, targets):
        logits, state = forward(module, state, x)
        return optax.softmax_cross_entropy(logits, targets).mean(), state

    for rows in batches:
        gradient, state = gradient_of(module, state, x[rows], targets[rows])
        updates, memory = optimizer.update(gradient, memory, eqx.filter(module, eqx.is_inexact_array))
        module = eqx.apply_updates(module, updates)
    return flat(eqx.filter(module, eqx.is_inexact_array)), forward(eqx.nn.inference_mode(module), state, x)[0]


@pytest.mark.parametrize(
    ("make", "loop"),
    [
        (lambda: FlaxNet(nnx.Rngs(5)), flax_loop),
        pytest.param(lambda: EquinoxNet(jax.random.key(5)), equinox_loop, marks=pytest.mark.slow),
    ],
    ids=["flax", "equinox"],
)
def test_a_module_with_batch_norm_trains_as_in_its_own_library(run, make, loop):
    module = make()
    sweep = run(COMMON, data=DATA, model=module)
    data, batches = sweep.data(0), sweep.replay(0, 0).examples
    x, targets = data.inputs.reshape(-1, 6, 5, 2).astype(np.float32), data.targets.astype(np.float32)
    params, logits = loop(module, x, targets, batches)  # which also shows that the module was left unchanged
    np.testing.assert_allclose(sweep.weights(0)[0, : len(params)], params, atol=1e-5)
    np.testing.assert_allclose(sweep.network(0, member=0)(DATA[0]), jax.nn.softmax(logits), atol=1e-5)
    loss = optax.softmax_cross_entropy(logits, targets).mean() + 0.05 * params @ params
    assert sweep.members["loss"][0] == pytest.approx(float(loss), rel=1e-5)
    gradient = sweep.landscape(0).gradient(sweep.weights(0)[0])
    assert gradient[: len(params)].any() and not gradient[len(params) :].any()


@pytest.mark.slow
@pytest.mark.parametrize("net", [FlaxNet, EquinoxNet])
def test_a_modules_dropout_acts_in_training_alone_and_resumes_to_the_same_bits(run, tmp_path, net):
    dropping = partial(net, rate=0.5)
    settings = f"{COMMON} order=cyclic population.orders=2"
    run(f"{settings} train.epochs=1", data=DATA, model=dropping)
    sweep = run(settings, data=DATA, model=dropping)
    assert_same_bits(sweep, run(f"{settings} store={tmp_path}/afresh", data=DATA, model=dropping))
    initial, final = sweep.weights(0, "start"), sweep.weights(0)
    assert (initial[0] == initial[1]).all() and (initial[0] != initial[2]).any()
    assert abs(final[0] - final[1]).max() > 0.01  # the same examples, with other noise
    np.testing.assert_array_equal(sweep.replay(0, 3).weights[-1], final[3])

    without = run(f"{settings} train.epochs=0", data=DATA, model=net)
    assert without.landscape(0).loss(final[0]) == pytest.approx(sweep.members["loss"][0], rel=1e-5)

    saved = np.load(sweep.network(0, member=0).save(tmp_path / "net.npz"))
    leaves = [saved[name] for name in saved if name.startswith("params/")]
    outputs = jax.export.deserialize(bytearray(saved["program"])).call(
        leaves, np.float32(sweep.data(0).inputs)
    )
    np.testing.assert_allclose(outputs, sweep.network(0, member=0)(DATA[0]), atol=1e-5)


class ByHand:
    """A CNN in plain JAX, which takes one flat example."""

    def init(self, key, inputs, outputs):
        return jax.random.normal(key, (40, 1, 3, 3)) / 3, jax.random.normal(key, (outputs, 2560)) / 50

    def apply(self, weights, x):
        return weights[1] @ jnp.tanh(lax.conv(x.reshape(1, 1, 8, 8), weights[0], (1, 1), "SAME")).ravel()


def wide_flax(rngs):
    conv, out = nnx.Conv(1, 32, (3, 3), rngs=rngs), nnx.Linear(2048, 10, rngs=rngs)
    layers = conv, nnx.BatchNorm(32, rngs=rngs), nnx.relu, nnx.Conv(32, 32, (3, 3), rngs=rngs)
    return nnx.Sequential(*layers, lambda x: x.reshape(len(x), -1), out)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["ByHand", "wide_flax"])
def test_xlas_thread_pool_changes_no_bit_of_a_users_cnn(run, monkeypatch, tmp_path, target):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    lines = f"data=digits data.shape=[8,8] model._target_={__name__}.{target} init=model order.batch_size=599"
    lines += " train.epochs=2 population.inits=1 census.enabled=false figures.enabled=false"
    command = [sys.executable, "-m", "basinlab", "run", "-q", *lines.split(), f"store={tmp_path}/many"]
    subprocess.run(command, env=os.environ | {"PJRT_NPROC": "12"}, check=True)
    assert_same_bits(run(lines), basinlab.load(store=tmp_path / "many"))


@pytest.mark.slow
def test_a_model_with_lax_conv_follows_its_own_gradient(run):
    settings = (
        "data=digits init=model order.batch_size=700 train.epochs=1 optimizer.lr=0.1 population.inits=1"
    )
    sweep = run(f"{settings} loss=cross_entropy", model=ByHand())
    data, path = sweep.data(0), sweep.replay(0, 0)

    def loss(weights, rows):
        logits = jax.vmap(ByHand().apply, (None, 0))(weights, np.float32(data.inputs[rows]))
        return optax.softmax_cross_entropy(logits, data.targets[rows]).mean()

    weights = sweep.landscape(0).unflatten(path.weights[0])
    for rows in path.examples:
        weights = jax.tree.map(lambda w, g: w - 0.1 * g, weights, jax.grad(loss)(weights, rows))
    np.testing.assert_allclose(sweep.weights(0)[0], flat(weights), atol=1e-5)


class Centred(nnx.Module):
    """Subtracts the batch's mean, and keeps no running statistics."""

    def __init__(self, rngs, always):
        self.out, self.always = nnx.Linear(60, 3, rngs=rngs), always

    def __call__(self, x, train):
        return self.out(x - x.mean(0) if train or self.always else x)


@pytest.mark.slow
def test_a_module_that_mixes_examples_gets_whole_batches_or_is_refused(run):
    with pytest.raises(basinlab.InputError, match="depend on the other examples of the batch"):
        run(COMMON, data=DATA, model=partial(Centred, always=True))
    sweep = run(f"{COMMON} optimizer=sgd loss.l2=0", data=DATA, model=partial(Centred, always=False))
    data, path = sweep.data(0), sweep.replay(0, 0)
    bias, kernel = path.weights[2, :3], path.weights[2, 3:].reshape(60, 3)
    x, targets = data.inputs[path.examples[2]], data.targets[path.examples[2]]  # the short batch
    error = (jax.nn.softmax((x - x.mean(0)) @ kernel + bias) - targets) / 3
    np.testing.assert_allclose(
        path.weights[3, 3:], np.ravel(kernel - 0.05 * (x - x.mean(0)).T @ error), atol=1e-6
    )


@pytest.mark.slow
def test_an_equinox_module_comes_with_its_own_state(run):
    module, fresh = eqx.nn.make_with_state(EquinoxNet)(jax.random.key(5))
    x = np.moveaxis(DATA[0], -1, 1).astype(np.float32)
    forward = partial(jax.vmap, in_axes=(0, None), out_axes=(0, None), axis_name="examples")
    state = forward(module)(3 * x + 1, fresh)[1]  # statistics that a new module does not have
    expected = jax.nn.softmax(forward(eqx.nn.inference_mode(module))(x, state)[0])

    sweep = run(f"{COMMON} train.epochs=0 data.standardize=false", data=DATA, model=(module, state))
    assert sweep.cells["model._target_"][0] == "python:EquinoxNet"
    np.testing.assert_allclose(sweep.network(0, member=0)(DATA[0]), expected, atol=1e-5)
    np.testing.assert_allclose(sweep.predict(0, DATA[0], model=(module, state))[0], expected, atol=1e-5)


def test_a_module_with_the_wrong_sizes_is_refused(run):
    with pytest.raises(basinlab.InputError, match="it has 5 outputs, and the task needs 3"):
        run("data=iris", model=eqx.nn.Linear(4, 5, key=jax.random.key(0)))
