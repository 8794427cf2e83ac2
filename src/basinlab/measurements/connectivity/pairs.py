"""Measures a sample of a cell's pairs, for connectivity and for the effects of initialization and order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from basinlab.analysis.intervals import Design, interval_columns
from basinlab.analysis.pairs import Pairs, pair_interval
from basinlab.analysis.parallel import Progress
from basinlab.measurements.kit.base import CellContext, Resources
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import value_text
from basinlab.store import records

if TYPE_CHECKING:
    from basinlab.analysis.connectivity.measures import PairMeasures

Align = Literal[False, True, "weights", "activations"]

LINES_KEPT = 8  # of each kind of pair, for the figure


def check_lines(context: CellContext, node: str, align: Align | None, repair: bool) -> None:
    """Refuses the settings `align` and `repair` of a config node, if the cell's model cannot have them."""
    from basinlab.analysis.connectivity.aligning import check_alignment
    from basinlab.analysis.connectivity.corrections import check_repair
    from basinlab.analysis.connectivity.symmetries import groups_of

    objective, target = context.job.program.objective, context.spec.model.target
    if align:
        check_alignment(objective, align, f"{node}.align={value_text(align)}", target)
    elif align is None and target:  # `auto` would use what the model declares, so that must be right
        groups_of(objective)
    if repair:
        check_repair(objective, f"{node}.repair=true")


def declared_matching(settings: Any, context: CellContext) -> list[Any]:
    """Returns how a user's model says to match its units. Training never sees that, so no key has it."""
    from basinlab.analysis.connectivity.aligning import second_moments
    from basinlab.analysis.connectivity.symmetries import groups_of
    from basinlab.engine.compiler import arithmetic, lower

    objective = context.job.program.objective
    if not (settings.align and context.spec.model.target):
        return []
    declared: list[Any] = [[each.indices for each in group.weights] for group in groups_of(objective) or ()]
    if settings.align == "activations":
        flat, x = np.zeros(objective.size, "float32"), np.zeros((2, objective.inputs), "float32")
        with arithmetic("float32"):
            declared.append(lower(second_moments, objective, flat, flat, x).as_text())
    return declared


def pair_meter(
    context: CellContext, weights: np.ndarray, align: Align, repair: bool, rows: int, resources: Resources
) -> PairMeasures:
    """Returns what measures pairs of these weights. A weight decay that varies by member is left out."""
    from basinlab.analysis.connectivity.measures import Lines, PairMeasures
    from basinlab.engine.landscape import Landscape

    job = context.job
    varies = "l2" in job.hyperparams.per_member
    landscape = Landscape(job.program.objective, *job.splits["train"]) if varies else job.landscape
    lines = Lines(landscape, context.data, job.program.dtype, align, repair, rows)
    return PairMeasures(lines, weights, resources.workers)


def lines_memory(context: CellContext, rows: int, threads: int) -> int:
    """Estimates the bytes that the threads take to measure pairs, on at most `rows` examples of each set."""
    from basinlab.analysis.census.chunks import example_values
    from basinlab.analysis.connectivity.lines import POINTS

    objective, examples = context.job.program.objective, min(rows, context.job.examples)
    line = POINTS * examples * (1 + objective.outputs)
    chunk = min(examples, objective.chunk) * example_values(objective)
    return 8 * (2 * examples * objective.inputs + threads * 4 * (line + chunk + 3 * objective.size))


def cell_tolerance(meter: PairMeasures, results: Results, cell: int) -> float:
    """Returns the default tolerance of a stored cell."""
    from basinlab.analysis.connectivity.baselines import default_tolerance

    initial = pd.Series(results.files(cell).arrays(records.CURVES, "loss")["loss"][:, 0]).median()
    return default_tolerance(meter, float(initial), results.listing(cell).summary["loss_min"])


def measure_pairs(
    meter: PairMeasures,
    pairs: Pairs,
    design: Design,
    prefix: str,
    at_chance: np.ndarray | None = None,
    progress: Progress | None = None,
) -> tuple[dict[str, float], pd.DataFrame, pd.DataFrame]:
    """Measures a sample of pairs.

    Args:
        meter: Measures the pairs.
        pairs: The sample.
        design: The design that it was drawn from.
        prefix: How the names of the means begin.
        at_chance: Which pairs have a member at chance. The means of the barriers leave them out.
        progress: Is told how many pairs are done.

    Returns:
        Each measure's mean and interval; a row for each pair; and a row for each point on the lines of a few
        of the pairs.
    """
    measured = meter.measure_all(pairs.first, pairs.second, progress)
    table, summary = pd.DataFrame({"first": pairs.first, "second": pairs.second}), dict[str, float]()
    for name, most in meter.most.items():
        table[name] = values = np.array([each.measures[name] for each in measured], float)
        if name.endswith("barrier") and at_chance is not None:
            values = np.where(at_chance, np.nan, values)
        summary |= interval_columns(f"{prefix}_{name}", pair_interval(values, pairs, design, (0, most)))
    lines = [
        pd.DataFrame({"first": pairs.first[row], "second": pairs.second[row]} | measured[row].line)
        for row in np.sort(np.random.default_rng(0).permutation(len(measured))[:LINES_KEPT])
    ]
    return summary, table, pd.concat(lines, ignore_index=True) if lines else table.iloc[:, :2]
