"""Computes the gradients, losses and metrics of a block of members."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, UInt32

from basinlab.engine import layers
from basinlab.engine.compiler import has_fast_vector_products
from basinlab.engine.landscape import Objective
from basinlab.engine.layout import Layout, Tree
from basinlab.engine.losses import OUTPUTS, Outputs, example_loss
from basinlab.engine.models import Network, Weights, trained, with_trained
from basinlab.engine.noise import Noise
from basinlab.engine.shapes import EpochIndices, Index, PerMember, PerOutput

LARGE_BATCH = 256  # from this batch size on, a gradient is faster with the bias added separately
EVALUATED_AT_ONCE = 2048  # examples, which bounds the memory of a user's model's activations

ExampleFn = Callable[[Outputs, Outputs], Tree]  # takes an example's logits and target


class Examples(NamedTuple):
    """A set of examples on the device.

    Attributes:
        inputs: An example in each row.
        targets: Its target in the same row.
    """

    inputs: Float[Array, "examples inputs"]
    targets: Float[Array, "examples outputs"]


class Batch(NamedTuple):
    """The examples `indices[first : first + size]`. An epoch's last batch can have fewer than `size`.

    Attributes:
        indices: The whole epoch's sequence of examples.
        first: The position in it at which the batch begins.
        size: The batch size.
        is_full: Whether the batch is known to be the whole training set, in its stored order.
    """

    indices: EpochIndices
    first: Index
    size: int
    is_full: bool = False

    @classmethod
    def full(cls, examples: Examples) -> "Batch":
        """Returns the batch of all the examples."""
        count = len(examples.inputs)
        return cls(jnp.arange(count, dtype=jnp.uint32), jnp.uint32(0), count, True)

    @property
    def length(self) -> Index:
        """The number of examples that the batch really has."""
        return jnp.minimum(len(self.indices) - self.first, self.size)

    def on_exact_indices(self, function: Callable[[EpochIndices], Tree]) -> Tree:
        """Calls `function` on the batch's indices, unpadded. It is compiled again for a short last batch."""

        def of_length(length: int) -> Tree:
            return function(lax.dynamic_slice_in_dim(self.indices, self.first, length))

        if rest := len(self.indices) % self.size:
            return lax.cond(self.length == rest, lambda: of_length(rest), lambda: of_length(self.size))
        return of_length(self.size)


def with_gradient(losses_of: Callable[[Weights], PerMember], weights: Weights) -> tuple[PerMember, Weights]:
    """Returns each member's loss and gradient.

    Members share no weights, so the gradient of the sum of their losses holds each member's own gradient.
    """
    losses, pullback = jax.vjp(losses_of, weights)
    return losses, pullback(jnp.ones_like(losses))[0]


def row(array: Array, index: Index) -> Array:
    """Returns `array[index]`, for an index that is known to be in range."""
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def rows(array: Array, indices: UInt32[Array, "..."]) -> Array:
    """Returns `array[indices]` of a matrix, for indices that are known to be in range."""
    if array.size == 0:
        return jnp.zeros((*indices.shape, array.shape[1]), array.dtype)
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _weighted_sum(function: Callable[[Array, Array], Tree], x: Array, target: Array, factors: Array) -> Tree:
    # The extra axis makes XLA put the weight gradient's product in the standard form that YNNPACK takes.
    # With one axis it goes to Eigen, whose rounding depends on the number of threads.
    values = jax.vmap(jax.vmap(function))(x[None], target[None])
    return jax.tree.map(lambda value: jnp.where(factors > 0, value[0] * factors, 0).sum(), values)


@dataclass(frozen=True)
class Block:
    """The computations on one block. Weights and gradients have the member axis where `layout` says.

    An example's index is either one number for the whole block, or one for each member.
    """

    objective: Objective
    layout: Layout

    def _logits(self, weights: Weights, x: Array, separate_bias: bool) -> Array:
        model = self.objective.model
        if type(model) is not Network:
            return model.apply(weights, x)
        # A threshold unit must break ties alike in its metrics and updates, so it always rounds one way.
        if separate_bias and not self.objective.has_threshold_output:
            return model.apply(weights, x, layers.with_separate_bias)
        if self.layout.narrow:
            return model.apply(weights, x, layers.in_short_sums)
        # On JAX 0.12, a 784-100-10 network trains 4 times as fast by sums as by matrix-vector products.
        products = self.layout.matrix or has_fast_vector_products()
        return model.apply(weights, x, layers.plain if products else layers.as_sum)

    def _loss(self, logits: Outputs, target: Outputs) -> Array:
        return example_loss(self.objective.loss, self.objective.output, logits, target).astype(target.dtype)

    def _example_metrics(
        self, target_scale: Array, names: tuple[str, ...], logits: Array, target: Array
    ) -> dict[str, Array]:
        unit = lax.broadcasted_iota(jnp.int32, target.shape, 0)
        if len(target) == 1:
            correct = (logits > 0) == (target > 0.5)
        else:  # the first of the largest outputs is the prediction, as in argmax
            target_logit = jnp.where(target > 0.5, logits, 0).sum(0, keepdims=True)
            correct = jnp.where(
                unit < jnp.where(target > 0.5, unit, 0).sum(0, keepdims=True),
                logits < target_logit,
                logits <= target_logit,
            )
        error = (OUTPUTS[self.objective.output](logits) - target) * lax.broadcast_in_dim(
            target_scale, target.shape, (0,)
        )
        metrics = {
            "data_loss": self._loss(logits, target),
            "accuracy": correct.all(0),
            "squared_error": jnp.square(error).mean(0),
            "unseparated": ~(target * logits > 0).all(0),
        }
        return {name: metrics[name].astype(target.dtype) for name in names}

    def _on_example(
        self,
        example_fn: ExampleFn,
        weights: Weights,
        examples: Examples,
        index: Array,
        separate_bias: bool = False,
    ) -> Tree:
        """Evaluates `example_fn` for each member, on one example each."""

        def member(weights: Weights, x: Array, target: Array) -> Tree:
            return example_fn(self._logits(weights, x, separate_bias), target)

        x, target = (rows(array, index) for array in examples)
        if not self.layout.lanes:
            return jax.vmap(member, (0, *[0 if index.ndim else None] * 2))(weights, x, target)
        return member(
            weights, *(jnp.broadcast_to(a, (self.layout.width, a.shape[-1])).T for a in (x, target))
        )

    def example_gradient(
        self, weights: Weights, examples: Examples, index: UInt32[Array, "*members"]
    ) -> tuple[PerMember, Weights]:
        """Returns each member's loss on one example, and its gradient."""
        return with_gradient(lambda weights: self._on_example(self._loss, weights, examples, index), weights)

    def gradient(self, weights: Weights, examples: Examples, batch: Batch) -> tuple[PerMember, Weights]:
        """Returns each member's mean loss on a batch, and its gradient, both without the penalty."""
        (indices, first, size, _), count, dtype = batch, batch.length, examples.targets.dtype
        if size == 1:
            return self.example_gradient(weights, examples, row(indices, first))
        if self.layout.matrix:
            position = jnp.arange(size, dtype=first.dtype)
            chosen = indices[first + jnp.minimum(position, count - 1)]
            factors = jnp.where(position < count, 1 / count.astype(dtype), 0)

            def member(weights: Weights, chosen: Array) -> Array:
                def loss(x: Array, target: Array) -> Array:
                    return self._loss(self._logits(weights, x, size >= LARGE_BATCH), target)

                x, target = (rows(array, chosen) for array in examples)
                return _weighted_sum(loss, x, target, factors)

            return jax.vmap(jax.value_and_grad(member), (0, 1 if chosen.ndim == 2 else None))(weights, chosen)

        def add(position: Array, total: Tree) -> Tree:
            return jax.tree.map(
                jnp.add, total, self.example_gradient(weights, examples, row(indices, position))
            )

        zero = (jnp.zeros(self.layout.width, dtype), jax.tree.map(jnp.zeros_like, weights))
        return jax.tree.map(
            lambda total: total / count.astype(dtype), lax.fori_loop(first, first + count, add, zero)
        )

    def training_gradient(
        self, weights: Weights, examples: Examples, batch: Batch, noise: Noise
    ) -> tuple[PerMember, Weights, Weights]:
        """Like `gradient`, but in training mode. It also returns the weights with their statistics updated.

        The two modes differ only for what a `ColumnBlock` computes: a `BatchModel`, or augmented examples.
        """
        return *self.gradient(weights, examples, batch), weights

    def metric_sums(
        self, weights: Weights, examples: Examples, target_scale: PerOutput, names: tuple[str, ...]
    ) -> dict[str, PerMember]:
        """Sums per-example metrics over a set of examples.

        Args:
            weights: The block's weights.
            examples: The examples.
            target_scale: The factor by which each output's error is multiplied before it is squared.
            names: Some of "data_loss", "accuracy", "squared_error" and "unseparated". The last counts the
                examples that a perceptron does not classify with a positive margin.

        Returns:
            Each member's sums, by name.
        """
        count, dtype = len(examples.inputs), examples.targets.dtype
        example_metrics = partial(self._example_metrics, target_scale, names)
        if self.layout.matrix:
            chunks = -(-count // EVALUATED_AT_ONCE)
            length = -(-count // chunks)

            def of_chunk(first: Array) -> Tree:
                # The last chunk ends with the last example, and does not count those of the chunk before it.
                begin = jnp.minimum(first, count - length)
                inputs, targets = (lax.dynamic_slice_in_dim(array, begin, length) for array in examples)
                counted = (begin + jnp.arange(length) >= first).astype(dtype)

                def member(weights: Weights) -> Tree:
                    return _weighted_sum(
                        lambda x, target: example_metrics(self._logits(weights, x, True), target),
                        inputs,
                        targets,
                        counted,
                    )

                return jax.vmap(member)(weights)

            return jax.tree.map(lambda sums: sums.sum(0), lax.map(of_chunk, jnp.arange(chunks) * length))

        def add(index: Array, total: Tree) -> Tree:
            # Outside lanes, separating the bias copies the layer for each example, which is 4 times slower.
            return jax.tree.map(
                jnp.add, total, self._on_example(example_metrics, weights, examples, index, self.layout.lanes)
            )

        # The sum is taken in chunks, so that float32 keeps about six digits over a million examples.
        zero, chunk_size = (
            dict.fromkeys(names, jnp.zeros(self.layout.width, dtype)),
            max(256, int(count**0.5)),
        )

        def add_chunk(chunk: Array, total: Tree) -> Tree:
            subtotal = lax.fori_loop(
                chunk * chunk_size, jnp.minimum(chunk * chunk_size + chunk_size, count), add, zero
            )
            return jax.tree.map(jnp.add, total, subtotal)

        return lax.fori_loop(jnp.uint32(0), jnp.uint32(-(-count // chunk_size)), add_chunk, zero)

    def squared_norm(self, weights: Weights) -> PerMember:
        """Returns the squared Euclidean norm of each member's weights, without any running statistics."""
        leaves = jax.tree.leaves(trained(weights))
        return self.layout.vmap(lambda leaves: sum(jnp.square(leaf).sum() for leaf in leaves))(leaves)

    def add_penalty(
        self, loss: PerMember, gradient: Weights, weights: Weights, l2: PerMember
    ) -> tuple[PerMember, Weights]:
        """Adds the penalty (l2/2)‖w‖² to a loss, and its gradient to the loss's gradient."""
        decayed = jax.tree.map(
            lambda g, w: g + self.layout.broadcast(l2, w) * w, trained(gradient), trained(weights)
        )
        return loss + l2 / 2 * self.squared_norm(weights), with_trained(gradient, decayed)
