"""Nudges members part-way through training, trains them on, and counts how many end elsewhere."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from basinlab.analysis.intervals import UNDEFINED, Design, Interval, design_error
from basinlab.analysis.unplaced import Membership, slope_range, spanning
from basinlab.engine.job import Job
from basinlab.engine.loop import Traits
from basinlab.engine.part import Part, first_part
from basinlab.engine.training import Training

MIN_CHANGES = 10  # with fewer, the logarithm of a share has a standard error over 0.3
MAX_SHARE = 0.3  # a share cannot pass the chance that two unrelated starts differ, and bends well before it


@dataclass(frozen=True, eq=False)
class _Chosen(Job):
    """Some members of a job. They keep their orders, their settings and the width of their blocks."""

    source: Job | None = None
    numbers_in_source: np.ndarray | None = None
    weights: np.ndarray | None = None

    def start_weights(self, members: range) -> np.ndarray:
        assert self.weights is not None
        return self.weights[members.start : members.stop].astype(self.program.dtype)

    def traits(self, members: np.ndarray) -> Traits:
        assert self.source is not None and self.numbers_in_source is not None
        return self.source.traits(self.numbers_in_source[members])


class Ending(NamedTuple):
    weights: np.ndarray  # (members, P)
    status: np.ndarray  # positions in the engine's STATUSES
    nudge: np.ndarray  # the length of each member's nudge after rounding


def random_directions(count: int, size: int, seed: int) -> np.ndarray:
    """(count, size) unit vectors, uniform on the sphere."""
    draws = np.random.default_rng([seed, size]).normal(size=(count, size))
    return draws / np.sqrt(np.square(draws).sum(1, keepdims=True))


def _finish(job: Job, part: Part, nudge: np.ndarray) -> Ending:
    training = Training(job, part)
    for _ in training:
        pass
    part = training.part()
    return Ending(job.program.objective.flatten(part.state.weights, 1), part.status, nudge)


def _nudged(job: _Chosen, part: Part, step: np.ndarray) -> Ending:
    objective = job.program.objective
    before = objective.flatten(part.state.weights, 1)
    with np.errstate(invalid="ignore", over="ignore"):
        after = (before + step).astype(before.dtype)
        nudge = np.sqrt(np.square(after.astype(float) - before).sum(1))
    if part.epoch == 0:  # an optimizer's or an order's state may depend on the start
        job = replace(job, weights=after)
        return _finish(job, first_part(job, part.members), nudge)
    part = copy.deepcopy(part)
    part.state = part.state._replace(weights=objective.unflatten(after))
    return _finish(job, part, nudge)


def perturbed_endings(
    job: Job,
    members: np.ndarray,
    starts: np.ndarray,
    directions: np.ndarray,
    epochs: Sequence[int],
    sizes: Sequence[float],
    each: Callable[..., Iterator[Ending]] = map,
) -> list[Ending]:
    """How `members` end: for each of `epochs` (ascending) and each of `sizes`, and last with no nudge.

    At the end of that epoch a member moves by size × its direction. It keeps its optimizer's state and its
    order. One that has stopped is moved, and not trained again. `each` is `map`, or a thread pool's.
    """
    parts = []
    for first in range(0, len(members), job.program.layout.capacity):
        rows = slice(first, first + job.program.layout.capacity)
        count = len(members[rows])
        chosen = replace(
            _Chosen(*(getattr(job, field.name) for field in fields(Job))),
            inits=count,
            orders=None,
            snapshots=tuple(epochs),
            source=job,
            numbers_in_source=members[rows],
            weights=starts[rows],
        )
        training, endings = Training(chosen, first_part(chosen, range(count))), list[Ending]()
        for _ in training:
            if (part := training.part()).epoch in epochs:
                steps = [size * directions[rows] for size in sizes]
                endings += each(_nudged, [chosen] * len(sizes), [part] * len(sizes), steps)
        parts.append([*endings, _finish(chosen, training.part(), np.zeros(count))])
    return [Ending(*map(np.concatenate, zip(*pieces, strict=True))) for pieces in zip(*parts, strict=True)]


def change_share(changed: np.ndarray, known: np.ndarray, design: Design) -> Interval:
    """The share of the `known` pairs that `changed`.

    The other pairs have an unsettled end. The interval's lower end counts none of them as changed, and the
    upper end all of them.
    """
    if not known.any():
        return UNDEFINED
    hits = changed & known
    return spanning(hits.sum() / known.sum(), Membership(hits, hits, hits | ~known).share(design))


def change_exponent(changed: np.ndarray, known: np.ndarray, sizes: np.ndarray, design: Design) -> Interval:
    """α in (share that changed) ∝ εᵅ, by unweighted least squares on the logarithms.

    It is the uncertainty exponent of McDonald, Grebogi, Ott and Yorke (1985): 1 for a smooth boundary, and
    near 0 where any nudge changes the outcome. `changed` and `known` are (sizes, members). Sizes with under
    MIN_CHANGES changes, or a share over MAX_SHARE, are left out, and two must remain. The interval is that of
    the members' sampling, by the delta method; it does not show how well a power law fits. It also spans
    every slope that the pairs that are not `known` could give at those sizes.
    """
    counts, pairs = (changed & known).sum(1), known.sum(1)
    used = (counts >= MIN_CHANGES) & (counts <= MAX_SHARE * pairs)
    if used.sum() < 2:
        return UNDEFINED
    shares, x = counts[used] / pairs[used], np.log(sizes[used])
    slope = (x - x.mean()) / np.square(x - x.mean()).sum()
    influence = (known[used] * (changed[used] - shares[:, None]) * (slope / counts[used])[:, None]).sum(0)
    margin = design_error(design.table(influence), np.ones(design.shape, bool), design.sampled).margin
    alpha = float((slope * np.log(shares)).sum())
    fewest, members = counts[used], known.shape[1]
    low, high = slope_range(x, fewest / members, (fewest + members - pairs[used]) / members)
    return Interval(alpha, low - margin, high + margin)
