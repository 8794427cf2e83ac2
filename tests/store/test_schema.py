"""A database that an older or a newer MLflow made."""

import gc
import shutil
import signal
import sqlite3
import tempfile
from contextlib import closing

import pytest
from commands import PLAIN, Command, assert_same_bits, at_call
from old_schemas import MLFLOW_3_17, make_old

import basinlab
from basinlab.cli import main
from basinlab.store import schema

TINY = "population.inits=8 train.epochs=10 loss.l2=1e-2 optimizer.lr=0.1,1"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def execute(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement).fetchall()


def dump(database):
    with closing(sqlite3.connect(database)) as connection:
        return list(connection.iterdump())


@pytest.fixture(scope="module")
def current(tmp_path_factory, _empty_store):
    folder = shutil.copytree(_empty_store, tmp_path_factory.mktemp("current") / "store")
    return basinlab.run([f"store='{folder}'", *PLAIN, *TINY.split(), "census.enabled=true"], quiet=True)


@pytest.fixture(scope="module")
def _old(tmp_path_factory, current):
    folder, database = tmp_path_factory.mktemp("old"), current.store.location.database
    shutil.copytree(database.with_name("artifacts"), folder / "artifacts")
    make_old(f"sqlite:///{folder}/mlflow.db", database)
    return folder


@pytest.fixture
def store(_old, tmp_path):
    return shutil.copytree(_old, tmp_path / "results")


@pytest.mark.parametrize("outdated", [True, False])
def test_looking_changes_nothing(current, store, tmp_path, monkeypatch, capsys, outdated):
    store = store if outdated else current.store.location.database.parent
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.chdir(tmp_path)
    before = contents(store)
    for words in ("ls", "show", "export", "figures --draw spread", "compare", "replay"):
        assert main([*words.split(), "--store", str(store)]) == 0
    assert current.id[:8] in capsys.readouterr().out
    assert main(["run", "--dry-run", f"store='{store}'", *TINY.split()]) == 0
    assert "0 of 2 cells to train" in capsys.readouterr().out
    assert_same_bits(basinlab.load(store=store), current)
    assert contents(store) == before
    gc.collect()
    assert not list(temporary.glob("basinlab-*"))


@pytest.mark.parametrize("how", ["run", "census"])
def test_writing_migrates_basinlabs_own_store_after_a_backup(current, run, store, trained, caplog, how):
    before = dump(store / "mlflow.db")
    written = run(TINY) if how == "run" else basinlab.load(store=store).census(sample=4, quiet=True)
    assert dump(store / "mlflow.db.backup") == before and "mlflow.db.backup" in caplog.text
    assert execute(store / "mlflow.db", "SELECT * FROM alembic_version") != [(MLFLOW_3_17,)]
    loaded = basinlab.load(store=store)
    assert loaded.store.copy is None and loaded.id == written.id and not trained
    assert loaded.cells.equals(written.cells)
    assert_same_bits(loaded, current)


@pytest.mark.parametrize(
    "theirs",
    [
        "UPDATE experiments SET artifact_location = '/home/me/mlruns/0' WHERE name = 'Default'",
        "INSERT INTO experiments (name, artifact_location, lifecycle_stage) VALUES ('mine', '/x', 'active')",
        "INSERT INTO runs (run_uuid, experiment_id) VALUES ('mine', 0)",
    ],
)
def test_writing_refuses_anyone_elses_database_with_the_command(run, store, theirs):
    execute(store / "mlflow.db", theirs)
    before = contents(store)
    for action in (lambda: run(TINY), lambda: basinlab.load(store=store).census(quiet=True)):
        with pytest.raises(basinlab.StoreError, match=f"mlflow db upgrade sqlite:///{store}/mlflow.db$"):
            action()
    assert contents(store) == before


def test_a_kill_during_the_migration_leaves_the_database_as_it_was(run, store, tmp_path):
    before = dump(store / "mlflow.db")
    kill = at_call("alembic.runtime.migration:HeadMaintainer.update_to_step", 2, "os.kill(os.getpid(), 9)")
    assert Command(store, TINY, tmp_path / "log", kill).wait() == -signal.SIGKILL
    assert dump(store / "mlflow.db") == before
    run(TINY)
    assert not list(store.glob("*draft*"))


def test_what_another_program_writes_during_the_migration_is_not_lost(run, store, monkeypatch):
    usual, rename = schema._upgrade, "UPDATE runs SET name = 'renamed'"
    monkeypatch.setattr(
        schema, "_upgrade", lambda draft: (usual(draft), execute(store / "mlflow.db", rename))
    )
    with pytest.raises(basinlab.StoreError, match="another program wrote to it"):
        run(TINY)
    assert execute(store / "mlflow.db", "SELECT DISTINCT name FROM runs") == [("renamed",)]


def test_a_newer_schema_is_refused_untouched(run, store):
    execute(store / "mlflow.db", "UPDATE alembic_version SET version_num = 'future'")
    before = contents(store)
    for action in (lambda: run(TINY), lambda: basinlab.load(store=store)):
        with pytest.raises(basinlab.StoreError, match=r"schema \(future\).*upgrade MLflow"):
            action()
    assert contents(store) == before


def test_looking_adds_no_tables_to_another_programs_database(tmp_path, capsys):
    execute(database := tmp_path / "notes.db", "CREATE TABLE notes (text)")
    before = contents(tmp_path)
    assert main(["ls", "--store", f"sqlite:///{database}"]) == 1 and "no results" in capsys.readouterr().err
    assert main(["run", "--dry-run", f"store='sqlite:///{database}'"]) == 0
    assert contents(tmp_path) == before
