from itertools import pairwise, permutations, product

import numpy as np
import pytest
from analysis.census.cases import forward, network, planted
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

from basinlab.analysis.census import Symmetry, align, barrier, barrier_table
from basinlab.landscapes import Formula, closed_form


def test_the_barrier_of_a_tilted_double_well():
    landscape = closed_form(Formula(lambda w: (w**2 - 1) ** 2 + 0.3 * w, 1))
    assert barrier(landscape, [-1], [1])[:3] == pytest.approx((1, 0.5, 2))
    table = barrier_table(landscape, [[-1], [1], [1.5]])
    w = np.linspace(-1, 1.5, 10_001)
    assert table.barrier.tolist() == pytest.approx(
        [1, ((w**2 - 1) ** 2 - 0.625 * (w + 1)).max(), 0], abs=1e-3
    )


def test_a_table_worked_out_in_batches_has_each_pairs_own_barrier():
    rng = np.random.default_rng(0)
    landscape = network(rng.normal(size=(400, 3)), rng.normal(size=(400, 1)), (4,))  # 5 pairs a batch
    weights = rng.normal(size=(6, 21))
    table = barrier_table(landscape, weights)
    assert len(set(zip(table.minimum, table.other, strict=True))) == 15
    for first, second, *found in table.itertuples(index=False):
        assert tuple(found) == barrier(landscape, weights[first], weights[second])[:3]
    assert barrier_table(landscape, weights[:1]).empty


def test_alignment_removes_the_barrier_to_a_copy_of_a_large_network():
    rng = np.random.default_rng(0)
    inputs, point = rng.normal(size=(50, 784)), rng.normal(0, 0.05, 79_510)
    targets = forward(network(inputs, np.zeros((50, 10)), (100,), "relu"), point)[1].T
    landscape = network(inputs, targets, (100,), "relu")
    copy = planted(landscape, point, rng, rescale=True)
    assert barrier(landscape, point, copy).height < 1e-20
    midway = forward(landscape, (point + copy) / 2)[1].T
    assert barrier(landscape, point, copy, aligned=False).losses[12] == pytest.approx(
        ((midway - targets) ** 2).sum() / 100
    )


@pytest.mark.parametrize("activation", ["tanh", "logistic", "relu", "linear"])
def test_alignment_brings_a_network_nearer_and_keeps_its_function(activation):
    rng = np.random.default_rng(0)
    landscape = network(rng.normal(size=(9, 3)), np.zeros((9, 2)), (6, 5), activation)
    a, b = rng.normal(size=(2, landscape.objective.size))
    aligned = align(Symmetry.of(landscape), a, b)
    np.testing.assert_allclose(forward(landscape, aligned)[1], forward(landscape, b)[1], atol=1e-10)
    assert np.linalg.norm(aligned - a) < np.linalg.norm(b - a)


ACTIVATIONS = {"tanh": np.tanh, "logistic": expit, "relu": lambda z: np.maximum(z, 0), "linear": lambda z: z}


def flat(layers):
    return np.concatenate([layer.ravel() for layer in layers])


def function(symmetry, weights, inputs):
    values = inputs
    for depth, layer in enumerate(symmetry.layers(weights)):
        values = ACTIVATIONS[symmetry.activation](values) if depth else values
        values = (np.c_[np.ones(len(values)), values] if symmetry.bias else values) @ layer.T
    return softmax(values, axis=1) if symmetry.softmax else values


@st.composite
def pairs(draw, hidden):
    """A network's symmetries, and two sets of its weights, from nearly equal to unrelated."""
    sizes = [draw(st.integers(1, 3)), *draw(hidden), draw(st.integers(2, 3))]
    bias, activation = draw(st.booleans()), draw(st.sampled_from(list(ACTIVATIONS)))
    symmetry = Symmetry(np.array(sizes), bias, activation, draw(st.booleans()), draw(st.booleans()))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    size = sum((n + bias) * m for n, m in pairwise(sizes))
    a = rng.normal(size=size) * (rng.random(size) > draw(st.sampled_from([0, 0.3])))
    b = draw(st.sampled_from([0, 1])) * a + draw(st.sampled_from([0.01, 0.3, 3])) * rng.normal(size=size)
    return symmetry, a, b


@settings(max_examples=300)
@given(pairs(st.lists(st.integers(1, 5), min_size=1, max_size=3)))
def test_alignment_never_moves_a_pair_apart_or_changes_the_loss(pair):
    symmetry, a, b = pair
    aligned, inputs = align(symmetry, a, b), np.random.default_rng(0).normal(size=(8, symmetry.sizes[0]))
    assert np.linalg.norm(aligned - a) <= np.linalg.norm(b - a) * (1 + 1e-12)
    np.testing.assert_allclose(function(symmetry, aligned, inputs), function(symmetry, b, inputs), atol=1e-8)
    if symmetry.penalised:
        assert np.linalg.norm(aligned) == pytest.approx(np.linalg.norm(b))


@settings(max_examples=150)
@given(pairs(st.lists(st.integers(1, 4), min_size=1, max_size=1)))
def test_no_reordering_of_one_hidden_layer_is_nearer(pair):
    symmetry, a, b = pair
    (first, last), width, bias = symmetry.layers(b), symmetry.sizes[1], int(symmetry.bias)
    flips = product((1, -1) if symmetry.activation in ("tanh", "linear") else (1,), repeat=width)
    distances = []
    for order, signs in product(map(list, permutations(range(width))), map(np.array, flips)):
        after = np.c_[last[:, :bias], last[:, bias:][:, order] * signs]
        if symmetry.softmax and not symmetry.penalised:
            after += (symmetry.layers(a)[1] - after).mean(0)
        distances.append(np.linalg.norm(flat([first[order] * signs[:, None], after]) - a))
    found = np.linalg.norm(align(symmetry, a, b) - a)
    assert found <= min(distances) + 1e-9
    if symmetry.activation == "tanh" or (symmetry.penalised and symmetry.activation != "linear"):
        assert found == pytest.approx(min(distances))  # these have no other symmetry


def test_a_reordered_rescaled_and_shifted_softmax_network_is_recovered():
    rng, symmetry = np.random.default_rng(0), Symmetry(np.array([64, 128, 10]), True, "relu", True)
    first, last = rng.normal(size=(128, 65)), rng.normal(size=(10, 129))
    order, scales = rng.permutation(128), rng.uniform(0.3, 3, 128)
    after = np.c_[last[:, 0], last[:, 1:][:, order] / scales] + rng.normal(size=129)
    copy = flat([first[order] * scales[:, None], after])
    np.testing.assert_allclose(align(symmetry, flat([first, last]), copy), flat([first, last]), atol=1e-9)
