"""Splits a sweep's cells into panels and lines, by the values of config keys."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from basinlab.errors import InputError
from basinlab.figures import style
from basinlab.figures.labels import cell_label
from basinlab.store.results import Results


class Line(NamedTuple):
    cells: list[int]
    label: str
    colour: str
    marker: str


def values(results: Results, cells: Sequence[int], key: str) -> list[Any]:
    """Each cell's value of a config key."""
    configs = [results.listing(cell).config for cell in cells]
    if not any(key in each.config for each in results.manifest.cells):
        raise InputError(
            f"{key} is not a config key; this sweep varied {', '.join(results.varied) or 'none'}"
        )
    return [config.get(key) for config in configs]


def numeric(found: Sequence[Any]) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in found)


def grouped(results: Results, cells: Sequence[int], keys: Sequence[str]) -> list[list[int]]:
    """The cells that agree on all of `keys`, in the order in which they first occur."""
    columns = [values(results, cells, key) for key in keys]
    groups: dict[str, list[int]] = {}
    for row, cell in enumerate(cells):
        groups.setdefault(repr([column[row] for column in columns]), []).append(cell)
    return list(groups.values())


def varying(results: Results, cells: Sequence[int]) -> list[str]:
    """The sweep's keys that differ among these cells."""
    return [key for key in results.varied if len(grouped(results, cells, [key])) > 1]


def apart_from(results: Results, cells: Sequence[int], keys: Sequence[str]) -> list[str]:
    """The other keys that it takes to tell the cells apart. One that moves in step with `keys` is not."""
    others: list[str] = []
    for key in varying(results, cells):
        if len(grouped(results, cells, [*keys, *others, key])) > len(
            grouped(results, cells, [*keys, *others])
        ):
            others.append(key)
    return others


def lines(results: Results, cells: Sequence[int], along: Sequence[str] = ()) -> list[Line]:
    """A line for each setting of what varies beside `along`. A setting has one look in every panel."""
    keys = apart_from(results, cells, along)
    levels = grouped(results, range(len(results.manifest.cells)), keys)
    ordered = len(keys) == 1 and numeric(values(results, [level[0] for level in levels], keys[0]))
    if ordered:
        levels.sort(key=lambda level: results.listing(level[0]).config[keys[0]])
    count = len(levels)
    colours = style.ramp(count) if ordered and count > 4 else [*map(style.colour, range(count))]
    here = set(cells)
    return [
        Line(own, cell_label(results, own[0], keys), colours[n], style.MARKERS[n % len(style.MARKERS)])
        for n, level in enumerate(levels)
        if (own := [cell for cell in level if cell in here])
    ]
