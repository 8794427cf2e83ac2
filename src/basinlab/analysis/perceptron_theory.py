"""The margin of a training set, and Novikoff's bound on the number of mistakes that a perceptron makes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from basinlab.analysis.intervals import Floats


class Margin(NamedTuple):
    """The widest margin of a training set with inputs x and targets t.

    Attributes:
        radius: R = max ‖x‖.
        margin: γ = the maximum over unit vectors u of min t·u·x. It is 0 if no hyperplane separates the
            classes.
        direction: The unit vector u that attains the margin.
    """

    radius: float
    margin: float
    direction: Floats


def widest_margin(inputs: ArrayLike, targets: ArrayLike, bias: bool = True) -> Margin:
    """Finds the separating hyperplane with the widest margin.

    It minimizes ‖w‖ subject to t·w·x ≥ 1, by Lawson and Hanson's reduction to non-negative least squares. The
    margin is then measured along the direction found, so rounding can only understate it. A margin below
    about 10⁻⁷ R is lost in rounding, and is returned as 0.

    Args:
        inputs: The training inputs, of shape (D, N).
        targets: The class of each example, as −1 or 1.
        bias: Whether a constant 1 is put first in each input vector.

    Returns:
        The radius of the inputs, the margin, and the hyperplane's unit normal.

    Example:
        >>> widest_margin([[-1.0], [3.0]], [-1, 1], bias=False)
        Margin(radius=3.0, margin=1.0, direction=array([1.]))
    """
    from scipy.optimize import nnls

    signed = np.pad(np.asarray(inputs, float), ((0, 0), (int(bias), 0)), constant_values=1.0)
    signed = signed * np.asarray(targets, float).reshape(-1, 1)
    radius = float(np.linalg.norm(signed, axis=1).max())
    system = np.vstack([signed.T / (radius or 1.0), np.ones(len(signed))])
    weights = signed.T @ nnls(system, np.eye(len(system))[-1], maxiter=30 * len(signed))[0]
    if (signed @ weights).min() <= 0:
        return Margin(radius, 0.0, np.zeros_like(weights))
    direction = weights / np.linalg.norm(weights)
    return Margin(radius, float((signed @ direction).min()), direction)


def mistake_bound(found: Margin, starts: ArrayLike, lr: float = 1.0) -> Floats:
    """Bounds the mistakes of Rosenblatt's rule on single examples, presented in any order.

    From zero weights the bound is Novikoff's (R/γ)². From weights w, let v = w/lr. Then k mistakes raise u·v
    by at least kγ and ‖v‖² by at most kR², so the bound is the larger root of (u·v + kγ)² = ‖v‖² + kR². It
    does not hold with momentum, weight decay or a learning-rate schedule.

    Args:
        found: The result of `widest_margin`.
        starts: The initial weights, of shape (initializations, P).
        lr: The learning rate.

    Returns:
        The bound for each initialization. It is infinite if the classes cannot be separated.

    Example:
        >>> mistake_bound(Margin(radius=3.0, margin=1.0, direction=np.ones(1)), [[0.0]]).tolist()
        [9.0]
    """
    v = np.atleast_2d(np.asarray(starts, float)) / lr
    if not found.margin:
        return np.full(len(v), np.inf)
    along = v @ found.direction
    half = found.radius**2 / (2 * found.margin) - along
    across = np.maximum((v * v).sum(1) - along**2, 0.0)
    return (half + np.sqrt(half**2 + across)) / found.margin
