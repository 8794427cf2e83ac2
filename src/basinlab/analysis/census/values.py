"""Evaluates a `Field` for any number of members, from NumPy.

Each member's result is the same bits whatever the other members are.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from basinlab.analysis.census.chunks import chunk_length, example_values
from basinlab.analysis.census.field import Field, has_kinks
from basinlab.analysis.census.program import program
from basinlab.analysis.census.shapes import MemberFloats, MemberMask
from basinlab.engine.compiler import arithmetic
from basinlab.engine.shapes import WeightMatrix

CALL_WORK = 2**17  # weights × examples × members that take about as long as a call into JAX, 50 µs
MOST_BLOCKS = 32


def as_blocks(
    rows: Float[np.ndarray, "members n"], blocks: int, width: int
) -> Float[np.ndarray, "calls blocks n lanes"]:
    """Arranges rows for calls of `blocks` blocks with `width` lanes. Copies of the last row fill the rest."""
    index = np.arange(len(rows) + -len(rows) % (blocks * width)).reshape(-1, blocks, width)
    return np.ascontiguousarray(rows.take(index, 0, mode="clip").mT, np.float64)


def as_rows(blocks: Float[ArrayLike, "blocks ... lanes"], count: int) -> Float[np.ndarray, "members ..."]:
    """Undoes `as_blocks` for one call: returns a row for each of the first `count` members."""
    array = np.asarray(blocks)
    used = array[: -(-count // array.shape[-1])].transpose(0, -1, *range(1, array.ndim - 1))
    return np.ascontiguousarray(used).reshape(-1, *array.shape[1:-1])[:count]


def losses(field: Field, weights: WeightMatrix) -> MemberFloats:
    """Returns each member's loss, including the penalty."""
    return _each_member(_losses, field, weights)


def derivatives(
    field: Field, weights: WeightMatrix
) -> tuple[MemberFloats, WeightMatrix, Float[np.ndarray, "members weights weights"]]:
    """Returns each member's loss, gradient and Hessian, for at most `DENSE_LIMIT` weights.

    On iris 4-3-3 this takes 27 µs for a member where `flow.expand` takes 71, but 0.7 s more to compile.
    """
    size = weights.shape[1]
    packed = _each_member(_derivatives, field, weights).reshape(len(weights), size + 2, size)
    return packed[:, 0, 0], packed[:, 1], packed[:, 2:]


def margins(field: Field, weights: WeightMatrix) -> MemberFloats:
    """Returns each member's distance to its nearest kink, in the units of the field's `rounding`."""
    if not has_kinks(field.landscape.objective):
        return np.full(len(weights), np.inf)
    return _each_member(_margins, field, weights)


def have_dead_units(field: Field, weights: WeightMatrix) -> MemberMask:
    """Returns whether weight decay has shrunk any of each member's ReLUs to nothing."""
    if not has_kinks(field.landscape.objective):
        return np.zeros(len(weights), bool)
    return _each_member(_dead_units, field, weights).astype(bool)


def extremes(field: Field, weights: WeightMatrix) -> Float[np.ndarray, "members 2 units"]:
    """Returns the lowest and the highest pre-activation of each unit, as `Field.extremes` does."""
    return _each_member(_extremes, field, weights)


def outputs(field: Field, weights: WeightMatrix) -> Float[np.ndarray, "members examples outputs"]:
    """Returns each member's outputs on the landscape's examples."""
    landscape, inputs = field.landscape, np.asarray(field.landscape.inputs)
    length = chunk_length(example_values(landscape.objective))
    if len(inputs) <= length:
        return _each_member(_outputs, field, weights)
    found = np.empty((len(weights), len(inputs), landscape.objective.outputs))
    for first in np.minimum(range(0, len(inputs), length), len(inputs) - length) if len(weights) else ():
        chunk = replace(landscape, inputs=inputs[first : first + length], targets=np.zeros(0))
        found[:, first : first + length] = _each_member(_outputs, replace(field, landscape=chunk), weights)
    return found


def _each_member(
    function: Callable[[Field, Array], Array], field: Field, weights: WeightMatrix
) -> np.ndarray:
    if not len(weights):
        return np.zeros(0)
    work = weights.shape[1] * np.shape(field.landscape.inputs)[0] * field.width
    calls = as_blocks(weights, min(max(CALL_WORK // work, 1), MOST_BLOCKS), field.width)
    with arithmetic("float64"):
        return as_rows(np.concatenate([function(field, blocks) for blocks in calls]), len(weights))


def _over_blocks(function: Callable[[Field, Array], Array]) -> Callable[[Field, Array], Array]:
    return program(lambda field, blocks: jax.lax.map(partial(function, field), blocks))


def _packed_expansion(field: Field, block: Array) -> Array:
    loss, gradient, hessian = field.expand(block)
    assert hessian is not None
    return jnp.concatenate([jnp.broadcast_to(loss, gradient.shape)[None], gradient[None], hessian])


_derivatives = _over_blocks(_packed_expansion)
_losses = _over_blocks(Field.loss)
_margins = _over_blocks(Field.margin)
_dead_units = _over_blocks(Field.has_dead_unit)
_extremes = _over_blocks(Field.extremes)
_outputs = _over_blocks(lambda field, block: jax.vmap(field.landscape.outputs, 1, -1)(block))
