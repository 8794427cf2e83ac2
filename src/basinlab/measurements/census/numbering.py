"""Numbers the minima, and decides which is the best, across all the cells that share a landscape."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from basinlab.analysis.intervals import Design
from basinlab.measurements.census.results import members_at_losses, stored_ends
from basinlab.measurements.kit.base import CellContext, stored_spec
from basinlab.measurements.kit.results import Results

if TYPE_CHECKING:
    from basinlab.analysis.census import EndPoints
    from basinlab.engine.landscape import Landscape


def landscape_key(context: CellContext) -> str:
    """Returns text that is the same for the cells that share a landscape."""
    from basinlab.build.planes import landscape_settings

    return json.dumps([landscape_settings(context.spec), context.data.digest], sort_keys=True)


def number_minima(results: Results, contexts: Sequence[CellContext]) -> None:
    """Matches the minima of cells with the same landscape, and lists their shared numbers."""
    groups: dict[str, list[CellContext]] = defaultdict(list)
    for context in contexts:
        if "census" in results.listing(context.number).analyses:
            groups[landscape_key(context)].append(context)
    for landscape, group in enumerate(groups.values()):
        cells = [context.number for context in group]
        for cell, changed in match_cells(results, cells, group[0].job.landscape).items():
            results.listing(cell).landscape = landscape
            if changed:
                results.store.log(results.files(cell).run_id, changed)


def match_cells(
    results: Results, cells: Sequence[int], landscape: Landscape | None = None
) -> dict[int, dict[str, float]]:
    """Numbers the minima of cells that share a landscape, in their listings. Nothing is stored.

    Args:
        results: The sweep, which is changed.
        cells: The cells' numbers.
        landscape: Their landscape. That of a built-in model is rebuilt from the store if it is needed.

    Returns:
        For each cell, the summaries that changed because another cell reached a lower minimum.
    """
    from basinlab.analysis.census import match_minima

    ends = [stored_ends(results, cell) for cell in cells]
    best, unsettled = (
        float(np.fmin.reduce([results.listing(cell).summary.get(name, np.nan) for cell in cells]))
        for name in ("best_loss", "unsettled_loss_min")
    )
    if landscape is None and any(each.is_sketched for each in ends):
        landscape = _built_in_landscape(results, cells[0])
    matched, changed = match_minima(ends, landscape), {}
    for cell, numbers, found in zip(cells, matched.numbers, ends, strict=True):
        results.listing(cell).minima = None  # so that its tables are read with the cell's own numbers
        losses = matched.representatives.loss[numbers]
        changed[cell] = {} if np.isnan(best) else _update_best(results, cell, found, losses, best, unsettled)
        results.listing(cell).minima = numbers.tolist()
    return changed


def _built_in_landscape(results: Results, cell: int) -> Landscape | None:
    """Rebuilds a stored cell's landscape, unless that would take the user's own code."""
    from basinlab.build.job import build_objective
    from basinlab.build.targets import Targets
    from basinlab.engine.landscape import Landscape

    spec, data = stored_spec(results, cell), results.data(cell)
    if spec.model.target or spec.loss.target:
        return None
    return Landscape(build_objective(spec, data, Targets()), data.inputs, data.targets, spec.loss.l2)


def _update_best(
    results: Results, cell: int, found: EndPoints, shared_losses: np.ndarray, best: float, unsettled: float
) -> dict[str, float]:
    """Updates a cell's `best_loss` and `best_share`, so that they refer to the best minimum of any cell.

    Args:
        results: The sweep, which is changed.
        cell: The cell's number.
        found: The representatives of the cell's groups.
        shared_losses: For each of those groups, the loss of the sweep's minimum that it was matched to.
        best: The lowest loss of a group in any cell of the landscape.
        unsettled: The lowest loss of an unsettled member in any of those cells, or NaN.

    Returns:
        The summaries that now differ from the stored ones.
    """
    from basinlab.analysis.census import at_best, best_columns, is_tied

    summary, scale = results.listing(cell).summary, found.loss_scale
    minima = {"verdict": found.verdict, "minimum": np.arange(len(shared_losses))}
    own = at_best(minima | {"loss": found.loss}, scale, summary["best_loss"])
    shared = at_best(minima | {"loss": shared_losses}, scale, best)
    if is_tied(summary["best_loss"], best, scale) and (own == shared).all() and not unsettled < best:
        summary["best_loss"] = best  # the stored share stands, so nothing need be read or logged
        return {}
    design = Design(**results.notes(cell, "census")["design"])
    members = members_at_losses(results, cell, shared_losses)
    best_metrics = best_columns(members, design, scale, best, unsettled)
    summary |= best_metrics
    return best_metrics
