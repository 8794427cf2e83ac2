"""Expands overrides that have several values into the overrides of each cell."""

import itertools
import math
from collections.abc import Iterator, Sequence

from hydra.core.override_parser.types import ChoiceSweep, Override

from basinlab.config.grammar import check_cell_count, parsed, values_of
from basinlab.errors import InputError


def latest(lines: Sequence[str]) -> dict[str, Override]:
    """Parses overrides. As in Hydra's sweeper, each replaces an earlier one with the same prefix and key."""
    return {parsed(line).get_key_element(): parsed(line) for line in lines}


def _replaces(override: Override) -> bool:
    """Returns whether an override sets its key outright. A dictionary is merged into the value instead."""
    value = override.value()
    values = value.list if isinstance(value, ChoiceSweep) else [value]
    return not (override.is_delete() or any(isinstance(each, dict) for each in values))


def overridden(params: Sequence[str], lines: Sequence[str]) -> list[str]:
    """Returns a file's sweep followed by the command line, whose values replace the file's for the same key.

    Their prefixes need not agree: `key=1` replaces `+key=2,3`, and still adds the key.
    """
    merged, rest = list(params), []
    places = {p.get_key_element().lstrip("+"): i for i, p in enumerate(map(parsed, params)) if _replaces(p)}
    for line in lines:
        place = places.get(parsed(line).get_key_element().lstrip("+")) if _replaces(parsed(line)) else None
        if place is None:
            rest.append(line)
        else:
            prefix = "" if line.startswith("+") else params[place].removesuffix(params[place].lstrip("+"))
            merged[place] = prefix + line
    return merged + rest


def swept_names(keys: Sequence[str]) -> dict[str, str]:
    """Names each swept key without its prefix, unless that is all that tells two of them apart."""
    bare = [key.lstrip("+~") for key in keys]
    return {key: name if bare.count(name) == 1 else key for key, name in zip(keys, bare, strict=True)}


def _axes(values: dict[str, list[str]], together: Sequence[Sequence[str]]) -> list[list[dict[str, str]]]:
    """Returns the axes of the grid. Keys that vary together make one, in the place of the first of them."""
    listed, given = [key for keys in together for key in keys], {key.lstrip("+") for key in values}
    for key in listed:
        if key not in given or listed.count(key) > 1:
            raise InputError(f"sweep.together takes keys that are given values, each once, and not {key}")
    axes, waiting = [], [key for key in values if len(values[key]) > 1]
    while waiting:
        group = next((keys for keys in together if waiting[0].lstrip("+") in keys), ())
        keys = [key for key in waiting if key.lstrip("+") in group] or waiting[:1]
        waiting = [key for key in waiting if key not in keys]
        if len({len(values[key]) for key in keys}) > 1:
            counts = " and ".join(f"{key} has {len(values[key])}" for key in keys)
            raise InputError(f"sweep.together needs as many values for each key, but {counts}")
        axes.append([{key: values[key][i] for key in keys} for i in range(len(values[keys[0]]))])
    return axes


def grid(
    lines: Sequence[str], together: Sequence[Sequence[str]] = ()
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Expands overrides into their Cartesian product, in which the last key changes fastest.

    Args:
        lines: The overrides.
        together: Groups of keys that vary in step, and so make one axis of the product.

    Yields:
        Each cell's overrides, and its values for the keys that vary.
    """
    overrides = latest(lines)
    values = {key: values_of(override) for key, override in overrides.items()}
    axes = _axes(values, together)
    check_cell_count(math.prod(map(len, axes)))
    names = swept_names([key for axis in axes for key in axis[0]])
    for choice in itertools.product(*axes):
        swept = {key: value for part in choice for key, value in part.items()}
        cell = [
            f"{key}={swept.get(key, values[key][0])}" if each.is_sweep_override() else str(each.input_line)
            for key, each in overrides.items()
        ]
        yield cell, {names[key]: value for key, value in swept.items()}
