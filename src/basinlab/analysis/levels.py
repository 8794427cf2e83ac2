"""Which of a job's starts are the same start, and which of its orders the same order."""

import math
from collections.abc import Iterator

import numpy as np
from jax import Array

from basinlab.engine.adaptive import ByLoss, GraB
from basinlab.engine.compiler import arithmetic, compile_once, lower
from basinlab.engine.job import Job
from basinlab.engine.loop import Program, Shared
from basinlab.engine.orders import LISTED, ORDERS, Blind, Draw

EPOCHS_COMPARED = 64  # fresh shuffles that agree for this long do so with a chance under 2⁻³²
NEVER_TWICE = 60.0  # ln of the number of ways to deal an epoch, above which no two draws agree
MOST_MATCHED = 10_000  # examples, among which identical ones are looked for


def row_ids(rows: np.ndarray) -> np.ndarray:
    """Equal numbers for equal rows."""
    flat = np.ascontiguousarray(rows.reshape(len(rows), -1) + 0)  # −0.0 becomes 0.0
    return np.unique(flat.view(f"V{flat[0].nbytes}").ravel(), return_inverse=True)[1]


def order_ids(job: Job) -> np.ndarray:
    """Equal numbers for the orders that make the same updates: the same batches, in the same sequence.

    The sequence within a batch changes only the rounding. A user's own orders all count as different, and so
    do orders under an optimizer that draws noise.
    """
    program, count = job.program, job.orders or 1
    order, size = program.order, program.batch_size
    if program.optimizer.random or not isinstance(order, Blind | GraB | ByLoss):
        return np.arange(count)
    if not order.random and order is not LISTED:
        return np.zeros(count, int)
    whole, rest = divmod(job.examples, size)
    ways = math.lgamma(job.examples + 1) - whole * math.lgamma(size + 1) - math.lgamma(rest + 1)
    if order.random and job.epochs and ways > NEVER_TWICE:
        return np.arange(count)
    if isinstance(order, GraB) and job.steps > 1 < job.epochs:  # it balances in sequence, within a batch too
        size = 1
    few = job.examples <= MOST_MATCHED
    examples = row_ids(np.hstack(job.splits["train"])) if few else np.arange(job.examples)
    batches = np.arange(job.examples) // size * job.examples
    ids = np.zeros(count, int)
    for indices in _epochs(job, count):
        ids = row_ids(np.column_stack([ids, np.sort(batches + examples[indices])]))
        if ids.max() == count - 1:
            break
    return ids


def _indices(program: Program, shared: Shared, epoch: Array, numbers: Array, streams: Array) -> Array:
    order = ORDERS["shuffle_once"] if isinstance(program.order, GraB) else program.order  # its one draw
    return order.epoch((), Draw(program.block, *shared, epoch, numbers, streams.T, None))[0].T


def _epochs(job: Job, count: int) -> Iterator[np.ndarray]:
    """Indices (orders, D) of the epochs in which two orders could first differ."""
    if job.program.order is LISTED:
        listed = job.table.swapaxes(0, 1)[: job.epochs]
        yield from np.broadcast_to(listed, (len(listed), count, job.examples))
        return
    traits = job.traits(np.arange(count))
    for epoch in range(min(job.epochs, EPOCHS_COMPARED)):
        with arithmetic(job.program.dtype):
            args = (job.on_device()[0], np.uint32(epoch), traits.order, traits.stream)
            indices = np.asarray(compile_once(lower(_indices, job.program, *args), False)(*args))
        yield indices
