"""Chooses the points at which searches for transition states begin."""

import numpy as np

from basinlab.analysis.census.alignment import arrangement, rearranged
from basinlab.analysis.census.shapes import MemberInts
from basinlab.analysis.saddles.terrain import Terrain
from basinlab.engine.shapes import WeightMatrix

OUT, NEAREST, ANY_COPY, SHRUNK = range(4)
# On XOR 2-2-1, 300 searches of each kind found 10, 7, 13 and 11 of the 13 levels.
KIND_SHARES = (0.3, 0.15, 0.35, 0.2)
JITTER = 0.03  # takes a point off any plane of symmetry, which a search could not leave


def starting_points(
    terrain: Terrain, minima: WeightMatrix, origins: MemberInts, rng: np.random.Generator
) -> WeightMatrix:
    """Draws a starting point for each search. Each is of one of four kinds.

    | Kind | The search begins |
    |---|---|
    | out | at a random displacement of its minimum, of 0.1 to 2 natural units for each weight |
    | nearest | on the line to another minimum, whose units are aligned with this one's |
    | any copy | on the line to a random symmetric copy of any minimum, which may be this one |
    | shrunk | on the line to zero weights, where the units of a network all meet |

    Args:
        terrain: The landscape.
        minima: The known minima.
        origins: The row in `minima` from which each search sets out.
        rng: The source of the random draws.
    """
    count, size = len(origins), minima.shape[1]
    kinds, here = rng.choice(len(KIND_SHARES), count, p=KIND_SHARES), minima[origins]
    other = (origins + rng.integers(1, max(len(minima), 2), count)) % len(minima)
    there = minima[np.where(kinds == NEAREST, other, rng.integers(len(minima), size=count))]
    # The copy that is nearest to a random point is a random copy.
    references = np.where((kinds == NEAREST)[:, None], here, rng.normal(size=(count, size)))
    for row in np.flatnonzero((kinds == NEAREST) | (kinds == ANY_COPY)):
        there[row] = rearranged(there[[row]], arrangement(terrain.symmetry, references[row], there[[row]]))[0]
    there[kinds == SHRUNK] = 0
    out = (kinds == OUT) | (there == here).all(1)
    way = np.where(kinds == SHRUNK, 1 - rng.random(count) ** 2, rng.uniform(0.2, 0.8, count)) * ~out
    spread = np.where(out, 0.1 * 20 ** rng.random(count), JITTER)
    noise = rng.normal(size=(count, size)) * spread[:, None] * terrain.scales.weights
    return here + way[:, None] * (there - here) + noise
