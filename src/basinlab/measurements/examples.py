"""Which examples the members get right, how much that varies, and how recency affects an example's loss."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from basinlab.analysis import examples
from basinlab.analysis.connectivity.tolerance import deciding_split
from basinlab.analysis.crossed import SOURCES
from basinlab.analysis.intervals import Design, Interval, interval_columns
from basinlab.analysis.summary import column_means
from basinlab.analysis.variance import many_variance_components, variance_shares
from basinlab.config.schema import Auto, Count, changed
from basinlab.errors import InputError
from basinlab.measurements.kit.base import (
    CellContext,
    Measurement,
    Printer,
    Resources,
    Settings,
    print_estimates,
    stored_inits,
)
from basinlab.measurements.kit.columns import ColumnDescriptions
from basinlab.measurements.kit.headlines import over_cells
from basinlab.measurements.kit.results import Results
from basinlab.store.records import Findings, Listing

if TYPE_CHECKING:
    from basinlab.engine.job import Job

PART_WORK = 2**31  # multiply-adds in one worker's part: about 0.2 s
AUTO_VALUES, MOST_VALUES = 10**7, 10**8  # members × examples; the analysis holds about 70 bytes for each
SEQUENCES_AT_ONCE = 64
COUNTS = {
    "examples_always_right": "always right",
    "examples_varying": "varying",
    "examples_never_right": "never right",
}


class ExampleSettings(Settings):
    """The config node `examples`."""

    enabled: bool
    sample: Annotated[Count | None, Auto]
    bins: Annotated[Count, Field(ge=2, le=1000)]


def _example_count(job: Job) -> int:
    return sum(len(inputs) for inputs, _ in job.splits.values())


def _resolve(settings: ExampleSettings, context: CellContext) -> ExampleSettings:
    if not settings.enabled:
        return settings
    job, count = context.job, _example_count(context.job)
    if context.data.report["task"] == "none":
        raise InputError("examples.enabled=true needs examples, and data=none has none")
    if job.hyperparams.per_member:
        raise InputError("examples.enabled=true needs members that differ in initialization and order alone")
    sample = min(job.members, settings.sample or max(AUTO_VALUES // count, 9))
    if sample * count > MOST_VALUES:
        raise InputError(
            f"examples.enabled=true would evaluate {sample:,} members on {count:,} examples, and the limit "
            f"of their product is {MOST_VALUES:,}; lower examples.sample"
        )
    return changed(settings, sample=sample)


def main_split(results: Results, cell: int) -> str:
    """Returns the set of examples that the summary speaks of: validation, else test, else train."""
    return str(results.notes(cell, "examples")["split"])


def _evaluate(job: Job, weights: np.ndarray, split: str, workers: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns each member's loss on each example, and its predicted class."""
    from basinlab.analysis.parallel import map_rows
    from basinlab.engine.evaluation import example_results

    most = PART_WORK // (job.program.objective.cost * len(job.splits[split][0]))
    losses, classes = map_rows(example_results, (job, split), weights, most=most, workers=workers)
    return losses, classes


def _level_ids(context: CellContext, results: Results, sampled: np.ndarray) -> dict[str, np.ndarray] | None:
    """Returns the ids that tell copies among the sample's initializations, and among its orders.

    It returns None if the orders could have differed but are all the same, which shows nothing about them.
    """
    from basinlab.analysis.levels import init_ids, order_ids

    job, every_order = context.job, order_ids(context.job)
    inits, orders = map(np.unique, np.divmod(sampled, context.design.shape[1]))
    is_random = context.design.random_orders and job.steps_per_epoch > 1 and job.epochs and not job.window
    if (is_random or np.ptp(every_order)) and not np.ptp(every_order[orders]):
        return None
    initial_weights = stored_inits(results, context.number)
    return {"init_ids": init_ids(job, initial_weights)[inits], "order_ids": every_order[orders]}


def _variance_columns(values: np.ndarray, design: Design, ids: dict[str, np.ndarray]) -> dict[str, Any]:
    variances = many_variance_components(values, design, **ids)
    shares = variance_shares(variances)
    return {
        "total_variance": variances.sum(0),
        **{f"{source}_variance": row for source, row in zip(SOURCES, variances, strict=True)},
        **{f"{source}_share": row for source, row in zip(SOURCES, shares, strict=True)},
    }


def _why_no_recency(job: Job) -> str | None:
    from basinlab.engine.forks import ForkedOrder
    from basinlab.engine.orders import StatelessOrder

    if not job.epochs:
        return "there is no last epoch"
    if job.steps_per_epoch == 1:
        return "an epoch is one batch"
    if not isinstance(job.program.order, StatelessOrder | ForkedOrder):
        return "the order can depend on the weights, so its last epoch is not known without training again"
    return None


def _last_epochs(job: Job, members: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """Returns each member's sequence of examples in the last of the epochs that it `trained` for."""
    from basinlab.analysis.levels import epoch_examples
    from basinlab.engine.part import padded

    sequences, size = np.empty((len(members), job.examples), int), min(len(members), SEQUENCES_AT_ONCE)
    for epochs in np.unique(trained):
        alike = np.flatnonzero(trained == epochs)
        for rows in np.split(alike, range(size, len(alike), size)):
            filled = members[padded(rows, size)]  # one length, so that one program is compiled
            sequences[rows] = epoch_examples(job, filled, max(epochs - 1, 0))[: len(rows)]
    return sequences


def _add_recency(
    found: Findings, job: Job, members: pd.DataFrame, losses: np.ndarray, design: Design, most: int
) -> None:
    steps, count = job.steps_per_epoch, min(most, job.steps_per_epoch)
    places = examples.last_places(
        _last_epochs(job, members["member"].to_numpy(), members["epochs"].to_numpy())
    )

    def by_bin(bin_of_update: np.ndarray) -> pd.DataFrame:
        bins = np.where(
            places == examples.UNSEEN, examples.UNSEEN, bin_of_update[places // job.program.batch_size]
        )
        sizes = np.bincount(bin_of_update)
        middle = sizes.cumsum() - sizes / 2
        where = pd.DataFrame({"place": middle / steps, "updates_since": steps - middle - 0.5})
        return where.join(examples.recency(losses, bins, len(sizes), design))

    found.tables["recency"] = by_bin(np.arange(steps) * count // steps)
    # The last batch alone would mislead: with momentum, most of its effect is still to come.
    quarter = by_bin((np.arange(steps) >= 3 * steps // 4).astype(int)).filter(like="excess_loss")
    found.summary |= interval_columns("recency_effect", Interval(*quarter.iloc[-1]))


def _run(settings: ExampleSettings, context: CellContext, results: Results, resources: Resources) -> Findings:
    from basinlab.analysis.census import sample_members

    job, data, cell = context.job, context.data, context.number
    assert settings.sample
    sampled, design = sample_members(context.design, settings.sample, context.spec.seed)
    members, weights = results.cell_members(cell).iloc[sampled], results.weights(cell)[sampled]
    diverged = (members["status"] == "diverged").to_numpy()[:, None]
    ids = _level_ids(context, results, sampled) if design.shape[1] > 1 else None
    shown = deciding_split(data)
    found, tables = Findings(notes={"split": shown, "why_no_recency": _why_no_recency(job)}), []

    for name, split in data.splits.items():
        losses, classes = _evaluate(job, weights, name, resources.workers)
        values = losses = np.where(diverged, np.nan, losses)
        table = pd.DataFrame({"split": name, "example": np.arange(len(split.inputs))})
        if data.classes is not None:
            values = np.where(diverged, np.nan, classes == split.labels)
            table = table.assign(label=np.array(data.classes)[split.labels])
            table = table.join(examples.accuracies(values, design))
            if name == shown and not diverged.all():
                share = table["accuracy"]
                masks = share == 1, share.between(0, 1, "neither"), share == 0
                found.summary |= {key: int(mask.sum()) for key, mask in zip(COUNTS, masks, strict=True)}
        table = table.join(column_means("loss", losses, design))
        if ids:
            table = table.assign(**_variance_columns(values, design, ids))
        tables.append(table.assign(members=int((~diverged).sum())))
        if name == "train" and not found.notes["why_no_recency"]:
            _add_recency(found, job, members, losses, design, settings.bins)
        resources.report_progress(sum(map(len, tables)) / _example_count(job))
    found.tables["examples"] = pd.concat(tables, ignore_index=True)
    return found


def _seconds(settings: ExampleSettings, context: CellContext) -> float:
    """An example's intervals take 0.3 ms, and a multiply-add 0.1 ns."""
    each = 3e-4 + (settings.sample or 1) * (2e-7 + 1e-10 * context.job.program.objective.cost)
    return 0.5 + each * _example_count(context.job)


def _split_words(results: Results, cells: list[Listing]) -> str:
    splits = dict.fromkeys(main_split(results, each.cell) for each in cells)
    return " or ".join(splits).replace("train", "training")


def _summary(terminal: Printer, results: Results, cells: list[Listing], in_full: bool) -> None:
    terminal.line('\nsweep.table("examples") has a row for each example.')
    if counted := [each for each in cells if "examples_varying" in each.summary]:
        terminal.line(
            f"The {_split_words(results, counted)} examples are counted by whether all, some or none of "
            "the members classify them correctly."
        )
    if any("recency_effect" in each.summary for each in cells):
        terminal.line(
            "recency effect: the final loss of the training examples in the last quarter of the last epoch, "
            'minus their loss in the members that saw them earlier in it. See sweep.table("recency").'
        )
    for why in dict.fromkeys(results.notes(each.cell, "examples")["why_no_recency"] for each in cells):
        if why:
            terminal.line(f"Recency is not measured where {why}.")
    if counted or any("recency_effect" in each.summary for each in cells):
        print_estimates(terminal, results, cells, COUNTS | {"recency_effect": "recency effect"}, "examples")


def _headline(results: Results, cells: list[Listing], best: Listing | None) -> list[str]:
    cells = [best] if best else cells
    splits = _split_words(results, cells)
    varying = f"The number of {splits} examples that some members classify correctly and others do not"
    recent = "The change in a training example's final loss from coming late in the last epoch"
    return [
        *over_cells(results, cells, varying, "examples_varying"),
        *over_cells(results, cells, recent, "recency_effect"),
    ]


_SOURCE_WORDS = {
    "init": "the initialization (under a fork, the initialization and shared order)",
    "order": "the order",
    "interaction": "the interaction of initialization and order",
}
_HELD_OUT = "The number of validation examples (else test, else training examples)"
COLUMNS: ColumnDescriptions = {
    "cells": {
        "examples_always_right": f"{_HELD_OUT} that every member classifies correctly.",
        "examples_varying": f"{_HELD_OUT} that some members classify correctly and others do not.",
        "examples_never_right": f"{_HELD_OUT} that no member classifies correctly.",
        "recency_effect": "The excess loss of the training examples in the last quarter of the last epoch.",
    },
    "examples": {
        "split": "The set that the example belongs to: train, validation or test.",
        "example": "The example's index within that set.",
        "label": "The example's class.",
        "accuracy": "The share of the members that classify the example correctly.",
        "loss": "The example's mean final loss over the members.",
        "total_variance": "The variance of being right (1) or wrong (0), or for regression of the loss.",
        **{
            f"{key}_variance": f"An unbiased estimate of the part of that variance that is due to {words}."
            for key, words in _SOURCE_WORDS.items()
        },
        **{
            f"{key}_share": f"The share of that variance that is due to {words}."
            for key, words in _SOURCE_WORDS.items()
        },
        "members": "The number of members that were evaluated and did not diverge.",
    },
    "recency": {
        "place": "The middle of a part of the last epoch, from 0 at its beginning to 1 at its end.",
        "updates_since": "The mean number of updates that came after those of this part.",
        "loss": "The mean final loss of the training examples that were last seen in this part.",
        "excess_loss": "Their final loss, minus their loss in the members that saw them in another part.",
    },
}


def _memory(settings: ExampleSettings, context: CellContext, threads: int) -> int:
    """A member's result on an example is held about ten times, and an example's row takes about 1 kB."""
    return 8 * _example_count(context.job) * (10 * (settings.sample or 1) + 128)


MEASUREMENT = Measurement(
    ExampleSettings,
    _resolve,
    _run,
    computes="the results on each example",
    seconds=_seconds,
    memory=_memory,
    sized_by=("examples.sample",),
    columns=COLUMNS,
    captions={"recency": ("Final loss by place in the last epoch", "")},
    question="On which examples do the members differ?",
    headline=_headline,
    main_columns={"cells": ["examples_varying"], "recency": ["place", "loss", "excess_loss"]},
    summary=_summary,
    when_slow="examples.sample evaluates fewer members",
)
