"""Aligns and interpolates any two members of a stored sweep, for `Sweep.align` and `Sweep.interpolate`."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.connectivity.aligning import check_alignment
from basinlab.analysis.connectivity.corrections import check_repair
from basinlab.analysis.connectivity.measures import Lines
from basinlab.analysis.serial import on_one_thread
from basinlab.engine.landscape import Landscape, Objective
from basinlab.errors import InputError
from basinlab.measurements.kit.results import Results, trained_weights

End = int | tuple[int, int] | ArrayLike  # a member, a cell with one of its members, or flat weights
Landscapes = Callable[[int], Landscape]

MOST_POINTS = 10_000


def _shapes(objective: Objective) -> str:
    return ", ".join("×".join(map(str, leaf.shape)) or "1" for leaf in jax.tree.leaves(objective.template))


def _what_changes_the_function(results: Results, cell: int, other: int) -> str | None:
    """Names a difference between two cells under which the same weights give other predictions."""
    ours, theirs = results.listing(cell).config, results.listing(other).config
    for key in sorted(ours.keys() | theirs.keys()):
        if key.startswith("model.") and key != "model.dropout" and ours.get(key) != theirs.get(key):
            return key
    first, second = results.data(cell), results.data(other)
    if (first.input_names, first.shape, first.classes) != (second.input_names, second.shape, second.classes):
        return "the columns, the shape or the classes of their data"
    scalings = ("input_offset", "input_scale", "target_offset", "target_scale")
    same = all(np.array_equal(getattr(first, name), getattr(second, name)) for name in scalings)
    return None if same else "the standardisation of their data"


def _weights(
    results: Results, cell: int, end: Any, objective: Objective, landscapes: Landscapes
) -> np.ndarray:
    """Returns the flat weights at one end of a line, if they fit the model of `cell`."""
    if isinstance(end, tuple) and len(end) == 2 and all(isinstance(each, Integral) for each in end):
        if (theirs := _shapes(landscapes(end[0]).objective)) != _shapes(objective):
            raise InputError(
                f"there is no line between members of different shapes: the weights of cell {cell} have the "
                f"shapes {_shapes(objective)}, and those of cell {end[0]} have {theirs}"
            )
        if differs := _what_changes_the_function(results, cell, end[0]):
            raise InputError(
                f"cells {cell} and {end[0]} differ in {differs}, so the same weights are another network in "
                f"each. To evaluate them as a network of cell {cell} all the same, give their flat weights"
            )
        return trained_weights(results, *end)
    if not isinstance(end, list | tuple) and np.ndim(end) == 0:
        return trained_weights(results, cell, end)
    try:
        flat = np.array(end, float)
    except (TypeError, ValueError):
        raise InputError("a member is given by its number, as (cell, member), or as flat weights") from None
    if flat.shape != (objective.size,):
        raise InputError(
            f"there is no line between members of different shapes: cell {cell} has flat weights of shape "
            f"({objective.size},), and these have the shape {flat.shape}"
        )
    if not np.isfinite(flat).all():
        raise InputError("a line needs finite weights at both ends")
    return flat


def _lines(
    results: Results,
    cell: int,
    ends: tuple[End, End],
    key: str,
    by: Any,
    repair: bool,
    landscapes: Landscapes,
) -> tuple[Lines, list[np.ndarray]]:
    if not (isinstance(by, bool) or (isinstance(by, str) and by in ("weights", "activations"))):
        raise InputError(f"{key} takes 'weights', 'activations', True or False, not {by!r}")
    landscape, config = landscapes(cell), results.listing(cell).config
    objective, precision = landscape.objective, config["train.precision"]
    weights = [_weights(results, cell, end, objective, landscapes).astype(precision) for end in ends]
    check_alignment(objective, by, f"{key}={by!r}", config.get("model._target_"))  # type: ignore[arg-type]
    if repair:
        check_repair(objective, "repair=True")
    return Lines(landscape, results.data(cell), precision, by, repair), weights  # type: ignore[arg-type]


@on_one_thread
def aligned_member(
    results: Results, cell: int, a: End, b: End, by: str | bool, landscapes: Landscapes
) -> np.ndarray:
    """Returns `b` with its units matched to those of `a`, as `Sweep.align` describes."""
    lines, weights = _lines(results, cell, (a, b), "by", by, False, landscapes)
    return lines.aligned(*weights)


@on_one_thread
def interpolation(
    results: Results,
    cell: int,
    a: End,
    b: End,
    align: str | bool,
    points: int,
    repair: bool,
    landscapes: Landscapes,
) -> pd.DataFrame:
    """Returns the metrics along the line from `a` to `b`, as `Sweep.interpolate` describes."""
    if not (isinstance(points, Integral) and 2 <= points <= MOST_POINTS):
        raise InputError(f"points takes a whole number from 2 to {MOST_POINTS:,}, not {points!r}")
    lines, (first, second) = _lines(results, cell, (a, b), "align", align, repair, landscapes)
    return lines.table(first, second, int(points))
