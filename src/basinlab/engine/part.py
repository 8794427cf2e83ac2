"""Parts: the groups of a cell's members that threads and workers share out."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import jax
import numpy as np
from jax.stages import Lowered
from jaxtyping import Float, Int

from basinlab.engine.compiler import arithmetic, compile_once, lower
from basinlab.engine.hyperparams import MemberHyperparams
from basinlab.engine.job import Job
from basinlab.engine.layout import Tree
from basinlab.engine.loop import State, begin, lower_advance
from basinlab.engine.recording import Measured, Metric, lower_metric
from basinlab.engine.shapes import MemberIds, WeightMatrix

STATUSES = ("finished", "converged", "diverged")
FINISHED, CONVERGED, DIVERGED = range(3)


def take(tree: Tree, rows: MemberIds) -> Tree:
    """Returns these rows of every leaf, as NumPy arrays."""
    return jax.tree.map(lambda leaf: np.asarray(leaf)[rows], tree)


def padded(rows: MemberIds, capacity: int) -> np.ndarray:
    """Pads `rows` to `capacity` with copies of the last one. The copies stop training when it does."""
    return np.concatenate([rows, np.full(capacity - len(rows), rows[-1])])


@dataclass
class Part:
    """Some members after `epoch` epochs. It holds only NumPy arrays, and training can resume from it.

    A member's results do not depend on which others share its part.

    Attributes:
        members: The members' ids, in ascending order.
        epoch: The number of epochs done, or −1 until the initial weights have been evaluated.
        initial_weights: The initial weights.
        state: The weights, and the states of the optimizer, the order and the observer.
        status: An index into STATUSES. A member that is still training has the status FINISHED.
        epochs: The number of epochs that each member has trained for.
        curves: The metrics at each of the job's `curve_epochs`.
        snapshots: The weights at each of the job's `snapshots`.
        worked: The times, by `time.time`, at which the `train_for` that returned it began and ended.
    """

    members: MemberIds
    epoch: int
    initial_weights: WeightMatrix
    state: State
    status: Int[np.ndarray, " members"]
    epochs: Int[np.ndarray, " members"]
    curves: Float[np.ndarray, "metrics members points"]
    snapshots: Float[np.ndarray, "snapshots members weights"]
    worked: tuple[float, ...] = ()

    def arrays(self) -> Tree:
        """Returns views of all the per-member arrays, each with the member axis first."""
        wide = (self.curves.swapaxes(0, 1), self.snapshots.swapaxes(0, 1))
        return self.initial_weights, self.state, self.status, self.epochs, *wide


def blank_part(job: Job, members: MemberIds, epoch: int = -1) -> Part:
    """Returns a part whose arrays are yet to be filled in. They take no memory until then."""
    count, dtype, size = len(members), job.program.dtype, job.program.objective.size
    return Part(
        members,
        epoch,
        np.empty((count, size), dtype),
        jax.tree.map(lambda leaf: np.empty((count, *leaf.shape[1:]), leaf.dtype), _lower_begin(job).out_info),
        np.full(count, FINISHED, np.int8),
        np.zeros(count, np.int32),
        np.zeros((len(job.metric_names), count, len(job.curve_epochs)), dtype),
        np.zeros((len(job.snapshots), count, size), dtype),
    )


def part_from(
    job: Job, members: MemberIds, epoch: int, arrays: Iterable[np.ndarray], rows: np.ndarray
) -> Part:
    """Builds a part from some rows of another.

    Args:
        job: The job that the members belong to.
        members: The ids of the new part's members.
        epoch: The number of epochs done.
        arrays: The leaves of the other part's `arrays()`.
        rows: The members' rows in those arrays, as indices or as a mask.
    """
    part = blank_part(job, members, epoch)
    for leaf, array in zip(jax.tree.leaves(part.arrays()), arrays, strict=True):
        leaf[:] = array[rows]
    return part


def copies_of(job: Job, beginning: Part, members: MemberIds) -> Part:
    """Returns a part in which each of `members` is a copy of its initialization's member in `beginning`."""
    rows = np.searchsorted(job.population.init_ids(beginning.members), job.population.init_ids(members))
    return part_from(job, members, beginning.epoch, jax.tree.leaves(beginning.arrays()), rows)


class PartCollector:
    """Collects a cell's finished parts, in any order, into the one `part` that holds all its members."""

    part: Part

    def __init__(self, job: Job) -> None:
        self._job, self._missing = job, job.members

    def add(self, part: Part) -> bool:
        """Adds a part, and returns whether the cell is now complete."""
        if len(part.members) == self._job.members:
            self.part = part
            return True
        if self._missing == self._job.members:
            self.part = blank_part(self._job, np.arange(self._job.members), part.epoch)
        for whole, piece in zip(*map(jax.tree.leaves, (self.part.arrays(), part.arrays())), strict=True):
            whole[part.members] = piece
        self._missing -= len(part.members)
        return not self._missing

    def piece(self, members: MemberIds) -> Part:
        """Returns a copy of some members that have been added, as a part."""
        return part_from(self._job, members, self.part.epoch, jax.tree.leaves(self.part.arrays()), members)


def _hyperparam_shapes(job: Job) -> MemberHyperparams:
    """Returns the shapes of a full part's hyperparameters and orders."""
    capacity = job.program.layout.capacity
    return jax.tree.map(
        lambda a: jax.ShapeDtypeStruct((capacity, *a.shape[1:]), a.dtype),
        job.member_hyperparams(np.arange(1)),
    )


@lru_cache(maxsize=8)
def _lower_begin(job: Job) -> Lowered:
    program = job.program
    weights = jax.ShapeDtypeStruct((program.layout.capacity, program.objective.size), program.dtype)
    with arithmetic(program.dtype):
        return lower(begin, program, weights, _hyperparam_shapes(job), job.shapes()[0])


def trace(job: Job) -> tuple[list[Lowered], int]:
    """Traces and lowers a job's programs without compiling them. Errors in a user's components surface here.

    Returns:
        The programs that initialize, train and evaluate, and the size of one member's state in bytes.
    """
    program, initialization = job.program, _lower_begin(job)
    with arithmetic(program.dtype):
        (shared, splits, target_scale), state = job.shapes(), initialization.out_info
        training = lower_advance(program, state, _hyperparam_shapes(job), shared)
        evaluation = job.evaluator.lower(state.weights, splits, target_scale)
    size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
    return [initialization, training, evaluation], size // program.layout.capacity


def trace_metric(job: Job, metric: Metric) -> Lowered:
    """Traces and lowers one of a job's `metrics`, as `trace` does its other programs."""
    program, state = job.program, _lower_begin(job).out_info
    initial_weights = jax.ShapeDtypeStruct((1, program.objective.size), program.dtype)
    members = Measured(state.weights, initial_weights, state.optimizer, _hyperparam_shapes(job).values)
    with arithmetic(program.dtype):
        return lower_metric(metric, program.objective, members, job.shapes()[0].examples)


def initial_part(job: Job, members: range | MemberIds) -> Part:
    """Returns a part of these members before training. There can be at most `layout.capacity` of them."""
    program, part = job.program, blank_part(job, np.asarray(members))
    part.initial_weights, positions = job.initial_weights(part.members), np.arange(len(members))
    part.curves.fill(np.nan)
    rows = padded(positions, program.layout.capacity)
    with arithmetic(program.dtype):
        args = (part.initial_weights[rows], job.member_hyperparams(part.members[rows]), job.on_device()[0])
        part.state = take(compile_once(_lower_begin(job), False)(*args), positions)
    return part
