"""Forked orders, which differ between the members of one initialization only inside a window of training.

Outside the window, those members follow one shared order, which is drawn for their initialization. Inside it,
each follows its own. This is the protocol of Frankle et al. (2020, arXiv:1912.05671), with an optional end.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool

from basinlab.engine.layout import Tree
from basinlab.engine.orders import EpochContext, Order, StatelessOrder
from basinlab.engine.shapes import EpochIndices
from basinlab.engine.shuffles import U32

NEVER = 2**32 - 1  # more updates than any member makes


class Window(NamedTuple):
    """The updates in which the members of one initialization follow their own orders.

    Attributes:
        fork: The number of updates before the window, which is also the index of its first update.
        rejoin: The index of the first update after the window, or NEVER.
    """

    fork: int
    rejoin: int = NEVER


def _in_own_sequence(shared: EpochIndices, own: EpochIndices, inside: Bool[Array, " examples"]) -> Array:
    """Rearranges the examples that `shared` has `inside` the window into the sequence that `own` has."""
    place_in_own = jnp.take_along_axis(jnp.argsort(own, axis=0), shared, axis=0)
    outside = jnp.where(jnp.cumsum(inside) == 0, -1, len(shared))  # before the window, or after it
    key = jnp.where(inside[:, None], place_in_own, outside[:, None])
    return lax.sort_key_val(key, shared, dimension=0, is_stable=True)[1]


@dataclass(frozen=True)
class ForkedOrder(Order):
    """An order whose epochs are independent draws, confined to the window that `EpochContext.fork` gives.

    An epoch that lies wholly inside the window is exactly that of the member's own order without a fork.

    Attributes:
        order: The order that is drawn, from the shared stream or from the member's own.
        batch_size: The number of examples in one update.
        permutes: Whether each epoch must show each example once. In an epoch that an edge of the window cuts,
            the window then holds the examples that the shared order has there, in the member's own sequence.
        cuts_an_epoch: Whether an edge of the window lies inside an epoch.
    """

    order: StatelessOrder
    batch_size: int
    permutes: bool
    cuts_an_epoch: bool

    @property
    def fits_one_kernel(self) -> bool:  # type: ignore[override]
        return not (self.permutes and self.cuts_an_epoch)

    def epoch(self, state: Tree, context: EpochContext) -> tuple[EpochIndices, Tree]:
        fork, steps = context.fork, -(-context.size // self.batch_size)
        assert fork is not None
        first_step = context.epoch * U32(steps)
        as_begun = self.order.indices(context._replace(streams=fork.streams_at(first_step, context.streams)))
        if not self.cuts_an_epoch:
            return as_begun, state
        inside = fork.is_open(first_step + jnp.arange(context.size, dtype=U32) // U32(self.batch_size))

        def cut() -> EpochIndices:
            own, shared = (
                self.order.indices(context),
                self.order.indices(context._replace(streams=fork.shared)),
            )
            if self.permutes:
                return _in_own_sequence(shared, own, inside)
            return jnp.where(inside[:, None], own, shared)

        return lax.cond(inside.any() & ~inside.all(), cut, lambda: as_begun), state
