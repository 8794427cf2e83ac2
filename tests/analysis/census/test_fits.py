import tracemalloc
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from analysis.census.cases import forward, network

from basinlab.analysis.census import EndPoints, Settled, count_minima, fits, match_minima


def at_infinity(weights):
    """Members that claim to have settled at infinity, with losses in their order."""
    count = len(weights)
    columns = {each.name: np.arange(count, dtype=float) for each in fields(Settled)}
    kinds = {"verdict": np.full(count, "infinite"), "spread": np.ones(count, bool)}
    return Settled(**columns | kinds | {"weights": weights})


def one_odd_example(examples):
    """A linear model whose second weight changes the output of only one example."""
    inputs = np.column_stack([np.random.default_rng(0).normal(size=examples), np.arange(examples) == 7])
    return network(inputs, np.zeros((examples, 1)), bias=False)


@pytest.mark.parametrize("values", [2049, 3000, 50_001])
def test_sketches_never_differ_by_more_than_the_fits(values):
    rng = np.random.default_rng(values)
    a = rng.normal(size=(3, values))
    b = a + np.stack([np.ones(values), rng.choice([-1, 1], values), np.arange(values) == values - 1])
    gaps = abs(fits.sketch(a) - fits.sketch(b)).max(1)
    assert fits.sketch(a).shape == (3, 2048)
    assert (gaps <= 1 + 1e-12).all()
    assert (gaps > [0.99, 0.99, 1000 / values / 2]).all()


def test_a_difference_that_the_sketch_misses_still_parts_two_groups():
    landscape = one_odd_example(50_000)
    weights = np.array([[1, 0], [1, 5e-4], [1, 2e-3], [1.01, 0]])
    census = count_minima(landscape, at_infinity(weights))
    assert census.members["minimum"].tolist() == [0, 0, 1, 2]

    cells = [count_minima(landscape, at_infinity(weights[[row]])).representatives for row in range(4)]
    assert pd.factorize(np.concatenate(match_minima(cells, landscape).numbers))[0].tolist() == [0, 0, 1, 2]
    assert pd.factorize(np.concatenate(match_minima(cells).numbers))[0].tolist() == [0, 0, 0, 1]


def test_whole_fits_from_an_earlier_version_match_sketches():
    landscape, weights = one_odd_example(50_000), np.array([[1.0, 0], [2, 0]])
    new = count_minima(landscape, at_infinity(weights[::-1])).representatives
    old = count_minima(landscape, at_infinity(weights)).representatives.to_arrays()
    old = EndPoints.from_arrays(old | {"fit": weights @ landscape.inputs.T})
    first, second = match_minima([old, new]).numbers
    assert first.tolist() == second[::-1].tolist() != second.tolist()


def test_grouping_never_holds_the_outputs_of_all_the_members(monkeypatch):
    monkeypatch.setattr(fits, "CHUNK_VALUES", 200_000)
    landscape = one_odd_example(50_000)
    weights = np.column_stack([np.arange(200) % 2, np.linspace(0, 1e-4, 200)])
    count_minima(landscape, at_infinity(weights[:2]))  # compiles
    tracemalloc.start()
    census = count_minima(landscape, at_infinity(weights), held_out=landscape.inputs, classes=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert census.minima["count"].tolist() == [100, 100]
    assert peak < 200 * 50_000 * 8 / 3


def test_disagreements_in_batches_are_those_of_all_pairs(monkeypatch):
    monkeypatch.setattr(fits, "CHUNK_VALUES", 100)
    rng = np.random.default_rng(0)
    landscape = network(rng.normal(size=(11, 2)), np.zeros((11, 3)), (2,))
    weights = rng.normal(size=(7, landscape.objective.size))
    outputs = forward(landscape, weights)[1]
    differ = (outputs.argmax(1)[:, None] != outputs.argmax(1)).mean(2)
    assert fits.disagreement(landscape, weights) == pytest.approx(outputs.var(0, ddof=1).mean() ** 0.5)
    assert fits.class_disagreement(landscape, weights) == pytest.approx(differ.sum() / (7 * 6))
