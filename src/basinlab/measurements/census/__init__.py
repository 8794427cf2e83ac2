"""The census of a cell: which minima its members reach when the gradient flow is followed after training."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from basinlab.build.models import model_kind
from basinlab.config.schema import Count, NonNegativeInt, changed
from basinlab.errors import InputError
from basinlab.measurements.census.columns import CAPTIONS, COLUMNS, MAIN_COLUMNS
from basinlab.measurements.census.exploring import explore_census
from basinlab.measurements.census.headline import QUESTION, WORDS, census_headline
from basinlab.measurements.census.notes import ANOTHER_LOSS, VARYING_DECAY, census_notes
from basinlab.measurements.census.numbering import number_minima
from basinlab.measurements.census.results import SETTLED
from basinlab.measurements.census.summary import show_census
from basinlab.measurements.kit.base import CellContext, Measurement, Resources, Settings
from basinlab.measurements.kit.results import Results
from basinlab.store.records import Findings

if TYPE_CHECKING:
    from basinlab.analysis import census
    from basinlab.engine.job import Job

CELL_SECONDS = 0.03  # to read a cell of a few members, and to make and store its tables


class CensusSettings(Settings):
    """The config node `census`."""

    sample: Count | None
    barriers: Annotated[NonNegativeInt, Field(le=200)]


CensusSizes = tuple[int, int, int, bool, str, bool, int, int]


def census_sizes(context: CellContext, members: int) -> CensusSizes:
    """Returns the arguments of `census_seconds` and `is_quick`, for this many of the cell's members."""
    job, spec = context.job, context.spec
    activation = spec.model.activation if spec.model.hidden and not spec.model.target else "tanh"
    regression = job.scoring.task_metric == "rmse" and bool(spec.model.hidden)
    objective = job.program.objective
    kind = activation, regression, objective.outputs, len(spec.model.hidden)
    return objective.size, job.examples, members, spec.loss.l2 > 0, *kind


def _sizes(settings: CensusSettings, context: CellContext) -> CensusSizes:
    return census_sizes(context, min(context.job.members, settings.sample or context.job.members))


def _seconds(settings: CensusSettings, context: CellContext) -> float:
    """Estimates the time. Cells mostly share compiled code, so compiling is counted for the first alone."""
    from basinlab.analysis import census
    from basinlab.analysis.census.cost import COMPILE_SECONDS

    seconds = census.census_seconds(*_sizes(settings, context))
    return seconds + CELL_SECONDS - (COMPILE_SECONDS if context.number else 0)


def why_no_census(context: CellContext) -> str | None:
    """Returns the reason why the cell cannot have a census, or None if it can."""
    if context.job.program.perturbs_examples or context.job.program.objective.trainable is not None:
        return ANOTHER_LOSS
    varying_decay = "l2" in context.job.hyperparams.per_member
    return model_kind(context.spec.model).why_no_census or (VARYING_DECAY if varying_decay else None)


def _resolve(settings: CensusSettings, context: CellContext) -> CensusSettings:
    from basinlab.analysis import census

    spec, loss, why_not = context.spec, context.job.program.objective.loss, why_no_census(context)
    if why_not and settings.enabled:
        raise InputError(f"census.enabled=true: {why_not}")
    if settings.enabled is not None:
        return settings
    # The sizes say nothing of what a user's model or loss costs, or of whether it has a second derivative.
    known = loss == "value" or not (spec.model.target or spec.loss.target)
    return changed(settings, enabled=known and not why_not and census.is_quick(*_sizes(settings, context)))


def _settled_metrics(job: Job, found: census.Census) -> dict[str, np.ndarray]:
    """Returns the median and range of each metric over each group's members, at their settled weights."""
    from basinlab.analysis import census
    from basinlab.engine.evaluation import evaluate_metrics

    minimum = found.members["minimum"].to_numpy()
    # The members of a group by weights all compute one function, so its representative stands for them.
    measured = np.append(found.representatives.spread, False)[minimum]
    measured[found.minima["representative"].to_numpy(int)] = True
    columns: dict[str, np.ndarray] = {}
    for name, values in evaluate_metrics(job, found.weights[measured]).items():
        if name not in found.minima:
            columns |= census.median_and_range_columns(name, values, minimum[measured])
    return columns


def minima_table(context: CellContext, found: census.Census) -> pd.DataFrame:
    """Returns a census's minima, with their metrics and their stability under the cell's training."""
    from basinlab.measurements.census.stability import sgd_columns

    job = context.job
    minima = found.minima.assign(**_settled_metrics(job, found))
    # Where this ratio is above 1, full-batch descent at the cell's learning rate cannot stay in the minimum.
    if "lr" not in job.hyperparams.per_member:
        minima["lr_over_stable"] = job.hyperparams.lr / minima["stable_lr"]
    return minima.assign(**sgd_columns(context, found))


def _run(settings: CensusSettings, context: CellContext, results: Results, resources: Resources) -> Findings:
    from basinlab.analysis import census
    from basinlab.analysis.connectivity.tolerance import deciding_split
    from basinlab.measurements.census.stability import trained_share_columns

    job, cell, data = context.job, context.number, context.data
    sampled, design = census.sample_members(context.design, settings.sample or job.members, context.spec.seed)
    diverged = None
    if results.listing(cell).summary["diverged"]:
        diverged = (results.cell_members(cell)["status"] == "diverged").to_numpy()[sampled]
    split = deciding_split(data)
    found = census.take_census(
        job.landscape,
        results.weights(cell)[sampled],
        design,
        diverged=diverged,
        held_out=None if split == "train" else data.splits[split].inputs,
        classes=data.classes is not None,
        workers=resources.workers,
        progress=lambda done, count: resources.report_progress(done / count),
    )
    members = found.members.rename(columns=SETTLED)
    members.insert(0, "member", sampled)
    representatives = found.representatives
    minima = minima_table(context, found).assign(
        representative=sampled[found.minima["representative"].to_numpy(int)],
        **trained_share_columns(found, design),
    )
    barriers = census.barrier_table(job.landscape, representatives.weights[: settings.barriers])
    barriers = barriers.rename(columns={"other": "other_minimum"})
    # A group need not be a single point, so a barrier is that of two members, which the table names.
    for side in ("", "other_"):
        barriers[f"{side}representative"] = minima["representative"].to_numpy()[
            barriers[f"{side}minimum"].to_numpy(int)
        ]
    return Findings(
        {"census_members": len(sampled)} | found.summary,
        {"members": members, "minima": minima, "barriers": barriers},
        {"settled": found.weights, "members": sampled}
        | {f"ends.{k}": v for k, v in representatives.to_arrays().items()},
        {"design": asdict(design)},
    )


def _declared_units(settings: CensusSettings, context: CellContext) -> np.ndarray | None:
    """Returns the units that a user's model declares. Training never sees them, so its key lacks them."""
    from basinlab.analysis.census.symmetry import declared_units

    return declared_units(context.job.program.objective)


def census_memory(context: CellContext, members: int, threads: int) -> int:
    """Estimates the bytes of a census of this many members on the cell's landscape."""
    from basinlab.analysis.census.cost import census_bytes

    job = context.job
    return census_bytes(job.program.objective, job.examples, members, context.spec.loss.l2 > 0, threads)


def _memory(settings: CensusSettings, context: CellContext, threads: int) -> int:
    return census_memory(context, min(context.job.members, settings.sample or context.job.members), threads)


MEASUREMENT = Measurement(
    CensusSettings,
    _resolve,
    _run,
    also_depends_on=_declared_units,
    seconds=_seconds,
    memory=_memory,
    sized_by=("census.sample",),
    columns=COLUMNS,
    captions=CAPTIONS,
    question=QUESTION,
    headline=census_headline,
    words=WORDS,
    main_columns=MAIN_COLUMNS,
    explore=explore_census,
    summary=show_census,
    notes=census_notes,
    finish=number_minima,
    when_slow=(
        "that goes by sizes alone, and the progress line corrects it once the first members have settled. "
        "census.sample=N settles fewer members"
    ),
    added_later=("enabled", "sample"),
    why_not=why_no_census,
)
