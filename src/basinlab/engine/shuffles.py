"""Draws random indices from a counter-based hash, so that any epoch of any order can be drawn on its own.

Each member's stream is identified by 64 bits, which are held as two 32-bit words.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import UInt32

from basinlab.engine.block import row
from basinlab.engine.compiler import on_cpu
from basinlab.engine.noise import GOLDEN, U32, fold_in, mix
from basinlab.engine.shapes import EpochIndices, Index, Streams

SELECT_LIMIT = 200  # examples; an index costs 0.01 ns × examples by comparisons, and 2 ns by moves


def integers_below(streams: Streams, epoch: Index | int, bounds: UInt32[Array, " examples"]) -> EpochIndices:
    """Draws integers whose row i is uniform below `bounds[i]`, with a bias of at most `bounds[i]` / 2³²."""
    low, high = fold_in(streams, epoch)
    position = jnp.arange(len(bounds), dtype=U32)[:, None]
    bits = mix(mix(low[None] + position * GOLDEN) ^ high[None])
    return lax.mulhi(bits, jnp.broadcast_to(bounds[:, None], bits.shape))


def permutations(streams: Streams, epoch: Index | int, count: int) -> EpochIndices:
    """Draws a uniform permutation of `count` examples for each stream, by the Fisher–Yates shuffle.

    Position i is swapped with a random position up to i. Both ways of swapping give the same permutations.
    """
    partners = integers_below(streams, epoch, jnp.arange(1, count + 1, dtype=U32))
    if count <= SELECT_LIMIT and streams.shape[1] >= 32:
        return _swap_by_compares(partners)
    return _swap_by_moves(partners)


def _swap_by_compares(partners: EpochIndices) -> EpochIndices:
    """Swaps values, last swap first, which equals swapping positions. It takes count² vector operations."""
    count = len(partners)
    partners = partners.astype(np.uint8)

    def swap(done: Array, values: Array) -> Array:
        position = U32(count - 1) - done
        i, j = position.astype(np.uint8), row(partners, position)[None]
        return jnp.where(values == j, i, jnp.where(values == i, j, values))

    values = lax.broadcasted_iota(np.uint8, partners.shape, 0)
    return lax.fori_loop(jnp.uint32(0), jnp.uint32(count - 1), swap, values).astype(U32)


def _swap_by_moves(partners: EpochIndices) -> EpochIndices:
    count, width = partners.shape
    slots = partners * U32(width) + jnp.arange(width, dtype=U32)[None]

    def insert(position: Array, values: Array) -> Array:
        slot = row(slots, position)
        moved = values.at[slot].get(mode="promise_in_bounds", wrap_negative_indices=False)
        values = lax.dynamic_update_slice(values, moved, (position * width,), allow_negative_indices=False)
        if not on_cpu():
            return values.at[slot].set(position, unique_indices=True)

        def put(lane: Array, values: Array) -> Array:  # a scatter would break the loop's one kernel
            return lax.dynamic_update_slice(
                values, position[None], (row(slot, lane),), allow_negative_indices=False
            )

        return lax.fori_loop(jnp.uint32(0), jnp.uint32(width), put, values)

    return lax.fori_loop(jnp.uint32(0), jnp.uint32(count), insert, jnp.zeros(count * width, U32)).reshape(
        count, width
    )
