"""Builds tables from NumPy arrays."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from basinlab.data.limits import check_values
from basinlab.data.reading.gaps import MissingMarkers, mask_missing
from basinlab.data.table import Column, RawTable, column_names, listing
from basinlab.errors import InputError

_INPUT_NAMES = ("x", "inputs", "data", "features", "images", "arr_0")
_TARGET_NAMES = ("y", "t", "targets", "target", "labels", "label", "arr_1")


def array_columns(array: np.ndarray, names: Sequence[str], missing: MissingMarkers) -> tuple[Column, ...]:
    """Returns the columns of an array with one example per row. Further axes are flattened."""
    check_values(len(array), len(names), "the array")
    flat = array.reshape(len(array), len(names))
    if flat.dtype.kind not in "biuf":
        from basinlab.data.reading.frames import mixed_columns

        return tuple(mixed_columns(names, flat.T, missing))
    numbers = np.array(flat, dtype=float, order="F")
    if np.ma.isMaskedArray(flat):
        numbers[np.ma.getmaskarray(flat)] = np.nan
    return tuple(Column(name, mask_missing(numbers[:, index], missing)) for index, name in enumerate(names))


def _names(stem: str, array: np.ndarray) -> list[str]:
    width = math.prod(array.shape[1:])
    return [stem] if width == 1 else [f"{stem}{index}" for index in range(width)]


def _check_rows(arrays: Mapping[str, np.ndarray], origin: str) -> None:
    if len({array.shape[:1] for array in arrays.values()}) != 1 or any(
        array.ndim == 0 or array.size == 0 for array in arrays.values()
    ):
        shapes = listing([f"{name} {array.shape}" for name, array in arrays.items()], 12)
        raise InputError(
            f"{origin} must have one row per example in every array, but the shapes are {shapes}"
        )


def pair_table(inputs: Any, targets: Any, origin: str, missing: MissingMarkers) -> RawTable:
    """Builds a table from separate inputs and targets. Every column keeps the role that it was given."""
    try:
        x, y = np.asanyarray(inputs), np.asanyarray(targets)
    except ValueError as error:
        raise InputError(f"{origin} must be rectangular arrays: {error}") from None
    _check_rows({"inputs": x, "targets": y}, origin)
    x_names = [str(name) for name in getattr(inputs, "columns", _names("x", x))]
    names = column_names([*x_names, *_names("y", y)])
    width = len(x_names)
    columns = (*_input_columns(x, names[:width], missing), *array_columns(y, names[width:], missing))
    # An array has lost the types of a DataFrame's columns, so categories that are numbers look like amounts.
    types = getattr(inputs, "dtypes", ()) if x.ndim == 2 else ()
    columns = tuple(
        replace(column.as_text(), defect=None) if str(dtype) == "category" else column
        for column, dtype in zip_longest(columns, types)
    )
    positions = tuple(range(len(columns)))
    return RawTable(
        origin,
        columns,
        named=False,
        inputs=positions[:width],
        targets=positions[width:],
        shape=x.shape[1:] if x.ndim > 2 else None,
        named_inputs=hasattr(inputs, "columns") and list(inputs.columns) != list(range(width)),
    )


def _input_columns(array: np.ndarray, names: Sequence[str], missing: MissingMarkers) -> tuple[Column, ...]:
    """Returns the columns of plain numbers as views: in float64, bytes would take eight times the memory."""
    if missing or type(array) is not np.ndarray or array.dtype not in (np.uint8, np.float32, np.float64):
        return array_columns(array, names, missing)
    check_values(len(array), len(names), "the array")
    return tuple(map(Column, names, array.reshape(len(array), len(names)).T))


def named_pair(arrays: Mapping[str, np.ndarray]) -> tuple[str, str] | None:
    """Returns the names of the input and target arrays, if each has a customary name such as x or y."""
    x = [name for name in arrays if name.lower() in _INPUT_NAMES]
    y = [name for name in arrays if name.lower() in _TARGET_NAMES]
    return (x[0], y[0]) if len(x) == len(y) == 1 else None


def archive_table(arrays: Mapping[str, np.ndarray], origin: str, missing: MissingMarkers) -> RawTable:
    """Builds a table from the arrays of an .npz file.

    Two arrays with customary names are the inputs and the targets. Otherwise all columns are put side by
    side.
    """
    _check_rows(arrays, origin)
    if len(arrays) == 2 and (pair := named_pair(arrays)):
        return pair_table(arrays[pair[0]], arrays[pair[1]], origin, missing)
    parts = {}
    for name, array in arrays.items():
        fields = array.dtype.names
        parts.update({field: array[field] for field in fields} if fields else {name: array})
    named = len(parts) > 1 or next(iter(parts.values())).ndim == 1
    columns = [
        column
        for name, array in parts.items()
        for column in array_columns(array, _names(name if named else "column", array), missing)
    ]
    if len({column.name for column in columns}) < len(columns):
        raise InputError(f"{origin}: two of its arrays give columns of the same name; rename one")
    return RawTable(origin, tuple(columns), named=named)
