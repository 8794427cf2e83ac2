"""Measures how far apart two members ended. No census is needed, so networks of any size can be measured."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from basinlab.analysis.census import Symmetry, align
from basinlab.analysis.census.barriers import barriers_between
from basinlab.analysis.census.field import Field
from basinlab.analysis.classes import class_scores, logit_objective
from basinlab.data import Dataset
from basinlab.engine.evaluation import outputs
from basinlab.engine.landscape import Landscape

POINTS = 11  # the loss is evaluated at this many points along the line, and again around its peak


class PairMeasures:
    """Measures the distance, the loss barrier and the disagreement between pairs of members.

    `distance` is ‖a − b‖ for the flat weights a and b. `barrier` is that of `census.barrier`. `disagreement`
    is measured on the validation set, or else on the test set. For classification it is the share of examples
    that the two members assign to different classes. For regression it is the root mean square difference
    between their outputs, in the targets' original units.

    Args:
        landscape: The loss that the members were trained on.
        data: The training set and the held-out sets.
        max_examples: The barrier is measured on at most this many training examples, drawn at random.
        aligned: Whether to align the two networks before measuring the distance and the barrier. Without
            alignment, two networks that differ only in the numbering of their units are far apart.
    """

    def __init__(self, landscape: Landscape, data: Dataset, max_examples: int, aligned: bool) -> None:
        kept = np.sort(np.random.default_rng(0).permutation(len(data.inputs))[:max_examples])
        self._field = Field.of(replace(landscape, inputs=data.inputs[kept], targets=data.targets[kept]))
        self._symmetry = Symmetry.of(landscape) if aligned else None
        self._data, self._held_out = data, data.validation or data.test
        self.most = {"distance": np.inf, "barrier": np.inf}  # each measure's largest possible value
        if self._held_out is not None:
            self.most["disagreement"] = np.inf if data.classes is None else 1.0

    def __call__(self, weights: np.ndarray, pairs: np.ndarray) -> Iterator[list[float]]:
        """Yields the measures, in the order of `most`, for each pair of member indices in `pairs`."""
        lines = barriers_between(self._field, (self._aligned(weights[pair]) for pair in pairs), POINTS)
        for pair, line in zip(pairs, lines, strict=True):
            held_out = [self._disagreement(weights[pair], self._held_out.inputs)] if self._held_out else []
            yield [line.distance, line.height, *held_out]

    def _aligned(self, pair: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b = pair.astype(np.float64)
        return a, b if self._symmetry is None else align(self._symmetry, a, b)

    def _disagreement(self, pair: np.ndarray, inputs: np.ndarray) -> float:
        objective = self._field.landscape.objective
        if self._data.classes is None:
            a, b = self._data.decode(outputs(objective, pair, inputs))
            return float(np.sqrt(np.mean((b - a) ** 2)))
        a, b = class_scores(outputs(logit_objective(objective), pair, inputs)).argmax(2)
        return float(np.mean(a != b))
