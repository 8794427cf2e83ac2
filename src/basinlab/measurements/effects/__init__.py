"""The effects of the initialization and of the order of examples, in a cell that crosses the two."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from basinlab.analysis.copies import first_occurrences
from basinlab.analysis.crossed import SOURCES, CrossedMembers
from basinlab.analysis.flips import init_flip_rate, order_flip_rate
from basinlab.analysis.intervals import UNDEFINED, Interval, interval_columns
from basinlab.analysis.pairs import sample_pairs
from basinlab.analysis.rankings import fragile_starts, rank_orders
from basinlab.analysis.serial import on_one_thread
from basinlab.analysis.unplaced import spanning
from basinlab.config.schema import Auto, Count, NonNegativeInt, changed
from basinlab.errors import InputError
from basinlab.measurements.census.results import census_sample
from basinlab.measurements.connectivity.pairs import (
    Align,
    cell_tolerance,
    check_lines,
    declared_matching,
    lines_memory,
    measure_pairs,
    pair_meter,
)
from basinlab.measurements.connectivity.results import cluster_labels, connectivity_sample, flips_by_cluster
from basinlab.measurements.effects.columns import COLUMNS, PREFIXES
from basinlab.measurements.effects.headline import CAPTIONS, MAIN_COLUMNS, QUESTION, WORDS, effects_headline
from basinlab.measurements.effects.summary import show_effects
from basinlab.measurements.kit.base import CellContext, Measurement, Resources, Settings, stored_inits
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.sources import with_source_names
from basinlab.store.records import Findings

MOST_PAIRS = 200
FORK_PAIRS = 48  # under a fork, `auto` measures at least this many pairs of copies, or one for each member
LONGEST_SHOWN = 32  # an order of more examples than this is not written out in the table of orders
BY_CLUSTER = {"minima": "clusters", "commonest": "commonest_cluster", "unsettled": "unplaced"}

Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v), Field(min_length=1)
]
PairCount = Annotated[Annotated[NonNegativeInt, Field(le=10**6)] | None, Auto]


class EffectsSettings(Settings):
    """The config node `effects`."""

    columns: Annotated[Names | None, Auto]
    pairs: PairCount
    same_init_pairs: PairCount = None
    rows: Count
    align: Align
    repair: bool


def _metric_names(context: CellContext) -> list[str]:
    """Returns the names of the metrics that training records for each member."""
    observer = context.job.program.observer
    return [*context.job.metric_names, *(observer.init() if observer else ())]


def _pair_seconds(settings: EffectsSettings, context: CellContext) -> float:
    """Estimates the time for one pair of each kind."""
    from basinlab.analysis.connectivity.cost import line_cost

    return len(PREFIXES) * line_cost(context.job, settings.rows, settings.align, settings.repair).full


def _check(settings: EffectsSettings, context: CellContext) -> None:
    if settings.enabled is not False:
        check_lines(context, "effects", settings.align, settings.repair)


def _affordable_pairs(settings: EffectsSettings, context: CellContext) -> int:
    from basinlab.analysis.connectivity.cost import allowance

    return int(np.clip(allowance(context.job) / _pair_seconds(settings, context), 1, MOST_PAIRS))


def _resolve(settings: EffectsSettings, context: CellContext) -> EffectsSettings:
    from basinlab.analysis.connectivity.symmetries import groups_of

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
    # A stored sweep may ask to align a model whose symmetries are unknown.
    align = settings.align if settings.align and groups_of(job.program.objective) is not None else False
    pairs = same_init = _affordable_pairs(settings, context) if settings.pairs is None else settings.pairs
    if settings.same_init_pairs is not None:
        same_init = settings.same_init_pairs
    elif job.window and settings.pairs is None:  # a fork asks for the barrier between its copies
        same_init = max(pairs, min(job.members, FORK_PAIRS))
    return changed(
        settings,
        enabled=True,
        align=align,
        columns=settings.columns or ("loss", *scores[:1]),
        pairs=pairs,
        same_init_pairs=same_init,
    )


def _stacked(tables: dict[str, pd.DataFrame], column: str) -> pd.DataFrame:
    """Joins the tables, with their keys in a first column of this name."""
    return pd.concat(tables, names=[column]).reset_index(0).reset_index(drop=True)


def _add_variances(
    found: Findings, crossed: CrossedMembers, metrics: list[str], shown: tuple[str, ...]
) -> None:
    tables = {column: crossed.variance(column) for column in metrics}
    found.tables["variance"] = _stacked(tables, "column")
    for column in shown:
        rows = tables[column].set_index("source")
        for kind, sources in (("variance", (*SOURCES, "total")), ("share", SOURCES)):
            for source in sources:
                interval = Interval(*rows.loc[source, [kind, f"{kind}_low", f"{kind}_high"]])
                found.summary |= interval_columns(f"{column}_{source}_{kind}", interval)


def _add_flip_rates(found: Findings, placed: CrossedMembers, clear: bool) -> None:
    """Where the clusters are not `clear`, other centres could give any flip rate, as its interval says."""
    assert placed.labels is not None
    for flip_rate in (order_flip_rate, init_flip_rate):
        unknown = placed.chance_copies and flip_rate is order_flip_rate
        share = UNDEFINED if unknown else flip_rate(placed.labels, placed.design, **placed.ids)
        if not clear and share != (0, 0, 0):
            share = spanning(share.value, Interval(0, 0, 1))
        found.summary |= interval_columns(flip_rate.__name__, share)


def _add_rankings(
    found: Findings, crossed: CrossedMembers, column: str, order_table: np.ndarray, some_orders: bool
) -> None:
    values, design = crossed.values(column), crossed.design
    inits = fragile_starts(values, design, crossed.labels, **crossed.ids, some_orders=some_orders)
    orders = rank_orders(values, design, column.endswith("accuracy"), **crossed.ids)
    if len(order_table) == design.orders and order_table[0].size <= LONGEST_SHOWN:
        orders.insert(2, "sequence", [" ".join(map(str, order_table[n].flat)) for n in orders["order"]])
    if crossed.clusters is not None:  # the label of the members at chance is no cluster's number
        inits["commonest"] = inits["commonest"].where(inits["commonest"].isin(crossed.members["cluster"]), -1)
    names = {"commonest": "commonest_minimum"} if crossed.clusters is None else BY_CLUSTER
    found.tables["starts"] = inits.rename(columns=names).assign(column=column)
    found.tables["orders"] = orders.assign(column=column)


def _add_pairs(
    found: Findings,
    crossed: CrossedMembers,
    settings: EffectsSettings,
    context: CellContext,
    results: Results,
    resources: Resources,
) -> None:
    from basinlab.analysis.connectivity.baselines import at_chance

    design, weights = crossed.design, results.weights(context.number)
    guessing = at_chance(context.job.program.objective, context.data, crossed.members)
    meter = pair_meter(context, weights, settings.align, settings.repair, settings.rows, resources)
    # If the other factor's levels are all identical, so are the two members of every pair.
    inits, orders = (each.sum() == 1 < each.size for each in first_occurrences(design, **crossed.ids))
    copies = {"init": orders and not crossed.chance_copies, "order": inits, "nothing": False}
    tables, line_tables = dict[str, pd.DataFrame](), dict[str, pd.DataFrame]()
    for kind, (shared, prefix) in enumerate(PREFIXES.items()):
        if not (count := settings.same_init_pairs if shared == "init" else settings.pairs):
            continue
        # With a single initialization, every pair shares it.
        among = crossed.not_diverged & (shared != "nothing" or design.inits > 1)
        pairs = sample_pairs(design, shared, count, among=among, **crossed.ids)
        left_out = guessing[pairs.first] | guessing[pairs.second]

        def progress(done: int, count: int, kind: int = kind) -> None:
            resources.report_progress((kind + done / count) / len(PREFIXES))

        means, table, lines = measure_pairs(meter, pairs, design, prefix, left_out, progress)
        if copies[shared]:  # no pair was drawn, but every measure is 0 if some member counts for it
            learnt = crossed.not_diverged & ~guessing
            means |= {n: 0.0 for n in means if (learnt if "barrier" in n else crossed.not_diverged).any()}
        found.summary |= means
        tables[shared], line_tables[shared] = table.assign(at_chance=left_out), lines
    found.tables["pairs"] = _stacked(tables, "shared")
    if len(found.tables["pairs"]):
        found.tables["pair_lines"] = _stacked(line_tables, "shared")
    found.summary["pairs_at_chance"] = int(found.tables["pairs"]["at_chance"].sum())
    found.summary["barrier_tolerance"] = cell_tolerance(meter, results, context.number)


@on_one_thread
def _run(settings: EffectsSettings, context: CellContext, results: Results, resources: Resources) -> Findings:
    from basinlab.analysis.levels import init_ids, order_ids

    job, cell = context.job, context.number
    assert settings.columns
    ids = {"init_ids": init_ids(job, stored_inits(results, cell)), "order_ids": order_ids(job)}
    can_differ = context.design.random_orders and job.steps_per_epoch > 1 and job.epochs > 0
    chance_copies = bool(can_differ and not job.window and not np.ptp(ids["order_ids"]))
    crossed = CrossedMembers(results.cell_members(cell), context.design, ids, chance_copies)
    listing, placed = results.listing(cell), None
    by_cluster = flips_by_cluster(listing)
    if by_cluster:
        crossed = replace(crossed, clusters=cluster_labels(crossed.members))
        placed = crossed.sample(*connectivity_sample(results, cell))
    elif "census" in listing.analyses:
        placed = crossed.sample(*census_sample(results, cell))
    found = Findings(arrays=ids, notes={"chance_copies": chance_copies})
    found.summary = {f"distinct_{name}s": len(np.unique(ids[f"{name}_ids"])) for name in ("init", "order")}
    _add_variances(found, crossed, _metric_names(context), settings.columns)
    found.tables["variance"] = with_source_names(found.tables["variance"], listing.config)
    some_orders = bool(placed and placed.design.random_orders)
    _add_rankings(found, crossed, settings.columns[0], job.order_table, some_orders)
    if placed:
        _add_flip_rates(found, placed, not by_cluster or bool(listing.summary["clusters_clear"]))
    if settings.pairs or settings.same_init_pairs:
        _add_pairs(found, crossed, settings, context, results, resources)
    return found


def _memory(settings: EffectsSettings, context: CellContext, threads: int) -> int:
    return lines_memory(context, settings.rows, threads) if settings.pairs or settings.same_init_pairs else 0


MEASUREMENT = Measurement(
    EffectsSettings,
    _resolve,
    _run,
    computes="the effects of initialization and order",
    uses=("census", "connectivity"),
    seconds=lambda settings, context: (
        0.1 + (2 * settings.pairs + settings.same_init_pairs) / 3 * _pair_seconds(settings, context)
    ),
    memory=_memory,
    sized_by=("effects.rows",),
    columns=COLUMNS,
    captions=CAPTIONS,
    question=QUESTION,
    headline=effects_headline,
    words=WORDS,
    main_columns=MAIN_COLUMNS,
    summary=show_effects,
    check=_check,
    also_depends_on=declared_matching,
)
