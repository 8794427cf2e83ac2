"""Settling a population: follow the flow from where each member ended, and say what it came to."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import ArrayLike

from basinlab.analysis.census.field import BAND_REACH, Field, has_kinks
from basinlab.analysis.census.flow import follow, to_valley_floor
from basinlab.analysis.census.growth import Followed, follow_by_decades
from basinlab.analysis.census.scales import Scales, scales_of
from basinlab.analysis.census.spectrum import spectrum
from basinlab.analysis.census.stepping import End
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.analysis.census.twins import by_ties
from basinlab.analysis.census.values import losses, margins
from basinlab.analysis.census.verdict import PLATEAU, UNBOUNDED, VERDICT_TYPE, Judge
from basinlab.analysis.serial import one_thread
from basinlab.engine.compiler import arithmetic
from basinlab.engine.landscape import Landscape
from basinlab.errors import InputError

ROUNDINGS = (3e-4, 1e-5, 3e-7)  # the bands over which ReLU's corner is rounded, in turn
PART_WORK = 2**21  # members × P² × max(P, D) in a thread's part: 0.02 to 0.2 s, between reports of progress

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
    # For members whose weights were seen to grow without end, and NaN for the others:
    flow_time: (
        np.ndarray
    )  # how long the flow was followed to reach `weights`, in the landscape's unit of time
    last_fall: np.ndarray  # how far the loss fell in the last decade of time that was followed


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
    landscape = Field.of(landscape).landscape
    if not (np.isfinite(landscape.inputs).all() and np.isfinite(landscape.targets).all()):
        raise InputError("a census needs finite inputs and targets")
    if not 0 <= np.asarray(landscape.l2) < np.inf:
        raise InputError(f"loss.l2 must be finite and at least 0, not {landscape.l2}")
    size = landscape.objective.size
    longest = max(PART_WORK // (size**2 * max(size, np.shape(landscape.inputs)[0])), 1)
    # Two parts a thread even out the work. A part under an eighth of the longest is mostly overhead.
    length = min(max(math.ceil(count / (2 * workers)), longest // 8, 1), longest)
    with arithmetic("float64"):
        settler = _Settler(landscape)

    def work(start: int) -> Settled:
        with arithmetic("float64"), np.errstate(all="ignore"):
            return settler(weights[start : start + length], skip[start : start + length])

    parts, pool = [], ThreadPoolExecutor(workers)
    with one_thread():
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


class _Settler:
    """What all the parts of a population share."""

    def __init__(self, landscape: Landscape) -> None:
        self.symmetry, self.scales = Symmetry.of(landscape), scales_of(landscape)
        self.exact, self.kinks = Field.of(landscape), has_kinks(landscape.objective)
        self.unpenalised = replace(self.exact, landscape=replace(landscape, l2=np.zeros(())))
        self.stages = [Field.of(landscape, band) for band in (ROUNDINGS if self.kinks else [0.0])]
        self.judge = Judge(self.stages[-1], self.symmetry)

    def __call__(self, weights: np.ndarray, skip: np.ndarray) -> Settled:
        before = losses(self.exact, weights)
        alive = ~skip & np.isfinite(before) & np.isfinite(weights).all(1)
        followed, verdict, spread = self._settle(weights[alive], before[alive])
        points = followed.weights
        here = spectrum(self.exact, self.symmetry, self.scales, points, natural=False)
        gradient = here.gradient
        if (
            self.kinks
        ):  # on a kink there is no Hessian, and the flow follows a mixture of the sides' gradients
            here.lowest[verdict == "kink"] = here.highest[verdict == "kink"] = np.nan
            rounded = spectrum(self.stages[-1], self.symmetry, self.scales, points, natural=False, below=0)
            gradient = rounded.gradient

        def filled(values: np.ndarray, blank: np.ndarray | float = np.nan) -> np.ndarray:
            whole = np.empty((len(weights), *values.shape[1:]), values.dtype)
            whole[:] = blank
            whole[alive] = values
            return whole

        return Settled(
            weights=filled(points, weights),
            verdict=filled(verdict, np.array("diverged", VERDICT_TYPE)),
            spread=filled(spread, False),
            loss=filled(here.loss),
            data_loss=filled(losses(self.unpenalised, points)),
            gradient_norm=filled(gradient),
            eigenvalue_min=filled(here.lowest),
            eigenvalue_max=filled(here.highest),
            moved=filled(np.linalg.norm(points - weights[alive], axis=1)),
            lowered=filled(before[alive] - here.loss),
            steps=filled(followed.steps, 0),
            flow_time=filled(followed.time),
            last_fall=filled(followed.last_fall),
        )

    def _settle(self, starts: np.ndarray, before: np.ndarray) -> tuple[Followed, np.ndarray, np.ndarray]:
        """The settled points, their verdicts, and whether each is one of a continuum."""
        judge, followed = self.judge, Followed.staying(starts)
        points = followed.weights
        saddle, still = judge.at_rest(points)
        moving = np.flatnonzero(~saddle)
        floor = np.minimum(before, 0) - UNBOUNDED * self.scales.loss
        for part, ties in by_ties(self.symmetry, points[moving]):
            rows = moving[part]
            tied = [replace(field, ties=ties) for field in self.stages]
            followed.put(rows, self._descend(tied, points[rows], floor[rows]))
        verdict, spread = judge.verdicts(points, followed.end, followed.growing)

        # In awkward units the flow can lose its way from a point that was at rest already, and has a verdict.
        rows = np.flatnonzero(still & (verdict == "unsettled"))
        rows = rows[before[rows] - losses(self.exact, points[rows]) < PLATEAU * self.scales.loss]
        if rows.size:
            verdict[rows], spread[rows] = judge.verdicts(starts[rows], np.full(len(rows), End.HORIZON))
            rows = rows[verdict[rows] != "unsettled"]
            points[rows] = starts[rows]
        return followed, verdict, spread

    def _descend(self, stages: list[Field], weights: np.ndarray, floor: np.ndarray) -> Followed:
        field, judge = stages[-1], self.judge
        if judge.can_escape and not self.kinks:
            followed = follow_by_decades(field, self.scales, weights, floor=floor, perfect=judge.perfect)
        else:
            followed = _through_stages(stages, self.scales, weights, floor)
        points, rows = followed.weights, np.flatnonzero(followed.end == End.HORIZON)
        points[rows] = to_valley_floor(field, self.scales, points[rows])
        if field.ties is not None:
            same = np.asarray(field.ties)
            for label in np.flatnonzero(np.bincount(same) > 1):
                tied = np.ascontiguousarray(points[:, same == label])
                points[:, same == label] = tied.mean(1, keepdims=True)
        return followed


def _through_stages(stages: list[Field], scales: Scales, weights: np.ndarray, floor: np.ndarray) -> Followed:
    """Follow each field in turn: a narrower rounding matters only to the members on a kink."""
    followed, rows = Followed.staying(weights), np.arange(len(weights))
    for field in stages:
        flowed = follow(field, scales, followed.weights[rows], floor=floor[rows])
        followed.weights[rows], followed.end[rows] = flowed.weights, flowed.end
        followed.steps[rows] += flowed.steps
        rows = rows[
            (flowed.end != End.BUDGET) & (margins(field, flowed.weights) < BAND_REACH * field.rounding)
        ]
    return followed
