"""A landscape's symmetries, as plain arrays that can be saved and used without the model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from itertools import pairwise, product
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from basinlab.analysis.census.scales import standard_units
from basinlab.analysis.census.shapes import WeightVector
from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.models import Network
from basinlab.engine.shapes import WeightMatrix
from basinlab.errors import InputError


def declared_units(objective: Objective) -> Int[np.ndarray, "units unit_weights"] | None:
    """Returns the flat indices of each unit's weights, or None if the model has no method `units`."""
    if not callable(getattr(objective.model, "units", None)):
        return None
    units = np.asarray(objective.model.units(objective.unflatten(np.arange(objective.size))))  # type: ignore[attr-defined]
    if units.ndim != 2 or len(np.intersect1d(units, np.arange(objective.size))) != units.size:
        raise InputError(
            "model.units(weights) must arrange weights, each at most once and unchanged, "
            "into a matrix with a row for each unit"
        )
    return units.astype(int)


@dataclass(frozen=True, eq=False)
class Symmetry:
    """The maps of the weights that leave the loss, penalty included, unchanged.

    - Reordering hidden units: every network, and the units that a user's model declares.
    - (w, v) → (−w, −v): tanh and linear units.
    - The same, adding v to the next biases: logistic units, with biases and no penalty.
    - (w, v) → (cw, v/c), c > 0: ReLU and linear units, with no penalty.
    - Mixing a layer's linear units: by any invertible map, or by a rotation under a penalty.
    - Adding one row to all rows of the last layer: softmax, with no penalty.

    A user's model declares interchangeable units with a method `units(weights)`, which arranges weights
    into a matrix with a row for each unit. `Symmetry.of(landscape)` finds a landscape's symmetries.

    Attributes:
        sizes: The widths of a `Network`'s layers, from inputs to outputs. Empty for a user's model.
        bias: Whether the units have biases.
        activation: The hidden units' activation function, or "" if there are none.
        softmax: Whether the outputs are a softmax.
        penalised: Whether the loss has weight decay.
        first: How the first layer changes when the data are standardised, from `standard_units`.
        last: How the last layer changes, likewise.
        units: The flat indices of the weights of each unit that a user's model declares.
    """

    sizes: Int[np.ndarray, " layers"] = field(default_factory=lambda: np.zeros(0, int))
    bias: bool = False
    activation: str = ""
    softmax: bool = False
    penalised: bool = False
    first: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    last: np.ndarray = field(default_factory=lambda: np.zeros(0))
    units: Int[np.ndarray, "units unit_weights"] = field(default_factory=lambda: np.zeros((0, 0), int))

    @classmethod
    def of(cls, landscape: Landscape) -> Self:
        """Returns the symmetries of a landscape."""
        objective, model = landscape.objective, landscape.objective.model
        penalised = bool(np.asarray(landscape.l2) > 0)
        if isinstance(model, Network):
            sizes = np.array([objective.inputs, *model.hidden, objective.outputs])
            activation = model.activation if model.hidden else ""
            _, first, last = standard_units(landscape)
            return cls(sizes, model.bias, activation, objective.output == "softmax", penalised, first, last)
        if (units := declared_units(objective)) is None:
            return cls(penalised=penalised)
        return cls(penalised=penalised, units=units)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Returns the fields as arrays that `numpy.savez` can store without pickling."""
        return {f"symmetry_{each.name}": np.asarray(getattr(self, each.name)) for each in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Rebuilds the symmetries from the result of `to_arrays`."""
        values: dict[str, Any] = {each.name: arrays[f"symmetry_{each.name}"] for each in fields(cls)}
        return cls(**{name: value if value.ndim else value.item() for name, value in values.items()})

    @property
    def flips(self) -> bool:
        """Whether a hidden unit's signs can be flipped."""
        return self.activation in ("tanh", "linear") or self._offset_flips

    @property
    def rescales(self) -> bool:
        """Whether a hidden unit can be rescaled."""
        return self.activation in ("relu", "linear") and not self.penalised

    @property
    def continuous(self) -> bool:
        """Whether there is any continuous symmetry, which makes the Hessian singular."""
        return self.rescales or self.activation == "linear" or self.shifts

    @property
    def _offset_flips(self) -> bool:
        return self.activation == "logistic" and self.bias and not self.penalised

    @property
    def shifts(self) -> bool:
        """Whether one row can be added to all the rows of the last layer."""
        return self.softmax and not self.penalised

    def layers(self, weights: np.ndarray) -> list[np.ndarray]:
        """Returns views of flat weights as layers, each with the shape (..., outputs, bias + inputs)."""
        shapes = [(m, n + self.bias) for n, m in pairwise(self.sizes)]
        ends = np.cumsum([m * n for m, n in shapes], dtype=int)
        return [
            weights[..., end - m * n : end].reshape(*weights.shape[:-1], m, n)
            for (m, n), end in zip(shapes, ends, strict=True)
        ]

    def standardise(self, weights: WeightMatrix) -> WeightMatrix:
        """Returns the weights that compute the same function on standardised data."""
        weights = np.array(weights, float, order="C")
        if layers := self.layers(weights):
            layers[0] *= np.diag(self.first)
            if self.bias:
                shift = self.first[1:, 0] / np.diag(self.first)[1:]
                layers[0][..., 0] += (layers[0][..., 1:] * shift).sum(-1)
                layers[-1][..., 0] -= self.last[1:]
            layers[-1] /= self.last[0]
        return weights

    def fix_gauge(self, weights: WeightMatrix) -> WeightMatrix:
        """Returns one chosen point from each family that rescalings and softmax shifts relate.

        In it, a rescalable unit's incoming weights have the norm 1, and a softmax layer's rows sum to 0.
        """
        weights = np.array(weights, float, order="C")
        layers = self.layers(weights)
        if self.rescales:
            for layer, after in pairwise(layers):
                norm = np.linalg.norm(layer, axis=-1)
                norm[norm == 0] = 1
                layer /= norm[..., None]
                after[..., int(self.bias) :] *= norm[..., None, :]
        if self.shifts:
            layers[-1] -= layers[-1].mean(-2, keepdims=True)
        return weights

    def centre(self, weights: WeightMatrix, sign: int = 1) -> WeightMatrix:
        """Moves the ½ of σ(z) = ½ + ½ tanh(z/2) into the next biases, so that a flip only changes signs.

        A `sign` of −1 moves it back.
        """
        weights = np.array(weights, float, order="C")
        if self._offset_flips:
            for layer in self.layers(weights)[1:]:
                layer[..., 0] += sign * layer[..., 1:].sum(-1) / 2
        return weights

    def invariant(self, weights: WeightMatrix) -> Float[np.ndarray, "members coordinates"]:
        """Returns coordinates that continuous symmetries leave alone, and the others only permute and negate.

        Those of a linear network are its end-to-end map, which no symmetry changes.
        """
        if self.activation != "linear":
            return self.centre(self.fix_gauge(weights))
        total, *layers = self.layers(self.fix_gauge(weights))
        for layer in layers:
            total = layer[..., int(self.bias) :] @ total
            if self.bias:
                total[..., 0] += layer[..., 0]
        return total.reshape(len(weights), total.shape[-2] * total.shape[-1])

    def tangents(self, point: WeightVector) -> Float[np.ndarray, "generators weights"]:
        """Returns directions that span the continuous symmetries at one point."""
        rows, bias, layers = [], int(self.bias), self.layers(point)

        def mix(depth: int, into: int, source: int) -> np.ndarray:
            """Add a little of unit `source` (−1: the constant) to unit `into`, and undo it a layer later."""
            row = np.zeros(point.shape)
            layer, after = self.layers(row)[depth : depth + 2]
            layer[into] = layers[depth][source] if source >= 0 else np.eye(1, layer.shape[1])
            after[:, bias + source] = -layers[depth + 1][:, bias + into]
            return row

        for depth, width in enumerate(self.sizes[1:-1]):
            if self.activation == "linear" and self.penalised:
                rows += [mix(depth, i, j) - mix(depth, j, i) for i in range(width) for j in range(i)]
            elif self.activation == "linear":
                rows += [mix(depth, i, j) for i, j in product(range(width), range(-bias, width))]
            elif self.rescales:
                rows += [mix(depth, i, i) for i in range(width)]
        if self.shifts:
            for column in range(layers[-1].shape[1]):
                rows.append(np.zeros(point.shape))
                self.layers(rows[-1])[-1][:, column] = 1
        return np.reshape(rows, (len(rows), point.size))
