import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import basinlab
from basinlab.cli import main


@pytest.fixture
def command(store, capsys, monkeypatch):
    monkeypatch.chdir(store.parent)

    def command(*words, status=0):
        assert main(words) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return command


def test_run_then_look(command, tmp_path):
    printed = command("run", "model=adaline", "-m", "optimizer.lr=0.1,5", "train.epochs=50", "name='[bold]x'")
    sweep = basinlab.load()
    row = sweep.cells.iloc[0]
    assert f"{row['loss_mean']:.3g} [{row['loss_low']:.3g}, {row['loss_high']:.3g}]" in printed
    assert "100/100" in printed and "[bold]x" in printed and f"basinlab ui {sweep.id[:8]}" in printed
    assert "optimizer.lr=0.1,5" in command("ls") and "100/100" in command("show", sweep.id[:6])

    command("export", "--out", "tables", "--format", "parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "tables" / "curves.parquet"), sweep.curves)
    command("replay", "--member", "3", "--out", "path.csv")
    path = pd.read_csv(tmp_path / "path.csv")
    assert len(path) == 201 and sorted(path["next_examples"][:4]) == [0, 1, 2, 3]
    np.testing.assert_array_equal(path[["w0", "w1", "w2"]].iloc[-1].astype(np.float32), sweep.weights(0)[3])


def test_faults_take_one_line(command):
    assert command("run", "optimizer.lr=-1", status=2).count("\n") == 1
    assert "no results in elsewhere" in command("show", "--store", "elsewhere", status=1)


def test_hydras_flags_print_the_config(command):
    assert "name: adam" in command("run", "--cfg", "job", "-p", "optimizer", "optimizer=adam")
    assert "- 3\n" in command("run", "experiment=iris_minima", "--cfg", "job", "-p", "model")


def test_help_imports_nothing_heavy():
    script = "import sys; sys.modules.update(jax=None, mlflow=None, numpy=None, hydra=None)\n"
    script += "import basinlab.__main__"
    printed = subprocess.run(
        [sys.executable, "-c", script, "--help"], check=True, capture_output=True, text=True
    )
    assert "replay" in printed.stdout
