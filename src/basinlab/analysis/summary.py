"""A cell's members in a few numbers."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from basinlab.analysis.intervals import Design, mean_interval, share_interval
from basinlab.analysis.selection import selection_scores


def summarise(members: pd.DataFrame, design: Design, figures: Iterable[str]) -> dict[str, float]:
    """Counts by status, and each figure's mean with its 95% interval.

    Means leave out the members that diverged, so read them beside `diverged`. The median loss counts them, as
    infinite, and so do the `selection_scores`.
    """
    status = {name: (members["status"] == name).to_numpy() for name in ("finished", "converged", "diverged")}
    summary: dict[str, float] = {"members": len(members)} | {
        name: int(mask.sum()) for name, mask in status.items()
    }
    for name in ("converged", "diverged"):
        share = share_interval(status[name], design)
        summary |= dict(zip((f"{name}_share", f"{name}_low", f"{name}_high"), map(float, share), strict=True))
    for figure in figures:
        values = np.where(status["diverged"], np.nan, members[figure].to_numpy(float))
        least = 0.0 if figure.endswith(("accuracy", "rmse")) or not (values < 0).any() else -np.inf
        mean = mean_interval(values, design, (least, 1.0 if figure.endswith("accuracy") else np.inf))
        summary |= dict(
            zip((f"{figure}_mean", f"{figure}_low", f"{figure}_high"), map(float, mean), strict=True)
        )
    losses = np.where(status["diverged"], np.inf, members["loss"].to_numpy(float))
    summary |= {"loss_median": float(np.median(losses)), "loss_min": float(losses.min())}
    return summary | selection_scores(members)
