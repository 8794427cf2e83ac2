"""What theory predicts for a linear unit under the squared error, beside what training did."""

import math

import numpy as np
import pandas as pd

from basinlab.analysis import linear_theory, order_theory
from basinlab.analysis.curves import loss_curve
from basinlab.analysis.intervals import interval_columns, mean_interval
from basinlab.analysis.serial import on_one_thread
from basinlab.config.schema import changed
from basinlab.errors import InputError
from basinlab.measurements.kit.base import (
    CellContext,
    Measurement,
    Resources,
    Settings,
    stored_inits,
    summary_of,
)
from basinlab.measurements.kit.columns import LOSS_CURVE, ColumnDescriptions
from basinlab.measurements.kit.headlines import over_cells
from basinlab.measurements.kit.results import Results
from basinlab.measurements.theory import stability
from basinlab.store.records import CURVES, Findings, Listing

AUTO_INPUTS = 256  # the work grows as their cube, and is about a second here


def _resolve(settings: Settings, context: CellContext) -> Settings:
    applies = stability.theory_applies(context)
    if settings.enabled and not applies:
        raise InputError(
            f"theory.enabled=true needs model=adaline with loss=mse, at most {stability.MOST_INPUTS:,} "
            "inputs and the same hyperparameters for all members"
        )
    quick = applies and context.job.program.objective.inputs <= AUTO_INPUTS
    return changed(settings, enabled=quick if settings.enabled is None else settings.enabled)


def _regime(context: CellContext) -> str | None:
    """Returns "batch", the name of the order for plain SGD on single examples, or None if neither holds."""
    from basinlab.build.orders import ORDERS  # imports JAX, which reading a sweep does not need

    spec, job, descent = context.spec, context.job, stability.steady_descent(context)
    if descent is None or descent.nesterov or not spec.optimizer.lr or job.program.stops:
        return None
    if job.steps_per_epoch == 1 and ORDERS[spec.order.name].permutes:
        return "batch"
    return spec.order.name if spec.order.batch_size == 1 and not descent.momentum else None


def _add_predictions(
    context: CellContext, modes: linear_theory.Modes, inits: np.ndarray, found: Findings
) -> None:
    job, spec, regime = context.job, context.spec, _regime(context)
    table, lr = found.tables["theory"], float(job.hyperparams.lr)
    if regime == "batch" and (descent := stability.descent_of(context)):
        curves = linear_theory.batch_learning_curve(modes, inits, lr, table["epoch"], descent.momentum)
        table["predicted"] = curves.mean(0)
    if regime == "replacement" and not spec.loss.l2:
        table["predicted"] = linear_theory.lms_learning_curve(modes, inits, lr, job.curve_updates).mean(0)
        found.summary["excess_error_theory"] = linear_theory.lms_excess_error(modes.eigenvalues, lr)

    solvable = regime in ("replacement", "cyclic") or job.examples <= order_theory.MOST_EXAMPLES
    whole_cycles = regime != "flip_flop" or job.epochs % 2 == 0
    if (
        regime in order_theory.ORDERS
        and inits.shape[1] == 1
        and solvable
        and whole_cycles
        and modes.eigenvalues[0]
    ):
        x, t = context.data.inputs[:, 0], context.data.targets[:, 0]
        curvatures = x * x + spec.loss.l2
        optima = np.divide(x * t, curvatures, out=np.zeros_like(x), where=curvatures > 0)
        found.summary["squared_distance_theory"] = order_theory.stationary_error(
            curvatures, optima, lr, regime
        )


@on_one_thread
def _run(settings: Settings, context: CellContext, results: Results, resources: Resources) -> Findings:
    cell, spec, data, design = context.number, context.spec, context.data, context.design
    modes = linear_theory.linear_modes(data.inputs, data.targets, spec.model.bias, spec.loss.l2)
    not_diverged = (results.cell_members(cell)["status"] != "diverged").to_numpy()
    weights = np.where(not_diverged[:, None], results.weights(cell), np.nan).reshape(-1, *modes.optimum.shape)
    errors = (((weights - modes.optimum) @ modes.directions) ** 2).sum(1)  # by member and mode
    # Weights never move along a mode of no curvature, and every point along it is an optimum.
    distances = errors[:, modes.eigenvalues > 1e-12 * modes.eigenvalues[-1]].sum(1)
    # The excess is computed from the weights: a float32 loss minus the optimum's would be mostly rounding.
    noisy = modes.loss > 1e-20 * float(np.mean(data.targets**2))
    excess = errors @ modes.eigenvalues / 2 / (modes.loss if noisy else math.nan)

    summary = {"lambda_min": modes.eigenvalues[0], "lambda_max": modes.eigenvalues[-1]}
    summary |= stability.lr_bounds(context) | {"optimum_loss": modes.loss}
    members = {"excess_error": excess, "squared_distance": np.where(not_diverged, distances, np.nan)}
    for name, values in members.items():
        summary |= interval_columns(name, mean_interval(values, design, (0, math.inf)))
    curves = results.files(cell).arrays(CURVES, "epoch", "loss")
    table = loss_curve(curves["loss"], design)
    table.insert(0, "epoch", curves["epoch"])
    found = Findings(
        {name: float(value) for name, value in summary.items()},
        {"theory": table, "members": pd.DataFrame({"member": np.arange(len(not_diverged))} | members)},
        {"eigenvalues": modes.eigenvalues, "directions": modes.directions, "optimum": modes.optimum},
    )
    _add_predictions(context, modes, stored_inits(results, cell), found)
    return found


def _headline(results: Results, cells: list[Listing], best: Listing | None) -> list[str]:
    bound = "The learning rate above which full-batch descent diverges"
    excess = "The final loss in excess of the least-squares optimum's, as a multiple of the optimum's,"
    return over_cells(results, cells, bound, "lr_bound") + over_cells(results, cells, excess, "excess_error")


HEADINGS = {  # of the columns of `sweep.cells` that the terminal prints
    "lr_bound": "learning rate bound",
    "optimum_loss": "optimum's loss",
    "excess_error": "excess error",
    "excess_error_theory": "LMS theory",
}


SUMMARY = summary_of(
    "This is the theory of the linear unit. The excess error is how far the final loss is above the "
    "optimum's, as a multiple of the optimum's.",
    HEADINGS,
    "theory",
)


COLUMNS: ColumnDescriptions = {
    "cells": {
        "lambda_min": "The smallest eigenvalue of the Hessian.",
        "lambda_max": "The largest eigenvalue of the Hessian.",
        "lr_bound": "2/λmax, adjusted for momentum. Batch descent converges exactly below it.",
        "safe_lr_bound": "The learning rate below which every order of examples is stable.",
        "lms_lr_bound": "The learning rate at which LMS diverges on Gaussian inputs.",
        "optimum_loss": "The loss at the least-squares solution.",
        "excess_error": "The mean final loss above the optimum's, as a multiple of the optimum's.",
        "excess_error_theory": "The stationary excess error that LMS theory gives for Gaussian inputs.",
        "squared_distance": "The mean squared distance of the final weights from the optimum.",
        "squared_distance_theory": "The exact stationary value of that squared distance.",
    },
    "members": {
        "excess_error": "The final loss above the optimum's, as a multiple of the optimum's.",
        "squared_distance": "The squared distance of the final weights from the optimum.",
    },
    "theory": LOSS_CURVE | {"predicted": "The loss that theory predicts from the same initializations."},
}

MEASUREMENT = Measurement(
    Settings,
    _resolve,
    _run,
    computes="the theory of the linear unit",
    seconds=lambda settings, context: 0.02,
    captions={"theory": ("Learning curves and theory", "The measured loss, beside any predicted one.")},
    question="What does the theory of a linear unit say?",
    headline=_headline,
    words={"LMS": "Least mean squares: gradient descent on a linear unit, one example at a time."},
    main_columns={"cells": ("excess_error",)},
    summary=SUMMARY,
    warnings=stability.lr_warnings,
    columns=COLUMNS,
)
