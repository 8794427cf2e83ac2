"""Checks a cell's `train.metrics` before any training."""

import re

from basinlab.build.targets import blamed
from basinlab.engine.job import Job
from basinlab.engine.part import trace_metric
from basinlab.errors import InputError
from basinlab.measurements.kit.columns import explanation
from basinlab.measurements.registry import COLUMNS

_NAME = re.compile(r"[A-Za-z_]\w{0,99}", re.ASCII)
# NumPy cannot save a curve under the first two, and the others are config keys, which tables have as columns.
_RESERVED = ("file", "allow_pickle", "name", "seed")


def _taken_column(name: str) -> str | None:
    """Returns a column that a metric of this name would bring, and that basinlab itself can store."""
    columns = [(table, name) for table in ("members", "curves", "cells")]
    columns += [("cells", f"{name}_{suffix}") for suffix in ("mean", "low", "high", "share")]
    found = (column for table, column in columns if explanation(COLUMNS, table, column))
    return name if name in _RESERVED else next(found, None)


def check_metrics(job: Job) -> None:
    """Checks the names of a job's metrics, and traces the user's own.

    Raises:
        InputError: If a name is repeated, is not a plain word or belongs to another column, or if one of the
            user's functions fails or does not return a scalar.
    """
    names = [metric.name for metric in job.metrics]
    for metric in job.metrics:
        if names.count(metric.name) > 1:
            raise InputError(f"train.metrics has two metrics named {metric.name}; each needs its own name")
        if not metric.is_users:
            continue
        if not _NAME.fullmatch(metric.name):
            raise InputError(
                f"the metric {metric.name!r} needs a name of up to 100 letters, digits and underscores, "
                "which does not begin with a digit"
            )
        stem, _, suffix = metric.name.rpartition("_")
        summarises = stem in names and suffix in ("mean", "low", "high")
        if column := metric.name if summarises else _taken_column(metric.name):
            raise InputError(
                f"the metric {metric.name} would collide with basinlab's own column {column}; give it "
                "another name"
            )
        with blamed(f"the metric {metric.name}, a function(params, landscape) written with jax.numpy"):
            trace_metric(job, metric)
