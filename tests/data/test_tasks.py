import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError
from scipy.linalg import lstsq
from sklearn import datasets

from basinlab.errors import InputError


@pytest.mark.parametrize("name, truth", [("xor", [0, 1, 1, 0]), ("and", [0, 0, 0, 1]), ("or", [0, 1, 1, 1])])
def test_truth_tables(make, name, truth):
    data = make(name, output="logistic")
    assert data.inputs.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert data.targets[:, 0].tolist() == data.labels.tolist() == truth


def test_parity_counts_up(make):
    data = make("parity", bits=5)
    assert data.inputs.tolist() == [[int(bit) for bit in f"{row:05b}"] for row in range(32)]
    assert data.labels.tolist() == [row.bit_count() % 2 for row in range(32)]


@pytest.mark.parametrize("name", ["iris", "digits"])
def test_real_data_is_scikit_learns(make, name):
    theirs, ours = getattr(datasets, f"load_{name}")(), make(name, standardize=False)
    assert_array_equal(ours.inputs, theirs.data)
    assert_array_equal(ours.labels, theirs.target)
    assert ours.classes == tuple(map(str, theirs.target_names))


def test_vowels_match_the_published_means(make):
    data = make("vowels", standardize=False)
    assert data.input_names == ("f1", "f2")
    assert np.bincount(data.labels).tolist() == [152] * 10
    men = make("vowels", features="speaker", standardize=False).inputs[:, 0] <= 33
    for vowel, formants in {"i": (270, 2290), "I": (390, 1990), "u": (300, 870), "U": (440, 1020)}.items():
        assert_allclose(
            data.inputs[men & (data.labels == data.classes.index(vowel))].mean(0), formants, atol=10
        )


def test_iris_columns_can_be_chosen(make):
    data = make("iris", target="petal_width", drop="species", standardize=False)
    assert data.input_names == ("sepal_length", "sepal_width", "petal_length")
    assert_array_equal(data.targets[:, 0], datasets.load_iris().data[:, 3])


@pytest.mark.parametrize("eigenvalues", [[2.0], [0.5, 1, 2], [0, 1e-3, 100]])
def test_linear_has_exact_moments(make, eigenvalues):
    weights = np.arange(1.0, len(eigenvalues) + 1)
    data = make("linear", eigenvalues=eigenvalues, coefficients=weights.tolist(), size=40, noise=0.3)
    x = np.column_stack([np.ones(40), data.inputs])
    assert_allclose(np.linalg.eigvalsh(x.T @ x / 40), sorted([1, *eigenvalues]), atol=1e-12)
    residual = data.targets[:, 0] - data.inputs @ weights
    assert_allclose(x.T @ residual, 0, atol=1e-11)
    assert_allclose(np.sqrt(np.mean(residual**2)), 0.3)


def test_ar_is_stationary_with_its_coefficients(make):
    data = make("ar", size=50_000, lags=3)
    assert data.inputs.shape == (50_000, 3)
    assert_array_equal(data.inputs[1:, 0], data.targets[:-1, 0])
    assert_allclose(lstsq(data.inputs, data.targets[:, 0])[0], [1.2, -0.6, 0], atol=0.02)
    a, b = 1.2, -0.6  # the Yule–Walker variance of an AR(2) series
    assert_allclose(data.targets.var(), 0.25 * (1 - b) / ((1 + b) * ((1 - b) ** 2 - a**2)), rtol=0.04)


@pytest.mark.parametrize("lags", [3, 6])
def test_cancelling_the_noise_leaves_the_sine(make, lags):
    data = make("noise_cancel", lags=lags, size=120)
    error = data.targets[:, 0] - data.inputs[:, :3] @ [1.2, -0.8, 0.5]
    assert_allclose(error, np.sin(2 * np.pi * np.arange(120) / 50), atol=1e-12)


def test_curve_and_spirals(make):
    assert_allclose(make("curve", size=5, noise=0).targets[:, 0], [0, -1, 0, 1, 0], atol=1e-15)
    data = make("spirals", size=8, noise=0)
    assert_allclose(data.inputs[data.labels == 0], [[0, 0.25], [-0.5, 0], [0, -0.75], [1, 0]], atol=1e-15)
    assert_allclose(data.inputs[data.labels == 1], -data.inputs[data.labels == 0], atol=1e-15)


@pytest.mark.parametrize("name", ["spirals", "curve", "linear", "ar", "noise_cancel"])
def test_the_data_seed_draws_generated_data(make, name):
    assert make(name).digest == make(name).digest != make(name, seed=1).digest


def test_none(make):
    data = make("none", standardize=True)
    assert (data.inputs.shape, data.targets.tolist(), data.classes) == ((1, 0), [[0]], None)


@pytest.mark.parametrize(
    "name, keys, message",
    [
        ("iris", {"path": "a.csv"}, "data.path does not apply to data=iris.*data=file"),
        ("iris", {"size": 10}, "data.size does not apply"),
        ("xor", {"lags": 2}, "data.lags does not apply"),
        ("none", {"test_fraction": 0.5}, "do not apply"),
        ("file", {}, "needs data.path"),
        ("ar", {"coefficients": [1.0]}, "no stationary series"),
        ("ar", {"noise": 0}, "data.noise"),
        ("linear", {"eigenvalues": [-1, 1]}, "data.eigenvalues"),
        ("linear", {"coefficients": [1]}, "data.coefficients"),
        ("linear", {"size": 3}, "data.size"),
        ("linear", {"size": 10**7, "eigenvalues": [1] * 100}, "limit"),
    ],
)
def test_refusals(make, name, keys, message):
    with pytest.raises(InputError, match=message):
        make(name, **keys)


@pytest.mark.parametrize("keys", [{"sise": 3}, {"size": 0}, {"noise": float("nan")}, {"test_fraction": 1}])
def test_the_spec_holds_its_ranges(make, keys):
    with pytest.raises(ValidationError, match=next(iter(keys))):
        make("curve", **keys)


def test_importing_needs_no_heavy_library():
    code = "import sys, basinlab.data; print({'jax', 'pandas', 'sklearn', 'mlflow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
