"""The one training loop, for every model, optimizer and order."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from basinlab.engine.block import Batch, Block, Examples, row, rows
from basinlab.engine.columns import block_of
from basinlab.engine.compiler import on_cpu
from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.layout import Layout, Tree
from basinlab.engine.models import Weights
from basinlab.engine.observers import Observer, Update
from basinlab.engine.optimizers import Numbers, Optimizer
from basinlab.engine.orders import ROWS, Draw, Order

RUNNING, BAD_INDEX = 0, -1


@dataclass(frozen=True)
class Program:
    """All that is compiled in. Cells with equal programs and equal shapes share one executable."""

    objective: Objective
    layout: Layout
    optimizer: Optimizer
    order: Order
    batch_size: int
    dtype: str
    stops: tuple[str, ...] = ()  # of "loss", "grad" and "separated"
    observer: Observer | None = None

    @property
    def block(self) -> Block:
        return block_of(self.objective, self.layout)


class State(NamedTuple):
    """What changes as a member trains: all that a restart needs."""

    stopped: Array  # RUNNING, BAD_INDEX, or the epoch at whose end a stop rule was met
    optimizer: Tree
    order: Tree
    seen: dict[str, Array]
    weights: Weights


class Traits(NamedTuple):
    """What a member is given and keeps."""

    numbers: Numbers  # lr, l2, decay_epochs, the stop rules' thresholds, the optimizer's options
    order: Array
    stream: Array


class Shared(NamedTuple):
    examples: Examples
    table: Array


class Tape(Protocol):
    """A pytree that records a block's updates."""

    def write(self, number: Array, weights: Weights, indices: Array, first: Array) -> "Tape": ...


def _draw(program: Program, weights: Weights, traits: Traits, shared: Shared, epoch: Array) -> Draw:
    streams = program.layout.leave(traits.stream).T
    return Draw(program.block, shared.examples, shared.table, epoch, traits.order, streams, weights)


def _descend(
    program: Program, examples: Examples, batch: Batch, done: Array, traits: Traits, *args: Tree
) -> tuple[Weights, Tree]:
    """A block's update. `args` are the loss, gradient, state and iterate that `Optimizer.update` takes."""
    optimizer, layout = program.optimizer, program.layout
    if not optimizer.needs_batch(args[2]):
        return layout.each(partial(optimizer.update, done))(traits.numbers, traits.stream, *args)

    def member(taken: Array, numbers: Numbers, *args: Tree) -> tuple[Weights, Tree]:
        landscape = Landscape(program.objective, *(rows(array, taken) for array in examples))

        def example_losses(weights: Weights) -> Array:
            flat = program.objective.flatten(weights)
            return landscape.example_losses(flat) + numbers["l2"] / 2 * jnp.square(flat).sum()

        return optimizer.update(done, numbers, *args, example_losses=example_losses)  # type: ignore[misc]

    def of_length(length: int) -> tuple[Weights, Tree]:
        taken = lax.dynamic_slice_in_dim(batch.indices, batch.first, length)
        taken = layout.enter(jnp.broadcast_to(taken.T, (layout.width, length)))
        return layout.each(member)(taken, traits.numbers, traits.stream, *args)

    # An epoch's last batch can be short, and an optimizer counts the examples by its arrays' shapes.
    if rest := len(batch.indices) % batch.size:
        return lax.cond(batch.length == rest, lambda: of_length(rest), lambda: of_length(batch.size))
    return of_length(batch.size)


def _updates(
    program: Program,
    tape: Tape | None,
    state: State,
    traits: Traits,
    examples: Examples,
    indices: Array,
    epoch: Array,
) -> tuple[Tape | None, State]:
    """One epoch's updates."""
    block, layout, size = program.block, program.layout, program.batch_size
    steps = -(-len(indices) // size)
    all_rows = steps == 1 and program.order == ROWS

    def update(step: Array, carry: tuple[Tape | None, State]) -> tuple[Tape | None, State]:
        tape, (stopped, optimizer, order, seen, weights) = carry
        number, first = epoch * steps + step, step * size
        batch, iterate = Batch(indices, first, size, all_rows), weights
        if program.optimizer.averages(optimizer):
            iterate = layout.each(program.optimizer.iterate)(optimizer, weights)
        loss, gradient = block.gradient(iterate, examples, batch)

        if program.order.sees_gradients:

            def show(place: Array, order: Tree) -> Tree:
                index = row(indices, place)
                own = gradient if size == 1 else block.example_gradient(iterate, examples, index)[1]
                return program.order.observe(order, block, place, index, own)

            last = jnp.minimum(first + size, len(indices))
            order = show(first, order) if size == 1 else lax.fori_loop(first, last, show, order)

        done = epoch.astype(program.dtype) + step.astype(program.dtype) / steps
        whole = block.penalised(loss, gradient, iterate, traits.numbers["l2"])
        after, optimizer = _descend(program, examples, batch, done, traits, *whole, optimizer, iterate)

        if program.observer is not None:
            numbers = jnp.broadcast_to(number, layout.width)
            seen = layout.each(program.observer.see)(
                seen, Update(numbers, weights, gradient, after, traits.numbers)
            )
        if tape is not None:
            tape = tape.write(number, weights, indices, first)
        return tape, State(stopped, optimizer, order, seen, after)

    # XLA would inline a loop of one step and fuse it with what surrounds it, which differs in a replay.
    # A GPU needs to know the length of a longer loop, or it waits for the host at every step.
    bound = jnp.uint32(steps) + (epoch >> 31) if on_cpu() or steps == 1 else np.uint32(steps)
    return lax.fori_loop(np.uint32(0), bound, update, (tape, state))


def _met_a_stop_rule(program: Program, weights: Weights, numbers: Numbers, examples: Examples) -> Array:
    block, count = program.block, len(examples.inputs)
    units = jnp.ones(program.objective.outputs, program.dtype)
    met = jnp.zeros(program.layout.width, bool)
    if "separated" in program.stops:
        met |= block.scores(weights, examples, units, ("unseparated",))["unseparated"] == 0
    if "loss" in program.stops:
        loss = block.scores(weights, examples, units, ("data_loss",))["data_loss"] / count
        met |= loss + numbers["l2"] / 2 * block.squared_norm(weights) <= numbers["stop_loss"]
    if "grad" in program.stops:
        whole = block.gradient(weights, examples, Batch.of_all(examples))
        _, gradient = block.penalised(*whole, weights, numbers["l2"])
        met |= jnp.sqrt(block.squared_norm(gradient)) <= numbers["stop_grad"]
    return met


def epochs(
    program: Program,
    tape: Tape | None,
    state: State,
    traits: Traits,
    shared: Shared,
    first: Array,
    last: Array,
) -> tuple[Tape | None, State]:
    """Train one block through epochs `first` to `last` − 1, or until all its members have stopped."""
    trusted, fuses = program.order.trusted, program.order.fuses
    can_stop = bool(program.stops) or not trusted
    count = len(shared.examples.inputs)

    def epoch(carry: tuple[Array, Tape | None, State]) -> tuple[Array, Tape | None, State]:
        number, tape, old = carry
        indices, order = program.order.epoch(old.order, _draw(program, old.weights, traits, shared, number))
        stopped = jnp.full_like(old.stopped, RUNNING)
        if not trusted:
            stopped = jnp.where((indices >= count).any(0), BAD_INDEX, stopped)
            indices = jnp.minimum(indices, count - 1)
        args = (tape, old._replace(order=order), traits, shared.examples, indices, number)
        tape, new = (
            _updates(program, *args) if fuses else program.layout.kernel(partial(_updates, program), *args)
        )
        if can_stop:
            met = _met_a_stop_rule(program, new.weights, traits.numbers, shared.examples)
            new = new._replace(
                stopped=jnp.where(met & (stopped == RUNNING), number.astype(jnp.int32) + 1, stopped)
            )
            running = old.stopped == RUNNING
            new = jax.tree.map(lambda a, b: jnp.where(program.layout.spread(running, a), a, b), new, old)
        return number + 1, tape, new

    def unfinished(carry: tuple[Array, Tape | None, State]) -> Array:
        return (carry[0] < last) & ((carry[2].stopped == RUNNING).any() if can_stop else True)

    return lax.while_loop(unfinished, epoch, (first, tape, state))[1:]


def begin(program: Program, starts: Array, traits: Traits, shared: Shared) -> State:
    """The state of a part at its starts (capacity, P). Here and in `advance`, members come first."""
    layout = program.layout

    def block(starts: Array, traits: Traits) -> State:
        weights, traits = layout.enter((program.objective.unflatten(starts), traits))
        stopped = jnp.full(layout.width, RUNNING, jnp.int32)
        optimizer = layout.each(program.optimizer.init)(traits.numbers, traits.stream, weights)
        order = program.order.init(_draw(program, weights, traits, shared, jnp.uint32(0)))
        seen = layout.each(lambda _: program.observer.init() if program.observer else {})(stopped)
        return layout.leave(State(stopped, optimizer, order, seen, weights))

    blocks = jax.tree.map(lambda leaf: leaf.reshape(-1, layout.width, *leaf.shape[1:]), (starts, traits))
    state = lax.map(lambda pair: block(*pair), blocks)
    return jax.tree.map(lambda leaf: leaf.reshape(len(starts), *leaf.shape[2:]), state)


def advance(program: Program, state: State, traits: Traits, shared: Shared, span: Array) -> State:
    """Train a part. `span` holds the number of blocks in use, the first epoch and the one after the last."""

    def part(state: State, traits: Traits, shared: Shared, span: Array) -> State:
        def block(state: State, traits: Traits) -> State:
            return epochs(program, None, state, traits, shared, span[1], span[2])[1]

        return program.layout.over_blocks(block, span[0], state, traits)

    return program.layout.kernel(part, state, traits, shared, span)
