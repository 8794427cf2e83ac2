"""The loss, gradient and Hessian of one `Network`, by backpropagation that is written out layer by layer.

On iris 4-4-3 automatic differentiation took twice as long. Every array has the examples on its last axis.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import optimization_barrier as stored  # XLA would otherwise recompute a value for each use
from jaxtyping import Float, Int

UNROLLED_WEIGHTS = 40  # a layer with more goes to a matrix product, since a sum of columns compiles slowly
DIRECT_SUMS = 400  # up to about this many sums over the examples, a matrix product is no faster
VECTOR = 8  # examples in a vector register; a step on 152 examples was 5% faster than on 150

PerUnit = Float[Array, "units examples"]


class Activation(NamedTuple):
    """A hidden layer's activations, and their first two derivatives with respect to the pre-activations."""

    value: PerUnit
    slope: PerUnit
    curvature: PerUnit

    @classmethod
    def of(cls, function: Callable[[Array], Array], z: PerUnit) -> "Activation":
        """Differentiates an elementwise function at `z`."""
        ones = jnp.ones_like(z)
        (value, slope), (_, curvature) = jax.jvp(lambda z: jax.jvp(function, (z,), (ones,)), (z,), (ones,))
        return cls(value, slope, curvature)


def backpropagate(
    layers: Sequence[Array],
    bias: bool,
    x: Float[Array, "inputs examples"],
    activate: Callable[[int, PerUnit, Array], Activation],
    loss_of: Callable[[PerUnit], Array],
    order: int,
) -> tuple[Array, ...]:
    """Returns the loss, and its derivatives with respect to the flat weights up to this `order`.

    Args:
        layers: The weights, with any biases in column 0.
        bias: Whether there are biases.
        x: The examples' inputs.
        activate: Takes a hidden layer's depth, pre-activations and inputs.
        loss_of: Takes the output units' pre-activations, and returns a sum of one term for each example.
        order: 0, 1 or 2.
    """
    examples = x.shape[1]
    x = jnp.pad(x, ((0, 0), (0, -examples % VECTOR)))  # the padding does not reach the loss

    def padded_loss(z: PerUnit) -> Array:
        return loss_of(z[:, :examples])

    inputs, hidden = list[Array](), list[Activation]()
    for depth, layer in enumerate(layers):
        inputs.append(stored(jnp.concatenate([jnp.ones_like(x[:1]), x]) if bias else x))
        z = stored(_times(layer, inputs[-1]))
        if depth < len(layers) - 1:
            hidden.append(Activation(*map(stored, activate(depth, z, inputs[-1]))))
            x = hidden[-1].value
    if not order:
        return (padded_loss(z),)

    (loss, delta), output_curvature = jax.linearize(jax.value_and_grad(padded_loss), z)
    backwards = [layer[:, int(bias) :].T for layer in layers[1:]]
    deltas, errors = [stored(delta)], list[Array]()  # with respect to pre-activations, and to activations
    for matrix, units in zip(backwards[::-1], hidden[::-1], strict=True):
        errors.insert(0, _times(matrix, deltas[0]))
        deltas.insert(0, stored(errors[0] * units.slope))
    gradient = jnp.concatenate([each.ravel() for each in map(_sum_over_examples, deltas, inputs)])
    if order == 1:
        return loss, gradient

    # Each example's second derivatives with respect to the output units' pre-activations.
    axes = jnp.eye(len(z))[..., None] + jnp.zeros_like(z)
    curvature = stored(jax.vmap(output_curvature)(axes)[1])
    return loss, gradient, _hessian(_Blocks(layers), backwards, inputs, hidden, deltas, errors, curvature)


def _hessian(
    blocks: "_Blocks",
    backwards: list[Array],
    inputs: list[Array],
    hidden: list[Activation],
    deltas: list[PerUnit],
    errors: list[PerUnit],
    curvature: Float[Array, "units units examples"],
) -> Array:
    """Backpropagates the output layer's `curvature`, and fills in the blocks of every pair of layers.

    A layer's gradient is Σ δ xᵀ over the examples. The weights of that layer and of earlier ones change its
    δ, and those of earlier ones also its inputs x, only through their units' pre-activations.
    """

    def earlier(derivative: Array, depth: int) -> Array:
        """Turns derivatives with respect to the next layer's pre-activations into those for this layer's."""
        return stored(_times(backwards[depth], derivative) * hidden[depth].slope)

    for late in reversed(range(len(inputs))):
        blocks.add_diagonal(late, curvature, inputs[late])
        mixed = curvature
        for early in reversed(range(late)):
            mixed, slope = earlier(mixed, early), hidden[early].slope
            if early == late - 1:
                identity = jnp.eye(len(slope))[..., None]
                through_x = identity * _sum_over_examples(_outer(deltas[late], slope), inputs[early])[:, None]
                jacobian, own = identity * slope, identity * stored(errors[early] * hidden[early].curvature)
                curvature = stored(earlier(mixed.swapaxes(0, 1), early) + own)
            else:
                jacobian = earlier(jacobian, early)
                through_x = _sum_over_examples(_outer(deltas[late], inputs[early]), jacobian)
                through_x = through_x.transpose(0, 2, 3, 1)
            biases = len(inputs[late]) - through_x.shape[1]
            through_delta = _sum_over_examples(mixed, _outer(inputs[late], inputs[early])).swapaxes(1, 2)
            blocks.add(late, early, through_delta + jnp.pad(through_x, [(0, 0), (biases, 0), (0, 0), (0, 0)]))
    return blocks.matrix()


class _Blocks:
    """Collects the Hessian's distinct entries, and the places of each in the whole matrix."""

    def __init__(self, layers: Sequence[Array]) -> None:
        ends = np.cumsum([layer.size for layer in layers])
        self._spans = [slice(end - layer.size, end) for layer, end in zip(layers, ends, strict=True)]
        self._entries, self._places = list[Array](), np.zeros((ends[-1], ends[-1]), np.int32)

    def add(
        self, late: int, early: int, entries: Array, places: Int[np.ndarray, "..."] | None = None
    ) -> None:
        """Adds the block of two layers' weights. `places` indexes the flat `entries`, if those are fewer."""
        rows, columns = self._spans[late], self._spans[early]
        places = np.arange(entries.size) if places is None else places
        places = places.reshape(rows.stop - rows.start, -1) + sum(map(len, self._entries))
        self._places[rows, columns], self._places[columns, rows] = places, places.T
        self._entries.append(stored(entries.ravel()))

    def add_diagonal(self, depth: int, curvature: Array, x: Array) -> None:
        """Adds a layer's own block, which is symmetric both in its units and in its inputs."""
        (units, unit_pairs), (inputs, input_pairs) = _pairs(len(curvature)), _pairs(len(x))
        sums = _sum_over_examples(stored(curvature[units]), stored(x[inputs[0]] * x[inputs[1]]))
        self.add(depth, depth, sums, unit_pairs[:, None, :, None] * sums.shape[1] + input_pairs[:, None])

    def matrix(self) -> Array:
        """Returns the whole Hessian."""
        return stored(jnp.concatenate(self._entries)).at[self._places].get(mode="promise_in_bounds")


def _pairs(count: int) -> tuple[tuple[np.ndarray, ...], Int[np.ndarray, "count count"]]:
    """Returns the indices i ≤ j of all pairs, and the place of the pair (i, j) or (j, i) among them."""
    pairs, places = np.triu_indices(count), np.zeros((count, count), int)
    places[pairs] = places[pairs[::-1]] = np.arange(len(pairs[0]))
    return pairs, places


def _outer(a: Array, b: Array) -> Array:
    return stored(a[:, None] * b)


def _times(matrix: Array, x: Float[Array, "*rows columns examples"]) -> Array:
    if matrix.size > UNROLLED_WEIGHTS:
        return matrix @ x
    return jnp.asarray(sum(matrix[:, i, None] * x[..., i, None, :] for i in range(matrix.shape[1])))


def _sum_over_examples(a: Array, b: Array) -> Array:
    """Sums the outer product over the last axis. With `einsum`, XLA spent most of its time transposing."""
    rows, columns = a.reshape(-1, a.shape[-1]), b.reshape(-1, b.shape[-1])
    sums = rows @ columns.T if len(rows) * len(columns) > DIRECT_SUMS else (rows[:, None] * columns).sum(2)
    return stored(sums).reshape(a.shape[:-1] + b.shape[:-1])
