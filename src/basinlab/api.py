"""Runs and loads sweeps. Whatever needs JAX or Hydra is imported when it is called, so loading is quick."""

import copy
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.slices import Surface
from basinlab.errors import InputError
from basinlab.measurements.kit.results import Results
from basinlab.store import records

if TYPE_CHECKING:
    from basinlab.analysis.census import Barrier
    from basinlab.engine.replay import Replay
    from basinlab.measurements.paired import Paired


class Sweep(Results):
    """The methods that are added here import a user's `_target_`. Those of `Results` never do."""

    def predict(self, cell: int, inputs: Any) -> np.ndarray:
        """Every member's outputs (members, n, K), for n inputs in the user's units. NaN where it diverged."""
        from basinlab.runner.rebuilding import predict  # imports JAX, which reading does not need

        return predict(self, cell, inputs)

    def replay(self, cell: int, member: int, every: int = 1, until: int | None = None) -> "Replay":
        """A member's weights after every `every`-th update, up to update `until`, with the examples it met.

        The member is always trained to its end. Raises ReplayError unless that gives the stored bits.
        """
        from basinlab.runner.rebuilding import replay_member

        return replay_member(self, cell, member, every, until)

    def census(self, sample: int | None = None, quiet: bool = False) -> "Sweep":
        """Settle the stored members, or a random `sample` a cell. Returns the sweep with its census."""
        from basinlab.report.summary import show_sweep
        from basinlab.report.terminal import Terminal
        from basinlab.runner.measuring import add_measurement
        from basinlab.runner.publishing import publish

        self.store.open_for_writing()
        before = Results(self.store, self.id, records.read_sweep(self.store, self.id))
        sweep, terminal = Sweep(self.store, self.id, copy.deepcopy(self.manifest)), Terminal(quiet)
        add_measurement(sweep, "census", {"sample": sample}, terminal)
        show_sweep(terminal, sweep)
        publish(sweep, terminal, before)
        sweep.raise_failures()
        return sweep

    def barrier(self, cell: int, first: int, second: int) -> "Barrier":
        """The loss along the straight line between two minima of the cell's landscape, units aligned."""
        from basinlab.analysis.census import barrier
        from basinlab.build.targets import Targets
        from basinlab.runner.rebuilding import stored_job

        ends = (self.minimum_weights(cell, minimum) for minimum in (first, second))
        return barrier(stored_job(self, cell, Targets()).landscape, *ends)

    def compare(self, a: int, b: int) -> "Paired":
        """Cell b less cell a, on the starts that they share, and which minimum in a became which in b."""
        from basinlab.measurements.paired import compare

        return compare(self, a, b)

    def variance(self, cell: int, column: str | ArrayLike = "loss") -> pd.DataFrame:
        """The variance due to start, order and interaction, of a member column or of one value a member."""
        from basinlab.measurements.effects.results import stored_variance

        return stored_variance(self, cell, column)


def load(sweep: str | None = None, store: str | os.PathLike[str] | None = None) -> Sweep:
    """The sweep with this id, or its beginning; by default the latest."""
    if not isinstance(sweep, str | None):
        raise InputError(f"a sweep's id is text, such as 'c4869f3d', not {sweep!r}")
    return Sweep.open(sweep, store)


def run(
    overrides: Sequence[str] = (),
    *,
    data: Any = None,
    config_dir: str | os.PathLike[str] | None = None,
    config_name: str = "config",
    quiet: bool = False,
) -> Sweep:
    """Train and store every cell of a sweep that is not stored yet.

    `overrides` are in Hydra's grammar, as in `["data=iris", "optimizer.lr=0.01,0.1"]`. `data` is a DataFrame
    or a pair (inputs, targets) to train on. `config_dir` holds group and experiment files of your own.

    Raises InputError before any training where a cell is at fault, and SweepError after it where one failed.
    """
    from basinlab.runner.sweeping import run_sweep

    results = run_sweep(overrides, data, config_dir, config_name, quiet)
    return Sweep(results.store, results.id, results.manifest)


def error_surface(sweep: Results, cell: int = 0, **options: Any) -> Surface:
    """The loss along a line or over a plane, with replayed paths. `options` are the keys of `surface`.

    error_surface(sweep, axes="hessian", members=[0, 1]).distances()
    """
    from basinlab.runner.measuring import measure_cell

    return Surface.from_arrays(measure_cell(sweep, cell, "surface", options).arrays)


def perturb(sweep: Results, cell: int = 0, **options: Any) -> pd.DataFrame:
    """How often a nudge changes where a member ends. `options` are the keys of `perturb`.

    perturb(sweep, sizes=[0.01, 0.1], epochs=[0, 100]).query("by == 'minimum'")
    """
    from basinlab.runner.measuring import measure_cell

    return measure_cell(sweep, cell, "perturb", options).tables["perturbations"]
