"""Splits a sweep's cells into panels and lines, by the values of config keys."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from basinlab.errors import InputError
from basinlab.figures.kit import derived, style
from basinlab.figures.kit.cells import LEARNING_RATE, numeric
from basinlab.figures.kit.joining import SWEEP
from basinlab.figures.kit.labels import cell_label
from basinlab.measurements.kit.results import Results
from basinlab.store.settings import training_keys

MOST = 12  # the most panels on a page, and lines on a panel

T = TypeVar("T")


class Line(NamedTuple):
    """The cells that make one line of a panel, with its colour and marker."""

    results: Results
    cells: list[int]
    keys: list[str]  # those that set it apart from the other lines
    colour: str
    marker: str
    along: Sequence[str]  # the keys on the axis that it runs along

    @property
    def label(self) -> str:
        """Its legend entry, with the derived settings that differ from line to line."""
        results = self.results
        on_axis = [*self.along, *derived.determined_by(results, *self.along)]
        own = [key for key in derived.determined_by(results, *self.keys, *self.along) if key not in on_axis]
        label = cell_label(results, self.cells[0], self.keys)
        return derived.beside(label, results, in_order(results, self.cells, self.along), own)


def values(results: Results, cells: Sequence[int], key: str) -> list[Any]:
    """Returns each cell's value of a config key."""
    listings = results.manifest.cells
    if not any(key in each.config for each in listings):
        raise InputError(
            f"{key} is not a config key; this sweep varied {', '.join(results.varied) or 'none'}"
        )
    return [listings[cell].config.get(key) for cell in cells]


def grouped(results: Results, cells: Sequence[int], keys: Sequence[str]) -> list[list[int]]:
    """Groups the cells that agree on all of `keys`, in the order in which they first occur."""
    columns = [map(repr, values(results, cells, key)) for key in keys]
    groups: dict[tuple[str, ...], list[int]] = {}
    for cell, *setting in zip(cells, *columns, strict=True):
        groups.setdefault(tuple(setting), []).append(cell)
    return list(groups.values())


def in_order(results: Results, cells: Sequence[int], keys: Sequence[str]) -> list[int]:
    """Returns one cell for each setting of `keys`. They are sorted if there is one key, and it is numeric."""
    firsts = [group[0] for group in grouped(results, cells, keys)]
    if len(keys) == 1 and numeric(values(results, firsts, keys[0])):
        firsts.sort(key=lambda cell: results.listing(cell).config[keys[0]])
    return firsts


def varying(results: Results, cells: Sequence[int]) -> list[str]:
    """Returns the swept keys that differ among these cells."""
    return [key for key in results.varied if len(grouped(results, cells, [key])) > 1]


def landscape_keys(results: Results, cells: Sequence[int]) -> list[str]:
    """Returns the swept keys of the data, the model and the loss that differ among these cells."""
    return [key for key in varying(results, cells) if key.startswith(("data.", "model.", "loss."))]


def apart_from(results: Results, cells: Sequence[int], keys: Sequence[str]) -> list[str]:
    """Returns the other swept keys that tell the cells apart, except any that moves in step with `keys`."""
    # Two sweeps never share a line, even where `keys` alone tell all their cells apart.
    several = SWEEP in results.varied and len(grouped(results, cells, [SWEEP])) > 1
    others = [SWEEP] if several and SWEEP not in keys else []
    count = len(grouped(results, cells, [*keys, *others]))
    for key in results.varied:
        if count < len(cells) and (finer := len(grouped(results, cells, [*keys, *others, key]))) > count:
            others, count = [*others, key], finer
    return others


def check_alike(results: Results, cells: Sequence[int], keys: Sequence[str]) -> None:
    """Raises an InputError if the cells differ in a swept key that is not among `keys`."""
    if others := apart_from(results, cells, keys):
        raise InputError(f"the cells of one panel also differ in {others[0]}; choose with where or panels")


def in_common(results: Results, cells: Sequence[int]) -> list[str]:
    """Returns a few keys that have one value in these cells, and set them apart from the sweep's others."""
    differing, own = varying(results, cells), results.listing(cells[0]).config
    alike, keys = results.manifest.cells, list[str]()
    for key in results.varied:
        fewer = [each for each in alike if each.config.get(key) == own.get(key)]
        if key not in differing and own.get(key) is not None and len(fewer) < len(alike):
            alike, keys = fewer, [*keys, key]
    return keys


def _in_step(results: Results, cells: Sequence[int], keys: Sequence[str]) -> list[str]:
    """Returns the other swept keys of training that vary in step with `keys`. A sweep's label covers them."""
    others = [key for key in varying(results, cells) if key not in keys and SWEEP not in keys]
    count = len(grouped(results, cells, keys))
    in_step = [key for key in others if len(grouped(results, cells, [*keys, key])) == count]
    return training_keys(in_step, results.configs)


def lines(results: Results, cells: Sequence[int], along: Sequence[str] = ()) -> list[Line]:
    """Returns a line for each setting of the keys besides `along`, with the same look in every panel."""
    keys = apart_from(results, cells, along)
    levels = grouped(results, range(len(results.manifest.cells)), keys)
    ordered = len(keys) == 1 and numeric(values(results, [level[0] for level in levels], keys[0]))
    if ordered:
        levels.sort(key=lambda level: results.listing(level[0]).config[keys[0]])
    count = len(levels)
    colours = style.ramp(count) if count > (4 if ordered else MOST) else [*map(style.colour, range(count))]
    here, named = set(cells), [*keys, *(key for key in _in_step(results, cells, keys) if key not in along)]
    return [
        Line(results, own, named, colours[n], style.marker(n), along)
        for n, level in enumerate(levels)
        if (own := [cell for cell in level if cell in here])
    ]


def thinned(
    items: Sequence[T], noun: str, hint: str = "; the option where chooses others"
) -> tuple[list[T], str]:
    """Returns at most MOST evenly spaced items, and a sentence for the caption if any were left out."""
    if len(items) <= MOST:
        return list(items), ""
    kept = [items[round(place)] for place in np.linspace(0, len(items) - 1, MOST)]
    return kept, f"Of {len(items):,} {noun}, {MOST} evenly spaced ones are drawn{hint}."


def by_line(
    results: Results, cells: Sequence[int], draw: Callable[[int, Line], pd.DataFrame]
) -> pd.DataFrame:
    """Draws each cell in its line's style, for up to MOST lines, and joins the plotted values."""
    shown, note = thinned(lines(results, cells), "lines")
    table = pd.concat([draw(cell, line).assign(cell=cell) for line in shown for cell in line.cells])
    table.attrs["note"] = note
    return table


def main_key(results: Results, cells: Sequence[int], beside: Sequence[str] = ()) -> str:
    """Chooses the key for the x axis. It prefers a numeric key, then more values, then the learning rate."""

    def rank(key: str) -> tuple[bool, bool, int, bool]:
        count = len(grouped(results, cells, [key]))
        return key != SWEEP, count > 2 and numeric(values(results, cells, key)), count, key == LEARNING_RATE

    keys = apart_from(results, cells, beside) if beside else varying(results, cells)
    return max(keys, key=rank, default=LEARNING_RATE)


def crowded(results: Results, cells: Sequence[int], along: Sequence[str] = ()) -> list[str]:
    """Returns a key by which to split the cells into panels, if one panel would have over six lines."""
    keys = apart_from(results, cells, along)
    if len(keys) < 2 or len(grouped(results, cells, keys)) <= 6:
        return []
    keys.sort(key=lambda key: key == SWEEP)  # sweeps are drawn together in order to be compared
    return [key for key in keys if len(grouped(results, cells, [key])) <= 4][:1]


def crowded_along(results: Results, cells: Sequence[int], x: str | None = None) -> list[str]:
    """Does what `crowded` does, for a figure with a key on its x axis."""
    return crowded(results, cells, [x or main_key(results, cells)])


def all_but(results: Results, cells: Sequence[int], x: str | None = None) -> list[str]:
    """Returns the keys that split the cells into panels in which only the x axis's key varies."""
    return apart_from(results, cells, [x or main_key(results, cells)])
