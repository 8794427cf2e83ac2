"""Decides what kind of point a member has come to rest at. Every threshold is in natural units."""

from functools import partial

import numpy as np

from basinlab.analysis.census.field import BAND_REACH, Field, has_kinks
from basinlab.analysis.census.flow import follow, to_valley_floor
from basinlab.analysis.census.growth import SAME_LOSS, VERDICT_TIME, follow_by_decades
from basinlab.analysis.census.scales import scales_of, standard_units
from basinlab.analysis.census.shapes import MemberFloats, MemberInts, MemberMask, Verdicts
from basinlab.analysis.census.spectrum import Spectrum, hessian_spectrum
from basinlab.analysis.census.stepping import HORIZON, StopReason
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.analysis.census.values import extremes, have_dead_units, losses, margins
from basinlab.engine.shapes import WeightMatrix

VERDICTS = ("minimum", "flat", "saddle", "infinite", "kink", "unsettled", "diverged")
VERDICT_TYPE = f"U{max(map(len, VERDICTS))}"

ZERO_CURVATURE = 1e-9  # members on their way to infinity have a curvature of order 1/time = 1e-12
PERTURBATION = 0.01  # how far a member is displaced, to see whether it comes back
CONFIRMATIONS = 4  # directions of perturbation from which a member must come back, to be a singular minimum
NEARBY = 1e-5  # a distance over which the Hessian of a smooth minimum hardly changes
PLATEAU = 1e-5  # a member at rest whose loss then falls by this much was on a plateau
UNBOUNDED = 1e9  # a loss this far below zero is taken to fall for ever
ASYMPTOTES = {"logistic": (0, 1), "softmax": (0, 1), "tanh": (-1, 1)}
SATURATED = {"tanh": 12.0, "logistic": 24.0}  # pre-activations at which the slope is under 2e-10


class VerdictRules:
    """The tests that give members their verdicts on one landscape.

    Without a penalty, a `Network` is tested on standardised data, so that the data's units cannot matter.

    Attributes:
        standardised: Whether that is so here. `field` and `scales` are then those of the standardised data.
        can_escape: Whether the loss can have its lowest value at infinite weights.
        perfect_loss: A loss below this shows a fit at infinity. It is −∞ where no loss would show that.
    """

    def __init__(self, field: Field, symmetry: Symmetry) -> None:
        self.standardised = field.is_mlp and not symmetry.penalised
        if self.standardised:
            field = Field.of(standard_units(field.landscape)[0], field.rounding)
        self.field, self.symmetry, self.scales = field, symmetry, scales_of(field.landscape)
        self._spectrum = partial(hessian_spectrum, field, symmetry, self.scales)
        landscape, objective = field.landscape, field.landscape.objective
        # A penalty bounds the weights, and linear least squares always attains its least loss.
        linear = self.standardised and symmetry.activation in ("", "linear") and objective.output == "linear"
        self.can_escape = not symmetry.penalised and not (linear and objective.loss == "mse")
        # Parallel ReLUs can share a weight in any proportion, so most members end in a valley. Weight decay
        # has done its work by the horizon, and to follow those members further would only follow rounding.
        decay = np.asarray(landscape.l2) * self.scales.weights.min() ** 2 / self.scales.loss
        self._decayed_relu = has_kinks(objective) and bool(decay > 10 * ZERO_CURVATURE)
        # Where the outputs can only approach the targets, a larger last layer improves on any perfect fit.
        known = self.standardised and objective.loss in ("mse", "cross_entropy")
        asymptotic = (
            known and np.isin(np.asarray(landscape.targets), ASYMPTOTES.get(objective.output, ())).all()
        )
        self.perfect_loss = 1e-9 if asymptotic else -np.inf

    def at_rest(self, weights: WeightMatrix) -> tuple[MemberMask, MemberMask]:
        """Finds the members that are at rest before they follow the flow.

        Returns:
            Those on a saddle, which only rounding errors would move, and all those with almost no gradient.
        """
        spectrum = self._spectrum(self._standardise(weights), max_gradient=1e-6)
        return _is_saddle(spectrum), spectrum.gradient_norm < 1e-8

    def verdicts(
        self, weights: WeightMatrix, stop_reason: MemberInts, growing: MemberMask | bool = False
    ) -> tuple[Verdicts, MemberMask]:
        """Gives each member a verdict: from its derivatives if they decide, and otherwise by moving it.

        Args:
            weights: Where the members stopped.
            stop_reason: Why each stopped, as a `StopReason`.
            growing: Whether its weights were seen to grow without end.

        Returns:
            Each member's verdict, and whether it lies in a continuum of end points that no symmetry relates.
        """
        points, growing = self._standardise(weights), np.broadcast_to(growing, len(weights))
        spectrum, margin = self._spectrum(points), margins(self.field, points)
        on_kink = margin < BAND_REACH * np.asarray(self.field.rounding)
        no_slope = spectrum.gradient_norm <= 1e-7 * np.maximum(spectrum.eigenvalue_max, 1)
        rested = (stop_reason == StopReason.HORIZON) & no_slope

        verdict = np.full(len(points), "unsettled", VERDICT_TYPE)
        verdict[self._strict_minima(points, spectrum, rested, on_kink)] = "minimum"
        verdict[growing] = "infinite"
        # Identical units can carry a member to infinity along a ridge, where the gradient never vanishes.
        on_ridge = growing & (spectrum.eigenvalue_min < -1e3 * zero_curvature(spectrum.eigenvalue_max))
        verdict[_is_saddle(spectrum) | on_ridge] = "saddle"
        verdict[(stop_reason == StopReason.FLOOR) | (spectrum.loss < self.perfect_loss)] = "infinite"

        level = spectrum.eigenvalue_min > -zero_curvature(spectrum.eigenvalue_max)
        verdict[rested & level & (verdict == "unsettled") & self._decayed_relu] = "flat"
        rows = np.flatnonzero(rested & (verdict == "unsettled"))
        verdict[rows] = self._follow_further(points[rows], spectrum.loss[rows])
        # A dead ReLU could take over a part of any live one at the same loss, so it lies in a valley.
        dead = have_dead_units(self.field, points)
        verdict[dead & (verdict == "minimum")] = "flat"
        # A perturbation off a kink, or one that revives a unit, may land in the next basin. That would say
        # nothing about this one.
        perturbed = (verdict == "flat") & ~on_kink & ~dead
        size = np.minimum(PERTURBATION, margin[perturbed] / 10)
        verdict[perturbed] = self._perturb(points[perturbed], spectrum.loss[perturbed], size)
        rows = np.flatnonzero((verdict == "flat") & (spectrum.loss > SAME_LOSS))
        verdict[rows[self._saturated(points[rows])]] = "unsettled"

        in_continuum = growing | np.isin(verdict, ("flat", "infinite")) | (perturbed & (verdict == "saddle"))
        verdict[on_kink & np.isin(verdict, ("minimum", "flat"))] = "kink"
        return verdict, in_continuum & (verdict != "unsettled")

    def _standardise(self, weights: WeightMatrix) -> WeightMatrix:
        return self.symmetry.fix_gauge(self.symmetry.standardise(weights)) if self.standardised else weights

    def _strict_minima(
        self, points: WeightMatrix, spectrum: Spectrum, rested: MemberMask, on_kink: MemberMask
    ) -> MemberInts:
        """Returns the rows of the rested members whose gradient and Hessian show a strict minimum."""
        lowest, gradient = spectrum.eigenvalue_min, spectrum.gradient_norm
        noise = 1e-14 * spectrum.eigenvalue_max * (1 + abs(points / self.scales.weights).max(1))
        strict = (lowest - spectrum.residual > zero_curvature(spectrum.eigenvalue_max)) & (
            gradient <= 1e-6 * lowest + noise
        )
        # Kantorovich's condition, for third derivatives up to 5,000: x³ has a positive curvature near 0 too.
        strict &= on_kink | (lowest**2 > 1e4 * gradient)
        rows = np.flatnonzero(rested & strict)
        return rows if self.field.is_mlp else rows[self._is_smooth(points[rows], lowest[rows])]

    def _is_smooth(self, points: WeightMatrix, lowest: MemberFloats) -> MemberMask:
        """Tests whether the `lowest` eigenvalue holds nearby. At a corner of a user's model it does not."""
        shift = np.random.default_rng(0).normal(size=points.shape[1]) * NEARBY * self.scales.weights
        nearby = self._spectrum(points + shift), self._spectrum(points - shift)
        return np.all([abs(each.eigenvalue_min - lowest) < lowest / 10 + each.residual for each in nearby], 0)

    def _follow_further(self, points: WeightMatrix, loss: MemberFloats) -> Verdicts:
        """Follows the flow past the horizon. Returns `infinite`, `unsettled`, or `flat` if the loss held."""
        later = follow_by_decades(
            self.field, self.scales, points, time=HORIZON, perfect_loss=self.perfect_loss
        )
        fall = loss - losses(self.field, later.weights) / self.scales.loss
        # After a larger fall the weights may well be growing, but not towards the fit that these points have.
        infinite = later.growing & (fall < PLATEAU) & self.can_escape
        level = (later.stop_reason == StopReason.HORIZON) & ~later.growing & (fall <= SAME_LOSS)
        return np.select([infinite, level], ["infinite", "flat"], default="unsettled")

    def _perturb(self, points: WeightMatrix, loss: MemberFloats, size: MemberFloats) -> Verdicts:
        """Decides where the Hessian is singular, by perturbing each member and seeing where it settles.

        Each perturbation has a component of `size` along the flattest direction, and is random in the others.
        One that leads elsewhere shows a valley or a saddle. A member can come back from one by luck, so a
        minimum must pass several.
        """
        flattest = self._spectrum(points, vectors=True).flattest
        verdict = np.full(len(points), "minimum", VERDICT_TYPE)
        for random in np.random.default_rng(0).normal(size=(CONFIRMATIONS, points.shape[1])):
            if (rows := np.flatnonzero(verdict == "minimum")).size:
                direction = random + flattest[rows] * (1 - (flattest[rows] * random).sum(1, keepdims=True))
                verdict[rows] = self._perturb_both_ways(points[rows], loss[rows], size[rows], direction)
        return verdict

    def _perturb_both_ways(
        self, points: WeightMatrix, loss: MemberFloats, size: MemberFloats, direction: WeightMatrix
    ) -> Verdicts:
        """Returns the verdicts from settling again after perturbations of ± `size` × `direction`."""
        scales, count = self.scales, len(points)
        shift, loss = direction * size[:, None] * scales.weights, np.tile(loss, 2)
        perturbed, tolerance = np.concatenate([points + shift, points - shift]), SAME_LOSS * (1 + abs(loss))
        after = follow(
            self.field, scales, perturbed, horizon=VERDICT_TIME, floor=(loss - tolerance) * scales.loss
        )
        ends = to_valley_floor(self.field, scales, after.weights)
        level = (losses(self.field, ends) / scales.loss - loss <= tolerance).reshape(2, count)
        new, old = (self.symmetry.invariant(w / scales.weights) for w in (ends, np.tile(points, (2, 1))))
        returned = np.linalg.norm(new - old, axis=1).reshape(2, count) < size / 10
        fell = (after.stop_reason == StopReason.FLOOR).reshape(2, count)
        return np.select(
            [fell.any(0), returned.all(0), level.all(0)], ["saddle", "minimum", "flat"], default="unsettled"
        )

    def _saturated(self, points: WeightMatrix) -> MemberMask:
        """Finds the members whose valley may be only a slope too small for float64, behind a saturated unit.

        A hidden unit that is saturated the same way on every example is dead, and its valley is real.
        """
        if self._decayed_relu or not (self.field.is_mlp and len(points)):
            return np.zeros(len(points), bool)
        objective = self.field.landscape.objective
        hidden, last = np.split(extremes(self.field, points).mT, [-objective.outputs], axis=1)
        limit = SATURATED.get(self.symmetry.activation, np.inf)
        dead = np.all(hidden > limit, axis=2) | np.all(hidden < -limit, axis=2)
        masked = np.any(np.any(abs(hidden) > limit, axis=2) & ~dead, axis=1)
        squared = 2 if objective.loss == "mse" else 1  # the error shrinks with the slope
        output_limit = SATURATED.get(objective.output.replace("softmax", "logistic"), np.inf)
        return np.logical_or(masked, np.any(squared * abs(last) > output_limit, axis=(1, 2)))


def zero_curvature(eigenvalue_max: MemberFloats) -> MemberFloats:
    """Returns the size below which an eigenvalue counts as zero, beside the Hessian's largest."""
    return np.maximum(ZERO_CURVATURE, 1e-13 * eigenvalue_max)


def _is_saddle(spectrum: Spectrum) -> MemberMask:
    lowest = spectrum.eigenvalue_min
    return (lowest < -zero_curvature(spectrum.eigenvalue_max)) & (
        spectrum.gradient_norm <= 1e-8 * -lowest + 1e-14
    )
