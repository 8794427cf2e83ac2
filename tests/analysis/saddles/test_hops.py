"""The statistics of hops, on members whose places are given."""

import numpy as np
import pandas as pd
import pytest
from analysis.census.cases import planted, xor
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from basinlab.analysis.census import take_census
from basinlab.analysis.saddles import hops
from basinlab.analysis.saddles.hops import DIVERGED, ELSEWHERE, STAYED, UNSETTLED
from basinlab.analysis.saddles.terrain import Terrain


def wilson(hits, trials):
    return stats.binomtest(hits, trials).proportion_ci(method="wilson")


def members(first, check):
    return hops.Hops(np.zeros(len(first), int), np.array(first), np.array(check), np.array(first))


@given(st.integers(1, 5000), st.integers(1, 80))
def test_checks_rise_to_the_last_epoch_and_are_as_many_as_asked(epochs, count):
    checks = hops.check_epochs(epochs, count)
    assert checks == sorted(set(checks)) and checks[-1] == epochs and len(checks) == min(count, epochs)


def test_a_copy_of_the_same_minimum_is_a_hop_and_an_unlisted_minimum_is_elsewhere():
    landscape, rng = xor(1e-4), np.random.default_rng(0)
    a, b, c = take_census(landscape, rng.normal(0, 2, (30, 9))).representatives.weights[:3]
    copy = a * [-1, -1, -1, 1, 1, 1, 1, -1, 1]
    weights = np.array([a, copy, planted(landscape, b, rng, flip=True), c, a * np.nan]) + 0.01
    found = hops.places(Terrain.of(landscape), np.array([a, b]), np.zeros(5, int), weights)
    assert found.tolist() == [STAYED, 0, 1, ELSEWHERE, DIVERGED]


def test_unsettled_members_widen_each_interval():
    some = members([1] * 5 + [2] * 2 + [UNSETTLED] * 3 + [DIVERGED] + [STAYED] * 9, [0] * 20)
    row = hops.transition_table(some).query("to_minimum == 1").iloc[0]
    expected = [0.25, wilson(5, 20).low, wilson(8, 20).high]
    assert row[["share", "share_low", "share_high"]].tolist() == pytest.approx(expected)
    assert hops.left_share(some) == pytest.approx((0.4, wilson(8, 20).low, wilson(11, 20).high))
    lowest = hops.lowest_exit_share(some, {0: np.array([1])})
    assert lowest == pytest.approx((5 / 7, wilson(5, 10).low, wilson(8, 10).high))
    assert np.isnan(hops.left_share(members([UNSETTLED] * 3, [0] * 3)).value)


def test_the_interval_of_the_median_covers_the_epochs_between_two_checks():
    assert hops.stay_times(members([1] * 50, [2] * 50), [1, 10, 100, 1000])[1] == (100, 10, 100)
    assert hops.stay_times(members([STAYED] * 50, [3] * 50), [1, 10, 100, 1000])[1] == (np.inf, 1000, np.inf)


def test_saddles_that_tie_for_the_lowest_all_count():
    rows = {"loss": [0.5, 1, 1 + 1e-15, 1 + 1e-8], "minimum_a": [1, 0, 0, 0], "minimum_b": [2, 1, -1, 2]}
    assert hops.lowest_exits(pd.DataFrame(rows), 0).tolist() == [1, ELSEWHERE]
    assert not hops.lowest_exits(pd.DataFrame(rows), 3).size
