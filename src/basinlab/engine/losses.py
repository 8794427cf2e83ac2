"""Output units, and the loss of one example. Axis 0 counts the output units."""

from collections.abc import Callable

import jax
import optax
from jax import Array

from basinlab.engine.models import ACTIVATIONS

Loss = Callable[[Array, Array], Array]  # (outputs, targets) of one example -> a scalar

OUTPUTS: dict[str, Callable[[Array], Array]] = {
    "linear": ACTIVATIONS["linear"],
    "logistic": ACTIVATIONS["logistic"],
    "tanh": ACTIVATIONS["tanh"],
    "softmax": lambda net: jax.nn.softmax(net, axis=0),
}


def example_loss(loss: str | Loss, output: str, net: Array, target: Array) -> Array:
    if callable(loss):
        return loss(OUTPUTS[output](net), target)
    if loss == "mse":
        return optax.l2_loss(OUTPUTS[output](net), target).sum(0)
    if loss == "value":
        return net.sum(0)
    if output == "softmax":
        return optax.softmax_cross_entropy(net, target, axis=0)
    return optax.sigmoid_binary_cross_entropy(net, target).sum(0)
