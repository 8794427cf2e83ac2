"""What each classical study says that it shows."""

import numpy as np
import pytest

from basinlab import figures


def test_adaline_converges_exponentially_up_to_two_over_the_largest_eigenvalue(run):
    sweep = run("experiment=adaline_stability population.inits=8 optimizer.lr=0.5,0.8,0.99,1,1.01,1.1")
    table = figures.stability.table(sweep)
    expected = [0.75, 0.6, 0.98, 1, 1.02, 1.2]  # max |1 − rate·λ| for λ = 0.5, 1, 2
    np.testing.assert_allclose(table["factor"], expected, rtol=1e-4)
    np.testing.assert_allclose(table["predicted"], expected)
    np.testing.assert_allclose(table["lr_bound"], 1)
    loss = sweep.curves.query("cell == 0 and member == 0").set_index("epoch")["loss"]
    assert loss[64] / loss[32] == pytest.approx((loss[32] / loss[16]) ** 2, rel=0.01)


def test_lms_keeps_the_predicted_excess_error_and_batch_descent_none(run):
    lms = run("experiment=lms_paths optimizer.lr=0.01,0.1 surface.enabled=false")
    for cell, rate in enumerate([0.01, 0.1]):
        c = sum(rate * value / (2 * (1 - rate * value)) for value in (0.5, 2))
        excess = lms.cell_members(cell)["loss"] / 0.5 - 1
        assert abs(excess.mean() - c / (1 - c)) < 3 * excess.sem() < 0.12 * excess.mean()
    batch = run(
        "experiment=lms_paths optimizer.lr=0.1 surface.enabled=false order=batch train.epochs=300 "
        "population.inits=8"
    )
    np.testing.assert_allclose(batch.weights(), 1, atol=1e-4)


def test_the_error_of_the_noise_canceller_becomes_the_buried_sine(run):
    sweep = run("experiment=noise_cancellation online.enabled=true")
    late = sweep.table("online").tail(300)
    sine = np.sin(2 * np.pi * late["update"] / 50)
    assert ((late["error"] - sine) ** 2).mean() < 0.01 * ((late["target"] - sine) ** 2).mean()
    np.testing.assert_allclose(sweep.weights()[0], [1.2, -0.8, 0.5, 0], atol=0.1)


def test_two_lags_predict_the_series_down_to_its_noise(run):
    sweep = run("experiment=linear_prediction online.enabled=true")
    one, two, four = sweep.cells["test_rmse_mean"]
    np.testing.assert_allclose(sweep.weights(1)[0], [1.2, -0.6], atol=0.08)
    assert two == pytest.approx(0.5, rel=0.03) and four > two - 0.005
    assert one == pytest.approx(0.5 / np.sqrt(1 - 0.6**2), rel=0.03)  # by Levinson's recursion
    assert sweep.cell_table(1, "online")["error"].tail(1500).std() == pytest.approx(0.5, rel=0.05)


def test_the_perceptron_learns_and_and_or_within_the_bound_and_cycles_on_xor(run):
    sweep = run("experiment=perceptron_logic population.inits=32 online.enabled=true")
    cells = sweep.cells.set_index(["data.name", "init.name"])
    assert cells["converged"].tolist() == [32, 32, 32, 32, 0, 0]
    table = figures.mistakes.table(sweep)
    assert (table["mistakes"] <= table["bound"]).all()
    bounds = table[table["init.name"] == "zeros"].groupby("data.name")["bound"].max()
    assert bounds.to_dict() == pytest.approx({"and": 51, "or": 27, "xor": np.inf})
    lines = figures.hyperplanes.table(sweep, where={"data.name": "and"})
    for x, y in np.ndindex(2, 2):
        assert ((lines["constant"] + x * lines["x_weight"] + y * lines["y_weight"] > 0) == (x and y)).all()
    path = sweep.arrays(cells.loc[("xor", "zeros"), "cell"], "online")["weights"][-100:]
    assert (path[4:] == path[:-4]).all() and np.ptp(path, axis=0).all()


def test_linear_units_lose_the_middle_iris_and_hidden_units_do_not(run):
    sweep = run("experiment=iris population.inits=8 data.features=[0,1,2,3]")
    linear, logistic, hidden = sweep.cells["test_accuracy_mean"]
    assert 0.75 < linear < 0.87 and 0.9 < logistic < hidden
    data = sweep.data(0)
    outputs = sweep.predict(0, data.inputs * data.input_scale + data.input_offset)
    recall = [(outputs.argmax(2)[:, data.labels == label] == label).mean() for label in range(3)]
    assert data.classes[np.argmin(recall)] == "versicolor"


def test_hidden_units_help_with_vowels_under_squared_error_but_not_under_softmax(run):
    sweep = run("experiment=vowels population.inits=8 model.hidden=[],[16] train.epochs=40")
    plain, bent, softmax, softmax_bent = sweep.cells["validation_accuracy_mean"]
    assert bent > plain + 0.1
    np.testing.assert_allclose([bent, softmax, softmax_bent], 0.75, atol=0.03)


def test_tanh_units_fit_the_curve_and_linear_ones_give_the_least_squares_line(run):
    sweep = run("experiment=regression population.inits=8 model.hidden=[2],[16]")
    narrow, wide, *_ = sweep.cells["validation_rmse_mean"]
    assert wide < 0.12 and narrow > 0.4
    data, x = sweep.data(0), np.linspace(-1, 1, 5)
    inputs = data.inputs * data.input_scale + data.input_offset
    line = np.polyval(np.polyfit(inputs[:, 0], data.decode(data.targets)[:, 0], 1), x)
    for cell in (2, 3):
        np.testing.assert_allclose(sweep.predict(cell, x)[..., 0], np.tile(line, (8, 1)), atol=0.01)


def test_flat_rails_slow_squared_error_and_not_cross_entropy(run):
    sweep = run("experiment=saturation population.inits=256 init.scale=0.5,8,16")
    times = sweep.cells.pivot(index="init.scale", columns="loss.name", values="escape_median")
    assert times["mse"][8] > 10 * times["mse"][0.5] and not np.isfinite(times["mse"][16])
    assert times["cross_entropy"].max() < 2 * times["cross_entropy"].min()
    # The members that never learn are those that start with an example far out on the wrong rail.
    data, stuck = sweep.data(1), sweep.cell_members(1)["status"] != "converged"
    nets = sweep.weights(1, "start") @ np.c_[np.ones(4), data.inputs].T
    wrong = (nets * (1 - 2 * data.targets.T)).max(1)
    assert wrong[stuck].min() > 5 and (wrong[~stuck] < 5).mean() > 0.4
