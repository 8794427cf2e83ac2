from pathlib import Path

import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from basinlab import InputError, figures
from basinlab.figures import drawings
from basinlab.figures.catalogue import catalogue, choose, parse
from basinlab.store.tracking import Store

TINY = "population.inits=8 train.epochs=2"


def test_no_module_hides_a_figure_and_each_has_a_caption():
    modules = {path.stem for path in Path(figures.__file__).parent.glob("*.py")}
    assert not modules & set(catalogue())
    assert all(plot.caption and getattr(figures, name) is plot for name, plot in catalogue().items())


@pytest.mark.parametrize(
    "draw, message",
    [
        ("[curvs]", "no figure curvs; figures.draw takes .*curves"),
        ("[{curves:{metrik:loss}}]", "curves has no option metrik; it takes metric, log, cells"),
        ("[{curves:{log:z}}]", "log=z of the figure curves: should be 'auto'"),
        ("[{curves:{columns:0}}]", "columns=0"),
        ("[{outcome:{x:optimizer.l}}]", "optimizer.l is not a config key; did you mean optimizer.lr"),
        ("[{curves:{where:{rate:1}}}]", "rate is not a config key"),
        ("[{flip_rates:{x:rate}}]", "rate is not a config key"),
        ("[{curves:loss}]", "figures.draw takes entries such as"),
        ("[{curves:{font:Nosuch}}]", "an installed font"),
        ("[3]", "figures.draw takes entries such as"),
    ],
)
def test_a_wrong_choice_is_refused_before_training(run, store, draw, message):
    with pytest.raises(InputError, match=message):
        run(f"{TINY} figures.draw={draw}")
    assert not Store(store).find("cell")


@pytest.mark.parametrize(
    "overrides, expected",
    [
        ("", {"curves", "spread"}),
        ("fits.enabled=true census.enabled=true", {"curves", "regions", "shares"}),
        ("optimizer.lr=0.1,1,3 census.enabled=true", {"curves", "outcome", "shares_along"}),
        ("optimizer.lr=0.1,1,3 init.scale=0.1,1,3", {"curves", "outcome", "heat_map"}),
        ("figures.draw=[spread,spread]", {"spread", "spread-2"}),
    ],
)
def test_the_figures_follow_from_what_was_varied(run, overrides, expected):
    assert {choice.name for choice in choose(run(f"{TINY} loss.l2=1e-3 {overrides}"))} == expected


def test_a_figure_takes_and_returns_axes(run):
    sweep, ax = run(f"{TINY} optimizer.lr=0.1,1"), Figure().add_subplot()
    assert figures.curves(sweep, ax) is ax
    assert [text.get_text() for text in ax.get_legend().texts] == ["learning rate 0.1", "learning rate 1"]
    new = figures.curves(sweep, cell=1, metric="accuracy")
    assert len(new.lines) == 1 and (new.get_xlabel(), new.get_ylabel()) == ("epoch", "mean training accuracy")
    pyplot.close(new.figure)
    for draw, message in [
        (lambda: figures.curves(sweep, ax, cell=2), "from 0 to 1"),
        (lambda: figures.curves(sweep, ax, metric="rmse"), "has curves of loss"),
        (lambda: figures.outcome(sweep, ax, metric="rmse"), "these cells have .*accuracy"),
        (lambda: figures.curves(sweep, ax, where={"optimizer.lr": 5}), "can draw no cell"),
        (lambda: figures.shares(sweep, ax), "needs a census"),
        (lambda: figures.heat_map(sweep, ax), "two keys"),
    ]:
        with pytest.raises(InputError, match=message):
            draw()


def test_many_cells_are_thinned_and_the_caption_says_so(run):
    sweep = run(f"{TINY} seed=range(20) fits.enabled=true fits.resolution=4 fits.members=1")
    sheet = figures.regions.sheet(sweep)
    assert len(sheet.figure.axes) == 12 and "Of 20 panels, 12" in sheet.note
    assert (sheet.cells[0], sheet.cells[-1]) == (0, 19)
    assert sheet.figure.get_figwidth() == 7 and sheet.figure.axes[-1].get_title() == "seed 19"
    curves = figures.curves.sheet(sweep)
    assert len(curves.figure.axes[0].lines) == 12 and "Of 20 lines" in curves.note
    assert len(figures.outcome.table(sweep)) == 20
    assert figures.regions.sheet(sweep, cells=7).figure.axes[0].get_title() == "seed 7"


def test_the_datas_seed_is_not_labelled_as_the_seed(run):
    sheet = figures.curves.sheet(run(f"{TINY} data.seed=1,2"), cells=[0, 1])
    assert [line.get_label() for line in sheet.figure.axes[0].lines] == ["data.seed 1", "data.seed 2"]


def test_unlike_losses_are_not_compared_by_default(run):
    assert set(figures.outcome.table(run(f"{TINY} loss.l2=0,0.1"))["metric"]) == {"accuracy"}


def test_a_chosen_font_is_the_one_embedded(run):
    (choice,) = parse([{"curves": {"font": "DejaVu Serif"}}])
    pdf = drawings.draw(run(TINY), choice, ["pdf"], 72).files["pdf"]
    assert b"DejaVuSerif" in pdf and b"DejaVuSans" not in pdf
