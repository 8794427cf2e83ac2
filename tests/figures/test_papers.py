"""Several sweeps in one figure, and a journal's sizes, styles and fonts."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from fontTools.ttLib import TTFont
from matplotlib import font_manager, pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text

import basinlab
from basinlab import InputError, figures
from basinlab.cli import main

XOR = ["population.inits=8", "train.epochs=30", "figures.enabled=false", "init.scale=2", "loss.l2=1e-4"]


@pytest.fixture(scope="module")
def train(tmp_path_factory, _empty_store):
    """Each sweep is in a store of its own."""

    def train(overrides):
        store = shutil.copytree(_empty_store, tmp_path_factory.mktemp("sweep") / "results")
        return basinlab.run(
            [*XOR, "census.enabled=false", f"store='{store}'", *overrides.split()], quiet=True
        )

    return train


@pytest.fixture(scope="module")
def sgd(train):
    return train("optimizer.lr=1,2 fits.enabled=true")


@pytest.fixture(scope="module")
def adam(train):
    return train("optimizer=adam optimizer.lr=0.01,0.1 fits.enabled=true")


@pytest.fixture(autouse=True)
def _closed():
    yield
    pyplot.close("all")


def test_each_sweep_has_its_label_its_colour_and_its_own_values(sgd, adam):
    ax = figures.curves({"SGD": sgd, "Adam": adam}, cell=1)
    assert [text.get_text() for text in ax.figure.legends[0].texts] == ["SGD", "Adam"]
    assert len({line.get_color() for line in ax.lines}) == 2
    for line, sweep in zip(ax.lines, (sgd, adam), strict=True):
        means = sweep.cell_curves(1).groupby("epoch")["loss"].mean()
        np.testing.assert_allclose(line.get_ydata()[-1], means.iloc[-1], rtol=1e-6)


def test_no_line_joins_two_sweeps(sgd, adam):
    sheet = figures.outcome.sheet({"SGD": sgd, "Adam": adam})
    lines = {line.get_label(): list(line.get_xdata()) for line in sheet.figure.axes[0].lines}
    assert lines == {"SGD": [1, 2], "Adam": [0.01, 0.1]}
    assert sheet.table[["sweep", "cell"]].to_numpy().tolist() == [
        ["SGD", 0],
        ["SGD", 1],
        ["Adam", 0],
        ["Adam", 1],
    ]
    np.testing.assert_array_equal(sheet.table["value"], [*sgd.cells["loss_mean"], *adam.cells["loss_mean"]])
    assert "differ in optimizer.name (sgd, adam)" in sheet.note


def test_the_labels_of_a_list_say_what_differs(sgd, adam):
    labels = [line.get_label() for line in figures.outcome([sgd, adam]).lines]
    assert labels == ["sweep 1 (optimizer sgd)", "sweep 2 (optimizer adam)"]


def test_a_figure_of_one_cell_gets_a_panel_for_each_sweep(sgd, adam):
    sweeps = {"SGD": sgd, "Adam": adam}
    assert [ax.get_title().split()[0] for ax in figures.regions(sweeps)] == ["SGD", "Adam"]
    assert all(ax.images for ax in figures.regions(sweeps, Figure().subplots(1, 2)))
    with pytest.raises(InputError, match="needs 2 axes"):
        figures.regions(sweeps, Figure().subplots())


def test_a_sweep_over_splits_is_pooled_beside_one_that_is_not(train):
    iris = "data=iris data.test_fraction=0.3 train.epochs=2"
    many, one = train(f"{iris} data.seed=0,1,2"), train(f"{iris} data.seed=5")
    table = figures.outcome.table({"many": many, "one": one}, metric="test_loss")
    expected = [many.pool("data.seed")["test_loss_high"][0], one.cells["test_loss_high"][0]]
    assert table["high"].tolist() == expected


@pytest.mark.slow
def test_minima_are_numbered_as_one_sweep_over_both_would_number_them(train):
    census = "census.enabled=true optimizer.lr=2 train.epochs=300 population.inits=2"
    both, apart = train(f"{census} seed=0,1,2,3"), {str(n): train(f"{census} seed={n}") for n in range(4)}
    assert len({round(each.cells["best_loss"][0], 5) for each in apart.values()}) > 1
    columns = ["minimum", "count", "share"]
    pd.testing.assert_frame_equal(figures.shares.table(apart)[columns], figures.shares.table(both)[columns])
    shares = figures.outcome.table(apart, metric="best_share")["value"]
    assert (
        shares.tolist()
        == both.cells["best_share"].tolist()
        != [s.cells["best_share"][0] for s in apart.values()]
    )
    other = train(f"{census} loss.l2=1e-3")
    assert "Any minima" not in figures.shares.sheet([apart["0"], other]).note


@pytest.mark.parametrize(("width", "points"), [("86mm", 243.78), (3, 216), ("5.08 cm", 144), ("double", 504)])
def test_the_page_has_the_size_that_was_asked_for(sgd, width, points, tmp_path):
    figures.curves.sheet(sgd, width=width, height="2in").save(tmp_path / "a.pdf")
    box = re.search(rb"/MediaBox \[([^]]*)]", (tmp_path / "a.pdf").read_bytes())[1].split()
    assert [float(each) for each in box] == pytest.approx([0, 0, points, 144], abs=0.01)


def test_labels_limits_and_font_size(sgd):
    renamed = {"learning rate 1": r"$\eta = 1$", "learning rate 2": ""}
    ax = figures.curves(sgd, font_size=11, xlabel="t", ylabel="L", title="A", ylim=(0.01, 1), legend=renamed)
    ax.figure.draw_without_rendering()
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title(), ax.get_ylim()) == ("t", "L", "A", (0.01, 1))
    assert [text.get_text() for text in ax.figure.legends[0].texts] == [r"$\eta = 1$"]
    assert {text.get_fontsize() for text in ax.figure.findobj(Text) if text.get_text()} == {11}


def test_a_style_file_is_applied_on_top_and_a_change_to_it_is_seen(run, tmp_path):
    style = tmp_path / "journal.mplstyle"
    for colour in ("#aa0000", "#00aa00"):
        style.write_text(f"font.size: 9\naxes.prop_cycle: cycler('color', ['{colour[1:]}'])\n")
        draw = f"figures.draw=[{{curves:{{style:{style}}}}}]"
        sweep = run(f"train.epochs=2 population.inits=2 figures.enabled=true {draw}")
        (ax,) = figures.curves.sheet(sweep, style=style).figure.axes
        assert (ax.lines[0].get_color(), ax.get_xticklabels()[0].get_fontsize()) == (colour, 9)
        pixels = sweep.store.read(sweep.id, "figures/curves.png", pyplot.imread)[..., :3] * 255
        assert (pixels.round() == list(bytes.fromhex(colour[1:]))).all(-1).any()
    assert figures.curves(sweep).lines[0].get_color() == "#0072b2"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": 86}, "from 1 to 40 inches"),
        ({"style": "absent.mplstyle"}, "Matplotlib style file"),
        ({"xlabel": r"$\nosuch$"}, "valid formula"),
        ({"ylim": (0, 1), "log": "y"}, "logarithmic"),
        ({"legend": {"SGD": "x"}}, "it has 'learning rate 1', 'learning rate 2'"),
        ({"ax": Figure().subplots(), "width": 3}, "your own axes"),
    ],
)
def test_a_faulty_option_is_named(sgd, options, message):
    with pytest.raises(InputError, match=message):
        figures.curves(sgd, **options)


def test_a_name_in_another_script_uses_a_font_that_has_it(sgd, adam, tmp_path, monkeypatch):
    rare = "\N{TANGUT COMPONENT-001}"  # which this test's font alone is likely to have
    font = TTFont(font_manager.findfont("DejaVu Sans Mono"))
    for table in font["cmap"].tables:
        if table.format == 12:
            table.cmap[ord(rare)] = "A"
    for record in font["name"].names:
        record.string = record.toUnicode().replace("DejaVu", "Aaa")
    font.save(tmp_path / "rare.ttf")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [str(tmp_path / "rare.ttf")])
    monkeypatch.setattr(font_manager.fontManager, "ttflist", [*font_manager.fontManager.ttflist])
    sheet = figures.outcome.sheet({f"a {rare}": sgd, "b": adam}, x="sweep")
    assert b"AaaSansMono" in sheet.rendered("pdf", 72) and "No installed font" not in sheet.note
    assert "No installed font has" in figures.curves.sheet({"\N{NUSHU CHARACTER-1B2F0}": sgd, "b": adam}).note


def test_the_command_draws_sweeps_from_several_stores(sgd, adam, tmp_path):
    words = [f"lr=big={sgd.id[:8]}", f"Adam=@{adam.store.location}", "--store", str(sgd.store.location)]
    assert main(["figures", *words, "--out", str(tmp_path), "--draw", "outcome", "--width", "127mm"]) == 0
    assert pd.read_csv(tmp_path / "outcome.csv")["sweep"].unique().tolist() == ["lr=big", "Adam"]
    about = json.loads((tmp_path / "outcome.json").read_text())
    assert about["inches"] == 5
    assert list(about["sweeps"]["Adam"]["run_ids"].values()) == adam.cells["run_id"].tolist()


@pytest.mark.parametrize("order", [1, -1])
def test_export_and_figures_share_a_folder_and_lose_nothing(sgd, order, tmp_path):
    for command in [["export"], ["figures", "--draw", "curves"]][::order] * 2:
        assert main([*command, "--store", str(sgd.store.location), "--out", str(tmp_path)]) == 0
    assert len(pd.read_csv(tmp_path / "curves.csv")) == len(sgd.curves)
    assert len(pd.read_csv(tmp_path / "curves.plotted.csv")) == len(figures.curves.table(sgd))
    assert not list(tmp_path.glob("*.backup*"))
