"""The rules behind `optimizer.lr=auto`. docs/config.md states them, with what was measured."""

import math
from decimal import ROUND_DOWN, Context
from itertools import pairwise

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import expit

from basinlab.build.starts import default_scale, input_power
from basinlab.config.spec import Training
from basinlab.data import Dataset
from basinlab.engine.initializers import VARIANCES

# Optimizers whose step is the gradient times the learning rate. Their learning rate follows from the data.
GRADIENT_DESCENT = ("sgd", "momentum", "noisy_sgd", "schedule_free_sgd", "optimistic_gradient_descent")
# The others normalise their steps. Those that stall or do not settle at USUAL_RATE have a rate of their own.
USUAL_RATE = 0.01
OWN_RATES = {
    **dict.fromkeys(("adadelta", "dog", "momo", "polyak_sgd"), 1.0),
    "dowg": 0.3,
    **dict.fromkeys(("adagrad", "dadapt_adamw", "lars", "prodigy", "sm3"), 0.1),
    **dict.fromkeys(("ademamix", "lamb", "lion", "signum", "sophia"), 0.001),
    "simplified_ademamix": 0.0001,
}
# The most that learning rate × `output_sensitivity` may be. Above 2, an update of a linear output overshoots
# by more than its error. A logistic or softmax output moves less, and training got worse from about 50.
LINEAR_LIMIT, SQUASHED_LIMIT = 2.0, 40.0

_ACTIVATIONS = {  # each with its derivative
    "tanh": lambda net: (np.tanh(net), 1 - np.tanh(net) ** 2),
    "logistic": lambda net: (expit(net), expit(net) * expit(-net)),
    "relu": lambda net: (np.maximum(net, 0), 1.0 * (net > 0)),
    "linear": lambda net: (net, np.ones_like(net)),
}
_HUGE = 1e30  # keeps the estimate finite for a very deep network


def output_sensitivity(spec: Training, data: Dataset) -> float:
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
    for inputs, units in pairwise((data.inputs.shape[1], *(model.hidden or ()), data.targets.shape[1])):
        if kind in VARIANCES:
            variance, bias_variance = VARIANCES[kind](inputs, units), 0.0
        else:
            variance = default_scale(kind, data) ** 2 / (3 if kind == "uniform" else 1)
            bias_variance = variance * model.bias
        sensitivity = min(power + model.bias + variance * from_below, _HUGE)
        values, slopes = _ACTIVATIONS[model.activation](nodes * math.sqrt(variance * power + bias_variance))
        power = min(units * float(masses @ values**2), _HUGE)
        from_below = units * float(masses @ slopes**2) * sensitivity
    return sensitivity


def default_rate(spec: Training, output: str, data: Dataset) -> float:
    """Chooses a learning rate at which training on single examples is stable and learns.

    The order and the batch size play no part, and the width only where a narrow network's rate is unstable.

    Args:
        spec: The cell's settings, with `model.hidden` resolved.
        output: The output unit, such as "linear" or "softmax".
        data: The training set.

    Returns:
        The learning rate, to one significant digit.
    """
    optimizer, (mean, largest) = spec.optimizer, input_power(data)
    if optimizer.target:
        name = optimizer.target.rpartition(".")[2] if optimizer.target.startswith("optax.") else ""
        return OWN_RATES.get(name, USUAL_RATE)
    if optimizer.name not in GRADIENT_DESCENT:
        return OWN_RATES.get(optimizer.name, USUAL_RATE)
    if output == "sign":
        return 1.0
    if spec.model.name == "adaline" and not spec.model.target:
        rate = min(0.1 / mean, 1 / largest)  # LMS's excess error is about 5%, and no update overshoots
    elif output in ("linear", "tanh"):
        rate = min(0.05, 0.1 / mean)
    else:
        rate = min(1.0, 2 / mean) / (1 if spec.loss.name == "mse" and not spec.loss.target else 4)
    momentum = optimizer.options.get("momentum", 0.9 if optimizer.name == "momentum" else 0)
    damping = 1 - momentum if isinstance(momentum, float) and 0 < momentum < 1 else 1
    if optimizer.name == "optimistic_gradient_descent":  # it is stable up to a third of plain descent's limit
        damping = 1 / 3
    rate = float(f"{rate * damping:.1g}")
    if spec.model.target or not spec.model.hidden:
        return rate
    limit = damping * (LINEAR_LIMIT if output in ("linear", "tanh") else SQUASHED_LIMIT)
    sensitivity = output_sensitivity(spec, data)
    if rate * sensitivity <= limit:
        return rate
    # Half the limit, since close to it training is stable but noisy.
    return float(Context(prec=1, rounding=ROUND_DOWN).create_decimal(limit / 2 / sensitivity))
