"""The barrier between forked copies, the epoch from which it vanishes, and the statistics under a fork."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from basinlab import InputError, figures
from basinlab.analysis.forks import stable_from
from basinlab.cli import main
from basinlab.config.compose import Composer
from basinlab.runner.planning.plan import plan

SPIRALS = (
    "data=spirals data.size=400 data.test_fraction=0.5 model.hidden=[16,16] model.activation=relu init=he "
    "loss=cross_entropy optimizer=adam optimizer.lr=0.1 order.batch_size=10 train.epochs=30 "
    "population.inits=12 effects.pairs=0 effects.same_init_pairs=36"
)


@given(st.dictionaries(st.integers(0, 20), st.sampled_from([0.0, 0.01, 0.02, 0.3, math.nan]), min_size=1))
def test_the_stable_epoch_is_the_first_after_which_no_bound_reaches_the_tolerance(bounds):
    stable = [first for first in bounds if all(bounds[epoch] < 0.02 for epoch in bounds if epoch >= first)]
    np.testing.assert_equal(stable_from([*bounds], [*bounds.values()], 0.02), min(stable, default=math.nan))


def shown(sweep, store, capsys):
    assert main(["show", sweep.id, "--store", str(store)]) == 0
    return " ".join(capsys.readouterr().out.split())


def test_a_sweep_over_forks_reports_from_when_the_copies_stay_together(run, store, capsys):
    sweep = run(f"{SPIRALS} population.orders=3 order.fork_epoch=0,0.33,29.9 connectivity.tolerance=0.02,0.6")
    cells = sweep.cells
    assert cells["fork_update"].tolist() == [0, 0, 7, 7, 598, 598]
    assert cells["fork_barrier_high"].equals(cells["same_init_error_barrier_high"])
    assert cells["fork_barrier"][0] > 0.05
    assert cells["stable_fork_epoch"].tolist() == [29.9, 0] * 3
    text = shown(sweep, store, capsys)
    assert "stays under the tolerance of 0.02 from the fork at epoch 29.9 on." in text
    assert "initialization and shared order" in text
    labels = sweep.table("variance").query("column == 'loss' and source == 'init'")["due_to"]
    assert labels.tolist() == ["initialization"] * 2 + ["initialization and shared order"] * 4
    assert (
        figures.fork_barriers.table(sweep).sort_values("cell")["value"].tolist()
        == cells["fork_barrier"].tolist()
    )

    early = run(f"{SPIRALS} population.orders=3 order.fork_epoch=0,0.33")
    assert early.cells["stable_fork_epoch"].isna().all()
    assert "is not under the tolerance of 0.02 at the last swept fork, at epoch 0.33" in shown(
        early, store, capsys
    )


@pytest.mark.slow
def test_two_copies_get_an_interval_over_the_initializations(run, store, capsys):
    sweep = run(f"{SPIRALS} population.orders=2 order.fork_epoch=0.33,30")
    first, last = sweep.cells.to_dict("records")
    pairs = sweep.table("pairs").query("cell == 0 and shared == 'init'")
    learnt = sweep.cell_members(0).query("data_loss < 0.98 * log(2) and test_accuracy > 0.57")["member"]
    barriers = pairs["error_barrier"][pairs[["first", "second"]].isin(set(learnt)).all(axis=1)]
    student = stats.ttest_1samp(barriers, 0).confidence_interval()
    assert len(barriers) + first["fork_pairs_at_chance"] == 12
    assert first["fork_barrier"] == pytest.approx(barriers.mean())
    assert student.high - 1e-12 <= first["fork_barrier_high"] < 1.5 * student.high
    assert (last["fork_barrier_high"], last["loss_order_variance"], last["stable_fork_epoch"]) == (0, 0, 30)
    text = shown(sweep, store, capsys)
    assert "but only because the copies are then identical" in text
    assert "In cell 0, every initialization forks into the same two orders" in text


def test_copies_that_learnt_nothing_are_not_called_stable(run):
    """At the last fork the copies are identical, so no pair is drawn."""
    cells = run(f"{SPIRALS} init=zeros population.orders=3 order.fork_epoch=0,30").cells
    assert cells[["fork_barrier", "same_init_error_barrier", "stable_fork_epoch"]].isna().all(axis=None)
    assert cells["fork_pairs_at_chance"].tolist() == [3, 0]  # equal initial weights count once


def test_equal_initial_weights_still_differ_by_their_shared_order(run):
    sweep = run(
        "data=linear data.noise=1 model=adaline init=zeros population.inits=12 population.orders=3 "
        "train.epochs=3 order.rejoin_epoch=1 effects.pairs=0"
    )
    cell = sweep.cells.iloc[0]
    assert cell["distinct_inits"] == 12 and cell["loss_init_share"] > 0.9
    assert cell["loss_low"] < cell["loss_mean"] < cell["loss_high"]


@pytest.mark.slow
def test_a_fork_asks_for_the_barriers_between_its_copies():
    cells = plan(
        Composer().cells(
            [
                "data=mnist1d",
                "model=cnn",
                "train.epochs=2",
                "population.inits=8",
                "population.orders=3",
                "order.fork_epoch=null,1",
            ]
        )
    )
    plain, forked = (cell.settings["effects"] for cell in cells)
    assert plain.same_init_pairs == plain.pairs < 24 == forked.same_init_pairs


def test_the_measurement_needs_a_fork(run):
    with pytest.raises(InputError, match=r"forks\.enabled=true needs order\.fork_epoch"):
        run("forks.enabled=true")
