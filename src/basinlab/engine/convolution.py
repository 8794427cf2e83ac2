"""Convolution and pooling, for a batch with the examples on the last axis.

On a CPU, a convolution is one matrix product with the input's patches. Inside a loop, XLA's own convolution
is 9 to 15 times slower than outside one, and it rounds differently on more threads. The patches are gathered
by a table of positions, which moves a whole row of examples at a time.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Float, Int

from basinlab.engine.compiler import on_cpu
from basinlab.engine.layers import Product

FeatureMaps = Float[Array, "channels positions batch"]  # an image's positions are numbered row by row
Patches = Float[Array, "channels taps windows batch"]

PADDING = -1  # in a table of positions
STRIP_VALUES = 2**19  # in the patches of one strip; a 32×32×3 CNN trained 15% faster than without strips
MOST_STRIPS = 8  # each takes about 0.07 s to compile
FEW_CHANNELS = 4  # with more, strips lose their gain: each one computes a gradient for the whole input


@dataclass(frozen=True)
class Windows:
    """The places where a kernel is applied. A tap is one position in the kernel.

    Attributes:
        size: The input's length along each spatial axis.
        kernel: The kernel's length along each of them.
        stride: The distance between neighbouring windows along each.
        padding: For each, the number of zeros before and after the input. A negative number crops it.
        dilation: For each, the distance between neighbouring taps. By default it is 1.
        spread: For each, the distance to which zeros move the input's positions apart, as in a transposed
            convolution. By default it is 1.
        only: The numbers of the windows that `sources` lists, in its order. By default it lists them all.

    Example:
        >>> Windows((4,), kernel=(3,), stride=(2,), padding=((1, 1),)).sources.T.tolist()
        [[-1, 0, 1], [1, 2, 3]]
    """

    size: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]
    dilation: tuple[int, ...] | None = None
    spread: tuple[int, ...] | None = None
    only: tuple[int, ...] | None = None

    def _along(self, axis: int) -> Int[np.ndarray, "taps windows"]:
        """Returns `sources` for one spatial axis."""
        dilation, spread = ((each[axis] if each else 1) for each in (self.dilation, self.spread))
        (before, after), last = self.padding[axis], (self.size[axis] - 1) * spread
        taps = np.arange(self.kernel[axis]) * dilation
        places = taps[:, None] + np.arange(-before, last + after - taps[-1] + 1, self.stride[axis])
        return np.where((places >= 0) & (places <= last) & (places % spread == 0), places // spread, PADDING)

    @cached_property
    def out_size(self) -> tuple[int, ...]:
        """The number of windows along each spatial axis."""
        return tuple(self._along(axis).shape[1] for axis in range(len(self.size)))

    @property
    def taps(self) -> int:
        """The number of positions in the kernel."""
        return math.prod(self.kernel)

    @property
    def centres(self) -> "Windows":
        """Windows of one tap, at the centres of these, or just before them for a kernel of even length."""
        pairs = zip(self.kernel, self.padding, strict=True)
        padding = tuple((before - (taps - 1) // 2, after - taps // 2) for taps, (before, after) in pairs)
        return Windows(self.size, (1,) * len(self.size), self.stride, padding)

    @cached_property
    def sources(self) -> Int[np.ndarray, "taps windows"]:
        """The input position that each tap of each window reads, or PADDING."""
        table = np.zeros((1, 1), int)
        for axis, length in enumerate(self.size):
            outer, inner = table[:, None, :, None], self._along(axis)[:, None]
            table = np.where((outer == PADDING) | (inner == PADDING), PADDING, outer * length + inner)
            table = table.reshape(table.shape[0] * table.shape[1], -1)
        return table if self.only is None else table[:, self.only]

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

    def table(self, backward: bool) -> Int[np.ndarray, "terms rows"]:
        """Returns the rows that add up to each row of the patches, or `backward`, of the input's gradient."""
        return self.readers if backward else self.sources.reshape(1, -1)


def _gather_rows(x: Float[Array, "*channels rows batch"], *, windows: Windows, backward: bool) -> Array:
    *channels, length, batch = x.shape
    table, first = windows.table(backward), jnp.arange(math.prod(channels), dtype=jnp.int32)[:, None] * length
    indices = [jnp.where(term == PADDING, PADDING, first + term.astype(np.int32)).ravel() for term in table]
    # XLA vectorizes the copy only if it is a plain gather of a matrix's rows, with nothing fused around it.
    rows, indices = lax.optimization_barrier((x.reshape(-1, batch), indices))

    def taken(index: Array) -> Array:
        found = rows.at[jnp.maximum(index, 0)].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return jnp.where(index[:, None] == PADDING, 0, found)

    return lax.optimization_barrier(reduce(jnp.add, map(taken, indices))).reshape(*channels, -1, batch)


def _gathered_shape(x: Any, *, windows: Windows, backward: bool) -> Any:
    return x.update(shape=(*x.shape[:-2], windows.table(backward).shape[1], x.shape[-1]))


# A primitive, so that its transpose is a gather too. JAX's own would scatter, one entry at a time.
_gather = Primitive("gather_patches")
_gather.def_impl(_gather_rows)
_gather.def_abstract_eval(_gathered_shape)
mlir.register_lowering(_gather, mlir.lower_fun(_gather_rows, multiple_results=False))
ad.deflinear2(
    _gather, lambda g, _, windows, backward: [_gather.bind(g, windows=windows, backward=not backward)]
)
batching.primitive_batchers[_gather] = lambda args, axes, **params: (
    _gather.bind(jnp.moveaxis(args[0], axes[0], 0), **params),
    0,
)


def patches(windows: Windows, x: FeatureMaps) -> Patches:
    """Returns the contents of every window, with zeros for the padding."""
    return _gather.bind(x, windows=windows, backward=False).reshape(len(x), windows.taps, -1, x.shape[-1])


def _largest(taps: Patches) -> FeatureMaps:
    """Returns each window's maximum. In a tie, the first of the largest gets the gradient."""
    return reduce(lambda a, b: jnp.where((a >= b) | jnp.isnan(a), a, b), jnp.unstack(taps, axis=1))


def max_pool(windows: Windows, x: FeatureMaps) -> FeatureMaps:
    """Returns each window's maximum, which is never one of the padding."""
    taps = patches(windows, x)
    if (padded := windows.sources == PADDING).any():
        taps = jnp.where(padded[None, :, :, None], -jnp.inf, taps)
    return _largest(taps)


def convolve(
    windows: Windows,
    kernel: Float[Array, "units channels*taps"],
    x: FeatureMaps,
    product: Product,
    pool: Windows | None = None,
) -> FeatureMaps:
    """Applies a kernel at every window. A GPU uses its own convolution.

    Args:
        windows: Where the kernel is applied.
        kernel: A row of weights for each output channel.
        x: The input.
        product: What multiplies two matrices.
        pool: The windows, without padding, of a max pooling to apply to the result. This is faster than
            `max_pool`: the convolution is computed only where the pooling reads it, and in that order.
    """
    units, batch = len(kernel), x.shape[-1]
    if not on_cpu():
        images = lax.conv_general_dilated(
            jnp.moveaxis(x, -1, 0).reshape(batch, len(x), *windows.size),
            kernel.reshape(units, len(x), *windows.kernel),
            *(windows.stride, windows.padding, windows.spread, windows.dilation),
        )
        maps = jnp.moveaxis(images.reshape(batch, units, -1), 0, -1)
        return max_pool(pool, maps) if pool else maps

    def of_strip(places: Int[np.ndarray, "pooled outputs"]) -> FeatureMaps:
        columns = patches(replace(windows, only=tuple(places.ravel().tolist())), x)
        return _largest(
            product(kernel, columns.reshape(kernel.shape[1], -1)).reshape(units, *places.shape, batch)
        )

    # An image's patches are many times its size. They are multiplied a strip at a time, while in the cache.
    places = pool.sources if pool else np.arange(math.prod(windows.out_size))[None]
    most = min(MOST_STRIPS, places.shape[1]) if len(x) <= FEW_CHANNELS else 1
    strips = min(most, math.ceil(kernel.shape[1] * places.size * batch / STRIP_VALUES))
    return jnp.concatenate([of_strip(each) for each in np.array_split(places, strips, axis=1)], axis=1)
