import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pages import Page
from PIL import Image

import basinlab
from basinlab.cli import main
from basinlab.figures import drawings
from basinlab.measurements.registry import MEASUREMENTS
from basinlab.store.files import RunFiles

TINY = "population.inits=8 train.epochs=4 figures.enabled=true"


def without_sweep(page):
    """A report names its sweep once, in the command that draws a member."""
    return re.sub(rb"basinlab member \w{8}", b"", page, count=1)


def test_the_command_writes_each_format_with_its_numbers_and_provenance(run, store, tmp_path):
    sweep, out = run(f"{TINY} optimizer.lr=0.1,1"), tmp_path / "out"
    assert main(["figures", "--store", str(store), "--out", str(out)]) == 0
    names = {f"{n}.{s}" for n in ("curves", "spread", "outcome", "regions") for s in drawings.FORMATS}
    assert names | {"report.html", "curves.csv", "curves.json"} <= {path.name for path in out.iterdir()}
    assert [Image.open(out / f"{name}.png").width / 300 for name in ("curves", "regions")] == [3.4, 7]
    pdf = (out / "curves.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert not ElementTree.parse(out / "curves.svg").findall(".//{*}text")  # outlines need no font
    table = pd.read_csv(out / "outcome.csv")
    np.testing.assert_allclose(table["value"], sweep.members.groupby("cell")["loss"].mean())
    about = json.loads((out / "curves.json").read_bytes())
    assert list(about["run_ids"].values()) == sweep.cells["run_id"].tolist() and about["sweep"] == sweep.id
    assert "optimizer.lr=0.1,1" in about["command"] and "jax" in about["versions"]
    assert "matplotlib" in about["drawn_with"]


def test_the_command_draws_what_it_can_and_names_what_it_cannot(run, store, tmp_path, capsys):
    run("population.inits=8 train.epochs=4")
    command = ["figures", "--store", str(store), "--out", str(tmp_path / "out")]
    assert main([*command, "--draw", "curves: {metric: accuracy}", "--draw", "shares"]) == 2
    assert "shares was not drawn: the figure shares needs a census" in capsys.readouterr().err
    assert set(pd.read_csv(tmp_path / "out" / "curves.csv")["metric"]) == {"accuracy"}
    assert main([*command, "--draw", "curves: {"]) == 2 and "--draw takes" in capsys.readouterr().err
    (tmp_path / "file").touch()
    assert main([*command, "--draw", "curves", "--out", str(tmp_path / "file")]) == 1
    assert main(["figures", "--list"]) == 0 and "heat_map(metric=None" in capsys.readouterr().out


@pytest.mark.slow
def test_another_process_folder_day_and_matplotlibrc_give_the_same_bytes(run, store, tmp_path):
    overrides = f"{TINY} optimizer.lr=0.1,1 fits.resolution=20"
    other = tmp_path / "elsewhere"
    shutil.copytree(store, other / "results")
    run(overrides)
    main(["figures", "--store", str(store), "--out", str(tmp_path / "first")])
    (other / "matplotlibrc").write_text("font.size: 20\nsavefig.bbox: tight\nlines.linewidth: 5\n")
    words = ["run", "figures.enabled=false", "census.enabled=false", *overrides.split()]
    script = f"from basinlab.cli import main; main({words}); main(['figures', '--out', 'second'])"
    changed = {"SOURCE_DATE_EPOCH": "86400", "PYTHONHASHSEED": "7", "TZ": "Asia/Tokyo"}
    subprocess.run([sys.executable, "-c", script], cwd=other, env=os.environ | changed, check=True)
    first, second = (
        {path.name: path.read_bytes() for path in folder.iterdir()}
        for folder in (tmp_path / "first", other / "second")
    )
    assert first.keys() == second.keys() and "regions.svg" in first
    differing = {name for name in first if first[name] != second[name]}
    assert differing == {"report.html", *(name for name in first if name.endswith(".json"))}
    assert without_sweep(first["report.html"]) == without_sweep(second["report.html"])


def test_the_sweeps_run_holds_one_self_contained_report(run):
    sweep = run(f"{TINY} loss.l2=1e-3 census.enabled=true")
    files = RunFiles(sweep.store, sweep.id)
    page = Page(files.bytes("report.html"))
    sources = [attrs[name] for _, attrs in page.tags for name in ("src", "href") if name in attrs]
    sources = [source for source in sources if not source.startswith("#")]
    images = {base64.b64decode(source.removeprefix("data:image/png;base64,")) for source in sources}
    assert images == {files.bytes(f"figures/{name}.png") for name in ("curves", "regions", "shares")}
    row = sweep.cells.iloc[0]
    assert f"{row.loss_mean:.5g} [{row.loss_low:.5g}, {row.loss_high:.5g}]" in page.text
    assert "loss.l2=1e-3" in page.text and f"{sweep.minima['loss'][0]:.5g}" in page.text
    assert len(pd.read_csv(io.BytesIO(files.bytes("minima.csv")))) == len(sweep.minima)


def test_a_sweep_run_again_is_not_drawn_again_unless_it_changed(run, monkeypatch):
    first, draw, drawn = run(TINY), drawings.draw, []
    monkeypatch.setattr(drawings, "draw", lambda *args: drawn.append(args[1].name) or draw(*args))
    second = run(TINY)
    old, new = (RunFiles(sweep.store, sweep.id) for sweep in (first, second))
    assert not drawn and without_sweep(new.bytes("report.html")) == without_sweep(old.bytes("report.html"))
    assert new.json("figures/curves.json")["sweep"] == second.id
    second.census(quiet=True)
    assert "shares" in drawn and "figures/shares.png" in second.store.sizes(second.id, "figures")


def test_with_the_switch_off_nothing_is_saved_or_drawn(run):
    sweep = run(f"{TINY} figures.enabled=false")
    assert sweep.listing(0).analyses == {}
    assert sorted(sweep.store.sizes(sweep.id)) == ["cells.csv", "sweep.json"]


def test_a_figure_that_cannot_be_drawn_costs_neither_the_sweep_nor_the_others(run, capsys):
    sweep = run(f"{TINY} figures.draw=[shares,curves]", quiet=False)
    assert "shares was not drawn" in capsys.readouterr().err
    page = Page(RunFiles(sweep.store, sweep.id).bytes("report.html"))
    assert "shares was not drawn" in page.text
    assert [attrs["alt"] for tag, attrs in page.tags if tag == "img"] == ["curves"]


@pytest.mark.parametrize("field", ["summary", "headline"])
def test_a_measurement_that_cannot_be_put_into_words_loses_nothing(run, store, monkeypatch, field):
    monkeypatch.setitem(MEASUREMENTS, "timing", replace(MEASUREMENTS["timing"], **{field: lambda *_: 1 / 0}))
    with pytest.raises(basinlab.SweepError, match="failed with ZeroDivisionError") as raised:
        run(f"{TINY} figures.enabled=false timing.enabled=true", quiet=False)
    sweep = basinlab.load(store=store)
    assert f"basinlab export {sweep.id[:8]} --store {store}" in str(raised.value)
    assert "cells.csv" in sweep.store.sizes(sweep.id) and "timing" in sweep.listing(0).analyses
    assert ("basinlab.description" in sweep.store.client.get_run(sweep.id).data.tags) == (field == "summary")


@pytest.mark.slow
def test_a_reader_that_stops_reading_costs_no_report(store):
    command = [
        sys.executable,
        "-m",
        "basinlab",
        "run",
        f"store='{store}'",
        *TINY.split(),
        "census.enabled=false",
    ]
    with subprocess.Popen([*command, "figures.draw=[curves]"], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    sweep = basinlab.load(store=store)
    assert process.returncode == 0 and "report.html" in sweep.store.sizes(sweep.id)


def test_splits_of_one_data_set_are_described_once(run, capsys):
    splits = "data=iris data.test_fraction=0.5 data.seed=range(4)"
    sweep = run(f"{splits} population.inits=2 train.epochs=0", quiet=False)
    assert len({sweep.data(cell).describe() for cell in range(4)}) > 1
    said = capsys.readouterr().err
    assert said.count("150 rows kept") == 1 and "1 of 75 test examples" in said


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_users_names_stay_text_everywhere(run, store, tmp_path):
    classes = ["=1+1", "_<script>x</script>", r"$\nosuch$"]
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"cost $_$": rng.normal(size=30), "<i>a_b</i>": rng.normal(size=30), "y": classes * 10}
    )
    sweep = run(f"{TINY} fits.resolution=8 \"name='<b>one</b> & $two$'\"", data=frame)
    assert main(["figures", "--store", str(store), "--out", str(tmp_path), "--draw", "regions"]) == 0
    page = Page((tmp_path / "report.html").read_bytes())
    assert "<b>one</b> & $two$" in page.text and "<i>a_b</i>" in page.text and classes[1] in page.text
    assert (
        "i" not in {tag for tag, _ in page.tags}
        and b"<script>" not in (tmp_path / "report.html").read_bytes()
    )
    assert len(basinlab.figures.regions.sheet(sweep).figure.legends[0].texts) == 3
    found = set(pd.read_csv(tmp_path / "regions.csv")[["class", "member_class"]].stack())
    assert "'=1+1" in found and "=1+1" not in found
    ElementTree.parse(tmp_path / "regions.svg")


def test_drawing_needs_neither_the_users_model_nor_training(run, store, tmp_path, monkeypatch):
    (source := tmp_path / "vanishing_model.py").write_text(
        "from basinlab.engine.models import Network\ndef make():\n    return Network((3,))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    run(f"{TINY} model._target_=vanishing_model.make online.enabled=true")
    source.unlink()
    monkeypatch.setitem(sys.modules, "vanishing_model", None)
    monkeypatch.setattr("jax.stages.Compiled.__call__", None)
    assert main(["figures", "--store", str(store), "--out", str(tmp_path / "out")]) == 0
    assert {"regions.pdf", "weight_paths.pdf"} <= {path.name for path in (tmp_path / "out").iterdir()}
