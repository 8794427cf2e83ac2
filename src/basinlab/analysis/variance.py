"""How much of a member column's variance is due to the start, the order and their interaction."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from basinlab.analysis.additive import AdditiveFit, additive_fit
from basinlab.analysis.copies import originals
from basinlab.analysis.intervals import (
    TAIL,
    UNDEFINED,
    Design,
    Error,
    Floats,
    Interval,
    Z,
    design_error,
    independent_error,
    wilson,
)

# Confidence distributions are tabled at these probabilities. 260 puts one on 2.5% and one on 97.5%.
LEVELS = (np.arange(260) + 0.5) / 260
DRAWS = 32 * LEVELS.size
# Chosen on 20 × 20 tables of Student's t₃: without these two, coverage was 77-89%, and with them 93-96%.
TAIL_FACTOR, MOST_BORROWED = 4.0, 12.0
FEW_ROWS = 20  # the size that those were measured at. Past it, the rows show their own tails


class VarianceComponents(NamedTuple):
    init: Interval
    order: Interval
    interaction: Interval
    total: Interval
    init_share: Interval
    order_share: Interval
    interaction_share: Interval
    members: int  # how many went into the estimate


class _Estimate(NamedTuple):
    value: float
    draws: Floats  # from its confidence distribution


def variance_components(
    values: ArrayLike, design: Design, init_ids: ArrayLike | None = None, order_ids: ArrayLike | None = None
) -> VarianceComponents:
    """Split Var(y) into Var(E[y | start]), Var(E[y | order]) and the rest, the interaction.

    The estimates are unbiased (Henderson's fitting of constants, which on a full table is the analysis of
    variance), so one near zero can be negative, and a share can pass 1. A fixed factor is its own
    population, and adds no error. Members that are not finite are left out, as if at random.

    Starts, or orders, with equal ids are copies. Those of a fixed factor count once. Those that a sample
    drew twice by chance stay, as dropping them would bias the variance up by N/(N − 1) for N possible orders.

    The bounds are percentiles of generalised pivots (Weerahandi 1993), widened for heavy tails.
    Everything is NaN where a sampled factor has one level, and the shares are where nothing varies. The
    bounds allow for fragile starts that the sample missed, but not for a rare kind of order.
    """
    firsts = originals(design, init_ids, order_ids)
    random = design.random_inits, design.random_orders
    copied = [first.sum() == 1 < first.size for first in firsts]
    sampled = random[0] and not copied[0], random[1] and not copied[1]
    table = design.table(values, float)[np.ix_(firsts[0] | sampled[0], firsts[1] | sampled[1])]
    present = np.isfinite(table)
    table = np.where(present, table, np.nan)[np.ix_(present.any(1), present.any(0))]
    members = int(present.sum())
    unknown = VarianceComponents(*(UNDEFINED,) * 7, members)
    if not members or any(s and levels < 2 for s, levels in zip(sampled, table.shape, strict=True)):
        return unknown
    lowest = float(np.nanmin(table))
    scale = float(np.nanmax(table)) - lowest or 1.0  # sixth powers of the values are taken
    fit = additive_fit((table - lowest) / scale)
    if not fit.df and min(table.shape) > 1:
        return unknown

    picks = _picks()
    parts = [
        _row_component(fit, sampled, picks[:3]),
        _row_component(fit.transposed(), sampled[::-1], picks[3:6]),
        _interaction(fit, sampled, picks[6]),
    ]
    total = _Estimate(sum(part.value for part in parts), np.sum([part.draws for part in parts], axis=0))
    init, order, interaction, whole = (_interval(part, scale * scale) for part in (*parts, total))
    shares = [_share(part, total) for part in parts]
    found = VarianceComponents(init, order, interaction, whole, shares[0], shares[1], shares[2], members)
    # Without ids, columns that agree everywhere are taken for copies.
    orders_differ = table.shape[1] > 1 and (order_ids is not None or fit.residuals.any())
    return _with_unseen_starts(found, len(table)) if sampled[0] and orders_differ else found


def _with_unseen_starts(found: VarianceComponents, starts: int) -> VarianceComponents:
    """Allow for a share p of starts, as large as Wilson's bound for none seen, at which the order decides.

    If their members vary as the whole table does, they give the interaction up to p of the total, and the
    order up to p². At low rates only the few starts near a boundary depend on the order. Without this,
    20 × 20 samples of XOR at rate 0.5 covered the interaction 34% of the time, and the order 49%.
    """
    if not found.total.value > 0:
        return found
    p, total = wilson(0, starts).high, found.total.value

    def reaching(interval: Interval, high: float) -> Interval:
        return interval._replace(high=max(interval.high, high))

    return found._replace(
        order=reaching(found.order, p * p * total),
        interaction=reaching(found.interaction, p * total),
        init_share=found.init_share._replace(low=min(found.init_share.low, 1 - p)),
        order_share=reaching(found.order_share, p * p),
        interaction_share=reaching(found.interaction_share, p),
    )


@cache
def _picks() -> NDArray:
    """A fixed Latin hypercube of indices into LEVELS, so that one table always gets the same bounds."""
    return np.random.default_rng(0).permuted(np.tile(np.arange(DRAWS) % LEVELS.size, (7, 1)), axis=1)


def _interval(estimate: _Estimate, scale: float = 1.0, most: float = math.inf) -> Interval:
    """Impossible values are cut off, but never the estimate, which may be one."""
    low, high = np.quantile(estimate.draws, [TAIL, 1 - TAIL]).tolist()
    value = estimate.value
    return Interval(scale * value, scale * min(max(low, 0.0), value), scale * max(min(high, most), value))


def _share(part: _Estimate, total: _Estimate) -> Interval:
    possible = total.draws > 0
    if not (total.value > 0 and possible.any()):
        return UNDEFINED
    ratio = _Estimate(part.value / total.value, part.draws[possible] / total.draws[possible])
    return _interval(ratio, most=1.0)


def _divisor(levels: int, sampled: bool) -> float:
    """A fixed set's variance has divisor n, where a sample's has n − 1."""
    return 1.0 if sampled else (levels - 1) / levels


def _row_component(fit: AdditiveFit, sampled: tuple[bool, bool], picks: NDArray) -> _Estimate:
    """The variance of the rows' means. Two errors add up: few columns a row, and few rows."""
    i, j = fit.present.shape
    if fit.rank == j or not (fit.rows.any() or fit.residuals.any()):
        return _Estimate(0.0, np.zeros(DRAWS))
    spare = int(fit.present.sum()) - j
    adjusted = (fit.rows[:, None] - fit.rows @ fit.present / fit.present.sum(0)) * fit.present
    seen = float((adjusted**2).sum()) / spare
    noise = fit.residual_variance * (fit.rank - j) / spare
    value = seen - noise + (0.0 if sampled[1] else fit.residual_variance / j)
    draws = np.full(DRAWS, value)
    if sampled[1] and noise:
        draws = _without_noise(fit, seen, noise, picks)
    if sampled[0] and fit.rows.any():
        squares = fit.rows**2 / (fit.rows**2).sum()
        # Heavy tails in the many residuals warn of heavy tails that a few rows would not show.
        borrowed = min(_excess_kurtosis(fit), MOST_BORROWED) * min(1.0, FEW_ROWS / i) / i
        draws = draws * _variance_ratio(i - 1, independent_error(squares - 1 / i), borrowed)[picks[2]]
    return _Estimate(value * _divisor(i, sampled[0]), draws * _divisor(i, sampled[0]))


def _without_noise(fit: AdditiveFit, seen: float, noise: float, picks: NDArray) -> Floats:
    """Draws of θ, the variance that these very rows would show over all columns.

    The rows' means carry noise, so seen = θ + 2·t·√(θ·slope) + F·noise, for a Student t and a Fisher F.
    At θ = 0 this is the F test, on as many degrees of freedom as the residuals have directions.
    """
    i, j = fit.present.shape
    directions = _directions(fit.residuals)
    left = seen - noise * special.fdtri(directions, fit.df * directions / (i - 1), LEVELS)[picks[0]]
    along = fit.rows @ fit.residuals
    slope = float(along @ along) / (float(fit.rows @ fit.rows) or 1.0) * noise / (fit.residuals**2).sum()
    shift = special.stdtrit(j - 1, LEVELS)[picks[1]] * math.sqrt(slope)
    return np.where(left > 0, (np.sqrt(shift**2 + np.abs(left)) - shift) ** 2, left)


def _directions(residuals: Floats) -> float:
    """(tr Σ)² / tr Σ², for the covariance Σ of a column of residuals: Box's effective degrees of freedom.

    It is rows − 1 for plain noise, and 1 for an interaction of the form fragility × harshness.
    """
    i, j = residuals.shape
    gram = residuals.T @ residuals if j < i else residuals @ residuals.T
    lengths = (residuals**2).sum(0)
    trace, trace_of_square = float(lengths.sum()) / (j - 1), float((gram**2).sum()) / (j - 1) ** 2
    if j == 2:  # one column of residuals cannot tell, so take it for plain noise
        return i - 1
    if j == 3:  # unbiased for normal residuals
        trace_of_square -= trace**2 / 2
    else:  # unbiased for any, so one outlier does not sway it
        fourth = float(lengths @ lengths) / (j - 1)
        trace_of_square = (j - 1) * (j - 2) * trace_of_square + trace**2 - j * fourth
        trace_of_square *= (j - 1) / (j * (j - 2) * (j - 3))
    return max(trace**2 / max(trace_of_square, trace**2 / (i - 1)), 1.0)


def _interaction(fit: AdditiveFit, sampled: tuple[bool, bool], picks: NDArray) -> _Estimate:
    i, j = fit.present.shape
    value = fit.residual_variance * _divisor(i, sampled[0]) * _divisor(j, sampled[1])
    if not (value and any(sampled)):
        return _Estimate(value, np.full(DRAWS, value))
    squares = fit.residuals**2 / (fit.residuals**2).sum()
    error = design_error(squares - fit.present / fit.present.sum(), fit.present, sampled)
    return _Estimate(value, value * _variance_ratio(fit.df, error)[picks])


def _excess_kurtosis(fit: AdditiveFit) -> float:
    squares = fit.residuals[fit.present] ** 2
    return max(float((squares**2).mean() / squares.mean() ** 2) - 3, 0.0) if squares.any() else 0.0


def _variance_ratio(df: int, error: Error, borrowed: float = 0.0) -> Floats:
    """Quantiles of (true variance) / (sample variance), given the relative error of the mean square.

    Each is the more extreme of normal theory's df/χ² and a log-normal one that follows the measured
    kurtosis. A sample that misses a heavy tail understates both the variance and the kurtosis, so upward
    the error beyond normal theory's 2/df is magnified, and `borrowed` is added to it.
    """
    normal = df / special.chdtri(df, LEVELS)
    z = special.ndtri(LEVELS)
    below = np.exp(z * error.margin / Z)
    above = np.exp(z * math.sqrt(2 / df + TAIL_FACTOR * max(error.variance - 2 / df, 0.0) + borrowed))
    return np.where(z > 0, np.maximum(normal, np.maximum(below, above)), np.minimum(normal, below))
