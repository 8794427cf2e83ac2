from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from basinlab.analysis.intervals import Design, mean_interval
from basinlab.analysis.pairs import pair_interval, pair_share_interval, sample_pairs
from basinlab.errors import InputError


@pytest.mark.parametrize("shared", ["init", "order"])
def test_asking_for_many_gives_every_usable_pair_once(shared):
    among = np.arange(20) % 7 != 0
    pairs = sample_pairs(Design(4, 5), shared, 999, among=among, order_ids=[0, 1, 0, 2, 3])
    level = (lambda m: m // 5) if shared == "init" else (lambda m: m % 5)
    usable = [m for m in range(20) if among[m] and m % 5 != 2]
    expected = [(a, b) for a, b in combinations(usable, 2) if level(a) == level(b)]
    assert sorted(zip(pairs.first, pairs.second, strict=True)) == expected
    assert pairs.possible == len(expected)


def test_samples_are_seeded_and_even():
    def draw(seed):
        pairs = sample_pairs(Design(3, 4), "init", 3, seed)
        return (pairs.first * 12 + pairs.second).tolist()

    assert draw(1) == draw(1) != draw(2)
    counts = np.unique([draw(seed) for seed in range(400)], return_counts=True)[1]
    assert counts.size == 18 and stats.chisquare(counts).pvalue > 0.01


def test_with_enumerated_orders_each_start_is_one_draw():
    design = Design(9, 4, random_orders=False)
    pairs = sample_pairs(design, "init", 999)
    values = np.random.default_rng(0).lognormal(size=54)
    expected = mean_interval(values.reshape(9, 6).mean(1), Design(9))
    assert pair_interval(values, pairs, design) == pytest.approx(expected)


def test_one_start_gives_the_jackknife_over_orders():
    x, design = np.linspace(0, 1, 12) ** 2, Design(1, 12)
    pairs = sample_pairs(design, "init", 999)
    found = pair_interval((x[pairs.first] - x[pairs.second]) ** 2 / 2, pairs, design)
    error = np.sqrt(11 * np.var([np.delete(x, k).var(ddof=1) for k in range(12)]))
    assert found.value == pytest.approx(x.var(ddof=1))
    assert found.value - found.low == pytest.approx(stats.t.ppf(0.975, 11) * error)


def test_a_fixed_design_has_error_only_from_pairs_not_measured():
    design = Design(5, 4, False, False)
    assert pair_interval(np.arange(30), sample_pairs(design, "init", 30), design) == (14.5, 14.5, 14.5)
    found = pair_interval(np.arange(15), sample_pairs(design, "init", 15), design)
    assert found.high - 7 == pytest.approx(stats.t.ppf(0.975, 14) * stats.sem(np.arange(15)) * np.sqrt(0.5))


def test_too_little_to_go_on():
    design = Design(3, 2)
    pairs = sample_pairs(design, "init", 9)
    np.testing.assert_equal(tuple(pair_interval([1, np.nan, 3], pairs, design)), (2, np.nan, np.nan))
    assert np.isnan(pair_interval([], sample_pairs(Design(3, 1), "init", 9), Design(3, 1))).all()
    with pytest.raises(InputError, match="3 pairs"):
        pair_interval([1], pairs, design)
    with pytest.raises(InputError, match="'init' or an 'order'"):
        sample_pairs(design, "start", 9)


@pytest.mark.parametrize("design", [Design(7), Design(4, 3), Design(1, 5), Design(5, 1)], ids=str)
def test_pairs_that_share_nothing_differ_in_every_factor_that_varies(design):
    among, (inits, orders) = np.arange(design.members) != 2, design.shape
    expected = [
        (a, b)
        for a, b in combinations(np.flatnonzero(among).tolist(), 2)
        if (inits == 1 or a // orders != b // orders) and (orders == 1 or a % orders != b % orders)
    ]
    pairs = sample_pairs(design, "nothing", 1000, among=among)
    assert sorted(zip(pairs.first, pairs.second, strict=True)) == expected and pairs.possible == len(expected)
    assert len(sample_pairs(design, "nothing", 3, among=among).first) == 3


@pytest.mark.parametrize("design", [Design(16), Design(8, 6)], ids=str)
def test_intervals_cover_the_mean_of_pairs_that_share_nothing(design):
    """A member is a sum of three normal terms, so the mean of |a − b| is √(12/π), and P(a·b > 0) is ½."""
    rng, (inits, orders), covered = np.random.default_rng(0), design.shape, []
    for seed in range(200):
        by_order = rng.normal(size=(inits, 1) if orders == 1 else orders)
        values = (rng.normal(size=(inits, 1)) + by_order + rng.normal(size=design.shape)).ravel()
        pairs = sample_pairs(design, "nothing", design.members, seed)
        a, b = values[pairs.first], values[pairs.second]
        mean, share = pair_interval(abs(a - b), pairs, design), pair_share_interval(a * b > 0, pairs, design)
        covered.append([mean.low < (12 / np.pi) ** 0.5 < mean.high, share.low < 0.5 < share.high])
        assert mean.high - mean.low < 15
    assert (np.mean(covered, 0) >= 0.93).all()
    assert pair_share_interval(np.ones(design.members), pairs, design).low < 0.7
