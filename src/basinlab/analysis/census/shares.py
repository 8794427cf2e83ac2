"""The share of a population in each minimum, and what it says about minima that no member reached."""

import math
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.census.shapes import MemberInts, MemberMask
from basinlab.analysis.census.verdict import VERDICTS
from basinlab.analysis.intervals import UNDEFINED, Design, Interval, interval_columns
from basinlab.analysis.kinds import count_kinds
from basinlab.analysis.unplaced import DIVERGED, UNSETTLED, Membership, census_labels, no_minimum_known
from basinlab.errors import InputError

MemberColumns: TypeAlias = pd.DataFrame | Mapping[str, np.ndarray]


def share_columns(minimum: MemberInts, design: Design, minima: int = 0) -> dict[str, np.ndarray]:
    """Measures the share of all members that is in each minimum.

    Args:
        minimum: Each member's label from `census_labels`.
        design: How the members were sampled.
        minima: The number of minima, if the last ones may have no member.

    Returns:
        The columns `minimum`, `count`, `share`, `share_low` and `share_high`. Each `share_high` supposes that
        all the unsettled members belong to that minimum.
    """
    counts = np.bincount(minimum[minimum >= 0], minlength=minima)
    known: dict[int, Interval] = {}
    shares = np.empty((3, len(counts)))
    for number, count in enumerate(counts):
        # Unless the design is crossed, the interval depends on the count alone.
        if count not in known or (count > 1 and min(design.shape) > 1):
            known[count] = Membership.of(minimum == number, minimum).share(design)
        shares[:, number] = known[count]
    columns = dict(zip(("share", "share_low", "share_high"), shares, strict=True))
    return {"minimum": np.arange(len(counts)), "count": counts} | columns


def unseen_share(minimum: MemberInts, design: Design) -> float:
    """Estimates the chance that a new initialization leads to a minimum that has not been seen.

    This is the Good–Turing estimate: the share of members whose minimum no other initialization reached. With
    independent members it is the number of minima seen once over the number of members (Good 1953). Members
    that share an initialization are left out together, since they would confirm each other. Where only the
    orders are a sample, orders take the place of initializations. The estimate says nothing of how many
    minima are unseen, and 0 means only "less than about 3 / initializations".

    Args:
        minimum: Each member's minimum. −1 marks an unsettled member, which `unseen_range` allows for.
        design: How the members were sampled.

    Returns:
        The estimate. It is NaN where nothing is sampled, as on a grid, or where no member has a minimum.
    """
    return unseen_range(minimum, design).value


def unseen_range(minimum: MemberInts, design: Design) -> Interval:
    """Returns `unseen_share`, with the least and the most that the unsettled members could make it.

    At most, each of them reaches a new minimum. At least, each confirms a minimum that one initialization
    reached. The range does not include sampling error.
    """
    table = design.table(minimum, int)
    if not any(design.sampled) or no_minimum_known(table):
        return UNDEFINED
    table = table if design.sampled[0] else table.T
    samples, _ = np.nonzero(table >= 0)
    found, unsettled = table[table >= 0], np.count_nonzero(table == UNSETTLED)
    reached_by = np.bincount(np.unique(found * len(table) + samples) // len(table))
    alone = np.sort(np.bincount(found)[reached_by == 1])[::-1]
    counts = alone.sum(), alone[unsettled:].sum(), alone.sum() + unsettled
    return Interval(*(float(count / table.size) for count in counts))


def _minima_and_losses(members: MemberColumns) -> tuple[np.ndarray, np.ndarray]:
    """Returns each member's minimum or −1, and each minimum's lowest loss or NaN. Saddles do not count."""
    minimum = np.where(np.asarray(members["verdict"]) == "saddle", -1, members["minimum"])
    levels = np.full(minimum.max(initial=-1) + 2, np.nan)
    np.fmin.at(levels, minimum, np.where(minimum < 0, np.nan, members["loss"]))
    return minimum, levels


def is_tied(loss: ArrayLike, best_loss: float, loss_scale: float) -> np.ndarray:
    """Tests whether losses are as low as the best, to within rounding errors.

    Args:
        loss: The losses to test.
        best_loss: The loss to compare them with.
        loss_scale: The natural scale of the landscape's loss, which sets what counts as a tie.

    Returns:
        A boolean for each loss.
    """
    return np.less_equal(loss, best_loss + 1e-8 * (loss_scale + abs(best_loss)))


def at_best(members: MemberColumns, loss_scale: float, best_loss: float) -> MemberMask:
    """Finds the members of the minima with the lowest loss.

    Minima that tie for it all count: a symmetry of the data makes such ties, and only rounding orders them.

    Args:
        members: The columns `verdict`, `minimum` and `loss` of a census.
        loss_scale: The natural scale of the landscape's loss, which sets what counts as a tie.
        best_loss: The lowest loss of a group other than a saddle, or NaN if there is none.

    Returns:
        Whether each member is in such a minimum.
    """
    minimum, levels = _minima_and_losses(members)
    return is_tied(levels[minimum], best_loss, loss_scale)


def best_membership(
    members: MemberColumns, loss_scale: float, best_loss: float, unsettled_loss: float
) -> Membership:
    """Finds the members at the lowest loss, as far as the census could tell.

    Args:
        members: The columns `verdict`, `minimum` and `loss` of a census.
        loss_scale: The landscape's scale of losses, which sets what counts as a tie.
        best_loss: The lowest loss of a group other than a saddle, or NaN if there is none.
        unsettled_loss: The lowest loss of an unsettled member on this landscape, or NaN. The flow only
            descends, so if this is below `best_loss`, no placed member is sure to be at the lowest loss.

    Returns:
        The members that were seen there, those that surely belong there, and those that possibly do.
    """
    best = Membership.of(at_best(members, loss_scale, best_loss), census_labels(members))
    if unsettled_loss < best_loss and not is_tied(best_loss, unsettled_loss, loss_scale):
        return best._replace(surely=np.zeros_like(best.surely))
    return best._replace(blank=best.blank or (math.isnan(best_loss) and not best.exact))


def lowest_unsettled(members: MemberColumns) -> float:
    """Finds the lowest loss that an unsettled member had reached.

    Args:
        members: The columns `verdict`, `minimum` and `loss` of a census.

    Returns:
        That loss, or NaN if no member is unsettled.
    """
    losses = np.asarray(members["loss"], float)[census_labels(members) == UNSETTLED]
    return float(np.fmin.reduce(losses, initial=np.nan))


def best_columns(
    members: MemberColumns,
    design: Design,
    loss_scale: float,
    best_loss: float,
    unsettled_loss: float = math.nan,
) -> dict[str, float]:
    """Measures the share of members at the lowest loss.

    Args:
        members: The columns `verdict`, `minimum` and `loss` of a census.
        design: How the members were sampled.
        loss_scale: The natural scale of the landscape's loss, which sets what counts as a tie.
        best_loss: The lowest loss of a group other than a saddle, or NaN if there is none.
        unsettled_loss: The lowest loss of an unsettled member in the landscape's other cells, or NaN.

    Returns:
        `best_loss`, `best_share`, `best_share_low` and `best_share_high`.
    """
    lowest = float(np.fmin(unsettled_loss, lowest_unsettled(members)))
    share = best_membership(members, loss_scale, best_loss, lowest).share(design)
    return {"best_loss": float(best_loss)} | interval_columns("best_share", share)


def summarise(members: MemberColumns, design: Design, loss_scale: float) -> dict[str, float]:
    """Summarises the census of one cell.

    Args:
        members: The columns `verdict`, `minimum`, `loss`, `moved` and `lowered` of a census.
        design: How the members were sampled.
        loss_scale: The natural scale of the landscape's loss, which sets what counts as a tie.

    Returns:
        The columns of `sweep.cells` that docs/census.md lists: the numbers of groups and of verdicts of each
        kind, the best loss and its share, the unseen share, and how far settling moved the members.
    """
    labels, verdict = census_labels(members), np.asarray(members["verdict"])
    numbers, firsts = np.unique(labels, return_index=True)
    counts: Mapping[str, float] = count_kinds(verdict[firsts[numbers >= 0]])
    return (
        (dict.fromkeys(counts, math.nan) if no_minimum_known(labels) else dict(counts))
        | best_columns(members, design, loss_scale, np.fmin.reduce(_minima_and_losses(members)[1]))
        | interval_columns(
            "unseen_share", unseen_range(np.where(verdict == "saddle", DIVERGED, labels), design)
        )
        | {"unsettled_loss_min": lowest_unsettled(members)}
        | {f"{name}_median": _median(np.asarray(members[name])) for name in ("moved", "lowered")}
        | {f"verdict_{name}": int(np.count_nonzero(verdict == name)) for name in VERDICTS}
    )


def _median(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if known.size else math.nan


def sample_members(design: Design, count: int, seed: int = 0) -> tuple[MemberInts, Design]:
    """Draws a random sample of the members, for a cheaper census.

    A crossed design is sampled by initializations and by orders, so that it stays crossed.

    Args:
        design: How all the members were sampled.
        count: The most members to draw.
        seed: The seed of the draw.

    Returns:
        The indices of the members drawn, in order, and the design of that sample.

    Example:
        >>> members, sample = sample_members(Design(inits=100, orders=10), count=20)
        >>> len(members), sample.shape
        (20, (5, 4))
    """
    if count < 1:
        raise InputError(f"a census needs a sample of at least 1 member, not {count}")
    if count >= design.members:
        return np.arange(design.members), design
    all_inits, all_orders = design.shape
    orders = min(all_orders, max(math.isqrt(count), count // all_inits))
    inits = min(all_inits, count // orders)
    rng = np.random.default_rng(seed)
    rows, columns = np.sort(rng.permutation(all_inits)[:inits]), np.sort(rng.permutation(all_orders)[:orders])
    sample = Design(
        inits,
        None if design.orders is None else orders,
        design.random_inits or inits < all_inits,
        design.random_orders or orders < all_orders,
    )
    return (rows[:, None] * all_orders + columns).ravel(), sample
