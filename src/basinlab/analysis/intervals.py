"""95% confidence intervals for a mean or a share over members, allowing for how they were sampled."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from basinlab.errors import InputError

TAIL = 0.025
Z = float(special.ndtri(1 - TAIL))

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Design:
    """How the members of a cell were drawn from initializations and example orders.

    The initialization and the order are the design's two factors, and each value of a factor is a level. A
    factor that is not random is a fixed set, such as a grid, a file or all permutations, and adds no sampling
    error.

    If one factor of a crossed design has a single level and the other is a sample, intervals are conditional
    on that level. They are also conditional on the order when a grid of initializations shares a single
    order.

    Attributes:
        inits: The number of initializations.
        orders: None if every initialization has its own order. Otherwise the design is crossed: every
            initialization is trained with the same `orders` orders, and member = init × orders + order.
        random_inits: Whether the initializations are a random sample.
        random_orders: Whether the orders are a random sample.

    Example:
        >>> design = Design(inits=2, orders=3)
        >>> design.table(range(design.members)).tolist()
        [[0, 1, 2], [3, 4, 5]]
    """

    inits: int
    orders: int | None = None
    random_inits: bool = True
    random_orders: bool = True

    def __post_init__(self) -> None:
        if min(self.shape) < 1:
            raise InputError(f"A design needs at least one initialization and one order, not {self.shape}.")

    @property
    def shape(self) -> tuple[int, int]:
        """The shape (initializations, orders) of a table of members. Uncrossed designs have one column."""
        return self.inits, 1 if self.orders is None else self.orders

    @property
    def members(self) -> int:
        """The number of members."""
        return math.prod(self.shape)

    @property
    def sampled(self) -> tuple[bool, bool]:
        """Whether the rows of `table` are random draws, and whether its columns are."""
        if self.orders is None:
            return self.random_inits or self.random_orders, False
        if self.orders == 1 < self.inits:
            return self.random_inits, False
        if self.random_inits and self.random_orders and min(self.shape) == 1:
            return self.orders == 1, self.orders > 1
        return self.random_inits, self.random_orders

    def table(self, column: ArrayLike, dtype: type | None = None) -> NDArray:
        """Reshapes `column`, which has one value per member, to (initializations, orders)."""
        array: NDArray = np.asarray(column, dtype=dtype)
        if array.shape not in ((self.members,), self.shape):
            raise InputError(f"Expected one value for each of {self.members} members, not {array.shape}.")
        return array.reshape(self.shape)


class Interval(NamedTuple):
    """An estimate and its 95% confidence interval. Whatever is unknown is NaN.

    Attributes:
        value: The estimate.
        low: The lower bound.
        high: The upper bound.

    Example:
        >>> mean_interval([1, 3], Design(2, random_inits=False, random_orders=False))  # nothing is sampled
        Interval(value=2.0, low=2.0, high=2.0)
    """

    value: float
    low: float
    high: float


UNDEFINED = Interval(math.nan, math.nan, math.nan)


def interval_columns(name: str, interval: Interval) -> dict[str, float]:
    """Returns an interval as the three table columns `name`, `name_low` and `name_high`."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), map(float, interval), strict=True))


class SamplingError(NamedTuple):
    """The sampling error of an estimate.

    Attributes:
        variance: The variance of the estimate.
        margin: Half the width of a symmetric interval: Student's quantile times the standard error.
        third_cumulant: The third cumulant of the estimate, which measures its skew.
    """

    variance: float
    margin: float
    third_cumulant: float


NO_ERROR = SamplingError(0.0, 0.0, 0.0)
UNKNOWN_ERROR = SamplingError(math.nan, math.nan, math.nan)


def student_quantile(df: float) -> float:
    """Returns the 97.5% quantile of Student's t distribution with `df` degrees of freedom."""
    return float(special.stdtrit(df, 1 - TAIL))


def independent_error(influence: Floats) -> SamplingError:
    """Returns the sampling error of an estimate whose error is a sum of independent terms.

    Args:
        influence: An estimate of each term. For a mean of n values it is (value − mean) / n.
    """
    n = influence.size
    if n < 2:
        return UNKNOWN_ERROR
    squares = influence * influence
    variance = float(squares.sum()) * n / (n - 1)
    return SamplingError(
        variance, student_quantile(n - 1) * math.sqrt(variance), float((squares * influence).sum())
    )


def sum_errors(*errors: SamplingError) -> SamplingError:
    """Returns the error of a sum of independent estimates.

    Each estimate keeps its own Student quantile (Banerjee's rule).
    """
    variances, margins, thirds = zip(*errors, strict=True)
    return SamplingError(sum(variances), math.hypot(*margins), sum(thirds))


def subtract_error(whole: SamplingError, part: SamplingError) -> SamplingError:
    """Removes from `whole` a `part` that is counted elsewhere. The result is never below zero."""
    if whole.variance <= part.variance:
        return NO_ERROR
    variance = whole.variance - part.variance
    return SamplingError(
        variance,
        whole.margin * math.sqrt(variance / whole.variance),
        whole.third_cumulant - part.third_cumulant,
    )


def crossed_errors(influence: Floats, present: Mask) -> tuple[SamplingError, SamplingError, SamplingError]:
    """Splits the error of an estimate by two-way analysis of variance.

    Args:
        influence: Each member's contribution to the error, of shape (initializations, orders).
        present: Which members have a value.

    Returns:
        The errors that come from the rows, from the columns and from their interaction.
    """
    by_row, by_column = influence.sum(1)[present.any(1)], influence.sum(0)[present.any(0)]
    squares = influence * influence
    return two_way_errors(by_row, by_column, float(squares.sum()), float((squares * influence).sum()))


def two_way_errors(
    by_row: Floats, by_column: Floats, squares: float, cubes: float
) -> tuple[SamplingError, SamplingError, SamplingError]:
    """Computes `crossed_errors` from sums of the influence table.

    Args:
        by_row: The sum of each row.
        by_column: The sum of each column.
        squares: The sum of the squared entries.
        cubes: The sum of the cubed entries.
    """
    i, j = by_row.size, by_column.size
    if min(i, j) < 2:
        return UNKNOWN_ERROR, UNKNOWN_ERROR, UNKNOWN_ERROR
    residual = float(squares - (by_row**2).sum() / j - (by_column**2).sum() / i)
    df = (i - 1) * (j - 1)
    variance = max(residual, 0.0) * i * j / df
    both = SamplingError(variance, student_quantile(df) * math.sqrt(variance), cubes)
    return (
        subtract_error(independent_error(by_row), both),
        subtract_error(independent_error(by_column), both),
        both,
    )


def design_error(influence: Floats, present: Mask, sampled: tuple[bool, bool]) -> SamplingError:
    """Returns the sampling error of an estimate, counting only the factors that are sampled.

    Args:
        influence: Each member's contribution to the error, of shape (initializations, orders). It sums to
            zero.
        present: Which members have a value.
        sampled: Whether the rows are random draws, and whether the columns are.
    """
    if all(sampled):
        return sum_errors(*crossed_errors(influence, present))
    if not any(sampled):
        return NO_ERROR
    axis = 1 if sampled[0] else 0
    return independent_error(influence.sum(axis)[present.any(axis)])


def skewed_interval(value: float, error: SamplingError) -> Interval:
    """Returns Student's interval around `value`, lengthened on the side of the longer tail.

    A sample that misses the tail of a skewed distribution underestimates both the mean and the variance. So
    on that side the distance d to the bound solves d² = t²·(variance + d·third_cumulant/variance), as it does
    in Wilson's interval for a share.
    """
    if not error.variance > 0:
        return Interval(value, value - error.margin, value + error.margin)
    shift = (error.margin / error.variance) ** 2 * error.third_cumulant / 2
    far = abs(shift) + math.hypot(shift, error.margin)
    below, above = (error.margin, far) if shift > 0 else (far, error.margin)
    return Interval(value, value - below, value + above)


def clip_interval(interval: Interval, low: float, high: float) -> Interval:
    """Clips the bounds to the range that the quantity can take. A NaN bound stays NaN."""
    return Interval(interval.value, min(max(interval.low, low), high), max(min(interval.high, high), low))


def mean_interval(values: ArrayLike, design: Design, bounds: tuple[float, float] | None = None) -> Interval:
    """Estimates the mean of a metric over members, with its 95% interval.

    If fixed initializations each have their own order, the differences between them count as noise, so the
    interval is too wide. No interval can allow for an outcome that is too rare to appear in the sample.

    Args:
        values: One value per member. NaN values are left out.
        design: How the members were drawn.
        bounds: The lowest and highest possible mean. The interval is clipped to them.

    Returns:
        The mean and its interval. The bounds are NaN if the mean is infinite, or if a sampled factor has only
        one level with a value.

    Example:
        A symmetric sample gets Student's interval, here 3 ± 2.776 × √(2.5 / 5).

        >>> np.round(mean_interval([1, 2, 3, 4, 5], Design(5)), 3).tolist()
        [3.0, 1.037, 4.963]
    """
    table = design.table(values, float)
    present = ~np.isnan(table)
    kept = table[present]
    if not kept.size:
        return UNDEFINED
    lowest, highest = float(kept.min()), float(kept.max())
    if math.isinf(lowest) or math.isinf(highest):
        return Interval(lowest + highest, math.nan, math.nan)
    mean = min(max(float(kept.mean()), lowest), highest)
    if not any(design.sampled):
        return Interval(mean, mean, mean)
    scale = highest - lowest or 1.0  # cubes of tiny or huge losses would leave the range of a float
    influence = np.where(present, table - mean, 0.0) / scale / kept.size
    _, below, above = skewed_interval(0.0, design_error(influence, present, design.sampled))
    interval = Interval(mean, mean + scale * below, mean + scale * above)
    return interval if bounds is None else clip_interval(interval, *bounds)


def wilson_bounds(share: Floats | float, n: NDArray | float) -> tuple[Floats, Floats]:
    """Returns the lower and upper bounds of Wilson's score interval for shares of `n` trials."""
    k = Z**2 / n
    centre, half = share + k / 2, np.sqrt(k * share * (1 - share) + k**2 / 4)
    low, high = (centre - half) / (1 + k), (centre + half) / (1 + k)
    return np.where(share == 0, 0.0, low), np.where(share == 1, 1.0, high)


def wilson(share: float, n: float) -> Interval:
    """Returns Wilson's score interval for one share of `n` independent trials."""
    low, high = wilson_bounds(share, n)
    return Interval(share, float(low), float(high))


def dependent_share_interval(share: float, margin: float, trials: float, units: int, floor: bool) -> Interval:
    """Returns Wilson's interval for a share of trials that are not independent.

    It uses the effective sample size, which is the number of independent trials that would give `margin`.

    Args:
        share: The observed share.
        margin: Half the width of its symmetric interval, allowing for the dependence.
        trials: The actual number of trials, which the effective sample size never exceeds.
        units: The number of independent units, such as initializations. A share of 0 or 1 says nothing about
            the dependence, so it counts as this many trials.
        floor: Whether to allow for a kind of unit that the sample missed entirely. The upper bound is then at
            least that for 0 of `units` trials, and the lower bound at most that for all of them.
    """
    if math.isnan(margin):
        return wilson(share, 1)
    if share in (0, 1):
        return wilson(share, units)
    spread = Z**2 * share * (1 - share)
    interval = wilson(share, spread / max(margin**2, spread / trials))
    if not floor:
        return interval
    return Interval(share, min(interval.low, wilson(1, units).low), max(interval.high, wilson(0, units).high))


def share_interval(mask: ArrayLike, design: Design, among: ArrayLike | None = None) -> Interval:
    """Estimates the share of members that meet a condition, with Wilson's 95% interval.

    The members of a crossed design are not independent, so they count as fewer trials: see
    `dependent_share_interval`. The independent units are the initializations, or the orders if only the
    orders are sampled.

    Args:
        mask: Whether each member meets the condition.
        design: How the members were drawn.
        among: Which members to count. By default all are counted.

    Returns:
        The share and its interval, or NaN if no member is counted.

    Example:
        Newcombe (1998) gives 0.2553 to 0.3662 for 81 of 263.

        >>> np.round(share_interval(np.arange(263) < 81, Design(263)), 4).tolist()
        [0.308, 0.2553, 0.3662]
    """
    present = np.ones(design.shape, bool) if among is None else design.table(among, bool)
    hits = design.table(mask, bool) & present
    n = int(np.count_nonzero(present))
    if not n:
        return UNDEFINED
    share = int(np.count_nonzero(hits)) / n
    inits_sampled, orders_sampled = design.sampled
    if not (inits_sampled or orders_sampled):
        return Interval(share, share, share)
    if design.shape[1 if inits_sampled else 0] == 1:
        return wilson(share, n)
    margin = design_error((hits - share * present) / n, present, design.sampled).margin
    units = int(np.count_nonzero(present.any(1 if inits_sampled else 0)))
    return dependent_share_interval(share, margin, n, units, floor=inits_sampled)
