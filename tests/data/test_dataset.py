import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from basinlab.data import Dataset
from basinlab.errors import InputError, StoreError

FRAME = pd.DataFrame(
    {"x": [1.0, 3, 1, 3], "c": ["red", "red", "blue", "blue"], "y": [10.5, 14.5, 14.5, 10.5]}
)


@pytest.mark.parametrize(
    "output, two, three",
    [
        ("logistic", [[0], [1]], [[1, 0, 0], [0, 0, 1]]),
        ("softmax", [[1, 0], [0, 1]], [[1, 0, 0], [0, 0, 1]]),
        ("tanh", [[-1], [1]], [[1, -1, -1], [-1, -1, 1]]),
        ("linear", [[-1], [1]], [[1, -1, -1], [-1, -1, 1]]),
    ],
)
def test_the_output_unit_codes_the_labels(make, output, two, three):
    assert make("and", output=output).targets[[0, -1]].tolist() == two
    data = make("iris", output=output, test_fraction=0.2)
    assert data.targets[[0, -1]].tolist() == data.test.targets[[0, -1]].tolist() == three


def test_the_perceptron_takes_two_classes(make):
    assert make("and", output="sign").targets[:, 0].tolist() == [-1, -1, -1, 1]
    with pytest.raises(InputError, match="two classes"):
        make("iris", output="sign")


def test_only_a_linear_output_standardises_its_targets(make):
    pair = ([1, 2, 4], [0.1, 0.5, 0.9])
    assert make(given=pair, output="logistic").targets[:, 0].tolist() == pair[1]
    assert_allclose(make(given=pair).targets[:, 0], [-(1.5**0.5), 0, 1.5**0.5], atol=1e-15)


@pytest.mark.parametrize("output", ["softmax", "sign", "logistic", "tanh"])
def test_an_output_that_cannot_fit_the_numbers_is_refused(make, output):
    with pytest.raises(InputError, match=r"needs classes|runs from 10\.5 to 14\.5"):
        make(given=FRAME, task="regression", output=output)


def test_encode_takes_the_users_units(make):
    data = make(given=FRAME)
    for inputs in (
        pd.DataFrame({"C": ["blue"], "other": [0], "x": [5]}),
        [[5, "blue"]],
        [5, "blue"],
        np.array([[5, 1, 0]]),
    ):
        assert data.encode(inputs).tolist() == [[3, 1, -1]]
    for inputs, message in [
        ([[5, "green"]], "'green' is not among the values trained on: blue, red"),
        ([[np.nan, "red"]], "row 0, column 'x': there is a gap"),
        ([["five", "red"]], "'five' is text"),
        ([[1, 2, 3, 4]], "needs 2 values"),
        (FRAME[["x"]], "no column 'c'"),
    ]:
        with pytest.raises(InputError, match=message):
            data.encode(inputs)
    assert make("curve").encode([0.5, 1, 2]).tolist() == [[0.5], [1], [2]]


def test_the_digest_follows_the_content(make):
    changed = [FRAME.assign(x=[1, 3, 1, 3 + 1e-12]), FRAME[::-1], FRAME.replace("red", "rose"), FRAME * 1]
    digests = [make(given=frame).digest for frame in (FRAME, *changed)]
    assert digests[0] == digests[-1]
    assert len({*digests, make(given=FRAME, output="logistic").digest}) == 5
    with pytest.raises(ValueError, match="read-only"):
        make(given=FRAME).inputs[0, 0] = 1


@pytest.mark.parametrize(
    "name, keys",
    [
        ("iris", {"test_fraction": 0.2, "validation_fraction": 0.1}),
        ("ar", {"standardize": True}),
        ("none", {}),
    ],
)
def test_bytes_give_back_the_same_data(make, name, keys):
    data = make(name, **keys)
    back = Dataset.from_bytes(data.to_bytes())
    assert (back.digest, back.report, back.features) == (data.digest, data.report, data.features)
    assert back.to_bytes() == data.to_bytes()
    assert 1 <= len(back.describe().splitlines()) <= 3
    for split, original in zip(back.splits.values(), data.splits.values(), strict=True):
        assert_array_equal(split.inputs, original.inputs)
        assert_array_equal(split.targets, original.targets)


def test_the_first_format_stays_readable(make):
    data = Dataset.from_bytes((Path(__file__).parent / "format_1.npz").read_bytes())
    assert data.digest == make(given=FRAME, task="regression").digest
    assert data.inputs.tolist() == [[-1, -1, 1], [1, -1, 1], [-1, 1, -1], [1, 1, -1]]
    assert data.encode([[5, "blue"]]).tolist() == [[3, 1, -1]]
    assert data.decode([[1]]).tolist() == [[14.5]]
    assert data.describe().startswith("4 rows kept, 0 dropped.\nRegression of y from 3 standardised inputs")


def test_data_stored_without_fills_encodes_as_it_was_scored(make, tmp_path):
    stored = Dataset.from_bytes((Path(__file__).parent / "format_1_without_fills.npz").read_bytes())
    assert stored.encode([[5, 200, "green"]]).tolist() == stored.test.inputs.tolist() == [[3, 193, -1, -1]]
    assert "training set" not in stored.describe()

    (tmp_path / "test.csv").write_text("x,glare,c,y\n5,200,green,1.5\n")
    frame = FRAME.assign(glare=7.0)[["x", "glare", "c", "y"]]
    today = make(given=frame, task="regression", test_path=tmp_path / "test.csv")
    back = Dataset.from_bytes(today.to_bytes())
    assert back.encode([[5, 200, "green"]]).tolist() == [[3, 0, 0, 0]]
    assert back.digest == today.digest != stored.digest


def test_newer_or_damaged_bytes_are_refused(make):
    file = io.BytesIO()
    np.savez(file, meta=np.frombuffer(json.dumps({"format": 2}).encode(), np.uint8))
    with pytest.raises(StoreError, match="format 2"):
        Dataset.from_bytes(file.getvalue())
    with pytest.raises(StoreError, match="damaged"):
        Dataset.from_bytes(make("xor").to_bytes()[:-40])
