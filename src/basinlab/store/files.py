"""The three kinds of file in a store: JSON, Parquet and .npz. None can hold code."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from pyarrow import parquet

from basinlab.store.disk import Writer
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


class RunFiles:
    """Reads the files of one run, or of one folder of it."""

    def __init__(self, store: Store, run_id: str, folder: str = "") -> None:
        self.store, self.run_id, self.folder = store, run_id, folder

    def _read(self, name: str, parse: Callable[[Path], Any]) -> Any:
        def checked(path: Path) -> Any:
            try:
                return parse(path)
            except (ValueError, EOFError, KeyError, BadZipFile) as error:
                raise DamageError(f"{self.folder}{name} of run {self.run_id} is damaged ({error})") from error

        return self.store.read(self.run_id, self.folder + name, checked)

    def missing(self, *names: str) -> list[str]:
        """Those of these files that are absent or empty."""
        sizes: dict[str, int | None] = {}
        for folder in {(self.folder + name).rpartition("/")[0] for name in names}:
            sizes |= self.store.sizes(self.run_id, folder or None)
        return [name for name in names if not sizes.get(self.folder + name)]

    def whole(self, last: str) -> bool:
        """Whether the file that its folder gets last is there, and no power cut has left any empty."""
        path = self.folder + last
        sizes = self.store.sizes(self.run_id, path.rpartition("/")[0] or None)
        return path in sizes and 0 not in sizes.values()

    def bytes(self, name: str) -> bytes:
        """Reads a file as it is."""
        return self._read(name, Path.read_bytes)

    def json(self, name: str) -> Any:
        """Reads a JSON file."""
        return self._read(name, lambda path: json.loads(path.read_bytes()))

    def table(self, name: str) -> pd.DataFrame:
        """Reads a Parquet file."""

        def parse(path: Path) -> pd.DataFrame:  # 0.3 ms, where pandas takes 0.8
            with parquet.ParquetFile(path) as file:
                return file.read(use_threads=False).to_pandas(use_threads=False)

        return self._read(name, parse)

    def arrays(self, name: str, *wanted: str, prefix: str = "") -> dict[str, np.ndarray]:
        """Reads the `wanted` arrays of an .npz file, or else those that begin with `prefix`, without it."""

        def parse(path: Path) -> dict[str, np.ndarray]:
            with np.load(path, allow_pickle=False) as file:
                keys = wanted or [key for key in file.files if key.startswith(prefix)]
                return {key.removeprefix(prefix): file[key] for key in keys}

        return self._read(name, parse)
