"""The extreme eigenvalues of the Hessian, leaving out the directions of the continuous symmetries."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from scipy.linalg import eigh_tridiagonal

from basinlab.analysis.census.field import DENSE_LIMIT, Field
from basinlab.analysis.census.flow import expand
from basinlab.analysis.census.program import program
from basinlab.analysis.census.scales import Scales
from basinlab.analysis.census.shapes import MemberFloats, WeightVector
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.engine.compiler import arithmetic
from basinlab.engine.shapes import FlatWeights, WeightMatrix

LANCZOS_LIMIT = 600  # iterations


class Spectrum(NamedTuple):
    """The loss, slope and curvature at each member's weights.

    Attributes:
        loss: The loss.
        gradient_norm: The norm of its gradient.
        eigenvalue_min: The Hessian's lowest eigenvalue, or NaN where it was not computed.
        eigenvalue_max: Its highest, likewise.
        residual: A true eigenvalue lies within this of `eigenvalue_min`. It is 0 for a dense Hessian.
        flattest: The eigenvector of `eigenvalue_min`, if it was asked for.
    """

    loss: MemberFloats
    gradient_norm: MemberFloats
    eigenvalue_min: MemberFloats
    eigenvalue_max: MemberFloats
    residual: MemberFloats
    flattest: WeightMatrix


def hessian_spectrum(
    field: Field,
    symmetry: Symmetry,
    scales: Scales,
    weights: WeightMatrix,
    *,
    natural: bool = True,
    max_gradient: float = np.inf,
    vectors: bool = False,
) -> Spectrum:
    """Measures the loss, the gradient and the Hessian's extreme eigenvalues at each member's weights.

    Args:
        field: The landscape.
        symmetry: Its symmetries. The directions of the continuous ones are left out of the Hessian.
        scales: Its natural scales.
        weights: The points to measure.
        natural: Whether the results are in the units of `scales`. Otherwise they are in the user's.
        max_gradient: Eigenvalues are computed only where the gradient's norm is below this.
        vectors: Whether the eigenvector of the lowest eigenvalue is needed.
    """
    count, size = weights.shape
    scale, loss_scale = (scales.weights, scales.loss) if natural else (np.ones(size), 1.0)
    result = Spectrum._make([*np.full((4, count), np.nan), np.zeros(count), np.zeros((count, size))])
    if not count:
        return result
    loss, gradient, hessian = expand(field, weights)
    result.loss[:], result.gradient_norm[:] = (
        loss / loss_scale,
        np.linalg.norm(gradient * scale / loss_scale, axis=1),
    )
    rows = np.flatnonzero(result.gradient_norm < max_gradient)
    if hessian is None:
        for row in rows:
            product = _scaled_product(field, weights[row], scale, loss_scale)
            extremes = _lanczos(product, symmetry_directions(symmetry, scales, scale, weights[row]))
            (
                result.eigenvalue_min[row],
                result.eigenvalue_max[row],
                result.residual[row],
                result.flattest[row],
            ) = extremes
        return result

    def record(rows: np.ndarray, matrices: np.ndarray) -> None:
        values = np.linalg.eigvalsh(matrices)
        result.eigenvalue_min[rows], result.eigenvalue_max[rows] = values[..., 0], values[..., -1]

    matrices = hessian * np.outer(scale, scale / loss_scale)
    rows = rows[np.isfinite(matrices[rows]).all((1, 2))]
    if not symmetry.continuous:
        record(rows, matrices[rows])
        if vectors:
            result.flattest[rows] = np.linalg.eigh(matrices[rows]).eigenvectors[..., 0]
        return result
    for row in rows:
        excluded = symmetry_directions(symmetry, scales, scale, weights[row])
        complement = np.linalg.qr(excluded, "complete").Q[:, excluded.shape[1] :]
        if complement.size:
            record(row, matrix := complement.T @ matrices[row] @ complement)
            if vectors:
                result.flattest[row] = complement @ np.linalg.eigh(matrix).eigenvectors[:, 0]
    return result


def extreme_eigenpairs(
    field: Field, point: WeightVector, largest: bool
) -> tuple[Float[np.ndarray, "2"], Float[np.ndarray, "2 weights"]]:
    """Returns the Hessian's two `largest` or two smallest eigenvalues at `point`, and their eigenvectors.

    The more extreme comes first, and the directions of the symmetries are not left out. Above `DENSE_LIMIT`
    weights they come from Lanczos's iteration, and fall short of the extremes if that has not converged.
    """
    trainable, sign = field.landscape.objective.trainable, -1 if largest else 1
    size = len(point) if trainable is None else int(trainable.sum())
    statistics = (0, len(point) - size)  # they come last, and are held fixed
    with arithmetic("float64"):
        whole = _scaled_product(field, point, np.ones(len(point)), 1.0)

        def product(vector: WeightVector) -> WeightVector:
            return sign * whole(np.pad(vector, statistics))[:size]

        if size <= DENSE_LIMIT:
            values, columns = np.linalg.eigh(np.array([product(axis) for axis in np.eye(size)]))
            values, vectors = values[:2], columns.T[:2]
        else:
            values, vectors = np.zeros(2), np.zeros((2, size))
            for k in range(2):  # the second is the extreme among the directions orthogonal to the first
                values[k], _, _, vectors[k] = _lanczos(product, vectors[:k].T, 1e-6, seed=k)
    return sign * values, np.pad(vectors, ((0, 0), statistics))


def symmetry_directions(
    symmetry: Symmetry, scales: Scales, scale: WeightVector, point: WeightVector
) -> Float[np.ndarray, "weights rank"]:
    """Returns an orthonormal basis of the symmetries' directions, for weights in units of `scale`."""
    basis, lengths, _ = np.linalg.svd((symmetry.tangents(point) / scales.weights).T, full_matrices=False)
    return np.linalg.qr(basis[:, lengths > 1e-8] * (scales.weights / scale)[:, None]).Q


@program
def _hessian_product(field: Field, point: FlatWeights, vector: FlatWeights) -> FlatWeights:
    """Returns the Hessian at `point` times `vector`."""
    return jax.jvp(field.gradient, (point[:, None],), (vector[:, None],))[1][:, 0]


def _scaled_product(
    field: Field, point: WeightVector, scale: WeightVector, loss_scale: float
) -> Callable[[WeightVector], WeightVector]:
    on_device = jax.device_put((field, point))
    return lambda vector: np.asarray(_hessian_product(*on_device, scale * vector)) * scale / loss_scale


def _lanczos(
    product: Callable[[WeightVector], WeightVector],
    excluded: Float[np.ndarray, "weights rank"],
    tolerance: float = 1e-4,
    seed: int = 0,
) -> tuple[float, float, float, WeightVector]:
    """Runs Lanczos's iteration, fully reorthogonalised, for at most `LANCZOS_LIMIT` steps.

    ARPACK would not do: its tolerance is relative to the eigenvalue, so it cannot finish on one that is zero.

    Args:
        product: Multiplies a vector by a symmetric matrix.
        excluded: Orthonormal columns. The search stays orthogonal to them.
        tolerance: The residual to reach, relative to the lowest eigenvalue.
        seed: The seed of the first vector. Each seed finds one eigenvector of a repeated eigenvalue.

    Returns:
        The lowest eigenvalue, the highest, and the residual and the eigenvector of the lowest.
    """
    size, skipped = excluded.shape
    basis = np.zeros((min(size, skipped + LANCZOS_LIMIT), size))
    basis[:skipped] = excluded.T
    diagonal: list[float] = []
    lengths: list[float] = []
    vector = np.random.default_rng(seed).normal(size=(size,))
    for i in range(skipped, len(basis) + 1):
        for _ in range(2):
            vector = vector - (basis[:i] @ vector) @ basis[:i]
        lengths.append(float(np.linalg.norm(vector)))
        if not np.isfinite(lengths[-1]):
            return np.nan, np.nan, np.nan, np.zeros(size)
        last = i == len(basis) or lengths[-1] <= 1e-13 * max(map(abs, diagonal), default=0)
        if diagonal and (last or len(diagonal) % 50 == 0):
            values, vectors = eigh_tridiagonal(diagonal, lengths[1:-1])
            residual = lengths[-1] * abs(vectors[-1, 0])
            if last or residual <= max(tolerance * abs(values[0]), 1e-13 * values[-1]):
                break
        basis[i] = vector / lengths[-1]
        vector = product(basis[i])
        diagonal.append(basis[i] @ vector)
    return values[0], values[-1], residual, vectors[:, 0] @ basis[skipped:i]
