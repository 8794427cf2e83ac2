"""One member as an online filter: its weights, and its output for each example before it learns from it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from basinlab.config.schema import Count, NonNegativeInt, changed
from basinlab.errors import InputError
from basinlab.measurements.figures import any_figure_wanted
from basinlab.measurements.kit.base import CellContext, Measurement, Resources, Settings
from basinlab.measurements.kit.checks import check_member, check_replay
from basinlab.measurements.kit.columns import ColumnDescriptions
from basinlab.measurements.kit.results import Results
from basinlab.store.records import Findings

if TYPE_CHECKING:
    import jax

    from basinlab.engine.landscape import Objective

MOST_WEIGHTS = 10**7  # in the saved path


class OnlineSettings(Settings):
    """The config node `online`."""

    member: NonNegativeInt
    updates: Annotated[Count, Field(le=10**6)]


def _why_not(settings: OnlineSettings, context: CellContext) -> str | None:
    job = context.job
    if job.program.batch_size != 1 or job.program.objective.loss == "value" or not job.epochs:
        return "it needs a data set, order.batch_size=1 and at least one epoch"
    if min(settings.updates, job.epochs * job.steps_per_epoch) * job.program.objective.size > MOST_WEIGHTS:
        return f"the path would hold over {MOST_WEIGHTS:,} weights; lower online.updates"
    return None


def _resolve(settings: OnlineSettings, context: CellContext) -> OnlineSettings:
    why_not = _why_not(settings, context)
    if settings.enabled and why_not:
        raise InputError(f"online.enabled=true: {why_not}")
    check_member("online.member", settings.member, context.job.members)
    if settings.enabled is not None:
        return settings
    time_series = any(feature.lag is not None for feature in context.data.features)
    by_default = time_series and context.spec.order.name == "cyclic"
    wanted = any_figure_wanted(context, ["signals", "weight_paths"], by_default)
    return changed(settings, enabled=wanted and not why_not)


def _before_update(objective: Objective, weights: jax.Array, inputs: jax.Array) -> jax.Array:
    import jax

    return jax.vmap(lambda flat, x: objective.predict(flat, x[None])[0])(weights, inputs)


def _run(settings: OnlineSettings, context: CellContext, results: Results, resources: Resources) -> Findings:
    from basinlab.engine.compiler import arithmetic, compile_once, lower
    from basinlab.engine.replay import replay

    job, data, member = context.job, context.data, settings.member
    trained = int(results.cell_members(context.number)["epochs"][member])
    path, end = replay(job, member, trained, until=settings.updates)
    check_replay(results, context.number, member, end)
    examples = np.array([batch[0] for batch in path.examples], np.int64)
    with arithmetic(job.program.dtype):
        args = (path.weights[:-1], data.inputs[examples].astype(job.program.dtype))
        outputs = data.decode(compile_once(lower(_before_update, job.program.objective, *args), True)(*args))
    targets, units = data.decode(data.targets[examples]), data.targets.shape[1]
    columns = {
        "update": np.arange(len(examples)).repeat(units),
        "example": examples.repeat(units),
        "unit": np.tile(np.arange(units), len(examples)),
        "target": targets.ravel(),
        "output": outputs.ravel(),
        "error": (targets - outputs).ravel(),
    }
    return Findings(tables={"online": pd.DataFrame(columns)}, arrays={"weights": path.weights})


COLUMNS: ColumnDescriptions = {
    "online": {
        "update": "The update's number, from 0.",
        "example": "The training example of that update.",
        "unit": "The output unit.",
        "target": "The example's target, in your units.",
        "output": "The member's output before it learned from the example.",
        "error": "The target minus the output.",
    }
}

MEASUREMENT = Measurement(
    OnlineSettings,
    _resolve,
    _run,
    computes="one member's outputs during training",
    uses=("figures",),
    columns=COLUMNS,
)
