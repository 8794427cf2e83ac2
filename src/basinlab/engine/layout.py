"""How members are arranged in a block."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.stages import Lowered

from basinlab.engine.compiler import compile_once, on_cpu, one_kernel

Tree = Any

NARROW = 16  # lanes: one vector of float32
RUN = 512  # examples in one matrix product; 5 times as fast as a hand-written product over 100,000


@dataclass(frozen=True)
class Layout:
    """`width` members make a block, and up to `blocks` blocks a part: one call of a compiled program.

    With `lanes`, the members lie along the last axis, one to a vector lane; otherwise along the first.
    With `matrix`, a batch's examples are taken together, as matrix products; otherwise one by one.
    `columns` is the faster way to do that which built-in nets have.
    """

    width: int
    blocks: int
    lanes: bool
    matrix: bool
    columns: bool = False

    @property
    def narrow(self) -> bool:
        return self.lanes and self.width == NARROW and on_cpu()

    @property
    def axis(self) -> int:
        return -1 if self.lanes else 0

    @property
    def capacity(self) -> int:
        return self.width * self.blocks

    def kernel(self, function: Callable[..., Tree], *args: Any) -> Tree:
        return function(*args) if self.matrix else one_kernel(function, *args)

    def compile(self, lowered: Lowered) -> Callable[..., Any]:
        # At its highest level LLVM unrolls a loop over so few lanes, and then does not vectorise it.
        return compile_once(lowered, self.matrix, llvm_level=2 if self.narrow else 3)

    def each(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function of one member as a function of a block."""
        return jax.vmap(function, self.axis, self.axis)

    def enter(self, tree: Tree) -> Tree:
        """From members first to this layout."""
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, self.axis), tree)

    def leave(self, tree: Tree) -> Tree:
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, self.axis, 0), tree)

    def spread(self, values: Array, like: Array) -> Array:
        """One value a member, broadcast over a block's array."""
        return lax.broadcast_in_dim(values, like.shape, (self.axis % like.ndim,))

    def over_blocks(self, function: Callable[..., Tree], count: Array, result: Tree, *trees: Tree) -> Tree:
        """Write `function(block of result, blocks of trees...)` over the first `count` blocks of `result`."""

        def visit(block: Array, result: Tree) -> Tree:
            at = block * self.width
            taken = jax.tree.map(
                lambda leaf: lax.dynamic_slice_in_dim(leaf, at, self.width), (result, *trees)
            )
            made = self.leave(function(*self.enter(taken)))
            return jax.tree.map(
                lambda leaf, new: lax.dynamic_update_slice_in_dim(leaf, new, at, 0), result, made
            )

        return lax.fori_loop(jnp.zeros_like(count), count, visit, result)
