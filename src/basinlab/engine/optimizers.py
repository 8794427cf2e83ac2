"""Optax optimizers whose rate and other numbers are arguments of the compiled program."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax
from jax import Array

from basinlab.engine import keys
from basinlab.engine.layout import Tree
from basinlab.engine.models import Weights

Numbers = dict[str, Array]

# The factor on the rate, at u = epochs done / decay_epochs. It moves at every update.
SCHEDULES: dict[str, Callable[[Array], Array | float]] = {
    "constant": lambda u: 1.0,
    "inverse": lambda u: 1 / (1 + u),
    "inverse_sqrt": lambda u: jax.lax.rsqrt(1 + u),
    "exponential": lambda u: jnp.exp2(-u),
    "linear": lambda u: jnp.maximum(1 - u, 0),
    "cosine": lambda u: (1 + jnp.cos(jnp.pi * jnp.minimum(u, 1))) / 2,
}


def _like(new: Array, old: Array) -> Array:
    if jnp.issubdtype(new.dtype, jnp.floating) and not jnp.issubdtype(old.dtype, jnp.floating):
        raise TypeError(f"its state begins as {old.dtype} and becomes {new.dtype}; begin it with 0.0, not 0")
    return new.astype(old.dtype)


@dataclass(frozen=True)
class Optimizer:
    """For one member. `make` takes the rate as `learning_rate`, or else as its first argument.

    It is also given `fixed`, and the member's numbers named in `varying`.
    """

    make: Callable[..., optax.GradientTransformation]
    schedule: str = "constant"
    fixed: tuple[tuple[str, object], ...] = ()
    varying: tuple[str, ...] = ()

    @property
    def random(self) -> bool:
        """Whether it draws noise; each order number then has its own."""
        return "key" in inspect.signature(self.make).parameters

    def _at(
        self, numbers: Numbers, words: Array, epochs: Array | float
    ) -> optax.GradientTransformationExtraArgs:
        rate = numbers["lr"] * SCHEDULES[self.schedule](epochs / numbers["decay_epochs"])
        options = dict(self.fixed) | {name: numbers[f"optimizer.{name}"] for name in self.varying}
        if self.random:
            options["key"] = keys.as_key(words)
        if "learning_rate" in inspect.signature(self.make).parameters:
            return optax.with_extra_args_support(self.make(learning_rate=rate, **options))
        return optax.with_extra_args_support(self.make(rate, **options))

    def init(self, numbers: Numbers, words: Array, weights: Weights) -> Tree:
        return keys.pack(self._at(numbers, words, 0.0).init(weights))

    def update(
        self,
        epochs: Array,
        numbers: Numbers,
        words: Array,
        loss: Array,
        gradient: Weights,
        state: Tree,
        weights: Weights,
    ) -> tuple[Weights, Tree]:
        optimizer = self._at(numbers, words, epochs)
        whole = keys.unpack(state, jax.eval_shape(optimizer.init, weights))
        change, whole = optimizer.update(gradient, whole, weights, value=loss)
        kept = jax.tree.map(_like, keys.pack(whole), state)
        return optax.apply_updates(weights, change), kept
