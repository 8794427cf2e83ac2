"""Shares of a population by minimum, and what they say about minima that no member reached."""

import math

import numpy as np
import pandas as pd

from basinlab.analysis.census.verdict import VERDICTS
from basinlab.analysis.intervals import Design, Interval, share_interval
from basinlab.errors import InputError


def minimum_shares(minimum: np.ndarray, design: Design) -> pd.DataFrame:
    """minimum, count, share, share_low and share_high. Shares are of all members, the unsettled included."""
    counts = np.bincount(minimum[minimum >= 0])
    known: dict[int, Interval] = {}
    rows = []
    for number, count in enumerate(counts):
        # Unless the design is crossed, the interval depends on the count alone.
        if count not in known or (count > 1 and min(design.shape) > 1):
            known[count] = share_interval(minimum == number, design)
        rows.append(known[count])
    table = pd.DataFrame(rows, columns=["share", "share_low", "share_high"], dtype=float)
    return pd.concat([pd.DataFrame({"minimum": np.arange(len(counts)), "count": counts}), table], axis=1)


def unseen_share(minimum: np.ndarray, design: Design) -> float:
    """The Good–Turing estimate of the chance that a new start leads to a minimum not yet seen.

    It is the share of members whose minimum no other start reached: with independent members, the number of
    minima seen once over the number of members (Good 1953). Members that share a start are left out together,
    since they would confirm each other. Where only the orders are a sample, orders take the place of starts.
    NaN where nothing is sampled, as on a grid. It says nothing of how many minima are unseen, or of where
    the unsettled members would end, and 0 means only "less than about 3 / starts".
    """
    if not any(design.sampled):
        return math.nan
    table = design.table(minimum, int)
    table = table if design.sampled[0] else table.T
    draws, _ = np.nonzero(table >= 0)
    found = table[table >= 0]
    reached_by = np.bincount(np.unique(found * len(table) + draws) // len(table))
    return float(np.count_nonzero(reached_by[found] == 1) / table.size)


def _counted(members: pd.DataFrame) -> pd.Series:
    """Saddles have numbers, but are not counted as minima."""
    return (members["minimum"] >= 0) & (members["verdict"] != "saddle")


def _levels(members: pd.DataFrame) -> pd.Series:
    return members[_counted(members)].groupby("minimum")["loss"].min()


def at_best(members: pd.DataFrame, loss_scale: float = 1.0, best_loss: float | None = None) -> np.ndarray:
    """The members at the lowest loss found, or at `best_loss` if another cell found a lower one.

    Minima that tie for it all count: a symmetry of the data makes such ties, and only rounding orders them.
    """
    levels = _levels(members)
    best_loss = levels.min() if best_loss is None else best_loss
    best = levels.index[levels <= best_loss + 1e-8 * (loss_scale + abs(best_loss))]
    return (_counted(members) & members["minimum"].isin(best)).to_numpy()


def summarise(
    members: pd.DataFrame, design: Design, loss_scale: float = 1.0, best_loss: float | None = None
) -> dict[str, float]:
    """A cell's figures, from its members' `verdict`, `minimum`, `loss`, `moved` and `lowered`."""
    minimum, levels = np.where(_counted(members), members["minimum"], -1), _levels(members)
    best_loss = levels.min() if best_loss is None else best_loss
    share = share_interval(at_best(members, loss_scale, best_loss), design)
    return {
        "minima_found": len(levels),
        "best_loss": float(best_loss),
        "best_share": share.value,
        "best_share_low": share.low,
        "best_share_high": share.high,
        "unseen_share": unseen_share(minimum, design),
        "moved_median": float(members["moved"].dropna().median()),
        "lowered_median": float(members["lowered"].dropna().median()),
    } | {f"verdict_{name}": int((members["verdict"] == name).sum()) for name in VERDICTS}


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
