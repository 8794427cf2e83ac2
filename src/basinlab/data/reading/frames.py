"""Builds tables from pandas DataFrames."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from basinlab.data.limits import check_values
from basinlab.data.reading.gaps import MissingMarkers, mask_missing
from basinlab.data.reading.parsing import ParsedColumn, StoredAs, parse_column, read_columns
from basinlab.data.table import DATES, Column, RawTable, column_names
from basinlab.errors import InputError


def mixed_columns(
    names: Sequence[str], values: Iterable[Any], missing: MissingMarkers, decimal: str | None = None
) -> list[Column]:
    """Converts sequences of any type to columns.

    Text is parsed like the cells of a file, except that words such as "NA" are categories, not missing
    values.

    Args:
        names: The name of each column.
        values: The sequence of values for each column.
        missing: The value of `data.missing`.
        decimal: The value of `data.decimal`.
    """
    series = [pd.Series(each) for each in values]
    parts = [_parse_series(name, each, missing) for name, each in zip(names, series, strict=True)]
    read = iter(read_columns([part for part in parts if isinstance(part, ParsedColumn)], decimal)[0])
    columns = []
    for part, each in zip(parts, series, strict=True):
        column = next(read) if isinstance(part, ParsedColumn) else part
        if isinstance(each.dtype, pd.CategoricalDtype):
            column = replace(column.as_text(), defect=None)
        columns.append(replace(column, skip_reason=DATES) if each.dtype.kind in "Mm" else column)
    return columns


def _parse_series(name: str, series: pd.Series, missing: MissingMarkers) -> Column | ParsedColumn:
    stored_as: StoredAs = "categories" if isinstance(series.dtype, pd.CategoricalDtype) else "text"
    if series.dtype.kind == "O":
        series = series.astype(object).infer_objects()
    kind = series.dtype.kind
    holds = pd.api.types.infer_dtype(series) if kind == "O" else ""
    if kind in "iuf" or holds in ("floating", "integer", "mixed-integer-float", "decimal"):
        return Column(name, mask_missing(series.to_numpy(float, na_value=np.nan), missing))
    if kind == "c":
        return Column(name, np.zeros(len(series)), defect=(0, "complex numbers cannot be trained on"))
    if holds.startswith(("mixed", "unknown")) and (nested := series.map(pd.api.types.is_list_like)).any():
        cause = "the cell holds several values; give each a column of its own"
        return Column(name, np.zeros(len(series)), defect=(int(nested.argmax()), cause))
    cells = pa.array(series.astype("string"), pa.large_string(), from_pandas=True)
    return parse_column(name, cells, missing, stored_as)


def frame_table(frame: Any, origin: str, missing: MissingMarkers, decimal: str | None = None) -> RawTable:
    """Builds a table from the columns of a DataFrame. The index is never an input."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{origin} must be a pandas DataFrame, got {type(frame).__module__}'s; convert it")
    if frame.empty:
        raise InputError(f"{origin} is empty: its shape is {frame.shape}")
    check_values(len(frame), len(frame.columns), origin)
    named = list(frame.columns) != list(range(frame.shape[1]))
    names = column_names([str(name) if named else "" for name in frame.columns])
    columns = mixed_columns(names, (series for _, series in frame.items()), missing, decimal)
    if names[0] == "Unnamed: 0":  # what read_csv calls an index that to_csv wrote
        columns[0] = replace(columns[0], skip_reason="row labels")
    return RawTable(origin, tuple(columns), named=named)
