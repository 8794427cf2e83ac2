"""Areas, entropies and the uncertainty exponent of a basin map.

A map is an array of labels in any number of dimensions, and every distinct label is a basin, including −1 and
NaN. The map is divided into boxes that do not overlap and begin at index 0. Boxes that the far edges cut
short are left out. A box is mixed if it holds more than one label.
"""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from basinlab.analysis.intervals import student_quantile
from basinlab.errors import InputError


class BasinEntropy(NamedTuple):
    """The result of `basin_entropy`.

    Attributes:
        Sb: The basin entropy, which is the mean entropy of all boxes.
        Sbb: The boundary entropy, which is the mean entropy of the mixed boxes, or 0 if there are none.
        boxes: The number of boxes.
        mixed: The number of mixed boxes.
    """

    Sb: float
    Sbb: float
    boxes: int
    mixed: int


class UncertaintyExponent(NamedTuple):
    """The result of `uncertainty_exponent`.

    Attributes:
        alpha: The fitted exponent.
        low: The lower bound of the fit's 95% interval.
        high: Its upper bound.
    """

    alpha: float
    low: float
    high: float


def basin_areas(labels: ArrayLike) -> pd.DataFrame:
    """Measures how much of a map each basin covers.

    Args:
        labels: The basin of each pixel.

    Returns:
        One row per `label`, largest first, with its `count` of pixels and its `share` of the map. There are
        no intervals, because a grid has no sampling error.

    Example:
        >>> basin_areas([["a", "b"], ["b", "b"]])
          label  count  share
        0     b      3   0.75
        1     a      1   0.25
    """
    counts = pd.Series(_checked_map(labels).ravel()).value_counts(dropna=False)
    return pd.DataFrame({"label": counts.index, "count": counts.array, "share": counts.array / counts.sum()})


def basin_entropy(labels: ArrayLike, box: int) -> BasinEntropy:
    """Measures how unpredictable the basin is within a small box (Daza et al. 2016).

    The entropy of a box is −Σ p ln p, where p is each label's share of the box. A boundary entropy above ln 2
    is sufficient for a fractal boundary, but a map of two basins can never exceed ln 2. Both entropies depend
    on the box and on the resolution, so compare only maps that agree in both.

    Args:
        labels: The basin of each pixel.
        box: The side of a box, in pixels.

    Returns:
        The mean entropy of all boxes (`Sb`) and of the mixed ones (`Sbb`), and the numbers of both.

    Example:
        The left box is pure, and the right one is split evenly, so its entropy is ln 2 = 0.693.

        >>> basin_entropy([[0, 0, 0, 1], [0, 0, 0, 1]], box=2)
        BasinEntropy(Sb=0.3465..., Sbb=0.6931..., boxes=2, mixed=1)
    """
    boxes = split_into_boxes(_integer_labels(labels), box)
    mixed = np.sort(boxes[_is_mixed(boxes)], axis=1)
    begins_run = np.ones(mixed.shape, bool)
    begins_run[:, 1:] = mixed[:, 1:] != mixed[:, :-1]
    # The number of runs of each length.
    runs = np.bincount(np.diff(np.flatnonzero(begins_run), append=begins_run.size))[1:]
    p = np.arange(1, runs.size + 1) / boxes.shape[1]
    total = float(runs @ (p * np.log(1 / p)))
    return BasinEntropy(total / len(boxes), total / max(len(mixed), 1), len(boxes), len(mixed))


def uncertainty_exponent(labels: ArrayLike, boxes: Iterable[int]) -> UncertaintyExponent:
    """Measures how fast the share of mixed boxes falls as the boxes shrink.

    The exponent α is the slope of log(share of mixed boxes) against log(side), by unweighted least squares.
    The boundary's dimension is the map's dimension minus α, so α is 1 for a smooth boundary and 0 for noise.
    Small boxes bias α upward, because a side of ε pixels spans a distance of only ε − 1.

    Args:
        labels: The basin of each pixel.
        boxes: Two or more sides, in pixels. Sides with no mixed box are left out of the fit.

    Returns:
        The exponent and the fit's 95% interval. The interval shows the scatter about a power law, but neither
        the bias of small boxes nor the effect of leaving out the edge strips. If only two sides can be
        fitted, the bounds are NaN. With fewer, as in a map of one basin, the exponent is NaN too.

    Example:
        A straight boundary is smooth.

        >>> labels = np.tile(np.arange(64) > 30, (64, 1))
        >>> round(uncertainty_exponent(labels, boxes=[2, 4, 8]).alpha, 6)
        1.0
    """
    codes = _integer_labels(labels)
    sides = sorted(set(boxes)) if isinstance(boxes, Iterable) else []
    if len(sides) < 2:
        raise InputError(f"boxes must list at least two different sides, not {boxes!r}.")
    shares = np.array([_is_mixed(split_into_boxes(codes, side, smallest=2)).mean() for side in sides])
    return fit_exponent(sides, shares)


def fit_exponent(sides: Sequence[int], shares: NDArray) -> UncertaintyExponent:
    """Fits the uncertainty exponent to the share of boxes that are mixed at each of `sides`."""
    x, y = np.log(sides)[shares > 0], np.log(shares[shares > 0])
    if x.size < 2:
        return UncertaintyExponent(math.nan, math.nan, math.nan)
    x, y = x - x.mean(), y - y.mean()
    alpha, df = float(x @ y / (x @ x)), x.size - 2
    margin = student_quantile(df) * math.sqrt(((y - alpha * x) ** 2).sum() / df / (x @ x)) if df else math.nan
    return UncertaintyExponent(alpha, alpha - margin, alpha + margin)


def _checked_map(labels: ArrayLike) -> NDArray:
    grid = np.asarray(labels)
    if not grid.ndim or not grid.size:
        raise InputError(f"labels must be an array with at least one pixel, not of shape {grid.shape}.")
    return grid


def _integer_labels(labels: ArrayLike) -> NDArray:
    grid = _checked_map(labels)
    if grid.dtype.kind in "iub":
        return grid
    return pd.factorize(grid.ravel())[0].reshape(grid.shape)


def split_into_boxes(codes: NDArray, side: int, smallest: int = 1) -> NDArray:
    """Returns the pixels of each complete box, as an array of shape (boxes, pixels).

    Args:
        codes: The map, with integer labels.
        side: The side of a box, in pixels.
        smallest: The smallest side to accept.
    """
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
