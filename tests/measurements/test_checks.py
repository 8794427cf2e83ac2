"""The checks that several measurements and figures share."""

import jax
import numpy as np
import pytest

import basinlab
from basinlab.measurements.kit.base import stored_spec
from basinlab.measurements.kit.checks import is_linear_unit
from basinlab.store.records import WEIGHTS


@pytest.mark.parametrize(
    "replay",
    [
        lambda sweep: basinlab.perturb(sweep, sizes=[0.1], by="status"),
        lambda sweep: basinlab.error_surface(sweep, members=[4], batch=False, resolution=3),
    ],
    ids=["perturb", "error_surface"],
)
def test_a_replay_that_misses_names_what_trained_the_cell(run, store, replay):
    sweep = run("train.epochs=5")
    (file,) = store.rglob(WEIGHTS)
    weights = dict(np.load(file))
    weights["end"][4, 0] = np.nextafter(weights["end"][4, 0], np.float32(9))
    np.savez(file, **weights)
    with pytest.raises(basinlab.ReplayError, match=rf"member 4 misses.*{jax.__version__}.* on cpu"):
        replay(sweep)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("model=adaline", True),
        ("model.hidden=[] model.output=linear", True),
        ("model=soft_threshold", False),
        ("model=perceptron", False),
        ("model.output=linear", False),
    ],
)
def test_a_linear_unit_is_known_by_what_it_computes_and_not_by_its_name(run, model, expected):
    sweep = run(f"{model} train.epochs=0 population.inits=2")
    assert is_linear_unit(stored_spec(sweep, 0)) is expected
    assert ("lambda_max" in sweep.cells) is expected
