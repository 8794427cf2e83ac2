"""The settings that choose a sweep's figures. They are checked with each cell; the runner draws them."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

from basinlab.measurements.kit.base import CellContext, Measurement, Settings

AUTO_CELLS = 12  # the most panels that a page has


class FigureSettings(Settings):
    """The config node `figures`."""

    enabled: bool
    draw: Annotated[
        list[Any] | None, BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)
    ]


def any_figure_wanted(context: CellContext, figures: Sequence[str], by_default: bool) -> bool:
    """Returns whether one of these figures will be drawn for the cell, so that its data must be saved.

    Args:
        context: The cell.
        figures: The figures' names.
        by_default: Whether they are drawn for this cell when `figures.draw` is null.
    """
    settings: FigureSettings = context.settings["figures"]
    if settings.draw is None:
        return settings.enabled and by_default and context.number < AUTO_CELLS
    names = [entry if isinstance(entry, str) else next(iter(entry)) for entry in settings.draw]
    return settings.enabled and any(name in figures for name in names)


MEASUREMENT = Measurement(FigureSettings, lambda settings, context: settings, None)
