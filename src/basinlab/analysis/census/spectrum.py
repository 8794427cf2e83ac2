"""The gradient and the ends of the Hessian's spectrum, apart from the continuous symmetries."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from scipy.linalg import eigh_tridiagonal

from basinlab.analysis.census.field import Field, blocks, expand, hessian_product
from basinlab.analysis.census.scales import Scales
from basinlab.analysis.census.symmetry import Symmetry

LANCZOS_LIMIT = 600


class Spectrum(NamedTuple):
    loss: np.ndarray
    gradient: np.ndarray  # its norm
    lowest: np.ndarray
    highest: np.ndarray
    error: np.ndarray  # an eigenvalue lies within this of `lowest`
    softest: np.ndarray  # the eigenvector of `lowest`


def spectrum(
    field: Field,
    symmetry: Symmetry,
    scales: Scales,
    weights: np.ndarray,
    *,
    natural: bool = True,
    below: float = np.inf,
) -> Spectrum:
    """For each row of `weights`, in units of `scales` or, if not `natural`, in the user's.

    Eigenvalues are found only where the gradient's norm is `below` the value given.
    """
    count, size = weights.shape
    scale, unit = (scales.weights, scales.loss) if natural else (np.ones(size), 1.0)
    found = Spectrum._make([*np.full((4, count), np.nan), np.zeros(count), np.zeros((count, size))])
    on_device = jax.device_put(field)
    for rows, block in blocks(field, weights):
        used, point = rows.stop - rows.start, jax.device_put(block)
        loss, gradient, hessian = expand(on_device, point)
        found.loss[rows] = np.asarray(loss)[:used] / unit
        gradients = np.ascontiguousarray(np.asarray(gradient).T[:used])
        found.gradient[rows] = np.linalg.norm(gradients * scale / unit, axis=1)
        members = np.arange(rows.start, rows.stop)
        wanted = found.gradient[rows] < below
        if not wanted.any():
            continue
        if hessian is None:
            found.lowest[rows], found.highest[rows], found.error[rows], found.softest[rows] = _lanczos(
                _scaled_product(on_device, point, scale, unit),
                _gauge(symmetry, scales, scale, weights[rows.start]),
            )
            continue
        matrices = np.moveaxis(np.asarray(hessian), 2, 0)[:used] * np.outer(scale, scale / unit)
        wanted &= np.isfinite(matrices).all((1, 2))
        members, matrices = members[wanted], matrices[wanted]
        if not symmetry.continuous:
            values, vectors = np.linalg.eigh(matrices)
            found.lowest[members], found.highest[members] = values[:, 0], values[:, -1]
            found.softest[members] = vectors[:, :, 0]
            continue
        for member, matrix in zip(members, matrices, strict=True):
            gauge = _gauge(symmetry, scales, scale, weights[member])
            rest = np.linalg.qr(gauge, "complete").Q[:, gauge.shape[1] :]
            values, vectors = np.linalg.eigh(rest.T @ matrix @ rest)
            if values.size:
                found.lowest[member], found.highest[member] = values[0], values[-1]
                found.softest[member] = rest @ vectors[:, 0]
    return found


def _gauge(symmetry: Symmetry, scales: Scales, scale: np.ndarray, point: np.ndarray) -> np.ndarray:
    """An orthonormal basis (P, rank) of the symmetries' directions, for weights in units of `scale`."""
    basis, lengths, _ = np.linalg.svd((symmetry.tangents(point) / scales.weights).T, full_matrices=False)
    return np.linalg.qr(basis[:, lengths > 1e-8] * (scales.weights / scale)[:, None]).Q


def _scaled_product(
    field: Field, point: jax.Array, scale: np.ndarray, unit: float
) -> Callable[[np.ndarray], np.ndarray]:
    return lambda v: np.asarray(hessian_product(field, point, (scale * v)[:, None]))[:, 0] * scale / unit


def _lanczos(
    product: Callable[[np.ndarray], np.ndarray], gauge: np.ndarray
) -> tuple[float, float, float, np.ndarray]:
    """Lanczos's iteration, fully reorthogonalised, in the complement of `gauge`.

    ARPACK's tolerance is relative to the eigenvalue, so it cannot finish on one that is zero.
    """
    size, skipped = gauge.shape
    basis = np.zeros((min(size, skipped + LANCZOS_LIMIT), size))
    basis[:skipped] = gauge.T
    diagonal: list[float] = []
    lengths: list[float] = []
    vector = np.random.default_rng(0).normal(size=(size,))
    for i in range(skipped, len(basis) + 1):
        for _ in range(2):
            vector = vector - (basis[:i] @ vector) @ basis[:i]
        lengths.append(float(np.linalg.norm(vector)))
        if not np.isfinite(lengths[-1]):
            return np.nan, np.nan, np.nan, np.zeros(size)
        last = i == len(basis) or lengths[-1] <= 1e-13 * max(map(abs, diagonal), default=0)
        if diagonal and (last or len(diagonal) % 50 == 0):
            values, vectors = eigh_tridiagonal(diagonal, lengths[1:-1])
            error = lengths[-1] * abs(vectors[-1, 0])
            if last or error <= max(1e-4 * abs(values[0]), 1e-13 * values[-1]):
                break
        basis[i] = vector / lengths[-1]
        vector = product(basis[i])
        diagonal.append(basis[i] @ vector)
    return values[0], values[-1], error, vectors[:, 0] @ basis[skipped:i]
