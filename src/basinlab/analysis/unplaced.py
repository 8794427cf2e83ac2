"""Intervals that allow for unsettled members, whose minimum a census could not determine.

An unsettled member may belong to any minimum, or to one that no other member reached. So a result is computed
twice, once as if those members all counted against it and once as if they all counted for it, and its
interval spans both (the worst-case bounds of Manski 1989). A diverged member widens no interval, because it
is known to be in no minimum.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from basinlab.analysis.intervals import UNDEFINED, Design, Floats, Interval, Mask, share_interval

UNSETTLED, DIVERGED = -1, -2  # these labels mean the same in every labelling of members


def census_labels(members: pd.DataFrame | Mapping[str, np.ndarray]) -> NDArray[np.int64]:
    """Labels the members so that unsettled and diverged ones differ. Both have a `minimum` of −1.

    Args:
        members: The columns `verdict` and `minimum` of a census.

    Returns:
        Each member's minimum, UNSETTLED or DIVERGED. A member outside the census's random sample has no
        verdict and is labelled DIVERGED too, because leaving it out biases nothing.

    Example:
        >>> members = {"minimum": [3, -1, -1], "verdict": ["minimum", "unsettled", "diverged"]}
        >>> census_labels(members).tolist()
        [3, -1, -2]
    """
    minimum = np.asarray(members["minimum"], np.int64)
    unsettled = pd.Series(np.asarray(members["verdict"], object)).isin(["unsettled"]).to_numpy()
    return np.where(minimum >= 0, minimum, np.where(unsettled, UNSETTLED, DIVERGED))


def no_minimum_known(labels: NDArray) -> bool:
    """Returns whether some members are unsettled and none has a minimum, so that nothing is known."""
    return bool((labels == UNSETTLED).any() and not (labels >= 0).any())


def spanning(value: float, *cases: Interval) -> Interval:
    """Returns `value` with an interval that covers all the `cases`. All is NaN if `value` is NaN."""
    if math.isnan(value):
        return UNDEFINED
    return Interval(value, float(np.min([c.low for c in cases])), float(np.max([c.high for c in cases])))


class Membership(NamedTuple):
    """Which members belong to a set, as far as the census could tell.

    Attributes:
        seen: The members that the point estimate counts.
        surely: The members that are in the set wherever the unsettled members end.
        possibly: The members that are in the set for some way in which the unsettled members could end.
        blank: Whether nothing is known, so that no estimate is given.
    """

    seen: Mask
    surely: Mask
    possibly: Mask
    blank: bool = False

    @classmethod
    def of(cls, seen: ArrayLike, labels: NDArray) -> Self:
        """Returns the set that holds the members `seen`, and possibly those UNSETTLED in `labels`."""
        mask = np.asarray(seen, bool)
        return cls(mask, mask, mask | (labels == UNSETTLED), no_minimum_known(labels))

    @property
    def exact(self) -> bool:
        """Whether the unsettled members cannot change the set."""
        return np.array_equal(self.surely, self.possibly)

    def share(self, design: Design) -> Interval:
        """Estimates the set's share of all members, with bounds that cover `surely` and `possibly`."""
        if self.blank:
            return UNDEFINED
        if self.exact:
            return share_interval(self.seen, design)
        cases = (share_interval(mask, design) for mask in (self.surely, self.possibly))
        return spanning(np.count_nonzero(self.seen) / self.seen.size, *cases)


def slope_range(x: Floats, fewest: Floats, most: Floats) -> tuple[float, float]:
    """Returns the lowest and the highest possible least-squares slope of log(share) against `x`.

    Args:
        x: Two or more distinct positions.
        fewest: The lowest that each share can be. It must be above 0.
        most: The highest that each share can be.
    """
    weights = (x - x.mean()) / np.square(x - x.mean()).sum()
    terms = weights * np.log([fewest, most])
    return float(terms.min(0).sum()), float(terms.max(0).sum())


# The columns of a cell's summary that depend on where its unsettled members would end.
_PLACED_COLUMNS = (
    "best_share",
    "unseen_share",
    "order_flip_rate",
    "init_flip_rate",
    "basin",
    "boundary_entropy",
    "uncertainty_exponent",
    "certainty",
)


def cautious_score(summary: Mapping[str, float], name: str, higher_is_better: bool) -> float:
    """A cell's result as a search should score it, so that leaving members unsettled is never rewarded.

    Args:
        summary: The cell's results, by their columns in `sweep.cells`.
        name: The column to be optimized.
        higher_is_better: Whether the search maximizes it.

    Returns:
        The result itself, unless unsettled members could change it. Then it is the unfavourable end of its
        interval, or NaN if it has none. `best_share` and the counts of what was found already count no
        unsettled member, so they stand where they are maximized.
    """
    counted = name.endswith(("_found", "basins"))
    depends = counted or name.removeprefix("copy_").startswith(_PLACED_COLUMNS)
    # A lower bound of 0 means that an unsettled member is already below the best loss, or that none is at it.
    floor = counted or (name == "best_share" and summary["best_share_low"] > 0)
    if not (depends and summary.get("verdict_unsettled")) or (floor and higher_is_better):
        return summary[name]
    stem = name.removesuffix("_low").removesuffix("_high")
    return summary.get(f"{stem}_{'low' if higher_is_better else 'high'}", math.nan)
