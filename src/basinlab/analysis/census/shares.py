"""Shares of a population by minimum, and what they say about minima that no member reached."""

import math
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.census.verdict import VERDICTS
from basinlab.analysis.intervals import UNDEFINED, Design, Interval, columns_of
from basinlab.analysis.kinds import count_kinds
from basinlab.analysis.unplaced import DIVERGED, UNSETTLED, Membership, census_labels, nobody_placed
from basinlab.errors import InputError

Columns: TypeAlias = pd.DataFrame | Mapping[str, np.ndarray]


def share_columns(minimum: np.ndarray, design: Design) -> dict[str, np.ndarray]:
    """minimum, count, share, share_low and share_high. Shares are of all members.

    `minimum` holds `census_labels`. Each `share_high` counts all the unsettled members in that minimum.
    """
    counts = np.bincount(minimum[minimum >= 0])
    known: dict[int, Interval] = {}
    shares = np.empty((3, len(counts)))
    for number, count in enumerate(counts):
        # Unless the design is crossed, the interval depends on the count alone.
        if count not in known or (count > 1 and min(design.shape) > 1):
            known[count] = Membership.of(minimum == number, minimum).share(design)
        shares[:, number] = known[count]
    columns = dict(zip(("share", "share_low", "share_high"), shares, strict=True))
    return {"minimum": np.arange(len(counts)), "count": counts} | columns


def unseen_share(minimum: np.ndarray, design: Design) -> float:
    """The Good–Turing estimate of the chance that a new start leads to a minimum not yet seen.

    It is the share of members whose minimum no other start reached: with independent members, the number of
    minima seen once over the number of members (Good 1953). Members that share a start are left out together,
    since they would confirm each other. Where only the orders are a sample, orders take the place of starts.
    NaN where nothing is sampled, as on a grid, or where no member is placed. It says nothing of how many
    minima are unseen, and 0 means only "less than about 3 / starts". `unseen_range` allows for the members
    labelled −1, which are unsettled.
    """
    return unseen_range(minimum, design).value


def unseen_range(minimum: np.ndarray, design: Design) -> Interval:
    """`unseen_share`, with the least and the most that it could be once the unsettled members were placed.

    At most, each of them reaches a new minimum. At least, each confirms a minimum that one start reached.
    The range holds no sampling error.
    """
    table = design.table(minimum, int)
    if not any(design.sampled) or nobody_placed(table):
        return UNDEFINED
    table = table if design.sampled[0] else table.T
    draws, _ = np.nonzero(table >= 0)
    found, unsettled = table[table >= 0], np.count_nonzero(table == UNSETTLED)
    reached_by = np.bincount(np.unique(found * len(table) + draws) // len(table))
    alone = np.sort(np.bincount(found)[reached_by == 1])[::-1]
    counts = alone.sum(), alone[unsettled:].sum(), alone.sum() + unsettled
    return Interval(*(float(count / table.size) for count in counts))


def _counted(members: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Each member's minimum or −1, and each minimum's lowest loss or NaN. Saddles do not count as minima."""
    minimum = np.where(np.asarray(members["verdict"]) == "saddle", -1, members["minimum"])
    levels = np.full(minimum.max(initial=-1) + 2, np.nan)
    np.fmin.at(levels, minimum, np.where(minimum < 0, np.nan, members["loss"]))
    return minimum, levels


def is_tied(loss: ArrayLike, best_loss: float, loss_scale: float) -> np.ndarray:
    return np.less_equal(loss, best_loss + 1e-8 * (loss_scale + abs(best_loss)))


def at_best(members: Columns, loss_scale: float, best_loss: float) -> np.ndarray:
    """The members of the minima at `best_loss`.

    Minima that tie for it all count: a symmetry of the data makes such ties, and only rounding orders them.
    """
    minimum, levels = _counted(members)
    return is_tied(levels[minimum], best_loss, loss_scale)


def best_membership(
    members: Columns, loss_scale: float, best_loss: float, unsettled_loss: float
) -> Membership:
    """The members at the lowest loss, as far as the census could tell.

    Args:
        members: The columns `verdict`, `minimum` and `loss` of a census.
        loss_scale: The landscape's scale of losses, which sets what counts as a tie.
        best_loss: The lowest loss of a group other than a saddle, or NaN if there is none.
        unsettled_loss: The lowest loss of an unsettled member on this landscape, or NaN. The flow only
            descends, so if this is below `best_loss`, no placed member is sure to be at the lowest loss.
    """
    best = Membership.of(at_best(members, loss_scale, best_loss), census_labels(members))
    if unsettled_loss < best_loss and not is_tied(best_loss, unsettled_loss, loss_scale):
        return best._replace(surely=np.zeros_like(best.surely))
    return best._replace(blank=best.blank or (math.isnan(best_loss) and not best.exact))


def lowest_unsettled(members: Columns) -> float:
    """The lowest loss that an unsettled member had reached, or NaN if there is none."""
    losses = np.asarray(members["loss"], float)[census_labels(members) == UNSETTLED]
    return float(np.fmin.reduce(losses, initial=np.nan))


def best_columns(
    members: Columns, design: Design, loss_scale: float, best_loss: float, unsettled_loss: float = math.nan
) -> dict[str, float]:
    """`best_loss`, and `best_share` with its interval. `unsettled_loss` is the lowest of other cells."""
    lowest = float(np.fmin(unsettled_loss, lowest_unsettled(members)))
    share = best_membership(members, loss_scale, best_loss, lowest).share(design)
    return {"best_loss": float(best_loss)} | columns_of("best_share", share)


def summarise(members: Columns, design: Design, loss_scale: float) -> dict[str, float]:
    """A cell's results, from its members' `verdict`, `minimum`, `loss`, `moved` and `lowered`."""
    labels, verdict = census_labels(members), np.asarray(members["verdict"])
    numbers, firsts = np.unique(labels, return_index=True)
    counts: Mapping[str, float] = count_kinds(verdict[firsts[numbers >= 0]])
    return (
        (dict.fromkeys(counts, math.nan) if nobody_placed(labels) else dict(counts))
        | best_columns(members, design, loss_scale, np.fmin.reduce(_counted(members)[1]))
        | columns_of("unseen_share", unseen_range(np.where(verdict == "saddle", DIVERGED, labels), design))
        | {"unsettled_loss_min": lowest_unsettled(members)}
        | {f"{name}_median": _median(np.asarray(members[name])) for name in ("moved", "lowered")}
        | {f"verdict_{name}": int(np.count_nonzero(verdict == name)) for name in VERDICTS}
    )


def _median(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if known.size else math.nan


def sample_members(design: Design, count: int, seed: int = 0) -> tuple[np.ndarray, Design]:
    """The numbers of at most `count` members, drawn at random, and the design of that sample.

    A crossed design is sampled by starts and by orders, so that it stays crossed.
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
