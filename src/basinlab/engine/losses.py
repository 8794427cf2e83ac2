"""Output units, and the loss of one example. Axis 0 counts the output units."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array

from basinlab.engine.models import ACTIVATIONS

Loss = Callable[[Array, Array], Array]  # (outputs, targets) of one example -> a scalar

OUTPUTS: dict[str, Callable[[Array], Array]] = {
    "linear": ACTIVATIONS["linear"],
    "logistic": ACTIVATIONS["logistic"],
    "tanh": ACTIVATIONS["tanh"],
    "softmax": lambda net: jax.nn.softmax(net, axis=0),
    "sign": lambda net: jnp.where(net > 0, 1, -1).astype(net.dtype),
}


def example_loss(loss: str | Loss, output: str, net: Array, target: Array) -> Array:
    """`value` takes the model's own output as the loss, for landscapes that have no data."""
    if callable(loss):
        value = jnp.asarray(loss(OUTPUTS[output](net), target))
        if value.ndim:
            raise TypeError(f"a loss must return one number for an example, not the shape {value.shape}")
        return value
    if loss == "mse":
        return optax.l2_loss(OUTPUTS[output](net), target).sum(0)
    if loss == "perceptron":  # its gradient is Rosenblatt's rule, on the boundary too
        margin = target * net
        return jnp.where(margin > 0, 0, -margin).sum(0)
    if loss == "value":
        return net.sum(0)
    if output == "softmax":
        return optax.softmax_cross_entropy(net, target, axis=0)
    return optax.sigmoid_binary_cross_entropy(net, target).sum(0)
