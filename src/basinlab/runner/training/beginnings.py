"""Shared beginnings: the epochs before a fork, which are the same for all members of an initialization."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

import jax
import numpy as np

from basinlab.engine.job import Job
from basinlab.engine.part import Part, copies_of
from basinlab.runner import keys
from basinlab.runner.planning.plan import Cell

MOST_BYTES = 2**28  # that are kept for later cells; past this, a cell trains its beginning itself


def still_needed(job: Job, beginnings: Iterable[Part], covered: np.ndarray) -> Iterator[Part]:
    """Yields a copy of the latest beginning of each initialization that has a member not yet `covered`.

    The caller updates `covered` after each part.
    """
    for part in sorted(beginnings, key=lambda part: -part.epoch):
        members = job.population.with_same_init(part.members)
        if len(members := members[~covered[members]]):
            yield copies_of(job, part, job.population.one_for_each_init(members))


def _without_window(cell: Cell) -> Hashable:
    """Returns a key that is equal for cells which make the same computations until one of them forks."""
    training = cell.spec.model_dump(mode="json")
    training["order"] |= {"fork_epoch": None, "rejoin_epoch": None}
    own = cell.own_code.digest if cell.own_code else None
    return keys.cell_keys(training, cell.data.digest, cell.job, cell.design, own)[0], cell.job.program


class SweepBeginnings:
    """Passes each finished beginning on to the later cells of a sweep that differ only in their window."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._cells = cells
        self._keys = {number: _without_window(c) for number, c in enumerate(cells) if c.job.shared_epochs}
        self._last = {key: number for number, key in self._keys.items()}  # of the cells yet to be started
        self._parts: dict[Hashable, dict[int, Part]] = defaultdict(dict)  # by their first member

    def keep(self, number: int, part: Part) -> None:
        """Keeps a beginning of the cell at this position, if a later cell could use it."""
        held = [part, *(each for parts in self._parts.values() for each in parts.values())]
        size = sum(leaf.nbytes for each in held for leaf in jax.tree.leaves(each.arrays()))
        if self._keys[number] in self._last and size <= MOST_BYTES:
            self._parts[self._keys[number]][int(part.members[0])] = part

    def take(self, number: int) -> list[Part]:
        """Returns the beginnings that are not past the fork of the cell at this position."""
        if (key := self._keys.get(number)) is None:
            return []
        parts = [
            part for part in self._parts[key].values() if self._cells[number].job.is_shared_at(part.epoch)
        ]
        if self._last[key] == number:
            del self._last[key], self._parts[key]
        return parts
