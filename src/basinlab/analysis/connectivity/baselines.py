"""Compares a cell's members with a constant prediction, which sets the scale of the default tolerance."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import entr

from basinlab.analysis.connectivity.measures import PairMeasures
from basinlab.analysis.connectivity.tolerance import (
    LOSS_SHARE,
    classifies_at_chance,
    error_tolerance,
    guessing_error,
)
from basinlab.data import Split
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
        return float(losses(jnp.broadcast_to(mean, exact.shape), exact).mean()), float(
            losses(exact, exact).mean()
        )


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


def at_chance(meter: PairMeasures, training_losses: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Finds the members that have learnt too little to be in any cluster.

    For regression, those are the members whose training loss is not below that of predicting the mean, by
    LOSS_SHARE of a perfect model's gain. `classifies_at_chance` gives the rule for classification.

    Args:
        meter: The cell's measures.
        training_losses: The members' training losses, without any penalty.
        predictions: Their predictions on the set that barriers are measured on.
    """
    constant, perfect = constant_losses(meter.lines.landscape.objective, meter.lines.data)
    like_constant = training_losses >= constant - LOSS_SHARE * (constant - perfect)
    if (labels := meter.lines.splits[meter.split].labels) is None:
        return like_constant & (constant > perfect)
    return classifies_at_chance((predictions != labels).mean(1), labels, ~like_constant)
