"""The checkpoints of a measurement: the finished parts of its calls of `map_rows`."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from basinlab.analysis.parallel import Columns, RowFunction
from basinlab.errors import StoreError
from basinlab.runner import keys
from basinlab.store.checkpoints import Checkpoints

_Entry = list[np.ndarray]  # the numbers of some rows, and then their results


class CheckpointJournal:
    """A `Journal` for one measurement of one cell.

    A resumed measurement starts from its beginning and makes the same calls again. A call is recognised by
    its place among them and by its input, and gets back the rows that were finished. They are kept by row, so
    the remaining rows can be split among any number of workers.

    Args:
        checkpoints: The store's checkpoints.
        key: Names the cell, and all that the measurement depends on.
        seconds: The time between checkpoints. A measurement that is done sooner saves none.

    Attributes:
        resumed: Whether any rows came from a checkpoint.
    """

    def __init__(self, checkpoints: Checkpoints, key: str, seconds: float) -> None:
        self._checkpoints, self._key, self._seconds = checkpoints, key, seconds
        self._calls, self._call, self._since, self.resumed = 0, "", time.monotonic(), False
        self._unsaved = defaultdict[str, list[_Entry]](list)
        self._saved = defaultdict[str, list[_Entry]](list)
        for arrays in checkpoints.read(key):
            entries = defaultdict[str, _Entry](list)
            for name, array in arrays.items():
                entries[name.partition(".")[0]].append(array)
            for call, entry in entries.items():
                self._saved[call].append(entry)

    def begin(self, function: RowFunction, columns: Columns) -> list[tuple[np.ndarray, Columns]]:
        self._calls += 1
        self._call = keys.digest(self._calls, function.__qualname__, columns)[:32]
        self.resumed |= self._call in self._saved
        return [(rows, results) for rows, *results in self._saved.pop(self._call, [])]

    def add(self, rows: np.ndarray, results: Columns) -> None:
        self._unsaved[self._call].append([rows, *results])

    def save_if_due(self) -> None:
        if time.monotonic() - self._since >= self._seconds:
            self._save()

    def _save(self) -> None:
        if self._unsaved:
            arrays = {
                f"{call}.{place}": np.concatenate(pieces)
                for call, entries in self._unsaved.items()
                for place, pieces in enumerate(zip(*entries, strict=True))
            }
            rows = {name: array for name, array in arrays.items() if name.endswith(".0")}
            self._checkpoints.save(self._key, keys.digest(rows)[:16], arrays)
            self._unsaved.clear()
            self._since = time.monotonic()

    @contextmanager
    def saved_on_failure(self) -> Iterator[None]:
        """Saves the finished parts if the block is interrupted or fails, and deletes all if it succeeds."""
        try:
            yield
        except BaseException:
            with suppress(StoreError):  # the first error is the one to report
                self._save()
            raise
        self._checkpoints.drop(self._key)
