"""Results by example, against NumPy and against planted effects."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import Net

from basinlab import InputError, figures
from basinlab.analysis.examples import UNSEEN, recency
from basinlab.analysis.intervals import Design
from basinlab.analysis.variance import many_variance_components, variance_components

ON = "examples.enabled=true effects.enabled=false"


@settings(max_examples=25)
@given(st.integers(1, 5), st.integers(1, 5), st.booleans(), st.booleans(), st.integers(0, 99))
def test_many_splits_at_once_equal_one_at_a_time(inits, orders, random_inits, random_orders, seed):
    rng, design = np.random.default_rng(seed), Design(inits, orders, random_inits, random_orders)
    ids = rng.integers(4, size=inits), rng.integers(4, size=orders)
    values = rng.normal(size=(4, 4, 2))[np.ix_(*ids)].reshape(-1, 2)
    expected = [[part.value for part in variance_components(column, design, *ids)[:3]] for column in values.T]
    np.testing.assert_allclose(many_variance_components(values, design, *ids).T, expected, atol=1e-12)


def test_an_initialization_with_a_diverged_member_is_left_out_of_the_split():
    values = np.random.default_rng(0).normal(size=(12, 2))
    expected = many_variance_components(values[3:], Design(3, 3))
    values[1] = np.nan
    np.testing.assert_allclose(many_variance_components(values, Design(4, 3)), expected)


def test_recency_finds_a_planted_effect_under_far_larger_differences_between_examples():
    rng, effect = np.random.default_rng(0), np.array([0.1, 0.1, 0.1, -0.3])
    covered = []
    for _ in range(50):
        bins = rng.permuted(np.tile(np.arange(80) // 20, (12, 1)), axis=1)
        losses = (
            rng.exponential(10, 80) + rng.normal(size=(12, 1)) + effect[bins] + rng.normal(0, 0.2, (12, 80))
        )
        table, against_the_rest = recency(losses, bins, 4, Design(12)), effect * 4 / 3
        covered += list(
            table["excess_loss_low"].le(against_the_rest) & table["excess_loss_high"].ge(against_the_rest)
        )
        assert table["excess_loss_high"].iloc[-1] < -0.25
    assert np.mean(covered) > 0.9


def test_recency_is_blank_where_every_member_has_the_same_sequence():
    table = recency(np.array([[1.0, 2, 9], [3, 4, 9]]), np.array([[0, 1, UNSEEN]] * 2), 2, Design(2))
    assert table["loss"].tolist() == [2, 3] and table["excess_loss"].isna().all()


def test_each_examples_accuracy_and_variances(run):
    sweep = run(
        f"{ON} data=iris data.test_fraction=0.2 population.inits=5 population.orders=4 train.epochs=2 "
        "train.precision=float64 order.fork_epoch=0.5"
    )
    table, net, data = sweep.table("examples"), Net(sweep), sweep.data(0)
    assert table.groupby("split").size().to_dict() == {"test": 30, "train": 120}
    for name, split in data.splits.items():
        rows = table[table["split"] == name]
        right = np.array([net.outputs(w, split.inputs).argmax(1) == split.labels for w in sweep.weights(0)])
        np.testing.assert_allclose(rows["accuracy"], right.mean(0))
        assert rows["label"].tolist() == [data.classes[label] for label in split.labels]
    assert rows["loss"].mean() == pytest.approx(sweep.cells["test_loss_mean"].item())

    varying = np.flatnonzero(right.any(0) & ~right.all(0))
    assert sweep.cells["examples_varying"].item() == len(varying) > 0
    assert sweep.cells["examples_always_right"].item() == right.all(0).sum()
    for example in varying:
        parts = variance_components(right[:, example], sweep.design(0))
        for source in ("init", "order", "interaction", "total"):
            assert rows[f"{source}_variance"].iloc[example] == pytest.approx(
                getattr(parts, source).value, abs=1e-12
            )

    assert figures.example_difficulty.table(sweep)["accuracy"].tolist() == sorted(right.mean(0))
    ax = figures.example_variance.sheet(sweep, groups=3).figure.axes[0]
    assert "initialization and shared order" in ax.get_legend_handles_labels()[1]
    with pytest.raises(InputError, match="split=validation: cell 0 has train, test"):
        figures.example_difficulty.table(sweep, split="validation")


@pytest.mark.parametrize("order", [pytest.param("reshuffle", marks=pytest.mark.slow), "replacement"])
def test_final_loss_by_place_follows_each_members_own_last_epoch(run, order):
    sweep = run(
        f"{ON} data=linear data.size=11 data.noise=1 model=adaline order={order} order.batch_size=3 "
        "optimizer.lr=0.1 train.epochs=8 train.stop_loss=0.55 population.inits=6 train.precision=float64"
    )
    assert sweep.members["epochs"].nunique() > 1
    net, data, rows = Net(sweep), sweep.data(0), []
    for member, weights in enumerate(sweep.weights(0)):
        batches = sweep.replay(0, member).examples[-4:]
        last = {example: place for place, batch in enumerate(batches) for example in batch}
        rows += [
            (member, place, net.data_loss(weights, data.inputs[[example]], data.targets[[example]]))
            for example, place in last.items()
        ]
    by_member = pd.DataFrame(rows, columns=["member", "place", "loss"]).groupby(["place", "member"]).mean()
    table = figures.recency.table(sweep, metric="loss")
    np.testing.assert_allclose(table["loss"], by_member.groupby("place").mean()["loss"])
    assert table["updates_since"].tolist() == [3, 2, 1, 0]
    assert sweep.cells["recency_effect"].item() == pytest.approx(table["excess_loss"].iloc[-1])


@pytest.mark.slow
def test_diverged_members_are_left_out_and_an_adaptive_order_has_no_recency(run):
    sweep = run(f"{ON} order=grab model.output=linear optimizer.lr=0.72 train.epochs=40 population.inits=16")
    cell, table = sweep.cells.iloc[0], sweep.table("examples")
    assert 0 < cell["diverged"] < 16 and (table["members"] == 16 - cell["diverged"]).all()
    assert table["accuracy"].mean() == pytest.approx(cell["accuracy_mean"])
    assert "recency" not in sweep.table_names and "init_variance" not in table


@pytest.mark.slow
def test_orders_that_agree_by_chance_show_nothing_about_the_order(run):
    sweep = run(
        "examples.enabled=true effects.pairs=0 population.inits=3 population.orders=2 "
        "order.batch_size=3 train.epochs=1 seed=range(8)"
    )
    known = sweep.table("examples").groupby("cell")["order_variance"].count() > 0
    assert known.tolist() == (sweep.cells["distinct_orders"] == 2).tolist() and 0 < known.sum() < 8


def test_too_many_members_and_examples_are_refused(run):
    with pytest.raises(InputError, match=r"1,000,000 members on 150 examples.*lower examples\.sample"):
        run(f"{ON} data=iris population.inits=1000000 examples.sample=1000000")
