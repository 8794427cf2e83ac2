"""The natural sizes of a landscape's weights and loss, in which every tolerance is stated."""

from dataclasses import dataclass, replace

import jax
import numpy as np
from jaxtyping import Float

from basinlab.analysis.census.field import Field
from basinlab.analysis.census.program import program
from basinlab.analysis.census.shapes import WeightVector
from basinlab.engine.landscape import Landscape
from basinlab.engine.models import Network


@dataclass(frozen=True)
class Scales:
    """A landscape's natural units. They change with the data's units, so ratios to them stay the same.

    Attributes:
        weights: For each weight, the change that moves a pre-activation by about 1.
        loss: A typical difference between losses.
    """

    weights: WeightVector
    loss: float


def scales_of(landscape: Landscape) -> Scales:
    """Estimates a landscape's scales from its data. The weights of a user's model get the scale 1."""
    objective, weights = landscape.objective, np.ones(landscape.objective.size)
    outputs = output_scale(landscape)
    if isinstance(objective.model, Network):
        layers = objective.unflatten(weights)  # views
        layers[0][:, int(objective.model.bias) :] /= _root_mean_square(np.asarray(landscape.inputs))
        layers[-1] *= outputs
    if objective.loss in ("mse", "cross_entropy"):
        loss = outputs**2
    else:
        samples = np.random.default_rng(0).normal(size=(16, objective.size)) * weights / objective.size**0.5
        losses = np.asarray(_losses(*jax.device_put((landscape, samples))))
        losses = losses[np.isfinite(losses)]
        loss = (float(np.ptp(losses)) if losses.size else 0.0) or 1.0
    if l2 := float(np.asarray(landscape.l2)):
        weights = np.minimum(weights, (loss / l2) ** 0.5)
    return Scales(weights, loss)


def output_scale(landscape: Landscape) -> float:
    """Returns the targets' standard deviation for linear outputs, and otherwise 1."""
    if landscape.objective.output != "linear" or landscape.objective.loss == "value":
        return 1.0
    targets = np.asarray(landscape.targets, np.float64)
    varying = np.ptp(targets, axis=0).any()
    return float(_root_mean_square((targets - targets.mean(0) * varying).reshape(-1, 1))[0])


def standard_units(
    landscape: Landscape,
) -> tuple[Landscape, Float[np.ndarray, "columns columns"], Float[np.ndarray, " 1+outputs"]]:
    """Standardises a `Network`'s data, and says how its weights change to keep the same function.

    Returns:
        The landscape on standardised data, and two arrays, `first` and `last`. The first layer becomes
        `layer @ first`. `last` holds the targets' scale and then their centre: the centre is subtracted from
        the last layer's biases, and then that whole layer is divided by the scale.
    """
    objective, model = landscape.objective, landscape.objective.model
    assert isinstance(model, Network)
    inputs, targets = np.asarray(landscape.inputs), np.asarray(landscape.targets)
    mean = inputs.mean(0) * (np.ptp(inputs, axis=0) > 0) * model.bias
    size = _root_mean_square(inputs - mean)
    first = np.diag(np.r_[np.ones(int(model.bias)), size])
    if model.bias:
        first[1:, 0] = mean
    target_scale, centre = 1.0, np.zeros(objective.outputs)
    if objective.output == "linear" and objective.loss == "mse":
        target_scale, centre = output_scale(landscape), targets.mean(0) * model.bias
    standard = replace(landscape, inputs=(inputs - mean) / size, targets=(targets - centre) / target_scale)
    return standard, first, np.r_[target_scale, centre]


@program
def _losses(landscape: Landscape, weights: jax.Array) -> jax.Array:
    return jax.lax.map(Field(replace(landscape, l2=0.0), 0.0).loss, weights[..., None])[:, 0]


def _root_mean_square(columns: np.ndarray) -> np.ndarray:
    size = np.sqrt((columns**2).mean(0))
    return np.where(size > 0, size, 1.0)
