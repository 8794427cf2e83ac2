"""Builds a table from the rows of a text file or a worksheet."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from basinlab.data.description import counted
from basinlab.data.limits import check_values
from basinlab.data.reading.parsing import parse_column, read_columns
from basinlab.data.reading.preamble import FileLayout, Row, ragged_row_error
from basinlab.data.spec import DataSpec
from basinlab.data.table import Column, IntArray, RawTable, column_names
from basinlab.errors import InputError

_CHUNK = 1_000_000  # cells held as Python strings at a time: about 60 MB
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|summe|mean|average|avg)\W*", re.IGNORECASE)


class Body(NamedTuple):
    """The non-empty rows of data in a file, as text.

    Attributes:
        lines: The line number of each row.
        texts: The cells, with one array per column.
    """

    lines: IntArray
    texts: list[pa.ChunkedArray]

    @classmethod
    def of_rows(cls, rows: Iterable[Row], layout: FileLayout, origin: str) -> "Body":
        """Collects the data from rows of cells. A row that does not fit the layout raises InputError."""
        width = layout.width
        lines: list[int] = []
        pending: list[str] = []
        chunks: list[list[pa.Array]] = []

        def flush() -> None:
            check_values(len(lines), width, origin)
            flat = pa.array(pending, pa.string())
            chunks.append([flat.take(np.arange(index, len(flat), width)) for index in range(width)])
            pending.clear()

        for line, cells in rows:
            if line < layout.first_line or not ((cells and cells[0].strip()) or "".join(cells).strip()):
                continue
            if len(cells) != width:
                if len(cells) < layout.min_cells or "".join(cells[width:]).strip():
                    raise ragged_row_error(origin, line, cells, width)
                cells = (cells + [""] * width)[:width]
            lines.append(line)
            pending += cells
            if len(pending) >= _CHUNK:
                flush()
        flush()
        return cls(np.array(lines), [pa.chunked_array(parts) for parts in zip(*chunks, strict=True)])

    @classmethod
    def of_columns(cls, texts: list[pa.ChunkedArray], layout: FileLayout, origin: str) -> "Body":
        """Collects the data from columns that have an entry for every line from `layout.first_line`."""
        empty = np.arange(len(texts[0]))
        for column in texts:
            if len(empty):
                empty = empty[pc.equal(pc.utf8_trim_whitespace(column.take(empty)), "").to_numpy()]
        kept = np.delete(np.arange(len(texts[0])), empty)
        check_values(len(kept), layout.width, origin)
        return cls(layout.first_line + kept, [each.take(kept) for each in texts] if len(empty) else texts)

    def with_empty_lines(self) -> "Body":
        """Restores the empty lines, which are missing values in a file of a single column."""
        every = np.arange(self.lines[0], self.lines[-1] + 1)
        places = np.searchsorted(self.lines, every)
        return Body(every, [self.texts[0].take(pa.array(places, mask=self.lines[places] != every))])


def body_table(
    body: Body, layout: FileLayout, spec: DataSpec, origin: str, separator: str | None
) -> RawTable:
    """Parses the cells into a table of named columns. `separator` is None for a worksheet."""
    if not len(body.lines):
        raise InputError(f"{origin} has column names but no rows of data")
    lines, texts = body.with_empty_lines() if layout.width == 1 else body
    header = (layout.header or []) + [""] * layout.width
    cells = [parse_column(header[index], text, spec.missing) for index, text in enumerate(texts)]
    cells = [each for each in cells if each.name or not each.blank] or cells
    read, commas = read_columns(cells, spec.decimal, separator)
    columns = []
    for index, name in enumerate(column_names([column.name for column in read])):
        column = replace(read[index], name=name)
        columns.append(_mark_unnamed(column, index) if layout.header and not read[index].name else column)

    notes = [f"skipped {counted(layout.titles, 'line')} above the table"] if layout.titles else []
    notes += ["no header: columns are named by position"] if layout.header is None else []
    notes += ["read with decimal commas"] if commas else []
    table = RawTable(origin, tuple(columns), lines, named=layout.header is not None, notes=tuple(notes))
    _refuse_summary_row(table)
    return table


def _mark_unnamed(column: Column, index: int) -> Column:
    """Sets the skip reason of an unnamed column that holds row labels or stray remarks.

    R and pandas write their row labels in a first column with no name.
    """
    present = column.present
    if index == 0 and len(np.unique(present)) == len(column.values):
        return replace(column, skip_reason=column.skip_reason or "row labels")
    if 2 * len(present) < len(column.values):
        return replace(column, skip_reason="has no name and is mostly empty")
    return column


def _refuse_summary_row(table: RawTable) -> None:
    """Raises InputError if the last row holds totals or means, and so is not an example."""
    if len(table) < 4:
        return
    last = [column for column in table.columns if not np.isnan(column.values[-1])]
    labelled = any(column.levels and _SUMMARY.fullmatch(column.cell(-1)) for column in last)
    numbers = [(column, column.present[:-1]) for column in last if column.levels is None]
    numbers = [(c, above) for c, above in numbers if np.isfinite(above).all() and np.count_nonzero(above) > 2]
    totals = [
        c for c, above in numbers if c.values[-1] > above.max() and np.isclose(above.sum(), c.values[-1])
    ]
    means = [c for c, above in numbers if labelled and np.isclose(above.mean(), c.values[-1], rtol=0.01)]
    if means or len(totals) > (0 if labelled else 1):
        cause = "the last row sums up the rows above it, and is not an example. Remove it from the file"
        raise table.error(len(table) - 1, (totals or means)[0], cause)
