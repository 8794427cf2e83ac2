"""Things noted at every update. Each ends as a column of the members' table."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from basinlab.engine.landscape import Objective
from basinlab.engine.models import Weights
from basinlab.engine.optimizers import Numbers


class Update(NamedTuple):
    """One member's update."""

    number: Array  # from 0
    before: Weights
    gradient: Weights  # of the batch's loss, without the penalty
    after: Weights
    numbers: Numbers


class Observer(Protocol):
    def init(self) -> dict[str, Array]:
        """A scalar for each column."""

    def see(self, seen: dict[str, Array], update: Update) -> dict[str, Array]: ...


@dataclass(frozen=True)
class Mistakes:
    """The updates in which a perceptron had something to correct."""

    def init(self) -> dict[str, Array]:
        return {"mistakes": jnp.zeros((), jnp.int32)}

    def see(self, seen: dict[str, Array], update: Update) -> dict[str, Array]:
        (layer,) = jax.tree.leaves(update.gradient)
        return {"mistakes": seen["mistakes"] + (layer != 0).any().astype(jnp.int32)}


@dataclass(frozen=True)
class Escape:
    """When a member first leaves an open box of flat weights. One that starts outside has left at once."""

    objective: Objective
    low: tuple[float, ...]  # one number, or one for each weight
    high: tuple[float, ...]

    def init(self) -> dict[str, Array]:
        return {"escaped": jnp.zeros((), bool), "updates_in_basin": jnp.zeros((), jnp.int32)}

    def _inside(self, weights: Weights) -> Array:
        def within(w: Array, low: np.ndarray, high: np.ndarray) -> Array:
            return ((w > low.astype(w.dtype)) & (w < high.astype(w.dtype))).all()

        size = self.objective.size
        ends = (self.objective.unflatten(np.broadcast_to(end, size)) for end in (self.low, self.high))
        return jnp.stack(jax.tree.leaves(jax.tree.map(within, weights, *ends))).all()

    def see(self, seen: dict[str, Array], update: Update) -> dict[str, Array]:
        stayed = ~seen["escaped"] & self._inside(update.before)
        return {
            "escaped": ~(stayed & self._inside(update.after)),
            "updates_in_basin": seen["updates_in_basin"] + stayed.astype(jnp.int32),
        }
