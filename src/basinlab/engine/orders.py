"""Orders, which decide the examples that each member sees in an epoch, and their sequence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int, PRNGKeyArray, UInt32

from basinlab.engine import keys
from basinlab.engine.block import Block, Examples, row
from basinlab.engine.landscape import Landscape
from basinlab.engine.layout import Tree
from basinlab.engine.models import Weights
from basinlab.engine.shapes import EpochIndices, FlatWeights, Index, Streams
from basinlab.engine.shuffles import U32, fold_in, integers_below, permutations


class Fork(NamedTuple):
    """The window of updates in which a block's members follow their own orders, and what they follow outside.

    Attributes:
        shared: The random stream of the order that each member shares with the others of its initialization.
        first: The window's first update, counted from 0.
        end: The first update after the window.
    """

    shared: Streams
    first: Index
    end: Index

    def is_open(self, step: UInt32[Array, "..."]) -> Bool[Array, "..."]:
        """Returns whether this update, or each of these, lies inside the window."""
        return (self.first <= step) & (step < self.end)

    def streams_at(self, step: Index, own: Streams) -> Streams:
        """Returns the members' `own` streams for an update inside the window, and else the shared ones."""
        return jnp.where(self.is_open(step), own, self.shared)


class EpochContext(NamedTuple):
    """What an order can use to choose a block's examples at the beginning of an epoch.

    Attributes:
        block: The block, which can compute losses and gradients.
        examples: The training set.
        table: The sequences of an order that is listed beforehand. For other orders it is empty.
        epoch: The epoch, counted from 0.
        order_ids: Which of the cell's orders each member has.
        streams: The random stream of each member's order.
        weights: The block's current weights.
        fork: For a forked order, its window and its shared streams.
    """

    block: Block
    examples: Examples
    table: Array
    epoch: Index
    order_ids: UInt32[Array, " members"]
    streams: Streams
    weights: Weights
    fork: Fork | None = None

    @property
    def size(self) -> int:
        """The number of training examples."""
        return len(self.examples.inputs)


class Order:
    """The base class of orders. Its methods work on a whole block.

    Attributes:
        random: Whether two order ids stand for two independent draws.
        observes_gradients: Whether `observe` is to be called.
        fits_one_kernel: Whether `epoch` can share a kernel with the updates. A sort or a scatter cannot.
        always_in_range: Whether the indices need no check that they are in range.
    """

    random = True
    observes_gradients = False
    fits_one_kernel = True
    always_in_range = True

    def init(self, context: EpochContext) -> Tree:
        """Returns the order's state before training."""
        return ()

    def epoch(self, state: Tree, context: EpochContext) -> tuple[EpochIndices, Tree]:
        """Returns the epoch's sequence of examples, and the new state."""
        raise NotImplementedError

    def observe(self, state: Tree, block: Block, position: Array, index: Array, gradient: Weights) -> Tree:
        """Updates the state with one example's gradient, before the update of that example's batch.

        Args:
            state: The order's state.
            block: The block.
            position: The example's position in the epoch.
            index: The example's index in the training set, for the block or for each member.
            gradient: The gradient of the example's loss, without the penalty.

        Returns:
            The new state.
        """
        return state


@dataclass(frozen=True)
class StatelessOrder(Order):
    """An order that has no state and does not depend on the weights. `indices` gives an epoch's sequence."""

    indices: Callable[[EpochContext], EpochIndices]
    random: bool = True

    def epoch(self, state: Tree, context: EpochContext) -> tuple[EpochIndices, Tree]:
        return self.indices(context), state


def _flip_flop(context: EpochContext) -> EpochIndices:
    """Shuffles an even epoch as `reshuffle` does, and reverses it for the next epoch."""
    odd = context.epoch & 1
    shuffled = permutations(context.streams, context.epoch - odd, context.size)
    return jnp.where(odd == 1, shuffled[::-1], shuffled)


def _listed(context: EpochContext) -> EpochIndices:
    """Reads the table (orders, epochs, examples). Epochs repeat, and a single order serves all members."""
    orders, epochs, _ = context.table.shape
    epoch = context.epoch % U32(epochs)
    if orders == 1:
        return row(context.table[0], epoch)
    return (
        context.table.at[context.order_ids, epoch]
        .get(mode="promise_in_bounds", wrap_negative_indices=False)
        .T
    )


def _in_stored_order(context: EpochContext) -> EpochIndices:
    """This is not a lambda, because a worker's copy of a lambda would no longer equal the original."""
    return jnp.arange(context.size, dtype=U32)


LISTED = StatelessOrder(_listed, random=False)
STORED_ORDER = StatelessOrder(_in_stored_order, random=False)
RESHUFFLE = StatelessOrder(lambda context: permutations(context.streams, context.epoch, context.size))
SHUFFLE_ONCE = StatelessOrder(lambda context: permutations(context.streams, 0, context.size))
REPLACEMENT = StatelessOrder(
    lambda context: integers_below(context.streams, context.epoch, jnp.full(context.size, context.size, U32))
)
FLIP_FLOP = StatelessOrder(_flip_flop)


class OrderView(NamedTuple):
    """What a user's order is given for one member at the beginning of an epoch.

    Attributes:
        key: A random key of this order's own, which is new in each epoch.
        epoch: The epoch, counted from 0.
        number: Which of the cell's orders the member has.
        examples: The number of training examples.
        weights: The member's flat weights.
        landscape: The loss on the training set, without the penalty.

    Example:
        >>> def backwards(view):
        ...     return jnp.arange(view.examples)[::-1]
        >>> view = OrderView(jax.random.key(0), epoch=0, number=0, examples=3, weights=None, landscape=None)
        >>> backwards(view).tolist()
        [2, 1, 0]
    """

    key: PRNGKeyArray
    epoch: Int[Array, ""]
    number: Int[Array, ""]
    examples: int
    weights: FlatWeights
    landscape: Landscape


@dataclass(frozen=True, eq=False)
class MemberOrder(Order):
    """Runs a user's order, which is written for one member, on a block.

    Attributes:
        order: A function `view -> indices`, or an object with the methods `init(view) -> state`,
            `epoch(state, view) -> (indices, state)` and, optionally, `observe(state, index, gradient) ->
            state`.
    """

    order: Any
    fits_one_kernel = always_in_range = False

    @property
    def random(self) -> bool:  # type: ignore[override]
        return getattr(self.order, "random", True)

    @property
    def observes_gradients(self) -> bool:  # type: ignore[override]
        return hasattr(self.order, "observe")

    def _for_each_member(
        self, function: Callable[[Tree, OrderView], Tree], state: Tree, context: EpochContext
    ) -> Tree:
        objective, layout = context.block.objective, context.block.layout
        landscape = Landscape(objective, *context.examples)

        def member(state: Tree, key_data: Array, order_id: Array, weights: Weights) -> Tree:
            flat = objective.flatten(weights)
            epoch, order_id = context.epoch.astype(jnp.int32), order_id.astype(jnp.int32)
            return keys.pack(
                function(
                    state, OrderView(keys.as_key(key_data), epoch, order_id, context.size, flat, landscape)
                )
            )

        key_data = layout.to_block(jnp.stack(fold_in(context.streams, context.epoch), axis=1))
        return layout.vmap(member)(state, key_data, context.order_ids, context.weights)

    def _init(self, view: OrderView) -> Tree:
        return self.order.init(view) if hasattr(self.order, "init") else ()

    def init(self, context: EpochContext) -> Tree:
        return self._for_each_member(lambda _, view: self._init(view), (), context)

    def epoch(self, state: Tree, context: EpochContext) -> tuple[EpochIndices, Tree]:
        def member(state: Tree, view: OrderView) -> tuple[Array, Tree]:
            if not hasattr(self.order, "epoch"):
                return jnp.asarray(self.order(view)), state
            indices, state = self.order.epoch(
                keys.unpack(state, jax.eval_shape(lambda: self._init(view))), view
            )
            return jnp.asarray(indices), state

        indices, state = self._for_each_member(member, state, context)
        indices = context.block.layout.from_block(indices).T
        if indices.shape[:-1] != (context.size,) or not jnp.issubdtype(indices.dtype, jnp.integer):
            got = f"{indices.dtype} of shape {indices.shape[:-1]}"
            raise TypeError(f"an order must give {context.size} whole numbers an epoch, not {got}")
        return indices.astype(U32), state

    def observe(self, state: Tree, block: Block, position: Array, index: Array, gradient: Weights) -> Tree:
        def member(state: Tree, index: Array, gradient: Weights) -> Tree:
            return self.order.observe(state, index.astype(jnp.int32), block.objective.flatten(gradient))

        return block.layout.vmap(member)(state, index, gradient)
