"""Several users of one real `mlflow server` on loopback, with accounts or with workspaces."""

import secrets
import shutil
from pathlib import Path

import mlflow
import pytest
import requests
from servers import mlflow_server

import basinlab
from basinlab.cli import main

TINY = "population.inits=8 train.epochs=10"

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path, _empty_store, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return shutil.copytree(_empty_store, tmp_path / "server")


@pytest.mark.parametrize("others_may", ["READ", "NO_PERMISSIONS"])
def test_two_users_of_a_server_with_accounts(run, folder, others_may, monkeypatch, trained, caplog, capsys):
    passwords = {name: secrets.token_hex(12) for name in ("admin", "first", "second")}
    settings = (Path(mlflow.__file__).parent / "server/auth/basic_auth.ini").read_text()
    # Without the cache, the server hashes the password for every request.
    settings = settings.replace("= READ", f"= {others_may}") + "\nauth_cache_ttl_seconds = 600\n"
    (folder / "auth.ini").write_text(settings)
    environment = {
        "MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini"),
        "MLFLOW_AUTH_ADMIN_PASSWORD": passwords["admin"],
        "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex(16),
    }

    def log_in(name):
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", name)
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", passwords[name])

    with mlflow_server(folder, "--app-name=basic-auth", **environment) as (store, _):
        for name in ("first", "second"):
            account = {"username": name, "password": passwords[name]}
            address = f"{store}/api/2.0/mlflow/users/create"
            requests.post(address, json=account, auth=("admin", passwords["admin"])).raise_for_status()
        assert main(["ls", "--store", store]) == 1 and "not authenticated" in capsys.readouterr().err

        log_in("first")
        theirs = run(f"{TINY} store='{store}'")
        members = theirs.members
        log_in("second")
        for _ in range(2):
            own = run(f"{TINY} data=xor,or timing.enabled=true store='{store}'")
        assert "yours go to 'basinlab (2)'" in caplog.text and "basinlab data" not in caplog.text
        assert len(trained) == (2 if others_may == "READ" else 3)  # a cell that can be read is copied
        assert own.data(1).targets.ravel().tolist() == [0, 1, 1, 1]
        assert main(["rm", theirs.id, "--store", store, "--yes"]) == 1
        assert main(["rm", own.id, "--store", store, "--yes"]) == 0

        log_in("first")
        assert basinlab.load(theirs.id, store).members.equals(members)
        assert main(["rm", theirs.id, "--store", store, "--yes"]) == 0
        log_in("second")
        assert basinlab.load(store=store).data(0).targets.ravel().tolist() == [0, 1, 1, 0]


def test_each_workspace_of_a_server_is_a_store(run, folder, monkeypatch, capsys, trained):
    with mlflow_server(folder, "--enable-workspaces") as (store, _):
        sweeps = {}
        for name in ("one", "two"):
            requests.post(f"{store}/api/3.0/mlflow/workspaces", json={"name": name}).raise_for_status()
            monkeypatch.setenv("MLFLOW_WORKSPACE", name)
            sweeps[name] = run(f"{TINY} store='{store}'")
        monkeypatch.setenv("MLFLOW_WORKSPACE", "one")
        loaded = basinlab.load(store=store)
        assert loaded.id == sweeps["one"].id and len(loaded.members) == 8 and len(trained) == 2
        monkeypatch.setattr("signal.signal", lambda *_: None)
        assert main(["ui", "--store", store]) == 0 and "&workspace=one" in capsys.readouterr().out
