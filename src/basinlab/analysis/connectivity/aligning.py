"""Matches the hidden units of one network to those of another, for any model whose symmetries are known."""

from collections.abc import Iterator, Mapping
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from basinlab.analysis.census import Symmetry, align
from basinlab.analysis.connectivity.corrections import calibration_batch
from basinlab.analysis.connectivity.lines import Flat
from basinlab.analysis.connectivity.symmetries import as_layered, declared, groups_of, layer_groups
from basinlab.analysis.matching import best_assignments, match_weights, rearranged
from basinlab.engine.compiler import arithmetic, compile_once, lower
from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.models import ACTIVATIONS, Network
from basinlab.engine.modules import LibraryModule
from basinlab.errors import InputError, one_line

Alignment = bool | Literal["weights", "activations"]

TIE_BREAK = 1e-2  # the weight of the distance between pre-activations, beside a correlation of up to 1

# For each group of units, for each place where they are computed: their activations and pre-activations.
Activity = dict[str, list[tuple[Float[Array, "units samples"], Float[Array, "units samples"]]]]


def check_alignment(objective: Objective, by: Alignment, key: str, target: str | None) -> None:
    """Raises InputError unless the model can be aligned in this way.

    Args:
        objective: The model and its loss.
        by: The kind of alignment.
        key: The setting that asks for it, such as "effects.align=true".
        target: The `model._target_`, for the message.
    """
    if not by:
        return
    if (groups := groups_of(objective)) is None:
        raise InputError(
            f"{key} needs to know which hidden units are interchangeable, and model._target_={target} does "
            "not say. Give the model a dictionary permutation_axes, which names the axes that permute "
            "together, or a method units(weights). docs/connectivity.md shows both"
        )
    if by != "activations" or as_layered(objective):
        return
    advice = f"{key} needs a method of model._target_={target}, activations, that gives each group's values"
    if not callable(declared(objective, "activations")):
        raise InputError(f"{advice}, as docs/connectivity.md shows. Or match the units by their weights")
    try:
        shapes = np.zeros(objective.size, "float32"), np.zeros((2, objective.inputs), "float32")
        found = jax.eval_shape(lambda flat, x: _activity(objective, flat, x), *shapes)
    except Exception as error:  # whatever the user's code raises
        raise InputError(f"{advice} in a dictionary, but it failed: {one_line(error)}") from error
    for group in groups:
        if {values.shape[0] for values, _ in found.get(group.name, ())} != {group.units}:
            raise InputError(f"{advice}, but under {group.name!r} it gives no array of {group.units} units")


def default_alignment(objective: Objective) -> Alignment:
    """Returns "weights" if a model's units are known, but True if their signs can be flipped too.

    Under permutations alone, two tanh networks that compute the very same function can have a barrier.
    """
    if not (groups := groups_of(objective, flips=True)):
        return False
    logistic = isinstance(objective.model, Network) and objective.model.activation == "logistic"
    return True if logistic or any(group.flips for group in groups) else "weights"


def _activity(objective: Objective, flat: Array, x: Array) -> Activity:
    weights, found = objective.unflatten(flat), Activity()
    if network := as_layered(objective):
        names = layer_groups(network)

        def hook(layer: int, z: Array) -> Array:
            rows = z.reshape(len(z), -1)
            found.setdefault(names[layer], []).append((ACTIVATIONS[network.activation](rows), rows))
            return z

        network.forward(weights, x, hook=hook)
        return found
    model = objective.model
    if isinstance(model, LibraryModule):
        given: Mapping = model.call_method("activations", weights, x)
    else:
        given = jax.vmap(declared(objective, "activations"), (None, 0))(weights, x)
    axis = 1 if isinstance(model, LibraryModule) and model.channels_first else -1
    for name, arrays in given.items():
        rows = [jnp.moveaxis(each, axis, 0).reshape(each.shape[axis], -1) for each in jax.tree.leaves(arrays)]
        found[name] = [(each, each) for each in rows]
    return found


def second_moments(objective: Objective, a: Array, b: Array, x: Array) -> dict[str, list[tuple]]:
    """Returns sums over the samples, from which `_scores` finds correlations and distances."""

    def sums(p: Array, q: Array) -> tuple[Array, ...]:
        return jnp.inner(p, q), p.sum(1), q.sum(1), (p * p).sum(1), (q * q).sum(1), jnp.array(p.shape[1])

    first, second = _activity(objective, a, x), _activity(objective, b, x)
    return jax.tree.map(sums, first, second)


def _scores(activations: tuple, pre_activations: tuple) -> Float[np.ndarray, "units units"]:
    """Scores each pair of units by their correlation. Dead units have none, so distances break the ties."""
    products, first, second, first_squares, second_squares, count = activations
    deviations = []
    for total, squares in ((first, first_squares), (second, second_squares)):
        variance = squares - total**2 / count
        deviations.append(np.sqrt(np.where(variance > 1e-12 * squares, variance, np.inf)))
    correlation = (products - np.outer(first, second) / count) / np.outer(*deviations)
    products, _, _, first_squares, second_squares, _ = pre_activations
    sizes = first_squares[:, None] + second_squares
    return correlation + TIE_BREAK * 2 * products / np.maximum(sizes, np.finfo(float).tiny)


class Aligner:
    """Rearranges one network's hidden units to match another's. Its function never changes.

    Args:
        landscape: The loss that the networks were trained on. Activations are compared on its examples.
        by: How to match the units, which `check_alignment` must have accepted. False changes nothing.
            "weights" reorders them to bring the weights near (`match_weights`). "activations" reorders them
            so that the sum of the correlations between matched units is highest (Li et al. 2016,
            arXiv:1511.07543). True matches the weights, and also uses the model's other known symmetries.
    """

    def __init__(self, landscape: Landscape, by: Alignment) -> None:
        objective = landscape.objective
        self._objective, self._by = objective, by
        self._groups = groups_of(objective, flips=by is True) or () if by else ()
        self._symmetry = Symmetry.of(landscape) if by is True and type(objective.model) is Network else None
        if by == "activations":
            self._batch = calibration_batch(objective, np.asarray(landscape.inputs), "float64")

    def __call__(self, a: Flat, b: Flat) -> Flat:
        """Returns the weights `b`, with their units matched to those of `a`."""
        if self._symmetry:
            return align(self._symmetry, a, b).astype(b.dtype)
        if not self._groups:
            return b
        if self._by != "activations":
            return rearranged(b[None], match_weights(self._groups, a, b[None]))[0]
        totals = jax.tree.map(lambda *parts: sum(parts), *self._chunk_sums(a, b))
        moved = b[None].copy()
        for group in self._groups:
            scores = np.sum([_scores(*each) for each in totals[group.name]], 0, keepdims=True)
            group.move(moved, best_assignments(scores))
        return moved[0]

    def _chunk_sums(self, a: Flat, b: Flat) -> Iterator[dict[str, list[tuple]]]:
        """Yields the sums of each chunk. In float32, rounding would decide between similar units."""
        chunks = -(-len(self._batch) // self._objective.chunk)
        length = len(self._batch) // chunks
        with arithmetic("float64"):
            ends = jax.device_put([a.astype(float), b.astype(float)])
            for x in self._batch[: chunks * length].reshape(chunks, length, -1):
                lowered = lower(second_moments, self._objective, *ends, x)
                yield jax.device_get(compile_once(lowered, True, quickly=True)(*ends, x))
