"""Optimizers that ask more of a training loop than a gradient, beside plain loops in Optax."""

from importlib.metadata import version

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from commands import assert_same_bits
from optax import contrib
from oracle import Net

from basinlab import InputError, ReplayError
from basinlab.config.compose import Composer
from basinlab.engine.keys import as_key
from basinlab.runner.planning.plan import plan

# Eleven examples, so that the last batch of an epoch is short.
EXACT = (
    "data=curve data.size=11 model.hidden=[3] loss.l2=0.01 train.precision=float64 train.epochs=3 "
    "optimizer.lr=0.05 population.inits=4"
)
MEMBER = 2


def own(name):
    return f"optimizer._target_={__name__}.{name}"


def injected(learning_rate):
    inner = optax.inject_hyperparams(optax.adam)(learning_rate=learning_rate / 2, b1=0.8)
    return optax.chain(optax.clip(10.0), inner)


def free_first_layer(learning_rate):
    parts = {"free": contrib.schedule_free_sgd(learning_rate), "plain": optax.sgd(learning_rate)}
    return optax.chain(optax.clip(10.0), optax.partition(parts, ["free", "plain"]))


def sam(learning_rate):
    return optax.chain(optax.clip(10.0), contrib.sam(optax.sgd(learning_rate), optax.sgd(0.05)))


def rprop(learning_rate):
    return optax.rprop(learning_rate)


def plain_loop(sweep, optimizer, result=lambda state, layers: layers, per_example=False, extra=None):
    """The member's flat weights after each update, with a loss that is written out here."""
    net = Net(sweep)

    def update(layers, state, x, t):
        def of_batch(layers, x=x, t=t):
            first, last = layers
            errors = jnp.tanh(x @ first[:, 1:].T + first[:, 0]) @ last[:, 1:].T + last[:, 0] - t
            return jnp.mean(errors**2) / 2 + net.l2 / 2 * sum(jnp.sum(layer**2) for layer in layers)

        if per_example:
            gradient = jax.vmap(jax.grad(of_batch), (None, 0, 0))(layers, x, t)
        else:
            gradient = jax.grad(of_batch)(layers)
        change, state = optimizer.update(gradient, state, layers, **(extra(of_batch) if extra else {}))
        return optax.apply_updates(layers, change), state

    path = [sweep.weights(0, "start")[MEMBER]]
    with jax.enable_x64(True):
        layers, update = [jnp.asarray(layer) for layer in net.layers(path[0])], jax.jit(update)
        state = optimizer.init(layers)
        for rows in sweep.replay(0, MEMBER).examples:
            layers, state = update(layers, state, net.data.inputs[rows], net.data.targets[rows])
            path.append(np.concatenate([np.ravel(layer) for layer in result(state, layers)]))
    return np.array(path)


def check(sweep, expected, tolerance=1e-9):
    assert np.abs(expected[-1] - expected[0]).max() > 1e-2
    np.testing.assert_allclose(sweep.replay(0, MEMBER).weights, expected, atol=tolerance)
    np.testing.assert_allclose(sweep.weights(0)[MEMBER], expected[-1], atol=tolerance)
    assert sweep.members["loss"][MEMBER] == pytest.approx(Net(sweep).loss(expected[-1]), rel=1e3 * tolerance)


def test_a_schedule_reaches_injected_hyperparameters(run):
    sweep = run(f"{EXACT} {own('injected')} optimizer.schedule=linear")
    check(sweep, plain_loop(sweep, optax.adam(lambda step: 0.025 * (1 - step / 33.0), b1=0.8)), 1e-7)


def test_a_schedule_free_optimizer_is_scored_at_its_average(run):
    sweep = run(f"{EXACT} optimizer.name=schedule_free_adamw")
    expected = plain_loop(sweep, contrib.schedule_free_adamw(0.05), contrib.schedule_free_eval_params)
    check(sweep, expected)
    curve = sweep.curves.query(f"member == {MEMBER}")["loss"]
    np.testing.assert_allclose(curve, [Net(sweep).loss(weights) for weights in expected[::11]], rtol=1e-8)


def test_so_is_one_that_covers_part_of_the_weights_inside_a_users_chain(run):
    def result(state, layers):
        free = state[1].inner_states["free"].inner_state
        return contrib.schedule_free_eval_params(free._replace(z=free.z[0]), layers[0]), layers[1]

    sweep = run(f"{EXACT} {own('free_first_layer')} order.batch_size=4")
    check(sweep, plain_loop(sweep, free_first_layer(0.05), result))


def test_a_schedule_free_member_stops_by_its_average_and_resumes_to_the_same_bits(run, afresh, trained):
    settings = "data=linear model=adaline optimizer.name=schedule_free_sgd population.inits=4"
    losses = run(f"{settings} train.epochs=4").curves.query("member == 0")["loss"].to_numpy()
    trained.clear()
    longer = run(f"{settings} train.epochs=8")
    assert {first for _, first, _ in trained} == {4}
    assert_same_bits(longer, afresh(f"{settings} train.epochs=8"))
    bound = float(losses[1:3].mean())
    stopped = run(f"{settings} train.epochs=4 train.stop_loss={bound}").members.iloc[0]
    assert (stopped["status"], stopped["epochs"], stopped["loss"]) == ("converged", 2, losses[2])


def test_a_cell_that_was_trained_by_other_arithmetic_names_its_version_in_a_replay(run, monkeypatch):
    """The first release stored a schedule-free optimizer's iterate, and not its average."""
    with monkeypatch.context() as patch:
        patch.setattr("basinlab.engine.optimizers.Optimizer._schedule_free", lambda self, state: [])
        sweep = run(f"{EXACT} optimizer.name=schedule_free_sgd train.epochs=2 model.hidden=[4]")
    with pytest.raises(ReplayError, match=f"trained with .*basinlab {version('basinlab')}"):
        sweep.replay(0, MEMBER)


def test_dpsgd_clips_each_examples_gradient(run):
    overrides = f"{EXACT} order.batch_size=4 optimizer.name=dpsgd "
    overrides += "+optimizer.l2_norm_clip=0.3 +optimizer.noise_multiplier=0.5"
    sweep, (cell,) = run(overrides), plan(Composer().cells(overrides.split()))
    key = as_key(cell.job.member_hyperparams(np.array([MEMBER])).stream[0])
    check(sweep, plain_loop(sweep, contrib.dpsgd(0.05, 0.3, 0.5, key), per_example=True))


def test_sophia_is_given_the_batchs_loss(run):
    sweep = run(
        f"{EXACT} optimizer.name=sophia +optimizer.gamma=20 +optimizer.update_interval=2 order=cyclic"
    )
    optimizer = contrib.sophia(0.05, gamma=20, update_interval=2)
    check(sweep, plain_loop(sweep, optimizer, extra=lambda loss: {"obj_fn": loss}), 1e-7)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (f"{own('rprop')} optimizer.schedule=cosine", "reads its learning rate only once"),
        ("optimizer.name=dpsgd +optimizer.l2_norm_clip=1", r"dpsgd needs \+optimizer.noise_multiplier"),
        ("optimizer.name=dpsgd +optimizer.l2_norm_clip=-1 +optimizer.noise_multiplier=1", "a number from 0"),
        ("optimizer.name=schedule_free_sgd +optimizer.b1=0", "should be above 0"),
        (own("sam"), "sam cannot be run: it needs two gradients"),
        ("optimizer.name=sam", "sam cannot be run"),
        ("optimizer._target_=optax.contrib.sam", "sam cannot be run"),
        ("optimizer._target_=optax.lbfgs", "a line search cannot be run"),
    ],
)
def test_what_cannot_be_right_is_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        plan(Composer().cells(overrides.split()))


@pytest.mark.parametrize(
    "optimizer", ["optimizer.name=dowg,adadelta", "optimizer._target_=optax.contrib.dog"]
)
def test_optimizers_with_a_scale_of_their_own_learn_at_the_automatic_learning_rate(run, optimizer):
    members = run(f"data=iris {optimizer} population.inits=4").members
    assert members.groupby("cell")["accuracy"].median().min() > 0.95
