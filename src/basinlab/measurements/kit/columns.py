"""Explanations of the stored columns. Training's are here, and each measurement brings its own."""

from collections.abc import Iterable, Mapping

from basinlab.analysis.selection import ACCURACY_SCORE, RMSE_SCORE, TIE_BREAKER

ColumnDescriptions = Mapping[str, Mapping[str, str]]  # by table, and then by column

_SCORES = {"accuracy": "accuracy", "rmse": "root mean square error, in the target's units,"}
# What training measures for each member, as a noun phrase.
METRICS = {
    "loss": "training loss, with any weight decay",
    "data_loss": "training loss without weight decay",
    **{name: f"{words} on the training set" for name, words in _SCORES.items()},
    **{
        f"{split}_{name}": f"{words} on the {split} set"
        for split in ("validation", "test")
        for name, words in ({"loss": "loss"} | _SCORES).items()
    },
    "sharpness": "top eigenvalue of the Hessian of the training loss",
    "preconditioned_sharpness": "top eigenvalue of the Hessian after Adam's preconditioner",
    "hessian_trace": "trace of the Hessian of the training loss",
    "gradient_norm": "Euclidean norm of the gradient of the training loss",
    "gradient_noise": "mean squared distance of an example's gradient from the mean gradient",
    "weight_norm": "Euclidean norm of the weights",
    "distance_from_init": "Euclidean distance of the weights from the initial weights",
    "mistakes": "number of updates in which the perceptron had something to correct",
    "escaped": "indicator of having left the basin's box",
    "updates_in_basin": "number of updates that stayed inside the basin's box",
}
_MEMBER = {"member": "The member's number within its cell."} | {
    name: f"The {words}." for name, words in METRICS.items()
}
EPOCH = {"epoch": "The number of epochs trained so far, with any fraction of one."}
LOSS_CURVE = EPOCH | {"loss": "The mean training loss of the members at that epoch."}

TRAINING_COLUMNS: ColumnDescriptions = {
    "cells": {
        "run_id": "The MLflow run that holds the cell.",
        "error": "Why the cell, or one of its measurements, failed.",
        "members": "The number of training runs in the cell.",
        "finished": "The number of members that trained to the last epoch.",
        "converged": "The number of members that met a stopping rule.",
        "diverged": "The number of members whose training diverged.",
        **{f"{name}_share": f"The share of members that {name}." for name in ("converged", "diverged")},
        **{
            f"{name}_mean": f"The final {words}: its mean over the members that did not diverge."
            for name, words in METRICS.items()
        },
        "loss_median": "The median final training loss, with a diverged member as infinite.",
        "loss_min": "The lowest final training loss of any member.",
        ACCURACY_SCORE: "The mean validation accuracy, with a diverged member as 0.",
        RMSE_SCORE: "The median validation RMSE, with a diverged member as infinite.",
        TIE_BREAKER: "The median validation loss, with a diverged member as infinite.",
    },
    "members": _MEMBER
    | {
        "init": "The number of the member's initialization.",
        "order": "The number of the member's order of examples.",
        "status": "How training ended: finished, converged or diverged.",
        "epochs": "The number of epochs that the member trained for.",
        **{
            name: f"The member's own {key}, which is an axis of the map."
            for name, key in {"lr": "learning rate", "l2": "weight decay", "scale": "init scale"}.items()
        },
        **{
            f"optimizer.{name}": f"The member's own {name}, which is an axis of the map."
            for name in ("momentum", "b1", "b2")
        },
    },
    "curves": _MEMBER | EPOCH,
}


def merge_descriptions(parts: Iterable[ColumnDescriptions]) -> ColumnDescriptions:
    """Joins the explanations of several measurements, which may add columns to the same table."""
    tables: dict[str, dict[str, str]] = {}
    for part in parts:
        for table, columns in part.items():
            tables.setdefault(table, {}).update(columns)
    return tables


def explanation(columns: ColumnDescriptions, table: str, name: str) -> str | None:
    """Returns the sentence on a column, or None. `cell` and the ends of an interval need no entry."""
    known = {"cell": "The cell's number within the sweep.", **columns.get(table, {})}
    stem, _, end = name.rpartition("_")
    if name not in known and end in ("low", "high"):
        for estimate in (f"{stem}_mean", f"{stem}_share", stem):
            if estimate in known:
                return f"The {'lower' if end == 'low' else 'upper'} end of the interval of {estimate}."
    return known.get(name)
