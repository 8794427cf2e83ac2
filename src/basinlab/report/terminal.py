"""What the user sees. Progress goes to standard error, and results to standard output."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.measure import Measurement
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from basinlab.data.description import counted
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import value_text
from basinlab.store.records import Listing
from basinlab.store.settings import analysis_of

LOG_SECONDS = 5  # between lines of progress, where there is no terminal to draw a bar in


def duration(seconds: float) -> str:
    """Returns a rounded duration in words, such as "3 minutes"."""
    length, unit = next(
        (n, unit) for n, unit in ((3600, "hour"), (60, "minute"), (1, "second")) if seconds >= 2 * n or n == 1
    )
    return counted(round(seconds / length), unit)


class Tally:
    """Progress through a sweep's cells, which several threads may report."""

    def __init__(self, bar: Progress, cells: int, work: float) -> None:
        self._bar, self._cells, self._done, self._logged = bar, cells, 0, time.monotonic()
        self._task = bar.add_task(f"0/{cells} cells", total=work)

    def advance(self, work: float) -> None:
        """Adds finished work."""
        self._bar.advance(self._task, work)
        if self._bar.disable and time.monotonic() - self._logged > LOG_SECONDS:
            self._logged = time.monotonic()
            self._bar.console.print(
                f"{self._bar.tasks[0].percentage:.0f}% done, {self._done}/{self._cells} cells"
            )

    def share_of(self, work: float) -> Callable[[float], None]:
        """Returns a callback for one piece of work, which takes the share of that piece that is done."""
        reported = 0.0

        def report(share: float) -> None:
            nonlocal reported
            self.advance((share - reported) * work)
            reported = share

        return report

    def cell_done(self) -> None:
        """Counts a finished cell."""
        self._done += 1
        self._bar.update(self._task, description=f"{self._done}/{self._cells} cells")


class Terminal:
    """Prints progress and results. Markup is off, so users' names and values are printed as they are."""

    def __init__(self, quiet: bool = False) -> None:
        plain: dict[str, Any] = {"quiet": quiet, "markup": False, "highlight": False, "emoji": False}
        self.out, self.err = Console(**plain), Console(stderr=True, soft_wrap=True, **plain)

    @contextmanager
    def progress(self, verb: str, cells: int, work: float) -> Iterator[Tally]:
        """Shows progress towards a total of `work`, and then the time taken, after a past-tense `verb`."""
        began = time.monotonic()
        columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
        drawn = cells and not self.err.quiet and (self.err.is_terminal or self.err.is_jupyter)
        with Progress(*columns, console=self.err, transient=True, disable=not drawn) as bar:
            yield Tally(bar, cells, work)
        if cells:
            self.err.print(f"{verb} {counted(cells, 'cell')} in {time.monotonic() - began:.1f} s.")

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """Prints a table at its full width, since a number that is cut short is a wrong number."""
        table = Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
        for row in rows:
            table.add_row(*row)
        table.width = Measurement.get(self.out, self.out.options.update_width(sys.maxsize), table).maximum
        width, self.out.width = self.out.width, max(self.out.width, table.width)
        self.out.print(table)
        self.out.width = width

    def cell_table(
        self,
        results: Results,
        cells: Sequence[Listing],
        headers: Sequence[str],
        rows: Sequence[Sequence[str]],
        analysis: str | None = None,
    ) -> None:
        """A row for each of `cells`, led by its number and every setting in which the sweep's cells differ.

        The derived settings of an analysis appear only in the table of that `analysis`.
        """
        derived = [key for key in results.derived if analysis_of(key, results.configs) in (None, analysis)]
        keys = [*results.varied, *derived]
        leads = [[str(each.cell), *(value_text(each.config.get(key)) for key in keys)] for each in cells]
        self.table(["cell", *keys, *headers], [[*lead, *row] for lead, row in zip(leads, rows, strict=True)])

    def line(self, text: str = "") -> None:
        """Prints a line of results."""
        self.out.print(text, soft_wrap=True)

    def dry_run(self, cells: pd.DataFrame) -> None:
        """Prints the table that `basinlab.dry_run` returned."""
        shown = cells.assign(
            updates=cells["updates"].map("{:,}".format),
            stored=cells["stored"].map({True: "yes", False: "no"}),
        )
        self.table(list(shown), [[*map(value_text, row.values())] for row in shown.to_dict("records")])
        missing = cells[~cells["stored"]]
        updates = counted(sum(map(int, missing["updates"])), "update")
        self.line(f"{len(missing):,} of {counted(len(cells), 'cell')} to train, in up to {updates}.")
