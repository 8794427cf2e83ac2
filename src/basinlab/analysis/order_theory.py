"""The exact stationary error of SGD on one weight, under each way of ordering the examples."""

import math
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

from basinlab.analysis.intervals import Floats
from basinlab.errors import InputError

ORDERS = ("replacement", "reshuffle", "shuffle_once", "flip_flop", "cyclic")
MOST_EXAMPLES = 9  # shuffles are enumerated, and 9! is 362,880


def stationary_error(curvatures: ArrayLike, optima: ArrayLike, lr: float, order: str) -> float:
    """Computes the limit of E[(w − w*)²] at the end of an epoch of SGD with a batch size of 1.

    Example i has the loss ½·aᵢ·(w − bᵢ)². For a linear unit with one weight, a = x² and b = t/x.

    An epoch maps the error e to A·e + B, where A = Π(1 − lr·aᵢ) and only B depends on the order. So the error
    tends to a mean of E[B]/(1 − A). Its variance is Var(B)/(1 − A²) if every epoch is reshuffled, and
    Var(B)/(1 − A)² if one shuffle is kept throughout.

    Args:
        curvatures: The curvature aᵢ of each example's loss.
        optima: The minimum bᵢ of each example's loss.
        lr: The learning rate.
        order: "replacement", "reshuffle", "shuffle_once", "flip_flop" or "cyclic". The three shuffles take at
            most 9 examples. "flip_flop" is measured after each shuffle and its reverse.

    Returns:
        The mean squared error of the weight, or infinity if it grows without bound.

    Example:
        With replacement and unit curvatures, the error is lr·Var(b)/(2 − lr).

        >>> round(stationary_error([1, 1], [-1, 1], lr=0.5, order="replacement"), 4)
        0.3333
    """
    a, b = np.asarray(curvatures, float), np.asarray(optima, float)
    if a.ndim != 1 or a.shape != b.shape or not np.isfinite([a, b]).all() or (a < 0).any() or not a.any():
        raise InputError(
            "curvatures and optima must be finite and equally long, the first ≥ 0 and not all 0."
        )
    if order not in ORDERS or not 0 < lr < math.inf:
        raise InputError(f"order must be one of {', '.join(ORDERS)}, and lr above 0, not {order!r} and {lr}.")
    shrinks = lr * a
    pulls = shrinks * (b - a @ b / a.sum())  # what each example adds to the error; these sum to zero
    if order == "replacement":
        contraction = float((shrinks * (2 - shrinks)).mean())
        return float((pulls**2).mean()) / contraction if contraction > 0 else math.inf
    if order != "cyclic" and a.size > MOST_EXAMPLES:
        raise InputError(f"{order} is solved for at most {MOST_EXAMPLES} examples, not {a.size}.")
    sequences = np.arange(a.size)[None] if order == "cyclic" else np.array(list(permutations(range(a.size))))
    if order == "flip_flop":
        sequences = np.hstack([sequences, sequences[:, ::-1]])

    # B can be as small as lr³. To keep its digits, the loop tracks 1 − A instead of A, and omits the sum of
    # the pulls, which is zero.
    shrunk: Floats = np.zeros(len(sequences))
    offsets: Floats = np.zeros(len(sequences))
    for example in sequences.T[::-1]:
        offsets -= shrunk * pulls[example]
        shrunk += shrinks[example] * (1 - shrunk)
    gap = float(shrunk[0])
    if not 0 < gap < 2:
        return math.inf
    spread = gap**2 if order == "shuffle_once" else gap * (2 - gap)
    return float((offsets.mean() / gap) ** 2 + offsets.var() / spread)
