import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from basinlab.analysis.intervals import Design, mean_interval, share_interval
from basinlab.errors import InputError

designs = st.builds(Design, st.integers(1, 6), st.none() | st.integers(1, 6), st.booleans(), st.booleans())


def students(values):
    return pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def wilsons(k, n):
    return pytest.approx(tuple(stats.binomtest(k, n).proportion_ci(method="wilson")))


def test_a_symmetric_sample_gets_students_interval_and_nan_is_left_out():
    assert mean_interval([1, 2, np.nan, 4, 6, 7], Design(6))[1:] == students([1, 2, 4, 6, 7])


def test_a_skewed_sample_reaches_further_along_its_tail():
    values = np.array([1, 1, 1, 1, 2, 2, 3, 20.0])
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    found = mean_interval(values, Design(8))
    assert found.low == pytest.approx(low) and found.high > high + 1
    assert mean_interval(-values, Design(8)) == pytest.approx((-found.value, -found.high, -found.low))
    assert mean_interval(values, Design(8), bounds=(0, 5))[1:] == (0, 5)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scales(scale):
    values = np.array([1, 1, 2, 9.0])
    expected = np.multiply(mean_interval(values, Design(4)), scale)
    np.testing.assert_allclose(mean_interval(values * scale, Design(4)), expected)


@pytest.mark.parametrize("random_orders", [True, False])
def test_copies_of_a_member_add_no_precision(random_orders):
    values = [1, 2, 4, 6, 7]
    design = Design(5, 50, random_orders=random_orders)
    assert mean_interval(np.repeat(values, 50), design)[1:] == students(values)


def test_fixed_starts_leave_only_the_orders_error():
    table = np.add.outer([0, 100, 300], [1, 2, 4, 6, 7])
    assert mean_interval(table, Design(3, 5, random_inits=False))[1:] == students(table.mean(0))


def test_a_single_level_beside_a_sample_is_held_fixed():
    for design in Design(3, 1), Design(1, 3):
        assert mean_interval([1, 2, 3], design)[1:] == students([1, 2, 3])


def test_nothing_random_has_no_error():
    design = Design(2, 2, False, False)
    assert mean_interval([1, 2, 3, 6], design) == (3, 3, 3)
    assert share_interval([1, 0, 0, 0], design) == (0.25, 0.25, 0.25)


def test_one_draw_never_gives_zero_width():
    for values, design in ([2], Design(1)), ([2, np.nan], Design(2)):
        np.testing.assert_equal(tuple(mean_interval(values, design, (0, 9))), (2, np.nan, np.nan))
    assert share_interval([1], Design(1))[1:] == wilsons(1, 1)


def test_a_grid_under_one_order_is_conditional_on_that_order():
    design = Design(4, 1, random_inits=False)
    assert mean_interval([1, 2, 3, 6], design) == (3, 3, 3)
    assert share_interval([1, 0, 0, 0], design) == (0.25, 0.25, 0.25)


def test_no_members_and_infinite_values():
    assert np.isnan(mean_interval([np.nan] * 3, Design(3))).all()
    assert np.isnan(share_interval([1, 0], Design(2), among=[0, 0])).all()
    np.testing.assert_equal(tuple(mean_interval([1, np.inf], Design(2))), (np.inf, np.nan, np.nan))


@pytest.mark.parametrize("k", [0, 1, 13, 30])
def test_independent_shares_are_wilsons(k):
    members = np.arange(32)
    mask = (members < k) | (members >= 30)
    assert share_interval(mask, Design(32), among=members < 30)[1:] == wilsons(k, 30)


def test_a_crossed_share_of_none_or_all_counts_the_starts():
    assert share_interval(np.zeros(200), Design(20, 10))[1:] == wilsons(0, 20)
    assert share_interval(np.ones(200), Design(20, 10))[1:] == wilsons(20, 20)
    assert share_interval(np.arange(200) == 0, Design(20, 10)).high >= 0.16


@settings(derandomize=True, max_examples=150, deadline=None)
@given(designs, st.integers(0, 999))
def test_intervals_hold_their_estimate(design, seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(design.members) < 0.2, np.nan, rng.lognormal(size=design.members))
    mean, share = mean_interval(values, design), share_interval(values > 1, design)
    assert math.isnan(mean.low) or mean.low <= mean.value <= mean.high
    assert 0 <= share.low <= share.value <= share.high <= 1
    assert (share.low < share.high) == any(design.sampled)


def test_bad_input():
    with pytest.raises(InputError, match="6 members"):
        mean_interval([1, 2], Design(2, 3))
    with pytest.raises(InputError, match="at least one"):
        Design(3, 0)
