"""Stores that hold every kind of result, as the versions that introduced those kinds wrote them."""

import json
import tarfile
from pathlib import Path

import pytest

import basinlab
from basinlab.cli import main


@pytest.fixture
def store(tmp_path):
    with tarfile.open(Path(__file__).with_name("version_0.3.0.tar.xz")) as tar:
        tar.extractall(tmp_path, filter="data")
    return tmp_path / "results"


@pytest.fixture
def stored(store):
    """For the sweeps of saddles, forks and splits, by id: each table's rows and the sums of its columns."""
    return json.loads((store.parent / "expected.json").read_text())


def test_every_table_has_the_values_that_it_was_stored_with(store, stored):
    names = set()
    for sweep_id, tables in stored.items():
        found = basinlab.load(sweep_id, store).tables()
        for name, expected in tables.items():
            sums = found[name][list(expected["sums"])].astype(float).sum().to_dict()
            assert len(found[name]) == expected["rows"], name
            assert sums == pytest.approx(expected["sums"], nan_ok=True), name
        names |= tables.keys()
    assert names >= {"saddles", "hops", "clusters", "pairs", "examples", "recency"}


def test_the_stored_weights_give_the_stored_losses(store, stored):
    saddles, forks, _ = (basinlab.load(sweep_id, store) for sweep_id in stored)
    table = saddles.table("saddles")
    losses = [saddles.landscape(0).loss(saddles.saddle_weights(0, each)) for each in table["saddle"]]
    assert losses == pytest.approx(table["loss"].tolist(), rel=1e-5)
    losses = forks.landscape(1).loss(forks.weights(1))
    assert losses == pytest.approx(forks.cell_members(1)["loss"].to_numpy(), rel=1e-4)


@pytest.mark.slow
def test_each_sweep_is_shown_and_drawn(store, stored, tmp_path):
    for sweep_id in stored:
        assert main(["show", sweep_id, "--store", str(store)]) == 0
        assert main(["figures", sweep_id, "--store", str(store), "--out", str(tmp_path / sweep_id)]) == 0
        assert (tmp_path / sweep_id / "report.html").exists()
