"""A recorded command gives its result again, or refuses. These tests run the commands."""

import html
import itertools
import shlex
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from commands import assert_same_bits

import basinlab
from basinlab.cli import main
from basinlab.report.page import report
from basinlab.store.records import list_sweeps
from basinlab.store.tracking import Store

TINY = "model=adaline train.epochs=5 population.inits=4"
TABLE = "mass [g],#id,Slowness (%)\n" + "".join(f"{i % 7},{i % 3},{i * 0.37 % 1:.2f}\n" for i in range(20))


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def again(tmp_path, _empty_store, capsys):
    """Runs a sweep's recorded command into an empty store. Returns the new sweep, or the refusal's text."""
    numbers = itertools.count()

    def run(sweep):
        store = shutil.copytree(_empty_store, tmp_path / f"again-{next(numbers)}")
        capsys.readouterr()
        status = main([*shlex.split(sweep.provenance["command"])[1:], f"store={store}", "-q"])
        if status == 0:
            return basinlab.load(store=store)
        assert status == 2 and list_sweeps(Store(store)).empty
        return capsys.readouterr().err

    return run


def shown(sweep, run_id):
    return sweep.store.client.get_run(run_id).data.tags["basinlab.command"]


def test_a_command_of_built_in_parts_is_recorded_as_typed(run, again):
    sweep = run(f"{TINY} 'seed=shuffle(range(3))' \"name='a b; c'\"")
    assert sweep.provenance["command"].endswith("""'seed=shuffle(range(3))' 'name='"'"'a b; c'"'"''""")
    assert_same_bits(again(sweep), sweep)


def test_data_from_python_is_refused_by_the_command_and_checked_by_run(run, again):
    inputs = np.random.default_rng(0).normal(size=(20, 2))
    sweep = run(TINY, data=(inputs, inputs[:, 0]))
    assert "data that was passed from Python" in again(sweep)
    overrides = shlex.split(sweep.provenance["command"])[3:]
    repeated = basinlab.run(overrides, data=(inputs, inputs[:, 0]), quiet=True)
    assert repeated.provenance == sweep.provenance
    with pytest.raises(basinlab.InputError, match="its data, initial weights or orders differ"):
        basinlab.run(overrides, data=(inputs, inputs[:, 1]))


def test_files_with_unquoted_names_are_read_and_must_not_have_changed(run, again, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "études #1").mkdir()
    files = {
        "récolte (1).csv": (TABLE, TABLE.replace("6,", "8,"), "its data"),
        "ordre [a].txt": (" ".join(map(str, range(20))), "0 " * 20, "orders differ"),
        "études #1/l'été (2).yaml": ("optimizer: {lr: 0.01}", "optimizer: {lr: 0.02}", "its settings differ"),
    }
    for name, (text, _, _) in files.items():
        (tmp_path / name).write_text(text, "utf-8")
    np.save("début.npy", np.eye(2))
    lines = [
        "experiment=~/études #1/l'été (2).yaml", "data=file", "data.path=récolte (1).csv", "data.drop=#id",
        "data.target=Slowness (%)", "order=file", "order.path=~/ordre [a].txt", "init=file",
        "init.path=début.npy", "census.enabled=false",
    ]  # fmt: skip
    sweep = run(f"{TINY} {shlex.join(lines)}")
    assert sweep.data(0).target_names == ("Slowness (%)",) and sweep.provenance["directory"] == str(tmp_path)
    assert_same_bits(again(sweep), sweep)
    for name, (text, changed, cause) in files.items():
        (tmp_path / name).write_text(changed, "utf-8")
        assert cause in again(sweep)
        (tmp_path / name).write_text(text, "utf-8")
    np.save("début.npy", 2 * np.eye(2))
    assert "initial weights" in again(sweep)
    monkeypatch.chdir("études #1")
    assert "does not exist" in again(sweep)


def test_an_environment_variable_must_not_have_changed(run, again, monkeypatch):
    monkeypatch.setenv("LEARNING_RATE", "0.01")
    sweep = run(f"{TINY} optimizer.lr=${{oc.env:LEARNING_RATE}}")
    assert_same_bits(again(sweep), sweep)
    monkeypatch.setenv("LEARNING_RATE", "0.02")
    assert "its settings differ" in again(sweep)


def test_your_own_code_must_not_have_changed(run, again, tmp_path, monkeypatch):
    def write(power):
        (tmp_path / "recorded_loss.py").write_text(f"def loss(y, t): return ((y - t) ** {power}).sum()")
        monkeypatch.delitem(sys.modules, "recorded_loss", raising=False)

    write(2)
    sweep = run(f"{TINY} loss._target_=recorded_loss.loss optimizer.lr=0.01")
    assert_same_bits(again(sweep), sweep)
    write("4.0")
    assert "your own code differs" in again(sweep)


def test_a_search_without_a_seed_is_repeated(run, again):
    search = "hydra/sweeper=optuna hydra.sweeper.n_trials=2 sweep.objective=loss_mean"
    sweep = run(f"{TINY} {search} 'optimizer.lr=interval(0.01,0.1)'")
    assert_same_bits(again(sweep), sweep)
    unseeded = run(f"{TINY} {search} hydra/sweeper/sampler=grid optimizer.lr=0.01,0.02")
    assert "its search takes no seed" in again(unseeded)


def test_a_cell_from_another_study_shows_this_studys_command(run):
    first, second = run(f"{TINY} name=first seed=0,1"), run(f"{TINY} name=second")
    assert shown(second, second.cells["run_id"][0]) == second.provenance["command"]
    assert shown(first, first.cells["run_id"][0]) == first.provenance["command"]


def test_after_a_census_every_record_shows_a_command_that_takes_it(run, again, store, tmp_path):
    (tmp_path / "table.csv").write_text(TABLE)
    lines = "data=file data.path=table.csv data.task=regression"
    sweep = run(f"{TINY} {lines} seed=0,1")
    assert main(["census", "--store", str(store), "--sample", "3"]) == 0
    sweep = basinlab.load(sweep.id, store)
    command = sweep.provenance["command"]
    assert "census.enabled=false" not in command
    assert {list_sweeps(sweep.store)["command"][0], shown(sweep, sweep.cells["run_id"][1])} == {command}
    page = html.unescape(report(sweep, [], {}, {}).decode())
    assert "census.enabled=true" in page and "census.sample=3" in page
    repeated = again(sweep)
    pd.testing.assert_frame_equal(repeated.members, sweep.members)
    pd.testing.assert_frame_equal(repeated.minima, sweep.minima)


def test_a_later_census_leaves_out_the_cells_that_can_have_none(run, again):
    sweep = run(f"{TINY} model=adaline,perceptron data=and").census(quiet=True)
    assert set(sweep.minima["cell"]) == {0}
    pd.testing.assert_frame_equal(again(sweep).minima, sweep.minima)


def test_a_plane_through_the_latest_sweeps_minima_names_that_sweep(run):
    landscape = "model.hidden=[2] loss.l2=1e-4 train.epochs=5"
    run(f"{landscape} init.scale=2 population.inits=12 census.enabled=true")
    sweep = run(f"{landscape} init=plane init.axes=minima init.resolution=2 maps.enabled=false")
    assert main([*shlex.split(sweep.provenance["command"])[1:], "-q"]) == 0  # the latest is now the plane
    assert basinlab.load(store=sweep.store.location.database).cells["run_id"].equals(sweep.cells["run_id"])


def test_a_command_too_long_for_a_tag_is_not_shown_cut(run):
    sweep = run(f"{TINY} optimizer.lr=0.1{'0' * 8000},0.2")
    assert sweep.provenance["command"].endswith(",0.2")
    assert "too long" in shown(sweep, sweep.id) and "optimizer.lr" not in shown(sweep, sweep.id)
