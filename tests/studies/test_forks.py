"""The claims of the studies of forked training."""

import math

import pytest

from basinlab import figures

# Frankle's protocol, recomputed in plain JAX with 8 pairs: the barrier in test error at each fork epoch, and
# its standard error. Where that was not recorded, it is taken to be the MLP's at epoch 0.
RECOMPUTED = {
    "cnn": {0: (0.223, 0.022), 1: (0.015, 0.005), 2: (0.000, 0.002), 5: (0.001, 0.002)},
    "mlp": {0: (0.008, 0.002), 1: (0.004, 0.002), 2: (0.003, 0.002), 5: (0.004, 0.002)},
}


def test_the_cnn_is_stable_after_an_epoch_or_two_and_the_mlp_from_its_initialization(run):
    """The claim is for the study's 24 pairs. With 8, the upper bound is too wide to decide it."""
    sweep = run("experiment=instability order.fork_epoch=0,1,2,5")
    pairs = sweep.table("pairs")
    assert (pairs.groupby("cell").size() == 24).all()
    # The three pairs of one initialization are not independent, so the standard error is that of their means.
    barriers = pairs.groupby(["cell", pairs["first"] // 3])["error_barrier"].mean().groupby("cell")
    for cell, error in zip(sweep.cells.to_dict("records"), barriers.sem(), strict=True):
        expected, its_error = RECOMPUTED[cell["model.name"]][cell["order.fork_epoch"]]
        assert cell["fork_barrier"] == pytest.approx(expected, abs=3 * math.hypot(error, its_error))
        accuracy = {"cnn": 0.92, "mlp": 0.64}[cell["model.name"]]
        assert cell["test_accuracy_mean"] == pytest.approx(accuracy, abs=0.015)
    stable = sweep.cells.groupby("model.name")["stable_fork_epoch"].first()
    assert stable["mlp"] == 0 and stable["cnn"] in (1, 2)
    assert figures.fork_barriers.table(sweep)["value"].tolist() == sweep.cells["fork_barrier"].tolist()


def test_the_first_epoch_is_the_critical_one_for_xor_and_for_the_cnn(run):
    sweep = run(
        "experiment=critical_period order.fork_epoch=0,11 order.rejoin_epoch=1,12 train.epochs=1000,12 "
        "population.inits=300,5 population.orders=8,3"
    )
    xor_first, xor_later, cnn_first, cnn_later = sweep.cells.to_dict("records")
    assert xor_first["order_flip_rate_low"] > xor_later["order_flip_rate_high"]
    assert cnn_first["fork_barrier"] > 0.1 and cnn_first["fork_barrier_low"] > 0.02
    assert cnn_later["fork_barrier_high"] < 0.02 and cnn_later["stable_fork_epoch"] == 11
