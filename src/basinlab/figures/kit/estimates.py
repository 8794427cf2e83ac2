"""A cell's value of any metric, with its interval."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from basinlab.analysis.intervals import UNDEFINED, Interval
from basinlab.analysis.summary import metric_mean
from basinlab.errors import InputError
from basinlab.figures.kit.cells import losses_differ, trained_cells
from basinlab.figures.kit.labels import metric_label
from basinlab.figures.kit.memo import per_sweep
from basinlab.figures.kit.pooling import over_splits
from basinlab.measurements.kit.results import Results


def default_metric(results: Results) -> str:
    """Returns the validation score if there is one, or else the training loss.

    Where the cells define their losses differently, it returns the training accuracy or RMSE instead.
    """
    cells, comparable = trained_cells(results), ("accuracy", "rmse") if losses_differ(results) else ()
    for metric in ("validation_accuracy", "validation_rmse", *comparable):
        if all(f"{metric}_mean" in results.listing(cell).summary for cell in cells):
            return metric
    return "loss"


def member_values(members: pd.DataFrame, metric: str) -> np.ndarray:
    """Returns a numeric column of the members, with NaN for the members that diverged."""
    if metric not in (known := members.select_dtypes("number")):
        raise InputError(f"metric={metric}: the members have {', '.join(known)}")
    return np.where(members["status"] == "diverged", np.nan, members[metric])


def _summarised(summary: dict[str, float], metric: str) -> Interval | None:
    for name in (metric, f"{metric}_mean", f"{metric}_share"):
        # `converged` and `diverged` are counts, and their intervals are those of the shares.
        if name in summary and (name != metric or f"{metric}_share" not in summary):
            stem = name if f"{name}_low" in summary else name.removesuffix("_mean").removesuffix("_share")
            return Interval(*(summary.get(key, math.nan) for key in (name, f"{stem}_low", f"{stem}_high")))
    return None


def estimates(results: Results, cells: Sequence[int], metric: str) -> pd.DataFrame:
    """Returns a row for each cell. `metric` is a summary, or a column of the members, which is averaged."""
    found = {cell: _summarised(results.summary(cell), metric) for cell in cells}
    if not any(found.values()):

        def mean(cell: int) -> list[Interval]:
            values = member_values(results.cell_members(cell), metric)
            return [metric_mean(values, np.isnan(values), results.design(cell), metric)]

        for cell in cells:
            if metric in results.cell_members(cell).select_dtypes("number"):
                found[cell] = Interval(*over_splits(results, cell, metric, mean).iloc[0])
    if not any(found.values()):
        names = [name.removesuffix("_mean") for name in results.listing(cells[0]).summary]
        known = ", ".join(name for name in names if not name.endswith(("_low", "_high")))
        raise InputError(f"metric={metric}: these cells have {known}, and the members' columns")
    rows = []
    for cell, each in found.items():
        summary = results.listing(cell).summary
        rows.append((cell, metric, *(each or UNDEFINED), summary.get("members"), summary.get("diverged")))
    return pd.DataFrame(rows, columns=["cell", "metric", "value", "low", "high", "members", "diverged"])


def estimate_label(results: Results, cell: int, metric: str) -> str:
    """Returns the axis label for the values that `estimates` gives."""
    summary = results.summary(cell)
    if f"{metric}_share" in summary:
        return f"share {metric_label(metric)}"
    words = {"best_share": "share at the lowest loss", "escape_median": "median updates until escape"}
    return words.get(metric) or ("" if metric in summary else "mean ") + metric_label(metric)


@per_sweep
def positive_throughout(results: Results, metric: str) -> bool:
    """Whether a metric is positive in every cell. Panels share axes, and a log axis would hide a zero."""
    found = [_summarised(each.summary, metric) for each in results.manifest.cells]
    return not any(each and each.value <= 0 for each in found)
