"""Finds identical hidden units, which the exact flow keeps identical but rounding errors would separate."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from jaxtyping import Int

from basinlab.analysis.census.shapes import MemberInts, WeightVector
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.engine.shapes import WeightMatrix


def split_by_ties(
    symmetry: Symmetry, weights: WeightMatrix
) -> Iterator[tuple[MemberInts, Int[np.ndarray, " weights"] | None]]:
    """Splits the members by which of their hidden units are identical.

    Yields:
        The rows of `weights` that share one pattern, and a label for each weight, for `Field.ties`. Weights
        that must stay equal share a label. The members without identical units come first, with None.
    """
    tied = np.zeros(len(weights), bool)
    for layer in symmetry.layers(weights)[:-1]:  # a quick test that rules out most members
        tied |= (np.diff(np.sort(layer[..., -1]), axis=1) == 0).any(1)
    patterns: dict[tuple[int, ...], list[int]] = {}
    for row in np.flatnonzero(tied):
        labels = _tie_labels(symmetry, weights[row])
        tied[row] = (labels != np.arange(len(labels))).any()
        if tied[row]:
            patterns.setdefault(tuple(labels), []).append(int(row))
    yield np.flatnonzero(~tied), None
    for pattern, rows in patterns.items():
        yield np.array(rows), np.array(pattern)


def _tie_labels(symmetry: Symmetry, point: WeightVector) -> Int[np.ndarray, " weights"]:
    labels, bias = np.arange(len(point)), int(symmetry.bias)
    values, places = pairwise(symmetry.layers(point)), pairwise(symmetry.layers(labels))
    for (layer, after), (into, out) in zip(values, places, strict=True):
        units = np.hstack([layer, after[:, bias:].T])
        _, first, kind = np.unique(units, axis=0, return_index=True, return_inverse=True)
        into[:], out[:, bias:] = into[first[kind]], out[:, bias + first[kind]]
    return labels
