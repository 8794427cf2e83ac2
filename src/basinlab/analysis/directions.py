"""Directions in weight space."""

from collections.abc import Sequence

import numpy as np

from basinlab.errors import InputError


def unit_vector(index: int, size: int, key: str) -> np.ndarray:
    """Returns the direction of weight `index` among `size` weights. Errors name the config `key`."""
    if not 0 <= index < size:
        raise InputError(f"{key} takes flat indices from 0 to {size - 1} for this model, not {index}")
    return (np.arange(size) == index).astype(float)


def orthonormal(
    vectors: Sequence[np.ndarray] | np.ndarray, error_message: str, kept: Sequence[bool] = ()
) -> np.ndarray:
    """Orthonormalizes vectors by Gram–Schmidt, with sums that do not depend on the thread count.

    Args:
        vectors: The vectors, of shape (count, P).
        error_message: The message of the InputError that is raised if they are linearly dependent.
        kept: Which vectors keep their direction. They are processed first, so that the others are made
            perpendicular to them.

    Returns:
        The orthonormal vectors, in their original order.
    """
    basis = np.zeros(np.shape(vectors))
    for k in np.argsort(np.logical_not(kept), kind="stable") if kept else range(len(vectors)):
        original = np.asarray(vectors[k], float)
        vector = original - ((basis * original).sum(1, keepdims=True) * basis).sum(0)
        length = np.sqrt(np.square(vector).sum())
        if not length > 1e-8 * np.sqrt(np.square(original).sum()):
            raise InputError(error_message)
        basis[k] = vector / length
    return basis
