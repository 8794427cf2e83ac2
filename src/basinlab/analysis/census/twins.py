"""Identical hidden units, which the exact flow keeps identical and rounding errors would split."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from basinlab.analysis.census.symmetry import Symmetry


def by_ties(symmetry: Symmetry, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Rows of `weights` with the same twins, and labels (P,) that are equal for weights tied by them."""
    suspect = np.zeros(len(weights), bool)
    for layer in symmetry.layers(weights)[:-1]:
        suspect |= (np.diff(np.sort(layer[..., -1]), axis=1) == 0).any(1)
    patterns: dict[tuple[int, ...], list[int]] = {}
    for row in np.flatnonzero(suspect):
        labels = _ties(symmetry, weights[row])
        suspect[row] = (labels != np.arange(len(labels))).any()
        if suspect[row]:
            patterns.setdefault(tuple(labels), []).append(int(row))
    yield np.flatnonzero(~suspect), None
    for pattern, rows in patterns.items():
        yield np.array(rows), np.array(pattern)


def _ties(symmetry: Symmetry, point: np.ndarray) -> np.ndarray:
    labels, bias = np.arange(len(point)), int(symmetry.bias)
    values, places = pairwise(symmetry.layers(point)), pairwise(symmetry.layers(labels))
    for (layer, after), (into, out) in zip(values, places, strict=True):
        units = np.hstack([layer, after[:, bias:].T])
        _, first, kind = np.unique(units, axis=0, return_index=True, return_inverse=True)
        into[:], out[:, bias:] = into[first[kind]], out[:, bias + first[kind]]
    return labels
