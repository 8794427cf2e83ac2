"""Random indices from a counter hash, so that any epoch of any order can be drawn on its own.

A stream is 64 bits, held as two 32-bit words. Arrays have one column for each stream.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from basinlab.engine.block import row
from basinlab.engine.compiler import on_cpu

U32 = np.uint32
GOLDEN = U32(0x9E3779B9)
SELECT_LIMIT = 200  # compares cost 0.01 ns × examples an index, and moves 2 ns


def _mix(x: Array) -> Array:
    """A bijection of 32 bits. The constants are those of Chris Wellons's hash prospector."""
    x = (x ^ (x >> 16)) * U32(0x21F0AAAD)
    x = (x ^ (x >> 15)) * U32(0x735A2D97)
    return x ^ (x >> 15)


def fold(streams: Array, epoch: Array | int) -> tuple[Array, Array]:
    """The two words of each of `streams` (2, W) at an epoch."""
    low = _mix(streams[0] + _mix(jnp.asarray(epoch, U32) + GOLDEN))
    return low, _mix(streams[1] ^ low)


def below(streams: Array, epoch: Array | int, bounds: Array) -> Array:
    """Integers (len(bounds), W), row i uniform below bounds[i] to within bounds[i] / 2³²."""
    low, high = fold(streams, epoch)
    place = jnp.arange(len(bounds), dtype=U32)[:, None]
    bits = _mix(_mix(low[None] + place * GOLDEN) ^ high[None])
    return lax.mulhi(bits, jnp.broadcast_to(bounds[:, None], bits.shape))


def permutations(streams: Array, epoch: Array | int, count: int) -> Array:
    """Uniform permutations (count, W), by Fisher and Yates: place i swaps with a place up to i.

    The two ways of carrying out the swaps give the same permutations.
    """
    partners = below(streams, epoch, jnp.arange(1, count + 1, dtype=U32))
    if count <= SELECT_LIMIT and streams.shape[1] >= 32:
        return _swap_by_compares(partners)
    return _swap_by_moves(partners)


def _swap_by_compares(partners: Array) -> Array:
    """Swapping values, last swap first, equals swapping places; it takes count² vector operations."""
    count = len(partners)
    partners = partners.astype(np.uint8)

    def swap(done: Array, values: Array) -> Array:
        place = U32(count - 1) - done
        i, j = place.astype(np.uint8), row(partners, place)[None]
        return jnp.where(values == j, i, jnp.where(values == i, j, values))

    values = lax.broadcasted_iota(np.uint8, partners.shape, 0)
    return lax.fori_loop(jnp.uint32(0), jnp.uint32(count - 1), swap, values).astype(U32)


def _swap_by_moves(partners: Array) -> Array:
    count, width = partners.shape
    slots = partners * U32(width) + jnp.arange(width, dtype=U32)[None]

    def insert(place: Array, values: Array) -> Array:
        slot = row(slots, place)
        moved = values.at[slot].get(mode="promise_in_bounds", wrap_negative_indices=False)
        values = lax.dynamic_update_slice(values, moved, (place * width,), allow_negative_indices=False)
        if not on_cpu():
            return values.at[slot].set(place, unique_indices=True)

        def put(lane: Array, values: Array) -> Array:  # a scatter would break the loop's one kernel
            return lax.dynamic_update_slice(
                values, place[None], (row(slot, lane),), allow_negative_indices=False
            )

        return lax.fori_loop(jnp.uint32(0), jnp.uint32(width), put, values)

    return lax.fori_loop(jnp.uint32(0), jnp.uint32(count), insert, jnp.zeros(count * width, U32)).reshape(
        count, width
    )
