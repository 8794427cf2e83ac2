"""Finds the figures, and reads a choice of them."""

import pkgutil
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from basinlab.errors import InputError
from basinlab.figures.kit import series
from basinlab.figures.kit.base import Plot
from basinlab.measurements.kit.remarks import recorded_metrics
from basinlab.measurements.kit.results import Results


class Choice(NamedTuple):
    """A figure to draw, with its options."""

    name: str  # of its files: the figure's, with a number from the second time that it is chosen
    plot: Plot
    options: dict[str, Any]


@cache
def catalogue() -> dict[str, Plot]:
    """Returns every figure in this package, by name."""
    names = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)])]
    members = [each for name in names for each in vars(import_module(f"{__package__}.{name}")).values()]
    return dict(sorted({each.name: each for each in members if isinstance(each, Plot)}.items()))


def parse(entries: Sequence[str | Mapping[str, Any]], keys: Collection[str] = ()) -> list[Choice]:
    """Checks a choice of figures, each a name or {name: options}, and any config keys against `keys`."""
    choices, seen = [], Counter[str]()
    for entry in entries:
        named = {entry: None} if isinstance(entry, str) else entry
        single = isinstance(named, Mapping) and len(named) == 1
        if not single or not isinstance(options := next(iter(named.values())) or {}, Mapping):
            raise InputError(
                f"figures.draw takes entries such as curves or {{curves: {{metric: rmse}}}}, not {entry}"
            )
        (name,) = named
        if name not in catalogue():
            raise InputError(f"there is no figure {name}; figures.draw takes {', '.join(catalogue())}")
        catalogue()[name].checked(options, keys)
        seen[name] += 1
        choices.append(
            Choice(name + (f"-{seen[name]}" if seen[name] > 1 else ""), catalogue()[name], dict(options))
        )
    return choices


def with_defaults(choices: Sequence[Choice], options: Mapping[str, Any]) -> list[Choice]:
    """Gives each figure these options, unless it has its own."""
    changed = [each._replace(options={**options, **each.options}) for each in choices]
    for each in changed:
        each.plot.checked(each.options)
    return changed


def choose(results: Results) -> list[Choice]:
    """The figures that the sweep's config chose, or else those that apply to it."""
    asked = [each.asked.get("figures", {}).get("draw") for each in results.manifest.cells]
    distinct = {repr(entries): entries for entries in asked if entries is not None}
    if distinct:
        return parse([entry for entries in distinct.values() for entry in entries])
    entries: list[Any] = [name for name, plot in catalogue().items() if plot.applies(results)]
    trained = catalogue()["curves"].suited(results)
    for metric, cells in recorded_metrics(results).items():
        if having := [cell for cell in trained if cell in cells]:
            lists = {repr(each): each for each in series.values(results, having, "train.metrics")}
            some = {} if having == trained else {"where": {"train.metrics": [*lists.values()]}}
            entries.append({"curves": {"metric": metric} | some})
    return parse(entries)
