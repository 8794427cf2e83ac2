"""A folder as the store: its rows, and what moving, copying, deleting and damage do to it."""

import hashlib
import json
import shutil
import urllib.request

import pytest
from commands import assert_same_bits, statuses, until

import basinlab
from basinlab.runner.sweeping import dry_run
from basinlab.store import tracking
from basinlab.store.runs import KEY_TAG, Entry
from basinlab.store.tracking import Store
from basinlab.store.ui import serving

TINY = "population.inits=8 train.epochs=10"


def digest(number):
    return hashlib.sha256(str(number).encode()).hexdigest()


@pytest.fixture(scope="module")
def _many_runs(tmp_path_factory, _empty_store):
    opened = Store(shutil.copytree(_empty_store, tmp_path_factory.mktemp("many") / "store"))
    return opened, {key: opened.write("many", Entry("cell", key, ""), {}) for key in map(digest, range(200))}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("asked", [3, 60, 400])
def test_runs_are_found_whether_they_are_few_or_most_of_the_store(_many_runs, asked):
    opened, runs = _many_runs
    wanted = [digest(number) for number in range(195, 195 - asked, -1)]
    found = opened.look_up(KEY_TAG, wanted)
    assert {key: [run.run_id for run in found[key]] for key in found} == {
        key: [runs[key]] for key in wanted if key in runs
    }


def test_cells_train_while_an_earlier_one_is_stored(run, trained, monkeypatch):
    usual, stored = Store.write, []

    def slow(self, study, entry, *args):
        if entry.kind == "cell":
            stored.append(entry)
            until(lambda: len(trained) >= min(len(stored) + 2, 6), seconds=20)
        return usual(self, study, entry, *args)

    monkeypatch.setattr(Store, "write", slow)
    assert len(run(f"{TINY} seed=range(6) executor.workers=1").cells) == len(stored) == 6


@pytest.mark.parametrize("name", ["a copy", "100% sure? #2 é", "a%20b"])
def test_a_copy_opens_whole_and_never_writes_into_the_original(run, store, afresh, trained, tmp_path, name):
    first = run(TINY)
    before, copy = contents(store), shutil.copytree(store, tmp_path / name)
    trained.clear()
    second = run(f"{TINY} seed=0,1 \"store='{copy}'\"")
    assert len(trained) == 1 and second.cells["run_id"][0] == first.cells["run_id"][0]
    assert contents(store) == before

    shutil.rmtree(store)
    moved = copy.rename(tmp_path / f"moved {name}")
    assert_same_bits(basinlab.load(store=moved), afresh(f"{TINY} seed=0,1"))
    assert not store.exists() and not copy.exists()


@pytest.mark.slow
def test_a_moved_store_shows_its_files_in_the_ui(run, store, tmp_path):
    run_id = run(TINY).cells["run_id"][0]
    with serving(basinlab.load(store=store.rename(tmp_path / "moved away")), 0) as (page, _):
        address = f"{page.partition('/#')[0]}/get-artifact?run_uuid={run_id}&path=cell.json"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=120) as reply:
            assert json.load(reply)["summary"]["members"] == 8


def test_a_sweep_of_several_pages_is_stored_found_and_loaded_whole(run, store, monkeypatch):
    monkeypatch.setattr("basinlab.store.runs.PAGE", 20)
    first = run("population.inits=8 train.epochs=0 seed=range(61)")
    assert len(Store(store).find("cell")) == 61
    assert len(Store(store).look_up(KEY_TAG, [cell.key for cell in first.manifest.cells])) == 61
    loaded = basinlab.load(store=store)
    assert loaded.cells["seed"].tolist() == list(range(61)) and loaded.cells["run_id"].nunique() == 61
    assert len(loaded.members) == 488


def test_a_deleted_run_or_study_is_trained_again_and_old_sweeps_still_load(run, store, trained):
    first = run(f"{TINY} seed=0,1")
    client, (gone, kept) = first.store.client, first.cells["run_id"]
    client.delete_run(gone)
    second = run(f"{TINY} seed=0,1")
    assert len(trained) == 3 and second.cells["run_id"][0] != gone and second.cells["run_id"][1] == kept
    assert_same_bits(basinlab.load(first.id, store), second)
    first.store.log(gone, {"minima_found": 1})  # as a census of the first sweep would

    client.delete_experiment(first.store.study("basinlab"))
    client.delete_experiment(first.store.study("basinlab data"))
    third = run(f"{TINY} seed=0,1")
    assert len(trained) == 5 and basinlab.load(store=store).id == third.id
    assert client.get_experiment(client.get_run(third.id).info.experiment_id).name == "basinlab (2)"


def test_a_study_that_is_deleted_meanwhile_gets_a_successor(store):
    opened = Store(store)
    opened.client.delete_experiment(opened.study("brief"))
    run_id = opened.write("brief", Entry("cell", "key", "name"), {"file": lambda path: path.write_text("x")})
    assert opened.client.get_experiment(opened.client.get_run(run_id).info.experiment_id).name == "brief (2)"
    assert [folder.name for folder in (store / "artifacts").iterdir()] == [run_id]


def test_mlflows_variables_in_the_environment_do_no_harm(run, monkeypatch):
    first = run(TINY)
    client, run_id = first.store.client, first.cells["run_id"][0]
    before = client.get_run(run_id).to_dictionary()
    monkeypatch.setenv("MLFLOW_RUN_ID", run_id)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "other")
    assert run(f"{TINY} seed=1").cells["run_id"][0] != run_id
    assert client.get_run(run_id).to_dictionary() == before and client.get_experiment_by_name("other") is None


@pytest.mark.parametrize("name", ["weights.npz", "data.npz"])
def test_a_run_that_has_lost_a_file_is_made_again(run, store, afresh, name):
    run(TINY)
    (file,) = store.rglob(name)
    file.write_bytes(b"")
    sweep = run(TINY)
    assert_same_bits(sweep, afresh(TINY))
    assert sweep.data(0).inputs.shape == (4, 2)
    status = sweep.store.client.get_run(file.parents[1].name).info.status
    is_data = file.name == "data.npz"  # which is written again in place
    assert (status, file.exists() and file.stat().st_size > 0) == (
        "FINISHED" if is_data else "FAILED",
        is_data,
    )


@pytest.mark.parametrize("left", ["nothing", "an empty mount point", "a dangling link"])
def test_files_that_are_out_of_reach_cost_no_run(run, store, trained, tmp_path, left):
    first = run(TINY)
    folder, away = store / "artifacts", (store / "artifacts").rename(tmp_path / "away")
    if left == "an empty mount point":
        folder.mkdir()
    elif left == "a dangling link":
        folder.symlink_to(tmp_path / "unmounted")
    before = contents(store)
    for action in (lambda: run(TINY), lambda: run(f"{TINY} name=new"), lambda: basinlab.load(store=store)):
        with pytest.raises(basinlab.StoreError, match="cannot be seen from here"):
            action()
    assert contents(store).keys() == before.keys() and statuses(first) == ["FINISHED"] * 3

    if left == "a dangling link":
        folder.unlink()
    away.replace(folder)
    assert run(TINY).cells["run_id"][0] == first.cells["run_id"][0] and len(trained) == 1


def test_a_run_whose_folder_alone_is_out_of_sight_is_trained_again_and_not_marked(run, store, tmp_path):
    first = run(TINY)
    folder = store / "artifacts" / first.cells["run_id"][0]
    away = folder.rename(tmp_path / "away")
    assert not dry_run([f"store='{store}'", *TINY.split()])["stored"][0]
    second = run(TINY)
    assert second.cells["run_id"][0] != folder.name and set(statuses(second)) == {"FINISHED"}
    away.rename(folder)
    assert_same_bits(basinlab.load(first.id, store), second)


def test_a_store_of_a_newer_format_is_refused_by_name(run, store):
    sweep = run(TINY)
    sweep.store.client.set_experiment_tag(sweep.store.study("basinlab"), tracking.FORMAT_TAG, "2")
    before = contents(store)
    for action in (lambda: basinlab.load(store=store), lambda: run(TINY)):
        with pytest.raises(basinlab.StoreError, match="has format 2, and this basinlab reads up to format 1"):
            action()
    assert contents(store) == before
