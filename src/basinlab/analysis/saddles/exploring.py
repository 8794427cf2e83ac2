"""Explores a landscape: searches from every known minimum, in rounds, until nothing new turns up."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.census.settling import settle
from basinlab.analysis.census.values import losses
from basinlab.analysis.parallel import Columns, Progress, map_rows
from basinlab.analysis.saddles.climbing import MAX_STEPS, climb
from basinlab.analysis.saddles.descents import descend
from basinlab.analysis.saddles.limits import default_steps, why_no_saddles
from basinlab.analysis.saddles.routes import components
from basinlab.analysis.saddles.starts import starting_points
from basinlab.analysis.saddles.terrain import Terrain
from basinlab.analysis.serial import one_thread
from basinlab.engine.landscape import Landscape
from basinlab.engine.shapes import WeightMatrix
from basinlab.errors import InputError

ROUND = 512  # searches
PATIENCE = 2048  # searches in a row must find nothing new; the rarest saddle of XOR 2-2-1 takes about 300
PER_MINIMUM = 100  # searches must have set out from each minimum
PART_ENTRIES = 2**21  # of the Hessians that one thread holds: 16 MiB
RANDOM_POINTS = 32  # are settled, if none of the given points leads to a minimum

_OfPoints = Callable[[Terrain, WeightMatrix], Columns]


@dataclass(frozen=True, eq=False)
class SaddleGraph:
    """The minima of a landscape and the transition states between them, each counted once up to symmetry.

    docs/saddles.md explains the columns.

    Attributes:
        minima: A row for each strict minimum, from the lowest loss.
        saddles: A row for each transition state, from the lowest loss.
        minimum_weights: The flat weights of each minimum.
        saddle_weights: The flat weights of each transition state.
        summary: What was found, what it cost, and how complete the search looks.
    """

    minima: pd.DataFrame
    saddles: pd.DataFrame
    minimum_weights: WeightMatrix
    saddle_weights: WeightMatrix
    summary: dict[str, float]


def find_saddles(
    landscape: Landscape,
    weights: ArrayLike,
    *,
    steps: int | None = None,
    seed: int = 0,
    workers: int = 1,
    progress: Progress | None = None,
) -> SaddleGraph:
    """Finds the transition states of a landscape, and the minima that they join.

    A transition state is a point where the gradient vanishes and the Hessian has exactly one negative
    eigenvalue, and no zero ones apart from those of the continuous symmetries. Searches set out from every
    known minimum, and the gradient flow down both sides of each new transition state may add minima. That
    goes on until the later half of all the searches, and at least 2,048, have found nothing new. No search
    can prove that its list is complete. The result is the same bits on any number of threads.

    Args:
        landscape: A smooth loss.
        weights: One or more points, with the shape (points, P). They are settled to give the first minima.
        steps: The most steps that all the searches may take together. Each step evaluates one Hessian. By
            default it follows from the numbers of weights and examples.
        seed: The seed of the searches' starting points.
        workers: The number of threads.
        progress: Called after each round with the number of steps taken and the budget.

    Returns:
        The minima, the transition states, and a summary of how complete the search looks.

    Raises:
        InputError: If `why_no_saddles` gives a reason, or an argument is invalid.

    Example:
        A tilted double well has two minima and one saddle, which are found from the lower minimum alone.

        >>> from basinlab.landscapes import Formula, closed_form
        >>> wells = closed_form(Formula(lambda w: (w[0] ** 2 - 1) ** 2 + w[0] / 10 + 5 * w[1] ** 2, size=2))
        >>> graph = find_saddles(wells, [[-1.0, 0.0]], steps=2000)
        >>> graph.saddles[["loss", "minimum_a", "minimum_b"]].round(3)
            loss  minimum_a  minimum_b
        0  1.001          0          1
    """
    if why_not := why_no_saddles(landscape):
        raise InputError(why_not)
    budget = (
        default_steps(landscape.objective.size, np.shape(landscape.inputs)[0]) if steps is None else steps
    )
    if not budget >= MAX_STEPS:
        raise InputError(f"steps must be at least {MAX_STEPS}, which one search can take, not {steps}")
    terrain, rng = Terrain.of(landscape), np.random.default_rng(seed)
    settled = settle(landscape, weights, workers=workers)
    if not (settled.verdict == "minimum").any():
        points = rng.normal(size=(RANDOM_POINTS, landscape.objective.size)) * terrain.scales.weights
        settled = settle(landscape, points, workers=workers)
    with one_thread():
        search = _Exploration(terrain, settled.weights[settled.verdict == "minimum"], workers)
        # A round is never larger than the budget could pay for if all its searches failed.
        while len(search.minima) and not search.exhausted and budget - search.steps >= MAX_STEPS:
            search.add_round(min(ROUND, int(budget - search.steps) // MAX_STEPS), rng)
            if progress:
                progress(search.steps, budget)
        return search.graph()


class _Exploration:
    """What is known so far. Minima and saddles are numbered in the order in which they were found."""

    def __init__(self, terrain: Terrain, minima: WeightMatrix, workers: int) -> None:
        self.terrain, self._workers = terrain, workers
        self.saddles = minima[:0]
        _, self.minima = terrain.identify(minima[:0], minima)
        self.searches = np.zeros(len(self.minima), int)  # that set out from each minimum
        self.hits = np.zeros(0, int)  # the searches that ended on each saddle
        self.ends, self.apart = np.zeros((0, 2), int), np.zeros(0, bool)
        self.steps = self.quiet_searches = 0

    @property
    def exhausted(self) -> bool:
        """Whether nothing new has turned up for long enough to stop."""
        long_enough = self.quiet_searches >= max(PATIENCE, self.searches.sum() / 2)
        return bool(long_enough and self.searches.min() >= PER_MINIMUM)

    def add_round(self, count: int, rng: np.random.Generator) -> None:
        """Makes `count` searches, and follows the flow down from each saddle that is new."""
        origins = np.zeros(count, int)
        for search in range(count):  # the lowest of the minima that have been searched least
            origins[search] = self.searches.argmin()
            self.searches[origins[search]] += 1
        starts = starting_points(self.terrain, self.minima, origins, rng)
        points, verified, steps = self._in_parts(climb, starts)
        known = len(self.saddles)
        numbers, self.saddles = self.terrain.identify(self.saddles, points[verified])
        self.hits = _padded(self.hits, len(self.saddles)) + np.bincount(numbers, minlength=len(self.saddles))
        self.steps += int(steps.sum())
        self.quiet_searches += count
        if len(self.saddles) > known:
            self.quiet_searches = 0
            self._connect(self.saddles[known:])

    def _connect(self, saddles: WeightMatrix) -> None:
        points, is_minimum = self._in_parts(_both_ends, saddles)
        points, is_minimum = points.reshape(-1, saddles.shape[1]), is_minimum.ravel()
        ends = np.full(len(points), -1)
        ends[is_minimum], self.minima = self.terrain.identify(self.minima, points[is_minimum])
        self.ends = np.vstack([self.ends, ends.reshape(-1, 2)])
        self.apart = np.r_[self.apart, self.terrain.apart(points[::2], points[1::2])]
        self.searches = _padded(self.searches, len(self.minima))

    def _in_parts(self, function: _OfPoints, points: WeightMatrix) -> list[np.ndarray]:
        """Shares the points among the workers, and joins the arrays that `function` returns."""
        most = PART_ENTRIES // points.shape[1] ** 2
        least = -(-len(points) // self._workers)  # a search's steps cost less in one large part
        return map_rows(
            _quietly, (function, self.terrain), points, most=most, least=least, workers=self._workers
        )

    def graph(self) -> SaddleGraph:
        """Returns the results, with minima and saddles numbered from the lowest loss."""
        terrain = self.terrain
        minimum_numbers, minima = terrain.identify(self.minima[:0], self.minima)
        saddle_numbers, saddles = terrain.identify(self.saddles[:0], self.saddles)
        found = np.unique(saddle_numbers, return_index=True)[1]
        a, b = np.sort(np.append(minimum_numbers, -1)[self.ends[found]], axis=1).T
        hits = np.bincount(saddle_numbers, self.hits).astype(int)
        table = pd.DataFrame(
            {"saddle": np.arange(len(saddles)), "loss": losses(terrain.field, saddles)}
            | self._derivatives(saddles)
            | {"minimum_a": np.where(a < 0, b, a), "minimum_b": np.where(a < 0, a, b)}
            | {"to_own_copy": (a == b) & (a >= 0) & self.apart[found], "times_found": hits}
        )
        touching = [table["loss"][(a == number) | (b == number)] for number in range(len(minima))]
        nodes = pd.DataFrame(
            {
                "minimum": np.arange(len(minima)),
                "loss": losses(terrain.field, minima),
                "component": components(table, len(minima)),
                "transition_states": np.array([len(each) for each in touching], int),
                "lowest_saddle_loss": np.array([each.min() for each in touching], float),
                "searches": np.bincount(minimum_numbers, self.searches).astype(int),
            }
        )
        summary = {
            "transition_states": len(saddles),
            "graph_minima": len(minima),
            "unconnected_minima": int((nodes["component"] > 0).sum()),
            "saddle_searches": int(self.searches.sum()),
            "saddle_searches_converged": int(hits.sum()),
            "saddle_searches_since_new": self.quiet_searches,
            "saddle_steps": self.steps,
            "saddle_search_exhausted": int(self.exhausted),
            "unseen_saddle_share": float((hits == 1).sum() / hits.sum()) if hits.size else np.nan,
        }
        return SaddleGraph(nodes, table, minima, saddles, summary)

    def _derivatives(self, saddles: WeightMatrix) -> dict[str, np.ndarray]:
        values = self._in_parts(_curvature_and_slope, saddles) if len(saddles) else np.zeros((2, 0))
        return dict(zip(("eigenvalue_min", "gradient_norm"), values, strict=True))


def _quietly(shared: tuple[_OfPoints, Terrain], points: WeightMatrix) -> Columns:
    function, terrain = shared
    with np.errstate(all="ignore"):
        return function(terrain, points)


def _both_ends(terrain: Terrain, saddles: WeightMatrix) -> Columns:
    return [each.reshape(len(saddles), 2, *each.shape[1:]) for each in descend(terrain, saddles)]


def _curvature_and_slope(terrain: Terrain, points: WeightMatrix) -> Columns:
    modes = terrain.modes(points, natural=False)
    return modes.curvatures[:, 0], np.linalg.norm(modes.slopes, axis=1)


def _padded(counts: np.ndarray, length: int) -> np.ndarray:
    return np.pad(counts, (0, length - len(counts)))
