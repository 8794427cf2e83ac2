import jax
import numpy as np
import pytest

from basinlab.analysis.census.field import DENSE_LIMIT, Field
from basinlab.analysis.census.spectrum import extreme_eigenpairs
from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.models import Network
from basinlab.landscapes import Formula, closed_form


@pytest.mark.parametrize("width", [3, DENSE_LIMIT // 5])
def test_extreme_eigenpairs_are_those_of_the_whole_hessian(width):
    rng = np.random.default_rng(0)
    landscape = Landscape(
        Objective(Network((width,)), 4, 1), rng.normal(size=(30, 4)), rng.normal(size=(30, 1))
    )
    point = rng.normal(0, 0.3, landscape.objective.size)
    with jax.enable_x64(True):
        hessian = np.asarray(jax.jit(jax.hessian(landscape.loss))(point))
    exact = np.linalg.eigvalsh(hessian)
    for largest, expected in ((False, exact[:2]), (True, exact[:-3:-1])):
        values, vectors = extreme_eigenpairs(Field.of(landscape), point, largest)
        assert values == pytest.approx(expected, rel=1e-9)
        assert vectors @ hessian == pytest.approx(values[:, None] * vectors, abs=1e-5)
        assert vectors @ vectors.T == pytest.approx(np.eye(2), abs=1e-12)


def test_lanczos_finds_a_repeated_eigenvalue_twice():
    diagonal = np.r_[0, 0, np.linspace(1, 2, DENSE_LIMIT), 5, 5]
    field = Field.of(closed_form(Formula(lambda w: (diagonal * w**2).sum() / 2, len(diagonal))))
    for largest, expected in ((False, [0, 0]), (True, [5, 5])):
        values, _ = extreme_eigenpairs(field, np.zeros(len(diagonal)), largest)
        assert values == pytest.approx(expected, abs=1e-9)
