"""What the user sees. Progress goes to standard error, and results to standard output."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.measure import Measurement
from rich.table import Table

from basinlab.data.description import counted
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import value_text
from basinlab.report.progress import Tally, in_notebook, showing
from basinlab.store.records import Listing
from basinlab.store.settings import analysis_of


class TablePrinter(ABC):
    """A `Printer` that builds its tables of cells from plain tables."""

    @abstractmethod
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
        """A row for each of `cells`, led by its number and every setting in which the sweep's cells differ.

        The derived settings of an analysis appear only in the table of that `analysis`.
        """
        derived = [key for key in results.derived if analysis_of(key, results.configs) in (None, analysis)]
        keys = [*results.varied, *derived]
        leads = [[str(each.cell), *(value_text(each.config.get(key)) for key in keys)] for each in cells]
        self.table(["cell", *keys, *headers], [[*lead, *row] for lead, row in zip(leads, rows, strict=True)])


class Terminal(TablePrinter):
    """Prints progress and results. Markup is off, so users' names and values are printed as they are.

    Args:
        quiet: Whether to print nothing.
        file: Where to write the results as plain text, in place of standard output.
    """

    def __init__(self, quiet: bool = False, file: IO[str] | None = None) -> None:
        plain: dict[str, Any] = {"quiet": quiet, "markup": False, "highlight": False, "emoji": False}
        notebook = in_notebook()
        if notebook or file:  # in a notebook, Rich would make each line a block of HTML
            plain |= {"force_jupyter": False, "force_terminal": False}
        self.out = Console(file=file, **plain)
        self.err = Console(stderr=not notebook, soft_wrap=True, **plain)  # a notebook shows stderr as errors

    @contextmanager
    def progress(
        self, phase: str, cells: int = 0, work: float = 0, expected: float | None = None, done: str = ""
    ) -> Iterator[Tally]:
        """Shows a phase of the work and the time left, while it lasts.

        Args:
            phase: What is being done, such as "Training".
            cells: As for `Tally`.
            work: As for `Tally`.
            expected: As for `Tally`.
            done: Begins a closing line with the number of cells and the time taken, as "Trained" does.

        Yields:
            The tally to which the work reports.
        """
        tally = Tally(phase, cells, work, expected)
        with showing(tally, self.err):
            yield tally
        if done:
            self.err.print(f"{done} {counted(cells, 'cell')} in {tally.elapsed:.1f} s.")

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """Prints a table at its full width, since a number that is cut short is a wrong number."""
        table = Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
        for row in rows:
            table.add_row(*row)
        table.width = Measurement.get(self.out, self.out.options.update_width(sys.maxsize), table).maximum
        width, self.out.width = self.out.width, max(self.out.width, table.width)
        self.out.print(table)
        self.out.width = width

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
