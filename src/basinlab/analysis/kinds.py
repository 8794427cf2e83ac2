"""The kinds of group that a census finds. All are rows of `sweep.minima`, but not all are minima."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Kind(NamedTuple):
    name: str
    plural: str
    column: str  # of `sweep.cells`, which counts the groups of this kind
    is_minimum: bool  # whether it is a local minimum at finite weights


# By verdict.
KINDS = {
    "minimum": Kind("strict minimum", "strict minima", "strict_minima_found", True),
    "kink": Kind("kink", "kinks", "kinks_found", True),
    "flat": Kind("flat valley", "flat valleys", "flat_valleys_found", True),
    "infinite": Kind("fit at infinity", "fits at infinity", "infinite_fits_found", False),
    "saddle": Kind("saddle", "saddles", "saddles_found", False),
}


def count_kinds(verdicts: ArrayLike) -> dict[str, int]:
    """Counts the groups of each kind.

    Args:
        verdicts: One verdict for each group.

    Returns:
        The counts by their columns' names, and `minima_found` for all the local minima at finite weights.
    """
    counts = {kind: int(np.count_nonzero(np.asarray(verdicts) == key)) for key, kind in KINDS.items()}
    minima = sum(count for kind, count in counts.items() if kind.is_minimum)
    return {"minima_found": minima} | {kind.column: count for kind, count in counts.items()}


def group_name(verdict: str, number: int) -> str:
    """As in "minimum 2" or "fit at infinity 0". The groups of all kinds share one series of numbers."""
    return f"{'minimum' if verdict == 'minimum' else KINDS[verdict].name} {number}"
