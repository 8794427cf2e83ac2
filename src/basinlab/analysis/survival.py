"""Survival analysis of how long members stay in a basin: estimated from runs, or predicted for one weight."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from basinlab.analysis.intervals import (
    Design,
    Floats,
    Interval,
    clip_interval,
    dependent_share_interval,
    design_error,
    independent_error,
    skewed_interval,
    sum_errors,
    two_way_errors,
    wilson,
    wilson_bounds,
)
from basinlab.errors import InputError

MAX_OFF_GRID = 1e-6  # the tolerated probability that the weight leaves the grid while inside the basin


class Survival(NamedTuple):
    """The result of `escape_times`.

    Attributes:
        curve: One row per distinct `time`, with `at_risk`, `escaped`, and `survival` with its bounds.
        median: The median escape time. Infinity means later than the last observed time.
        restricted_mean: The mean of min(time, horizon).
        horizon: The time at which that mean is cut off.
        escaped: The number of members that escaped.
        censored: The number of members that had not escaped when they were last observed.
    """

    curve: pd.DataFrame
    median: Interval
    restricted_mean: Interval
    horizon: float
    escaped: int
    censored: int


def escape_times(
    times: ArrayLike, escaped: ArrayLike, design: Design | None = None, horizon: float | None = None
) -> Survival:
    """Estimates the probability of not having escaped by each time, by the Kaplan–Meier method.

    The estimate is S(t) = Π_{s ≤ t} (1 − escapes/at risk). Its 95% bands are pointwise: they are Wilson's
    intervals, at the number of trials that has Greenwood's variance. Censoring must carry no information
    about escape, so count a diverged member as escaped.

    Args:
        times: When each member escaped or, if it did not, when it was last observed.
        escaped: Whether each member escaped.
        design: How the members were drawn. By default they are independent.
        horizon: The time at which the restricted mean is cut off. It defaults to the last time. Use the same
            horizon for cells that you compare.

    Returns:
        The survival curve, the median and the restricted mean, each with its bounds.

    Example:
        One of four members escapes at time 1, one is censored at 2, and one of the last two escapes at 3.

        >>> result = escape_times([1, 2, 3, 4], [True, False, True, False])
        >>> result.curve["survival"].tolist(), result.median.value
        ([0.75, 0.75, 0.375, 0.375], 3.0)
    """
    design = design or Design(max(np.size(times), 1))
    when, event = design.table(times, float), design.table(escaped, bool)
    if not (np.isfinite(when) & (when >= 0)).all():
        raise InputError(
            "Times must be finite and at least 0: give a censored member the time it was last seen."
        )
    grid, step, ended = np.unique(when, return_inverse=True, return_counts=True)
    escapes = np.bincount(step[event], minlength=grid.size)
    at_risk = ended[::-1].cumsum()[::-1]
    survival = np.cumprod(1 - escapes / at_risk)
    horizon = float(grid[-1] if horizon is None else horizon)
    if not 0 <= horizon < math.inf or (horizon > grid[-1] and survival[-1] > 0):
        raise InputError(f"horizon must be from 0 to the last time seen, {grid[-1]:g}, not {horizon:g}.")

    stayed = np.maximum(at_risk - escapes, 1)  # where nobody stays, S is 0 and so is the weight of this term
    greenwood = escapes / at_risk / stayed
    everyone = np.ones(design.shape, bool)
    units = design.inits if design.sampled[0] else design.shape[1]

    def influence(weights: Floats) -> Floats:
        """Returns each member's influence on Σ_s weights(s) · log(1 − hazard(s))."""
        return np.cumsum(weights * greenwood)[step] - event * (weights / stayed)[step]

    with np.errstate(divide="ignore", invalid="ignore"):
        trials = (1 - survival) / (survival * greenwood.cumsum())
    trials = np.where(survival == 1, at_risk, trials)
    if survival[-1] == 0:
        trials[-1] = at_risk[-1] / (survival[-2] if grid.size > 1 else 1.0)
    low, high = wilson_bounds(survival, trials) if any(design.sampled) else (survival, survival)
    if min(design.shape) > 1 and any(design.sampled):
        margins = survival * list(
            _log_margins(influence(np.ones(grid.size)), step, greenwood.cumsum(), design)
        )
        for k, share in enumerate(survival):
            _, low[k], high[k] = dependent_share_interval(
                share, margins[k], trials[k], units, floor=design.sampled[0]
            )

    areas = survival * np.diff(np.minimum(np.append(grid, horizon), horizon))
    error = design_error(influence(areas[::-1].cumsum()[::-1]), everyone, design.sampled)
    mean = skewed_interval(min(float(grid[0]), horizon) + float(areas.sum()), error)
    # The sample has no spread, but unseen members might escape at once.
    if any(design.sampled) and not escapes[grid < horizon].any():
        mean = Interval(horizon, horizon * wilson(1, units).low, horizon)

    curve = pd.DataFrame({"time": grid, "at_risk": at_risk, "escaped": escapes, "survival": survival})
    curve = curve.assign(survival_low=low, survival_high=high)
    median = Interval(*(_median_time(grid, band) for band in (survival, low, high)))
    median = median._replace(low=min(median.low, float(grid[-1])))
    return Survival(
        curve, median, clip_interval(mean, 0.0, horizon), horizon, int(event.sum()), int((~event).sum())
    )


def _log_margins(final: Floats, step: np.ndarray, staying: Floats, design: Design) -> Iterator[float]:
    """Yields the margin of log S at each distinct time, for a crossed design.

    Until its own `step`, a member's influence is the value of `staying` at that time. From then on it is
    `final`. The sums of the influence table are updated incrementally, because recomputing them at each time
    would be quadratic in the number of members.
    """
    order = np.argsort(step, axis=None)
    levels, ended = np.unravel_index(order, design.shape), final.ravel()[order]
    sums = [np.zeros(count) for count in design.shape]
    left = [np.full(count, design.members // count) for count in design.shape]
    squares, ends = np.cumsum(ended**2), np.bincount(step.ravel()).cumsum()
    for value, (first, last) in zip(staying, pairwise([0, *ends]), strict=True):
        for axis, level in enumerate(levels):
            np.add.at(sums[axis], level[first:last], ended[first:last])
            np.subtract.at(left[axis], level[first:last], 1)
        by_row, by_column = (total + value * count for total, count in zip(sums, left, strict=True))
        if all(design.sampled):
            square = squares[last - 1] + value**2 * (design.members - last)
            yield sum_errors(*two_way_errors(by_row, by_column, square, 0.0)).margin
        else:
            yield independent_error(by_row if design.sampled[0] else by_column).margin


def _median_time(times: Floats, survival: Floats) -> float:
    return float(times[survival <= 0.5 + 1e-12].min(initial=math.inf))  # the tolerance is for rounding


def survival_recursion(
    grid: ArrayLike, moved: ArrayLike, basin: tuple[float, float], starts: ArrayLike, updates: int
) -> Floats:
    """Computes the probability that SGD on one weight has stayed in a basin after each update.

    The recursion is Orr and Leen's (1992): G(n, w) is the mean over examples of G(n − 1, w′), where w′ is the
    weight after that example's update, and G = 0 outside the basin. It holds for examples drawn
    independently, not for shuffles.

    G has jumps, which linear interpolation blurs, most of all for a single initialization. Refine the grid
    until the result stops changing.

    Args:
        grid: Values of the weight, in ascending order.
        moved: Where each example's update takes each grid point, of shape (examples, points).
        basin: The ends of the basin, which is an open interval.
        starts: The initial weights.
        updates: The number of updates.

    Returns:
        The mean of G over the initial weights, for 0 to `updates` updates.

    Example:
        A random walk with steps of ±1 leaves (−2, 2) on every second step with probability ½.

        >>> grid = np.array([-1.0, 0.0, 1.0])
        >>> survival_recursion(grid, [grid - 1, grid + 1], (-2, 2), starts=0, updates=4).tolist()
        [1.0, 1.0, 0.5, 0.5, 0.25]
    """
    points, after = np.asarray(grid, float), np.asarray(moved, float)
    initial = np.atleast_1d(np.asarray(starts, float)).ravel()
    if points.ndim != 1 or points.size < 2 or not (np.diff(points) > 0).all():
        raise InputError("grid must be a rising list of at least two weights.")
    if after.ndim != 2 or after.shape[1] != points.size or not after.size or np.isnan(after).any():
        raise InputError(f"moved must be numbers of shape (examples, {points.size}), not {after.shape}.")
    if updates < 0 or not initial.size or not basin[0] < basin[1]:
        raise InputError("The recursion needs updates ≥ 0, initial weights, and a basin with low < high.")

    # The transposed recursion carries the initial distribution forward, so one pass gives every n.
    first, lost = _transition_matrix(points, initial[:, None], basin)
    update, off_grid = _transition_matrix(points, after, basin)
    mass, missing = first @ np.ones(1), float(lost[0])
    survival = np.empty(updates + 1)
    survival[0] = mass.sum()
    for n in range(1, updates + 1):
        missing += float((off_grid * mass).sum())  # a threaded BLAS product took ten times as long
        if missing > MAX_OFF_GRID:
            break
        mass = update @ mass
        survival[n] = mass.sum()
    if missing > MAX_OFF_GRID:
        raise InputError(
            f"The weight runs off the grid, inside the basin, with a probability over {MAX_OFF_GRID:g}: "
            "widen grid."
        )
    return np.minimum(survival, 1.0)


def _transition_matrix(
    grid: Floats, weights: Floats, basin: tuple[float, float]
) -> tuple[sparse.csr_array, Floats]:
    """Spreads each column of equally likely `weights` over the grid by linear interpolation.

    Returns:
        The probability on each grid point, of shape (points, columns), and each column's probability of being
        inside the basin but off the grid.
    """
    inside = (basin[0] < weights) & (weights < basin[1])
    on_grid = (grid[0] <= weights) & (weights <= grid[-1])
    draw, source = np.nonzero(inside & on_grid)
    place = np.interp(weights[draw, source], grid, np.arange(grid.size))
    left = np.minimum(place.astype(int), grid.size - 2)
    shares = np.concatenate([left + 1 - place, place - left]) / len(weights)
    where = np.concatenate([left, left + 1]), np.tile(source, 2)
    return sparse.csr_array((shares, where), (grid.size, weights.shape[1])), (inside & ~on_grid).mean(0)
