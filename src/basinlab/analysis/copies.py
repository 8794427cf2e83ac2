"""Which starts and orders of a crossed design are copies of one another."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.intervals import Design, Mask
from basinlab.errors import InputError


def originals(design: Design, init_ids: ArrayLike | None, order_ids: ArrayLike | None) -> tuple[Mask, Mask]:
    """For each start, and each order, whether it is the first with its id. Without ids all are distinct."""
    if design.orders is None:
        raise InputError("Telling start from order needs a crossed design: set population.orders.")
    return _firsts(init_ids, design.inits, "init_ids"), _firsts(order_ids, design.orders, "order_ids")


def _firsts(ids: ArrayLike | None, levels: int, name: str) -> Mask:
    if ids is None:
        return np.ones(levels, bool)
    if np.shape(ids) != (levels,):
        raise InputError(f"{name} needs one id for each of {levels} levels, not shape {np.shape(ids)}.")
    return ~pd.Index(np.asarray(ids)).duplicated()
