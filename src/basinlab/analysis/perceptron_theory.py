"""Novikoff's bound on a perceptron's mistakes. `targets` are ±1, and with `bias` a constant 1 comes first."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from basinlab.analysis.intervals import Floats


class Margin(NamedTuple):
    radius: float  # R = max ‖x‖
    margin: float  # γ = max over unit u of min t·u·x; 0 where no hyperplane separates the classes
    direction: Floats  # that u


def widest_margin(inputs: ArrayLike, targets: ArrayLike, bias: bool = True) -> Margin:
    """Solves min ‖w‖ subject to t·w·x ≥ 1, by Lawson and Hanson's reduction to non-negative least squares.

    The margin is measured afresh along the direction found, so rounding can only understate it. One under
    about 10⁻⁷ R is lost in rounding, and comes out as 0.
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
    """The most mistakes that Rosenblatt's rule can make from each start, in any order of single examples.

    From zero weights it is Novikoff's (R/γ)². From w, with v = w/lr, k mistakes raise u·v by at least kγ and
    ‖v‖² by at most kR², so the bound is the larger root of (u·v + kγ)² = ‖v‖² + kR². It is infinite where the
    classes cannot be separated, and does not hold under momentum, weight decay or a changing rate.
    """
    v = np.atleast_2d(np.asarray(starts, float)) / lr
    if not found.margin:
        return np.full(len(v), np.inf)
    along = v @ found.direction
    half = found.radius**2 / (2 * found.margin) - along
    across = np.maximum((v * v).sum(1) - along**2, 0.0)
    return (half + np.sqrt(half**2 + across)) / found.margin
