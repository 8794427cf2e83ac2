"""Aligning the hidden units of one network with those of another, by the symmetries of the landscape."""

from itertools import pairwise

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.optimize import linear_sum_assignment

from basinlab.analysis.census.symmetry import Symmetry

SWEEPS = 50  # a limit on coordinate descent, which stops when a sweep changes nothing


def align(symmetry: Symmetry, reference: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The symmetric copy of `weights` (P,) that lies nearest to `reference` (P,).

    This is weight matching (Ainsworth, Hayase and Srinivasa 2023), with sign flips and rescalings where
    they are symmetries. It is exact for one hidden layer, and a local optimum for more. Linear units are
    rescaled and rotated, which is not every mixing that leaves them the same.
    """
    pair = symmetry.centre(np.stack([reference, weights]))
    factors = _balance(symmetry, pair)
    if symmetry.shifts:
        last = symmetry.layers(pair)[-1]
        last[1] += last[0].mean(0) - last[1].mean(0)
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
