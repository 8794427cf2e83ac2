from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
import pytest
from analysis.census.cases import LINE, join, network, planted, split, xor, xor_ends
from scipy.optimize import least_squares

from basinlab.analysis.census import flow, settle, take_census
from basinlab.engine.landscape import Landscape, Objective


def verdicts(landscape, *points):
    return settle(landscape, np.array(points, float)).verdict.tolist()


def test_without_decay_solved_and_stuck_runs_are_infinite():
    settled = settle(xor(), xor_ends(0.0, 400))
    infinite = settled.verdict == "infinite"
    assert set(settled.verdict[~infinite]) <= {"unsettled"}
    assert infinite.mean() > 0.98
    assert {0, 0.0625} <= set(settled.loss[infinite].round(4)) <= {0, 0.0625, 0.0833, 0.125}
    assert (settle(xor(), settled.weights[infinite]).verdict == "infinite").mean() > 0.99


def test_zero_weights_are_a_saddle_of_xor_though_no_eigenvalue_is_negative():
    settled = settle(xor(), np.zeros((1, 9)))
    assert (settled.verdict[0], settled.moved[0]) == ("saddle", 0)
    assert settled.eigenvalue_min[0] == 0
    assert verdicts(xor(1e-4), np.zeros(9)) == ["minimum"]


def test_a_slope_too_small_for_float64_is_not_called_flat():
    assert verdicts(xor(), [-50, 100, 100, 50, 100, 100, -30, 31, 0]) == ["unsettled"]


def test_a_member_out_of_steps_is_unsettled(monkeypatch):
    monkeypatch.setattr(flow, "MAX_STEPS", 3)
    assert set(settle(xor(1e-4), xor_ends(1e-4, 24)).verdict) == {"unsettled"}


@dataclass(frozen=True)
class Terms:
    """y² plus a sum of terms, whose coefficients are the one example's inputs."""

    def init(self, key, inputs, outputs):
        return jnp.zeros(2)

    def apply(self, weights, coefficients):
        x, y = weights
        ring = (x**2 + y**2 - 1) ** 2 - y**2
        return y**2 + coefficients[None] @ jnp.stack([x**2, x**3, x**4, jnp.logaddexp(0, -x), ring])


@pytest.mark.parametrize(
    ("coefficients", "start", "expected"),
    [
        ([1, 0, 0, 0, 0], [1, 1], "minimum"),
        ([1e-11, 0, 0, 0, 0], [1, 1], "minimum"),
        ([0, 0, 1, 0, 0], [1, 1], "minimum"),
        ([0, 0, 1, 0, 0], [0, 0], "minimum"),
        ([0, 0, 0, 0, 0], [1, 1], "flat"),
        ([0, 0, 0, 0, 1], [2, 1], "flat"),
        ([0, 0, 0, 0, 1], [0, 0], "saddle"),
        ([-1, 0, 1, 0, 0], [0, 1], "saddle"),
        ([-1, 0, 1, 0, 0], [1e-4, 1], "minimum"),
        ([0, 1, 0, 0, 0], [1, 1], "saddle"),
        ([0, 0, -1, 0, 0], [0, 1], "saddle"),
        ([0, 0, 0, 1, 0], [0, 1], "infinite"),
        ([-1, 0, 0, 0, 0], [1, 1], "infinite"),
    ],
)
def test_textbook_critical_points(coefficients, start, expected):
    landscape = Landscape(Objective(Terms(), 5, 1, loss="value"), np.array([coefficients]), np.zeros((1, 1)))
    assert verdicts(landscape, start) == [expected]


def curve(activation="tanh", noise=0.0):
    act = np.tanh if activation == "tanh" else lambda z: np.maximum(z, 0)
    targets = act(2 * LINE - 2) - 0.7 * act(-1.5 * LINE - 1.2)
    return network(LINE, targets + noise * np.random.default_rng(0).normal(size=LINE.shape), (2,), activation)


def tanh_points():
    """(landscape, point, verdict), with the minimum found by SciPy."""
    noisy, one_unit = curve(noise=0.02), replace(curve(), targets=np.tanh(2 * LINE - 1))

    def residuals(w):
        return w[4] + np.tanh(w[[0, 2]] + LINE * w[[1, 3]]) @ w[5:] - noisy.targets[:, 0]

    fitted = least_squares(residuals, [-2, 2, -1.2, -1.5, 0, 1, -0.7], xtol=1e-15, ftol=1e-15, gtol=1e-15).x
    return [
        (noisy, fitted, "minimum"),
        (noisy, [0, 0, 0, 0, noisy.targets.mean(), 0, 0], "saddle"),
        (one_unit, [-1, 2, -1, 2, 0, 0.3, 0.7], "flat"),  # a duplicated unit
        (one_unit, [-1, 2, 0.4, -0.8, 0, 1, 0], "flat"),  # a unit with no outgoing weight
        (one_unit, [-1, 2, 50, 0, -1, 1, 1], "flat"),  # a unit that is always on
        (replace(noisy, targets=np.sign(LINE)), [0, 40, 50, 0, 0, 1, 0], "infinite"),
    ]


def in_other_units(landscape, point, x_scale, x_shift, t_scale, t_shift):
    first, last = split(landscape, np.array(point, float))
    first[:, 1:] /= x_scale
    first[:, 0] -= first[:, 1:].sum(1) * x_shift
    last *= t_scale
    last[:, 0] += t_shift
    inputs, targets = landscape.inputs * x_scale + x_shift, landscape.targets * t_scale + t_shift
    return replace(landscape, inputs=inputs, targets=targets), join([first, last])


UNITS = [
    (1, 0, 1, 0),
    (1e6, 0, 1, 0),
    (1e-6, 0, 1, 0),
    (1, 0, 1e6, 0),
    (1e3, 0, 1e-7, 0),
    (1.8, 300, 50, -1e3),
]


@pytest.mark.parametrize("units", UNITS)
def test_a_points_verdict_is_the_same_in_any_units(units):
    points = tanh_points()
    found = [verdicts(*in_other_units(landscape, point, *units))[0] for landscape, point, _ in points]
    assert found == [expected for *_, expected in points]


@pytest.mark.parametrize("units", UNITS[-2:])
def test_weights_that_grow_like_a_power_of_time_stay_infinite_in_any_units(units):
    landscape = curve(noise=0.1)
    settled = settle(landscape, np.random.default_rng(0).normal(0, 1.5, (24, 7)))
    changed = [in_other_units(landscape, w, *units) for w in settled.weights[settled.verdict == "infinite"]]
    assert set(verdicts(changed[0][0], *(point for _, point in changed))) == {"infinite"}


def test_identical_units_stay_identical_and_end_on_a_saddle():
    twins = np.array([0.1, 0.5, 0.1, 0.5, 0, 0.3, 0.3])
    settled = settle(curve(noise=0.1), [twins, twins + 1e-6 * np.eye(7)[0]])
    assert settled.verdict.tolist() == ["saddle", "minimum"]
    np.testing.assert_array_equal(settled.weights[0, [0, 1, 5]], settled.weights[0, [2, 3, 6]])


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_xor_stays_infinite_in_any_units(scale):
    settled = settle(xor(), xor_ends(0.0, 16))
    changed = [in_other_units(xor(), point, scale, 0, 1, 0) for point in settled.weights]
    assert verdicts(changed[0][0], *(point for _, point in changed)) == settled.verdict.tolist()


def test_least_squares_is_strict_in_wild_units_and_flat_when_inputs_repeat():
    rng = np.random.default_rng(0)
    x, targets, scales = rng.normal(size=(20, 3)), rng.normal(size=(20, 1)), np.array([1e-7, 1, 1e7])
    settled = settle(network(x * scales, targets), rng.normal(size=(3, 4)))
    expected = np.linalg.lstsq(np.c_[np.ones(20), x], targets[:, 0])[0] / np.r_[1, scales]
    assert set(settled.verdict) == {"minimum"}
    np.testing.assert_allclose(settled.weights, [expected] * 3, rtol=1e-7)
    census = take_census(network(x[:, [0, 1, 1]], targets), rng.normal(size=(8, 4)))
    assert census.minima[["verdict", "count", "grouped_by"]].values.tolist() == [["flat", 8, "outputs"]]


def test_softmaxs_free_row_does_not_make_a_minimum_flat():
    rng = np.random.default_rng(0)
    targets = np.eye(3)[rng.integers(3, size=40)]
    landscape = network(rng.normal(size=(40, 1)), targets, output="softmax", loss="cross_entropy")
    minima = take_census(landscape, rng.normal(size=(8, 6))).minima
    assert minima[["verdict", "count"]].values.tolist() == [["minimum", 8]]
    assert minima.eigenvalue_min[0] > 0.01


@pytest.mark.parametrize("l2", [0.0, 0.01])
def test_a_linear_bottleneck_has_one_minimum(l2):
    rng = np.random.default_rng(0)
    x, targets = rng.normal(size=(20, 3)), rng.normal(size=(20, 3))
    minima = take_census(
        network(x, targets, (2,), "linear", l2=l2, bias=False), rng.normal(size=(8, 12))
    ).minima
    assert minima[["verdict", "count"]].values.tolist() == [["minimum", 8]]
    if not l2:  # reduced-rank regression keeps the two largest singular values of the fit
        kept = np.linalg.svd(x @ np.linalg.lstsq(x, targets)[0], compute_uv=False)[:2]
        assert minima.loss[0] == pytest.approx(((targets**2).sum() - kept @ kept) / 40)


def test_rescaled_relu_units_are_one_strict_minimum():
    landscape, rng = curve("relu", 0.01), np.random.default_rng(0)
    best = settle(landscape, [[-2, 2, -1.2, -1.5, 0, 1, -0.7]]).weights[0]
    minima = take_census(landscape, [planted(landscape, best, rng, rescale=True) for _ in range(12)]).minima
    assert minima[["verdict", "count", "copies"]].values.tolist() == [["minimum", 12, 2]]


def test_a_dead_relu_is_flat():
    landscape = replace(curve("relu"), targets=np.maximum(2 * LINE - 1, 0))
    assert verdicts(landscape, [-1, 2, -5, 1, 0, 1, 3]) == ["flat"]


def test_a_relu_comes_to_rest_on_its_kink():
    # A target below the hinge pushes the unit off that example, and the others pull it back on.
    hinge = LINE[6, 0]
    targets = np.maximum(LINE - hinge, 0) - 0.5 * (hinge == LINE)
    settled = settle(replace(curve("relu"), targets=targets), [[0.3, 1, -5, 1, 0, 1, 0.5]])
    features = np.c_[np.ones(12), np.maximum(LINE - hinge, 0)]
    assert settled.verdict[0] == "kink"
    assert -settled.weights[0, 0] / settled.weights[0, 1] == pytest.approx(hinge, abs=1e-5)
    assert settled.loss[0] == pytest.approx(np.linalg.lstsq(features, targets)[1][0] / 24, rel=1e-4)
    assert np.isnan(settled.eigenvalue_max[0])
