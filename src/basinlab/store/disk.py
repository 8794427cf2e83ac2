"""Writes files so that neither a reader nor a power cut meets half of one."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from basinlab.errors import StoreError

# A power cut leaves a small file whole or empty, which is seen; flushing each cost a tiny cell up to 25 ms.
SMALL_BYTES = 2**16

Writer = Callable[[Path], object]
Files = Mapping[str, Writer]  # by their path in a folder


@contextmanager
def writing_to(place: Path) -> Iterator[None]:
    """Turns what the system refuses into a `StoreError` that names `place`."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot write to {place}: {error}") from error


def _write(path: Path, write: Writer, flush: bool) -> None:
    write(path)
    if flush or path.stat().st_size > SMALL_BYTES:
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def write_new(folder: Path, files: Files) -> None:
    """Writes files into a folder that nobody reads yet."""
    for name, write in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        _write(folder / name, write, False)


def write_whole(folder: Path, files: Files, drafts: Path) -> None:
    """A reader finds the old file or the new one. `drafts` is a folder on the same disk."""
    with tempfile.TemporaryDirectory(dir=drafts, prefix=".draft", ignore_cleanup_errors=True) as aside:
        for name, write in files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            _write(draft := Path(aside, path.name), write, flush=path.exists())  # or the old one is at risk
            draft.replace(path)
