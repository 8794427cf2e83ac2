"""The one training loop, for every model, optimizer and order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.stages import Lowered
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, UInt32

from basinlab.engine import gram
from basinlab.engine.block import Batch, Block, Examples, row, rows
from basinlab.engine.columns import make_block
from basinlab.engine.compiler import lower, on_cpu, one_kernel
from basinlab.engine.forks import ForkedOrder
from basinlab.engine.hyperparams import Hyperparams, MemberHyperparams
from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.layout import Layout, Tree
from basinlab.engine.models import BatchModel, Weights, trained, with_trained
from basinlab.engine.noise import Augmentation, Noise, update_keys
from basinlab.engine.observers import Observer, Update
from basinlab.engine.optimizers import Optimizer
from basinlab.engine.orders import STORED_ORDER, EpochContext, Fork, Order
from basinlab.engine.shapes import EpochIndices, Index, Scalar, Streams

RUNNING, BAD_INDEX = 0, -1


@dataclass(frozen=True)
class Program:
    """Everything that is compiled in. Cells with equal programs and equal shapes share one executable.

    Attributes:
        objective: The model and its loss.
        layout: How members are grouped into blocks and parts.
        optimizer: The optimizer, without the values of its hyperparameters.
        order: What chooses each epoch's examples.
        batch_size: The number of examples in one update.
        dtype: "float32" or "float64".
        stops: The stop rules in force, from "loss", "grad" and "separated".
        observer: What accumulates statistics at every update, if anything does.
        augmentation: The random changes to the training examples, if there are any.
    """

    objective: Objective
    layout: Layout
    optimizer: Optimizer
    order: Order
    batch_size: int
    dtype: str
    stops: tuple[str, ...] = ()
    observer: Observer | None = None
    augmentation: Augmentation | None = None

    @property
    def perturbs_examples(self) -> bool:
        """Whether training has dropout or augmentation."""
        model = self.objective.model
        return (isinstance(model, BatchModel) and model.draws_noise) or self.augmentation is not None

    @property
    def draws_noise(self) -> bool:
        """Whether dropout, augmentation or the optimizer draws noise, of which each order id has its own."""
        in_optimizer = self.optimizer.random and not isinstance(self.order, ForkedOrder)  # copies share it
        return self.perturbs_examples or in_optimizer

    @property
    def block(self) -> Block:
        """The computations on one block of this program."""
        return make_block(self.objective, self.layout)


class State(NamedTuple):
    """Everything that changes as members train, which is all that is needed to resume them.

    Attributes:
        stopped: RUNNING, BAD_INDEX if the order gave an index out of range, or else the number of epochs
            after which a stop rule was met.
        optimizer: The optimizer's state.
        order: The order's state.
        seen: The observer's statistics.
        weights: The weights.
    """

    stopped: Int[Array, " members"]
    optimizer: Tree
    order: Tree
    seen: dict[str, Array]
    weights: Weights


class SharedArrays(NamedTuple):
    """The arrays that all of a cell's members read.

    Attributes:
        examples: The training set.
        table: The sequences of an order that is listed beforehand. For other orders it is empty.
    """

    examples: Examples
    table: Array


class Recorder(Protocol):
    """A pytree that records a block's updates, for a replay."""

    def write(self, step: Index, weights: Weights, indices: EpochIndices, first: Index) -> "Recorder":
        """Records the weights before update `step`, whose batch begins at `indices[first]`."""


def _streams(layout: Layout, hyperparams: MemberHyperparams) -> tuple[Streams, Fork | None]:
    """Returns the streams of a block's own orders, and its fork if it has one."""
    own, shared, window = layout.from_block(
        (hyperparams.stream, hyperparams.shared_stream, hyperparams.window)
    )
    return own.T, None if window is None else Fork(shared.T, window[0, 0], window[0, 1])


def epoch_context(
    program: Program, weights: Weights, hyperparams: MemberHyperparams, shared: SharedArrays, epoch: Index
) -> EpochContext:
    """Returns what the order is given at the beginning of a block's epoch."""
    streams, fork = _streams(program.layout, hyperparams)
    return EpochContext(program.block, *shared, epoch, hyperparams.order_id, streams, weights, fork)


def _choose_examples(
    program: Program, state: State, hyperparams: MemberHyperparams, shared: SharedArrays, epoch: Index
) -> tuple[EpochIndices, Tree]:
    """Returns an epoch's sequence of examples, and the order's new state."""
    order = program.order

    def choose() -> tuple[EpochIndices, Tree]:
        return order.epoch(state.order, epoch_context(program, state.weights, hyperparams, shared, epoch))

    # In the other layouts a shuffle is part of a larger kernel. Outside one, it takes 20 times as long.
    return (
        one_kernel(choose) if program.layout.matrix and order.random and order.fits_one_kernel else choose()
    )


def _apply_optimizer(
    program: Program,
    examples: Examples,
    batch: Batch,
    epochs_done: Scalar,
    hyperparams: MemberHyperparams,
    *args: Tree,
) -> tuple[Weights, Tree]:
    """Updates a block. `args` are the loss, gradient, state and iterate that `Optimizer.update` takes."""
    optimizer, layout = program.optimizer, program.layout
    if not optimizer.needs_batch(args[2]):
        update = optimizer.update_of_block(epochs_done, hyperparams.values, args[2], program.objective.size)
        return layout.vmap(update)(hyperparams.values, hyperparams.optimizer_stream, *args)

    if program.perturbs_examples or program.objective.trainable is not None:
        raise TypeError(
            "it evaluates the examples of a batch again by itself, which does not work with dropout, "
            "augmentation or batch normalisation"
        )

    def member(chosen: Array, values: Hyperparams[Array], *args: Tree) -> tuple[Weights, Tree]:
        landscape = Landscape(program.objective, *(rows(array, chosen) for array in examples))

        def example_losses(weights: Weights) -> Array:
            flat = program.objective.flatten(weights)
            return landscape.example_losses(flat) + values.l2 / 2 * jnp.square(flat).sum()

        return partial(optimizer.update, example_losses=example_losses)(epochs_done, values, *args)

    def on_batch(chosen: Array) -> tuple[Weights, Tree]:
        chosen = layout.to_block(jnp.broadcast_to(chosen.T, (layout.width, len(chosen))))
        return layout.vmap(member)(chosen, hyperparams.values, hyperparams.optimizer_stream, *args)

    return batch.on_exact_indices(on_batch)  # an optimizer counts the examples by its arrays' shapes


def _train_epoch(
    program: Program,
    recorder: Recorder | None,
    state: State,
    hyperparams: MemberHyperparams,
    examples: Examples,
    indices: EpochIndices,
    epoch: Index,
    only: tuple[Index, Index] | None = None,
) -> tuple[Recorder | None, State]:
    """Makes one epoch's updates of a block on the examples `indices`, or `only` a range of those updates.

    If the layout defers updates, that range must begin at 0.
    """
    block, layout, size = program.block, program.layout, program.batch_size
    steps = -(-len(indices) // size)
    is_full = steps == 1 and program.order == STORED_ORDER
    streams, fork = _streams(layout, hyperparams)

    def epochs_done(batch_index: Array) -> Array:
        return epoch.astype(program.dtype) + batch_index.astype(program.dtype) / steps

    def update(batch_index: Array, carry: tuple[Recorder | None, State]) -> tuple[Recorder | None, State]:
        recorder, (stopped, optimizer, order, seen, weights) = carry
        step, first = epoch * steps + batch_index, batch_index * size
        batch, iterate = Batch(indices, first, size, is_full), weights
        if program.optimizer.averages(optimizer):
            iterate = with_trained(
                weights, layout.vmap(program.optimizer.iterate)(optimizer, trained(weights))
            )
        noise = Noise(
            update_keys(fork.streams_at(step, streams) if fork else streams, step), program.augmentation
        )
        loss, gradient, updated = block.training_gradient(iterate, examples, batch, noise)

        if program.order.observes_gradients:

            def observe(position: Array, order: Tree) -> Tree:
                index = row(indices, position)
                own = gradient if size == 1 else block.example_gradient(iterate, examples, index)[1]
                return program.order.observe(order, block, position, index, own)

            last = jnp.minimum(first + size, len(indices))
            order = observe(first, order) if size == 1 else lax.fori_loop(first, last, observe, order)

        penalized = block.add_penalty(loss, trained(gradient), trained(iterate), hyperparams.values.l2)
        params, optimizer = _apply_optimizer(
            program,
            examples,
            batch,
            epochs_done(batch_index),
            hyperparams,
            *penalized,
            optimizer,
            trained(iterate),
        )
        after = with_trained(updated, params)

        if program.observer is not None:
            step_of_each = jnp.broadcast_to(step, layout.width)
            seen = layout.vmap(program.observer.observe)(
                seen, Update(step_of_each, weights, gradient, after, hyperparams.values)
            )
        if recorder is not None:
            recorder = recorder.write(step, weights, indices, first)
        return recorder, State(stopped, optimizer, order, seen, after)

    def deferred_run(
        number: Array, carry: tuple[Recorder | None, Weights]
    ) -> tuple[Recorder | None, Weights]:
        (recorder, weights), first = carry, number * layout.deferred
        last = jnp.minimum(first + layout.deferred, steps)
        if (
            recorder is not None
        ):  # the weights within a run are never formed, so a replay works them out apart
            recorder, _ = lax.fori_loop(
                first, last, update, (recorder, state._replace(weights=gram.joined(weights)))
            )
        positions = jnp.minimum(first + jnp.arange(layout.deferred, dtype=first.dtype), steps - 1)
        of_member = jax.vmap(program.optimizer.learning_rate, (None, 0))
        rates = jax.vmap(of_member, (0, None))(hyperparams.values, epochs_done(positions))
        return recorder, gram.train_run(
            program.objective,
            weights,
            examples,
            indices[positions],
            last - first,
            rates,
            hyperparams.values.l2,
        )

    def whole(count: int) -> tuple[ArrayLike, ArrayLike]:
        # XLA would inline a loop of one step and fuse it with what surrounds it, which differs in a replay.
        # A GPU needs to know the length of a longer loop, or it waits for the host at every step.
        return np.uint32(0), jnp.uint32(count) + (epoch >> 31) if on_cpu() or count == 1 else np.uint32(count)

    if not layout.deferred:
        return lax.fori_loop(*(only or whole(steps)), update, (recorder, state))
    runs = (only[0], only[1] // layout.deferred) if only else whole(-(-steps // layout.deferred))
    recorder, weights = lax.fori_loop(
        *runs, deferred_run, (recorder, gram.split(program.objective, state.weights))
    )
    carry = recorder, state._replace(weights=gram.joined(weights))
    return lax.fori_loop(runs[1] * layout.deferred, only[1], update, carry) if only else carry


def _met_a_stop_rule(
    program: Program, weights: Weights, values: Hyperparams[Array], examples: Examples
) -> Bool[Array, " members"]:
    block, count = program.block, len(examples.inputs)
    target_scale = jnp.ones(program.objective.outputs, program.dtype)
    met = jnp.zeros(program.layout.width, bool)
    if "separated" in program.stops:
        met |= block.metric_sums(weights, examples, target_scale, ("unseparated",))["unseparated"] == 0
    if "loss" in program.stops:
        assert values.stop_loss is not None
        loss = block.metric_sums(weights, examples, target_scale, ("data_loss",))["data_loss"] / count
        met |= loss + values.l2 / 2 * block.squared_norm(weights) <= values.stop_loss
    if "grad" in program.stops:
        assert values.stop_grad is not None
        unpenalized = block.gradient(weights, examples, Batch.full(examples))
        _, gradient = block.add_penalty(*unpenalized, weights, values.l2)
        met |= jnp.sqrt(block.squared_norm(gradient)) <= values.stop_grad
    return met


def train_epochs(
    program: Program,
    recorder: Recorder | None,
    state: State,
    hyperparams: MemberHyperparams,
    shared: SharedArrays,
    first: Index,
    last: Index,
) -> tuple[Recorder | None, State]:
    """Trains one block through the epochs `first` to `last` − 1, or until all its members have stopped.

    A member that has stopped keeps its state while the others train on.

    Returns:
        The recorder, if one was given, and the block's new state.
    """
    in_range, fused = program.order.always_in_range, program.order.fits_one_kernel
    can_stop = bool(program.stops) or not in_range
    count = len(shared.examples.inputs)

    def run_epoch(carry: tuple[Array, Recorder | None, State]) -> tuple[Array, Recorder | None, State]:
        epoch, recorder, old = carry
        indices, order = _choose_examples(program, old, hyperparams, shared, epoch)
        stopped = jnp.full_like(old.stopped, RUNNING)
        if not in_range:
            stopped = jnp.where((indices >= count).any(0), BAD_INDEX, stopped)
            indices = jnp.minimum(indices, count - 1)
        args = (recorder, old._replace(order=order), hyperparams, shared.examples, indices, epoch)
        recorder, new = (
            _train_epoch(program, *args)
            if fused
            else program.layout.kernel(partial(_train_epoch, program), *args)
        )
        if can_stop:
            met = _met_a_stop_rule(program, new.weights, hyperparams.values, shared.examples)
            new = new._replace(
                stopped=jnp.where(met & (stopped == RUNNING), epoch.astype(jnp.int32) + 1, stopped)
            )
            running = old.stopped == RUNNING
            new = jax.tree.map(lambda a, b: jnp.where(program.layout.broadcast(running, a), a, b), new, old)
        return epoch + 1, recorder, new

    def unfinished(carry: tuple[Array, Recorder | None, State]) -> Array:
        return (carry[0] < last) & ((carry[2].stopped == RUNNING).any() if can_stop else True)

    return lax.while_loop(unfinished, run_epoch, (first, recorder, state))[1:]


def begin(
    program: Program,
    initial_weights: Float[Array, "members weights"],
    hyperparams: MemberHyperparams,
    shared: SharedArrays,
) -> State:
    """Returns a full part's state before training. Here and in `advance`, the member axis comes first."""
    layout = program.layout

    def block(initial_weights: Array, hyperparams: MemberHyperparams) -> State:
        weights, hyperparams = layout.to_block((program.objective.unflatten(initial_weights), hyperparams))
        stopped = jnp.full(layout.width, RUNNING, jnp.int32)
        optimizer = layout.vmap(program.optimizer.init)(
            hyperparams.values, hyperparams.optimizer_stream, trained(weights)
        )
        order = program.order.init(epoch_context(program, weights, hyperparams, shared, jnp.uint32(0)))
        seen = layout.vmap(lambda _: program.observer.init() if program.observer else {})(stopped)
        return layout.from_block(State(stopped, optimizer, order, seen, weights))

    blocks = jax.tree.map(
        lambda leaf: leaf.reshape(-1, layout.width, *leaf.shape[1:]), (initial_weights, hyperparams)
    )
    state = lax.map(lambda pair: block(*pair), blocks)
    return jax.tree.map(lambda leaf: leaf.reshape(len(initial_weights), *leaf.shape[2:]), state)


def advance(
    program: Program,
    state: State,
    hyperparams: MemberHyperparams,
    shared: SharedArrays,
    span: UInt32[Array, " 3"],
) -> State:
    """Trains a part for some epochs.

    Args:
        program: What is compiled in.
        state: The state of a full part.
        hyperparams: Its members' hyperparameters and orders.
        shared: The training set and the order's table.
        span: The number of blocks in use, the first epoch to train, and the epoch after the last.

    Returns:
        The part's new state.
    """

    def part(state: State, hyperparams: MemberHyperparams, shared: SharedArrays, span: Array) -> State:
        def block(state: State, hyperparams: MemberHyperparams) -> State:
            return train_epochs(program, None, state, hyperparams, shared, span[1], span[2])[1]

        return program.layout.map_blocks(block, span[0], state, hyperparams)

    return program.layout.kernel(part, state, hyperparams, shared, span)


def advance_within_epoch(
    program: Program,
    state: State,
    at_epoch_start: State,
    hyperparams: MemberHyperparams,
    shared: SharedArrays,
    span: UInt32[Array, " 4"],
) -> State:
    """Makes some of one epoch's updates of a part, so that it can be measured inside the epoch.

    Training never goes on from the result. `advance` trains the epoch again, in one piece, so that the
    trained weights cannot depend on where they were measured.

    Args:
        program: What is compiled in.
        state: The state of a full part, before the first of these updates.
        at_epoch_start: Its state when the epoch began, from which the order chooses the epoch's examples.
        hyperparams: Its members' hyperparameters and orders.
        shared: The training set and the order's table.
        span: The number of blocks in use, the epoch, the first update of it to make, and the one after
            the last.

    Returns:
        The part's state after those updates. A member that has stopped keeps its state.
    """
    layout = program.layout

    def part(
        state: State, start: State, hyperparams: MemberHyperparams, shared: SharedArrays, span: Array
    ) -> State:
        def block(old: State, start: State, hyperparams: MemberHyperparams) -> State:
            indices, order = _choose_examples(program, start, hyperparams, shared, span[1])
            indices = jnp.minimum(indices, len(shared.examples.inputs) - 1)
            # Deferred updates round as in training only if they are grouped alike, from the epoch's start.
            origin, first = (start, jnp.uint32(0)) if layout.deferred else (old, span[2])
            args = (None, origin._replace(order=order), hyperparams, shared.examples, indices, span[1])
            train, only = partial(_train_epoch, program), (first, span[3])
            _, new = (
                train(*args, only) if program.order.fits_one_kernel else layout.kernel(train, *args, only)
            )
            running = old.stopped == RUNNING
            return jax.tree.map(lambda a, b: jnp.where(layout.broadcast(running, a), a, b), new, old)

        return layout.map_blocks(block, span[0], state, start, hyperparams)

    return layout.kernel(part, state, at_epoch_start, hyperparams, shared, span)


def lower_advance(
    program: Program, state: State, hyperparams: MemberHyperparams, shared: SharedArrays
) -> Lowered:
    """Lowers `advance` for a full part. Only the shapes of the arrays are used."""
    return lower(advance, program, state, hyperparams, shared, np.zeros(3, np.uint32))


def compile_advance(
    program: Program, state: State, hyperparams: MemberHyperparams, shared: SharedArrays
) -> Callable[..., State]:
    """Compiles `advance` for a full part. The result takes the arguments of `advance` after `program`."""
    return program.layout.compile(lower_advance(program, state, hyperparams, shared))
