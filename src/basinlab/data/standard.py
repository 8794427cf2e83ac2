"""The standard benchmark sets, each with its usual test set. files/README.md credits their makers."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import mtrand
from platformdirs import user_cache_path

from basinlab.data.reading import idx
from basinlab.data.reading.arrays import pair_table
from basinlab.data.reading.unpacking import unpacked
from basinlab.data.spec import DataSpec
from basinlab.data.table import RawTable
from basinlab.errors import InputError

IDX_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
DEBIAN_FOLDER = Path("/usr/share/datasets")


@dataclass(frozen=True)
class IdxSet:
    """A data set that is published as the four IDX_FILES.

    Attributes:
        title: Its name in messages.
        url: The address of the folder that holds the gzipped files.
        checksums: The SHA-256 of each file when unpacked, which is the same however it was compressed.
        debian: Its folder under DEBIAN_FOLDER, if Debian packages it.
    """

    title: str
    url: str
    checksums: tuple[str, ...]
    debian: str | None = None


IDX_SETS = {
    "mnist": IdxSet(
        "MNIST",
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        (
            "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        ),
    ),
    "fashion_mnist": IdxSet(
        "Fashion-MNIST",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
        (
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
            "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
        ),
        debian="fashion-mnist",
    ),
}
STANDARD_SETS = ("mnist1d", *IDX_SETS)


def standard_tables(spec: DataSpec) -> dict[str, RawTable]:
    """Returns the tables of one of the STANDARD_SETS, under the keys "train" and "test"."""
    origin, notes = f"data={spec.name}", tuple[str, ...]()
    if spec.name == "mnist1d":
        spec.check_keys(origin, (), ())
        arrays = _mnist1d()
    else:
        spec.check_keys(origin, (), ("path", "download", "url"))
        arrays, notes = _idx_arrays(IDX_SETS[spec.name], spec)
    train = pair_table(arrays[0], arrays[1], origin, None)
    return {
        "train": replace(train, task="classification", shape=arrays[0].shape[1:], notes=notes),
        "test": pair_table(arrays[2], arrays[3], f"the test set of {origin}", None),
    }


@contextmanager
def _own_global_generators() -> Iterator[None]:
    """Lends out Python's and NumPy's global generators, and then restores them as they were."""
    python, generator, state = random.getstate(), mtrand.get_bit_generator(), np.random.get_state(False)
    mtrand.set_bit_generator(np.random.MT19937())  # the user may have put another kind there
    try:
        yield
    finally:
        random.setstate(python)
        mtrand.set_bit_generator(generator)
        np.random.set_state(state)


@cache
def _mnist1d() -> list[np.ndarray]:
    """Generates MNIST-1D as its makers published it, which takes their own seed and not `data.seed`."""
    with _own_global_generators():
        from mnist1d.data import make_dataset  # it imports Matplotlib's pyplot

        made = make_dataset()
    return [made[name] for name in ("x", "y", "x_test", "y_test")]


def _idx_arrays(source: IdxSet, spec: DataSpec) -> tuple[list[np.ndarray], tuple[str, ...]]:
    """Returns the arrays of the IDX_FILES, and notes for the data report.

    Only files in `data.path` may differ from the published ones, as those of KMNIST do.
    """
    folder, arrays, published = _folder(source, spec), [], True
    for name, checksum in zip(IDX_FILES, source.checksums, strict=True):
        path = idx.find(folder, name)
        if path is None:
            path = idx.download(f"{(spec.url or source.url).rstrip('/')}/{name}.gz", folder, checksum)
        content = unpacked(path, str(path))
        published &= idx.checksum(content) == checksum
        if not published and spec.path is None:
            raise InputError(
                f"{path} is damaged: its checksum is not that of {source.title}'s file. Delete it, and fetch "
                "it again with data.download=true"
            )
        arrays.append(idx.parse(content, path))
    for images, labels, name in zip(arrays[::2], arrays[1::2], ("train", "t10k"), strict=True):
        if images.ndim < 2 or labels.shape != images.shape[:1]:
            raise InputError(
                f"the {name} files in {folder} must hold one label for each image, but the images have the "
                f"shape {images.shape} and the labels {labels.shape}"
            )
    return arrays, () if published else (f"the files in data.path are not the published {source.title}",)


def _usual_folders(name: str) -> list[Path]:
    debian = IDX_SETS[name].debian
    return [*([DEBIAN_FOLDER / debian] if debian else []), user_cache_path("basinlab") / name]


def installed_or(name: str, other: str) -> str:
    """Returns the name of a data set, or `other` if it would have to be downloaded first."""
    if name not in IDX_SETS:
        return name
    found = (all(idx.find(folder, file) for file in IDX_FILES) for folder in _usual_folders(name))
    return name if any(found) else other


def _folder(source: IdxSet, spec: DataSpec) -> Path:
    """Returns the first folder that has all the files or, with `data.download`, the one to fetch them to."""
    if spec.path is not None:
        folders = [Path(spec.path).expanduser().absolute()]
        if folders[0].is_file():
            raise InputError(f"data.path: {folders[0]} is a file; give the folder that holds the IDX files")
    else:
        folders = _usual_folders(spec.name)
    for folder in folders:
        if not (missing := [name for name in IDX_FILES if idx.find(folder, name) is None]):
            return folder
    if spec.download:
        return folders[-1]
    package = f"install Debian's dataset-{source.debian}, " if source.debian and not spec.path else ""
    raise InputError(
        f"{source.title} is not in {' or '.join(map(str, folders))}: it needs {', '.join(missing)}, gzipped "
        f"or not. Set data.path to the folder that holds its four IDX files, {package}or set "
        f"data.download=true to fetch them into {folders[-1]}"
    )
