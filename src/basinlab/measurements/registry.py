"""Every measurement, under its config key."""

from collections.abc import Mapping
from graphlib import TopologicalSorter

from basinlab.config.schema import changed
from basinlab.measurements import (
    census,
    connectivity,
    effects,
    escape,
    examples,
    figures,
    fits,
    forks,
    maps,
    online,
    perturbation,
    portraits,
    saddles,
    surfaces,
    theory,
    timing,
)
from basinlab.measurements.census.results import stored_minima
from basinlab.measurements.kit.base import CellContext, Measurement, Settings
from basinlab.measurements.kit.columns import TRAINING_COLUMNS, merge_descriptions
from basinlab.measurements.saddles import hops

_REGISTERED = {
    "census": census.MEASUREMENT,
    "connectivity": connectivity.MEASUREMENT,
    "effects": effects.MEASUREMENT,
    "escape": escape.MEASUREMENT,
    "examples": examples.MEASUREMENT,
    "figures": figures.MEASUREMENT,
    "fits": fits.MEASUREMENT,
    "forks": forks.MEASUREMENT,
    "hops": hops.MEASUREMENT,
    "maps": maps.MEASUREMENT,
    "online": online.MEASUREMENT,
    "perturb": perturbation.MEASUREMENT,
    "portraits": portraits.MEASUREMENT,
    "saddles": saddles.MEASUREMENT,
    "surface": surfaces.MEASUREMENT,
    "theory": theory.MEASUREMENT,
    "timing": timing.MEASUREMENT,
}

# In the order in which they run: each comes after those that it uses.
MEASUREMENTS: dict[str, Measurement] = {
    name: _REGISTERED[name]
    for name in TopologicalSorter({key: each.uses for key, each in _REGISTERED.items()}).static_order()
}

# Reads the three points of `init.axes=minima` from a stored census.
FIND_MINIMA = stored_minima

# The explanation of every column, by table.
COLUMNS = merge_descriptions([TRAINING_COLUMNS, *(each.columns for each in MEASUREMENTS.values())])


def resolve_settings(asked: Mapping[str, Settings], context: CellContext) -> None:
    """Fills `context.settings`. An `enabled` of `auto` is true for a measurement that another one needs."""
    needed = {
        other
        for key, each in MEASUREMENTS.items()
        for other in each.needs
        if asked[key].enabled and asked[other].enabled is None and not each.why_not(context)
    }
    for key, each in MEASUREMENTS.items():
        settings = changed(asked[key], enabled=True) if key in needed else asked[key]
        context.settings[key] = each.resolve(settings, context)
