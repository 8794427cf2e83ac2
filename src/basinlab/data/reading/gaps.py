"""The markers of missing values, which messages call gaps.

`data.missing` adds markers to the usual ones. If it is an empty list, only an empty cell is missing.
"""

from contextlib import suppress
from functools import cache

import numpy as np

from basinlab.data.table import FloatArray

MissingMarkers = tuple[str | float, ...] | None

_ANYWHERE = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?")
# These can be real categories ("None", or the classes + and -), so they are gaps only among numbers.
_AMONG_NUMBERS = (
    *("-", "--", "–", "—", ".", "..", "...", "na", "n.a.", "N.A.", "NAN", "-nan", "None", "none", "Null"),
    *("#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
    *("*" * count for count in range(1, 9)),
)


def explicit_markers(missing: MissingMarkers) -> frozenset[str]:
    """Returns the empty text and the user's markers.

    Only these apply to the text columns of a source that has its own null values, such as a DataFrame.
    """
    own = (mark if isinstance(mark, str) else repr(mark).removesuffix(".0") for mark in missing or ())
    return frozenset(["", *own])


@cache
def markers(missing: MissingMarkers, among_numbers: bool) -> frozenset[str]:
    """Returns every text that marks a missing value, in a numeric column or in a text column."""
    usual = () if missing == () else (*_ANYWHERE, *(_AMONG_NUMBERS if among_numbers else ()))
    return explicit_markers(missing).union(usual)


def mask_missing(values: FloatArray, missing: MissingMarkers) -> FloatArray:
    """Replaces the user's numeric markers with NaN. They are compared as numbers, so −999 is −999.0."""
    for mark in missing or ():
        with suppress(ValueError):
            values = np.where(values == float(mark), np.nan, values)
    return values
