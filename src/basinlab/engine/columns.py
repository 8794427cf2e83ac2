"""Computes a block of built-in networks on a batch by matrix products, with an example in each column."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from basinlab.engine import layers
from basinlab.engine.block import Batch, Block, ExampleFn, Examples, rows, with_gradient
from basinlab.engine.landscape import Objective
from basinlab.engine.layout import RUN, Layout, Tree
from basinlab.engine.models import Network, Weights
from basinlab.engine.shapes import PerMember, PerOutput

ChunkSums = Callable[[ExampleFn, Weights], Tree]  # each member's sum over one chunk


@dataclass(frozen=True)
class ColumnBlock(Block):
    """A `Block` for layouts with `columns`. Its methods return the same values, up to rounding."""

    def _per_example(self, example_fn: ExampleFn, weights: Weights, x: Array, target: Array) -> Tree:
        """Returns (members, examples), for `x` and `target` of (examples, …) or (examples, members, …)."""
        model, axis = self.objective.model, 1 if x.ndim == 3 else None
        assert isinstance(model, Network)

        def member(weights: Weights, x: Array, target: Array) -> Tree:
            return example_fn(model.apply(weights, x, layers.over_columns, layers.over_rows), target.T)

        return jax.vmap(member, (0, axis, axis))(weights, x, target)

    def _on_example(
        self,
        example_fn: ExampleFn,
        weights: Weights,
        examples: Examples,
        index: Array,
        separate_bias: bool = False,
    ) -> Tree:
        values = self._per_example(example_fn, weights, *(rows(array, index[None]) for array in examples))
        return jax.tree.map(lambda value: value[:, 0], values)

    def _sum_over_chunks(
        self, function: Callable[[ChunkSums], Tree], examples: Examples, batch: Batch
    ) -> Tree:
        """Adds up `function` over the chunks of a batch. One chunk's activations fit in the cache."""
        chunks = -(-batch.size // RUN)
        length = -(-batch.size // chunks)
        unpadded = length * chunks == batch.size and len(batch.indices) % batch.size == 0

        def sums(chunk: Array, example_fn: ExampleFn, weights: Weights) -> Tree:
            position = chunk * length + jnp.arange(length, dtype=jnp.uint32)
            chosen = batch.indices[
                batch.first + (position if unpadded else jnp.minimum(position, batch.length - 1))
            ]
            data = examples if batch.is_full and chunks == 1 else (rows(array, chosen) for array in examples)
            return jax.tree.map(
                lambda values: (values if unpadded else jnp.where(position < batch.length, values, 0)).sum(1),
                self._per_example(example_fn, weights, *data),
            )

        def of_chunk(chunk: Array) -> Tree:
            return function(partial(sums, chunk))

        def add(chunk: Array, total: Tree) -> Tree:
            return jax.tree.map(jnp.add, total, of_chunk(chunk))

        if chunks == 1:
            return of_chunk(jnp.uint32(0))
        zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_chunk, jnp.uint32(0)))
        return lax.fori_loop(jnp.uint32(0), jnp.uint32(chunks), add, zero)

    def gradient(self, weights: Weights, examples: Examples, batch: Batch) -> tuple[PerMember, Weights]:
        count = batch.length.astype(examples.targets.dtype)
        return self._sum_over_chunks(
            lambda sums: with_gradient(lambda weights: sums(self._loss, weights) / count, weights),
            examples,
            batch,
        )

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
