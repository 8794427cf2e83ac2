"""Decides whether the first row of a table holds column names."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from basinlab.data.reading.parsing import is_number
from basinlab.data.table import FloatArray

_DIGIT = re.compile(r"\d").search


def is_header(first: list[str], body: list[list[str]], gaps: frozenset[str]) -> bool | None:
    """Decides whether the first row holds column names or data.

    A first row of numbers counts as data, unless it is unlike the rows below it.

    Args:
        first: The cells of the first row.
        body: The cells of a sample of the rows below it.
        gaps: The texts that mark a missing value.

    Returns:
        True for names, False for data, and None if the row could be either.
    """
    if not body:
        return not any(map(is_number, first))
    over_numbers: list[list[str]] = []
    over_text: list[tuple[str, list[str]]] = []
    for cell, *column in zip(first, *body, strict=True):
        below = [other for other in column if other not in gaps]
        if cell not in gaps and 2 * sum(map(bool, map(is_number, below))) >= len(below) > 0:
            over_numbers.append([cell, *column])
        elif cell not in gaps and below:
            over_text.append((cell, below))
    if not over_numbers:
        recur = {cell in below for cell, below in over_text}
        return None if len(recur) != 1 else not recur.pop()
    words = {not is_number(column[0]) for column in over_numbers}
    if words != {False}:
        return True if words == {True} else None
    empty_corner = not first[0] and _are_labels([cells[0] for cells in body])
    doubt = empty_corner or any(_unlike_text(*each) for each in over_text) or _unlike_numbers(over_numbers)
    return None if doubt else False


def _are_labels(cells: list[str]) -> bool:
    """Returns whether the cells could be the unnamed row labels that pandas and R write."""
    distinct = all(cells) and len(set(cells)) == len(cells) > 1
    return distinct and all(cell.isdecimal() or not is_number(cell) for cell in cells)


def _new_category(value: object, below: Sequence[object]) -> bool:
    """Returns whether `value` is absent from a column that has only a few values, which all recur."""
    counts = Counter(below)
    return value not in counts and len(below) >= 5 * len(counts) and min(counts.values(), default=0) > 1


def _unlike_text(cell: str, below: list[str]) -> bool:
    """Returns whether `cell` is a new category, a number above words, or a word above codes.

    Codes are texts with digits, such as dates or numbered samples.
    """
    digits = {bool(_DIGIT(other)) for other in below} if len(below) > 2 else set()
    unlike = digits == {False} if is_number(cell) else digits == {True} and not _DIGIT(cell)
    return unlike or _new_category(cell, below)


def _value(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def _decimals(cell: str) -> int:
    found = re.search(r"[.,](\d*)", cell)
    return len(found[1]) if found else 0


def _unlike_numbers(columns: Sequence[list[str]]) -> bool:
    """Returns whether the columns' first cells could be numeric names, such as years or doses.

    Positions and wavelengths are other examples.
    """
    values = np.array([[_value(cell) for cell in column] for column in columns]).T
    values[np.isinf(values)] = np.nan
    first, width, rows = values[0], len(columns), len(values) - 1
    years = (values % 1 == 0) & (values >= 1700) & (values <= 2200)
    if years[0].all() and not (years | np.isnan(values))[1:].all(0).any():
        return True
    if rows < 3 or np.isnan(first).any() or len(set(first)) < width:
        return False  # column names would all be different

    decimals = np.array([[_decimals(cell) for cell in column] for column in columns], dtype=float).T
    decimals[np.isnan(values)] = np.inf
    whole, rising = not decimals[0].any(), (np.diff(first) > 0).all()
    stands_out = np.array([_stands_out(*column) for column in zip(values.T, decimals.T, strict=True)])
    if width == 1:  # pandas names a single column 0
        return bool(stands_out[0] and whole and (first[0] == 0 or rows >= 30))
    if whole and first[0] in (0, 1) and (np.diff(first) == 1).all() and (stands_out.any() or width > 3):
        return True
    if rows < 10:
        return bool(stands_out.all() and rising) or _only_first(_is_progression(values))
    if stands_out.mean() > 0.5 or (stands_out.mean() == 0.5 and whole and rising):
        return True
    return _only_first(_is_progression(values)) or (width > 2 and _only_first((decimals == 0).all(1)))


def _only_first(rows: np.ndarray) -> bool:
    return bool(rows[0] and not rows[1:].any())


def _stands_out(values: FloatArray, decimals: FloatArray) -> bool:
    """Returns whether a column's first number has far fewer decimals than the rest, or is an outlier."""
    below = values[1:][~np.isnan(values[1:])]
    if len(below) < 3:
        return False
    far = not below.min() - np.ptp(below) <= values[0] <= below.max() + np.ptp(below)
    return far or 2 * decimals[0] < decimals[1:].min() or _new_category(values[0], below.tolist())


def _is_progression(rows: FloatArray) -> np.ndarray:
    """Marks the rows that are sorted, evenly spaced or geometric, as measurements seldom are."""
    width, steps = rows.shape[1], np.diff(rows)
    if width < 3:
        return np.zeros(len(rows), bool)
    if width >= 6:  # only one random row of six in 360 is sorted
        return abs(np.sign(steps).sum(1)) == width - 1
    with np.errstate(all="ignore"):
        ratios = rows[:, 1:] / rows[:, :-1]
    even = np.isclose(steps, steps[:, :1], atol=0).all(1)
    geometric = np.isclose(ratios, ratios[:, :1]).all(1) & (ratios[:, 0] > 1)
    if width == 3:  # even steps are then common, so they must count from 0, as 0, 5, 10 and 10, 20, 30 do
        even &= (steps[:, 0] > 0) & ((rows[:, 0] == 0) | np.isclose(rows[:, 0], steps[:, 0], atol=0))
    return (even & (steps[:, 0] != 0)) | geometric
