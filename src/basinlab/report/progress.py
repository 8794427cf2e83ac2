"""Shows the phase of long work and the time left: in a terminal, in a notebook, or as lines in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from basinlab.data.description import counted

DRAW_SECONDS = 0.5  # before a bar first appears, and between its updates
LOG_SECONDS = 5  # before a log's first line, and between its lines at first
LONGEST_SILENCE = 60  # seconds between the lines of a log, late in a long phase

Show = Callable[[str, float | None], None]  # takes the status, and the share that is done if it is known


def duration(seconds: float) -> str:
    """Returns a rounded duration in words, such as "3 minutes"."""
    length, unit = next(
        (n, unit) for n, unit in ((3600, "hour"), (60, "minute"), (1, "second")) if seconds >= 2 * n or n == 1
    )
    return counted(round(seconds / length), unit)


def in_notebook() -> bool:
    """Returns whether this code runs in a Jupyter kernel."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


class Tally:
    """Progress through one phase of the work, which several threads may report.

    Args:
        phase: What is being done, such as "Training".
        cells: The number of cells that the phase goes through, or 0 if it does not count them.
        work: The total that `advance` adds up to, in any unit, or 0 if only whole cells are counted.
        expected: An estimate of the phase's seconds, which serves until progress is reported.
        clock: Gives the time in seconds.
    """

    def __init__(
        self,
        phase: str,
        cells: int,
        work: float,
        expected: float | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._phase, self._cells, self._work, self._expected = phase, cells, work or cells, expected
        self._by_cells = not work
        self._clock, self._lock = clock, threading.Lock()
        self._began, self._cells_done, self._done = clock(), 0, 0.0
        self._first = self._last = (self._began, 0.0)  # the time and the work done, at those two reports

    @property
    def elapsed(self) -> float:
        """The seconds since the phase began."""
        return self._clock() - self._began

    @property
    def share(self) -> float | None:
        """The share of the work that is done, or None if the phase does not say."""
        return min(max(self._done / self._work, 0), 1) if self._work else None

    def advance(self, work: float) -> None:
        """Adds finished work."""
        with self._lock:
            self._done += work
            if work > 0:
                self._last = (self._clock(), self._done)
                self._first = self._first if self._first[1] else self._last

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
        self._cells_done += 1
        self.advance(self._by_cells)

    def seconds_left(self) -> float | None:
        """Estimates the time left from the speed so far. It is None if there is nothing to go by."""
        (first_time, first_work), (last_time, done) = self._first, self._last
        if not done:
            left = (self._expected or 0) - self.elapsed
            return left if left > 0 else None
        # The time before the first report is mostly compilation, so it is left out once enough has followed.
        if done < 2 * first_work or last_time - first_time < DRAW_SECONDS:
            first_time, first_work = self._began, 0.0
        remaining, now = max(self._work - done, 0) / (done - first_work), self._clock()
        left = remaining * (last_time - first_time) - (now - last_time)
        return left if left > 0 else remaining * (now - first_time)  # the next report is overdue

    def status(self) -> str:
        """Returns a line such as "Training: 40% done, 1/4 cells, about 3 minutes left"."""
        left, share = self.seconds_left(), self.share
        parts = [f"{int(100 * share)}% done"] if share else [f"{duration(self.elapsed)} so far"]
        parts += [f"{self._cells_done}/{self._cells} cells"] * (self._cells > 1)
        if share == 1:
            parts.append("finishing")
        else:
            parts.append(
                "time left not known yet" if left is None else f"about {duration(max(left, 1))} left"
            )
        return f"{self._phase}: {', '.join(parts)}"


@contextmanager
def _terminal_bar(console: Console) -> Iterator[Show]:
    columns = BarColumn(20), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("", total=None, visible=False)
        yield lambda text, share: bar.update(
            task, description=text, total=1 if share else None, completed=share, visible=True
        )


@contextmanager
def _notebook_bar() -> Iterator[Show]:
    """An output that is updated in place works in every front end, and needs no widgets."""
    from IPython.display import display

    handles: list[Any] = []  # it is made on first use, so that a short phase leaves no empty output

    def show(text: str, share: float | None) -> None:
        value = f' value="{share:.3f}"' if share else ""
        content = {"text/plain": text, "text/html": f"<progress{value}></progress> {escape(text)}"}
        if handles:
            handles[0].update(content, raw=True)
        else:
            handles.append(display(content, raw=True, display_id=True))

    try:
        yield show
    finally:
        for handle in handles:
            handle.update({"text/plain": "", "text/html": ""}, raw=True)


@contextmanager
def _log_lines(console: Console, tally: Tally) -> Iterator[Show]:
    logged = 0.0

    def show(text: str, share: float | None) -> None:
        nonlocal logged
        if tally.elapsed - logged >= min(max(LOG_SECONDS, logged / 10), LONGEST_SILENCE):
            logged = tally.elapsed
            console.print(text, markup=False)

    yield show


@contextmanager
def showing(tally: Tally, console: Console) -> Iterator[None]:
    """Keeps a tally's status on view. A thread does so, because the work may report nothing for minutes."""
    if console.quiet:
        yield
        return
    if in_notebook():
        view = _notebook_bar()
    else:
        view = _terminal_bar(console) if console.is_interactive else _log_lines(console, tally)
    ended = threading.Event()
    with view as show:

        def keep_showing() -> None:
            while not ended.wait(DRAW_SECONDS):
                show(tally.status(), tally.share)

        thread = threading.Thread(target=keep_showing, name="basinlab-progress", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
