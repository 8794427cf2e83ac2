"""Perturbs members' weights during training, continues training, and counts how many end elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import jax
import numpy as np

from basinlab.analysis.intervals import UNDEFINED, Design, Interval, design_error
from basinlab.analysis.parallel import map_rows, stop_if_abandoned
from basinlab.analysis.unplaced import Membership, slope_range, spanning
from basinlab.engine.hyperparams import MemberHyperparams
from basinlab.engine.job import Job
from basinlab.engine.part import Part, initial_part, part_from
from basinlab.engine.training import Training

MIN_CHANGES = 10  # with fewer, the logarithm of a share has a standard error over 0.3
MAX_SHARE = 0.3  # the share levels off at that of unrelated initializations, and bends well before


@dataclass(frozen=True, eq=False)
class _MemberSubset(Job):
    """Some members of a job. They keep their orders, hyperparameters and block width."""

    source: Job | None = None
    source_indices: np.ndarray | None = None
    weights: np.ndarray | None = None

    def consecutive_initial_weights(self, members: range) -> np.ndarray:
        """Returns the given weights of these members, in place of drawing new ones."""
        assert self.weights is not None
        return self.weights[members.start : members.stop].astype(self.program.dtype)

    def member_hyperparams(self, members: np.ndarray) -> MemberHyperparams:
        """Returns the hyperparameters and random streams of the members that these were copied from."""
        assert self.source is not None and self.source_indices is not None
        return self.source.member_hyperparams(self.source_indices[members])


class FinalState(NamedTuple):
    """How some members ended after one perturbation.

    Attributes:
        weights: The final weights, of shape (members, P).
        status: Each member's status, as an index into the engine's STATUSES.
        perturbation_norm: The norm of each member's perturbation, after rounding to the weights' dtype.
        metrics: Each member's last values of the job's `evaluator.names`, of shape (members, metrics).
    """

    weights: np.ndarray
    status: np.ndarray
    perturbation_norm: np.ndarray
    metrics: np.ndarray


def random_directions(count: int, size: int, seed: int) -> np.ndarray:
    """Draws `count` unit vectors of `size` entries, uniformly on the sphere."""
    draws = np.random.default_rng([seed, size]).normal(size=(count, size))
    return draws / np.sqrt(np.square(draws).sum(1, keepdims=True))


def _finish(job: Job, part: Part, perturbation_norm: np.ndarray) -> FinalState:
    training = Training(job, part)
    for _ in training:
        stop_if_abandoned()
    part = training.part()
    weights = job.program.objective.flatten(part.state.weights, 1)
    return FinalState(weights, part.status, perturbation_norm, part.curves[:, :, -1].T)


def _perturb_and_finish(job: _MemberSubset, part: Part, perturbation: np.ndarray) -> FinalState:
    objective = job.program.objective
    before = objective.flatten(part.state.weights, 1)
    with np.errstate(invalid="ignore", over="ignore"):
        after = (before + perturbation).astype(before.dtype)
        perturbation_norm = np.sqrt(np.square(after.astype(float) - before).sum(1))
    if part.epoch == 0:  # the state of an optimizer or an order may depend on the initial weights
        job = replace(job, weights=after)
        return _finish(job, initial_part(job, part.members), perturbation_norm)
    # `copy.deepcopy` would change the structure of a Flax module's pytree.
    part = part_from(job, part.members, part.epoch, jax.tree.leaves(part.arrays()), part.members)
    part.state = part.state._replace(weights=objective.unflatten(after))
    return _finish(job, part, perturbation_norm)


def perturbed_final_states(
    job: Job,
    members: np.ndarray,
    initial_weights: np.ndarray,
    directions: np.ndarray,
    epochs: Sequence[int],
    sizes: Sequence[float],
    workers: int = 1,
) -> list[FinalState]:
    """Trains members again with a perturbation of each size at each epoch.

    At the end of the epoch, a member's weights move by size × its direction. The member keeps its optimizer's
    state and its order. A member that has already stopped is moved, but not trained further.

    Args:
        job: The job that trained the members.
        members: The indices of the members to perturb.
        initial_weights: Their initial weights, of shape (members, P).
        directions: A unit vector for each, of the same shape.
        epochs: The epochs at which to perturb, in ascending order.
        sizes: The norms of the perturbations.
        workers: The number of threads.

    Returns:
        One final state for each epoch and size, with the size varying fastest, and then the unperturbed one.
    """
    layout, columns = job.program.layout, (members, initial_weights, directions)
    found = map_rows(
        _perturb_part,
        (job, epochs, sizes),
        *columns,
        most=layout.capacity,
        least=layout.width,
        workers=workers,
    )
    return [FinalState(*(array[:, run] for array in found)) for run in range(found[0].shape[1])]


def _perturb_part(
    shared: tuple[Job, Sequence[int], Sequence[float]],
    members: np.ndarray,
    initial_weights: np.ndarray,
    directions: np.ndarray,
) -> list[np.ndarray]:
    """Returns the fields of `FinalState` for some members, with an axis of runs after that of the members."""
    (job, epochs, sizes), count = shared, len(members)
    subset = replace(
        _MemberSubset(**{field.name: getattr(job, field.name) for field in fields(Job)}),
        population=replace(job.population, inits=count, orders=None),
        snapshots=tuple(epochs),
        metrics=(),
        record_every=None,
        source=job,
        source_indices=members,
        weights=initial_weights,
    )
    training, final_states = Training(subset, initial_part(subset, range(count))), list[FinalState]()
    for _ in training:
        stop_if_abandoned()
        if (part := training.part()).epoch in epochs:
            final_states += [_perturb_and_finish(subset, part, size * directions) for size in sizes]
    final_states.append(_finish(subset, training.part(), np.zeros(count)))
    return [np.stack(runs, 1) for runs in zip(*final_states, strict=True)]


def change_share(changed: np.ndarray, known: np.ndarray, design: Design) -> Interval:
    """Estimates the share of members whose outcome a perturbation changed.

    Args:
        changed: Whether each member's perturbed and unperturbed runs ended differently.
        known: Whether neither run is unsettled. The estimate uses only these members. The lower bound counts
            none of the others as changed, and the upper bound counts all of them.
        design: How the members were drawn.
    """
    if not known.any():
        return UNDEFINED
    hits = changed & known
    return spanning(hits.sum() / known.sum(), Membership(hits, hits, hits | ~known).share(design))


def change_exponent(changed: np.ndarray, known: np.ndarray, sizes: np.ndarray, design: Design) -> Interval:
    """Fits α in (share of outcomes changed) ∝ εᵅ, where ε is the size of the perturbation.

    This is the uncertainty exponent of McDonald, Grebogi, Ott and Yorke (1985). It is 1 for a smooth
    boundary, and near 0 if any perturbation changes the outcome. The fit is by unweighted least squares on
    the logarithms. Sizes with fewer than MIN_CHANGES changes, or with a share above MAX_SHARE, are left out.

    Args:
        changed: Whether the outcome changed, of shape (sizes, members).
        known: Whether neither the perturbed nor the unperturbed run is unsettled, of the same shape.
        sizes: The sizes ε.
        design: How the members were drawn.

    Returns:
        The exponent, or NaN if fewer than two sizes remain. Its interval gives the error from sampling the
        members, by the delta method, and does not show how well a power law fits. It also covers every slope
        that the unknown outcomes could give at those sizes.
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
