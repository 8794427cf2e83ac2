"""Converts columns in their original units to the inputs of a network."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from basinlab.data.limits import check_values
from basinlab.data.one_hot import indicator
from basinlab.data.reading.arrays import array_columns
from basinlab.data.table import Column, FloatArray, IntArray, RawTable, listing
from basinlab.errors import InputError


@dataclass(frozen=True)
class Feature:
    """One column of the data at one lag, and how it is encoded.

    A numeric column gives one input. A categorical column gives one indicator input for each level
    (category).

    Training says nothing about other values of a constant column, or about a level that occurs only in
    held-out examples. Such values would meet weights that were never fitted, so `fill_untrained` replaces
    them with `constant` or `frequencies`.

    Attributes:
        column: The name of the column.
        lag: How many rows back the value is taken, or None if the data is not a time series.
        levels: The categories in the training set, or None for a numeric column.
        held_out_levels: The categories that occur only in held-out examples.
        constant: The column's value, if it is the same in every training example.
        frequencies: The mean of each indicator over the training set, if there are held-out levels.
    """

    column: str
    lag: int | None = None
    levels: tuple[str, ...] | None = None
    held_out_levels: tuple[str, ...] = ()
    constant: float | None = None
    frequencies: tuple[float, ...] | None = None

    @property
    def name(self) -> str:
        """The column's name with its lag, such as "x[t-1]"."""
        if self.lag is None:
            return self.column
        return f"{self.column}[t-{self.lag}]" if self.lag else f"{self.column}[t]"

    @property
    def input_names(self) -> list[str]:
        """The names of the network inputs that this feature gives."""
        return [self.name] if self.levels is None else [f"{self.name}={level}" for level in self.levels]


def numeric_values(table: RawTable, column: Column) -> FloatArray:
    """Returns the values of a column that must be numeric, or raises InputError if it holds text."""
    if column.levels is None:
        return column.values
    if set(column.levels) <= {"False", "True"} and (marks := indicator(column)) is not None:
        return marks  # an array of booleans is trained on as 0 and 1, but a DataFrame reads them as words
    row = int(np.isnan(column.values).argmin())
    raise table.error(row, column, f"{column.cell(row)!r} is text, where the training set has numbers")


def known_level_codes(table: RawTable, column: Column, levels: Sequence[str], rows: IntArray) -> IntArray:
    """Returns the index in `levels` of each of these rows' values. Others raise InputError."""
    codes = column.codes(levels, rows)
    if (codes < 0).any():
        row = int(rows[codes.argmin()])
        cause = f"{column.cell(row)!r} is not among the values trained on: {listing(levels, 12)}"
        raise table.error(row, column, cause)
    return codes


def _aligned(rows: int, width: int, dtype: DTypeLike) -> FloatArray:
    """Allocates a matrix at a multiple of 64 bytes, which JAX can use on a CPU without copying it."""
    size = rows * width * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(rows, width)


def expand(
    features: Sequence[Feature],
    table: RawTable,
    columns: Mapping[str, Column],
    rows: IntArray,
    dtype: DTypeLike = np.float64,
) -> FloatArray:
    """Builds the unstandardised inputs (examples, N), by taking lags and one-hot encoding categories.

    Args:
        features: The features to encode.
        table: The table that the columns come from, for error messages.
        columns: The columns, by their names in `features`.
        rows: The row of each example.
        dtype: The type of the result.
    """
    width = sum(len(feature.input_names) for feature in features)
    check_values(len(rows), width, "the inputs", "use fewer rows, data.features or data.lags")
    inputs = _aligned(len(rows), width, dtype)
    for feature, span in input_slices(features):
        column, lagged_rows = columns[feature.column], rows - (feature.lag or 0)
        if feature.levels is None:
            inputs[:, span.start] = numeric_values(table, column)[lagged_rows]
        else:
            codes = known_level_codes(table, column, feature.levels + feature.held_out_levels, lagged_rows)
            inputs[:, span] = codes[:, None] == np.arange(len(feature.levels))
    inputs += 0.0  # -0.0 and 0.0 must not give two digests
    return inputs


def _constant_columns(values: FloatArray) -> np.ndarray:
    """Marks the columns that vary by no more than rounding, as between 0.3 and 0.1 + 0.2."""
    low, high = values.min(0), values.max(0)
    return high / 2 - low / 2 <= 2 * np.finfo(float).eps * np.maximum(abs(low), abs(high))


def input_slices(features: Sequence[Feature]) -> Iterator[tuple[Feature, slice]]:
    """Yields each feature with the slice of the inputs that it occupies."""
    stop = 0
    for feature in features:
        yield feature, slice(stop, stop := stop + len(feature.input_names))


def with_fill_values(features: Sequence[Feature], train: FloatArray) -> list[Feature]:
    """Returns the features with `constant` or `frequencies` set from the training inputs."""
    constant, filled = _constant_columns(train), []
    for feature, span in input_slices(features):
        if feature.held_out_levels:
            feature = replace(feature, frequencies=tuple(train[:, span].mean(0).tolist()))
        elif feature.levels is None and constant[span.start]:
            feature = replace(feature, constant=float(train[0, span.start]))
        filled.append(feature)
    return filled


def fill_untrained(features: Sequence[Feature], inputs: FloatArray) -> FloatArray:
    """Replaces, in place, the input values that training never saw with their training means."""
    for feature, span in input_slices(features):
        if feature.constant is not None:
            inputs[:, span] = feature.constant
        elif feature.frequencies is not None:
            inputs[~inputs[:, span].any(1), span] = feature.frequencies
    return inputs


def moments(
    values: FloatArray, names: Sequence[str], of_constant: float = 1.0
) -> tuple[FloatArray, FloatArray]:
    """Returns the mean and the standard deviation (with divisor D) of each column, for standardising.

    A constant column gets its own value and the deviation `of_constant`, so that it is standardised to 0.
    Errors use the columns' `names`.
    """
    # NumPy's `std` copies what it is given, so it is given a few columns at a time.
    blocks = np.array_split(values, max(values.shape[1] // 32, 1), axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = values.mean(0, dtype=float)
        deviation = np.concatenate([block.std(0, dtype=float) for block in blocks])
    if not np.isfinite(deviation).all():
        name = names[int(np.isfinite(deviation).argmin())]
        raise InputError(f"column {name!r} holds numbers too large to square; give it in larger units")
    constant = _constant_columns(values) | (deviation == 0)
    return np.where(constant, values[0], mean), np.where(constant, of_constant, deviation)


def expand_user_inputs(features: Sequence[Feature], inputs: Any) -> FloatArray:
    """Builds unstandardised inputs from the DataFrame or array given to `Dataset.encode`."""
    if hasattr(inputs, "columns"):
        from basinlab.data.reading.frames import frame_table

        table = frame_table(inputs, "the inputs", missing=())
        if not table.named and not {feature.column for feature in features} <= set(table.names):
            return expand_user_inputs(features, inputs.to_numpy())
        if all(feature.name in table.names for feature in features):
            features = _unlagged(features)
        positions = {feature.column: table.find(feature.column, "predict") for feature in features}
    else:
        names = [name for feature in features for name in feature.input_names]
        array = np.asarray(inputs, dtype=None if len(names) == len(features) else object)
        if array.ndim < 2:
            array = array.reshape((-1, 1) if len(features) == 1 else (1, -1))
        width = int(np.prod(array.shape[1:]))
        if width not in (len(features), len(names)):
            raise InputError(
                f"the inputs have shape {np.shape(inputs)}, but each row needs {len(features)} values: "
                f"{listing([feature.name for feature in features], 12)}"
            )
        if width == 0:
            return np.zeros((len(array), 0))
        features = _unlagged(features) if width == len(features) else [Feature(name) for name in names]
        names = [feature.column for feature in features]
        table = RawTable("the inputs", array_columns(array, names, missing=()))
        positions = {name: index for index, name in enumerate(names)}

    text = {feature.column for feature in features if feature.levels}
    columns = {}
    for name, index in positions.items():
        columns[name] = table.checked(index, as_categories=name in text)
        if (gaps := np.isnan(columns[name].values)).any():
            raise table.error(int(gaps.argmax()), columns[name], "there is a gap; every input is needed")
    max_lag = max((feature.lag or 0 for feature in features), default=0)
    if max_lag and len(table) <= max_lag:
        raise InputError(
            f"the inputs have {len(table)} rows, but one example with its lags spans {max_lag + 1}"
        )
    return expand(features, table, columns, np.arange(max_lag, len(table)))


def _unlagged(features: Sequence[Feature]) -> list[Feature]:
    """Returns the features for a table that already has a separate column for each lag."""
    return [replace(feature, column=feature.name, lag=None) for feature in features]
