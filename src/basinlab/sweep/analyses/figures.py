"""The sweep's choice of figures. It is checked with each cell, and drawn once for the sweep."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from basinlab.store.records import Findings
from basinlab.sweep.analyses.base import Analysis, Settings, Subject


class FigureSettings(Settings):
    enabled: bool
    draw: Annotated[
        list[Any] | None, BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)
    ]

    @property
    def names(self) -> list[str]:
        return [entry if isinstance(entry, str) else next(iter(entry)) for entry in self.draw or ()]


def _resolve(settings: FigureSettings, subject: Subject) -> FigureSettings:
    if settings.draw:
        from basinlab.figures.catalogue import parse  # imports Matplotlib

        parse(settings.draw)
    return settings


ANALYSIS = Analysis(FigureSettings, _resolve, lambda *_: Findings(), ())
