"""Tiny training sets whose minima are known exactly, for use as `data._target_`.

Each is a regression problem for a single unit with no bias, unless it names its own model, and
must not be standardised.
"""

import numpy as np

from basinlab.errors import InputError


def two_minima(axes: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Returns two examples that give a logistic unit two minima (Auer, Herbster and Warmuth 1995).

    The poor minimum is at w = −1.5694 and the good one at w = 0.0129. The maximum between them is at w =
    −0.5307.

    Args:
        axes: The number of inputs. The pair of examples is repeated along each input, which gives 2 ** axes
            minima.

    Returns:
        The inputs, of shape (2 × axes, axes), and the targets, of shape (2 × axes,).

    Example:
        >>> from scipy.signal import argrelmin
        >>> x, t = two_minima()
        >>> w = np.linspace(-3, 1, 401)
        >>> loss = ((1 / (1 + np.exp(-x * w)) - t[:, None]) ** 2).mean(0)
        >>> w[argrelmin(loss)].round(2).tolist()
        [-1.57, 0.01]
    """
    return np.kron(np.eye(axes), [[10.0], [0.7]]), np.tile([0.55, 0.25], axes)


def five_quadratics(curvatures: str = "equal") -> tuple[np.ndarray, np.ndarray]:
    """Returns five examples for a linear unit with one weight, whose optimum is w = 0.

    Example i has the loss ½·aᵢ·(w − bᵢ)².

    Args:
        curvatures: With "equal" every aᵢ is 1. With "unequal" they run from 0.6 to 1.4.

    Returns:
        The inputs, of shape (5, 1), and the targets, of shape (5,).

    Example:
        >>> x, t = five_quadratics("unequal")
        >>> np.allclose(np.linalg.lstsq(x, t)[0], 0)
        True
    """
    if curvatures not in ("equal", "unequal"):
        raise InputError(f"curvatures takes equal or unequal, not {curvatures!r}")
    a = np.ones(5) if curvatures == "equal" else np.array([0.6, 0.8, 1.0, 1.2, 1.4])
    b = np.array([1.0, -2.0, 0.5, 2.0, -1.0])
    return np.sqrt(a)[:, None], np.sqrt(a) * (b - a @ b / a.sum())


def wu_ma_e() -> tuple[np.ndarray, np.ndarray]:
    """Returns the two examples for the model `basinlab.landscapes.WuMaE` (Wu, Ma and E 2018).

    Returns:
        The inputs, of shape (2, 1), and the targets, which are 0.

    Example:
        >>> wu_ma_e()[0].ravel().tolist()
        [0.1, 1.9]
    """
    return np.array([[0.1], [1.9]]), np.zeros(2)
