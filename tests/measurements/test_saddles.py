"""Saddles and hops in a sweep, beside an independent NumPy network and a simulation of one weight."""

import shlex

import numpy as np
import oracle
import pytest
from pandas.testing import assert_frame_equal
from scipy import integrate, optimize, stats
from scipy.special import expit

import basinlab
from basinlab import InputError
from basinlab.analysis import saddles
from basinlab.cli import main

XOR = "loss.l2=1e-4 init.scale=2 population.inits=6 train.epochs=100 census.enabled=auto"
SEARCH = "saddles.enabled=true saddles.steps=40000"
UNIT = (
    "data=file data._target_=basinlab.problems.two_minima data.task=regression data.standardize=false "
    "model=soft_threshold model.bias=false init.scale=0.01 population.inits=4 train.epochs=2 "
    "census.enabled=auto saddles.enabled=true saddles.steps=2000 hops.enabled=true"
)
DECAY = 1e-4  # without it, a hop can end on a plateau, where no member can be settled
X, T = np.array([[10, 0.7], [0.55, 0.25]])  # Auer, Herbster and Warmuth's two examples


@pytest.fixture
def searches(monkeypatch):
    """The number of points from which each search began."""
    calls, find = [], saddles.find_saddles

    def counted(landscape, weights, **options):
        calls.append(len(weights))
        return find(landscape, weights, **options)

    monkeypatch.setattr(saddles, "find_saddles", counted)
    return calls


def test_a_landscape_is_searched_once_and_unreached_minima_join_an_unchanged_census(run, searches):
    before = run(f"{XOR} seed=0,1")
    sweep = run(f"{XOR} seed=0,1 {SEARCH}")
    assert searches == [len(before.minima)] and "saddles" not in before.table_names
    assert_frame_equal(sweep.members, before.members)
    assert_frame_equal(sweep.minima.query("count > 0").reset_index()[[*before.minima]], before.minima)
    assert_frame_equal(sweep.table("barriers")[[*before.table("barriers")]], before.table("barriers"))
    assert sweep.cells["minima_found"].equals(before.cells["minima_found"])

    net, losses = oracle.Net(sweep), sweep.minima.pivot(index="minimum", columns="cell", values="loss")
    levels = [0.00458739, 0.00510555, 0.06568453, 0.06568453, 0.06709837, 0.06709837, 0.125]
    assert losses.index.tolist() == [*range(7)] and sorted(losses[0].round(8)) == levels
    np.testing.assert_allclose(losses[0], losses[1])
    np.testing.assert_allclose([net.loss(sweep.minimum_weights(1, n)) for n in range(7)], losses[0])
    unreached = sweep.minima.query("count == 0")
    assert len(unreached) == sweep.cells["unreached_minima"].sum() > 2 and (unreached["share"] == 0).all()
    wilson = stats.binomtest(0, 6).proportion_ci(method="wilson").high
    np.testing.assert_allclose(unreached["share_high"], wilson)
    assert unreached.query("loss < 0.1")["accuracy"].notna().all()

    # The cells reached different minima, so their own numbers differ, and the sweep's must not.
    assert sweep.listing(0).minima != sweep.listing(1).minima
    table = sweep.cell_table(0, "saddles")
    assert_frame_equal(table, sweep.cell_table(1, "saddles"))
    np.testing.assert_allclose([net.loss(sweep.saddle_weights(1, n)) for n in table["saddle"]], table["loss"])
    assert losses[0][table.loc[0, ["minimum_a", "minimum_b"]]].round(8).tolist() == levels[1:3]

    a, b = losses[0].nsmallest(2).index
    path, line = sweep.lowest_path(0, a, b), sweep.barrier(0, a, b)
    row = sweep.table("barriers").query("minimum == @a and other_minimum == @b").iloc[0]
    assert row["saddle_loss"] == path.saddle_loss == pytest.approx(0.066209044, abs=1e-9)
    assert row["line_loss"] == pytest.approx(line.losses.max(), rel=0.01) and row["saddles_crossed"] == 2

    run(f"{XOR} seed=0,1 {SEARCH}")
    assert len(searches) == 1
    with pytest.raises(InputError, match="saddle must be a whole number"):
        sweep.saddle_weights(0, 1000)


@pytest.mark.slow
def test_another_cell_or_landscape_gets_a_new_search(run, searches):
    run(f"{XOR} {SEARCH}")
    sweep = run(f"{XOR} {SEARCH} seed=0,1 loss.l2=1e-4,1e-3")
    assert len(searches) == 3
    for cell in range(4):
        net, table = oracle.Net(sweep, cell), sweep.cell_table(cell, "saddles")
        assert abs(net.gradient(sweep.saddle_weights(cell, len(table) - 1))).max() < 1e-12


@pytest.mark.slow
def test_a_stored_sweep_is_searched_and_its_command_then_gives_the_same(run, store, tmp_path, capsys):
    first = run(XOR)
    assert main(["saddles", "--store", str(store), "--steps", "20000", "--out", str(tmp_path / "out")]) == 0
    assert "7 minima. No training run reached" in " ".join(capsys.readouterr().out.split())
    assert (tmp_path / "out" / "saddles.csv").exists()
    stored = basinlab.load(first.id, store)
    again = basinlab.run(
        [word for word in shlex.split(stored.provenance["command"]) if "=" in word], quiet=True
    )
    assert_frame_equal(again.table("saddles"), stored.table("saddles"))
    assert_frame_equal(stored.census(quiet=True).minima, stored.minima)


@pytest.mark.slow
def test_a_census_that_auto_would_skip_is_taken_for_the_search(run, monkeypatch):
    monkeypatch.setattr("basinlab.analysis.census.cost.AUTO_SECONDS", 0)
    sweep = run(XOR)
    assert sweep.minima.empty and sweep.saddles(2000, quiet=True).minima["count"].sum() == 6


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.activation=relu loss.l2=1e-3", "ReLU gives the loss kinks.*connectivity"),
        ("loss.l2=0", "minima at infinite weights.*connectivity"),
        ("loss.l2=1e-3 model.hidden=[60]", "241 weights.*connectivity"),
        ("model=perceptron", "perceptron has no census.*connectivity"),
        ("loss.l2=1e-3 census.enabled=false", "needs a census"),
        ("loss.l2=1e-3 saddles.steps=5", "saddles.steps=5"),
        ("loss.l2=1e-3 hops.enabled=true hops.members=1000000", "lower hops.members"),
        ("loss.l2=1e-3 hops.enabled=true saddles.enabled=false", "needs saddles.enabled=true"),
    ],
)
def test_what_cannot_be_searched_is_refused_before_training(store, overrides, message):
    with pytest.raises(InputError, match=message):
        basinlab.dry_run([f"store='{store}'", "saddles.enabled=true", *overrides.split()])


def unit_gradient(w, x=X, t=T):
    y = expit(w * x)
    return (y - t) * y * (1 - y) * x + DECAY * w


POOR, BOUNDARY = (
    optimize.brentq(lambda w: unit_gradient(w).mean(), *ends) for ends in [(-2, -1), (-1, -0.3)]
)


def simulated_hops(lr, epochs, count):
    """The first epoch that SGD with replacement ends past the boundary, or infinity, and where it ends."""
    rng, w, left = np.random.default_rng(1), np.full(count, POOR), np.full(count, np.inf)
    for epoch in range(1, epochs + 1):
        for drawn in rng.integers(2, size=(2, count)):
            w = w - lr * unit_gradient(w, X[drawn], T[drawn])
        left = np.minimum(left, np.where(w > BOUNDARY, epoch, np.inf))
    return left, w > BOUNDARY


@pytest.mark.slow
def test_hops_of_one_weight_agree_with_a_numpy_simulation(run):
    """The stop rule would end every member at once, if it applied."""
    sweep = run(
        f"{UNIT} order=replacement optimizer.lr=250 loss.l2={DECAY} train.stop_loss=10 "
        "hops.members=600 hops.epochs=20 hops.checks=20"
    )
    poor = f"minimum == {sweep.minima['loss'].idxmax()}"
    left, beyond = simulated_hops(250, 20, 100_000)
    hop = sweep.table("hops").query(f"{poor} and end == 'minimum'").iloc[0]
    assert 0.1 < beyond.mean() + 0.1 < np.isfinite(left).mean() < 0.9
    assert stats.binomtest(hop["count"], 600, np.isfinite(left).mean()).pvalue > 1e-3
    assert stats.binomtest(hop["final_count"], 600, beyond.mean()).pvalue > 1e-3
    rise, _ = integrate.quad(lambda w: unit_gradient(w).mean(), POOR, BOUNDARY)
    assert hop["behind_lowest_saddle"] and hop["barrier"] == pytest.approx(rise)

    stays = sweep.table("stays").query(poor)
    np.testing.assert_allclose(
        stays["survival"], [(left > each).mean() for each in stays["epoch"]], atol=0.06
    )
    row = sweep.table("exits").query(poor).iloc[0]
    assert row["median_epoch_low"] <= np.median(left) <= row["median_epoch_high"]
    assert row["hop_share"] == hop["share"] and row["lowest_saddle_share"] == 1


@pytest.mark.slow
def test_batch_descent_leaves_a_minimum_exactly_above_its_stable_learning_rate(run):
    """The good minimum is stable up to 0.64, and the poor one far beyond."""
    sweep = run(f"{UNIT} order=batch optimizer.lr=0.5,40 hops.epochs=50 hops.members=8")
    exits = sweep.table("exits").merge(sweep.minima, on=["cell", "minimum"])
    assert (exits["hop_share"] > 0).tolist() == (exits["lr_over_stable"] > 1).tolist()
    assert (
        exits["hop_share"].gt(0).sum() == 1 and np.isinf(exits.query("hop_share == 0")["median_epoch"]).all()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "more", ["order=all", "order=grab", "optimizer=adam", "population.orders=2 order.fork_epoch=1"]
)
def test_hops_take_any_order_and_optimizer(run, more):
    sweep = run(f"{XOR} {SEARCH} hops.enabled=true hops.members=5 hops.epochs=3 effects.enabled=false {more}")
    assert sweep.table("hops").groupby("minimum")["count"].sum().tolist() == [5] * 7


@pytest.mark.slow
def test_members_leave_zero_weights_and_diverged_ones_count_as_having_left(run):
    """Exactly at zero weights, no gradient would ever reach the hidden units."""
    sweep = run(f"{XOR} {SEARCH} hops.enabled=true hops.members=16 hops.epochs=60 optimizer.lr=8,1e5")
    exits = sweep.table("exits").merge(sweep.minima, on=["cell", "minimum"])
    assert exits.query("cell == 0 and loss > 0.12")["hop_share"].item() == 1
    final = sweep.table("hops").query("cell == 1").groupby("end")["final_count"].sum()
    assert final["diverged"] == 7 * 16 and sweep.cells["hop_share"][1] == 1
