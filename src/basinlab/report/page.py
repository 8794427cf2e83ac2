"""A sweep's report: one page that needs no network, and no manual to be understood."""

import base64
import shlex
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

import jinja2
import pandas as pd
from markupsafe import Markup, escape

from basinlab.figures.drawings import Drawing
from basinlab.measurements.kit.remarks import derived_remark, training_remark
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.settings import cell_words, key_meaning
from basinlab.measurements.kit.text import value_text
from basinlab.measurements.registry import MEASUREMENTS
from basinlab.report import exploring, tables
from basinlab.report.opening import opening
from basinlab.report.pooled import best_row, pooled_remark
from basinlab.report.summary import MADE_BY_0_1, data_descriptions
from basinlab.report.words import Glossary

MOST_BYTES = 9_800_000  # no more cells are made explorable once the page would pass this size
MOST_LISTED = 12  # data sets, and values of one setting


def _source(name: str) -> str:
    return (files(__package__) / name).read_text("utf-8")


def _breakable(name: str) -> Markup:
    """Lets a long name break after its dots and underscores."""
    return escape(name).replace("_", Markup("_<wbr>")).replace(".", Markup(".<wbr>"))


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["breakable"] = _breakable
    return environment.from_string(_source("page.html"))


def _settings(results: Results) -> dict[str, str]:
    """Returns each key that is set, with its values. Those of an analysis that is off are left out."""
    found: dict[str, dict[str, None]] = {}
    for each in results.manifest.cells:
        for key, value in each.config.items():
            if value is not None and each.config.get(f"{key.partition('.')[0]}.enabled", True):
                found.setdefault(key, {})[value_text(value)] = None
    return {
        key: ", ".join([*values][:MOST_LISTED]) + " …" * (len(values) > MOST_LISTED)
        for key, values in found.items()
    }


def report(
    results: Results,
    drawings: Sequence[Drawing],
    faults: Mapping[str, str],
    measured: Mapping[str, pd.DataFrame],
) -> bytes:
    """Returns the HTML report.

    Args:
        results: The sweep.
        drawings: Its figures, each with a PNG file.
        faults: The reason for each figure that was not drawn, by its name.
        measured: The tables that its measurements made, by name.
    """
    # A report is passed on to others, so it does not say where the results are kept.
    words = [word for word in shlex.split(results.provenance["command"]) if not word.startswith("store=")]
    with_data = {each.data_run_id: each.cell for each in results.manifest.cells}
    # Where validation data chooses a cell, only that cell's test metric is put forward, to keep it a test.
    summary, with_test = opening(results), best_row(results) is None
    script = _source("page.js")
    library, library_hash = exploring.library() if exploring.has_charts(results) else ("", "")
    values = {
        "study": results.name,
        "opening": summary,
        "command": shlex.join(words),
        "sweep": results.id[:8],
        "provenance": results.provenance,
        "data": data_descriptions(map(results.data, [*with_data.values()][:MOST_LISTED])),
        "figures": [(each, base64.b64encode(each.files["png"]).decode()) for each in drawings],
        "faults": faults,
        "cells": tables.cell_tables(results, with_test),
        "pooled": tables.pooled_tables(results, with_test) if results.pooled_keys else None,
        "pooled_remark": pooled_remark(results),
        "remarks": [*filter(None, [derived_remark(results), training_remark(results)])],
        "notes": [MADE_BY_0_1] * results.manifest.made_by_0_1
        + [note for each in MEASUREMENTS.values() for note in each.notes(results, "")],
        "captions": {name: text for each in MEASUREMENTS.values() for name, text in each.captions.items()},
        "tables": {name: tables.measured_tables(results, name, t) for name, t in measured.items() if len(t)},
        "settings": _settings(results),
        "key_meaning": key_meaning,
        "glossary": Glossary(results),
        "style": _source("page.css"),
        "script": script,
        "script_hashes": [*filter(None, [exploring.script_hash(script.encode()), library_hash])],
        "library": library,
        "packed_cells": exploring.packed_cells(results, with_test),
    }
    page, end, rest = _template().render(values).encode().rpartition(b"</body>")
    explored = exploring.packed_explorations(results, summary.best_cells, MOST_BYTES - len(page))
    for cell, text in explored.items():
        element = Markup('<script type="text/plain" data-cell="{}" data-name="{}">{}</script>\n')
        page += element.format(cell, cell_words(results, cell), text).encode()
    return page + end + rest
