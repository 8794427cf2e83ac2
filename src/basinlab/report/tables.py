"""The report's tables as text: the short ones that it shows, and the whole ones that it folds away."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from rich.cells import cell_len

from basinlab.analysis.selection import ACCURACY_SCORE, RMSE_SCORE
from basinlab.figures.kit.memo import per_sweep
from basinlab.figures.kit.palette import colour
from basinlab.measurements.kit.columns import explanation
from basinlab.measurements.kit.minima import first_colour, minimum_id
from basinlab.measurements.kit.remarks import recorded_metrics
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.settings import key_meaning, key_words
from basinlab.measurements.kit.text import TRAINING_METRICS, interval, metric_words, value_text
from basinlab.measurements.registry import COLUMNS, MEASUREMENTS
from basinlab.report.summary import main_names
from basinlab.store.settings import training_keys

MOST_CELLS, MOST_ROWS, SHORT_ROWS = 1000, 100, 24
# In characters of a printed table. A text that is longer than LONGEST is broken.
PAGE_WIDTH, PADDING, LONGEST = 112, 2, 24
_COUNTS = ("members", "converged", "diverged")


class ReportColumn(NamedTuple):
    """A column as the page shows it. An estimate and the two ends of its interval are one column."""

    name: str
    header: str
    meaning: str
    texts: list[str]
    colours: list[str] | None = None  # of a swatch before each text
    has_intervals: bool = False

    @property
    def width(self) -> int:
        """The number of characters that it needs in print, where an interval stands under its estimate."""
        lines = [line for text in self.texts for line in text.split(" ", self.has_intervals)]
        longest = max(map(cell_len, [*re.split(r"(?<=[ ._])", self.header), *lines]))
        return (longest if self.has_intervals else min(longest, LONGEST)) + PADDING + 2 * bool(self.colours)

    @property
    def wraps(self) -> bool:
        """Whether its texts are broken into lines. Numbers never are."""
        return not self.has_intervals and max(map(cell_len, self.texts)) > LONGEST


class ReportTable(NamedTuple):
    """A table as the page shows it.

    Attributes:
        columns: All its columns.
        keys: The number of leading columns that identify a row.
        cells: The cell of each row.
        length: Its number of rows before it was cut.
    """

    columns: list[ReportColumn]
    keys: int
    cells: list[int]
    length: int

    @property
    def parts(self) -> list[list[ReportColumn]]:
        """Its columns in groups that each fit across an A4 page. Each group repeats the leading columns."""
        leading = self.columns[: self.keys]
        room = PAGE_WIDTH - sum(column.width for column in leading)
        parts, left = [list(leading)], room
        for column in self.columns[self.keys :]:
            if (width := column.width) > left:
                parts.append(list(leading))
                left = room
            parts[-1].append(column)
            left -= width
        return parts


def _text(value: Any) -> str:
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e9 else f"{value:.5g}"
    return str(value)


def interval_stem(name: str, columns: Sequence[str] | pd.Index) -> str | None:
    """Returns what the names of the two ends of a column's interval begin with, if it has one."""
    for stem in (name, name.removesuffix("_mean"), name.removesuffix("_share")):
        centre = next((each for each in (f"{stem}_mean", f"{stem}_share", stem) if each in columns), None)
        if centre == name and f"{stem}_low" in columns and f"{stem}_high" in columns:
            return stem
    return None


def _with_interval(value: float, low: float, high: float, short: bool) -> str:
    if short:
        return interval({"_mean": value, "_low": low, "_high": high}, "")
    ends = _text(low), _text(high)
    return _text(value) if low == high or math.isnan(value) else f"{_text(value)} [{ends[0]}, {ends[1]}]"


def column_words(table: str, name: str) -> str:
    """Returns the header of a column in a short table."""
    return metric_words(name.removesuffix("_mean")) if table == "cells" else name.replace("_", " ")


def _header(table: str, name: str) -> str:
    """A whole table keeps the names of the exported columns, and says which are of the training set."""
    trained = table == "cells" and name.startswith(tuple(f"{metric}_" for metric in TRAINING_METRICS))
    return f"training {name}" if trained else name


def _meaning(results: Results, table: str, name: str) -> str:
    if text := explanation(COLUMNS, table, name):
        return text
    if (metric := name.removesuffix("_mean")) in recorded_metrics(results):
        return (
            f"The user's own metric {metric} after training: its mean over the members that did not diverge."
        )
    return "A column that this version of basinlab does not store."


def _column(results: Results, table: str, rows: pd.DataFrame, name: str, short: bool) -> ReportColumn:
    header, meaning = (column_words if short else _header)(table, name), _meaning(results, table, name)
    if stem := interval_stem(name, rows.columns):
        triples = rows[[name, f"{stem}_low", f"{stem}_high"]].astype(float).itertuples(index=False)
        texts = [_with_interval(value, low, high, short) for value, low, high in triples]
        return ReportColumn(name, header, meaning, texts, has_intervals=True)
    if table == "cells" or not re.fullmatch(r"(\w+_)?minimum(_[ab])?", name):
        return ReportColumn(name, header, meaning, [*map(_text, rows[name].tolist())])
    minima = list(zip(rows["cell"].tolist(), rows[name].fillna(-1).astype(int).tolist(), strict=True))
    texts = [minimum_id(results, cell, n) if n >= 0 else "−1" for cell, n in minima]
    colours = [colour(first_colour(results, cell) + n) if n >= 0 else "" for cell, n in minima]
    return ReportColumn(name, header, meaning, texts, colours)


def _table(
    results: Results,
    table: str,
    frame: pd.DataFrame,
    most: int,
    names: Sequence[str] | None,
    settings: Mapping[str, list[Any]] | None = None,
) -> ReportTable:
    """Makes a short table of the columns `names`, or with None the whole one. Each cell gets some rows."""
    rows = frame.groupby("cell").head(max(1, most // frame["cell"].nunique())).head(most)
    cells, short = rows["cell"].tolist(), names is not None
    stems = filter(None, (interval_stem(str(name), rows.columns) for name in rows))
    ends = {f"{stem}_{end}" for stem in stems for end in ("low", "high")}
    shown = [name for name in (names or rows) if name in rows and name != "cell" and name not in ends]
    columns = [_column(results, table, rows, n, short) for n in shown if not short or rows[n].notna().any()]
    if settings is None:
        keys = setting_keys(results)
        settings = {key: [results.listing(cell).config.get(key) for cell in cells] for key in keys}
    set_by = [
        ReportColumn(k, key_words(k) if short else k, key_meaning(k), [*map(value_text, values[: len(rows)])])
        for k, values in settings.items()
    ]
    first = _column(results, table, rows, "cell", short)
    if table == "cells":
        return ReportTable([first, *set_by, *columns], 1, cells, len(frame))
    return ReportTable([first, *columns[:1], *set_by, *columns[1:]], 2, cells, len(frame))


@per_sweep
def setting_keys(results: Results) -> list[str]:
    """Returns the keys that differ between the cells, apart from the automatic settings of analyses."""
    return [*results.varied, *training_keys(results.derived, results.configs)]


def main_metrics(results: Results, with_test: bool) -> list[str]:
    """Returns the columns of `sweep.cells` that training and each measurement put forward."""
    names, cells = [f"{metric}_mean" for metric in main_names(results, with_test)], results.cells
    counts = [name for name in _COUNTS[1:] if name in cells and cells[name].any()]
    names += [RMSE_SCORE, *([ACCURACY_SCORE] if "diverged" in counts else [])]
    names += [name for each in MEASUREMENTS.values() for name in each.main_columns.get("cells", ())]
    return [name for name in dict.fromkeys([*names, *counts]) if name in cells and cells[name].notna().any()]


def _short_columns(results: Results, with_test: bool) -> list[str]:
    """The counts of members come first, since a mean cannot be read without them."""
    return sorted(["members", *main_metrics(results, with_test)], key=lambda name: name not in _COUNTS)


def _summaries(results: Results) -> list[str]:
    names = dict.fromkeys(name for each in results.manifest.cells for name in results.summary(each.cell))
    return sorted(names, key=lambda name: name.startswith(("finished", "converged", "diverged")))


def cell_tables(results: Results, with_test: bool) -> tuple[ReportTable, ReportTable]:
    """Returns the short table of the cells, and the whole one."""
    errors = ["error"] if "error" in results.cells else []
    frame = results.cells[["cell", *_summaries(results), *errors]]
    every = {
        key: [config.get(key) for config in results.configs] for key in (*results.varied, *results.derived)
    }
    return (
        _table(results, "cells", frame, MOST_CELLS, [*_short_columns(results, with_test), *errors]),
        _table(results, "cells", frame, MOST_CELLS, None, every),
    )


def pooled_tables(results: Results, with_test: bool) -> tuple[ReportTable, ReportTable]:
    """Returns the same for the cells merged over the splits of the data."""
    pooled = results.pool(*results.pooled_keys)
    frame = pooled[["cell", *(name for name in _summaries(results) if name in pooled)]]
    settings = {key: pooled[key].tolist() for key in setting_keys(results) if key in pooled}
    texts = [", ".join(map(str, cells)) for cells in pooled["cells"][:MOST_CELLS]]
    merged = ReportColumn("cells", "cells", "The cells that the row merges.", texts)
    short, whole = (
        _table(results, "cells", frame, MOST_CELLS, names, settings)
        for names in (_short_columns(results, with_test), None)
    )
    short.columns[0] = whole.columns[0] = merged
    return short, whole


def measured_tables(
    results: Results, name: str, frame: pd.DataFrame
) -> tuple[ReportTable | None, ReportTable]:
    """Returns a measurement's table in short, if any measurement names its main columns, and whole."""
    main = [column for each in MEASUREMENTS.values() for column in each.main_columns.get(name, ())]
    short = _table(results, name, frame, SHORT_ROWS, list(dict.fromkeys(main))) if main else None
    return short, _table(results, name, frame, MOST_ROWS, None)
