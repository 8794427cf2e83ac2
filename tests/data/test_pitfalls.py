"""Tables that would give a plausible wrong score: leaks, untrained inputs and lost examples."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from basinlab.errors import InputError

LABELS = np.arange(30) % 3
CLASSES = ["a", "b", "c"]


@pytest.fixture
def frame():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["u", "v"])


def one_hot(off=0, on=1):
    return pd.DataFrame(np.where(LABELS[:, None] == np.arange(3), on, off), columns=CLASSES)


def advice(error, key):
    """The value that the message gives for data.KEY, as a shell passes it on."""
    word = re.search(rf"'data\.{key}=[^']*'|data\.{key}=\w+", str(error.value))[0]
    return {key: yaml.safe_load(shlex.split(word)[0].partition("=")[2])}


@pytest.mark.parametrize("codes", [(0, 1), (-1, 1), (False, True), ("no", "yes"), (0.1, 0.9)], ids=str)
@pytest.mark.parametrize("order", ["uvabc", "abcuv", "aubvc"])
def test_a_one_hot_target_never_leaks(read, frame, codes, order):
    content = frame.join(one_hot(*codes))[list(order)].to_csv(index=False)
    for keys in ({"target": "b"}, {} if order[-1] == "c" else {"target": 0}):
        with pytest.raises(InputError, match="would leak") as error:
            read(content, **keys)
        data = read(content, **advice(error, "target"), task="classification")
        assert (data.input_names, data.labels.tolist()) == (("u", "v"), LABELS.tolist())
        assert read(content, **keys, **advice(error, "drop")).input_names == ("u", "v")


def test_a_one_hot_target_is_found_beside_gaps_dropped_columns_and_binary_inputs(make, frame):
    table = frame.assign(rare=np.arange(30) == 2).join(one_hot().astype(float))
    table.loc[5, "a"] = np.nan
    for keys in ({}, {"drop": "c"}, {"target": "b"}):
        with pytest.raises(InputError, match="would leak") as error:
            make(given=table, **keys)
        assert advice(error, "target") == {"target": CLASSES}
    assert make(given=table, features=["u", "a"]).input_names == ("u", "a")


def test_a_class_that_is_in_the_table_in_both_forms_does_not_leak(make, frame):
    table = frame.join(one_hot()).assign(kind=np.array(["x", "z", "y"])[LABELS])
    for keys, copies in (({}, CLASSES), ({"target": CLASSES}, "kind")):
        with pytest.raises(InputError, match="would leak") as error:
            make(given=table, **keys)
        assert advice(error, "drop") == {"drop": copies}


def test_the_advice_for_one_column_of_a_class_also_drops_its_label(make, frame):
    table = frame.assign(kind=np.array(["x", "z", "y"])[LABELS]).join(one_hot())
    with pytest.raises(InputError, match=r"would leak through the inputs kind\b"):
        make(given=table, drop=CLASSES[:-1])
    with pytest.raises(InputError) as error:
        make(given=table)
    assert (
        make(given=table, **advice(error, "drop")).input_names
        == make(given=frame.assign(y=LABELS > 0)).input_names
    )


def test_honest_binary_columns_pass(make, frame):
    bits = (np.arange(8)[:, None] >> np.arange(3)) & 1
    for function in (bits.sum(1) % 2, bits.all(1), ~bits.any(1)):
        assert len(make(given=pd.DataFrame(bits).assign(y=function)).input_names) == 3
    assert len(make(given=frame.join(one_hot()).assign(y=frame.u > 0)).input_names) == 5
    assert make(given=pd.DataFrame({"x": [0, 1], "not_x": [1, 0]})).input_names == ("x",)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    constant=st.sampled_from([0, 1, -7.5]),
    standardize=st.booleans(),
    split=st.sampled_from(["validation", "test"]),
    seed=st.integers(0, 9),
)
def test_held_out_inputs_stay_in_the_span_of_the_training_inputs(make, constant, standardize, split, seed):
    """Along a direction outside that span, training leaves the weights at their initial values."""
    table = pd.DataFrame(
        {"row": np.arange(30) + 0.5, "dead": float(constant), "colour": list("rrgrb") * 6, "lone": "p"}
    ).assign(y=np.sqrt(np.arange(30)))
    keys = {f"{split}_fraction": 0.2, "seed": seed, "features": ["row", "dead", "colour", "lone"]}
    held_out = make(given=table, standardize=False, **keys).splits[split].inputs[:, 0].astype(int)
    table.loc[held_out[:3], ["dead", "colour", "lone"]] = [200, "new", "q"]
    data = make(given=table, standardize=standardize, **keys)
    train, held = (np.insert(each.inputs, 0, 1, axis=1) for each in (data, data.splits[split]))
    assert np.linalg.matrix_rank(np.vstack([train, held])) == np.linalg.matrix_rank(train)
    assert_allclose(held[:3, 2:], np.tile(train[:, 2:].mean(0), (3, 1)), atol=1e-12)
    assert (train[:, 2] == (0 if standardize else constant)).all()
    assert "held at that value everywhere: dead" in data.describe()
    for inputs in (table.iloc[held_out], table.iloc[held_out, :4].to_numpy()):
        assert_array_equal(data.encode(inputs), data.splits[split].inputs)


def test_an_array_column_that_varies_only_by_rounding_is_constant(make):
    x = np.column_stack([np.arange(4), [0.3, 0.1 + 0.2, 0.3, 0.3], 1e-30 * np.arange(4)])
    data = make(given=(x, [0, 1, 0, 1]))
    assert not data.inputs[:, 1].any()
    assert_allclose(data.encode([[1.5, 200, 3e-30]]), [[0, 0, 1.5 / 1.25**0.5]])


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(seed=st.integers(0, 999), task=st.sampled_from(["classification", "regression"]))
def test_held_out_examples_that_occur_in_training_are_counted(make, seed, task):
    rng = np.random.default_rng(seed)
    pair = (rng.integers(-2, 2, (40, 2)), np.arange(40) % 2)
    keys = {"task": task, "validation_fraction": 0.2, "test_fraction": 0.3}
    splits = make(given=pair, standardize=False, **keys).splits
    examples = {name: np.hstack([split.inputs, split.targets]).tolist() for name, split in splits.items()}
    validation, test = (sum(row in examples["train"] for row in examples[n]) for n in ("validation", "test"))
    counts = f"{validation} of 8 validation examples, {test} of 12 test examples"
    assert f"Duplicates of training examples: {counts}." in make(given=pair, **keys).describe()


def test_codes_of_mixed_form_are_an_identifier_but_slips_in_numbers_are_refused(make, frame):
    numbers = [str(5000 + 37 * row) for row in range(30)]
    codes = [f"{['PC ', 'A/5 ', 'k-'][row % 3]}{n}" if row % 4 == 0 else n for row, n in enumerate(numbers)]
    data = make(given=frame.assign(ticket=codes, y=LABELS == 0))
    assert (data.input_names, list(data.report["left_out"])) == (("u", "v"), ["ticket"])
    for slips in (["O5"], ["12kg", "13kg", "14kg"], ["ca. 12", "ca. 13", "ca. 14"]):
        with pytest.raises(InputError, match="is not a number"):
            make(given=frame.assign(mass=slips + numbers[len(slips) :], y=LABELS == 0))


def test_most_examples_are_not_lost_unasked(make, frame, tmp_path):
    rows = np.arange(30)
    table = frame.assign(
        **{"depth [m]": frame.u.where(rows < 12), "w": frame.v.where(rows > 5), "y": rows % 2}
    )
    with pytest.raises(InputError, match="only 6 of 30 examples") as error:
        make(given=table, drop="u")
    assert advice(error, "drop") == {"drop": ["u", "depth [m]"]}
    assert len(make(given=table, **advice(error, "drop")).inputs) == 24
    assert len(make(given=table, features=["depth [m]", "w"]).inputs) == 6
    assert len(make(given=table.drop(columns="y"), target="depth [m]", drop="w").inputs) == 12

    table.to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(InputError, match=r"test\.csv: only 6 of 30"):
        make(given=table.fillna(0.5), test_path=tmp_path / "test.csv")


@pytest.mark.parametrize(
    "name, values",
    [("année", np.arange(1990, 2020)), ("Jahr", np.arange(2020, 1990, -1)), ("study year", np.arange(1, 31))],
)
def test_years_are_no_row_count(make, frame, name, values):
    frame.insert(0, name, values)
    assert make(given=frame).input_names == (name, "u")


def test_row_numbers_that_look_like_years_are_left_out(make, frame):
    frame.insert(0, "seq", np.arange(2001, 2031))
    assert make(given=frame).input_names == ("u",)
