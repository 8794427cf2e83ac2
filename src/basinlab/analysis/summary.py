"""Summary statistics of a cell's members."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from basinlab.analysis.intervals import UNDEFINED, Design, Interval, mean_interval, share_interval
from basinlab.analysis.selection import selection_scores


def metric_mean(values: np.ndarray, left_out: np.ndarray, design: Design, metric: str) -> Interval:
    """Returns a metric's mean and its 95% interval, without the members `left_out`, such as diverged ones.

    It is blank if any other member has no value, since the mean of the rest could be biased. The
    interval stays above 0 if every value does, and below 1 for an accuracy whose every value does.
    """
    kept = values[~left_out]
    if np.isnan(kept).any():
        return UNDEFINED
    is_share = metric.endswith("accuracy") and (kept <= 1).all()
    bounds = (-np.inf if (kept < 0).any() else 0.0, 1.0 if is_share else np.inf)
    return mean_interval(np.where(left_out, np.nan, values), design, bounds)


def column_means(name: str, values: np.ndarray, design: Design, signed: bool = False) -> pd.DataFrame:
    """Returns the mean over the members of each column of `values`, with its 95% interval.

    Args:
        name: The name of the means. The bounds are `name_low` and `name_high`.
        values: The values, of shape (members, columns). NaN values are left out.
        design: How the members were drawn.
        signed: Whether a mean can be negative even if no value is. Otherwise its interval stays above 0.
    """
    bounds = None if signed or (values < 0).any() else (0.0, np.inf)
    means = [mean_interval(column, design, bounds) for column in values.T]
    return pd.DataFrame(means, columns=[name, f"{name}_low", f"{name}_high"])


def summarise(members: pd.DataFrame, design: Design, metrics: Iterable[str]) -> dict[str, float]:
    """Counts a cell's members by status, and gives the mean of each metric with its 95% interval.

    The means leave out the members that diverged, so read them together with `diverged`. The median loss and
    the `selection_scores` include those members, with an infinite loss.

    Args:
        members: One cell's members, with their `status` and final metrics.
        design: How the members were drawn.
        metrics: The columns to average.

    Returns:
        The results, by their column names in `sweep.cells`.
    """
    status = {name: (members["status"] == name).to_numpy() for name in ("finished", "converged", "diverged")}
    summary: dict[str, float] = {"members": len(members)} | {
        name: int(mask.sum()) for name, mask in status.items()
    }
    for name in ("converged", "diverged"):
        share = share_interval(status[name], design)
        summary |= dict(zip((f"{name}_share", f"{name}_low", f"{name}_high"), map(float, share), strict=True))
    for metric in metrics:
        mean = metric_mean(members[metric].to_numpy(float), status["diverged"], design, metric)
        summary |= dict(
            zip((f"{metric}_mean", f"{metric}_low", f"{metric}_high"), map(float, mean), strict=True)
        )
    losses = np.where(status["diverged"], np.inf, members["loss"].to_numpy(float))
    summary |= {"loss_median": float(np.median(losses)), "loss_min": float(losses.min())}
    return summary | selection_scores(members)
