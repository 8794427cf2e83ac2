"""Shuffles are uniform, and independent between orders and between epochs."""

import math

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from basinlab.engine import streams
from basinlab.engine.shuffles import permutations

shuffle = jax.jit(permutations, static_argnums=2)
UNLIKELY = 1e-4


def draw(count, orders, epoch=0, seed=0):
    words = streams.key_data(seed, streams.ORDERS, np.arange(orders))
    return np.asarray(shuffle(words.T, np.uint32(epoch), count)).T.astype(int)


def ranks(rows):
    found, numbers = np.unique(rows @ rows.shape[1] ** np.arange(rows.shape[1]), return_inverse=True)
    assert len(found) == math.factorial(rows.shape[1])
    return numbers


@pytest.mark.parametrize("count", [2, 4, 7])
def test_all_permutations_are_equally_likely(count):
    assert stats.chisquare(np.bincount(ranks(draw(count, 200_000)))).pvalue > UNLIKELY


def test_one_order_is_uniform_over_its_epochs():
    words = streams.key_data(0, streams.ORDERS, np.arange(1)).T
    rows = jax.lax.map(lambda epoch: permutations(words, epoch, 4)[:, 0], np.arange(50_000, dtype=np.uint32))
    numbers = ranks(np.asarray(rows).astype(int))
    assert stats.chisquare(np.bincount(numbers[::2] * 24 + numbers[1::2], minlength=576)).pvalue > UNLIKELY


def test_neighbouring_orders_epochs_and_seeds_are_independent():
    first = ranks(draw(4, 200_000))
    others = [np.roll(first, 1), ranks(draw(4, 200_000, epoch=1)), ranks(draw(4, 200_000, seed=1))]
    others.append(np.roll(others[1], 1))
    for other in others:
        assert stats.chisquare(np.bincount(first * 24 + other, minlength=576)).pvalue > UNLIKELY


@pytest.mark.parametrize("count", [150, 300])
def test_long_shuffles_have_uniform_places_successors_and_parity(count):
    rows = draw(count, 10_000)
    places = np.bincount((rows * count + np.arange(count)).ravel())
    successors = np.bincount((rows[:, :-1] * count + rows[:, 1:]).ravel(), minlength=count**2)
    assert stats.chisquare(places, ddof=2 * count - 2).pvalue > UNLIKELY
    assert (
        stats.chisquare(successors[~np.eye(count, dtype=bool).ravel()], ddof=2 * count - 2).pvalue > UNLIKELY
    )
    odd = sum(np.linalg.slogdet(np.eye(count)[row])[0] < 0 for row in rows[:200])
    assert stats.binomtest(int(odd), 200).pvalue > UNLIKELY


@settings(max_examples=8)
@given(st.integers(1, 260), st.integers(0, 2**31), st.integers(0, 2**70))
def test_an_order_is_the_same_permutation_in_a_block_of_any_width(count, epoch, seed):
    wide = draw(count, 32, epoch, seed)
    np.testing.assert_array_equal(np.sort(wide), np.tile(np.arange(count), (32, 1)))
    np.testing.assert_array_equal(wide[:3], draw(count, 3, epoch, seed))


def test_each_order_has_its_defining_property(run):
    orders = "reshuffle,shuffle_once,cyclic,replacement,batch"
    sweep = run(f"model=adaline data=spirals data.size=10 order={orders} order.batch_size=4 train.epochs=200")
    paths = [sweep.replay(cell, 1).examples for cell in range(5)]
    assert [len(batch) for batch in paths[0][:4]] == [4, 4, 2, 4] and len(paths[4]) == 200
    fresh, once, cyclic, drawn, batch = (np.concatenate(path).reshape(200, 10) for path in paths)
    rows = np.tile(np.arange(10), (200, 1))
    assert (np.sort(fresh) == rows).all() and len(np.unique(fresh, axis=0)) == 200
    assert (np.sort(once) == rows).all() and (once == once[0]).all() and (once != rows).any()
    assert (cyclic == rows).all() and (batch == rows).all()
    assert stats.chisquare(np.bincount(drawn.ravel())).pvalue > UNLIKELY
    assert np.mean([len(set(epoch)) for epoch in drawn]) == pytest.approx(10 * (1 - 0.9**10), abs=0.25)
