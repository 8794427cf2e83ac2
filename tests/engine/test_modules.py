"""Flax NNX and Equinox modules, passed as they are, against a plain loop of their own library."""

import equinox as eqx
import jax
import numpy as np
import optax
import pytest
from flax import nnx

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
    [(lambda: FlaxNet(nnx.Rngs(5)), flax_loop), (lambda: EquinoxNet(jax.random.key(5)), equinox_loop)],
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
