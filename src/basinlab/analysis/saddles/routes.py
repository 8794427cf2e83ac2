"""The lowest routes through a graph of minima and saddles. It needs only the table of saddles."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from basinlab.analysis.census.grouping import TIED_LOSS


class Crossing(NamedTuple):
    """One saddle on a route, with the minimum before it and the minimum after it."""

    saddle: int
    loss: float
    before: int
    after: int


def _crossings(saddles: pd.DataFrame) -> list[Crossing]:
    """Lists the saddles that have a known minimum on both sides, from the lowest."""
    rows = saddles[(saddles["minimum_a"] >= 0) & (saddles["minimum_b"] >= 0)].sort_values("loss")
    level = (rows["loss"].diff() > TIED_LOSS * rows["loss"].abs()).cumsum()
    rows = rows.iloc[np.lexsort((rows["saddle"], level))]  # so that rounding errors order no tie
    return [*map(Crossing, *(rows[name].tolist() for name in ("saddle", "loss", "minimum_a", "minimum_b")))]


def merging_saddles(saddles: pd.DataFrame) -> list[Crossing]:
    """Lists the saddles at which two sets of minima first join, as the loss rises.

    They are the branch points of the disconnectivity graph. They form a minimum spanning tree, in which the
    route between any two minima has the lowest highest point of all the routes between them.

    Args:
        saddles: A table with the columns `saddle`, `loss`, `minimum_a` and `minimum_b`.

    Returns:
        Those saddles, from the lowest.

    Example:
        >>> rows = {"saddle": [0, 1, 2], "loss": [1, 2, 3], "minimum_a": [0, 1, 0], "minimum_b": [2, 2, 1]}
        >>> [each.saddle for each in merging_saddles(pd.DataFrame(rows))]
        [0, 1]
    """
    crossings = _crossings(saddles)
    sets = DisjointSet(end for each in crossings for end in (each.before, each.after))
    return [each for each in crossings if sets.merge(each.before, each.after)]


def _routes(crossings: list[Crossing], start: int) -> dict[int, list[Crossing]]:
    """Returns a route with the fewest of these crossings, from `start` to each minimum that they lead to."""
    exits = defaultdict(list)
    for each in crossings:
        exits[each.before].append(each)
        exits[each.after].append(each._replace(before=each.after, after=each.before))
    routes, waiting = {start: list[Crossing]()}, deque([start])
    while waiting:
        for each in exits[waiting.popleft()]:
            if each.after not in routes:
                routes[each.after] = [*routes[each.before], each]
                waiting.append(each.after)
    return routes


def lowest_routes(saddles: pd.DataFrame, start: int, ends: Iterable[int]) -> dict[int, list[Crossing]]:
    """Finds the lowest route from `start` to each of `ends` that has one.

    Of the routes whose highest saddle is lowest, it is one that crosses the fewest.
    """
    crossings, in_tree = _crossings(saddles), _routes(merging_saddles(saddles), start)

    @cache
    def under(level: float) -> dict[int, list[Crossing]]:
        return _routes([each for each in crossings if each.loss <= level + TIED_LOSS * abs(level)], start)

    levels = {end: [each.loss for each in in_tree[end]] for end in ends if end in in_tree}
    return {end: under(max(losses))[end] if losses else [] for end, losses in levels.items()}


def components(saddles: pd.DataFrame, count: int) -> np.ndarray:
    """Numbers the connected sets among the minima 0 to `count` − 1, in the order of their first minima."""
    sets = DisjointSet(range(count))
    for each in merging_saddles(saddles):
        sets.merge(each.before, each.after)
    return pd.factorize(np.array([sets[minimum] for minimum in range(count)], int))[0]


def true_barriers(saddles: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Finds the highest point on the lowest known path between each of some pairs of minima.

    That is min over paths of max over the path of the loss, where a path may end at any symmetric copy of the
    second minimum. It is an upper bound on the true value, and equals it if no low saddle is missing.

    Args:
        saddles: A table with the columns `saddle`, `loss`, `minimum_a` and `minimum_b`.
        pairs: A table with the columns `minimum` and `other_minimum`.

    Returns:
        `pairs` with that loss as `saddle_loss`, the `saddle` that has it, and the number of saddles that the
        path crosses as `saddles_crossed`. Where no path is known they are NaN, −1 and NaN.

    Example:
        The way from minimum 0 to minimum 1 is lower through minimum 2 than over the saddle between them.

        >>> rows = {"saddle": [0, 1, 2], "loss": [1, 2, 3], "minimum_a": [0, 1, 0], "minimum_b": [2, 2, 1]}
        >>> true_barriers(pd.DataFrame(rows), pd.DataFrame({"minimum": [0], "other_minimum": [1]}))
           minimum  other_minimum  saddle_loss  saddle  saddles_crossed
        0        0              1          2.0       1              2.0
    """
    ends = pairs.groupby("minimum")["other_minimum"]
    routes = {start: lowest_routes(saddles, start, ends.get_group(start)) for start in set(pairs["minimum"])}
    found = np.tile([np.nan, -1, np.nan], (len(pairs), 1))
    for row, (start, end) in enumerate(zip(pairs["minimum"], pairs["other_minimum"], strict=True)):
        if route := routes[start].get(end):
            highest = max(route, key=lambda each: each.loss)
            found[row] = highest.loss, highest.saddle, len(route)
    return pairs.assign(saddle_loss=found[:, 0], saddle=found[:, 1].astype(int), saddles_crossed=found[:, 2])


def disconnectivity_tree(saddles: pd.DataFrame, minima: Sequence[int]) -> pd.DataFrame:
    """Lays out the disconnectivity graph of some minima, so that no two branches cross.

    Each minimum has a branch that rises to the lowest loss at which a known path joins it to a lower one of
    `minima`. That path may pass through minima that are left out.

    Args:
        saddles: A table with the columns `saddle`, `loss`, `minimum_a` and `minimum_b`.
        minima: The numbers of the minima to lay out, from the lowest loss.

    Returns:
        A row for each `minimum`, from left to right. Its branch ends at the `saddle` with the loss
        `saddle_loss`, on the branch of the minimum `joins`. Where it joins none, they are −1, NaN and −1.

    Example:
        >>> rows = {"saddle": [0, 1, 2], "loss": [1, 2, 3], "minimum_a": [0, 1, 0], "minimum_b": [2, 2, 1]}
        >>> disconnectivity_tree(pd.DataFrame(rows), [0, 1])
           minimum  joins  saddle  saddle_loss
        0        0     -1      -1          NaN
        1        1      0       1          2.0
    """
    tree, rank = merging_saddles(saddles), {minimum: place for place, minimum in enumerate(minima)}
    sets = DisjointSet([*minima, *(end for each in tree for end in (each.before, each.after))])
    leaves = {minimum: [minimum] for minimum in minima}  # of each set, from left to right
    ends = dict.fromkeys(minima, (-1, -1, np.nan))

    def lowest(side: list[int]) -> int:
        return min(side, key=rank.__getitem__)

    for each in tree:
        sides = [side for end in (each.before, each.after) if (side := leaves.pop(sets[end], None))]
        sides.sort(key=lambda side: rank[lowest(side)])
        if len(sides) == 2:
            trunk = lowest(sides[0])
            ends[lowest(sides[1])] = trunk, each.saddle, each.loss
            if 2 * sides[0].index(trunk) < len(sides[0]) - 1:  # keeps the trunk near the middle
                sides.reverse()
        sets.merge(each.before, each.after)
        if sides:
            leaves[sets[each.before]] = [leaf for side in sides for leaf in side]
    order = [leaf for side in sorted(leaves.values(), key=lambda side: rank[lowest(side)]) for leaf in side]
    rows = [(minimum, *ends[minimum]) for minimum in order]
    return pd.DataFrame(rows, columns=["minimum", "joins", "saddle", "saddle_loss"])
