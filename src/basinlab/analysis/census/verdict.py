"""What kind of place a member has come to rest in. Every threshold is in the landscape's own scales."""

import numpy as np

from basinlab.analysis.census.field import BAND_REACH, Field
from basinlab.analysis.census.flow import follow, to_valley_floor
from basinlab.analysis.census.growth import SAME_LOSS, VERDICT_TIME, follow_by_decades
from basinlab.analysis.census.scales import scales_of, standard_units
from basinlab.analysis.census.spectrum import Spectrum, spectrum
from basinlab.analysis.census.stepping import HORIZON, End
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.analysis.census.values import losses, margins, net_inputs

VERDICTS = ("minimum", "flat", "saddle", "infinite", "kink", "unsettled", "diverged")
VERDICT_TYPE = f"U{max(map(len, VERDICTS))}"

ZERO_CURVATURE = 1e-9  # members on their way to infinity have a curvature of order 1/time = 1e-12
KICK = 0.01
CONFIRMATIONS = 4  # directions of pushes from which a member must come back, to be a singular minimum
NEARBY = 1e-5  # a distance over which the Hessian of a smooth minimum hardly changes
PLATEAU = 1e-5  # a member at rest whose loss then falls by this much was on a plateau
UNBOUNDED = 1e9  # a loss this far below zero is taken to fall for ever
ASYMPTOTES = {"logistic": (0, 1), "softmax": (0, 1), "tanh": (-1, 1)}
SATURATED = {"tanh": 12.0, "logistic": 24.0}  # net inputs at which the slope is under 2e-10


class Judge:
    """Without a penalty, a network is judged on standardised data, so that units cannot matter."""

    def __init__(self, field: Field, symmetry: Symmetry) -> None:
        self.standard = field.built_in and not symmetry.penalised
        if self.standard:
            field = Field.of(standard_units(field.landscape)[0], field.rounding)
        self.field, self.symmetry, self.scales = field, symmetry, scales_of(field.landscape)
        landscape, objective = field.landscape, field.landscape.objective
        # A penalty bounds the weights, and linear least squares always attains its least loss.
        linear = self.standard and symmetry.activation in ("", "linear") and objective.output == "linear"
        self.can_escape = not symmetry.penalised and not (linear and objective.loss == "mse")
        # Where the outputs can only approach the targets, a larger last layer improves on any perfect fit.
        known = self.standard and objective.loss in ("mse", "cross_entropy")
        asymptotic = (
            known and np.isin(np.asarray(landscape.targets), ASYMPTOTES.get(objective.output, ())).all()
        )
        self.perfect = 1e-9 if asymptotic else -np.inf

    def at_rest(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Members on a saddle, which only rounding would carry off, and all with next to no gradient."""
        here = spectrum(self.field, self.symmetry, self.scales, self._points(weights), below=1e-6)
        return _is_saddle(here), here.gradient < 1e-8

    def verdicts(
        self, weights: np.ndarray, end: np.ndarray, growing: np.ndarray | bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each member's verdict, and whether it is one of a continuum of points that no symmetry relates.

        `end` says how each member's flow ended, and `growing` whether its weights grew without end.
        """
        points = self._points(weights)
        here = spectrum(self.field, self.symmetry, self.scales, points)
        verdict, spread = np.full(len(points), "unsettled", VERDICT_TYPE), np.zeros(len(points), bool)
        rested = (end == End.HORIZON) & (here.gradient <= 1e-7 * np.maximum(here.highest, 1))
        noise = 1e-14 * here.highest * (1 + abs(points / self.scales.weights).max(1))
        strict = (here.lowest - here.error > _zero(here)) & (here.gradient <= 1e-6 * here.lowest + noise)
        margin = margins(self.field, points)
        kinked = margin < BAND_REACH * np.asarray(self.field.rounding)
        # Kantorovich's condition, for third derivatives up to 5,000: x³ has a positive curvature near 0 too.
        strict &= kinked | (here.lowest**2 > 1e4 * here.gradient)
        rows = np.flatnonzero(rested & strict)
        verdict[rows[self._is_smooth(points[rows], here.lowest[rows])]] = "minimum"
        growing = np.broadcast_to(growing, len(points))
        verdict[growing] = "infinite"
        # Identical units can carry a member to infinity along a ridge, where the gradient never vanishes.
        verdict[_is_saddle(here) | (growing & (here.lowest < -1e3 * _zero(here)))] = "saddle"
        verdict[(end == End.FLOOR) | (here.loss < self.perfect)] = "infinite"

        rows = np.flatnonzero(rested & (verdict == "unsettled"))
        verdict[rows], stayed = self._probe(points[rows], here.loss[rows])
        rows = rows[stayed]
        # A kick off a kink may land in the next basin, which would say nothing about this one.
        verdict[rows] = "flat"
        rows = rows[~kinked[rows]]
        size = np.minimum(KICK, margin[rows] / 10)
        verdict[rows] = self._kick(points[rows], here.loss[rows], size)
        spread[rows] = verdict[rows] == "saddle"
        rows = np.flatnonzero((verdict == "flat") & (here.loss > SAME_LOSS))
        verdict[rows[self._saturated(points[rows])]] = "unsettled"

        spread |= growing | np.isin(verdict, ("flat", "infinite"))
        verdict[kinked & np.isin(verdict, ("minimum", "flat"))] = "kink"
        return verdict, spread & (verdict != "unsettled")

    def _points(self, weights: np.ndarray) -> np.ndarray:
        return self.symmetry.fix_gauge(self.symmetry.standardise(weights)) if self.standard else weights

    def _is_smooth(self, points: np.ndarray, lowest: np.ndarray) -> np.ndarray:
        """Whether the Hessian holds nearby too. At a corner of a user's model it means nothing."""
        if self.field.built_in:
            return np.ones(len(points), bool)
        shift = np.random.default_rng(0).normal(size=points.shape[1]) * NEARBY * self.scales.weights
        beside = [spectrum(self.field, self.symmetry, self.scales, points + way) for way in (shift, -shift)]
        return np.all([abs(each.lowest - lowest) < lowest / 10 + each.error for each in beside], axis=0)

    def _probe(self, points: np.ndarray, loss: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Go on past the horizon. Returns `infinite` or `unsettled`, and whether the loss stayed put."""
        later = follow_by_decades(self.field, self.scales, points, time=HORIZON)
        fall = loss - losses(self.field, later.weights) / self.scales.loss
        # After a larger fall the weights may well be growing, but not towards the fit that these points have.
        infinite = later.growing & (fall < PLATEAU) & self.can_escape
        stayed = (later.end == End.HORIZON) & ~later.growing & (fall <= SAME_LOSS)
        return np.where(infinite, "infinite", "unsettled"), stayed

    def _kick(self, points: np.ndarray, loss: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Where the Hessian cannot tell, push the member and see where it settles.

        One push that leads elsewhere shows a valley or a saddle, but a member can come back from one by luck.
        """
        softest = spectrum(self.field, self.symmetry, self.scales, points, vectors=True).softest
        verdict = np.full(len(points), "minimum", VERDICT_TYPE)
        for random in np.random.default_rng(0).normal(size=(CONFIRMATIONS, points.shape[1])):
            if (rows := np.flatnonzero(verdict == "minimum")).size:
                verdict[rows] = self._push(points[rows], loss[rows], size[rows], softest[rows], random)
        return verdict

    def _push(
        self, points: np.ndarray, loss: np.ndarray, size: np.ndarray, softest: np.ndarray, random: np.ndarray
    ) -> np.ndarray:
        """The verdicts from one push each way: along the softest direction, and at random in the others."""
        scales, count = self.scales, len(points)
        push = (random + softest * (1 - (softest * random).sum(1, keepdims=True))) * size[:, None]
        kicked = np.concatenate([points + push * scales.weights, points - push * scales.weights])
        floor = np.tile(loss - SAME_LOSS * (1 + abs(loss)), 2) * scales.loss
        after = follow(self.field, scales, kicked, horizon=VERDICT_TIME, floor=floor)
        ends = to_valley_floor(self.field, scales, after.weights)
        rise = losses(self.field, ends) / scales.loss - np.tile(loss, 2)
        level = (rise <= SAME_LOSS * (1 + abs(np.tile(loss, 2)))).reshape(2, count)
        place, start = (self.symmetry.invariant(w / scales.weights) for w in (ends, np.tile(points, (2, 1))))
        back = np.linalg.norm(place - start, axis=1).reshape(2, count) < size / 10
        fell = (after.end == End.FLOOR).reshape(2, count)
        return np.select(
            [fell.any(0), back.all(0), level.all(0)], ["saddle", "minimum", "flat"], default="unsettled"
        )

    def _saturated(self, points: np.ndarray) -> np.ndarray:
        """Members whose valley may be only a slope too small for float64, behind a saturated unit.

        A hidden unit that is saturated the same way on every example is dead, and its valley is real.
        """
        if not (self.field.built_in and len(points)):
            return np.zeros(len(points), bool)
        objective = self.field.landscape.objective
        hidden, last = np.split(net_inputs(self.field, points), [-objective.outputs], axis=1)
        limit = SATURATED.get(self.symmetry.activation, np.inf)
        dead = np.all(hidden > limit, axis=2) | np.all(hidden < -limit, axis=2)
        masked = np.any(np.any(abs(hidden) > limit, axis=2) & ~dead, axis=1)
        last = last - last.max(1, keepdims=True) if self.symmetry.softmax else last
        squared = 2 if objective.loss == "mse" else 1  # the error shrinks with the slope
        output_limit = SATURATED.get(objective.output.replace("softmax", "logistic"), np.inf)
        return np.logical_or(masked, np.any(squared * abs(last) > output_limit, axis=(1, 2)))


def _zero(here: Spectrum) -> np.ndarray:
    return np.maximum(ZERO_CURVATURE, 1e-13 * here.highest)


def _is_saddle(here: Spectrum) -> np.ndarray:
    return (here.lowest < -_zero(here)) & (here.gradient <= 1e-8 * -here.lowest + 1e-14)
