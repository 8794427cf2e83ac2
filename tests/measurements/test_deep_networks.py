"""Surfaces, maps and perturbations of networks with batch norm, dropout or a fork."""

import numpy as np
import pytest
from flax import nnx

import basinlab
from basinlab import InputError
from basinlab.analysis.perturbation import perturbed_final_states
from basinlab.build.targets import Targets
from basinlab.runner.rebuilding import stored_job

TRAINED = 2 * 3 + 2 * 3 + 3  # the weights of `Normed` on two inputs; three means and three variances follow


class Normed(nnx.Module):
    def __init__(self, rngs):
        self.a = nnx.Linear(2, 3, use_bias=False, rngs=rngs)
        self.b = nnx.BatchNorm(3, momentum=0.8, rngs=rngs)
        self.c = nnx.Linear(3, 1, use_bias=False, rngs=rngs)

    def __call__(self, x):
        return self.c(nnx.tanh(self.b(self.a(x))))


def normed_loss(weights, data, statistics=None):
    first, offset, gain, last = np.split(weights[:TRAINED], [6, 9, 12])
    z = data.inputs @ first.reshape(2, 3)
    mean, variance = (z.mean(0), z.var(0)) if statistics is None else np.split(statistics, 2)
    outputs = np.tanh((z - mean) / np.sqrt(variance + 1e-5) * gain + offset) @ last
    return np.mean((outputs - data.targets[:, 0]) ** 2) / 2


@pytest.mark.slow
def test_a_surface_moves_no_running_statistics_and_measures_them_anew(run):
    x = np.random.default_rng(0).normal(3, 5, (40, 2))
    sweep = run(
        "data.standardize=false population.inits=1 train.epochs=10 order.batch_size=10 optimizer.lr=0.01",
        data=(x, np.sin(x[:, 0] / 5)),
        model=Normed,
    )
    data, final = sweep.data(0), sweep.weights(0)[0].astype(float)
    surfaces = [
        basinlab.error_surface(sweep, axes=axes, batch=False, resolution=3)
        for axes in ("pca", ["path"], ["hessian", "flattest"])
    ]
    for found in surfaces:
        assert not found.directions[:, TRAINED:].any()
        for place in np.ndindex(found.loss.shape):
            weights = found.center + found.coordinates[range(len(place)), place[::-1]] @ found.directions
            assert found.loss[place] == pytest.approx(normed_loss(weights, data), rel=1e-3)
    (path,) = surfaces[1].paths
    assert path.off[[0, -1]] == pytest.approx(0, abs=1e-9)
    assert path.loss[-1] == pytest.approx(normed_loss(final, data), rel=1e-3)

    def loss(step):  # as for the metric `sharpness`, the statistics are held fixed
        return normed_loss(final[:TRAINED] + 1e-4 * step, data, final[TRAINED:])

    axes = np.eye(TRAINED)
    hessian = [[loss(a + b) - loss(a - b) - loss(b - a) + loss(-a - b) for a in axes] for b in axes]
    extremes = np.linalg.eigh(hessian)[1][:, [-1, 0]]
    np.testing.assert_allclose(abs(surfaces[2].directions[:, :TRAINED] @ extremes), np.eye(2), atol=1e-3)
    with pytest.raises(InputError, match="from 0 to 14"):
        basinlab.error_surface(sweep, axes=[0, TRAINED])


def test_a_map_is_refused_where_a_fork_gives_each_pixel_its_own_order(run):
    with pytest.raises(InputError, match="each pixel an order of its own"):
        run("init=plane init.resolution=4 population.orders=2 train.epochs=4 order.fork_epoch=2")


@pytest.mark.slow
def test_without_a_census_a_perturbation_is_judged_by_the_barrier(run):
    """A perturbation of length 30 makes a new initialization, whose hidden units take other roles."""
    sweep = run(
        "data=iris model.hidden=[8] model.dropout=0.01 loss=cross_entropy optimizer=adam "
        "optimizer.lr=0.05 order.batch_size=20 train.epochs=60 population.inits=12 perturb.enabled=true "
        "perturb.sizes=[1e-4,30]"
    )
    table = sweep.table("perturbations").set_index(["by", "size"])
    assert table.index[0][0] == "basin" and table.loc["status", "changed"].tolist() == [0, 0]
    assert table.loc["basin", "pairs"].tolist() == [12, 12]
    small, large = table.loc["basin", "changed"]
    assert small == 0 and large >= 9


@pytest.mark.slow
def test_a_flax_module_is_perturbed_during_training(run):
    """With no learning rate, the weights end where the perturbation put them."""
    sweep = run("optimizer.lr=0 train.epochs=2 population.inits=1 order.batch_size=4", model=Normed)
    job, initial = stored_job(sweep, 0, Targets(sweep._objects)), sweep.weights(0, "start")
    direction = np.eye(initial.size)[:1]
    moved, unmoved = perturbed_final_states(job, np.arange(1), initial, direction, [1], [0.5])
    np.testing.assert_allclose((moved.weights - initial)[:, :TRAINED], direction[:, :TRAINED] / 2, atol=1e-6)
    np.testing.assert_array_equal(unmoved.weights, sweep.weights(0))


@pytest.mark.slow
def test_runs_that_learn_nothing_do_not_show_that_a_perturbation_is_harmless(run):
    sweep = run("data=iris model.dropout=0.1 optimizer.lr=0 init=zeros train.epochs=1 population.inits=4")
    row = basinlab.perturb(sweep, sizes=0.01).iloc[0]
    assert (row["by"], row["pairs"], row["unsettled"]) == ("basin", 0, 4) and np.isnan(row["share"])


@pytest.mark.slow
@pytest.mark.parametrize("settings, objects", [("model.norm=layer", {}), ("init=normal", {"model": Normed})])
def test_a_map_along_the_init_scale_has_the_initializations_of_that_scale(run, settings, objects):
    common = f"{settings} train.epochs=0 order.batch_size=4"
    plane = run(
        f"{common} init=plane init.axes=[init.scale] init.ranges=[[0.5,4]] init.resolution=2", **objects
    )
    drawn = run(f"{common} init.scale=0.5,4 population.inits=1", **objects)
    np.testing.assert_allclose(plane.weights(0, "start"), [drawn.weights(n, "start")[0] for n in range(2)])


@pytest.mark.slow
def test_running_statistics_cannot_leave_a_basin(run):
    """The running variances begin at 1, outside the box, and the trained weights never move."""
    sweep = run(
        "init=normal init.scale=0.01 optimizer.lr=0 train.epochs=2 population.inits=2 order.batch_size=4 "
        "train.basin_low=-0.5 train.basin_high=0.5",
        model=Normed,
    )
    assert sweep.cells["escape_share"].item() == 0
