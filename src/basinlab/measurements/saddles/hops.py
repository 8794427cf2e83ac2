"""Hops: members begin in each minimum and train as the cell does, and settling says where they go."""

from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from basinlab.analysis.intervals import interval_columns
from basinlab.config.schema import Auto, Count, changed
from basinlab.errors import InputError
from basinlab.measurements.census import census_memory, census_sizes
from basinlab.measurements.kit.base import (
    CellContext,
    Measurement,
    Printer,
    Resources,
    Settings,
    print_estimates,
    training_seconds,
)
from basinlab.measurements.kit.columns import ColumnDescriptions
from basinlab.measurements.kit.headlines import as_percent, over_cells
from basinlab.measurements.kit.minima import minimum_id
from basinlab.measurements.kit.results import Results, own_minima
from basinlab.measurements.kit.text import estimate, number
from basinlab.store.records import Findings, Listing

MAX_WEIGHTS = 2**27  # in all the members' snapshots together: 1 GiB in float64


class HopSettings(Settings):
    """The config node `hops`."""

    members: Count
    minima: Annotated[Count, Field(le=30)]
    epochs: Annotated[Count | None, Auto]
    checks: Annotated[Count, Field(le=1000)]


def _resolve(settings: HopSettings, context: CellContext) -> HopSettings:
    if not settings.enabled:
        return changed(settings, enabled=False)
    job, epochs = context.job, settings.epochs or context.job.epochs
    if not context.settings["saddles"].enabled:
        raise InputError("hops.enabled=true needs saddles.enabled=true, which finds the minima and barriers")
    if job.hyperparams.per_member:
        raise InputError(
            f"hops.enabled=true needs one training rule, and here {', '.join(job.hyperparams.per_member)} "
            "varies by member. Sweep it over cells, and take it out of init.axes"
        )
    if not epochs:
        raise InputError("hops.enabled=true needs epochs to train for; with train.epochs=0, set hops.epochs")
    checks = min(settings.checks, epochs)
    if settings.members * settings.minima * checks * job.program.objective.size > MAX_WEIGHTS:
        raise InputError(
            f"hops would keep over {MAX_WEIGHTS:,} weights; lower hops.members, hops.minima or hops.checks"
        )
    return changed(settings, epochs=epochs, checks=checks)


def _seconds(settings: HopSettings, context: CellContext) -> float:
    from basinlab.analysis.census.cost import COMPILE_SECONDS, census_seconds

    job, members = context.job, settings.members * settings.minima // 2
    training = training_seconds(job, members, settings.epochs or 0)
    return training + census_seconds(*census_sizes(context, members * settings.checks)) - COMPILE_SECONDS


def _run(settings: HopSettings, context: CellContext, results: Results, resources: Resources) -> Findings:
    from basinlab.analysis.saddles import hops as analysis
    from basinlab.analysis.saddles import true_barriers
    from basinlab.analysis.saddles.terrain import Terrain

    cell, minima = context.number, own_minima(results, context.number)
    table, saddles = (results.cell_table(cell, name, "saddles") for name in ("minima", "saddles"))
    # Only the strict minima have a component, and only they can be recognized again.
    strict = table.dropna(subset="component").sort_values(["count", "loss"], ascending=[False, True])
    if strict.empty:
        return Findings()
    origins = np.sort(strict["minimum"].to_numpy(int)[: settings.minima])
    checks = analysis.check_epochs(settings.epochs or 1, settings.checks)
    terrain, begun_in = Terrain.of(context.job.landscape), origins.repeat(settings.members)
    rng, workers = np.random.default_rng(context.spec.seed), resources.workers
    weights = analysis.perturbed_minima(terrain, minima, begun_in, rng, workers)
    snapshots = analysis.trained_snapshots(context.job, weights, checks, workers)
    resources.report_progress(0.3)
    hops = analysis.follow_hops(terrain, minima, begun_in, snapshots, workers)

    matrix = analysis.transition_table(hops)
    pairs = matrix[["minimum"]].assign(other_minimum=matrix["to_minimum"])
    matrix["saddle_loss"] = true_barriers(saddles, pairs)["saddle_loss"]
    matrix["barrier"] = matrix["saddle_loss"] - table["loss"].to_numpy()[matrix["minimum"]]
    lowest = {origin: analysis.lowest_exits(saddles, origin) for origin in origins}
    matrix["behind_lowest_saddle"] = [
        to >= 0 and to in lowest[origin] for origin, to in matrix[["minimum", "to_minimum"]].to_numpy()
    ]

    def shares(some: analysis.Hops) -> dict[str, float]:
        return interval_columns("hop_share", analysis.left_share(some)) | interval_columns(
            "lowest_saddle_share", analysis.lowest_exit_share(some, lowest)
        )

    exits, curves = [], []
    for origin in origins:
        curve, median = analysis.stay_times(hops.of(origin), checks)
        curves.append(curve.assign(minimum=origin)[["minimum", *curve]])
        barrier = table["lowest_saddle_loss"][origin] - table["loss"][origin]
        about = {"minimum": origin, "members": settings.members, "lowest_barrier": barrier}
        exits.append(about | shares(hops.of(origin)) | interval_columns("median_epoch", median))
    tables = {"hops": matrix, "exits": pd.DataFrame(exits), "stays": pd.concat(curves, ignore_index=True)}
    return Findings(shares(hops), tables)


def _summary(terminal: Printer, results: Results, cells: list[Listing], in_full: bool) -> None:
    if not (cells := [each for each in cells if each.tables["hops"]]):
        terminal.line("\nNo hops were measured, because no strict minimum is known.")
        return
    terminal.line("\nMembers began in each minimum and trained on. These are their hops, with 95% intervals.")
    headings = {"hop_share": "share that left", "lowest_saddle_share": "by the lowest saddle"}
    print_estimates(terminal, results, cells, headings, "hops")
    if len(cells) == 1 or in_full:
        names = [*headings, "median_epoch"]
        rows = [
            [str(each.cell), minimum_id(results, each.cell, row["minimum"]), number(row["lowest_barrier"])]
            + [estimate(row, name) for name in names]
            for each in cells
            for row in results.cell_table(each.cell, "exits").to_dict("records")
        ]
        terminal.table(["cell", "minimum", "lowest barrier", *headings.values(), "median epoch"], rows)
    terminal.line(
        "by the lowest saddle: the share of first hops that ended in the basin behind the lowest saddle of "
        "their minimum. sweep.table('hops') has the matrix of transitions."
    )


def _headline(results: Results, cells: list[Listing], best: Listing | None) -> list[str]:
    subject = "Among runs that were begun in a minimum, the share that left its basin"
    return over_cells(results, cells, subject, "hop_share", as_percent)


_ORIGIN = {"minimum": "The minimum in which the members began."}
_SHARES = {
    "hop_share": "The share of members that were seen outside the basin in which they began.",
    "lowest_saddle_share": "The share of first hops that ended behind the lowest saddle of their minimum.",
}
COLUMNS: ColumnDescriptions = {
    "cells": _SHARES,
    "hops": _ORIGIN
    | {
        "end": "One of minimum, own copy, stayed, elsewhere (no known minimum), unsettled and diverged.",
        "to_minimum": "The minimum to which they went, or −1.",
        "count": "The number of members that were there when first seen outside their basin, or that stayed.",
        "share": "That number as a share of the members that began in the minimum.",
        "final_count": "The number of members that were there at the last epoch.",
        "final_share": "That number as a share of the members that began in the minimum.",
        "saddle_loss": "The highest loss on the lowest known path between the two minima.",
        "barrier": "The height of saddle_loss above the minimum in which the members began.",
        "behind_lowest_saddle": "Whether the lowest saddle of the first minimum leads to the second.",
    },
    "exits": _ORIGIN
    | _SHARES
    | {
        "members": "The number of members that began there.",
        "lowest_barrier": "The height of the minimum's lowest known saddle above it.",
        "median_epoch": "The epoch by which half had been seen outside the basin. Infinite if fewer left.",
    },
    "stays": _ORIGIN
    | {
        "epoch": "An epoch after which the members' basins were checked.",
        "survival": "The share of the members that have not yet been seen outside the basin.",
    },
}


def _memory(settings: HopSettings, context: CellContext, threads: int) -> int:
    members = settings.members * settings.minima
    snapshots = members * settings.checks * context.job.program.objective.size
    return 3 * 8 * snapshots + census_memory(context, members, threads)


MEASUREMENT = Measurement(
    HopSettings,
    _resolve,
    _run,
    computes="the hops between basins",
    uses=("saddles",),
    seconds=_seconds,
    memory=_memory,
    sized_by=("hops.members", "hops.checks"),
    columns=COLUMNS,
    captions={
        "hops": ("Hops between basins", "A row for each minimum and each place to which its members went."),
        "exits": (
            "Leaving each minimum",
            "Basins are checked only at some epochs, so a brief hop is missed.",
        ),
        "stays": ("Time in each basin", "A row for each minimum and each check."),
    },
    question="Where does training go from each minimum, and how soon?",
    headline=_headline,
    words={"hop": "A move of a training run from the basin of one minimum into that of another."},
    main_columns={"exits": ("cell", "minimum", "hop_share", "median_epoch", "lowest_saddle_share")},
    summary=_summary,
    when_slow="hops.members, hops.minima and hops.checks set the cost",
)
