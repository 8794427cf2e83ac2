"""Figures of cells that differ in more than one axis shows."""

import pytest

from basinlab import InputError, figures

TINY = "population.inits=4 train.epochs=2"


def test_keys_that_vary_in_step_are_all_named(run):
    sweep = run(
        "population.inits=4 optimizer.lr=0.1,1 train.epochs=2,3 sweep.together=[optimizer.lr,train.epochs]"
    )
    for x, title in [("optimizer.lr", "epochs 2 to 3"), ("train.epochs", "learning rate 0.1 to 1")]:
        assert figures.outcome.sheet(sweep, x=x).figure.axes[0].get_title() == title
    curves = figures.curves.sheet(sweep).figure
    assert curves.legends[0].texts[1].get_text() == "learning rate 1, 3 epochs"
    assert not curves.axes[0].get_title()


@pytest.mark.slow
def test_classification_beside_regression_keeps_its_own_metric_and_label(run):
    sweep = run(f"{TINY} data=curve,iris train.epochs=30 connectivity.enabled=true")
    cells, sheet = sweep.cells, figures.matched_barriers.sheet(sweep)
    assert sheet.table["value"].tolist() == [
        cells["connectivity_barrier"][0],
        cells["connectivity_error_barrier"][1],
    ]
    assert sheet.figure.axes[0].get_ylabel() == "barrier in the training loss\nor the training error"
    labels = [ax.yaxis.label for ax in figures.interpolation.sheet(sweep).figure.axes]
    assert [each.get_text() for each in labels if each.get_visible()] == ["training loss", "training error"]


@pytest.mark.slow
def test_minima_of_different_landscapes_share_no_line(run):
    together = "optimizer.lr=0.5,1 loss.l2=1e-3,1e-2 sweep.together=[optimizer.lr,loss.l2]"
    with pytest.raises(InputError, match="landscape changes"):
        figures.sgd_stability.sheet(run(f"{TINY} census.enabled=true {together}"))


@pytest.mark.slow
def test_one_prediction_is_not_drawn_for_different_losses(run):
    adaline = f"{TINY} data=linear model=adaline order=batch optimizer.lr=0.1,0.2 loss.l2=0,1"
    assert figures.stability.table(run(adaline))["lr_bound"].nunique() == 2
    with pytest.raises(InputError, match=r"loss\.l2 changes with the learning rate"):
        figures.stability.sheet(run(f"{adaline} sweep.together=[optimizer.lr,loss.l2]"))
