"""Follows the gradient flow down both sides of transition states, to the minima that they join."""

from collections.abc import Callable
from functools import partial

import numpy as np

from basinlab.analysis.census.flow import follow
from basinlab.analysis.census.settling import settle
from basinlab.analysis.census.shapes import MemberInts, MemberMask
from basinlab.analysis.census.values import losses
from basinlab.analysis.census.verdict import UNBOUNDED
from basinlab.analysis.saddles.terrain import Terrain
from basinlab.engine.compiler import arithmetic
from basinlab.engine.shapes import WeightMatrix

PUSHES = (1e-3, 1e-4, 1e-5, 1e-6)  # natural units; the lowest saddles beside XOR's zero weights are 0.05 away
MOST_SADDLES = 4  # that one descent may come to rest on

PathWriter = Callable[[MemberInts, WeightMatrix], None]


def descend(
    terrain: Terrain, saddles: WeightMatrix, record: PathWriter | None = None
) -> tuple[WeightMatrix, MemberMask]:
    """Steps off each saddle both ways along its unstable direction, and settles as the census does.

    A symmetry can hold the flow in a plane, and bring it to rest on another saddle. It is then pushed off
    that one too, so the descent still never rises.

    Args:
        terrain: The landscape.
        saddles: The flat weights of one or more transition states.
        record: Is called with the rows and the weights of the descents as they move.

    Returns:
        The end of each descent, and whether that is a strict minimum. Saddle i has the rows 2i and 2i + 1.
    """
    ends, sides = saddles.repeat(2, 0), np.tile([1.0, -1.0], len(saddles))
    rows, is_minimum = np.arange(len(ends)), np.zeros(len(ends), bool)
    floor = np.minimum(losses(terrain.field, ends), 0) - UNBOUNDED * terrain.scales.loss
    for _ in range(MOST_SADDLES):
        if not rows.size:
            break
        on_step = partial(_record_rows, record, rows) if record else None
        pushed = _pushed_off(terrain, ends[rows], sides[rows])
        with arithmetic("float64"):
            flow = follow(terrain.field, terrain.scales, pushed, floor=floor[rows], on_step=on_step)
        settled = settle(terrain.field.landscape, flow.weights)
        ends[rows], is_minimum[rows] = settled.weights, settled.verdict == "minimum"
        if record:
            record(rows, settled.weights)
        rows = rows[settled.verdict == "saddle"]
    return ends, is_minimum


def _record_rows(record: PathWriter, rows: MemberInts, moving: MemberInts, weights: WeightMatrix) -> None:
    record(rows[moving], weights)


def _pushed_off(terrain: Terrain, saddles: WeightMatrix, sides: np.ndarray) -> WeightMatrix:
    """Moves each saddle along its unstable direction, no further than the quadratic model holds."""
    modes = terrain.modes(saddles, natural=False)
    direction, curvature = modes.directions[:, 0] * sides[:, None], modes.curvatures[:, 0]
    unit = 1 / np.linalg.norm(direction / terrain.scales.weights, axis=1)
    pushed, rows = saddles.copy(), np.arange(len(saddles))
    for push in PUSHES:
        if not rows.size:
            break
        pushed[rows] = saddles[rows] + push * unit[rows, None] * direction[rows]
        after = terrain.modes(pushed[rows], natural=False)
        slope = (after.slopes * (after.directions * direction[rows, None]).sum(2)).sum(1)
        rows = rows[~(abs(slope / (push * unit[rows] * curvature[rows]) - 1) < 0.5)]
    return pushed
