"""Tables from pandas DataFrames."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from basinlab.data.cells import Cells
from basinlab.data.gaps import Missing, without_marked
from basinlab.data.limits import check_values
from basinlab.data.table import DATES, Column, Table, column_names
from basinlab.errors import InputError


def series_column(name: str, values: Any, missing: Missing) -> Column:
    """Text goes the way of a file's cells, so that a DataFrame gives what its CSV would."""
    series = pd.Series(values)
    kind = series.dtype.kind
    if kind == "c":
        return Column(name, np.zeros(len(series)), fault=(0, "complex numbers cannot be trained on"))
    if isinstance(series.dtype, pd.CategoricalDtype):
        return replace(series_column(name, series.astype(object), missing).as_text(), fault=None)
    if kind in "iuf":
        return Column(name, without_marked(series.to_numpy(float, na_value=np.nan), missing))
    if kind == "O" and pd.api.types.infer_dtype(series) in ("mixed", "unknown-array"):
        nested = series.map(pd.api.types.is_list_like).to_numpy(bool)
        if nested.any():
            cause = "the cell holds several values; give each a column of its own"
            return Column(name, np.zeros(len(series)), fault=(int(nested.argmax()), cause))
    cells = pa.array(series.astype("string"), pa.large_string(), from_pandas=True)
    column = Cells.of(name, cells, missing).column(None, point_is_safe=True)
    return replace(column, aside=DATES) if kind in "Mm" else column


def frame_table(frame: Any, origin: str, missing: Missing) -> Table:
    """The columns of a DataFrame. Its index is never an input."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{origin} must be a pandas DataFrame, got {type(frame).__module__}'s; convert it")
    if frame.empty:
        raise InputError(f"{origin} is empty: its shape is {frame.shape}")
    check_values(len(frame), len(frame.columns), origin, "keep fewer rows or columns")
    named = list(frame.columns) != list(range(frame.shape[1]))
    names = column_names([str(name) if named else "" for name in frame.columns])
    columns = [series_column(name, frame.iloc[:, index], missing) for index, name in enumerate(names)]
    if names[0] == "Unnamed: 0":  # what read_csv calls an index that to_csv wrote
        columns[0] = replace(columns[0], aside="row labels")
    return Table(origin, tuple(columns), named=named)
