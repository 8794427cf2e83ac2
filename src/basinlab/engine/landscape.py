"""The loss as a function of the weights, for a given model, loss function and data set."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from basinlab.engine.layout import RUN
from basinlab.engine.losses import OUTPUTS, Loss, example_loss
from basinlab.engine.models import BatchModel, Model, Network, Weights, WithStatistics, trained
from basinlab.engine.shapes import FlatWeights, Scalar

Inputs = Float[ArrayLike, "examples inputs"]

CHUNK_VALUES = 2**19  # activations in one chunk of examples, so that they stay near the L2 cache
SMALLEST_CHUNK = 64  # examples, which are the axis that is vectorized; batches of 16 were a quarter slower


def _count(weights: Weights) -> int:
    return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(weights))


@dataclass(frozen=True)
class Objective:
    """A model and its loss, without data. It is compiled in, so equal objectives share their programs.

    Attributes:
        model: The model.
        inputs: The number of inputs of an example.
        outputs: The number of output units.
        output: The output activation, as a key of `losses.OUTPUTS`.
        loss: The name of a loss in `losses.LOSSES`, or a user's function.
    """

    model: Model
    inputs: int
    outputs: int
    output: str = "linear"
    loss: str | Loss = "mse"

    @property
    def is_vectorized(self) -> bool:
        """Whether the model is computed on a whole block or batch at once, and not by `jax.vmap`."""
        plain = type(self.model) is Network and isinstance(self.loss, str)
        return plain or isinstance(self.model, BatchModel)

    @property
    def has_threshold_output(self) -> bool:
        """Whether the output is a step, so that rounding a pre-activation near 0 can change a prediction."""
        return self.output == "sign"

    @cached_property
    def template(self) -> Weights:
        """The shapes and dtypes of one member's weights."""
        return jax.eval_shape(lambda: self.model.init(jax.random.key(0), self.inputs, self.outputs))

    @cached_property
    def size(self) -> int:
        """The number of weights of one member, with any running statistics."""
        return _count(self.template)

    @cached_property
    def trainable(self) -> Bool[np.ndarray, " weights"] | None:
        """Which flat weights are trained, or None if all are. The rest are running statistics."""
        if not isinstance(self.template, WithStatistics):
            return None
        return np.arange(self.size) < _count(trained(self.template))

    @cached_property
    def _example_sizes(self) -> tuple[int, int]:
        model = self.model
        return model.example_sizes(self.inputs, self.outputs) if isinstance(model, BatchModel) else (0, 0)

    @property
    def cost(self) -> int:
        """The multiply-adds of one example's forward pass. Where they are unknown, the number of weights."""
        return max(self._example_sizes[0], self.size)

    @property
    def values(self) -> int:
        """The activations and values in patches of one example of a `BatchModel`. For other models, 0."""
        return self._example_sizes[1]

    @property
    def chunk(self) -> int:
        """The most examples that are computed at once. Larger batches and data sets go in chunks."""
        return min(RUN, max(SMALLEST_CHUNK, CHUNK_VALUES // max(self.values, 1)))

    def unflatten(self, flat: Any) -> Weights:
        """Turns flat weights (..., weights), from NumPy or JAX, into a pytree with the same leading axes."""
        leaves, tree = jax.tree.flatten(self.template)
        ends = np.cumsum([math.prod(leaf.shape) for leaf in leaves])
        return jax.tree.unflatten(
            tree,
            [
                flat[..., end - math.prod(leaf.shape) : end].reshape(flat.shape[:-1] + leaf.shape)
                for leaf, end in zip(leaves, ends, strict=True)
            ],
        )

    @staticmethod
    def flatten(weights: Weights, leading_axes: int = 0) -> Any:
        """Reverses `unflatten`, for a pytree whose leaves have this many leading axes."""
        leaves = [leaf.reshape(*leaf.shape[:leading_axes], -1) for leaf in jax.tree.leaves(weights)]
        return leaves[0].__array_namespace__().concat(leaves, axis=-1)

    def logits(self, flat: FlatWeights, inputs: Inputs) -> Float[Array, "examples outputs"]:
        """Returns the output units' pre-activations for one member, in evaluation mode."""
        model, weights, x = self.model, self.unflatten(flat), jnp.asarray(inputs)
        if not isinstance(model, BatchModel):
            return jax.vmap(model.apply, (None, 0))(weights, x)
        if not len(x):
            return jnp.zeros((0, self.outputs), flat.dtype)
        if len(x) <= self.chunk:
            return model.evaluate(weights, x).T

        @jax.checkpoint  # a gradient then keeps the activations of only one chunk
        def of_chunk(first: Array) -> Array:
            return model.evaluate(weights, lax.dynamic_slice_in_dim(x, first, length)).T

        chunks = -(-len(x) // self.chunk)
        length = -(-len(x) // chunks)
        # The last chunk ends with the last example, so it can overlap the one before it.
        computed = lax.map(of_chunk, np.minimum(np.arange(chunks) * length, len(x) - length))
        return jnp.concatenate(
            [computed[:-1].reshape(-1, self.outputs), computed[-1, chunks * length - len(x) :]]
        )

    def predict(self, flat: FlatWeights, inputs: Inputs) -> Float[Array, "examples outputs"]:
        """Returns one member's outputs, after the output activation."""
        return jax.vmap(OUTPUTS[self.output])(self.logits(flat, inputs))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Landscape:
    """The loss on a data set, as a function of one member's flat weights.

    A landscape is a pytree, so it can be an argument of a jitted function.

    Attributes:
        objective: The model and its loss.
        inputs: The examples' inputs.
        targets: The examples' targets.
        l2: The weight decay. The loss includes the penalty (l2/2)‖w‖².

    Example:
        A linear unit with bias 0 and slope 1, on two points of the line y = 2x:

        >>> x, weights = jnp.array([[1.0], [2.0]]), jnp.array([0.0, 1.0])
        >>> landscape = Landscape(Objective(Network(), inputs=1, outputs=1), x, 2 * x, l2=0.5)
        >>> landscape.example_losses(weights).tolist()
        [0.5, 2.0]
        >>> float(landscape.data_loss(weights)), float(landscape.loss(weights))
        (1.25, 1.5)
    """

    objective: Objective = field(metadata={"static": True})
    inputs: Inputs
    targets: Float[ArrayLike, "examples outputs"]
    l2: ArrayLike = 0.0

    def outputs(self, flat: FlatWeights) -> Float[Array, "examples outputs"]:
        """Returns the model's outputs for every example, after the output activation."""
        return self.objective.predict(flat, self.inputs)

    def example_losses(self, flat: FlatWeights) -> Float[Array, " examples"]:
        """Returns the loss of each example, without the penalty."""
        objective = self.objective
        losses = jax.vmap(
            lambda logits, target: example_loss(objective.loss, objective.output, logits, target)
        )
        return losses(objective.logits(flat, self.inputs), jnp.asarray(self.targets))

    def data_loss(self, flat: FlatWeights) -> Scalar:
        """Returns the mean loss of the examples, without the penalty."""
        return self.example_losses(flat).mean()

    def penalty(self, flat: FlatWeights) -> Scalar:
        """Returns (l2/2)‖w‖² of the weights that are trained."""
        if (trainable := self.objective.trainable) is not None:
            flat = flat[: trainable.sum()]
        return 0.5 * jnp.asarray(self.l2, flat.dtype) * (flat @ flat)

    def loss(self, flat: FlatWeights) -> Scalar:
        """Returns the mean loss of the examples plus the penalty, which is what training minimizes."""
        return self.data_loss(flat) + self.penalty(flat)
