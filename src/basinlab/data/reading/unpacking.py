"""Reads the bytes of a file that may be compressed."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from xopen import xopen

from basinlab.data.limits import check_bytes
from basinlab.errors import InputError


def unpacked(path: Path, origin: str) -> bytes:
    """Returns the content of a file, after undoing any compression. Messages call the file `origin`."""
    try:
        check_bytes(path.stat().st_size, origin)
        stored = io.BytesIO(path.read_bytes())  # without a name, xopen goes by the first bytes
    except OSError as error:
        raise InputError(f"cannot read {origin}: {error}") from None
    with reporting_damage(origin, "a compressed"), xopen(stored, "rb", threads=0) as file:
        content = io.BytesIO()
        while chunk := file.read(2**22):
            check_bytes(content.tell() + len(chunk), f"{origin}, unpacked,")
            content.write(chunk)
    return content.getvalue()


@contextmanager
def reporting_damage(origin: str, kind: str) -> Iterator[None]:
    """Turns a library's exception into an InputError, which says that `origin` is not `kind` of file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each library raises its own exceptions for a damaged file
        raise InputError(f"{origin} cannot be read as {kind} file: {error}") from error
