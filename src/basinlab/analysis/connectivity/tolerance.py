"""When a barrier is too low to count, and when a member has learnt too little to be compared."""

import math

import numpy as np
from jaxtyping import Bool, Float, Int

from basinlab.data import Dataset

ERROR_TOLERANCE = 0.02  # as in Frankle et al. (2020, arXiv:1912.05671)
FEWEST_EXAMPLES = 2  # a barrier of one misclassified example never counts
LOSS_SHARE = 0.02  # of the loss of predicting the mean, so under the squared error a fall of 0.02 in R²
ROUNDING = 1e-9


def deciding_split(data: Dataset) -> str:
    """Names the set on which members are compared: validation, or else test, or else train."""
    return next(name for name in ("validation", "test", "train") if name in data.splits)


def deciding_measure(data: Dataset) -> str:
    """Names the barrier that says whether two members are connected."""
    if data.classes is not None:
        return "error_barrier"
    return "barrier" if deciding_split(data) == "train" else "held_out_barrier"


def error_tolerance(examples: int, guessing: float = 1.0) -> float:
    """Returns the default tolerance for a barrier in the classification error.

    Args:
        examples: The number of examples that the error is measured on.
        guessing: The error of always guessing the commonest class. Where the other classes are rare, the
            tolerance is half of it, so that a line that falls to chance has a barrier.

    Example:
        >>> error_tolerance(1000), error_tolerance(40), error_tolerance(1000, guessing=0.01)
        (0.02, 0.05, 0.005)
    """
    return max(min(ERROR_TOLERANCE, guessing / 2), FEWEST_EXAMPLES / examples)


def is_connected(barriers: np.ndarray | float, tolerance: float) -> np.ndarray:
    """Tests whether barriers are under the tolerance. One that equals it, up to rounding, is not."""
    return np.less(barriers, tolerance * (1 - ROUNDING))


def guessing_error(labels: Int[np.ndarray, " examples"]) -> float:
    """Returns the error of always guessing the commonest class."""
    return 1 - float(np.bincount(labels).max()) / len(labels)


def classifies_at_chance(
    errors: Float[np.ndarray, " members"],
    labels: Int[np.ndarray, " examples"],
    beats_constant: Bool[np.ndarray, " members"],
) -> Bool[np.ndarray, " members"]:
    """Finds the members that do little better than guessing. No line between two of them can have a barrier.

    A member that halves the error of guessing the commonest class is never at chance. Another is if its lead
    over that guess is under the default tolerance or two standard errors. It is also if its training loss is
    no lower than a constant prediction's, since an untrained network can have a lead by luck.

    Args:
        errors: Each member's error on the examples that barriers are measured on.
        labels: Those examples' classes.
        beats_constant: Whether each member's training loss is below that of the best constant prediction.
    """
    guessing = guessing_error(labels)
    noise = max(error_tolerance(len(labels)), 2 * math.sqrt(guessing * (1 - guessing) / len(labels)))
    return (errors > guessing / 2 + ROUNDING) & ((guessing - errors < noise) | ~beats_constant)
