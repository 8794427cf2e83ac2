"""Packing a sweep, opening the bundle, and training it again somewhere else."""

import io
import json
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from zipfile import ZipFile

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import basinlab
from basinlab import InputError, StoreError, figures
from basinlab.cli import main
from basinlab.report.agreement import agreement

TINY = "population.inits=4 train.epochs=5"
LOSS = """
import pathlib
from parts.powers import POWER

pathlib.Path({mark!r}).touch()

def loss(outputs, targets):
    return ((outputs - targets) ** POWER).sum()

def first(params, landscape):
    return params[0][0, 0]
"""
SCRIPT = """
import sys
import numpy as np
import basinlab
from scales import SCALES

x = np.load(sys.argv[1])
settings = {"population.inits": 4, "train.epochs": 3, "census.enabled": False, "figures.enabled": False}
for scale in SCALES:
    loss = lambda outputs, targets: scale * ((outputs - targets) ** 2).sum()
    metrics = {"size": lambda params, landscape: abs(params[0]).sum()}
    basinlab.run(settings, data=(x, np.sin(x[:, 0])), loss=loss, metrics=metrics, quiet=True)
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The author's working directory."""
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    yield tmp_path / "home"
    for name in ("my_loss", "parts", "parts.powers", "parts.base"):
        sys.modules.pop(name, None)


@pytest.fixture
def leave(tmp_path, home, monkeypatch, _empty_store):
    """Goes to a reader's machine, which has the bundle and none of the author's files."""

    def leave():
        shutil.rmtree(tmp_path / "results", ignore_errors=True)
        shutil.copytree(_empty_store, tmp_path / "reader" / "results")
        shutil.move(home / "paper.zip", tmp_path / "reader")
        monkeypatch.chdir(tmp_path / "reader")
        shutil.rmtree(home)

    return leave


def edit(name_ends, change):
    with ZipFile("paper.zip") as file:
        contents = {name: file.read(name) for name in file.namelist()}
    with ZipFile("paper.zip", "w") as file:
        for name, content in contents.items():
            file.writestr(name, change(content) if name.endswith(name_ends) else content)


@pytest.fixture
def own(run, home, tmp_path):
    """A sweep with the user's own loss, metric, data file and initial weights."""
    (home / "parts").mkdir()
    (home / "parts" / "powers.py").write_text("from .base import TWO\nPOWER = 2 * TWO\n")
    (home / "parts" / "base.py").write_text("TWO = 2\n")
    (home / "my_loss.py").write_text(LOSS.format(mark=str(tmp_path / "ran")))
    (home / "unrelated.py").write_text("PASSWORD = 1\n")
    rng = np.random.default_rng(0)
    pd.DataFrame(rng.normal(size=(20, 3)), columns=["a", "b", "y"]).to_csv(home / "table.csv", index=False)
    np.save(home / "inits.npy", rng.normal(size=(3, 9)) / 4)
    files = (
        f"data=file data.path={home}/table.csv data.target=y init=file init.path=inits.npy model.hidden=[2]"
    )
    return run(
        f"{files} train.epochs=4 loss._target_=my_loss.loss train.metrics=[my_loss.first] optimizer.lr=0.01"
    )


@pytest.mark.slow
def test_a_bundle_opens_whole_without_its_store_and_is_never_changed(run, store, leave, capsys):
    run(f"{TINY} seed=7")
    sweep = run(f"{TINY} optimizer.lr=1,2 loss.l2=1e-3 census.enabled=true")
    run(f"{TINY} optimizer.lr=1,2 loss.l2=1e-3 fits.enabled=true")
    tables, weights, shares = sweep.tables(), sweep.weights(1, "settled"), figures.shares.table(sweep)
    assert main(["bundle", sweep.id[:8], "--store", str(store), "--out", "paper.zip"]) == 0
    leave()
    opened, names = basinlab.load(store="paper.zip"), ZipFile("paper.zip").namelist()
    command = sweep.provenance["command"].replace(f" {shlex.quote(f'store={str(store)!r}')}", "")
    assert (opened.id, opened.provenance) == (sweep.id, sweep.provenance | {"command": command})
    for name, table in opened.tables().items():
        pd.testing.assert_frame_equal(table, tables.pop(name))
    assert not tables and np.array_equal(opened.weights(1, "settled"), weights)
    pd.testing.assert_frame_equal(figures.shares.table(opened), shares)
    assert (
        len({name.split("/")[1] for name in names if "/" in name}) == 4
    )  # the sweep, its data and two cells
    assert not any("/fits/" in name for name in names)
    assert f"jax=={jax.__version__}" in ZipFile("paper.zip").read("requirements.txt").decode()
    for command in ("ls", "show", "export"):
        assert main([command, "--store", "paper.zip"]) == 0
    assert command in capsys.readouterr().out
    with pytest.raises(StoreError, match="is a bundle, which cannot be changed"):
        opened.census()
    assert main(["ui", "--no-browser", "--store", "paper.zip"]) == 1
    assert basinlab.reproduce("paper.zip", quiet=True).verdict == "identical"


def test_own_code_is_packed_and_runs_only_when_it_is_trained_again(own, leave, tmp_path, capsys):
    weights = own.weights(0)
    assert basinlab.bundle(own, "paper.zip") == ["my_loss.py", "parts/base.py", "parts/powers.py"]
    leave()
    (tmp_path / "ran").unlink()
    sys.modules.pop("my_loss")
    assert main(["figures", "--store", "paper.zip"]) == main(["export", "--store", "paper.zip"]) == 0
    assert not (tmp_path / "ran").exists()
    for _ in range(2):  # never from the store
        assert main(["reproduce", "paper.zip", "--out", "check"]) == 0
        printed = capsys.readouterr()
        assert "Trained 1 cell" in printed.err and "Verdict: identical" in printed.out
    assert (tmp_path / "ran").exists() and "my_loss" not in sys.modules
    assert np.array_equal(basinlab.load().weights(0), weights)
    assert "first_mean" in set(pd.read_csv("check/agreement-results.csv")["result"])
    edit("my_loss.py", lambda text: text.replace(b"[0, 0]", b"[0, 0] + 100"))
    assert main(["reproduce", "paper.zip"]) == 1
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines() if "NO" in line] == [
        "first_mean"
    ]


def test_code_that_has_changed_or_is_gone_is_not_packed(own, home):
    (home / "parts" / "base.py").write_text("TWO = 1 + 0\n")
    with pytest.raises(InputError, match="has changed since cell 0 was trained"):
        basinlab.bundle(own, "paper.zip")
    (home / "my_loss.py").unlink()
    with pytest.raises(InputError, match="my_loss"):
        basinlab.bundle(own, "paper.zip")
    assert not (home / "paper.zip").exists()


@pytest.mark.slow
def test_objects_without_a_script_are_asked_for(run, home):
    objects = {"loss": lambda o, t: jnp.abs(o - t).sum(), "metrics": {"w": lambda p, _: p[0].sum()}}
    basinlab.bundle(run(TINY, **objects), "paper.zip")
    with pytest.raises(InputError, match="no script that makes them"):
        basinlab.reproduce("paper.zip")
    objects["optimizer"] = "sgd"  # as `run` takes it
    assert basinlab.reproduce("paper.zip", "../results", quiet=True, **objects).verdict == "identical"


@pytest.mark.slow
def test_a_script_gives_its_closures_again(home, leave):
    (home / "train.py").write_text(SCRIPT)
    (home / "scales.py").write_text("SCALES = 1, 2\n")
    np.save("x.npy", np.random.default_rng(0).normal(size=(20, 2)))
    subprocess.run([sys.executable, "train.py", "x.npy"], check=True)
    assert basinlab.bundle(basinlab.load(), "paper.zip") == ["scales.py", "train.py"]
    with pytest.raises(InputError, match=r"FileNotFoundError.*--include"):
        basinlab.reproduce("paper.zip")
    assert main(["bundle", "--out", "paper.zip", "--include", "x.npy"]) == 0
    leave()
    assert basinlab.reproduce("paper.zip", quiet=True).verdict == "identical"


@pytest.mark.slow
def test_the_manuals_example(home):
    page = (Path(__file__).parents[2] / "docs" / "paper.md").read_text("utf-8")
    exec(page.split("```python\n")[1].split("```")[0], names := {})
    assert "optimizer.name (sgd, adam)" in names["sheet"].note and (home / "curves.pdf").exists()
    assert basinlab.load().provenance["reproduces"] == names["adam"].id


def test_config_files_are_packed_where_the_command_names_them(run, home):
    (home / "conf" / "optimizer").mkdir(parents=True)
    (home / "conf" / "optimizer" / "slow.yaml").write_text("defaults: [sgd]\nlr: 0.01\n")
    (home / "mine.yaml").write_text("seed: 3\n")
    sweep = run(f"{TINY} experiment=mine.yaml optimizer=slow census.enabled=false", config_dir="conf")
    assert basinlab.bundle(sweep, "paper.zip") == ["conf/optimizer/slow.yaml", "mine.yaml"]


def test_a_bundle_names_none_of_the_authors_folders(run, home, tmp_path, monkeypatch):
    (home / "train.py").touch()
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(home / "train.py"), raising=False)
    monkeypatch.setattr(sys, "argv", ["train.py"])
    x = np.linspace(0, 1, 8)
    sweep = run(f"{TINY} figures.enabled=true figures.draw=[curves]", data=(x[:, None], x))
    assert all(str(tmp_path) in sweep.provenance[key] for key in ("command", "directory", "script"))
    basinlab.bundle(sweep, "paper.zip")
    with ZipFile("paper.zip") as file:
        assert {"report.html", "curves.json"} <= {Path(name).name for name in file.namelist()}
        assert [name for name in file.namelist() if tmp_path.name.encode() in file.read(name)] == []
    assert basinlab.load(store="paper.zip").provenance["script"] == "train.py"


def test_the_verdict_follows_the_weights_and_the_intervals(run):
    base = "data=iris population.inits=4 train.epochs=2"
    before, near, far = (run(f"{base} optimizer.lr={lr}") for lr in (0.1, 0.10001, 0.0001))
    found = agreement(before, near)
    a, b = before.weights(0), near.weights(0)
    assert (found.verdict, found.cells["identical"][0]) == ("consistent", 0)
    assert found.cells["distance_max"][0] == pytest.approx(
        max(np.linalg.norm(a - b, axis=1) / np.linalg.norm(a, axis=1)), rel=1e-4
    )
    assert agreement(before, far).verdict == "different"


def test_results_that_were_edited_are_found_out(run, home, store):
    basinlab.bundle(run(TINY), "paper.zip")

    def improved(text):
        record = json.loads(text)
        record["cells"][0]["summary"] |= {"loss_mean": 1e-4, "loss_low": 0, "loss_high": 2e-4}
        return json.dumps(record)

    edit("sweep.json", improved)
    found = basinlab.reproduce("paper.zip", store, quiet=True)
    assert (found.verdict, found.results.query("not same")["result"].tolist()) == ("different", ["loss_mean"])


@pytest.mark.slow
def test_a_sweep_of_the_first_format_is_packed_and_trained_again(home):
    with tarfile.open(Path(__file__).parents[1] / "store" / "format_1.tar.xz") as tar:
        tar.extractall(home, filter="data")
    basinlab.bundle(basinlab.load(), "paper.zip")
    pd.testing.assert_frame_equal(basinlab.load(store="paper.zip").members, basinlab.load().members)
    assert basinlab.reproduce("paper.zip", quiet=True).cells["distance_max"][0] < 1e-4


def test_faults_are_named_and_no_file_of_the_users_is_replaced(run, home):
    sweep, other = run(TINY), io.BytesIO()
    with ZipFile(other, "w") as file:
        file.writestr("thesis.tex", "mine")
    (home / "mine.zip").write_bytes(other.getvalue())
    for path, include, message in [
        ("mine.zip", (), "is not a bundle"),
        ("a.tar", (), "ends in .zip"),
        ("a.zip", ["none"], "does not exist"),
    ]:
        with pytest.raises(InputError, match=message):
            basinlab.bundle(sweep, path, include)
    assert [(path.name, path.read_bytes()) for path in home.iterdir()] == [("mine.zip", other.getvalue())]
    basinlab.bundle(sweep, "paper.zip")
    whole = (home / "paper.zip").read_bytes()
    (home / "cut.zip").write_bytes(whole[: len(whole) // 2])
    for name, message in [
        ("mine.zip", "no bundle.json"),
        ("cut.zip", "damaged"),
        ("none.zip", "No such file"),
    ]:
        with pytest.raises(StoreError, match=message):
            basinlab.load(store=name)
    at = whole.index(b"weights.npz") + 200
    (home / "paper.zip").write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    with pytest.raises(StoreError, match="damaged"):
        basinlab.load(store="paper.zip").weights(0)
