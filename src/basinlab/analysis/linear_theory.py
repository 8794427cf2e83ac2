"""Exact results for the linear unit under the loss E = 1/(2D) Σ (t − w·x)² + (l2/2)‖w‖².

`inputs` is (D, N) and `targets` (D, K), as trained on. With `bias`, a constant 1 comes first in each input.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from basinlab.analysis.intervals import Floats
from basinlab.errors import InputError


class Modes(NamedTuple):
    eigenvalues: Floats  # of R + l2·I, rising
    directions: Floats  # the eigenvectors, in columns
    optimum: Floats  # (K, inputs): the least-squares weights, the shortest where there are many
    loss: float  # at the optimum


def input_eigenvalues(inputs: ArrayLike, bias: bool = True, l2: float = 0.0) -> Floats:
    """The eigenvalues of the Hessian R + l2·I, rising, with R = (1/D) Σ x xᵀ."""
    x = _rows(inputs, bias, l2)
    values = np.linalg.eigvalsh(x.T @ x if x.shape[1] <= len(x) else x @ x.T) / len(x)
    return np.pad(np.maximum(values, 0.0), (x.shape[1] - values.size, 0)) + l2


def rate_bound(
    inputs: ArrayLike, bias: bool = True, l2: float = 0.0, momentum: float = 0.0, nesterov: bool = False
) -> float:
    """Batch descent converges from every start exactly for 0 < lr < this: 2/λmax, without momentum.

    Heavy-ball momentum β (v ← βv + g, w ← w − lr·v) multiplies it by 1 + β, and Nesterov's by
    (1 + β)/(1 + 2β). Per-example descent can diverge well below it: see `example_rate_bound`.
    """
    _check_momentum(momentum)
    largest = float(input_eigenvalues(inputs, bias, l2)[-1]) * (1 + 2 * momentum * nesterov)
    return 2 * (1 + momentum) / largest if largest else math.inf


def example_rate_bound(inputs: ArrayLike, bias: bool = True, l2: float = 0.0) -> float:
    """2/(max ‖x‖² + l2). Below it no update of plain SGD, in any order or batch, stretches the error.

    That is enough for stability, and not needed: one long row makes it far too cautious.
    """
    largest = float((_rows(inputs, bias, l2) ** 2).sum(1).max()) + l2
    return 2 / largest if largest else math.inf


def linear_modes(inputs: ArrayLike, targets: ArrayLike, bias: bool = True, l2: float = 0.0) -> Modes:
    x, t = _rows(inputs, bias, l2), np.asarray(targets, float)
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
    """The loss of batch descent from each of the flat `starts` after each of `epochs`: (starts, epochs).

    E(n) = E* + ½ Σᵢ λᵢ (1 − lr·λᵢ)²ⁿ eᵢ², for the start's error eᵢ along mode i. Under heavy-ball momentum
    each mode follows a 2 × 2 recurrence instead. The rate must be constant.
    """
    _check_momentum(momentum)
    step = np.empty((modes.eigenvalues.size, 2, 2))  # acts on (error, velocity)
    step[:, 0, 0], step[:, 0, 1] = 1 - _rate(lr) * modes.eigenvalues, -lr * momentum
    step[:, 1, 0], step[:, 1, 1] = modes.eigenvalues, momentum
    with np.errstate(over="ignore", invalid="ignore"):
        shrink = np.array([np.linalg.matrix_power(step, n)[:, 0, 0] for n in _counts(epochs)])
        curve = modes.loss + (_squared_errors(modes, starts) * modes.eigenvalues) @ (shrink**2).T / 2
    return np.where(np.isnan(curve), np.inf, curve)


def lms_excess_error(eigenvalues: ArrayLike, lr: float) -> float:
    """LMS's stationary loss above the noise floor, as a multiple of the floor. Infinite where it diverges.

    It is c/(1 − c), with c = Σ lr·λ / (2(1 − lr·λ)); the textbook lr·tr(R)/2 is its limit at small rates.
    Exact for single examples drawn independently, Gaussian inputs of mean zero, noise independent of them
    and no penalty. A bias input, or a table of real data, is not Gaussian, and then it is an approximation.
    """
    c = _feedback(_spectrum(eigenvalues), _rate(lr))
    return c / (1 - c) if c < 1 else math.inf


def lms_rate_bound(eigenvalues: ArrayLike) -> float:
    """The rate at which `lms_excess_error` becomes infinite, under the same assumptions."""
    from scipy import optimize  # slow to import, and every run imports this module

    values = _spectrum(eigenvalues)
    if not values.any():
        return math.inf
    scaled = optimize.brentq(lambda lr: _feedback(values / values.max(), lr) - 1, 0.0, 0.7)
    return float(scaled / values.max())


def lms_learning_curve(modes: Modes, starts: ArrayLike, lr: float, updates: ArrayLike) -> Floats:
    """LMS's expected loss from each start after each of `updates`, assuming what `lms_excess_error` does.

    The mean squared error along mode i obeys kᵢ ← (1 − 2·lr·λᵢ + 2·lr²λᵢ²) kᵢ + 2·lr²λᵢ·E, where
    E = E* + ½ Σ λⱼkⱼ is the expected loss.
    """
    values, a = modes.eigenvalues, _rate(lr) * modes.eigenvalues
    loss = np.append(values / 2, modes.loss)  # of the state (k, 1)
    step = np.diag(np.append(1 - 2 * a + 2 * a**2, 1.0)) + np.outer(np.append(2 * lr * a, 0.0), loss)
    states = np.pad(_squared_errors(modes, starts), ((0, 0), (0, 1)), constant_values=1.0)
    with np.errstate(over="ignore", invalid="ignore"):
        curve = states @ np.array([loss @ np.linalg.matrix_power(step, n) for n in _counts(updates)]).T
    return np.where(np.isnan(curve), np.inf, curve)


def _feedback(values: Floats, lr: float) -> float:
    a = lr * values
    return float((a / (2 * (1 - a))).sum()) if a.max() < 1 else math.inf


def _squared_errors(modes: Modes, starts: ArrayLike) -> Floats:
    """(starts, modes), summed over the outputs."""
    flat = np.atleast_2d(np.asarray(starts, float))
    if flat.ndim != 2 or flat.shape[1] != modes.optimum.size or not np.isfinite(flat).all():
        raise InputError(f"starts must be finite, of shape (starts, {modes.optimum.size}), not {flat.shape}.")
    return (((flat.reshape(-1, *modes.optimum.shape) - modes.optimum) @ modes.directions) ** 2).sum(1)


def _rows(inputs: ArrayLike, bias: bool, l2: float) -> Floats:
    x = np.asarray(inputs, float)
    if x.ndim != 2 or not len(x) or not x.shape[1] + bias or not np.isfinite(x).all():
        raise InputError(f"inputs must be finite, of shape (examples, inputs), not {x.shape}.")
    if not 0 <= l2 < math.inf:
        raise InputError(f"l2 must be at least 0, not {l2}.")
    return np.pad(x, ((0, 0), (int(bias), 0)), constant_values=1.0)


def _spectrum(eigenvalues: ArrayLike) -> Floats:
    values = np.asarray(eigenvalues, float).ravel()
    if not values.size or not (np.isfinite(values) & (values >= 0)).all():
        raise InputError("eigenvalues must be one or more finite numbers, none negative.")
    return values


def _counts(steps: ArrayLike) -> list[int]:
    counts = np.asarray(steps, float).ravel()
    if not counts.size or not (np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))).all():
        raise InputError("Epochs and updates must be one or more whole numbers, none negative.")
    return [int(n) for n in counts]


def _rate(lr: float) -> float:
    if not 0 < lr < math.inf:
        raise InputError(f"lr must be above 0, not {lr}.")
    return lr


def _check_momentum(momentum: float) -> None:
    if not 0 <= momentum < 1:
        raise InputError(f"momentum must be at least 0 and below 1, not {momentum}.")
