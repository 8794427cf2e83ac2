"""The mean learning curve of a cell's members."""

import numpy as np
import pandas as pd

from basinlab.analysis.intervals import UNDEFINED, Design, mean_interval


def loss_curve(losses: np.ndarray, design: Design) -> pd.DataFrame:
    """Returns the mean loss at each epoch, with its 95% interval.

    Args:
        losses: The losses, of shape (members, epochs).
        design: How the members were drawn.

    Returns:
        One row per epoch, with `loss`, `loss_low` and `loss_high`. They are NaN once any member has diverged.
    """
    bounds = None if (losses < 0).any() else (0.0, np.inf)
    means = [mean_interval(at, design, bounds) if np.isfinite(at).all() else UNDEFINED for at in losses.T]
    return pd.DataFrame(means, columns=["loss", "loss_low", "loss_high"])
