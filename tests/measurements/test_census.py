"""The census as users meet it: in a sweep's tables, in MLflow, and on a stored sweep."""

import numpy as np
import oracle
import pandas as pd
import pytest
from mlflow import MlflowClient

import basinlab
from basinlab.cli import main
from basinlab.measurements.census.summary import show_census
from basinlab.report.terminal import Terminal

XOR = "loss.l2=1e-4 init.scale=2 train.epochs=300 population.inits=64"


def test_numbers_and_the_best_belong_to_the_sweep(run, store, tmp_path):
    whole = run(f"{XOR} census.enabled=true")
    worst = whole.minima.iloc[-1]
    np.save(tmp_path / "all.npy", whole.weights(0, "settled"))
    np.save(tmp_path / "poor.npy", whole.weights(0, "settled")[whole.members["minimum"] == worst["minimum"]])
    sweep = run(
        f"{XOR} census.enabled=true order=batch init=file init.path={tmp_path}/poor.npy,{tmp_path}/all.npy"
    )

    poor, every = (sweep.minima.query("cell == @cell") for cell in (0, 1))
    assert poor["minimum"].tolist() == [every["minimum"].max()] and set(
        sweep.cell_members(0)["minimum"]
    ) == set(poor["minimum"])
    assert every["minimum"].tolist() == list(range(len(every))) and (np.diff(every["loss"]) > -1e-12).all()
    assert sweep.cells["best_share"].tolist() == [0, whole.cells["best_share"][0]]
    metrics = MlflowClient(f"sqlite:///{store}/mlflow.db").get_run(sweep.cells["run_id"][0]).data.metrics
    assert (metrics["best_share"], metrics["minima_found"]) == (0, 1)
    pd.testing.assert_frame_equal(basinlab.load(store=store).minima, sweep.minima)


def test_the_best_minimum_is_the_best_in_every_cell_that_reaches_it(run):
    """The weights grow like a power of time, so the last losses of one fit differ by more than a tie."""
    x = np.random.default_rng(0).normal(size=(10, 2))
    settings = "model.hidden=[2] model.activation=logistic population.inits=2 init.scale=1.5 train.epochs=20"
    sweep = run(f"{settings} seed=1,2 census.enabled=true", data=(x, np.sin(2 * x[:, 0]) + x[:, 0] * x[:, 1]))
    assert sweep.minima["minimum"].tolist() == [0, 0] and np.ptp(sweep.minima["loss"]) > 1e-8
    assert sweep.cells["best_share"].tolist() == [1, 1]
    assert sweep.compare(1, 1).differences.loc["best_share", "a"] == 1


def test_cells_of_different_landscapes_are_numbered_apart(run):
    sweep = run(f"{XOR} census.enabled=true loss.l2=1e-4,1e-3")
    assert sweep.minima.groupby("cell")["minimum"].min().tolist() == [0, 0]
    assert (sweep.cells["best_share"] > 0).all() and sweep.cells["best_loss"].nunique() == 2


def test_the_flows_work_is_told_apart_from_trainings(run):
    sweep = run(f"{XOR} census.enabled=true")
    members, net, settled = sweep.members, oracle.Net(sweep), sweep.weights(0, "settled")
    np.testing.assert_allclose(members["moved"], np.linalg.norm(settled - sweep.weights(0), axis=1))
    np.testing.assert_allclose(members["settled_loss"], [net.loss(w) for w in settled])
    np.testing.assert_allclose(members["loss"] - members["settled_loss"], members["lowered"], atol=1e-7)

    row = sweep.table("barriers").iloc[-1]
    barrier = sweep.barrier(0, int(row["minimum"]), int(row["other_minimum"]))
    assert barrier.height == pytest.approx(row["barrier"]) and barrier.height > 0
    assert barrier.losses[0] == pytest.approx(net.loss(sweep.minimum_weights(0, int(row["minimum"]))))


def test_a_stored_sweep_gets_its_census_without_training(run, store, tmp_path, monkeypatch):
    at_once = run(f"{XOR} optimizer.lr=0.3,1 census.enabled=true store={tmp_path}/other")
    plain = run(f"{XOR} optimizer.lr=0.3,1")
    assert plain.minima.empty
    monkeypatch.setattr("basinlab.engine.part.compile_once", None)

    sample = plain.census(sample=10, quiet=True)
    unsampled = sample.cell_members(0)["verdict"].isna()
    assert unsampled.sum() == 54 and np.isnan(sample.weights(0, "settled")[unsampled]).all()
    assert sample.minima.groupby("cell")["share"].sum().tolist() == pytest.approx([1, 1])

    assert main(["census", plain.id, "--store", str(store)]) == 0
    later = basinlab.load(plain.id, store)
    pd.testing.assert_frame_equal(later.minima, at_once.minima)
    pd.testing.assert_frame_equal(later.members, at_once.members)


def test_auto_goes_by_the_sizes_and_a_long_census_is_announced(run, capsys, monkeypatch):
    sweep = run("census.enabled=auto data=xor,digits model=mlp,adaline train.epochs=0")
    assert sweep.cells["census.enabled"].tolist() == [True, True, False, False]
    assert set(sweep.members.query("cell >= 2")["minimum"]) == {-1}

    def interrupted(*args, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("basinlab.analysis.census.take_census", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run("census.enabled=true data=digits train.epochs=0", quiet=False)
    assert "Running census on 1 cell will take roughly" in capsys.readouterr().err


def test_a_stored_perceptron_says_why_it_has_none(run):
    with pytest.raises(
        basinlab.InputError, match="a perceptron has no census: its loss is zero on a whole cone"
    ):
        run("model=perceptron train.epochs=5").census(quiet=True)


def test_a_plain_function_of_the_weights(run, monkeypatch):
    """A tilted double well. Its minima and its pass are the roots of 4w³ − 4w + ½."""
    monkeypatch.setattr("__main__.well", lambda w: (w[0] ** 2 - 1) ** 2 + w[0] / 2, raising=False)
    model = "model._target_=basinlab.landscapes.Formula +model.size=1"
    model += " +model.function._target_=__main__.well +model.function._partial_=true"
    sweep = run(f"data=none {model} optimizer.lr=0.01 train.epochs=10 census.enabled=auto")
    low, between, high = np.sort(np.roots([4, 0, -4, 0.5]))
    np.testing.assert_allclose(
        sweep.weights(0, "settled"), np.where(sweep.weights(0, "start") < between, low, high)
    )
    assert sweep.cells["minima_found"][0] == 2


def test_the_table_of_groups_cannot_be_taken_for_the_results_of_training(run, capsys):
    sweep = run("train.epochs=5 population.inits=8 census.enabled=true", quiet=False)
    trained, settled = capsys.readouterr().out.split("These are the groups")
    assert sweep.cells["accuracy_mean"][0] < 0.9 < sweep.minima["accuracy"][0]
    assert "training accuracy" in trained and "settled training accuracy" not in trained
    assert settled.count("training accuracy") == settled.count("settled training accuracy") == 1
    assert "after the gradient flow" in settled
    assert "not yet its limit" not in settled


@pytest.mark.parametrize(("loss", "remarked"), [(1e-12, False), (1e-3, True)])
def test_a_perfect_fit_is_not_said_to_be_short_of_its_limit(run, capsys, loss, remarked):
    sweep = run("train.epochs=5 population.inits=8 census.enabled=true")
    sweep.minima.loc[0, ["loss", "last_fall"]] = loss, loss / 2
    show_census(Terminal(False), sweep, sweep.manifest.cells, True)
    assert ("number 0 in cell 0 is not yet its limit" in capsys.readouterr().out) is remarked
