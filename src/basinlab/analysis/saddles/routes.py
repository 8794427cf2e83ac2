"""The lowest routes through a graph of minima and saddles. It needs only the table of saddles."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet


class Crossing(NamedTuple):
    """One saddle on a route, with the minimum before it and the minimum after it."""

    saddle: int
    loss: float
    before: int
    after: int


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
    joining = saddles[(saddles["minimum_a"] >= 0) & (saddles["minimum_b"] >= 0)]
    joining = joining.sort_values("loss", kind="stable")
    columns = [joining[name].tolist() for name in ("saddle", "loss", "minimum_a", "minimum_b")]
    sets = DisjointSet(columns[2] + columns[3])
    return [each for each in map(Crossing, *columns) if sets.merge(each.before, each.after)]


def lowest_routes(tree: list[Crossing], start: int) -> dict[int, list[Crossing]]:
    """Returns the route from `start` to each minimum that `tree`, from `merging_saddles`, joins it to."""
    exits = defaultdict(list)
    for each in tree:
        exits[each.before].append(each)
        exits[each.after].append(each._replace(before=each.after, after=each.before))
    routes, waiting = {start: list[Crossing]()}, [start]
    while waiting:
        for each in exits[waiting.pop()]:
            if each.after not in routes:
                routes[each.after] = [*routes[each.before], each]
                waiting.append(each.after)
    return routes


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
    tree = merging_saddles(saddles)
    routes = {start: lowest_routes(tree, start) for start in set(pairs["minimum"])}
    found = np.tile([np.nan, -1, np.nan], (len(pairs), 1))
    for row, (start, end) in enumerate(zip(pairs["minimum"], pairs["other_minimum"], strict=True)):
        if route := routes[start].get(end):
            highest = max(route, key=lambda each: each.loss)
            found[row] = highest.loss, highest.saddle, len(route)
    return pairs.assign(saddle_loss=found[:, 0], saddle=found[:, 1].astype(int), saddles_crossed=found[:, 2])
