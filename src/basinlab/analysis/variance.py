"""Splits the variance of a metric between the initialization, the order and their interaction."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from basinlab.analysis.additive import AdditiveFit, additive_fit
from basinlab.analysis.copies import first_occurrences
from basinlab.analysis.intervals import (
    TAIL,
    UNDEFINED,
    Design,
    Floats,
    Interval,
    SamplingError,
    Z,
    design_error,
    independent_error,
    wilson,
)

# Confidence distributions are tabulated at these probabilities. With 260 of them, one falls on 2.5% and one
# on 97.5%.
PROBABILITIES = (np.arange(260) + 0.5) / 260
DRAWS = 32 * PROBABILITIES.size
# Both widen the bounds for heavy tails. On 20 × 20 tables of Student's t₃, they raised the coverage from
# 77-89% to 93-96%.
TAIL_FACTOR, MAX_BORROWED_KURTOSIS = 4.0, 12.0
FEW_ROWS = 20  # the table size that those were tuned on; more rows reveal their own tails


class VarianceComponents(NamedTuple):
    """The result of `variance_components`. Every estimate has a 95% interval.

    Attributes:
        init: The variance that the initialization explains.
        order: The variance that the order explains.
        interaction: The remaining variance.
        total: The sum of the three.
        init_share: `init` as a share of the sum of the three, where a negative estimate counts as 0.
        order_share: The same for `order`.
        interaction_share: The same for `interaction`.
        members: The number of members that were used.
    """

    init: Interval
    order: Interval
    interaction: Interval
    total: Interval
    init_share: Interval
    order_share: Interval
    interaction_share: Interval
    members: int


class _Estimate(NamedTuple):
    value: float
    draws: Floats  # draws from the estimate's confidence distribution


def variance_components(
    values: ArrayLike, design: Design, init_ids: ArrayLike | None = None, order_ids: ArrayLike | None = None
) -> VarianceComponents:
    """Splits Var(y) into Var(E[y | initialization]), Var(E[y | order]) and their interaction.

    The variances are estimated without bias, so one near zero can be negative. In the shares it counts as 0,
    so they lie between 0 and 1 and add up to 1. The method is Henderson's fitting of constants, which on a
    complete table is the analysis of variance. A fixed factor is its own population, and adds no sampling
    error.

    The bounds are percentiles of generalised pivots (Weerahandi 1993), widened for heavy tails. They allow
    for order-sensitive initializations that the sample missed, but not for a rare kind of order.

    Duplicate levels of a fixed factor count once. Duplicates that a random sample drew by chance are kept,
    because dropping them would bias the variance upward by N/(N − 1) for N possible orders.

    Args:
        values: The metric y for each member. Values that are not finite are left out, as if missing at
            random.
        design: A crossed design.
        init_ids: One id per initialization, equal for duplicates.
        order_ids: One id per order, equal for duplicates.

    Returns:
        The three variances, their total and their shares. Everything is NaN if a sampled factor has only one
        level, and the shares are NaN if nothing varies.

    Example:
        The row means 1 and 5 have a sample variance of 8, and the column means 2 and 4 have one of 2.

        >>> parts = variance_components([[0, 2], [4, 6]], Design(inits=2, orders=2))
        >>> [round(part.value, 6) for part in (parts.init, parts.order, parts.interaction)]
        [8.0, 2.0, 0.0]
    """
    kept, sampled = _counted_levels(design, init_ids, order_ids)
    table = design.table(values, float)[kept]
    present = np.isfinite(table)
    table = np.where(present, table, np.nan)[np.ix_(present.any(1), present.any(0))]
    members = int(present.sum())
    unknown = VarianceComponents(*(UNDEFINED,) * 7, members)
    if not members or any(s and levels < 2 for s, levels in zip(sampled, table.shape, strict=True)):
        return unknown
    lowest = float(np.nanmin(table))
    scale = float(np.nanmax(table)) - lowest or 1.0  # sixth powers of unscaled values could overflow
    fit = additive_fit((table - lowest) / scale)
    if not fit.df and min(table.shape) > 1:
        return unknown

    picks = _hypercube()
    parts = [
        _row_component(fit, sampled, picks[:3]),
        _row_component(fit.transposed(), sampled[::-1], picks[3:6]),
        _interaction(fit, sampled, picks[6]),
    ]
    total = _Estimate(sum(part.value for part in parts), np.sum([part.draws for part in parts], axis=0))
    init, order, interaction, whole = (_interval(part, scale * scale) for part in (*parts, total))
    shares = _share_intervals(parts)
    components = VarianceComponents(init, order, interaction, whole, shares[0], shares[1], shares[2], members)
    # Without ids, columns that agree everywhere are taken for copies.
    orders_differ = table.shape[1] > 1 and (order_ids is not None or fit.residuals.any())
    if sampled[0] and orders_differ:
        return _with_unseen_inits(components, table.shape, sampled[1])
    return components


def _counted_levels(
    design: Design, init_ids: ArrayLike | None, order_ids: ArrayLike | None
) -> tuple[tuple[NDArray, ...], tuple[bool, bool]]:
    """Returns an index of the rows and columns that count, and whether each factor is a random sample."""
    firsts = first_occurrences(design, init_ids, order_ids)
    copied = [first.sum() == 1 < first.size for first in firsts]
    sampled = design.random_inits and not copied[0], design.random_orders and not copied[1]
    return np.ix_(firsts[0] | sampled[0], firsts[1] | sampled[1]), sampled


def many_variance_components(
    values: NDArray, design: Design, init_ids: ArrayLike | None = None, order_ids: ArrayLike | None = None
) -> Floats:
    """Computes the estimates of `variance_components` for many metrics at once, without intervals.

    The analysis of variance needs a complete table, so an initialization is left out if any of its members
    has no values at all.

    Args:
        values: The metrics, of shape (members, metrics).
        design: A crossed design.
        init_ids: One id per initialization, equal for duplicates.
        order_ids: One id per order, equal for duplicates.

    Returns:
        The variances due to the initialization, the order and their interaction, of shape (3, metrics). They
        are NaN if a sampled factor has only one level.

    Example:
        >>> many_variance_components(np.array([[0], [2], [4], [6]]), Design(inits=2, orders=2)).tolist()
        [[8.0], [2.0], [0.0]]
    """
    kept, sampled = _counted_levels(design, init_ids, order_ids)
    table = values.reshape(*design.shape, -1)[kept].astype(float)
    table = table[~np.isnan(table).all(2).any(1)]
    i, j = table.shape[:2]
    if i <= sampled[0] or j <= sampled[1]:
        return np.full((3, values.shape[1]), np.nan)
    table -= table.mean((0, 1))
    rows, columns = table.mean(1), table.mean(0)
    residual = np.square(table - rows[:, None] - columns).sum((0, 1)) / max((i - 1) * (j - 1), 1)
    init = np.square(rows).sum(0) / max(i - 1, 1) - sampled[1] * residual / j
    order = np.square(columns).sum(0) / max(j - 1, 1) - sampled[0] * residual / i
    of_inits, of_orders = _population_factor(i, sampled[0]), _population_factor(j, sampled[1])
    return np.stack([init * of_inits, order * of_orders, residual * of_inits * of_orders])


def _with_unseen_inits(
    components: VarianceComponents, shape: tuple[int, ...], orders_sampled: bool
) -> VarianceComponents:
    """Widens the bounds for order-sensitive initializations that the sample missed.

    Their share p can be as large as Wilson's upper bound for none observed. It is larger under few orders,
    since one on a basin boundary ends alike under m random orders with probability 2¹⁻ᵐ. If their members
    vary as much as the whole table, they give the interaction up to p of the total variance, and each main
    effect up to p². At low learning rates, only the few initializations near a boundary depend on the order.
    Without this step, 20 × 20 samples of XOR at a learning rate of 0.5 covered the interaction 34% of the
    time, and the order 49% of the time.
    """
    if not (total := components.total.value) > 0:
        return components
    inits, orders = shape
    p = min(wilson(0, inits).high / (1 - orders_sampled * 2.0 ** (1 - orders)), 1.0)

    def widened(interval: Interval, high: float, low: float = math.inf) -> Interval:
        return Interval(interval.value, min(interval.low, low), max(interval.high, high))

    return components._replace(
        init=widened(components.init, p * p * total),
        order=widened(components.order, p * p * total),
        interaction=widened(components.interaction, p * total),
        init_share=widened(components.init_share, p * p, 1 - p),
        order_share=widened(components.order_share, p * p, 1 - p),
        interaction_share=widened(components.interaction_share, p, 1 - p * p),
    )


@cache
def _hypercube() -> NDArray:
    """Returns a fixed Latin hypercube of indices into PROBABILITIES, so that bounds are reproducible."""
    return np.random.default_rng(0).permuted(np.tile(np.arange(DRAWS) % PROBABILITIES.size, (7, 1)), axis=1)


def _interval(estimate: _Estimate, scale: float = 1.0) -> Interval:
    """Returns the percentile interval. Negative bounds are clipped, but never the estimate itself."""
    low, high = np.quantile(estimate.draws, [TAIL, 1 - TAIL]).tolist()
    value = estimate.value
    return Interval(scale * value, scale * min(max(low, 0.0), value), scale * max(high, value))


def variance_shares(variances: ArrayLike) -> Floats:
    """Divides estimated variances by their sum over the first axis. A negative estimate counts as 0.

    Args:
        variances: The estimates, with a row for each source of variance.

    Returns:
        The shares, which are NaN where nothing varies.

    Example:
        >>> variance_shares([-1, 1, 3]).tolist()
        [0.0, 0.25, 0.75]
    """
    possible = np.maximum(variances, 0.0)
    with np.errstate(invalid="ignore"):
        return possible / possible.sum(0)


def _share_intervals(parts: list[_Estimate]) -> list[Interval]:
    values, draws = (variance_shares(each) for each in zip(*parts, strict=True))
    if np.isnan(values).any():
        return [UNDEFINED] * len(parts)
    known = draws[:, ~np.isnan(draws[0])]
    init, order, interaction = map(_interval, map(_Estimate, values.tolist(), known))
    if init.low == order.low == 0:  # the percentile alone missed a true share of 1 in 12% of small designs
        interaction = interaction._replace(high=1.0)
    return [init, order, interaction]


def _population_factor(levels: int, sampled: bool) -> float:
    """Converts a sample variance (divisor n − 1) to that of a fixed set (divisor n)."""
    return 1.0 if sampled else (levels - 1) / levels


def _row_component(fit: AdditiveFit, sampled: tuple[bool, bool], picks: NDArray) -> _Estimate:
    """Estimates the variance of the row means.

    Its error has two sources: each row has only a few columns, and there are only a few rows.
    """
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
        # Rows that agree better than their noise allows do so by luck, which must not shorten the interval.
        draws = _without_noise(fit, max(seen, noise), noise, picks)
    if sampled[0]:
        squares = fit.rows**2 / (fit.rows**2).sum() if fit.rows.any() else np.full(i, 1 / i)
        # Heavy tails in the many residuals warn of heavy tails that a few rows would not show.
        borrowed = min(_excess_kurtosis(fit), MAX_BORROWED_KURTOSIS) * min(1.0, FEW_ROWS / i) / i
        draws = draws * _variance_ratio(i - 1, independent_error(squares - 1 / i), borrowed)[picks[2]]
    return _Estimate(value * _population_factor(i, sampled[0]), draws * _population_factor(i, sampled[0]))


def _without_noise(fit: AdditiveFit, seen: float, noise: float, picks: NDArray) -> Floats:
    """Draws θ, the variance that the observed rows would show over all possible columns.

    The row means are noisy, so seen = θ + 2·t·√(θ·slope) + F·noise, for a Student t and a Fisher F. At θ = 0
    this is the F test, with the effective degrees of freedom of the residuals.
    """
    i, j = fit.present.shape
    effective_df = _effective_df(fit.residuals)
    left = (
        seen - noise * special.fdtri(effective_df, fit.df * effective_df / (i - 1), PROBABILITIES)[picks[0]]
    )
    along = fit.rows @ fit.residuals
    slope = float(along @ along) / (float(fit.rows @ fit.rows) or 1.0) * noise / (fit.residuals**2).sum()
    shift = special.stdtrit(j - 1, PROBABILITIES)[picks[1]] * math.sqrt(slope)
    return np.where(left > 0, (np.sqrt(shift**2 + np.abs(left)) - shift) ** 2, left)


def _effective_df(residuals: Floats) -> float:
    """Returns Box's effective degrees of freedom, (tr Σ)² / tr Σ².

    Σ is the covariance of a column of residuals. The result is rows − 1 for independent noise, and 1 for an
    interaction that is the product of a row factor and a column factor.
    """
    i, j = residuals.shape
    gram = residuals.T @ residuals if j < i else residuals @ residuals.T
    lengths = (residuals**2).sum(0)
    trace, trace_of_square = float(lengths.sum()) / (j - 1), float((gram**2).sum()) / (j - 1) ** 2
    if j == 2:  # two columns cannot reveal a correlation, so assume independent noise
        return i - 1
    if j == 3:  # unbiased for normal residuals
        trace_of_square -= trace**2 / 2
    else:  # unbiased for any distribution, so that one outlier does not dominate
        fourth = float(lengths @ lengths) / (j - 1)
        trace_of_square = (j - 1) * (j - 2) * trace_of_square + trace**2 - j * fourth
        trace_of_square *= (j - 1) / (j * (j - 2) * (j - 3))
    return max(trace**2 / max(trace_of_square, trace**2 / (i - 1)), 1.0)


def _interaction(fit: AdditiveFit, sampled: tuple[bool, bool], picks: NDArray) -> _Estimate:
    i, j = fit.present.shape
    value = fit.residual_variance * _population_factor(i, sampled[0]) * _population_factor(j, sampled[1])
    if not (value and any(sampled)):
        return _Estimate(value, np.full(DRAWS, value))
    squares = fit.residuals**2 / (fit.residuals**2).sum()
    error = design_error(squares - fit.present / fit.present.sum(), fit.present, sampled)
    return _Estimate(value, value * _variance_ratio(fit.df, error)[picks])


def _excess_kurtosis(fit: AdditiveFit) -> float:
    squares = fit.residuals[fit.present] ** 2
    return max(float((squares**2).mean() / squares.mean() ** 2) - 3, 0.0) if squares.any() else 0.0


def _variance_ratio(df: int, error: SamplingError, borrowed: float = 0.0) -> Floats:
    """Returns quantiles of (true variance) / (sample variance), given the mean square's `error`.

    The error is relative. Each quantile is the more extreme of two: df/χ² from normal theory, and a
    log-normal quantile that follows the measured kurtosis. A sample that misses a heavy tail understates both
    the variance and the kurtosis. So for the upper quantiles, the error beyond normal theory's 2/df is
    magnified, and `borrowed` is added to it.
    """
    normal = df / special.chdtri(df, PROBABILITIES)
    z = special.ndtri(PROBABILITIES)
    below = np.exp(z * error.margin / Z)
    above = np.exp(z * math.sqrt(2 / df + TAIL_FACTOR * max(error.variance - 2 / df, 0.0) + borrowed))
    return np.where(z > 0, np.maximum(normal, np.maximum(below, above)), np.minimum(normal, below))
