import numpy as np
import pytest

from basinlab import InputError

XOR = "population.inits=40 init.scale=0.5 optimizer.lr=1 train.epochs=100"


def test_escape_is_the_first_update_outside_the_box(run):
    high = [1.0, *[None] * 7, 2.0]
    sweep = run(
        f"{XOR} train.basin_low=-3 train.basin_high={str(high).replace('None', 'null').replace(' ', '')}"
    )
    members, row = sweep.members, sweep.cells.iloc[0]
    for member in range(40):
        path = sweep.replay(0, member).weights
        outside = (path <= -3).any(1) | (path[:, 0] >= 1) | (path[:, 8] >= 2)
        assert members["escaped"][member] == outside.any()
        assert members["updates_in_basin"][member] == (outside.argmax() if outside.any() else 400)
    times = members["updates_in_basin"].where(members["escaped"], np.inf)
    assert 0 < row["escape_censored"] == np.isinf(times).sum() < 40
    assert row["escape_median"] == np.quantile(times, 0.5, method="lower")
    assert row["escape_restricted"] == pytest.approx(times.clip(upper=400).mean())
    curve = sweep.table("escape")
    assert list(curve["survival"]) == pytest.approx([(times > n).mean() for n in curve["updates"]])


def test_a_loss_below_the_floor_is_an_escape(run):
    sweep = run(f"{XOR} train.stop_loss=0.05 escape.enabled=true")
    members, row = sweep.members, sweep.cells.iloc[0]
    assert 0 < row["escape_share"] == (members["loss"] <= 0.05).mean() < 1
    assert row["escape_restricted"] == pytest.approx(4 * members["epochs"].mean())


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("escape.enabled=true", "needs a way out"),
        ("train.basin_low=[1,2]", "each of the 9 weights"),
        ("train.basin_low=1 train.basin_high=1", "must be below"),
        ("model=perceptron train.basin_high=1", "perceptron"),
    ],
)
def test_bad_settings_are_refused(run, overrides, cause):
    with pytest.raises(InputError, match=cause):
        run(overrides)


def test_resting_in_a_minimum_is_no_escape(run):
    """A member that stays put meets the rule on the gradient at once."""
    for rules in ("train.stop_grad=1e-3", "train.stop_grad=1e-3 train.stop_loss=0.06"):
        with pytest.raises(InputError, match="stop_grad"):
            run(f"{XOR} {rules} escape.enabled=true")
