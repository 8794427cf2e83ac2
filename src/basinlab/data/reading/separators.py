"""Detects the separator of a text file, and tells decimal commas from commas between columns."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from basinlab.data.reading.delimited import COLUMNS, NONE, SPACES, TextFile
from basinlab.data.reading.parsing import is_number
from basinlab.data.reading.preamble import first_rows
from basinlab.data.spec import DataSpec
from basinlab.errors import InputError

_SEPARATORS = ("\t", ";", "|", ",", SPACES, COLUMNS)  # the first wins a tie: 1;2,5 has a decimal comma
_PAIR = re.compile(r"([-+]?[0-9]+),([0-9]+)")


@dataclass(frozen=True)
class _Trial:
    """The result of splitting the first rows at one separator. Only the most common width is kept."""

    rows: list[list[str]]

    @classmethod
    def of(cls, text: TextFile, separator: str) -> "_Trial":
        rows = []
        with suppress(InputError):  # under a wrong separator, a line can be one overlong cell
            for _, cells in first_rows(text.rows(separator, strict=False)):
                if len(cells) > 1 or separator == NONE:
                    rows.append([cell.strip() for cell in cells])
        widths = Counter(map(len, rows)).most_common(1)
        return cls([cells for cells in rows if len(cells) == widths[0][0]])

    @cached_property
    def numbers(self) -> int:
        return sum(bool(is_number(cell)) for cells in self.rows for cell in cells)

    def mostly(self, test: Callable[[str], object]) -> bool:
        """Returns whether most rows have a cell that passes the test."""
        return 2 * sum(any(map(test, cells)) for cells in self.rows) > len(self.rows)


def _several_numbers(cell: str) -> bool:
    return " " in cell and all(map(is_number, cell.split()[:2]))


def _unsplit(cell: str) -> bool:
    return bool(re.search("[,;|]", cell)) and not is_number(cell)


def find_separator(text: TextFile, spec: DataSpec) -> str:
    """Returns the separator that splits the file's first rows into the most numbers.

    The result can be one of the special separators SPACES, COLUMNS and NONE.

    Raises:
        InputError: A comma could be a decimal mark or a separator, and `data.decimal` does not say which.
    """
    trials = {separator: _Trial.of(text, separator) for separator in _SEPARATORS}
    scores = {separator: (trial.numbers, len(trial.rows)) for separator, trial in _candidates(trials).items()}
    best, single = max(scores, key=scores.__getitem__, default=NONE), _Trial.of(text, NONE)
    if best == NONE or single.numbers > scores[best][0]:
        return NONE
    if best != ",":
        return best
    lines = [cells[0] for cells in single.rows]
    # A comma with a blank after it, where the rows have none, is the punctuation of a title or a name.
    rows = min(len(trials[","].rows), sum(bool(re.search(r",\S", line)) for line in lines))
    if SPACES in scores and scores[SPACES][1] >= rows and trials[SPACES].mostly(_has_decimal_comma):
        return SPACES if _commas_are_decimal(text, lines, spec) else ","  # as in "Group 1,5"
    if single.numbers >= rows > 0 and (spec.decimal or not _are_pairs(lines)):
        return NONE if _commas_are_decimal(text, lines, spec) else ","  # as in "4,1"
    return ","


def _candidates(trials: dict[str, _Trial]) -> dict[str, _Trial]:
    """Drops the separators that split too few rows, or that occur inside the cells of another."""

    def divides(separator: str, rows: int) -> bool:
        trial = trials[separator]
        joined = trial.mostly(lambda cell: _several_numbers(cell) and not is_number(cell))
        return len(trial.rows) >= rows and not joined

    # Blanks also occur inside cells ("Group 1"), so any other separator that works is preferred.
    rejected = {
        s for s in (SPACES, COLUMNS) if divides("\t", len(trials[s].rows)) or trials[s].mostly(_unsplit)
    }
    if COLUMNS not in rejected and divides(COLUMNS, len(trials[SPACES].rows) + 1):
        rejected.add(SPACES)
    if not rejected >= {SPACES, COLUMNS} and trials[","].mostly(_several_numbers):
        rejected.add(",")  # as in "1,5 2,5"
    most = max(len(trial.rows) for trial in trials.values())
    rejected |= {
        separator for separator, trial in trials.items() if not trial.rows or 2 * len(trial.rows) < most
    }
    if any(separator not in rejected and not trials[separator].mostly(_unsplit) for separator in "\t;|"):
        rejected.add(",")  # every comma is inside a number
    return {separator: trial for separator, trial in trials.items() if separator not in rejected}


def _has_decimal_comma(cell: str) -> bool:
    return "," in cell and bool(is_number(cell))


def _are_pairs(lines: list[str]) -> bool:
    """Returns whether lines such as 4,1 are evidently two integers, not one number with a decimal comma."""
    if any("," not in line or re.search(r",0\d", line) for line in lines):
        return False  # a lone name or number, or a leading zero
    pairs = [found.groups() for line in lines if (found := _PAIR.fullmatch(line))]
    if not pairs:
        return False
    wholes, ends = zip(*pairs, strict=True)
    places = {len(end) for end in ends}
    if len(places) > 1 and any(len(end) > 1 and end.endswith("0") for end in ends):
        return True  # decimals are written to a fixed length, or else without closing zeros
    steps = np.diff(np.array(wholes, dtype=float))
    if len(steps) >= 9 and steps[0] and (steps == steps[0]).all():
        return True  # an index or a year
    # The second number is a class label if it is only ever 0 or 1, or if it stays so low that this many
    # different decimals would almost surely have included a higher digit.
    labels = "".join(sorted(set(ends)))
    if places != {1} or not labels.startswith(("01", "12")) or labels not in "0123456789":
        return False
    return labels == "01" or ((int(labels[-1]) + 1) / 10) ** len(set(pairs)) < 1e-3


def _commas_are_decimal(text: TextFile, lines: list[str], spec: DataSpec) -> bool:
    if spec.decimal is None:
        example = next(line for line in reversed(lines) if "," in line)
        raise InputError(
            f"{text.origin}: in a line such as {example[:60]!r}, a comma may be decimal or may separate "
            f"columns. Set data.decimal=comma for the first, or data.decimal=point for the second"
        )
    return spec.decimal == "comma"
