"""With no override, each task learns on each model that suits it."""

import numpy as np
import pytest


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
        ("data=digits model.hidden=[32]", 0.97),
        ("data=vowels model.hidden=[8]", 0.7),
        ("data=spirals model.hidden=[16]", 0.85),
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
    assert run("data=curve population.inits=8").members["rmse"].median() < 0.15


def test_a_file_in_any_units_is_learnt(run, tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 12))
    table = np.c_[5000 + 300 * x, 1e6 + 1e4 * x.sum(1)]
    np.savetxt(tmp_path / "a.csv", table, delimiter=";", header=";".join("abcdefghijklm"), comments="")
    sweep = run(f"data=file data.path={tmp_path}/a.csv model=adaline,mlp population.inits=8")
    assert sweep.cells["rmse_mean"].max() < 0.1 * table[:, -1].std()
    errors = sweep.predict(1, table[:, :-1])[..., 0] - table[:, -1]
    np.testing.assert_allclose(np.sqrt((errors**2).mean(1)), sweep.cell_members(1)["rmse"], rtol=1e-3)
