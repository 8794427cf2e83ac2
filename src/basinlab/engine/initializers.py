"""Initializers. Each is a function from a range of initialization ids to flat initial weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy.special import ndtri

from basinlab.engine import streams
from basinlab.engine.compiler import arithmetic
from basinlab.engine.keys import as_key
from basinlab.engine.landscape import Objective
from basinlab.engine.layered import LayeredNetwork, MatrixRole
from basinlab.engine.models import Network, trained, with_trained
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
        kind: "normal", "uniform" or a key of `VARIANCES`. Under the last, the biases are 0. Under all of
            them, a layer norm begins with offsets of 0 and gains of 1.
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
        self._set_undrawn(draws)
        return draws if self.center is None else draws + np.array(self.center)

    def _set_undrawn(self, draws: InitialWeights) -> None:
        """Gives layer norms and running statistics their initial values, or 0 if `center` holds them."""
        objective, model = self.objective, self.objective.model
        if isinstance(model, LayeredNetwork) and model.norm:
            for role, matrix in zip(model.roles(objective.outputs), objective.unflatten(draws), strict=True):
                if not role.sources:
                    matrix[:] = (0, self.center is None)
        if objective.trainable is not None:
            own = 0 if self.center else from_model(objective, self.seed, 1).weights[:, ~objective.trainable]
            draws[:, ~objective.trainable] = own

    def _deviations(self) -> np.ndarray:
        objective, network = self.objective, self.objective.model
        if isinstance(network, Network):
            network = LayeredNetwork.of(network, objective.inputs)
        assert isinstance(network, LayeredNetwork)
        kernels = {number for number, layer in enumerate(network.layers) if layer.windows}

        def deviations(role: MatrixRole, shape: tuple[int, ...]) -> np.ndarray:
            matrix = np.zeros(shape)
            if role.sources:
                fan_out = role.units * (role.span if role.layer in kernels else 1)
                matrix[:, int(network.bias) :] = (
                    VARIANCES[self.kind](role.sources * role.span, fan_out) ** 0.5
                )
            return matrix

        shapes = [matrix.shape for matrix in objective.template]
        return objective.flatten(list(map(deviations, network.roles(objective.outputs), shapes)))


@dataclass(frozen=True, eq=False)
class FixedInit:
    """Initial weights that are known beforehand, with a row for each initialization."""

    weights: InitialWeights

    def __call__(self, ids: range) -> InitialWeights:
        return self.weights[ids.start : ids.stop]


def two_random_directions(objective: Objective, seed: int) -> InitialWeights:
    """Returns standard normal draws for the trained weights, and zeros for any running statistics."""
    draws = ndtri(streams.uniforms(seed, streams.INITS, range(1, 3), objective.size)).astype(np.float32)
    return draws if objective.trainable is None else draws * objective.trainable


def from_model(objective: Objective, seed: int, count: int) -> FixedInit:
    """Draws initializations with the model's own `init`, one by one so that none depends on `count`."""

    @jax.jit
    def draw(key_data: KeyData) -> FlatWeights:
        return objective.flatten(objective.model.init(as_key(key_data), objective.inputs, objective.outputs))

    with arithmetic("float32"):
        return FixedInit(
            np.stack([draw(key_data) for key_data in streams.key_data(seed, streams.KEYS, np.arange(count))])
        )


def like_weights(objective: Objective, seed: int, count: int) -> FixedInit:
    """Draws initializations for a module that was built already, and whose initializers are thus unknown.

    Initialization 0 is the module's own weights. In the others, each trained array is drawn from a normal
    distribution with that array's root mean square. An array whose mean is far from 0 keeps its mean and its
    standard deviation. A constant array, such as zero biases, and the running statistics stay as they are.
    """
    own = from_model(objective, seed, 1).weights[0]
    weights = objective.unflatten(own.astype(np.float64))

    def moments(array: np.ndarray) -> tuple[float, float]:
        if not array.size or array.min() == array.max():
            return array.max(initial=-np.inf), 0.0
        off_centre = array.size >= 8 and abs(array.mean()) * array.size**0.5 > 6 * array.std()
        return (array.mean(), array.std()) if off_centre else (0.0, np.sqrt(np.mean(array**2)))

    def flat(moment: int, rest: Any) -> np.ndarray:
        params = jax.tree.map(lambda array: np.full(array.shape, moments(array)[moment]), trained(weights))
        return objective.flatten(with_trained(rest, params))

    mean, deviation = flat(0, weights), flat(1, jax.tree.map(np.zeros_like, weights))
    draws = ndtri(streams.uniforms(seed, streams.INITS, range(count), objective.size))
    return FixedInit(np.vstack([own, (mean + deviation * draws[1:]).astype(np.float32)]))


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
