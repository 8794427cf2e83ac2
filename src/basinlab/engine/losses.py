"""The output activations, and the loss of one example. The first axis always runs over the output units."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Float

from basinlab.engine.models import ACTIVATIONS
from basinlab.engine.shapes import PerOutput, Scalar

Outputs = Float[Array, "outputs *members"]
Loss = Callable[[PerOutput, PerOutput], Scalar]  # takes the outputs and the targets of one example

OUTPUTS: dict[str, Callable[[Array], Array]] = {
    "linear": ACTIVATIONS["linear"],
    "logistic": ACTIVATIONS["logistic"],
    "tanh": ACTIVATIONS["tanh"],
    "softmax": lambda logits: jax.nn.softmax(logits, axis=0),
    "sign": lambda logits: jnp.where(logits > 0, 1, -1).astype(logits.dtype),
}


def _cross_entropy(output: str, logits: Outputs, target: Outputs) -> Array:
    if output == "softmax":
        return optax.softmax_cross_entropy(logits, target, axis=0)
    return optax.sigmoid_binary_cross_entropy(logits, target).sum(0)


def _perceptron_criterion(output: str, logits: Outputs, target: Outputs) -> Array:
    """Its gradient is Rosenblatt's rule, on the decision boundary too."""
    margin = target * logits
    return jnp.where(margin > 0, 0, -margin).sum(0)


# Each takes the name of the output activation, the pre-activations and the target.
LOSSES: dict[str, Callable[[str, Outputs, Outputs], Array]] = {
    "mse": lambda output, logits, target: optax.l2_loss(OUTPUTS[output](logits), target).sum(0),
    "cross_entropy": _cross_entropy,
    "perceptron": _perceptron_criterion,
    "value": lambda output, logits, target: logits.sum(0),
}


def example_loss(loss: str | Loss, output: str, logits: Outputs, target: Outputs) -> Float[Array, "*members"]:
    """Computes the loss of one example.

    Args:
        loss: A user's function, or a key of `LOSSES`. "value" takes the model's own output as the loss, for
            landscapes that have no data.
        output: The output activation, as a key of `OUTPUTS`.
        logits: The output units' pre-activations.
        target: The example's target.

    Returns:
        The loss, summed over the output units. "mse" is half the squared error.

    Raises:
        TypeError: If a user's function does not return a scalar.
    """
    if callable(loss):
        value = jnp.asarray(loss(OUTPUTS[output](logits), target))
        if value.ndim:
            raise TypeError(f"a loss must return one number for an example, not the shape {value.shape}")
        return value
    return LOSSES[loss](output, logits, target)
