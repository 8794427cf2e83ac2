"""The loss over a line or a plane in weight space, with the members' training paths projected onto it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from basinlab.analysis.directions import unit_vector
from basinlab.config.schema import Auto, Count, Listed, NonNegativeInt, Number, changed
from basinlab.config.spec import Axes, Point
from basinlab.errors import InputError
from basinlab.measurements.kit.base import CellContext, Measurement, Resources, Settings, trained_size
from basinlab.measurements.kit.checks import check_member, check_replay
from basinlab.measurements.kit.columns import ColumnDescriptions
from basinlab.measurements.kit.results import Results
from basinlab.store import records
from basinlab.store.records import Findings

if TYPE_CHECKING:
    from basinlab.analysis.surfaces import Trajectory
    from basinlab.engine.job import Job

PATH_WEIGHTS = 2**22  # the most that are kept of one path: 32 MiB in float64
CUT_DISTANCE = 10  # a diverging path is cut this many times (1 + ‖w₀‖) from its initial weights w₀


class SurfaceSettings(Settings):
    """The config node `surface`."""

    axes: Axes
    members: Annotated[tuple[NonNegativeInt, ...], Listed, Field(min_length=1, max_length=16)]
    batch: bool
    center: Annotated[Literal["start", "end", "mean"] | Point | None, Auto]
    extent: Annotated[Annotated[Number, Field(gt=0)] | None, Auto]
    resolution: Annotated[Count, Field(ge=2, le=2048)]
    points: Annotated[Count, Field(le=10**6)]


def _resolve(settings: SurfaceSettings, context: CellContext) -> SurfaceSettings:
    from basinlab.analysis.surfaces import KINDS

    if not settings.enabled:
        return changed(settings, enabled=False)
    job, size = context.job, context.job.program.objective.size
    if "l2" in job.hyperparams.per_member:
        raise InputError("a surface needs one landscape, and here the weight decay varies by member")
    axes = settings.axes
    for axis in axes:
        if isinstance(axis, int):
            unit_vector(axis, trained_size(job), "surface.axes")
        elif axis not in KINDS:
            raise InputError(f"surface.axes takes flat indices or {', '.join(KINDS)}, not {axis}")
    if len(axes) > size or (len(set(axes)) < len(axes) and axes[0] not in KINDS):
        raise InputError(
            f"surface.axes: {list(axes)} are not two different directions of this model's {size}; "
            f"a line is written [{axes[0]}]"
        )
    batch = settings.batch and job.steps_per_epoch > 1
    if axes == ("path", "path") and len(set(settings.members)) == 1 and not batch:
        raise InputError("surface.axes=path needs two paths; the line along one is written [path]")
    check_member("surface.members", max(settings.members), job.members)
    if isinstance(settings.center, tuple) and len(settings.center) != size:
        raise InputError(f"surface.center takes {size} numbers for this model, not {len(settings.center)}")
    return changed(settings, batch=batch)


def _seconds(settings: SurfaceSettings, context: CellContext) -> float:
    job = context.job
    epochs = job.epochs * (1 + job.steps_per_epoch * settings.batch)
    passes = settings.resolution ** len(settings.axes) + len(settings.members) * epochs
    return 2 + 1e-9 * passes * job.examples * job.program.objective.cost


def _full_batch_job(job: Job, member: int, initial_weights: np.ndarray, updates: int) -> Job:
    """Returns a job for full-batch descent with one member's initialization and hyperparameters."""
    from basinlab.engine.initializers import FixedInit
    from basinlab.engine.orders import STORED_ORDER
    from basinlab.engine.tuning import Workload, choose_layout

    augmented = job.program.augmentation is not None
    program = replace(
        job.program,
        layout=choose_layout(
            Workload(job.program.objective, 1, job.examples, True, job.program.dtype, augmented)
        ),
        order=STORED_ORDER,
        batch_size=job.examples,
        stops=(),
        observer=None,
    )
    member_values = {name: values[member] for name, values in job.hyperparams.per_member.items()}
    hyperparams = job.hyperparams.with_per_member(member_values)
    hyperparams = hyperparams._replace(  # an epoch is now one update
        decay_epochs=hyperparams.decay_epochs * job.steps_per_epoch,
        warmup_epochs=hyperparams.warmup_epochs and hyperparams.warmup_epochs * job.steps_per_epoch,
    )
    population = replace(job.population, initializer=FixedInit(initial_weights[None]), inits=1, orders=None)
    return replace(job, program=program, population=population, epochs=updates, hyperparams=hyperparams)


def _trajectory(job: Job, member: int, epochs: int, points: int) -> tuple[Trajectory, np.ndarray]:
    """Replays a member. Returns its path, without the name of its order, and its final weights."""
    from basinlab.analysis.surfaces import Trajectory, loss_at
    from basinlab.engine.replay import replay
    from basinlab.engine.training import DIVERGENCE

    points = min(points, max(PATH_WEIGHTS // job.program.objective.size, 16))
    path, end = replay(job, member, epochs, max(1, -(-epochs * job.steps_per_epoch // points)))
    weights = path.weights.astype(float)
    first, last = loss_at(job.landscape, weights[[0, -1]])
    diverged, kept = not last <= DIVERGENCE * max(1, first), len(weights)
    if diverged:
        with np.errstate(over="ignore", invalid="ignore"):
            radius = CUT_DISTANCE * (1 + np.linalg.norm(weights[0]))
            near = np.linalg.norm(weights - weights[0], axis=1) < radius
        kept = int(np.append(near, False).argmin())
    return Trajectory(member, "", False, diverged, path.updates[:kept], weights[:kept]), end


def _trajectories(settings: SurfaceSettings, context: CellContext, results: Results) -> list[Trajectory]:
    job, cell, order = context.job, context.number, context.spec.order
    trained = results.files(cell).table(records.MEMBERS)["epochs"]
    paths = []
    for member in dict.fromkeys(settings.members):
        epochs = int(trained[member])
        path, end = _trajectory(job, member, epochs, settings.points)
        check_replay(results, cell, member, end)
        paths.append(path._replace(order=order.target or order.name))
        if settings.batch:
            full_batch = _full_batch_job(job, member, path.weights[0], epochs * job.steps_per_epoch)
            path, _ = _trajectory(full_batch, 0, full_batch.epochs, settings.points)
            paths.append(path._replace(member=member, order="batch", twin=True))
    return paths


def _center(settings: SurfaceSettings, paths: list[Trajectory]) -> np.ndarray:
    where = settings.center or ("mean" if "pca" in settings.axes else "start" if paths[0].cut else "end")
    if isinstance(where, tuple):
        return np.array(where)
    if where == "mean":
        return np.vstack([path.weights for path in paths]).mean(0)
    return paths[0].weights[0 if where == "start" else -1]


def _run(settings: SurfaceSettings, context: CellContext, results: Results, resources: Resources) -> Findings:
    from basinlab.analysis.surfaces import error_surface

    paths = _trajectories(settings, context, results)
    resources.report_progress(0.5)
    window = settings.resolution, settings.extent, context.spec.seed, resources.workers
    surface = error_surface(context.job.landscape, settings.axes, _center(settings, paths), paths, *window)
    return Findings({}, {"surface_paths": surface.distances()}, surface.to_arrays())


COLUMNS: ColumnDescriptions = {
    "surface_paths": {
        "member": "The member at whose initialization the path begins.",
        "order_name": "The order of examples that made the path.",
        "twin": "Whether this is batch descent from that initialization, and not the member itself.",
        "cut": "Whether the path diverged, and is kept only while it is near its initialization.",
        "off_max": "The path's greatest distance from the line or plane.",
        "off_rms": "The root mean square of that distance.",
        "off_start": "That distance at the path's beginning.",
        "off_end": "That distance at its end.",
        "span": "The diagonal of the box that holds the path's projection.",
    },
}


def _memory(settings: SurfaceSettings, context: CellContext, threads: int) -> int:
    """The directions take one thread of a census, and each thread holds a few copies of its points."""
    from basinlab.analysis.census.cost import census_bytes
    from basinlab.analysis.surfaces import CHUNK

    job, size = context.job, context.job.program.objective.size
    grid, path = settings.resolution ** len(settings.axes), min(settings.points * size, PATH_WEIGHTS)
    paths = len(settings.members) * (1 + settings.batch) * max(path, 16 * size)
    points = threads * max(min(grid * size, CHUNK), size)
    return 4 * 8 * (2 * grid + paths + points) + census_bytes(job.program.objective, job.examples, 1, True, 1)


MEASUREMENT = Measurement(
    SurfaceSettings,
    _resolve,
    _run,
    computes="the loss surface",
    seconds=_seconds,
    memory=_memory,
    sized_by=("surface.resolution", "surface.points"),
    columns=COLUMNS,
)
