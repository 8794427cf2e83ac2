"""Compares a cell's members with a constant prediction, to set the tolerance and find those at chance."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.special import entr

from basinlab.analysis.connectivity.measures import PairMeasures
from basinlab.analysis.connectivity.tolerance import (
    LOSS_SHARE,
    classifies_at_chance,
    deciding_split,
    error_tolerance,
    guessing_error,
)
from basinlab.data import Dataset, Split
from basinlab.engine.compiler import arithmetic
from basinlab.engine.landscape import Objective

RESOLUTION = 1e-5  # of a loss: smaller differences can be rounding in float32


def constant_losses(objective: Objective, split: Split) -> tuple[float, float]:
    """Returns the loss of always predicting the mean target, and that of predicting every target exactly.

    Both are NaN for a loss that has no such scale, such as the perceptron's.
    """
    targets, mean = split.targets, split.targets.mean(0)
    if objective.loss == "mse":
        return float(targets.var(0).sum() / 2), 0.0
    if objective.loss == "cross_entropy":
        return float((entr(mean) + entr(1 - mean) * (objective.output != "softmax")).sum()), 0.0
    if not callable(objective.loss):
        return math.nan, math.nan
    with arithmetic("float64"):
        exact, losses = jnp.asarray(targets), jax.vmap(objective.loss)
        constant = jnp.broadcast_to(mean, exact.shape)
        return float(losses(constant, exact).mean()), float(losses(exact, exact).mean())


def default_tolerance(meter: PairMeasures, initial_loss: float, lowest_loss: float) -> float:
    """Returns the height under which a cell's deciding barrier does not count.

    For classification it is `error_tolerance`. For regression it is LOSS_SHARE of what a perfect model gains
    over predicting the mean. Without targets, that gain is the fall from `initial_loss` to `lowest_loss`.
    """
    split = meter.lines.splits[meter.split]
    if split.labels is not None:
        return error_tolerance(len(split.labels), guessing_error(split.labels))
    constant, perfect = constant_losses(meter.lines.landscape.objective, split)
    gain = constant - perfect if 0 < constant - perfect < math.inf else initial_loss - lowest_loss
    return float(np.fmax.reduce([LOSS_SHARE * gain, RESOLUTION * abs(lowest_loss), 1e-30]))


def at_chance(objective: Objective, data: Dataset, members: pd.DataFrame) -> np.ndarray:
    """Finds the members that have learnt too little to be compared. No mean barrier or cluster has them.

    For regression, those are the members whose training loss is not below that of predicting the mean, by
    LOSS_SHARE of a perfect model's gain. `classifies_at_chance` gives the rule for classification. Both use
    the metrics that training recorded, so every analysis finds the same members, whatever examples it uses.

    Args:
        objective: The model and its loss.
        data: The training set and the held-out sets.
        members: The members' final metrics. Those of a diverged member are NaN, and it is not at chance.
    """
    constant, perfect = constant_losses(objective, data)
    like_constant = members["data_loss"].to_numpy() >= constant - LOSS_SHARE * (constant - perfect)
    split = deciding_split(data)
    if (labels := data.splits[split].labels) is None:
        return like_constant & (constant > perfect)
    accuracy = members["accuracy" if split == "train" else f"{split}_accuracy"].to_numpy()
    return classifies_at_chance(1 - accuracy, labels, ~like_constant)
