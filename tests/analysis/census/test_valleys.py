import numpy as np
import pytest
from analysis.census.cases import network

from basinlab.analysis.census.field import Field
from basinlab.analysis.census.flow import follow
from basinlab.analysis.census.scales import Scales
from basinlab.engine.compiler import arithmetic


@pytest.mark.slow
def test_a_member_follows_a_curved_valley_in_few_steps():
    """One ReLU computes v·w·x. The fit holds v·w at 1, and a faint decay moves it along that hyperbola."""
    x, l2, time = np.ones((8000, 1)), 1e-9, 5e8  # with so many examples, a member has a block to itself
    landscape = network(x, x, (1,), "relu", l2=l2, bias=False)
    with arithmetic("float64"):
        found = follow(Field.of(landscape, 3e-4), Scales(np.ones(2), 1.0), np.array([[4, 0.25]]), until=time)
    w, v = found.weights[0]
    assert found.arrived[0] and w * v == pytest.approx(1)
    assert w**2 - v**2 == pytest.approx((16 - 1 / 16) * np.exp(-2 * l2 * time), rel=3e-3)  # the exact law
    assert found.steps[0] < 150
