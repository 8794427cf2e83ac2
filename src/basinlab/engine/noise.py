"""The noise of training that is not the order of the examples: dropout and augmentation.

It is a third random stream, beside those of the initializations and the orders. It is derived from a member's
order stream and the number of the update, so members that share an order share their noise, and any update's
noise can be drawn without the earlier ones. Draws come from a counter-based hash.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, UInt32

from basinlab.engine.shapes import Index, KeyData, Streams

U32 = np.uint32
GOLDEN = U32(0x9E3779B9)
_NOT_THE_ORDERS = np.array([[0x243F6A88], [0x85A308D3]], U32)  # any two words would do; these are digits of π


def mix(x: Array) -> Array:
    """A bijection of 32 bits. The constants are those of Chris Wellons's hash prospector."""
    x = (x ^ (x >> 16)) * U32(0x21F0AAAD)
    x = (x ^ (x >> 15)) * U32(0x735A2D97)
    return x ^ (x >> 15)


def fold_in(streams: Streams | KeyData, number: Index | int) -> tuple[Array, Array]:
    """Mixes a number, such as the epoch, into each stream, and returns the low words and the high words."""
    low = mix(streams[0] + mix(jnp.asarray(number, U32) + GOLDEN))
    return low, mix(streams[1] ^ low)


def subkey(key: KeyData, number: Index | int) -> KeyData:
    """Returns an independent key for each number."""
    return jnp.stack(fold_in(key, number))


def update_keys(streams: Streams, step: Index) -> UInt32[Array, "members 2"]:
    """Returns each member's key for the noise of update `step`, given the stream of its order."""
    return jnp.stack(fold_in(streams ^ _NOT_THE_ORDERS, step), axis=1)


def _bits(key: KeyData, shape: tuple[int, ...]) -> UInt32[Array, "..."]:
    position = jnp.arange(np.prod(shape), dtype=U32).reshape(shape)
    return mix(mix(key[0] + position * GOLDEN) ^ key[1])


def dropout(key: KeyData, x: Array, rate: float) -> Array:
    """Sets each entry to 0 with probability `rate`, and divides the others by 1 − `rate`."""
    return jnp.where(_bits(key, x.shape) >= U32(rate * 2**32), x * (1 / (1 - rate)), 0)


@dataclass(frozen=True)
class Augmentation:
    """Random changes to each training example, which are drawn anew every time that it is used.

    Attributes:
        shape: One example's shape, with its channels last.
        shift: The largest shift along each spatial axis. The values at the edge fill the gap that it leaves.
        flip: Whether half of the examples are mirrored along the last spatial axis (an image's width).
    """

    shape: tuple[int, ...]
    shift: int = 0
    flip: bool = False

    def __call__(self, key: KeyData, x: Float[Array, "batch inputs"]) -> Float[Array, "batch inputs"]:
        *lengths, channels = self.shape
        bits = _bits(key, (len(lengths) + 1, len(x), 1))
        pixels = jnp.zeros((len(x), 1), jnp.int32)  # the pixel of the original that each pixel shows
        for axis, length in enumerate(lengths):
            offset = lax.mulhi(bits[axis], jnp.full_like(bits[axis], 2 * self.shift + 1)).astype(jnp.int32)
            source = jnp.clip(jnp.arange(length, dtype=jnp.int32) + offset - self.shift, 0, length - 1)
            if self.flip and axis == len(lengths) - 1:
                source = jnp.where(bits[-1] >> 31 == 1, length - 1 - source, source)
            pixels = (pixels[:, :, None] * length + source[:, None]).reshape(len(x), -1)
        images = x.reshape(len(x), -1, channels)
        return jnp.take_along_axis(images, pixels[..., None], 1, mode="promise_in_bounds").reshape(x.shape)


class Noise(NamedTuple):
    """The noise of one update of a block.

    Attributes:
        keys: Each member's key, from `update_keys`.
        augmentation: What is done to the examples, if anything is.
    """

    keys: UInt32[Array, "members 2"]
    augmentation: Augmentation | None

    def apply(
        self, key: KeyData, x: Float[Array, "batch inputs"]
    ) -> tuple[Float[Array, "batch inputs"], KeyData]:
        """Given one member's key, returns its augmented examples and the key for its model's dropout."""
        if self.augmentation is not None:
            x = self.augmentation(subkey(key, 0), x)
        return x, subkey(key, 1)
