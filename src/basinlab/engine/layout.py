"""How members are grouped into blocks and parts, and arranged within a block."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.stages import Lowered
from jaxtyping import Shaped

from basinlab.engine.compiler import compile_once, on_cpu, one_kernel
from basinlab.engine.shapes import Index

Tree = Any  # any pytree of arrays

NARROW = 32  # the lanes in two vector registers of float32
RUN = 512  # examples in one matrix product; 5 times as fast as a hand-written product over 100,000


@dataclass(frozen=True)
class Layout:
    """The sizes of a cell's blocks and parts, and the way in which a block is computed.

    Attributes:
        width: The number of members in a block.
        blocks: The largest number of blocks in a part.
        lanes: Whether a block's member axis is its last, and not its first.
        matrix: Whether a batch is computed by matrix products, and not one example at a time.
        columns: Whether those products have an example in each column, which is faster for built-in networks.
        deferred: The number of updates of plain SGD that the first layer takes at once, as `engine.gram`
            explains. With 0, it takes each by itself.
    """

    width: int
    blocks: int
    lanes: bool
    matrix: bool
    columns: bool = False
    deferred: int = 0

    @property
    def narrow(self) -> bool:
        """Whether a block fills only one or two of a CPU's vector registers."""
        return self.lanes and self.width <= NARROW and on_cpu()

    @property
    def axis(self) -> int:
        """The member axis of a block's arrays."""
        return -1 if self.lanes else 0

    @property
    def capacity(self) -> int:
        """The largest number of members in a part."""
        return self.width * self.blocks

    def kernel(self, function: Callable[..., Tree], *args: Any) -> Tree:
        """Calls `function(*args)` as one kernel, unless this layout needs the matrix library."""
        return function(*args) if self.matrix else one_kernel(function, *args)

    def compile(self, lowered: Lowered) -> Callable[..., Any]:
        """Compiles a lowered program with the options that suit this layout."""
        return compile_once(
            lowered, self.matrix, short_loops=self.narrow or not self.lanes, short_sums=self.columns
        )

    def vmap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Turns a function of one member into a function of a block."""
        return jax.vmap(function, self.axis, self.axis)

    def to_block(self, tree: Tree) -> Tree:
        """Moves the member axis from the front to where this layout keeps it."""
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, self.axis), tree)

    def from_block(self, tree: Tree) -> Tree:
        """Moves the member axis back to the front."""
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, self.axis, 0), tree)

    def broadcast(self, values: Shaped[Array, " members"], like: Array) -> Array:
        """Broadcasts one value for each member to the shape of the block's array `like`."""
        return lax.broadcast_in_dim(values, like.shape, (self.axis % like.ndim,))

    def map_blocks(self, function: Callable[..., Tree], count: Index, result: Tree, *trees: Tree) -> Tree:
        """Applies a function to each block of a part in turn.

        Args:
            function: Takes one block of `result` and of each of `trees`, and returns that block's new
                `result`.
            count: The number of blocks in use. The others are left unchanged.
            result: Arrays with the part's members on their first axis.
            *trees: More such arrays, which are only read.

        Returns:
            The updated `result`.
        """

        def visit(block: Array, result: Tree) -> Tree:
            offset = block * self.width
            blocks = jax.tree.map(
                lambda leaf: lax.dynamic_slice_in_dim(leaf, offset, self.width), (result, *trees)
            )
            computed = self.from_block(function(*self.to_block(blocks)))
            return jax.tree.map(
                lambda leaf, new: lax.dynamic_update_slice_in_dim(leaf, new, offset, 0), result, computed
            )

        return lax.fori_loop(jnp.zeros_like(count), count, visit, result)
