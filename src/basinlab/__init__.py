"""Where does training end up, and why? Trains thousands of small networks at once, and measures."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from basinlab.errors import BasinlabError, InputError, ReplayError, StoreError, SweepError

if TYPE_CHECKING:
    from basinlab.analysis.basin_measures import basin_areas, basin_entropy, uncertainty_exponent
    from basinlab.api import Sweep, error_surface, load, perturb, run
    from basinlab.measurements.maps.results import basin_map, stored_surface
    from basinlab.runner.bundling import bundle
    from basinlab.runner.reproducing import reproduce
    from basinlab.runner.sweeping import dry_run

# Imported on first use, so that `basinlab --help` is quick and the engine works without Hydra or MLflow.
_HOMES = {
    "run": "api",
    "dry_run": "runner.sweeping",
    "load": "api",
    "bundle": "runner.bundling",
    "reproduce": "runner.reproducing",
    "Sweep": "api",
    "basin_map": "measurements.maps.results",
    "stored_surface": "measurements.maps.results",
    "error_surface": "api",
    "perturb": "api",
    "basin_areas": "analysis.basin_measures",
    "basin_entropy": "analysis.basin_measures",
    "uncertainty_exponent": "analysis.basin_measures",
}

__all__ = [
    "BasinlabError",
    "InputError",
    "ReplayError",
    "StoreError",
    "Sweep",
    "SweepError",
    "basin_areas",
    "basin_entropy",
    "basin_map",
    "bundle",
    "dry_run",
    "error_surface",
    "load",
    "perturb",
    "reproduce",
    "run",
    "stored_surface",
    "uncertainty_exponent",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'basinlab' has no attribute {name!r}")
    return getattr(import_module(f"basinlab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
