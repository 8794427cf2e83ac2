"""What the start does, and what the order does, in a cell where every start meets the same orders."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from basinlab.analysis.copies import first_occurrences
from basinlab.analysis.crossed import SOURCES, Crossed
from basinlab.analysis.flips import init_flip_rate, order_flip_rate
from basinlab.analysis.intervals import UNDEFINED, Interval, interval_columns
from basinlab.analysis.pairs import Factor, pair_interval, sample_pairs
from basinlab.analysis.rankings import fragile_starts, rank_orders
from basinlab.analysis.serial import on_one_thread
from basinlab.config.schema import Auto, Count, NonNegativeInt, changed
from basinlab.errors import InputError
from basinlab.measurements.census.results import census_levels
from basinlab.measurements.effects.columns import COLUMNS
from basinlab.measurements.effects.summary import show_effects
from basinlab.measurements.kit.base import CellContext, Measurement, Resources, Settings
from basinlab.measurements.kit.results import Results
from basinlab.store.records import Findings

if TYPE_CHECKING:
    from basinlab.analysis.pair_measures import PairMeasures

AUTO_SECONDS, FEWEST_PAIRS, MOST_PAIRS = 5.0, 32, 200
SHARED: tuple[Factor, ...] = ("init", "order")
LONGEST_SHOWN = 32  # indices, for an order to be spelt out in its row

Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v), Field(min_length=1)
]


class EffectsSettings(Settings):
    columns: Annotated[Names | None, Auto]
    pairs: Annotated[Annotated[NonNegativeInt, Field(le=10**6)] | None, Auto]
    rows: Count
    align: bool


def _figures(context: CellContext) -> list[str]:
    """The member columns that training measures."""
    observer = context.job.program.observer
    return [*context.job.evaluator.names, *(observer.init() if observer else ())]


def _pair_seconds(settings: EffectsSettings, context: CellContext) -> float:
    """Fitted to 2-2-1 and 784-100-10, on one core."""
    from basinlab.analysis.pair_measures import POINTS

    job, held_out = context.job, context.data.validation or context.data.test
    rows = 2 * POINTS * min(job.examples, settings.rows) + (len(held_out.inputs) if held_out else 0)
    return 1e-3 + 5e-11 * rows * (job.program.objective.size + 200)


def _can_align(context: CellContext) -> bool:
    from basinlab.analysis.census import Symmetry

    symmetry = Symmetry.of(context.job.landscape)
    return bool(symmetry.sizes.size or symmetry.units.size)


def _check_alignment(settings: EffectsSettings, context: CellContext) -> None:
    """Refuse to plan an alignment of a model whose symmetries are unknown, where it would do nothing."""
    if settings.align and settings.enabled is not False and not _can_align(context):
        raise InputError(
            f"effects.align=true needs to know which hidden units are interchangeable, and model._target_="
            f"{context.spec.model.target} does not say. Give the model a method units(weights) that returns "
            "a matrix with one row of weights for each unit, or leave effects.align=false"
        )


def _resolve(settings: EffectsSettings, context: CellContext) -> EffectsSettings:
    job = context.job
    crossed, alike = (job.population.orders or 1) > 1, not job.hyperparams.per_member
    if settings.enabled and not crossed:
        raise InputError("effects.enabled=true needs population.orders of 2 or more, for all starts to meet")
    if settings.enabled and not alike:
        raise InputError("effects.enabled=true needs members that differ in start and order alone")
    if settings.enabled is False or not (crossed and alike):
        return changed(settings, enabled=False)
    figures = _figures(context)
    if unknown := [name for name in settings.columns or () if name not in figures]:
        raise InputError(f"effects.columns takes {', '.join(figures)}, not {unknown[0]}")
    metric = job.scoring.task_metric
    scores = [name for name in (f"validation_{metric}", f"test_{metric}", metric) if name in figures]
    affordable = int(np.clip(AUTO_SECONDS / 2 / _pair_seconds(settings, context), FEWEST_PAIRS, MOST_PAIRS))
    return changed(
        settings,
        enabled=True,
        align=settings.align and _can_align(context),  # a stored sweep may have asked in vain
        columns=settings.columns or ("loss", *scores[:1]),
        pairs=affordable if settings.pairs is None else settings.pairs,
    )


def _variances(found: Findings, crossed: Crossed, figures: list[str], shown: tuple[str, ...]) -> None:
    tables = {column: crossed.variance(column) for column in figures}
    found.tables["variance"] = pd.concat(tables, names=["column"]).reset_index(0).reset_index(drop=True)
    for column in shown:
        rows = tables[column].set_index("source")
        for kind, sources in (("variance", (*SOURCES, "total")), ("share", SOURCES)):
            for source in sources:
                interval = Interval(*rows.loc[source, [kind, f"{kind}_low", f"{kind}_high"]])
                found.summary |= interval_columns(f"{column}_{source}_{kind}", interval)


def _flips(found: Findings, settled: Crossed) -> None:
    assert settled.labels is not None
    for rate in (order_flip_rate, init_flip_rate):
        unknown = settled.chance_copies and rate is order_flip_rate
        share = UNDEFINED if unknown else rate(settled.labels, settled.design, **settled.ids)
        found.summary |= interval_columns(rate.__name__, share)


def _rankings(found: Findings, crossed: Crossed, column: str, listed: np.ndarray, some_orders: bool) -> None:
    values, design = crossed.values(column), crossed.design
    starts = fragile_starts(values, design, crossed.labels, **crossed.ids, some_orders=some_orders)
    orders = rank_orders(values, design, column.endswith("accuracy"), **crossed.ids)
    if len(listed) == design.orders and listed[0].size <= LONGEST_SHOWN:
        orders.insert(2, "sequence", [" ".join(map(str, listed[n].flat)) for n in orders["order"]])
    found.tables["starts"] = starts.rename(columns={"commonest": "commonest_minimum"}).assign(column=column)
    found.tables["orders"] = orders.assign(column=column)


def _pairs(
    found: Findings,
    crossed: Crossed,
    meter: PairMeasures,
    weights: np.ndarray,
    count: int,
    resources: Resources,
) -> None:
    design, tables = crossed.design, []
    for half, shared in enumerate(SHARED):
        pairs = sample_pairs(design, shared, count, among=crossed.sound, **crossed.ids)
        measured = np.empty((len(pairs.first), len(meter.most)))
        for row, measures in enumerate(meter(weights, np.column_stack([pairs.first, pairs.second]))):
            measured[row] = measures
            resources.report_progress((half + row / len(measured)) / 2)
        table = pd.DataFrame({"shared": shared, "first": pairs.first, "second": pairs.second})
        tables.append(table.assign(**dict(zip(meter.most, measured.T, strict=True))))
        other = first_occurrences(design, **crossed.ids)[1 - half]
        copies = other.sum() == 1 < other.size and crossed.sound.any()
        copies &= not (crossed.chance_copies and shared == "init")
        for (name, most), values in zip(meter.most.items(), measured.T, strict=True):
            mean = Interval(0, 0, 0) if copies else pair_interval(values, pairs, design, (0, most))
            found.summary |= interval_columns(f"same_{shared}_{name}", mean)
    found.tables["pairs"] = pd.concat(tables, ignore_index=True)


@on_one_thread
def _run(settings: EffectsSettings, context: CellContext, results: Results, resources: Resources) -> Findings:
    from basinlab.analysis.levels import duplicate_ids, order_ids
    from basinlab.analysis.pair_measures import PairMeasures

    job, cell = context.job, context.number
    assert settings.columns
    ids = {
        "init_ids": duplicate_ids(results.weights(cell, "start")[:: job.population.orders]),
        "order_ids": order_ids(job),
    }
    can_differ = context.design.random_orders and job.steps_per_epoch > 1 and job.epochs > 0
    chance = bool(can_differ and not np.ptp(ids["order_ids"]))
    crossed = Crossed(results.cell_members(cell), context.design, ids, chance)
    settled = (
        crossed.sample(*census_levels(results, cell)) if "census" in results.listing(cell).analyses else None
    )
    found = Findings(arrays=ids, notes={"chance_copies": chance})
    found.summary = {f"distinct_{name}s": len(np.unique(ids[f"{name}_ids"])) for name in SHARED}
    _variances(found, crossed, _figures(context), settings.columns)
    _rankings(
        found, crossed, settings.columns[0], job.order_table, bool(settled and settled.design.random_orders)
    )
    if settled:
        _flips(found, settled)
    if settings.pairs:
        meter = PairMeasures(job.landscape, context.data, settings.rows, settings.align)
        _pairs(found, crossed, meter, results.weights(cell), settings.pairs, resources)
    return found


MEASUREMENT = Measurement(
    EffectsSettings,
    _resolve,
    _run,
    uses=("census",),
    seconds=lambda settings, context: 0.1 + 2 * settings.pairs * _pair_seconds(settings, context),
    columns=COLUMNS,
    summary=show_effects,
    check=_check_alignment,
)
