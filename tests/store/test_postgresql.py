"""A real PostgreSQL server, on a Unix socket of its own, as the store."""

import glob
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sql
from commands import assert_same_bits, statuses, until
from old_schemas import MLFLOW_3_17, make_old

import basinlab
from basinlab.cli import main

TINY = "population.inits=8 train.epochs=10"
_numbers = itertools.count()


def query(uri, statement):
    with sql.create_engine(uri, poolclass=sql.NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
        result = connection.execute(sql.text(statement))
        return result.all() if result.returns_rows else None


@pytest.fixture(scope="module")
def server():
    """A function from a database's name to its URI."""
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not initdb:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    programs = Path(initdb).resolve().parent
    # Not under pytest's folder, which only its owner may enter, and whose path may be too long for a socket.
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        subprocess.run(
            [initdb, "-D", "data", "-U", "me", "-A", "trust", "-E", "UTF8", "-N"], check=True, **options
        )
        process = subprocess.Popen(
            [programs / "postgres", "-D", "data", "-F", "-h", "", "-k", folder], **options
        )
        try:
            ready = [programs / "pg_isready", "-q", "-h", folder, "-U", "me", "-d", "postgres"]
            until(lambda: subprocess.run(ready).returncode == 0, seconds=60)
            yield lambda name: f"postgresql+psycopg://me:secret@/{name}?host={folder}"
        finally:
            process.send_signal(signal.SIGINT)
            process.wait()


@pytest.fixture
def store(server, tmp_path, monkeypatch):
    for name in ("XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.delenv("MLFLOW_DEFAULT_ARTIFACT_ROOT", raising=False)
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    name = f"store{next(_numbers)}"
    query(server("postgres"), f"CREATE DATABASE {name}")
    return server(name)


def test_files_go_to_one_named_place_whatever_the_working_directory(
    run, store, afresh, trained, tmp_path, monkeypatch, caplog
):
    assert main(["ls", "--store", store]) == 1 and main(["run", "--dry-run", f"store='{store}'"]) == 0
    assert not query(store, "SELECT * FROM pg_tables WHERE schemaname = 'public'")

    first = run(f"{TINY} seed=0,1")
    assert not list(Path.cwd().iterdir()) and str(tmp_path / "XDG_DATA_HOME") in caplog.text
    assert len(list((tmp_path / "XDG_DATA_HOME").rglob("weights.npz"))) == 2
    assert not query(store, "SELECT * FROM experiments WHERE artifact_location LIKE '%mlruns%'")
    monkeypatch.chdir(tmp_path)
    assert run(f"{TINY} seed=0,1").cells["run_id"].equals(first.cells["run_id"]) and len(trained) == 2
    assert_same_bits(basinlab.load(store=store), afresh(f"{TINY} seed=0,1"))


def test_a_client_that_cannot_see_the_files_marks_no_run(run, store, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DEFAULT_ARTIFACT_ROOT", "../shared é")
    first = run(TINY)
    shared = (tmp_path / "shared é").rename(tmp_path / "unmounted")
    with pytest.raises(basinlab.StoreError, match=r"cannot be seen from here.*shared é") as refusal:
        run(TINY)
    assert "secret" not in str(refusal.value)
    assert statuses(first) == ["FINISHED"] * 3 and not (tmp_path / "shared é").exists()

    shared = shared.rename(tmp_path / "shared é")
    assert run(TINY).cells["run_id"][0] == first.cells["run_id"][0] and len(trained) == 1
    next(shared.rglob("weights.npz")).unlink()
    assert statuses(run(TINY)).count("FAILED") == 1 and len(trained) == 2


def test_an_outdated_database_is_read_through_a_copy_and_never_migrated(run, store, afresh):
    sweep = afresh(TINY)
    database = sweep.store.location.database
    make_old(store, database)
    query(store, f"UPDATE runs SET artifact_uri = replace(artifact_uri, 'basinlab:', '{database.parent}')")
    assert_same_bits(basinlab.load(store=store), sweep)
    with pytest.raises(basinlab.StoreError, match=r"mlflow db upgrade 'postgresql\+psycopg://me:\*\*\*@"):
        run(TINY)
    assert query(store, "SELECT * FROM alembic_version") == [(MLFLOW_3_17,)]


def test_a_server_that_is_not_there_takes_one_line(tmp_path, capsys):
    assert main(["ls", "--store", f"postgresql+psycopg://me@/none?host={tmp_path}&password=secret"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("basinlab: cannot open the store") and "secret" not in line
