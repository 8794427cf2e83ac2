"""From columns of text to numbers, categories and gaps."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from basinlab.data.reading.gaps import Missing, markers, own_markers, without_marked
from basinlab.data.table import DATES, Column, Floats, Ints

# A source with types has nulls of its own, so "NA" is a value in its text (but still a gap among numbers
# that are stored as text) and in its categories. The cells of a text file or a sheet have no types.
StoredAs = Literal["cells", "text", "categories"]

_SPACERS = " '’\u00a0\u202f"  # between thousands, under either decimal mark


def _number(mark: str, thousands: str) -> str:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACERS}][0-9]{{3}})+)"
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
_WITH_UNIT = r"[-+−(]?[$€£¥₹<>~]? ?[-+−]?[0-9.,]*[0-9]\)?[ \x{a0}]?(?:[%$€£¥₹]|[\pL°/²³]+)?"


@dataclass(frozen=True, eq=False)
class PlainNumbers:
    """A column of numbers that leave no doubt, as most do. Arrow alone reads them, six times as fast."""

    name: str
    values: Floats
    decimals: set[str]
    blank = False

    @classmethod
    def of(cls, name: str, cells: pa.Array, missing: Missing) -> "PlainNumbers | None":
        """None unless the first cells show one decimal mark, or no cell has any."""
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
        if (np.isnan(values) != gap).any():  # Arrow takes "nan" in any case
            return None
        return cls(name, without_marked(values, missing), decimals)

    def column(self, decimal: str | None, point_is_safe: bool) -> Column:
        return Column(self.name, self.values)


@dataclass(frozen=True, eq=False)
class TextColumn:
    """Any column, as its distinct texts, so that each is examined once."""

    name: str
    texts: pa.Array
    codes: Ints  # each row's position in `texts`
    gap: np.ndarray  # for each text: whether it marks a gap among numbers
    fits: dict[str, np.ndarray]  # and whether it is a number, under each decimal mark
    missing: Missing
    text_gaps: frozenset[str]  # what marks a gap if the column turns out to be text

    @classmethod
    def of(cls, name: str, cells: pa.Array, missing: Missing, stored_as: StoredAs) -> "TextColumn":
        coded = cells.dictionary_encode()
        text_gaps = markers(missing, among_numbers=False) if stored_as == "cells" else own_markers(missing)
        gap = _among(coded.dictionary, markers(missing, among_numbers=True))
        fits = {decimal: matches(coded.dictionary, pattern) & ~gap for decimal, pattern in _NUMBER.items()}
        if stored_as == "categories" or (stored_as == "text" and gap.all()):
            gap = _among(coded.dictionary, text_gaps)
        return cls(name, coded.dictionary, coded.indices.to_numpy(), gap, fits, missing, text_gaps)

    @property
    def blank(self) -> bool:
        return self.texts[:2].to_pylist() == [""]

    @property
    def decimals(self) -> set[str]:
        """The decimal marks under which the whole column is numbers."""
        return {decimal for decimal, fits in self.fits.items() if (fits | self.gap).all()}

    def column(self, decimal: str | None, point_is_safe: bool) -> Column:
        """`decimal` settles 1,234 and 1.234. Without it, only 1.234 is read, and only if `point_is_safe`."""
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
            self._fault(
                marked,
                "may have a decimal mark or a thousands separator. Say which mark is the decimal one with "
                "data.decimal=point or data.decimal=comma",
            )
        )

    def _numbers(self, decimal: str) -> Column:
        mark, thousands = _MARKS[decimal]
        texts = pc.if_else(pa.array(self.gap), "nan", self.texts)
        texts = pc.replace_substring_regex(texts, f"[{thousands}{_SPACERS}]", "")
        texts = pc.replace_substring(pc.replace_substring(texts, mark, "."), "−", "-")
        numbers = without_marked(texts.cast(pa.float64()).to_numpy(), self.missing)
        return Column(self.name, numbers[self.codes])

    def _text(self, fault: tuple[int, str] | None = None) -> Column:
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
            aside=DATES if dates else self._codes_among_numbers(),
            fault=fault or (None if dates else self._broken_numbers()),
        )

    def _codes_among_numbers(self) -> str | None:
        """Why the column is an identifier, if it mixes codes such as K-51991 with ones such as 51971."""
        texts, rows = self.texts.filter(~self.gap), int((~self.gap)[self.codes].sum())
        digits, codes = int(matches(texts, "[0-9]+").sum()), int(matches(texts, _CODE).sum())
        # One or two such cells are more likely slips of the hand in a column of measurements.
        mixed = digits > 0 and codes >= max(3, len(texts) / 20) and digits + codes >= 0.9 * len(texts)
        if mixed and 2 * len(texts) > rows:
            return f"an identifier: {len(texts):,} different codes in {rows:,} rows"
        return None

    def _broken_numbers(self) -> tuple[int, str] | None:
        """The fault in a column that seems meant as numbers, and so must not pass for categories."""
        number = self.fits["point"] | self.fits["comma"]
        word = ~number & ~self.gap
        if not word.any():
            usual = max(self.fits.values(), key=lambda fits: fits[self.codes].sum())
            return self._fault(number & ~usual, "has another decimal mark than the rest of the column")
        if number.sum() > word.sum() or number[self.codes].sum() >= word[self.codes].sum():
            return self._fault(
                word,
                "is not a number, as the rest of the column is. Correct it; or list it in data.missing if it "
                "marks a gap; or list the column in data.categorical or data.drop",
            )
        words = self.texts.filter(word)
        if len(words) > 2 and matches(words, _WITH_UNIT).all():
            units = pc.unique(pc.replace_substring_regex(words, r"[-+−()0-9., \x{a0}]", ""))
            if len(units) == 1:
                return self._fault(
                    word,
                    "is a number with a unit or a sign attached. Save plain numbers, or list the column "
                    "in data.categorical or data.drop",
                )
        return None

    def _fault(self, texts: np.ndarray, cause: str) -> tuple[int, str]:
        row = int(texts[self.codes].argmax())
        return row, f"{self.texts[int(self.codes[row])].as_py()[:60]!r} {cause}"


Examined = PlainNumbers | TextColumn


def examined(
    name: str, cells: pa.Array | pa.ChunkedArray, missing: Missing, stored_as: StoredAs = "cells"
) -> Examined:
    trimmed = pc.utf8_trim_whitespace(cells).fill_null("")
    trimmed = trimmed.combine_chunks() if isinstance(trimmed, pa.ChunkedArray) else trimmed
    plain = None if stored_as == "categories" else PlainNumbers.of(name, trimmed, missing)
    return plain or TextColumn.of(name, trimmed, missing, stored_as)


def read_columns(
    columns: Sequence[Examined], decimal: str | None = None, separator: str | None = None
) -> tuple[list[Column], bool]:
    """The columns of one table, and whether it has decimal commas.

    A column that reads under one decimal mark only settles it for those, such as 1,234, that read under both.
    """
    shown = {mark for cells in columns if len(cells.decimals) == 1 for mark in cells.decimals}
    if separator is None:
        shown.discard("point")  # stored numbers come with points, whatever their author types
    if decimal is None and len(shown) == 1:
        (decimal,) = shown
    point_is_safe = decimal is None and not shown and separator != ";"
    return [cells.column(decimal, point_is_safe) for cells in columns], "comma" in {decimal, *shown}


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


@cache
def _value_set(choices: frozenset[str], kind: pa.DataType) -> pc.SetLookupOptions:
    return pc.SetLookupOptions(pa.array(choices, kind))


def _among(texts: pa.Array, choices: frozenset[str]) -> np.ndarray:
    return pc.is_in(texts, options=_value_set(choices, texts.type)).to_numpy(zero_copy_only=False)
