"""The natural sizes of a landscape's weights and loss, in which every tolerance is stated."""

from dataclasses import dataclass, replace

import jax
import numpy as np

from basinlab.analysis.census.program import program
from basinlab.engine.landscape import Landscape
from basinlab.engine.models import Network


@dataclass(frozen=True)
class Scales:
    """A change of the data's units changes these in step, so that ratios to them stay the same."""

    weights: np.ndarray  # (P,) the change of a weight that moves a net input by about one
    loss: float
    outputs: float


def scales_of(landscape: Landscape) -> Scales:
    """Read from the data. The weights of a user's model have no known scale, and get 1."""
    objective, weights = landscape.objective, np.ones(landscape.objective.size)
    outputs = 1.0
    if objective.output == "linear" and objective.loss != "value":
        outputs = _target_spread(np.asarray(landscape.targets))
    if isinstance(objective.model, Network):
        layers = objective.unflatten(weights)  # views
        layers[0][:, int(objective.model.bias) :] /= _size(np.asarray(landscape.inputs))
        layers[-1] *= outputs
    if objective.loss in ("mse", "cross_entropy"):
        loss = outputs**2
    else:
        draws = np.random.default_rng(0).normal(size=(16, objective.size)) * weights / objective.size**0.5
        losses = np.asarray(_losses(*jax.device_put((landscape, draws))))
        losses = losses[np.isfinite(losses)]
        loss = (float(np.ptp(losses)) if losses.size else 0.0) or 1.0
    if l2 := float(np.asarray(landscape.l2)):
        weights = np.minimum(weights, (loss / l2) ** 0.5)
    return Scales(weights, loss, outputs)


def standard_units(landscape: Landscape) -> tuple[Landscape, np.ndarray, np.ndarray]:
    """A network's landscape on standardised data, and the maps of its first and last layers onto it.

    The first layer becomes `layer @ first`. The last is `(layer - centre) / spread`, with the centre taken
    from the biases alone; `last` holds the spread and then the centre.
    """
    objective, model = landscape.objective, landscape.objective.model
    assert isinstance(model, Network)
    inputs, targets = np.asarray(landscape.inputs), np.asarray(landscape.targets)
    mean = inputs.mean(0) * (np.ptp(inputs, axis=0) > 0) * model.bias
    size = _size(inputs - mean)
    first = np.diag(np.r_[np.ones(int(model.bias)), size])
    if model.bias:
        first[1:, 0] = mean
    spread, centre = 1.0, np.zeros(objective.outputs)
    if objective.output == "linear" and objective.loss == "mse":
        spread, centre = _target_spread(targets), targets.mean(0) * model.bias
    standard = replace(landscape, inputs=(inputs - mean) / size, targets=(targets - centre) / spread)
    return standard, first, np.r_[spread, centre]


@program
def _losses(landscape: Landscape, weights: jax.Array) -> jax.Array:
    return jax.vmap(landscape.data_loss)(weights)


def _size(columns: np.ndarray) -> np.ndarray:
    size = np.sqrt((columns**2).mean(0))
    return np.where(size > 0, size, 1.0)


def _target_spread(targets: np.ndarray) -> float:
    varying = np.ptp(targets, axis=0).any()
    return float(_size((targets - targets.mean(0) * varying).reshape(-1, 1))[0])
