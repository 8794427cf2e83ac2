"""Every measurement, under its config key."""

from graphlib import TopologicalSorter

from basinlab.measurements import (
    census,
    effects,
    escape,
    figures,
    fits,
    maps,
    online,
    perturbation,
    surfaces,
    theory,
    timing,
)
from basinlab.measurements.kit.base import Analysis

_REGISTERED = {
    "census": census.ANALYSIS,
    "effects": effects.ANALYSIS,
    "escape": escape.ANALYSIS,
    "figures": figures.ANALYSIS,
    "fits": fits.ANALYSIS,
    "maps": maps.ANALYSIS,
    "online": online.ANALYSIS,
    "perturb": perturbation.ANALYSIS,
    "surface": surfaces.ANALYSIS,
    "theory": theory.ANALYSIS,
    "timing": timing.ANALYSIS,
}

# Each comes after those that it uses.
ANALYSES: dict[str, Analysis] = {
    name: _REGISTERED[name]
    for name in TopologicalSorter({key: each.uses for key, each in _REGISTERED.items()}).static_order()
}
