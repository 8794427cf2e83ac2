import numpy as np
import pandas as pd
import pytest

from basinlab.analysis.census import (
    best_columns,
    census_seconds,
    is_quick,
    sample_members,
    summarise,
    unseen_share,
)
from basinlab.analysis.census.shares import share_columns
from basinlab.analysis.intervals import Design, share_interval


@pytest.mark.parametrize("orders", [None, 5])
def test_the_unseen_share_is_the_true_missing_mass_on_average(orders):
    """With orders, a start decides its minimum, so that no minimum is seen just once."""
    rng, chances = np.random.default_rng(0), 1 / np.arange(1, 201)
    chances /= chances.sum()
    draws = rng.choice(200, (300, 100), p=chances)
    estimates = [unseen_share(np.repeat(draw, orders or 1), Design(100, orders)) for draw in draws]
    missing = [1 - chances[np.unique(draw)].sum() for draw in draws]
    assert np.mean(estimates) == pytest.approx(np.mean(missing), abs=0.01)


def test_orders_stand_in_for_a_single_start_and_a_grid_has_no_estimate():
    minimum = np.array([0, 0, 1, -1])
    assert unseen_share(minimum, Design(1, 4)) == 0.25
    assert np.isnan(unseen_share(minimum, Design(4, 1, random_inits=False, random_orders=False)))


def test_equal_counts_get_their_own_intervals_in_a_crossed_design():
    design, table = Design(20, 10), np.full((20, 10), 2)
    table[0], table[np.arange(1, 11), np.arange(10)] = 0, 1
    shares = pd.DataFrame(share_columns(table.ravel(), design))
    for number in range(3):
        assert tuple(shares.iloc[number, 2:]) == share_interval(table == number, design)
    assert shares.share_high[0] > shares.share_high[1]


def test_the_best_share_counts_ties_and_never_saddles():
    verdict = ["saddle", "minimum", "minimum", "flat", "unsettled"]
    loss = [0.05, 0.1, 0.1 + 1e-16, 0.2, 0.01]
    members = pd.DataFrame(
        {"verdict": verdict, "minimum": [0, 1, 2, 3, -1], "loss": loss, "moved": 1, "lowered": 0}
    )
    summary = summarise(members, Design(5), 1.0)
    assert [summary[key] for key in ("minima_found", "best_loss", "best_share")] == [3, 0.1, 0.4]
    assert best_columns(members, Design(5), 1.0, 0.07)["best_share"] == 0


@pytest.mark.parametrize(
    "design", [Design(500), Design(50, 24), Design(1, 300), Design(400, 1, False, False)]
)
def test_a_sample_keeps_the_design(design):
    members, sample = sample_members(design, 100)
    assert len(set(members)) == sample.members == 100
    start, order = np.divmod(sample.table(members), design.shape[1])
    assert (start == start[:, :1]).all()
    assert (order == order[:1]).all()
    assert any(sample.sampled)
    assert sample_members(design, 10_000)[1] == design


def test_auto_takes_small_censuses_and_leaves_long_ones():
    assert is_quick(9, 4, 10_000, False)
    assert is_quick(67, 150, 256, True)
    assert not is_quick(9, 4, 512**2, False)
    assert not is_quick(31, 200, 100, False, regression=True)  # a member took 0.039 s
    assert census_seconds(2410, 1797, 64, True) > 600


def test_the_estimate_grows_where_a_network_cannot_fit_its_targets():
    """A member of 62 weights took 0.81 s on vowels without weight decay, and 0.028 s with it."""
    for penalised, measured in ((False, 0.81), (True, 0.028)):
        seconds = census_seconds(62, 1520, 1000, penalised, outputs=10) / 1000
        assert measured / 2 < seconds < 2 * measured


def test_the_estimate_for_a_large_map_is_not_below_its_recorded_cost():
    """A 128 × 128 XOR map's census took 0.6 s of CPU with weight decay and 1.5 s without, once compiled."""
    assert 16 * 0.6 <= census_seconds(9, 4, 512**2, True) < 3 * 16 * 0.6
    assert 16 * 1.5 <= census_seconds(9, 4, 512**2, False) < 3 * 16 * 1.5
