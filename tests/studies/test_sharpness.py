"""The studies of sharpness and stability, beside what theory and the literature predict."""

import numpy as np
import pytest

from basinlab import figures


def test_sharpness_rises_to_two_over_the_learning_rate_and_hovers_there(run):
    sweep = run("experiment=edge_of_stability population.inits=4 train.epochs=1000 train.record_every=50")
    table = figures.edge_of_stability.table(sweep)
    np.testing.assert_allclose(table["limit"], 2 / table["optimizer.lr"])
    ratio = (table["value"] / table["limit"]).groupby(table["optimizer.lr"])
    late = (table["value"] / table["limit"])[table["epoch"] >= 500].groupby(table["optimizer.lr"]).mean()
    assert late[[0.5, 0.6, 0.7]].tolist() == pytest.approx([1, 1, 1], abs=0.05)
    assert ratio.first()[0.5] < 0.8 and ratio.max()[0.25] < 0.8
    losses = sweep.curves.groupby(["epoch", "cell"])["loss"].mean()
    assert (losses[1000] < losses[500]).all()


def test_sgd_leaves_the_minimum_on_whose_curvature_the_examples_disagree(run):
    sweep = run("experiment=flat_minima optimizer.lr=0.54,0.58,0.7,1.04 population.inits=300")
    at_one = next(n for n in (0, 1) if sweep.minimum_weights(0, n)[0] > 0.5)
    table = figures.sgd_stability.table(sweep).set_index(["minimum", "order.batch_size", "optimizer.lr"])
    one, zero = table.loc[at_one], table.loc[1 - at_one]
    np.testing.assert_allclose(sweep.minima["stable_lr"], 1)
    # The mean of (1 − lr·h)² over the curvatures h = 0.2 and 3.8 is 1 at lr = 8 / (0.2² + 3.8²).
    np.testing.assert_allclose(one.loc[1, "sgd_stable_lr"], 8 / (0.2**2 + 3.8**2))
    assert (one.loc[1, "trained_share"] > 0.15).tolist() == [True, False, False, False]
    assert one.loc[(1, 0.58), "trained_share"] == 0 and zero.loc[(1, 0.7), "trained_share"] == 1
    assert (one.loc[2, "trained_share"] > 0.15).tolist() == [True, True, True, False]
    # Beyond both limits every member still settles somewhere, but training itself leaves hardly any there.
    assert table.xs(1.04, level="optimizer.lr")["trained_share"].max() < 0.02


def test_noisier_sgd_finds_flatter_minima_that_are_no_better(run):
    sweep = run("experiment=flat_minima_digits order.batch_size=16,64")
    cells = sweep.cells
    assert (cells["converged"] == 16).all() and cells["loss_mean"].between(0.0027, 0.003).all()
    by_ratio = cells.groupby(cells["optimizer.lr"] / cells["order.batch_size"])["sharpness_mean"]
    assert by_ratio.mean().is_monotonic_decreasing and (by_ratio.max() / by_ratio.min()).max() < 1.1
    sharpest, next_flattest, flattest = cells["sharpness_mean"].argsort().iloc[[-1, 1, 0]]
    flatter = sweep.compare(sharpest, next_flattest).differences
    assert flatter.loc["sharpness", "b"] < 0.7 * flatter.loc["sharpness", "a"]
    assert flatter.loc["test_accuracy", "difference_high"] < 0.005
    assert sweep.compare(sharpest, flattest).differences.loc["test_accuracy", "difference_high"] < 0
    drawn = figures.two_metrics.table(sweep, x="sharpness", y="test_accuracy").sort_values("cell")
    np.testing.assert_allclose(drawn[["value_x", "value_y"]], cells[["sharpness_mean", "test_accuracy_mean"]])
