"""What marks a missing value. `data.missing` adds markers; an empty list leaves only the empty cell."""

from contextlib import suppress
from functools import cache

import numpy as np

from basinlab.data.table import Floats

Missing = tuple[str | float, ...] | None

_ANYWHERE = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?")
# These can be real categories ("None", or the classes + and -), so they are gaps only among numbers.
_AMONG_NUMBERS = (
    *("-", "--", "–", "—", ".", "..", "...", "na", "n.a.", "N.A.", "NAN", "-nan", "None", "none", "Null"),
    *("#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
    *("*" * count for count in range(1, 9)),
)


def own_markers(missing: Missing) -> frozenset[str]:
    """The empty cell and the user's markers: all that a source with nulls of its own needs among text."""
    own = (mark if isinstance(mark, str) else repr(mark).removesuffix(".0") for mark in missing or ())
    return frozenset(["", *own])


@cache
def markers(missing: Missing, among_numbers: bool) -> frozenset[str]:
    usual = () if missing == () else (*_ANYWHERE, *(_AMONG_NUMBERS if among_numbers else ()))
    return own_markers(missing).union(usual)


def without_marked(values: Floats, missing: Missing) -> Floats:
    """Numbers with NaN for those that are markers, however they were spelt: −999 is −999.0."""
    for mark in missing or ():
        with suppress(ValueError):
            values = np.where(values == float(mark), np.nan, values)
    return values
