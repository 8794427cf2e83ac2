"""How often a perturbation of length ε to its weights changes where a member ends."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from basinlab.analysis import maps
from basinlab.analysis.connectivity.tolerance import is_connected
from basinlab.analysis.unplaced import UNSETTLED
from basinlab.build.models import model_kind
from basinlab.config.schema import Auto, Count, Listed, NonNegativeInt, Number, changed
from basinlab.errors import InputError
from basinlab.measurements.census import census_memory, census_sizes, why_no_census
from basinlab.measurements.connectivity.pairs import cell_tolerance, lines_memory, pair_meter
from basinlab.measurements.kit.base import (
    CellContext,
    Measurement,
    Printer,
    Resources,
    Settings,
    trained_size,
    training_seconds,
)
from basinlab.measurements.kit.checks import check_replay
from basinlab.measurements.kit.columns import ColumnDescriptions
from basinlab.measurements.kit.headlines import as_percent
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.settings import cell_words
from basinlab.measurements.kit.text import estimate
from basinlab.store.records import Findings, Listing

MAX_WEIGHTS = 2**27  # in all the runs together: 1 GiB in float64
MIN_SIZE = 64  # in units of the last place of a weight of 1
ROUNDED = 0.1  # the exponent's fit omits a size if rounding changed the median perturbation by this share
LINE_EXAMPLES = 2048  # the most on which a barrier is measured, as for connectivity by default
OUTCOMES = {"minimum": "the minimum", "basin": "the basin", "status": "how training ends"}

# For each perturbed run, whether it ends elsewhere than its unperturbed run, and whether that is known.
Changes = tuple[np.ndarray, np.ndarray]

_Sizes = Annotated[
    tuple[Annotated[Number, Field(gt=0)], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, int | float) else value),
    Field(min_length=1),
]


class PerturbSettings(Settings):
    """The config node `perturb`."""

    sizes: _Sizes
    epochs: Annotated[tuple[NonNegativeInt, ...], Listed, Field(min_length=1)]
    sample: Count
    by: Annotated[Literal["minimum", "basin", "status"] | None, Auto]


def _run_count(settings: PerturbSettings, context: CellContext) -> int:
    return min(settings.sample, context.job.members) * (1 + len(settings.sizes) * len(settings.epochs))


def _seconds(settings: PerturbSettings, context: CellContext) -> float:
    from basinlab.analysis import census
    from basinlab.analysis.connectivity.cost import line_cost

    job, count = context.job, _run_count(settings, context)
    seconds = training_seconds(job, count, job.epochs)
    if settings.by == "basin":
        return seconds + count * line_cost(job, LINE_EXAMPLES, False, False).deciding
    return seconds + census.census_seconds(*census_sizes(context, count)) * (settings.by == "minimum")


def _resolve(settings: PerturbSettings, context: CellContext) -> PerturbSettings:
    if not settings.enabled:
        return changed(settings, enabled=False)
    job, why_not = context.job, why_no_census(context)
    if why_not and settings.by == "minimum":
        raise InputError(f"perturb.by=minimum: {why_not}")
    if max(settings.epochs) > job.epochs:
        raise InputError(f"perturb.epochs takes 0 to train.epochs={job.epochs}, not {max(settings.epochs)}")
    least = MIN_SIZE * float(np.finfo(job.program.dtype).eps)
    if min(settings.sizes) < least:
        raise InputError(
            f"perturb.sizes: {min(settings.sizes):g} would be lost in rounding; "
            f"train.precision={job.program.dtype} takes sizes from {least:.1g}"
        )
    if _run_count(settings, context) * job.program.objective.size > MAX_WEIGHTS:
        raise InputError(
            f"the perturbed members would hold over {MAX_WEIGHTS:,} weights; lower perturb.sample, or give "
            "fewer perturb.sizes or perturb.epochs"
        )
    # A perceptron's loss does not say whether it has learnt, and a line needs one landscape.
    no_lines = model_kind(context.spec.model).own_loss or "l2" in job.hyperparams.per_member
    return changed(
        settings,
        sizes=tuple(sorted(set(settings.sizes))),
        epochs=tuple(sorted(set(settings.epochs))),
        by=settings.by or ("status" if no_lines else "basin" if why_not else "minimum"),
    )


def _label_changes(labels: np.ndarray, origins: np.ndarray) -> Changes:
    perturbed, unperturbed = labels[: len(origins)], labels[origins]
    return perturbed != unperturbed, (perturbed != UNSETTLED) & (unperturbed != UNSETTLED)


def _basin_changes(
    ends: pd.DataFrame,
    weights: np.ndarray,
    origins: np.ndarray,
    context: CellContext,
    results: Results,
    resources: Resources,
) -> Changes:
    """Judges each pair by the barrier between its runs, with no units matched.

    Diverging and failing to learn are outcomes of their own. A member that is at chance without the
    perturbation has no basin to leave, so its pair is unknown however the other run ends.
    """
    from basinlab.analysis.connectivity.baselines import at_chance

    guessing = at_chance(context.job.program.objective, context.data, ends)
    diverged = (ends["status"] == "diverged").to_numpy()
    differs, _ = _label_changes(np.select([diverged, guessing], [2, 1], 0), origins)
    if len(learnt := np.flatnonzero(~differs & ~(diverged | guessing)[origins])):
        meter = pair_meter(context, weights, False, False, LINE_EXAMPLES, resources)
        asked = results.listing(context.number).config.get("connectivity.tolerance")
        tolerance = asked or cell_tolerance(meter, results, context.number)
        differs[learnt] = ~is_connected(meter.deciding_barriers(learnt, origins[learnt]), tolerance)
    return differs, ~guessing[origins]


def _run(settings: PerturbSettings, context: CellContext, results: Results, resources: Resources) -> Findings:
    from basinlab.analysis import census
    from basinlab.analysis.perturbation import (
        change_exponent,
        change_share,
        perturbed_final_states,
        random_directions,
    )
    from basinlab.engine.part import DIVERGED, STATUSES

    job, cell, seed, sizes = context.job, context.number, context.spec.seed, np.array(settings.sizes)
    sampled, design = census.sample_members(context.design, settings.sample, seed)
    design = replace(design, random_inits=True)  # the directions are random, even on a grid
    directions, trained = np.zeros((len(sampled), job.program.objective.size)), trained_size(job)
    directions[:, :trained] = random_directions(design.inits, trained, seed).repeat(design.shape[1], 0)
    initial_weights = results.weights(cell, "start")[sampled]
    final_states = perturbed_final_states(
        job, sampled, initial_weights, directions, settings.epochs, settings.sizes, resources.workers
    )
    unperturbed = final_states[-1]
    not_diverged = unperturbed.status != DIVERGED
    check_replay(results, cell, sampled[not_diverged], unperturbed.weights[not_diverged])
    resources.report_progress(0.3)

    # A row for each run. The unperturbed ones come last, and `origins` has the row of each perturbed one's.
    weights, status, actual_sizes, metrics = map(np.concatenate, zip(*final_states, strict=True))
    origins = np.tile(np.arange(len(status) - len(sampled), len(status)), len(final_states) - 1)
    ends = pd.DataFrame(metrics, columns=job.evaluator.names)
    ends["status"] = pd.Categorical.from_codes(status, STATUSES)
    changes: dict[str, Changes] = {}
    if settings.by == "minimum":  # all are settled together, so that their labels agree
        settled = census.take_census(
            job.landscape, weights, diverged=status == DIVERGED, workers=resources.workers
        ).members
        changes = {by: _label_changes(maps.member_labels(settled, by), origins) for by in ("minimum", "copy")}
    elif settings.by == "basin":
        changes["basin"] = _basin_changes(ends, weights, origins, context, results, resources)
    changes["status"] = _label_changes(maps.member_labels(ends, "status"), origins)

    shape = (len(settings.epochs), len(sizes), len(sampled))
    realised = pd.DataFrame(actual_sizes[: len(origins)].reshape(-1, len(sampled))).median(axis=1)
    lengths = realised.to_numpy().reshape(shape[:2])
    rows, fits = [], []
    for by, masks in changes.items():
        by_epoch = zip(settings.epochs, lengths, *np.reshape(masks, (2, *shape)), strict=True)
        for epoch, length, differs, known in by_epoch:
            for size, actual, differ, both in zip(sizes, length, differs, known, strict=True):
                tallies = both.sum(), (~both).sum(), (differ & both).sum()
                rows.append((by, epoch, size, actual, *tallies, *change_share(differ, both, design)))
            fitted = abs(length / sizes - 1) < ROUNDED
            fits.append((by, epoch, *change_exponent(differs[fitted], known[fitted], sizes[fitted], design)))
    counts = ["pairs", "unsettled", "changed", "share", "share_low", "share_high"]
    exponent = ["exponent", "exponent_low", "exponent_high"]
    names = [f"{settings.by}_perturb_{name}".removeprefix("minimum_") for name in exponent]
    return Findings(
        dict(zip(names, fits[0][2:], strict=True)) if settings.epochs[0] == 0 else {},
        {
            "perturbations": pd.DataFrame(rows, columns=["by", "epoch", "size", "realised", *counts]),
            "perturbation_exponents": pd.DataFrame(fits, columns=["by", "epoch", *exponent]),
        },
    )


def _headline(results: Results, cells: list[Listing], best: Listing | None) -> list[str]:
    cell = (best or cells[0]).cell
    table = results.cell_table(cell, "perturbations")
    first = table.iloc[0]
    rows = table[(table["by"] == first["by"]) & (table["epoch"] == first["epoch"])].dropna(subset="share")
    ends = rows.iloc[[0, -1]].drop_duplicates("size").to_dict("records") if len(rows) else []
    shares = [f"{as_percent(row, 'share')} of the members at a length of {row['size']:g}" for row in ends]
    when = f"after epoch {first['epoch']}" if first["epoch"] else "at initialization"
    sentence = f"In {cell_words(results, cell)}, a perturbation {when} changes {OUTCOMES[first['by']]} for "
    return [f"{sentence}{', and for '.join(shares)}."] if shares else []


def _summary(terminal: Printer, results: Results, cells: list[Listing], in_full: bool) -> None:
    listings, rows = [], []
    for each in cells:
        table = results.cell_table(each.cell, "perturbations")
        for row in table[table["by"] == each.config["perturb.by"]].to_dict("records"):
            listings.append(each)
            rows.append([str(row["epoch"]), f"{row['size']:g}", row["by"], estimate(row, "share")])
    terminal.line("\nThese are the shares of members whose outcome changes when their weights are perturbed.")
    headers = ["after epoch", "length", "outcome", "share changed"]
    terminal.cell_table(results, listings, headers, rows, "perturb")
    if any(each.config["perturb.by"] == "basin" for each in cells):
        terminal.line("The basin has changed if there is a barrier on the line between the two runs' ends.")


_SLOPE = "The slope of log(share that changed) on log(ε)"
_WHEN = {
    "by": "What is compared: the minimum, its symmetric copy, the basin (by the barrier) or the status.",
    "epoch": "The epoch after which the weights were perturbed. 0 is the initialization.",
}
COLUMNS: ColumnDescriptions = {
    "cells": {
        "perturb_exponent": f"{_SLOPE}, for the minimum and perturbations at initialization.",
        "basin_perturb_exponent": f"{_SLOPE}, for the basin and perturbations at initialization.",
        "status_perturb_exponent": f"{_SLOPE}, for the status and perturbations at initialization.",
    },
    "perturbations": _WHEN
    | {
        "size": "The Euclidean length ε of the perturbation.",
        "realised": "Its median length after rounding.",
        "pairs": "The number of members whose end is known both with and without it.",
        "unsettled": "The number of members for which either end is unsettled, or that are at chance.",
        "changed": "The number of those pairs that end differently.",
        "share": "The share of those pairs that end differently.",
    },
    "perturbation_exponents": _WHEN | {"exponent": f"{_SLOPE}."},
}


def _memory(settings: PerturbSettings, context: CellContext, threads: int) -> int:
    count = _run_count(settings, context)
    settling = census_memory(context, count, threads) if settings.by == "minimum" else 0
    lines = lines_memory(context, LINE_EXAMPLES, threads) if settings.by == "basin" else 0
    return 4 * 8 * count * context.job.program.objective.size + settling + lines


MEASUREMENT = Measurement(
    PerturbSettings,
    _resolve,
    _run,
    computes="the effect of perturbations",
    also_depends_on=lambda settings, context: context.settings["connectivity"].tolerance,
    seconds=_seconds,
    when_slow="perturb.sample=N perturbs fewer members",
    memory=_memory,
    sized_by=("perturb.sample",),
    columns=COLUMNS,
    question="How sensitive is the end to a small change of the weights?",
    headline=_headline,
    summary=_summary,
    words={"perturbation": "A step of a given length in a random direction, added to a member's weights."},
)
