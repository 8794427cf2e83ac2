"""What a sweep leaves in MLflow, read with MLflow's own client and with basinlab."""

import csv
import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

import basinlab
from basinlab.analysis.selection import best_cell
from basinlab.store.export import write_tables
from basinlab.store.location import redacted

SMALL = "train.epochs=20 population.inits=8"


def cell_runs(store):
    client = MlflowClient(f"sqlite:///{store}/mlflow.db")
    experiments = [each.experiment_id for each in client.search_experiments()]
    return client, client.search_runs(experiments, "tags.`basinlab.kind` = 'cell'")


def test_a_run_holds_its_config_summary_curve_files_and_provenance(run, store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "first"], check=True)
    sweep = run(f"{SMALL} optimizer=momentum model.hidden=[2],[10,3] name=mine")
    client, runs = cell_runs(store)
    found = client.get_run(sweep.cells["run_id"][1])
    assert len(runs) == 2 and client.get_experiment(found.info.experiment_id).name == "mine"
    assert (found.info.run_name, found.info.status) == (f"[10,3] #{sweep.listing(1).key[:4]}", "FINISHED")
    assert found.data.params["optimizer.momentum"] == "0.9" and found.data.metrics["width"] == 10

    members = pd.read_parquet(client.download_artifacts(found.info.run_id, "members.parquet"))
    assert found.data.metrics["loss_mean"] == pytest.approx(members["loss"].mean())
    history = {point.step: point.value for point in client.get_metric_history(found.info.run_id, "loss_mean")}
    assert history == pytest.approx(sweep.curves.query("cell == 1").groupby("epoch")["loss"].mean().to_dict())

    tags = found.data.tags
    assert (
        tags["mlflow.source.git.commit"]
        == subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    )
    assert (
        "'model.hidden=[2],[10,3]'" in tags["basinlab.command"]
        and f"numpy {np.__version__}" in tags["basinlab.versions"]
    )
    assert tags["basinlab.data_digest"] == sweep.data(1).digest and tags["basinlab.format"] == "1"


def test_a_loaded_sweep_is_the_one_that_ran(run, store):
    first, second = run(f"{SMALL} optimizer.lr=0.1,1"), run(f"{SMALL} data=or")
    assert basinlab.load(store=store).id == second.id
    loaded = basinlab.load(first.id[:8], store=store)
    for name, table in first.tables().items():
        pd.testing.assert_frame_equal(loaded.tables()[name], table)
    assert loaded.varied == ["optimizer.lr"] and loaded.cells["optimizer.lr"].tolist() == [0.1, 1]
    assert loaded.data(0).targets.ravel().tolist() == [0, 1, 1, 0]


def test_only_what_is_missing_is_trained(run, store):
    first = run(f"{SMALL} optimizer.lr=0.1,1")
    wider = run(f"{SMALL} optimizer.lr=1.0,3,0.1 executor.workers=1 census.enabled=true")
    assert wider.cells["run_id"][[2, 0]].tolist() == first.cells["run_id"].tolist()
    assert len(cell_runs(store)[1]) == 3
    idle = run(f"{SMALL} model=adaline model.hidden=[2],[5]")
    assert idle.cells["run_id"].nunique() == 1 and idle.cells["model.hidden"].tolist() == [[], []]


def test_another_study_gets_a_copy_without_training(run, monkeypatch):
    first = run(SMALL)
    monkeypatch.setattr("basinlab.engine.part.compile_once", None)
    second = run(f"{SMALL} name=other")
    assert second.cells["run_id"][0] != first.cells["run_id"][0]
    np.testing.assert_array_equal(second.weights(0), first.weights(0))


def test_every_training_setting_is_in_the_key():
    from basinlab.config.compose import Composer
    from basinlab.runner.planning.plan import plan

    settings = (
        "seed=1 data=or data.standardize=true model.hidden=[3] model.activation=relu model.output=tanh "
        "model.bias=false loss=cross_entropy loss.l2=0.1 optimizer=adam optimizer.lr=0.123 "
        "optimizer.schedule=cosine order=cyclic order.batch_size=2 init=uniform init.scale=3 "
        "population.inits=101 population.orders=1 train.epochs=9 train.precision=float64 "
        "train.snapshots=[1] train.stop_loss=0.1 train.stop_grad=0.1"
    )
    changes = settings.split()
    composer = Composer()
    keys = [
        cell.key for cell in plan([composer.cells(lines)[0] for lines in [[], *([each] for each in changes)]])
    ]
    assert len(set(keys)) == len(changes) + 1


def test_a_store_that_is_deleted_and_made_again_in_one_process(tmp_path):
    folder = tmp_path / "odd name?#%20é"
    for _ in range(2):
        sweep = basinlab.run([f"store='{folder}'", "census.enabled=false", *SMALL.split()], quiet=True)
        shutil.copytree(folder, copy := tmp_path / sweep.id)
        assert basinlab.load(store=copy).id == sweep.id
        shutil.rmtree(folder)


def test_reading_names_what_is_not_there(run, tmp_path):
    with pytest.raises(basinlab.StoreError, match="no results in"):
        basinlab.load(store=tmp_path / "nothing")
    assert not (tmp_path / "nothing").exists()
    sweep = run(SMALL)
    with pytest.raises(basinlab.StoreError, match="has no sweep 'zzz'"):
        basinlab.load("zzz", store=str(sweep.store.location))
    for ask, message in [
        (lambda: sweep.weights(-1), "cell must be a whole number from 0 to 0"),
        (lambda: sweep.weights(0, 5), "has weights at start, end, not at 5"),
        (lambda: sweep.weights(0, "settled"), "has no census"),
        (lambda: sweep.replay(0, 8), "member must be a whole number from 0 to 7"),
        (lambda: sweep.replay(0, 0, every=0), "every takes"),
        (sweep.best, "data.validation_fraction"),
    ]:
        with pytest.raises(basinlab.InputError, match=message):
            ask()


def test_best_is_chosen_on_validation_rows_and_brings_its_test_figures(run):
    held = "data=iris data.validation_fraction=0.2 data.test_fraction=0.2"
    sweep = run(f"{SMALL} {held} optimizer.lr=1e-5,0.1,1e-3")
    best, test = sweep.best(), sweep.data(1).test
    assert best["cell"] == 1
    raw = test.inputs * sweep.data(1).input_scale + sweep.data(1).input_offset
    assert best["test_accuracy_mean"] == pytest.approx(
        (sweep.predict(1, raw).argmax(2) == test.labels).mean()
    )
    with pytest.raises(basinlab.InputError, match=r"differ in data\.test_fraction"):
        run(f"{SMALL} {held} data.test_fraction=0.1,0.2").best()


def test_best_refuses_inputs_whose_gaps_change_the_held_out_rows(run):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=list("abcy"))
    table.loc[::7, "c"] = np.nan
    lines = f"{SMALL} model=adaline data.validation_fraction=0.3"
    assert run(f"{lines} data.features=[a],[a,b]", data=table).best()["cell"] in (0, 1)
    with pytest.raises(basinlab.InputError, match="keep different examples"):
        run(f"{lines} data.features=[a],[a,c]", data=table).best()


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_the_rmse_is_right_in_tiny_and_huge_units(run, unit):
    x = np.linspace(-1, 1, 30)
    sweep = run(f"{SMALL} model=adaline data.task=regression", data=(x, unit * np.sin(3 * x)))
    errors = sweep.predict(0, x[:, None])[..., 0] / unit - np.sin(3 * x)
    np.testing.assert_allclose(sweep.members["rmse"] / unit, np.sqrt((errors**2).mean(1)), rtol=1e-4)


def test_best_counts_diverged_members_and_ignores_test_rows():
    members = pd.DataFrame(
        {
            "cell": [0, 0, 1, 1, 2, 2],
            "status": ["finished", "diverged"] + ["finished"] * 4,
            "validation_accuracy": [1, np.nan, 0.8, 0.8, 0.7, 0.7],
            "validation_loss": [0, np.nan, 9, 9, 1, 1],
            "test_accuracy": [1, np.nan, 0, 0, 1, 1],
        }
    )
    assert best_cell(pd.DataFrame({"cell": range(3)}), members) == 1


def test_exports_hold_every_number_and_keep_text_as_text(run, tmp_path):
    sweep = run(f"{SMALL} model.hidden=[2],[3,2] \"name='=1+1'\"")
    write_tables(sweep.tables(), tmp_path, "csv")
    write_tables(sweep.tables(), tmp_path, "parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "members.parquet"), sweep.members)
    from_csv = pd.read_csv(tmp_path / "members.csv")
    pd.testing.assert_frame_equal(
        from_csv.drop(columns="verdict"), sweep.members.drop(columns="verdict"), check_exact=True
    )
    rows = list(csv.DictReader((tmp_path / "cells.csv").read_text().splitlines()))
    assert rows[1]["name"] == "'=1+1" and json.loads(rows[1]["model.hidden"]) == [3, 2]
    assert pd.read_parquet(tmp_path / "cells.parquet")["name"][0] == "=1+1"


def test_passwords_stay_out_of_the_recorded_command():
    assert (
        redacted("run store=postgresql://me:p@ss@db/x seed=1") == "run store=postgresql://me:***@db/x seed=1"
    )
