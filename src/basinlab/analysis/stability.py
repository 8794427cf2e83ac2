"""The learning rates below which a linear unit is stable."""

from functools import lru_cache
from typing import NamedTuple

from basinlab.analysis import linear_theory
from basinlab.analysis.serial import on_one_thread
from basinlab.data import Dataset


class Descent(NamedTuple):
    """Gradient descent with fixed momentum, perhaps none."""

    momentum: float
    nesterov: bool


@lru_cache(maxsize=16)
@on_one_thread
def stable_rates(data: Dataset, bias: bool, l2: float, descent: Descent, single: bool) -> dict[str, float]:
    """Returns the bounds that apply, by their columns' names. `single` means one example in each update."""
    bounds = {"lr_bound": linear_theory.rate_bound(data.inputs, bias, l2, *descent)}
    if not descent.momentum:
        bounds["safe_lr_bound"] = linear_theory.example_rate_bound(data.inputs, bias, l2)
        if single:
            eigenvalues = linear_theory.input_eigenvalues(data.inputs, bias, l2)
            bounds["lms_lr_bound"] = linear_theory.lms_rate_bound(eigenvalues)
    return bounds
