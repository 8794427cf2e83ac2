import io

import numpy as np
import pytest
from analysis.census.cases import forward, network, planted
from hypothesis import example, given, settings
from hypothesis import strategies as st

from basinlab.analysis.census import EndPoints, Symmetry, align, group, match_minima, symmetric_copies
from basinlab.errors import InputError

INPUTS = np.random.default_rng(0).normal(3, 2, (10, 3))
TARGETS = np.random.default_rng(1).normal(5, 3, (10, 2))


def ends(landscape, weights, loss=0.0):
    """Strict minima, of equal loss unless it is given."""
    count = len(weights)
    columns = np.array(weights), np.full(count, "minimum"), np.zeros(count, bool), np.zeros(count) + loss
    return EndPoints(Symmetry.of(landscape), 1.0, False, *columns, np.zeros((0, 20)))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    hidden=st.lists(st.integers(1, 6), min_size=1, max_size=4).map(tuple),
    activation=st.sampled_from(["tanh", "logistic", "relu", "linear"]),
    l2=st.sampled_from([0.0, 0.1]),
    bias=st.booleans(),
    seed=st.integers(0, 1000),
)
@example(hidden=(4, 4), activation="linear", l2=0.0, bias=False, seed=120)
def test_planted_copies_come_back_as_one_minimum(hidden, activation, l2, bias, seed):
    landscape, rng = (
        network(INPUTS, TARGETS, hidden, activation, l2=l2, bias=bias),
        np.random.default_rng(seed),
    )
    flip = activation in ("tanh", "linear") or (activation == "logistic" and bias and not l2)
    rescale = activation in ("relu", "linear") and not l2
    points, truth = rng.normal(size=(3, landscape.objective.size)), rng.permutation(np.arange(12) % 3)
    copies = np.array([planted(landscape, points[i], rng, flip, rescale) for i in truth])
    np.testing.assert_allclose(forward(landscape, copies)[1], forward(landscape, points[truth])[1], atol=1e-9)
    noisy = copies * rng.normal(1, 1e-9, copies.shape)
    minimum, leaders = group(ends(landscape, noisy))
    assert len(leaders) == 3
    np.testing.assert_array_equal(truth[leaders][minimum], truth)
    order = rng.permutation(12)
    np.testing.assert_array_equal(group(ends(landscape, noisy[order]))[0], minimum[order])
    np.testing.assert_allclose(
        align(Symmetry.of(landscape), points[truth[0]], copies[0]), points[truth[0]], atol=1e-6
    )


@pytest.mark.parametrize(
    ("activation", "l2", "bias", "change"),
    [
        ("logistic", 0.1, True, "flip"),
        ("logistic", 0.0, False, "flip"),
        ("relu", 0.0, True, "flip"),
        ("relu", 0.1, True, "rescale"),
        ("tanh", 0.0, True, "rescale"),
    ],
)
def test_a_change_that_is_no_symmetry_here_makes_another_minimum(activation, l2, bias, change):
    landscape, rng = network(INPUTS, TARGETS, (8,), activation, l2=l2, bias=bias), np.random.default_rng(0)
    point = rng.normal(size=landscape.objective.size)
    assert len(group(ends(landscape, [point, planted(landscape, point, rng, **{change: True})]))[1]) == 2


def test_the_same_numbers_wired_differently_stay_apart():
    landscape = network(INPUTS, TARGETS, (2,))
    point = np.random.default_rng(0).normal(size=14)
    swapped, negated = point.copy(), point.copy()
    swapped[[1, 5]], negated[1] = point[[5, 1]], -point[1]
    assert len(group(ends(landscape, [point, swapped, negated]))[1]) == 3


@pytest.mark.parametrize(
    ("second_unit", "outgoing", "copies"),
    [([1, 3, 2, 4], [5, 6], 8), ([1, 2, 3, 4], [5, 6], 4), ([0, 0, 0, 0], [0, 0], 4)],
    ids=["tied norms", "twins", "zero"],
)
def test_copies_are_the_distinct_points(second_unit, outgoing, copies):
    landscape, rng = network(INPUTS, TARGETS, (2,), l2=0.1), np.random.default_rng(0)
    point = np.array([1, 2, 3, 4, *second_unit, 7, 5, outgoing[0], 8, 6, outgoing[1]], float)
    exact = np.array([planted(landscape, point, rng, flip=True) for _ in range(100)]) + 0.0
    found = ends(landscape, exact + rng.normal(0, 1e-10, exact.shape))
    minimum, leaders = group(found)
    copy = symmetric_copies(found.take(leaders), found.weights, minimum)
    assert len(leaders) == 1
    assert sorted(set(copy)) == list(range(copies))
    np.testing.assert_array_equal(copy[:, None] == copy, (exact[:, None] == exact).all(2))


def saved(cell):
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **cell.to_arrays())
    file.seek(0)
    return EndPoints.from_arrays(np.load(file))


def test_cells_agree_on_numbers_from_their_saved_arrays():
    landscape, rng = network(INPUTS, TARGETS, (3, 2), "logistic"), np.random.default_rng(0)
    points, loss = rng.normal(size=(4, landscape.objective.size)), np.array([0.1, 0.2, 0.3, 0.4])
    seen = [[1, 3], [], [0, 1, 2], [3]]
    copies = [np.reshape([planted(landscape, points[i], rng, True) for i in s], (-1, 26)) for s in seen]
    matched = match_minima([saved(ends(landscape, w, loss[s])) for w, s in zip(copies, seen, strict=True)])
    assert [numbers.tolist() for numbers in matched.numbers] == seen
    np.testing.assert_array_equal(matched.representatives.loss, loss)


def test_cells_of_different_landscapes_are_refused():
    cells = [ends(network(INPUTS, TARGETS, (n,)), np.ones((1, 6 * n + 2))) for n in (2, 3)]
    with pytest.raises(InputError, match="share a landscape"):
        match_minima(cells)
