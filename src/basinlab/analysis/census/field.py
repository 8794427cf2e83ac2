"""A landscape's loss, gradient and Hessian for a block of members, with ReLU's corner rounded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from basinlab.analysis.census.backprop import Activation, backpropagate
from basinlab.analysis.census.chunks import chunk_length, example_mean, example_values, over_chunks
from basinlab.analysis.census.rounding import relative_derivatives, rounded_corner, softplus
from basinlab.analysis.census.shapes import HessianBlock, LaneFloats, WeightBlock
from basinlab.analysis.serial import one_thread
from basinlab.engine.block import with_gradient
from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.losses import example_loss
from basinlab.engine.models import ACTIVATIONS, Network
from basinlab.engine.shapes import FlatWeights

DENSE_LIMIT = 400  # with more weights than this, the Hessian is never formed
BAND_REACH = 30  # this many rounding widths from a kink, softplus's slope is within 1e-13 of ReLU's
# Weight decay shrinks a useless ReLU for ever. Below this root mean square pre-activation it counts as dead
# and gives 0, since a long step would otherwise turn it to a direction in which it grows again.
DEAD_SIZE = 1e-8
# Members share a block, one to a vector lane, up to these sizes. At 33 weights, and at 19 weights on 150
# examples, a member alone took a step as fast, and its program compiled in under half the time.
LANE_WEIGHTS = 24
LANE_WORK = 30_000  # weights² × examples
LANES = 32  # on XOR, 128 lanes took a step 1.3 times as fast, but a small cell pays for every idle lane
UNIT_VALUES = 8  # for each weight and example, while `backpropagate` forms the Hessian


class Expansion(NamedTuple):
    """The terms of the loss's Taylor expansion. Above `DENSE_LIMIT` weights the Hessian is None."""

    loss: LaneFloats
    gradient: WeightBlock
    hessian: HessianBlock | None


class _ForwardPass(NamedTuple):
    """What a `Network` computes, layer by layer. For a single member the arrays have no axis of lanes."""

    pre_activations: list[Float[Array, "units examples *lanes"]]
    margin: Float[Array, "*lanes"]


def block_width(size: int, examples: int) -> int:
    """Returns the number of members in a block, for `size` weights and this many training examples.

    Rounding errors can depend on the width, so it must not depend on the number of members.
    """
    return LANES if size <= LANE_WEIGHTS and size**2 * examples <= LANE_WORK else 1


def has_kinks(objective: Objective) -> bool:
    """Returns whether the model is a `Network` with hidden ReLUs, whose loss has corners."""
    model = objective.model
    return isinstance(model, Network) and model.activation == "relu" and bool(model.hidden)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Field:
    """A landscape as the gradient flow sees it: a vector field, made smooth by rounding each ReLU's corner.

    As the rounded band narrows, the flow tends to Filippov's solution, which slides along kinks.

    Attributes:
        landscape: The loss and its data.
        rounding: The width of the band over which a corner is rounded, as a fraction of the unit's root mean
            square pre-activation. 0 is exact. With a fixed width, a rescaled unit would compute another
            function, and the flow would revive dead units and drift along flat valleys.
        ties: A label for each weight, or None. The loss sees only the mean of the weights that share a label.
        root: A matrix R for which ‖Rw‖ is the root mean square pre-activation of a first-layer unit with the
            weights w. It is None unless the Hessian of the rounded network can be found from it.
        shares: If the landscape is a chunk of the examples, their shares of the mean over all of them.
    """

    landscape: Landscape
    rounding: ArrayLike
    ties: ArrayLike | None = None
    root: ArrayLike | None = None
    shares: Array | None = None

    @classmethod
    def of(cls, landscape: Landscape, rounding: ArrayLike = 0.0) -> Self:
        """Returns a landscape's field. It holds float64 arrays only, so no value forces a new compilation."""
        made = jax.tree.map(lambda values: np.asarray(values, np.float64), cls(landscape, rounding))
        objective, model = landscape.objective, landscape.objective.model
        if not (has_kinks(objective) and len(objective.template) == 2 and objective.size <= DENSE_LIMIT):
            return made
        assert isinstance(model, Network)
        inputs = np.pad(made.landscape.inputs, ((0, 0), (int(model.bias), 0)), constant_values=1)
        with one_thread():
            return replace(made, root=np.linalg.qr(inputs, "r") / len(inputs) ** 0.5)

    @property
    def width(self) -> int:
        """The number of members in a block."""
        return block_width(self.landscape.objective.size, np.shape(self.landscape.inputs)[0])

    @property
    def is_alone(self) -> bool:
        """Whether a block holds a single member, and its Hessian is formed."""
        return self.width == 1 and self.landscape.objective.size <= DENSE_LIMIT

    @property
    def is_mlp(self) -> bool:
        """Whether the model is a `Network`, whose layers and symmetries are known."""
        return isinstance(self.landscape.objective.model, Network)

    def loss(self, block: WeightBlock) -> LaneFloats:
        """Returns each member's loss, including the penalty."""
        if self._has_derivatives_by_units:
            return self._by_units(block, 0)[0]
        if not self.is_mlp:
            return jax.vmap(self._any_models_loss, 1)(block)
        if self.ties is not None:
            labels = jnp.asarray(self.ties)
            totals = jnp.zeros_like(block).at[labels].add(block)
            block = totals[labels] / jnp.bincount(labels, length=len(block))[labels, None]
        return self._over_passes(
            lambda chunk, done: chunk._data_loss(done.pre_activations[-1]), block
        ) + self._penalty(block)

    def gradient(self, block: WeightBlock) -> WeightBlock:
        """Returns the gradient of each member's loss."""
        return (
            self._by_units(block, 1)[1]
            if self._has_derivatives_by_units
            else self._gradient_and_loss(block)[0]
        )

    def expand(self, block: WeightBlock) -> Expansion:
        """Returns each member's loss, gradient and Hessian."""
        if len(block) > DENSE_LIMIT:
            gradient, loss = self._gradient_and_loss(block)
            return Expansion(loss, gradient, None)
        if self._has_derivatives_by_units:
            return Expansion(*self._by_units(block, 2))

        def along(axis: Array) -> tuple[WeightBlock, WeightBlock, LaneFloats]:
            # `jax.linearize` would keep the activations of every chunk of the examples.
            return jax.jvp(self._gradient_and_loss, (block,), (jnp.broadcast_to(axis, block.shape),), True)

        gradient, hessian, loss = jax.vmap(along, out_axes=(None, 0, None))(jnp.eye(len(block))[..., None])
        return Expansion(loss, gradient, hessian)

    def hessian_times(self, block: WeightBlock) -> Callable[[WeightBlock], WeightBlock]:
        """Returns the function that multiplies by the Hessian. It keeps the activations if they are few."""
        if np.shape(self.landscape.inputs)[0] <= self._chunk_length:
            return jax.linearize(self.gradient, block)[1]
        return lambda vector: jax.jvp(self.gradient, (block,), (vector,))[1]

    def margin(self, block: WeightBlock) -> LaneFloats:
        """Returns each member's distance to its nearest kink, in the units of `rounding`."""
        return self._over_passes(lambda chunk, done: done.margin, block, jnp.minimum, np.inf)

    def has_dead_unit(self, block: WeightBlock) -> Bool[Array, " lanes"]:
        """Returns whether weight decay has shrunk any of a member's ReLUs to nothing."""
        return _over_lanes(lambda w: self._is_dead(jnp.concatenate(self._unit_sizes(w))).any((0, 1)), block)

    def error_scale(self, scale: Float[Array, "weights 1"], block: WeightBlock) -> Array:
        """Returns each weight's `scale`, lowered for the weights of a ReLU that weight decay has made small.

        Whether such a unit dies or grows again depends on its direction, which a step has to keep.
        """
        objective, model = self.landscape.objective, self.landscape.objective.model
        if not (isinstance(model, Network) and has_kinks(objective)):
            return scale

        def of_weights(weights: Array) -> Array:
            shares = [
                jnp.where(self._is_dead(size) | (self.landscape.l2 == 0), 1, jnp.minimum(size, 1))[:, 0]
                for size in self._unit_sizes(weights)
            ]
            first, last = (jnp.ones((n, *weights.shape[1:])) for n in (objective.inputs, objective.outputs))
            layers = [
                jnp.minimum(units[:, None], jnp.concatenate([first[: int(model.bias)], inputs]))
                for inputs, units in pairwise([first, *shares, last])
            ]
            return jnp.concatenate([layer.reshape(-1, *weights.shape[1:]) for layer in layers])

        return scale * _over_lanes(of_weights, block)

    def extremes(self, block: WeightBlock) -> Float[Array, "2 units lanes"]:
        """Returns the lowest and the highest pre-activation of each of a `Network`'s units.

        Those of a softmax are taken relative to the highest of each example.
        """

        def lowest(chunk: Field, forward_pass: _ForwardPass) -> Array:
            *hidden, last = forward_pass.pre_activations
            z = jnp.concatenate(
                [*hidden, last - last.max(0) * (self.landscape.objective.output == "softmax")]
            )
            return jnp.stack([z.min(1), -z.max(1)])

        return self._over_passes(lowest, block, jnp.minimum, np.inf) * jnp.array([1, -1])[:, None, None]

    @property
    def _has_derivatives_by_units(self) -> bool:
        """In a deep network the rounding couples the examples, which that method cannot allow for."""
        uncoupled = not has_kinks(self.landscape.objective) or self.root is not None
        return self.is_mlp and self.is_alone and self.ties is None and uncoupled

    @property
    def _chunk_length(self) -> int:
        objective, values = self.landscape.objective, example_values(self.landscape.objective)
        if objective.size <= DENSE_LIMIT:
            values = objective.size * (UNIT_VALUES if self._has_derivatives_by_units else values)
        return chunk_length(values)

    def _over_chunks(self, function: Callable[["Field"], Any], *combining: Any) -> Any:
        """Adds up, or otherwise combines, a function's results on the chunks of the examples."""

        def of_chunk(chunk: Landscape, shares: Array | None) -> Any:
            return function(replace(self, landscape=chunk, shares=shares))

        return over_chunks(of_chunk, self.landscape, self._chunk_length, *combining)

    def _over_passes(
        self, function: Callable[["Field", _ForwardPass], Array], block: WeightBlock, *combining: Any
    ) -> Array:
        """Like `_over_chunks`, for a function of a `Network`'s forward pass."""

        def of_weights(weights: Array) -> Array:
            sizes = self._unit_sizes(weights)
            return self._over_chunks(
                lambda chunk: function(chunk, chunk._forward(weights, sizes)), *combining
            )

        return _over_lanes(of_weights, block)

    def _unit_sizes(self, weights: Array) -> list[Array]:
        """Returns each hidden unit's root mean square pre-activation, layer by layer, if it is needed."""
        sizes: list[Array] = []

        def mean_square(chunk: Field) -> Array:
            return example_mean(
                chunk._forward(weights, sizes).pre_activations[len(sizes)] ** 2, chunk.shares, 1
            )

        for layer in self.landscape.objective.template[:-1] if has_kinks(self.landscape.objective) else ():
            if self.root is not None and weights.ndim == 1:
                square = (
                    (weights[: layer.size].reshape(*layer.shape, 1) * jnp.asarray(self.root).T).sum(1) ** 2
                ).sum(1)
            else:
                square = self._over_chunks(mean_square)
            sizes.append(jnp.sqrt(square + 1e-30)[:, None])
        return sizes

    def _is_dead(self, size: ArrayLike) -> Array:
        return (jnp.asarray(size) < DEAD_SIZE) & (jnp.asarray(self.landscape.l2) > 0)

    def _any_models_loss(self, weights: FlatWeights) -> Array:
        data_loss = self._over_chunks(
            lambda chunk: example_mean(chunk.landscape.example_losses(weights), chunk.shares)
        )
        return data_loss + self.landscape.penalty(weights)

    def _penalty(self, block: WeightBlock) -> LaneFloats:
        return jnp.square(block).sum(0) * self.landscape.l2 / 2

    def _gradient_and_loss(self, block: WeightBlock) -> tuple[WeightBlock, LaneFloats]:
        loss, gradient = with_gradient(self.loss, block)
        return gradient, loss

    def _by_units(self, block: WeightBlock, order: int) -> tuple[Array, ...]:
        """Returns the loss of a block's one member, and its derivatives up to this order."""
        weights, objective, l2 = block[:, 0], self.landscape.objective, self.landscape.l2
        sizes = self._unit_sizes(weights)
        loss, *derivatives = self._over_chunks(lambda chunk: chunk._backpropagate(weights, sizes, order))
        if self.root is not None and order:
            rounded = jnp.asarray(self.rounding) > 0  # an exact corner has no width to follow the weights
            derivatives = relative_derivatives(
                objective, jnp.asarray(self.root), rounded / sizes[0], weights, *derivatives
            )
        penalty = l2 * weights, l2 * jnp.eye(len(weights))
        derivatives = [(each + more)[..., None] for each, more in zip(derivatives, penalty, strict=False)]
        return loss + self._penalty(block), *derivatives

    def _backpropagate(self, weights: FlatWeights, sizes: list[Array], order: int) -> tuple[Array, ...]:
        """Returns the data loss and its derivatives, for a fixed width of the rounding."""
        objective, model = self.landscape.objective, self.landscape.objective.model
        assert isinstance(model, Network)

        def activate(depth: int, z: Array, inputs: Array) -> Activation:
            if model.activation != "relu":
                return Activation.of(ACTIVATIONS[model.activation], z)
            corner = rounded_corner(z, sizes[depth] * jnp.asarray(self.rounding))
            active = _is_movable(model, inputs) & ~self._is_dead(sizes[depth])
            return Activation(*(jnp.where(active, each, 0.0) for each in corner))

        x = jnp.asarray(self.landscape.inputs).T
        return backpropagate(objective.unflatten(weights), model.bias, x, activate, self._data_loss, order)

    def _data_loss(self, pre_activations: Float[Array, "outputs examples *lanes"]) -> Array:
        objective, targets = self.landscape.objective, jnp.asarray(self.landscape.targets).T
        targets = jnp.broadcast_to(
            targets.reshape(targets.shape + (1,) * (pre_activations.ndim - 2)), pre_activations.shape
        )
        if (objective.output, objective.loss) == ("logistic", "mse"):
            # Near 1 the sigmoid's slope rounds to zero, which would hold a member on a plateau for ever. Near
            # 0 it keeps its precision, and σ(z) − t = (1 − t) − σ(−z) gives the same loss.
            high = pre_activations > 0
            targets = jnp.where(high, 1 - targets, targets)
            pre_activations = jnp.where(high, -pre_activations, pre_activations)
        loss: Callable[..., Array] = partial(example_loss, objective.loss, objective.output)
        if callable(objective.loss):  # a user's loss takes one example
            for _ in range(pre_activations.ndim - 1):
                loss = jax.vmap(loss, 1)
        return example_mean(loss(pre_activations, targets), self.shares)

    def _forward(self, weights: Float[Array, " weights *lanes"], sizes: list[Array]) -> _ForwardPass:
        """Runs a `Network` on the training set.

        A hidden layer that has `sizes` is rounded over a width that is relative to them.
        """
        template, model = self.landscape.objective.template, self.landscape.objective.model
        assert isinstance(model, Network)
        lanes, x = weights.shape[1:], jnp.asarray(self.landscape.inputs).T
        x = jnp.broadcast_to(x.reshape(x.shape + (1,) * len(lanes)), x.shape + lanes)
        parts = jnp.split(weights, np.cumsum([layer.size for layer in template])[:-1])
        layers = [part.reshape(layer.shape + lanes) for part, layer in zip(parts, template, strict=True)]
        pre_activations: list[Array] = []
        inputs, margins = [], [jnp.full(lanes, jnp.inf)]

        def recording_layer(layer: Array, x: Array, bias: bool) -> Array:
            inputs.append(jnp.concatenate([jnp.ones_like(x[:1]), x]) if bias and not lanes else x)
            if lanes:
                z = jnp.asarray(sum(layer[:, i, None] * term for i, term in enumerate([1] * bias + list(x))))
            else:
                z = layer @ inputs[-1]
            pre_activations.append(z)
            return z

        def rounded_relu(z: Array) -> Array:
            size = sizes[len(inputs) - 1] if len(inputs) <= len(sizes) else 1.0
            active = _is_movable(model, inputs[-1]) & ~self._is_dead(size)
            margins.append(jnp.where(active, abs(z) / size, jnp.inf).min((0, 1)))
            return jnp.where(active, softplus(z, size * jnp.asarray(self.rounding)), 0.0)

        model.apply(layers, x, recording_layer, activate=rounded_relu if model.activation == "relu" else None)
        return _ForwardPass(pre_activations, reduce(jnp.minimum, margins))


def _is_movable(model: Network, inputs: Array) -> Array | bool:
    """Without biases, an input of zero gives z = 0 whatever the weights, which is no kink of the loss."""
    return model.bias or (inputs != 0).any(0)


def _over_lanes(function: Callable[[Array], Any], block: WeightBlock) -> Any:
    """Calls `function` on a block, or without the axis of lanes on one member, to use matrix products."""
    if block.shape[1] > 1:
        return function(block)
    return jax.tree.map(lambda result: result[..., None], function(block[:, 0]))
