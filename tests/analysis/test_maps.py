from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import stats

from basinlab.analysis.intervals import Design
from basinlab.analysis.maps import area_table, consensus, measure_maps, member_labels, summarise_maps
from basinlab.analysis.perturbation import change_exponent


@given(arrays(int, array_shapes(min_dims=2, max_dims=2, max_side=6), elements=st.sampled_from([-2, 0, 1, 2])))
def test_consensus_is_the_mode(labels):
    for row, label, share in zip(labels, *consensus(labels), strict=True):
        assert (label, share) == (stats.mode(row).mode, max(Counter(row).values()) / len(row))


def test_diverged_and_unsettled_pixels_have_their_own_labels():
    members = pd.DataFrame(
        [
            ("finished", "minimum", 0, 1),
            ("converged", "minimum", 1, 0),
            ("finished", "minimum", 0, 0),
            ("finished", "unsettled", -1, -1),
            ("finished", "diverged", -1, -1),
            ("diverged", "diverged", -1, -1),
        ],
        columns=["status", "verdict", "minimum", "copy"],
    )
    assert member_labels(members, "minimum").tolist() == [0, 1, 0, -1, -2, -2]
    assert member_labels(members, "copy").tolist() == [1, 2**32, 0, -1, -2, -2]
    assert member_labels(members, "status").tolist() == [0, 1, 0, 0, 0, -2]


def test_only_sampled_orders_give_a_map_sampling_error():
    labels = np.random.default_rng(0).random((20, 20, 8)) < np.linspace(0.3, 0.6, 8)
    measures = measure_maps(labels.astype(int), 2, [2, 3, 4])
    fixed, sampled = (summarise_maps(measures, each) for each in (False, True))
    assert fixed["basin_entropy_low"] == fixed["basin_entropy_high"]
    assert sampled["uncertainty_exponent_low"] < fixed["uncertainty_exponent_low"]
    assert fixed["uncertainty_exponent_low"] == pytest.approx(measures["uncertainty_exponent_low"].mean())
    areas = area_table(labels, Design(400, 8, False, True)).set_index("label").loc[True]
    expected = stats.ttest_1samp(labels.mean((0, 1)), 0).confidence_interval()
    assert (areas["area_low"], areas["area_high"]) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("alpha", [1, 0.3])
def test_the_exponents_interval_covers(alpha):
    rng, sizes = np.random.default_rng(0), np.geomspace(1e-4, 1, 9)
    changes = (rng.random(1024) < 0.28 * sizes[:, None] ** alpha for _ in range(500))
    fits = [change_exponent(each, np.ones_like(each), sizes, Design(1024)) for each in changes]
    assert 0.9 < np.mean([low < alpha < high for _, low, high in fits]) < 0.98
