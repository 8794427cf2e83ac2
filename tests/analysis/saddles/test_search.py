"""The search for transition states, beside published answers and an independent NumPy network."""

from functools import cache

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from analysis.census.cases import LINE, forward, network, scipy_flow, xor, xor_gradient
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from basinlab.analysis.saddles import find_saddles, lowest_path, true_barriers, why_no_saddles
from basinlab.errors import InputError
from basinlab.landscapes import Formula, closed_form

XOR = xor(1e-4)
LEVELS = {0.00458739: "A", 0.00510555: "B", 0.06568453: "C", 0.06709837: "D", 0.125: "O"}
# Computed by a separate script, with eigenvector following and SciPy's LSODA.
XOR_SADDLES = {
    0.066121899: "BC",
    0.066209044: "AC",
    0.067116265: "AD",
    0.067922546: "BD",
    0.085778887: "BB",
    0.086204465: "AA",
    0.086746558: "BB",
    0.087496301: "AA",
    0.087705796: "BB",
    0.089817350: "BB",
    0.125000081: "BO",
    0.125000184: "AO",
    0.125000640: "BO",
}


def mueller_brown(w):
    dx, dy = w[0] - jnp.array([1, 0, -0.5, -1]), w[1] - jnp.array([0, 0.5, 1.5, 1])
    a, b, c = jnp.array([[-1, -1, -6.5, 0.7], [0, 0, 11, 0.6], [-10, -10, -6.5, 0.7]])
    return jnp.array([-200, -100, -170, 15]) @ jnp.exp(a * dx**2 + b * dx * dy + c * dy**2)


MUELLER_BROWN = closed_form(Formula(mueller_brown, size=2))


def xor_loss(weights):
    errors = expit(forward(XOR, weights)[1]) - XOR.targets.T
    return (errors**2).mean((-2, -1)) / 2 + XOR.l2 / 2 * (weights**2).sum(-1)


def level(loss):
    return LEVELS[round(float(loss), 8)]


@cache
def xor_graph():
    """It begins from one point, so the search has to find every other minimum."""
    return find_saddles(XOR, np.random.default_rng(0).normal(size=(1, 9)))


def test_xor_has_its_thirteen_levels_of_saddles_between_the_known_minima():
    graph = xor_graph()
    names = graph.minima["loss"].map(level)
    assert "".join(names) == "ABCCDDO"
    found = {
        (round(row.loss, 9), names[row.minimum_a] + names[row.minimum_b])
        for row in graph.saddles.itertuples()
    }
    assert found == set(XOR_SADDLES.items())
    assert graph.saddles["to_own_copy"].equals(graph.saddles["minimum_a"] == graph.saddles["minimum_b"])
    assert graph.summary["saddle_search_exhausted"] and not graph.summary["unconnected_minima"]


def test_each_xor_saddle_has_index_one_by_numpy_and_lsoda_flows_to_its_minima():
    graph, steps = xor_graph(), 1e-5 * np.eye(9)
    for row, point in zip(graph.saddles.itertuples(), graph.saddle_weights, strict=True):
        values, vectors = np.linalg.eigh(
            (xor_gradient(XOR, point + steps) - xor_gradient(XOR, point - steps)) / 2e-5
        )
        assert abs(xor_gradient(XOR, point)).max() < 1e-12 and values[0] < 0 < values[1]
        assert row.eigenvalue_min == pytest.approx(values[0], rel=1e-4)
        if row.saddle % 4 == 0:
            ends = [xor_loss(scipy_flow(XOR, point + side * vectors[:, 0], 1e8)) for side in (1e-3, -1e-3)]
            assert sorted(ends) == pytest.approx(graph.minima["loss"][[row.minimum_a, row.minimum_b]])


def test_no_two_xor_saddles_are_copies_of_each_other():
    """Under all eight reorderings and sign flips of the two units."""
    points = xor_graph().saddle_weights
    swapped = points[:, [3, 4, 5, 0, 1, 2, 6, 8, 7]]
    signs = [np.array([a, a, a, b, b, b, 1, a, b]) for a in (1, -1) for b in (1, -1)]
    gaps = [abs(points[:, None] - each * sign).max(2) for each in (points, swapped) for sign in signs]
    assert np.array_equal(np.min(gaps, 0) < 1e-3, np.eye(len(points), dtype=bool))


def test_the_lowest_path_between_the_solutions_of_xor_is_unbroken_and_passes_the_stuck_minimum():
    graph = xor_graph()
    path = lowest_path(XOR, graph.saddles, graph.saddle_weights, 0, 1, graph.minimum_weights[0])
    assert "".join(graph.minima["loss"][path.minima].map(level)) == "ACB"
    assert path.saddle_loss == pytest.approx(0.066209044, abs=1e-9)
    np.testing.assert_allclose(path.losses, xor_loss(path.weights), rtol=1e-10)
    assert level(path.losses[0]) + level(path.losses[-1]) == "AB"
    # A jump to another copy of a minimum would raise the loss between two points.
    between = np.linspace(path.weights[:-1], path.weights[1:], 5)
    assert xor_loss(between).max() == pytest.approx(path.saddle_loss, abs=1e-7)


def test_mueller_and_browns_surface_is_found_from_one_minimum():
    graph = find_saddles(MUELLER_BROWN, [[0.6, 0.0]])
    assert graph.minima["loss"].tolist() == pytest.approx([-146.69951721, -108.16672412, -80.76781813])
    assert graph.saddles["loss"].tolist() == pytest.approx([-72.24894011, -40.66484351], abs=1e-8)
    assert graph.saddles[["minimum_a", "minimum_b"]].to_numpy().tolist() == [[1, 2], [0, 2]]


def test_the_boundary_of_one_logistic_unit_is_its_saddle():
    """Auer, Herbster and Warmuth's two examples. Their sum of squares is four times this loss."""
    unit = network(np.array([[10], [0.7]]), np.array([[0.55], [0.25]]), output="logistic", bias=False)
    graph = find_saddles(unit, [[0.0]], steps=20_000)
    assert graph.minimum_weights.ravel() == pytest.approx([0.01292523, -1.56939733], abs=1e-8)
    assert graph.saddle_weights.ravel() == pytest.approx([-0.53071622], abs=1e-8)
    assert 4 * graph.saddles["loss"][0] == pytest.approx(0.32212001, abs=1e-8)


@pytest.mark.slow
def test_a_small_budget_is_kept_and_reported_and_threads_change_no_bit():
    starts = xor_graph().minimum_weights
    one, two = (find_saddles(XOR, starts, steps=150, workers=workers) for workers in (1, 2))
    assert 0 < one.summary["saddle_steps"] <= 150 and not one.summary["saddle_search_exhausted"]
    assert one.summary["unconnected_minima"] == (one.minima["component"] != 0).sum() > 0
    with pytest.raises(InputError, match="no known path joins minimum 0 to minimum 6"):
        lowest_path(XOR, one.saddles, one.saddle_weights, 0, 6, starts[0])
    one, two = (find_saddles(XOR, starts, steps=3000, workers=workers) for workers in (1, 2))
    assert one.saddles.equals(two.saddles) and np.array_equal(one.saddle_weights, two.saddle_weights)


@pytest.mark.slow
def test_a_saddle_of_a_linear_network_is_verified_apart_from_its_rotations():
    """Two linear units keep two of three singular directions. Keeping the wrong pair has the index 1."""
    spectrum, l2 = np.array([3.0, 2.0, 1.0]), 0.1
    linear = network(3**0.5 * np.eye(3), 3**0.5 * np.diag(spectrum), (2,), "linear", l2=l2, bias=False)
    graph = find_saddles(linear, np.random.default_rng(0).normal(size=(1, 12)), steps=5000)
    kept, dropped = l2 * spectrum - l2**2 / 2, spectrum**2 / 2
    assert graph.minima["loss"].tolist() == pytest.approx([kept[0] + kept[1] + dropped[2]])
    assert graph.saddles["loss"].tolist() == pytest.approx([kept[0] + dropped[1] + kept[2]])


@pytest.mark.slow
def test_a_saddle_that_leads_to_no_minimum_has_an_unknown_end():
    graph = find_saddles(closed_form(Formula(lambda w: w**2 - w**3, size=1)), [[0.1]], steps=2000)
    assert graph.saddles["loss"].tolist() == pytest.approx([4 / 27])
    assert graph.saddles[["minimum_a", "minimum_b", "to_own_copy"]].to_numpy().tolist() == [[0, -1, False]]


@pytest.mark.parametrize(
    ("landscape", "reason"),
    [
        (network(LINE, LINE, (2,), "relu", l2=0.1), "ReLU gives the loss kinks"),
        (xor(0.0), "minima at infinite weights"),
        (xor(1e-3, (60,)), "has 241 weights"),
        (closed_form(Formula(lambda w: jnp.maximum(w[0], w[1]) + w @ w, size=2)), "has kinks"),
    ],
)
def test_a_landscape_without_saddles_is_refused_with_a_pointer_to_connectivity(landscape, reason):
    assert why_no_saddles(MUELLER_BROWN) is None
    with pytest.raises(InputError, match=f"{reason}.*connectivity.enabled=true"):
        find_saddles(landscape, np.zeros((1, landscape.objective.size)))


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 5), st.integers(-1, 5)), max_size=12))
def test_true_barriers_are_those_of_floyd_and_warshall(edges):
    saddles = pd.DataFrame(edges, columns=["loss", "minimum_a", "minimum_b"]).rename_axis("saddle")
    lowest = np.full((7, 7), np.inf)
    for loss, a, b in edges:
        lowest[a, b] = lowest[b, a] = min(lowest[a, b], loss)
    for via in range(6):
        lowest = np.minimum(lowest, np.maximum(lowest[:, [via]], lowest[[via]]))
    a, b = np.triu_indices(6, 1)
    found = true_barriers(saddles.reset_index(), pd.DataFrame({"minimum": a, "other_minimum": b}))
    np.testing.assert_array_equal(found["saddle_loss"].fillna(np.inf), lowest[a, b])
