"""Measures pairs of members: their distance, the barriers on the line between them, their disagreement."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from basinlab.analysis.chords import barrier_height, refined_peaks
from basinlab.analysis.connectivity.aligning import Aligner, Alignment
from basinlab.analysis.connectivity.corrections import BatchStatistics, Repair, calibration_batch
from basinlab.analysis.connectivity.lines import POINTS, Alphas, Flat, LineEvaluator, LineValues
from basinlab.analysis.connectivity.tolerance import deciding_measure, deciding_split
from basinlab.analysis.parallel import Progress, RowFunction, map_rows, stop_if_abandoned
from basinlab.data import Dataset, Split
from basinlab.engine.landscape import Landscape

ALPHAS = np.linspace(0, 1, POINTS)
PART_WORK = 2**33  # multiply-adds in one worker's part: a few tenths of a second
PART_PAIRS = 64  # in a part of a small network, whose pairs take about a millisecond each


def _sampled(split: Split, count: int | None) -> Split:
    """Returns at most `count` of the examples, drawn at random but the same each time."""
    if count is None or count >= len(split.inputs):
        return split
    kept = np.sort(np.random.default_rng(0).permutation(len(split.inputs))[:count])
    return Split(
        split.inputs[kept], split.targets[kept], None if split.labels is None else split.labels[kept]
    )


class Lines:
    """The straight lines between the networks of one cell.

    Args:
        landscape: The loss that the networks were trained on.
        data: The training set and the held-out sets.
        dtype: The precision to compute in.
        align: How the second network of a pair is matched to the first.
        repair: Whether to apply REPAIR at the points between them.
        examples: The most examples of each set to use, drawn at random. By default all are used.
    """

    def __init__(
        self,
        landscape: Landscape,
        data: Dataset,
        dtype: str,
        align: Alignment = False,
        repair: bool = False,
        examples: int | None = None,
    ) -> None:
        objective, self._arguments = landscape.objective, (landscape, data, dtype, align, repair, examples)
        self.landscape, self.data, self.dtype = landscape, data, dtype
        self.splits = {name: _sampled(split, examples) for name, split in data.splits.items()}
        self.aligned = Aligner(landscape, align)
        self.evaluate = LineEvaluator(objective, self.splits, dtype)
        correction = Repair if repair else None if objective.trainable is None else BatchStatistics
        self._correction = correction and correction(
            objective, calibration_batch(objective, data.inputs, dtype)
        )

    def __reduce__(self) -> tuple[type, tuple]:
        """A worker builds its own, since compiled programs cannot be sent."""
        return Lines, self._arguments

    def between(self, a: Flat, b: Flat) -> Callable[[Alphas, str], LineValues]:
        """Returns the function that evaluates points of the line from `a` to `b` on a set, by its name."""
        if self._correction is None:
            return lambda alphas, split: self.evaluate(a, b, alphas, split)
        point = cache(self._correction(a, b))

        def evaluate(alphas: Alphas, split: str) -> LineValues:
            each = [self.evaluate(w, w, np.zeros(1), split) for w in map(point, alphas.tolist())]
            return LineValues(*map(np.concatenate, zip(*each, strict=True)))

        return evaluate

    def penalty(self, a: Flat, b: Flat) -> Callable[[Alphas], np.ndarray]:
        """Returns the function that gives the weight decay's penalty along the line, before any REPAIR."""
        trainable = self.landscape.objective.trainable
        ends = np.array([a, b], float)[:, slice(None) if trainable is None else trainable]
        (aa, ab), (_, bb) = float(np.asarray(self.landscape.l2)) / 2 * (ends @ ends.T)
        return lambda alphas: (1 - alphas) ** 2 * aa + 2 * alphas * (1 - alphas) * ab + alphas**2 * bb

    def errors(self, values: LineValues, split: str) -> np.ndarray:
        """Returns the classification error at each point."""
        return (values.predictions != self.splits[split].labels).mean(1)

    def in_units(self, outputs: np.ndarray) -> np.ndarray:
        """Converts differences of outputs (..., outputs, examples) to the targets' original units."""
        return outputs * self.data.target_scale[:, None]

    def table(self, a: Flat, b: Flat, points: int = POINTS) -> pd.DataFrame:
        """Returns the metrics of training at evenly spaced points, after matching `b` to `a`."""
        b, alphas = self.aligned(a, b), np.linspace(0, 1, points)
        line, columns = self.between(a, b), {"alpha": alphas}
        for name, split in self.splits.items():
            values, prefix = line(alphas, name), "" if name == "train" else f"{name}_"
            if name == "train":
                columns["loss"] = values.losses + self.penalty(a, b)(alphas)
            columns[f"{prefix or 'data_'}loss"] = values.losses
            if split.labels is not None:
                columns[f"{prefix}accuracy"] = 1 - self.errors(values, name)
            elif self.data.report["task"] == "regression":
                residuals = self.in_units(values.predictions - split.targets.T)
                columns[f"{prefix}rmse"] = np.sqrt(np.square(residuals).mean((1, 2)))
        return pd.DataFrame(columns)


class MeasuredPair(NamedTuple):
    """What was found for one pair of members.

    Attributes:
        measures: The value of each of `PairMeasures.most`.
        line: The metrics at the points of the line, by name.
    """

    measures: dict[str, float]
    line: dict[str, np.ndarray]


class PairMeasures:
    """Measures pairs of members. The held-out set is the validation set, or else the test set.

    | Measure | Meaning |
    |---|---|
    | `distance` | ‖a − b‖ over the trained weights |
    | `barrier` | the barrier in the training loss, with its penalty; its peak is sampled again, more finely |
    | `held_out_barrier` | the barrier in the held-out loss |
    | `error_barrier` | the barrier in the classification error: on held-out data if there is any |
    | `train_error_barrier` | the same on the training set, where that is not the `error_barrier` already |
    | `disagreement` | the share of held-out examples that the two classify differently, or the root mean
    square difference between their outputs, in the targets' original units |

    Args:
        lines: The lines between the cell's networks.
        weights: The flat weights of the members.
        workers: The number of threads to use. No result depends on it.
    """

    def __init__(self, lines: Lines, weights: np.ndarray, workers: int = 1) -> None:
        self.lines, self.weights, self._workers = lines, weights, workers
        self.split = deciding_split(lines.data)
        self.classify = lines.data.classes is not None

    @cached_property
    def most(self) -> dict[str, float]:
        """The measures that this cell has, each with its largest possible value."""
        held_out = self.split != "train"
        return (
            {"distance": np.inf, "barrier": np.inf}
            | ({"held_out_barrier": np.inf} if held_out else {})
            | ({"error_barrier": 1.0} if self.classify else {})
            | ({"train_error_barrier": 1.0} if self.classify and held_out else {})
            | ({"disagreement": 1.0 if self.classify else np.inf} if held_out else {})
        )

    def measure_all(
        self, first: np.ndarray, second: np.ndarray, progress: Progress | None = None
    ) -> list[MeasuredPair]:
        """Calls `measure` for each pair, on the workers."""
        if not len(first):
            return []
        values, line_names, lines = self._map(_measure_part, first, second, progress)
        return [
            MeasuredPair(dict(zip(self.most, row, strict=True)), dict(zip(names, line, strict=True)))
            for row, names, line in zip(values.tolist(), line_names.tolist(), lines, strict=True)
        ]

    def deciding_barriers(
        self, first: np.ndarray, second: np.ndarray, progress: Progress | None = None
    ) -> np.ndarray:
        """Calls `deciding_barrier` for each pair, on the workers."""
        return self._map(_decide_part, first, second, progress)[0]

    def _map(
        self, function: RowFunction, first: np.ndarray, second: np.ndarray, progress: Progress | None
    ) -> list[np.ndarray]:
        work = POINTS * self.lines.landscape.objective.cost * len(self.lines.splits["train"].inputs)
        most = min(PART_WORK // work, PART_PAIRS)
        return map_rows(function, self, first, second, most=most, workers=self._workers, progress=progress)

    def _ends(self, first: int, second: int) -> tuple[Flat, Flat]:
        """The lower-numbered member comes first, so that a pair has one barrier however it is named."""
        stop_if_abandoned()
        a, b = self.weights[sorted((first, second))]
        return a, self.lines.aligned(a, b)

    def measure(self, first: int, second: int) -> MeasuredPair:
        """Returns every measure of a pair of members."""
        lines, (a, b) = self.lines, self._ends(first, second)
        line, penalty = lines.between(a, b), lines.penalty(a, b)
        values = {split: line(ALPHAS, split) for split in dict.fromkeys(("train", self.split))}
        loss = values["train"].losses + penalty(ALPHAS)

        def finer(near: Alphas) -> np.ndarray:
            """Evaluates only the points that are not among ALPHAS."""
            losses, new = np.interp(near, ALPHAS, loss), ~np.isclose(near[:, None], ALPHAS).any(1)
            losses[new] = line(near[new], "train").losses + penalty(near[new])
            return losses

        peak, _ = refined_peaks(loss, finer)
        trainable = lines.landscape.objective.trainable
        difference = (b.astype(float) - a)[slice(None) if trainable is None else trainable]
        found = {"distance": float(np.linalg.norm(difference)), "barrier": max(float(peak), 0.0)}
        profiles = {"alpha": ALPHAS, "loss": loss}
        if self.split != "train":
            profiles["held_out_loss"] = values[self.split].losses
            found["held_out_barrier"] = barrier_height(profiles["held_out_loss"])
            found["disagreement"] = self._disagreement(values[self.split].predictions[[0, -1]])
        for name, split in (("error", self.split), ("train_error", "train")):
            if f"{name}_barrier" in self.most:
                profiles[name] = lines.errors(values[split], split)
                found[f"{name}_barrier"] = barrier_height(profiles[name])
        return MeasuredPair({name: found[name] for name in self.most}, profiles)

    def deciding_barrier(self, first: int, second: int) -> float:
        """Returns the one measure that says whether two members are connected, at a lower cost than all."""
        if deciding_measure(self.lines.data) == "barrier":
            return self.measure(first, second).measures["barrier"]
        values = self.lines.between(*self._ends(first, second))(ALPHAS, self.split)
        return barrier_height(self.lines.errors(values, self.split) if self.classify else values.losses)

    def disagreement_among(self, members: np.ndarray) -> float:
        """Returns the disagreement between two of these members, averaged over all their pairs.

        For regression the average is a root mean square. It is NaN for a single member.
        """
        if len(members) < 2:
            return np.nan
        found = [self.lines.evaluate(w, w, np.zeros(1), self.split) for w in self.weights[members]]
        return self._disagreement(np.concatenate([each.predictions for each in found]))

    def _disagreement(self, predictions: np.ndarray) -> float:
        if not self.classify:
            return float(np.sqrt(2 * self.lines.in_units(predictions).var(0, ddof=1).mean()))
        count, examples = predictions.shape
        votes = np.bincount(((predictions + 1) * examples + np.arange(examples)).ravel())
        return 1 - float(votes @ (votes - 1)) / (examples * count * (count - 1))


def _measure_part(meter: PairMeasures, first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    rows = [
        (list(measures.values()), list(line), list(line.values()))
        for measures, line in map(meter.measure, first, second)
    ]
    return [np.array(column) for column in zip(*rows, strict=True)]


def _decide_part(meter: PairMeasures, first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    return [np.array(list(map(meter.deciding_barrier, first, second)), float)]
