"""Linear connectivity in a cell: which members ended in the same basin, judged by the lines between them."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from basinlab.analysis.connectivity.tolerance import deciding_measure, guessing_error, is_connected
from basinlab.analysis.intervals import UNDEFINED, Design, interval_columns, share_interval
from basinlab.analysis.pairs import pair_share_interval, sample_pairs
from basinlab.analysis.serial import on_one_thread
from basinlab.analysis.summary import metric_mean
from basinlab.config.schema import Auto, Count, Number, changed
from basinlab.measurements.connectivity.columns import CAPTIONS, COLUMNS, MAIN_COLUMNS, WORDS
from basinlab.measurements.connectivity.pairs import (
    Align,
    cell_tolerance,
    check_lines,
    declared_matching,
    lines_memory,
    measure_pairs,
    pair_meter,
)
from basinlab.measurements.connectivity.results import AT_CHANCE, CLUSTERED, UNPLACED, census_places_most
from basinlab.measurements.connectivity.summary import QUESTION, connectivity_headline, show_connectivity
from basinlab.measurements.kit.base import CellContext, Measurement, Resources, Settings
from basinlab.measurements.kit.results import Results
from basinlab.store.records import Findings

if TYPE_CHECKING:
    from basinlab.analysis.connectivity.clusters import Clustering
    from basinlab.analysis.connectivity.cost import LineCost
    from basinlab.analysis.connectivity.measures import PairMeasures

# The most lines for each member. With L of them, about 1.5 L − 3 clusters of equal size can all be found.
AUTO_LINES, ASKED_LINES = 8, 24
MOST_AUTO_MEMBERS = 500


class ConnectivitySettings(Settings):
    """The config node `connectivity`."""

    align: Annotated[Align | None, Auto]
    repair: bool
    tolerance: Annotated[Annotated[Number, Field(gt=0)] | None, Auto]
    sample: Annotated[Annotated[Count, Field(ge=2)] | None, Auto]
    pairs: Annotated[Annotated[Count, Field(le=10**7)] | None, Auto]
    rows: Count


def _cost(settings: ConnectivitySettings, context: CellContext) -> LineCost:
    from basinlab.analysis.connectivity.cost import line_cost

    return line_cost(context.job, settings.rows, settings.align or False, settings.repair)


def _most_seconds(cost: LineCost, members: np.ndarray | int, pairs: np.ndarray | int) -> np.ndarray:
    """Estimates the time if no two members are connected. One line a member gets every measure."""
    lines = np.minimum(members * (members - 1) // 2, pairs)
    return lines * cost.deciding + np.minimum(members, lines) * (cost.full - cost.deciding)


def _turned_on(settings: ConnectivitySettings, context: CellContext) -> ConnectivitySettings:
    """Turns connectivity on. Under `auto`, the sample is as large as the allowance permits."""
    from basinlab.analysis.connectivity.aligning import default_alignment
    from basinlab.analysis.connectivity.cost import allowance

    job, lines = context.job, ASKED_LINES if settings.enabled else AUTO_LINES
    if settings.align is None:
        settings = changed(settings, align=default_alignment(job.program.objective))
    sample = settings.sample or job.members
    if not settings.enabled and settings.sample is None:
        sizes = np.arange(2, MOST_AUTO_MEMBERS + 1)
        affordable = _most_seconds(_cost(settings, context), sizes, lines * sizes) <= allowance(job)
        sample = int(sizes[affordable].max(initial=2))
    sample = min(sample, job.members)
    return changed(settings, enabled=True, sample=sample, pairs=settings.pairs or lines * sample)


def _check(settings: ConnectivitySettings, context: CellContext) -> None:
    if settings.enabled is not False:
        check_lines(context, "connectivity", settings.align, settings.repair)


def _resolve(settings: ConnectivitySettings, context: CellContext) -> ConnectivitySettings:
    return _turned_on(settings, context) if settings.enabled else settings


def _decide(settings: ConnectivitySettings, context: CellContext, results: Results) -> ConnectivitySettings:
    """Steps in where `census.enabled=auto` skipped the census, or the census could not place most members."""
    cell = results.listing(context.number)
    if cell.asked.get("census", {}).get("enabled") is None and not census_places_most(cell):
        return _turned_on(settings, context)
    return changed(settings, enabled=False)


def _seconds(settings: ConnectivitySettings, context: CellContext) -> float:
    from basinlab.analysis.connectivity.cost import COMPILE_SECONDS

    assert settings.sample and settings.pairs
    lines = float(_most_seconds(_cost(settings, context), settings.sample, settings.pairs))
    return lines + (0.03 if context.number else COMPILE_SECONDS)


class _Links:
    """Measures whether pairs of members are connected, and keeps the barriers."""

    def __init__(self, meter: PairMeasures, tolerance: float, most: int, resources: Resources) -> None:
        self._meter, self._tolerance, self._most, self._resources = meter, tolerance, most, resources
        self.rows: list[tuple[int, int, float, bool]] = []

    def add(self, first: np.ndarray, second: np.ndarray, heights: np.ndarray) -> np.ndarray:
        connected = is_connected(heights, self._tolerance)
        self.rows += zip(first.tolist(), second.tolist(), heights.tolist(), connected.tolist(), strict=True)
        return connected

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        def report(done: int, count: int) -> None:
            self._resources.report_progress(min((len(self.rows) + done) / self._most, 1))

        return self.add(first, second, self._meter.deciding_barriers(first, second, report))


def _cluster_table(
    found: Clustering, members: pd.DataFrame, design: Design, metrics: list[str], meter: PairMeasures
) -> pd.DataFrame:
    """Describes each cluster. `members` has a row for each member of the sample."""
    rows = []
    for number, cluster in enumerate(found.clusters):
        inside = np.isin(np.arange(design.members), cluster)
        row: dict[str, float] = {"cluster": number, "count": len(cluster)}
        row |= interval_columns("share", share_interval(inside, design))
        for name in metrics:
            values = members[name][inside]
            row |= interval_columns(name, metric_mean(members[name].to_numpy(), ~inside, design, name))
            row |= {f"{name}_sd": values.std(), f"{name}_min": values.min(), f"{name}_max": values.max()}
        row["disagreement"] = meter.disagreement_among(cluster)
        rows.append(row | {"centre": members["member"][cluster[0]]})
    no_clusters = dict.fromkeys(("cluster", "count", "share", "centre"), ())
    return pd.DataFrame(rows or no_clusters).astype(dict.fromkeys(("cluster", "count", "centre"), int))


@on_one_thread
def _run(
    settings: ConnectivitySettings, context: CellContext, results: Results, resources: Resources
) -> Findings:
    from basinlab.analysis.census import sample_members
    from basinlab.analysis.connectivity.baselines import at_chance
    from basinlab.analysis.connectivity.clusters import MOST_INTRANSITIVE, find_clusters
    from basinlab.analysis.connectivity.symmetries import groups_of

    assert settings.sample and settings.pairs and settings.align is not None
    job, cell, measure = context.job, context.number, deciding_measure(context.data)
    # Until the tables are made, members are numbered by their place in the sample.
    sampled, design = sample_members(context.design, settings.sample, context.spec.seed)
    members = results.cell_members(cell).iloc[sampled].reset_index(drop=True)
    weights = results.weights(cell)[sampled]
    meter = pair_meter(context, weights, settings.align, settings.repair, settings.rows, resources)
    tolerance = settings.tolerance or cell_tolerance(meter, results, cell)

    diverged = (members["status"] == "diverged").to_numpy()
    guessing = at_chance(job.program.objective, context.data, members)
    compared = ~diverged & ~guessing

    count = min(design.members, max(settings.pairs // 4, 1))
    random = sample_pairs(design, "nothing", count, among=compared)
    summary, pairs, lines = measure_pairs(meter, random, design, "connectivity")
    links = _Links(meter, tolerance, settings.pairs, resources)
    connected = links.add(random.first, random.second, pairs[measure].to_numpy())
    by_loss = np.argsort(members["loss"].to_numpy(), kind="stable")
    known = {(first, second): linked for first, second, _, linked in links.rows}
    found = find_clusters(by_loss[compared[by_loss]], links, known, settings.pairs)

    status = np.select([diverged, guessing], ["diverged", AT_CHANCE], CLUSTERED).astype(object)
    status[found.unplaced] = UNPLACED
    labels = np.full(len(sampled), -1)
    for number, cluster in enumerate(found.clusters):
        labels[cluster] = number
    clear = not found.intransitivity.value > MOST_INTRANSITIVE
    summary |= {
        "connectivity_members": len(sampled),
        "connectivity_tolerance": tolerance,
        "clusters_found": len(found.clusters) if clear and not len(found.unplaced) else np.nan,
        "clusters_clear": int(clear),
        "members_at_chance": int(guessing.sum()),
        "members_unplaced": len(found.unplaced),
        "members_compared": int(compared.sum()),
        "lines_measured": len(known),
        "lines_connected": sum(known.values()),
    }
    summary |= interval_columns("connected_share", pair_share_interval(connected, random, design))
    largest = share_interval(labels == 0, design) if clear and found.clusters else UNDEFINED
    summary |= interval_columns("largest_cluster_share", largest)
    summary |= interval_columns("intransitivity", found.intransitivity)

    every = pd.DataFrame(links.rows, columns=["first", "second", measure, "connected"])
    every = every.assign(random=every.index < len(pairs)).join(
        pairs.drop(columns=["first", "second", measure])
    )
    tables = {"members": pd.DataFrame({"member": sampled, "cluster": labels, "cluster_status": status})}
    for name, table in (("connections", every), ("lines", lines)):
        if len(table):
            tables[name] = table.assign(first=sampled[table["first"]], second=sampled[table["second"]])
    metric = job.scoring.task_metric
    metrics = [name for name in ("loss", f"{metric}", f"{meter.split}_{metric}") if name in members]
    tables["clusters"] = _cluster_table(found, members, design, metrics, meter)
    groups = groups_of(job.program.objective)
    judged = meter.lines.splits[meter.split].labels
    notes = {
        "design": asdict(design),
        "measure": measure,
        "clusters": len(found.clusters),
        "guessing_error": None if judged is None else guessing_error(judged),
        "units": "unknown" if groups is None else "known" if groups else "none",
    }
    return Findings(summary, tables, {"members": sampled}, notes)


def _memory(settings: ConnectivitySettings, context: CellContext, threads: int) -> int:
    """Each member of the sample has its weights and its predictions."""
    assert settings.sample
    objective, examples = context.job.program.objective, min(settings.rows, context.job.examples)
    each = objective.size + 4 * examples * (1 if context.data.classes else objective.outputs)
    return 8 * settings.sample * each + lines_memory(context, settings.rows, threads)


MEASUREMENT = Measurement(
    ConnectivitySettings,
    _resolve,
    _run,
    computes="linear connectivity",
    uses=("census",),
    seconds=_seconds,
    memory=_memory,
    sized_by=("connectivity.sample", "connectivity.rows"),
    columns=COLUMNS,
    captions=CAPTIONS,
    question=QUESTION,
    headline=connectivity_headline,
    words=WORDS,
    main_columns=MAIN_COLUMNS,
    summary=show_connectivity,
    check=_check,
    also_depends_on=declared_matching,
    decide=_decide,
    when_slow="connectivity.sample=N compares fewer members",
)
