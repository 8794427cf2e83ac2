import re

import numpy as np
import pytest

from basinlab import InputError, figures

ADALINE = "data=linear model=adaline model.bias=false data.eigenvalues=[0.5,1,2] train.precision=float64"


def test_batch_descent_follows_the_predicted_curve(run):
    sweep = run(
        f"{ADALINE} order=batch optimizer=momentum optimizer.momentum=0,0.5 optimizer.lr=0.3 loss.l2=0.5 "
        "train.epochs=20 population.inits=8"
    )
    assert list(sweep.cells["lr_bound"]) == pytest.approx([2 / 2.5, 1.5 * 2 / 2.5])
    table = figures.predicted_curves.table(sweep)
    np.testing.assert_allclose(table["loss"], table["predicted"], rtol=1e-9)
    excess = sweep.cells["loss_mean"] / sweep.cells["optimum_loss"] - 1
    np.testing.assert_allclose(sweep.cells["excess_error"], excess, rtol=1e-6)


def test_lms_has_the_known_excess_error(run):
    sweep = run(
        f"{ADALINE} data.size=4000 order=replacement optimizer.lr=0.03,0.1 train.epochs=1 "
        "population.inits=4000"
    )
    table = figures.excess_error.table(sweep)
    assert table["theory"][1] == pytest.approx(0.2608, abs=1e-4)
    assert (table["low"] < table["theory"]).all() and (table["theory"] < table["high"]).all()
    assert table["low"][1] > 0.175  # the textbook's small-rate value


def test_the_warning_gives_the_bound_before_training(run, capsys):
    sweep = run(
        f"{ADALINE} order=batch optimizer.lr=0.99,1.01 train.epochs=2000 population.inits=8", quiet=False
    )
    out, err = capsys.readouterr()
    warning = "Warning: optimizer.lr=1.01 (cell 1) is not under 2/λmax = 1, beyond which an Adaline diverges."
    assert err.count("Warning") == 1 and err.index(warning) < err.index("Trained")
    assert list(sweep.cells["diverged"]) == [0, 8] and "learning rate bound" in out


def test_single_examples_have_a_lower_bound(run, capsys):
    sweep = run(
        f"{ADALINE} order=replacement optimizer.lr=0.1,0.8 train.epochs=5 population.inits=8", quiet=False
    )
    found = re.search(r"optimizer.lr=0.8 \(cell 1\) is not under ([\d.]+),", capsys.readouterr().err)
    steps = float(found[1]) * np.array([0.5, 1, 2])
    assert (steps / (2 * (1 - steps))).sum() == pytest.approx(1, abs=1e-3)  # the excess error's pole
    assert list(sweep.cells["diverged"]) == [0, 8]


def test_theory_needs_a_linear_unit(run):
    with pytest.raises(InputError, match="needs model=adaline"):
        run("theory.enabled=true")


def test_lms_is_predicted_at_points_inside_an_epoch(run):
    """With 49 updates in an epoch, (1 / 49) × 49 is not a whole number in floating point."""
    sweep = run(
        f"{ADALINE} data.size=49 order=replacement optimizer.lr=0.03 train.epochs=1 population.inits=2 "
        "train.record_every=0.02,1"
    )
    fine, coarse = (sweep.cell_table(cell, "theory")["predicted"] for cell in range(2))
    assert len(fine) == 50 and fine.is_monotonic_decreasing
    assert fine.iloc[[0, -1]].tolist() == pytest.approx(coarse.tolist())
