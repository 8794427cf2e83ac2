"""Groups members into clusters by which pairs of them are connected, without measuring every pair."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from basinlab.analysis.intervals import UNDEFINED, Interval, wilson
from basinlab.analysis.pairs import draw_pairs

CHECKS_SHARE = 8  # one line in this many checks pairs within clusters, and one those across clusters
MOST_INTRANSITIVE = 0.1  # above this intransitivity, there are no clear clusters

Members = Int[np.ndarray, " members"]
AreConnected = Callable[[Members, Members], Bool[np.ndarray, " members"]]


class Clustering(NamedTuple):
    """The clusters of a population.

    Attributes:
        clusters: The members of each cluster, the largest cluster first. Each begins with its centre.
        unplaced: The members that are connected to no centre, and were left when the lines ran out.
        intransitivity: Among the pairs of placed members that share a cluster or are connected, the share
            that do only one of the two. It is 0 if connectivity is transitive, and NaN if there is no such
            pair. Its interval is for the sampling of the pairs.
    """

    clusters: list[Members]
    unplaced: Members
    intransitivity: Interval


def find_clusters(
    members: Members,
    are_connected: AreConnected,
    known: dict[tuple[int, int], bool],
    most_lines: int,
    seed: int = 0,
) -> Clustering:
    """Groups members around centres, as in the pivot algorithm of Ailon, Charikar and Newman (2008).

    A centre's cluster is every member that is connected to it and in no earlier cluster. The next centre is
    the remaining member with the most known connections to the other remaining ones. k clusters of N members
    take at most kN lines. Random pairs within and across the clusters then check the grouping.

    Args:
        members: The members to group. Earlier ones are preferred as centres.
        are_connected: Measures pairs of members. It is never asked about a pair twice.
        known: What is known already, by the pair's lower and higher member. New pairs are added to it.
        most_lines: The most pairs to know in the end. The first centre's lines are always measured.
        seed: The seed for drawing the pairs that check the grouping.

    Returns:
        The clusters, and how far connectivity departs from them.

    Example:
        >>> found = find_clusters(np.arange(5), lambda a, b: a % 2 == b % 2, {}, most_lines=10)
        >>> [cluster.tolist() for cluster in found.clusters], found.intransitivity.value
        ([[0, 2, 4], [1, 3]], 0.0)
    """

    def keys(first: Members, second: Members) -> list[tuple[int, int]]:
        return list(zip(np.minimum(first, second).tolist(), np.maximum(first, second).tolist(), strict=True))

    def connected(pairs: list[tuple[int, int]]) -> np.ndarray:
        if new := [pair for pair in pairs if pair not in known]:
            known.update(zip(new, map(bool, are_connected(*np.array(new).T)), strict=True))
        return np.array([known[pair] for pair in pairs], bool)

    checks = max(most_lines // CHECKS_SHARE, 1)
    for_centres = most_lines if most_lines >= math.comb(len(members), 2) else most_lines - 2 * checks
    links = np.array([pair for pair, linked in known.items() if linked], int).reshape(-1, 2)
    clusters, left = list[Members](), members
    while len(left):
        links = links[np.isin(links, left).all(1)]
        centre = left[np.bincount(links.ravel(), minlength=left.max() + 1)[left].argmax()]
        others = left[left != centre]
        pairs = keys(np.full_like(others, centre), others)
        if clusters and len(known) + sum(pair not in known for pair in pairs) > max(for_centres, len(known)):
            break
        joins = connected(pairs)
        clusters.append(np.append(centre, others[joins]))
        left = others[~joins]
    clusters.sort(key=len, reverse=True)
    if not clusters:
        return Clustering(clusters, left, UNDEFINED)

    rng, sizes = np.random.default_rng(seed), np.array([len(cluster) for cluster in clusters])

    def contrary(rows: list[Members], within: bool) -> np.ndarray:
        """Estimates the number of pairs whose line contradicts the clusters, with its bounds.

        Pairs that are known count exactly, and the others are sampled.
        """
        row_of = {member: number for number, row in enumerate(rows) for member in row.tolist()}
        seen = [
            linked != within
            for (a, b), linked in known.items()
            if a in row_of and b in row_of and (row_of[a] == row_of[b]) == within
        ]
        first, second, possible = draw_pairs(np.array([len(row) for row in rows]), checks, rng, within)
        listed = np.concatenate(rows)
        new = [pair for pair in keys(listed[first], listed[second]) if pair not in known]
        against = connected(new) != within
        rate = wilson(against.mean(), len(new)) if new else (np.mean(seen or 0), 0, 1)
        return sum(seen) + against.sum() + (possible - len(seen) - len(new)) * np.array(rate)

    broken, bridged = contrary([cluster[1:] for cluster in clusters], True), contrary(clusters, False)
    together = (sizes * (sizes - 1) // 2).sum() + bridged
    with np.errstate(invalid="ignore"):
        shares = (broken + bridged) / together
    return Clustering(
        clusters, left, Interval(*map(float, np.nan_to_num(shares))) if together[0] else UNDEFINED
    )
