"""The mean learning curve of a cell's members."""

import numpy as np
import pandas as pd

from basinlab.analysis.intervals import Design
from basinlab.analysis.summary import column_means


def loss_curve(losses: np.ndarray, design: Design) -> pd.DataFrame:
    """Returns the mean loss at each epoch, with its 95% interval.

    Args:
        losses: The losses, of shape (members, epochs).
        design: How the members were drawn.

    Returns:
        One row per epoch, with `loss`, `loss_low` and `loss_high`. They are NaN once any member has diverged.
    """
    return column_means("loss", np.where(np.isfinite(losses).all(0), losses, np.nan), design)
