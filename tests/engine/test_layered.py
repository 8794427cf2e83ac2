"""CNNs and MLPs with layer norm, residual links and dropout, against XLA's convolution and plain loops."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax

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
        ),
        pytest.param(
            (9, 8, 3),
            "model=cnn model.channels=[4,5] model.kernel=[3,2] model.padding=[same,valid] model.pool=[2,1] "
            "model.hidden=[6] optimizer=sgd",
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
