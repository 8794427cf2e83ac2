"""The training loss as a user explores it, from `Sweep.landscape` or inside a metric."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from basinlab.engine import curvature
from basinlab.engine.compiler import arithmetic, compile_once, lower
from basinlab.engine.landscape import Landscape
from basinlab.engine.models import Weights
from basinlab.errors import InputError

Convert = Callable[[Any], Any]

THREAD_WORK = 2**22  # weights × examples, from which a member's evaluation is worth a task of its own


def _is_traced(*trees: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def _hvp(landscape: Landscape, flat: Array, vector: Array) -> Array:
    return curvature.hessian_product(landscape, flat)(vector)


def _evaluate(function: Callable[..., Array], landscape: Landscape, *vectors: Array) -> Array:
    return function(landscape, *vectors)


class LandscapeView:
    """A cell's training loss, with its derivatives and the model's predictions, at any weights.

    Each method takes weights `w` as one flat vector (P,), as n of them (n, P), or as one member's pytree.
    For n vectors, the result has a first axis of n. Results are NumPy arrays in the cell's precision. Inside
    a metric, or under a JAX transformation such as `jax.grad`, they are traced arrays.

    Args:
        landscape: The model, the loss and the training set.
        encode: Turns inputs in the user's units into the network's inputs.
        decode: Turns the network's outputs into the user's units.
        dtype: The precision. By default it is that of the landscape's inputs.
        map_rows: Spreads several members over threads, as `analysis.parallel.map_rows` does.

    Example:
        >>> landscape, weights = sweep.landscape(0), sweep.weights(0)
        >>> landscape.loss(weights).shape, landscape.gradient(weights[0]).shape
        ((8,), (9,))
    """

    def __init__(
        self,
        landscape: Landscape,
        encode: Convert = jnp.asarray,
        decode: Convert = lambda outputs: outputs,
        dtype: Any = None,
        map_rows: Callable[..., list[np.ndarray]] | None = None,
    ) -> None:
        self._landscape, self._encode, self._decode, self._map_rows = landscape, encode, decode, map_rows
        self.dtype = np.dtype(dtype or landscape.inputs.dtype)  # type: ignore[union-attr]

    def __repr__(self) -> str:
        examples = np.shape(self.inputs)[0]
        return f"<Landscape of {self.size:,} weights on {examples:,} examples, in {self.dtype}>"

    @property
    def size(self) -> int:
        """P, the number of weights."""
        return self._landscape.objective.size

    @property
    def inputs(self) -> Any:
        """The training set's inputs after preprocessing, of shape (examples, inputs)."""
        return self._landscape.inputs

    @property
    def targets(self) -> Any:
        """The training set's encoded targets, of shape (examples, outputs)."""
        return self._landscape.targets

    def _is_pytree(self, w: Any) -> bool:
        (leaves, tree), (wanted, template) = map(jax.tree.flatten, (w, self._landscape.objective.template))
        return tree == template and [*map(np.shape, leaves)] == [leaf.shape for leaf in wanted]  # type: ignore[operator]

    def flatten(self, w: Any) -> Any:
        """Reverses `unflatten` for one member's pytree. Weights that are flat already are only checked."""
        xp = jnp if _is_traced(w) else np
        if self._is_pytree(w):
            return xp.concatenate([xp.ravel(leaf) for leaf in jax.tree.leaves(w)])
        expected = f"({self.size},) or (n, {self.size})"
        try:
            flat = xp.asarray(w, self.dtype)
        except (TypeError, ValueError):
            raise InputError(f"the weights must be one member's pytree, or have shape {expected}") from None
        if flat.ndim not in (1, 2) or flat.shape[-1] != self.size:
            raise InputError(f"flat weights of this model have shape {expected}, not {flat.shape}")
        return flat

    def unflatten(self, w: Any) -> Weights:
        """Returns the weights as the model's pytree. For n vectors, each leaf has a first axis of n."""
        return self._landscape.objective.unflatten(self.flatten(w))

    def _in_precision(self, landscape: Landscape) -> Landscape:
        return jax.tree.map(lambda leaf: jnp.asarray(leaf, self.dtype), landscape)

    @cached_property
    def _on_device(self) -> Landscape:
        with jax.ensure_compile_time_eval():
            return self._in_precision(self._landscape)

    def _apply(self, function: Callable[..., Array], *weights: Any, inputs: Any = None) -> Any:
        """Calls `function(landscape, *vectors)` for each member, with `inputs` in place of the examples."""
        vectors = [self.flatten(each).astype(self.dtype) for each in weights]
        if len(counts := {len(each) for each in vectors if each.ndim == 2}) > 1:
            raise InputError(
                f"w and v must have the same number of rows, not {' and '.join(map(str, counts))}"
            )
        shape = (*counts, self.size)
        chosen = self._landscape if inputs is None else replace(self._landscape, inputs=inputs, targets=0.0)
        if _is_traced(chosen, vectors):
            landscape, traced = self._in_precision(chosen), [jnp.broadcast_to(v, shape) for v in vectors]
            if counts:
                return jax.lax.map(lambda row: function(landscape, *row), traced)
            return function(landscape, *traced)
        with arithmetic(self.dtype):
            with jax.ensure_compile_time_eval():
                landscape = self._on_device if inputs is None else self._in_precision(chosen)
            one = jax.ShapeDtypeStruct((self.size,), self.dtype)
            lowered = lower(_evaluate, function, landscape, *[one] * len(vectors))
            program = compile_once(lowered, True, quickly=True)

        def of_rows(shared: Landscape, *rows: np.ndarray) -> list[np.ndarray]:
            # One member at a time, so that neither the memory nor a result depends on their number.
            results = np.empty((len(rows[0]), *lowered.out_info.shape), self.dtype)
            with arithmetic(self.dtype):
                for number, row in enumerate(zip(*rows, strict=True)):
                    results[number] = program(shared, *row)
            return [results]

        rows = [np.broadcast_to(each, shape).reshape(-1, self.size) for each in vectors]
        if self._map_rows and counts and self.size * np.shape(landscape.inputs)[0] >= THREAD_WORK:
            (results,) = self._map_rows(of_rows, landscape, *rows, most=1)
        else:
            (results,) = of_rows(landscape, *rows)
        return results if counts else results[0]

    def loss(self, w: Any) -> Any:
        """Returns the mean loss over the training set, plus the penalty (loss.l2 / 2)‖w‖²."""
        return self._apply(Landscape.loss, w)

    def example_losses(self, w: Any) -> Any:
        """Returns the loss of each training example, without the penalty."""
        return self._apply(Landscape.example_losses, w)

    def outputs(self, w: Any) -> Any:
        """Returns the network's outputs on the training set, in the units of `targets`."""
        return self._apply(Landscape.outputs, w)

    def gradient(self, w: Any) -> Any:
        """Returns the gradient of `loss`, as a flat vector."""
        return self._apply(curvature.gradient, w)

    def hvp(self, w: Any, v: Any) -> Any:
        """Multiplies vectors by the Hessian of `loss`, without forming it.

        Args:
            w: The weights at which the Hessian is taken.
            v: The vectors, in any form that `w` can have. One `w` can go with n of them, and the reverse.

        Returns:
            The products, as flat vectors.

        Example:
            >>> hessian = sweep.landscape(0).hvp(sweep.weights(0)[0], np.eye(9))
            >>> np.allclose(hessian, hessian.T, atol=1e-6)
            True
        """
        return self._apply(_hvp, w, v)

    def sharpness(self, w: Any) -> Any:
        """Returns the top eigenvalue of the Hessian of `loss`, to within 1%."""
        return self._apply(curvature.sharpness, w)

    def predict(self, w: Any, inputs: Any) -> Any:
        """Evaluates the model on new inputs.

        Args:
            w: The weights.
            inputs: Examples in your own units, as an array or as a DataFrame with the input columns.

        Returns:
            The outputs in your own units, of shape (examples, outputs) for each vector of weights.

        Example:
            >>> sweep.landscape(0).predict(np.zeros(9), [[0, 1]]).tolist()
            [[0.5]]
        """
        return self._decode(self._apply(Landscape.outputs, w, inputs=self._encode(inputs)))
