"""Turns the `init` and `population` nodes into a cell's initializations."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from basinlab.analysis.levels import duplicate_ids
from basinlab.build.planes import FindMinima, resolve_plane
from basinlab.build.targets import blamed
from basinlab.config.schema import changed
from basinlab.config.spec import MAX_MEMBERS, InitSpec, PopulationSpec
from basinlab.data import Dataset
from basinlab.engine import initializers
from basinlab.engine.landscape import Objective
from basinlab.engine.layered import LayeredNetwork
from basinlab.engine.models import Network
from basinlab.engine.modules import LibraryModule
from basinlab.errors import InputError

_PLANE_KEYS = ("axes", "extent", "offset", "ranges", "spacing", "minima", "sweep", "cell", "store", "points")
# The optional keys of the `init` node, each with the kinds of initialization that take it.
_KEYS = {"grid": ("file",), "center": ("normal", "uniform", "plane")} | dict.fromkeys(_PLANE_KEYS, ("plane",))


@dataclass(frozen=True, eq=False)
class InitialPopulation:
    """A cell's initializations, and the settings that could only be resolved together with them.

    Attributes:
        init: The resolved `init` node.
        population: The `population` node, in which a file or a plane has set the number of initializations.
        initializer: Gives the initial weights.
        random: Whether the initializations are a random sample, and not a fixed set.
        per_member: The hyperparameters that vary by member, by their names in the job.
    """

    init: InitSpec
    population: PopulationSpec
    initializer: initializers.Initializer
    random: bool
    per_member: dict[str, np.ndarray] = field(default_factory=dict)


@lru_cache(maxsize=8)
def input_power(data: Dataset) -> tuple[float, float]:
    """Returns the mean and the largest ‖x‖² of the training set, counting the bias input."""
    squares = 1 + np.einsum("ij,ij->i", data.inputs, data.inputs)
    return float(squares.mean()), float(squares.max())


def default_scale(name: str, data: Dataset) -> float:
    """Chooses `init.scale=auto`, so that a first-layer unit's net input has a variance of about 1.

    Args:
        name: The kind of initialization.
        data: The data that the network is trained on.

    Returns:
        The scale, to one significant digit.
    """
    return 1.0 if name in initializers.VARIANCES else float(f"{input_power(data)[0] ** -0.5:.1g}")


def _read(path: str, size: int) -> np.ndarray:
    with blamed(f"init.path={path} must be a .npy array"), Path(path).expanduser().open("rb") as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
    if array.ndim != 2 or array.dtype.kind not in "fiu" or not len(array) or array.shape[1] != size:
        got = f"{array.dtype} of shape {array.shape}"
        raise InputError(f"init.path={path} must hold numbers of shape (initializations, {size}), not {got}")
    if not np.isfinite(array).all():
        raise InputError(f"init.path={path}: row {np.isfinite(array).all(1).argmin()} is not finite")
    return array.astype(np.float64)


def _is_grid(init: InitSpec, weights: np.ndarray) -> bool:
    """Whether a file's initializations are a fixed set, which adds no sampling error, or a random sample."""
    if init.grid is not None:
        return init.grid
    distinct = int(duplicate_ids(weights).max()) + 1
    if 1 < distinct < len(weights):
        raise InputError(
            f"init.path={init.path} repeats rows: only {distinct:,} of its {len(weights):,} are different. "
            "Copies are not independent draws, and would make the intervals too narrow. To train each "
            "initialization several times, save it once and set population.orders. If the rows are a fixed "
            "set, give init.grid=true; if they are independent draws that happen to agree, init.grid=false"
        )
    return distinct < len(weights)  # copies of a single initialization hold it fixed, as init=zeros does


def _check_keys(init: InitSpec, objective: Objective) -> None:
    """Raises InputError if the kind of initialization does not suit the model, or a key does not suit it."""
    built_in = isinstance(objective.model, Network | LayeredNetwork)
    if (init.name == "file") != (init.path is not None):
        raise InputError(
            "init=file and init.path go together: a .npy array (initializations, P) of flat weights"
        )
    if init.name == "model" and built_in:
        raise InputError("init=model is for a model._target_; this built-in model takes any other init")
    if init.name in initializers.VARIANCES and not built_in:
        raise InputError(
            f"init={init.name} is for built-in models; this one takes model, normal, uniform or file"
        )
    for key, takers in _KEYS.items():
        if getattr(init, key) is not None and init.name not in takers:
            raise InputError(f"init.{key} goes with init={' or '.join(takers)}, and this is init={init.name}")
    if init.center is not None and len(init.center) != objective.size:
        raise InputError(f"init.center takes {objective.size} numbers for this model, not {len(init.center)}")


def _from_model(objective: Objective, seed: int, count: int) -> initializers.FixedInit:
    is_built = isinstance(objective.model, LibraryModule) and objective.model.make is None
    draw = initializers.like_weights if is_built else initializers.from_model
    drawn = draw(objective, seed, count)
    if count > 1 and (drawn.weights == drawn.weights[0]).all():
        raise InputError(
            "init=model gives every initialization the same weights: the model's init must draw them "
            "from its key"
        )
    return drawn


def initial_population(
    init: InitSpec,
    population: PopulationSpec,
    seed: int,
    objective: Objective,
    data: Dataset,
    find_minima: FindMinima,
) -> InitialPopulation:
    """Checks and resolves the `init` node, and builds the initializer that it describes.

    Args:
        init: The `init` node, as it was requested.
        population: The `population` node.
        seed: The seed of the random draws.
        objective: The model and its loss, which give the shapes of the weights.
        data: The training set, from which `init.scale=auto` follows.
        find_minima: Reads the minima of a stored census, for `init.axes=minima`.

    Returns:
        The initializations, with both nodes resolved.
    """
    _check_keys(init, objective)
    if init.name in ("zeros", "file", "model"):
        init = changed(init, scale=None)
    elif init.scale is None:
        init = changed(init, scale=default_scale(init.name, data))

    if init.name == "plane":
        inits, orders = (init.resolution or 1) ** len(init.axes or ()), population.orders or 1
        if inits * orders > MAX_MEMBERS:
            raise InputError(
                f"init.resolution={init.resolution} makes {inits * orders:,} members, and the limit is "
                f"{MAX_MEMBERS:,}"
            )
        init, grid = resolve_plane(init, seed, objective, data, find_minima)
        population = changed(population, inits=inits, orders=orders)
        return InitialPopulation(init, population, grid.initializer, False, grid.per_member(orders))
    init = changed(init, resolution=None)  # it is not refused, so that a sweep can mix maps with other cells
    if init.path is not None:
        weights = _read(init.path, objective.size)
        init = changed(init, grid=_is_grid(init, weights))
        population = changed(population, inits=len(weights))
        return InitialPopulation(init, population, initializers.FixedInit(weights), not init.grid)
    if init.name == "model":
        return InitialPopulation(init, population, _from_model(objective, seed, population.inits), True)
    drawn = initializers.RandomInit(objective, init.name, init.scale or 0.0, seed, init.center)
    return InitialPopulation(init, population, drawn, bool(init.scale))
