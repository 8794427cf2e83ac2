"""The saddles of a cell's landscape, and the minima that they join. A landscape's cells share one search."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from basinlab.analysis.intervals import Design, interval_columns
from basinlab.analysis.unplaced import Membership, census_labels
from basinlab.config.schema import Auto, Count, NonNegativeInt, changed
from basinlab.errors import InputError
from basinlab.measurements.census import census_memory, minima_table, why_no_census
from basinlab.measurements.census.numbering import landscape_key
from basinlab.measurements.census.results import stored_ends
from basinlab.measurements.kit.base import CellContext, Measurement, Resources, Settings
from basinlab.measurements.kit.minima import lowest_and_commonest
from basinlab.measurements.kit.outputs import grid_inputs, has_grid, input_axes
from basinlab.measurements.kit.results import Results
from basinlab.measurements.saddles.columns import CAPTIONS, COLUMNS, MAIN_COLUMNS, WORDS
from basinlab.measurements.saddles.exploring import explore_graph
from basinlab.measurements.saddles.numbering import continued_numbers, number_unreached, strict_ends
from basinlab.measurements.saddles.summary import headline, show_saddles
from basinlab.store.records import Findings

if TYPE_CHECKING:
    from basinlab.analysis.census import EndPoints
    from basinlab.analysis.saddles import SaddleGraph

USUAL_STEPS = 100_000  # before a search ends by itself; XOR 2-2-1 takes 90,000 and iris 4-3-3 50,000
MOST_FUNCTIONS, RESOLUTION = 16, 64  # the minima whose outputs are saved, and the points along each input


class SaddleSettings(Settings):
    """The config node `saddles`."""

    steps: Annotated[Annotated[Count, Field(ge=100)] | None, Auto]
    seed: NonNegativeInt


def _why_not(context: CellContext) -> str | None:
    from basinlab.analysis.saddles.limits import CONNECTIVITY, why_no_saddles

    if no_census := why_no_census(context):
        return f"the search begins at the minima of a census, but {no_census}. {CONNECTIVITY}"
    return why_no_saddles(context.job.landscape)


def _resolve(settings: SaddleSettings, context: CellContext) -> SaddleSettings:
    if not settings.enabled:
        return changed(settings, enabled=False)
    from basinlab.analysis.saddles.limits import default_steps

    if why_not := _why_not(context):
        raise InputError(f"saddles.enabled=true: {why_not}")
    if not context.settings["census"].enabled:
        raise InputError(
            "saddles.enabled=true needs a census, which census.enabled=false turned off. Set it to true, or "
            "run `basinlab census` on a stored sweep"
        )
    job = context.job
    return changed(settings, steps=settings.steps or default_steps(job.program.objective.size, job.examples))


def _seconds(settings: SaddleSettings, context: CellContext) -> float:
    from basinlab.analysis.saddles.limits import step_seconds

    step = step_seconds(context.job.program.objective.size, context.job.examples)
    return 1 + step * min(settings.steps or 0, USUAL_STEPS)


def _search(
    settings: SaddleSettings, context: CellContext, results: Results, resources: Resources
) -> SaddleGraph:
    """Searches the landscape, beginning at the strict minima that any of its cells reached."""
    from basinlab.analysis.saddles import find_saddles

    ends = [stored_ends(results, cell) for cell in resources.sharing_cells]
    return find_saddles(
        context.job.landscape,
        np.vstack([each.weights[each.verdict == "minimum"] for each in ends]),
        steps=settings.steps,
        seed=settings.seed,
        workers=resources.workers,
        progress=lambda done, budget: resources.report_progress(done / budget),
    )


def _unreached_rows(context: CellContext, results: Results, unreached: EndPoints) -> pd.DataFrame:
    """Describes minima that none of the cell's members reached, in the columns of the census's table."""
    from basinlab.analysis.census import take_census

    found, cell = take_census(context.job.landscape, unreached.weights), context.number
    labels = census_labels(results.cell_table(cell, "members", "census"))
    design = Design(**results.notes(cell, "census")["design"])
    nobody = Membership.of(np.zeros(len(labels)), labels).share(design)
    share = interval_columns("share", nobody) | interval_columns("trained_share", nobody)
    rows = minima_table(context, found).reindex(found.members["minimum"])
    no_member = {"count": 0, "copies": 0, "representative": -1, "moved": np.nan, "lowered": np.nan}
    return rows.assign(verdict="minimum", grouped_by="weights", loss=unreached.loss, **no_member, **share)


def _barriers(context: CellContext, results: Results, ends: EndPoints, saddles: pd.DataFrame) -> pd.DataFrame:
    """Returns the census's table of barriers, with the highest loss on each pair's line and on its path."""
    from basinlab.analysis.saddles import highest_on_line, true_barriers

    table = results.cell_table(context.number, "barriers", "census")
    pairs = ends.weights[table[["minimum", "other_minimum"]].to_numpy(int)]
    lines = np.array([highest_on_line(context.job.landscape, *pair) for pair in pairs], float)
    return true_barriers(saddles, table.assign(line_loss=lines))


def _functions(context: CellContext, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the outputs of these weights over a grid of one or two numeric inputs, or else nothing."""
    from basinlab.engine.evaluation import outputs

    if not (len(weights) and has_grid(context.data)):
        return {}
    axes = input_axes(context.data, RESOLUTION)
    values = outputs(context.job.program.objective, weights, grid_inputs(context.data, axes))
    return {"axes": axes, "outputs": values.reshape(len(weights), *[RESOLUTION] * len(axes), -1)}


def _run(settings: SaddleSettings, context: CellContext, results: Results, resources: Resources) -> Findings:
    from basinlab.analysis.census import is_tied

    if "graph" not in resources.shared:
        resources.shared["graph"] = _search(settings, context, results, resources)
    graph: SaddleGraph = resources.shared["graph"]
    cell, ends = context.number, stored_ends(results, context.number)
    # The cell's own numbers for its groups stand, and the graph's other minima count on from them.
    nodes, groups = strict_ends(ends, graph), len(ends.loss)
    (own,) = continued_numbers([ends], [range(groups)], [nodes])
    new = np.argsort(own)[np.sort(own) >= groups]
    unreached, numbers = nodes.take(new), np.append(own, -1)

    saddles = graph.saddles.assign(**{end: numbers[graph.saddles[end]] for end in ("minimum_a", "minimum_b")})
    minima = results.cell_table(cell, "minima", "census")
    if new.size:
        rows = _unreached_rows(context, results, unreached).assign(minimum=own[new])
        minima = pd.concat([minima, rows], ignore_index=True) if groups else rows.reset_index(drop=True)
    minima = minima.merge(graph.minima.drop(columns="loss").assign(minimum=own), "left", "minimum")
    barriers = _barriers(context, results, ends, saddles)
    missed = barriers.dropna(subset="saddle_loss")
    missed = ~is_tied(missed["saddle_loss"], missed["line_loss"], ends.loss_scale)

    shown = lowest_and_commonest(graph.minima.assign(count=minima["count"].to_numpy()[own]), MOST_FUNCTIONS)
    functions = _functions(context, graph.minimum_weights[shown])
    return Findings(
        graph.summary | {"unreached_minima": len(new), "lines_below_paths": int(missed.sum())},
        {"saddles": saddles, "minima": minima, "barriers": barriers},
        {"saddles": graph.saddle_weights, "shown": own[shown]}
        | {f"ends.{name}": values for name, values in unreached.to_arrays().items()}
        | functions,
        {"has_functions": bool(functions)},
    )


def _memory(settings: SaddleSettings, context: CellContext, threads: int) -> int:
    """Each thread holds the Hessians of its searches, with their eigenvectors and a few copies."""
    from basinlab.analysis.saddles.exploring import PART_ENTRIES, ROUND

    entries = min(threads * PART_ENTRIES, ROUND * context.job.program.objective.size**2)
    return 6 * 8 * entries + census_memory(context, ROUND, threads)


MEASUREMENT = Measurement(
    SaddleSettings,
    _resolve,
    _run,
    computes="the saddles between the minima",
    uses=("census",),
    needs=("census",),
    shared_by=landscape_key,
    seconds=_seconds,
    memory=_memory,
    columns=COLUMNS,
    captions=CAPTIONS,
    question="What lies between the minima?",
    headline=headline,
    words=WORDS,
    main_columns=MAIN_COLUMNS,
    explore=explore_graph,
    summary=show_saddles,
    finish=number_unreached,
    when_slow="saddles.steps=N shortens the search",
    added_later=("enabled", "steps"),
    why_not=_why_not,
)
