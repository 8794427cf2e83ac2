"""Forked orders, on the indices that `replay` returns, and against training in NumPy."""

from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import Net, adam
from scipy import stats

from basinlab import InputError
from basinlab.analysis.levels import epoch_examples, order_ids
from basinlab.config.compose import Composer
from basinlab.runner.planning.plan import plan

# 11 examples in batches of 3 make 4 updates an epoch, the last with 2 examples.
SMALL = "data=linear data.size=11 data.noise=1 model.hidden=[3] order.batch_size=3 train.epochs=4"
CROSSED = "population.inits=2 population.orders=3 effects.enabled=false"


_composer = cache(Composer)


@cache
def job_of(overrides):
    return plan(_composer().cells(["census.enabled=false", *overrides.split()]))[0].job


def sequences(job):
    """Of shape (initializations, orders, epochs, examples)."""
    epochs = [epoch_examples(job, np.arange(job.members), epoch) for epoch in range(job.epochs)]
    return np.stack(epochs, 1).reshape(job.population.inits, -1, job.epochs, job.examples)


@pytest.mark.parametrize("order", ["reshuffle", "replacement"])
@settings(max_examples=12)
@given(st.lists(st.integers(0, 16), min_size=2, max_size=2, unique=True).map(sorted))
def test_copies_share_the_examples_outside_the_window_and_follow_their_own_order_inside(order, updates):
    fork, rejoin = updates
    common = f"{SMALL} {CROSSED} order={order}"
    forked = sequences(job_of(f"{common} order.fork_epoch={fork / 4} order.rejoin_epoch={rejoin / 4}"))
    own, shared = sequences(job_of(common)), sequences(job_of(f"{common} order.fork_epoch=4"))
    update = 4 * np.arange(4)[:, None] + np.arange(11) // 3
    inside = (fork <= update) & (update < rejoin)

    expected = shared.copy()
    for init, copy, epoch in np.ndindex(2, 3, 4):
        mine, places = own[init, copy, epoch], inside[epoch]
        there = shared[init, copy, epoch, places]
        expected[init, copy, epoch, places] = mine[np.isin(mine, there) if order == "reshuffle" else places]
    np.testing.assert_array_equal(forked, expected)
    assert (shared == shared[:, :1]).all() and (shared[0] != shared[1]).any()
    assert order == "replacement" or (np.sort(forked) == np.arange(11)).all()


def test_an_epoch_that_the_window_cuts_is_still_a_uniform_shuffle():
    job = job_of("population.inits=60 population.orders=60 train.epochs=1 order.fork_epoch=0.25")
    seen = sequences(job)[:, :, 0]
    for first in seen[0, 0, 0], seen[:, 0, 0].max():
        rest = pd.Series(map(tuple, seen[np.argmax(seen[:, 0, 0] == first), :, 1:])).value_counts()
        assert set(rest.index) == set(permutations(set(range(4)) - {first}))
        assert stats.chisquare(rest).pvalue > 0.01
    assert stats.chisquare(np.bincount(seen[:, 0, 0])).pvalue > 0.01


@pytest.mark.parametrize(
    ("inits", "order"), [pytest.param(2, "replacement", marks=pytest.mark.slow), (30, "reshuffle")]
)
def test_the_optimizers_state_is_carried_through_the_fork_and_the_rejoin(run, inits, order):
    sweep = run(
        f"{SMALL} {CROSSED} population.inits={inits} order={order} optimizer=adam optimizer.lr=0.1 "
        "train.precision=float64 order.fork_epoch=1.3 order.rejoin_epoch=2.7 train.record_every=0.25"
    )
    net, paths = Net(sweep), [sweep.replay(0, member) for member in (4, 5)]
    for member, path in zip((4, 5), paths, strict=True):
        expected = net.descend(sweep.weights(0, "start")[member], path.examples, adam(0.1))
        np.testing.assert_allclose(sweep.weights(0)[member], expected[-1], rtol=1e-9)
        recorded = sweep.curves.query(f"member == {member}")["loss"]
        np.testing.assert_allclose(recorded, [net.loss(weights) for weights in expected], rtol=1e-9)
    differ = np.flatnonzero([(a != b).any() for a, b in zip(*(p.examples for p in paths), strict=True)])
    assert (differ.min(), differ.max()) == (5, 10)  # 5.2 updates round to 5, and 10.8 to 11


def test_a_fork_at_the_initialization_is_the_crossed_design(run):
    sweep = run(f"{SMALL} {CROSSED} order.fork_epoch=null,0")
    assert sweep.weights(0).tobytes() == sweep.weights(1).tobytes()


@pytest.mark.slow
def test_dropout_and_augmentation_differ_inside_the_window_alone(run):
    # Every example is the same, so only the noise can tell the copies apart.
    data = np.tile(np.linspace(-1, 1, 8), (4, 1)), np.array([1, 1, 1, 1 + 1e-9])
    common = (
        f"{CROSSED} data.task=regression data.standardize=false data.shape=[8,1] model.hidden=[16] "
        "train.epochs=3 order.fork_epoch=1.5 order.rejoin_epoch=2.25 optimizer.lr=0.01 order.batch_size=1"
    )

    def changes(noise):
        """Which weights each update of two copies changed."""
        sweep = run(f"{common} {noise}", data=data)
        return [np.diff(sweep.replay(0, member).weights, axis=0) for member in (3, 4)]

    first, second = changes("model.dropout=0.5")  # a dropped unit's weights stay as they were
    assert np.flatnonzero(((first == 0) != (second == 0)).any(1)).tolist() == [6, 7, 8]
    # A hidden unit's update is proportional to (1, inputs), which shows how the example was changed.
    first, second = (each[:, 1:9] / each[:, :1] for each in changes("data.augment=[shift,flip]"))
    differ = np.flatnonzero(np.abs(first - second).max(1) > 0.1)
    assert len(differ) and set(differ) <= {6, 7, 8}


@pytest.mark.slow
def test_an_optimizers_own_noise_is_shared_by_the_copies(run):
    weights = run(
        f"{CROSSED} optimizer.name=noisy_sgd train.epochs=2 order.fork_epoch=0.75 order.rejoin_epoch=1"
    ).weights(0)
    assert (weights[:3] == weights[0]).all()


@pytest.mark.parametrize(
    ("window", "distinct"),
    [
        ("order.fork_epoch=2 order.rejoin_epoch=2.25", 1),  # one batch of a permutation is the same batch
        ("order.fork_epoch=1.75 order.rejoin_epoch=2.25", 1),
        ("order.fork_epoch=2 order.rejoin_epoch=2.25 order=replacement", 3),
        ("order.fork_epoch=2 order.rejoin_epoch=2.25 model.dropout=0.1", 3),
        ("order.fork_epoch=2 order.rejoin_epoch=2.5", 3),
        ("order.fork_epoch=4 model.dropout=0.1", 1),
    ],
)
def test_orders_that_make_the_same_updates_count_as_copies(window, distinct):
    assert len(set(order_ids(job_of(f"{SMALL} {CROSSED} {window}")))) == distinct


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        *(
            (
                f"order={name} order.fork_epoch=1",
                f"order.fork_epoch is not defined for order={name}. It is for",
            )
            for name in ("batch", "cyclic", "shuffle_once", "flip_flop", "grab", "all", "sorted")
        ),
        (
            "order._target_=numpy.arange order.rejoin_epoch=1",
            "rejoin_epoch is not defined for order._target_",
        ),
        (
            "order.fork_epoch=10.5",
            "order.fork_epoch=10.5 lies outside the training, which has train.epochs=10",
        ),
        ("order.fork_epoch=1 order.rejoin_epoch=11", "order.rejoin_epoch=11 lies outside the training"),
        ("order.fork_epoch=-1", "order.fork_epoch=-1: should be greater than or equal to 0"),
        ("order.fork_epoch=true", "order.fork_epoch=True: should be a number"),
        ("order.fork_epoch=3 order.rejoin_epoch=3", "must be later than the fork, at order.fork_epoch=3"),
        ("order.rejoin_epoch=0", "must be later than the fork, at order.fork_epoch=0"),
        ("order.fork_epoch=3 order.rejoin_epoch=3.1", "holds no update .* one update is 0.25 of an epoch"),
        ("order.fork_epoch=9.9", "from epoch 9.9 to 10 holds no update"),
        ("order.fork_epoch=1 population.orders=null", "needs population.orders of 2 or more"),
    ],
)
def test_a_fork_that_has_no_meaning_is_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        job_of(f"train.epochs=10 population.orders=2 {overrides}")
