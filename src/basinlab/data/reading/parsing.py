"""Parses columns of text into numbers, categories and missing values."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from basinlab.data.reading.gaps import MissingMarkers, explicit_markers, markers, mask_missing
from basinlab.data.table import DATES, Column, FloatArray, IntArray

# How the source stored a column. The "cells" of a text file or a worksheet have no types. A typed source has
# its own null values, so "NA" is an ordinary value in its "text" and "categories" columns. It still marks a
# missing value among numbers that are stored as text.
StoredAs = Literal["cells", "text", "categories"]

_THOUSANDS_SPACES = " '’\u00a0\u202f"  # these separate thousands under either decimal mark


def _number(mark: str, thousands: str) -> str:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{_THOUSANDS_SPACES}][0-9]{{3}})+)"
    fraction = "[.][0-9]*" if mark == "." else ",[0-9]+"
    return f"[-+−]?(?:(?:{whole}(?:{fraction})?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"


_MARKS = {"point": (".", ","), "comma": (",", ".")}  # the decimal mark, and the one between thousands
_NUMBER = {decimal: _number(*marks) for decimal, marks in _MARKS.items()}
_FITS = {decimal: re.compile(pattern).fullmatch for decimal, pattern in _NUMBER.items()}
is_number = re.compile("|".join(_NUMBER.values())).fullmatch

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = "(?i:{})".format(
    "|".join(
        [
            r"[12]\d{3}[-/]\d\d?",  # 2024-01
            r"\d\d?/[12]\d{3}",  # 01/2024
            r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})(?:[T ,].*)?",  # 31.1.24 12:00
            rf"(?:[a-z]+,? )?(?:\d\d?[-. ]*)?{_MONTH}[-., ]*\d.*",  # Wed, 31 Jan 2024
            r"[12]\d{3}[- ]?[QWM]\d\d?",  # 2024Q1
            r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?",  # 12:00
        ]
    )
)
_CODE = r"[A-Z][A-Za-z0-9./ _#-]*[0-9][A-Z]*|[a-z]+[-_]?[0-9]+"
_WITH_UNIT = r"[-+−(]?[$€£¥₹<>~]? ?[-+−]?[0-9.,]*[0-9][-−)]?[ \x{a0}]?(?:[%$€£¥₹]|[\pL°/²³]+)?"


@dataclass(frozen=True, eq=False)
class PlainNumbers:
    """A column of unambiguous numbers, as most columns are.

    Arrow parses these directly, which is six times as fast as going through `TextColumn`.

    Attributes:
        name: The name of the column.
        values: The numbers, with NaN for missing values.
        decimals: The decimal marks, of "point" and "comma", under which the cells are valid numbers.
    """

    name: str
    values: FloatArray
    decimals: set[str]
    blank = False

    @classmethod
    def of(cls, name: str, cells: pa.Array, missing: MissingMarkers) -> "PlainNumbers | None":
        """Parses the cells, or returns None if they need the full analysis of `TextColumn`.

        They qualify if they are all numbers, and either the first cells show which decimal mark is used or no
        cell has one.
        """
        gaps = markers(missing, among_numbers=True)
        first = [cell for cell in cells[:32].to_pylist() if cell not in gaps]
        decimals = {decimal for decimal, fits in _FITS.items() if all(map(fits, first))}
        if not first or not decimals:
            return None
        gap = _among(cells, gaps)
        cells = pc.if_else(pa.array(gap), None, cells) if gap.any() else cells
        if decimals == {"comma"}:
            if pc.any(pc.match_substring_regex(cells, r"\.|,(\D|$)")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", ".")
        elif len(decimals) == 2 and pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        try:
            values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None
        if (np.isnan(values) != gap).any():  # Arrow accepts "nan" in upper or lower case
            return None
        return cls(name, mask_missing(values, missing), decimals)

    def column(self, decimal: str | None, point_is_safe: bool) -> Column:
        """Returns the column. The arguments matter only to `TextColumn.column`."""
        return Column(self.name, self.values)


@dataclass(frozen=True, eq=False)
class TextColumn:
    """A column of any kind, stored as its distinct texts so that each is examined only once.

    Attributes:
        name: The name of the column.
        texts: The distinct texts.
        codes: Each row's index into `texts`.
        gap: Whether each text marks a missing value in a numeric column.
        fits: For each decimal mark, whether each text is a number under that mark.
        missing: The value of `data.missing`.
        text_gaps: The texts that mark a missing value if the column turns out to be categorical.
    """

    name: str
    texts: pa.Array
    codes: IntArray
    gap: np.ndarray
    fits: dict[str, np.ndarray]
    missing: MissingMarkers
    text_gaps: frozenset[str]

    @classmethod
    def of(cls, name: str, cells: pa.Array, missing: MissingMarkers, stored_as: StoredAs) -> "TextColumn":
        """Finds the distinct texts among the cells, and classifies each of them."""
        coded = cells.dictionary_encode()
        text_gaps = (
            markers(missing, among_numbers=False) if stored_as == "cells" else explicit_markers(missing)
        )
        gap = _among(coded.dictionary, markers(missing, among_numbers=True))
        fits = {decimal: matches(coded.dictionary, pattern) & ~gap for decimal, pattern in _NUMBER.items()}
        if stored_as == "categories" or (stored_as == "text" and gap.all()):
            gap = _among(coded.dictionary, text_gaps)
        return cls(name, coded.dictionary, coded.indices.to_numpy(), gap, fits, missing, text_gaps)

    @property
    def blank(self) -> bool:
        """Whether every cell is empty."""
        return self.texts[:2].to_pylist() == [""]

    @property
    def decimals(self) -> set[str]:
        """The decimal marks under which the whole column is numeric."""
        return {decimal for decimal, fits in self.fits.items() if (fits | self.gap).all()}

    def column(self, decimal: str | None, point_is_safe: bool) -> Column:
        """Returns the column as numbers if it can be read as numbers, and otherwise as categories.

        Args:
            decimal: The decimal mark to use for ambiguous numbers such as 1,234 and 1.234, if it is known.
            point_is_safe: Whether 1.234 can be read with a decimal point although the mark is not known. A
                column with any other ambiguous number gets a defect.
        """
        if not self.decimals:
            return self._text()
        if len(self.decimals) == 1:
            return self._numbers(*self.decimals)
        commas = matches(self.texts, ".*,.*") & ~self.gap
        if point_is_safe and not commas.any():
            return self._numbers("point")
        marked = matches(self.texts, ".*[.,].*") & ~self.gap
        if decimal or not marked.any():
            return self._numbers(decimal or "point")
        return self._text(
            self._defect(
                marked,
                "may have a decimal mark or a thousands separator. Say which mark is the decimal one with "
                "data.decimal=point or data.decimal=comma",
            )
        )

    def _numbers(self, decimal: str) -> Column:
        mark, thousands = _MARKS[decimal]
        texts = pc.if_else(pa.array(self.gap), "nan", self.texts)
        texts = pc.replace_substring_regex(texts, f"[{thousands}{_THOUSANDS_SPACES}]", "")
        texts = pc.replace_substring(pc.replace_substring(texts, mark, "."), "−", "-")
        numbers = mask_missing(texts.cast(pa.float64()).to_numpy(), self.missing)
        return Column(self.name, numbers[self.codes])

    def _text(self, defect: tuple[int, str] | None = None) -> Column:
        kept = ~_among(self.texts, self.text_gaps)
        # An accent can be stored with its letter or after it; both are the same label.
        texts = [unicodedata.normalize("NFC", text) for text in self.texts.filter(kept).to_pylist()]
        rank = {level: index for index, level in enumerate(sorted(set(texts)))}
        ranks = np.full(len(kept), np.nan)
        ranks[kept] = [rank[text] for text in texts]
        dates = matches(self.texts, _DATE)[kept].mean() > 0.5
        return Column(
            self.name,
            ranks[self.codes],
            tuple(rank),
            skip_reason=DATES if dates else self._codes_among_numbers(),
            defect=defect or (None if dates else self._broken_numbers()),
        )

    def _codes_among_numbers(self) -> str | None:
        """Returns a reason to skip the column if it mixes codes like K-51991 and 51971."""
        texts, rows = self.texts.filter(~self.gap), int((~self.gap)[self.codes].sum())
        digits, codes = int(matches(texts, "[0-9]+").sum()), int(matches(texts, _CODE).sum())
        # One or two such cells are more likely typos in a column of measurements.
        mixed = digits > 0 and codes >= max(3, len(texts) / 20) and digits + codes >= 0.9 * len(texts)
        if mixed and 2 * len(texts) > rows:
            return f"an identifier: {len(texts):,} different codes in {rows:,} rows"
        return None

    def _broken_numbers(self) -> tuple[int, str] | None:
        """Returns the defect of a column that seems to be meant as numbers.

        Such a column must not be accepted as categories.
        """
        number = self.fits["point"] | self.fits["comma"]
        word = ~number & ~self.gap
        if not word.any():
            usual = max(self.fits.values(), key=lambda fits: fits[self.codes].sum())
            return self._defect(number & ~usual, "has another decimal mark than the rest of the column")
        if number.sum() > word.sum() or number[self.codes].sum() >= word[self.codes].sum():
            return self._defect(
                word,
                "is not a number, as the rest of the column is. Correct it; or list it in data.missing if it "
                "marks a gap; or list the column in data.categorical or data.drop",
            )
        words = self.texts.filter(word)
        if len(words) > 2 and matches(words, _WITH_UNIT).all():
            units = pc.unique(pc.replace_substring_regex(words, r"[-+−()0-9., \x{a0}]", ""))
            if len(units) == 1:
                return self._defect(
                    word,
                    "is a number with a unit or a sign attached. Save plain numbers, or list the column "
                    "in data.categorical or data.drop",
                )
        return None

    def _defect(self, texts: np.ndarray, cause: str) -> tuple[int, str]:
        """Returns the first row that holds one of the marked `texts`, and a message about it."""
        row = int(texts[self.codes].argmax())
        return row, f"{self.texts[int(self.codes[row])].as_py()[:60]!r} {cause}"


ParsedColumn = PlainNumbers | TextColumn


def parse_column(
    name: str, cells: pa.Array | pa.ChunkedArray, missing: MissingMarkers, stored_as: StoredAs = "cells"
) -> ParsedColumn:
    """Trims and parses one column's cells. `read_columns` then settles the decimal mark."""
    trimmed = pc.utf8_trim_whitespace(cells).fill_null("")
    trimmed = trimmed.combine_chunks() if isinstance(trimmed, pa.ChunkedArray) else trimmed
    plain = None if stored_as == "categories" else PlainNumbers.of(name, trimmed, missing)
    return plain or TextColumn.of(name, trimmed, missing, stored_as)


def read_columns(
    columns: Sequence[ParsedColumn], decimal: str | None = None, separator: str | None = None
) -> tuple[list[Column], bool]:
    """Finishes parsing the columns of one table, with a common decimal mark.

    A column that is numeric under only one mark decides the mark for ambiguous numbers, such as 1,234, in the
    other columns.

    Args:
        columns: The results of `parse_column`.
        decimal: The value of `data.decimal`.
        separator: The file's separator, or None if the source is not a text file.

    Returns:
        The columns, and whether the table has decimal commas.
    """
    unambiguous_marks = {mark for cells in columns if len(cells.decimals) == 1 for mark in cells.decimals}
    if separator is None:
        unambiguous_marks.discard("point")  # typed numbers have points in every locale
    if decimal is None and len(unambiguous_marks) == 1:
        (decimal,) = unambiguous_marks
    point_is_safe = decimal is None and not unambiguous_marks and separator != ";"
    has_commas = decimal == "comma" or "comma" in unambiguous_marks
    return [cells.column(decimal, point_is_safe) for cells in columns], has_commas


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Marks the texts that match the whole regular expression `pattern`."""
    return pc.match_substring_regex(texts, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


@cache
def _value_set(choices: frozenset[str], kind: pa.DataType) -> pc.SetLookupOptions:
    return pc.SetLookupOptions(pa.array(choices, kind))


def _among(texts: pa.Array, choices: frozenset[str]) -> np.ndarray:
    return pc.is_in(texts, options=_value_set(choices, texts.type)).to_numpy(zero_copy_only=False)
