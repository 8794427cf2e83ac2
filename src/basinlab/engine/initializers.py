"""Initializers. Each is a function from a range of initialization ids to flat initial weights."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy.special import ndtri

from basinlab.engine import streams
from basinlab.engine.compiler import arithmetic
from basinlab.engine.keys import as_key
from basinlab.engine.landscape import Objective
from basinlab.engine.models import Network
from basinlab.engine.shapes import FlatWeights, KeyData

InitialWeights = Float[np.ndarray, "inits weights"]
Initializer = Callable[[range], InitialWeights]

# The variance of a layer's weights, from its fan-in and fan-out.
VARIANCES: dict[str, Callable[[int, int], float]] = {
    "glorot": lambda inputs, outputs: 2 / (inputs + outputs),
    "he": lambda inputs, outputs: 2 / inputs,
    "lecun": lambda inputs, outputs: 1 / inputs,
}


@dataclass(frozen=True)
class RandomInit:
    """Draws normal or uniform initial weights. Every kind and scale transforms the same underlying draws.

    Attributes:
        objective: The model and its loss.
        kind: "normal", "uniform" or a key of `VARIANCES`. Under the last, the biases are 0.
        scale: The factor on draws that are standard normal, uniform on (−1, 1), or of that variance.
        seed: The cell's seed.
        center: Flat weights that are added to every draw.
    """

    objective: Objective
    kind: str
    scale: float
    seed: int
    center: tuple[float, ...] | None = None

    def __call__(self, ids: range) -> InitialWeights:
        draws = streams.uniforms(self.seed, streams.INITS, ids, self.objective.size)
        draws = 2 * draws - 1 if self.kind == "uniform" else ndtri(draws)
        if self.kind in VARIANCES:
            draws *= self._deviations()
        draws = (self.scale * draws).astype(np.float32)  # so that both precisions get the same weights
        return draws if self.center is None else draws + np.array(self.center)

    def _deviations(self) -> np.ndarray:
        network = self.objective.model
        assert isinstance(network, Network)
        layers = []
        for layer in self.objective.template:
            outputs, columns = layer.shape
            layers.append(np.full(layer.shape, VARIANCES[self.kind](columns - network.bias, outputs) ** 0.5))
            layers[-1][:, : int(network.bias)] = 0
        return self.objective.flatten(layers)


@dataclass(frozen=True, eq=False)
class FixedInit:
    """Initial weights that are known beforehand, with a row for each initialization."""

    weights: InitialWeights

    def __call__(self, ids: range) -> InitialWeights:
        return self.weights[ids.start : ids.stop]


def from_model(objective: Objective, seed: int, count: int) -> FixedInit:
    """Draws initializations with the model's own `init`, one by one so that none depends on `count`."""

    @jax.jit
    def draw(key_data: KeyData) -> FlatWeights:
        return objective.flatten(objective.model.init(as_key(key_data), objective.inputs, objective.outputs))

    with arithmetic("float32"):
        return FixedInit(
            np.stack([draw(key_data) for key_data in streams.key_data(seed, streams.KEYS, np.arange(count))])
        )


@dataclass(frozen=True, eq=False)
class PlaneInit:
    """A grid of initializations, which are numbered with the first axis changing fastest.

    Attributes:
        center: The flat weights that the grid is built around.
        directions: The direction of each axis in weight space.
        steps: Pixel n of axis k adds `steps[k, n] × directions[k]` to the weights.
        factors: Before that, it multiplies `center` by `factors[k, n]`.
    """

    center: Float[np.ndarray, " weights"]
    directions: Float[np.ndarray, "axes weights"]
    steps: Float[np.ndarray, "axes resolution"]
    factors: Float[np.ndarray, "axes resolution"]

    def pixels(self, ids: range) -> list[Int[np.ndarray, " inits"]]:
        """Returns, for each axis, the position of these initializations along it."""
        axes, resolution = self.steps.shape
        return [np.asarray(ids) // resolution**axis % resolution for axis in range(axes)]

    def __call__(self, ids: range) -> InitialWeights:
        pixels = self.pixels(ids)
        weights = self.center * np.prod([f[n] for f, n in zip(self.factors, pixels, strict=True)], 0)[:, None]
        for direction, steps, n in zip(self.directions, self.steps, pixels, strict=True):
            weights += steps[n, None] * direction
        return weights
