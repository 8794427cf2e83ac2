"""Features that must stay right in combination: forks, warm-up, members at chance and declared units."""

from itertools import combinations

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import basinlab
from basinlab.runner.member import member_charts

pytestmark = pytest.mark.slow


def test_a_fork_changes_no_hop(run):
    sweep = run(
        "data=file data._target_=basinlab.problems.two_minima data.task=regression data.standardize=false "
        "model=soft_threshold model.bias=false init.scale=0.01 loss.l2=1e-4 optimizer.lr=250 train.epochs=6 "
        "population.inits=4 population.orders=2 order=replacement order.fork_epoch=null,3 effects.pairs=0 "
        "census.enabled=auto saddles.enabled=true saddles.steps=2000 hops.enabled=true hops.members=40"
    )
    plain, forked = (sweep.table("stays").query(f"cell == {cell}") for cell in range(2))
    assert plain["survival"].between(0, 1, "neither").any()
    assert forked["survival"].tolist() == plain["survival"].tolist()


def test_a_members_path_goes_on_past_the_fork(run):
    sweep = run("population.inits=2 population.orders=2 train.epochs=6 order.fork_epoch=3 effects.pairs=0")
    (_, chart, _), _ = member_charts(sweep, 0, 3, True)
    np.testing.assert_array_equal([line.y for line in chart.marks], sweep.replay(0, 3, every=4).weights.T)


def test_the_full_batch_twin_of_a_path_warms_up_over_as_many_updates(run):
    sweep = run(
        "data=linear data.size=10 data.eigenvalues=[1] model=adaline optimizer.lr=0.1 train.epochs=3 "
        "optimizer.warmup_epochs=2 "
        "population.inits=1 surface.enabled=true surface.axes=[0,1] surface.resolution=3"
    )
    data, w = sweep.data(0), sweep.weights(0, "start")[0].astype(float)
    x = np.column_stack([np.ones(10), data.inputs])
    for update in range(30):
        w -= 0.1 * min(update / 20, 1) * x.T @ (x @ w - data.targets[:, 0]) / 10
    surface = basinlab.stored_surface(sweep)
    np.testing.assert_allclose(surface.paths[1].place[-1], w, rtol=1e-4)


def test_copies_that_learnt_nothing_are_not_called_stable(run):
    cells = run(
        "data=iris model.hidden=[4] model.activation=relu loss=cross_entropy init=zeros order.batch_size=10 "
        "train.epochs=4 population.inits=4 population.orders=3 order.fork_epoch=0.5,2"
    ).cells
    assert (cells["accuracy_mean"] < 0.34).all()
    assert cells["fork_pairs_at_chance"].tolist() == [12, 12]
    assert cells[["same_init_error_barrier", "fork_barrier", "stable_fork_epoch"]].isna().all(axis=None)


def test_failing_to_learn_is_a_flip(run, tmp_path):
    """Three initializations are one network, which separates the classes. Two are dead, and stay so."""
    x, path = np.linspace(-1, 1, 40)[:, None], tmp_path / "weights.npy"
    np.save(path, np.array([[0, 4, -2, 4]] * 3 + [[-9, 0, 0, 1]] * 2) + np.arange(5)[:, None] / 100)
    sweep = run(
        f"model.hidden=[1] model.activation=relu loss=cross_entropy init=file init.path='{path}' "
        "train.epochs=2 optimizer.lr=0.01 population.orders=3 effects.pairs=0 connectivity.enabled=true",
        data=(x, np.where(x[:, 0] > 0, "a", "A")),
    )
    assert sweep.members["cluster"].tolist() == [0] * 9 + [-1] * 6
    row, flips = sweep.cells.iloc[0], [a != b for a, b in combinations([1, 1, 1, 0, 0], 2)]
    assert (row["init_flip_rate"], row["order_flip_rate"]) == (pytest.approx(np.mean(flips)), 0)
    assert sweep.table("starts").sort_values("init")["commonest_cluster"].tolist() == [0, 0, 0, -1, -1]


def declaring(axes, sign=1):
    class Net(nnx.Module):
        permutation_axes = axes

        def __init__(self, rngs):
            self.a, self.b, self.c = (nnx.Linear(*sizes, rngs=rngs) for sizes in [(4, 8), (8, 8), (8, 3)])

        def activations(self, x):
            return {"h": nnx.relu(sign * self.a(x))}

        def __call__(self, x):
            return self.c(nnx.relu(self.b(nnx.relu(self.a(x)))))

    return Net


def test_members_are_matched_again_when_the_model_declares_something_else(run):
    one = {"a.kernel": (None, "h"), "a.bias": ("h",), "b.kernel": ("h", None)}
    both = one | {"b.kernel": ("h", "g"), "b.bias": ("g",), "c.kernel": ("g", None)}

    def distances(model, by):
        sweep = run(
            "data=iris loss=cross_entropy train.epochs=5 population.inits=3 population.orders=2 "
            f"connectivity.enabled=true connectivity.align={by} effects.align={by}",
            model=model,
        )
        return sweep.cells[["connectivity_distance", "independent_distance"]].to_numpy()

    assert (distances(declaring(one), "weights") > distances(declaring(both), "weights")).all()
    assert (distances(declaring(one), "activations") != distances(declaring(one, -1), "activations")).all()


@pytest.mark.parametrize("noise", ["model.dropout=0.1", "data.shape=[4] data.augment=flip"])
def test_the_summary_says_that_noise_is_why_there_is_no_census(run, capsys, noise):
    run(f"data=iris train.epochs=1 population.inits=2 census.enabled=auto {noise}", quiet=False)
    assert "skipped, because under dropout, augmentation" in " ".join(capsys.readouterr().out.split())


def test_a_verdict_on_a_sample_speaks_only_of_the_sample(run, capsys):
    run(
        "data=iris train.epochs=20 population.inits=6 connectivity.enabled=true connectivity.sample=2",
        quiet=False,
    )
    assert "symmetry, the sampled members " in " ".join(capsys.readouterr().out.split())


def test_the_census_is_taken_again_when_the_model_declares_other_units(run, tmp_path):
    """The two initializations are one minimum with its two weights exchanged."""

    def wells(units):
        class Wells:
            def init(self, key, inputs, outputs):
                return jnp.zeros(2)

            def apply(self, weights, x):
                return jnp.sum((weights**2 - 1) ** 2)[None]

        Wells.units = lambda self, weights: units(weights)
        return Wells()

    np.save(path := tmp_path / "twins.npy", [[0.9, -1.1], [-1.1, 0.9]])
    settings = f"data=none init=file init.path='{path}' optimizer.lr=0.01 train.epochs=5 census.enabled=true"
    exchangeable, fixed = wells(lambda w: w[:, None]), wells(lambda w: w[None])
    assert [len(run(settings, model=model).minima) for model in (exchangeable, fixed)] == [1, 2]
