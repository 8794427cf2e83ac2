"""Examples a second of processor time for a network of nets.py: in plain JAX, in PyTorch, and in basinlab."""

import time
from functools import partial
from itertools import count
from typing import NamedTuple

import jax
import numpy as np
import optax
from by_hand import epochs_a_second
from nets import CLASSES, Cnn, Mlp

import basinlab

LEARNING_RATE = 0.001


class Work(NamedTuple):
    """Cross-entropy on random data, reshuffled every epoch. `batch_size` must divide `examples`."""

    net: Cnn | Mlp
    batch_size: int
    optimizer: str
    examples: int
    members: int

    def data(self):
        inputs = np.random.default_rng(0).normal(size=(self.examples, *self.net.shape))
        return inputs.astype(np.float32), np.arange(self.examples) % CLASSES


def random_digits():
    """Inputs of MNIST's size, and classes."""
    inputs, labels = Work(Mlp((784,), ()), 1, "sgd", 2048, 1).data()
    return inputs, np.array(list("abcdefghij"))[labels]


def _rate(work, trained, seconds, members=1):
    return members * work.examples * epochs_a_second(trained, seconds, time.process_time)


def plain_jax(work, seconds):
    """The fastest of a vmapped scan, a mapped scan, and a jitted step in a Python loop."""
    (inputs, labels), rule = jax.device_put(work.data()), getattr(optax, work.optimizer)(LEARNING_RATE)

    def begin(key):
        weights = work.net.init(key, inputs[0].size, CLASSES)
        return weights, rule.init(weights)

    def step(inputs, state, rows):
        def loss(weights):
            logits = work.net.on_batch(weights, inputs[rows])
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels[rows]).mean()

        change, memory = rule.update(jax.grad(loss)(state[0]), state[1])
        return optax.apply_updates(state[0], change), memory

    def scanned(inputs, state, batches):
        return jax.lax.scan(lambda state, rows: (step(inputs, state, rows), None), state, batches)[0]

    vmapped = jax.jit(jax.vmap(scanned, (None, 0, 0)))
    mapped = jax.jit(lambda inputs, *each: jax.lax.map(lambda pair: scanned(inputs, *pair), each))
    one_step, shuffle = jax.jit(step), np.random.default_rng(0).permutation
    states = jax.jit(jax.vmap(begin))(jax.random.split(jax.random.key(0), work.members))
    # A scan's convolutions are so slow that a part of an epoch is enough to time them.
    length = work.examples if isinstance(work.net, Mlp) else work.batch_size * -(-64 // work.batch_size)

    def batches(length):
        return shuffle(work.examples)[:length].astype(np.int32).reshape(-1, work.batch_size)

    def in_scans(epoch, epochs):
        state = states
        for _ in range(epochs):
            state = epoch(inputs, state, np.stack([batches(length) for _ in range(work.members)]))
        jax.block_until_ready(state)
        return epochs * length / work.examples

    def in_python(epochs, state=jax.tree.map(lambda leaf: leaf[0], states)):  # noqa: B008
        for _ in range(epochs):
            for rows in batches(work.examples):
                state = one_step(inputs, state, rows)
        jax.block_until_ready(state)
        return epochs

    scans = [_rate(work, partial(in_scans, epoch), seconds / 2, work.members) for epoch in (vmapped, mapped)]
    return max(*scans, _rate(work, in_python, seconds))


def pytorch(work, seconds):
    import torch

    torch.set_num_threads(1)
    inputs, labels = map(torch.from_numpy, work.data())
    inputs, net = inputs.movedim(-1, 1).contiguous(), work.net.in_pytorch(CLASSES)
    rule = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[work.optimizer](net.parameters(), LEARNING_RATE)

    def trained(epochs):
        for _ in range(epochs):
            for rows in torch.randperm(work.examples).view(-1, work.batch_size):
                rule.zero_grad()
                torch.nn.functional.cross_entropy(net(inputs[rows]), labels[rows]).backward()
                rule.step()
        return epochs

    return _rate(work, trained, seconds)


def through_basinlab(work, store, seconds, model=None, seeds=count()):  # noqa: B008
    """A whole `basinlab.run`, with its curves and storing. `model` is a user's version of the network."""
    lines = [f"store={store}", "census.enabled=false", "connectivity.enabled=false", "figures.enabled=false"]
    lines += [f"population.inits={work.members}", f"order.batch_size={work.batch_size}", "loss=cross_entropy"]
    lines += [f"optimizer={work.optimizer}", f"optimizer.lr={LEARNING_RATE}", "data.task=classification"]
    lines += ["init=model"] if model else work.net.overrides()
    data = work.data()

    def trained(epochs):
        own = [f"train.epochs={epochs}", f"seed={next(seeds)}"]
        return basinlab.run([*lines, *own], data=data, model=model, quiet=True).members["epochs"].mean()

    return _rate(work, trained, seconds, work.members)
