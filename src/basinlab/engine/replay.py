"""Trains one member again, and records its path."""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array, lax
from jaxtyping import Float, Int, UInt32

from basinlab.engine.compiler import arithmetic, lower
from basinlab.engine.hyperparams import MemberHyperparams
from basinlab.engine.job import Job
from basinlab.engine.loop import Program, SharedArrays, State, train_epochs
from basinlab.engine.models import Weights
from basinlab.engine.part import initial_part, padded, take
from basinlab.engine.shapes import EpochIndices, Index
from basinlab.engine.tuning import power_of_two
from basinlab.errors import InputError

MAX_BYTES = 2**31


@dataclass(frozen=True, eq=False)
class Replay:
    """One member's path through training.

    Attributes:
        weights: The flat weights at each recorded point.
        examples: The indices of the batch that came next, for each point but the last.
        updates: The number of updates that had been made at each point.

    Example:
        >>> path = Replay(np.array([[0.0], [0.5]]), [np.array([3, 1])], np.array([0, 1]))
        >>> path.table().to_dict("list")
        {'update': [0, 1], 'next_examples': ['3 1', ''], 'w0': [0.0, 0.5]}
    """

    weights: Float[np.ndarray, "points weights"]
    examples: list[Int[np.ndarray, " batch"]]
    updates: Int[np.ndarray, " points"]

    def table(self) -> pd.DataFrame:
        """Returns a row for each point, with `update`, `next_examples` as text, and `w0`, `w1`, and so on."""
        table = pd.DataFrame(self.weights).add_prefix("w")
        table.insert(0, "next_examples", [*(" ".join(map(str, batch)) for batch in self.examples), ""])
        table.insert(0, "update", self.updates)
        return table


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _PathRecorder:
    """Records the first member's weights before every `every`-th update, and before update `until`.

    The updates that are not wanted are all written to the last slot.
    """

    program: Program = field(metadata={"static": True})
    every: Index
    until: Index
    weights: Weights
    examples: UInt32[Array, "slots batch"]

    def write(self, step: Index, weights: Weights, indices: EpochIndices, first: Index) -> "_PathRecorder":
        wanted = (step == self.until) | ((step < self.until) & (step % self.every == 0))
        slot = jnp.where(wanted, (step + self.every - 1) // self.every, len(self.examples) - 1)
        positions = jnp.minimum(
            first + jnp.arange(self.program.batch_size, dtype=first.dtype), len(indices) - 1
        )
        batch = indices[positions] if indices.ndim == 1 else indices[positions, 0]
        first_member = jax.tree.map(
            lambda leaf: lax.index_in_dim(leaf, 0, self.program.layout.axis % leaf.ndim, False), weights
        )
        kept = jax.tree.map(
            lambda rows, new: lax.dynamic_update_index_in_dim(rows, new, slot, 0),
            (self.weights, self.examples),
            (first_member, batch),
        )
        return replace(self, weights=kept[0], examples=kept[1])


def _record(
    program: Program,
    recorder: _PathRecorder,
    state: State,
    hyperparams: MemberHyperparams,
    shared: SharedArrays,
    last: Array,
) -> tuple:
    def block(
        recorder: _PathRecorder,
        state: State,
        hyperparams: MemberHyperparams,
        shared: SharedArrays,
        last: Array,
    ) -> tuple:
        state, hyperparams = program.layout.to_block((state, hyperparams))
        written, state = train_epochs(program, recorder, state, hyperparams, shared, jnp.uint32(0), last)
        return written, program.layout.from_block(state)

    return program.layout.kernel(block, recorder, state, hyperparams, shared, last)


def replay(
    job: Job, member: int, trained: int, every: int = 1, until: int | None = None
) -> tuple[Replay, Float[np.ndarray, " weights"]]:
    """Trains one member again.

    Copies of the member fill a block of the width that it was trained in, so that it rounds in the same way.

    Args:
        job: The member's job.
        member: The member's id.
        trained: The number of epochs that it was trained for.
        every: The number of updates between recorded points.
        until: The number of updates after which recording ends. By default it ends with training.

    Returns:
        The path, and the weights after all `trained` epochs, which can be checked against the stored ones.

    Raises:
        InputError: If the path would take more than 2 GiB.
    """
    program = replace(job.program, layout=replace(job.program.layout, blocks=1))
    job, objective, size = replace(job, program=program), program.objective, program.batch_size
    total = trained * job.steps_per_epoch
    until = total if until is None else min(until, total)
    every = min(every, max(until, 1))
    rows = -(-until // every) + 1
    if rows * (objective.size * np.dtype(program.dtype).itemsize + 4 * size + 120) > MAX_BYTES:
        raise InputError(
            f"a replay of {rows - 1:,} updates would take over 2 GiB; thin it with every or until"
        )

    copies = padded(np.arange(1), program.layout.width)
    state = take(initial_part(job, range(member, member + 1)).state, copies)
    slots = power_of_two(rows + 1) if rows < 2**16 else rows + 1  # so that short replays share a program
    weights = objective.unflatten(np.zeros((slots, objective.size), program.dtype))
    examples = np.zeros((slots, size), np.uint32)
    recorder = _PathRecorder(program, np.uint32(every), np.uint32(until), weights, examples)  # type: ignore[arg-type]
    with arithmetic(program.dtype):
        args = (
            recorder,
            state,
            job.member_hyperparams(member + copies),
            job.on_device()[0],
            np.uint32(trained),
        )
        recorder, state = jax.device_get(program.layout.compile(lower(_record, program, *args))(*args))

    path, end = objective.flatten(recorder.weights, 1)[:rows].copy(), objective.flatten(state.weights, 1)[0]
    if until == total:
        path[-1] = end
    updates = np.minimum(np.arange(rows) * every, until)
    lengths = np.minimum(size, job.examples - updates[:-1] % job.steps_per_epoch * size)
    batches = np.asarray(recorder.examples[: rows - 1], np.int64)
    return Replay(
        path, [batch[:length] for batch, length in zip(batches, lengths, strict=True)], updates
    ), end
