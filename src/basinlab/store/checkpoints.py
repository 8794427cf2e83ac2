"""Arrays that are saved for unfinished work.

Each cell's training has a folder named by the cell's key, and each analysis one that begins with that key.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from zipfile import BadZipFile

import numpy as np

from basinlab.store.disk import write_whole
from basinlab.store.faults import faults
from basinlab.store.files import arrays_file
from basinlab.store.location import Location


class Checkpoints:
    """The checkpoints of one store."""

    def __init__(self, location: Location) -> None:
        self._location, self._folder = location, location.checkpoints

    def save(self, key: str, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        """Saves a checkpoint of a cell, replacing any of the same name."""
        folder = self._folder / key
        # Another command removes the folder when it has stored the same cell.
        with faults(f"save a checkpoint in {self._folder} for", self._location), suppress(FileNotFoundError):
            folder.mkdir(parents=True, exist_ok=True)
            write_whole(folder, {f"{name}.npz": arrays_file(arrays)}, folder)

    def read(self, key: str) -> Iterator[dict[str, np.ndarray]]:
        """Yields a cell's intact checkpoints. The work in a damaged one is done again."""
        for path in sorted((self._folder / key).glob("*.npz")):
            try:
                with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
                    arrays = dict(file)
            except (OSError, ValueError, EOFError, BadZipFile):
                continue
            yield arrays

    def keys(self) -> set[str]:
        """Returns the keys of the cells that have checkpoints."""
        return set(os.listdir(self._folder)) if self._folder.is_dir() else set()

    def size(self, key: str) -> int:
        """Returns the bytes of a cell's checkpoints."""
        return sum(path.stat().st_size for path in (self._folder / key).glob("*.npz"))

    def drop(self, key: str) -> None:
        """Removes a cell's checkpoints."""
        shutil.rmtree(self._folder / key, ignore_errors=True)
