"""`basinlab ui`, in a real browser with a new profile. Chromium must be on the path, or in CHROMIUM."""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlparse

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from servers import mlflow_server

import basinlab
from basinlab.store.views import VIEW_TAG

CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PATIENCE, WIDTH = 120_000, 1280
GRID = (
    "data=iris data.validation_fraction=0.2 model.hidden=[2],[10],[10,3] optimizer.lr=0.001,0.01,0.1,1 "
    "train.epochs=4 population.inits=4 figures.enabled=true figures.draw=[curves] name=flowers"
)
SCORE = "validation_accuracy_score"

pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium")


@pytest.fixture
def page():
    expect.set_options(timeout=PATIENCE)
    hosts = set()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        context = browser.new_context(viewport={"width": WIDTH, "height": 900})
        context.set_default_timeout(PATIENCE)
        context.on("request", lambda request: hosts.add(urlparse(request.url).hostname))
        yield context.new_page()
    assert hosts <= {"127.0.0.1", None}


@contextmanager
def basinlab_ui(store, *arguments):
    """The address that the command prints. Its server listens on loopback alone, and ends with it."""
    command = [sys.executable, "-m", "basinlab", "ui", "--store", str(store), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            address = ui.stdout.readline().strip()
            servers = psutil.Process(ui.pid).children(recursive=True)
            listening = {
                c.laddr.ip for each in servers for c in each.net_connections() if c.status == "LISTEN"
            }
            assert listening == (set() if "://" in str(store) else {"127.0.0.1"})
            yield address
        finally:
            ui.send_signal(signal.SIGTERM)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(servers, timeout=20)[1])


def contents(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*") if path.is_file()}


def column(page, name, rows):
    """The texts of a column, from the top. It must lie within the window."""
    cells = page.locator(f'.ag-cell[col-id*="`{name}"]')
    expect(cells).to_have_count(rows)
    found = cells.evaluate_all("cells => cells.map(cell => [cell.getBoundingClientRect(), cell.innerText])")
    assert all(box["right"] < WIDTH - 30 for box, _ in found)
    return [text for _, text in sorted(found, key=lambda pair: pair[0]["top"])]


def check_table(page, sweep):
    ranked = sweep.cells.round({SCORE: 7}).sort_values(
        [SCORE, "validation_loss_median"], ascending=[False, True]
    )
    assert [*map(int, column(page, "cell in", 12))] == ranked["cell"].tolist()
    assert ranked["cell"].iloc[0] == sweep.best()["cell"]
    assert column(page, "model.hidden", 12) == [*map(str, ranked["model.hidden"])]
    for name in ("optimizer.lr", SCORE, "accuracy_mean"):
        np.testing.assert_allclose([*map(float, column(page, name, 12))], ranked[name], rtol=1e-6)
    names = page.locator('.ag-cell[col-id*="Run Name"] a')
    assert len(set(names.all_inner_texts())) == 12 and max(map(len, names.all_inner_texts())) < 24


def check_charts(page, sweep):
    page.locator("label:has(input[value=CHART])").click()
    axes = page.locator(".dimension")
    expect(axes).to_have_count(4)
    expect(axes.nth(0)).to_contain_text("model.hidden")
    assert sorted(axes.nth(0).locator(".tick").all_text_contents()) == ["[10, 3]", "[10]", "[2]"]
    expect(axes.nth(1)).to_contain_text("log10 optimizer.lr")

    def traces(axis):
        plot = page.locator(".js-plotly-plot", has=page.locator(".xtitle", has_text=axis)).first
        expect(plot.locator(".scatterlayer .point").nth(11)).to_be_attached()
        return plot.evaluate("plot => plot.data.map(each => [each.x, each.y, each.marker?.color])")

    cells = sweep.cells
    ((x, y, colours),) = traces("log10 optimizer.lr")
    expected = zip(np.log10(cells["optimizer.lr"]), cells[SCORE], strict=True)
    np.testing.assert_allclose(sorted(zip(x, y, strict=True)), sorted(expected), rtol=1e-6)
    assert len(set(colours)) == 3 and len(set(zip(x, colours, strict=True))) == 12

    page.locator(".js-plotly-plot").first.hover()
    page.mouse.wheel(0, 500)
    curves = sweep.curves.groupby(["cell", "epoch"])["validation_accuracy"].mean().unstack().to_numpy()
    drawn = np.array([y for _, y, _ in traces("Step") if len(y)])  # each twice: as it is, and smoothed
    matches = np.abs(drawn[:, None] - curves).max(axis=2) < 1e-6
    assert matches.any(axis=0).all() and matches.any(axis=1).all()


def follow(page, name):
    """Goes where a link of a description leads, which MLflow would open in a new tab."""
    page.goto(page.get_by_role("link", name=name).first.evaluate("link => link.href"))


def check_links(page, sweep):
    """From the best cell's run to its sweep, and on to the report."""
    best = sweep.best()["cell"]
    page.locator(f'a[href*="{sweep.listing(best).run_id}"]').first.click()
    expect(page.get_by_text(f"Cell {best} of sweep {sweep.id[:8]}")).to_be_visible()
    expect(page.get_by_text(f"iris ({sweep.data(0).digest[:8]})")).to_be_visible()
    follow(page, f"sweep {sweep.id[:8]}")
    expect(page.get_by_test_id("note-editor-preview-content")).to_contain_text(f"the best is cell {best} ")
    follow(page, "Report")
    expect(page.frame_locator("iframe").get_by_text(f"the best is cell {best} ").first).to_be_visible()


@pytest.mark.slow
def test_a_study_opens_on_its_latest_sweep_and_every_way_leads_to_its_runs(run, store, tmp_path, page):
    run(f"{GRID} optimizer.lr=0.01,0.03 figures.enabled=false")  # shares three of the runs
    sweep = run(GRID)
    run("train.epochs=1 population.inits=4")
    moved = store.rename(tmp_path / "moved")
    sweep, before = basinlab.load(sweep.id, moved), contents(moved)
    with basinlab_ui(moved, "flowers") as address:
        page.goto(address)
        check_table(page, sweep)
        page.locator('.ag-cell[col-id*="Run Name"] a').first.click()
        expect(page.get_by_role("tab", name="Artifacts")).to_be_visible()
        assert "Traces" not in page.locator("body").inner_text()
        page.go_back()
        check_table(page, sweep)
        check_charts(page, sweep)
        check_links(page, sweep)

        page.goto(address.partition("#")[0] + "#/experiments")
        page.get_by_role("link", name="flowers").click()
        expect(page.get_by_text("17 matching runs")).to_be_visible()
        assert not re.search("GenAI|Traces|first trace", page.locator("body").inner_text())
    assert contents(moved) == before


@pytest.mark.slow
def test_a_tracking_server_shows_the_same_view(run, tmp_path, _empty_store, page):
    with mlflow_server(shutil.copytree(_empty_store, tmp_path / "server")) as (store, _):
        run(f"{GRID} optimizer.lr=0.03 store='{store}'")
        sweep = run(f"{GRID} store='{store}'")
        with basinlab_ui(store) as address:
            page.goto(address)
        check_table(page, sweep)
        check_charts(page, sweep)
        check_links(page, sweep)

        study = sweep.store.client.get_experiment_by_name("flowers").experiment_id
        sweep.store.client.delete_experiment_tag(study, VIEW_TAG + sweep.id)  # as earlier versions left it
        with basinlab_ui(store) as address:
            page.goto(address)
        expect(page.get_by_text("12 matching runs")).to_be_visible()
        expect(page.get_by_text(f"Sort: {SCORE}")).to_be_visible()


@pytest.mark.slow
def test_a_sweep_of_the_first_format_gets_a_view_that_is_not_stored(tmp_path, page):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as tar:
        tar.extractall(tmp_path, filter="data")
    before, sweep = contents(tmp_path), basinlab.load(store=tmp_path / "results")
    with basinlab_ui(tmp_path / "results", "format-1") as address:
        page.goto(address)
        assert column(page, "optimizer.lr", 2) == ["0.3", "1e+30"]
        assert float(column(page, "loss_median", 2)[0]) == sweep.cells["loss_median"][0]
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_several_studies_share_a_view_and_users_text_stays_text(run, store, tmp_path, page):
    name = "<img src=x> *a* [b](c) `d` _e_ :smile: @f &amp;.csv"
    (tmp_path / name).write_text("x,y\n" + "".join(f"{i % 7},{i * 0.37 % 1}\n" for i in range(20)))
    sweep = run(f"""data=file "data.path='{tmp_path / name}'" name=a,b train.epochs=2 population.inits=4""")
    with basinlab_ui(store, "b") as address:
        page.goto(address)
        assert column(page, "cell in", 2) == ["0", "1"]
        page.locator('.ag-cell[col-id*="Run Name"] a').first.click()
        expect(page.get_by_role("link", name="sweep")).to_have_text(f"sweep {sweep.id[:8]}: {name}, name")
        command = sweep.store.client.get_run(sweep.listing(0).run_id).data.tags["basinlab.cell_command"]
        expect(page.locator("code")).to_have_text(command)
