"""Aligning the hidden units of one network with those of another, by the symmetries of the landscape."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.optimize import linear_sum_assignment

from basinlab.analysis.census.symmetry import Symmetry

SWEEPS = 50  # a limit on coordinate descent, which stops when a sweep changes nothing


def align(symmetry: Symmetry, reference: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A copy of `weights` that has the same function and loss, and is never further from `reference`.

    This is weight matching (Ainsworth, Hayase and Srinivasa 2023), with sign flips, rescalings and shifts of
    the softmax where they are symmetries. With one hidden layer, no reordering of the units lies nearer. With
    more, the matching is a local optimum. Rescalings are matched by the units' norms and logistic flips by
    their centred biases, which recovers an exact copy but need not minimize the distance otherwise. Linear
    units are rescaled and rotated, which is not every mixing that leaves them the same.

    Args:
        symmetry: The symmetries of the landscape.
        reference: The flat weights (P,) to approach.
        weights: The flat weights (P,) to rearrange.

    Returns:
        Flat weights (P,).
    """
    pair, shift = np.array([reference, weights], float), np.zeros(len(reference))
    if symmetry.shifts:  # the nearest shift gives both the same mean row, however the units are arranged
        last = symmetry.layers(pair)[-1]
        symmetry.layers(shift)[-1][:] = last[0].mean(0)
        last -= last.mean(1, keepdims=True)
    # Rescalings and logistic flips are matched in coordinates that distort distances, and a local optimum can
    # be a poor one. So the symmetries that keep distances, which are those of a penalised loss, are also
    # tried alone, and so is doing nothing.
    groups = [symmetry] if symmetry.penalised else [symmetry, replace(symmetry, penalised=True)]
    copies = [pair[1], *(_matched(group, pair) for group in groups)]
    return min(copies, key=lambda copy: float(np.linalg.norm(copy - pair[0]))) + shift


def _matched(symmetry: Symmetry, pair: np.ndarray) -> np.ndarray:
    """The second of `pair` (2, P), with its units matched to those of the first."""
    pair = symmetry.centre(pair)
    factors = _balance(symmetry, pair)
    if symmetry.activation == "linear":
        aligned = _rotated(symmetry, pair)
    else:
        aligned = rearranged(pair[1:], arrangement(symmetry, pair[0], pair[1:]))[0]
    return symmetry.centre(aligned / factors[0], -1)


def arrangement(symmetry: Symmetry, reference: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each of `points` (members, P), the reordering and flips that bring it nearest to `reference`.

    An entry ±(j + 1) says that this place takes ± weight j.
    """
    codes = np.tile(np.arange(1, reference.size + 1), (len(points), 1))
    if symmetry.units.size:
        order = _assign(reference[symmetry.units] @ points[:, symmetry.units].mT)
        codes[:, symmetry.units] = symmetry.units[order] + 1
    if symmetry.activation in ("", "linear"):
        return codes
    points, bias = points.copy(), int(symmetry.bias)
    goals, layers, places = symmetry.layers(reference), symmetry.layers(points), symmetry.layers(codes)
    hidden = len(goals) - 1
    for sweep in range(SWEEPS if hidden > 1 else 1):
        before = codes.copy()
        for depth in range(hidden):
            score = goals[depth] @ layers[depth].mT
            goal, outgoing = goals[depth + 1][:, bias:], layers[depth + 1][..., bias:]
            if sweep or depth == hidden - 1:
                score, unsigned = score + goal.T @ outgoing, np.zeros(())
            else:  # the next layer is not aligned yet, so only the sizes of outgoing weights compare
                unsigned = np.sort(abs(goal), 0).T @ np.sort(abs(outgoing), 1)
            order = _assign((abs(score) if symmetry.flips else score) + unsigned)[..., None]
            signs = np.where(symmetry.flips & (np.take_along_axis(score, order, 2) < 0), -1, 1)
            for arrays in (layers, places):
                for units in (arrays[depth], arrays[depth + 1][..., bias:].mT):
                    units[...] = np.take_along_axis(units, order, 1) * signs
        if sweep and (codes == before).all():
            break
    return codes


def rearranged(points: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.take_along_axis(points, abs(codes) - 1, 1) * np.sign(codes)


def _assign(scores: np.ndarray) -> np.ndarray:
    orders = [linear_sum_assignment(score, maximize=True)[1] for score in scores]
    return np.array(orders, int).reshape(scores.shape[:2])


def _balance(symmetry: Symmetry, points: np.ndarray) -> np.ndarray:
    """Rescale units in place to equal norms in and out, and return what each weight was multiplied by."""
    factors, bias = np.ones_like(points), int(symmetry.bias)
    for _ in range(20 * SWEEPS if symmetry.rescales else 0):
        worst = 0.0
        for depth, (layer, after) in enumerate(pairwise(symmetry.layers(points))):
            into, out = np.linalg.norm(layer, axis=2), np.linalg.norm(after[..., bias:], axis=1)
            ratio = np.sqrt(np.divide(out, into, out=np.ones_like(out), where=(into > 0) & (out > 0)))
            for layers in (symmetry.layers(points), symmetry.layers(factors)):
                layers[depth] *= ratio[:, :, None]
                layers[depth + 1][..., bias:] /= ratio[:, None, :]
            worst = max(worst, abs(ratio - 1).max())
        if worst < 1e-13:
            break
    return factors


def _rotated(symmetry: Symmetry, pair: np.ndarray) -> np.ndarray:
    bias, layers = int(symmetry.bias), symmetry.layers(pair)
    for sweep in range(SWEEPS):
        for layer, after in pairwise(layers):
            outgoing = after[..., bias:] * (sweep > 0 or after is layers[-1])
            goal, units = np.concatenate([layer.mT, outgoing], axis=1)
            rotation, _ = orthogonal_procrustes(units, goal)
            layer[1], after[1, :, bias:] = rotation.T @ layer[1], after[1, :, bias:] @ rotation
    return pair[1]
