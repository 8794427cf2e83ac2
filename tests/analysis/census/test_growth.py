import jax
import jax.numpy as jnp
import numpy as np
import pytest
from analysis.census.cases import network
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import Radau

from basinlab.analysis.census import settle, take_census
from basinlab.analysis.census.field import Field
from basinlab.analysis.census.flow import follow
from basinlab.analysis.census.growth import grows_without_end
from basinlab.analysis.census.scales import scales_of
from basinlab.analysis.census.values import losses
from basinlab.engine.landscape import Landscape, Objective
from basinlab.landscapes import SafranShamir, closed_form

TIMES = np.logspace(10, 14, 5)


def grows(norms, loss):
    with np.errstate(all="ignore"):
        return grows_without_end(np.array([norms]), np.array([loss]))[0]


@given(st.floats(0.02, 0.49), st.floats(0, 1e3), st.floats(1e-6, 1))
def test_a_power_of_time_and_its_logarithm_grow_without_end(power, offset, size):
    assert grows(offset + TIMES**power, 0.1 + size * TIMES ** (2 * power - 1))
    assert grows(offset + np.log(TIMES) ** (2 * power), 0.1 + size / TIMES)


@given(st.floats(9, 17), st.floats(0.08, 2), st.floats(1e-15, 1))
def test_an_approach_to_a_finite_point_does_not_however_slow(log_delay, power, depth):
    for left in (np.exp(-TIMES / 10**log_delay), TIMES**-power):
        assert not grows(100 * (1 - left), 0.1 + depth * left**2)


class Terms:
    """A sum of terms in two weights, whose coefficients are the one example's inputs."""

    def init(self, key, inputs, outputs):
        return jnp.zeros(2)

    def apply(self, weights, coefficients):
        x, y = weights
        valley = (x * y - 1) ** 2 + x**2
        bias = y - jax.lax.stop_gradient(y)  # a gradient with no loss behind it, as rounding errors give
        segment = x**2 + jnp.maximum(abs(y) - 3, 0) ** 2
        return coefficients[None] @ jnp.stack([valley, y**2, segment, bias, x**2 + y**8])


TERMS = Objective(Terms(), 5, 1, loss="value")


def terms(*coefficients):
    return Landscape(TERMS, np.array([coefficients], float), np.zeros((1, 1)))


def test_weights_that_grow_as_a_power_of_time_follow_the_closed_form():
    # On the valley's floor the loss is 1/(1 + y²), so y⁴ grows as 8t.
    landscape = terms(1, 0, 0, 0, 0)
    settled = settle(landscape, [[1.0, 1.0], [-0.5, -4.0]])
    with jax.enable_x64(True):
        time = settled.flow_time / scales_of(landscape).loss
    assert settled.verdict.tolist() == ["infinite"] * 2
    np.testing.assert_allclose(abs(settled.weights[:, 1]), (8 * time) ** 0.25, rtol=1e-2)
    np.testing.assert_allclose(settled.last_fall, (10**0.5 - 1) * settled.loss, rtol=2e-2)


def test_a_long_valley_that_ends_in_a_minimum_is_not_infinite():
    settled = settle(terms(1, 1e-8, 0, 0, 0), [[1.0, 1.0]])
    assert settled.verdict[0] == "minimum"
    assert settled.weights[0, 1] == pytest.approx((1e4 - 1) ** 0.5, rel=1e-4)
    assert np.isnan(settled.flow_time[0])


def test_nor_is_a_minimum_that_is_approached_very_slowly():
    assert settle(terms(0, 0, 0, 0, 1), [[1.0, 1.0]]).verdict[0] != "infinite"


@pytest.mark.parametrize("bias", [1e-15, 1e-14, 1e-13, 1e-12])
def test_a_drift_on_rounding_errors_along_a_bounded_valley_is_not_growth(bias):
    assert set(settle(terms(0, 0, 1, -bias, 0), [[1.0, 0.5], [1.0, 2.0]]).verdict) <= {"flat", "unsettled"}


def test_a_spare_student_gives_one_valley_of_global_minima():
    """A teacher's unit can be split between two parallel students in any proportion."""
    landscape, rng = closed_form(SafranShamir(4, 5)), np.random.default_rng(0)
    slope = jax.vmap(jax.grad(landscape.loss))
    with jax.enable_x64(True):
        starts = jnp.asarray(rng.normal(0, 0.5, (24, 20)))
        ends = np.asarray(jax.lax.fori_loop(0, 20_000, lambda _, w: w - 0.1 * slope(w), starts))
    # The spare student may also vanish, on a corner where the computed Hessian is positive definite.
    corners = [np.r_[np.eye(4).ravel(), 4e-8 * rng.normal(size=4)] for _ in range(8)]
    census = take_census(landscape, np.vstack([ends, corners]))
    assert census.minima[["verdict", "count"]].values.tolist() == [["flat", 32]]
    assert census.summary["best_share"] == 1


def trained(run, task, width, count):
    sweep = run(f"data={task} model.hidden=[{width}] population.inits={count}")
    data = sweep.data()
    landscape = network(data.inputs.astype(float), data.targets.astype(float), (width,), output="logistic")
    return landscape, sweep.weights()


def test_scipy_takes_an_infinite_member_further_out(run):
    landscape, ends = trained(run, "spirals", 3, 2)
    settled = settle(landscape, ends)
    assert settled.verdict.tolist() == ["infinite"] * 2
    member = settled.last_fall.argmax()
    start, unit = settled.weights[member], scales_of(landscape).weights.max() ** 2
    with jax.enable_x64(True):
        slope = jax.jit(jax.grad(lambda w: -unit * landscape.loss(w)))
        jacobian = jax.jit(jax.jacfwd(slope))
        options = {"jac": lambda _, w: np.asarray(jacobian(w)), "rtol": 1e-5, "atol": 1e-5}
        solver = Radau(lambda _, w: np.asarray(slope(w)), 0, start, 9 * settled.flow_time[member], **options)
        for _ in range(2000):
            if solver.status == "running":
                solver.step()
        fall = settled.loss[member] - float(landscape.loss(solver.y))
    assert solver.status == "finished"
    assert np.linalg.norm(solver.y) > 2 * np.linalg.norm(start)
    assert 0 < fall < settled.last_fall[member]


def test_iris_approaches_one_fit_at_infinity_and_the_flow_never_climbs_on_the_way(run):
    landscape, ends = trained(run, "iris", 2, 4)
    census, field = take_census(landscape, ends), Field.of(landscape)
    assert census.minima[["verdict", "count"]].values.tolist() == [["infinite", 4]]
    with jax.enable_x64(True):
        later = follow(field, scales_of(landscape), census.weights, horizon=1e16, first_step=1e13).weights
    assert (np.linalg.norm(later, axis=1) > 2 * np.linalg.norm(census.weights, axis=1)).all()
    # Huge weights cancel here, so a step that is accurate relative to them could ruin the fit.
    assert (losses(field, later) < census.members["loss"]).all()


def test_a_saturated_fit_with_a_wrong_example_is_followed_off_its_plateau(run):
    """SciPy's BDF takes the last of these members to a perfect fit too, at a time near 1e16."""
    landscape, ends = trained(run, "iris", 4, 9)
    field = Field.of(landscape)
    with jax.enable_x64(True):
        plateau = follow(field, scales_of(landscape), ends[-1:], horizon=1e14).weights
    assert losses(field, plateau)[0] == pytest.approx(1 / 150)
    minima = take_census(landscape, ends).minima
    assert minima[["verdict", "count"]].values.tolist() == [["infinite", 9]]
    assert minima["loss_max"][0] < 1e-9
