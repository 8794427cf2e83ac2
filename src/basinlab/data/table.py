"""The raw table that every file, DataFrame, array and built-in task becomes before columns are selected."""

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

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]

DATES = "dates or times"


@dataclass(frozen=True, eq=False)
class Column:
    """A numeric or categorical column. A missing value, which messages call a gap, is NaN in both.

    Attributes:
        name: The name of the column.
        values: The numbers or, for a categorical column, indices into `levels`. The inputs of a pair of
            arrays are views that keep their type, such as uint8.
        levels: The distinct texts of a categorical column, or None for a numeric one.
        skip_reason: Why the column is not an input unless the user asks for it, if the reader can tell.
        defect: A row and what is wrong with it. This raises an error only if the column is used.
    """

    name: str
    values: FloatArray
    levels: tuple[str, ...] | None = None
    skip_reason: str | None = None
    defect: tuple[int, str] | None = None

    @classmethod
    def of_text(cls, name: str, text: Sequence[str] | NDArray[np.str_]) -> "Column":
        """Builds a categorical column from one text per row."""
        levels, codes = np.unique(text, return_inverse=True)
        return cls(name, codes.astype(float), tuple(levels.tolist()))

    @property
    def present(self) -> FloatArray:
        """The values that are not missing."""
        gaps = np.isnan(self.values)
        return self.values[~gaps] if gaps.any() else self.values

    def as_text(self) -> "Column":
        """Returns the column as categories. Numbers keep their numeric order, so 2 comes before 10."""
        if self.levels is not None:
            return self
        distinct = np.unique(self.present)
        codes = np.where(np.isnan(self.values), np.nan, np.searchsorted(distinct, self.values))
        levels = tuple(repr(number + 0.0).removesuffix(".0") for number in distinct.tolist())
        return replace(self, values=codes, levels=levels)

    def cell(self, row: int) -> str:
        """Returns the value in one row as text, for messages."""
        value = self.values[row]
        return f"{value:g}" if self.levels is None else self.levels[int(value)]

    def levels_in(self, rows: IntArray) -> tuple[str, ...]:
        """Returns the categories that occur in these rows."""
        text = self.as_text()
        assert text.levels is not None
        return tuple(text.levels[int(code)] for code in np.unique(text.values[rows]))

    def codes(self, levels: Sequence[str], rows: IntArray) -> IntArray:
        """Returns the index in `levels` of each of these rows' values, or −1 if it is not there."""
        text = self.as_text()
        assert text.levels is not None
        position = {level: index for index, level in enumerate(levels)}
        recode = np.array([position.get(level, -1) for level in text.levels], dtype=np.int64)
        return recode[text.values[rows].astype(np.int64)]


@dataclass(frozen=True, eq=False)
class RawTable:
    """Columns as they were read, with what their source says about them.

    Attributes:
        origin: The name of the source in messages, such as the path of a file.
        columns: The columns, all of the same length.
        lines: Each row's line number, if the source is a text file or a worksheet.
        named: Whether the column names come from the user, instead of being generated.
        notes: The decisions that the reader made, for the data report.
        inputs: The positions of the input columns, if the source declares them.
        targets: The positions of the target columns, if the source declares them.
        task: "classification" or "regression" if the source declares it, and otherwise "auto".
        sparse: Whether the file omits zeros, so that a column that it lacks is all zero.
        shape: The shape of one example's inputs, if the source holds them as a signal or an image.
        named_inputs: Whether the inputs of a pair (inputs, targets) have the user's names.
    """

    origin: str
    columns: tuple[Column, ...]
    lines: IntArray | None = None
    named: bool = True
    notes: tuple[str, ...] = ()
    inputs: tuple[int, ...] | None = None
    targets: tuple[int, ...] | None = None
    task: str = "auto"
    sparse: bool = False
    shape: tuple[int, ...] | None = None
    named_inputs: bool = False

    def __len__(self) -> int:
        return len(self.columns[0].values)

    @cached_property
    def names(self) -> list[str]:
        """The names of the columns."""
        return [column.name for column in self.columns]

    def error(self, row: int, column: Column, cause: str) -> InputError:
        """Returns an InputError that names the source, line and column of a bad value, and the `cause`."""
        place = f"row {row}" if self.lines is None else f"line {self.lines[row]}"
        return InputError(f"{self.origin}, {place}, column {column.name!r}: {cause}")

    def find(self, key: str | int, setting: str) -> int:
        """Returns the position of a column.

        Args:
            key: The column's position or name. If no name matches exactly, case and spacing are ignored.
            setting: The config key that asked for the column, for error messages.
        """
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
        # The reader strips a leading "# " from a header, because it is a comment mark.
        wanted = normalized_name(str(key))
        alike = [
            index
            for index, name in enumerate(names)
            if wanted in (normalized_name(name), f"# {normalized_name(name)}")
        ]
        if len(alike) == 1:
            return alike[0]
        raise InputError(
            f"{setting}: {self.origin} has no column {key!r}. Its columns, also known by positions 0 to "
            f"{len(names) - 1}, are {listing(names, 30)}"
        )

    def checked(self, index: int, as_categories: bool = False) -> Column:
        """Returns a column for use, or raises InputError if it has a defect or an infinite value.

        With `as_categories`, a text column is accepted as it is, because categories can look like damaged
        numbers.
        """
        column = self.columns[index]
        if as_categories and column.levels is not None:
            return column
        if column.defect is not None:
            raise self.error(column.defect[0], column, column.defect[1])
        infinite = np.isinf(column.values)
        if infinite.any():
            cause = "the number is infinite. Correct it, or list it in data.missing"
            raise self.error(int(infinite.argmax()), column, cause)
        return column


def normalized_name(name: str) -> str:
    """Normalizes the case, spacing and Unicode form of a name, for comparing it with others."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def column_names(header: Sequence[str]) -> list[str]:
    """Returns a distinct name for each column. Blank and repeated names get their position added."""
    names = [
        " ".join(unicodedata.normalize("NFC", name).split()) or f"column{i}" for i, name in enumerate(header)
    ]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}_{index}" for index, name in enumerate(names)]


def listing(items: Sequence[str], most: int) -> str:
    """Joins the first `most` items into one printable line, and says how many more there are."""
    shown = [item if item.isprintable() else repr(item) for item in items[:most]]
    return ", ".join(shown) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def columns_override(key: str, names: Sequence[str]) -> str:
    """Returns the override that sets `data.<key>` to these columns, quoted for pasting into a shell."""
    plain = re.compile(r"(?!(?i:true|false|null|inf|nan)$)[A-Za-z_][\w.-]*", re.ASCII).fullmatch
    listed = ",".join(name if plain(name) else '"{}"'.format(name.replace('"', '\\"')) for name in names)
    return shlex.quote(f"data.{key}={listed}" if len(names) == 1 else f"data.{key}=[{listed}]")


def all_integers(values: FloatArray) -> bool:
    """Returns whether all values are integers. Checking a few first rejects most columns quickly."""
    return all((np.isfinite(part) & (part == np.round(part))).all() for part in (values[:16], values))
