"""Finds which initializations of a job are identical, and which of its example orders are equivalent."""

import math
from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
from jax import Array

from basinlab.engine.adaptive import ByLoss, GraB
from basinlab.engine.compiler import arithmetic, compile_once, lower
from basinlab.engine.forks import ForkedOrder, Window
from basinlab.engine.hyperparams import MemberHyperparams
from basinlab.engine.job import Job
from basinlab.engine.loop import Program, SharedArrays, epoch_context
from basinlab.engine.orders import LISTED, SHUFFLE_ONCE, StatelessOrder

EPOCHS_COMPARED = 64  # independent shuffles agree for this long with a probability under 2⁻³²
LOG_ORDERS_NEVER_EQUAL = 60.0  # with over e⁶⁰ ways to batch an epoch, no two random orders agree
MAX_EXAMPLES_MATCHED = 10_000  # duplicate examples are looked for only in training sets up to this size


def duplicate_ids(rows: np.ndarray) -> np.ndarray:
    """Returns one integer per row of the array, which is equal for identical rows."""
    flat = np.ascontiguousarray(rows.reshape(len(rows), -1) + 0)  # −0.0 becomes 0.0
    return np.unique(flat.view(f"V{flat[0].nbytes}").ravel(), return_inverse=True)[1]


def init_ids(job: Job, initial_weights: np.ndarray) -> np.ndarray:
    """Returns one integer per row of initial weights, which is equal for rows that train identically.

    Under a fork, equal initial weights still differ, since each row has its own shared order.
    """
    return np.arange(len(initial_weights)) if job.has_shared_order else duplicate_ids(initial_weights)


def order_ids(job: Job) -> np.ndarray:
    """Returns one integer per order, which is equal for orders that make the same updates.

    Two orders make the same updates if they give the same batches in the same sequence. The sequence within a
    batch changes only the rounding. User-defined orders all count as different, and so do all orders under
    dropout, augmentation or an optimizer that draws random noise. Two forked orders are the same only if they
    are so for every initialization.
    """
    program, count = job.program, job.population.orders or 1
    order, size = program.order, program.batch_size
    if job.window and job.window.fork == job.epochs * job.steps_per_epoch:
        return np.zeros(count, int)
    if program.draws_noise or not isinstance(order, StatelessOrder | ForkedOrder | GraB | ByLoss):
        return np.arange(count)
    if not order.random and order is not LISTED:
        return np.zeros(count, int)
    whole, rest = divmod(job.examples, size)
    log_orders = math.lgamma(job.examples + 1) - whole * math.lgamma(size + 1) - math.lgamma(rest + 1)
    if order.random and job.epochs and not job.window and log_orders > LOG_ORDERS_NEVER_EQUAL:
        return np.arange(count)
    # GraB depends on the sequence within a batch
    if isinstance(order, GraB) and job.steps_per_epoch > 1 < job.epochs:
        size = 1
    few = job.examples <= MAX_EXAMPLES_MATCHED
    examples = duplicate_ids(np.hstack(job.splits["train"])) if few else np.arange(job.examples)
    batches = np.arange(job.examples) // size * job.examples
    ids = np.zeros(count, int)
    for indices in _epochs(job, count):
        ids = duplicate_ids(np.column_stack([ids, np.sort(batches + examples[indices])]))
        if ids.max() == count - 1:
            break
    return ids


def _epoch_indices(program: Program, shared: SharedArrays, epoch: Array, members: MemberHyperparams) -> Array:
    order = SHUFFLE_ONCE if isinstance(program.order, GraB) else program.order  # GraB shuffles once
    context = epoch_context(program, None, program.layout.to_block(members), shared, epoch)
    indices = order.epoch((), context)[0]
    return jnp.broadcast_to(indices.T, (len(members.order_id), len(indices)))


def epoch_examples(job: Job, members: np.ndarray, epoch: int) -> np.ndarray:
    """Returns the sequence of examples that each of these members sees in an epoch, without training them.

    Args:
        job: A job whose order does not depend on the weights, or GraB for its first epoch.
        members: The members' ids. Each number of members needs its own compilation.
        epoch: The epoch, counted from 0.

    Returns:
        Indices into the training set, of shape (members, examples).
    """
    with arithmetic(job.program.dtype):
        args = (job.on_device()[0], np.uint32(epoch), job.member_hyperparams(members))
        return np.asarray(compile_once(lower(_epoch_indices, job.program, *args), False)(*args))


def _epochs(job: Job, count: int) -> Iterator[np.ndarray]:
    """Yields the example indices (orders, D) of each epoch in which two orders could first differ."""
    if job.program.order is LISTED:
        listed = job.order_table.swapaxes(0, 1)[: job.epochs]
        yield from np.broadcast_to(listed, (len(listed), count, job.examples))
        return
    steps, (fork, rejoin) = job.steps_per_epoch, job.window or Window(0)
    for epoch in range(fork // steps, min(-(-rejoin // steps), job.epochs))[:EPOCHS_COMPARED]:
        # In a part of an epoch, the window's examples depend on the initialization's shared order.
        is_cut = fork > epoch * steps or rejoin < (epoch + 1) * steps
        for init in range(min(job.population.inits, EPOCHS_COMPARED) if is_cut else 1):
            yield epoch_examples(job, init * count + np.arange(count), epoch)
