"""The built-in networks that are more than a plain MLP: convolutions, layer norm, residual links, dropout."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, PRNGKeyArray

from basinlab.engine import layers, noise
from basinlab.engine.convolution import FeatureMaps, Windows, convolve, max_pool, patches
from basinlab.engine.models import ACTIVATIONS, BatchInputs, BatchLogits, BatchModel, Network
from basinlab.engine.shapes import KeyData

NORM_EPSILON = 1e-5
INCREASING = ("tanh", "logistic", "relu", "linear")  # the activations that never fall

Matrices = list[Float[Array, "units columns"]]
# Takes a hidden layer's number and its pre-activations, and returns the pre-activations to go on with.
Hook = Callable[[int, FeatureMaps], FeatureMaps]


@dataclass(frozen=True)
class HiddenLayer:
    """A convolutional or a fully connected hidden layer.

    Attributes:
        units: The number of its channels, or of its fully connected units.
        windows: Where its kernel is applied. None makes it fully connected.
        pool: The windows of the max pooling that follows it, if any does.
        residual: Whether its input is added to its output, so that both must have their units in one order.
    """

    units: int
    windows: Windows | None = None
    pool: Windows | None = None
    residual: bool = False

    @property
    def positions(self) -> int:
        """The number of places at which each unit is computed."""
        return math.prod(self.windows.out_size) if self.windows else 1

    @property
    def out_positions(self) -> int:
        """The number of those that are left after pooling."""
        return math.prod(self.pool.out_size) if self.pool else self.positions


class MatrixRole(NamedTuple):
    """What one matrix of a `LayeredNetwork`'s weights is. Every matrix has a row for each unit of its layer.

    Attributes:
        layer: The number of its layer, from 0. The output layer comes after the hidden ones.
        units: The number of its rows.
        sources: The number of channels or units that the layer reads. It is 0 for a layer norm's matrix.
        span: The number of consecutive columns for each of those: a kernel's taps, or the positions of the
            last convolution's output, or 1. They follow the column of biases.
    """

    layer: int
    units: int
    sources: int = 0
    span: int = 0


@dataclass(frozen=True)
class LayeredNetwork(BatchModel):
    """Convolutions, then fully connected layers, then a linear output layer.

    A hidden layer computes pool(x + dropout(activation(norm(W x + b)))), without the parts that it lacks. The
    weights are a list of matrices, which `roles` describes and docs/models.md sets out.

    Attributes:
        shape: One example's shape, with its channels last. Without convolutions, it is the number of inputs.
        layers: The hidden layers.
        activation: The hidden units' activation function, as a key of `ACTIVATIONS`.
        bias: Whether the units have biases.
        norm: Whether each hidden layer has layer normalisation, over its units at each position.
        dropout: The probability that a hidden activation is dropped in training.
    """

    shape: tuple[int, ...]
    layers: tuple[HiddenLayer, ...]
    activation: str = "relu"
    bias: bool = True
    norm: bool = False
    dropout: float = 0.0

    @classmethod
    def of(cls, network: Network, inputs: int) -> Self:
        """Returns a plain MLP in this form, with the same weights, for the hook of `forward`."""
        return cls((inputs,), tuple(map(HiddenLayer, network.hidden)), network.activation, network.bias)

    @property
    def draws_noise(self) -> bool:
        return self.dropout > 0

    def roles(self, outputs: int) -> list[MatrixRole]:
        """Describes each matrix of the weights, for a network with this many outputs."""
        roles, sources, positions = [], self.shape[-1], math.prod(self.shape[:-1])
        for number, layer in enumerate((*self.layers, HiddenLayer(outputs))):
            roles.append(
                MatrixRole(number, layer.units, sources, layer.windows.taps if layer.windows else positions)
            )
            if self.norm and number < len(self.layers):
                roles.append(MatrixRole(number, layer.units))
            sources, positions = layer.units, layer.out_positions
        return roles

    def init(self, key: PRNGKeyArray, inputs: int, outputs: int) -> Matrices:
        """Returns zeros in the shapes of the matrices. The initial weights are drawn separately."""
        return [
            jnp.zeros((role.units, self.bias + role.sources * role.span if role.sources else 2))
            for role in self.roles(outputs)
        ]

    def example_sizes(self, inputs: int, outputs: int) -> tuple[int, int]:
        layers, multiply_adds, values = (*self.layers, HiddenLayer(outputs)), 0, 0
        for role in self.roles(outputs):
            layer, terms = layers[role.layer], role.sources * role.span
            multiply_adds += role.units * (terms + 1) * layer.positions
            values += (role.units + (terms if layer.windows else 0)) * layer.positions
        return multiply_adds, values

    def forward(
        self,
        weights: Matrices,
        x: BatchInputs,
        key: KeyData | None = None,
        hook: Hook | None = None,
        reverse_only: bool = False,
    ) -> BatchLogits:
        """Runs one member on a batch.

        Args:
            weights: The member's matrices.
            x: The flat examples.
            key: The key for dropout. Without one, the network is in evaluation mode.
            hook: Sees each hidden layer's pre-activations, after any normalisation, and can replace them.
                They have the shape (units, positions, batch), with one position in a fully connected layer.
            reverse_only: Whether to use faster backward passes, which rule out forward-mode differentiation.

        Returns:
            The output units' pre-activations, with an example in each column.
        """
        batch, matrices = len(x), iter(weights)
        product = layers.columns_product if reverse_only else layers.times

        def affine(x: FeatureMaps, windows: Windows | None, pool: Windows | None) -> FeatureMaps:
            matrix = next(matrices)
            if windows:
                z = convolve(windows, matrix[:, self.bias :], x, product, pool)
            else:
                z = product(matrix[:, self.bias :], x.reshape(-1, batch))[:, None]
            return z + matrix[:, :1, None] if self.bias else z

        x = x.astype(weights[0].dtype).reshape(batch, -1, self.shape[-1]).T
        key = key if self.dropout else None
        # A maximum commutes with a bias and an increasing activation, which then have fewer inputs.
        commutes = key is None and hook is None and not self.norm and self.activation in INCREASING
        for number, layer in enumerate(self.layers):
            pools_first = commutes and not layer.residual
            z = affine(x, layer.windows, layer.pool if pools_first else None)
            if self.norm:
                z = _layer_norm(next(matrices), z)
            y = ACTIVATIONS[self.activation](hook(number, z) if hook else z)
            if key is not None:
                y = noise.dropout(noise.subkey(key, number), y, self.dropout)
            if layer.residual:
                y += patches(layer.windows.centres, x)[:, 0] if layer.windows else x
            x = max_pool(layer.pool, y) if layer.pool and not pools_first else y
        return affine(x, None, None)[:, 0]

    def evaluate(self, weights: Matrices, x: BatchInputs) -> BatchLogits:
        return self.forward(weights, x)

    def train(self, weights: Matrices, x: BatchInputs, key: KeyData) -> tuple[BatchLogits, Matrices]:
        return self.forward(weights, x, key, reverse_only=True), weights


def _layer_norm(matrix: Float[Array, "units 2"], z: FeatureMaps) -> FeatureMaps:
    """Normalises over the units (Ba et al. 2016, arXiv:1607.06450), then applies the offsets and gains."""
    centred = z - z.mean(0, keepdims=True)
    unit = centred * lax.rsqrt(jnp.square(centred).mean(0, keepdims=True) + NORM_EPSILON)
    return matrix[:, 0, None, None] + matrix[:, 1, None, None] * unit
