"""The values behind the report's interactive charts, and the plotting library, packed for the page.

They go in as gzip in base64. That keeps the page small, and no text of a user's can end a script early.
"""

import base64
import gzip
import hashlib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import is_dataclass, replace
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from basinlab.figures.kit import palette
from basinlab.figures.kit.cells import trained_cells
from basinlab.measurements.kit.charts import (
    Card,
    Chart,
    ChartAxis,
    Exploration,
    Marks,
    along_training,
    loss_chart,
    needs_log,
)
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.settings import cell_words, key_words
from basinlab.measurements.kit.text import value_text
from basinlab.measurements.registry import MEASUREMENTS
from basinlab.report.tables import MOST_CELLS, column_words, interval_stem, main_metrics, setting_keys
from basinlab.store import records

MOST_EXPLORED, MOST_MEMBERS, MOST_CARDS = 24, 2000, 200  # cells; and in each, points and learning curves
DIGITS = 4  # that are kept of the differences within an array


def _rounded(values: np.ndarray) -> list:
    """Returns nested lists that are short as JSON. What is not finite becomes null."""
    if values.dtype.kind != "f":
        return values.tolist()
    finite = values[np.isfinite(values)].astype(float)
    spread = np.ptp(finite) if finite.size else 0
    digits = DIGITS + (math.ceil(math.log10(abs(finite).max() / spread)) if spread else 2)
    flat = [float(f"{each:.{digits}g}") if math.isfinite(each) else None for each in values.ravel().tolist()]
    return np.array(flat, object).reshape(values.shape).tolist()


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {name: each for name, each in vars(value).items() if each is not None}
    return _rounded(np.asarray(value))


def _packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 5, mtime=0)).decode()


def _packed_json(value: Any) -> str:
    return _packed(json.dumps(value, default=_plain, separators=(",", ":"), allow_nan=False).encode())


def script_hash(source: bytes) -> str:
    """Returns the name by which the page's content security policy allows a script."""
    return f"sha256-{base64.b64encode(hashlib.sha256(source).digest()).decode()}"


@cache
def library() -> tuple[str, str]:
    """Returns plotly.js from Plotly's Python package, packed, and its `script_hash`."""
    source = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))).read_bytes()
    return _packed(source), script_hash(source)


def _dimension(label: str, values: Sequence[Any]) -> dict[str, Any]:
    """Describes a setting as an axis. The widths of one hidden layer, as in [8], count as numbers."""
    texts = [*map(value_text, values)]
    single = [each[0] if isinstance(each, list) and len(each) == 1 else each for each in values]
    if all(type(each) in (int, float) and math.isfinite(each) for each in single):
        log = 0 < 8 * min(single) <= max(single)
        return {"axis": ChartAxis(label, log), "values": single, "texts": texts}
    ticks = list(dict.fromkeys(texts))
    return {"axis": ChartAxis(label, ticks=ticks), "values": [*map(ticks.index, texts)], "texts": texts}


def packed_cells(results: Results, with_test: bool) -> str:
    """Returns each cell's settings and main metrics, for the filters and the charts that compare cells."""
    cells, metrics = results.cells.head(MOST_CELLS), []
    for name in main_metrics(results, with_test):
        values, stem = cells[name].astype(float), interval_stem(name, cells.columns)
        columns = {"values": name} | ({"low": f"{stem}_low", "high": f"{stem}_high"} if stem else {})
        exact = {
            key: [v if math.isfinite(v) else None for v in cells[c].astype(float)]
            for key, c in columns.items()
        }
        log = needs_log(values) and "share" not in name and "accuracy" not in name
        metrics.append({"axis": ChartAxis(column_words("cells", name), log)} | exact)
    configs = results.configs[:MOST_CELLS]
    return _packed_json(
        {
            "settings": [
                _dimension(key_words(k), [c.get(k) for c in configs]) for k in setting_keys(results)
            ],
            "swept": len(results.varied),
            "metrics": metrics,
            "names": [cell_words(results, cell) for cell in cells["cell"]],
            "members": [int(each.summary.get("members", 0)) for each in results.manifest.cells],
            "colours": [palette.chart_colour(number) for number in range(-2, palette.COLOURS)],
        }
    )


def _training_charts(members: pd.DataFrame, curves: Mapping[str, np.ndarray]) -> list[Chart]:
    """Returns the spread of the members' learning curves, and each member's final loss."""
    if (alive := members[members["status"] != "diverged"]).empty:
        return []
    left_out = f" The {len(members) - len(alive):,} that diverged are left out." * (len(alive) < len(members))
    bands = []
    for colour, metric in enumerate(name for name in ("loss", "validation_loss") if name in curves):
        low, middle, high = np.quantile(curves[metric][alive["member"]], [0.05, 0.5, 0.95], axis=0)
        bands.append(Marks("line", curves["epoch"], middle, colour, column_words("cells", metric), low, high))
    caption = f"The median loss of the members. The band holds the middle 90% of them.{left_out}"
    log = needs_log(np.array([(each.low, each.high) for each in bands]))
    ranks = np.unique(np.linspace(0, len(alive) - 1, MOST_MEMBERS).round().astype(int))
    shown = alive.sort_values("loss", kind="stable").iloc[ranks]
    minima = shown["minimum"].tolist() if "minimum" in shown else None
    points = Marks("points", ranks + 1, shown["loss"], cards=minima, members=shown["member"])
    some = f" Only {len(shown):,} evenly spaced members are shown." * (len(shown) < len(alive))
    return [
        *([along_training("Learning curves", caption, "loss", bands, log)] * (len(curves["epoch"]) > 1)),
        Chart(
            "Members",
            f"The final training loss of each member, from the lowest.{left_out}{some} Click a member.",
            ChartAxis("rank"),
            ChartAxis("final training loss", needs_log(shown["loss"])),
            [points],
        ),
    ]


def _joined(first: Card, second: Card) -> Card:
    return Card(
        first.title or second.title,
        {**first.facts, **second.facts},
        [*first.charts, *second.charts],
        [*first.remarks, *second.remarks],
        second.member if first.member is None else first.member,
        {**first.overlays, **second.overlays},
    )


def _explorers(results: Results, cell: int) -> list[Callable[[Results, int], Exploration]]:
    analyses = results.listing(cell).analyses
    return [each.explore for key, each in MEASUREMENTS.items() if each.explore and key in analyses]


def exploration(results: Results, cell: int) -> Exploration:
    """Returns all that can be explored in a cell. The charts of the measurements that ran last come first."""
    curves, cards = results.files(cell).arrays(records.CURVES), dict[int, Card]()
    charts = _training_charts(results.cell_members(cell), curves)
    for explore in _explorers(results, cell):
        offered = explore(results, cell)
        charts = [*offered.charts, *charts]
        cards |= {n: _joined(cards.get(n, Card()), card) for n, card in offered.cards.items()}
    for number, card in sorted(cards.items(), key=lambda item: not item[1].charts)[:MOST_CARDS]:
        if card.member is not None:
            cards[number] = replace(card, charts=[*card.charts, loss_chart(curves, card.member)])
    return Exploration(charts, cards)


def has_charts(results: Results) -> bool:
    """Returns whether the page needs plotly.js. It does not for a single cell that left nothing to draw."""
    first, *others = results.manifest.cells
    if others or first.summary.get("diverged", 0) < first.summary.get("members", 0):
        return True
    return bool(first.run_id and exploration(results, 0).charts)


def packed_explorations(results: Results, first: Sequence[int], room: int) -> dict[int, str]:
    """Returns the `exploration` of as many cells as fit in `room` bytes, by cell.

    Those with the most measurements to explore come first, and among them the cells `first`.
    """
    cells = dict.fromkeys([*first, *(cell for cell in trained_cells(results) if cell < MOST_CELLS)])
    packed = {}
    for cell in sorted(cells, key=lambda cell: -len(_explorers(results, cell)))[:MOST_EXPLORED]:
        text = _packed_json(exploration(results, cell))
        if (room := room - len(text)) < 0:
            break
        packed[cell] = text
    return packed
