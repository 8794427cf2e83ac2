"""Initializations from a file are a random sample, unless the user says that they are a grid."""

import numpy as np
import pytest
from commands import member_epochs

from basinlab import InputError

PARENTS = np.random.default_rng(0).normal(size=(8, 9))


@pytest.fixture
def from_rows(run, tmp_path):
    def from_rows(rows, overrides=""):
        np.save(tmp_path / "rows.npy", rows)
        return run(f"init=file init.path='{tmp_path}/rows.npy' train.epochs=5 {overrides}")

    return from_rows


def interval(sweep):
    return sweep.cells[["loss_low", "loss_high"]].iloc[0].tolist()


def test_a_file_of_drawn_initializations_has_the_interval_of_the_cell_that_drew_them(run, from_rows):
    drawn = run("population.inits=8 population.orders=3 train.epochs=5")
    forks = from_rows(drawn.weights(0, "start")[::3], "population.orders=3")
    assert interval(forks) == interval(drawn) and np.ptp(interval(forks)) > 1e-3


def test_a_grid_adds_no_sampling_error_and_saying_so_trains_nothing(from_rows, trained):
    sample = from_rows(PARENTS, "order=batch")
    trained.clear()
    grid = from_rows(PARENTS, "order=batch init.grid=true")
    assert np.ptp(interval(grid)) == 0 < np.ptp(interval(sample)) and member_epochs(trained) == 0


def test_repeated_rows_are_not_taken_for_independent_draws(from_rows):
    with pytest.raises(InputError, match=r"only 8 of its 24 are different.*population\.orders"):
        from_rows(PARENTS.repeat(3, 0))
    assert from_rows(PARENTS.repeat(3, 0), "init.grid=false").design(0).random_inits
    assert not from_rows(PARENTS[[0] * 8]).design(0).random_inits


def test_only_a_file_can_be_called_a_grid(run):
    with pytest.raises(InputError, match=r"init\.grid goes with init=file"):
        run("+init.grid=true")
