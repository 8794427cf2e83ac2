"""Goes through a large training set in chunks, so that the memory does not grow with the examples."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.models import Network

CHUNK_VALUES = 2**22  # in one array of a chunk's activations or their derivatives: 32 MiB
FEWEST_EXAMPLES = 16
GUESSED_VALUES = 1024  # for one example of a user's model, whose activations are unknown


def example_values(objective: Objective) -> int:
    """Returns the number of activations of one example."""
    if isinstance(objective.model, Network):
        return objective.inputs + sum(objective.model.hidden) + objective.outputs
    return objective.values or objective.inputs + min(objective.size, GUESSED_VALUES)


def chunk_length(values: int) -> int:
    """Returns the most examples in a chunk, for a computation that holds this many values for each."""
    return max(CHUNK_VALUES // values, FEWEST_EXAMPLES)


def over_chunks(
    function: Callable[[Landscape, Array | None], Any],
    landscape: Landscape,
    most: int,
    combine: Callable[[Array, Array], Array] = jnp.add,
    initial: float = 0.0,
) -> Any:
    """Combines a function's results on the chunks of a landscape's examples, inside a compiled program.

    Args:
        function: Takes a chunk as a landscape, and each of its examples' share of the mean over all examples.
            The shares are None if the chunk is the whole. The last chunk can overlap the one before it, and
            the repeated examples then have the share 0.
        landscape: The loss and its data.
        most: The most examples in a chunk.
        combine: Combines two arrays of results.
        initial: The value that `combine` leaves a result unchanged by.
    """
    examples = np.shape(landscape.inputs)[0]
    if examples <= most:
        return function(landscape, None)
    count = -(-examples // most)
    length = -(-examples // count)

    @jax.checkpoint  # a derivative then keeps the activations of only one chunk
    def of_chunk(first: Array) -> Any:
        start = jnp.minimum(first, examples - length)
        inputs, targets = (
            lax.dynamic_slice_in_dim(jnp.asarray(each), start, length)
            for each in (landscape.inputs, landscape.targets)
        )
        shares = jnp.where(start + jnp.arange(length) >= first, 1 / examples, 0.0)
        return function(replace(landscape, inputs=inputs, targets=targets), shares)

    def add(totals: Any, first: Array) -> tuple[Any, None]:
        return jax.tree.map(combine, totals, of_chunk(first)), None

    firsts = jnp.arange(count) * length
    blank = jax.tree.map(lambda each: jnp.full_like(each, initial), jax.eval_shape(of_chunk, firsts[0]))
    return lax.scan(add, blank, firsts)[0]


def example_mean(values: Array, shares: Array | None, axis: int = 0) -> Array:
    """Returns a chunk's part of the mean over all examples, which lie along `axis`."""
    if shares is None:
        return values.mean(axis)
    return (jnp.moveaxis(values, axis, -1) * shares).sum(-1)
