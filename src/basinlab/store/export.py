"""Tables as CSV or Parquet files."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from basinlab.store.disk import writing_to
from basinlab.store.outputs import write_outputs

if TYPE_CHECKING:
    from basinlab.store.results import StoredSweep

_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula; an apostrophe keeps it text."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA) else value


def _one_type(column: pd.Series) -> pd.Series:
    """Config values may be lists, or of several types, which a Parquet column cannot hold."""
    if pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer"):
        return column.map(str, na_action="ignore")
    return column


def _for_csv(column: pd.Series) -> pa.Array:
    if pd.api.types.is_numeric_dtype(column):
        return pa.array(column)
    if pd.api.types.infer_dtype(column) == "boolean":  # with gaps
        return pa.array(column, pa.bool_())
    codes, values = _one_type(column).factorize()
    return pa.array([str(_inert(value)) for value in values], pa.string()).take(
        pa.array(codes, mask=codes < 0)
    )


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Writes a table as Parquet or CSV, according to the path's suffix."""
    if path.suffix == ".parquet":
        texts = {name: column for name, column in table.items() if not pd.api.types.is_numeric_dtype(column)}
        table.assign(**{name: _one_type(column) for name, column in texts.items()}).to_parquet(
            path, index=False
        )
    else:  # Arrow writes 7 times as fast as pandas
        names = [str(_inert(name)) for name in table]
        csv.write_csv(pa.table([_for_csv(column) for _, column in table.items()], names), path)


def write_tables(
    tables: Mapping[str, pd.DataFrame], folder: Path, suffix: str, sweep: "StoredSweep | None" = None
) -> list[Path]:
    """Writes tables into an output folder, in place of those of any other sweep.

    Args:
        tables: The tables, by their file names without the suffix.
        folder: The folder, which is created if necessary.
        suffix: "csv" or "parquet".
        sweep: The sweep that the tables describe, or None if they describe no single sweep.

    Returns:
        The paths of the files.
    """
    files = {f"{name}.{suffix}": partial(write_table, table) for name, table in tables.items()}
    return write_outputs(folder, files, sweep, tables=True)


def write_table_as(table: pd.DataFrame, path: Path) -> Path:
    """Writes a table to a file that the user has named, and touches nothing else in its folder.

    Args:
        table: The table.
        path: The file, whose suffix is ".csv" or ".parquet".

    Returns:
        `path`.
    """
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_table(table, path)
    return path
