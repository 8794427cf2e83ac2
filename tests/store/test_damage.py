"""Files that were cut short, as by a full disk or an interrupted copy, and stores that cannot be used."""

import re
import sys

import pytest
from commands import assert_same_bits

import basinlab
from basinlab.cli import main

TINY = "population.inits=8 train.epochs=10"


def cut(store, run_id, name):
    (path,) = (store / "artifacts" / run_id).rglob(name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


def test_a_cell_with_a_truncated_file_is_trained_again(run, store, trained, afresh):
    sweep = run(TINY)
    for name in ("cell.json", "members.parquet", "weights.npz"):
        cut(store, sweep.listing(0).run_id, name)
        assert not basinlab.dry_run([f"store='{store}'", *TINY.split()])["stored"][0]
        trained.clear()
        sweep = run(TINY)
        assert trained == [(8, 0, 10)]
    assert_same_bits(sweep, afresh(TINY))


@pytest.mark.slow
def test_a_truncated_analysis_is_named_and_made_again(run, store, trained):
    command = f"{TINY} loss.l2=1e-3 census.enabled=true"
    first = run(command)
    settled = first.weights(0, "settled")
    for name in ("arrays.npz", "minima.parquet", "findings.json"):
        path = cut(store, first.listing(0).run_id, name)
        with pytest.raises(basinlab.StoreError, match=f"{re.escape(str(path))} is damaged"):
            first.arrays(0, "census"), first.table("minima"), first.notes(0, "census")
        assert (run(command).weights(0, "settled") == settled).all()
    assert len(trained) == 1 and basinlab.load(first.id, store).minima["count"].sum() == 8


def test_truncated_data_is_named_and_any_sweep_on_it_mends_it(run, store):
    first = run(TINY)
    path = cut(store, first.listing(0).data_run_id, "data.npz")
    with pytest.raises(basinlab.StoreError, match=f"{re.escape(str(path))} is damaged"):
        basinlab.load(store=store).data(0)
    run(f"{TINY} seed=1")
    assert basinlab.load(first.id, store).data(0).targets.ravel().tolist() == [0, 1, 1, 0]


@pytest.mark.slow
def test_whole_data_without_a_record_of_its_size_is_not_written_again(run, store):
    (record,) = (store / "artifacts" / run(TINY).listing(0).data_run_id).rglob("data.json")
    sizes, written = record.read_text(), record.with_suffix(".npz").stat().st_ino
    record.unlink()
    run(TINY)
    assert record.read_text() == sizes and record.with_suffix(".npz").stat().st_ino == written


@pytest.mark.parametrize(
    ("address", "variables", "named"),
    [
        ("file:./mlruns", {}, "file:./mlruns is one of MLflow's file stores"),
        ("results", {"MLFLOW_ENABLE_WORKSPACES": "true"}, "workspaces only through a server"),
        ("mysql://me:secret@/runs", {}, "No module named 'MySQLdb'.*pip install mysqlclient"),
    ],
)
def test_a_store_that_cannot_be_used_is_refused_by_name(
    address, variables, named, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "meta_path", [Without("MySQLdb"), *sys.meta_path])
    for name, value in (variables | {"MLFLOW_TRACKING_URI": address}).items():
        monkeypatch.setenv(name, value)
    for command in (["ls"], ["run", "-q", *TINY.split()]):
        assert main(command) != 0
        (said,) = capsys.readouterr().err.splitlines()
        assert re.search(named, said) and "secret" not in said
    assert not any(tmp_path.iterdir())


class Without:
    """Hides a module, whether or not it is installed."""

    def __init__(self, name):
        self.name = name

    def find_spec(self, name, *_):
        if name == self.name:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
