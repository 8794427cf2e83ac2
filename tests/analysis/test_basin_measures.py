from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import stats

from basinlab.analysis.basin_measures import basin_areas, basin_entropy, uncertainty_exponent
from basinlab.errors import InputError


def grebogi_basins(n):
    theta, x = np.meshgrid(np.linspace(0, 2 * np.pi, n), np.linspace(-0.5, 0.5, n), indexing="ij")
    for _ in range(150):  # every pixel has settled by then
        moved = theta + 1.32 * np.sin(2 * theta) - 0.9 * np.sin(4 * theta) - x * np.sin(theta)
        theta, x = moved % (2 * np.pi), -0.3 * np.cos(theta)
    return np.sign(np.cos(theta))


def test_published_values():
    """The ranges are those that Attractors.jl accepts for this map."""
    entropy = basin_entropy(grebogi_basins(300), 6)
    assert 0.40 < entropy.Sb < 0.42 and 0.60 < entropy.Sbb < 0.61
    assert entropy[:2] == pytest.approx((0.4031, 0.6027), abs=1e-4)
    alpha, low, high = uncertainty_exponent(grebogi_basins(251), range(3, 16))
    assert 0.2 < alpha < 0.3 and low < alpha < high


def box_entropies(labels, side):
    corners = product(*(range(0, n - side + 1, side) for n in labels.shape))
    boxes = (labels[tuple(slice(k, k + side) for k in corner)] for corner in corners)
    counts = [np.unique(box, return_counts=True)[1] for box in boxes]
    return np.array([np.log(n.sum()) - n @ np.log(n) / n.sum() if n.size > 1 else 0 for n in counts])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    arrays(int, array_shapes(max_dims=3, min_side=3, max_side=7), elements=st.integers(-2, 2)),
    st.integers(1, 3),
)
def test_entropy_matches_a_loop_for_any_kind_of_label(labels, side):
    each = box_entropies(labels, side)
    expected = each.mean(), each[each > 0].mean() if each.any() else 0, each.size, (each > 0).sum()
    for renamed in labels, labels.astype(str), np.where(labels == 0, np.nan, labels), labels * 10**18:
        assert basin_entropy(renamed, side) == pytest.approx(expected)


def test_the_exponent_is_the_least_squares_slope():
    labels, sides = np.hypot(*np.mgrid[-100:101, -90:111]) < 70, [5, 7, 11, 16]
    fit = stats.linregress(np.log(sides), np.log([(box_entropies(labels, s) > 0).mean() for s in sides]))
    margin = stats.t.ppf(0.975, 2) * fit.stderr
    assert uncertainty_exponent(labels, sides) == pytest.approx(fit.slope + np.array([0, -margin, margin]))
    assert 0.9 < fit.slope < 1.3


@pytest.mark.parametrize("label", [3, -1, "diverged", np.nan])
def test_one_basin(label):
    labels = np.full((10, 11), label)
    assert basin_entropy(labels, 4) == (0, 0, 4, 0)
    assert np.isnan(uncertainty_exponent(labels, [2, 3, 4])).all()
    assert basin_areas(labels)[["count", "share"]].to_numpy().tolist() == [[110, 1]]


def test_areas():
    table = basin_areas([["a", "b"], ["b", "b"]])
    assert table.to_numpy().tolist() == [["b", 3, 0.75], ["a", 1, 0.25]]


@pytest.mark.parametrize("side", [0, 2.5, 9])
def test_bad_boxes(side):
    with pytest.raises(InputError, match="from 1 to 8"):
        basin_entropy(np.zeros((8, 20)), side)
    with pytest.raises(InputError, match="from 2 to 8"):
        uncertainty_exponent(np.zeros((8, 20)), [2, side])
    with pytest.raises(InputError, match="two different"):
        uncertainty_exponent(np.zeros((8, 20)), [side, side])
