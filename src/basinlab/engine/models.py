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

    def apply(self, weights: list[Array], x: Array) -> Array:
        for depth, layer in enumerate(weights):
            if depth:
                x = ACTIVATIONS[self.activation](x)
            x = layer[:, 0] + layer[:, 1:] @ x if self.bias else layer @ x
        return x
