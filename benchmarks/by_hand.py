"""The yardstick: per-example SGD for many networks, as a careful JAX user would write it.

One jitted vmap over members, scans over epochs and examples, and Optax for the update.
"""

import time
from itertools import pairwise

import jax
import jax.numpy as jnp
import optax


def by_hand(sizes, examples, members, epochs):
    """Updates a second, compilation aside."""
    inputs = jax.random.normal(jax.random.key(1), (examples, sizes[0]))
    targets = (jax.random.uniform(jax.random.key(2), (examples, sizes[-1])) < 0.5).astype(jnp.float32)
    sgd = optax.sgd(0.1)

    def error(net, x, t):
        for depth, layer in enumerate(net):
            x = layer["weights"] @ (jnp.tanh(x) if depth else x) + layer["bias"]
        return optax.l2_loss(jax.nn.sigmoid(x), t).sum()

    def member(seed):
        key = jax.random.key(seed)
        net = [
            {"weights": jax.random.normal(jax.random.fold_in(key, depth), (m, n)) / 2, "bias": jnp.zeros(m)}
            for depth, (n, m) in enumerate(pairwise(sizes))
        ]

        def update(state, row):
            change, memory = sgd.update(jax.grad(error)(state[0], inputs[row], targets[row]), state[1])
            return (optax.apply_updates(state[0], change), memory), None

        def epoch(number, state):
            rows = jax.random.permutation(jax.random.fold_in(key, len(sizes) + number), examples)
            return jax.lax.scan(update, state, rows)[0]

        return jax.lax.fori_loop(0, epochs, epoch, (net, sgd.init(net)))[0]

    train, seeds, best = jax.jit(jax.vmap(member)), jnp.arange(members), float("inf")
    for _ in range(4):  # the first compiles
        began = time.perf_counter()
        jax.block_until_ready(train(seeds))
        best = min(best, time.perf_counter() - began)
    return members * examples * epochs / best
