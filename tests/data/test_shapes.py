import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from basinlab.data import Dataset, preparing
from basinlab.errors import InputError

LABELS = [0, 1] * 5


@given(
    st.sampled_from([((7, 2), 2), ((5, 6), 1), ((5, 6, 3), 3), ((1, 5, 6), 1), ((9, 1, 6), 6)]),
    st.sampled_from([np.uint8, np.int32, np.float32, np.float64]),
)
def test_each_channel_is_scaled_as_a_whole(make, case, dtype):
    shape, channels = case
    x = (np.random.default_rng(0).integers(40, size=(10, *shape)) * (1 + np.arange(shape[-1]))).astype(dtype)
    x[:, 0, 0] = 3  # a position that never varies is treated like any other
    data, values = make(given=(x, LABELS)), x.reshape(-1, channels).astype(float)
    assert data.shape[-1] == channels and data.inputs.shape == (10, x[0].size)
    assert_allclose(data.inputs.reshape(-1, channels), (values - values.mean(0)) / values.std(0), atol=1e-12)
    assert_allclose(data.encode(x + 1), data.inputs + 1 / data.input_scale, atol=1e-12)
    assert Dataset.from_bytes(data.to_bytes()).shape == data.shape


def test_a_table_takes_a_shape_which_enters_its_digest(make):
    data = make("digits", shape=[8, 8])
    assert data.shape == (8, 8, 1) and len(set(data.input_scale)) == 1 and make("digits").shape is None
    assert data.digest == make("digits", shape=[8, 8, 1]).digest != make("digits", shape=64).digest


def test_a_shape_that_does_not_fit_is_refused(make):
    with pytest.raises(InputError, match=r"data\.shape=\[8, 7\] holds 56 values, but .* has 64 inputs"):
        make("digits", shape=[8, 7])
    with pytest.raises(InputError, match="'c' is categorical"):
        make(given=pd.DataFrame({"c": ["a", "b"] * 5, "y": LABELS}), shape=[2])
    channels_first = np.random.default_rng(0).random((10, 3, 5, 5))
    with pytest.raises(InputError, match="channels, which must come last"):
        make(given=(channels_first, LABELS), shape=[3, 5, 5])
    data = make(given=(channels_first, LABELS))
    assert data.shape is None and "np.moveaxis" in data.describe()


def test_large_images_are_held_in_float32_only_if_they_came_in_no_more(make, monkeypatch):
    x = np.random.default_rng(0).integers(256, size=(10, 5, 6), dtype=np.uint8)
    exact = make(given=(x, LABELS))
    monkeypatch.setattr(preparing, "MAX_FLOAT64_VALUES", 100)
    data = make(given=(x, LABELS))
    assert data.inputs.dtype == Dataset.from_bytes(data.to_bytes()).inputs.dtype == np.float32
    assert_allclose(data.inputs, exact.inputs, atol=1e-6)
    assert make(given=(x.astype(float), LABELS)).digest == exact.digest
    assert make(given=(x.reshape(10, 30), LABELS)).inputs.dtype == np.float64
