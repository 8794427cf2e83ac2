"""Which weights of a model move together when its hidden units are reordered."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from basinlab.analysis.census.symmetry import declared_units
from basinlab.analysis.classes import logit_objective
from basinlab.analysis.matching import Tensor, UnitGroup, layer_tensors, unit_groups
from basinlab.engine.evaluation import outputs
from basinlab.engine.landscape import Objective
from basinlab.engine.layered import LayeredNetwork
from basinlab.engine.models import Network, WithStatistics
from basinlab.engine.modules import ConvolvingModel, LibraryModule
from basinlab.errors import InputError

ODD_ACTIVATIONS = ("tanh", "linear")


def as_layered(objective: Objective) -> LayeredNetwork | None:
    """Returns a built-in model as a `LayeredNetwork`, or None for a user's own."""
    model = objective.model
    if isinstance(model, Network):
        return LayeredNetwork.of(model, objective.inputs)
    return model if isinstance(model, LayeredNetwork) else None


def declared(objective: Objective, name: str) -> Any:
    """Returns an attribute of a user's own model or module, or None."""
    model = objective.model.model if isinstance(objective.model, ConvolvingModel) else objective.model
    return getattr(model.module if isinstance(model, LibraryModule) else model, name, None)


def layer_groups(network: LayeredNetwork) -> list[str]:
    """Names the group of each hidden layer's units. A residual layer is in that of the layer before it."""
    names: list[str] = []
    for number, layer in enumerate(network.layers):
        names.append(names[-1] if layer.residual else f"layer {number}")
    return names


@lru_cache(maxsize=8)
def groups_of(objective: Objective, flips: bool = False) -> tuple[UnitGroup, ...] | None:
    """Returns a model's groups of interchangeable units.

    Args:
        objective: The model and its loss.
        flips: Whether to allow the sign flips that leave a built-in network's function unchanged.

    Returns:
        The groups, of which a model without hidden layers has none. None if they are unknown.

    Raises:
        InputError: If what a user's model declares does not fit its weights, or changes its outputs.
    """
    indices = objective.unflatten(np.arange(objective.size))
    if network := as_layered(objective):
        names = layer_groups(network)
        pooled = {name for name, layer in zip(names, network.layers, strict=True) if layer.pool}
        odd = flips and network.activation in ODD_ACTIVATIONS and not network.norm
        return unit_groups(_built_in(network, indices, objective.outputs), set(names) - pooled if odd else ())
    if (axes := declared(objective, "permutation_axes")) is not None:
        groups = unit_groups(_declared(axes, indices))
        _check_function(objective, groups)
        return groups
    if (units := declared_units(objective)) is not None:
        return unit_groups([Tensor(units, ("units", None))])
    return None


def _built_in(network: LayeredNetwork, matrices: list[np.ndarray], outputs: int) -> Iterator[Tensor]:
    names = [None, *layer_groups(network), None]
    for matrix, role in zip(matrices, network.roles(outputs), strict=True):
        source, own = names[role.layer : role.layer + 2]
        if role.sources:
            yield from layer_tensors(matrix, network.bias, own, source, role.sources)
        else:
            yield Tensor(matrix, (own, None))


def _by_path(tree: Any) -> dict[str, np.ndarray]:
    """Names the leaves as in "layers.0.weight". Flax wraps each in a variable, which is left out."""
    leaves = jax.tree.leaves_with_path(tree)
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value"): leaf
        for path, leaf in leaves
    }


def _declared(declaration: Any, indices: Any) -> list[Tensor]:
    """Reads `permutation_axes`, which docs/connectivity.md describes."""
    parts = indices if isinstance(indices, WithStatistics) else WithStatistics(indices, ())
    params = _by_path(parts.params)
    leaves = params | _by_path(parts.statistics)
    listed = ", ".join(f"{path!r} {leaf.shape}" for path, leaf in leaves.items())
    if not isinstance(declaration, Mapping) or not declaration:
        raise InputError(f"permutation_axes must be a dictionary, with an entry for some of {listed}")
    units: dict[str, int] = {}
    for path, axes in declaration.items():
        if path not in leaves:
            raise InputError(f"permutation_axes names {path!r}, but the model's arrays are {listed}")
        if not isinstance(axes, tuple | list) or len(axes) != leaves[path].ndim:
            raise InputError(
                f"permutation_axes[{path!r}] needs a tuple with one entry for each axis of the shape "
                f"{leaves[path].shape}, not {axes!r}"
            )
        for name, length in zip(axes, leaves[path].shape, strict=True):
            if isinstance(name, str) and units.setdefault(name, length) != length:
                raise InputError(
                    f"permutation_axes gives the name {name!r} to axes of length {units[name]} and {length}. "
                    f"For a flattened axis, write (..., {name!r}) or ({name!r}, ...)"
                )
    return [
        _unflattened(path, leaves[path], axes, units)._replace(trained=path in params)
        for path, axes in declaration.items()
    ]


def _unflattened(path: str, indices: np.ndarray, axes: tuple, units: Mapping[str, int]) -> Tensor:
    """Splits each flattened axis, such as `(..., "channels")`, into its two axes."""
    shape: list[int] = []
    names: list[str | None] = []
    for axis, length in zip(axes, indices.shape, strict=True):
        if axis is None or isinstance(axis, str):
            shape, names = [*shape, length], [*names, axis]
            continue
        name = next((name for name in units if axis in ((..., name), (name, ...))), None)
        if name is None or length % units[name]:
            raise InputError(
                f"permutation_axes[{path!r}] has the entry {axis!r} for an axis of length {length}. An entry "
                "is None, a name, or a name beside ... for an axis whose length is a multiple of its units"
            )
        shape += [units[name] if part == name else length // units[name] for part in axis]
        names += [name if part == name else None for part in axis]
    return Tensor(indices.reshape(shape), tuple(names))


def _check_function(objective: Objective, groups: tuple[UnitGroup, ...]) -> None:
    """Refuses groups whose reordering changes the logits of a network with random weights."""
    rng = np.random.default_rng(0)
    # No axis is known to be the fan-in. This scale neither saturates the units nor lets the signal vanish.
    scales = [
        np.full(leaf.size, leaf.size**-0.25) for leaf in jax.tree.leaves(objective.template) if leaf.size
    ]
    weights = rng.normal(size=objective.size) * np.concatenate(scales)
    if objective.trainable is not None:  # variances and counters must be positive
        weights = np.where(objective.trainable, weights, rng.uniform(0.6, 1.4, objective.size))
    copies = np.tile(weights, (1 + len(groups), 1))
    for row, group in enumerate(groups, 1):
        group.move(copies[row : row + 1], np.roll(np.arange(group.units), 1)[None])
    original, *moved = outputs(logit_objective(objective), copies, rng.normal(size=(8, objective.inputs)))
    for group, logits in zip(groups, moved, strict=True):
        if not np.allclose(logits, original, 1e-6, 1e-6 * np.nanstd(original), equal_nan=True):
            raise InputError(
                f"reordering the units that permutation_axes calls {group.name!r} changes the model's "
                "outputs, so an axis that runs over them is missing or misnamed. Check the biases, any "
                "normalisation and its running statistics, and the layers that read those units"
            )
