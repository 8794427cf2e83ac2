"""Things noted at every update. Each ends as a column of the members' table."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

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
