"""Every measurement, under its config key."""

from graphlib import TopologicalSorter

from basinlab.measurements import (
    census,
    connectivity,
    effects,
    escape,
    examples,
    figures,
    fits,
    maps,
    online,
    perturbation,
    portraits,
    surfaces,
    theory,
    timing,
)
from basinlab.measurements.kit.base import Measurement
from basinlab.measurements.kit.columns import TRAINING_COLUMNS, merge_descriptions

_REGISTERED = {
    "census": census.MEASUREMENT,
    "connectivity": connectivity.MEASUREMENT,
    "effects": effects.MEASUREMENT,
    "escape": escape.MEASUREMENT,
    "examples": examples.MEASUREMENT,
    "figures": figures.MEASUREMENT,
    "fits": fits.MEASUREMENT,
    "maps": maps.MEASUREMENT,
    "online": online.MEASUREMENT,
    "perturb": perturbation.MEASUREMENT,
    "portraits": portraits.MEASUREMENT,
    "surface": surfaces.MEASUREMENT,
    "theory": theory.MEASUREMENT,
    "timing": timing.MEASUREMENT,
}

# In the order in which they run: each comes after those that it uses.
MEASUREMENTS: dict[str, Measurement] = {
    name: _REGISTERED[name]
    for name in TopologicalSorter({key: each.uses for key, each in _REGISTERED.items()}).static_order()
}


# The explanation of every column, by table.
COLUMNS = merge_descriptions([TRAINING_COLUMNS, *(each.columns for each in MEASUREMENTS.values())])
