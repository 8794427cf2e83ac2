"""The gradient and the curvature of the training loss at one member's weights, in bounded memory.

The Hessian is never formed, and the examples are taken a chunk at a time. JAX can trace every function here.
They all leave out the entries of the flat weights that are not trained, such as running statistics.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, PRNGKeyArray

from basinlab.engine.lanczos import MatrixTimes, top_eigenvalue
from basinlab.engine.landscape import Landscape
from basinlab.engine.layout import RUN
from basinlab.engine.shapes import FlatWeights, Scalar

CHUNK_VALUES = 2**21  # the activations, or the per-example gradients, of one chunk
KEPT_VALUES = 2**23  # up to this many activations are kept from one Hessian product to the next
EXACT_TRACE = 256  # up to this many weights, the trace is summed from the Hessian's diagonal
TRACE_CHUNK = 32  # examples that share a random vector in the estimate of the trace
TRACE_ERROR, FEWEST_PASSES, MOST_VECTORS = 0.005, 16, 16384  # when that estimate stops


@dataclass(frozen=True)
class Chunks:
    """The training set as `count` chunks of `length` examples. The last one overlaps the one before."""

    landscape: Landscape
    count: int
    length: int

    @classmethod
    def of(cls, landscape: Landscape, most: int) -> "Chunks":
        """Splits a landscape's examples evenly into chunks of at most `most`."""
        examples = np.shape(landscape.inputs)[0]
        count = -(-examples // max(most, 1))
        return cls(landscape, count, -(-examples // count))

    def take(self, chunk: Array) -> tuple[Array, Array, Bool[Array, " examples"]]:
        """Returns a chunk's inputs and targets, and marks the examples that no earlier chunk has."""
        arrays = self.landscape.inputs, self.landscape.targets
        first = jnp.minimum(chunk * self.length, np.shape(arrays[0])[0] - self.length)
        inputs, targets = (lax.dynamic_slice_in_dim(jnp.asarray(a), first, self.length) for a in arrays)
        return inputs, targets, first + jnp.arange(self.length) >= chunk * self.length

    def loss(self, chunk: Array, flat: FlatWeights) -> Scalar:
        """Returns a chunk's term of the mean loss, without the penalty."""
        inputs, targets, new = self.take(chunk)

        def losses(inputs: Array, targets: Array) -> Array:
            return replace(self.landscape, inputs=inputs, targets=targets).example_losses(flat)

        # The extra axis keeps the products from Eigen, whose rounding depends on the number of threads.
        each = jax.vmap(losses)(inputs[None], targets[None])[0]
        return jnp.where(new, each, 0).sum().astype(flat.dtype) / np.shape(self.landscape.inputs)[0]


def only_trained(landscape: Landscape, vector: FlatWeights) -> FlatWeights:
    """Returns `vector` with zeros at the entries of the flat weights that no optimizer changes."""
    trainable = landscape.objective.trainable
    return vector if trainable is None else jnp.where(trainable, vector, 0)


def _activations(landscape: Landscape, flat: FlatWeights) -> int:
    """Returns the number of values that the backward pass keeps for each example."""

    def kept(count: int) -> int:
        arrays = landscape.inputs, landscape.targets
        inputs, targets = (jnp.zeros((count, np.shape(array)[1]), flat.dtype) for array in arrays)
        loss = replace(landscape, inputs=inputs, targets=targets).data_loss
        return sum(leaf.size for leaf in jax.tree.leaves(jax.eval_shape(lambda w: jax.vjp(loss, w)[1], flat)))

    return max(kept(3) - kept(2), 1)


def _total(term: Callable[[Array], Array], count: int) -> Array:
    """Returns term(0) + … + term(count − 1), computing one at a time."""
    if count == 1:
        return term(jnp.int32(0))
    zero = jnp.zeros_like(jax.eval_shape(term, jnp.int32(0)))
    return lax.scan(lambda total, i: (total + term(i), None), zero, jnp.arange(count, dtype=jnp.int32))[0]


def _random_key(flat: FlatWeights) -> PRNGKeyArray:
    """Returns a key that the weights alone decide.

    Equal weights then always give equal metrics, and the errors of different members are independent, so
    that the interval of a mean over members includes them.
    """
    bits = lax.bitcast_convert_type(lax.stop_gradient(flat), jnp.uint32).ravel()
    odd = 2 * jnp.arange(len(bits), dtype=jnp.uint32) + 1
    return jax.random.fold_in(jax.random.key(0), (bits * odd).sum(dtype=jnp.uint32))


def _data_gradient(landscape: Landscape, flat: FlatWeights) -> FlatWeights:
    chunks = Chunks.of(landscape, min(RUN, CHUNK_VALUES // _activations(landscape, flat)))
    return _total(lambda chunk: jax.grad(partial(chunks.loss, chunk))(flat), chunks.count)


def gradient(landscape: Landscape, flat: FlatWeights) -> FlatWeights:
    """Returns the gradient of the loss on the whole training set, with the penalty."""
    return only_trained(landscape, _data_gradient(landscape, flat) + landscape.l2 * flat)


def hessian_product(landscape: Landscape, flat: FlatWeights) -> MatrixTimes:
    """Returns the function that multiplies a vector by the Hessian of the training loss, with the penalty.

    Where the activations are few enough they are computed once, and serve every product.
    """
    of_weights = partial(gradient, landscape)
    if np.shape(landscape.inputs)[0] * _activations(landscape, flat) <= KEPT_VALUES:
        product = jax.linearize(of_weights, flat)[1]
        return lambda vector: product(only_trained(landscape, vector))
    return lambda vector: jax.jvp(of_weights, (flat,), (only_trained(landscape, vector),))[1]


def sharpness(landscape: Landscape, flat: FlatWeights, preconditioner: FlatWeights | None = None) -> Scalar:
    """Computes the top eigenvalue of the Hessian H of the training loss, to within 1%.

    It is the highest eigenvalue, and not the one that is largest in size. Automatic differentiation gives a
    ReLU no curvature at its kink, so for such a network this is the curvature within one linear region.

    Args:
        landscape: The loss, which includes the penalty.
        flat: One member's flat weights.
        preconditioner: The positive diagonal of a matrix D. The eigenvalue is then that of D⁻¹H.

    Returns:
        The eigenvalue, from `top_eigenvalue`.

    Example:
        >>> from basinlab.landscapes import Formula, closed_form
        >>> saddle = closed_form(Formula(lambda w: w[0] ** 2 - 5 * w[1] ** 2, size=2))
        >>> round(float(sharpness(saddle, jnp.zeros(2))), 4)
        2.0
    """
    product = hessian_product(landscape, flat)
    # D^-½ H D^-½ has the same eigenvalues as D⁻¹H, and is symmetric.
    scale = 1.0 if preconditioner is None else only_trained(landscape, lax.rsqrt(preconditioner))
    start = only_trained(landscape, jax.random.normal(_random_key(flat), flat.shape, flat.dtype))
    return top_eigenvalue(lambda vector: scale * product(scale * vector), start)


def _random_signs(key: PRNGKeyArray, like: FlatWeights) -> FlatWeights:
    """Returns independent signs. Each random word gives 32 of them."""
    words = jax.random.bits(key, (-(-len(like) // 32),), jnp.uint32)
    bits = (words[None] >> jnp.arange(32, dtype=jnp.uint32)[:, None]) & 1
    return 2 * bits.ravel()[: len(like)].astype(like.dtype) - 1


def hessian_trace(landscape: Landscape, flat: FlatWeights) -> Scalar:
    """Computes the trace of the Hessian H of the training loss, with the penalty.

    It is exact up to `EXACT_TRACE` weights. Above that it is Hutchinson's estimate, the mean of vᵀHv over
    vectors v of random signs. Each chunk of examples gets a vector of its own, so that one pass over the data
    averages many. Passes go on until the standard error is 0.5% of the estimate, or `MOST_VECTORS` have been
    used. Where large positive and negative eigenvalues cancel, the error can therefore be larger.
    """
    size = len(flat)
    if size <= EXACT_TRACE:
        product = hessian_product(landscape, flat)
        return _total(lambda i: product((jnp.arange(size) == i).astype(flat.dtype))[i], size)
    chunks = Chunks.of(landscape, min(TRACE_CHUNK, CHUNK_VALUES // _activations(landscape, flat)))
    key, most_passes = _random_key(flat), max(MOST_VECTORS // chunks.count, 4 * FEWEST_PASSES)

    def along_random_signs(key: PRNGKeyArray, chunk: Array) -> Array:
        loss = partial(chunks.loss, chunk)
        signs = only_trained(landscape, _random_signs(jax.random.fold_in(key, chunk), flat))
        return jax.jvp(lambda at: jax.jvp(loss, (at,), (signs,))[1], (flat,), (signs,))[1]

    def add_pass(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        passes, mean, squares = carry[0] + 1, *carry[1:]
        value = _total(partial(along_random_signs, jax.random.fold_in(key, passes)), chunks.count)
        new_mean = mean + (value - mean) / passes
        return passes, new_mean, squares + (value - mean) * (value - new_mean)  # Welford's update

    def imprecise(carry: tuple[Array, Array, Array]) -> Array:
        passes, mean, squares = carry
        uncertain = squares > jnp.square(TRACE_ERROR * mean) * passes * (passes - 1)
        return (passes < FEWEST_PASSES) | (uncertain & (passes < most_passes))

    zero = jnp.zeros((), flat.dtype)
    estimate = lax.while_loop(imprecise, add_pass, (jnp.int32(0), zero, zero))[1]
    return estimate + landscape.l2 * only_trained(landscape, jnp.ones_like(flat)).sum()


def gradient_noise(landscape: Landscape, flat: FlatWeights) -> Scalar:
    """Computes the variance of the examples' gradients gᵢ: the mean of ‖gᵢ − g‖², where g is their mean.

    That is the trace of their covariance. A batch of B examples drawn with replacement has 1/B of it. The
    penalty is the same for every example, and so plays no part.
    """
    count, mean = np.shape(landscape.inputs)[0], _data_gradient(landscape, flat)

    def squared_deviation(x: Array, target: Array, new: Array) -> Array:
        own = jax.grad(replace(landscape, inputs=x[None], targets=target[None]).data_loss)(flat)
        return jnp.where(new, jnp.square(only_trained(landscape, own - mean)).sum(), 0)

    chunks = Chunks.of(landscape, min(RUN, CHUNK_VALUES // 8 // (len(flat) + _activations(landscape, flat))))
    return _total(lambda chunk: jax.vmap(squared_deviation)(*chunks.take(chunk)).sum(), chunks.count) / count
