"""Gives minima numbers that hold across the cells of a landscape, and judges "best" across them too."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from basinlab.analysis.intervals import Design
from basinlab.measurements.census.results import members_at_levels, stored_ends
from basinlab.measurements.kit.base import CellContext
from basinlab.measurements.kit.results import Results

if TYPE_CHECKING:
    from basinlab.analysis.census import EndPoints


def _landscape(context: CellContext) -> str:
    from basinlab.build.planes import landscape_settings

    return json.dumps([landscape_settings(context.spec), context.data.digest], sort_keys=True)


def number_minima(results: Results, contexts: Sequence[CellContext]) -> None:
    from basinlab.analysis.census import match_minima

    groups: dict[str, list[int]] = defaultdict(list)
    for context in contexts:
        if "census" in results.listing(context.number).analyses:
            groups[_landscape(context)].append(context.number)
    for landscape, cells in enumerate(groups.values()):
        ends = [stored_ends(results, cell) for cell in cells]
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
    results: Results, cell: int, found: EndPoints, levels: np.ndarray, best: float, unsettled: float
) -> None:
    """Set the cell's `best_` figures by the sweep's `best` loss, and its `levels` of the cell's minima.

    `unsettled` is the lowest loss of an unsettled member in any cell of the landscape, or NaN.
    """
    from basinlab.analysis.census import at_best, best_columns, is_tied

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
