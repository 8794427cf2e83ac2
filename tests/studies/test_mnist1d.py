"""The claims of the MNIST-1D study, at a small size."""

import pytest

PUBLISHED = [0.315, 0.651, 0.923]  # of single runs, by Greydanus and Kobak (arXiv:2011.14439)


def test_the_published_accuracies_hold_and_the_order_decides_for_the_convex_model(run):
    sweep = run("experiment=mnist1d population.inits=2 population.orders=3 effects.pairs=0")
    cells = sweep.cells
    assert [sweep.weights(cell).shape[1] for cell in range(3)] == [410, 15_210, 5_210]
    assert cells["test_accuracy_mean"].tolist() == pytest.approx(PUBLISHED, abs=0.02)
    assert cells["test_accuracy_order_share"][0] > 0.7


def test_a_cnn_reaches_the_published_accuracy_with_its_default_settings(run):
    cell = run("data=mnist1d model=cnn population.inits=4 connectivity.enabled=false").cells.iloc[0]
    assert cell["test_accuracy_mean"] > 0.91
    assert (cell["optimizer.name"], cell["order.batch_size"], cell["train.epochs"]) == ("adam", 100, 150)
