"""Numbers the minima that only the search found. They count on from the census's, whose numbers stand."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from basinlab.measurements.census.results import stored_ends
from basinlab.measurements.kit.base import CellContext
from basinlab.measurements.kit.minima import landscapes
from basinlab.measurements.kit.results import Results

if TYPE_CHECKING:
    from basinlab.analysis.census import EndPoints
    from basinlab.analysis.saddles import SaddleGraph


def strict_ends(like: EndPoints, graph: SaddleGraph) -> EndPoints:
    """Returns the graph's minima as end points on the landscape of `like`."""
    loss = graph.minima["loss"].to_numpy()
    verdict, spread = np.full(len(loss), "minimum"), np.zeros(len(loss), bool)
    return replace(
        like, weights=graph.minimum_weights, verdict=verdict, spread=spread, loss=loss, fit=like.fit[:0]
    )


def continued_numbers(
    known: Sequence[EndPoints], numbers: Sequence[Sequence[int]], found: Sequence[EndPoints]
) -> list[np.ndarray]:
    """Numbers more minima of one landscape.

    Args:
        known: The groups of some censuses.
        numbers: The number of each of those groups, from 0 and with none left out.
        found: Lists of minima. Those that are not among `known` get the next numbers, from the lowest loss.

    Returns:
        The numbers of each list in `found`.
    """
    from basinlab.analysis.census import match_minima

    matched = match_minima([*known, *found]).numbers
    shared = dict(zip(chain(*matched[: len(known)]), chain(*numbers), strict=True))
    new = sorted(set(chain(*matched)) - shared.keys())
    first = max(chain(*numbers), default=-1) + 1
    shared |= {each: first + place for place, each in enumerate(new)}
    return [np.array([shared[each] for each in own], int) for own in matched[len(known) :]]


def match_unreached(results: Results, cells: Sequence[int]) -> None:
    """Adds to the listings of one landscape's cells the numbers of the minima that each did not reach."""
    listings = [results.listing(cell) for cell in cells]
    if searched := [each for each in listings if "saddles" in each.analyses]:
        numbers = continued_numbers(
            [stored_ends(results, cell) for cell in cells],
            [each.minima or [] for each in listings],
            [stored_ends(results, each.cell, "saddles") for each in searched],
        )
        for listing, more in zip(searched, numbers, strict=True):
            listing.minima = [*(listing.minima or ()), *more.tolist()]


def number_unreached(results: Results, contexts: Sequence[CellContext]) -> None:
    """Calls `match_unreached` for each landscape, once the census has numbered its own minima."""
    for cells in landscapes(results).values():
        match_unreached(results, cells)
