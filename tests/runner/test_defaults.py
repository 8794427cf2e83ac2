"""With no override, each task learns on each model that suits it."""

import jax
import numpy as np
import pytest

from basinlab.config.compose import Composer
from basinlab.runner.planning.learning_rate import output_sensitivity
from basinlab.runner.planning.plan import plan


@pytest.mark.parametrize(
    ("overrides", "least"),
    [
        ("data=xor", 1.0),
        ("data=and,or model=mlp,adaline,perceptron,soft_threshold", 1.0),
        ("data=parity", 0.85),
        ("data=iris model=mlp,soft_threshold", 0.93),
        ("data=iris model=adaline", 0.8),
        ("data=iris loss=cross_entropy optimizer=sgd,momentum,adam", 0.95),
        ("data=digits model=adaline,soft_threshold", 0.9),
        ("data=vowels", 0.72),
        ("data=spirals", 0.95),
    ],
)
def test_classes_are_learnt(run, overrides, least):
    members = run(
        overrides + " population.inits=8" * ("digits" in overrides or "vowels" in overrides)
    ).members
    assert members.groupby("cell")["accuracy"].median().min() >= least


@pytest.mark.parametrize("task", ["linear", "ar", "noise_cancel"])
def test_linear_tasks_come_near_least_squares(run, task):
    sweep = run(f"data={task} model=adaline population.inits=8")
    data = sweep.data(0)
    floor = (
        np.linalg.lstsq(np.c_[np.ones(len(data.inputs)), data.inputs], data.targets)[1][0]
        / len(data.inputs)
        / 2
    )
    assert floor <= sweep.members["loss"].median() <= 1.25 * floor


def test_the_curve_is_learnt(run):
    assert run("data=curve population.inits=8").members["rmse"].median() < 0.07  # the noise is 0.05


def test_a_file_in_any_units_is_learnt(run, tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 12))
    table = np.c_[5000 + 300 * x, 1e6 + 1e4 * x.sum(1)]
    np.savetxt(tmp_path / "a.csv", table, delimiter=";", header=";".join("abcdefghijklm"), comments="")
    sweep = run(f"data=file data.path={tmp_path}/a.csv model=adaline,mlp population.inits=8")
    assert sweep.cells["rmse_mean"].max() < 0.1 * table[:, -1].std()
    errors = sweep.predict(1, table[:, :-1])[..., 0] - table[:, -1]
    np.testing.assert_allclose(np.sqrt((errors**2).mean(1)), sweep.cell_members(1)["rmse"], rtol=1e-3)


def test_every_member_learns_held_out_digits(run):
    members = run("data=digits data.test_fraction=0.25 population.inits=8").members
    assert members["test_accuracy"].min() > 0.95


def planned(overrides):
    return plan(Composer().cells(overrides.split()))


def test_the_boolean_tasks_and_iris_get_a_network_whose_census_runs_by_default():
    cells = planned("data=xor,and,or,parity,iris")
    assert [cell.config["model.hidden"] for cell in cells] == [[2], [2], [2], [2], [3]]
    assert all(cell.settings["census"].enabled for cell in cells)


def test_data_from_python_is_not_taken_for_xor(run):
    points = np.random.default_rng(0).normal(size=(200, 2))
    sweep = run("population.inits=8", data=(points, np.where(np.hypot(*points.T) > 1, "out", "in")))
    assert sweep.members["accuracy"].min() > 0.95  # two hidden units cannot enclose a disc


def test_an_automatic_width_and_the_same_width_spelled_out_are_one_cell():
    automatic, spelled, other = planned("data=curve model.hidden=auto,[8],[2]")
    assert automatic.key == spelled.key != other.key


class Layered:
    def __init__(self, hidden):
        (self.width,) = hidden

    def init(self, key, inputs, outputs):
        return [np.zeros((self.width, inputs)), np.zeros((outputs, self.width))]

    def apply(self, weights, x):
        return weights[1] @ (weights[0] @ x)


class Fixed(Layered):
    def __init__(self):
        self.width = 5


def test_a_users_model_gets_the_resolved_width_only_if_it_takes_one():
    layered, fixed = planned(f"data=iris model._target_={__name__}.Layered,{__name__}.Fixed")
    assert (layered.config["model.hidden"], layered.job.program.objective.size) == ([3], 21)
    assert (fixed.config["model.hidden"], fixed.job.program.objective.size) == ([], 35)


@pytest.mark.parametrize(
    "overrides",
    [
        "model.hidden=[128]",
        "model.hidden=[32,32] model.activation=relu",
        "model.hidden=[128] model.activation=relu init=he optimizer=momentum",
    ],
)
def test_wide_and_deep_networks_learn_the_curve(run, overrides):
    members = run(f"data=curve {overrides} population.inits=4 train.epochs=100").members
    assert (members["rmse"] < 0.2).all()


def test_the_learning_rate_falls_only_for_networks_that_need_it():
    def rates(overrides):
        return [cell.config["optimizer.lr"] for cell in planned(f"population.inits=1 {overrides}")]

    assert rates("data=curve model.hidden=[],[2],[32],[8,8] model.activation=tanh") == [0.05] * 4
    assert rates("data=curve model.hidden=[128] init=glorot") == [0.05]
    small, large = rates("data=curve model.hidden=[128] init.scale=0.1,3")
    assert small == large < 0.05


@pytest.mark.parametrize(
    "overrides",
    [
        "init=normal",
        "init=he model.activation=relu",
        "init=uniform model.activation=logistic model.bias=false",
    ],
)
def test_the_estimated_sensitivity_is_that_of_drawn_networks(overrides):
    (cell,) = planned(f"data=iris model.hidden=[64,64] population.inits=32 {overrides}")
    objective, inputs = cell.job.program.objective, cell.data.inputs[::10]
    inputs = inputs * np.sqrt((cell.data.inputs**2).sum(1).mean() / (inputs**2).sum(1, keepdims=True))
    jacobian = jax.jit(jax.vmap(jax.jacrev(lambda flat: objective.logits(flat, inputs)[:, 0])))
    measured = np.square(jacobian(cell.job.consecutive_initial_weights(range(32)))).sum(2).mean()
    assert output_sensitivity(cell.spec, cell.data) == pytest.approx(measured, rel=0.15)
