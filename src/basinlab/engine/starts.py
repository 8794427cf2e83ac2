"""Where training begins. A start is a function from start numbers to flat weights (starts, P)."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np
from scipy.special import ndtri

from basinlab.engine import streams
from basinlab.engine.compiler import arithmetic
from basinlab.engine.keys import as_key
from basinlab.engine.landscape import Objective
from basinlab.engine.models import Network

Starts = Callable[[range], np.ndarray]

# The variance of a layer's weights, from its inputs and outputs.
VARIANCES: dict[str, Callable[[int, int], float]] = {
    "glorot": lambda inputs, outputs: 2 / (inputs + outputs),
    "he": lambda inputs, outputs: 2 / inputs,
    "lecun": lambda inputs, outputs: 1 / inputs,
}


@dataclass(frozen=True)
class Drawn:
    """Normal or uniform starts. Every kind and scale transforms the same underlying draws."""

    objective: Objective
    kind: str
    scale: float
    seed: int
    center: tuple[float, ...] | None = None

    def __call__(self, numbers: range) -> np.ndarray:
        draws = streams.uniforms(self.seed, streams.STARTS, numbers, self.objective.size)
        draws = 2 * draws - 1 if self.kind == "uniform" else ndtri(draws)
        if self.kind in VARIANCES:
            draws *= self._deviations()
        draws = (self.scale * draws).astype(np.float32)  # so both precisions start from the same numbers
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
class Given:
    weights: np.ndarray

    def __call__(self, numbers: range) -> np.ndarray:
        return self.weights[numbers.start : numbers.stop]


def from_model(objective: Objective, seed: int, count: int) -> Given:
    """Starts drawn by the model's own `init`, one by one so that none depends on `count`."""

    @jax.jit
    def draw(words: jax.Array) -> jax.Array:

        return objective.flatten(objective.model.init(as_key(words), objective.inputs, objective.outputs))

    with arithmetic("float32"):
        return Given(np.stack([draw(words) for words in streams.words(seed, streams.KEYS, np.arange(count))]))


@dataclass(frozen=True, eq=False)
class Plane:
    """A grid of starts, numbered with the first axis changing fastest.

    Along axis k, pixel n adds `steps[k, n] × directions[k]` to the centre, after multiplying the centre by
    `factors[k, n]`.
    """

    center: np.ndarray  # (P,)
    directions: np.ndarray  # (axes, P)
    steps: np.ndarray  # (axes, resolution)
    factors: np.ndarray

    def pixels(self, numbers: range) -> list[np.ndarray]:
        """Each start's place along each axis."""
        axes, resolution = self.steps.shape
        return [np.asarray(numbers) // resolution**axis % resolution for axis in range(axes)]

    def __call__(self, numbers: range) -> np.ndarray:
        pixels = self.pixels(numbers)
        weights = self.center * np.prod([f[n] for f, n in zip(self.factors, pixels, strict=True)], 0)[:, None]
        for direction, steps, n in zip(self.directions, self.steps, pixels, strict=True):
            weights += steps[n, None] * direction
        return weights
