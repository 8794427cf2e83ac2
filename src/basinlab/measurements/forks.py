"""When the order matters: the barrier between forked copies, and the epoch from which it vanishes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from basinlab.analysis.forks import stable_from
from basinlab.analysis.intervals import Interval, interval_columns
from basinlab.analysis.pairs import Pairs, pair_interval
from basinlab.config.schema import changed
from basinlab.errors import InputError
from basinlab.measurements.connectivity.results import stored_tolerance
from basinlab.measurements.kit.base import (
    CellContext,
    Measurement,
    Printer,
    Resources,
    Settings,
    print_estimates,
)
from basinlab.measurements.kit.columns import ColumnDescriptions
from basinlab.measurements.kit.headlines import over_cells
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.settings import settings_words
from basinlab.measurements.kit.text import MOST_NAMED, cells_text
from basinlab.store.records import Findings, Listing

FORK, REJOIN = "order.fork_epoch", "order.rejoin_epoch"
MEASURES = {
    "error_barrier": "error barrier",
    "held_out_barrier": "held-out loss barrier",
    "barrier": "loss barrier",
}

IDENTICAL = (
    "the copies see the same batches, so they cannot differ. Under order=reshuffle, a window must hold two "
    "or more batches of one epoch"
)
AT_CHANCE = (
    "some copies are still at chance, where no line has a barrier. The barrier between the copies leaves out "
    "their pairs, which fork_pairs_at_chance counts"
)
TWO_ORDERS = (
    "every initialization forks into the same two orders, so the interval of the barrier between the copies "
    "holds for those two. With population.orders of 3 or more, it covers the choice of orders too"
)


def _resolve(settings: Settings, context: CellContext) -> Settings:
    forked = context.job.window is not None
    if settings.enabled and not forked:
        raise InputError(f"forks.enabled=true needs {FORK} or {REJOIN}")
    return changed(settings, enabled=forked and settings.enabled is not False)


def _warnings(contexts: Sequence[CellContext]) -> list[str]:
    noisy = [each.number for each in contexts if each.job.window and each.job.program.optimizer.random]
    if not noisy:
        return []
    return [
        f"Warning: the optimizer of {cells_text(noisy)} draws noise of its own. That noise is part of its "
        "state, so the copies of a fork share it even inside the window."
    ]


def _add_barrier(found: Findings, context: CellContext, results: Results) -> None:
    """Adds the mean barrier between copies, which `effects` has measured.

    With two orders, every pair has the same two, so the interval is over the initializations alone.
    """
    summary, measure = results.listing(context.number).summary, stored_tolerance(results, context.number)[0]
    barrier = Interval(*(summary[f"same_init_{measure}{end}"] for end in ("", "_low", "_high")))
    table = results.cell_table(context.number, "pairs", "effects").query("shared == 'init'")
    left_out = table["at_chance"].to_numpy(bool)
    if two_orders := context.design.orders == summary["distinct_orders"] == 2:
        design = replace(context.design, random_orders=False)
        pairs = Pairs(table["first"].to_numpy(), table["second"].to_numpy(), "init", design.inits)
        bounds = (0, 1 if measure == "error_barrier" else math.inf)
        barrier = pair_interval(table[measure].mask(left_out), pairs, design, bounds)
    found.summary |= interval_columns("fork_barrier", barrier) | {"fork_pairs_at_chance": int(left_out.sum())}
    found.notes = {"measure": MEASURES[measure], "two_orders": two_orders}


def _run(settings: Settings, context: CellContext, results: Results, resources: Resources) -> Findings:
    job = context.job
    assert job.window is not None
    rejoin = min(job.window.rejoin, job.epochs * job.steps_per_epoch)
    found = Findings({"fork_update": job.window.fork, "rejoin_update": rejoin})
    if "same_init_barrier" in results.listing(context.number).summary:
        _add_barrier(found, context, results)
    return found


def _other_keys(results: Results) -> list[str]:
    """Returns the swept keys beside the window, except any that moves in step with those before it."""
    cells, keys = results.manifest.cells, list[str]()
    for key in results.varied:
        if key not in (FORK, REJOIN) and len(_alike(cells, [*keys, key])) > len(_alike(cells, keys)):
            keys.append(key)
    return keys


def _alike(cells: Sequence[Listing], keys: Sequence[str]) -> list[list[Listing]]:
    groups = defaultdict(list)
    for each in cells:
        groups[repr([each.config.get(key) for key in keys])].append(each)
    return list(groups.values())


def _sweeps_over_forks(results: Results) -> list[list[Listing]]:
    """Groups the cells that differ only in the fork epoch, or in that and a rejoin that slides with it."""
    forked = [each for each in results.manifest.cells if each.config.get(FORK) is not None]
    groups = []
    for cells in _alike(forked, _other_keys(results)):
        slides = len(_alike(cells, [FORK])) == len(cells)
        groups += [cells] if slides else _alike(cells, [REJOIN])
    return [
        cells
        for cells in groups
        if len(_alike(cells, [FORK])) > 1 and any("fork_barrier" in each.summary for each in cells)
    ]


def _add_stable_epochs(results: Results, contexts: Sequence[CellContext]) -> None:
    """Adds `fork_tolerance` and `stable_fork_epoch`, which depend on the sweep and not on a cell's run."""
    for each in results.manifest.cells:
        if "fork_barrier" in each.summary:
            each.summary["fork_tolerance"] = stored_tolerance(results, each.cell)[1]
    for cells in _sweeps_over_forks(results):
        bounds, tolerances = (
            [each.summary.get(name, math.nan) for each in cells]
            for name in ("fork_barrier_high", "fork_tolerance")
        )
        epoch = stable_from([each.config[FORK] for each in cells], bounds, tolerances)
        for each in cells:
            each.summary["stable_fork_epoch"] = epoch


def measure_words(results: Results, cells: Sequence[int]) -> str:
    """Returns the kind of barrier that these cells' `fork_barrier` is, such as "error barrier"."""
    return " or ".join(dict.fromkeys(results.notes(cell, "forks")["measure"] for cell in cells))


def _verdict(results: Results, cells: list[Listing]) -> str:
    """Returns a sentence on one sweep over the fork epoch."""
    measured = [each for each in cells if "fork_barrier" in each.summary]
    epoch, last = cells[0].summary["stable_fork_epoch"], max(cells, key=lambda each: each.config[FORK])
    fixed_rejoin = [REJOIN] if REJOIN in results.varied and len(_alike(cells, [REJOIN])) == 1 else []
    where = settings_words(results, cells[0].cell, [*_other_keys(results), *fixed_rejoin])
    bound = (
        f"{f'With {where}, the' if where else 'The'} upper bound of the "
        f"{measure_words(results, [each.cell for each in measured])} between forked copies"
    )
    tolerance = f"the tolerance of {measured[-1].summary['fork_tolerance']:.3g}"
    if math.isnan(epoch):
        state = (
            "unknown"
            if math.isnan(last.summary.get("fork_barrier_high", math.nan))
            else f"not under {tolerance}"
        )
        return f"{bound} is {state} at the last swept fork, at epoch {last.config[FORK]:g}."
    identical = all(each.summary["distinct_orders"] == 1 for each in cells if each.config[FORK] >= epoch)
    remark = ", but only because the copies are then identical" if identical else ""
    return f"{bound} stays under {tolerance} from the fork at epoch {epoch:g} on{remark}."


def _verdicts(results: Results) -> list[str]:
    groups = _sweeps_over_forks(results)
    more = [f"The column stable_fork_epoch has all {len(groups):,} settings."] * (len(groups) > MOST_NAMED)
    return [*(_verdict(results, cells) for cells in groups[:MOST_NAMED]), *more]


def _summary(terminal: Printer, results: Results, cells: list[Listing], in_full: bool) -> None:
    terminal.line(
        "\nCopies of one initialization see the same examples up to the fork, and again after any rejoin. "
        "This is the barrier on the straight line between two such copies, at the end of training."
    )
    headings = {"fork_update": "updates before the fork", "rejoin_update": "before the rejoin"}
    if all(each.config[REJOIN] is None for each in cells):
        del headings["rejoin_update"]
    measured = [each.cell for each in cells if "fork_barrier" in each.summary]
    headings |= {"fork_barrier": measure_words(results, measured), "fork_tolerance": "tolerance"}
    print_estimates(terminal, results, cells, headings, "forks")
    for line in _verdicts(results):
        terminal.line(line)


def _headline(results: Results, cells: list[Listing], best: Listing | None) -> list[str]:
    if verdicts := _verdicts(results):
        return (
            verdicts if len(verdicts) <= 2 else [verdicts[0], "The column stable_fork_epoch has the others."]
        )
    measure = measure_words(results, [each.cell for each in cells if "fork_barrier" in each.summary])
    return over_cells(results, cells, f"The {measure} between forked copies", "fork_barrier")


def _notes(results: Results, sweep_arguments: str) -> list[str]:
    remarks = defaultdict(list)
    for each in results.manifest.cells:
        if "forks" not in each.analyses:
            continue
        if each.summary.get("fork_pairs_at_chance"):
            remarks[AT_CHANCE].append(each.cell)
        if each.summary.get("distinct_orders") == 1:
            remarks[IDENTICAL].append(each.cell)
        elif results.notes(each.cell, "forks").get("two_orders"):
            remarks[TWO_ORDERS].append(each.cell)
    return [f"In {cells_text(cells)}, {remark}." for remark, cells in remarks.items()]


COLUMNS: ColumnDescriptions = {
    "cells": {
        "fork_update": "The number of updates before the fork: order.fork_epoch, rounded to a batch.",
        "rejoin_update": "The number of updates before the copies share their order again, or training ends.",
        "fork_barrier": "The mean barrier between two forked copies: in error, or for regression in loss.",
        "fork_pairs_at_chance": "The pairs of copies that fork_barrier leaves out, since one is at chance.",
        "fork_tolerance": "The barrier under which two copies count as ending in the same basin.",
        "stable_fork_epoch": "The first swept fork from which fork_barrier_high stays under the tolerance.",
    }
}

MEASUREMENT = Measurement(
    Settings,
    _resolve,
    _run,
    computes="the barriers between forked copies",
    uses=("effects",),
    seconds=lambda settings, context: 0.01,
    columns=COLUMNS,
    question="When in training does the order of the examples decide where it ends?",
    headline=_headline,
    words={
        "fork": "The point in training from which copies of one network see the examples in different orders."
    },
    main_columns={"cells": ["fork_barrier"]},
    summary=_summary,
    notes=_notes,
    warnings=_warnings,
    finish=_add_stable_epochs,
)
