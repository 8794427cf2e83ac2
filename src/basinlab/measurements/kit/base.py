"""What a measurement is, and what it is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Protocol

import numpy as np

from basinlab.analysis.intervals import Design
from basinlab.config.schema import Auto, Node
from basinlab.config.spec import ResolvedSpec
from basinlab.data import Dataset
from basinlab.measurements.kit.charts import Exploration
from basinlab.measurements.kit.columns import ColumnDescriptions
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import estimate
from basinlab.store import records
from basinlab.store.records import Findings, Listing

if TYPE_CHECKING:
    from basinlab.engine.job import Job


class Settings(Node):
    """The base class of a measurement's config node. `enabled` is None until `auto` is resolved."""

    enabled: Annotated[bool | None, Auto]


@dataclass(frozen=True, eq=False)
class CellContext:
    """What a measurement knows about a cell, which has been planned or was rebuilt from the store.

    Attributes:
        number: The cell's number within its sweep.
        spec: Its resolved training settings.
        data: Its data set.
        job: Its model, optimizer and population, as the engine trains them.
        design: How its members cross initializations with orders.
        settings: The resolved settings of each measurement, by config key.
    """

    number: int
    spec: ResolvedSpec
    data: Dataset
    job: Job
    design: Design
    settings: dict[str, Any]


@dataclass(frozen=True)
class Resources:
    """What the runner lends a measurement while it works on one cell.

    Attributes:
        workers: The number of threads that it may use. A loop that it runs with `analysis.parallel.map_rows`
            goes to the cluster instead, if there is one, and is saved in checkpoints.
        report_progress: Takes the fraction of the cell's work that is done, from 0 to 1.
        sharing_cells: The cells that share work with this one under `Measurement.shared_by`, itself included.
        shared: Keeps that work from the first of those cells to the others.
    """

    workers: int
    report_progress: Callable[[float], None]
    sharing_cells: Sequence[int] = ()
    shared: dict[str, Any] = field(default_factory=dict)


class Printer(Protocol):
    """Where a measurement writes its summary. `report.terminal.Terminal` is one."""

    def line(self, text: str = "") -> None:
        """Prints a line of text."""

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """Prints a table with these headers and rows."""

    def cell_table(
        self,
        results: Results,
        cells: Sequence[Listing],
        headers: Sequence[str],
        rows: Sequence[Sequence[str]],
        analysis: str | None = None,
    ) -> None:
        """Prints a row for each of `cells`, after the settings in which they differ."""


Summary = Callable[[Printer, Results, list[Listing], bool], None]
Headline = Callable[[Results, list[Listing], Listing | None], list[str]]


@dataclass(frozen=True)
class Measurement:
    """All that the runner and the report know about one topic.

    What it computes for a cell is a `Findings`: summary metrics, tables and arrays. These are stored in the
    cell's run, and reused while its settings, the code and the measurements that it uses stay the same.

    Attributes:
        settings: The schema of its config node.
        resolve: Turns each `auto` into a value before any training, or raises InputError.
        run: Measures a stored cell. It sees the findings of `uses`, with the cell's own numbers for its
            minima. It is None for a measurement that only has settings.
        computes: What it computes, as the terminal says it in "Computed … for 2 cells". By default that is
            "the" and its config key.
        uses: The measurements that must run before it.
        needs: Those of them that it turns on, where their `enabled` is `auto`.
        shared_by: Returns what a cell has in common with the others that share work with it, given the same
            settings. The findings of each then depend on all of them, and `seconds` is counted once.
        also_depends_on: Returns anything else that its findings depend on, as JSON types and NumPy arrays.
        seconds: Estimates the time of `run` on one core.
        memory: Estimates the bytes that `run` takes on this many threads, beside the data and the cell's
            weights. The memory check counts it before any training.
        sized_by: The config keys that lower its memory.
        columns: For each table, a sentence on each column that it stores. Its summaries are under "cells".
        captions: The report's title and remark for a table whose name does not say enough.
        question: The question that it answers, which the report puts before its `headline`.
        headline: Returns its result in one or two sentences, with which the report opens. It is given the
            cells that have the measurement, and the best of them if there is one. The sentences are computed
            from what is stored, and must be clear to a reader who has not seen the manual.
        words: A sentence on each term that its headline, captions and explanations use. The report lists
            the terms that it shows.
        main_columns: For a table that the report shows unfolded, the few columns to show. Its other tables
            are folded away. Those under "cells" join the main metrics of training.
        explore: Returns the charts that a reader of the report can explore in a cell, and the cards that a
            click on them opens. It reads the store, and needs no model.
        summary: Prints its results, given the cells that have them and whether `basinlab show` asked for all.
        notes: Returns paragraphs on results that are missing or outdated. Its second argument is the
            command-line text that selects the sweep, which is empty in the report.
        check: Raises InputError for settings that a new cell may not have, though a stored one may.
        decide: Resolves the settings after training, where `resolve` left `enabled` at None because it
            depends on the findings of `uses`.
        warnings: Returns what the user should know about the planned cells before they train.
        finish: Joins the findings of a sweep's cells, once every measurement has run.
        when_slow: Advice that is printed with a long estimate.
        added_later: The settings that can be given when it is added to a stored sweep.
        why_not: Says why a cell cannot have it, so that adding it to a stored sweep skips that cell.
    """

    settings: type[Settings]
    resolve: Callable[[Any, CellContext], Settings]
    run: Callable[[Any, CellContext, Results, Resources], Findings] | None
    computes: str = ""
    uses: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    shared_by: Callable[[CellContext], str] | None = None
    also_depends_on: Callable[[Any, CellContext], Any] = lambda settings, context: None
    seconds: Callable[[Any, CellContext], float] = lambda settings, context: 0.1
    memory: Callable[[Any, CellContext, int], int] = lambda settings, context, threads: 0
    sized_by: tuple[str, ...] = ()
    columns: ColumnDescriptions = field(default_factory=dict)
    captions: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    question: str = ""
    headline: Headline = lambda results, cells, best: []
    words: Mapping[str, str] = field(default_factory=dict)
    main_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    explore: Callable[[Results, int], Exploration] | None = None
    summary: Summary = lambda *arguments: None
    notes: Callable[[Results, str], list[str]] = lambda results, sweep_arguments: []
    check: Callable[[Any, CellContext], None] = lambda settings, context: None
    decide: Callable[[Any, CellContext, Results], Settings] = lambda settings, context, results: settings
    warnings: Callable[[Sequence[CellContext]], list[str]] = lambda contexts: []
    finish: Callable[[Results, Sequence[CellContext]], None] = lambda results, contexts: None
    when_slow: str = ""
    added_later: tuple[str, ...] = ()
    why_not: Callable[[CellContext], str | None] = lambda context: None


def print_estimates(
    terminal: Printer, results: Results, cells: list[Listing], headings: Mapping[str, str], key: str
) -> None:
    """Prints a table with a row for each cell, and a column for each summary metric with its interval.

    Args:
        terminal: Where to print.
        results: The sweep.
        cells: The cells to list.
        headings: The heading of each metric, by its column in `sweep.cells`. A metric that none of the cells
            has is left out.
        key: The measurement's config key. Its settings are shown too, where they differ between the cells.
    """
    names = [name for name in headings if any(name in each.summary for each in cells)]
    rows = [[estimate(each.summary, name) for name in names] for each in cells]
    terminal.cell_table(results, cells, [headings[name] for name in names], rows, key)


def summary_of(introduction: str, headings: Mapping[str, str], key: str) -> Summary:
    """Returns a `Measurement.summary` that prints an introduction, and then calls `print_estimates`."""

    def summary(terminal: Printer, results: Results, cells: list[Listing], in_full: bool) -> None:
        terminal.line(f"\n{introduction}")
        print_estimates(terminal, results, cells, headings, key)

    return summary


def trained_size(job: Job) -> int:
    """Returns the number of weights that are trained. Any running statistics come after them."""
    objective = job.program.objective
    return objective.size if objective.trainable is None else int(objective.trainable.sum())


def training_seconds(job: Job, members: int, epochs: int) -> float:
    """Estimates the time on one core to train this many more members as the job does."""
    return 5e-10 * members * epochs * job.examples * (job.program.objective.cost + 8)


def stored_inits(results: Results, cell: int) -> np.ndarray:
    """Returns a stored cell's initial weights, with a row for each initialization and not each member."""
    return results.weights(cell, "start")[:: results.design(cell).shape[1]]


def stored_spec(results: Results, cell: int) -> ResolvedSpec:
    """Returns the resolved settings with which a stored cell was trained."""
    return ResolvedSpec.model_validate(results.files(cell).json(records.CELL)["training"])
