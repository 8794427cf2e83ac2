"""Exact results for a linear unit under the loss E = 1/(2D) Σ (t − w·x)² + (l2/2)‖w‖².

There are D examples, N inputs and K outputs, and R = (1/D) Σ x xᵀ is the inputs' correlation matrix. With
`bias`, a constant 1 is put first in each input vector. LMS (least mean squares) is SGD on this loss with a
batch size of 1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from basinlab.analysis.intervals import Floats
from basinlab.errors import InputError


class Modes(NamedTuple):
    """The eigenmodes and the minimum of a linear unit's loss, as `linear_modes` returns them.

    Attributes:
        eigenvalues: The eigenvalues of the Hessian R + l2·I, in ascending order.
        directions: Its eigenvectors, as columns.
        optimum: The least-squares weights, with one row per output. If there are many solutions, it is the
            one of minimum norm.
        loss: The loss at the optimum.
    """

    eigenvalues: Floats
    directions: Floats
    optimum: Floats
    loss: float


def input_eigenvalues(inputs: ArrayLike, bias: bool = True, l2: float = 0.0) -> Floats:
    """Returns the eigenvalues of the Hessian R + l2·I in ascending order, for inputs (D, N)."""
    x = _design_matrix(inputs, bias, l2)
    values = np.linalg.eigvalsh(x.T @ x if x.shape[1] <= len(x) else x @ x.T) / len(x)
    return np.pad(np.maximum(values, 0.0), (x.shape[1] - values.size, 0)) + l2


def rate_bound(
    inputs: ArrayLike, bias: bool = True, l2: float = 0.0, momentum: float = 0.0, nesterov: bool = False
) -> float:
    """Returns the largest stable learning rate of full-batch gradient descent.

    Descent converges from every initialization if and only if the learning rate is positive and below this
    bound. SGD on single examples can diverge well below it: see `example_rate_bound`.

    Args:
        inputs: The training inputs, of shape (D, N).
        bias: Whether the unit has a bias.
        l2: The coefficient of the L2 penalty.
        momentum: The momentum β in v ← βv + g, w ← w − lr·v.
        nesterov: Whether the momentum is Nesterov's instead of heavy-ball.

    Returns:
        2/λmax, for the Hessian's largest eigenvalue λmax. Heavy-ball momentum multiplies it by 1 + β, and
        Nesterov momentum by (1 + β)/(1 + 2β).

    Example:
        >>> rate_bound([[2.0], [-2.0]], bias=False)  # R = 4
        0.5
    """
    _check_momentum(momentum)
    largest = float(input_eigenvalues(inputs, bias, l2)[-1]) * (1 + 2 * momentum * nesterov)
    return 2 * (1 + momentum) / largest if largest else math.inf


def example_rate_bound(inputs: ArrayLike, bias: bool = True, l2: float = 0.0) -> float:
    """Returns a learning rate below which plain SGD is stable in any order and batch size.

    Below it, no update stretches the error in the weights. The condition is sufficient but not necessary: one
    example with a large norm makes the bound far too cautious.

    Args:
        inputs: The training inputs, of shape (D, N).
        bias: Whether the unit has a bias.
        l2: The coefficient of the L2 penalty.

    Returns:
        2/(max ‖x‖² + l2).

    Example:
        >>> example_rate_bound([[3.0, 4.0], [1.0, 0.0]], bias=False)  # 2 / 25
        0.08
    """
    largest = float((_design_matrix(inputs, bias, l2) ** 2).sum(1).max()) + l2
    return 2 / largest if largest else math.inf


def linear_modes(inputs: ArrayLike, targets: ArrayLike, bias: bool = True, l2: float = 0.0) -> Modes:
    """Diagonalizes a linear unit's loss, and finds its minimum.

    Args:
        inputs: The training inputs, of shape (D, N).
        targets: The training targets, of shape (D, K) or (D,).
        bias: Whether the unit has a bias.
        l2: The coefficient of the L2 penalty.

    Returns:
        The Hessian's eigenvalues and eigenvectors, the optimal weights and their loss.

    Example:
        >>> linear_modes([[0.0], [1.0]], [1.0, 3.0]).optimum.round(6).tolist()  # t = 1 + 2x
        [[1.0, 2.0]]
    """
    x, t = _design_matrix(inputs, bias, l2), np.asarray(targets, float)
    t = t[:, None] if t.ndim == 1 else t
    if t.ndim != 2 or len(t) != len(x) or not np.isfinite(t).all():
        raise InputError(
            f"targets must be finite, with a row for each of {len(x)} inputs, not shape {t.shape}."
        )
    size = x.shape[1]
    values, directions = np.linalg.eigh(x.T @ x / len(x))
    penalised = np.vstack([x, math.sqrt(l2 * len(x)) * np.eye(size)])
    optimum = np.linalg.lstsq(penalised, np.pad(t, ((0, size), (0, 0))))[0].T
    loss = ((t - x @ optimum.T) ** 2).sum() / (2 * len(x)) + l2 / 2 * (optimum**2).sum()
    return Modes(np.maximum(values, 0.0) + l2, directions, optimum, float(loss))


def batch_learning_curve(
    modes: Modes, starts: ArrayLike, lr: float, epochs: ArrayLike, momentum: float = 0.0
) -> Floats:
    """Computes the exact learning curve of full-batch gradient descent.

    After n epochs the loss is E* + ½ Σᵢ λᵢ (1 − lr·λᵢ)²ⁿ eᵢ², where E* is the minimum and eᵢ is the initial
    error of the weights along mode i. With heavy-ball momentum, each mode follows a 2 × 2 recurrence instead.

    Args:
        modes: The result of `linear_modes`.
        starts: The flat initial weights, of shape (initializations, P).
        lr: The learning rate, which must be constant.
        epochs: The epochs after which to give the loss.
        momentum: The heavy-ball momentum.

    Returns:
        The losses, of shape (initializations, epochs).

    Example:
        On E = ½w², a learning rate of 0.5 halves the weight in each epoch.

        >>> modes = linear_modes([[1.0]], [0.0], bias=False)
        >>> batch_learning_curve(modes, [[4.0]], lr=0.5, epochs=[0, 1, 2]).tolist()
        [[8.0, 2.0, 0.5]]
    """
    _check_momentum(momentum)
    step = np.empty((modes.eigenvalues.size, 2, 2))  # acts on (error, velocity)
    step[:, 0, 0], step[:, 0, 1] = 1 - _checked_lr(lr) * modes.eigenvalues, -lr * momentum
    step[:, 1, 0], step[:, 1, 1] = modes.eigenvalues, momentum
    with np.errstate(over="ignore", invalid="ignore"):
        shrink = np.array([np.linalg.matrix_power(step, n)[:, 0, 0] for n in _checked_steps(epochs)])
        curve = modes.loss + (_squared_errors(modes, starts) * modes.eigenvalues) @ (shrink**2).T / 2
    return np.where(np.isnan(curve), np.inf, curve)


def lms_excess_error(eigenvalues: ArrayLike, lr: float) -> float:
    """Returns the misadjustment of LMS: its stationary excess loss divided by the minimum loss.

    The result is exact for single examples drawn independently, Gaussian inputs of mean zero, noise that is
    independent of the inputs, and no penalty. A bias input or real data is not Gaussian, and then the result
    is an approximation.

    Args:
        eigenvalues: The eigenvalues λ of R.
        lr: The learning rate.

    Returns:
        c/(1 − c), where c = Σ lr·λ / (2(1 − lr·λ)), or infinity if LMS diverges. The textbook value
        lr·tr(R)/2 is its limit at small learning rates.

    Example:
        >>> round(lms_excess_error([1.0, 3.0], lr=1e-4), 6)  # lr·tr(R)/2
        0.0002
    """
    c = _feedback(_checked_eigenvalues(eigenvalues), _checked_lr(lr))
    return c / (1 - c) if c < 1 else math.inf


def lms_rate_bound(eigenvalues: ArrayLike) -> float:
    """Returns the learning rate at which the expected loss of LMS diverges.

    It makes the same assumptions as `lms_excess_error`.

    Args:
        eigenvalues: The eigenvalues of R.

    Returns:
        The learning rate at which `lms_excess_error` becomes infinite.

    Example:
        A single Gaussian input has E[x⁴] = 3λ², so the bound is 2/(3λ).

        >>> round(lms_rate_bound([1.0]), 4)
        0.6667
    """
    from scipy import optimize  # slow to import, and every run imports this module

    values = _checked_eigenvalues(eigenvalues)
    if not values.any():
        return math.inf
    scaled = optimize.brentq(lambda lr: _feedback(values / values.max(), lr) - 1, 0.0, 0.7)
    return float(scaled / values.max())


def lms_learning_curve(modes: Modes, starts: ArrayLike, lr: float, updates: ArrayLike) -> Floats:
    """Computes the expected learning curve of LMS, under the assumptions of `lms_excess_error`.

    The mean squared error along mode i obeys kᵢ ← (1 − 2·lr·λᵢ + 2·lr²λᵢ²) kᵢ + 2·lr²λᵢ·E, where
    E = E* + ½ Σ λⱼkⱼ is the expected loss.

    Args:
        modes: The result of `linear_modes`.
        starts: The flat initial weights, of shape (initializations, P).
        lr: The learning rate.
        updates: The numbers of updates after which to give the loss.

    Returns:
        The expected losses, of shape (initializations, updates).

    Example:
        With one input and no noise, an update multiplies the loss by E[(1 − lr·x²)²] = 1 − 2·lr + 3·lr².

        >>> modes = linear_modes([[1.0]], [0.0], bias=False)
        >>> lms_learning_curve(modes, [[4.0]], lr=0.5, updates=[0, 1, 2]).tolist()
        [[8.0, 6.0, 4.5]]
    """
    values, a = modes.eigenvalues, _checked_lr(lr) * modes.eigenvalues
    loss = np.append(values / 2, modes.loss)  # of the state (k, 1)
    step = np.diag(np.append(1 - 2 * a + 2 * a**2, 1.0)) + np.outer(np.append(2 * lr * a, 0.0), loss)
    states = np.pad(_squared_errors(modes, starts), ((0, 0), (0, 1)), constant_values=1.0)
    with np.errstate(over="ignore", invalid="ignore"):
        curve = states @ np.array([loss @ np.linalg.matrix_power(step, n) for n in _checked_steps(updates)]).T
    return np.where(np.isnan(curve), np.inf, curve)


def _feedback(values: Floats, lr: float) -> float:
    """Returns the sum c of `lms_excess_error`."""
    a = lr * values
    return float((a / (2 * (1 - a))).sum()) if a.max() < 1 else math.inf


def _squared_errors(modes: Modes, starts: ArrayLike) -> Floats:
    """Returns the squared initial errors (initializations, modes), summed over the outputs."""
    flat = np.atleast_2d(np.asarray(starts, float))
    if flat.ndim != 2 or flat.shape[1] != modes.optimum.size or not np.isfinite(flat).all():
        raise InputError(f"starts must be finite, of shape (n, {modes.optimum.size}), not {flat.shape}.")
    return (((flat.reshape(-1, *modes.optimum.shape) - modes.optimum) @ modes.directions) ** 2).sum(1)


def _design_matrix(inputs: ArrayLike, bias: bool, l2: float) -> Floats:
    x = np.asarray(inputs, float)
    if x.ndim != 2 or not len(x) or not x.shape[1] + bias or not np.isfinite(x).all():
        raise InputError(f"inputs must be finite, of shape (examples, inputs), not {x.shape}.")
    if not 0 <= l2 < math.inf:
        raise InputError(f"l2 must be at least 0, not {l2}.")
    return np.pad(x, ((0, 0), (int(bias), 0)), constant_values=1.0)


def _checked_eigenvalues(eigenvalues: ArrayLike) -> Floats:
    values = np.asarray(eigenvalues, float).ravel()
    if not values.size or not (np.isfinite(values) & (values >= 0)).all():
        raise InputError("eigenvalues must be one or more finite numbers, none negative.")
    return values


def _checked_steps(steps: ArrayLike) -> list[int]:
    counts = np.asarray(steps, float).ravel()
    if not counts.size or not (np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))).all():
        raise InputError("Epochs and updates must be one or more whole numbers, none negative.")
    return [int(n) for n in counts]


def _checked_lr(lr: float) -> float:
    if not 0 < lr < math.inf:
        raise InputError(f"lr must be above 0, not {lr}.")
    return lr


def _check_momentum(momentum: float) -> None:
    if not 0 <= momentum < 1:
        raise InputError(f"momentum must be at least 0 and below 1, not {momentum}.")
