"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import sys
from pathlib import Path

import pytest

import basinlab

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [text for kind, text in found if kind == language]


@pytest.mark.parametrize(
    "command", blocks("docs/own.md", ""), ids=lambda text: text.split("mine.")[1].split()[0]
)
def test_each_own_component_learns(run, command, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("\n".join(blocks("docs/own.md", "python")))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    sweep = run(f"{command.removeprefix('basinlab run')} population.inits=8")
    assert sweep.cells["accuracy_mean"][0] > 0.9


def test_the_python_example(store, monkeypatch):
    monkeypatch.chdir(store.parent)
    names = {}
    exec(blocks("docs/results.md", "python")[0], names)
    assert names["outputs"].shape == (100, 1, 3) and (names["outputs"].argmax(2) == 0).all()


def test_the_sweeps_of_the_config_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text(blocks("docs/config.md", "yaml")[0])
    lines = [*blocks("docs/config.md", "")[0].splitlines(), "basinlab run experiment=mine.yaml"]
    overrides = [[word for word in shlex.split(line, comments=True) if "=" in word] for line in lines]
    assert [len(basinlab.dry_run(each)) for each in overrides] == [6, 7, 2, 18, 10]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
