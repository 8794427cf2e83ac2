"""What is worked out from a trained cell. A module here with an `ANALYSIS` is the config key of its name."""

import pkgutil
from graphlib import TopologicalSorter
from importlib import import_module

from basinlab.sweep.analyses.base import Analysis

_modules = {found.name: import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)}
_found = {name: module.ANALYSIS for name, module in _modules.items() if hasattr(module, "ANALYSIS")}

# Each after those that it uses.
ANALYSES: dict[str, Analysis] = {
    name: _found[name]
    for name in TopologicalSorter({k: each.uses for k, each in _found.items()}).static_order()
}
