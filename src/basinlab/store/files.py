"""The three kinds of file in a store: JSON, Parquet and .npz. None can hold code."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from pyarrow import parquet

from basinlab.store.disk import Files, Writer
from basinlab.store.faults import DamageError
from basinlab.store.tracking import Store


def json_file(content: Any) -> Writer:
    """Returns a writer of a JSON file."""
    return lambda path: path.write_text(json.dumps(content, ensure_ascii=False), "utf-8")


def table_file(table: pd.DataFrame) -> Writer:
    """Returns a writer of a Parquet file."""
    return lambda path: table.to_parquet(path, index=False)


def arrays_file(arrays: Mapping[str, Any]) -> Writer:
    """Returns a writer of an .npz file."""
    return lambda path: np.savez(path, allow_pickle=False, **arrays)


def with_record(files: Files, name: str, content: Mapping[str, Any]) -> dict[str, Writer]:
    """Adds a JSON file that is written last, and that lists the `sizes` of the others beside its content."""
    sizes: dict[str, int] = {}

    def measured(other: str, path: Path) -> None:
        files[other](path)
        sizes[other] = path.stat().st_size

    return {other: partial(measured, other) for other in files} | {
        name: json_file({**content, "sizes": sizes})
    }


class IncompleteError(Exception):
    """A folder does not hold what was written there, so its work has to be done again."""


class RunFiles:
    """Reads the files of one run, or of one folder of it."""

    def __init__(self, store: Store, run_id: str, folder: str = "") -> None:
        self.store, self.run_id, self.folder = store, run_id, folder

    def read(self, name: str, parse: Callable[[Path], Any]) -> Any:
        """Returns what `parse` makes of a file, or raises a StoreError that names the file."""

        def checked(path: Path) -> Any:
            try:
                return parse(path)
            except (ValueError, EOFError, KeyError, BadZipFile) as error:
                raise DamageError(
                    f"{self.store.place(self.run_id)}/{self.folder}{name} is damaged ({error}). Restore "
                    "it from a backup, or delete it and run the sweep's command again"
                ) from error

        return self.store.read(self.run_id, self.folder + name, checked)

    def record(self, name: str) -> dict[str, Any]:
        """Reads a file that `with_record` wrote, and checks the sizes that it lists.

        Raises:
            IncompleteError: If it is missing or damaged, or another file is missing or has another size.
        """
        found = self.store.sizes(self.run_id, self.folder.rstrip("/") or None)
        if not found.get(self.folder + name):
            raise IncompleteError(f"{name} is missing or empty")
        try:
            content: dict[str, Any] = json.loads(self.bytes(name))
        except ValueError:
            raise IncompleteError(f"{name} is damaged") from None
        for other, size in content.pop("sizes", {}).items():
            if (actual := found.get(self.folder + other)) != size:
                raise IncompleteError(f"{other} is {'damaged' if actual else 'missing or empty'}")
        return content

    def whole(self, last: str) -> bool:
        """Whether a folder has the file that is written `last`, and no file that a power cut left empty."""
        path = self.folder + last
        sizes = self.store.sizes(self.run_id, path.rpartition("/")[0] or None)
        return path in sizes and 0 not in sizes.values()

    def bytes(self, name: str) -> bytes:
        """Reads a file as it is."""
        return self.read(name, Path.read_bytes)

    def json(self, name: str) -> Any:
        """Reads a JSON file."""
        return self.read(name, lambda path: json.loads(path.read_bytes()))

    def table(self, name: str) -> pd.DataFrame:
        """Reads a Parquet file."""

        def parse(path: Path) -> pd.DataFrame:  # 0.3 ms, where pandas takes 0.8
            with parquet.ParquetFile(path) as file:
                return file.read(use_threads=False).to_pandas(use_threads=False)

        return self.read(name, parse)

    def arrays(self, name: str, *wanted: str, prefix: str = "") -> dict[str, np.ndarray]:
        """Reads the `wanted` arrays of an .npz file, or else those that begin with `prefix`, without it."""

        def parse(path: Path) -> dict[str, np.ndarray]:
            with np.load(path, allow_pickle=False) as file:
                keys = wanted or [key for key in file.files if key.startswith(prefix)]
                return {key.removeprefix(prefix): file[key] for key in keys}

        return self.read(name, parse)
