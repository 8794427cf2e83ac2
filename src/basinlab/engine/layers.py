"""Several ways to compute a dense layer's pre-activations, each of which XLA compiles well in some layout.

They differ only in their rounding. A layer is a matrix with a row for each unit. If `bias` is true, its first
column holds the biases. In lanes, the layer and its input have a last axis of members.
"""

from collections.abc import Callable
from functools import reduce
from itertools import pairwise

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from basinlab.engine.shapes import PerMember

Layer = Float[Array, "fan_out bias+fan_in *members"]
LayerInput = Float[Array, "fan_in *members"]
LayerOutput = Float[Array, "fan_out *members"]
LayerFn = Callable[[Layer, Array, bool], Array]  # (layer, x, bias) -> pre-activations
Product = Callable[[Array, Array], Array]  # `times` or `columns_product`

SHORT_SUM = 8  # the most terms that LLVM unrolls; it does not vectorize the lanes around a longer sum


def _prepend_one(x: Array, bias: bool, axis: int = 0) -> Array:
    """Makes the bias a weight on a constant input, so that one product gives the whole layer's gradient."""
    if not bias:
        return x
    return jnp.concatenate([jnp.ones((*x.shape[:axis], 1, *x.shape[axis + 1 :]), x.dtype), x], axis)


def plain(layer: Layer, x: LayerInput, bias: bool) -> LayerOutput:
    """Computes a layer as one product, with the bias as a weight on a constant input."""
    return layer @ _prepend_one(x, bias) if layer.ndim == 2 else as_sum(layer, x, bias)


def as_sum(layer: Layer, x: LayerInput, bias: bool) -> LayerOutput:
    """Computes a layer as a sum of elementwise products, with no matrix product."""
    return (layer * _prepend_one(x, bias)[None]).sum(1)


def with_separate_bias(layer: Layer, x: LayerInput, bias: bool) -> LayerOutput:
    """Computes a layer with the bias added separately.

    This is 1.3 to 4 times as fast as `plain` where no gradient follows, and twice as fast on a large batch.
    """
    if layer.ndim == 3 and len(x) > 2 * SHORT_SUM:  # unrolled, such a sum took up to 12 times as long
        return in_short_sums(layer, x, bias)
    preactivations, layer = (layer[:, 0], layer[:, 1:]) if bias else (jnp.zeros_like(layer[:, 0]), layer)
    if layer.ndim == 2:
        return preactivations + jnp.inner(x, layer)
    for column in range(len(x)):
        preactivations += layer[:, column] * x[column][None]
    return preactivations


def _in_pieces(layer: Array, x: Array, axis: int) -> Array:
    pieces = -(-len(x) // SHORT_SUM) if len(x) > SHORT_SUM + 1 else 1
    sums = [
        (jax.lax.slice_in_dim(layer, low, high, axis=axis) * jnp.expand_dims(x[low:high], 1 - axis)).sum(axis)
        for low, high in pairwise(len(x) * piece // pieces for piece in range(pieces + 1))
    ]
    return reduce(jnp.add, sums)


def sum_in_lanes(layer: Layer) -> PerMember:
    """Sums each member's layer in short pieces. XLA would merge two plain sums into one long one."""
    for axis in (1, 0):
        count = layer.shape[axis]
        pieces = jnp.array_split(layer, min(count, max(2, -(-count // SHORT_SUM))), axis)
        layer = reduce(jnp.add, (piece.sum(axis) for piece in pieces))
    return layer


@jax.custom_vjp
def _lanes_product(layer: Array, x: Array) -> Array:
    return _in_pieces(layer, x, 1)


_lanes_product.defvjp(
    lambda layer, x: (_in_pieces(layer, x, 1), (layer, x)),
    lambda residuals, g: (g[:, None] * residuals[1][None], _in_pieces(residuals[0], g, 0)),
)


def in_short_sums(layer: Layer, x: LayerInput, bias: bool) -> LayerOutput:
    """Computes a layer in lanes, so that no sum in either pass has more terms than LLVM unrolls."""
    return _lanes_product(layer, _prepend_one(x, bias))


def times(left: Array, right: Array) -> Array:
    """Returns the matrix product, with the same bits on any number of threads."""
    # XLA hands a stack of matrix-vector products to Eigen, whose rounding depends on the number of threads.
    thin = 1 in (*left.shape, *right.shape)
    return (left[:, :, None] * right[None]).sum(1) if thin else left @ right


def times_transposed(left: Array, right: Array) -> Array:
    """Like `times(left, right.T)`, without a transposed copy."""
    thin = 1 in (*left.shape, *right.shape)
    if thin:
        return (left[:, None] * right[None]).sum(2)
    # YNNPACK copies its right operand, and vectorizes over that one's rows. This saves up to 30%.
    if len(left) < len(right) and len(left) % 8 == 0:
        return jax.lax.optimization_barrier(jnp.inner(right, left)).T
    return jnp.inner(left, right)


@jax.custom_vjp
def columns_product(layer: Array, x: Array) -> Array:
    """Like `times`, with a faster backward pass. It cannot be differentiated in forward mode."""
    return times(layer, x)


# JAX's own backward pass would transpose every activation, which took up to two thirds of the time.
columns_product.defvjp(
    lambda layer, x: (times(layer, x), (layer, x)),
    lambda residuals, g: (times_transposed(g, residuals[1]), times(residuals[0].T, g)),
)


def over_columns(layer: Layer, x: Float[Array, "fan_in batch"], bias: bool) -> Float[Array, "fan_out batch"]:
    """Computes one member's layer for a batch that has an example in each column."""
    return columns_product(layer, _prepend_one(x, bias))


def over_rows(layer: Layer, x: Float[Array, "batch fan_in"], bias: bool) -> Float[Array, "fan_out batch"]:
    """Like `over_columns`, but `x` has an example in each row. Members that share `x` share a product."""
    return jnp.inner(layer, _prepend_one(x, bias, 1))
