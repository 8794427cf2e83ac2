"""Finds the point in training from which the order of the examples no longer decides the basin."""

import math

import numpy as np
from numpy.typing import ArrayLike

from basinlab.analysis.connectivity.tolerance import is_connected


def stable_from(fork_epochs: ArrayLike, upper_bounds: ArrayLike, tolerances: ArrayLike) -> float:
    """Returns the first fork epoch from which the barrier's upper bound stays under the tolerance.

    Frankle et al. (2020, arXiv:1912.05671) call a network stable to SGD noise from that point on. An unknown
    bound is not under the tolerance.

    Args:
        fork_epochs: The epochs at which copies were forked, in any order.
        upper_bounds: For each, the upper end of the interval of the mean barrier between the copies.
        tolerances: The height under which a barrier does not count, for each or for all.

    Returns:
        One of `fork_epochs`, or NaN if the bound at the last of them is not under the tolerance.

    Example:
        The low barrier at epoch 1 does not last.

        >>> stable_from([0, 1, 2, 5, 10], [0.3, 0.01, 0.05, 0.01, 0.0], 0.02)
        5.0
    """
    epochs = np.asarray(fork_epochs, float)
    unstable = epochs[~is_connected(np.divide(upper_bounds, tolerances), 1.0)]
    later = epochs[epochs > unstable.max(initial=-math.inf)]
    return float(later.min()) if len(later) else math.nan
