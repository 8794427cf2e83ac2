"""Matching hidden units, against planted permutations and against trying every permutation."""

from itertools import permutations, product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from basinlab import InputError
from basinlab.analysis.connectivity.aligning import Aligner, check_alignment, default_alignment
from basinlab.analysis.connectivity.symmetries import groups_of
from basinlab.engine.convolution import Windows
from basinlab.engine.evaluation import outputs
from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.layered import HiddenLayer, LayeredNetwork
from basinlab.engine.models import Network

PAD = ((1, 1), (1, 1))


def cnn(activation="relu", norm=True, pool=True):
    """Two convolutions and two dense layers on 4 × 4 × 2 images. Each second one has a residual link."""
    window = Windows((4, 4), (3, 3), (1, 1), PAD)
    pooling = Windows((4, 4), (2, 2), (2, 2), ((0, 0), (0, 0))) if pool else None
    layers = (
        HiddenLayer(5, window),
        HiddenLayer(5, window, pooling, True),
        HiddenLayer(6),
        HiddenLayer(6, residual=True),
    )
    return Objective(LayeredNetwork((4, 4, 2), layers, activation, norm=norm), 32, 3)


def landscape(objective):
    inputs = np.random.default_rng(0).normal(size=(40, objective.inputs))
    return Landscape(objective, inputs, np.zeros((40, objective.outputs)))


def shuffled(objective, flat, rng, signs=False):
    """Reorders a built-in network's units by the layout in docs/models.md."""
    model, matrices = objective.model, iter(objective.unflatten(flat))
    plain = isinstance(model, Network)
    linked = [False] * len(model.hidden) if plain else [layer.residual for layer in model.layers]
    moved, order, sign = [], None, None
    for residual in [*linked, None]:
        matrix = next(matrices).copy()
        if order is not None:
            columns = matrix[:, int(model.bias) :].reshape(len(matrix), len(order), -1)
            matrix[:, int(model.bias) :] = (columns[:, order] * sign[:, None]).reshape(len(matrix), -1)
        if residual is None:
            return np.concatenate([each.ravel() for each in [*moved, matrix]])
        if not residual:
            order, sign = rng.permutation(len(matrix)), rng.choice([-1, 1] if signs else [1], len(matrix))
        moved += [
            matrix[order] * sign[:, None],
            *([next(matrices)[order]] if not plain and model.norm else []),
        ]


@settings(max_examples=40)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=7), st.booleans(), st.booleans(), st.integers(0, 99))
def test_weights_recover_a_planted_permutation_at_any_depth(hidden, bias, residual, seed):
    layers = [
        HiddenLayer(units, residual=residual and before == units)
        for before, units in zip([0, *hidden], hidden, strict=False)
    ]
    objective, rng = (
        Objective(LayeredNetwork((1,), tuple(layers), bias=bias), 1, 2),
        np.random.default_rng(seed),
    )
    a = rng.normal(size=objective.size)
    assert np.array_equal(Aligner(landscape(objective), "weights")(a, shuffled(objective, a, rng)), a)


@pytest.mark.parametrize("by", ["weights", "activations", True])
def test_a_residual_cnn_with_layer_norm_is_recovered_and_keeps_its_function(by):
    objective, rng = cnn(), np.random.default_rng(1)
    scene = landscape(objective)
    (a, other), align = rng.normal(size=(2, objective.size)), Aligner(scene, by)
    assert np.array_equal(align(a, shuffled(objective, a, rng)), a)
    matched = align(a, other)
    assert not np.array_equal(matched, other) and np.array_equal(np.sort(matched), np.sort(other))
    np.testing.assert_allclose(*outputs(objective, np.array([other, matched]), scene.inputs), atol=1e-10)


def test_activations_recover_units_that_are_always_off_or_always_on():
    objective, rng = Objective(Network((8, 8), "relu"), 1, 1), np.random.default_rng(2)
    a = rng.normal(size=objective.size)
    objective.unflatten(a)[0][:6, 0] = [-30, -31, -32, 30, 31, 32]
    assert np.array_equal(Aligner(landscape(objective), "activations")(a, shuffled(objective, a, rng)), a)


def test_activations_maximize_the_sum_of_correlations():
    objective, rng = Objective(Network((5,), "tanh"), 3, 1), np.random.default_rng(3)
    scene, (a, b) = landscape(objective), rng.normal(size=(2, objective.size))

    def hidden(flat):
        layer = objective.unflatten(flat)[0]
        return np.tanh(scene.inputs @ layer[:, 1:].T + layer[:, 0]).T

    correlations = np.corrcoef(hidden(a), hidden(b))[:5, 5:]
    best = max(permutations(range(5)), key=lambda order: correlations[range(5), order].sum())
    np.testing.assert_allclose(hidden(Aligner(scene, "activations")(a, b)), hidden(b)[list(best)])


@pytest.mark.parametrize("seed", range(5))
def test_weight_matching_is_optimal_for_one_hidden_layer(seed):
    objective = Objective(Network((4,), "tanh"), 2, 2)
    a, b = np.random.default_rng(seed).normal(size=(2, objective.size))
    first, second = objective.unflatten(b)

    def distance(order, signs):
        signs, order = np.array(signs), list(order)
        layers = first[order] * signs[:, None], np.c_[second[:, 0], second[:, 1:][:, order] * signs]
        return np.linalg.norm(objective.flatten(layers) - a)

    for by, signs in (("weights", [1]), (True, [-1, 1])):
        nearest = min(distance(*each) for each in product(permutations(range(4)), product(signs, repeat=4)))
        assert np.linalg.norm(Aligner(landscape(objective), by)(a, b) - a) == pytest.approx(nearest)


@settings(max_examples=15)
@given(st.floats(0.1, 3), st.integers(0, 99))
def test_matching_never_moves_a_network_away(noise, seed):
    objective, rng = cnn(), np.random.default_rng(seed)
    a = rng.normal(size=objective.size)
    b = a + noise * rng.normal(size=objective.size)
    assert np.linalg.norm(Aligner(landscape(objective), "weights")(a, b) - a) <= np.linalg.norm(b - a)


def test_signs_flip_only_where_that_is_a_symmetry():
    objective, rng = cnn("tanh", norm=False, pool=False), np.random.default_rng(4)
    a = rng.normal(size=objective.size)
    assert np.array_equal(Aligner(landscape(objective), True)(a, shuffled(objective, a, rng, signs=True)), a)
    flips = [
        [group.flips for group in groups_of(each, True)] for each in (cnn("tanh", False), cnn("tanh"), cnn())
    ]
    assert flips == [[False, True], [False, False], [False, False]]
    models = Network((3,), "relu"), Network((3,), "tanh"), Network((3,), "logistic"), Network()
    assert [default_alignment(Objective(each, 2, 1)) for each in models] == ["weights", True, True, False]


class Own:
    """A convolution of four channels, flattened into a hidden layer of five units."""

    def __init__(self, **changes):
        axes = {"kernel": (None, "c"), "dense.w": ((..., "c"), "h"), "dense.b": ("h",), "out.0": ("h", None)}
        self.permutation_axes = {path: each for path, each in (axes | changes).items() if each}

    def init(self, key, inputs, outputs):
        dense = {"w": jnp.zeros((12, 5)), "b": jnp.zeros(5)}
        return {"kernel": jnp.zeros((2, 4)), "dense": dense, "out": [jnp.zeros((5, outputs))]}

    def activations(self, w, x):
        channels = jax.nn.relu(x.reshape(3, 2) @ w["kernel"])
        return {"c": channels, "h": jnp.tanh(channels.ravel() @ w["dense"]["w"] + w["dense"]["b"])}

    def apply(self, w, x):
        return self.activations(w, x)["h"] @ w["out"][0]


@pytest.mark.parametrize("by", ["weights", "activations"])
def test_a_model_of_ones_own_is_matched_by_the_axes_that_it_declares(by):
    objective, rng = Objective(Own(), 6, 2), np.random.default_rng(5)
    check_alignment(objective, by, "align", "Own")
    a, c, h = rng.normal(size=objective.size), [2, 0, 3, 1], [4, 2, 0, 1, 3]
    w = objective.unflatten(a)
    dense = {"w": w["dense"]["w"].reshape(3, 4, 5)[:, c][..., h], "b": w["dense"]["b"][h]}
    b = objective.flatten({"kernel": w["kernel"][:, c], "dense": dense, "out": [w["out"][0][h]]})
    assert np.array_equal(Aligner(landscape(objective), by)(a, b), a)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"dense.b": None}, "calls 'h' changes the model's outputs"),
        ({"dense.w": (("c", ...), "h")}, "calls 'c' changes the model's outputs"),
        ({"dense.w": ("c", "h")}, r"length 4 and 12. For a flattened axis, write \(..., 'c'\)"),
        ({"dense.bias": ("h",)}, r"names 'dense.bias', but the model's arrays are 'dense.b' \(5,\)"),
        ({"kernel": ("c",)}, r"one entry for each axis of the shape \(2, 4\)"),
        ({"dense.b": (0,)}, "has the entry 0"),
    ],
)
def test_a_wrong_declaration_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        groups_of(Objective(Own(**changes), 6, 2))


def test_matching_by_activations_needs_them():
    model = Own()
    model.apply, model.activations = Own().apply, None
    with pytest.raises(InputError, match=r"needs a method of model\._target_=Own, activations"):
        check_alignment(Objective(model, 6, 2), "activations", "align", "Own")
    model.activations = lambda w, x: {"c": Own().activations(w, x)["c"]}
    with pytest.raises(InputError, match="under 'h' it gives no array of 5 units"):
        check_alignment(Objective(model, 6, 2), "activations", "align", "Own")
