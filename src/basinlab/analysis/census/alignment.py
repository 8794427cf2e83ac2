"""Aligning the hidden units of one network with those of another, by the symmetries of the landscape."""

from dataclasses import replace
from functools import lru_cache
from itertools import chain, pairwise, repeat

import numpy as np
from jaxtyping import Float
from scipy.linalg import orthogonal_procrustes

from basinlab.analysis.census.shapes import WeightVector
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.analysis.matching import (
    MAX_PASSES,
    Codes,
    Tensor,
    UnitGroup,
    layer_tensors,
    match_weights,
    rearranged,
    unit_groups,
)
from basinlab.engine.shapes import WeightMatrix


def align(symmetry: Symmetry, reference: WeightVector, weights: WeightVector) -> WeightVector:
    """Rearranges a network's units to bring its weights near to `reference`, with the same function and loss.

    This is weight matching (Ainsworth, Hayase and Srinivasa 2023), with sign flips, rescalings and shifts of
    the softmax where they are symmetries. With one hidden layer, no reordering of the units lies nearer. With
    more, the matching is a local optimum. Rescalings are matched by the units' norms and logistic flips by
    their centred biases, which recovers an exact copy but need not minimize the distance otherwise. Linear
    units are rescaled and rotated, which is not every mixing that leaves them the same.

    Args:
        symmetry: The symmetries of the landscape.
        reference: The flat weights to approach.
        weights: The flat weights to rearrange.

    Returns:
        The rearranged weights, which are never further from `reference` than `weights` were.

    Example:
        >>> from basinlab.landscapes import SafranShamir, closed_form
        >>> landscape = closed_form(SafranShamir(k=2))
        >>> align(Symmetry.of(landscape), np.array([1, 0, 0, 1]), np.array([0.1, 1.2, 0.7, 0.2]))
        array([0.7, 0.2, 0.1, 1.2])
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


def _matched(symmetry: Symmetry, pair: Float[np.ndarray, "2 weights"]) -> WeightVector:
    """Returns the second network of `pair`, with its units matched to those of the first."""
    pair = symmetry.centre(pair)
    factors = _balance(symmetry, pair)
    linear = symmetry.activation == "linear"
    # Linear units can be reordered and flipped as tanh units can. That is tried beside rotating them, since
    # the incoming weights of a layer with more units than inputs do not determine its rotation.
    codes = arrangement(replace(symmetry, activation="tanh") if linear else symmetry, pair[0], pair[1:])
    copies = [rearranged(pair[1:], codes)[0], *([_rotated(symmetry, pair)] if linear else [])]
    aligned = min(copies, key=lambda copy: float(np.linalg.norm((copy - pair[0]) / factors[0])))
    return symmetry.centre(aligned / factors[0], -1)


def arrangement(symmetry: Symmetry, reference: WeightVector, points: WeightMatrix) -> Codes:
    """Finds the reordering and sign flips of units that bring each of `points` nearest to `reference`.

    Returns:
        Codes for `rearranged`.
    """
    if symmetry.units.size:
        groups = unit_groups([Tensor(symmetry.units, ("units", None))])
    elif symmetry.activation in ("", "linear"):
        groups = ()
    else:
        groups = _hidden_layers(tuple(symmetry.sizes), symmetry.bias, symmetry.flips)
    return match_weights(groups, reference, points)


@lru_cache(maxsize=4)
def _hidden_layers(sizes: tuple[int, ...], bias: bool, flips: bool) -> tuple[UnitGroup, ...]:
    hidden = [str(depth) for depth in range(len(sizes) - 2)]
    indices = np.arange(sum((before + bias) * after for before, after in pairwise(sizes)))
    layers = Symmetry(np.array(sizes), bias).layers(indices)
    tensors = map(layer_tensors, layers, repeat(bias), [*hidden, None], [None, *hidden], sizes)
    return unit_groups(chain(*tensors), hidden if flips else ())


def _balance(symmetry: Symmetry, points: WeightMatrix) -> WeightMatrix:
    """Rescales units in place to equal incoming and outgoing norms, and returns each weight's factor."""
    factors, bias = np.ones_like(points), int(symmetry.bias)
    for _ in range(20 * MAX_PASSES if symmetry.rescales else 0):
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


def _rotated(symmetry: Symmetry, pair: Float[np.ndarray, "2 weights"]) -> WeightVector:
    """Returns the second linear network of `pair`, with each layer's units rotated towards the first's."""
    bias, layers = int(symmetry.bias), symmetry.layers(pair)
    for iteration in range(MAX_PASSES):
        for layer, after in pairwise(layers):
            outgoing = after[..., bias:] * (iteration > 0 or after is layers[-1])
            target, units = np.concatenate([layer.mT, outgoing], axis=1)
            rotation, _ = orthogonal_procrustes(units, target)
            layer[1], after[1, :, bias:] = rotation.T @ layer[1], after[1, :, bias:] @ rotation
    return pair[1]
