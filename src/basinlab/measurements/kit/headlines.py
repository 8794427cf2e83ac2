"""Phrases for the sentences with which the report opens."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.settings import cell_words
from basinlab.measurements.kit.text import interval, number
from basinlab.store.records import Listing

Formatter = Callable[[Mapping[Any, Any], str], str]


def _percent(share: float) -> str:
    """A share just under 1 gets the digits that keep it from reading as 100%."""
    digits = next(n for n in range(3, 17) if share >= 1 or float(f"{100 * share:.{n}g}") < 100)
    return f"{100 * share:.{digits}g}%"


def with_interval(row: Mapping[Any, Any], name: str) -> str:
    """Formats the column `name` of a row, with its interval if it has one."""
    return interval(row, name.removesuffix("_mean"), "mean" if name.endswith("_mean") else None)


def as_percent(row: Mapping[Any, Any], name: str) -> str:
    """Formats a share like `with_interval`, but in percent: "45% [35%, 55%]"."""
    share, stem = row[name], name.removesuffix("_mean")
    low, high = (row.get(f"{stem}_{end}", math.nan) for end in ("low", "high"))
    if math.isnan(share):
        return number(share)
    return f"{_percent(share)} [{_percent(low)}, {_percent(high)}]" if low < high else _percent(share)


def over_cells(
    results: Results,
    cells: Sequence[Listing],
    subject: str,
    name: str,
    text: Formatter = with_interval,
    words: Callable[[Results, int], str] = cell_words,
) -> list[str]:
    """Returns a sentence on a column of `sweep.cells`, or none if no cell has a value in it.

    Args:
        results: The sweep.
        cells: The cells to speak of. The sentence gives the lowest and the highest of their values.
        subject: The words that begin the sentence, such as "The share of members that escape".
        name: The column.
        text: Formats the column, given a cell's summary and the column's name.
        words: Names a cell.
    """
    known = [each for each in cells if not math.isnan(each.summary.get(name, math.nan))]
    if not known:
        return []
    low, high = (pick(known, key=lambda each: each.summary[name]) for pick in (min, max))
    least, most = text(low.summary, name), text(high.summary, name)
    if len(results.manifest.cells) == 1:
        return [f"{subject} is {least}."]
    if len(known) == 1:
        return [f"{subject} is {least} in {words(results, low.cell)}."]
    if low.summary[name] == high.summary[name]:
        same = len({text(each.summary, name) for each in known}) == 1  # their intervals too
        value = least if same else text({name: low.summary[name]}, name)
        noun = "cells" if words is cell_words else "settings"
        return [f"{subject} is {value} in each of {len(known):,} {noun}."]
    return [
        f"{subject} runs from {least} in {words(results, low.cell)} to {most} in {words(results, high.cell)}."
    ]
