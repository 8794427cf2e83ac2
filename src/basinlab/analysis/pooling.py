"""Merges cells that differ in one setting, such as `data.seed`, with intervals that include its effect."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from basinlab.analysis.intervals import (
    UNDEFINED,
    Design,
    Interval,
    clip_interval,
    student_quantile,
    wilson,
)
from basinlab.analysis.summary import summarise
from basinlab.data.tasks import TASKS

DATA_SEED, SEED = "data.seed", "seed"
_STATUS_SHARES = ("converged", "diverged")


class Overlap(NamedTuple):
    """How random splits draw one set, such as the test set, from the same examples.

    Attributes:
        size: The number of examples in the set.
        available: The number that it is drawn from. It is infinite if each split generates new examples, and
            equals `size` if every split has the same set.
    """

    size: int
    available: float

    @property
    def ratio(self) -> float:
        """Nadeau and Bengio's term n₂/n₁, or 0 for a fixed set, on which the interval is then conditional."""
        return self.size / (self.available - self.size) if self.size < self.available else 0.0

    def distinct(self, splits: int) -> float:
        """Returns the expected number of different examples in the sets of this many splits."""
        if math.isinf(self.available):
            return self.size * splits
        return self.available * (1 - (1 - self.size / self.available) ** splits)


def split_overlaps(config: Mapping[str, Any], report: Mapping[str, Any]) -> dict[str, Overlap]:
    """Returns the overlap of each of a cell's sets, by name, from its config and its data's report."""
    sizes = report["splits"]
    fixed = {name for name in sizes if name != "train" and not config[f"data.{name}_fraction"]}
    available = report["rows_kept"] - sum(sizes[name] for name in fixed)
    if (task := TASKS.get(config["data.name"])) and "size" in task.needs:
        available = math.inf
    elif config["data.lags"]:  # a series is split by time, whatever the seed
        fixed = set(sizes)
    return {name: Overlap(size, size if name in fixed else available) for name, size in sizes.items()}


def between_margin(values: Sequence[float] | np.ndarray, ratio: float = 0.0) -> float:
    """Returns half the width of the corrected resampled t interval for the mean of `values`.

    For J values with sample variance s², it is t(J − 1) × √((1/J + ratio) × s²) (Nadeau and Bengio 2003). It
    assumes that two splits' results are correlated only as far as their test sets overlap, so it is too
    narrow for a learner whose result depends mainly on a few training examples that most splits share.

    Args:
        values: The result of each split.
        ratio: The number of examples in the measured set over the number outside it. With 0 the values count
            as independent, and this is Student's interval.

    Returns:
        The margin, which is NaN for fewer than two values.

    Example:
        >>> round(between_margin([1, 2, 3, 4, 5]), 3), round(between_margin([1, 2, 3, 4, 5], 0.2), 3)
        (1.963, 2.776)
    """
    if (count := len(values)) < 2:
        return math.nan
    return student_quantile(count - 1) * float(np.std(values, ddof=1)) * math.sqrt(1 / count + ratio)


@dataclass(frozen=True)
class CellPool:
    """Cells that are merged into one result.

    Attributes:
        cells: Their numbers.
        levels: For each key that they are merged over, each cell's value of it, as text.
        designs: How each cell's members were drawn.
        overlaps: The `split_overlaps` of the first cell.
    """

    cells: list[int]
    levels: dict[str, list[str]]
    designs: list[Design]
    overlaps: dict[str, Overlap]

    def _random_keys(self) -> list[str]:
        """The keys whose effect is not already in the cells' own intervals, nor in another key's."""
        keys: list[str] = []
        for key in sorted(self.levels, key=lambda key: (key != DATA_SEED, key == SEED)):
            settings = [*zip(*(self.levels[each] for each in (key, *keys)), strict=True)]
            in_step = len(set(settings)) == len({setting[1:] for setting in settings})
            in_own = key == SEED and all(map(_samples_every_stream, self.designs))
            if not (keys and (in_step or in_own)):
                keys.append(key)
        return keys

    def _between(self, name: str, values: np.ndarray) -> float:
        """The margin that the differences between the cells add, over all the keys."""
        margins = []
        for key in self._random_keys():
            means = pd.Series(values).groupby(np.array(self.levels[key])).mean().dropna()
            margins.append(between_margin(means.to_numpy(), self._overlap(name).ratio * (key == DATA_SEED)))
        return math.hypot(*margins)

    def _overlap(self, name: str) -> Overlap:
        return self.overlaps.get(name.partition("_")[0], self.overlaps["train"])

    def interval(self, name: str, intervals: Sequence[Interval], cautious: bool = False) -> Interval:
        """Estimates the mean of a result over the cells, with a 95% interval that includes their differences.

        On each side, the margin between the cells (`between_margin`) and the mean of their own margins are
        added in quadrature. The cells share their initializations, so their own error does not average out.

        Args:
            name: The result's name, such as "test_accuracy", which tells its set and its range.
            intervals: Each cell's estimate and interval. A cell without an estimate is left out.
            cautious: Whether the cells' intervals may also span what is unknown, such as unsettled members.
                The two margins are then simply added.

        Returns:
            The estimate and its interval. If each cell has a single member, it is conditional on that one.
        """
        values, lows, highs = np.array(intervals, dtype=float).T
        if not (known := ~np.isnan(values)).any():
            return UNDEFINED
        if not np.isfinite(values[known]).all():
            return Interval(sum(values[known].tolist()), math.nan, math.nan)
        value, between = float(values[known].mean()), self._between(name, values)
        own = np.array([values - lows, highs - values])[:, known]
        # A cell has no interval if only one of its members has a value. Its error is then in `between`.
        measured = own[:, ~np.isnan(own).any(0)]
        margins = measured.mean(1) if measured.size else np.zeros(2)
        below, above = margins + between if cautious else np.hypot(margins, between)
        low, high = value - below, value + above
        overlap = self._overlap(name)
        if name.endswith("accuracy") and DATA_SEED in self.levels and overlap.size < overlap.available:
            # A few splits can agree by chance, or all be perfect. Their examples still limit what is known.
            floor = wilson(value, overlap.distinct(len(set(self.levels[DATA_SEED]))))
            low, high = np.minimum(low, floor.low), np.maximum(high, floor.high)
        least = -math.inf if (np.fmin(values, lows) < 0).any() else 0.0
        is_share = name.endswith(("accuracy", "share", "flip_rate", *_STATUS_SHARES))
        most = 1.0 if is_share and not (np.fmax(values, highs) > 1).any() else math.inf
        return clip_interval(Interval(value, float(low), float(high)), least, most)

    def summary(self, summaries: Sequence[Mapping[str, float]], members: pd.DataFrame) -> dict[str, float]:
        """Merges the cells' summaries.

        Counts, medians and selection scores are those of all the members together. A measurement's result is
        kept only if it has an interval: a count of minima, for one, belongs to a single landscape.

        Args:
            summaries: Each cell's summary metrics.
            members: The members of all the cells.
        """
        metrics = [name for name in members if all(f"{name}_mean" in each for each in summaries)]
        merged = summarise(members, Design(len(members)), metrics)
        trained = {*metrics, *_STATUS_SHARES}
        only_seed = list(self.levels) == [SEED]
        independent = only_seed and all(d.orders is None and d.random_inits for d in self.designs)
        for stem, column in estimate_columns(summaries).items():
            names = (column, f"{stem}_low", f"{stem}_high")
            intervals = [Interval(*(each.get(name, math.nan) for name in names)) for each in summaries]
            if stem in trained and independent:
                continue  # the cells are one large population, which `summarise` has described
            if stem in metrics and only_seed:  # the cells are independent replicates, each with its own error
                intervals = [Interval(each.value, each.value, each.value) for each in intervals]
            pooled = self.interval(stem, intervals, cautious=stem not in trained)
            merged |= dict(zip(names, pooled, strict=True))
        return merged


def _samples_every_stream(design: Design) -> bool:
    """Whether a cell's own interval includes all that `seed` changes: it holds no single draw fixed."""
    return design.random_inits and design.inits > 1 and design.orders != 1


def estimate_columns(summaries: Sequence[Mapping[str, float]]) -> dict[str, str]:
    """Finds the results that have an interval in every cell, and gives each one's column by its stem."""
    names = [name for name in summaries[0] if all(name in each for each in summaries)]
    stems = [name.removesuffix("_low") for name in names if name.endswith("_low")]
    columns = {stem: [n for n in (f"{stem}_mean", f"{stem}_share", stem) if n in names] for stem in stems}
    return {stem: found[0] for stem, found in columns.items() if found}
