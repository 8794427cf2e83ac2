from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from basinlab.analysis.census import Symmetry, take_census
from basinlab.errors import InputError
from basinlab.landscapes import Formula, SafranShamir, closed_form


def test_safran_and_shamirs_objective_is_the_expected_squared_error():
    rng = np.random.default_rng(0)
    weights, x = rng.normal(0, 0.5, (5, 4)), rng.normal(size=(4, 400_000))
    errors = (np.maximum(weights @ x, 0).sum(0) - np.maximum(x, 0).sum(0)) ** 2 / 2
    found = jax.jit(closed_form(SafranShamir(4, 5)).loss)(weights.ravel())
    assert found == pytest.approx(errors.mean(), abs=4 * errors.std() / errors.size**0.5)


def by_arccos(flat):
    def f(a, b):
        norms = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
        angle = np.arccos(np.clip(a @ b.T / norms, -1, 1))
        return (norms * (np.sin(angle) + (np.pi - angle) * np.cos(angle))).sum() / (2 * np.pi)

    w, v = flat.reshape(3, 3), np.eye(3)
    return f(w, w) / 2 - f(w, v) + f(v, v) / 2


def test_its_derivatives_are_right_where_units_are_parallel_too():
    loss, steps = closed_form(SafranShamir(3)).loss, 1e-4 * np.eye(9)
    derivatives = jax.jit(lambda w: (loss(w), jax.grad(loss)(w), jax.hessian(loss)(w)))
    for point in (
        np.random.default_rng(0).normal(size=9),
        np.eye(3).ravel(),
        np.array([1, 2, 3, 1, 2, 3, -1, -2, -3.0]),
    ):
        with jax.enable_x64(True):
            value, gradient, hessian = derivatives(point)
            changes = [(derivatives(point + h)[1] - derivatives(point - h)[1]) / 2e-4 for h in steps]
            assert all(np.isfinite(part).all() for part in derivatives(point * 0))
        assert float(value) == pytest.approx(by_arccos(point), abs=1e-13)
        slopes = [(by_arccos(point + h) - by_arccos(point - h)) / 2e-4 for h in steps]
        np.testing.assert_allclose(gradient, slopes, atol=1e-7)
        np.testing.assert_allclose(hessian, changes, atol=1e-4)


def test_ten_students_reach_the_published_levels():
    landscape = closed_form(SafranShamir(10))
    starts = np.random.default_rng(0).normal(0, 0.1**0.5, (60, 100))
    slope = jax.vmap(jax.grad(landscape.loss))
    ends = jax.lax.fori_loop(0, 1000, lambda _, w: w - 0.1 * slope(w), jnp.asarray(starts))
    census = take_census(landscape, ends)
    assert set(census.members.verdict) == {"minimum"}
    assert {0, 0.0187} <= set(census.minima.loss.round(5)) <= {0, 0.0187, 0.03533}
    # Every order of the teacher's units is the one global minimum; 34.6% of the published runs missed it.
    assert (census.minima.loss < 1e-3).sum() == 1
    assert census.minima.copies[0] == census.minima["count"][0]
    assert census.summary["best_share_low"] < 1 - 0.346 < census.summary["best_share_high"]


def test_a_closed_forms_valleys_are_grouped_by_loss_and_say_so():
    def rings(w):
        radius = jnp.sqrt(w @ w)
        return jnp.cos(2 * jnp.pi * radius) + radius / 10

    starts = np.array([[0.6, 0], [0, -0.4], [1.2, 0.8], [-1.4, 0], [0, 1.6]])
    minima = take_census(closed_form(Formula(rings, 2)), starts).minima
    assert minima[["verdict", "grouped_by", "count"]].values.tolist() == [
        ["flat", "loss", 2],
        ["flat", "loss", 3],
    ]


@dataclass(frozen=True)
class Repeats(Formula):
    def units(self, weights):
        return np.stack([weights, weights])


def test_faults_in_a_closed_form_are_named():
    with pytest.raises(InputError, match=r"model\.k"):
        SafranShamir(0)
    with pytest.raises(InputError, match="one number"):
        closed_form(Formula(jnp.sin, 2)).loss(jnp.zeros(2))
    with pytest.raises(InputError, match="at most once"):
        Symmetry.of(closed_form(Repeats(jnp.sum, 2)))
