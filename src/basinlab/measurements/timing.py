"""The loss against examples seen and against processor time, which is kept apart as it is not repeatable."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from basinlab.analysis.curves import loss_curve
from basinlab.config.schema import changed
from basinlab.errors import InputError
from basinlab.measurements.kit.base import CellContext, Measurement, Resources, Settings
from basinlab.measurements.kit.columns import LOSS_CURVE, ColumnDescriptions
from basinlab.measurements.kit.results import Results
from basinlab.store.records import CURVES, Findings

if TYPE_CHECKING:
    from basinlab.engine.job import Job

LONG_ENOUGH = 0.02  # seconds: a thousand times what a call costs
REPEATS = 5  # the quickest counts, since other work on the machine only ever adds time


def epoch_seconds(job: Job) -> float:
    """Measures the processor time of one epoch per member, without compiling or evaluating metrics."""
    import jax

    from basinlab.engine.compiler import arithmetic
    from basinlab.engine.loop import compile_advance
    from basinlab.engine.part import initial_part, padded, take

    program, members = job.program, min(job.members, job.program.layout.width)
    member_ids = padded(np.arange(members), program.layout.capacity)
    state = take(initial_part(job, range(members)).state, member_ids)
    with arithmetic(program.dtype):
        args = jax.device_put((state, job.member_hyperparams(member_ids), job.on_device()[0]))
        train = compile_advance(program, *args)

        def timed(epochs: int) -> float:
            began = time.process_time()
            jax.block_until_ready(train(*args, np.array([1, 0, epochs], np.uint32)))
            return time.process_time() - began

        epochs = 1
        while timed(epochs) < LONG_ENOUGH:
            epochs *= 2
        return min(timed(epochs) for _ in range(REPEATS)) / epochs / members


def _resolve(settings: Settings, context: CellContext) -> Settings:
    if settings.enabled and context.job.program.stops:
        raise InputError(
            "timing.enabled=true needs members that train every epoch: no stop rule or perceptron"
        )
    return changed(settings, enabled=bool(settings.enabled))


def _run(settings: Settings, context: CellContext, results: Results, resources: Resources) -> Findings:
    job, curves = context.job, results.files(context.number).arrays(CURVES, "epoch", "loss")
    epochs = curves["epoch"]
    whole, updates = np.divmod(np.rint(epochs * job.steps_per_epoch).astype(np.int64), job.steps_per_epoch)
    seen = whole * job.examples + updates * job.program.batch_size
    spent = {"epoch": epochs, "examples_seen": seen, "seconds": epochs * epoch_seconds(job)}
    return Findings(tables={"timing": pd.DataFrame(spent).join(loss_curve(curves["loss"], context.design))})


COLUMNS: ColumnDescriptions = {
    "timing": LOSS_CURVE
    | {
        "examples_seen": "The number of examples that a member has seen by then.",
        "seconds": "The processor time per member by then, from a timed epoch. It varies from run to run.",
    },
}

MEASUREMENT = Measurement(
    Settings,
    _resolve,
    _run,
    computes="the loss against processor time",
    seconds=lambda settings, context: 0.2,
    columns=COLUMNS,
)
