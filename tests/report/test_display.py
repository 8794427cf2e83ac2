"""A sweep as text and as HTML, and the progress of long work."""

import io
import re
import time

import pandas as pd
import pytest
from commands import until
from rich.console import Console

from basinlab.measurements.kit.text import interval
from basinlab.report import progress
from basinlab.report.progress import Tally, showing


def test_a_sweep_shows_the_keys_that_vary_and_the_main_metrics(run):
    sweep = run("data=iris population.inits=6 train.epochs=2 optimizer.lr=0.01,0.3 \"name='<i>a</i>'\"")
    headers = ["cell", "optimizer.lr", "training loss", "training accuracy", "diverged"]
    lines, html = str(sweep).splitlines(), sweep._repr_html_()
    assert " ".join(headers) in [" ".join(line.split()) for line in lines] and len(lines) < 12
    assert re.findall(r"<th [^>]*>(.*?)</th>", html) == headers
    cells = pd.Series(re.findall(r"<td [^>]*>(\S*?)(?: \[.*?\])?</td>", html)).to_numpy().reshape(2, 5)
    assert cells[:, 2].astype(float) == pytest.approx(sweep.cells["loss_mean"], rel=0.01)
    assert "<i>" not in html and "&lt;i&gt;a" in html and "<i>a</i>" in lines[0]


def test_the_time_left_follows_the_speed_after_compilation():
    now = 0.0
    tally = Tally("Training", 4, 100, clock=lambda: now)
    now = 30.0
    assert tally.status() == "Training: 30 seconds so far, 0/4 cells, time left not known yet"
    for _ in range(40):  # one unit of work in 3 s
        now += 3
        tally.advance(1)
    tally.cell_done()
    assert tally.status() == "Training: 40% done, 1/4 cells, about 3 minutes left"
    now += 100
    assert tally.seconds_left() == pytest.approx(80)
    now += 1000  # the work has stalled, and is not about to end
    assert tally.seconds_left() > 1000


def test_a_forecast_serves_until_it_is_overrun():
    now = 0.0
    tally = Tally("Running census", 1, 1, expected=50, clock=lambda: now)
    now = 20.0
    assert tally.status() == "Running census: 20 seconds so far, about 30 seconds left"
    now = 51.0
    assert tally.seconds_left() is None


@pytest.mark.parametrize("terminal", [False, True])
def test_work_that_reports_nothing_still_shows_its_phase(terminal, monkeypatch):
    monkeypatch.setattr(progress, "DRAW_SECONDS", 0.01)
    monkeypatch.setattr(progress, "LOG_SECONDS", 0.02)
    log = io.StringIO()
    console = Console(file=log, force_terminal=terminal, force_interactive=terminal, width=120)
    with showing(Tally("Running [census]", 1, 1, expected=600), console):
        until(lambda: re.search(r"Running \[census\]: .* about 10 minutes left", log.getvalue()), 20)
    written = log.getvalue()
    time.sleep(0.05)
    assert log.getvalue() == written and ("\x1b" in written) == terminal


def test_an_interval_never_has_identical_ends():
    def text(mean, margin):
        return interval({"loss_mean": mean, "loss_low": mean - margin, "loss_high": mean + margin}, "loss")

    assert text(0.69314, 2e-6) == "0.69314 [0.693138, 0.693142]"
    assert text(0.69314, 1e-10) == "0.693"
