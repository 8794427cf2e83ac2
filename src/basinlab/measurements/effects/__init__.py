"""The effects of the initialization and of the order of examples, in a cell that crosses the two."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from basinlab.analysis.copies import first_occurrences
from basinlab.analysis.crossed import SOURCES, CrossedMembers
from basinlab.analysis.flips import init_flip_rate, order_flip_rate
from basinlab.analysis.intervals import UNDEFINED, Interval, interval_columns
from basinlab.analysis.pairs import Factor, pair_interval, sample_pairs
from basinlab.analysis.rankings import fragile_starts, rank_orders
from basinlab.analysis.serial import on_one_thread
from basinlab.config.schema import Auto, Count, NonNegativeInt, changed
from basinlab.errors import InputError
from basinlab.measurements.census.results import census_sample
from basinlab.measurements.effects.columns import COLUMNS
from basinlab.measurements.effects.summary import show_effects
from basinlab.measurements.kit.base import CellContext, Measurement, Resources, Settings, stored_inits
from basinlab.measurements.kit.results import Results
from basinlab.store.records import Findings

if TYPE_CHECKING:
    from basinlab.analysis.pair_measures import PairMeasures

AUTO_SECONDS, FEWEST_PAIRS, MOST_PAIRS = 5.0, 32, 200
SHARED: tuple[Factor, ...] = ("init", "order")
LONGEST_SHOWN = 32  # an order of more examples than this is not written out in the table of orders

Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v), Field(min_length=1)
]


class EffectsSettings(Settings):
    """The config node `effects`."""

    columns: Annotated[Names | None, Auto]
    pairs: Annotated[Annotated[NonNegativeInt, Field(le=10**6)] | None, Auto]
    rows: Count
    align: bool


def _metric_names(context: CellContext) -> list[str]:
    """Returns the names of the metrics that training records for each member."""
    observer = context.job.program.observer
    return [*context.job.metric_names, *(observer.init() if observer else ())]


def _pair_seconds(settings: EffectsSettings, context: CellContext) -> float:
    """Estimates the time for one pair. The constants fit 2-2-1 and 784-100-10 networks, on one core."""
    from basinlab.analysis.pair_measures import POINTS

    job, held_out = context.job, context.data.validation or context.data.test
    examples = 2 * POINTS * min(job.examples, settings.rows) + (len(held_out.inputs) if held_out else 0)
    return 1e-3 + 5e-11 * examples * (job.program.objective.size + 200)


def _can_align(context: CellContext) -> bool:
    from basinlab.analysis.census import Symmetry

    symmetry = Symmetry.of(context.job.landscape)
    return bool(symmetry.sizes.size or symmetry.units.size)


def _check_alignment(settings: EffectsSettings, context: CellContext) -> None:
    """Refuses to plan an alignment of a model whose symmetries are unknown, where it would do nothing."""
    if settings.align and settings.enabled is not False and not _can_align(context):
        raise InputError(
            f"effects.align=true needs to know which hidden units are interchangeable, and model._target_="
            f"{context.spec.model.target} does not say. Give the model a method units(weights) that returns "
            "a matrix with one row of weights for each unit, or leave effects.align=false"
        )


def _resolve(settings: EffectsSettings, context: CellContext) -> EffectsSettings:
    job = context.job
    crossed, same_hyperparams = (job.population.orders or 1) > 1, not job.hyperparams.per_member
    if settings.enabled and not crossed:
        raise InputError(
            "effects.enabled=true needs population.orders of 2 or more, so that each initialization is "
            "trained under several orders"
        )
    if settings.enabled and not same_hyperparams:
        raise InputError("effects.enabled=true needs members that differ in initialization and order alone")
    if settings.enabled is False or not (crossed and same_hyperparams):
        return changed(settings, enabled=False)
    metrics = _metric_names(context)
    if unknown := [name for name in settings.columns or () if name not in metrics]:
        raise InputError(f"effects.columns takes {', '.join(metrics)}, not {unknown[0]}")
    metric = job.scoring.task_metric
    scores = [name for name in (f"validation_{metric}", f"test_{metric}", metric) if name in metrics]
    affordable = int(np.clip(AUTO_SECONDS / 2 / _pair_seconds(settings, context), FEWEST_PAIRS, MOST_PAIRS))
    return changed(
        settings,
        enabled=True,
        align=settings.align and _can_align(context),  # a stored sweep may ask for the impossible
        columns=settings.columns or ("loss", *scores[:1]),
        pairs=affordable if settings.pairs is None else settings.pairs,
    )


def _add_variances(
    found: Findings, crossed: CrossedMembers, metrics: list[str], shown: tuple[str, ...]
) -> None:
    tables = {column: crossed.variance(column) for column in metrics}
    found.tables["variance"] = pd.concat(tables, names=["column"]).reset_index(0).reset_index(drop=True)
    for column in shown:
        rows = tables[column].set_index("source")
        for kind, sources in (("variance", (*SOURCES, "total")), ("share", SOURCES)):
            for source in sources:
                interval = Interval(*rows.loc[source, [kind, f"{kind}_low", f"{kind}_high"]])
                found.summary |= interval_columns(f"{column}_{source}_{kind}", interval)


def _add_flip_rates(found: Findings, settled: CrossedMembers) -> None:
    assert settled.labels is not None
    for flip_rate in (order_flip_rate, init_flip_rate):
        unknown = settled.chance_copies and flip_rate is order_flip_rate
        share = UNDEFINED if unknown else flip_rate(settled.labels, settled.design, **settled.ids)
        found.summary |= interval_columns(flip_rate.__name__, share)


def _add_rankings(
    found: Findings, crossed: CrossedMembers, column: str, order_table: np.ndarray, some_orders: bool
) -> None:
    values, design = crossed.values(column), crossed.design
    inits = fragile_starts(values, design, crossed.labels, **crossed.ids, some_orders=some_orders)
    orders = rank_orders(values, design, column.endswith("accuracy"), **crossed.ids)
    if len(order_table) == design.orders and order_table[0].size <= LONGEST_SHOWN:
        orders.insert(2, "sequence", [" ".join(map(str, order_table[n].flat)) for n in orders["order"]])
    found.tables["starts"] = inits.rename(columns={"commonest": "commonest_minimum"}).assign(column=column)
    found.tables["orders"] = orders.assign(column=column)


def _add_pairs(
    found: Findings,
    crossed: CrossedMembers,
    meter: PairMeasures,
    weights: np.ndarray,
    count: int,
    resources: Resources,
) -> None:
    design, tables = crossed.design, []
    for half, shared in enumerate(SHARED):
        pairs = sample_pairs(design, shared, count, among=crossed.not_diverged, **crossed.ids)
        measured = np.empty((len(pairs.first), len(meter.most)))
        for row, measures in enumerate(meter(weights, np.column_stack([pairs.first, pairs.second]))):
            measured[row] = measures
            resources.report_progress((half + row / len(measured)) / 2)
        table = pd.DataFrame({"shared": shared, "first": pairs.first, "second": pairs.second})
        tables.append(table.assign(**dict(zip(meter.most, measured.T, strict=True))))
        # If the other factor's levels are all identical, so are the two members of every pair.
        other = first_occurrences(design, **crossed.ids)[1 - half]
        copies = other.sum() == 1 < other.size and crossed.not_diverged.any()
        copies &= not (crossed.chance_copies and shared == "init")
        for (name, upper_bound), values in zip(meter.most.items(), measured.T, strict=True):
            mean = Interval(0, 0, 0) if copies else pair_interval(values, pairs, design, (0, upper_bound))
            found.summary |= interval_columns(f"same_{shared}_{name}", mean)
    found.tables["pairs"] = pd.concat(tables, ignore_index=True)


@on_one_thread
def _run(settings: EffectsSettings, context: CellContext, results: Results, resources: Resources) -> Findings:
    from basinlab.analysis.levels import duplicate_ids, order_ids
    from basinlab.analysis.pair_measures import PairMeasures

    job, cell = context.job, context.number
    assert settings.columns
    ids = {
        "init_ids": duplicate_ids(stored_inits(results, cell)),
        "order_ids": order_ids(job),
    }
    can_differ = context.design.random_orders and job.steps_per_epoch > 1 and job.epochs > 0
    chance_copies = bool(can_differ and not np.ptp(ids["order_ids"]))
    crossed = CrossedMembers(results.cell_members(cell), context.design, ids, chance_copies)
    settled = (
        crossed.sample(*census_sample(results, cell)) if "census" in results.listing(cell).analyses else None
    )
    found = Findings(arrays=ids, notes={"chance_copies": chance_copies})
    found.summary = {f"distinct_{name}s": len(np.unique(ids[f"{name}_ids"])) for name in SHARED}
    _add_variances(found, crossed, _metric_names(context), settings.columns)
    some_orders = bool(settled and settled.design.random_orders)
    _add_rankings(found, crossed, settings.columns[0], job.order_table, some_orders)
    if settled:
        _add_flip_rates(found, settled)
    if settings.pairs:
        meter = PairMeasures(job.landscape, context.data, settings.rows, settings.align)
        _add_pairs(found, crossed, meter, results.weights(cell), settings.pairs, resources)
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
