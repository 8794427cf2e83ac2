"""`basinlab rm`."""

import io
import re

import pandas as pd
import pytest

import basinlab
from basinlab.cli import main
from basinlab.runner.journal import CheckpointJournal
from basinlab.store.records import list_sweeps
from basinlab.store.tracking import NOTE_TAG, Store

TINY = "population.inits=8 train.epochs=10"


def sizes(store):
    return {path: path.stat().st_size for path in (store / "artifacts").rglob("*") if path.is_file()}


@pytest.fixture
def rm(store, monkeypatch, capsys):
    def run(*words, answer=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        return main(["rm", *words, "--store", str(store)]), "".join(capsys.readouterr())

    return run


def test_it_asks_and_keeps_what_other_sweeps_use(run, store, rm, trained):
    stays = run(f"{TINY} seed=1,0")
    tables, only_its = stays.tables(), sizes(store)
    goes = run(f"{TINY} data=xor,or seed=0,2 theory.enabled=false timing.enabled=true")
    before, database = sizes(store), (store / "mlflow.db").read_bytes()
    for answer in ("", "\n", "no\n"):
        status, said = rm(goes.id[:6], answer=answer)
        assert status == 1 and "nothing is removed" in said
    assert sizes(store) == before and (store / "mlflow.db").read_bytes() == database
    assert "1 sweep, 3 cells, 1 data set, 1 stored measurement (" in said and "other sweeps: 1 cell." in said
    freed = sum(before.values()) - sum(only_its.values())
    assert float(re.search(r"\(([\d.]+) kB\)", said)[1]) == pytest.approx(freed / 1000, abs=0.051)

    assert rm(goes.id[:6], answer="y\n")[0] == 0
    assert sizes(store) == only_its and list_sweeps(Store(store))["sweep"].tolist() == [stays.id]
    for name, table in basinlab.load(store=store).tables().items():
        pd.testing.assert_frame_equal(table, tables[name])
    shared = stays.store.client.get_run(stays.listing(1).run_id)
    assert goes.id[:8] not in str(shared.data.tags) + str(stays.store.study_tags(shared.info.experiment_id))
    assert shared.data.tags["basinlab.cell"] == "1" and stays.id in shared.data.tags[NOTE_TAG]

    assert rm(stays.id, "--yes")[0] == 0 and not any((store / "artifacts").iterdir())
    trained.clear()
    assert run(f"{TINY} seed=1,0").members.equals(stays.members) and len(trained) == 2


def test_a_sweep_that_is_stored_while_the_question_waits_keeps_its_cells(run, rm, monkeypatch):
    first, later = run(TINY), []
    monkeypatch.setattr("builtins.input", lambda question: (later.append(run(TINY)), "y")[1])
    status, said = rm(first.id)
    assert status == 1 and "changed in the meantime" in said and len(later[0].members) == 8


def test_a_damaged_sweep_protects_the_cells_until_it_is_removed_itself(run, store, rm):
    first, damaged = run(TINY), run(f"{TINY} seed=0,1")
    (store / "artifacts" / damaged.id / "artifacts/sweep.json").write_text("{")
    before = sizes(store)
    for words, status in (
        ([], 2),
        ([""], 2),
        (["zz", "-y"], 1),
        ([first.id, "-y"], 1),
        (["--unlisted", "-y"], 1),
    ):
        assert rm(*words)[0] == status and sizes(store) == before
    assert rm(damaged.id, "-y")[0] == 0
    assert "To remove for good: 1 cell (" in rm("--unlisted", "-y")[1]
    assert rm("--unlisted") == (0, "There is nothing to remove.\n")
    assert len(basinlab.load(store=store).members) == 8


def test_the_checkpoints_of_an_abandoned_analysis_go_with_their_cell_or_as_unlisted(
    run, store, rm, monkeypatch
):
    def add(self, rows, results):
        usual(self, rows, results)
        raise KeyboardInterrupt

    sweeps, usual = [run(f"{TINY} loss.l2=1e-4 seed={seed}") for seed in (0, 1)], CheckpointJournal.add
    monkeypatch.setattr(CheckpointJournal, "add", add)
    for sweep in sweeps:
        with pytest.raises(KeyboardInterrupt):
            sweep.census(quiet=True)
    assert len(list(store.glob("checkpoints/*"))) == 2
    assert "1 sweep, 1 cell, 1 checkpoint (" in rm(sweeps[0].id, "-y")[1]
    (left,) = store.glob("checkpoints/*")
    assert left.name.startswith(sweeps[1].listing(0).key)
    assert "To remove for good: 1 checkpoint (" in rm("--unlisted", "-y")[1] and not left.exists()
    assert len(basinlab.load(store=store).members) == 8
