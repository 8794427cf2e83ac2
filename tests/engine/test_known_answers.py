import itertools

import numpy as np
import pytest

ADALINE = "model=adaline order=batch train.precision=float64 population.inits=8"


def with_bias(data):
    return np.c_[np.ones(len(data.inputs)), data.inputs]


def test_adaline_reaches_least_squares_and_its_edge_is_two_over_lambda_max(run):
    x = with_bias(data := run(f"{ADALINE} data=iris train.epochs=0").data(0))
    edge = float(2 / np.linalg.eigvalsh(x.T @ x / len(x)).max())
    sweep = run(f"{ADALINE} data=iris train.epochs=3000 optimizer.lr={0.99 * edge},{1.01 * edge}")
    solution = np.linalg.lstsq(x, data.targets)[0].T.ravel()
    np.testing.assert_allclose(sweep.weights(0), np.tile(solution, (8, 1)), atol=1e-9)
    assert sweep.cells["diverged"].tolist() == [0, 8]
    assert np.isnan(sweep.cells["loss_mean"][1]) and sweep.cells["loss_median"][1] == np.inf


@pytest.mark.parametrize("task", ["and", "or"])
def test_the_perceptron_separates_within_novikoffs_bound(run, task):
    from scipy.optimize import minimize

    sweep = run(f"model=perceptron data={task} init=zeros population.inits=64")
    data = sweep.data(0)
    signed = with_bias(data) * data.targets
    margins = {"type": "ineq", "fun": lambda w: signed @ w - 1}
    bound = (signed**2).sum(1).max() * minimize(lambda w: w @ w, np.ones(3), constraints=margins).fun
    assert (sweep.members["status"] == "converged").all()
    assert (sweep.weights(0) @ signed.T > 0).all()
    assert 0 < sweep.members["mistakes"].min() <= sweep.members["mistakes"].max() <= bound


def test_the_perceptron_never_separates_xor(run):
    members = run("model=perceptron data=xor init=zeros,normal population.inits=64").members
    assert (members["status"] == "finished").all()
    assert members["accuracy"].max() <= 0.75 and members["mistakes"].min() >= 1000


def test_a_stop_rule_for_other_cells_does_not_stop_a_perceptron(run):
    sweep = run("model=perceptron,mlp init=zeros order=batch train.stop_loss=0.2 train.epochs=5")
    assert sweep.cells["converged"].tolist() == [0, 100]


def test_fourteen_of_the_sixteen_boolean_functions_are_separable(run):
    inputs = np.array(list(itertools.product([0, 1], repeat=2)))
    varying = [t for t in itertools.product([0, 1], repeat=4) if 0 < sum(t) < 4]  # the two constants are
    overrides = "model=perceptron population.inits=1 train.epochs=100"
    converged = [run(overrides, data=(inputs, np.array(t))).cells["converged"][0] for t in varying]
    assert 2 + sum(converged) == 14
