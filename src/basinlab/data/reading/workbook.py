"""Reads a worksheet of an .xlsx workbook as rows of cells."""

import io
import warnings
from collections.abc import Iterator
from typing import Any

import openpyxl

from basinlab.data.limits import check_values
from basinlab.data.reading.parsing import is_number
from basinlab.data.reading.preamble import Row, first_rows
from basinlab.data.spec import DataSpec
from basinlab.data.table import listing
from basinlab.errors import InputError


class Worksheet:
    """The worksheet that `data.sheet` names, or else the only one that holds data.

    A formula is read as the value that was saved with it.

    Args:
        raw: The contents of the .xlsx file.
        spec: The `data` settings.
        origin: The name of the file in messages.
    """

    def __init__(self, raw: bytes, spec: DataSpec, origin: str) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions that it drops
            sheets = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # some programs save a wrong size, which would cut the table short
            self._sheet = _choose_sheet(sheets, spec.sheet, origin)
            self._rows = [row for row in _rows(self._sheet) if row[0] > (spec.skip or 0)]
        self.title: str = self._sheet.title
        self._width = max((len(cells) for _, cells in self._rows), default=0)
        check_values(len(self._rows), self._width, origin, "clear the cells outside the table")

    def rows(self) -> Iterator[Row]:
        """Yields each row's number and cells, padded to a common width."""
        return ((line, cells + [""] * (self._width - len(cells))) for line, cells in self._rows)

    def marked_as_text(self, line: int) -> bool:
        """Returns whether this row's numbers, unlike the next rows', are all bold or text."""
        last = min(line + 19, self._rows[-1][0])
        rows = self._sheet.iter_rows(min_row=line, max_row=last)
        first, *below = ([cell for cell in row if is_number(_text(cell.value))] for row in rows)
        marked = [all(c.data_type == "s" or c.font.b for c in row) for row in (first, *below) if row]
        return bool(first) and len(marked) > 1 and marked[0] and not any(marked[1:])


def _rows(sheet: Any) -> Iterator[Row]:
    for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells = [_text(value) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line, cells


def _text(value: Any) -> str:
    text = "" if value is None else str(value).strip()
    # A fourth decimal keeps the stored number 1.234 from being read as 1234 with a thousands separator.
    return f"{text}0" if isinstance(value, float) and text[-4:-3] == "." else text


def _has_numbers(sheet: Any) -> bool:
    return sum(any(map(is_number, cells)) for _, cells in first_rows(_rows(sheet))) > 1


def _choose_sheet(sheets: list[Any], key: str | int | None, origin: str) -> Any:
    if key is None:
        filled = [sheet for sheet in sheets if any(_rows(sheet))]
        filled = [sheet for sheet in filled if _has_numbers(sheet)] or filled
        if len(filled) > 1:
            titles = listing([sheet.title for sheet in filled], 12)
            raise InputError(f"{origin} has data on several sheets; set data.sheet to one of {titles}")
        return (filled or sheets)[0]
    for sheet in sheets:
        if sheet.title.casefold() == str(key).casefold():
            return sheet
    if isinstance(key, int) and 0 <= key < len(sheets):
        return sheets[key]
    raise InputError(
        f"data.sheet: {origin} has no sheet {key!r}, only {listing([s.title for s in sheets], 12)}"
    )
