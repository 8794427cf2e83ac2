"""Lanczos's iteration, which finds a symmetric matrix's extreme eigenvalues from its products with vectors.

After k products the matrix is, on the space that they span, a tridiagonal matrix of k rows. The extreme
eigenvalues of that, the Ritz values, approach the matrix's own from inside. Unlike the power iteration, it
finds the highest eigenvalue also where the most negative one is larger in size. JAX can trace all of it.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from basinlab.engine.shapes import FlatWeights, Scalar

MatrixTimes = Callable[[FlatWeights], FlatWeights]  # multiplies a vector by a symmetric matrix

MOST_STEPS = 1000  # of `top_eigenvalue`; the Hessians of trained networks take 10 to 40
TOLERANCE, RISK = 0.01, 1e-3  # `top_eigenvalue` is wrong by more than TOLERANCE with a chance below RISK
SHIFTS = 16  # that one round of the search for a Ritz value tries at once
ROWS = 50  # of a kept basis, that are multiplied at once


class Tridiagonal(NamedTuple):
    """The matrix that the iteration has built so far. Entries beyond its `size` are zero.

    Attributes:
        size: The number of products made.
        diagonal: Its diagonal.
        lengths: The entry below each diagonal one. The last is the length of what the last product left
            outside the space.
    """

    size: Int[Array, ""]
    diagonal: Float[Array, " steps"]
    lengths: Float[Array, " steps"]

    @property
    def scale(self) -> Scalar:
        """The largest entry in size, which is within a factor of 3 of the matrix's norm."""
        return jnp.maximum(abs(self.diagonal).max(), self.lengths.max())

    @property
    def rounding(self) -> Scalar:
        """The size below which an entry or an eigenvalue cannot be told from zero."""
        return 8 * jnp.finfo(self.diagonal.dtype).eps * self.scale

    def pivot(self, row: Array, shift: Array, previous: Array) -> Array:
        """Returns a pivot of the LDLᵀ factorization of shift·I − T, given that of the row before."""
        length = jnp.where(row > 0, self.lengths[jnp.maximum(row - 1, 0)], 0)
        return shift - self.diagonal[row] - length * (length / previous)

    def highest(self) -> Scalar:
        """Returns the highest eigenvalue. A shift is above it exactly if all its pivots are positive."""
        dtype = self.diagonal.dtype

        def narrow(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            low, width = bracket[0], bracket[1] / SHIFTS
            shifts = low + width * jnp.arange(1, SHIFTS + 1, dtype=dtype)
            pivots = lax.fori_loop(
                0,
                self.size,
                lambda row, pivots: jnp.where(pivots > 0, self.pivot(row, shifts, pivots), 0),
                jnp.ones_like(shifts),
            )
            return low + width * (pivots <= 0).sum().astype(dtype), width

        rows = jnp.arange(len(self.diagonal))
        low = jnp.where(rows < self.size, self.diagonal, -jnp.inf).max()
        width = 2 * jnp.where(rows < self.size - 1, self.lengths, 0).max()
        return lax.fori_loop(0, jnp.finfo(dtype).nmant // 4 + 2, narrow, (low, width))[0]


def _length(vector: FlatWeights) -> Scalar:
    """Returns the Euclidean norm, also where the squares would leave the range of a float."""
    largest = abs(vector).max()
    return largest * jnp.sqrt(jnp.square(vector / jnp.where(largest > 0, largest, 1)).sum())


def _orthogonalized(vector: FlatWeights, basis: Float[Array, "rows weights"], used: Array) -> FlatWeights:
    """Removes the components along the first `used` rows of a basis, whose other rows are zero."""

    def remove(block: Array, vector: Array) -> Array:
        rows = lax.dynamic_slice_in_dim(basis, block * min(ROWS, len(basis)), min(ROWS, len(basis)))
        return vector - (rows * (rows * vector).sum(1, keepdims=True)).sum(0)

    return lax.fori_loop(0, (used + ROWS - 1) // ROWS, remove, vector)


def lanczos(
    product: MatrixTimes,
    start: FlatWeights,
    steps: int,
    converged: Callable[[Tridiagonal], Bool[Array, ""]],
    excluded: Float[Array, "rank weights"] | None = None,
) -> tuple[Tridiagonal, Float[Array, "steps weights"] | None, Bool[Array, ""]]:
    """Runs Lanczos's iteration.

    Args:
        product: Multiplies a vector by the matrix.
        start: The first vector, which should be random.
        steps: The most products to make.
        converged: Says after each product whether to stop.
        excluded: With None, only three vectors are held, which is enough for an extreme eigenvalue.
            Otherwise every vector is kept, and is made orthogonal to the earlier ones and to these rows,
            which must be orthonormal or zero. That gives eigenvectors too, and converges sooner.

    Returns:
        The tridiagonal matrix, the vectors if they were kept, and whether the iteration ended before it ran
        out of steps. It also ends when the vectors span an invariant space, or a product is not finite.
    """
    skipped = 0 if excluded is None else len(excluded)
    basis = None if excluded is None else jnp.pad(excluded, ((0, steps), (0, 0)))

    def cleaned(vector: Array, basis: Array | None, size: Array | int) -> tuple[Array, Array]:
        for _ in range(0 if basis is None else 2):  # one pass leaves the rounding errors of a large component
            vector = _orthogonalized(vector, basis, skipped + jnp.asarray(size))  # type: ignore[arg-type]
        length = _length(vector)
        return vector / length, length

    def step(carry: tuple) -> tuple:
        (size, diagonal, lengths), basis, _, carried, vector = carry
        basis = None if basis is None else lax.dynamic_update_index_in_dim(basis, vector, skipped + size, 0)
        image = product(vector) - carried
        entry = (image * vector).sum()
        following, length = cleaned(image - entry * vector, basis, size + 1)
        matrix = Tridiagonal(size + 1, diagonal.at[size].set(entry), lengths.at[size].set(length))
        ended = ~(jnp.isfinite(length) & (length > matrix.rounding)) | converged(matrix)
        return matrix, basis, ended, length * vector, following

    empty = Tridiagonal(jnp.int32(0), *jnp.zeros((2, steps), start.dtype))
    first = (empty, basis, jnp.bool(False), jnp.zeros_like(start), cleaned(start, basis, 0)[0])
    matrix, basis, ended, *_ = lax.while_loop(lambda c: (c[0].size < steps) & ~c[2], step, first)
    return matrix, None if basis is None else basis[skipped:], ended


def top_eigenvalue(product: MatrixTimes, start: FlatWeights) -> Scalar:
    """Computes a symmetric matrix's highest eigenvalue to within 1%, holding only three vectors.

    A small residual would only show that some eigenvalue is near the highest Ritz value θ. This rule rules
    out a higher one. Let pⱼ be the polynomials for which the j-th vector is pⱼ(A) times the first. For any
    t > θ, the first vector's squared component along eigenvalues above t is at most 1 / Σ pⱼ(t)². A random
    unit vector in P dimensions has a squared component below δ² / P along the top eigenvector with a chance
    below δ. So the iteration stops once Σ pⱼ(t)² ≥ P / δ², at t = θ + 0.01 |θ| and δ = 0.001.

    Args:
        product: Multiplies a vector by the matrix.
        start: A vector of independent standard normal numbers.

    Returns:
        The eigenvalue, which is usually far closer than 1%, and is exact only up to the rounding of the
        eigenvalue that is largest in size. It is NaN if a product is not finite, or if `MOST_STEPS` products
        do not reach that accuracy.

    Example:
        >>> eigenvalues = jnp.array([-9.0, 0.5, 2.0])
        >>> round(float(top_eigenvalue(lambda vector: eigenvalues * vector, jnp.ones(3))), 4)
        2.0
    """

    def converged(matrix: Tridiagonal) -> Array:
        highest = matrix.highest()
        shift = highest + jnp.maximum(TOLERANCE * abs(highest), matrix.rounding)

        def add(row: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            pivot = matrix.pivot(row, shift, carry[0])
            polynomial = carry[1] * pivot / matrix.lengths[row]
            return pivot, polynomial, carry[2] + polynomial**2

        one = jnp.ones_like(shift)
        return lax.fori_loop(0, matrix.size, add, (one, one, one))[2] >= len(start) / RISK**2

    # Rounding delays convergence, so even a small matrix may need more steps than it has rows.
    matrix, _, ended = lanczos(product, start, min(MOST_STEPS, 4 * len(start) + 8), converged)
    return jnp.where(ended & jnp.isfinite(matrix.scale), matrix.highest(), jnp.nan)
