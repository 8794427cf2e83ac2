"""The learning rates below which a linear unit is stable."""

from functools import lru_cache
from typing import NamedTuple

from basinlab.analysis import linear_theory
from basinlab.analysis.serial import on_one_thread
from basinlab.data import Dataset


class GradientDescent(NamedTuple):
    """Gradient descent with constant momentum.

    Attributes:
        momentum: The momentum coefficient, which is 0 for plain descent.
        nesterov: Whether it is Nesterov's momentum instead of the heavy ball.
    """

    momentum: float
    nesterov: bool


@lru_cache(maxsize=16)
@on_one_thread
def learning_rate_bounds(
    data: Dataset, bias: bool, l2: float, descent: GradientDescent, one_example: bool
) -> dict[str, float]:
    """Computes the stability bounds that apply to a linear unit under the squared error.

    Args:
        data: The training set.
        bias: Whether the unit has a bias.
        l2: The weight decay.
        descent: The optimizer.
        one_example: Whether each update uses a single example.

    Returns:
        The bounds, by their columns in `sweep.cells`: `lr_bound` for full-batch descent; without momentum,
        `safe_lr_bound` for any order; and for single examples too, `lms_lr_bound` for Gaussian inputs.
    """
    bounds = {"lr_bound": linear_theory.rate_bound(data.inputs, bias, l2, *descent)}
    if not descent.momentum:
        bounds["safe_lr_bound"] = linear_theory.example_rate_bound(data.inputs, bias, l2)
        if one_example:
            eigenvalues = linear_theory.input_eigenvalues(data.inputs, bias, l2)
            bounds["lms_lr_bound"] = linear_theory.lms_rate_bound(eigenvalues)
    return bounds
