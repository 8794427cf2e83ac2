"""Reads a data file in any supported format. The format is recognized by the contents, not by the name."""

import io
import os
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from basinlab.data.limits import check_bytes, check_values
from basinlab.data.reading import formats
from basinlab.data.reading.arrays import archive_table
from basinlab.data.reading.delimited import COLUMNS, SPACES, TextFile, as_utf8
from basinlab.data.reading.preamble import find_layout, first_rows
from basinlab.data.reading.rows import Body, body_table
from basinlab.data.reading.separators import find_separator
from basinlab.data.reading.unpacking import reporting_damage, unpacked
from basinlab.data.spec import FILE_KEYS, DataSpec
from basinlab.data.table import RawTable, listing
from basinlab.errors import InputError


class _Format(NamedTuple):
    name: str  # the format's name in messages, with its article
    read: Callable[[bytes, DataSpec, str], RawTable]
    keys: tuple[str, ...] = ()  # the FILE_KEYS that apply to this format


def read_tables(spec: DataSpec) -> dict[str, RawTable]:
    """Reads the files at `spec.path` and `spec.test_path`.

    Returns:
        The tables under the keys "train" and "test". A path that is not set has no entry.
    """
    paths = {key: path for key in ("path", "test_path") if (path := getattr(spec, key)) is not None}
    files = {key: _identify_format(_read_bytes(path, key), path) for key, path in paths.items()}
    kinds = [kind for kind, _ in files.values()]
    for setting in FILE_KEYS:
        if getattr(spec, setting) is not None and not any(setting in kind.keys for kind in kinds):
            raise InputError(f"data.{setting} does not apply to {kinds[0].name} file")
    tables = {}
    for key, path in paths.items():
        kind, content = files.pop(key)
        with reporting_damage(path, kind.name):
            tables["train" if key == "path" else "test"] = kind.read(content, spec, path)
    return tables


def _read_bytes(name: str, key: str) -> bytes:
    """Returns the decompressed bytes of the file `name`, which was given as `data.<key>`."""
    path = Path(os.path.expanduser(name))  # Path.expanduser refuses a file named ~old.csv
    if not os.path.isfile(path):
        problem = (
            "is not an ordinary file" if os.path.exists(path) else "does not exist, or cannot be reached"
        )
        raise InputError(f"data.{key}: {path.absolute()} {'is a folder' if os.path.isdir(path) else problem}")
    return unpacked(path, name)


def _identify_format(raw: bytes, origin: str, zipped: bool = False) -> tuple[_Format, bytes]:
    """Returns a file's format, and the bytes to pass to that format's reader."""
    if raw.startswith(b"PK\x03\x04"):
        with reporting_damage(origin, "a zip"), zipfile.ZipFile(io.BytesIO(raw)) as archive:
            check_bytes(sum(member.file_size for member in archive.infolist()), f"{origin}, unpacked,")
            names = [n for n in archive.namelist() if not (n.endswith("/") or n.startswith("__MACOSX/"))]
            if "xl/workbook.xml" in names:
                return _Format("an .xlsx", _sheet_table, FILE_KEYS), raw
            if all(name.endswith(".npy") for name in names):
                return _Format("a NumPy", _numpy_table), raw
            if len(names) == 1 and not zipped:
                return _identify_format(archive.read(names[0]), origin, zipped=True)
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


def _text_table(utf8: bytes, spec: DataSpec, origin: str) -> RawTable:
    text = TextFile(origin, utf8, spec.skip or 0)
    separator = find_separator(text, spec)
    sample = list(first_rows(text.rows(separator)))
    layout = find_layout(sample, spec, origin, separator in (SPACES, COLUMNS), text.marked_as_text)
    if columns := text.regular_columns(separator, layout):
        body = Body.of_columns(columns, layout, origin)
    else:
        body = Body.of_rows(text.rows(separator), layout, origin)
    return body_table(body, layout, spec, origin, separator)


def _sheet_table(raw: bytes, spec: DataSpec, origin: str) -> RawTable:
    from basinlab.data.reading.workbook import Worksheet

    sheet = Worksheet(raw, spec, origin)
    layout = find_layout(list(first_rows(sheet.rows())), spec, origin, False, sheet.marked_as_text)
    table = body_table(Body.of_rows(sheet.rows(), layout, origin), layout, spec, origin, None)
    return replace(table, notes=(f"read sheet {sheet.title!r}", *table.notes))


def _parquet_table(raw: bytes, spec: DataSpec, origin: str) -> RawTable:
    import pyarrow.parquet as pq

    from basinlab.data.reading.frames import frame_table

    file = pq.ParquetFile(io.BytesIO(raw))
    check_values(file.metadata.num_rows, file.metadata.num_columns, origin)
    frame = file.read().to_pandas()
    return frame_table(frame, origin, spec.missing, spec.decimal)


def _numpy_table(raw: bytes, spec: DataSpec, origin: str) -> RawTable:
    loaded = np.load(io.BytesIO(raw), allow_pickle=False)
    arrays = {"array": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    return archive_table(arrays, origin, spec.missing)
