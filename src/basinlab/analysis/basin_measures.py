"""Numbers for a map of basins: any array of labels, in any number of dimensions.

Every distinct label is a basin, −1 and NaN too. Boxes do not overlap and start at index 0. Those that the
far edges cut short are left out.
"""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from basinlab.analysis.intervals import student
from basinlab.errors import InputError


class BasinEntropy(NamedTuple):
    Sb: float  # the mean over all boxes
    Sbb: float  # the mean over mixed boxes, or 0 with none
    boxes: int
    mixed: int


class UncertaintyExponent(NamedTuple):
    alpha: float
    low: float
    high: float


def basin_areas(labels: ArrayLike) -> pd.DataFrame:
    """Each label's `count` of pixels and `share` of the map, largest first. A grid has no sampling error."""
    counts = pd.Series(_grid(labels).ravel()).value_counts(dropna=False)
    return pd.DataFrame({"label": counts.index, "count": counts.array, "share": counts.array / counts.sum()})


def basin_entropy(labels: ArrayLike, box: int) -> BasinEntropy:
    """The mean of −Σ p ln p over boxes of side `box`, p being each label's share of a box (Daza et al. 2016).

    Sbb > ln 2 is enough to call the boundary fractal, but two basins can never pass it. Both numbers depend
    on the box and the resolution, so compare only maps that agree in those.
    """
    boxes = whole_boxes(_codes(labels), box)
    mixed = np.sort(boxes[_is_mixed(boxes)], axis=1)
    opens = np.ones(mixed.shape, bool)
    opens[:, 1:] = mixed[:, 1:] != mixed[:, :-1]
    runs = np.bincount(np.diff(np.flatnonzero(opens), append=opens.size))[1:]  # how many of each length
    p = np.arange(1, runs.size + 1) / boxes.shape[1]
    total = float(runs @ (p * np.log(1 / p)))
    return BasinEntropy(total / len(boxes), total / max(len(mixed), 1), len(boxes), len(mixed))


def uncertainty_exponent(labels: ArrayLike, boxes: Iterable[int]) -> UncertaintyExponent:
    """The slope α of log(share of mixed boxes) on log(side), by unweighted least squares.

    The boundary has dimension (that of the map) − α: α is 1 for a smooth one, and 0 for noise. Small boxes
    bias α upward, as a side of ε pixels spans only ε − 1. The bounds are the fit's 95% interval, which shows
    the scatter about a power law, and neither that bias nor the effect of the edge strips left out.

    Sides with no mixed box are not fitted. With fewer than two left, as for one basin, there is no slope and
    all is NaN. With two, the bounds are.
    """
    codes = _codes(labels)
    sides = sorted(set(boxes)) if isinstance(boxes, Iterable) else []
    if len(sides) < 2:
        raise InputError(f"boxes must list at least two different sides, not {boxes!r}.")
    shares = np.array([_is_mixed(whole_boxes(codes, side, smallest=2)).mean() for side in sides])
    return fit_exponent(sides, shares)


def fit_exponent(sides: Sequence[int], shares: NDArray) -> UncertaintyExponent:
    """`uncertainty_exponent`, from the share of the boxes of each side that are mixed."""
    x, y = np.log(sides)[shares > 0], np.log(shares[shares > 0])
    if x.size < 2:
        return UncertaintyExponent(math.nan, math.nan, math.nan)
    x, y = x - x.mean(), y - y.mean()
    alpha, df = float(x @ y / (x @ x)), x.size - 2
    margin = student(df) * math.sqrt(((y - alpha * x) ** 2).sum() / df / (x @ x)) if df else math.nan
    return UncertaintyExponent(alpha, alpha - margin, alpha + margin)


def _grid(labels: ArrayLike) -> NDArray:
    grid = np.asarray(labels)
    if not grid.ndim or not grid.size:
        raise InputError(f"labels must be an array with at least one pixel, not of shape {grid.shape}.")
    return grid


def _codes(labels: ArrayLike) -> NDArray:
    grid = _grid(labels)
    if grid.dtype.kind in "iub":
        return grid
    return pd.factorize(grid.ravel())[0].reshape(grid.shape)


def whole_boxes(codes: NDArray, side: int, smallest: int = 1) -> NDArray:
    """A row of pixels for each whole box."""
    if not isinstance(side, Integral) or not smallest <= side <= min(codes.shape):
        raise InputError(
            f"A box's side must be a whole number from {smallest} to {min(codes.shape)}, "
            f"for a map of shape {codes.shape}, not {side!r}."
        )
    side = int(side)
    windows = np.lib.stride_tricks.sliding_window_view(codes, (side,) * codes.ndim)
    return windows[(slice(None, None, side),) * codes.ndim].reshape(-1, side**codes.ndim)


def _is_mixed(boxes: NDArray) -> NDArray[np.bool_]:
    return (boxes != boxes[:, :1]).any(1)
