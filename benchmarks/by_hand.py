"""The yardstick: SGD for many networks, as a careful JAX user would write it.

One jitted vmap over members, scans over epochs and batches, and Optax for the update.
"""

import time
from itertools import pairwise

import jax
import jax.numpy as jnp
import optax


def by_hand(sizes, examples, members, epochs, order="reshuffle", batch_size=1, optimizer="sgd"):
    """Examples a second, compilation aside. `batch_size` must divide `examples`."""
    inputs = jax.random.normal(jax.random.key(1), (examples, sizes[0]))
    targets = (jax.random.uniform(jax.random.key(2), (examples, sizes[-1])) < 0.5).astype(inputs.dtype)
    rule = getattr(optax, optimizer)(0.01)

    def error(net, x, t):
        for depth, layer in enumerate(net):
            x = jnp.tanh(x) if depth else x
            x = (layer["weights"] @ x if x.ndim == 1 else x @ layer["weights"].T) + layer["bias"]
        return optax.l2_loss(jax.nn.sigmoid(x), t).sum(-1).mean()

    def update(state, rows):
        change, memory = rule.update(jax.grad(error)(state[0], inputs[rows], targets[rows]), state[1])
        return (optax.apply_updates(state[0], change), memory), None

    def member(seed):
        key = jax.random.key(seed)
        net = [
            {"weights": jax.random.normal(jax.random.fold_in(key, depth), (m, n)) / 2, "bias": jnp.zeros(m)}
            for depth, (n, m) in enumerate(pairwise(sizes))
        ]

        def epoch(number, state):
            if order == "batch":
                return update(state, slice(None))[0]
            own = jax.random.fold_in(key, len(sizes) + number)
            if order == "replacement":
                rows = jax.random.randint(own, (examples,), 0, examples)
            else:
                rows = jnp.arange(examples) if order == "cyclic" else jax.random.permutation(own, examples)
            return jax.lax.scan(update, state, rows if batch_size == 1 else rows.reshape(-1, batch_size))[0]

        return jax.lax.fori_loop(0, epochs, epoch, (net, rule.init(net)))[0]

    train, best = jax.jit(jax.vmap(member) if members > 1 else member), float("inf")
    seeds = jnp.arange(members) if members > 1 else 0
    for _ in range(3):  # the first compiles
        began = time.perf_counter()
        jax.block_until_ready(train(seeds))
        best = min(best, time.perf_counter() - began)
    return members * examples * epochs / best
