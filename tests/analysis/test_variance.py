import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from basinlab.analysis.additive import additive_fit
from basinlab.analysis.intervals import Design
from basinlab.analysis.variance import variance_components
from basinlab.errors import InputError


def table(i, j, seed=0):
    rng = np.random.default_rng(seed)
    return 2 * rng.normal(size=(i, 1)) + rng.normal(size=j) + rng.normal(size=(i, j))


def estimates(*args, **kwargs):
    return np.array([part.value for part in variance_components(*args, **kwargs)[:3]])


def test_main_effects_are_mean_covariances_between_levels():
    y = table(7, 5)
    start, order = np.cov(y.T)[~np.eye(5, dtype=bool)].mean(), np.cov(y)[~np.eye(7, dtype=bool)].mean()
    found = variance_components(y.ravel(), Design(7, 5))
    assert (found.init.value, found.order.value) == pytest.approx((start, order))
    assert found.interaction.value == pytest.approx(y.var(1, ddof=1).mean() - order)
    assert found.init_share.value == pytest.approx(start / found.total.value)


@pytest.mark.parametrize("sampled", [(True, True), (True, False), (False, True)])
def test_exactly_unbiased_over_every_sample_of_a_small_population(sampled):
    population = table(3, 3)
    start, order = population.mean(1).var(), population.mean(0).var()
    draws = [[[a, b] for a in range(3) for b in range(3)] if s else [[0, 1, 2]] for s in sampled]
    found = [
        estimates(population[np.ix_(rows, columns)], Design(len(rows), len(columns), *sampled))
        for rows in draws[0]
        for columns in draws[1]
    ]
    assert np.mean(found, axis=0) == pytest.approx([start, order, population.var() - start - order])


def test_exactly_unbiased_with_gaps():
    """The estimates are quadratic forms, so their mean is a sum over the effects, one at a time."""
    gaps = np.where(np.isin(np.arange(20).reshape(5, 4), [0, 1, 6, 19]), np.nan, 0.0)
    units = np.eye(5)[:, :, None], np.eye(4)[:, None, :], np.eye(20).reshape(20, 5, 4)
    means = [sum(estimates(gaps + unit, Design(5, 4)) for unit in kind) for kind in units]
    np.testing.assert_allclose(means, np.eye(3), atol=1e-12)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 7), st.integers(1, 7), st.integers(0, 999))
def test_the_additive_fit_is_least_squares(i, j, seed):
    keep = np.random.default_rng(seed).random((i, j)) < 0.4
    keep[np.arange(max(i, j)) % i, np.arange(max(i, j)) % j] = True
    y, (rows, columns) = table(i, j, seed), np.nonzero(keep)
    x = np.hstack([np.eye(i)[rows], np.eye(j)[columns]])
    weights, _, rank, _ = np.linalg.lstsq(x, y[keep], rcond=1e-10)
    fit = additive_fit(np.where(keep, y, np.nan))
    assert fit.rank == rank
    np.testing.assert_allclose(fit.residuals[keep], y[keep] - x @ weights, atol=1e-10)


def test_nothing_sampled_splits_the_plain_variance_with_no_error():
    y = table(6, 4)
    found = variance_components(y, Design(6, 4, False, False))
    assert found.init == pytest.approx([y.mean(1).var()] * 3)
    assert found.order == pytest.approx([y.mean(0).var()] * 3)
    assert found.total == pytest.approx([y.var()] * 3)


def test_enumerated_orders_are_not_resampled():
    y = np.add.outer([0.0, 1, 3, 4], [0, 2, 7])
    assert variance_components(y, Design(4, 3, random_orders=False)).order == pytest.approx([y[0].var()] * 3)
    sampled = variance_components(y, Design(4, 3)).order
    assert sampled.high > 30 * sampled.value


def test_light_tails_get_the_chi_square_interval():
    starts = np.linspace(0, 1, 20)
    found = variance_components(np.repeat(starts, 3), Design(20, 3)).init
    assert found[1:] == pytest.approx(19 * starts.var(ddof=1) / stats.chi2.ppf([0.975, 0.025], 19))


@pytest.mark.parametrize("shape", [(9, 4), (4, 9)])
@pytest.mark.parametrize("gap", [0.0, np.nan])
def test_identical_columns_give_exactly_no_order_effect(shape, gap):
    y = np.repeat(table(shape[0], 1), shape[1], axis=1)
    y[1, 2] += gap
    found = variance_components(y, Design(*shape))
    assert found.order == found.interaction == found.order_share == (0, 0, 0)
    assert found.init_share == (1, 1, 1)
    assert variance_components(y.T, Design(*shape[::-1])).init == (0, 0, 0)


def test_copies_count_once_in_a_fixed_set_but_stay_in_a_sample():
    y, ids = table(6, 3), [0, 1, 1, 1, 2]
    once = variance_components(y, Design(6, 3, random_orders=False))
    assert variance_components(y[:, ids], Design(6, 5, random_orders=False), order_ids=ids) == once
    assert variance_components(y[:, ids], Design(6, 5), order_ids=ids).members == 30
    assert variance_components(y[:, [0] * 5], Design(6, 5), order_ids=["batch"] * 5).members == 6


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.integers(1, 6), st.integers(1, 6), st.booleans(), st.booleans(), st.integers(0, 999))
def test_any_table_gives_ordered_bounds_in_any_units(i, j, random_inits, random_orders, seed):
    y = np.where(np.random.default_rng(seed).random((i, j)) < 0.15, np.nan, table(i, j, seed))
    design = Design(i, j, random_inits, random_orders)
    found = np.array(variance_components(y, design)[:7])
    assert not (found[:, 1] > found[:, 0]).any() and not (found[:, 2] < found[:, 0]).any()
    assert (np.isnan(found).any(1) == np.isnan(found).all(1)).all()
    tiny = np.array(variance_components(1e-100 * (y + 5), design)[:4])
    np.testing.assert_allclose(tiny * 1e200, found[:4], rtol=1e-6, atol=1e-9)


def test_a_negative_estimate_gives_a_share_of_zero_and_no_false_confidence():
    """The rows agree far better than their noise allows, as they do by luck in one sample of forty."""
    y = np.random.default_rng(0).normal(size=(8, 3))
    found = variance_components(y - 0.7 * y.mean(1, keepdims=True), Design(8, 3))
    shares = np.array(found[4:7])
    assert found.init.value < 0 == found.init_share.value and found.init_share.high > 0.4
    assert shares.min() >= 0 and shares.max() <= 1 and shares[:, 0].sum() == pytest.approx(1)


def test_what_cannot_be_estimated():
    assert np.isnan(variance_components([1, 2, 3], Design(3, 1))[:7]).all()
    assert np.isnan(variance_components([np.nan, np.inf] * 2, Design(2, 2))[:7]).all()
    constant = variance_components([0.1] * 9, Design(3, 3))
    assert constant.total == (0, 0, 0) and np.isnan(constant.order_share).all()
    with pytest.raises(InputError, match=r"population\.orders"):
        variance_components([1, 2], Design(2))
    with pytest.raises(InputError, match="order_ids"):
        variance_components([1, 2, 3, 4], Design(2, 2), order_ids=[0])


def test_bounds_allow_for_rare_fragile_starts():
    """One start in twenty lies on a boundary. A third of the samples hold none."""
    rng, held = np.random.default_rng(0), 0
    for _ in range(100):
        ends = np.where(
            rng.random((20, 1)) < 0.05, rng.integers(2, size=(20, 20)), rng.integers(2, size=(20, 1))
        )
        found = variance_components(ends + 1e-3 * rng.normal(size=(20, 20)), Design(20, 20))
        held += found.interaction_share.low <= 0.05 <= found.interaction_share.high
    assert held >= 93
