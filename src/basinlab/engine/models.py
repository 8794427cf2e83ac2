"""Models: what turns weights and an input into net inputs of the output units."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array

Weights = Any  # a pytree of arrays

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": jnp.tanh,
    "logistic": jax.nn.sigmoid,
    "relu": jax.nn.relu,
    "linear": lambda net: net,
}


class Model(Protocol):
    def init(self, key: Array, inputs: int, outputs: int) -> Weights:
        """One member's weights."""

    def apply(self, weights: Weights, x: Array) -> Array:
        """The net inputs (K,) of the output units, for one example (N,)."""


@dataclass(frozen=True)
class Network:
    """Fully connected layers, each a matrix (outputs, 1 + inputs) with the bias in column 0."""

    hidden: tuple[int, ...] = ()
    activation: str = "tanh"
    bias: bool = True

    def init(self, key: Array, inputs: int, outputs: int) -> list[Array]:
        return [jnp.zeros((m, n + self.bias)) for n, m in pairwise((inputs, *self.hidden, outputs))]

    def apply(self, weights: list[Array], x: Array, apart: bool = False) -> Array:
        """Also takes a block with its members on a last axis of every layer and of `x`.

        With `apart` the bias is added apart. That is 1.3 to 4 times as fast where no gradient follows, and
        twice as fast on a large batch.
        """
        for depth, layer in enumerate(weights):
            if depth:
                x = ACTIVATIONS[self.activation](x)
            x = self._apart(layer, x) if apart else self._layer(layer, x)
        return x

    def _layer(self, layer: Array, x: Array) -> Array:
        if self.bias:  # as a constant input, its gradient is part of one outer product
            x = jnp.concatenate([jnp.ones((1, *x.shape[1:]), x.dtype), x])
        return layer @ x if layer.ndim == 2 else (layer * x[None]).sum(1)

    def _apart(self, layer: Array, x: Array) -> Array:
        net, layer = (layer[:, 0], layer[:, 1:]) if self.bias else (jnp.zeros_like(layer[:, 0]), layer)
        if layer.ndim == 2:
            return net + jnp.inner(x, layer)
        if len(x) > 64:
            return net + (layer * x[None]).sum(1)
        for column in range(len(x)):
            net += layer[:, column] * x[column][None]
        return net
