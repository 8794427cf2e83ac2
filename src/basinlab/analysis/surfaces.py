"""Evaluates the loss along a line or over a plane in weight space."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from basinlab.analysis.census.field import Field
from basinlab.analysis.census.spectrum import extreme_eigenpairs
from basinlab.analysis.census.values import losses
from basinlab.analysis.connectivity.corrections import BatchStatistics, calibration_batch
from basinlab.analysis.directions import orthonormal, unit_vector
from basinlab.analysis.parallel import map_rows
from basinlab.analysis.serial import one_thread
from basinlab.analysis.slices import Path, Surface
from basinlab.engine.initializers import two_random_directions
from basinlab.engine.landscape import Landscape

# The named directions. If a name is given for both axes, they take its first and its second direction.
KINDS = ("random", "hessian", "flattest", "pca", "path")
MARGIN = 1.3  # a window that is fitted to the trajectories is this many times as wide as they are
CHUNK = 2**22  # the number of weights that are held in memory at once
PART_WORK = 2**29  # points × weights × examples in one worker's part: about half a second


class Trajectory(NamedTuple):
    """A member's weights (points, P) during training. `slices.Path` describes the other fields."""

    member: int
    order: str
    twin: bool
    cut: bool
    updates: np.ndarray
    weights: np.ndarray  # (points, P)


def loss_at(landscape: Landscape, weights: np.ndarray) -> np.ndarray:
    """Returns the loss at each row of `weights`, computed in float64."""
    return losses(Field.of(landscape), weights)


class _Losses:
    """Evaluates the loss at any weights, after measuring any running statistics anew for those weights."""

    def __init__(self, landscape: Landscape) -> None:
        self._field, self._statistics, objective = Field.of(landscape), None, landscape.objective
        if objective.trainable is not None:
            batch = calibration_batch(objective, np.asarray(landscape.inputs), "float64")
            self._statistics = BatchStatistics(objective, batch)

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        if self._statistics:
            weights = np.array([self._statistics(row, row)(0.0) for row in weights])
        return losses(self._field, weights)


def _on_plane(plane: tuple[_Losses, np.ndarray, np.ndarray], places: np.ndarray) -> list[np.ndarray]:
    loss, center, directions = plane
    return [loss(center + sum(map(np.outer, places.T, directions)))]


def _with_positive_sign(vectors: np.ndarray) -> np.ndarray:
    """An eigenvector's sign is arbitrary, so its largest entry is made positive."""
    return vectors * np.sign(np.take_along_axis(vectors, abs(vectors).argmax(1)[:, None], 1))


def _named_directions(
    kind: str, landscape: Landscape, center: np.ndarray, paths: Sequence[Trajectory], seed: int
) -> list[tuple[str, np.ndarray]]:
    """Returns the first two directions of a kind, or as many as there are, each with its label."""
    if kind == "random":  # the same directions as init=plane uses
        draws = two_random_directions(landscape.objective, seed)
        return [(f"random direction {k + 1}", draw) for k, draw in enumerate(draws)]
    if kind == "path":
        return [
            (
                f"{'along' if not k else 'towards'} the move of member {path.member}"
                + " (batch)" * path.twin,
                move,
            )
            for k, path in enumerate(paths[:2])
            for move in [path.weights[-1] - path.weights[0]]
        ]
    if kind == "pca":
        points = np.vstack([center, *(path.weights for path in paths)]) - center
        _, spreads, vectors = np.linalg.svd(points, full_matrices=False)
        shares = spreads[:2] ** 2 / (np.square(spreads).sum() or 1)
        names = [f"principal axis {k + 1} ({share:.1%})" for k, share in enumerate(shares)]
    else:
        values, vectors = extreme_eigenpairs(Field.of(landscape), center, kind == "hessian")
        word = "stiffest" if kind == "hessian" else "flattest"
        names = [f"{'next ' * k}{word} (λ = {v:.2g})" for k, v in enumerate(values)]
    return list(zip(names, _with_positive_sign(vectors[:2]), strict=True))


def _directions(
    axes: Sequence[int | str],
    landscape: Landscape,
    center: np.ndarray,
    paths: Sequence[Trajectory],
    seed: int,
) -> tuple[list[str], np.ndarray]:
    with one_thread():
        kinds = {
            kind: iter(_named_directions(kind, landscape, center, paths, seed))
            for kind in KINDS
            if kind in axes
        }
    names, vectors = zip(
        *(
            (f"weight {axis}", unit_vector(axis, len(center), "surface.axes"))
            if isinstance(axis, int)
            else next(kinds[axis], ("", 0 * center))
            for axis in axes
        ),
        strict=True,
    )
    message = (
        f"surface.axes {list(axes)} give no line or plane here: a direction is zero, or the two coincide"
    )
    return list(names), orthonormal(vectors, message, [isinstance(axis, int) for axis in axes])


def error_surface(
    landscape: Landscape,
    axes: Sequence[int | str],
    center: np.ndarray,
    trajectories: Sequence[Trajectory],
    resolution: int,
    extent: float | None = None,
    seed: int = 0,
    workers: int = 1,
) -> Surface:
    """Evaluates the loss on a line or a plane, and projects trajectories onto it.

    A slice can show a barrier that a path in the full space goes around. A trajectory that lies far from the
    slice need not cross its contours downhill. Running statistics are part of no direction and no distance.
    They are measured anew at every point, those of the trajectories included.

    Args:
        landscape: The loss.
        axes: One or two directions. Each is the flat index of a weight, or one of KINDS.
        center: The weights that the slice passes through.
        trajectories: The trajectories to project.
        resolution: The number of points along each axis.
        extent: How far the window reaches from the centre. By default the window is the square that holds the
            centre and the projected trajectories, with a margin.
        seed: The seed of the random directions.
        workers: The number of threads.
    """
    center, evaluate = center.astype(float), _Losses(landscape)
    if (trainable := landscape.objective.trainable) is not None:
        trajectories = [t._replace(weights=np.where(trainable, t.weights, center)) for t in trajectories]
    names, directions = _directions(axes, landscape, center, trajectories, seed)
    origin = np.array([center[axis] if isinstance(axis, int) else 0.0 for axis in axes])
    paths = []
    for member, order, twin, cut, updates, weights in trajectories:
        along = np.einsum("np,kp->nk", weights - center, directions)
        off = np.linalg.norm(weights - center - np.einsum("nk,kp->np", along, directions), axis=1)
        paths.append(Path(member, order, twin, cut, updates, origin + along, off, evaluate(weights)))

    middle = origin
    if extent is None:
        places = np.vstack([origin, *(path.place for path in paths)])
        middle = (places.min(0) + places.max(0)) / 2
        extent = MARGIN * float(np.ptp(places, axis=0).max()) / 2 or 1.0
    coordinates = middle[:, None] + np.linspace(-extent, extent, resolution)
    grid = np.stack(np.meshgrid(*(coordinates - origin[:, None])), axis=-1)
    most = min(CHUNK, PART_WORK // np.shape(landscape.inputs)[0]) // len(center)
    plane = evaluate, center, directions
    (loss,) = map_rows(_on_plane, plane, grid.reshape(-1, len(axes)), most=most, workers=workers)
    return Surface(names, center, directions, origin, coordinates, loss.reshape(grid.shape[:-1]), paths)
