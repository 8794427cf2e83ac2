"""Runs Optax optimizers so that the learning rate and other hyperparameters can change without compiling."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Float

from basinlab.engine import keys
from basinlab.engine.compiler import reads_its_argument
from basinlab.engine.hyperparams import Hyperparams
from basinlab.engine.layout import Tree
from basinlab.engine.models import Weights
from basinlab.engine.shapes import KeyData, Scalar
from basinlab.errors import InputError

ExampleLosses = Callable[[Weights], Float[Array, " batch"]]  # one member's losses, each with the penalty

TINY_NETWORK = 48  # weights; a block's shared bias correction costs a division for each, so more gain nothing

_INJECTED = (optax.InjectHyperparamsState, optax.InjectStatefulHyperparamsState)
_PER_EXAMPLE = optax.contrib.DifferentiallyPrivateAggregateState  # takes a gradient for each example
_NEEDS_LOSS = optax.contrib.SophiaState  # differentiates the batch's loss twice

# Why the training loop cannot run these transformations, by the class of their state.
UNSUPPORTED: dict[type, str] = {
    optax.contrib.SAMState: (
        "optax.contrib.sam cannot be run: it needs two gradients of one batch for each update, and basinlab "
        "computes one. Its two steps would fall on different batches, and training could end between them"
    ),
    **dict.fromkeys(
        (optax.ScaleByZoomLinesearchState, optax.ScaleByBacktrackingLinesearchState),
        "a line search cannot be run: it evaluates the loss at further points, and basinlab evaluates it "
        "once for each update",
    ),
}

# The factor on the learning rate, at u = epochs done / decay_epochs. It changes at every update.
SCHEDULES: dict[str, Callable[[Array], Array | float]] = {
    "constant": lambda u: 1.0,
    "inverse": lambda u: 1 / (1 + u),
    "inverse_sqrt": lambda u: jax.lax.rsqrt(1 + u),
    "exponential": lambda u: jnp.exp2(-u),
    "linear": lambda u: jnp.maximum(1 - u, 0),
    "cosine": lambda u: (1 + jnp.cos(jnp.pi * jnp.minimum(u, 1))) / 2,
}


def _cast_like(new: Array, old: Array) -> Array:
    if jnp.issubdtype(new.dtype, jnp.floating) and not jnp.issubdtype(old.dtype, jnp.floating):
        raise TypeError(f"its state begins as {old.dtype} and becomes {new.dtype}; begin it with 0.0, not 0")
    return new.astype(old.dtype)


def _find_states(state: Tree, kind: type | tuple[type, ...]) -> list[Any]:
    """Returns the parts of an Optax state that are of this kind, at any depth, the outermost first."""
    found = []
    for node in jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, kind)):
        if isinstance(node, kind):
            found += [node, *_find_states(list(node), kind)]  # type: ignore[call-overload]
    return found


def _map_schedule_free(free: Any, weights: Weights, move: Callable[[Any, Array], Array]) -> Weights:
    """Applies `move` to the arrays that a schedule-free state covers: under `optax.masked`, only some."""

    def moved(leaf: Array, z: Array | optax.MaskedNode) -> Array:
        return leaf if isinstance(z, optax.MaskedNode) else move(free._replace(z=z), leaf).astype(leaf.dtype)

    return jax.tree.map(moved, weights, free.z)


def _rescheduled(state: Tree, other: Tree, now: Tree) -> Tree:
    """Writes the schedule into the states of `optax.inject_hyperparams`, which reads it from nowhere else.

    `now` and `other` are fresh states at the current learning rate and at another. A hyperparameter on
    which they agree does not come from the learning rate, and keeps the value that the optimizer gave it.
    """

    def renewed(node: Any, other: Any, now: Any) -> Any:
        if not isinstance(node, _INJECTED):
            return node
        hyperparams = jax.tree.map(
            lambda stored, other, now: jnp.where(now == other, stored, now),
            *(each.hyperparams for each in (node, other, now)),
        )
        inner = _rescheduled(node.inner_state, other.inner_state, now.inner_state)
        return node._replace(hyperparams=hyperparams, inner_state=inner)

    return jax.tree.map(renewed, state, other, now, is_leaf=lambda node: isinstance(node, _INJECTED))


@dataclass(frozen=True)
class Optimizer:
    """An Optax optimizer for one member, which is rebuilt at each update from traced hyperparameters.

    Some of Optax's transformations ask more of a training loop than a gradient. They are recognised by their
    states, so they work inside a user's own chain too.

    Attributes:
        make: Returns the transformation. It takes the learning rate as `learning_rate`, or else first.
        schedule: The learning rate's schedule, as a key of `SCHEDULES`.
        fixed: More arguments of `make`, by name, which are compiled in.
        varying: The names of the arguments of `make` that are read from the member's hyperparameters.
        per_member: Those of `varying` whose values differ between a cell's members.
    """

    make: Callable[..., optax.GradientTransformation]
    schedule: str = "constant"
    fixed: tuple[tuple[str, object], ...] = ()
    varying: tuple[str, ...] = ()
    per_member: tuple[str, ...] = ()

    @property
    def random(self) -> bool:
        """Whether the optimizer draws noise. Each order id then has its own noise."""
        return "key" in inspect.signature(self.make).parameters

    @property
    def is_plain_sgd(self) -> bool:
        """Whether an update only subtracts the learning rate times the gradient."""
        return self.make is optax.sgd and not (self.fixed or self.varying)

    def learning_rate(self, hyperparams: Hyperparams[Array], epochs: Array) -> Array:
        """Returns the learning rate. It rises linearly from 0 in any warm-up; then the schedule begins."""
        schedule, warmup = SCHEDULES[self.schedule], hyperparams.warmup_epochs
        if warmup is None:
            return hyperparams.lr * schedule(epochs / hyperparams.decay_epochs)
        after = schedule(jnp.maximum(epochs - warmup, 0) / hyperparams.decay_epochs)
        return hyperparams.lr * jnp.where(epochs < warmup, epochs / warmup, after)

    def _transformation(
        self, hyperparams: Hyperparams[Array], key_data: Array, learning_rate: Array
    ) -> optax.GradientTransformationExtraArgs:
        options = dict(self.fixed) | {name: hyperparams.optimizer[name] for name in self.varying}
        if self.random:
            options["key"] = keys.as_key(key_data)
        if "learning_rate" in inspect.signature(self.make).parameters:
            return optax.with_extra_args_support(self.make(learning_rate=learning_rate, **options))
        return optax.with_extra_args_support(self.make(learning_rate, **options))

    def init(self, hyperparams: Hyperparams[Array], key_data: KeyData, weights: Weights) -> Tree:
        """Returns one member's optimizer state before training. It refuses the UNSUPPORTED ones."""
        state = self._transformation(hyperparams, key_data, hyperparams.lr).init(weights)
        for kind, reason in UNSUPPORTED.items():
            if _find_states(state, kind):
                raise InputError(reason)
        return keys.pack(state)

    def iterate(self, state: Tree, weights: Weights) -> Weights:
        """Gives the point at which the optimizer wants its next gradient.

        A schedule-free optimizer takes gradients at y = b1 x + (1 − b1) z, and its result is the average x
        (Defazio et al. 2024, arXiv:2405.15682). A member's weights are always that result, so whatever
        measures, stops or stores a member needs no special case.

        Args:
            state: One member's optimizer state.
            weights: That member's weights.

        Returns:
            y for a schedule-free optimizer, and `weights` for any other.
        """
        for free in self._schedule_free(state):
            weights = _map_schedule_free(free, weights, lambda free, x: free.b1 * x + (1 - free.b1) * free.z)
        return weights

    def averages(self, state: Tree) -> bool:
        """Whether `iterate` differs from the weights."""
        return bool(self._schedule_free(state))

    def _schedule_free(self, state: Tree) -> list[Any]:
        return _find_states(state, optax.contrib.ScheduleFreeState)

    def needs_batch(self, state: Tree) -> bool:
        """Whether `update` needs the losses of the batch's examples, and not just their mean's gradient."""
        return bool(_find_states(state, (_PER_EXAMPLE, _NEEDS_LOSS)))

    def update_of_block(
        self, epochs: Scalar, block_hyperparams: Hyperparams[Array], block_state: Tree, size: int
    ) -> Callable[..., tuple[Weights, Tree]]:
        """Returns `update` at `epochs`, to be mapped over a block of members with `size` weights each.

        Adam's bias correction takes two powers, which XLA computes one member at a time. They take longer
        than the rest of a tiny network's update, so they are computed once for the block. All running
        members have the largest count of updates, and the loop discards the update of a stopped one.
        """
        if self.make not in (optax.adam, optax.adamw) or self.per_member or size > TINY_NETWORK:
            return partial(self.update, epochs)
        options = {name: values[0] for name, values in block_hyperparams.optimizer.items()}
        count = block_state[0].count.max()  # both chains begin with `scale_by_adam`

        def update(
            hyperparams: Hyperparams[Array],
            key_data: KeyData,
            loss: Scalar,
            gradient: Weights,
            state: Tree,
            iterate: Weights,
        ) -> tuple[Weights, Tree]:
            hyperparams = hyperparams._replace(optimizer=options)
            state = (state[0]._replace(count=count), *state[1:])
            return self.update(epochs, hyperparams, key_data, loss, gradient, state, iterate)

        return update

    def update(
        self,
        epochs: Scalar,
        hyperparams: Hyperparams[Array],
        key_data: KeyData,
        loss: Scalar,
        gradient: Weights,
        state: Tree,
        iterate: Weights,
        example_losses: ExampleLosses | None = None,
    ) -> tuple[Weights, Tree]:
        """Makes one member's update.

        Args:
            epochs: The epochs done so far, with their fraction, for the schedule.
            hyperparams: The member's hyperparameters.
            key_data: The member's random key.
            loss: The batch's mean loss at `iterate`, with the penalty.
            gradient: Its gradient.
            state: The optimizer's state.
            iterate: What the method `iterate` gives for the member's weights.
            example_losses: The function that `loss` is the mean of, where `needs_batch` says so.

        Returns:
            The member's new weights, and the new state.

        Raises:
            TypeError: If there is a schedule or a warm-up, and the optimizer would not follow it.
        """
        arguments = {}
        if example_losses is not None:
            if _find_states(state, _PER_EXAMPLE):
                gradient = jax.jacrev(example_losses)(iterate)
            if _find_states(state, _NEEDS_LOSS):
                arguments["obj_fn"] = lambda weights: example_losses(weights).mean()

        warms_up = hyperparams.warmup_epochs is not None
        scheduled = self.schedule != "constant" or warms_up

        def step(epochs: Array) -> tuple[Weights, Tree]:
            learning_rate = self.learning_rate(hyperparams, epochs)
            optimizer = self._transformation(hyperparams, key_data, learning_rate)
            unpacked = keys.unpack(state, jax.eval_shape(optimizer.init, iterate))
            if scheduled and _find_states(unpacked, _INJECTED):
                unpacked = _rescheduled(
                    unpacked,
                    self._transformation(hyperparams, key_data, 2 * learning_rate + 1).init(iterate),
                    optimizer.init(iterate),
                )
            return optimizer.update(gradient, unpacked, iterate, value=loss, **arguments)

        if scheduled and not reads_its_argument(step, epochs):
            key = "warmup_epochs" if warms_up else f"schedule={self.schedule}"
            raise TypeError(f"it reads its learning rate only once, so optimizer.{key} has no effect")
        updates, unpacked = step(epochs)
        stored = jax.tree.map(_cast_like, keys.pack(unpacked), state)
        weights = optax.apply_updates(iterate, updates)
        for free in reversed(self._schedule_free(stored)):
            weights = _map_schedule_free(free, weights, optax.contrib.schedule_free_eval_params)
        return weights, stored
