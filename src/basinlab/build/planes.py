"""Resolves the settings of `init=plane`, and builds the grid of initializations that they describe."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from basinlab.analysis.directions import orthonormal, unit_vector
from basinlab.build.targets import takes_argument
from basinlab.config.layers import DENSE_KEYS
from basinlab.config.schema import changed
from basinlab.config.spec import InitSpec, ResolvedSpec
from basinlab.data import Dataset
from basinlab.engine.initializers import PlaneInit, RandomInit, two_random_directions
from basinlab.engine.landscape import Objective
from basinlab.errors import InputError

# Reads the three points of `init.axes=minima` from a store, with their landscape's settings.
FindMinima = Callable[[InitSpec, Objective, Dataset], tuple[InitSpec, dict[str, Any]]]

EXTENT = 5.0
MARGIN = 1.5  # a plane through three points reaches this many times as far as the farthest

# The hyperparameters that can be an axis, each with its name in a job and its default range.
HYPERPARAMETER_AXES: dict[str, tuple[str, tuple[float, float]]] = {
    "optimizer.lr": ("lr", (0.01, 100.0)),
    "init.scale": ("scale", (0.01, 10.0)),
    "loss.l2": ("l2", (1e-6, 0.1)),
    "optimizer.momentum": ("optimizer.momentum", (0.0, 0.99)),
    "optimizer.b1": ("optimizer.b1", (0.0, 0.99)),
    "optimizer.b2": ("optimizer.b2", (0.5, 0.999)),
}
_FRACTIONS = ("optimizer.momentum", "optimizer.b1", "optimizer.b2")


@dataclass(frozen=True, eq=False)
class Axis:
    """One axis of a plane.

    Attributes:
        name: Its label.
        values: At each pixel, the weight or the hyperparameter itself, or else the distance from the centre.
        log: Whether the values are spaced logarithmically.
    """

    name: str
    values: np.ndarray
    log: bool = False


@dataclass(frozen=True, eq=False)
class Grid:
    """The pixels of a plane.

    Attributes:
        initializer: Gives each pixel's initial weights.
        axes: Its one or two axes.
        points: The coordinates (3, 2) of the points that define the plane. It has no rows if none do.
    """

    initializer: PlaneInit
    axes: list[Axis]
    points: np.ndarray

    def per_member(self, orders: int) -> dict[str, np.ndarray]:
        """Returns each member's value of the hyperparameters that are axes, given the orders per pixel."""
        pixels = self.initializer.pixels(range(len(self.axes[0].values) ** len(self.axes)))
        return {
            HYPERPARAMETER_AXES[axis.name][0]: axis.values[n].repeat(orders)
            for axis, n in zip(self.axes, pixels, strict=True)
            if axis.name in HYPERPARAMETER_AXES
        }


@dataclass(frozen=True, eq=False)
class ThroughMinima(PlaneInit):
    """A plane through three minima of a stored census, with the `landscape_settings` of that census."""

    landscape: dict[str, Any]


def landscape_settings(spec: ResolvedSpec) -> dict[str, Any]:
    """Returns the settings that, together with the data, determine the loss landscape, by dotted key."""
    built = {"name"}
    if not spec.model.target:
        built |= {key for key in DENSE_KEYS if not spec.model.options.get(key)}  # those that are off
        if not spec.model.hidden:  # an MLP with no hidden layer is one unit
            built.add("activation")
    elif not takes_argument("model", spec.model, "hidden"):
        built.add("hidden")
    nodes = {
        "model": spec.model.model_dump(mode="json", by_alias=True, exclude=built),
        "loss": spec.loss.model_dump(mode="json", by_alias=True),
    }
    return {f"{group}.{key}": value for group, node in nodes.items() for key, value in node.items()}


def _through_points(
    init: InitSpec, objective: Objective, data: Dataset, find_minima: FindMinima
) -> tuple[InitSpec, dict[str, Any] | None]:
    landscape = None
    if init.points is None:
        init, landscape = find_minima(init, objective, data)
    elif (init.minima, init.sweep, init.cell) != (None, None, None):
        raise InputError("give init.points, or init.minima with init.sweep and init.cell, but not both")
    if {len(point) for point in init.points or ()} != {objective.size}:
        raise InputError(f"init.points takes three lists of {objective.size} numbers, the flat weights")
    if init.center is not None:
        raise InputError("init.center would move the plane off its three points; zoom with init.offset")
    reach = abs(grid_of(changed(init, extent=1.0), 0, objective).points).max()
    return changed(init, extent=init.extent or float(f"{MARGIN * reach:.2g}")), landscape


def _ranges(init: InitSpec, keys: list[str]) -> tuple[tuple[float, float], ...] | None:
    ranges = init.ranges or tuple(HYPERPARAMETER_AXES[key][1] for key in keys)
    if len(ranges) != len(keys):
        raise InputError(
            f"init.ranges takes one [low, high] for each hyperparameter among init.axes, and it has "
            f"{len(keys)}"
        )
    for key, (low, high) in zip(keys, ranges, strict=True):
        if not 0 <= low < high <= (1 if key in _FRACTIONS else np.inf):
            top = " <= 1" * (key in _FRACTIONS)
            raise InputError(f"init.ranges: {key} needs 0 <= low < high{top}, not [{low}, {high}]")
        if low == 0 and init.spacing == "log":
            raise InputError(f"init.spacing=log needs a range above 0, and that of {key} begins at 0")
    return ranges or None


def resolve_plane(
    init: InitSpec, seed: int, objective: Objective, data: Dataset, find_minima: FindMinima
) -> tuple[InitSpec, Grid]:
    """Checks and resolves the `init` node of a plane, so that `grid_of` needs no store afterwards.

    Args:
        init: The `init` node, in which `init.scale` already has its value.
        seed: The seed of the centre and of any random directions.
        objective: The model and its loss.
        data: The training set.
        find_minima: Reads the minima of a stored census, for `init.axes=minima`.

    Returns:
        The resolved node, and its grid.
    """
    axes = init.axes or ()
    if not axes or init.resolution is None:
        raise InputError("a plane needs init.axes and init.resolution; init=plane gives them defaults")
    for axis in axes:
        if isinstance(axis, str) and axis not in ("random", "minima", *HYPERPARAMETER_AXES):
            raise InputError(
                "init.axes takes flat indices, random, minima or one of "
                f"{', '.join(HYPERPARAMETER_AXES)}, not {axis}"
            )
    if "minima" in axes and axes != ("minima", "minima"):
        raise InputError("init.axes=minima sets both axes, so it cannot be one of a list")
    if len(set(axes)) < len(axes) and axes[0] not in ("random", "minima"):
        raise InputError(f"init.axes must be two different axes, not {list(axes)}")
    keys = [axis for axis in axes if isinstance(axis, str) and axis in HYPERPARAMETER_AXES]
    moving = len(axes) - len(keys)
    if init.offset is not None and len(init.offset) != moving:
        raise InputError(
            f"init.offset takes a number for each axis that is not a hyperparameter, here {moving}"
        )
    if init.extent is not None and not moving:
        raise InputError("init.extent does not apply where every axis is a hyperparameter; use init.ranges")
    init = changed(init, ranges=_ranges(init, keys), spacing=init.spacing if keys else None)

    landscape = None
    if "minima" in axes:
        init, landscape = _through_points(init, objective, data, find_minima)
    elif given := [key for key in ("points", "minima", "sweep", "cell") if getattr(init, key) is not None]:
        raise InputError(f"init.{given[0]} goes with init.axes=minima")
    drawn = init.center is None and init.points is None and "init.scale" not in axes
    extent = (init.extent or EXTENT) if moving else None
    # The store's address may hold a password.
    init = changed(init, scale=init.scale if drawn else None, extent=extent, store=None)
    grid = grid_of(init, seed, objective)
    if landscape is not None:
        grid = replace(grid, initializer=ThroughMinima(**vars(grid.initializer), landscape=landscape))
    return init, grid


def _directions(init: InitSpec, axes: list[int | str], draws: np.ndarray) -> np.ndarray:
    if init.points is not None:
        first, *others = np.array(init.points)
        return orthonormal(others - first, "the three points of init.axes=minima lie on one line")
    size = draws.shape[1]
    vectors = [
        unit_vector(a, size, "init.axes") if isinstance(a, int) else draws[k] for k, a in enumerate(axes)
    ]
    message = "this model has one weight, so init.axes takes one direction"
    return orthonormal(vectors, message, [isinstance(axis, int) for axis in axes])


def grid_of(init: InitSpec, seed: int, objective: Objective) -> Grid:
    """Builds the grid that a resolved `init` node describes."""
    assert init.axes and init.resolution  # a cell that is not a plane has neither
    count, size = init.resolution, objective.size
    draws = two_random_directions(objective, seed)
    if init.points is not None:
        center = np.mean(init.points, axis=0)
    elif init.center is not None:
        center = np.array(init.center)
    else:
        center = RandomInit(objective, "normal", 1.0 if init.scale is None else init.scale, seed)(range(1))[0]
    center = center.astype(np.float64)

    moving = [k for k, axis in enumerate(init.axes) if axis not in HYPERPARAMETER_AXES]
    directions = np.zeros((len(init.axes), size))
    steps, factors = np.zeros((len(init.axes), count)), np.ones((len(init.axes), count))
    if init.extent is not None:  # it is None where every axis is a hyperparameter
        directions[moving] = _directions(init, [init.axes[k] for k in moving], draws)
        steps[moving] = np.linspace(-init.extent, init.extent, count) + np.reshape(init.offset or 0, (-1, 1))

    axes, ranges = [], iter(init.ranges or ())
    for k, axis in enumerate(init.axes):
        if isinstance(axis, int) and "init.scale" in init.axes:  # the weight itself varies along both axes
            axes.append(Axis(f"change in weight {axis}", steps[k]))
        elif isinstance(axis, int):
            axes.append(Axis(f"weight {axis}", center[axis] + steps[k]))
        elif axis in HYPERPARAMETER_AXES:
            low, high = next(ranges)
            log = init.spacing == "log" if init.spacing else low > 0 and axis not in _FRACTIONS
            axes.append(Axis(axis, (np.geomspace if log else np.linspace)(low, high, count), log))
            if axis == "init.scale":
                # Gains and running variances are not drawn at random, so the step undoes their scaling.
                undrawn = RandomInit(objective, "normal", 0.0, seed)(range(1))[0] != 0
                factors[k], steps[k], directions[k] = axes[-1].values, 1 - axes[-1].values, center * undrawn
        elif axis == "random":
            axes.append(Axis(f"random direction {k + 1}", steps[k]))
        else:
            axes.append(Axis(("direction from A to B", "direction across, towards C")[k], steps[k]))
    points = np.einsum("np,kp->nk", np.reshape(init.points or (), (-1, size)) - center, directions)
    return Grid(PlaneInit(center, directions, steps, factors), axes, points)
