import numpy as np
import pytest
from scipy import stats

from basinlab.analysis.intervals import Design
from basinlab.analysis.rankings import fragile_starts, rank_orders

LOSS = np.array([[0.1, 0.1, 0.1, 0.1], [1, 1, 5, 9], [1, 2, np.nan, 2], [np.nan] * 4])
MINIMUM = np.array([[0, 0, 0, 0], [0, 0, 2, 3], [0, 1, -1, 1], [-1] * 4])


def test_fragile_starts_come_first():
    table = fragile_starts(LOSS, Design(4, 4), MINIMUM)
    assert table["init"].tolist() == [1, 2, 0, 3]
    np.testing.assert_allclose(table["flip_rate"], [5 / 6, 2 / 3, 0, np.nan])
    np.testing.assert_allclose(table["sd"], [LOSS[1].std(ddof=1), np.sqrt(1 / 3), 0, np.nan])
    assert table[["minima", "commonest", "left_out"]].to_numpy().T.tolist() == [
        [3, 2, 1, 0],
        [0, 1, 0, -1],
        [0, 1, 0, 4],
    ]
    assert table["flip_rate_high"][2] == pytest.approx(
        stats.binomtest(0, 2).proportion_ci(0.95, "wilson").high
    )


def test_without_minima_the_spread_ranks_and_copies_count_once():
    table = fragile_starts(
        LOSS, Design(4, 4, random_orders=False), init_ids=[0, 1, 2, 0], order_ids=[0, 0, 1, 2]
    )
    assert table["init"].tolist() == [1, 2, 0]
    assert table["sd"][0] == pytest.approx(np.std([1, 5, 9]))


def test_orders_are_compared_within_starts():
    loss = np.add.outer([0.0, 100, 200, 900], [2, 0, 1])
    table = rank_orders(loss, Design(4, 3))
    assert table["order"].tolist() == [1, 2, 0]
    for column in "effect", "effect_low", "effect_high":
        np.testing.assert_allclose(table[column], [-1, 0, 1])
    assert (table["mean_high"] - table["mean_low"] > 500).all()
    assert rank_orders(loss, Design(4, 3), higher_is_better=True)["order"].tolist() == [0, 2, 1]


def test_missing_the_hardest_start_does_not_make_an_order_best():
    loss = np.add.outer([0.0, 1, 900], [2, 0, 1])
    loss[2, 0] = np.nan
    last = rank_orders(loss, Design(3, 3)).iloc[-1]
    assert (last["order"], last["left_out"]) == (0, 1)


def test_identical_orders_tie():
    assert rank_orders(np.repeat([0.1, 0.7, 0.3], 3), Design(3, 3))["rank"].tolist() == [1, 1, 1]


def test_an_order_is_not_flattered_by_the_members_that_it_lost():
    table = rank_orders([[0.0, 2.0, 1.0], [np.nan, 2.0, 1.0]], Design(2, 3))
    assert list(table["order"]) == [2, 1, 0] and list(table["rank"]) == [1, 2, 3]
