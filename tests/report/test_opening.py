"""The report's question and sentences, against results that are computed here from the members."""

import re
import tarfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pages import Page

import basinlab
from basinlab import figures
from basinlab.config.compose import Composer
from basinlab.measurements.kit.headlines import as_percent
from basinlab.report.opening import opening
from basinlab.report.tables import PAGE_WIDTH, ReportColumn, ReportTable

IRIS = "data=iris population.inits=4 train.epochs=3"


def test_validation_chooses_the_best_cell_and_only_its_test_metric_is_put_forward(run):
    sweep = run(f"{IRIS} data.validation_fraction=0.2 data.test_fraction=0.2 optimizer.lr=0.001,0.3,0.01")
    means = sweep.members.groupby("cell")[["validation_accuracy", "test_accuracy"]].mean() * 100
    found, page = opening(sweep), Page.of(sweep)
    assert found.question == "How does the result of training an MLP on iris depend on the learning rate?"
    assert found.best_cells == [means["validation_accuracy"].idxmax()] == [1]
    low, high = means["validation_accuracy"].min(), means["validation_accuracy"].max()
    assert re.search(
        rf"from {low:.3g}% .* to {high:.3g}% .* cell 1 \(learning rate 0.3\)", found.sentences[1]
    )
    assert f"its test accuracy is {means['test_accuracy'][1]:.3g}%" in found.best
    assert page.text.index(found.question) < page.text.index(found.best) < page.text.index("Figures")
    assert "test accuracy" not in page.tables[0][0] and len(page.column("test_accuracy_mean")) == 3
    assert {"cell", "member", "validation", "interval"} <= page.explained.keys()
    assert "CNN" not in page.explained


def test_without_validation_the_report_says_what_it_ranks_by_or_names_no_cell(run):
    sweep = run(f"{IRIS} model.output=linear optimizer.lr=0.001,1e6,0.03 'question=\"Is it <stable>?\"'")
    found = opening(sweep)
    assert found.question == "Is it <stable>?" and "4 diverged" in found.sentences[0]
    median = sweep.members.query("cell == 2")["loss"].median()
    assert found.best.startswith(
        f"Cell 2 (learning rate 0.03) has the lowest median training loss, {median:.3g}"
    )
    assert "highest mean training accuracy" in opening(run(f"{IRIS} loss.l2=0,0.1")).best
    apart = opening(run(f"{IRIS} data.standardize=true,false"))
    assert apart.best_cells == [] and "different data" in apart.best
    lost = run(f"{IRIS} model.output=linear optimizer.lr=1e6,1e7")
    assert opening(lost).best_cells == [] and Page.of(lost).explored(0)["charts"] == []


def test_a_studys_question_is_its_opening_comment(tmp_path):
    def question(*lines, text=None):
        if text:
            (tmp_path / "experiment").mkdir(exist_ok=True)
            (tmp_path / "experiment/mine.yaml").write_text(text)
        return Composer(tmp_path).config(list(lines))["question"]

    assert question("experiment=many_minima") == "Can a single logistic unit have many minima?"
    assert question("experiment=many_minima", "question=Why") == "Why"
    assert question("experiment=mine", text="# Is ${this}\n# so?\n# Notes.\nseed: 1\n") == "Is ${this} so?"
    assert question("experiment=mine", text="# A licence.\nseed: 1\n") is None
    assert question("experiment=mine", text="# One?\nquestion: Two?\n") == "Two?"


def test_a_sweep_of_the_first_release_gets_a_report_with_its_minima(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "store/format_1.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    sweep = basinlab.load(store=tmp_path / "results")
    page = Page.of(sweep)
    assert f"settle in {sweep.minima['minimum'].nunique()} strict minima" in page.text
    assert set(page.explored(0)["cards"]) == set(map(str, sweep.minima.query("cell == 0")["minimum"]))
    assert "does not store" not in page.text


@pytest.mark.slow
def test_minima_of_two_architectures_share_neither_a_name_nor_a_colour(run):
    sweep = run("model.hidden=[2],[3] loss.l2=1e-3 init.scale=2 population.inits=24 census.enabled=true")
    page, sheet = Page.of(sweep), figures.shares.sheet(sweep, most=30)
    names = ["AB"[cell] + str(number) for cell, number in sweep.minima[["cell", "minimum"]].to_numpy()]
    assert page.column("minimum") == names and {"A0", "B0"} <= set(names)
    assert "landscape B (hidden units 3)" in " ".join(opening(sweep).sentences)
    bars = {b.get_label(): b[0].get_facecolor() for ax in sheet.figure.axes for b in ax.containers}
    assert [label.split()[1] for label in bars] == names and len(set(bars.values())) == len(names)
    swatches = [attrs["style"] for tag, attrs in page.tags if tag == "i"][: len(names)]
    shown = [np.frombuffer(bytes.fromhex(style[-6:]), np.uint8) / 255 for style in swatches]
    np.testing.assert_allclose(shown, [colour[:3] for colour in bars.values()])


@given(st.floats(0, 1))
def test_a_share_reads_as_all_or_none_only_if_it_is(share):
    shown = float(as_percent({"share": share}, "share").removesuffix("%"))
    assert shown == pytest.approx(100 * share, rel=0.006)
    assert (shown == 100, shown == 0) == (share == 1, share == 0)


@given(st.lists(st.integers(1, 60), min_size=2, max_size=40))
def test_a_wide_table_is_cut_into_parts_that_fit_and_lose_no_column(widths):
    columns = [ReportColumn(str(n), str(n), "", ["9" * width]) for n, width in enumerate(widths)]
    parts = ReportTable(columns, 2, [0], 1).parts
    assert [column for part in parts for column in part[2:]] == columns[2:]
    assert all(part[:2] == columns[:2] and sum(each.width for each in part) <= PAGE_WIDTH for part in parts)


def test_a_caption_gives_its_own_figures_axes_and_values(run):
    sweep = run(f"{IRIS} optimizer.lr=0.3,0.001")
    accuracy, loss = sweep.members.groupby("cell")["accuracy"].mean(), sweep.members.groupby("cell")["loss"]
    assert figures.curves.shows(sweep, figures.curves.sheet(sweep, metric="accuracy")) == (
        "Mean training accuracy against epoch, for 2 cells that differ in learning rate. At the last epoch "
        f"it runs from {accuracy[1]:.3g} (learning rate 0.001) to {accuracy[0]:.3g} (learning rate 0.3)."
    )
    assert figures.spread.shows(sweep, figures.spread.sheet(sweep, cells=[1])).endswith(
        f"for learning rate 0.001. The median is {loss.quantile(0.5, 'lower')[1]:.3g}."
    )


@pytest.mark.slow
def test_a_sweep_over_splits_opens_with_pooled_results_and_not_the_luckiest_split(run):
    sweep = run(f"{IRIS} data.validation_fraction=0.2 data.seed=0,1,2 optimizer.lr=0.001,0.3")
    members = sweep.members.merge(sweep.settings(), on="cell")
    low, high = members.groupby("optimizer.lr")["validation_accuracy"].mean() * 100
    found = opening(sweep)
    assert re.search(rf"from {low:.3g}% .* to {high:.3g}% .* setting learning rate 0.3\.", found.sentences[1])
    assert found.best_cells == [1, 3, 5] and Page.of(sweep).column("cells") == ["0, 2, 4", "1, 3, 5"]
