"""The one form that every file, DataFrame, array and built-in task takes before columns are chosen."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from basinlab.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

DATES = "dates or times"


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, or text as indices into `levels`. NaN is a gap in both."""

    name: str
    values: Floats
    levels: tuple[str, ...] | None = None
    aside: str | None = None  # why it is no input unless asked for, where the reader can tell
    fault: tuple[int, str] | None = None  # a row and what is wrong there; raised only if the column is used

    @classmethod
    def of_text(cls, name: str, text: Sequence[str] | NDArray[np.str_]) -> "Column":
        levels, codes = np.unique(text, return_inverse=True)
        return cls(name, codes.astype(float), tuple(levels.tolist()))

    @property
    def present(self) -> Floats:
        gaps = np.isnan(self.values)
        return self.values[~gaps] if gaps.any() else self.values

    def as_text(self) -> "Column":
        """The same column as categories. Numbers keep their order: 2 comes before 10."""
        if self.levels is not None:
            return self
        distinct = np.unique(self.present)
        codes = np.where(np.isnan(self.values), np.nan, np.searchsorted(distinct, self.values))
        levels = tuple(repr(number + 0.0).removesuffix(".0") for number in distinct.tolist())
        return replace(self, values=codes, levels=levels)

    def cell(self, row: int) -> str:
        value = self.values[row]
        return f"{value:g}" if self.levels is None else self.levels[int(value)]

    def levels_in(self, rows: Ints) -> tuple[str, ...]:
        text = self.as_text()
        assert text.levels is not None
        return tuple(text.levels[int(code)] for code in np.unique(text.values[rows]))

    def codes(self, levels: Sequence[str], rows: Ints) -> Ints:
        """Where each of these rows' text is in `levels`, or −1."""
        text = self.as_text()
        assert text.levels is not None
        position = {level: index for index, level in enumerate(levels)}
        recode = np.array([position.get(level, -1) for level in text.levels], dtype=np.int64)
        return recode[text.values[rows].astype(np.int64)]


@dataclass(frozen=True, eq=False)
class Table:
    origin: str  # what messages call it
    columns: tuple[Column, ...]
    lines: Ints | None = None  # each row's line in its file
    named: bool = True  # whether the names are the user's
    notes: tuple[str, ...] = ()  # what the reader decided
    # Where the source itself says which columns are which, and what is to be learnt:
    inputs: tuple[int, ...] | None = None
    targets: tuple[int, ...] | None = None
    task: str = "auto"
    sparse: bool = False  # whether the file leaves out its zeros, so that a column which it lacks is all 0

    def __len__(self) -> int:
        return len(self.columns[0].values)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def error(self, row: int, column: Column, cause: str) -> InputError:
        place = f"row {row}" if self.lines is None else f"line {self.lines[row]}"
        return InputError(f"{self.origin}, {place}, column {column.name!r}: {cause}")

    def find(self, key: str | int, setting: str) -> int:
        """The position of a column given by position, by its name, or by its name in another case."""
        names = self.names
        if isinstance(key, int) and -len(names) <= key < len(names):
            position = key % len(names)
            if str(key) in names and names[position] != str(key):
                raise InputError(
                    f"{setting}: {key} is both the position of column {names[position]!r} and the name of "
                    f"another. Give a name, in quotes if it is a number"
                )
            return position
        if str(key) in names:
            return names.index(str(key))
        wanted = folded(str(key))  # a header's opening "# " is taken for the mark of a comment
        alike = [index for index, name in enumerate(names) if wanted in (folded(name), f"# {folded(name)}")]
        if len(alike) == 1:
            return alike[0]
        raise InputError(
            f"{setting}: {self.origin} has no column {key!r}. Its columns, also known by positions 0 to "
            f"{len(names) - 1}, are {listing(names, 30)}"
        )

    def checked(self, index: int, as_categories: bool = False) -> Column:
        """A column that is about to be used. Categories may well look like broken numbers."""
        column = self.columns[index]
        if as_categories and column.levels is not None:
            return column
        if column.fault is not None:
            raise self.error(column.fault[0], column, column.fault[1])
        infinite = np.isinf(column.values)
        if infinite.any():
            cause = "the number is infinite. Correct it, or list it in data.missing"
            raise self.error(int(infinite.argmax()), column, cause)
        return column


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def column_names(header: Sequence[str]) -> list[str]:
    """A distinct name for every column: blank and repeated ones are told apart by position."""
    names = [
        " ".join(unicodedata.normalize("NFC", name).split()) or f"column{i}" for i, name in enumerate(header)
    ]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}_{index}" for index, name in enumerate(names)]


def listing(items: Sequence[str], most: int) -> str:
    """Items on one line, however many they are and whatever characters they hold."""
    shown = [item if item.isprintable() else repr(item) for item in items[:most]]
    return ", ".join(shown) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def override(key: str, names: Sequence[str]) -> str:
    """The override that sets `data.key` to these columns, quoted so that it can be pasted into a shell."""
    plain = re.compile(r"(?!(?i:true|false|null|inf|nan)$)[A-Za-z_][\w.-]*", re.ASCII).fullmatch
    listed = ",".join(name if plain(name) else '"{}"'.format(name.replace('"', '\\"')) for name in names)
    return shlex.quote(f"data.{key}={listed}" if len(names) == 1 else f"data.{key}=[{listed}]")


def is_whole(values: Floats) -> bool:
    """The first few settle it for most columns."""
    return all((np.isfinite(part) & (part == np.round(part))).all() for part in (values[:16], values))
