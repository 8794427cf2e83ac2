"""Directions in weight space."""

from collections.abc import Sequence

import numpy as np

from basinlab.errors import InputError


def unit_vector(index: int, size: int, key: str) -> np.ndarray:
    if not 0 <= index < size:
        raise InputError(f"{key} takes flat indices from 0 to {size - 1} for this model, not {index}")
    return (np.arange(size) == index).astype(float)


def orthonormal(
    vectors: Sequence[np.ndarray] | np.ndarray, fault: str, kept: Sequence[bool] = ()
) -> np.ndarray:
    """Gram–Schmidt, in sums that do not depend on the number of threads.

    Those marked in `kept` go first, so that the others are made perpendicular to them. Raises InputError with
    `fault` where a vector adds no direction.
    """
    basis = np.zeros(np.shape(vectors))
    for k in np.argsort(np.logical_not(kept), kind="stable") if kept else range(len(vectors)):
        given = np.asarray(vectors[k], float)
        vector = given - ((basis * given).sum(1, keepdims=True) * basis).sum(0)
        length = np.sqrt(np.square(vector).sum())
        if not length > 1e-8 * np.sqrt(np.square(given).sum()):
            raise InputError(fault)
        basis[k] = vector / length
    return basis
