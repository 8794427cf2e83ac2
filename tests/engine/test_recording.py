"""`train.metrics` and `train.record_every`, against NumPy and against runs that record nothing."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from commands import assert_same_bits, member_epochs
from jax.flatten_util import ravel_pytree
from oracle import Net

from basinlab import figures
from basinlab.errors import InputError

BUILT_IN = "sharpness,hessian_trace,gradient_norm,gradient_noise,weight_norm,distance_from_init"
IRIS = "data=iris loss.l2=0.01 init.scale=1 population.inits=5 train.epochs=3 order.batch_size=16"
OWN = """
import jax.numpy as jnp

def first_norm(params, landscape):
    return jnp.linalg.norm(params[0]) * FACTOR

def loss_again(params, landscape):
    return landscape.loss(params)

def setosa(params, landscape, column=0):
    return landscape.predict(params, [[5.1, 3.5, 1.4, 0.2]])[0, column]

def rows(params, landscape):
    return params[0].sum(1)

def forgetful(params, landscape):
    params[0].sum()

def partly(params, landscape):
    return jnp.log(params[0][0, 0])

FACTOR = 1
"""


@pytest.fixture
def own(tmp_path, monkeypatch, request):
    """The name of a module of metrics in the working directory."""
    name = f"metrics_{abs(hash(request.node.name))}"
    (tmp_path / f"{name}.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    return name


def hessian(net, w, step=1e-5):
    return np.array([net.gradient(w + d) - net.gradient(w - d) for d in step * np.eye(len(w))]) / (2 * step)


def test_the_built_in_metrics_match_numpy_inside_and_between_epochs(run):
    sweep = run(f"{IRIS} train.precision=float64 train.metrics=[{BUILT_IN}] train.record_every=0.4")
    net, curve, path = Net(sweep), sweep.curves.query("member == 3"), sweep.replay(0, 3).weights
    np.testing.assert_allclose(curve["epoch"], [0, 0.4, 0.8, 1.2, 1.6, 2, 2.4, 2.8, 3])
    for row in curve.to_dict("records"):
        w = path[round(10 * row["epoch"])]
        gradients = np.array([net.gradient(w, [example]) for example in range(150)])
        expected = {
            "loss": net.loss(w),
            "sharpness": np.linalg.eigvalsh(hessian(net, w))[-1],
            "hessian_trace": np.trace(hessian(net, w)),
            "gradient_norm": np.linalg.norm(net.gradient(w)),
            "gradient_noise": gradients.var(0).sum(),
            "weight_norm": np.linalg.norm(w),
            "distance_from_init": np.linalg.norm(w - path[0]),
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    for name in BUILT_IN.split(","):
        assert sweep.members[name][3] == curve[name].iloc[-1]
        assert sweep.cells[f"{name}_low"][0] < sweep.members[name].mean() < sweep.cells[f"{name}_high"][0]


@pytest.mark.slow
def test_adam_also_gets_the_sharpness_after_its_preconditioner(run):
    sweep = run(f"{IRIS} train.precision=float64 optimizer=adam optimizer.b2=0.9 train.metrics=sharpness")
    state = sweep.state(0)
    squares = np.concatenate([array[2].ravel() for name, array in state.items() if ".nu." in name])
    divisor = np.sqrt(squares / (1 - 0.9**30)) + 1e-8
    expected = np.linalg.eigvals(hessian(Net(sweep), sweep.weights(0)[2]) / divisor[:, None]).real.max()
    assert sweep.members["preconditioned_sharpness"][2] == pytest.approx(expected, rel=1e-4)
    assert sweep.curves.query("epoch == 0")["preconditioned_sharpness"].isna().all()


@pytest.mark.parametrize(
    "overrides",
    [
        "order=grab order.batch_size=1 optimizer=momentum train.stop_loss=0.3",
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in (
                "order=sorted order.by=loss model.hidden=[40] order.batch_size=50 optimizer.schedule=cosine",
                "model.hidden=[6,6] model.dropout=0.3 model.norm=layer order.batch_size=50 optimizer=adamw",
            )
        ),
    ],
)
def test_measuring_leaves_the_same_bits_and_sees_the_path_that_was_trained(run, overrides):
    plain = run(f"{IRIS} {overrides}")
    measured = run(f"{IRIS} {overrides} train.metrics=distance_from_init train.record_every=0.334")
    assert measured.weights(0).tobytes() == plain.weights(0).tobytes()
    assert measured.members[list(plain.members)].equals(plain.members)
    path, curve = measured.replay(0, 1).weights, measured.curves.query("member == 1")
    per_epoch = 150 // measured.configs[0]["order.batch_size"]
    updates = np.minimum(np.rint(curve["epoch"] * per_epoch).astype(int), len(path) - 1)
    assert len(curve) >= 10
    np.testing.assert_allclose(
        curve["distance_from_init"], np.linalg.norm(path[updates] - path[0], axis=1), 1e-5
    )


def test_a_member_that_stops_keeps_its_metrics_and_one_that_diverges_has_none(run):
    overrides = (
        "data=linear model=adaline order=batch train.epochs=40 train.stop_grad=0.01 population.inits=6"
    )
    sweep = run(f"{overrides} optimizer.lr=0.5,50 train.metrics=[gradient_norm] train.record_every=7")
    stopped, diverged = (sweep.cell_members(cell) for cell in (0, 1))
    assert set(stopped["status"]) == {"converged"} and set(diverged["status"]) == {"diverged"}
    norms = [np.linalg.norm(Net(sweep).gradient(w)) for w in sweep.weights(0)]
    np.testing.assert_allclose(stopped["gradient_norm"], norms, rtol=1e-3)
    assert diverged["gradient_norm"].isna().all()
    assert sweep.cell_curves(0)["epoch"].unique().tolist() == [0, 7, 14, 21, 28, 35, 40]
    assert sweep.curves["epoch"].dtype.kind == "i"


@pytest.mark.slow
def test_checkpoints_and_longer_training_give_the_bits_of_one_run(run, afresh, trained):
    overrides = f"{IRIS} train.metrics=[sharpness,distance_from_init] train.record_every=0.7"
    run(f"{overrides} executor.checkpoint_seconds=0")
    assert len(trained) > 3
    trained.clear()
    longer = run(f"{overrides} train.epochs=5")
    assert member_epochs(trained) == 5 * 2
    assert_same_bits(longer, afresh(f"{overrides} train.epochs=5"))


def test_own_metrics_are_columns_like_any_other(run, own):
    entries = f"{own}.first_norm,{own}.loss_again,{{_target_:{own}.setosa,name:second,column:1}}"
    sweep = run(
        f"{IRIS} 'train.metrics=[{entries}]' train.record_every=0.5 optimizer.lr=0.1,1 population.orders=2 "
        "data.validation_fraction=0.2 effects.pairs=0 effects.columns=first_norm"
    )
    members = sweep.cell_members(0)
    np.testing.assert_allclose(members["first_norm"], np.linalg.norm(sweep.weights(0)[:, :15], axis=1), 1e-6)
    np.testing.assert_allclose(sweep.curves["loss_again"], sweep.curves["loss"], 1e-5)
    np.testing.assert_allclose(members["second"], sweep.predict(0, [[5.1, 3.5, 1.4, 0.2]])[:, 0, 1], 1e-5)

    difference = sweep.cell_members(1)["first_norm"].mean() - members["first_norm"].mean()
    assert sweep.compare(0, 1).differences.loc["first_norm", "difference"] == pytest.approx(difference)
    assert "first_norm" in set(sweep.table("variance")["column"]) and "first_norm_init_share" in sweep.cells
    means = sweep.cell_curves(0).groupby("epoch").mean()
    drawn = figures.curves.table(sweep, metric="first_norm").query("cell == 0")
    np.testing.assert_allclose(drawn["value"], means["first_norm"], 1e-6)
    for plot in (figures.outcome, figures.spread):
        assert len(plot.table(sweep, metric="second"))
    for name in ("first_norm", "validation_accuracy"):
        history = sweep.store.client.get_metric_history(sweep.cells["run_id"][0], f"{name}_mean")
        assert [point.step for point in history] == list(range(0, 25, 4))
        np.testing.assert_allclose([point.value for point in history], means[name], 1e-6)


def test_a_changed_metric_is_measured_again(run, own, monkeypatch):
    before = run(f"{IRIS} train.metrics={own}.first_norm").members["first_norm"]
    monkeypatch.setattr(f"{own}.FACTOR", 2)
    np.testing.assert_allclose(
        run(f"{IRIS} train.metrics={own}.first_norm").members["first_norm"], 2 * before
    )


@pytest.mark.slow
def test_a_closure_is_pooled_over_splits_and_measured_again_when_its_value_changes(run):
    def pooled(factor):
        metrics = {"scaled": lambda params, landscape: factor * landscape.loss(params)}
        sweep = run(f"{IRIS} data.test_fraction=0.2 data.seed=0,1,2", metrics=metrics)
        assert "scaled" in str(sweep)
        return sweep.pool("data.seed").iloc[0]

    for factor in (1.0, 3.0):
        row = pooled(factor)
        assert row["scaled_mean"] == pytest.approx(factor * row["loss_mean"], rel=1e-5)
        assert row["scaled_low"] < row["scaled_mean"] < row["scaled_high"]


@pytest.mark.slow
def test_a_module_is_measured_in_evaluation_mode_and_without_its_running_statistics(run):
    from flax import nnx

    rngs = nnx.Rngs(0)
    layers = nnx.Linear(4, 5, rngs=rngs), nnx.BatchNorm(5, momentum=0.5, rngs=rngs), nnx.tanh
    module = nnx.Sequential(*layers, nnx.Dropout(0.5, rngs=rngs), nnx.Linear(5, 3, rngs=rngs))
    common = "data=iris loss=cross_entropy loss.l2=0.01 population.inits=2 train.epochs=2 order.batch_size=30"
    plain = run(f"{common} optimizer=adam", model=module)
    sweep = run(f"{common} optimizer=adam train.metrics=[{BUILT_IN}] train.record_every=0.4", model=module)
    assert sweep.weights(0).tobytes() == plain.weights(0).tobytes()

    module.eval()
    graph, params, statistics, rest = nnx.split(module, nnx.Param, nnx.BatchStat, ...)
    (start, as_params), (_, as_statistics) = map(ravel_pytree, (params, statistics))
    (w, running), data = np.split(sweep.weights(0)[1], [len(start)]), sweep.data(0)

    def losses(w):
        logits = nnx.merge(graph, as_params(w), as_statistics(running), rest)(jnp.float32(data.inputs))
        return optax.softmax_cross_entropy(logits, jnp.float32(data.targets)) + 0.005 * w @ w

    gradients = np.asarray(jax.jit(jax.jacobian(losses))(w))
    hessian = np.asarray(jax.jit(jax.hessian(lambda w: losses(w).mean()))(w))
    squares = np.concatenate([array[1].ravel() for name, array in sweep.state(0).items() if ".nu." in name])
    divisor = np.sqrt(squares / (1 - 0.999**10)) + 1e-8
    expected = {
        "sharpness": np.linalg.eigvalsh(hessian)[-1],
        "preconditioned_sharpness": np.linalg.eigvals(hessian / divisor[:, None]).real.max(),
        "hessian_trace": np.trace(hessian),
        "gradient_norm": np.linalg.norm(gradients.mean(0)),
        "gradient_noise": gradients.var(0).sum(),
        "weight_norm": np.linalg.norm(w),
        "distance_from_init": np.linalg.norm(w - sweep.weights(0, "start")[1, : len(w)]),
    }
    assert sweep.members.loc[1, list(expected)].to_dict() == pytest.approx(expected, rel=1e-3)


def test_a_mean_is_blank_where_some_members_have_no_value(run, own):
    sweep = run(f"{IRIS} train.metrics={own}.partly")
    assert 0 < sweep.members["partly"].isna().sum() < 5 and np.isnan(sweep.cells["partly_mean"][0])
    assert figures.curves.table(sweep, metric="partly")["value"].isna().all()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("train.metrics=sharpnes", "Did you mean sharpness"),
        ("train.metrics=[sharpness,sharpness]", "two metrics named sharpness"),
        ("train.metrics=[3]", "a list of names"),
        ("train.metrics=OWN.rows", r"metric rows.*shape \(3,\)"),
        ("train.metrics=OWN.forgetful", "returns NoneType"),
        ("train.metrics=OWN.absent", "OWN.absent"),
        ("'train.metrics=[{_target_:OWN.partly,name:status}]'", "collide with basinlab's own column status"),
        ("'train.metrics=[{_target_:OWN.partly,name:best}]'", "own column best_"),
        ("'train.metrics=[{_target_:OWN.partly,name:a/b}]'", "letters, digits and underscores"),
        ("'train.metrics=[{_target_:OWN.partly,name:seed}]'", "own column seed"),
        ("'train.metrics=[OWN.partly,{_target_:OWN.partly,name:partly_low}]'", "own column partly_low"),
        ("train.record_every=[1,2]", "it takes one value"),
        ("train.record_every=0", "greater than 0"),
        ("train.record_every=0.1 train.epochs=100000000", "raise train.record_every"),
    ],
)
def test_a_bad_request_is_refused_before_training(run, own, trained, overrides, message):
    with pytest.raises(InputError, match=message.replace("OWN", own)):
        run(f"{IRIS} {overrides.replace('OWN', own)}")
    assert not trained


@pytest.mark.slow
def test_a_cnn_in_chunks_matches_the_hessian_from_differences_of_its_gradient(run):
    random = np.random.default_rng(0)
    sweep = run(
        "model=cnn model.channels=[4,5] model.activation=gelu model.dropout=0.2 train.precision=float64 "
        "train.epochs=1 population.inits=1 loss.l2=0.01 train.metrics=[sharpness,hessian_trace]",
        data=(random.normal(size=(70, 6, 6, 2)), np.array(list("abc"))[np.arange(70) % 3]),
    )
    w, gradient = sweep.weights(0)[0], sweep.landscape(0).gradient
    steps = 1e-5 * np.eye(len(w))
    dense = (gradient(w + steps) - gradient(w - steps)) / 2e-5
    assert len(w) > 256  # so the trace is estimated
    assert sweep.members["sharpness"][0] == pytest.approx(np.linalg.eigvalsh(dense)[-1], rel=1e-3)
    assert sweep.members["hessian_trace"][0] == pytest.approx(np.trace(dense), rel=0.03)


@pytest.mark.slow
def test_the_manuals_example_runs(store, monkeypatch):
    monkeypatch.chdir(store.parent)
    page = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text("utf-8")
    exec(page.split("```python")[1].split("```")[0], names := {})
    assert names["curve"].shape == (11, 3) and names["curve"].notna().all(axis=None)
