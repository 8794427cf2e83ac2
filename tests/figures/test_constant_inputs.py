import numpy as np

from basinlab import figures


def test_hyperplanes_and_predictions_agree_in_ignoring_a_constant_input(run):
    inputs = np.column_stack([np.linspace(-1, 2, 8), np.full(8, 3.0)])
    overrides = "model=adaline data.standardize=false population.inits=3 train.epochs=2"
    sweep = run(overrides, data=(inputs, [0] * 4 + [1] * 4))
    lines = figures.hyperplanes.table(sweep)
    near, far = sweep.predict(0, [[0.5, 3], [0.5, 200]])[..., 0].T
    np.testing.assert_array_equal(near, far)
    drawn = lines["constant"] + 0.5 * lines["x_weight"] + 200 * lines["y_weight"]
    np.testing.assert_allclose(drawn, far, atol=1e-5)
