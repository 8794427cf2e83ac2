import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler

from basinlab.errors import InputError


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"x": rng.normal(5, 3, 60), "colour": ["red", "blue"] * 30, "y": rng.normal(9, 2, 60)}
    )


@pytest.mark.parametrize(
    "name, values, reason",
    [
        ("n", np.arange(1, 61), "counts the rows"),
        ("n", np.random.default_rng(0).permutation(60), "counts the rows"),
        ("subject", np.arange(60) // 2 + 1, "counts groups"),
        ("PassengerId", np.arange(60) * 7 % 61 * 3, "identifier"),
        ("patient_id", np.arange(60) % 9, "identifier"),
        ("who", [f"person {n}" for n in range(60)], "identifier"),
        ("when", pd.date_range("2020", periods=60), "dates"),
        ("when", ["31.01.2024", "01.02.2024"] * 30, "dates"),
        ("when", ["Jan 5, 2024", "5 February 2024"] * 30, "dates"),
        ("when", [20240131, 20240201] * 30, "dates"),
        ("timestamp", np.linspace(1.7e9, 1.8e9, 60), "dates"),
        ("blank", [None] * 60, "empty"),
    ],
)
def test_what_is_no_input_is_left_out_and_said(make, frame, name, values, reason):
    wider = frame.copy()
    wider.insert(0, name, values)
    data = make(given=wider)
    assert data.digest == make(given=frame).digest
    assert reason in data.report["left_out"][name]
    assert f"Left out {name}" in data.describe()


@pytest.mark.parametrize("name", ["acid", "humid", "refractive index", "update", "n"])
def test_a_measurement_is_not_taken_for_an_identifier(make, frame, name):
    frame.insert(0, name, np.arange(60) * 7 % 13)
    assert make(given=frame).input_names[0] == name


def test_features_bring_back_a_counter_but_not_a_date(make, frame):
    frame = frame.assign(year=np.arange(1900, 1960), when=pd.date_range("2020", periods=60))
    assert make(given=frame, target="y", features="Year", standardize=False).inputs[-1] == [1959]
    with pytest.raises(InputError, match="'when': dates"):
        make(given=frame, target="y", features="when")
    with pytest.raises(InputError, match="does not look like a target"):
        make(given=frame)


def test_labels_keep_their_case_and_numbers_their_order(read):
    data = read("F1,Vowel\n1.5,i\n2.5,I\n0.5,u\n4.5,i\n", target="vowel")
    assert (data.classes, data.labels.tolist()) == (("I", "i", "u"), [1, 0, 2, 1])
    assert "kept apart: I/i" in data.describe()
    assert read("x,y\n1.5,10\n2.5,2\n.5,-1\n", task="classification").classes == ("-1", "2", "10")


def test_categorical(read):
    content = "doors,origin,y\n2,1,.5\n4,3,.1\n5more,1,.7\n4,3,.2\n"
    with pytest.raises(InputError, match=r"data\.categorical"):
        read(content)
    data = read(content, categorical=["doors", "origin"])
    assert data.inputs.tolist() == [[1, 0, 0, 1, 0], [0, 1, 0, 0, 1], [0, 0, 1, 1, 0], [0, 1, 0, 0, 1]]
    assert data.encode([["5more", 3]]).tolist() == [[0, 0, 1, 0, 1]]


def test_the_task_is_decided_or_asked(make):
    x = np.linspace(0, 1, 300)
    assert make(given=(x, np.where(x > 0.5, 0.55, 0.25))).classes == ("0.25", "0.55")
    assert make(given=(x, x**2)).classes is None
    assert make(given=(x, np.round(1000 * x))).classes is None
    for count in (3, 100):
        with pytest.raises(InputError, match=r"data\.task=classification or data\.task=regression"):
            make(given=(x, np.arange(300) % count))
    labels = np.arange(300) % 3
    assert_array_equal(make(given=(x, np.eye(3)[labels])).labels, labels)
    assert make(given=(x, np.column_stack([x, -x]))).targets.shape == (300, 2)


def test_two_rows_are_enough(read):
    data = read("10,0.55\n0.7,0.25\n", task="regression", output="logistic")
    assert (data.inputs.tolist(), data.targets.tolist()) == ([[10], [0.7]], [[0.55], [0.25]])


def test_images_are_flattened_and_the_users_arrays_left_alone(make):
    images = np.random.default_rng(0).random((6, 3, 2))
    before = images.copy()
    data = make(given=(images, [0, 1] * 3))
    assert_allclose(data.inputs, StandardScaler().fit_transform(before.reshape(18, 2)).reshape(6, 6))
    assert_array_equal(images, before)
    assert_array_equal(data.encode(images), data.inputs)


def test_a_constant_column_becomes_zero(make, frame):
    frame.insert(0, "same", 0.1)
    assert not make(given=frame).inputs[:, 0].any()


def test_held_out_rows_do_not_inform_the_standardising(make, frame):
    keys = {"validation_fraction": 0.2, "test_fraction": 0.3}
    raw, data = make(given=frame, standardize=False, **keys), make(given=frame, **keys)
    for field in ("inputs", "targets"):
        scaler = StandardScaler().fit(getattr(raw, field))
        for name, split in data.splits.items():
            assert_allclose(getattr(split, field), scaler.transform(getattr(raw.splits[name], field)))
    assert_allclose(data.decode(data.test.targets), raw.test.targets)


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(st.lists(st.integers(4, 30), min_size=2, max_size=5), st.floats(0.1, 0.4), st.integers(0, 99))
def test_splits_are_stratified_disjoint_and_in_row_order(make, counts, fraction, seed):
    labels = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(counts)), counts))
    assume(len(labels) >= 12)
    pair = (np.arange(len(labels)), labels)
    keys = {"task": "classification", "standardize": False, "test_fraction": fraction, "seed": seed}
    data = make(given=pair, validation_fraction=0.2, **keys)
    rows = [split.inputs[:, 0].astype(int).tolist() for split in data.splits.values()]
    assert sorted(row for part in rows for row in part) == list(range(len(labels)))
    for part, split in zip(rows, data.splits.values(), strict=True):
        assert part == sorted(part)
        assert_array_equal(split.labels, labels[part])
    assert abs(len(rows[2]) - fraction * len(labels)) <= 0.5
    share = np.array(counts) * len(rows[2]) / len(labels)
    assert np.abs(np.bincount(data.test.labels, minlength=len(counts)) - share).max() < 1
    assert_array_equal(make(given=pair, **keys).test.inputs, data.test.inputs)


def test_the_seed_draws_the_split(make):
    assert make("iris", test_fraction=0.2).digest != make("iris", test_fraction=0.2, seed=1).digest


def test_lags_keep_time_order_and_never_cross_a_gap(make):
    series = pd.DataFrame({"u": np.arange(12) * 0.5, "x": np.arange(12) + 0.25})
    series.loc[4, "x"] = np.nan
    data = make(given=series, lags=2, validation_fraction=0.15, test_fraction=0.3, standardize=False)
    times = [(split.targets[:, 0] - 0.25).tolist() for split in data.splits.values()]
    assert times == [[2, 3, 7, 8], [9], [10, 11]]
    assert_array_equal(data.inputs, data.targets - [1, 2])
    data = make(given=series[5:], lags=2, features=["u", "x"], standardize=False)
    assert data.input_names == ("u[t]", "u[t-1]", "x[t-1]", "x[t-2]")
    assert (data.inputs[0].tolist(), data.targets[0].tolist()) == ([3.5, 3, 6.25, 5.25], [7.25])
    assert_array_equal(data.encode(series[5:]), data.inputs)
    assert_array_equal(data.encode(data.inputs), data.inputs)


def test_lags_refuse_newest_first(read):
    with pytest.raises(InputError, match=r"line 3, column 'month'.*oldest row first"):
        read("month,x\n2020-03,1.5\n2020-02,2.5\n2020-01,0.5\n", lags=1)


def test_a_test_file_is_matched_by_name_and_coded_as_the_training_file(read, tmp_path):
    train, path = "x,c,y\n1,red,a\n3,blue,b\n1,red,c\n3,blue,a\n", tmp_path / "test.csv"
    path.write_text("y;C;x\nc;red;5\nb;green;2\nb;red;NA\n")
    data = read(train, test_path=path, standardize=True)
    assert data.test.inputs.tolist() == [[3, -1, 1], [0, 0, 0]]
    assert data.test.labels.tolist() == [2, 1]
    assert data.report["rows_dropped"] == 1
    assert "only in held-out rows: c=green" in data.describe()
    for content, message in [
        ("x,c,y\n1,red,z\n", "line 2, column 'y': 'z' is not among"),
        ("x,y\n1,a\n", "no column 'c'"),
    ]:
        path.write_text(content)
        with pytest.raises(InputError, match=message):
            read(train, test_path=path)


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"target": "z"}, "data.target.*no column 'z'.*x, colour, y"),
        ({"target": 3}, "positions 0 to 2"),
        ({"features": ["x", "y"]}, "holds the target"),
        ({"features": "x", "drop": "x"}, "both"),
        ({"features": ["x", "X"]}, "twice"),
        ({"drop": ["x", "colour"]}, "no input columns"),
        ({"target": "colour", "task": "regression"}, "holds text"),
        ({"test_fraction": 0.001}, "holds out 0 of 60"),
        ({"test_fraction": 0.5, "validation_fraction": 0.5}, "to train on"),
        ({"test_fraction": 0.5, "test_path": "t.csv"}, "only one"),
        ({"lags": 60}, "data.lags needs more"),
        ({"header": True}, "data.header does not apply"),
    ],
)
def test_refusals(make, frame, keys, message):
    with pytest.raises(InputError, match=message):
        make(given=frame, **keys)


@pytest.mark.parametrize(
    "data, message",
    [
        (([1, 2, 3], [0, 1]), "shapes"),
        (([[1, 2], [3]], [0, 1]), "rectangular"),
        (([1, 2], [1, 1]), "classes need two values"),
        (([np.nan, np.nan], [0, 1]), "no row without a gap"),
        (([1e200, -1e200], [0, 1]), "too large"),
        (([1j, 2j], [0, 1]), "complex"),
        (np.ones((3, 2)), "DataFrame or a pair"),
    ],
)
def test_bad_arrays(make, data, message):
    with pytest.raises(InputError, match=message):
        make(given=data)


def test_a_column_with_one_text_throughout_is_left_out(read):
    content = "x,remark,y\n0.5,checked,u\n1.5,,v\n2.5,checked,u\n"
    assert read(content).inputs.tolist() == [[0.5], [1.5], [2.5]]
    assert read(content).report["left_out"] == {"remark": "is 'checked' throughout"}
