"""A population's loss, epoch by epoch."""

import numpy as np
import pandas as pd

from basinlab.analysis.intervals import UNDEFINED, Design, mean_interval


def loss_curve(losses: np.ndarray, design: Design) -> pd.DataFrame:
    """The mean of `losses` (members, epochs) with its interval. It is NaN once any member has diverged."""
    bounds = None if (losses < 0).any() else (0.0, np.inf)
    means = [mean_interval(at, design, bounds) if np.isfinite(at).all() else UNDEFINED for at in losses.T]
    return pd.DataFrame(means, columns=["loss", "loss_low", "loss_high"])
