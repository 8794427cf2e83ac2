"""The matrix-free measures of curvature, against dense NumPy answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from basinlab.engine import curvature, lanczos
from basinlab.engine.compiler import compile_once, lower
from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.models import Network

SIZE = 500
top_of_diagonal = jax.jit(lambda values, start: lanczos.top_eigenvalue(lambda v: values * v, start))


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32 - 1),
    gap=st.sampled_from([0, 1e-3, 0.012, 0.02, 0.05, 0.5]),
    lowest=st.sampled_from([0, -0.9, -3, -50]),
    scale=st.sampled_from([1e-25, 1, 1e25]),
    power=st.sampled_from([1, 30]),
)
def test_the_top_eigenvalue_is_found_whatever_lies_below_it(seed, gap, lowest, scale, power):
    random = np.random.default_rng(seed)
    bulk = random.uniform(size=SIZE - 3) ** power * random.choice([lowest, 1 - gap], SIZE - 3)
    values = (scale * np.r_[1, 1 - gap, lowest, bulk]).astype(np.float32)
    found = top_of_diagonal(values, random.normal(size=SIZE).astype(np.float32))
    assert float(found) / scale == pytest.approx(1, rel=0.01)


def test_a_top_eigenvector_that_the_first_vector_nearly_misses_is_found():
    """After a few steps, the second eigenvalue has a residual of 0.1%."""
    values, start = np.r_[1.03, 1, np.linspace(0, 0.05, SIZE - 2)], np.r_[0.02, np.ones(SIZE - 1)]
    assert float(top_of_diagonal(*np.float32([values, start]))) == pytest.approx(1.03, rel=1e-3)


@pytest.mark.parametrize(
    ("values", "expected"),
    [(np.zeros(SIZE), 0), (-np.linspace(1, 2, SIZE), -1), (np.r_[np.nan, np.ones(SIZE - 1)], np.nan)],
)
def test_flat_concave_and_undefined_points(values, expected):
    found = top_of_diagonal(np.float32(values), np.ones(SIZE, np.float32))
    np.testing.assert_allclose(found, expected, rtol=0.01)


def test_an_eigenvalue_that_was_not_reached_is_blank(monkeypatch):
    monkeypatch.setattr(lanczos, "MOST_STEPS", 5)
    assert np.isnan(lanczos.top_eigenvalue(lambda v: jnp.linspace(0, 1, SIZE) * v, jnp.ones(SIZE)))


def measure(function, landscape, flat):
    return function(landscape, flat)


@pytest.mark.slow
@pytest.mark.parametrize("kept", [0, 2**23])
def test_a_network_in_uneven_chunks_matches_its_dense_hessian(kept, monkeypatch):
    monkeypatch.setattr(curvature, "KEPT_VALUES", kept)
    random, objective = np.random.default_rng(0), Objective(Network((12,)), 20, 5, "softmax", "cross_entropy")
    x, t = random.normal(size=(1031, 20)), np.eye(5)[random.integers(5, size=1031)]
    landscape = Landscape(objective, np.float32(x), np.float32(t), np.float32(0.01))
    flat = np.float32(0.5 * random.normal(size=objective.size))
    assert objective.size > curvature.EXACT_TRACE
    hessian = np.asarray(compile_once(lower(measure, dense_hessian, landscape, flat), True)(landscape, flat))

    def both(landscape, flat):
        return curvature.sharpness(landscape, flat), curvature.hessian_trace(landscape, flat)

    sharpness, trace = compile_once(lower(measure, both, landscape, flat), True)(landscape, flat)
    assert float(sharpness) == pytest.approx(np.linalg.eigvalsh(hessian)[-1], rel=1e-3)
    assert float(trace) == pytest.approx(np.trace(hessian), rel=0.02)


def dense_hessian(landscape, flat):
    return jax.hessian(landscape.loss)(flat)


@pytest.mark.slow
@pytest.mark.parametrize("function", [curvature.sharpness, curvature.hessian_trace, curvature.gradient_noise])
def test_a_large_network_on_a_large_data_set_needs_little_memory(function):
    """Its Hessian would take 265 GiB, its examples' gradients 60 GiB, and its activations 0.5 GiB."""
    objective = Objective(Network((300, 100)), 784, 10, "softmax", "cross_entropy")
    shapes = [
        jax.ShapeDtypeStruct(s, np.float32) for s in ((60_000, 784), (60_000, 10), (), (objective.size,))
    ]
    program = compile_once(lower(measure, function, Landscape(objective, *shapes[:3]), shapes[3]), True)
    assert program.memory_analysis().temp_size_in_bytes < 64 * 2**20
