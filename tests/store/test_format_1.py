"""A store of the first format, which every version must open. Its figures are checked against its weights."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import basinlab
from basinlab.cli import main

INPUTS, TARGETS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


@pytest.fixture
def store(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as tar:
        tar.extractall(tmp_path, filter="data")
    return tmp_path / "results"


def outputs(weights):
    hidden, last = weights[:6].reshape(2, 3).astype(float), weights[6:].astype(float)
    return 1 / (1 + np.exp(-last[0] - np.tanh(hidden[:, 0] + INPUTS @ hidden[:, 1:].T) @ last[1:]))


def losses(rows):
    return [np.mean((outputs(w) - TARGETS) ** 2) / 2 + 1e-4 / 2 * np.sum(w.astype(float) ** 2) for w in rows]


def test_it_opens_whole(store):
    sweep, expected = basinlab.load(store=store), json.loads((store.parent / "expected.json").read_text())
    assert (sweep.id, sweep.name, sweep.varied) == (expected["id"], "format-1", ["optimizer.lr"])
    tables = sweep.tables()
    for name, (rows, columns) in expected["tables"].items():
        assert len(tables[name]) == rows and len(tables[name].columns) >= columns
    assert sweep.cells["optimizer.lr"].tolist() == [0.3, 1e30] and sweep.cells["diverged"].tolist() == [0, 8]
    np.testing.assert_array_equal(sweep.data(0).inputs, INPUTS)

    members, curves = sweep.members.query("cell == 0"), sweep.curves.query("cell == 0")
    assert members[["init", "order"]].to_numpy().tolist() == [[k // 2, k % 2] for k in range(8)]
    np.testing.assert_allclose(members["loss"], losses(sweep.weights(0)), rtol=1e-4)
    for at, epoch in (("start", 0), (10, 10)):
        np.testing.assert_allclose(
            curves["loss"][curves["epoch"] == epoch], losses(sweep.weights(0, at)), rtol=1e-4
        )
    np.testing.assert_allclose(
        sweep.predict(0, INPUTS)[..., 0], list(map(outputs, sweep.weights(0))), atol=1e-5
    )
    assert all(len(array) == 8 for array in sweep.state(0).values()) and sweep.state(0)

    minima = sweep.minima.query("cell == 0").set_index("minimum")
    assert minima["count"].sum() == 8 and minima["loss"][0] == pytest.approx(0.00458739, abs=1e-8)
    np.testing.assert_allclose(
        minima["loss"][members["minimum"]], losses(sweep.weights(0, "settled")), rtol=1e-8
    )


def test_the_commands_read_it_and_new_sweeps_join_it(store, run, tmp_path, capsys):
    old = basinlab.load(store=store)
    assert main(["export", "--store", str(store), "--out", str(tmp_path / "tables")]) == 0
    assert len((tmp_path / "tables/members.csv").read_text().splitlines()) == 1 + 16
    new = run("population.inits=8 train.epochs=10")
    capsys.readouterr()
    assert main(["ls", "--store", str(store)]) == 0
    listed = capsys.readouterr().out
    assert old.id[:8] in listed and new.id[:8] in listed
    assert basinlab.load(old.id, store).members.equals(old.members)
