"""Perturbations and error surfaces."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

import basinlab
from basinlab import InputError
from basinlab.analysis.perturbation import perturbed_final_states
from basinlab.build.targets import Targets
from basinlab.runner.rebuilding import stored_job

TWO_MINIMA = np.array([[10.0], [0.7]]), np.array([0.55, 0.25])
UNIT = "model=soft_threshold model.bias=false data.task=regression data.standardize=false"


def xor_loss(weights, l2):
    hidden = np.tanh(weights[:6].reshape(2, 3) @ [[1, 1, 1, 1], [0, 0, 1, 1], [0, 1, 0, 1]])
    outputs = 1 / (1 + np.exp(-weights[6] - weights[7:] @ hidden))
    return np.mean((outputs - [0, 1, 1, 0]) ** 2) / 2 + l2 / 2 * weights @ weights


def test_nudges_cross_one_boundary_in_proportion_to_their_length(run):
    """From U(−3, 3), a step of ±ε crosses one given point with probability ε / 6."""
    sweep = run(
        f"{UNIT} init=uniform init.scale=3 population.inits=4096 order=batch optimizer.lr=0.2 "
        "train.epochs=2000 perturb.enabled=true "
        "perturb.sample=4096 perturb.sizes=[0.03,0.1,0.3] perturb.epochs=[0,2000]",
        data=TWO_MINIMA,
    )
    table = sweep.table("perturbations").query("by == 'minimum'")
    start, end = table.query("epoch == 0"), table.query("epoch == 2000")
    assert (start["pairs"] == 4096).all()
    assert (abs(start["changed"] - 4096 * start["size"] / 6) < 3 * np.sqrt(4096 * start["size"] / 6)).all()
    assert sweep.cells["perturb_exponent_low"][0] < 1 < sweep.cells["perturb_exponent_high"][0]
    assert (end["changed"] == 0).all()  # both minima are over 0.5 from the pass


def test_a_nudged_member_keeps_its_order_and_its_momentum(run):
    sweep = run(
        "model=adaline optimizer=momentum optimizer.lr=0.05 train.epochs=6 train.precision=float64 "
        "population.inits=5 population.orders=3"
    )
    members, directions = np.array([4, 14]), np.eye(3)[:2]
    starts, data = sweep.weights(0, "start")[members], sweep.data(0)
    endings = perturbed_final_states(
        stored_job(sweep, 0, Targets()), members, starts, directions, [0, 5], [0.5]
    )
    inputs = np.column_stack([np.ones(4), data.inputs])
    for ending, epoch in zip(endings, [0, 5, None], strict=True):
        for row, member in enumerate(members):
            weights, velocity = starts[row].copy(), 0
            for update, (index,) in enumerate(sweep.replay(0, member).examples):
                weights += 0.5 * directions[row] * (update / 4 == epoch)
                velocity = 0.9 * velocity + (weights @ inputs[index] - data.targets[index]) * inputs[index]
                weights -= 0.05 * velocity
            np.testing.assert_allclose(ending.weights[row], weights, atol=1e-12)


def test_a_stored_perceptron_map_is_nudged_by_status(run):
    sweep = run(
        "data=and model=perceptron init=plane init.resolution=16 train.epochs=4 "
        "perturb.enabled=true perturb.sizes=[0.001,1] perturb.sample=100"
    )
    table = basinlab.perturb(sweep, sizes=np.array([0.001, 1]), sample=100)
    pd.testing.assert_frame_equal(table, sweep.cell_table(0, "perturbations"))
    assert set(table["by"]) == {"status"} and table["share"][0] < table["share_low"][1]


def test_surfaces_match_numpy(run):
    common = "loss.l2=1e-3 optimizer.lr=2 init.scale=1 population.inits=2 train.precision=float64"
    sweep = run(f"{common} train.epochs=30 surface.enabled=true surface.resolution=7 surface.members=[1]")
    batch = run(f"{common} train.epochs=120 order=batch")
    paths = [sweep.replay(0, 1).weights, batch.replay(0, 1).weights]

    stored = basinlab.stored_surface(sweep)
    pca = PCA(2).fit(np.vstack(paths))
    np.testing.assert_allclose(abs(stored.directions @ pca.components_.T), np.eye(2), atol=1e-8)
    np.testing.assert_allclose(stored.center, pca.mean_)

    options = [[7, 1], "random", ["hessian", "flattest"], ["path"]]
    others = [basinlab.error_surface(sweep, axes=axes, members=1, resolution=7) for axes in options]
    for found in (stored, *others):
        for place in np.ndindex(found.loss.shape):
            at = found.coordinates[range(len(place)), place[::-1]]
            weights = found.center + (at - found.origin) @ found.directions
            assert found.loss[place] == pytest.approx(xor_loss(weights, 1e-3))
        for path, weights, farthest in zip(found.paths, paths, found.distances()["off_max"], strict=True):
            along, squares, *_ = np.linalg.lstsq(found.directions.T, (weights - found.center).T)
            np.testing.assert_allclose(path.place, found.origin + along.T, atol=1e-9)
            np.testing.assert_allclose(path.loss, [xor_loss(each, 1e-3) for each in weights])
            assert farthest == pytest.approx(np.sqrt(squares.max()))
    np.testing.assert_allclose(others[0].paths[0].place, paths[0][:, [7, 1]])
    assert others[3].paths[0].off[[0, -1]] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("inputs", [3, 401])
def test_hessian_directions_of_a_linear_unit_are_those_of_its_inputs(run, inputs):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8, inputs))
    sweep = run(
        "model=adaline model.bias=false data.standardize=false population.inits=1 order=batch train.epochs=2",
        data=(x, rng.normal(size=8)),
    )
    found = basinlab.error_surface(sweep, axes="hessian", resolution=3)
    vectors = np.linalg.svd(sweep.data(0).inputs)[2][:2]
    np.testing.assert_allclose(abs(found.directions @ vectors.T), np.eye(2), atol=1e-5)
    assert [path.order for path in found.paths] == ["batch"]


def test_a_diverging_path_is_cut(run):
    sweep = run("model=adaline optimizer.lr=3 train.epochs=200 population.inits=1 surface.enabled=true")
    found = basinlab.stored_surface(sweep)
    assert sweep.table("surface_paths")["cut"].all() and np.isfinite(found.loss).all()
    assert all(1 < len(path.place) < 20 for path in found.paths)


@pytest.mark.parametrize(
    "overrides, message",
    [
        ("perturb.enabled=true perturb.sizes=1e-9", "lost in rounding"),
        ("perturb.enabled=true perturb.sizes=[0]", "greater than 0"),
        ("perturb.enabled=true perturb.epochs=11 train.epochs=10", "0 to train.epochs=10"),
        ("perturb.enabled=true perturb.by=minimum model=perceptron", "no census"),
        ("surface.enabled=true surface.axes=[0,9]", "0 to 8"),
        ("surface.enabled=true surface.axes=[2,2]", "two different"),
        ("surface.enabled=true surface.axes=steepest", "hessian"),
        ("surface.enabled=true surface.axes=path order=batch", "two paths"),
        ("surface.enabled=true surface.members=100", "0 to 99"),
        ("surface.enabled=true surface.center=[1]", "9 numbers"),
        ("surface.enabled=true init=plane init.axes=[0,loss.l2]", "one landscape"),
    ],
)
def test_bad_settings(run, overrides, message):
    with pytest.raises(InputError, match=message):
        run(overrides)
