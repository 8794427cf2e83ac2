import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from basinlab.analysis.intervals import Design
from basinlab.analysis.paired import paired_difference, paired_share_difference, transitions
from basinlab.errors import InputError

A = np.array([5.0, 90, 20, 41, 7])
B = A + np.array([1, 2, 4, 6, 7])
PAIRED_T = pytest.approx(tuple(stats.ttest_rel(B, A).confidence_interval()))


def test_it_is_the_paired_t_interval_on_the_common_starts():
    found = paired_difference([*A, np.nan], [*B, 3, 99], Design(6), Design(7))
    assert found.difference[1:] == PAIRED_T
    assert found[1:] == pytest.approx((A.mean(), B.mean(), 5, 1))


def test_different_orders_pair_start_by_start():
    wide = np.add.outer(B, [-3, 0, 3])
    enumerated = paired_difference(A, wide, Design(5), Design(5, 3, random_orders=False))
    assert enumerated.difference[1:] == PAIRED_T
    sampled = paired_difference(A, wide, Design(5), Design(5, 3)).difference
    orders_margin = stats.t.ppf(0.975, 2) * stats.sem([-3, 0, 3])
    assert sampled.high - 4 == pytest.approx(np.hypot(enumerated.difference.high - 4, orders_margin))
    grid = paired_difference(A, wide, Design(5, None, False, False), Design(5, 3, random_inits=False))
    assert grid.difference.high - 4 == pytest.approx(orders_margin)


def test_cells_that_always_agree_still_have_an_interval():
    mask, bound = np.arange(30) < 9, stats.binomtest(0, 30).proportion_ci(method="wilson").high
    found = paired_share_difference(mask, mask, Design(30), Design(30))
    assert found.difference == pytest.approx((0, -bound, bound))


def test_which_minimum_became_which():
    table = transitions([0, 1, 1, 1, -2], [0, 0, 0, 1, 0], Design(5), Design(5), intervals=2)
    assert table[["a", "b", "count"]].to_numpy().tolist() == [[1, 0, 2], [-2, 0, 1], [0, 0, 1], [1, 1, 1]]
    expected = tuple(stats.binomtest(2, 5).proportion_ci(method="wilson"))
    assert (table["share_low"][0], table["share_high"][0]) == pytest.approx(expected)
    assert table["share_low"].isna().tolist() == [False, False, True, True]


designs = st.builds(Design, st.just(4), st.none() | st.integers(1, 4), st.booleans(), st.booleans())


@settings(derandomize=True, max_examples=60, deadline=None)
@given(designs, designs, st.integers(0, 999))
def test_any_two_designs(first, second, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(-1, 2, first.members), rng.integers(-1, 2, second.members)
    table = transitions(a, b, first, second)
    assert table.query("a == 0")["share"].sum() == pytest.approx(np.mean(a == 0))
    assert table.query("b == 1")["share"].sum() == pytest.approx(np.mean(b == 1))
    assert table.eval("0 <= share_low <= share <= share_high <= 1").all()
    value, low, high = paired_share_difference(a == 0, b == 0, first, second).difference
    assert -1 <= low <= value <= high <= 1 and value == pytest.approx(np.mean(b == 0) - np.mean(a == 0))
    x, y = np.where(a < 0, np.nan, rng.random(a.size)), np.where(b < 0, np.nan, rng.random(b.size))
    there, back = paired_difference(x, y, first, second)[0], paired_difference(y, x, second, first)[0]
    np.testing.assert_allclose(there, [-back.value, -back.high, -back.low], atol=1e-12)


def test_different_grids_are_refused():
    with pytest.raises(InputError, match="same initializations"):
        paired_difference([1] * 4, [1] * 9, Design(4, random_inits=False), Design(9, random_inits=False))
