"""Held-out sets that the user gives, smaller training sets and label noise."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.preprocessing import StandardScaler

from basinlab.data import DataSpec, load
from basinlab.errors import InputError

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(100, 3)), np.repeat(["a", "b", "c"], [70, 26, 4])
HELD = (5 + RNG.normal(size=(6, 3)), Y[::19])
FRAME = pd.DataFrame(X, columns=list("pqr")).assign(y=Y)
KEYS = {
    "name": "xor",
    "task": "auto",
    "standardize": True,
    "validation_fraction": 0,
    "test_fraction": 0,
    "seed": 0,
}


def data(given=(X, Y), validation=None, test=None, **keys):
    return load(DataSpec(**KEYS | keys), given, validation, test).prepare("linear")


def test_held_out_arrays_are_preprocessed_by_the_training_set_alone():
    found = data(validation=HELD, test=(2 * HELD[0], HELD[1]))
    scaler = StandardScaler().fit(X)
    assert_array_equal(found.inputs, data().inputs)
    assert_allclose(found.validation.inputs, scaler.transform(HELD[0]))
    assert_allclose(found.test.inputs, scaler.transform(2 * HELD[0]))
    assert [found.classes[label] for label in found.test.labels] == list(HELD[1])
    numbers = data((X, X[:, 0]), test=(HELD[0], HELD[0][:, 0]))
    assert_allclose(numbers.test.targets[:, 0], numbers.test.inputs[:, 0])
    mixed = data(validation=HELD, test_fraction=0.2)
    assert list(mixed.report["splits"].items()) == [("train", 80), ("validation", 6), ("test", 20)]


def test_named_columns_are_matched_by_name_in_any_form():
    held = pd.DataFrame(HELD[0], columns=list("pqr"))
    turned, expected = held[list("rqp")], data(test=HELD).test.inputs
    for train, test in [
        (FRAME, turned.assign(y=HELD[1], other=1)),
        (FRAME, (turned, HELD[1])),
        (FRAME, HELD),
        ((FRAME[list("pqr")], FRAME["y"]), (turned, HELD[1])),
    ]:
        assert_array_equal(data(train, test=test).test.inputs, expected)
    assert len(data(None, name="iris", test=([[5, 3, 1, 0.2]], ["setosa"])).test.inputs) == 1


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"test": (X[:, :2], Y)}, "test data has 2 inputs in each example, but the training set has 3"),
        ({"validation": (X[:2], ["a", "d"])}, "validation data, row 1.*'d' is not among .*: a, b, c"),
        ({"test": (X, np.eye(100)[:, :3])}, "3 target columns, but the training set has 1"),
        ({"test": (X, Y[1:])}, "test data must have one row per example"),
        ({"test": X}, "test must be a pandas DataFrame or a pair"),
        ({"given": FRAME, "test": FRAME.drop(columns="q")}, "the test DataFrame has no column 'q'"),
        ({"given": (np.ones((100, 5, 6)), Y), "test": (np.ones((100, 6, 5)), Y)}, r"shape \(6, 5\)"),
        ({"validation": HELD, "validation_fraction": 0.1}, "validation and data.validation_fraction both"),
        ({"test": HELD, "test_fraction": 0.1}, "test and data.test_fraction both"),
        ({"test": HELD, "test_path": "test.csv"}, "test and data.test_path both"),
        ({"train_size": 101}, "asks for 101 of the 100 examples"),
        ({"train_size": 2}, "one of each of the 3 classes"),
        ({"given": (X, X[:, 0]), "label_noise": 0.1}, "this task is regression"),
    ],
)
def test_the_cause_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        data(**arguments)


@settings(max_examples=40)
@given(st.lists(st.integers(3, 70), min_size=2, max_size=2).map(sorted), st.integers(0, 99), st.floats(0, 1))
def test_training_sets_are_nested_and_held_out_sets_untouched(sizes, seed, noise):
    keys = {"standardize": False, "validation_fraction": 0.1, "test_fraction": 0.2, "seed": seed}
    whole, small, large = data(**keys), *(data(**keys, train_size=size) for size in sizes)
    assert [len(small.inputs), len(large.inputs)] == sizes
    assert set(small.inputs[:, 0]) <= set(large.inputs[:, 0]) <= set(whole.inputs[:, 0])
    counts = np.bincount(small.labels)
    assert counts.min() > 0 and abs(counts - np.bincount(whole.labels) * sizes[0] / 70).max() < 1.5
    noisy = data(**keys, train_size=sizes[0], label_noise=noise)
    assert_array_equal(noisy.inputs, small.inputs)
    assert (noisy.labels != small.labels).sum() == int(noise * sizes[0] + 0.5)
    assert_array_equal(noisy.targets.argmax(1), noisy.labels)
    for name in ("validation", "test"):
        for array in ("inputs", "targets", "labels"):
            assert_array_equal(getattr(noisy.splits[name], array), getattr(whole.splits[name], array))


def test_dropped_examples_play_no_part():
    kept = np.isin(X[:, 0], data(train_size=0.2, standardize=False).inputs[:, 0])
    assert data(train_size=20).digest == data((X[kept], Y[kept])).digest
    assert data(train_size=100, label_noise=0).digest == data(train_size=1.0).digest == data().digest


def test_a_series_keeps_its_latest_examples(make):
    assert_array_equal(make("ar", test_fraction=0.2, train_size=50).inputs, make("ar").inputs[350:400])


def test_wrong_labels_are_uniform_and_nested(make):
    true, some, more = (make("digits", label_noise=share).labels for share in (0, 0.2, 0.6))
    assert_array_equal(more[some != true], some[some != true])
    assert stats.chisquare(np.bincount((more - true) % 10)[1:]).pvalue > 0.01
