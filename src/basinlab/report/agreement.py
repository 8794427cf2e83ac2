"""How far a sweep that was trained again agrees with the original."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from basinlab.analysis.pooling import estimate_columns
from basinlab.figures.kit.cells import trained_cells
from basinlab.measurements.kit.base import Printer
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import estimate, number

# Values this close count as the same. Float32 rounds at 1e-7, and sums over examples lose a digit or two.
RELATIVE, ABSOLUTE = 1e-5, 1e-9
MOST_SHOWN = 20
VERDICTS = {
    "identical": "Every member ended on the same weights, bit for bit, and every result is the same.",
    "consistent": (
        "The runs are not identical, but wherever a result has a 95% interval, the two intervals overlap. "
        "Another processor or library can round differently, and training can amplify that."
    ),
    "different": "A cell failed, or the two 95% intervals of some result do not overlap.",
}


@dataclass(frozen=True)
class Agreement:
    """A comparison of a sweep with the same sweep trained again.

    Attributes:
        sweep_id: The id of the new sweep.
        cells: A row for each cell: its `verdict`, its `members`, how many have `identical` final weights,
            and the median and largest `distance` ‖w′ − w‖ / ‖w‖ of those that diverged in neither run.
        results: A row for each cell and `result`, with its value `before` and `again` and their intervals.
            `same` says whether the values agree to five digits, and `overlap` whether the intervals meet. It
            is blank for a result that has no interval or that only one run gave.
    """

    sweep_id: str
    cells: pd.DataFrame
    results: pd.DataFrame

    @property
    def verdict(self) -> str:
        """The worst verdict of any cell: "identical", "consistent" or "different"."""
        return str(max(self.cells["verdict"], key=list(VERDICTS).index))


def _close(a: float, b: float) -> bool:
    return bool(np.isclose(a, b, RELATIVE, ABSOLUTE, equal_nan=True))


def _results(before: Mapping[str, float], again: Mapping[str, float]) -> Iterator[dict[str, Any]]:
    stems = {column: stem for stem, column in estimate_columns([before]).items()}
    ends = {f"{stem}_{end}" for stem in stems.values() for end in ("low", "high")}
    for name in (name for name in before if name not in ends):
        row: dict[str, Any] = {"result": name}
        for run, summary in (("before", before), ("again", again)):
            keys = {run: name} | {f"{run}_{end}": f"{stems.get(name)}_{end}" for end in ("low", "high")}
            row |= {column: float(summary.get(key, math.nan)) for column, key in keys.items()}
        row |= {"same": name in again and _close(row["before"], row["again"]), "overlap": None}
        if name in stems and name in again:  # an unknown end is taken at the value itself
            low = np.max([np.fmin(row[run], row[f"{run}_low"]) for run in ("before", "again")])
            high = np.min([np.fmax(row[run], row[f"{run}_high"]) for run in ("before", "again")])
            row["overlap"] = bool(row["same"] or low <= high)
        yield row


def _weights(before: Results, old: int, again: Results, new: int) -> dict[str, float]:
    a, b = before.weights(old).astype(float), again.weights(new).astype(float)
    kept = (before.cell_members(old)["status"] != "diverged") & (
        again.cell_members(new)["status"] != "diverged"
    )
    norms = np.maximum(np.linalg.norm(a[kept], axis=1), np.finfo(np.float32).tiny)
    distances = pd.Series(np.linalg.norm(a[kept] - b[kept], axis=1) / norms)
    identical = ((a == b) | (np.isnan(a) & np.isnan(b))).all(1)
    return {
        "identical": int(identical.sum()),
        "distance_median": distances.median(),
        "distance_max": distances.max(),
    }


def agreement(before: Results, again: Results) -> Agreement:
    """Compares the trained cells of `before` with the cells of `again`, in order."""
    cells, results = [], []
    for old, new in zip(map(before.listing, trained_cells(before)), again.manifest.cells, strict=True):
        rows = [{"cell": old.cell} | row for row in _results(old.summary, new.summary)]
        row = dict[str, Any](cell=old.cell, verdict="different", members=int(old.summary["members"]))
        row |= dict.fromkeys(("identical", "distance_median", "distance_max"), math.nan)
        if new.run_id:
            row |= _weights(before, old.cell, again, new.cell)
        if not (new.error and not old.error) and all(each["overlap"] is not False for each in rows):
            exact = row["identical"] == row["members"] and all(each["same"] for each in rows)
            row["verdict"] = "identical" if exact else "consistent"
        cells.append(row)
        results += rows
    return Agreement(again.id, pd.DataFrame(cells), pd.DataFrame(results))


def show_agreement(
    terminal: Printer, found: Agreement, before: Mapping[str, str], again: Mapping[str, str]
) -> None:
    """Prints the comparison. `before` and `again` are the provenance of the two sweeps."""
    same = found.results.groupby("cell")["same"].agg(["sum", "size"])
    rows = [
        [
            str(row["cell"]),
            row["verdict"],
            f"{number(row['identical'])}/{row['members']}",
            *(number(row[name]) for name in ("distance_median", "distance_max")),
            "{}/{}".format(*same.loc[row["cell"]]),
        ]
        for row in found.cells.to_dict("records")
    ]
    terminal.line()
    terminal.table(
        ["cell", "verdict", "identical members", "median distance", "largest", "same results"], rows
    )
    terminal.line("distance: between a member's final weights in the two runs, relative to their norm.")
    if len(changed := found.results[~found.results["same"]].sort_values("overlap", kind="stable")):

        def text(row: Mapping[Any, Any], run: str) -> str:
            return number(row[run], 6) if row["overlap"] is None else estimate(row, run)

        words = {True: "yes", False: "NO", None: "–"}
        terminal.line("\nThese results changed.")
        rows = [
            [str(row["cell"]), row["result"], text(row, "before"), text(row, "again"), words[row["overlap"]]]
            for row in changed.head(MOST_SHOWN).to_dict("records")
        ]
        terminal.table(["cell", "result", "in the bundle", "here", "intervals overlap"], rows)
        if len(changed) > MOST_SHOWN:
            terminal.line(f"… and {len(changed) - MOST_SHOWN:,} more, which --out writes.")
    there, here = ([*each["versions"].split(", "), each["backend"]] for each in (before, again))
    if there != here:
        only = [
            ", ".join(each for each in own if each not in other)
            for own, other in ((there, here), (here, there))
        ]
        terminal.line(f"\nThe bundle was made with {only[0]}, and this run with {only[1]}.")
    terminal.line(f"\nVerdict: {found.verdict}. {VERDICTS[found.verdict]}")
