"""Settles a population: follows the gradient flow from each member's weights, and gives a verdict."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from basinlab.analysis.census.field import BAND_REACH, DENSE_LIMIT, Field, has_kinks
from basinlab.analysis.census.flow import expand, follow, to_valley_floor
from basinlab.analysis.census.growth import FlowSummary, follow_by_decades
from basinlab.analysis.census.scales import Scales, scales_of
from basinlab.analysis.census.shapes import MemberFloats, MemberInts, MemberMask, Verdicts
from basinlab.analysis.census.spectrum import hessian_spectrum
from basinlab.analysis.census.stepping import StopReason
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.analysis.census.twins import split_by_ties
from basinlab.analysis.census.values import losses, margins
from basinlab.analysis.census.verdict import PLATEAU, UNBOUNDED, VERDICT_TYPE, VerdictRules
from basinlab.analysis.parallel import Progress, map_rows
from basinlab.engine.compiler import arithmetic
from basinlab.engine.landscape import Landscape
from basinlab.engine.shapes import WeightMatrix
from basinlab.errors import InputError

ROUNDINGS = (3e-4, 1e-5, 3e-7)  # the widths over which ReLU's corner is rounded, in turn
FLAT = 1e-6  # a member is not moved in advance along a direction with less curvature, in natural units
PART_WORK = 2**21  # members × P² × max(P, D) in a thread's part: 0.02 to 0.2 s, between reports of progress


@dataclass(frozen=True, eq=False)
class Settled:
    """Where each member settled. A diverged member keeps its weights, and its measurements are NaN.

    Attributes:
        weights: The settled weights.
        verdict: What kind of point that is, as one of `VERDICTS`.
        spread: Whether the point lies in a continuum of equally good ones, such as a flat valley or a fit at
            infinity, so that its weights do not identify it.
        loss: The loss there, including the penalty.
        data_loss: The loss without the penalty.
        gradient_norm: The norm of the gradient.
        eigenvalue_min: The Hessian's lowest eigenvalue, apart from the continuous symmetries. NaN on a kink.
        eigenvalue_max: Its highest eigenvalue, the sharpness. NaN on a kink.
        moved: The distance from the weights that were given to the settled ones.
        lowered: How far the loss fell between the two.
        steps: The number of steps that the integrator tried.
        flow_time: How long the flow was followed to reach `weights`, in the landscape's unit of time. It is
            NaN unless the weights were seen to grow without end.
        last_fall: How far the loss fell in the last decade of time that was followed. NaN likewise.
    """

    weights: WeightMatrix
    verdict: Verdicts
    spread: MemberMask
    loss: MemberFloats
    data_loss: MemberFloats
    gradient_norm: MemberFloats
    eigenvalue_min: MemberFloats
    eigenvalue_max: MemberFloats
    moved: MemberFloats
    lowered: MemberFloats
    steps: MemberInts
    flow_time: MemberFloats
    last_fall: MemberFloats


def settle(
    landscape: Landscape,
    weights: ArrayLike,
    *,
    diverged: ArrayLike | None = None,
    workers: int = 1,
    progress: Progress | None = None,
) -> Settled:
    """Follows the gradient flow dw/dt = −∇E in float64 from each member's weights, and gives a verdict.

    A member's result is the same bits whatever the other members, their order and the number of threads.

    Args:
        landscape: The loss E.
        weights: The flat weights of each member, with the shape (members, P).
        diverged: Marks the members to leave where they are. Those whose loss is not finite are left too.
        workers: The number of threads.
        progress: Called from time to time with the number of members done and the number in all.

    Returns:
        Each member's settled weights, verdict, loss and extreme eigenvalues.

    Raises:
        InputError: If the model is a perceptron, the data are not finite, or an argument has the wrong shape.

    Example:
        >>> from basinlab.landscapes import SafranShamir, closed_form
        >>> landscape = closed_form(SafranShamir(k=2))  # two ReLU units learn the two basis vectors
        >>> settled = settle(landscape, [[0.9, 0.1, 0.2, 0.8]])
        >>> settled.verdict.tolist(), abs(settled.weights).round(3).tolist()
        (['minimum'], [[1.0, 0.0, 0.0, 1.0]])
    """
    if landscape.objective.has_threshold_output:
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
    with arithmetic("float64"):
        settler = _Settler(landscape)
    # A part under an eighth of the longest is mostly overhead.
    lengths = {"most": longest, "least": longest // 8}
    return Settled(
        *map_rows(_settle_part, settler, weights, skip, **lengths, workers=workers, progress=progress)
    )


def _settle_part(settler: "_Settler", weights: WeightMatrix, skip: MemberMask) -> list[np.ndarray]:
    with arithmetic("float64"), np.errstate(all="ignore"):
        return list(vars(settler(weights, skip)).values())


def checked_weights(landscape: Landscape, weights: ArrayLike) -> WeightMatrix:
    """Returns the weights as a float64 matrix, or raises `InputError` if they do not fit the landscape."""
    array, size = np.ascontiguousarray(weights, np.float64), landscape.objective.size
    if array.ndim != 2 or array.shape[1] != size:
        raise InputError(f"weights must have the shape (members, {size}), not {array.shape}")
    return array


class _Settler:
    """Settles one part of a population at each call, and holds what all the parts share."""

    def __init__(self, landscape: Landscape) -> None:
        self.symmetry, self.scales = Symmetry.of(landscape), scales_of(landscape)
        self.exact, self.kinks = Field.of(landscape), has_kinks(landscape.objective)
        self.unpenalised = replace(self.exact, landscape=replace(landscape, l2=np.zeros(())))
        self.stages = [Field.of(landscape, band) for band in (ROUNDINGS if self.kinks else [0.0])]
        self.rules = VerdictRules(self.stages[-1], self.symmetry)

    def __call__(self, weights: WeightMatrix, skip: MemberMask) -> Settled:
        initial_loss = losses(self.exact, weights)
        alive = ~skip & np.isfinite(initial_loss) & np.isfinite(weights).all(1)
        summary, verdict, in_continuum = self._settle(weights[alive], initial_loss[alive])
        points = summary.weights
        measure = partial(hessian_spectrum, symmetry=self.symmetry, scales=self.scales, natural=False)
        spectrum = measure(self.exact, weights=points)
        gradient_norm = spectrum.gradient_norm
        if self.kinks:
            # On a kink there is no Hessian, and the flow follows a mixture of the two sides' gradients.
            spectrum.eigenvalue_min[verdict == "kink"] = spectrum.eigenvalue_max[verdict == "kink"] = np.nan
            gradient_norm = measure(self.stages[-1], weights=points, max_gradient=0).gradient_norm

        def filled(values: np.ndarray, blank: np.ndarray | float = np.nan) -> np.ndarray:
            whole = np.empty((len(weights), *values.shape[1:]), values.dtype)
            whole[:] = blank
            whole[alive] = values
            return whole

        return Settled(
            weights=filled(points, weights),
            verdict=filled(verdict, np.array("diverged", VERDICT_TYPE)),
            spread=filled(in_continuum, False),
            loss=filled(spectrum.loss),
            data_loss=filled(losses(self.unpenalised, points)),
            gradient_norm=filled(gradient_norm),
            eigenvalue_min=filled(spectrum.eigenvalue_min),
            eigenvalue_max=filled(spectrum.eigenvalue_max),
            moved=filled(np.linalg.norm(points - weights[alive], axis=1)),
            lowered=filled(initial_loss[alive] - spectrum.loss),
            steps=filled(summary.steps, 0),
            flow_time=filled(summary.time),
            last_fall=filled(summary.last_fall),
        )

    def _settle(
        self, initial: WeightMatrix, initial_loss: MemberFloats
    ) -> tuple[FlowSummary, Verdicts, MemberMask]:
        """Returns where the members settle, their verdicts, and whether each lies in a continuum."""
        rules, summary = self.rules, FlowSummary.at(initial)
        points = summary.weights
        saddle, still = rules.at_rest(points)
        moving = np.flatnonzero(~saddle)
        floor = np.minimum(initial_loss, 0) - UNBOUNDED * self.scales.loss
        for part, ties in split_by_ties(self.symmetry, points[moving]):
            rows = moving[part]
            tied = [replace(field, ties=ties) for field in self.stages]
            summary.put(rows, self._descend(tied, points[rows], floor[rows]))
        verdict, in_continuum = rules.verdicts(points, summary.stop_reason, summary.growing)

        # On badly scaled data the flow can drift off a point that was at rest. That point is then tested.
        rows = np.flatnonzero(still & (verdict == "unsettled"))
        rows = rows[initial_loss[rows] - losses(self.exact, points[rows]) < PLATEAU * self.scales.loss]
        if rows.size:
            verdict[rows], in_continuum[rows] = rules.verdicts(
                initial[rows], np.full(len(rows), StopReason.HORIZON)
            )
            rows = rows[verdict[rows] != "unsettled"]
            points[rows] = initial[rows]
        return summary, verdict, in_continuum

    def _descend(self, stages: list[Field], weights: WeightMatrix, floor: MemberFloats) -> FlowSummary:
        """Follows the flow to its end, for members that share one pattern of identical units."""
        field, rules = stages[-1], self.rules
        if rules.can_escape and not self.kinks:
            summary = follow_by_decades(
                field, self.scales, weights, floor=floor, perfect_loss=rules.perfect_loss
            )
        else:
            summary = _through_stages(stages, self.scales, weights, floor)
        points, rows = summary.weights, np.flatnonzero(summary.stop_reason == StopReason.HORIZON)
        points[rows] = to_valley_floor(field, self.scales, points[rows])
        if field.ties is not None:
            labels = np.asarray(field.ties)
            for label in np.flatnonzero(np.bincount(labels) > 1):
                tied = np.ascontiguousarray(points[:, labels == label])
                points[:, labels == label] = tied.mean(1, keepdims=True)
        return summary


def _through_stages(
    stages: list[Field], scales: Scales, weights: WeightMatrix, floor: MemberFloats
) -> FlowSummary:
    """Follows each rounding of ReLU in turn. A narrower one matters only to the members on a kink."""
    summary, rows = FlowSummary.at(weights), np.arange(len(weights))
    for wider, field in zip([None, *stages], stages, strict=False):
        start = summary.weights[rows]
        if wider and rows.size and np.asarray(field.landscape.l2) > 0 and start.shape[1] <= DENSE_LIMIT:
            start = _onto_narrower_kinks(wider, field, scales, start)
        result = follow(field, scales, start, floor=floor[rows])
        summary.weights[rows], summary.stop_reason[rows] = result.weights, result.stop_reason
        summary.steps[rows] += result.steps
        on_kink = margins(field, result.weights) < BAND_REACH * field.rounding
        rows = rows[on_kink & (result.stop_reason != StopReason.BUDGET)]
    return summary


def _onto_narrower_kinks(wider: Field, field: Field, scales: Scales, weights: WeightMatrix) -> WeightMatrix:
    """Predicts where members at rest on a `wider` rounding will rest on the field's, which halves the steps.

    Their distance from a kink is proportional to the width w, so they move by −H⁻¹ ∂∇E/∂w for each unit of
    it. A member stays where it is unless that move is short and lowers its loss.
    """
    width, change = np.asarray(wider.rounding), -1e-3 * np.asarray(wider.rounding)
    _, gradient, hessian = expand(wider, weights)
    assert hessian is not None
    push = (expand(replace(wider, rounding=width + change), weights)[1] - gradient) / change
    damping = FLAT * scales.loss / scales.weights**2 + 1e-12 * abs(np.diagonal(hessian, 0, 1, 2))
    matrices = hessian + damping[..., None] * np.eye(weights.shape[1])
    move = (width - field.rounding) * np.linalg.solve(matrices, push[..., None])[..., 0]
    short = abs(move / scales.weights).max(1) < BAND_REACH * width
    lower = losses(field, weights + move) < losses(field, weights)
    return np.where((short & lower)[:, None], weights + move, weights)
