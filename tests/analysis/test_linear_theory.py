import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from basinlab.analysis import linear_theory as theory
from basinlab.errors import InputError


def problem(seed, examples=12, bias=True):
    rng = np.random.default_rng(seed)
    inputs, targets = rng.normal(0.5, size=(examples, 3)), rng.normal(size=(examples, 2))
    x = np.c_[np.ones(examples), inputs] if bias else inputs
    return inputs, targets, x, rng.normal(size=(2, x.shape[1]))


def descend(x, t, w, lr, epochs, l2=0.0, momentum=0.0, nesterov=False):
    velocity, losses = 0, []
    for _ in range(epochs + 1):
        miss = x @ w.T - t
        losses.append((miss**2).sum() / (2 * len(x)) + l2 / 2 * (w**2).sum())
        gradient = miss.T @ x / len(x) + l2 * w
        velocity = momentum * velocity + gradient
        w = w - lr * (gradient + momentum * velocity if nesterov else velocity)
    return np.array(losses)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.integers(0, 99), st.sampled_from([2, 12]), st.booleans(), st.sampled_from([0, 0.3]), st.floats(0, 0.9)
)
def test_the_batch_curve_is_exact(seed, examples, bias, l2, momentum):
    inputs, t, x, w = problem(seed, examples, bias)
    modes = theory.linear_modes(inputs, t, bias, l2)
    curve = theory.batch_learning_curve(modes, w.ravel(), 0.1, [0, 1, 7, 30], momentum)
    np.testing.assert_allclose(curve[0], descend(x, t, w, 0.1, 30, l2, momentum)[[0, 1, 7, 30]], atol=1e-12)
    np.testing.assert_allclose(theory.input_eigenvalues(inputs, bias, l2), modes.eigenvalues, atol=1e-12)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("rule", [(0, 0, False), (0.5, 0, False), (0, 0.8, False), (0.1, 0.8, True)])
def test_descent_converges_just_below_the_bound_and_not_above(bias, rule):
    inputs, t, x, w = problem(0, bias=bias)
    bound, floor = theory.rate_bound(inputs, bias, *rule), theory.linear_modes(inputs, t, bias, rule[0]).loss
    assert descend(x, t, w, 0.99 * bound, 800, *rule)[-1] == pytest.approx(floor)
    assert descend(x, t, w, 1.01 * bound, 800, *rule)[-1] > 1e6


def test_the_example_bound_is_where_one_update_first_stretches():
    inputs, _, x, _ = problem(0)

    def stretch(lr):
        return max(np.linalg.norm(np.eye(4) * (1 - lr * 0.2) - lr * np.outer(row, row), 2) for row in x)

    bound = theory.example_rate_bound(inputs, l2=0.2)
    assert stretch(0.99 * bound) < 1 < stretch(1.01 * bound)


def test_lms_matches_a_simulation():
    values, rng = np.array([0.5, 1, 2]), np.random.default_rng(0)
    rows = np.repeat(np.diag(np.sqrt(3 * values)), 2, axis=0)  # these have that R, and a noise variance of 1
    modes = theory.linear_modes(rows, [1, -1] * 3, bias=False)
    w, losses = np.ones((20000, 3)), []
    for _ in range(80):
        losses.append(0.5 + (w**2 @ values).mean() / 2)
        x = rng.normal(size=w.shape) * np.sqrt(values)
        w += 0.1 * (rng.normal(size=len(w)) - (w * x).sum(1))[:, None] * x
    curve = theory.lms_learning_curve(modes, np.ones(3), 0.1, [*range(80), 10**6])[0]
    np.testing.assert_allclose(curve[:80], losses, rtol=0.015)
    assert theory.lms_excess_error(values, 0.1) == pytest.approx(0.2608, abs=1e-4)
    assert curve[-1] / 0.5 - 1 == pytest.approx(0.2608, abs=1e-4)


def test_lms_diverges_at_its_bound():
    assert theory.lms_rate_bound([4.0] * 5) == pytest.approx(2 / (7 * 4))  # 2/((N + 2)λ) for white inputs
    assert theory.lms_excess_error([4.0] * 5, 0.071) < np.inf == theory.lms_excess_error([4.0] * 5, 0.072)


def test_a_diverging_curve_is_infinite():
    inputs, t, _, w = problem(0)
    assert theory.batch_learning_curve(theory.linear_modes(inputs, t), w.ravel(), 9, [5000]) == np.inf


def test_bad_input():
    modes = theory.linear_modes([[1.0], [2.0]], [1, 3])
    with pytest.raises(InputError, match="starts"):
        theory.batch_learning_curve(modes, [1, 2, 3], 0.1, [1])
    with pytest.raises(InputError, match="whole numbers"):
        theory.lms_learning_curve(modes, [1, 2], 0.1, [-1])
    with pytest.raises(InputError, match="momentum"):
        theory.rate_bound([[1.0]], momentum=1)
    with pytest.raises(InputError, match="inputs"):
        theory.rate_bound([[np.nan]])
