"""The linear stability of SGD, against an average over every possible batch."""

from itertools import combinations, product

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from basinlab.analysis.census import sgd
from basinlab.engine.compiler import arithmetic
from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.models import Network

EXAMPLES, OBJECTIVE = 4, Objective(Network((2,)), 2, 1)  # 9 weights, so a perfect fit lies in a valley


def growth(hessians, lr, batches):
    steps = [np.eye(hessians.shape[1]) - lr * hessians[list(batch)].mean(0) for batch in batches]
    return np.linalg.eigvalsh(np.mean([step @ step for step in steps], 0))[-1]


def fitted(seed):
    """Returns a teacher network's weights, a landscape that it fits, and its Jacobian."""
    random = np.random.default_rng(seed)
    w, x = random.normal(size=OBJECTIVE.size), random.normal(size=(EXAMPLES, 2))
    with arithmetic("float64"):
        targets, jacobian = map(np.asarray, outputs_and_jacobian(w, x))
    return w, Landscape(OBJECTIVE, x, targets), jacobian[:, 0]


@jax.jit
def outputs_and_jacobian(w, x):
    return OBJECTIVE.predict(w, x), jax.jacobian(OBJECTIVE.predict)(w, x)


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 2**32 - 1), st.integers(1, EXAMPLES), st.booleans(), st.floats(0.01, 2))
def test_the_criterion_is_the_mean_over_all_batches(seed, size, replacement, lr):
    w, landscape, jacobian = fitted(seed)
    hessians, rows = jacobian[:, :, None] * jacobian[:, None], range(EXAMPLES)
    batches = list(product(rows, repeat=size) if replacement else combinations(rows, size))
    found = sgd.sgd_stability(landscape, w, lr, sgd.batch_variance(EXAMPLES, size, replacement))
    assert found.factor == pytest.approx(growth(hessians, lr, batches), rel=1e-7)
    assert (found.factor <= 1) == (lr <= found.stable_lr)
    assert growth(hessians, 0.999 * found.stable_lr, batches) < 1 + 1e-12
    assert growth(hessians, 1.001 * found.stable_lr, batches) > 1 + 1e-12


def test_a_penalty_or_a_small_displacement_is_no_fit_of_every_example():
    w, landscape, _ = fitted(0)
    assert sgd.fits_every_example(landscape, np.array([w, w + 1e-4])).tolist() == [True, False]
    penalised = Landscape(OBJECTIVE, landscape.inputs, landscape.targets, 1e-5)
    assert not sgd.fits_every_example(penalised, w[None])[0]
