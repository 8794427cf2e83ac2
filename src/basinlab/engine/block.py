"""What a block of members makes of a set of examples: gradients, losses and scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from basinlab.engine.landscape import Objective
from basinlab.engine.layout import LARGE_BATCH, Layout, Tree
from basinlab.engine.losses import OUTPUTS, example_loss
from basinlab.engine.models import Network, Weights


class Examples(NamedTuple):
    inputs: Array  # (D, N)
    targets: Array  # (D, K)


def row(array: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def _rows(array: Array, indices: Array) -> Array:
    if array.size == 0:
        return jnp.zeros((*indices.shape, array.shape[1]), array.dtype)
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _weighted_sum(function: Callable[[Array, Array], Tree], x: Array, t: Array, share: Array) -> Tree:
    # The extra axis makes XLA put the weight gradient's product in the standard form that YNNPACK takes.
    # With one axis it goes to Eigen, whose rounding depends on the number of threads.
    values = jax.vmap(jax.vmap(function))(x[None], t[None])
    return jax.tree.map(lambda value: jnp.where(share > 0, value[0] * share, 0).sum(), values)


@dataclass(frozen=True)
class Block:
    """An index here is one number for the whole block, or one for each member."""

    objective: Objective
    layout: Layout

    def _net(self, weights: Weights, x: Array, apart: bool) -> Array:
        model = self.objective.model
        # A perceptron's ties must fall the same way in its scores and its updates, so it has one arithmetic.
        if apart and type(model) is Network and self.objective.loss != "perceptron":
            return model.apply(weights, x, apart)
        return model.apply(weights, x)

    def _loss(self, weights: Weights, x: Array, t: Array, apart: bool = False) -> Array:
        return self._net_loss(self._net(weights, x, apart), t)

    def _net_loss(self, net: Array, t: Array) -> Array:
        return example_loss(self.objective.loss, self.objective.output, net, t).astype(t.dtype)

    def _scores(self, units: Array, weights: Weights, x: Array, t: Array) -> dict[str, Array]:
        net = self._net(weights, x, apart=True)
        unit = lax.broadcasted_iota(jnp.int32, t.shape, 0)
        if len(t) == 1:
            right = (net > 0) == (t > 0.5)
        else:  # the first of the largest outputs is the answer, as in argmax
            wanted = jnp.where(t > 0.5, net, 0).sum(0, keepdims=True)
            right = jnp.where(
                unit < jnp.where(t > 0.5, unit, 0).sum(0, keepdims=True), net < wanted, net <= wanted
            )
        error = (OUTPUTS[self.objective.output](net) - t) * lax.broadcast_in_dim(units, t.shape, (0,))
        scores = {
            "data_loss": self._net_loss(net, t),
            "accuracy": right.all(0),
            "squared_error": jnp.square(error).mean(0),
            "unseparated": ~(t * net > 0).all(0),
        }
        return {name: score.astype(t.dtype) for name, score in scores.items()}

    def _at(self, function: Callable[..., Tree], weights: Weights, examples: Examples, index: Array) -> Tree:
        """`function(weights, x, t)` for each member, on one example each."""
        x, t = (_rows(array, index) for array in examples)
        if not self.layout.lanes:
            return jax.vmap(function, (0, *[0 if index.ndim else None] * 2))(weights, x, t)
        return function(weights, *(jnp.broadcast_to(a, (self.layout.width, a.shape[-1])).T for a in (x, t)))

    def example_gradient(self, weights: Weights, examples: Examples, index: Array) -> tuple[Array, Weights]:
        """Each member's loss on one example, and its gradient."""
        losses, pull = jax.vjp(lambda weights: self._at(self._loss, weights, examples, index), weights)
        return losses, pull(jnp.ones_like(losses))[0]

    def gradient(
        self, weights: Weights, examples: Examples, indices: Array, first: Array, size: int
    ) -> tuple[Array, Weights]:
        """The mean loss and gradient over `indices[first : first + size]`, which may be cut short."""
        if size == 1:
            return self.example_gradient(weights, examples, row(indices, first))
        dtype = examples.targets.dtype
        count = jnp.minimum(len(indices) - first, size)
        if self.layout.matrix:
            place = jnp.arange(size, dtype=first.dtype)
            taken = indices[first + jnp.minimum(place, count - 1)]
            share = jnp.where(place < count, 1 / count.astype(dtype), 0)

            def member(weights: Weights, taken: Array) -> Array:
                x, t = (_rows(array, taken) for array in examples)
                return _weighted_sum(partial(self._loss, weights, apart=size >= LARGE_BATCH), x, t, share)

            return jax.vmap(jax.value_and_grad(member), (0, 1 if taken.ndim == 2 else None))(weights, taken)

        def add(place: Array, total: Tree) -> Tree:
            return jax.tree.map(jnp.add, total, self.example_gradient(weights, examples, row(indices, place)))

        zero = (jnp.zeros(self.layout.width, dtype), jax.tree.map(jnp.zeros_like, weights))
        return jax.tree.map(
            lambda total: total / count.astype(dtype), lax.fori_loop(first, first + count, add, zero)
        )

    def scores(
        self, weights: Weights, examples: Examples, units: Array, names: tuple[str, ...]
    ) -> dict[str, Array]:
        """Sums over all examples. `units` (K,) turns the targets' errors into the user's units."""
        count, dtype = len(examples.inputs), examples.targets.dtype

        def score(weights: Weights, x: Array, t: Array) -> dict[str, Array]:
            return {
                name: value for name, value in self._scores(units, weights, x, t).items() if name in names
            }

        if self.layout.matrix:
            ones = jnp.ones(count, dtype)
            totals = jax.vmap(lambda w: _weighted_sum(partial(score, w), *examples, ones))(weights)
        else:

            def add(index: Array, total: Tree) -> Tree:
                return jax.tree.map(jnp.add, total, self._at(score, weights, examples, index))

            # Summed in runs, so that float32 keeps about six digits over a million examples.
            zero, run = dict.fromkeys(names, jnp.zeros(self.layout.width, dtype)), max(256, int(count**0.5))

            def add_run(number: Array, total: Tree) -> Tree:
                part = lax.fori_loop(number * run, jnp.minimum(number * run + run, count), add, zero)
                return jax.tree.map(jnp.add, total, part)

            totals = lax.fori_loop(jnp.uint32(0), jnp.uint32(-(-count // run)), add_run, zero)
        return totals

    def squared_norm(self, weights: Weights) -> Array:
        return self.layout.each(lambda w: sum(jnp.square(leaf).sum() for leaf in jax.tree.leaves(w)))(weights)

    def penalised(self, loss: Array, gradient: Weights, weights: Weights, l2: Array) -> tuple[Array, Weights]:
        """A loss and its gradient with (l2/2)‖w‖² added."""
        decayed = jax.tree.map(lambda g, w: g + self.layout.spread(l2, w) * w, gradient, weights)
        return loss + l2 / 2 * self.squared_norm(weights), decayed
