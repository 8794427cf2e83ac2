"""The sweep's choice of figures. It is checked with each cell, and drawn once for the sweep."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

from basinlab.measurements.kit.base import CellContext, Measurement, Settings

AUTO_CELLS = 12  # a page has no more panels


class FigureSettings(Settings):
    enabled: bool
    draw: Annotated[
        list[Any] | None, BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)
    ]


def wanted(context: CellContext, figures: Sequence[str], by_default: bool) -> bool:
    """Whether to save what one of these figures needs: where it was chosen, or would be drawn unasked."""
    settings: FigureSettings = context.settings["figures"]
    if settings.draw is None:
        return settings.enabled and by_default and context.number < AUTO_CELLS
    names = [entry if isinstance(entry, str) else next(iter(entry)) for entry in settings.draw]
    return settings.enabled and any(name in figures for name in names)


MEASUREMENT = Measurement(FigureSettings, lambda settings, context: settings, None)
