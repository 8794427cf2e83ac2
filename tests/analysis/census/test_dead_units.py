"""Weight decay on ReLU networks, whose dead units and flat valleys a rounded corner could disturb."""

import numpy as np
import pytest
from analysis.census.cases import LINE, XOR_INPUTS, XOR_TARGETS, forward, join, network, split

from basinlab.analysis.census import settle, take_census


def descend(landscape, weights, lr, steps):
    """Gradient descent on the squared error of linear outputs, with ReLU's corner left sharp."""
    for _ in range(steps):
        seen, outputs = forward(landscape, weights)
        delta, parts = (outputs - landscape.targets.T) / len(landscape.inputs), []
        for layer, x in zip(split(landscape, weights)[::-1], seen[::-1], strict=True):
            parts.append(delta @ x.mT)
            delta = layer[..., 1:].mT @ delta * (x[..., 1:, :] > 0)
        weights = weights - lr * (join(parts[::-1]) + landscape.l2 * weights)
    return weights


def loss(landscape, weights):
    errors = forward(landscape, weights)[1] - landscape.targets.T
    return (errors**2).sum(-2).mean(-1) / 2 + landscape.l2 * (weights**2).sum(-1) / 2


def trained_on_xor(hidden):
    landscape = network(2 * XOR_INPUTS - 1, XOR_TARGETS, hidden, "relu", l2=0.02)
    starts = np.random.default_rng(0).normal(size=(64, landscape.objective.size))
    return landscape, descend(landscape, starts, 0.02, 1000)


@pytest.mark.parametrize(
    ("hidden", "steps"), [((3,), 30_000), pytest.param((7,), 200_000, marks=pytest.mark.slow)]
)
def test_members_end_where_gradient_descent_does(hidden, steps):
    landscape, starts = trained_on_xor(hidden)
    expected = loss(landscape, descend(landscape, descend(landscape, starts, 0.02, steps), 0.001, 3000))
    settled = settle(landscape, starts)
    assert len(np.unique(expected.round(3))) > 1 and "unsettled" not in settled.verdict
    assert np.mean(abs(settled.loss - expected) < 1e-4) >= 0.95  # finite steps can cross a basin's edge


@pytest.mark.slow
def test_a_deep_network_with_a_dead_layer_predicts_a_constant_for_ever():
    landscape, starts = trained_on_xor((3, 3))
    first, second, last = split(landscape, starts)
    first[:8, :, 0] = -abs(first[:8]).sum(-1) - 1
    settled = settle(landscape, join([first, second, last]))
    assert "unsettled" not in settled.verdict and settled.loss[8:].min() < 0.05
    assert np.ptp(forward(landscape, settled.weights[:8])[1], axis=-1).max() < 1e-12


def test_a_dead_unit_stays_dead_and_its_member_shares_a_valley_with_one_of_parallel_units():
    """|x| needs two units that face apart. Each member has all its live units facing one way."""
    landscape = network(LINE, np.abs(LINE), (2,), "relu", l2=1e-3)
    off, parallel, other_split = (
        [0, 1, -5, 1, 0, 1, 1],
        [0, 1, 0, 0.5, 0, 1, 0.5],
        [0, 0.9, 0, 0.8, 0, 0.9, 0.8],
    )
    census = take_census(landscape, [off, parallel, other_split])
    assert census.minima[["count", "grouped_by"]].values.tolist() == [[3, "outputs"]]
    assert abs(census.weights[0, [2, 3, 6]]).max() < 1e-8
    one_unit = settle(network(LINE, np.abs(LINE), (1,), "relu", l2=1e-3), [[0, 1, 0, 1]])
    assert census.minima.loss[0] == pytest.approx(one_unit.loss[0]) and one_unit.loss[0] > 0.05
