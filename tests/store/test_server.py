"""A real `mlflow server` on loopback as the store."""

import os
import shutil
import signal

import numpy as np
import pytest
from commands import Command, assert_same_bits, at_call, statuses
from servers import mlflow_server

import basinlab
from basinlab.runner.training import running
from basinlab.store import runs, writers
from basinlab.store.runs import Entry
from basinlab.store.tracking import Store

TINY = "population.inits=8 train.epochs=10"


@pytest.fixture(scope="module")
def serving(tmp_path_factory, _empty_store):
    folder = shutil.copytree(_empty_store, tmp_path_factory.mktemp("server") / "its own")
    with mlflow_server(folder) as (address, kill):
        yield address, kill, folder / "mlartifacts"


@pytest.fixture
def store(serving, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return serving[0]


def test_a_sweep_is_stored_reused_built_on_and_loaded(run, store, afresh, trained, monkeypatch, capfd):
    first = run(f"{TINY} seed=0,1")
    monkeypatch.setattr(runs, "FEW", 1)
    trained.clear()
    assert run(f"{TINY} seed=0,1").cells["run_id"].tolist() == first.cells["run_id"].tolist()
    run(f"{TINY} train.epochs=15")
    assert trained == [(8, 10, 15)]
    assert_same_bits(basinlab.load(store=store), afresh(f"{TINY} train.epochs=15"))
    assert capfd.readouterr() == ("", "")


def test_a_killed_commands_run_is_closed_and_a_live_ones_is_not(run, store, afresh, tmp_path, monkeypatch):
    kill = at_call("numpy:savez", 3, "os.kill(os.getpid(), signal.SIGKILL)")
    assert Command(store, f"{TINY} seed=5", tmp_path / "log", kill).wait() == -signal.SIGKILL
    opened = Store(store)
    client, study = opened.client, opened.study("basinlab")
    (dead,) = client.search_runs([study], "attributes.status = 'RUNNING'")

    def begun(writer, **options):
        return client.create_run(study, tags={runs.WRITER_TAG: writer} if writer else {}, **options)

    live = [begun(writers.this_process()), begun("elsewhere-1"), begun(None, start_time=1)]
    forgotten = begun("elsewhere-1", start_time=1)
    sweep = run(f"{TINY} seed=5")
    after = [client.get_run(each.info.run_id).info.status for each in (dead, forgotten, *live)]
    assert after == ["KILLED", "KILLED", "RUNNING", "RUNNING", "RUNNING"]
    assert statuses(sweep).count("RUNNING") == 3
    assert_same_bits(sweep, afresh(f"{TINY} seed=5"))


def test_a_study_that_is_deleted_meanwhile_gets_a_successor(store):

    opened = Store(store)
    opened.client.delete_experiment(opened.study("short-lived"))
    run = opened.client.get_run(opened.write("short-lived", Entry("cell", "key", "name"), {}))
    assert opened.client.get_experiment(run.info.experiment_id).name == "short-lived (2)"


def test_a_server_that_cannot_see_its_files_costs_no_run(run, serving, trained, tmp_path):
    first = run(f"{TINY} seed=7")
    before, away = statuses(first), serving[2].rename(tmp_path / "away")
    try:
        with pytest.raises(basinlab.StoreError, match="cannot be seen from here"):
            run(f"{TINY} seed=7")
    finally:
        away.replace(serving[2])
    assert statuses(first) == before
    assert run(f"{TINY} seed=7").cells["run_id"][0] == first.cells["run_id"][0] and len(trained) == 1


def test_a_server_that_goes_away_is_named_and_the_trained_cell_is_kept(
    run, store, serving, tmp_path, monkeypatch
):

    usual = running.outcome_of
    monkeypatch.setattr(running, "outcome_of", lambda *args: (serving[1](), usual(*args))[1])
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(
        basinlab.StoreError, match=f"cannot write to the store {store}: .*Finished work is kept"
    ):
        run(f"{TINY} seed=6")
    (saved,) = (tmp_path / "cache").rglob("*.npz")
    assert np.load(saved)["epoch"] == 10

    monkeypatch.delenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES")
    with pytest.raises(basinlab.StoreError, match=f"^cannot open the store {store}: .*Connection refused$"):
        run(TINY)
    assert "MLFLOW_HTTP_REQUEST_MAX_RETRIES" not in os.environ
