"""The outputs and figures of any flat weights."""

from dataclasses import replace

import jax
import numpy as np

from basinlab.engine.compiler import arithmetic, compile_once, lower
from basinlab.engine.job import Job
from basinlab.engine.landscape import Objective
from basinlab.engine.part import padded


def _predict(objective: Objective, weights: jax.Array, inputs: jax.Array) -> jax.Array:
    return jax.lax.map(lambda flat: objective.predict(flat, inputs), weights)


def outputs(objective: Objective, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """(members, n, K), in the precision of the flat `weights`."""
    with arithmetic(weights.dtype):
        args = (weights, inputs.astype(weights.dtype))
        return np.array(compile_once(lower(_predict, objective, *args), True)(*args))


def figures(job: Job, weights: np.ndarray) -> dict[str, np.ndarray]:
    """What the job reports for a member, for each row of flat `weights`, in float64."""
    layout = replace(job.program.layout, width=1, blocks=16, lanes=False)
    job = replace(job, program=replace(job.program, layout=layout, dtype="float64"))
    objective, l2 = job.program.objective, np.asarray(job.landscape.l2)
    found = np.empty((len(job.meter.names), len(weights)))
    with arithmetic("float64"):
        _, splits, units = job.on_device()
        for first in range(0, len(weights), layout.capacity):
            rows = np.arange(first, min(first + layout.capacity, len(weights)))
            part = objective.unflatten(weights[padded(rows, layout.capacity)].astype(np.float64))
            found[:, rows] = job.meter.bind(part, splits, units, job.unit)(part, np.full(len(rows), l2))
    return dict(zip(job.meter.names, found, strict=True))
