import numpy as np

from basinlab import figures


def test_the_error_is_taken_before_each_update_and_in_the_users_units(run):
    sweep = run(
        "data=ar data.size=40 data.standardize=true model=adaline order=cyclic optimizer.lr=0.05 "
        "population.inits=3 train.epochs=2 train.precision=float64 figures.enabled=true "
        "online.member=2 online.updates=70"
    )
    data, w = sweep.data(), sweep.weights(0, "start")[2]
    path, errors = [w], []
    for update in range(70):
        x = np.r_[1, data.inputs[update % 40]]
        errors.append(data.targets[update % 40, 0] - w @ x)
        path.append(w := w + 0.05 * errors[-1] * x)
    np.testing.assert_allclose(figures.signals.table(sweep)["error"], np.array(errors) * data.target_scale)
    assert figures.signals.table(sweep, first=10, last=12)["update"].tolist() == [10, 11, 12]
    table = figures.weight_paths.table(sweep, first=5).pivot(index="update", columns="weight", values="value")
    np.testing.assert_allclose(table[["bias", "x[t-1]", "x[t-2]"]], path[5:])
