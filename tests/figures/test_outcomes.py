"""The figures of any sweep, against the members' own tables."""

import numpy as np
import pytest
from scipy import stats

from basinlab import figures

# Rate 1.2 is beyond the bound. In 42 epochs some starts have passed the limit on the loss, and at 5 all have.
EDGE = (
    "data=linear model=adaline order=batch population.inits=32 train.epochs=42 "
    "optimizer.lr=5,0.1,1.2 init.scale=3,1,2"
)


@pytest.fixture
def sweep(run):
    sweep = run(EDGE)
    lost = sweep.cells.groupby("optimizer.lr")["diverged"]
    assert lost.max()[0.1] == 0 and 0 < lost.min()[1.2] <= lost.max()[1.2] < 32 and lost.min()[5] == 32
    return sweep


def sound(sweep):
    return sweep.members[sweep.members["status"] != "diverged"]


def test_curves_are_means_over_the_members_that_never_diverged(sweep):
    sheet = figures.curves.sheet(sweep, where={"init.scale": 1})
    kept = sweep.curves.merge(sound(sweep)[["cell", "member"]]).groupby(["cell", "epoch"])["loss"]
    table = sheet.table.dropna().set_index(["cell", "epoch"])
    np.testing.assert_allclose(table["value"], kept.mean()[table.index], rtol=1e-5)
    # At least Student's interval on each side, where zero does not cut it.
    margin = (kept.sem() * stats.t.ppf(0.975, kept.count() - 1))[table.index]
    assert (table["high"] - table["value"] >= 0.99 * margin).all()

    (ax,) = sheet.figure.axes
    drawn = {line.get_label(): line.get_ydata() for line in ax.lines}
    np.testing.assert_array_equal(drawn["learning rate 0.1"], table[table["optimizer.lr"] == 0.1]["value"])
    assert len(ax.collections) == 3 and "32/32 diverged" in [text.get_text() for text in ax.texts]
    assert ax.get_title() == "init scale 1"


def test_outcome_sorts_the_rate_and_marks_divergence(sweep):
    sheet = figures.outcome.sheet(sweep)
    (ax,), table = sheet.figure.axes, sheet.table.set_index("cell")
    means = sound(sweep).groupby("cell")["loss"].mean()
    np.testing.assert_allclose(table["value"][means.index], means)
    assert next(line for line in ax.lines if line.get_label() == "init scale 2").get_xdata().tolist() == [
        0.1,
        1.2,
        5,
    ]
    assert {"some members diverged", "all diverged"} <= {t.get_text() for t in sheet.figure.legends[0].texts}
    assert (ax.get_xlabel(), ax.get_xscale()) == ("learning rate", "log")

    shares = figures.outcome.table(sweep, metric="diverged").set_index("cell")
    for cell, count in sweep.cells["diverged"].items():
        wilson = stats.binomtest(count, 32).proportion_ci(method="wilson")
        assert shares.loc[cell, ["value", "low", "high"]].tolist() == pytest.approx([count / 32, *wilson])
    assert figures.outcome.table(sweep, metric="epochs")["value"].max() == 42  # a column of the members alone


def test_a_heat_map_puts_each_cell_at_its_two_values(sweep):
    ax = figures.heat_map.sheet(sweep).figure.axes[0]
    expected = sweep.cells.pivot(index="init.scale", columns="optimizer.lr", values="loss_mean")
    np.testing.assert_array_equal(ax.images[0].get_array().filled(np.nan), expected)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["0.1", "1.2", "5"]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["1", "2", "3"]


def test_spread_counts_the_diverged_as_never_reaching_a_loss(sweep):
    table = figures.spread.table(sweep)
    for cell, members in sound(sweep).groupby("cell"):
        rows = table[table["cell"] == cell]
        assert rows["share"].tolist() == [(members["loss"] <= value).sum() / 32 for value in rows["value"]]
        assert rows["share"].max() == len(members) / 32


def test_panels_that_share_an_axis_of_names_agree_on_their_places(run):
    sweep = run("population.inits=8 train.epochs=2 order=cyclic,reshuffle,batch seed=0,1")
    sheet = figures.outcome.sheet(sweep, x="order.name", panels="seed", cells=[0, 2, 3, 5])
    drawn = {}
    for seed, ax in enumerate(sheet.figure.axes):
        names = {tick.get_position()[0]: tick.get_text() for tick in ax.get_xticklabels()}
        drawn |= {(names[x], seed): y for x, y in ax.lines[0].get_xydata()}
    means = sweep.cells.iloc[[0, 2, 3, 5]].set_index(["order.name", "seed"])["loss_mean"]
    assert drawn == means.to_dict()


def test_a_studys_reference_points_are_drawn_only_at_their_own_settings(run):
    sweep = run("population.inits=2 train.epochs=1 optimizer.lr=4 init.scale=1,2")
    reference = {"label": "elsewhere", "note": "From a paper.", "points": [[1, 0.25], [2, 0.5]]}
    sheet = figures.failures.sheet(sweep, reference=reference | {"where": {"optimizer.lr": 4}})
    assert sheet.table["recomputed"].tolist() == [0.25, 0.5] and "From a paper." in sheet.note
    assert "recomputed" not in figures.failures.table(
        sweep, reference=reference | {"where": {"optimizer.lr": 1}}
    )
