"""Names and colours that tell apart the minima of a sweep.

Each landscape numbers its minima from 0. Where a sweep has several landscapes, each gets a letter, so that
minimum A0 of one architecture has neither the name nor the colour of minimum B0 of another.
"""

from collections import Counter
from string import ascii_uppercase

import numpy as np
import pandas as pd

from basinlab.analysis.kinds import group_name
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.settings import settings_words


def landscapes(results: Results) -> dict[int, list[int]]:
    """Returns the cells of each landscape whose minima were counted."""
    cells: dict[int, list[int]] = {}
    for each in results.manifest.cells:
        if each.landscape is not None:
            cells.setdefault(each.landscape, []).append(each.cell)
    return cells


def lowest_and_commonest(minima: pd.DataFrame, most: int) -> np.ndarray:
    """Chooses at most this many rows of a table of minima: the lowest, and the commonest others."""
    counts = minima["count"].astype(float).mask(minima["loss"].rank(method="first") == 1, np.inf)
    return np.sort(np.argsort(-counts.to_numpy(), kind="stable")[:most])


def _letters(number: int) -> str:
    """Counts A, B, …, Z, AA, AB, …"""
    return (_letters(number // 26 - 1) if number >= 26 else "") + ascii_uppercase[number % 26]


def landscape_letter(results: Results, cell: int) -> str:
    """Returns the letter of a cell's landscape, or "" if the sweep has no other."""
    own = results.listing(cell).landscape
    alone = own is None or all(each.landscape in (own, None) for each in results.manifest.cells)
    return "" if alone else _letters(own or 0)


def landscape_words(results: Results, cell: int) -> str:
    """Names a cell's landscape with what sets it apart, as in "landscape B (hidden units 4)"."""
    groups = landscapes(results)

    def values(key: str, cells: list[int]) -> set[str]:
        return {repr(results.listing(each).config.get(key)) for each in cells}

    keys = [
        key
        for key in results.varied
        if key.startswith(("data.", "model.", "loss."))
        and len(values(key, groups[results.listing(cell).landscape or 0])) == 1
        and len(values(key, [cells[0] for cells in groups.values()])) > 1
    ]
    settings = settings_words(results, cell, keys)
    return f"landscape {landscape_letter(results, cell)}" + (f" ({settings})" if settings else "")


def minimum_id(results: Results, cell: int, minimum: int) -> str:
    """Returns a minimum's number, after the letter of its landscape if the sweep has several: "B2"."""
    return f"{landscape_letter(results, cell)}{minimum}"


def minimum_name(results: Results, cell: int, minimum: int, verdict: str) -> str:
    """Returns a name such as "minimum B2" or "fit at infinity 0"."""
    return f"{group_name(verdict, minimum).rpartition(' ')[0]} {minimum_id(results, cell, minimum)}"


def first_colour(results: Results, cell: int) -> int:
    """Returns the number of the colour of minimum 0. Each landscape counts on from those before it."""
    own, counts = results.listing(cell).landscape or 0, Counter[int]()
    for each in results.manifest.cells:
        if each.minima and (landscape := each.landscape or 0) < own:
            counts[landscape] = max(counts[landscape], max(each.minima) + 1)
    return counts.total()
