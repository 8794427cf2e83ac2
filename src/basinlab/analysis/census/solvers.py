"""Linear solvers for the integrator's steps: (H + diag(damping)) x = b, for each member of a block.

The solution is NaN unless the matrix is positive definite, which is how a step notices negative curvature.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve
from jaxtyping import Float

from basinlab.analysis.census.shapes import HessianBlock, WeightBlock

LinearMap = Callable[[WeightBlock], WeightBlock]

CG_TOLERANCE = 1e-3
CG_LIMIT = 1000


class _Iterate(NamedTuple):
    iterations: Array
    x: WeightBlock
    residual: WeightBlock
    direction: WeightBlock
    square: Array  # the squared norm of the preconditioned residual


def factorise(hessian: HessianBlock, damping: WeightBlock) -> LinearMap:
    """Factorises the damped Hessian, and returns the function that takes b to x.

    A single member uses LAPACK's Cholesky factor. Several use Gaussian elimination, in all lanes at once.
    """
    size = len(damping)
    identity = jnp.eye(size)[..., None]
    matrix = hessian + identity * damping
    if damping.shape[1] == 1:  # transposed, the matrix lies in memory as LAPACK wants it
        lower = jax.lax.linalg.cholesky(matrix[..., 0].T, symmetrize_input=False)
        return lambda b: cho_solve((lower, True), b)

    def eliminate(i: Array, augmented: Array) -> Array:
        below = (jnp.arange(size) > i)[:, None]
        return (
            augmented - jnp.where(below, augmented[i, :size] / augmented[i, i], 0.0)[:, None] * augmented[i]
        )

    # With the matrix L D Lᵀ, elimination turns [matrix | I] into [D Lᵀ | L⁻¹].
    augmented = jnp.concatenate([matrix, jnp.broadcast_to(identity, matrix.shape)], axis=1)
    augmented = jax.lax.fori_loop(0, size - 1, eliminate, augmented)
    pivots, inverse = jnp.stack([augmented[i, i] for i in range(size)]), augmented[:, size:]
    pivots = jnp.where(pivots > 0, pivots, jnp.nan)

    def solve(b: Array) -> Array:
        y = sum(inverse[:, i] * b[i] for i in range(size)) / pivots
        return jnp.asarray(sum(inverse[i] * y[i] for i in range(size)))

    return solve


def conjugate_gradients(
    product: LinearMap, damping: WeightBlock, scale: Float[Array, "weights 1"]
) -> LinearMap:
    """Returns the function that takes b to x, for a block of one member, without forming the Hessian.

    JAX's own routine neither notices negative curvature nor says whether it converged.

    Args:
        product: Multiplies a vector by the Hessian.
        damping: What is added to the Hessian's diagonal.
        scale: The natural scale of each weight, which serves as the preconditioner.
    """

    def iterate(state: _Iterate) -> _Iterate:
        count, x, residual, direction, square = state
        image = product(direction) + damping * direction
        curvature = (direction * image).sum()
        length = jnp.where(curvature > 0, square / curvature, jnp.nan)
        residual = residual - length * image
        new = ((scale * residual) ** 2).sum()
        next_direction = scale**2 * residual + new / square * direction
        return _Iterate(count + 1, x + length * direction, residual, next_direction, new)

    def solve(b: Array) -> Array:
        initial = ((scale * b) ** 2).sum()
        goal = CG_TOLERANCE**2 * initial
        _, x, _, _, square = jax.lax.while_loop(
            lambda state: (state.iterations < CG_LIMIT) & (state.square > goal),
            iterate,
            _Iterate(jnp.array(0), jnp.zeros_like(b), b, scale**2 * b, initial),
        )
        return jnp.where(square <= goal, x, jnp.nan)

    return solve
