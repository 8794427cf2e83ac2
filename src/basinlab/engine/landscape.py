"""The loss as a function of the weights, for a given model, loss function and data set."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from basinlab.engine.losses import OUTPUTS, Loss, example_loss
from basinlab.engine.models import Model, Network, Weights
from basinlab.engine.shapes import FlatWeights, Scalar

Inputs = Float[ArrayLike, "examples inputs"]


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
        """Whether the model and the loss can both take a whole block or batch at once, without `jax.vmap`."""
        return type(self.model) is Network and isinstance(self.loss, str)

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
        """The number of weights of one member."""
        return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(self.template))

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
        """Returns the output units' pre-activations for one member."""
        return jax.vmap(self.model.apply, (None, 0))(self.unflatten(flat), jnp.asarray(inputs))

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

    def loss(self, flat: FlatWeights) -> Scalar:
        """Returns the mean loss of the examples plus the penalty, which is what training minimizes."""
        return self.data_loss(flat) + 0.5 * self.l2 * (flat @ flat)
