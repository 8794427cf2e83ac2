"""Settling a population: follow the flow from where each member ended, and say what it came to."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from basinlab.analysis.census.field import BAND_REACH, Field, has_kinks, in_float64, losses, margins
from basinlab.analysis.census.flow import End, Flowed, follow
from basinlab.analysis.census.scales import Scales, scales_of
from basinlab.analysis.census.spectrum import spectrum
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.analysis.census.twins import by_ties
from basinlab.analysis.census.verdict import PLATEAU, UNBOUNDED, VERDICT_TYPE, Judge
from basinlab.engine.compiler import arithmetic
from basinlab.engine.landscape import Landscape
from basinlab.errors import InputError

ROUNDINGS = (3e-4, 1e-5, 3e-7)  # the bands over which ReLU's corner is rounded, in turn

Progress = Callable[[int, int], None]  # (members done, members in all)


@dataclass(frozen=True, eq=False)
class Settled:
    """Arrays with a row a member. A diverged member keeps its weights, and its figures are NaN."""

    weights: np.ndarray
    verdict: np.ndarray
    spread: np.ndarray  # one of a continuum of ends, so its weights do not identify it
    loss: np.ndarray
    data_loss: np.ndarray
    gradient_norm: np.ndarray
    eigenvalue_min: np.ndarray  # of the Hessian, apart from the continuous symmetries; NaN on a kink
    eigenvalue_max: np.ndarray
    moved: np.ndarray  # the distance from the weights given
    lowered: np.ndarray  # the loss there, less the settled loss
    steps: np.ndarray

    def to_frame(self) -> pd.DataFrame:
        """All but the weights."""
        return pd.DataFrame({each.name: getattr(self, each.name) for each in fields(self)[1:]})


def settle(
    landscape: Landscape,
    weights: ArrayLike,
    *,
    diverged: ArrayLike | None = None,
    workers: int = 1,
    progress: Progress | None = None,
) -> Settled:
    """Follow dw/dt = −∇E in float64 from each row of `weights` (members, P), and give a verdict.

    Members marked in `diverged`, or with a loss that is not finite, are left where they are. A member's
    result is the same bits whatever the other members, their order and the number of `workers` (threads).
    """
    if landscape.objective.loss == "perceptron":
        raise InputError(
            "the perceptron has no census: its output is a step, and its loss falls to 0 merely by shrinking "
            "the weights, so there are no minima to count. Use model=adaline or model=soft_threshold"
        )
    weights = checked_weights(landscape, weights)
    count = len(weights)
    skip = np.zeros(count, bool) if diverged is None else np.asarray(diverged, bool)
    if skip.shape != (count,):
        raise InputError(f"diverged needs one value for each of {count} members, not the shape {skip.shape}")
    if workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    landscape = in_float64(landscape)
    if not (np.isfinite(landscape.inputs).all() and np.isfinite(landscape.targets).all()):
        raise InputError("a census needs finite inputs and targets")
    if not 0 <= np.asarray(landscape.l2) < np.inf:
        raise InputError(f"loss.l2 must be finite and at least 0, not {landscape.l2}")
    width = Field(landscape).width
    # Long enough that few lanes idle while the slowest members end, short enough to report progress.
    length = max(width, min(width * max(width // 2, 8) if width > 1 else 1, math.ceil(count / workers)))

    def work(start: int) -> Settled:
        with arithmetic("float64"), np.errstate(all="ignore"):
            return _settle(landscape, weights[start : start + length], skip[start : start + length])

    parts, pool = [], ThreadPoolExecutor(workers)
    with threadpool_limits(1, "blas"):  # LAPACK rounds differently on different numbers of threads
        try:
            for part in pool.map(work, range(0, max(count, 1), length)):
                parts.append(part)
                if progress:
                    progress(min(len(parts) * length, count), count)
        finally:
            pool.shutdown(cancel_futures=True)
    return Settled(
        *(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(Settled))
    )


def checked_weights(landscape: Landscape, weights: ArrayLike) -> np.ndarray:
    array, size = np.ascontiguousarray(weights, np.float64), landscape.objective.size
    if array.ndim != 2 or array.shape[1] != size:
        raise InputError(f"weights must have the shape (members, {size}), not {array.shape}")
    return array


def _descend(stages: list[Field], scales: Scales, weights: np.ndarray, floor: np.ndarray) -> Flowed:
    """Follow each field in turn: a narrower rounding matters only to the members on a kink."""
    points, end, steps = weights.copy(), np.zeros(len(weights), int), np.zeros(len(weights), int)
    rows = np.arange(len(points))
    for field in stages:
        flowed = follow(field, scales, points[rows], floor=floor[rows])
        points[rows], end[rows] = flowed.weights, flowed.end
        steps[rows] += flowed.steps
        rows = rows[
            (flowed.end != End.BUDGET) & (margins(field, flowed.weights) < BAND_REACH * field.rounding)
        ]
    # A long last step along a curved valley ends up to 1e-7 off its floor. A few short ones go back down.
    rows = np.flatnonzero(end == End.HORIZON)
    points[rows] = follow(field, scales, points[rows], horizon=1e5, first_step=1e4).weights
    if field.ties is not None:
        same = np.asarray(field.ties)
        for label in np.flatnonzero(np.bincount(same) > 1):
            points[:, same == label] = np.ascontiguousarray(points[:, same == label]).mean(1, keepdims=True)
    return Flowed(points, end, steps)


def _settle(landscape: Landscape, weights: np.ndarray, skip: np.ndarray) -> Settled:
    symmetry, scales, exact = Symmetry.of(landscape), scales_of(landscape), Field(landscape)
    rounded = [Field(landscape, band) for band in ROUNDINGS] if has_kinks(landscape.objective) else [exact]
    judge = Judge(rounded[-1], symmetry)
    before = losses(exact, weights)
    alive = ~skip & np.isfinite(before) & np.isfinite(weights).all(1)
    points = weights[alive]

    end, steps = np.full(len(points), End.STILL), np.zeros(len(points), int)
    saddle, still = judge.at_rest(points)
    moving = np.flatnonzero(~saddle)
    floor = np.minimum(before[alive], 0) - UNBOUNDED * scales.loss
    for part, ties in by_ties(symmetry, points[moving]):
        rows = moving[part]
        tied = [replace(field, ties=ties) for field in rounded]
        points[rows], end[rows], steps[rows] = _descend(tied, scales, points[rows], floor[rows])
    verdict, spread = judge.verdicts(points, end)

    # In awkward units the flow can lose its way from a point that was at rest already, and has a verdict.
    rows = np.flatnonzero(still & (verdict == "unsettled"))
    rows = rows[before[alive][rows] - losses(exact, points[rows]) < PLATEAU * scales.loss]
    verdict[rows], spread[rows] = judge.verdicts(weights[alive][rows], np.full(len(rows), End.HORIZON))
    rows = rows[verdict[rows] != "unsettled"]
    points[rows] = weights[alive][rows]

    here = spectrum(exact, symmetry, scales, points, natural=False)
    gradient = here.gradient
    if (
        len(rounded) > 1
    ):  # on a kink there is no Hessian, and the flow follows a mixture of the sides' gradients
        here.lowest[verdict == "kink"] = here.highest[verdict == "kink"] = np.nan
        gradient = spectrum(rounded[-1], symmetry, scales, points, natural=False, below=0).gradient

    def filled(values: np.ndarray, blank: np.ndarray | float = np.nan) -> np.ndarray:
        whole = np.array(np.broadcast_to(blank, (len(weights), *values.shape[1:])), values.dtype, order="C")
        whole[alive] = values
        return whole

    return Settled(
        weights=filled(points, weights),
        verdict=filled(verdict, np.array("diverged", VERDICT_TYPE)),
        spread=filled(spread, False),
        loss=filled(here.loss),
        data_loss=filled(losses(Field(in_float64(replace(landscape, l2=0.0))), points)),
        gradient_norm=filled(gradient),
        eigenvalue_min=filled(here.lowest),
        eigenvalue_max=filled(here.highest),
        moved=filled(np.linalg.norm(points - weights[alive], axis=1)),
        lowered=filled(before[alive] - here.loss),
        steps=filled(steps, 0),
    )
