"""Trains a user's Flax NNX module, Equinox module or CNN as it is. Only the user's code imports a library."""

import inspect
import sys
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PRNGKeyArray

from basinlab.engine import layers, rewriting
from basinlab.engine.compiler import compile_once, reads_its_argument
from basinlab.engine.keys import as_key
from basinlab.engine.layout import Tree
from basinlab.engine.models import (
    BatchInputs,
    BatchLogits,
    BatchModel,
    Model,
    Weights,
    WithStatistics,
    trained,
)
from basinlab.engine.shapes import KeyData

MakeModule = Callable[[PRNGKeyArray], Any]

_TRACED_BATCH = 2  # examples


def _dtype(params: Tree) -> np.dtype:
    return jnp.result_type(*jax.tree.leaves(params))


def _traced(model: Model, inputs: int, outputs: int) -> Any:
    weights = jax.eval_shape(lambda: model.init(jax.random.key(0), inputs, outputs))
    x = jax.ShapeDtypeStruct((_TRACED_BATCH, inputs), _dtype(weights))
    return jax.make_jaxpr(jax.vmap(model.apply, (None, 0)))(weights, x).jaxpr


@dataclass(frozen=True)
class ConvolvingModel(BatchModel):
    """A user's `model` with `init` and `apply` that has convolutions. They are fast only on whole batches."""

    model: Model
    draws_noise = False

    @classmethod
    def if_needed(cls, model: Model, inputs: int, outputs: int) -> Model:
        """Wraps a model if it has a convolution."""
        return cls(model) if rewriting.convolves(_traced(model, inputs, outputs)) else model

    def init(self, key: PRNGKeyArray, inputs: int, outputs: int) -> Weights:
        return self.model.init(key, inputs, outputs)

    def example_sizes(self, inputs: int, outputs: int) -> tuple[int, int]:
        return rewriting.example_sizes(_traced(self.model, inputs, outputs), _TRACED_BATCH)

    def evaluate(self, weights: Weights, x: BatchInputs) -> BatchLogits:
        return rewriting.rewritten(jax.vmap(partial(self.model.apply, weights)), x, layers.times).T

    def train(self, weights: Weights, x: BatchInputs, key: KeyData) -> tuple[BatchLogits, Weights]:
        on_batch = jax.vmap(partial(self.model.apply, weights))
        return rewriting.rewritten(on_batch, x, layers.columns_product).T, weights


class LibraryModule(BatchModel):
    """A module of a neural-network library, as the engine's model. It is compared by identity.

    Its weights are the library's own pytree of parameters. If the module has running statistics or other
    state, they are `WithStatistics`, in which counters and flags are held as floats.

    Args:
        module: The module, which is never changed.
        make: Makes another such module from a random key. It is None if the user gave only the module.
        shape: The shape in which the module is given one example.
        channels_first: Whether an example's last axis is then moved to the front.
    """

    def __init__(
        self, module: Any, make: MakeModule | None, shape: tuple[int, ...], channels_first: bool = False
    ) -> None:
        self.module, self.make, self.shape, self.channels_first = module, make, shape, channels_first
        self._arguments = inspect.signature(type(module).__call__).parameters
        self._params, self._state = self._split(module)

    @abstractmethod
    def _split(self, module: Any) -> tuple[Tree, Tree]:
        """Returns a module's parameters, and its state that is not trained."""

    @abstractmethod
    def _call(
        self, params: Tree, state: Tree, x: Array, key: PRNGKeyArray, training: bool, method: str
    ) -> tuple:
        """Returns the method's outputs for a batch, with an example in each row, and the new state."""

    def _weights(self, params: Tree, state: Tree) -> Weights:
        if not jax.tree.leaves(state):
            return params
        return WithStatistics(params, jax.tree.map(lambda leaf: jnp.asarray(leaf, _dtype(params)), state))

    def init(self, key: PRNGKeyArray, inputs: int, outputs: int) -> Weights:
        """Returns the weights of a new module, or those of the given one if no other can be made."""
        own = (self._params, self._state)
        if self.make is None:
            return self._weights(*own)
        return self._weights(
            *jax.tree.unflatten(jax.tree.structure(own), jax.tree.leaves(self._split(self.make(key))))
        )

    def _shaped(self, x: BatchInputs) -> Array:
        x = x.reshape(len(x), *self.shape)
        return jnp.moveaxis(x, -1, 1) if self.channels_first else x

    def example_sizes(self, inputs: int, outputs: int) -> tuple[int, int]:
        def call() -> tuple:
            x = jnp.zeros((_TRACED_BATCH, inputs), _dtype(self._params))
            return self._call(
                self._params, self._state, self._shaped(x), jax.random.key(0), False, "__call__"
            )

        return rewriting.example_sizes(jax.make_jaxpr(call)().jaxpr, _TRACED_BATCH)

    def _apply(
        self, weights: Weights, x: BatchInputs, key: PRNGKeyArray, training: bool, method: str
    ) -> tuple:
        params, state = weights if isinstance(weights, WithStatistics) else (weights, self._state)
        state = jax.tree.map(_like, lax.stop_gradient(state), self._state)
        return rewriting.rewritten(
            lambda x: self._call(params, state, self._shaped(x), key, training, method),
            x.astype(_dtype(params)),
            layers.columns_product if training else layers.times,
        )

    def call_method(self, name: str, weights: Weights, x: BatchInputs) -> Tree:
        """Calls another method of the module in evaluation mode, just as `__call__` would be called."""
        return self._apply(weights, x, jax.random.key(0), False, name)[0]

    def _run(self, weights: Weights, x: BatchInputs, key: PRNGKeyArray, training: bool) -> tuple:
        params, (outputs, state) = trained(weights), self._apply(weights, x, key, training, "__call__")
        if not isinstance(outputs, Array) or outputs.shape[:1] != x.shape[:1] or outputs.ndim > 2:
            got = jax.tree.map(jnp.shape, outputs)
            raise TypeError(f"it must return one vector of outputs for each of {len(x)} examples, not {got}")
        state = jax.tree.unflatten(jax.tree.structure(self._state), jax.tree.leaves(state))
        return outputs.reshape(len(x), -1).T.astype(_dtype(params)), self._weights(params, state)

    def evaluate(self, weights: Weights, x: BatchInputs) -> BatchLogits:
        return self._run(weights, x, jax.random.key(0), False)[0]

    def train(self, weights: Weights, x: BatchInputs, key: KeyData) -> tuple[BatchLogits, Weights]:
        return self._run(weights, x, as_key(key), True)

    @cached_property
    def draws_noise(self) -> bool:
        def outputs(key: KeyData) -> BatchLogits:
            weights, x = self._weights(self._params, self._state), jnp.zeros((2, np.prod(self.shape)))
            return self.train(weights, x, key)[0]

        return reads_its_argument(outputs, np.zeros(2, np.uint32))

    def mixes_examples(self) -> tuple[bool, bool]:
        """Returns whether an example's outputs depend on the rest of its batch, in evaluation and training.

        It is seen from whether the NaN inputs of other examples reach them, which zero weights cannot hide.
        """

        def spoiled(weights: Weights, x: BatchInputs) -> Array:
            both = self.evaluate(weights, x), self.train(weights, x, jnp.zeros(2, np.uint32))[0]
            return jnp.stack([jnp.isnan(logits[:, 1]).any() for logits in both])

        weights, x = self._weights(self._params, self._state), np.ones((3, np.prod(self.shape)), np.float32)
        program = jax.jit(spoiled).lower(weights, x)
        run = compile_once(program, True, quickly=True)
        evaluation, training = np.asarray(run(weights, x * np.array([[np.nan], [1], [np.nan]], np.float32)))
        return bool(evaluation and not run(weights, x)[0]), bool(training or jax.tree.leaves(self._state))

    def _mode_arguments(self, training: bool) -> dict[str, bool]:
        """Returns the arguments by which the module's own `__call__` asks whether it is being trained."""
        modes = {"train": training, "training": training, "is_training": training}
        modes |= dict.fromkeys(("deterministic", "inference", "use_running_average"), not training)
        return {name: value for name, value in modes.items() if name in self._arguments}


def _like(stored: Array, original: Any) -> Array:
    """Turns a stored counter or flag back into its own type."""
    dtype = jnp.result_type(original)
    return stored if jnp.issubdtype(dtype, jnp.floating) else jnp.round(stored).astype(dtype)


class FlaxModule(LibraryModule):
    """A Flax NNX module, which is called on a batch. Its `nnx.Param` variables are trained."""

    def _split(self, module: Any) -> tuple[Tree, Tree]:
        from flax import nnx

        states = nnx.state(module, nnx.Param, nnx.Not(nnx.Any(nnx.RngState, nnx.Intermediate)), ...)
        return states[0], states[1]

    def _call(
        self, params: Tree, state: Tree, x: Array, key: PRNGKeyArray, training: bool, method: str
    ) -> tuple:
        from flax import nnx

        parts: tuple[Any, ...] = nnx.split(self.module, nnx.RngKey, nnx.RngCount, nnx.Intermediate, ...)
        graph, keys, counts, sown, _ = parts
        old, structure = jax.tree.flatten(keys)
        keys = jax.tree.unflatten(
            structure,
            [jax.random.split(jax.random.fold_in(key, n + 1), each.shape) for n, each in enumerate(old)],
        )
        counts = jax.tree.map(jnp.zeros_like, counts)
        module = nnx.merge(graph, params, state, keys, counts, sown, copy=True)
        module.train() if training else module.eval()
        arguments: dict[str, Any] = self._mode_arguments(training)
        if "rngs" in self._arguments:
            arguments["rngs"] = nnx.Rngs(jax.random.fold_in(key, 0))
        elif "key" in self._arguments:
            arguments["key"] = jax.random.fold_in(key, 0)
        return getattr(module, method)(x, **arguments), self._split(module)[1]


class EquinoxModule(LibraryModule):
    """An Equinox module, which is called on one example. Its floating-point arrays are trained."""

    def _split(self, module: Any) -> tuple[Tree, Tree]:
        import equinox as eqx

        # `make_with_state` gives the state's entries the same names in every module that `make` returns.
        module, state = eqx.nn.make_with_state(lambda: module)()
        return eqx.filter(module, eqx.is_inexact_array), state

    def _call(
        self, params: Tree, state: Tree, x: Array, key: PRNGKeyArray, training: bool, method: str
    ) -> tuple:
        import equinox as eqx

        module = eqx.combine(params, eqx.nn.make_with_state(lambda: self.module)()[0])
        module = eqx.nn.inference_mode(module, not training)

        def one(x: Array, key: PRNGKeyArray) -> tuple:
            arguments = self._mode_arguments(training) | ({"key": key} if "key" in self._arguments else {})
            if jax.tree.leaves(state):
                return getattr(module, method)(x, state, **arguments)
            return getattr(module, method)(x, **arguments), state

        nodes = jax.tree.leaves(module, is_leaf=lambda node: isinstance(node, eqx.nn.BatchNorm))
        axis = next((node.axis_name for node in nodes if isinstance(node, eqx.nn.BatchNorm)), "batch")
        return jax.vmap(one, out_axes=(0, None), axis_name=axis)(x, jax.random.split(key, len(x)))


def adapter_of(module: Any) -> type[LibraryModule] | None:
    """Returns the class that adapts this module, or None if it belongs to neither library."""
    for library, adapter in (("flax.nnx", FlaxModule), ("equinox", EquinoxModule)):
        if library in sys.modules and isinstance(module, sys.modules[library].Module):
            return adapter
    return None
