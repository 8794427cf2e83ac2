"""`basinlab export --format latex`, compiled by pdfLaTeX."""

import os
import re
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import basinlab
from basinlab.cli import main
from basinlab.report.latex import _Table, escaped

needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") or os.environ.get("CI")), reason="needs pdflatex and booktabs"
)
NAME = r"[a]_50% & $x^2$ #1 ~{\input{none}} <é|η> 学"


def compiled(folder, name="paper.tex", body=None):
    """Returns pdfLaTeX's log. A body is put into a document that loads nothing but booktabs."""
    if body is not None:
        text = r"\documentclass{article}\usepackage{booktabs}\begin{document}" + body + r"\end{document}"
        (folder / name).write_text(text, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", name]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False, timeout=120)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-2000:]
    return (folder / name).with_suffix(".log").read_text(errors="replace")


def exported(sweep, folder):
    assert (
        main(["export", "--store", str(sweep.store.location), "--format", "latex", "--out", str(folder)]) == 0
    )
    return sorted(path.stem for path in folder.glob("*.tex"))


def test_the_tables_hold_the_sweeps_intervals_and_every_test_metric(run, tmp_path):
    held_out = "data.validation_fraction=0.2 data.test_fraction=0.2"
    sweep = run(f"data=iris {held_out} population.inits=6 train.epochs=1 optimizer.lr=1e-5,0.1 data.seed=0,1")
    assert exported(sweep, tmp_path) == ["cells", "pooled", "tables"]
    for name, table in (("cells", sweep.cells), ("pooled", sweep.pool("data.seed"))):
        text = (tmp_path / f"{name}.tex").read_text()
        header, *rows = (line.split(" & ") for line in text.splitlines() if " & " in line)
        found = [re.findall(r"[\d.]+", row[header.index("test accuracy")]) for row in rows]
        expected = table[["test_accuracy_mean", "test_accuracy_low", "test_accuracy_high"]].to_numpy()
        assert [float(each) for row in found for each in row] == pytest.approx(expected.ravel(), rel=5e-3)
        assert rows[0][header.index("optimizer.lr")] == r"$1\times10^{-5}$"


@needs_latex
def test_they_compile_with_a_users_text_in_them(store, tmp_path):
    settings = {"store": store, "population.inits": 8, "loss.l2": 1e-4, "figures.enabled": False}
    sweep = basinlab.run(settings, grid={"name": [NAME, "*b"]}, quiet=True)
    assert exported(sweep, tmp_path) == ["cells", "census", "census-2", "tables"]
    assert "Overfull" not in compiled(tmp_path, "tables.tex")
    compiled(tmp_path, body=r"\begin{table}\input{cells}\input{census}\input{census-2}\end{table}")
    assert escaped(NAME) in (tmp_path / "cells.tex").read_text("utf-8")


@pytest.mark.slow
@needs_latex
@settings(max_examples=2)
@given(texts=st.lists(st.text(), min_size=50, max_size=50))
def test_any_text_compiles_and_no_character_is_dropped(tmp_path, texts):
    texts += [chr(code) * 2 for code in (*range(0x250), *range(0x370, 0x410), *range(0x2010, 0x2030))]
    tabulars = _Table(["[a]", "b"], [[text, "-inf [-inf, 1e+20]"] for text in texts]).tabulars()
    assert sum(each.count(r"$-\infty$ [") for each in tabulars) == len(texts)
    assert "Missing character" not in compiled(tmp_path, body="\n\n".join(tabulars))
