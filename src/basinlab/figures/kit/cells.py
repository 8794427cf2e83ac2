"""Facts about a sweep's cells that both the figures and the report need. They need no Matplotlib."""

from collections.abc import Iterable
from typing import Any

from basinlab.measurements.kit.results import Results

LEARNING_RATE = "optimizer.lr"


def trained_cells(results: Results) -> list[int]:
    """Returns the cells that did not fail in training."""
    return [each.cell for each in results.manifest.cells if each.run_id]


def numeric(found: Iterable[Any]) -> bool:
    """Returns whether all these config values are numbers."""
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in found)


def losses_differ(results: Results) -> bool:
    """Returns whether the trained cells define their losses differently, so that those cannot be compared."""
    configs = [results.listing(cell).config for cell in trained_cells(results)]
    keys = [key for key in set[str]().union(*configs) if key.startswith(("loss.", "model.output"))]
    return len({repr([config.get(key) for key in keys]) for config in configs}) > 1
