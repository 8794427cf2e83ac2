"""Convolutions as a matrix product with the input's patches, for a batch with the examples on the last axis.

Inside a loop, XLA's own convolution is 9 to 15 times slower than outside one, and rounds differently on more
threads. Here the patches are gathered by a table of positions, which moves a whole row of examples at a time.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

FeatureMaps = Float[Array, "channels positions batch"]  # an image's positions are numbered row by row
Patches = Float[Array, "channels taps windows batch"]

PADDING = -1  # in a table of positions


@dataclass(frozen=True)
class Windows:
    """The places where a kernel is applied, in one or two dimensions. A tap is one position in the kernel.

    Attributes:
        size: The input's length along each spatial axis.
        kernel: The kernel's length along each of them.
        stride: The distance between neighbouring windows.
        padding: For each spatial axis, the number of zeros before and after the input.

    Example:
        >>> Windows((4,), kernel=3, stride=2, padding=((1, 1),)).sources.T.tolist()
        [[-1, 0, 1], [1, 2, 3]]
    """

    size: tuple[int, ...]
    kernel: int
    stride: int
    padding: tuple[tuple[int, int], ...]

    @property
    def out_size(self) -> tuple[int, ...]:
        """The number of windows along each spatial axis."""
        pairs = zip(self.size, self.padding, strict=True)
        return tuple((length + sum(padding) - self.kernel) // self.stride + 1 for length, padding in pairs)

    @property
    def taps(self) -> int:
        """The number of positions in the kernel."""
        return self.kernel ** len(self.size)

    @property
    def centre(self) -> int:
        """The tap at the centre of the kernel, or just before it where the kernel's length is even."""
        return (self.kernel - 1) // 2 * sum(self.kernel**axis for axis in range(len(self.size)))

    @cached_property
    def sources(self) -> Int[np.ndarray, "taps windows"]:
        """The input position that each tap of each window reads, or PADDING."""
        axes = len(self.size)
        positions = np.arange(math.prod(self.size)).reshape(self.size)
        padded = np.pad(positions, self.padding, constant_values=PADDING)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (self.kernel,) * axes)
        return windows[(slice(None, None, self.stride),) * axes].reshape(-1, self.taps).T

    @cached_property
    def readers(self) -> Int[np.ndarray, "readers positions"]:
        """For each input position, the flat indices into `sources` that name it, filled up with PADDING."""
        sources = self.sources.ravel()
        readers = np.argsort(sources, kind="stable")[np.count_nonzero(sources == PADDING) :]
        positions = sources[readers]
        rank = np.arange(len(readers)) - np.searchsorted(positions, positions)
        table = np.full((rank.max(initial=0) + 1, math.prod(self.size)), PADDING)
        table[rank, positions] = readers
        return table


def _take(x: FeatureMaps, positions: np.ndarray) -> Array:
    indices = np.maximum(positions, 0).astype(np.uint32)
    taken = x.at[:, indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
    inside = (positions != PADDING).reshape(1, *positions.shape, 1)
    return taken if inside.all() else jnp.where(inside, taken, 0)


def patches(windows: Windows, x: FeatureMaps) -> Patches:
    """Returns the contents of every window."""
    return _take(x, windows.sources)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def gathered_patches(windows: Windows, x: FeatureMaps) -> Patches:
    """Like `patches`, but the backward pass gathers too. JAX's own would scatter, one entry at a time."""
    return patches(windows, lax.optimization_barrier(x))  # or XLA computes x again for each tap


def _gather_gradient(windows: Windows, _: None, gradient: Patches) -> tuple[FeatureMaps]:
    gradient = gradient.reshape(len(gradient), -1, gradient.shape[-1])
    return (lax.optimization_barrier(sum(_take(gradient, readers) for readers in windows.readers)),)


gathered_patches.defvjp(lambda windows, x: (gathered_patches.fun(windows, x), None), _gather_gradient)
