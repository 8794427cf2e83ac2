"""The benchmarks' networks as a user writes them: with `lax.conv`, in Flax, in Equinox and in PyTorch."""

import math
from itertools import pairwise
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax

CLASSES = 10


def _drawn(key, shapes):
    keys, draw = jax.random.split(key, len(shapes)), jax.nn.initializers.he_normal()
    return [(draw(own, shape), jnp.zeros(shape[-1])) for own, shape in zip(keys, shapes, strict=True)]


class Mlp(NamedTuple):
    """ReLU layers, then a linear one."""

    shape: tuple[int]
    hidden: tuple[int, ...]

    def __str__(self):
        return "-".join(map(str, (*self.shape, *self.hidden, CLASSES)))

    def overrides(self):
        return [f"model.hidden={list(self.hidden)}", "model.activation=relu", "init=he"]

    def init(self, key, inputs, outputs):
        return _drawn(key, list(pairwise((inputs, *self.hidden, outputs))))

    def on_batch(self, weights, x):
        for depth, (matrix, bias) in enumerate(weights):
            x = (jax.nn.relu(x) if depth else x) @ matrix + bias
        return x

    def in_pytorch(self, outputs):
        from torch import nn

        sizes = pairwise((*self.shape, *self.hidden, outputs))
        return nn.Sequential(*[layer for n, m in sizes for layer in (nn.Linear(n, m), nn.ReLU())][:-1])


class Cnn(NamedTuple):
    """ReLU convolutions with a padding of 1, then a linear layer. As a model, it uses `lax.conv`."""

    shape: tuple[int, ...]  # channels last
    channels: tuple[int, ...]
    kernels: tuple[int, ...]
    stride: int = 2
    pool: int = 1

    def __str__(self):
        layers = ", ".join(f"{units}@{kernel}" for _, units, kernel in self.layers)
        step = f"pool {self.pool}" if self.pool > 1 else f"stride {self.stride}"
        return f"{'×'.join(map(str, self.shape))} CNN {layers}, {step}"

    @property
    def axes(self):
        return len(self.shape) - 1

    @property
    def layers(self):
        return list(zip((self.shape[-1], *self.channels), self.channels, self.kernels, strict=False))

    @property
    def features(self):
        size = self.shape[:-1]
        for kernel in self.kernels:
            size = [((length + 2 - kernel) // self.stride + 1) // self.pool for length in size]
        return self.channels[-1] * math.prod(size)

    def overrides(self):
        lines = ["model=cnn", f"model.channels={list(self.channels)}", f"model.kernel={list(self.kernels)}"]
        return [*lines, f"model.stride={self.stride}", "model.padding=1", f"model.pool={self.pool}"]

    def init(self, key, inputs, outputs):
        kernels = [(*(kernel,) * self.axes, n, m) for n, m, kernel in self.layers]
        return _drawn(key, [*kernels, (self.features, outputs)])

    def on_batch(self, weights, x):
        form = ("NWC", "WIO", "NWC") if self.axes == 1 else ("NHWC", "HWIO", "NHWC")
        x, window = x.reshape(len(x), *self.shape), (1, *(self.pool,) * self.axes, 1)
        for kernel, bias in weights[:-1]:
            x = lax.conv_general_dilated(
                x, kernel, (self.stride,) * self.axes, [(1, 1)] * self.axes, dimension_numbers=form
            )
            x = jax.nn.relu(x + bias)
            x = lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID") if self.pool > 1 else x
        return x.reshape(len(x), -1) @ weights[-1][0] + weights[-1][1]

    def apply(self, weights, x):
        return self.on_batch(weights, x[None])[0]

    def in_flax(self, rngs, outputs):
        layers, window = [], (self.pool,) * self.axes
        for n, m, kernel in self.layers:
            layers += [nnx.Conv(n, m, (kernel,) * self.axes, self.stride, padding=1, rngs=rngs), nnx.relu]
            layers += [lambda x: nnx.max_pool(x, window, window)] * (self.pool > 1)
        last = nnx.Linear(self.features, outputs, rngs=rngs)
        return nnx.Sequential(*layers, lambda x: x.reshape(len(x), -1), last)

    def in_equinox(self, key, outputs):
        layers, (key, *keys) = [], jax.random.split(key, len(self.layers) + 1)
        pool = (eqx.nn.MaxPool1d, eqx.nn.MaxPool2d)[self.axes - 1](self.pool, self.pool)
        for own, (n, m, kernel) in zip(keys, self.layers, strict=True):
            layers += [
                eqx.nn.Conv(self.axes, n, m, kernel, self.stride, 1, key=own),
                eqx.nn.Lambda(jax.nn.relu),
            ]
            layers += [pool] * (self.pool > 1)
        last = eqx.nn.Linear(self.features, outputs, key=key)
        return eqx.nn.Sequential([*layers, eqx.nn.Lambda(jnp.ravel), last])

    def in_pytorch(self, outputs):
        from torch import nn

        conv, pool = ((nn.Conv1d, nn.MaxPool1d), (nn.Conv2d, nn.MaxPool2d))[self.axes - 1]
        layers = []
        for n, m, kernel in self.layers:
            layers += [conv(n, m, kernel, self.stride, 1), nn.ReLU(), *[pool(self.pool)] * (self.pool > 1)]
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(self.features, outputs))
