"""Finds the duplicates among the initializations and the orders of a crossed design."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.intervals import Design, Mask
from basinlab.errors import InputError


def first_occurrences(
    design: Design, init_ids: ArrayLike | None, order_ids: ArrayLike | None
) -> tuple[Mask, Mask]:
    """Marks the first occurrence of each distinct initialization and of each distinct order.

    Args:
        design: A crossed design.
        init_ids: One id per initialization, equal for identical ones. With None, all are distinct.
        order_ids: The same for the orders.

    Returns:
        A mask over the initializations, and a mask over the orders.
    """
    if design.orders is None:
        raise InputError(
            "Separating the initialization's effect from the order's needs a crossed design: "
            "set population.orders."
        )
    inits = _first_occurrences(init_ids, design.inits, "init_ids")
    return inits, _first_occurrences(order_ids, design.orders, "order_ids")


def _first_occurrences(ids: ArrayLike | None, levels: int, name: str) -> Mask:
    if ids is None:
        return np.ones(levels, bool)
    if np.shape(ids) != (levels,):
        raise InputError(f"{name} needs one id for each of {levels} levels, not shape {np.shape(ids)}.")
    return ~pd.Index(np.asarray(ids)).duplicated()
