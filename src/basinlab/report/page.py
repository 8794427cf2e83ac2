"""One self-contained page for a sweep: what was run, its figures and its tables. It names no run."""

import base64
import math
import shlex
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from basinlab.figures.drawings import Drawing
from basinlab.measurements.kit.columns import explanation
from basinlab.measurements.kit.remarks import SCORES, derived_remark, training_remark
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import TRAINING_METRICS, value_text
from basinlab.measurements.registry import COLUMNS, MEASUREMENTS
from basinlab.report.pooled import best_remark, best_row, pooled_remark
from basinlab.report.summary import MADE_BY_0_1

MOST_CELLS, MOST_ROWS = 1000, 100


class Table(NamedTuple):
    """A table as the page shows it."""

    headers: list[str]
    rows: list[list[str]]
    length: int  # before it was cut
    meanings: dict[str, str]  # by column


def _text(value: Any) -> str:
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e9 else f"{value:.5g}"
    return str(value)


def _table(table: str, frame: pd.DataFrame, most: int) -> Table:
    """An estimate and the two ends of its interval share a column."""
    shown = frame.head(most)
    columns = {str(name): [_text(value) for value in shown[name].tolist()] for name in shown}
    for stem in [name.removesuffix("_low") for name in columns if name.endswith("_low")]:
        centre = next((n for n in (f"{stem}_mean", f"{stem}_share", stem) if n in columns), None)
        if centre and f"{stem}_high" in columns:
            parts = zip(columns[centre], columns.pop(f"{stem}_low"), columns.pop(f"{stem}_high"), strict=True)
            columns[centre] = [v if low == high else f"{v} [{low}, {high}]" for v, low, high in parts]
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    meanings = {name: text for name in columns if (text := explanation(COLUMNS, table, name))}
    return Table(list(columns), rows, len(frame), meanings)


def _cells(results: Results) -> pd.DataFrame:
    listings = results.manifest.cells
    names = dict.fromkeys(name for each in listings for name in results.summary(each.cell))
    summaries = sorted(names, key=lambda name: name.startswith(("finished", "converged", "diverged_")))
    keys = [*results.varied, *results.derived]
    settings = {key: [value_text(each.config.get(key)) for each in listings] for key in keys}
    table = results.cells[["cell", *summaries, *(["error"] if "error" in results.cells else [])]]
    return pd.concat(
        [table[["cell"]], pd.DataFrame(settings, table.index), table.drop(columns="cell")], axis=1
    )


def _pooled(results: Results) -> Table:
    table = results.pool(*results.pooled_keys)
    keys = [key for key in ("cells", *results.varied, *results.derived) if key in table]
    summaries = [name for name in _cells(results) if name in table and name not in ("cell", *keys)]
    return _labelled(_table("cells", table[keys].map(value_text).join(table[summaries]), MOST_CELLS))


def _labelled(cells: Table) -> Table:
    """The headers stay the column names of `sweep.cells`, and say so where they are of the training set."""
    stems = tuple(f"{metric}_" for metric in TRAINING_METRICS)
    return cells._replace(headers=[f"training {h}" if h.startswith(stems) else h for h in cells.headers])


def _settings(results: Results) -> dict[str, str]:
    """Every key that is set, with the values that it took. Those of an analysis that is off are left out."""
    found: dict[str, dict[str, None]] = {}
    for each in results.manifest.cells:
        for key, value in each.config.items():
            if value is not None and each.config.get(f"{key.partition('.')[0]}.enabled", True):
                found.setdefault(key, {})[value_text(value)] = None
    return {key: ", ".join([*values][:12]) + " …" * (len(values) > 12) for key, values in found.items()}


def report(
    results: Results,
    drawings: Sequence[Drawing],
    faults: Mapping[str, str],
    tables: Mapping[str, pd.DataFrame],
) -> bytes:
    """Returns the HTML report. `faults` gives the reason for each figure that was not drawn."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    # Where the results are kept is no part of what was run.
    words = [word for word in shlex.split(results.provenance["command"]) if not word.startswith("store=")]
    with_data = {each.data_run_id: each.cell for each in results.manifest.cells}
    remarks = [derived_remark(results), training_remark(results), *map(SCORES.get, results.cells)]
    return template.render(
        study=results.name,
        command=shlex.join(words),
        provenance=results.provenance,
        version_note=MADE_BY_0_1 if results.manifest.made_by_0_1 else "",
        members=sum(int(each.summary.get("members", 0)) for each in results.manifest.cells),
        varied=results.varied,
        derived=results.derived,
        data=dict.fromkeys(results.data(cell).describe() for cell in [*with_data.values()][:12]),
        figures=[(each, base64.b64encode(each.files["png"]).decode()) for each in drawings],
        faults=faults,
        cells=_labelled(_table("cells", _cells(results), MOST_CELLS)),
        pooled=(_pooled(results), pooled_remark(results)) if results.pooled_keys else None,
        best="" if (best := best_row(results)) is None else best_remark(best),
        remarks=[*filter(None, remarks)],
        notes=[note for each in MEASUREMENTS.values() for note in each.notes(results, "")],
        captions={name: text for each in MEASUREMENTS.values() for name, text in each.captions.items()},
        tables={name: _table(name, table, MOST_ROWS) for name, table in tables.items() if len(table)},
        settings=_settings(results),
    ).encode()
