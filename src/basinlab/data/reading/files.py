"""Read a file of any accepted kind, told by its first bytes and not by its name."""

import io
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xopen import xopen

from basinlab.data.limits import check_bytes, check_values
from basinlab.data.reading import formats
from basinlab.data.reading.arrays import archive_table
from basinlab.data.reading.delimited import COLUMNS, SPACES, Text, as_utf8
from basinlab.data.reading.preamble import find_layout, sampled
from basinlab.data.reading.rows import Body, body_table
from basinlab.data.reading.separators import find_separator
from basinlab.data.spec import FILE_KEYS, DataSpec
from basinlab.data.table import Table, listing
from basinlab.errors import InputError


class _Format(NamedTuple):
    name: str  # as messages call such a file
    read: Callable[[bytes, DataSpec, str], Table]
    keys: tuple[str, ...] = ()  # those of FILE_KEYS that it heeds


def read_tables(spec: DataSpec) -> dict[str, Table]:
    """The tables at those of `path` and `test_path` that are set, under these keys."""
    paths = {key: path for key in ("path", "test_path") if (path := getattr(spec, key)) is not None}
    files = {key: _identified(_contents(path, key), path) for key, path in paths.items()}
    kinds = [kind for kind, _ in files.values()]
    for setting in FILE_KEYS:
        if getattr(spec, setting) is not None and not any(setting in kind.keys for kind in kinds):
            raise InputError(f"data.{setting} does not apply to {kinds[0].name} file")
    tables = {}
    for key, path in paths.items():
        kind, content = files.pop(key)
        with _damage_reported(path, kind.name):
            tables[key] = kind.read(content, spec, path)
    return tables


def _contents(name: str, key: str) -> bytes:
    """The bytes of a file, decompressed."""
    path = Path(os.path.expanduser(name))  # Path.expanduser refuses a file named ~old.csv
    try:
        if not path.is_file():
            problem = "is no ordinary file" if path.exists() else "does not exist"
            raise InputError(f"data.{key}: {path.absolute()} {'is a folder' if path.is_dir() else problem}")
        check_bytes(path.stat().st_size, name)
        stored = io.BytesIO(path.read_bytes())  # having no name, it is judged by its first bytes
    except OSError as error:
        raise InputError(f"data.{key}: cannot read {name}: {error}") from None
    with _damage_reported(name, "a compressed"), xopen(stored, "rb", threads=0) as file:
        unpacked = io.BytesIO()
        while block := file.read(2**22):
            check_bytes(unpacked.tell() + len(block), f"{name}, unpacked,")
            unpacked.write(block)
    return unpacked.getvalue()


def _identified(raw: bytes, origin: str, zipped: bool = False) -> tuple[_Format, bytes]:
    """A file's format, and the bytes that its reader takes."""
    if raw.startswith(b"PK\x03\x04"):
        with _damage_reported(origin, "a zip"), zipfile.ZipFile(io.BytesIO(raw)) as archive:
            check_bytes(sum(member.file_size for member in archive.infolist()), f"{origin}, unpacked,")
            names = [n for n in archive.namelist() if not (n.endswith("/") or n.startswith("__MACOSX/"))]
            if "xl/workbook.xml" in names:
                return _Format("an .xlsx", _sheet_table, FILE_KEYS), raw
            if all(name.endswith(".npy") for name in names):
                return _Format("a NumPy", _numpy_table), raw
            if len(names) == 1 and not zipped:
                return _identified(archive.read(names[0]), origin, zipped=True)
        raise InputError(
            f"{origin} is an archive of {listing(names, 6)}. Unpack it and name one file, or save it as CSV"
        )
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{origin} is an old .xls workbook, or one with a password; save it as .xlsx or CSV")
    if raw.startswith(b"\x93NUMPY"):
        return _Format("a NumPy", _numpy_table), raw
    if raw.startswith(b"PAR1\x15"):
        return _Format("a Parquet", _parquet_table, ("decimal",)), raw
    if raw[124:128] in (b"\0\1IM", b"\1\0MI", b"\0\2IM"):  # a MAT-file's version and byte order
        return _Format("a MATLAB", formats.matlab_table), raw
    utf8 = as_utf8(raw, origin)
    if formats.is_arff(utf8):
        return _Format("an ARFF", formats.arff_table), utf8
    if formats.is_libsvm(utf8):
        return _Format("a LIBSVM", formats.libsvm_table), utf8
    if formats.is_fann(utf8):
        return _Format("a FANN", formats.fann_table), utf8
    return _Format("a text", _text_table, ("header", "skip", "decimal")), utf8


def _text_table(utf8: bytes, spec: DataSpec, origin: str) -> Table:
    text = Text(origin, utf8, spec.skip or 0)
    separator = find_separator(text, spec)
    sample = list(sampled(text.rows(separator)))
    layout = find_layout(sample, spec, origin, separator in (SPACES, COLUMNS), text.marked_as_text)
    if columns := text.regular_columns(separator, layout):
        body = Body.of_columns(columns, layout, origin)
    else:
        body = Body.of_rows(text.rows(separator), layout, origin)
    return body_table(body, layout, spec, origin, separator)


def _sheet_table(raw: bytes, spec: DataSpec, origin: str) -> Table:
    from basinlab.data.reading.workbook import Sheet

    sheet = Sheet(raw, spec, origin)
    layout = find_layout(list(sampled(sheet.rows())), spec, origin, False, sheet.marked_as_text)
    table = body_table(Body.of_rows(sheet.rows(), layout, origin), layout, spec, origin, None)
    return replace(table, notes=(f"read sheet {sheet.title!r}", *table.notes))


def _parquet_table(raw: bytes, spec: DataSpec, origin: str) -> Table:
    import pyarrow.parquet as pq

    from basinlab.data.reading.frames import frame_table

    file = pq.ParquetFile(io.BytesIO(raw))
    check_values(file.metadata.num_rows, file.metadata.num_columns, origin)
    frame = file.read().to_pandas()
    return frame_table(frame, origin, spec.missing, spec.decimal)


def _numpy_table(raw: bytes, spec: DataSpec, origin: str) -> Table:
    loaded = np.load(io.BytesIO(raw), allow_pickle=False)
    arrays = {"array": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    return archive_table(arrays, origin, spec.missing)


@contextmanager
def _damage_reported(origin: str, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each library has its own many ways to say that a file is broken
        raise InputError(f"{origin} cannot be read as {kind} file: {error}") from error
