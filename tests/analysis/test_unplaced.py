"""Known labels are hidden, and the result from all the labels must stay within the interval."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from basinlab.analysis import maps
from basinlab.analysis.basin_measures import basin_entropy
from basinlab.analysis.box_bounds import entropy_ranges
from basinlab.analysis.census import best_membership, summarise
from basinlab.analysis.census.shares import share_columns
from basinlab.analysis.flips import init_flip_rate, order_flip_rate
from basinlab.analysis.intervals import Design
from basinlab.analysis.paired import paired_membership_difference, transitions
from basinlab.analysis.perturbation import change_exponent, change_share
from basinlab.analysis.rankings import fragile_starts
from basinlab.analysis.unplaced import DIVERGED, UNSETTLED, cautious_score

WAYS = st.sampled_from(["random", "one minimum", "the best", "rare ones", "whole rows"])
SEEDS = st.integers(0, 10**6)
DESIGNS = st.builds(Design, st.just(8), st.sampled_from([None, 1, 3, 6]), st.booleans(), st.booleans())
CROSSED = st.builds(Design, st.just(6), st.integers(2, 6), st.booleans(), st.booleans())


def drawn(rng, shape):
    return rng.choice([DIVERGED, 0, 1, 2, 3, 4], shape, p=rng.dirichlet([0.5, 2, 3, 1, 0.5, 0.5]))


def hidden(rng, labels, way):
    """Some labels replaced by UNSETTLED, at random or so as to mislead."""
    hide = {
        "random": rng.random(labels.shape) < rng.random() / 2,
        "one minimum": (labels == 1) & (rng.random(labels.shape) < 0.8),
        "the best": labels == 0,
        "rare ones": labels > 1,
        "whole rows": np.indices(labels.shape)[0] % 3 == 0,
    }[way]
    return np.where(hide & (labels >= 0), UNSETTLED, labels)


def holds(interval, *values):
    """A blank interval claims nothing."""
    value, low, high = interval
    return np.isnan(value) or all(low - 1e-9 <= each <= high + 1e-9 for each in (value, *values))


def members_of(labels, truth):
    """A minimum's loss is its number. An unsettled member is a little above the loss that it would reach."""
    labels, truth = labels.ravel(), truth.ravel()
    verdict = np.select([labels == UNSETTLED, labels == DIVERGED], ["unsettled", "diverged"], "minimum")
    loss = np.where(labels == DIVERGED, np.nan, truth + 0.1 * (labels == UNSETTLED))
    columns = {"verdict": verdict, "minimum": np.maximum(labels, -1), "loss": loss}
    return pd.DataFrame(columns | {"moved": 0.0, "lowered": 0.0})


def triple(row, name):
    return [row[name + end] for end in ("", "_low", "_high")]


def test_a_share_counts_no_unsettled_member_below_and_all_of_them_above():
    labels = np.repeat([0, 1, UNSETTLED, DIVERGED], [50, 7, 36, 7])
    row = pd.DataFrame(share_columns(labels, Design(100))).iloc[1]
    low, high = (stats.binomtest(k, 100).proportion_ci(method="wilson") for k in (7, 43))
    assert triple(row, "share") == pytest.approx([0.07, low.low, high.high])


@settings(max_examples=60)
@given(DESIGNS, WAYS, SEEDS)
def test_shares_hold_the_full_result(design, way, seed):
    rng = np.random.default_rng(seed)
    truth = drawn(rng, design.shape)
    labels = hidden(rng, truth, way)
    whole, part = (share_columns(each.ravel(), design) for each in (truth, labels))
    full, found = (summarise(members_of(each, truth), design, 1.0) for each in (truth, labels))
    pairs = [(triple(found, "best_share"), triple(full, "best_share"))]
    pairs += zip(*(np.transpose(triple(each, "share")) for each in (part, whole)), strict=False)
    for interval, known in pairs:
        # In a crossed design the width of an interval depends on which members count, not on how many.
        assert holds(interval, *known[: 3 if design.shape[1] == 1 else 1])
    assert holds(triple(found, "unseen_share"), full["unseen_share"])
    assert np.isnan(found["best_share"]) == ((labels < 0).all() and UNSETTLED in labels)


def test_nothing_is_zero_where_nobody_is_placed():
    labels = np.repeat([UNSETTLED, DIVERGED], [97, 3])
    summary = pd.Series(summarise(members_of(labels, np.zeros(100)), Design(100), 1.0))
    assert summary.filter(regex="found|best|unseen").isna().all() and summary["verdict_unsettled"] == 97
    assert np.isnan(order_flip_rate(labels, Design(10, 10))).all()
    grid = labels.reshape(10, 10, 1)
    assert pd.Series(maps.summarise_maps(maps.measure_maps(grid, 5, [2, 3, 4]), False)).isna().all()
    assert np.isnan(maps.mean_certainty(labels.reshape(25, 4))).all()


def pair_rates(labels):
    pairs = [(a, b) for row in labels for a, b in combinations(row, 2) if DIVERGED not in (a, b)]
    sure = np.array([a != b and min(a, b) >= 0 for a, b in pairs])
    return sure.mean(), (sure | [UNSETTLED in pair for pair in pairs]).mean()


@settings(max_examples=50)
@given(CROSSED, WAYS, SEEDS)
def test_flip_rates_hold_the_full_result(design, way, seed):
    rng = np.random.default_rng(seed)
    truth = drawn(rng, design.shape)
    labels = hidden(rng, truth, way)
    for rate, rows in (order_flip_rate, labels), (init_flip_rate, labels.T):
        found = rate(labels, design)
        assert holds(found, rate(truth, design).value)
        if not (any(design.sampled) or np.isnan(found.value)):
            assert found[1:] == pytest.approx(pair_rates(rows))
    whole, part = (fragile_starts(truth, design, each).sort_values("init") for each in (truth, labels))
    for interval, known in zip(*(np.transpose(triple(t, "flip_rate")) for t in (part, whole)), strict=True):
        assert holds(interval, *known)


def test_crossed_intervals_cover_the_population_when_the_flips_are_hidden():
    """A member is in minimum 1 with a chance that depends on its initialization, and most such are hidden."""
    rng, design, covered = np.random.default_rng(0), Design(20, 10), []
    for _ in range(200):
        truth = (rng.random(design.shape) < rng.beta(1, 2, (20, 1))).astype(int)
        labels = hidden(rng, truth, "one minimum")
        share = np.transpose(triple(share_columns(labels.ravel(), design), "share"))[-1]
        covered.append([holds(share, 1 / 3), holds(order_flip_rate(labels, design), 1 / 3)])
    assert np.mean(covered, axis=0).min() >= 0.95


@settings(max_examples=25)
@given(DESIGNS, DESIGNS, WAYS, SEEDS)
def test_comparisons_hold_the_full_result(first, second, way, seed):
    rng = np.random.default_rng(seed)
    x, y = drawn(rng, first.shape), drawn(rng, second.shape)
    a, b = hidden(rng, x, way), hidden(rng, y, "random")
    whole = transitions(x, y, first, second).set_index(["a", "b"])["share"]
    for row in transitions(a, b, first, second).to_dict("records"):
        if UNSETTLED not in (row["a"], row["b"]):
            assert holds(triple(row, "share"), whole[row["a"], row["b"]])
    best = (best_membership(members_of(*each), 1.0, 0.0, np.nan) for each in ((a, x), (b, y)))
    found = paired_membership_difference(*best, first, second)
    assert holds(found.difference, np.mean(y == 0) - np.mean(x == 0))


@settings(max_examples=25)
@given(st.integers(1, 3), st.booleans(), WAYS, SEEDS)
def test_map_measures_hold_the_full_result(orders, sampled, way, seed):
    rng, design = np.random.default_rng(seed), Design(24**2, orders, False, sampled)
    truth = drawn(rng, (4, 4, orders)).repeat(7, 0).repeat(7, 1)[:24, :24]
    labels = hidden(rng, truth, way)
    full, found = (
        maps.summarise_maps(maps.measure_maps(each, 4, [2, 3, 4, 6]), design.sampled[1])
        for each in (truth, labels)
    )
    for name in maps.MEASURES:
        assert holds(triple(found, name), full[name])
    for row in maps.area_table(labels, design).query("label != @UNSETTLED").to_dict("records"):
        assert holds(triple(row, "area"), np.mean(truth == row["label"]))
    assert holds(maps.mean_certainty(labels), maps.consensus(truth)[1].mean())
    commonest = maps.consensus(labels)[0]
    agreeing = (truth == commonest[..., None]).mean(-1)
    np.testing.assert_array_equal(*(a[commonest != UNSETTLED] for a in (agreeing, maps.consensus(truth)[1])))


@pytest.mark.parametrize("seed", range(4))
def test_the_entropies_range_is_that_of_all_completions(seed):
    rng = np.random.default_rng(seed)
    labels, places = (rng.random(12) < 0.25).astype(int), rng.permutation(12)[:3]
    completions = []
    for filling in product(range(5), repeat=3):
        labels[places] = filling
        completions.append(basin_entropy(labels, 3)[:2])
    labels[places] = UNSETTLED
    found = np.array(entropy_ranges(labels, 3))
    np.testing.assert_allclose(found[:, 1], np.min(completions, 0), atol=1e-12)
    np.testing.assert_allclose(found[:, 2], np.max(completions, 0), atol=1e-12)


def test_unsettled_pixels_are_not_a_basin():
    labels = np.where(np.random.default_rng(0).random((24, 24, 1)) < 0.05, UNSETTLED, 0)
    found = maps.summarise_maps(maps.measure_maps(labels, 4, [2, 3, 4]), False)
    assert found["basin_entropy"] == 0 == pytest.approx(found["basin_entropy_low"])
    assert found["basin_entropy_high"] > 0.1 and np.isnan(triple(found, "uncertainty_exponent")).all()


def test_perturbation_rates_hold_the_full_result():
    rng, sizes, design = np.random.default_rng(0), np.geomspace(0.03, 1, 4), Design(4000)
    changed = rng.random(4000) < 0.25 * sizes[:, None]
    everything = np.ones_like(changed)
    # Most of the changes under the smallest perturbation are hidden, which steepens the slope.
    known = ~(changed & (rng.random(changed.shape) < [[0.6], [0], [0], [0]]))
    found = change_exponent(changed, known, sizes, design)
    assert found.value > 1.1 and holds(found, *change_exponent(changed, everything, sizes, design))
    assert holds(change_share(changed[0], known[0], design), *change_share(changed[0], everything[0], design))
    assert np.isnan(change_share(changed[0], ~everything[0], design)).all()


def test_a_search_gains_nothing_from_unsettled_members():
    summary = {"best_share": 0.4, "best_share_low": 0.3, "best_share_high": 0.9, "minima_found": 2}
    summary |= {"order_flip_rate": 0.0, "order_flip_rate_high": 0.7, "loss_mean": 0.1, "loss_high": 0.2}
    some, none = summary | {"verdict_unsettled": 40}, summary | {"verdict_unsettled": 0}
    assert [cautious_score(each, "order_flip_rate", False) for each in (some, none)] == [0.7, 0]
    assert [cautious_score(some, "best_share", up) for up in (True, False)] == [0.4, 0.9]
    assert cautious_score(some | {"best_share_low": 0}, "best_share", True) == 0
    assert np.isnan(cautious_score(some, "minima_found", False))
    assert cautious_score(some, "loss_mean", False) == 0.1
