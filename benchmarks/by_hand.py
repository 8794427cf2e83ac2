"""The yardstick: training for many networks, as a careful JAX user would write it.

One jitted vmap over members, scans over epochs and batches, and Optax for the update.
"""

import math
import time
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

UNITS = {"tanh": jnp.tanh, "relu": jax.nn.relu, "logistic": jax.nn.sigmoid}


class Case(NamedTuple):
    """`batch_size` must divide `examples`."""

    sizes: tuple[int, ...]
    examples: int
    members: int
    order: str = "reshuffle"  # or any other of basinlab's that needs no file; "by_loss" is sorted by loss
    batch_size: int = 1
    optimizer: str = "sgd"
    unit: str = "tanh"
    loss: str = "mse"  # of logistic outputs; or "cross_entropy", "adaline" or "perceptron"
    precision: str = "float32"

    def data(self):
        rng = np.random.default_rng(0)
        inputs = rng.normal(size=(self.examples, self.sizes[0]))
        return inputs, rng.integers(0, 2, (self.examples, self.sizes[-1]))


def epochs_a_second(trained, seconds, clock=time.perf_counter):
    """From the first call that takes so long. The one that compiles does not count."""
    trained(epochs := 1)
    while True:
        began = clock()
        made = trained(epochs)
        if (taken := clock() - began) > seconds:
            return made / taken
        epochs = math.ceil(epochs * min(30, 1.5 * seconds / taken))


def by_hand(case):
    """A function that trains the members for some epochs and returns that number. It compiles once."""
    count, size = case.examples, case.batch_size
    with jax.enable_x64(case.precision == "float64"):
        inputs, targets = (jnp.asarray(array, case.precision) for array in case.data())
    rule = optax.sgd(0.001, 0.9) if case.optimizer == "momentum" else getattr(optax, case.optimizer)(0.001)

    def errors(net, x, t):
        for depth, layer in enumerate(net):
            x = UNITS[case.unit](x) if depth else x
            x = (layer["weights"] @ x if x.ndim == 1 else x @ layer["weights"].T) + layer["bias"]
        if case.loss == "perceptron":
            return jax.nn.relu((1 - 2 * t) * x).sum(-1)
        if case.loss == "cross_entropy":
            return optax.sigmoid_binary_cross_entropy(x, t).sum(-1)
        return optax.l2_loss(x if case.loss == "adaline" else jax.nn.sigmoid(x), t).sum(-1)

    def update(state, rows):
        net, memory = state
        gradient = jax.grad(lambda net: errors(net, inputs[rows], targets[rows]).mean())(net)
        change, memory = rule.update(gradient, memory, net)
        return (optax.apply_updates(net, change), memory), gradient

    def rows_of(key, number, net):
        if case.order == "by_loss":
            return jnp.argsort(errors(net, inputs, targets))
        if case.order == "replacement":
            return jax.random.randint(jax.random.fold_in(key, number), (count,), 0, count)
        if case.order == "flip_flop":
            rows = jax.random.permutation(jax.random.fold_in(key, number // 2), count)
            return jnp.where(number % 2, rows[::-1], rows)
        return jax.random.permutation(jax.random.fold_in(key, number), count)

    def through(state, rows):
        batches = rows if size == 1 else rows.reshape(-1, size)
        return jax.lax.scan(lambda state, rows: (update(state, rows)[0], None), state, batches)[0]

    def balanced(_, carry):
        """An epoch of GraB, for single examples."""
        state, rows, mean = carry

        def step(carry, row):
            state, total, next_mean = carry
            state, gradient = update(state, row)
            flat = ravel_pytree(gradient)[0]
            front = total @ (flat - mean) < 0
            return (state, total + jnp.where(front, 1, -1) * (flat - mean), next_mean + flat / count), front

        (state, _, mean), front = jax.lax.scan(step, (state, 0 * mean, 0 * mean), rows)
        places = jnp.where(front, jnp.cumsum(front) - 1, count - jnp.cumsum(~front))
        return state, rows.at[places].set(rows), mean

    def member(seed, epochs):
        key, *keys = jax.random.split(jax.random.key(seed), len(case.sizes))
        net = [
            {"weights": jax.random.normal(own, (m, n)) / 2, "bias": jnp.zeros(m)}
            for own, (n, m) in zip(keys, pairwise(case.sizes), strict=True)
        ]
        state = net, rule.init(net)
        fixed = jnp.arange(count) if case.order == "cyclic" else jax.random.permutation(key, count)
        if case.order == "grab":
            return jax.lax.fori_loop(0, epochs, balanced, (state, fixed, 0 * ravel_pytree(net)[0]))[0][0]

        def epoch(number, state):
            if case.order == "batch":
                return update(state, slice(None))[0]
            steady = case.order in ("cyclic", "shuffle_once")
            return through(state, fixed if steady else rows_of(key, number, state[0]))

        return jax.lax.fori_loop(0, epochs, epoch, state)[0]

    train = jax.jit(jax.vmap(member, (0, None)) if case.members > 1 else member)

    def trained(epochs):
        with jax.enable_x64(case.precision == "float64"):
            jax.block_until_ready(train(np.arange(case.members) if case.members > 1 else 0, epochs))
        return epochs

    return trained
