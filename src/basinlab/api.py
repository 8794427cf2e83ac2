"""A stored sweep, with the things that need its model again."""

import copy
import os
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.errors import InputError
from basinlab.store import records
from basinlab.store.results import Results
from basinlab.store.tracking import Store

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
        from basinlab.report.terminal import Terminal
        from basinlab.runner.measuring import add_census
        from basinlab.runner.publishing import publish

        self.store.open_for_writing()
        before = Results(self.store, self.id, records.read_sweep(self.store, self.id))
        sweep, terminal = Sweep(self.store, self.id, copy.deepcopy(self.manifest)), Terminal(quiet)
        add_census(sweep, sample, terminal)
        terminal.show(sweep)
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
    opened = Store(store)
    sweep_id = records.find_sweep(opened, sweep)
    return Sweep(opened, sweep_id, records.read_sweep(opened, sweep_id))
