import numpy as np
import pytest

from basinlab.analysis.order_theory import ORDERS, stationary_error
from basinlab.errors import InputError

UNEQUAL, OPTIMA = np.array([0.5, 0.8, 1.0, 1.3, 1.6]), np.array([-2.0, 1.5, 0.3, -0.7, 1.1])


@pytest.mark.parametrize("order", ORDERS)
def test_it_matches_a_simulation(order):
    rng, w = np.random.default_rng(0), np.zeros(20000)
    rows = shuffled = np.tile(np.arange(5), (w.size, 1))
    for epoch in range(12):
        if order == "replacement":
            shuffled = rng.integers(5, size=rows.shape)
        elif order == "flip_flop" and epoch % 2:
            shuffled = shuffled[:, ::-1]
        elif order in ("reshuffle", "flip_flop") or (order == "shuffle_once" and not epoch):
            shuffled = rng.permuted(rows, axis=1)
        for k in shuffled.T:
            w -= 0.2 * UNEQUAL[k] * (w - OPTIMA[k])
    measured = np.mean((w - np.average(OPTIMA, weights=UNEQUAL)) ** 2)
    assert stationary_error(UNEQUAL, OPTIMA, 0.2, order) == pytest.approx(measured, rel=0.03)


@pytest.mark.parametrize(
    ("curvatures", "lr", "slopes"),
    [(np.ones(5), 1e-3, [1, 3, 2, 5]), (np.ones(5), 1e-7, [1, 3, 2, 5]), (UNEQUAL, 1e-7, [1, 2, 2, 2])],
)
def test_slopes_against_the_rate(curvatures, lr, slopes):
    errors = [[stationary_error(curvatures, OPTIMA, r, order) for order in ORDERS[:4]] for r in (lr, 2 * lr)]
    np.testing.assert_allclose(np.log2(np.divide(errors[1], errors[0])), slopes, atol=0.02)


def test_nearly_equal_curvatures_act_as_equal_only_at_high_rates():
    def slope(lr, order):
        low, high = (stationary_error(np.linspace(0.9, 1.1, 5), OPTIMA, r, order) for r in (lr, 1.1 * lr))
        return np.log(high / low) / np.log(1.1)

    assert [slope(lr, "reshuffle") for lr in (1e-2, 1e-5)] == pytest.approx([3.0, 2.05], abs=0.02)
    assert slope(1e-2, "flip_flop") > 2.1 and slope(1e-5, "flip_flop") == pytest.approx(2, abs=0.01)


def test_divergence_and_limits():
    assert all(stationary_error(UNEQUAL, OPTIMA, 5, order) == np.inf for order in ORDERS)
    with pytest.raises(InputError, match="at most 9"):
        stationary_error(np.ones(20), np.arange(20), 0.1, "reshuffle")
    with pytest.raises(InputError, match="flip_flop"):
        stationary_error(UNEQUAL, OPTIMA, 0.1, "grab")
