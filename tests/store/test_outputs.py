"""What a second command does to an output folder."""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import basinlab
from basinlab.cli import main
from basinlab.store.files import RunFiles
from basinlab.store.outputs import RECORD, write_outputs
from basinlab.store.records import rewrite_sweep

TINY = "population.inits=8 train.epochs=4"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != RECORD}


def write(folder, sweep_id, **texts):
    sweep = SimpleNamespace(id=sweep_id, manifest=SimpleNamespace(cells=[]))
    files = {name: lambda path, text=text: path.write_text(text) for name, text in texts.items()}
    write_outputs(folder, files, sweep)


@pytest.fixture
def command(store, tmp_path):
    return lambda *words: main([*words, "--store", str(store), "--out", str(tmp_path / "out")])


def test_a_second_sweep_replaces_the_first_and_the_users_files_stay(run, command, tmp_path, caplog):
    out = tmp_path / "out"
    run(f"{TINY} online.enabled=true")
    assert command("export") == command("export", "--format", "parquet") == command("ls") == 0
    assert command("figures", "--draw", "spread") == 0
    assert {"members.csv", "members.parquet", "spread.pdf", "sweeps.csv"} <= contents(out).keys()
    mine = {"notes.csv": b"mine", "spread.svg": b"retouched", "members.csv": b"annotated"}
    for name, content in mine.items():
        (out / name).write_bytes(content)

    second = run(f"{TINY} population.inits=5")
    assert command("export") == 0
    kept = {"notes.csv": b"mine", "spread.svg": b"retouched", "members.csv.backup": b"annotated"}
    assert contents(out).keys() == {"cells.csv", "members.csv", "curves.csv", "sweeps.csv", *kept}
    assert kept.items() <= contents(out).items()
    assert pd.read_csv(out / "cells.csv")["run_id"][0] == second.cells["run_id"][0]
    assert all(name in caplog.text for name in ("spread.pdf", "spread.svg", "members.csv.backup"))


def test_a_mistyped_figure_changes_nothing(run, command, tmp_path, capsys):
    run(TINY)
    wrong = ["--draw", "curves: {metric: acuracy}"]
    assert command("figures", *wrong) == 2 and not (tmp_path / "out").exists()
    assert command("figures", "--draw", "curves") == 0
    before = contents(tmp_path / "out")
    for words in (wrong, ["--draw", "spread", *wrong], ["--draw", "curvs"]):
        assert command("figures", *words) == 2
        assert contents(tmp_path / "out") == before
    assert "Nothing was written" in capsys.readouterr().err


def test_a_new_census_outdates_the_files_of_the_sweep(run, command, store, tmp_path):
    sweep = run(f"{TINY} loss.l2=1e-2 census.enabled=true figures.enabled=true figures.draw=[curves]")
    assert command("export", "--format", "parquet") == 0
    # As if the first census had led to one more figure and table than the second does.
    old = {name: lambda path: path.write_text("old") for name in ("figures/gone.png", "gone.csv", "mine.csv")}
    index = RunFiles(sweep.store, sweep.id).json("figures/index.json")
    index["figures"]["gone"] = {}
    old["figures/index.json"] = lambda path: path.write_text(json.dumps(index))
    sweep.store.attach(sweep.id, old, {})
    sweep.listing(0).tables["census"].append("gone")
    rewrite_sweep(sweep.store, sweep.id, sweep.manifest)

    sweep.census(sample=4, quiet=True)
    names = {*sweep.store.sizes(sweep.id), *sweep.store.sizes(sweep.id, "figures")}
    assert {"mine.csv", "minima.csv", "figures/curves.png"} <= names
    assert not [name for name in names if "gone" in name]
    assert command("export") == 0
    assert contents(tmp_path / "out").keys() == {f"{n}.csv" for n in basinlab.load(store=store).tables()}


def test_a_failed_write_changes_nothing(tmp_path):
    write(tmp_path, "first", a="1", b="1")

    def full(path):
        raise OSError("No space left on device")

    with pytest.raises(basinlab.StoreError, match="No space left"):
        write_outputs(tmp_path, {"a": lambda path: path.write_text("2"), "c": full}, None)
    assert contents(tmp_path) == {"a": b"1", "b": b"1"}


def test_neither_a_record_nor_a_link_reaches_outside_the_folder(tmp_path):
    out, outside = tmp_path / "out", tmp_path / "outside"
    write(out, "first", a="text")
    outside.write_text("text")
    record = json.loads((out / RECORD).read_text())
    (out / RECORD).write_text(json.dumps(dict.fromkeys(["../outside", str(outside)], record["a"])))
    (out / "link").symlink_to(outside)
    write(out, "second", link="new")
    assert outside.read_text() == "text" and (out / "link").read_text() == "new"
    (out / RECORD).write_text("[damaged")
    write(out, "third", b="new")
    assert contents(out).keys() == {"a", "b", "link", "link.backup"}


@given(
    st.lists(st.tuples(st.sampled_from(["user", "one", "two"]), st.sets(st.sampled_from("abc"))), max_size=8)
)
def test_only_the_latest_sweep_and_all_of_the_users_work_remain(steps):
    with tempfile.TemporaryDirectory() as temporary:
        folder, users, latest = Path(temporary), set(), None
        for number, (who, names) in enumerate(steps):
            texts = {name: f"{who} {number} {name}" for name in names}
            if who == "user":
                for name, text in texts.items():
                    users.discard(contents(folder).get(name, b"").decode())
                    (folder / name).write_text(text)
                    users.add(text)
            else:
                write(folder, latest := who, **texts)
            found = {content.decode() for content in contents(folder).values()}
            assert users | set(texts.values()) <= found
            assert {text.split()[0] for text in found} <= {"user", latest}


def test_results_that_version_0_1_left_are_kept_and_named_once(tmp_path, caplog):
    for name in ("cells.csv", "minima.csv", "shares.pdf", "paper.tex"):
        (tmp_path / name).write_text("old")
    write(tmp_path, "new", **{"cells.csv": "new"})
    assert "for this sweep's results: minima.csv, shares.pdf." in caplog.text
    assert "cells.csv.backup. Either you made or changed it, or basinlab 0.1 wrote it" in caplog.text
    assert list(contents(tmp_path).values()).count(b"old") == 4
    caplog.clear()
    write(tmp_path, "new", **{"members.csv": "new"})
    assert not caplog.text
