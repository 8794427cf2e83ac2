"""Finds, downloads and reads IDX files, the format of MNIST.

A file holds two zero bytes, a code for the type of its values, the number of axes, the length of each axis
and then the values. Every number is big-endian.
"""

import hashlib
import math
import shutil
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import numpy as np

from basinlab.data.reading.unpacking import unpacked
from basinlab.errors import InputError

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
TIMEOUT = 60  # seconds without an answer, after which a download is given up


def find(folder: Path, name: str) -> Path | None:
    """Returns the file of this name in a folder, gzipped or not. Some archives write `.idx` for `-idx`."""
    names = (name, f"{name}.gz", name.replace("-idx", ".idx"))
    return next((folder / each for each in names if (folder / each).is_file()), None)


def checksum(content: bytes) -> str:
    """Returns the SHA-256 of a file's content."""
    return hashlib.sha256(content).hexdigest()


def parse(content: bytes, path: Path) -> np.ndarray:
    """Returns the array that an IDX file holds, without copying it.

    Example:
        >>> parse(bytes([0, 0, 8, 1, 0, 0, 0, 2, 7, 9]), Path("labels")).tolist()
        [7, 9]
    """
    if len(content) < 8 or content[:2] != b"\0\0" or content[2] not in _TYPES:
        raise InputError(f"{path} is not an IDX file: it begins with {content[:16]!r}")
    dtype, start = np.dtype(_TYPES[content[2]]), 4 + 4 * content[3]
    shape = tuple(int.from_bytes(content[at : at + 4]) for at in range(4, start, 4))
    if len(content) != (size := start + math.prod(shape) * dtype.itemsize):
        raise InputError(
            f"{path} is damaged: an IDX file of shape {shape} has {size:,} bytes, and it has {len(content):,}"
        )
    return np.frombuffer(content, dtype, offset=start).reshape(shape)


def download(url: str, folder: Path, expected: str) -> Path:
    """Downloads a file into a folder, where it appears only once it is whole and has been checked.

    Args:
        url: The file's address, whose last part is its name.
        folder: The folder, which is made if it does not exist.
        expected: The `checksum` of the file when unpacked.

    Returns:
        The file's path.
    """
    name = url.rpartition("/")[2]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as scratch:
            partial = Path(scratch) / name
            with urlopen(url, timeout=TIMEOUT) as response, partial.open("wb") as file:
                shutil.copyfileobj(response, file)
            if (found := checksum(unpacked(partial, f"the download of {url}"))) != expected:
                raise InputError(
                    f"the download of {url} is damaged, and was not kept: its SHA-256 checksum when unpacked "
                    f"is {found}, not {expected}. Try again, or name another mirror in data.url"
                )
            return partial.replace(folder / name)
    except (OSError, HTTPException) as error:
        raise InputError(
            f"cannot download {url} into {folder}: {error}. Try again, name another mirror in data.url, or "
            "set data.path to a folder that holds the files"
        ) from None
