"""How members are arranged in a block. Rounding depends on it, so it follows from a cell's config alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from basinlab.engine.compiler import on_cpu
from basinlab.engine.landscape import Objective
from basinlab.engine.models import Network

Tree = Any

LANE_WEIGHTS = 1024  # lanes won at P = 745 (1.6 times) and lost at P = 2,410 (3 times)
LANE_MEMBERS = 6  # a block of 32 lanes costs about as much as 6 members trained one by one
MATRIX_BATCH = 8  # from here a matrix product beats a loop over the batch's examples
LARGE_BATCH = 256  # from here it also beats lanes on 60-12-1 (1.6 times), though not on 2-16-16-1
PART_WEIGHTS = 2**18  # weights in a part: its state stays in the L2 cache between calls


@dataclass(frozen=True)
class Layout:
    """`width` members make a block, and up to `blocks` blocks a part: one call of a compiled program.

    With `lanes`, the members lie along the last axis, one to a vector lane; otherwise along the first.
    With `matrix`, a batch's examples are taken together, as matrix products; otherwise one by one.
    """

    width: int
    blocks: int
    lanes: bool
    matrix: bool

    @property
    def axis(self) -> int:
        return -1 if self.lanes else 0

    @property
    def capacity(self) -> int:
        return self.width * self.blocks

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


def choose_layout(objective: Objective, members: int, batch_size: int) -> Layout:
    weights = objective.size
    built_in = type(objective.model) is Network and isinstance(objective.loss, str)
    lanes = (
        built_in
        and weights <= LANE_WEIGHTS // (2 if batch_size >= LARGE_BATCH else 1)
        and members >= LANE_MEMBERS
    )
    matrix = not lanes and batch_size >= MATRIX_BATCH
    if not on_cpu():  # wide enough to fill the device, within a few GiB
        width = min(power_of_two(members), power_of_two(2**24 // weights + 1), 2**18)
        return Layout(width, 1, lanes and batch_size < MATRIX_BATCH, batch_size >= MATRIX_BATCH)
    if lanes:  # 128 was fastest on 2-2-1, and 64 from 4-8-3 up; under 32, LLVM stops vectorising the lanes
        width = min(128 if weights <= 32 else 64, max(32 if weights <= 400 else 64, power_of_two(members)))
    elif matrix or weights > 16 * LANE_WEIGHTS or members < LANE_MEMBERS:
        width = 1
    else:  # 4 was 1.2 times as fast as 1 on 64-32-10
        width = 4 if weights > LANE_WEIGHTS else 16
    blocks = min(power_of_two(-(-members // width)), power_of_two(PART_WEIGHTS // (weights * width) + 1), 256)
    return Layout(width, blocks, lanes, matrix)


def power_of_two(count: int) -> int:
    """The least power of two that is not under `count`."""
    return 1 << (count - 1).bit_length()
