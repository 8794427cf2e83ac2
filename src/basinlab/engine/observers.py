"""Statistics that are accumulated at every update. Each becomes a column of the members' table."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from basinlab.engine.hyperparams import Hyperparams
from basinlab.engine.landscape import Objective
from basinlab.engine.models import Weights
from basinlab.engine.shapes import Index


class Update(NamedTuple):
    """One update of one member.

    Attributes:
        step: The number of updates before this one.
        before: The weights before the update.
        gradient: The gradient of the batch's loss, without the penalty.
        after: The weights after the update.
        hyperparams: The member's hyperparameters.
    """

    step: Index
    before: Weights
    gradient: Weights
    after: Weights
    hyperparams: Hyperparams[Array]


class Observer(Protocol):
    """Accumulates statistics over one member's updates."""

    def init(self) -> dict[str, Array]:
        """Returns the initial value of each statistic, as a scalar under the name of its column."""

    def observe(self, seen: dict[str, Array], update: Update) -> dict[str, Array]:
        """Returns the statistics `seen`, brought up to date with one more update."""


@dataclass(frozen=True)
class MistakeCounter:
    """Counts the updates in which a perceptron had a mistake to correct."""

    def init(self) -> dict[str, Array]:
        return {"mistakes": jnp.zeros((), jnp.int32)}

    def observe(self, seen: dict[str, Array], update: Update) -> dict[str, Array]:
        (layer,) = jax.tree.leaves(update.gradient)
        return {"mistakes": seen["mistakes"] + (layer != 0).any().astype(jnp.int32)}


@dataclass(frozen=True)
class EscapeObserver:
    """Records when a member first leaves an open box in weight space. One that begins outside leaves at once.

    Attributes:
        objective: The model and its loss.
        low: The box's lower bounds: one number, or one for each flat weight.
        high: Its upper bounds, likewise.
    """

    objective: Objective
    low: tuple[float, ...]
    high: tuple[float, ...]

    def init(self) -> dict[str, Array]:
        return {"escaped": jnp.zeros((), bool), "updates_in_basin": jnp.zeros((), jnp.int32)}

    def _inside(self, weights: Weights) -> Array:
        def within(w: Array, low: np.ndarray, high: np.ndarray) -> Array:
            return ((w > low.astype(w.dtype)) & (w < high.astype(w.dtype))).all()

        size = self.objective.size
        bounds = (self.objective.unflatten(np.broadcast_to(bound, size)) for bound in (self.low, self.high))
        return jnp.stack(jax.tree.leaves(jax.tree.map(within, weights, *bounds))).all()

    def observe(self, seen: dict[str, Array], update: Update) -> dict[str, Array]:
        stayed = ~seen["escaped"] & self._inside(update.before)
        return {
            "escaped": ~(stayed & self._inside(update.after)),
            "updates_in_basin": seen["updates_in_basin"] + stayed.astype(jnp.int32),
        }
