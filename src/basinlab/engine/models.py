"""Models, which turn weights and one example's inputs into the output units' pre-activations (the logits)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, PRNGKeyArray

from basinlab.engine.layers import Layer, LayerFn, plain
from basinlab.engine.shapes import KeyData, PerOutput

Weights = Any  # a pytree of arrays
BatchInputs = Float[Array, "batch inputs"]
BatchLogits = Float[Array, "outputs batch"]

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": jnp.tanh,
    "logistic": jax.nn.sigmoid,
    "relu": jax.nn.relu,
    "gelu": lambda x: x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2,  # jax.nn.gelu's erfc does not fit in a kernel
    "linear": lambda x: x,
}


class Model(Protocol):
    """What the engine needs of a model. Both methods are written for one member."""

    def init(self, key: PRNGKeyArray, inputs: int, outputs: int) -> Weights:
        """Returns initial weights, for examples with this many inputs and outputs."""

    def apply(self, weights: Weights, x: Float[Array, " inputs"]) -> PerOutput:
        """Returns the output units' pre-activations for one example."""


class WithStatistics(NamedTuple):
    """The weights of a model that also keeps running statistics, as batch normalisation does.

    Attributes:
        params: The weights that are trained.
        statistics: What the model updates by itself. The optimizer and weight decay never see it.
    """

    params: Weights
    statistics: Weights


def trained(weights: Weights) -> Weights:
    """Returns the weights that are trained, without any running statistics."""
    return weights.params if isinstance(weights, WithStatistics) else weights


def with_trained(weights: Weights, params: Weights) -> Weights:
    """Returns `weights` with those that are trained replaced by `params`."""
    return weights._replace(params=params) if isinstance(weights, WithStatistics) else params


class BatchModel(ABC):
    """A model that computes a whole batch at once, and can behave differently while it is trained.

    Attributes:
        couples_examples: Whether, in training, one example's outputs may depend on the rest of its batch.
    """

    couples_examples = False

    @property
    @abstractmethod
    def draws_noise(self) -> bool:
        """Whether `train` depends on its key."""

    @abstractmethod
    def init(self, key: PRNGKeyArray, inputs: int, outputs: int) -> Weights:
        """Returns initial weights, for examples with this many inputs and outputs."""

    @abstractmethod
    def evaluate(self, weights: Weights, x: BatchInputs) -> BatchLogits:
        """Returns the output units' pre-activations in evaluation mode, with an example in each column."""

    @abstractmethod
    def train(self, weights: Weights, x: BatchInputs, key: KeyData) -> tuple[BatchLogits, Weights]:
        """Returns them in training mode, and the weights with their running statistics updated."""

    @abstractmethod
    def example_sizes(self, inputs: int, outputs: int) -> tuple[int, int]:
        """Returns one example's multiply-adds, and its number of activations and of values in patches."""

    def apply(self, weights: Weights, x: Float[Array, " inputs"]) -> PerOutput:
        """Returns the output units' pre-activations for one example, in evaluation mode."""
        return self.evaluate(weights, x[None])[:, 0]


@dataclass(frozen=True)
class Network:
    """A multilayer perceptron. Its weights are a list of matrices, each with the biases in column 0.

    Attributes:
        hidden: The widths of the hidden layers. With none, the model is linear.
        activation: The hidden units' activation function, as a key of `ACTIVATIONS`.
        bias: Whether the units have biases.
    """

    hidden: tuple[int, ...] = ()
    activation: str = "tanh"
    bias: bool = True

    def init(self, key: PRNGKeyArray, inputs: int, outputs: int) -> list[Layer]:
        """Returns zeros in the shapes of the layers. The initial weights are drawn separately."""
        return [jnp.zeros((m, n + self.bias)) for n, m in pairwise((inputs, *self.hidden, outputs))]

    def apply(
        self,
        weights: list[Layer],
        x: Array,
        layer_fn: LayerFn = plain,
        first_layer_fn: LayerFn | None = None,
        activate: Callable[[Array], Array] | None = None,
    ) -> Array:
        """Runs the forward pass, for one example or, with a suitable `layer_fn`, for a block or a batch.

        Args:
            weights: The layers.
            x: The inputs, in the shape that the first layer's function takes.
            layer_fn: The function of `layers.py` that computes each layer.
            first_layer_fn: The function for the first layer, if it is another.
            activate: A function to apply to each hidden layer in place of the named activation.

        Returns:
            The output units' pre-activations, with the units on the first axis.
        """
        x = (first_layer_fn or layer_fn)(weights[0], x, self.bias)
        for layer in weights[1:]:
            x = layer_fn(layer, (activate or ACTIVATIONS[self.activation])(x), self.bias)
        return x
