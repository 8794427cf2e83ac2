"""How far apart two members ended. These need no census, so they serve nets of any size."""

from dataclasses import replace

import numpy as np

from basinlab.analysis.census import Symmetry, align, barrier
from basinlab.data import Dataset
from basinlab.engine.landscape import Landscape
from basinlab.engine.outputs import outputs

POINTS = 11  # along the line, and again about its peak


class PairMeter:
    """Measures two sets of flat weights.

    `distance` is ‖a − b‖. `barrier` is that of `census.barrier`, on at most `rows` training rows drawn at
    random. Both take the weights as they are, unless `aligned`; two nets that differ only in how their units
    are numbered are then far apart. `disagreement` is measured on the validation rows, or else the test rows:
    the share that the two put in different classes or, for numbers, the root mean square of the difference
    between their outputs, in the user's units.
    """

    def __init__(self, landscape: Landscape, data: Dataset, rows: int, aligned: bool) -> None:
        kept = np.sort(np.random.default_rng(0).permutation(len(data.inputs))[:rows])
        self._landscape = replace(landscape, inputs=data.inputs[kept], targets=data.targets[kept])
        self._symmetry = Symmetry.of(landscape) if aligned else None
        self._data, self._held_out = data, data.validation or data.test
        self.most = {"distance": np.inf, "barrier": np.inf}  # each measure's largest possible value
        if self._held_out is not None:
            self.most["disagreement"] = np.inf if data.classes is None else 1.0

    def __call__(self, pair: np.ndarray) -> list[float]:
        a, b = pair.astype(np.float64)
        b = b if self._symmetry is None else align(self._symmetry, a, b)
        line = barrier(self._landscape, a, b, aligned=False, points=POINTS)
        if self._held_out is None:
            return [line.distance, line.height]
        return [line.distance, line.height, self._disagreement(pair, self._held_out.inputs)]

    def _disagreement(self, pair: np.ndarray, inputs: np.ndarray) -> float:
        objective = self._landscape.objective
        found = outputs(objective, pair, inputs)
        if self._data.classes is None:
            return float(np.sqrt(np.mean(np.diff(self._data.decode(found), axis=0) ** 2)))
        threshold = 0.5 if objective.output == "logistic" else 0.0
        labels = found.argmax(2) if objective.outputs > 1 else found[..., 0] > threshold
        return float(np.mean(labels[0] != labels[1]))
