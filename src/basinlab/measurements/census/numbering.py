"""Gives minima numbers that hold across the cells of a landscape, and judges "best" across them too."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from basinlab.analysis.census import Ends, at_best, best_columns, is_tied, match_minima
from basinlab.analysis.intervals import Design
from basinlab.build.planes import landscape_settings
from basinlab.measurements.census import SETTLED
from basinlab.measurements.kit.base import Subject
from basinlab.runner import keys
from basinlab.store import records
from basinlab.store.results import Results


def _landscape(subject: Subject) -> str:
    return keys.digest(landscape_settings(subject.spec), subject.data.digest)


def members_at_levels(results: Results, cell: int, levels: np.ndarray) -> pd.DataFrame:
    """The census's members, each placed one with `levels[minimum]` for its loss.

    Ends on their way to infinity stop at slightly different losses, so a cell's own loss for the sweep's
    best minimum can miss the best.
    """
    members = results.cell_table(cell, "members", "census")
    members = members.rename(columns={new: old for old, new in SETTLED.items()})
    placed = members["minimum"] >= 0
    return members.assign(
        loss=np.where(placed, np.append(levels, np.nan)[members["minimum"]], members["loss"])
    )


def number_minima(results: Results, subjects: Sequence[Subject]) -> None:
    groups: dict[str, list[int]] = defaultdict(list)
    for subject in subjects:
        if "census" in results.listing(subject.number).analyses:
            groups[_landscape(subject)].append(subject.number)
    for landscape, cells in enumerate(groups.values()):
        ends = [
            Ends.from_arrays(results.files(cell, "census").arrays(records.ARRAYS, prefix="ends."))
            for cell in cells
        ]
        best, unsettled = (
            float(np.fmin.reduce([results.listing(cell).summary[name] for cell in cells]))
            for name in ("best_loss", "unsettled_loss_min")
        )
        matched = match_minima(ends)
        for cell, numbers, found in zip(cells, matched.numbers, ends, strict=True):
            if not np.isnan(best):
                _judge_best(results, cell, found, matched.representatives.loss[numbers], best, unsettled)
            listing = results.listing(cell)
            listing.minima, listing.landscape = numbers.tolist(), landscape


def _judge_best(
    results: Results, cell: int, found: Ends, levels: np.ndarray, best: float, unsettled: float
) -> None:
    """Set the cell's `best_` figures by the sweep's `best` loss, and its `levels` of the cell's minima.

    `unsettled` is the lowest loss of an unsettled member in any cell of the landscape, or NaN.
    """
    summary, scale = results.listing(cell).summary, found.loss_scale
    minima = {"verdict": found.verdict, "minimum": np.arange(len(levels))}
    own = at_best(minima | {"loss": found.loss}, scale, summary["best_loss"])
    shared = at_best(minima | {"loss": levels}, scale, best)
    if is_tied(summary["best_loss"], best, scale) and (own == shared).all() and not unsettled < best:
        summary["best_loss"] = best  # the stored share stands, so nothing need be read or logged
        return
    design = Design(**results.notes(cell, "census")["design"])
    figures = best_columns(members_at_levels(results, cell, levels), design, scale, best, unsettled)
    summary |= figures
    results.store.log(results.files(cell).run_id, figures)
