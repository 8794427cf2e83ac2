import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from basinlab.analysis.perceptron_theory import mistake_bound, widest_margin

SQUARE = np.array(list(np.ndindex(2, 2)), float)


def test_fourteen_of_the_sixteen_boolean_functions_have_a_margin():
    assert sum(widest_margin(SQUARE, 2 * np.array(t) - 1).margin > 0 for t in np.ndindex(2, 2, 2, 2)) == 14


def test_the_bound_for_and_is_that_of_its_known_widest_hyperplane():
    found = widest_margin(SQUARE, [-1, -1, -1, 1])
    np.testing.assert_allclose(found.direction, np.array([-3, 2, 2]) / np.sqrt(17))
    assert mistake_bound(found, np.zeros(3)) == pytest.approx(3 * 17)


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from([0.0, 1.0, 10.0]), st.sampled_from([0.1, 1.0]))
def test_the_margin_is_the_widest_and_rosenblatts_rule_keeps_to_the_bound(seed, scale, rate):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(8, 3))
    t = np.sign(x @ rng.normal(size=3))
    found, signed = widest_margin(x, t, bias=False), x * t[:, None]
    separates = {"type": "ineq", "fun": lambda w: signed @ w - 1}
    shortest = minimize(lambda w: w @ w, np.zeros(3), method="SLSQP", constraints=separates).x
    assert found.margin == pytest.approx(1 / np.linalg.norm(shortest), rel=1e-3)

    w = scale * rng.normal(size=3)
    (bound,), mistakes = mistake_bound(found, w, rate), 0
    while (signed @ w).min() <= 0:
        w, mistakes = w + rate * signed[(signed @ w).argmin()], mistakes + 1
    assert mistakes <= bound
