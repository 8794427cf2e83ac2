"""Closed-form landscapes: plain functions of the weights, most of them with no data set."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.polynomial import Chebyshev, Polynomial

from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.models import Model
from basinlab.errors import InputError


def closed_form(model: Model, l2: float = 0.0) -> Landscape:
    """Makes a landscape of a formula, with no data set.

    Args:
        model: A model whose `apply(weights, x)` ignores `x` and returns the loss, with the shape (1,).
        l2: The weight decay: l2 ‖w‖² / 2 is added to the loss.

    Returns:
        The landscape, which `basinlab.analysis.census` takes.

    Example:
        >>> landscape = closed_form(Formula(jnp.cos, size=1), l2=0.5)
        >>> float(landscape.loss(jnp.zeros(1)))
        1.0
    """
    return Landscape(Objective(model, 0, 1, "linear", "value"), np.zeros((1, 0)), np.zeros((1, 1)), l2)


@dataclass(frozen=True)
class Formula:
    """A model whose loss is any function of the weights.

    Attributes:
        function: Takes the flat weights and returns one number. It must be written with `jax.numpy`.
        size: The number of weights.

    Example:
        >>> wells = Formula(lambda w: ((w**2 - 1) ** 2).sum(), size=2)
        >>> float(closed_form(wells).loss(jnp.array([0.0, 1.0])))
        1.0
    """

    function: Callable[[Array], Array]
    size: int

    def __post_init__(self) -> None:
        _check_count("size", self.size)

    def init(self, key: Array, inputs: int, outputs: int) -> Float[Array, " size"]:
        """Returns zeros in the shape of the weights. It takes any `Model`'s arguments, and ignores them."""
        return jnp.zeros(self.size)

    def apply(self, weights: Float[Array, " size"], x: Array) -> Float[Array, "1"]:
        """Returns the loss at `weights`. There are no data, so `x` is ignored."""
        value = jnp.asarray(self.function(weights))
        if value.size != 1:
            raise InputError(f"a closed-form landscape must return one number, not the shape {value.shape}")
        return value.reshape(1)


@dataclass(frozen=True)
class SafranShamir:
    """The expected squared error of n ReLU units that learn k orthonormal ones, on inputs from N(0, I).

    F = ½ Σ f(wᵢ, wⱼ) − Σ f(wᵢ, vⱼ) + ½ Σ f(vᵢ, vⱼ), where the teacher's units vⱼ are the basis vectors of ℝᵏ,
    f(a, b) = ‖a‖ ‖b‖ (sin θ + (π − θ) cos θ) / 2π, and θ is the angle between a and b (Safran and Shamir
    2018). The weights are one matrix (n, k). F has no derivative where a unit is zero, and finite values are
    returned there.

    Attributes:
        k: The number of the teacher's units, which is also the number of inputs.
        n: The number of the student's units. By default it is k.

    Example:
        A student that equals the teacher has no error.

        >>> landscape = closed_form(SafranShamir(k=2))
        >>> abs(float(landscape.loss(jnp.eye(2).ravel()))) < 1e-6
        True
    """

    k: int = 6
    n: int | None = None

    def __post_init__(self) -> None:
        _check_count("k", self.k)
        if self.n is not None:
            _check_count("n", self.n)

    def init(self, key: Array, inputs: int, outputs: int) -> Float[Array, "n k"]:
        """Returns zeros in the shape of the weights. It takes any `Model`'s arguments, and ignores them."""
        return jnp.zeros((self.n or self.k, self.k))

    def units(self, weights: Float[Array, "n k"]) -> Float[Array, "n k"]:
        """Returns `weights` with a row for each unit, which tells the census that units can be reordered."""
        return weights

    def apply(self, weights: Float[Array, "n k"], x: Array) -> Float[Array, "1"]:
        """Returns the loss at `weights`. There are no data, so `x` is ignored."""
        return _expected_error(weights)[None]


@dataclass(frozen=True)
class WuMaE:
    """A model of one weight w, whose loss on an example with the input a is min(w², a (w − 1)²).

    That is its squared error against the target 0. With the two examples of `problems.wu_ma_e`, the minima at
    w = 0 and w = 1 have the same loss and the same curvature, but only at 0 do the examples agree on that
    curvature (Wu, Ma and E 2018).
    """

    def init(self, key: Array, inputs: int, outputs: int) -> Float[Array, "1"]:
        """Returns zeros in the shape of the weights. It takes any `Model`'s arguments, and ignores them."""
        return jnp.zeros(1)

    def apply(self, weights: Float[Array, "1"], x: Float[Array, "1"]) -> Float[Array, "1"]:
        """Returns the output y, for which y²/2 is the example's loss."""
        other = jnp.sqrt(x) * (weights - 1)
        return 2**0.5 * jnp.where(abs(weights) <= abs(other), weights, other)


def _check_count(name: str, value: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"model.{name} must be a whole number of at least 1, not {value!r}")


def _polar(weights: Float[Array, "n k"]) -> tuple[Array, Array, Array]:
    """Returns the units' norms, and the cosines of their angles to each other and to the teacher's."""
    norms = jnp.sqrt((weights**2).sum(1) + 1e-20)
    directions = weights / norms[:, None]
    return norms, directions @ directions.T, directions


@jax.custom_jvp
def _expected_error(weights: Float[Array, "n k"]) -> Array:
    def kernel(cosine: Array) -> Array:
        return _sine(cosine) / (2 * np.pi) + _slope(cosine) * cosine

    (norms, student_cosines, teacher_cosines), k = _polar(weights), weights.shape[1]
    students = (norms[:, None] * norms * kernel(student_cosines)).sum()
    teachers = k / 2 + k * (k - 1) / (2 * np.pi)
    return (students + teachers) / 2 - (norms[:, None] * kernel(teacher_cosines)).sum()


def _gradient(weights: Float[Array, "n k"]) -> Float[Array, "n k"]:
    """Uses ∂f/∂a = (‖b‖ sin θ · a/‖a‖ + (π − θ) b) / 2π. It is twice as fast as autodiff at k = 12."""
    norms, student_cosines, teacher_cosines = _polar(weights)
    along = ((_sine(student_cosines) * norms).sum(1) - _sine(teacher_cosines).sum(1)) / (2 * np.pi)
    return along[:, None] * teacher_cosines + _slope(student_cosines) @ weights - _slope(teacher_cosines)


@jax.custom_jvp
def _sine(cosine: Array) -> Array:
    return jnp.sqrt(jnp.maximum((1 - cosine) * (1 + cosine), 0))


@jax.custom_jvp
def _slope(cosine: Array) -> Array:
    """Returns (π − θ) / 2π. XLA's arccos is a scalar library call, so this is a polynomial, good to 1e-15."""
    size = jnp.minimum(abs(cosine), 1)
    ratio = jnp.zeros_like(size)
    for coefficient in _ARCCOS[::-1]:
        ratio = ratio * (2 * size - 1) + coefficient
    angle = jnp.sqrt(1 - size) * ratio / (2 * np.pi)
    return jnp.where(cosine > 0, 0.5 - angle, angle)


def _arccos_ratio(t: np.ndarray) -> np.ndarray:
    """Returns arccos(c) / √(1 − c) at c = (1 + t)/2, which is smooth for c in [0, 1]."""
    root = np.sqrt((1 - t) / 2)
    return 2 * np.arcsin(root / np.sqrt(2)) / root


def _over_sine(change: Array, cosine: Array) -> Array:
    """Divides by sin θ, kept above 0, or parallel units would give ∞ × 0 in the Hessian."""
    return change / jnp.maximum(_sine(cosine), jnp.finfo(cosine.dtype).eps ** 0.5)


_ARCCOS = Chebyshev.interpolate(_arccos_ratio, 17).convert(kind=Polynomial).coef.tolist()

_expected_error.defjvps(lambda change, _, weights: (change * _gradient(weights)).sum())
_sine.defjvps(lambda change, _, cosine: -cosine * _over_sine(change, cosine))
_slope.defjvps(lambda change, _, cosine: _over_sine(change, cosine) / (2 * np.pi))
