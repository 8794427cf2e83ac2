"""The kinds of group that a census finds. All are rows of `sweep.minima`, but not all are minima."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Kind(NamedTuple):
    """One kind of end point, and the words that reports use for it.

    Attributes:
        name: The name in the singular.
        plural: The name in the plural.
        column: The column of `sweep.cells` that counts the groups of this kind.
        is_minimum: Whether it is a local minimum at finite weights.
    """

    name: str
    plural: str
    column: str
    is_minimum: bool


# The keys are the verdicts that a census gives.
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
    """Returns a name such as "minimum 2" or "fit at infinity 0". All kinds share one numbering."""
    return f"{'minimum' if verdict == 'minimum' else KINDS[verdict].name} {number}"
