"""A landscape's loss and derivatives on a block of members. Blocks are (P, width): members last."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from basinlab.analysis.census.program import program
from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.losses import example_loss
from basinlab.engine.models import ACTIVATIONS, Network

DENSE_LIMIT = 400  # weights; above it the Hessian is never formed
BAND_REACH = 30  # widths from a kink at which softplus's slope is within 1e-13 of ReLU's
SMALL_LIMIT = 24  # weights; up to here, arithmetic runs along the member axis, with no library call a member


def block_width(size: int, examples: int, kinks: bool) -> int:
    """Members in a block. Rounding can depend on it, so it depends on the landscape's sizes alone."""
    if size > DENSE_LIMIT:
        return 1
    # Members on kinks differ widely in the steps they need, and a wide block would idle on the slowest.
    fitting = 2 ** (15 if kinks else 17) // (size * max(size, examples))
    return min(128, 1 << max(fitting, 1).bit_length() - 1)


def in_float64(landscape: Landscape) -> Landscape:
    """The same landscape in NumPy arrays of one type, so that no value asks for another compilation."""
    return jax.tree.map(lambda values: np.asarray(values, np.float64), landscape)


def has_kinks(objective: Objective) -> bool:
    model = objective.model
    return isinstance(model, Network) and model.activation == "relu" and bool(model.hidden)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Field:
    """A landscape with each ReLU's corner rounded, over a band of width `rounding`.

    As the band narrows, the flow tends to Filippov's solution, which slides along kinks.
    """

    landscape: Landscape
    rounding: ArrayLike = 0.0
    ties: ArrayLike | None = None  # (P,) labels: the loss sees only the mean of the weights that share one

    @property
    def width(self) -> int:
        objective = self.landscape.objective
        return block_width(objective.size, np.shape(self.landscape.inputs)[0], has_kinks(objective))

    def loss(self, block: Array) -> Array:
        if not isinstance(self.landscape.objective.model, Network):
            return jax.vmap(self.landscape.loss, 1)(block)
        if self.ties is not None:
            same = jnp.asarray(self.ties)
            totals = jnp.zeros_like(block).at[same].add(block)
            block = totals[same] / jnp.bincount(same, length=len(block))[same, None]
        return _over_members(self._loss, block) + 0.5 * self.landscape.l2 * (block**2).sum(0)

    def gradient(self, block: Array) -> Array:
        return jax.grad(lambda block: self.loss(block).sum())(block)

    def hessian(self, block: Array) -> Array:
        """(P, P, width)."""
        objective, axes = self.landscape.objective, jnp.eye(len(block))[..., None]

        def by_weights() -> Array:
            _, product = jax.linearize(self.gradient, block)
            return jax.vmap(lambda axis: product(jnp.broadcast_to(axis, block.shape)))(axes)

        def by_units() -> Array:
            return jax.vmap(self._layered_hessian, 1, 2)(block) + self.landscape.l2 * axes

        if not isinstance(objective.model, Network) or len(block) <= SMALL_LIMIT or self.ties is not None:
            return by_weights()
        if has_kinks(objective):  # with no penalty the band ties the examples together
            return jax.lax.cond(jnp.asarray(self.landscape.l2) > 0, by_units, by_weights)
        return by_units()

    def margin(self, block: Array) -> Array:
        """Each member's distance to its nearest kink, in the measure of `rounding`."""
        return _over_members(lambda weights: self._forward(weights)[2], block)

    def _layered_hessian(self, weights: Array) -> Array:
        """One member's Hessian of the data loss, from a derivative for each unit and not for each weight.

        A layer's gradient is Σ δ xᵀ over the examples. The weights of that layer and of earlier ones reach it
        only through their units' net inputs, and symmetry gives the remaining blocks.
        """
        objective, examples = self.landscape.objective, jnp.shape(self.landscape.inputs)[0]
        zeros = [jnp.zeros((len(layer), examples)) for layer in objective.template]

        def loss(nudges: list[Array]) -> tuple[Array, list[Array]]:
            nets, inputs, _ = self._forward(weights, nudges)
            return self._data_loss(nets), inputs

        (delta, x), derivative = jax.linearize(jax.grad(loss, has_aux=True), zeros)
        bias = objective.template[0].shape[1] - objective.inputs
        x = [jnp.pad(inputs, ((bias, 0), (0, 0)), constant_values=1) for inputs in x]
        parts = {}
        for early, zero in enumerate(zeros):
            nudges = [*zeros[:early], jnp.eye(len(zero))[..., None] + zero, *zeros[early + 1 :]]
            axes = [0 if depth == early else None for depth in range(len(zeros))]
            ddelta, dx = jax.vmap(derivative, (axes,))(nudges)
            for late in range(early, len(zeros)):
                part = _sum_over_examples(ddelta[late], x[late][:, None] * x[early]).transpose(1, 2, 0, 3)
                if early < late:
                    through_x = _sum_over_examples(dx[late], delta[late][:, None] * x[early])
                    part = part.at[:, bias:].add(through_x.transpose(2, 1, 0, 3))
                parts[late, early] = part.reshape(objective.template[late].size, -1)
                parts[early, late] = parts[late, early].T
        return jnp.block([[parts[row, column] for column in range(len(x))] for row in range(len(x))])

    def _loss(self, weights: Array) -> Array:
        return self._data_loss(self._forward(weights)[0])

    def _data_loss(self, nets: Array) -> Array:
        objective, targets = self.landscape.objective, jnp.asarray(self.landscape.targets).T
        targets = jnp.broadcast_to(targets.reshape(targets.shape + (1,) * (nets.ndim - 2)), nets.shape)
        loss: Callable[..., Array] = partial(example_loss, objective.loss, objective.output)
        if callable(objective.loss):  # a user's loss takes one example
            for _ in range(nets.ndim - 1):
                loss = jax.vmap(loss, 1)
        return loss(nets, targets).mean(0)

    def _forward(self, weights: Array, nudges: list[Array] | None = None) -> tuple[Array, list[Array], Array]:
        """A built-in network's last net inputs (K, D, ...), each layer's inputs, and the margin."""
        objective, model = self.landscape.objective, self.landscape.objective.model
        assert isinstance(model, Network)
        members, x = weights.shape[1:], jnp.asarray(self.landscape.inputs).T
        x = jnp.broadcast_to(x.reshape(x.shape + (1,) * len(members)), x.shape + members)
        inputs, margin, start = [], jnp.full(members, jnp.inf), 0
        for depth, (rows, columns) in enumerate(layer.shape for layer in objective.template):
            layer = weights[start : start + rows * columns].reshape(rows, columns, *members)
            start += rows * columns
            inputs.append(x)
            bias, matrix = (layer[:, :1], layer[:, 1:]) if model.bias else (jnp.zeros(()), layer)
            net = bias + (sum(matrix[:, i, None] * x[i] for i in range(len(x))) if members else matrix @ x)
            net = net + nudges[depth] if nudges else net
            if depth == len(model.hidden):
                break
            if model.activation == "relu":
                # With no penalty the band follows the unit's size, or rescaling would cease to be a symmetry.
                size = jnp.sqrt((net**2).mean(1, keepdims=True) + 1e-30)
                size = jnp.where(jnp.asarray(self.landscape.l2) > 0, 1.0, size)
                movable = (x != 0).any(0) | model.bias
                margin = jnp.minimum(margin, jnp.where(movable, abs(net) / size, jnp.inf).min((0, 1)))
                x = jnp.where(movable, _rounded_relu(net, size * self.rounding), 0.0)
            else:
                x = ACTIVATIONS[model.activation](net)
        return net, inputs, margin


def _sum_over_examples(a: Array, b: Array) -> Array:
    """Σ over the last axis of the outer product. With `einsum`, XLA spent most of its time transposing."""
    product = a.reshape(-1, a.shape[-1]) @ b.reshape(-1, b.shape[-1]).T
    return product.reshape(a.shape[:-1] + b.shape[:-1])


def _over_members(function: Callable[[Array], Array], block: Array) -> Array:
    return function(block) if len(block) <= SMALL_LIMIT else jax.vmap(function)(block.T)


def _rounded_relu(net: Array, band: Array) -> Array:
    """Softplus. A rounding that ends at a finite distance left 18% of ReLU XOR chattering on its edge."""
    width = jnp.where(band > 0, band, 1.0)
    return jnp.where(band > 0, width * jax.nn.softplus(net / width), jax.nn.relu(net))


@program
def expand(field: Field, block: Array) -> tuple[Array, Array, Array | None]:
    """The loss, the gradient and, unless it is too large, the Hessian."""
    hessian = field.hessian(block) if len(block) <= DENSE_LIMIT else None
    return field.loss(block), field.gradient(block), hessian


@program
def hessian_product(field: Field, block: Array, vectors: Array) -> Array:
    return jax.jvp(field.gradient, (block,), (vectors,))[1]


def blocks(field: Field, weights: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Rows of `weights` as blocks, the last one padded, each with the rows that it holds."""
    width = field.width
    for start in range(0, len(weights), width):
        rows = slice(start, min(start + width, len(weights)))
        yield (
            rows,
            np.ascontiguousarray(weights[np.minimum(np.arange(start, start + width), rows.stop - 1)].T),
        )


def each_member(function: Callable[[Field, Array], Array], field: Field, weights: np.ndarray) -> np.ndarray:
    """A function of a block (its member axis last) for every row of `weights` (their member axis first)."""
    on_device = jax.device_put(field)
    parts = [
        np.moveaxis(np.asarray(function(on_device, jax.device_put(block))), -1, 0)[: rows.stop - rows.start]
        for rows, block in blocks(field, weights)
    ]
    return np.concatenate(parts) if parts else np.zeros(0)


def losses(field: Field, weights: np.ndarray) -> np.ndarray:
    return each_member(_block_losses, field, weights)


def margins(field: Field, weights: np.ndarray) -> np.ndarray:
    if not has_kinks(field.landscape.objective):
        return np.full(len(weights), np.inf)
    return each_member(_block_margins, field, weights)


def outputs(field: Field, weights: np.ndarray) -> np.ndarray:
    """(members, D, K)."""
    return each_member(_block_outputs, field, weights)


_block_losses = program(Field.loss)
_block_margins = program(Field.margin)
_block_outputs = program(lambda field, block: jax.vmap(field.landscape.outputs, 1, -1)(block))
