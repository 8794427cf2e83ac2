"""Evaluates any flat weights, outside training."""

from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Float

from basinlab.engine.compiler import arithmetic, compile_once, lower
from basinlab.engine.job import Job
from basinlab.engine.landscape import Objective
from basinlab.engine.part import padded
from basinlab.engine.shapes import WeightMatrix


def _predict(objective: Objective, weights: jax.Array, inputs: jax.Array) -> jax.Array:
    return jax.lax.map(lambda flat: objective.predict(flat, inputs), weights)


def outputs(
    objective: Objective, weights: WeightMatrix, inputs: Float[np.ndarray, "examples inputs"]
) -> Float[np.ndarray, "members examples outputs"]:
    """Returns each member's outputs after the output activation, in the precision of `weights`."""
    with arithmetic(weights.dtype):
        args = (weights, inputs.astype(weights.dtype))
        return np.array(compile_once(lower(_predict, objective, *args), True)(*args))


def evaluate_metrics(job: Job, weights: WeightMatrix) -> dict[str, Float[np.ndarray, " members"]]:
    """Returns the job's metrics by name, for each row of `weights`. They are computed in float64."""
    layout = replace(job.program.layout, width=1, blocks=16, lanes=False)
    job = replace(job, program=replace(job.program, layout=layout, dtype="float64"))
    objective, l2 = job.program.objective, np.asarray(job.landscape.l2)
    metrics = np.empty((len(job.evaluator.names), len(weights)))
    with arithmetic("float64"):
        _, splits, target_scale = job.on_device()
        for first in range(0, len(weights), layout.capacity):
            rows = np.arange(first, min(first + layout.capacity, len(weights)))
            part = objective.unflatten(weights[padded(rows, layout.capacity)].astype(np.float64))
            metrics[:, rows] = job.evaluator.bind(part, splits, target_scale, job.scoring.error_unit)(
                part, np.full(len(rows), l2)
            )
    return dict(zip(job.evaluator.names, metrics, strict=True))
