"""Evaluates any flat weights, outside training."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
from jaxtyping import Float, Int

from basinlab.engine.compiler import arithmetic, compile_once, lower
from basinlab.engine.job import Job
from basinlab.engine.landscape import Objective
from basinlab.engine.losses import example_loss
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


def _score(objective: Objective, flat: jax.Array, inputs: jax.Array, targets: jax.Array) -> tuple:
    logits = objective.logits(flat, inputs)
    losses = jax.vmap(partial(example_loss, objective.loss, objective.output))(logits, targets)
    return losses, logits.argmax(1) if objective.outputs > 1 else (logits[:, 0] > 0).astype(np.int32)


def example_results(
    source: tuple[Job, str], weights: WeightMatrix
) -> tuple[Float[np.ndarray, "members examples"], Int[np.ndarray, "members examples"]]:
    """Returns each member's loss on each example of a job's split, and the class that it predicts."""
    job, split = source
    with arithmetic(job.program.dtype):
        examples = job.on_device()[1][split]
        score = compile_once(lower(_score, job.program.objective, weights[0], *examples), True)
        losses, classes = zip(*(jax.device_get(score(flat, *examples)) for flat in weights), strict=True)
    return np.stack(losses), np.stack(classes)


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
