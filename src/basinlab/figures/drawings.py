"""A figure as files. The same sweep gives the same bytes; only the provenance file names its runs."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from basinlab.errors import InputError, StoreError, one_line
from basinlab.figures.kit.joining import JoinedResults
from basinlab.measurements.kit.results import Results
from basinlab.store.export import write_table

if TYPE_CHECKING:
    from basinlab.figures.catalogue import Choice

FORMATS = ("pdf", "svg", "png")
PRINT_DPI, SCREEN_DPI = 300, 160


@dataclass(frozen=True)
class Drawing:
    """A drawn figure, as the contents of its files."""

    name: str
    about: dict[str, Any]  # the figure, its options, caption, cells, width in inches, and if it is timed
    files: dict[str, bytes]  # by suffix


def csv_bytes(table: pd.DataFrame) -> bytes:
    """Returns the contents of a table's CSV file."""
    with tempfile.TemporaryDirectory() as folder:
        write_table(table, Path(folder, "table.csv"))
        return Path(folder, "table.csv").read_bytes()


def draw(results: Results, choice: "Choice", formats: Sequence[str], dpi: int) -> Drawing:
    """Draws a figure, and renders it in each of `formats`."""
    sheet = choice.plot.sheet(results, **choice.options)
    files = {"csv": csv_bytes(sheet.table)} | {suffix: sheet.rendered(suffix, dpi) for suffix in formats}
    about = {
        "figure": choice.plot.name,
        "options": choice.options,
        "shows": "" if isinstance(results, JoinedResults) else choice.plot.shows(results, sheet),
        "caption": f"{choice.plot.caption} {sheet.note}".strip(),
        "cells": sheet.cells,
        "inches": float(sheet.figure.get_figwidth()),
        "timed": choice.plot.timed,
    }
    return Drawing(choice.name, about, files)


def draw_all(
    results: Results, choices: Iterable["Choice"], formats: Sequence[str], dpi: int
) -> tuple[list[Drawing], dict[str, str]]:
    """Returns the drawings, and the reason for each figure that failed. A failure does not stop the rest."""
    drawings, faults = [], {}
    for choice in choices:
        try:
            drawings.append(draw(results, choice, formats, dpi))
        except StoreError:
            raise
        except Exception as error:
            faults[choice.name] = str(error) if isinstance(error, InputError) else one_line(error)
    return drawings, faults


def style_files(results: Results) -> list[Path]:
    """Returns the Matplotlib style files that the sweep's `figures.draw` names."""
    chosen = (each.asked.get("figures", {}).get("draw") or () for each in results.manifest.cells)
    options = (
        each for draw in chosen for entry in draw if isinstance(entry, dict) for each in entry.values()
    )
    paths = (Path(name).expanduser() for name in {each.get("style") for each in options if each} - {None})
    return sorted(path for path in paths if path.is_file())


@cache
def _drawn_with() -> str:
    return ", ".join(f"{name} {version(name)}" for name in ("basinlab", "matplotlib", "pandas"))


def _origin(results: Results, cells: Sequence[int]) -> dict[str, Any]:
    runs = {str(cell): results.listing(cell).run_id for cell in cells}
    return {"study": results.name, "sweep": results.id, **results.provenance, "run_ids": runs}


def provenance(results: Results, drawing: Drawing) -> bytes:
    """Returns the contents of a figure's JSON file, which says how it was made."""
    about = {key: value for key, value in drawing.about.items() if key != "cells"}
    cells = drawing.about["cells"]
    if isinstance(results, JoinedResults):
        drawn = [results.origins[cell] for cell in cells]
        about["sweeps"] = {
            label: _origin(sweep, [cell for source, cell in drawn if source is sweep])
            for label, sweep in results.sweeps.items()
        }
    else:
        about |= _origin(results, cells)
    return json.dumps(about | {"drawn_with": _drawn_with()}, indent=1, ensure_ascii=False).encode()


def files_of(results: Results, drawings: Sequence[Drawing]) -> dict[str, bytes]:
    """Returns the contents of each figure's images, CSV file and JSON file, by file name."""
    return {
        f"{each.name}.{suffix}": content
        for each in drawings
        for suffix, content in (each.files | {"json": provenance(results, each)}).items()
    }
