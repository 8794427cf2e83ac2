from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import Net

from basinlab.engine.job import CURVE_POINTS, curve_epochs
from basinlab.engine.layout import Layout

XOR = "optimizer.lr=1 train.precision=float64 population.inits=600 train.epochs=300"


@pytest.mark.parametrize(("rule", "value"), [("loss", 0.01), ("grad", 0.003)])
def test_a_member_stops_at_the_first_epoch_that_meets_the_rule(run, rule, value):
    free = run(f"{XOR} loss.l2=1e-5")
    sweep = run(f"{XOR} loss.l2=1e-5 train.stop_{rule}={value} train.snapshots=[300]")
    net, members = Net(sweep), sweep.members
    assert members["epochs"].nunique() > 20
    for member in (0, 1, 2, 130, 599):
        ends = free.replay(0, member, every=4).weights[1:]
        met = [(net.loss(w) if rule == "loss" else np.linalg.norm(net.gradient(w))) <= value for w in ends]
        epochs = met.index(True) + 1 if any(met) else 300
        assert (members["status"][member], members["epochs"][member]) == (
            "converged" if any(met) else "finished",
            epochs,
        )
        np.testing.assert_allclose(sweep.weights(0)[member], ends[epochs - 1], rtol=1e-9)
        assert len(sweep.replay(0, member).examples) == 4 * epochs
    np.testing.assert_array_equal(sweep.weights(0, 300), sweep.weights(0))
    late = sweep.curves.merge(members, on="member", suffixes=("", "_end")).query("epoch >= epochs")
    np.testing.assert_array_equal(late["loss"], late["loss_end"])


def test_adams_bias_correction_goes_on_when_other_members_of_the_block_stop(run):
    common = "optimizer=adam optimizer.lr=0.1 train.precision=float64 population.inits=16 train.epochs=80"
    common += " seed=4"  # the block's first member stops early
    free, sweep = run(common), run(f"{common} train.stop_loss=0.02")
    epochs = sweep.members["epochs"]
    assert epochs[0] < epochs.max() and epochs.nunique() > 4
    for member in range(16):
        expected = free.replay(0, member, every=4).weights[epochs[member]]
        np.testing.assert_allclose(sweep.weights(0)[member], expected, rtol=1e-9)


def test_stopped_members_leave_the_blocks(run, monkeypatch):
    """Counts the block-epochs that are handed to the compiled program."""
    spans, compile = [], Layout.compile

    def spying(layout, lowered):
        program = compile(layout, lowered)
        return lambda *args: (args[3].shape == (3,) and spans.append(args[3])) or program(*args)

    monkeypatch.setattr(Layout, "compile", spying)
    members = run(
        "optimizer.lr=1 population.inits=4096 train.epochs=3000 train.stop_loss=0.01 executor.workers=1"
    ).members
    paid, needed = sum(128 * int(n) * int(last - first) for n, first, last in spans), members["epochs"].sum()
    assert needed < 0.5 * 4096 * 3000
    assert needed <= paid < 1.5 * needed


@pytest.mark.parametrize(
    "shape", ["population.inits=8", "model.hidden=[400] order.batch_size=8", "model.hidden=[400]"]
)
def test_one_members_nan_touches_no_other(run, tmp_path, shape):
    base = f"data=curve data.size=16 model.activation=relu optimizer.name=lamb train.epochs=20 {shape}"
    starts = run(f"{base} train.epochs=0 population.inits=8").weights(0)
    np.save(tmp_path / "sound.npy", starts)
    starts[3] = 1e30
    np.save(tmp_path / "poisoned.npy", starts)
    sweep = run(f"{base} init=file init.path={tmp_path}/sound.npy,{tmp_path}/poisoned.npy")
    assert sweep.members.query("status == 'diverged'")[["cell", "member"]].to_numpy().tolist() == [[1, 3]]
    np.testing.assert_array_equal(*(np.delete(sweep.weights(cell), 3, axis=0) for cell in (0, 1)))
    sound = sweep.members.query("cell == 1 and member != 3")["loss"]
    assert sweep.cells["loss_mean"][1] == pytest.approx(sound.mean())
    assert np.isnan(sweep.predict(1, [[0.5]])[:, 0, 0]).tolist() == [member == 3 for member in range(8)]


def test_a_finite_loss_can_be_a_divergence_and_the_weights_then_stay(run):
    base = "model=adaline order=batch optimizer.lr=1.5 train.precision=float64 population.inits=8"
    sweep = run(f"{base} train.epochs=100,1000")
    net, members = Net(sweep), sweep.members
    assert (members["status"] == "diverged").all() and members["epochs"].max() < 100
    np.testing.assert_array_equal(sweep.weights(0), sweep.weights(1))
    assert all(1e12 < net.loss(w) < np.inf for w in sweep.weights(0))
    assert len(sweep.replay(1, 0).examples) == members["epochs"][0]


def test_snapshots_and_curves_are_the_path_at_those_epochs(run):
    sweep = run(
        "data=iris data.validation_fraction=0.2 train.epochs=30 train.snapshots=[0,7] population.inits=8"
    )
    ends, net, held = sweep.replay(0, 2, every=120).weights, Net(sweep), sweep.data(0).validation
    np.testing.assert_array_equal(
        [sweep.weights(0, at)[2] for at in ("start", 0, 7, "end")], ends[[0, 0, 7, 30]]
    )
    curve = sweep.curves.query("member == 2")
    assert {0, 7, 30} <= set(curve["epoch"])
    np.testing.assert_allclose(curve["loss"], [net.loss(w) for w in ends[curve["epoch"]]], rtol=1e-5)
    expected = [net.data_loss(w, held.inputs, held.targets) for w in ends[curve["epoch"]]]
    np.testing.assert_allclose(curve["validation_loss"], expected, rtol=1e-5)


@given(st.integers(0, 10**9))
def test_curves_have_a_bounded_number_of_points(epochs):
    points = curve_epochs(epochs)
    assert points[0] == 0 and points[-1] == epochs and len(points) <= CURVE_POINTS
    assert all(0 < later - earlier <= max(earlier, 1) for earlier, later in pairwise(points))
