"""Orders that depend on the weights or on the gradients."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from basinlab.engine.block import Block, Examples
from basinlab.engine.compiler import one_kernel
from basinlab.engine.landscape import Landscape
from basinlab.engine.layers import sum_in_lanes
from basinlab.engine.layout import Tree
from basinlab.engine.models import Weights
from basinlab.engine.orders import EpochContext, Order
from basinlab.engine.shapes import EpochIndices
from basinlab.engine.shuffles import U32, permutations


def _argsort_columns(values: Float[Array, "examples members"]) -> EpochIndices:
    """Returns each column's stable argsort. Packing a float32 with its row number sorts 4 times as fast."""
    if values.dtype != jnp.float32:
        return jnp.argsort(values, axis=0, stable=True).astype(U32)
    values = jnp.where(jnp.isnan(values), jnp.nan, jnp.where(values == 0, 0, values))  # one NaN, and one zero
    bits = lax.bitcast_convert_type(values.T, U32)
    sortable = jnp.where(bits >> 31 == 1, ~bits, bits | U32(1 << 31))
    with jax.enable_x64(True):
        keys = sortable.astype(jnp.uint64) << 32 | jnp.arange(len(values), dtype=jnp.uint64)
        return lax.sort(keys, is_stable=False).astype(U32).T


@dataclass(frozen=True)
class ByLoss(Order):
    """Sorts the examples by their loss at the beginning of each epoch. Ties keep their stored order."""

    descending: bool
    random = False
    fits_one_kernel = False

    def epoch(self, state: Tree, context: EpochContext) -> tuple[EpochIndices, Tree]:
        block = context.block

        def example_losses(weights: Weights, examples: Examples) -> Array:
            indices = jnp.arange(context.size, dtype=U32)
            return lax.map(lambda index: block.example_gradient(weights, examples, index)[0], indices)

        if block.layout.lanes:
            losses = one_kernel(example_losses, context.weights, context.examples)
        else:
            landscape = Landscape(block.objective, *context.examples)
            losses = lax.map(landscape.example_losses, block.objective.flatten(context.weights, 1)).T
        return _argsort_columns(-losses if self.descending else losses), state


class GraBState(NamedTuple):
    """The state of `GraB`. Its arrays have the member axis where the block's layout says.

    Attributes:
        indices: This epoch's sequence of examples.
        front: For each position in it, whether the example goes to the front of the next epoch.
        total: The running sum of the signed, centred gradients.
        mean: The mean of the last epoch's gradients.
        next_mean: The same mean for this epoch, as far as it has been accumulated.
    """

    indices: Array
    front: Array
    total: Weights
    mean: Weights
    next_mean: Weights


@dataclass(frozen=True)
class GraB(Order):
    """Online gradient balancing (Lu, Guo and De Sa 2022, arXiv:2205.10733). The first epoch is shuffled.

    Let g be an example's gradient minus the last epoch's mean, and s the running sum. If s·g < 0, then g is
    added to s, and the example takes the first free position of the next epoch. Otherwise g is subtracted,
    and the example takes the last. The mean is an epoch old, so the balance is poor while the weights move
    fast.
    """

    observes_gradients = True
    fits_one_kernel = False

    def init(self, context: EpochContext) -> GraBState:
        indices = context.block.layout.to_block(permutations(context.streams, 0, context.size).T)
        zeros = jax.tree.map(jnp.zeros_like, context.weights)
        return GraBState(indices, jnp.ones(indices.shape, bool), zeros, zeros, zeros)

    def epoch(self, state: GraBState, context: EpochContext) -> tuple[EpochIndices, GraBState]:
        def rearranged(indices: Array, front: Array) -> Array:
            positions = jnp.where(front, jnp.cumsum(front) - 1, context.size - jnp.cumsum(~front))
            return jnp.zeros_like(indices).at[positions].set(indices, unique_indices=True)

        layout = context.block.layout
        indices = layout.vmap(rearranged)(state.indices, state.front)
        zeros = jax.tree.map(jnp.zeros_like, state.total)
        return layout.from_block(indices).T, GraBState(indices, state.front, zeros, state.next_mean, zeros)

    def observe(
        self, state: GraBState, block: Block, position: Array, index: Array, gradient: Weights
    ) -> GraBState:
        layout, axis = block.layout, 0 if block.layout.lanes else 1
        centred = jax.tree.map(jnp.subtract, gradient, state.mean)
        products = jax.tree.leaves(jax.tree.map(jnp.multiply, state.total, centred))
        front = jnp.less(sum(map(sum_in_lanes if layout.lanes else layout.vmap(jnp.sum), products)), 0)
        count = state.indices.shape[axis]
        return state._replace(
            front=lax.dynamic_update_index_in_dim(state.front, front, position, axis),
            total=jax.tree.map(
                lambda s, g: s + jnp.where(layout.broadcast(front, g), g, -g), state.total, centred
            ),
            next_mean=jax.tree.map(lambda mean, g: mean + g / count, state.next_mean, gradient),
        )
