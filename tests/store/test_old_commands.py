"""A command that basinlab 0.1 recorded gives its result again, or refuses."""

import html
import shlex
import tarfile
from pathlib import Path

import numpy as np
import pytest

import basinlab
from basinlab.cli import main
from basinlab.report.page import report
from basinlab.store.old_commands import pinned
from basinlab.store.records import list_sweeps, rewrite_sweep

IRIS = {
    "data.name": "iris",
    "init.name": "normal",
    "optimizer.name": "sgd",
    "optimizer.lr": 0.4,
    "model.hidden": [2],
}
PINS, REFUSAL = "'model.hidden=[2]' optimizer.lr=0.4", "+sweep.expect=unchecked"


@pytest.mark.parametrize(
    "words, cells, varied, added",
    [
        ("data=iris", [{}], [], PINS),
        ("optimizer.lr=auto", [{}], [], PINS),
        ("model=mlp,adaline", [{}, {"model.hidden": []}], ["model.name"], PINS),
        ("optimizer.lr=0.4,1", [{}, {"optimizer.lr": 1}], ["optimizer.lr"], "'model.hidden=[2]'"),
        ("optimizer.lr=auto,1", [{}, {"optimizer.lr": 1}], ["optimizer.lr"], f"'model.hidden=[2]' {REFUSAL}"),
        ("data=iris,xor", [{}, {"optimizer.lr": 1}], ["data.name"], f"'model.hidden=[2]' {REFUSAL}"),
        ("optimizer.name=dpsgd", [{"optimizer.name": "dpsgd"}], [], f"{PINS} {REFUSAL}"),
        ("'+data={seed:3}'", [{}], [], f"{PINS} {REFUSAL}"),
        ("init=file", [{"init.name": "file", "init.path": "w.npy"}], [], f"init.grid=true {PINS} {REFUSAL}"),
        ("seed=0", [{"data.name": "file"}], [], f"{PINS} +sweep.expect=python-unchecked"),
    ],
)
def test_what_is_added_to_a_command(words, cells, varied, added):
    configs = [IRIS | cell for cell in cells]
    command = pinned(f"basinlab run -m {words}", configs, varied)
    assert command == f"basinlab run -m {words} {added}"
    assert pinned(command, configs, varied) == command


def test_a_command_that_relied_on_old_defaults_gives_the_stored_weights(run):
    old_defaults = "model.hidden=[2] optimizer.lr=0.01"
    sweep = run(f"data=iris optimizer.name=adadelta train.epochs=1 population.inits=2 {old_defaults}")
    # As 0.1 stored it.
    del sweep.configs[0]["init.grid"]
    sweep.provenance["command"] = shlex.join(shlex.split(sweep.provenance["command"])[:-2])
    sweep.provenance["versions"] = "python 3.11.7, basinlab 0.1.0"
    rewrite_sweep(sweep.store, sweep.id, sweep.manifest)

    command = basinlab.load(store=sweep.store.location.database).provenance["command"]
    assert list_sweeps(sweep.store)["command"].tolist() == [command]
    overrides = shlex.split(command)[3:]
    np.testing.assert_array_equal(basinlab.run(overrides, quiet=True).weights(0), sweep.weights(0))
    with pytest.raises(basinlab.InputError, match="would not give its recorded result"):
        basinlab.run([*overrides, REFUSAL])


def test_only_an_old_sweep_is_said_to_be_old(run, store, tmp_path, capsys):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as tar:
        tar.extractall(tmp_path / "old", filter="data")
    run("train.epochs=1 population.inits=2")
    for folder, old in ((tmp_path / "old/results", True), (store, False)):
        assert main(["show", "--store", str(folder)]) == 0
        page = html.unescape(report(basinlab.load(store=folder), [], {}, {}).decode())
        for text in (capsys.readouterr().out, page):
            assert ("basinlab 0.1 made this sweep" in text) == ("'model.hidden=[2]'" in text) == old
