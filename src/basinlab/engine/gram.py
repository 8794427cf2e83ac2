"""Plain SGD on single examples, with the first layer's updates deferred so that they become matrix products.

Update i adds aᵢ xᵢᵀ to the first layer W, where aᵢ is minus the learning rate times the gradient at that
layer's pre-activations. In a run of examples, the pre-activations of example j are therefore

    W xⱼ + Σ aᵢ (xᵢ · xⱼ), summed over i < j,

with W as it was before the run. So W is read once, for all the W xⱼ, and written once, at the end of the run.
The dot products are the run's Gram matrix. Weight decay multiplies W and each aᵢ by a scalar.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, UInt32

from basinlab.engine import layers
from basinlab.engine.block import Examples, rows
from basinlab.engine.compiler import one_kernel
from basinlab.engine.landscape import Objective
from basinlab.engine.layers import Layer
from basinlab.engine.losses import example_loss
from basinlab.engine.models import Network
from basinlab.engine.shapes import Index, PerMember, Scalar


def split(objective: Objective, weights: list[Layer]) -> list[Array]:
    """Separates a block's first layer into its weights and its column of biases, which may be empty."""
    first, *later_layers = weights
    return [first[..., -objective.inputs :], first[..., : -objective.inputs], *later_layers]


def joined(weights: list[Array]) -> list[Layer]:
    """Reverses `split`."""
    return [jnp.concatenate(weights[1::-1], -1), *weights[2:]]


class _Pending(NamedTuple):
    """A block during a run.

    Attributes:
        preactivations: The first layer's current ones, without its biases, for each example of the run.
        changes: The aᵢ of the updates so far.
        others: Those biases and the other layers, which take each update at once.
    """

    preactivations: Float[Array, "members run units"]
    changes: Float[Array, "members run units"]
    others: list[Array]


def _updates(
    objective: Objective,
    pending: _Pending,
    gram: Float[Array, "members run run"],
    targets: Float[Array, "members run outputs"],
    learning_rates: Float[Array, "members run"],
    l2: PerMember,
    count: Index,
) -> _Pending:
    model = objective.model
    assert isinstance(model, Network)

    def member(weights: list[Array], target: Array, lr: Scalar, l2: Scalar) -> tuple[Array, list[Layer]]:
        def loss(weights: list[Array]) -> Scalar:
            z, *layers_from_biases = weights
            logits = model.apply(layers_from_biases, z, layers.as_sum, lambda bias, z, _: z + bias.sum(1))
            return example_loss(objective.loss, objective.output, logits, target)

        delta, *gradients = jax.grad(loss)(weights)
        return -lr * delta, [w - lr * (g + l2 * w) for w, g in zip(weights[1:], gradients, strict=True)]

    def update(j: Index, pending: _Pending) -> _Pending:
        z, products, target, lr = (
            lax.dynamic_index_in_dim(array, j, 1, False, allow_negative_indices=False)
            for array in (pending.preactivations, gram, targets, learning_rates)
        )
        change, others = jax.vmap(member)([z, *pending.others], target, lr, l2)
        kept = (1 - lr * l2)[:, None, None]
        return _Pending(
            kept * pending.preactivations + products[:, :, None] * change[:, None],
            lax.dynamic_update_index_in_dim(pending.changes, change, j, 1, allow_negative_indices=False),
            others,
        )

    return lax.fori_loop(jnp.uint32(0), count, update, pending)


def train_run(
    objective: Objective,
    weights: list[Array],
    examples: Examples,
    chosen: UInt32[Array, " run *members"],
    count: Index,
    learning_rates: Float[Array, "members run"],
    l2: PerMember,
) -> list[Array]:
    """Makes an update of each member for each of some examples in turn.

    Args:
        objective: A plain MLP and its loss.
        weights: The block's weights from `split`, with the members on the first axis.
        examples: The training set.
        chosen: The indices of the run's examples, for the whole block or for each member.
        count: How many of them are trained on. The rest are padding.
        learning_rates: The learning rate of each update.
        l2: The weight decay.

    Returns:
        The weights after those updates.
    """
    (first, *others), (members, length) = weights, learning_rates.shape
    chosen = chosen.T  # with any members first
    x = lax.optimization_barrier(rows(examples.inputs, chosen.ravel())).reshape(*chosen.shape, -1)
    own = 0 if chosen.ndim == 2 else None
    # The product is faster with the layer on its left, and so is transposed afterwards.
    z = lax.optimization_barrier(jax.vmap(layers.times_transposed, (0, own))(first, x)).swapaxes(1, 2)
    gram = (jax.vmap(layers.times_transposed) if own == 0 else layers.times_transposed)(x, x)
    _, changes, others = one_kernel(
        partial(_updates, objective),
        _Pending(z, jnp.zeros_like(z), others),
        jnp.broadcast_to(gram, (members, length, length)),
        jnp.broadcast_to(rows(examples.targets, chosen), (members, length, objective.outputs)),
        learning_rates,
        l2,
        count,
    )

    # The share that decay has taken is kept, and not the share that is left, which float32 could round to 1.
    def decay(taken: PerMember, step: PerMember) -> tuple[PerMember, PerMember]:
        return taken + step * (1 - taken), taken

    steps = jnp.where(jnp.arange(length, dtype=count.dtype)[:, None] < count, learning_rates.T * l2, 0)
    of_layer, of_changes = one_kernel(partial(lax.scan, decay, reverse=True), jnp.zeros_like(l2), steps)
    changes = lax.optimization_barrier(changes.swapaxes(1, 2) * (1 - of_changes.T[:, None]))
    change = jax.vmap(layers.times, (0, own))(changes, x)
    return [first + (change - of_layer[:, None, None] * first), *others]
