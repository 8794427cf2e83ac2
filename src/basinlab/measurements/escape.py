"""How long members take to leave a basin. Those that never leave are censored."""

import numpy as np

from basinlab.analysis.intervals import interval_columns, share_interval
from basinlab.config.schema import changed
from basinlab.errors import InputError
from basinlab.measurements.kit.base import CellContext, Measurement, Resources, Settings, summary_of
from basinlab.measurements.kit.columns import ColumnDescriptions
from basinlab.measurements.kit.headlines import as_percent, over_cells
from basinlab.measurements.kit.results import Results
from basinlab.measurements.theory.stability import steady_descent
from basinlab.store.records import Findings, Listing


def _resolve(settings: Settings, context: CellContext) -> Settings:
    from basinlab.engine.observers import EscapeObserver

    program = context.job.program
    has_box = isinstance(program.observer, EscapeObserver)
    if settings.enabled and not (has_box or program.stops):
        raise InputError(
            "escape.enabled=true needs a way out: train.basin_low or train.basin_high, or a train.stop_loss "
            "below the basin's floor"
        )
    if settings.enabled and not has_box and "grad" in program.stops:
        raise InputError(
            "escape.enabled=true counts a member that stops as having escaped, but train.stop_grad also "
            "stops those that rest in the minimum; use train.stop_loss alone"
        )
    return changed(settings, enabled=has_box if settings.enabled is None else settings.enabled)


def _predicted_survival(context: CellContext, results: Results, updates: int) -> np.ndarray | None:
    """Returns the exact survival curve for plain SGD on one weight with replacement, or else None."""
    from basinlab.analysis.hopping import predicted_survival
    from basinlab.engine.observers import EscapeObserver

    job, order, descent = context.job, context.spec.order, steady_descent(context)
    box, inits = job.program.observer, results.weights(context.number, "start")
    plain_sgd = descent and not descent.momentum and order.name == "replacement" and order.batch_size == 1
    if not (plain_sgd and isinstance(box, EscapeObserver) and inits.shape[1] == 1):
        return None
    basin = box.low[0], box.high[0]
    return predicted_survival(job.landscape, float(job.hyperparams.lr), basin, inits[:, 0], updates)


def _run(settings: Settings, context: CellContext, results: Results, resources: Resources) -> Findings:
    from basinlab.analysis.survival import escape_times
    from basinlab.engine.observers import EscapeObserver

    job, members = context.job, results.cell_members(context.number)
    trained, status = members["epochs"].to_numpy(np.int64) * job.steps_per_epoch, members["status"].to_numpy()
    if isinstance(job.program.observer, EscapeObserver):
        times, left = members["updates_in_basin"].to_numpy(), members["escaped"].to_numpy()
    else:
        times, left = trained, status == "converged"
    escaped = left | (status == "diverged")
    last = job.epochs * job.steps_per_epoch
    horizon = last if (escaped | (times == last)).all() else None
    estimates = escape_times(times, escaped, context.design, horizon)

    curve = estimates.curve.rename(columns={"time": "updates"}).astype({"updates": np.int64})
    curve.insert(1, "epochs", curve["updates"] / job.steps_per_epoch)
    if (predicted := _predicted_survival(context, results, int(times.max()))) is not None:
        curve["predicted"] = predicted[curve["updates"]]
    summary = (
        {"escape_censored": estimates.censored, "escape_horizon": estimates.horizon}
        | interval_columns("escape_share", share_interval(escaped, context.design))
        | interval_columns("escape_median", estimates.median)
        | interval_columns("escape_restricted", estimates.restricted_mean)
    )
    return Findings(summary, {"escape": curve})


def _headline(results: Results, cells: list[Listing], best: Listing | None) -> list[str]:
    leaving = [each for each in cells if np.isfinite(each.summary["escape_median"])]
    median = "The median number of updates until then"
    median += ", in the cells where at least half leave," * (len(leaving) < len(cells))
    return [
        *over_cells(results, cells, "The share of members that leave the basin", "escape_share", as_percent),
        *over_cells(results, leaving, median, "escape_median"),
    ]


HEADINGS = {  # of the columns of `sweep.cells` that the terminal prints
    "escape_share": "share escaped",
    "escape_median": "median",
    "escape_restricted": "mean up to horizon",
    "escape_horizon": "horizon",
}


SUMMARY = summary_of(
    "These are the numbers of updates until members leave the basin. The horizon is the last update counted. "
    "A member that never left counts as the horizon in the mean, and a median of inf is later than that.",
    HEADINGS,
    "escape",
)


COLUMNS: ColumnDescriptions = {
    "cells": {
        "escape_share": "The share of members that left the basin.",
        "escape_censored": "The number of members that had not left when their training ended.",
        "escape_median": "The median number of updates until escape. It is infinite if over half stayed.",
        "escape_restricted": "The mean number of updates until escape, counting at most escape_horizon.",
        "escape_horizon": "The number of updates up to which escape_restricted counts.",
    },
    "escape": {
        "updates": "The time, in updates.",
        "epochs": "The same time, in epochs.",
        "at_risk": "The number of members that were in the basin and still training just before that time.",
        "escaped": "The number of members that left at that time.",
        "survival": "The Kaplan–Meier estimate of the share that is still in the basin.",
        "predicted": "The share that the exact recursion for one weight predicts.",
    },
}

MEASUREMENT = Measurement(
    Settings,
    _resolve,
    _run,
    computes="the escape times",
    summary=SUMMARY,
    columns=COLUMNS,
    captions={"escape": ("Survival in the basin", "The share of members that have not left, over time.")},
    question="How soon does training leave the basin?",
    headline=_headline,
    main_columns={"cells": ("escape_share", "escape_median")},
)
