"""Evaluates the networks (1 − α)·a + α·b on the straight line between two sets of weights."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from basinlab.analysis.connectivity.symmetries import as_layered
from basinlab.data import Split
from basinlab.engine.compiler import arithmetic, compile_once, lower
from basinlab.engine.landscape import Objective
from basinlab.engine.layered import LayeredNetwork
from basinlab.engine.losses import OUTPUTS, example_loss

POINTS = 11

Flat = Float[np.ndarray, " weights"]
Alphas = Float[np.ndarray, " points"]


class LineValues(NamedTuple):
    """What the networks along a line give on one set of examples.

    Attributes:
        losses: The mean loss at each point, without any penalty.
        predictions: For classification, the class of each example at each point, or −1 where the logits are
            not numbers. Otherwise the outputs, with the shape (points, outputs, examples).
    """

    losses: Float[np.ndarray, " points"]
    predictions: np.ndarray


def _classes(logits: Float[Array, "outputs examples"]) -> Array:
    if len(logits) == 1:
        return jnp.where(jnp.isnan(logits[0]), -1, logits[0] > 0).astype(jnp.int32)
    unit = lax.broadcasted_iota(jnp.int32, logits.shape, 0)
    first = jnp.where(logits == logits.max(0, keepdims=True), unit, len(logits)).min(0)
    return jnp.where(first < len(logits), first, -1)


def first_layer_is_linear(network: LayeredNetwork) -> bool:
    """Returns whether the first pre-activations are linear in α, so that only their ends are computed."""
    return bool(network.layers) and not network.norm


def _logits_along(objective: Objective, a: Array, b: Array, x: Array) -> Callable[[Array], Array]:
    """Returns the function from α to the logits (outputs, examples)."""
    network = as_layered(objective)
    if network is None:
        return lambda alpha: objective.logits((1 - alpha) * a + alpha * b, x).T
    ends = objective.unflatten(a), objective.unflatten(b)
    first: list[Array] = []

    def keep_first(layer: int, z: Array) -> Array:
        first.extend([z] * (layer == 0))
        return z

    for end in ends if first_layer_is_linear(network) else ():
        network.forward(end, x, hook=keep_first)  # XLA drops whatever is computed here or below but not used

    def logits(alpha: Array) -> Array:
        def between(p: Array, q: Array) -> Array:
            return (1 - alpha) * p + alpha * q

        def hook(layer: int, z: Array) -> Array:
            return between(*first) if first and layer == 0 else z

        return network.forward(jax.tree.map(between, *ends), x, hook=hook)

    return logits


def _chunk(
    static: tuple[Objective, bool], a: Array, b: Array, alphas: Array, count: Array, x: Array, targets: Array
) -> tuple[Array, Array]:
    """Returns each example's loss and prediction at the first `count` of `alphas`."""
    objective, classify = static
    logits_at = _logits_along(objective, a, b, x)

    def loss(logits: Array, target: Array) -> Array:
        return example_loss(objective.loss, objective.output, logits, target)

    def point(alpha: Array) -> tuple[Array, Array]:
        logits = logits_at(alpha)
        losses = (jax.vmap(loss, 1) if callable(objective.loss) else loss)(logits, targets)
        return losses, _classes(logits) if classify else OUTPUTS[objective.output](logits)

    def visit(row: Array, found: Any) -> Any:
        return jax.tree.map(lambda table, value: table.at[row].set(value), found, point(alphas[row]))

    shapes = jax.eval_shape(point, alphas[0])
    empty = jax.tree.map(lambda each: jnp.zeros((len(alphas), *each.shape), each.dtype), shapes)
    return lax.fori_loop(jnp.zeros_like(count), count, visit, empty)


class LineEvaluator:
    """Evaluates lines on several sets of examples, with one compiled program. Threads can share it.

    Args:
        objective: The model and its loss.
        splits: The sets of examples, by name.
        dtype: The precision to compute in.
    """

    def __init__(self, objective: Objective, splits: dict[str, Split], dtype: str) -> None:
        self.objective, self.splits, self.dtype = objective, splits, dtype
        self._classify = all(split.labels is not None for split in splits.values())
        longest = max(len(split.inputs) for split in splits.values())
        # Both ends' first layers stay in the cache too. Half of training's chunk made a CNN a tenth faster.
        self._length = min(objective.chunk // (2 if objective.values else 1), 1 << (longest - 1).bit_length())

    @cached_property
    def _chunks(self) -> dict[str, list[tuple[Array, Array]]]:
        """Each set in chunks of one length. The last is filled up with its last example."""

        def chunk(split: Split, first: int) -> tuple[Array, Array]:
            rows = np.minimum(np.arange(first, first + self._length), len(split.inputs) - 1)
            arrays = split.inputs[rows], split.targets[rows].T
            return jax.device_put(tuple(np.ascontiguousarray(each, self.dtype) for each in arrays))

        return {
            name: [chunk(split, first) for first in range(0, len(split.inputs), self._length)]
            for name, split in self.splits.items()
        }

    @cached_property
    def _program(self) -> Callable[..., tuple[Array, Array]]:
        flat = jax.ShapeDtypeStruct((self.objective.size,), self.dtype)
        alphas, examples = np.zeros(POINTS, self.dtype), next(iter(self._chunks.values()))[0]
        lowered = lower(_chunk, (self.objective, self._classify), flat, flat, alphas, np.int32(0), *examples)
        # XLA's newer code generator takes longer, but makes a CNN's line a third faster.
        return compile_once(lowered, True, quickly=not self.objective.values)

    def __call__(self, a: Flat, b: Flat, alphas: Alphas, split: str) -> LineValues:
        """Evaluates the points `alphas` of the line from `a` to `b` on one of the sets."""
        examples, losses, predictions = len(self.splits[split].inputs), [], []
        with arithmetic(self.dtype):
            ends = [np.asarray(end, self.dtype) for end in (a, b)]
            if len(self._chunks[split]) > 1 or len(alphas) > POINTS:  # copy them once for all the calls
                ends = jax.device_put(ends)
            for first in range(0, len(alphas), POINTS):
                some = alphas[first : first + POINTS]
                padded, count = np.resize(some, POINTS).astype(self.dtype), np.int32(len(some))
                found = [self._program(*ends, padded, count, *chunk) for chunk in self._chunks[split]]
                loss, predicted = (
                    np.concatenate([np.asarray(part) for part in parts], -1)[:count, ..., :examples]
                    for parts in zip(*found, strict=True)
                )
                losses.append(loss.mean(1, dtype=float))
                predictions.append(predicted)
        return LineValues(np.concatenate(losses), np.concatenate(predictions))
