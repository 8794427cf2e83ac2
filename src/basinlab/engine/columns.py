"""Computes a block of networks on a batch by matrix products, with an example in each column."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from basinlab.engine import layers
from basinlab.engine.block import Batch, Block, ExampleFn, Examples, rows, with_gradient
from basinlab.engine.landscape import Objective
from basinlab.engine.layout import Layout, Tree
from basinlab.engine.models import BatchInputs, BatchLogits, BatchModel, Network, Weights, trained
from basinlab.engine.noise import Noise, subkey
from basinlab.engine.shapes import KeyData, PerMember, PerOutput

ChunkSums = Callable[[ExampleFn, Weights], Tree]  # each member's sum over one chunk

TINY_BLOCK = 256  # weights; on a full batch, longer chunks made such a block up to 1.4 times as fast


@dataclass(frozen=True)
class ColumnBlock(Block):
    """A `Block` for layouts with `columns`. Its methods return the same values, up to rounding."""

    def _batch_logits(self, weights: Weights, x: BatchInputs, key: KeyData | None) -> BatchLogits:
        """Runs one member on a batch: in training mode if there is a key, and else in evaluation mode."""
        model = self.objective.model
        if isinstance(model, BatchModel):
            return model.evaluate(weights, x) if key is None else model.train(weights, x, key)[0]
        if type(model) is Network:
            return model.apply(weights, x, layers.over_columns, layers.over_rows)
        # The extra axis keeps the weight gradient's product away from Eigen, as in `Block`.
        return jax.vmap(jax.vmap(partial(model.apply, weights)))(x[None])[0].T

    def _loss(self, logits: Array, target: Array) -> Array:
        loss = super()._loss
        return (jax.vmap(loss, 1) if callable(self.objective.loss) else loss)(logits, target)

    def _per_example(
        self, example_fn: ExampleFn, weights: Weights, x: Array, target: Array, noise: Noise | None = None
    ) -> Tree:
        """Returns (members, examples), for `x` and `target` of (examples, …) or (examples, members, …)."""

        def member(weights: Weights, key: KeyData | None, x: Array, target: Array) -> Tree:
            if noise is not None and key is not None:
                x, key = noise.apply(key, x)
            return example_fn(self._batch_logits(weights, x, key), target.T)

        axis = 1 if x.ndim == 3 else None
        return jax.vmap(member, (0, 0, axis, axis))(weights, noise and noise.keys, x, target)

    def _on_example(
        self,
        example_fn: ExampleFn,
        weights: Weights,
        examples: Examples,
        index: Array,
        separate_bias: bool = False,
    ) -> Tree:
        x, target = (rows(array, index[None]) for array in examples)
        values = self._per_example(example_fn, weights, x, target)
        return jax.tree.map(lambda value: value[:, 0], values)

    def _sum_over_chunks(
        self,
        function: Callable[[ChunkSums], Tree],
        examples: Examples,
        batch: Batch,
        noise: Noise | None = None,
    ) -> Tree:
        """Adds up `function` over the chunks of a batch. One chunk's activations fit in the cache."""
        tiny = type(self.objective.model) is Network and self.objective.size * self.layout.width <= TINY_BLOCK
        chunks = -(-batch.size // (self.objective.chunk * (4 if tiny and batch.is_full else 1)))
        length = -(-batch.size // chunks)
        unpadded = length * chunks == batch.size and len(batch.indices) % batch.size == 0

        def sums(chunk: Array, example_fn: ExampleFn, weights: Weights) -> Tree:
            if batch.is_full:  # the last chunk ends with the last example, so it can overlap the one before
                first = jnp.minimum(chunk * length, batch.size - length)
                x, target = (lax.dynamic_slice_in_dim(array, first, length) for array in examples)
                counts = first + jnp.arange(length, dtype=jnp.uint32) >= chunk * length
            else:
                position = chunk * length + jnp.arange(length, dtype=jnp.uint32)
                within = position if unpadded else jnp.minimum(position, batch.length - 1)
                x, target = (rows(array, batch.indices[batch.first + within]) for array in examples)
                counts = position < batch.length
            own = noise and noise._replace(keys=jax.vmap(subkey, (0, None))(noise.keys, chunk))
            return jax.tree.map(
                lambda values: (values if unpadded else jnp.where(counts, values, 0)).sum(1),
                self._per_example(example_fn, weights, x, target, own),
            )

        def of_chunk(chunk: Array) -> Tree:
            return function(partial(sums, chunk))

        def add(chunk: Array, total: Tree) -> Tree:
            return jax.tree.map(jnp.add, total, of_chunk(chunk))

        if chunks == 1:
            return of_chunk(jnp.uint32(0))
        zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_chunk, jnp.uint32(0)))
        return lax.fori_loop(jnp.uint32(0), jnp.uint32(chunks), add, zero)

    def gradient(
        self, weights: Weights, examples: Examples, batch: Batch, noise: Noise | None = None
    ) -> tuple[PerMember, Weights]:
        count = batch.length.astype(examples.targets.dtype)
        return self._sum_over_chunks(
            lambda sums: with_gradient(lambda weights: sums(self._loss, weights) / count, weights),
            examples,
            batch,
            noise,
        )

    def training_gradient(
        self, weights: Weights, examples: Examples, batch: Batch, noise: Noise
    ) -> tuple[PerMember, Weights, Weights]:
        model = self.objective.model
        if not (isinstance(model, BatchModel) and model.couples_examples):
            return *self.gradient(weights, examples, batch, noise), weights

        def member(weights: Weights, key: KeyData, chosen: Array) -> tuple[Array, Weights]:
            x, key = noise.apply(key, rows(examples.inputs, chosen))
            logits, updated = model.train(weights, x, key)
            return self._loss(logits, rows(examples.targets, chosen).T).mean(), updated

        def on_batch(chosen: Array) -> tuple[PerMember, Weights, Weights]:
            members = jax.vmap(
                jax.value_and_grad(member, has_aux=True), (0, 0, 1 if chosen.ndim == 2 else None)
            )
            (loss, updated), gradient = members(weights, noise.keys, chosen)
            return loss, gradient, updated

        # Padding a short batch, or splitting a large one, would change its statistics.
        return batch.on_exact_indices(on_batch)

    def squared_norm(self, weights: Weights) -> PerMember:
        # A row at a time, because this layout's programs add the terms of a sum one after another.
        rows = [
            jnp.square(leaf).sum(-1) if leaf.ndim > 1 else leaf**2
            for leaf in jax.tree.leaves(trained(weights))
        ]
        return sum(each.reshape(len(each), -1).sum(1) for each in lax.optimization_barrier(rows))  # type: ignore[return-value]

    def metric_sums(
        self, weights: Weights, examples: Examples, target_scale: PerOutput, names: tuple[str, ...]
    ) -> dict[str, PerMember]:
        example_metrics = partial(self._example_metrics, target_scale, names)
        return self._sum_over_chunks(
            lambda sums: sums(example_metrics, weights), examples, Batch.full(examples)
        )


def make_block(objective: Objective, layout: Layout) -> Block:
    """Returns the kind of block that the layout asks for."""
    return (ColumnBlock if layout.columns else Block)(objective, layout)
