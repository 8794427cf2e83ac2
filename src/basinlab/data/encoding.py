"""From columns in the user's units to the numbers that a network sees."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from basinlab.data.limits import check_values
from basinlab.data.reading.arrays import block
from basinlab.data.table import Column, Floats, Ints, Table, listing
from basinlab.errors import InputError


@dataclass(frozen=True)
class Feature:
    """One column, `lag` rows back: one input if it is numbers, one indicator a level if it is text."""

    column: str
    lag: int | None = None
    levels: tuple[str, ...] | None = None  # those of the training rows
    held_out_levels: tuple[str, ...] = ()  # met only in held-out rows
    # Training says nothing about other values of a constant column, or about a held-out level. They would
    # meet weights that were never fitted, so `fill_untrained` puts these in their place:
    constant: float | None = None  # the value in every training row
    frequencies: tuple[float, ...] | None = None  # the training means of the indicators

    @property
    def name(self) -> str:
        if self.lag is None:
            return self.column
        return f"{self.column}[t-{self.lag}]" if self.lag else f"{self.column}[t]"

    @property
    def input_names(self) -> list[str]:
        return [self.name] if self.levels is None else [f"{self.name}={level}" for level in self.levels]


def numbers_only(table: Table, column: Column) -> Floats:
    if column.levels is not None:
        row = int(np.isnan(column.values).argmin())
        raise table.error(row, column, f"{column.cell(row)!r} is text, where the training rows have numbers")
    return column.values


def known_codes(table: Table, column: Column, levels: Sequence[str], rows: Ints) -> Ints:
    codes = column.codes(levels, rows)
    if (codes < 0).any():
        row = int(rows[codes.argmin()])
        cause = f"{column.cell(row)!r} is not among the values trained on: {listing(levels, 12)}"
        raise table.error(row, column, cause)
    return codes


def expand(features: Sequence[Feature], table: Table, columns: Mapping[str, Column], rows: Ints) -> Floats:
    """The inputs of these rows, before standardising."""
    width = sum(len(feature.input_names) for feature in features)
    check_values(len(rows), width, "the inputs", "use fewer rows, data.features or data.lags")
    inputs = np.zeros((width, len(rows)))
    for feature, at in _positions(features):
        column, back = columns[feature.column], rows - (feature.lag or 0)
        if feature.levels is None:
            inputs[at] = numbers_only(table, column)[back]
        else:
            codes = known_codes(table, column, feature.levels + feature.held_out_levels, back)
            inputs[at] = codes == np.arange(len(feature.levels))[:, None]
    inputs += 0.0  # -0.0 and 0.0 must not give two digests
    return np.ascontiguousarray(inputs.T)


def _constant_columns(values: Floats) -> np.ndarray:
    """Which columns vary by rounding at most, as between 0.3 and 0.1 + 0.2."""
    low, high = values.min(0), values.max(0)
    return high / 2 - low / 2 <= 2 * np.finfo(float).eps * np.maximum(abs(low), abs(high))


def _positions(features: Sequence[Feature]) -> Iterator[tuple[Feature, slice]]:
    stop = 0
    for feature in features:
        yield feature, slice(stop, stop := stop + len(feature.input_names))


def with_fills(features: Sequence[Feature], train: Floats) -> list[Feature]:
    """The features with their `constant` or `frequencies`, from the expanded training inputs."""
    constant, filled = _constant_columns(train), []
    for feature, at in _positions(features):
        if feature.held_out_levels:
            feature = replace(feature, frequencies=tuple(train[:, at].mean(0).tolist()))
        elif feature.levels is None and constant[at.start]:
            feature = replace(feature, constant=float(train[0, at.start]))
        filled.append(feature)
    return filled


def fill_untrained(features: Sequence[Feature], inputs: Floats) -> Floats:
    """Replace, in place, the expanded inputs that training says nothing about by their training means."""
    for feature, at in _positions(features):
        if feature.constant is not None:
            inputs[:, at] = feature.constant
        elif feature.frequencies is not None:
            inputs[~inputs[:, at].any(1), at] = feature.frequencies
    return inputs


def moments(values: Floats, names: Sequence[str]) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation (divisor D). A constant gets itself and 1, so becomes 0."""
    with np.errstate(over="ignore", invalid="ignore"):
        mean, deviation = values.mean(0), values.std(0)
    if not np.isfinite(deviation).all():
        name = names[int(np.isfinite(deviation).argmin())]
        raise InputError(f"column {name!r} holds numbers too large to square; give it in larger units")
    constant = _constant_columns(values) | (deviation == 0)
    return np.where(constant, values[0], mean), np.where(constant, 1.0, deviation)


def expand_given(features: Sequence[Feature], given: Any) -> Floats:
    """The inputs, before standardising, of a DataFrame or an array that the user wants outputs for."""
    if hasattr(given, "columns"):
        from basinlab.data.reading.frames import frame_table

        table = frame_table(given, "the inputs", missing=())
        if not table.named and not {feature.column for feature in features} <= set(table.names):
            return expand_given(features, given.to_numpy())
        if all(feature.name in table.names for feature in features):
            features = _unlagged(features)
        positions = {feature.column: table.find(feature.column, "predict") for feature in features}
    else:
        names = [name for feature in features for name in feature.input_names]
        array = np.asarray(given, dtype=None if len(names) == len(features) else object)
        if array.ndim < 2:
            array = array.reshape((-1, 1) if len(features) == 1 else (1, -1))
        width = int(np.prod(array.shape[1:]))
        if width not in (len(features), len(names)):
            raise InputError(
                f"the inputs have shape {np.shape(given)}, but each row needs {len(features)} values: "
                f"{listing([feature.name for feature in features], 12)}"
            )
        if width == 0:
            return np.zeros((len(array), 0))
        features = _unlagged(features) if width == len(features) else [Feature(name) for name in names]
        names = [feature.column for feature in features]
        table = Table("the inputs", block(array, names, missing=()))
        positions = {name: index for index, name in enumerate(names)}

    text = {feature.column for feature in features if feature.levels}
    columns = {}
    for name, index in positions.items():
        columns[name] = table.checked(index, as_categories=name in text)
        if (gaps := np.isnan(columns[name].values)).any():
            raise table.error(int(gaps.argmax()), columns[name], "there is a gap; every input is needed")
    reach = max((feature.lag or 0 for feature in features), default=0)
    if reach and len(table) <= reach:
        raise InputError(
            f"the inputs have {len(table)} rows, but one example with its lags spans {reach + 1}"
        )
    return expand(features, table, columns, np.arange(reach, len(table)))


def _unlagged(features: Sequence[Feature]) -> list[Feature]:
    return [replace(feature, column=feature.name, lag=None) for feature in features]
