"""Writes files so that neither a reader nor a power cut meets half of one."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

from basinlab.errors import StoreError

# Smaller files are not flushed, which took up to 25 ms for a tiny cell. A power cut leaves such a file whole
# or empty, and an empty one is noticed.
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


def backup_path(path: Path) -> Path:
    """Returns the first of `NAME.backup`, `NAME.backup1` and so on that is free beside a file."""
    names = (path.with_name(f"{path.name}.backup{number or ''}") for number in count())
    return next(name for name in names if not os.path.lexists(name))


def bytes_files(contents: Mapping[str, bytes]) -> dict[str, Writer]:
    """Returns a writer for each of these files, given their contents by name."""
    return {name: partial(Path.write_bytes, data=content) for name, content in contents.items()}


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
    """Writes files so that a reader finds the old one or the new. `drafts` is a folder on the same disk."""
    with tempfile.TemporaryDirectory(dir=drafts, prefix=".draft", ignore_cleanup_errors=True) as aside:
        for name, write in files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            _write(draft := Path(aside, path.name), write, flush=path.exists())  # or the old one is at risk
            draft.replace(path)
