"""The report in a real browser, with no network. Chromium must be on the path, or named by CHROMIUM."""

import os
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pypdfium2
import pytest
from pages import Page
from playwright.sync_api import expect, sync_playwright

import basinlab
from basinlab.cli import main
from basinlab.report.page import report
from basinlab.store.files import RunFiles

CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-gpu"]
PATIENCE = 60_000
MAP = "loss.l2=1e-3 optimizer.lr=4 train.epochs=40 init=plane init.axes=random init.scale=1 init.extent=8"
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report from a file. The test fails if the page logs an error, or asks for anything else."""
    faults = []

    def opened(content, width=1200, **options):
        (file := tmp_path / "report.html").write_bytes(content)
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda r: r.url.startswith((file.as_uri(), "data:")) or faults.append(r.url))
        page.goto(file.as_uri())
        if options.get("java_script_enabled", True):
            page.wait_for_selector("body.ready")
        return page

    yield opened
    for context in browser.contexts:
        context.close()
    assert faults == []


def stored(sweep):
    return RunFiles(sweep.store, sweep.id).bytes("report.html")


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, _empty_store):
    store = shutil.copytree(_empty_store, tmp_path_factory.mktemp("tuned") / "results")
    overrides = (
        "data=iris data.validation_fraction=0.2 data.test_fraction=0.2 model.hidden=[2],[3] loss.l2=1e-2 "
        "optimizer.lr=0.003,0.3,0.03 population.inits=4 train.epochs=10 census.enabled=true"
    )
    return basinlab.run([f"store='{store}'", *overrides.split()], quiet=True)


def place(page, chart, x, y, axis="yaxis"):
    """Where a point of a chart is on the screen."""
    page.locator(chart).scroll_into_view_if_needed()
    script = """(chart, [x, y, axis]) => {
        const {xaxis, [axis]: yaxis} = chart._fullLayout, box = chart.getBoundingClientRect();
        return [box.x + xaxis._offset + xaxis.d2p(x), box.y + yaxis._offset + yaxis.d2p(y)];
    }"""
    return page.locator(chart).evaluate(script, [float(x), float(y), axis])


def point_at(page, chart, x, y, axis="yaxis"):
    page.mouse.move(0, 0)
    expect(page.locator(f"{chart} .hovertext")).to_have_count(0)
    page.mouse.move(*place(page, chart, x, y, axis))  # once: Plotly drops a click while a hover is pending
    expect(label := page.locator(f"{chart} .hovertext")).to_be_visible()
    return label


def click(page, x, y):
    point_at(page, "#chart", x, y)
    page.mouse.down()
    page.mouse.up()


def shown_cells(page, table=0):
    rows = page.locator(".cells table").nth(table).locator("tbody tr:visible td:first-child")
    return [int(text) for text in rows.all_inner_texts()]


@pytest.mark.parametrize("orders", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_a_pixel_shows_its_minimum_and_gives_a_command_that_draws_its_member(
    run, opened, orders, tmp_path, monkeypatch
):
    order = "order=batch" if orders == 1 else f"population.orders={orders} effects.enabled=false"
    sweep = run(f"{MAP} {order} init.resolution=8 census.enabled=true figures.enabled=true figures.draw=[]")
    page, found, members = opened(stored(sweep)), basinlab.basin_map(sweep), sweep.members
    first = members["minimum"].to_numpy()[::orders].reshape(8, 8)
    # With several orders, the first is not always the one that reaches the pixel's commonest minimum.
    pixels = np.argwhere(found.values != (first if orders > 1 else found.values[0, 0]))[:1].tolist()
    assert pixels
    for row, column in [[0, 1], *pixels]:
        minimum = found.values[row, column]
        click(page, found.coordinates[0][column], found.coordinates[1][row])
        expect(page.locator("#whom")).to_have_text(
            re.compile(rf"member ({'|'.join(str((8 * row + column) * orders + n) for n in range(orders))}) ")
        )
        expect(page.locator("#card h3")).to_have_text(f"Minimum {minimum}")
        expect(page.locator("#card")).to_contain_text(f"{sweep.minima['loss'][minimum]:.6g}")
        expect(page.locator("#small b")).to_have_text(
            ["What it computes.", "Training path.", "Learning curve."]
        )
        expect(page.locator("#small .heatmaplayer image")).to_be_visible()
        expect(page.locator("#chart .js-line")).to_have_count(1)
        words = shlex.split(page.locator("#command").inner_text())
        assert members["minimum"][int(words[-1])] == minimum
    monkeypatch.chdir(tmp_path)
    assert main(words[1:]) == 0 and (tmp_path / f"sweep-{sweep.id[:8]}/member-0-{words[-1]}.pdf").exists()


@pytest.mark.slow
def test_cells_are_sorted_filtered_and_read_by_pointing(tuned, opened):
    page, cells = opened(stored(tuned)), tuned.cells
    heading = page.locator(".cells th", has_text="training loss").first
    heading.click()
    assert shown_cells(page) == (order := cells.sort_values("loss_mean")["cell"].tolist()) != sorted(order)
    heading.click()
    assert shown_cells(page) == order[::-1]
    page.get_by_text("Every result of each cell").click()
    page.locator(".cells th", has_text="test_loss_mean").click()
    assert (
        shown_cells(page, 1) == shown_cells(page, -1) == cells.sort_values("test_loss_mean")["cell"].tolist()
    )

    row = cells.iloc[1]
    label = point_at(page, "#scatter", 0.003, cells["validation_accuracy_mean"][0])
    expect(label).to_contain_text(f"validation accuracy: {cells['validation_accuracy_mean'][0]:.5g} [")
    # Rates that are evenly spaced in the logarithm are evenly spaced on their axis, and the lines meet them.
    heights = [place(page, "#parallel", 1, rate, "yaxis3")[1] for rate in (0.003, 0.03, 0.3)]
    assert heights[0] - heights[1] == pytest.approx(heights[1] - heights[2], abs=1)
    expect(point_at(page, "#parallel", 1, 0.03, "yaxis3")).to_contain_text("learning rate: 0.03")

    x, y = place(page, "#parallel", 1, 0.03, "yaxis3")
    page.mouse.move(x - 20, y - 20)
    page.mouse.down()
    page.mouse.move(x + 20, y + 20, steps=4)
    page.mouse.up()
    expect(page.locator("#filters output")).to_have_text("2 of 6 cells")
    assert sorted(shown_cells(page)) == [2, 5]
    page.get_by_role("button", name="Show all").click()
    page.get_by_label("hidden units", exact=True).select_option(label="[2]")
    page.get_by_label("to", exact=True).fill(str(row["loss_mean"] * 1.001))
    kept = cells[(cells["cell"] < 3) & (cells["loss_mean"] <= row["loss_mean"] * 1.001)]["cell"].tolist()
    assert sorted(shown_cells(page)) == sorted(shown_cells(page, -1)) == kept and len(kept) < 3
    expect(page.locator("#scatter .point")).to_have_count(len(kept))

    page.locator("#cell").select_option("4")
    expect(page.locator("#caption")).to_contain_text("Minima of cell 4")
    click(page, 0, 0.1)
    expect(page.locator("#card h3")).to_have_text(
        re.compile(r"Minimum B\d of landscape B \(hidden units 3\)")
    )
    page.get_by_role("button", name="Members").click()
    worst = tuned.cell_members(4).sort_values("loss").iloc[-1]
    click(page, 4, worst["loss"])
    expect(page.locator("#command")).to_contain_text(f"--cell 4 --member {worst['member']}")
    page.locator("#any-member").fill("99")
    expect(page.locator("#command")).to_contain_text(f"--cell 4 --member {worst['member']}")


@pytest.mark.slow
@pytest.mark.parametrize("scripts", [True, False])
def test_a4_holds_every_value_of_every_table_whole(tuned, opened, scripts):
    page = opened(content := stored(tuned), java_script_enabled=scripts)
    if scripts:
        page.get_by_label("hidden units", exact=True).select_option(label="[2]")
    sheets = [sheet.get_textpage() for sheet in pypdfium2.PdfDocument(page.pdf(prefer_css_page_size=True))]
    assert np.round(sheets[0].page.get_size()).tolist() == [595, 842]
    printed = pd.Series(" ".join(s.get_text_bounded(33, 0, 563, 842) for s in sheets).split()).value_counts()
    texts = " ".join(text for table in Page(content).tables[:-1] for row in table[1:] for text in row)
    wanted = pd.Series(texts.split()).value_counts()
    assert len(wanted) > 200 and wanted.index.str.contains(r"e-1\d$").any()
    assert wanted[wanted > printed.reindex(wanted.index, fill_value=0)].to_dict() == {}
    # Chromium shrinks a page that is too wide, which would hide a table that does not fit.
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 900})  # 186 mm
    assert max(table.bounding_box()["width"] for table in page.locator("table").all()) <= 703


@pytest.mark.slow
def test_a_phone_never_scrolls_the_page_sideways(tuned, opened):
    page = opened(stored(tuned), 360, is_mobile=True, has_touch=True)
    for summary in page.locator("summary").all():
        summary.tap()
    page.touchscreen.tap(*place(page, "#chart", 0, 0.1))
    expect(page.locator("#card h3")).to_be_visible()
    assert page.evaluate("[document.documentElement.scrollWidth, visualViewport.scale]") == [360, 1]
    assert page.evaluate("[...document.images].every((image) => image.width >= 0.55 * image.naturalWidth)")


@pytest.mark.slow
def test_a_users_text_stays_text_in_the_page_and_in_its_charts(store, opened):
    texts = ["</script><b id=x>", "<a href='#'>&amp;</a>", "%{x}<br>\\u2028 $"]
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({texts[0]: rng.normal(size=30), texts[2]: rng.normal(size=30), "y": texts * 10})
    settings = {"question": texts[0], "model": "soft_threshold", "loss.l2": 0.1}
    settings |= {"population.inits": 2, "census.enabled": True, "portraits.enabled": True}
    settings |= {"store": str(store), "train.epochs": 2}
    sweep = basinlab.run(settings, grid={"name": texts[:2]}, data=frame, quiet=True)
    page = opened(stored(sweep))
    click(page, 0, 0.5)
    expect(page.locator("h1")).to_have_text(texts[0])
    function = page.locator("#small .chart").first
    expect(function.locator(".xtitle, .ytitle")).to_have_text([texts[0], texts[2]])
    expect(function.locator(".legendtext")).to_have_text(sorted(texts))
    label = point_at(page, "#small figure:first-child .chart", *frame.iloc[:, :2].max() + 0.3)
    expect(label).to_contain_text(f"{texts[2]}: ")
    expect(page.locator("#scatter .xtick")).to_have_text(texts[:2])
    expect(page.locator("#x, svg a, td a, td b")).to_have_count(0)


@pytest.mark.slow
def test_maps_of_512_by_512_stay_under_10_mb_and_can_be_clicked(run, opened, monkeypatch):
    sweep = run(f"{MAP} order=batch optimizer.lr=60 train.epochs=30 init.resolution=512 figures.enabled=true")
    content = stored(sweep)
    assert 2e6 < len(content) < 5e6
    page, found = opened(content), basinlab.basin_map(sweep, by="loss")
    click(page, 1, -2)
    expect(page.locator("#card")).to_contain_text("You chose member")
    member, loss = re.search(
        r"member (\d+): final loss (\S+)\. ", page.locator("#card").inner_text()
    ).groups()
    assert float(loss) == pytest.approx(sweep.members["loss"][int(member)], rel=1e-3)
    row, column = divmod(int(member), 512)
    np.testing.assert_allclose([found.coordinates[0][column], found.coordinates[1][row]], [1, -2], atol=0.1)

    # With many such cells, those that would pass the limit lose their charts, and keep their command.
    monkeypatch.setattr("basinlab.report.page.MOST_BYTES", len(report(sweep, [], {}, {})) - 1000)
    page = opened(report(sweep, [], {}, {}))
    expect(page.locator("#explorer")).to_be_hidden()
    expect(page.locator("#unexplored")).to_be_visible()
    page.locator("#any-member").fill("262143")
    expect(page.locator("#command")).to_contain_text("--member 262143")


@pytest.mark.slow
def test_a_leaf_of_the_disconnectivity_graph_shows_its_minimum(run, opened):
    sweep = run(
        "loss.l2=1e-4 init.scale=2 population.inits=12 census.enabled=auto saddles.enabled=true "
        "saddles.steps=30000 figures.enabled=true figures.draw=[disconnectivity]"
    )
    page, minima = opened(stored(sweep)), sweep.minima.set_index("minimum")
    reached = minima.index[minima["count"] > 0]
    assert 1 < len(reached) < len(minima)
    expect(page.locator("header")).to_contain_text(f"settle in {len(reached)} strict minima")
    names = page.locator("#chart .xtick").all_text_contents()
    assert sorted(map(int, names)) == minima.index.tolist()
    leaves = page.locator("#chart").evaluate("chart => chart.data[2].y")
    for place, number in enumerate(map(int, names)):
        click(page, place, leaves[place])
        expect(page.locator("#card h3")).to_have_text(f"Minimum {number}")
        expect(page.locator("#card")).to_contain_text(f"{minima['loss'][number]:.6g}")
        more = ["Training path.", "Learning curve."] * (number in reached)
        expect(page.locator("#small b")).to_have_text(["What it computes.", *more])
        if abs(minima["loss"][number] - 0.06568453) < 1e-7:  # SciPy's LSODA puts its lowest saddle here
            expect(page.locator("#card")).to_contain_text(f"lower leaf{0.066121899 - 0.06568453:.4g}")
        if more:
            member = int(page.locator("#any-member").input_value())
            assert sweep.members["minimum"][member] == number


@pytest.mark.slow
def test_a_page_without_charts_holds_no_plotting_library(run, opened):
    sweep = run("data=linear model=adaline optimizer.lr=1e6 population.inits=4 figures.enabled=true")
    assert sweep.cells["diverged"][0] == 4 and len(stored(sweep)) < 200_000
    expect(opened(stored(sweep)).locator("#caption")).to_have_text("Every member of this cell diverged.")
