"""A stored sweep, with the things that need its model again."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from basinlab.store import records
from basinlab.store.results import Results
from basinlab.store.tracking import Store

if TYPE_CHECKING:
    from basinlab.engine.replay import Replay


class Sweep(Results):
    """`predict` and `replay` import a user's `_target_`. Nothing else here does."""

    def predict(self, cell: int, inputs: Any) -> np.ndarray:
        """Every member's outputs (members, n, K), for n inputs in the user's units. NaN where it diverged."""
        from basinlab.sweep.again import predict  # imports JAX, which reading does not need

        return predict(self, cell, inputs)

    def replay(self, cell: int, member: int, every: int = 1, until: int | None = None) -> "Replay":
        """A member's weights after every `every`-th update, up to update `until`, with the examples it met.

        The member is always trained to its end. Raises ReplayError unless that gives the stored bits.
        """
        from basinlab.sweep.again import replay_member

        return replay_member(self, cell, member, every, until)


def load(sweep: str | None = None, store: str | os.PathLike[str] | None = None) -> Sweep:
    """The sweep with this id, or its beginning; by default the latest."""
    opened = Store(store)
    sweep_id = records.find_sweep(opened, sweep)
    return Sweep(opened, sweep_id, records.read_sweep(opened, sweep_id))
