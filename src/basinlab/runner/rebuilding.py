"""Rebuilds a stored cell from the store alone, to predict with its members or to replay one."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import jax.numpy as jnp
import numpy as np

from basinlab.build.job import build_job, build_objective
from basinlab.build.targets import Targets
from basinlab.engine.compiler import arithmetic
from basinlab.engine.evaluation import outputs
from basinlab.engine.initializers import FixedInit
from basinlab.engine.job import Job
from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.layout import Layout
from basinlab.engine.replay import Replay, replay
from basinlab.errors import InputError
from basinlab.measurements.kit.base import CellContext, stored_spec
from basinlab.measurements.kit.checks import check_replay
from basinlab.measurements.kit.results import Results
from basinlab.store import records
from basinlab.store.results import position

CHECKED = 4  # members, whose stored losses a user's model and loss must reproduce


def stored_objective(results: Results, cell: int, targets: Targets) -> Objective:
    """Rebuilds a stored cell's model and loss.

    Raises:
        InputError: If the user's own model or loss, as it is imported now, does not give the stored losses.
    """
    spec, data = stored_spec(results, cell), results.data(cell)
    objective = build_objective(spec, data, targets)
    if target := spec.model.target or spec.loss.target:
        members = results.files(cell).table(records.MEMBERS).query("status != 'diverged'").head(CHECKED)
        weights, stored = results.weights(cell)[members["member"]], members["data_loss"].to_numpy()
        with arithmetic(weights.dtype):
            loss = Landscape(objective, data.inputs, data.targets).data_loss
            same_size = weights.shape[1] == objective.size
            if not (
                same_size
                and np.allclose([loss(jnp.asarray(w)) for w in weights], stored, rtol=1e-3, atol=1e-5)
            ):
                raise InputError(
                    f"{target} has changed since cell {cell} was trained: its weights now have another loss"
                )
    return objective


def stored_job(results: Results, cell: int, targets: Targets) -> Job:
    """Rebuilds the job that trained a stored cell, with its stored initial weights, orders and layout."""
    files, data = results.files(cell), results.data(cell)
    record = files.json(records.CELL)
    spec = stored_spec(results, cell)
    initializer = FixedInit(results.weights(cell, "start")[:: spec.population.orders or 1])
    job = build_job(
        spec, data, stored_objective(results, cell, targets), initializer, targets, Layout(**record["layout"])
    )
    if "grid" not in record["training"]["init"]:  # stored by the first release, which had no init.grid
        optimizer = replace(job.program.optimizer, verbatim=True)
        job = replace(job, program=replace(job.program, optimizer=optimizer))
    return job.with_arrays(files.arrays(records.GIVEN))


def stored_context(results: Results, cell: int, targets: Targets) -> CellContext:
    """Rebuilds what a measurement needs to know about a stored cell, with no settings resolved yet."""
    job = stored_job(results, cell, targets)
    return CellContext(cell, stored_spec(results, cell), results.data(cell), job, results.design(cell), {})


def predict(results: Results, cell: int, inputs: Any) -> np.ndarray:
    """Evaluates every member on new inputs, as `Sweep.predict` describes."""
    files, data = results.files(cell), results.data(cell)
    objective = stored_objective(results, cell, Targets())
    predicted = data.decode(outputs(objective, results.weights(cell), data.encode(inputs)))
    predicted[files.table(records.MEMBERS)["status"] == "diverged"] = np.nan
    return predicted


def replay_member(results: Results, cell: int, member: int, every: int, until: int | None) -> Replay:
    """Trains one member again and records its path, as `Sweep.replay` describes."""
    if not (
        isinstance(every, Integral)
        and every >= 1
        and (until is None or (isinstance(until, Integral) and until >= 0))
    ):
        raise InputError(
            f"every takes a whole number from 1, and until one from 0, not {every!r} and {until!r}"
        )
    job, files = stored_job(results, cell, Targets()), results.files(cell)
    member = position("member", member, job.members)
    path, end = replay(job, member, int(files.table(records.MEMBERS)["epochs"][member]), every, until)
    check_replay(results, cell, member, end)
    return path
