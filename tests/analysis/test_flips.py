from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from basinlab.analysis.flips import init_flip_rate, order_flip_rate
from basinlab.analysis.intervals import Design
from basinlab.errors import InputError


def by_loop(labels):
    flips = [a != b for row in labels for a, b in combinations(row, 2) if min(a, b) >= 0]
    return np.mean(flips) if flips else np.nan


@settings(derandomize=True, max_examples=120, deadline=None)
@given(st.integers(1, 6), st.integers(1, 6), st.booleans(), st.booleans(), st.integers(0, 999))
def test_rates_match_a_loop_over_pairs(i, j, random_inits, random_orders, seed):
    labels = np.random.default_rng(seed).choice([-2, 0, 1, 2], (i, j))
    design = Design(i, j, random_inits, random_orders)
    for rate, expected in (order_flip_rate, by_loop(labels)), (init_flip_rate, by_loop(labels.T)):
        found = rate(labels.ravel(), design)
        assert found.value == pytest.approx(expected, nan_ok=True)
        if not np.isnan(expected):
            assert 0 <= found.low <= found.value <= found.high <= 1
            assert (found.low < found.high) == any(design.sampled)


def test_no_order_meets_its_own_copy():
    labels, ids = np.random.default_rng(0).integers(3, size=(8, 4)), [0, 0, 1, 2, 1, 3]
    for rate in order_flip_rate, init_flip_rate:
        assert rate(labels[:, ids], Design(8, 6), order_ids=ids) == rate(labels, Design(8, 4))


def test_copies_of_one_order_never_flip():
    labels = np.repeat(np.arange(8) % 2, 5)
    assert order_flip_rate(labels, Design(8, 5), order_ids=[0] * 5) == (0, 0, 0)
    assert init_flip_rate(labels, Design(8, 5), order_ids=[0] * 5) == init_flip_rate(
        labels[::5], Design(8, 1)
    )


def test_an_even_split_keeps_its_error():
    """The jackknife is zero here, and the estimate is above the likeliest truth, a half."""
    found = init_flip_rate(np.repeat(np.arange(100) % 2, 24), Design(100, 24, random_orders=False))
    assert 0.45 < found.low < 0.5 < found.value == 50 / 99


def test_labels_must_be_whole_numbers():
    with pytest.raises(InputError, match="whole numbers"):
        order_flip_rate([0.5, 1, 2, 3], Design(2, 2))
