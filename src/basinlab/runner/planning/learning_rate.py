"""The rules behind `optimizer.lr=auto`. docs/config.md states them, with what was measured."""

import math
from decimal import ROUND_DOWN, Context
from itertools import pairwise

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import expit, ndtr

from basinlab.build.initializations import default_scale, input_power
from basinlab.build.models import model_kind
from basinlab.build.optimizers import USUAL_LEARNING_RATE, optimizer_kind
from basinlab.config.spec import TrainingSpec
from basinlab.data import Dataset
from basinlab.engine.initializers import VARIANCES

# The most that learning rate × `output_sensitivity` may be. Above 2, an update of a linear output overshoots
# by more than its error. A logistic or softmax output moves less, and training got worse from about 50.
LINEAR_LIMIT, SQUASHED_LIMIT = 2.0, 40.0

_ACTIVATIONS = {  # each with its derivative
    "tanh": lambda net: (np.tanh(net), 1 - np.tanh(net) ** 2),
    "logistic": lambda net: (expit(net), expit(net) * expit(-net)),
    "relu": lambda net: (np.maximum(net, 0), 1.0 * (net > 0)),
    "gelu": lambda net: (net * ndtr(net), ndtr(net) + net * np.exp(-(net**2) / 2) / math.sqrt(2 * math.pi)),
    "linear": lambda net: (net, np.ones_like(net)),
}
_HUGE = 1e30  # keeps the estimate finite for a very deep network


def output_sensitivity(spec: TrainingSpec, data: Dataset) -> float:
    """Estimates the squared norm of the gradient of one output's net input, at initialization.

    This is the diagonal of the neural tangent kernel (Jacot et al. 2018, arXiv:1806.07572), by the recursion
    that holds for wide layers, where every net input is normal. It takes the default `init.scale`, so that a
    sweep over the scale keeps one learning rate, and it treats weights that are not drawn as `init=normal`.

    Args:
        spec: The settings of a built-in model, with `model.hidden` resolved.
        data: The training set, of which only the mean squared norm of the inputs counts.

    Returns:
        The estimate, for an example of that squared norm.
    """
    model, kind = spec.model, spec.init.name
    nodes, masses = hermegauss(32)
    masses /= masses.sum()
    power = input_power(data)[0] - 1  # the squared norm of a layer's input
    from_below = 0.0  # the squared norm of that input's gradient, summed over its units
    sizes = (data.inputs.shape[1], *(model.hidden or ()), data.targets.shape[1])
    for layer, (inputs, units) in enumerate(pairwise(sizes)):
        if kind in VARIANCES:
            variance, bias_variance = VARIANCES[kind](inputs, units), 0.0
        else:
            variance = default_scale(kind, data) ** 2 / (3 if kind == "uniform" else 1)
            bias_variance = variance * model.bias
        sensitivity = min(power + model.bias + variance * from_below, _HUGE)
        net_variance, gain = variance * power + bias_variance, 1.0
        if model.options.get("norm") and net_variance:  # which divides the net inputs by their deviation
            net_variance, gain = 1.0, 1 / net_variance
        values, slopes = _ACTIVATIONS[model.activation](nodes * math.sqrt(net_variance))
        linked = bool(model.options.get("residual") and layer and inputs == units)
        kept = 1 - model.options.get("dropout", 0.0)
        power = min(units * float(masses @ values**2) / kept + linked * power, _HUGE)
        from_below = units * float(masses @ slopes**2) / kept * gain * sensitivity + linked * from_below
    return sensitivity


def default_learning_rate(spec: TrainingSpec, output: str, data: Dataset) -> float:
    """Chooses a learning rate at which training on single examples is stable and learns.

    The order and the batch size play no part, and the width only where the usual value would be unstable.

    Args:
        spec: The cell's settings, with `model.hidden` resolved.
        output: The output unit, such as "linear" or "softmax".
        data: The training set.

    Returns:
        The learning rate, to one significant digit.
    """
    optimizer, model = optimizer_kind(spec.optimizer), model_kind(spec.model)
    if optimizer is None:
        return USUAL_LEARNING_RATE
    if optimizer.learning_rate is not None:
        return optimizer.learning_rate
    if isinstance(model.learning_rate, int | float):
        return model.learning_rate
    mean, largest = input_power(data)
    if model.learning_rate:
        lr = model.learning_rate(mean, largest)
    elif output in ("linear", "tanh"):
        lr = min(0.05, 0.1 / mean)
    else:
        lr = min(1.0, 2 / mean) / (1 if spec.loss.name == "mse" and not spec.loss.target else 4)
    damping = optimizer.damping(spec.optimizer.options)
    lr = float(f"{lr * damping:.1g}")
    if spec.model.target or not spec.model.hidden:
        return lr
    limit = damping * (LINEAR_LIMIT if output in ("linear", "tanh") else SQUASHED_LIMIT)
    sensitivity = output_sensitivity(spec, data)
    if lr * sensitivity <= limit:
        return lr
    # Half the limit, since close to it training is stable but noisy.
    return float(Context(prec=1, rounding=ROUND_DOWN).create_decimal(limit / 2 / sensitivity))
