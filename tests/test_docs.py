"""The manual's examples run, its reference agrees with conf/, and its links lead somewhere."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot
from omegaconf import OmegaConf

import basinlab
from basinlab.cli import main
from basinlab.config.spec import dotted

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONF = ROOT / "conf"
TUTORIALS = runpy.run_path(str(ROOT / "docs" / "tutorials.py"))


def blocks(page, language):
    return [text for kind, text in TUTORIALS["code_blocks"](ROOT / page) if kind == language]


def commands(page):
    """The words after `basinlab`, for each such line of the page's shell examples."""
    text = "".join(blocks(page, "sh") + blocks(page, "")).replace("\\\n", " ")
    return [
        shlex.split(line, comments=True)[1:] for line in text.splitlines() if line.startswith("basinlab ")
    ]


def overrides(words):
    return [word for word in words if "=" in word]


@pytest.fixture
def example(store, monkeypatch):
    """Runs a page's Python beside an empty store, and gives the names that it defined."""
    monkeypatch.chdir(store.parent)
    usual = basinlab.run

    def run(page, number=0, drawn=False):
        more = [f"figures.enabled={drawn}"]  # a report takes longer than most examples
        monkeypatch.setattr(basinlab, "run", lambda lines: usual([*lines, *more], quiet=True))
        exec(blocks(f"docs/{page}.md", "python")[number], names := {})
        return names

    return run


@pytest.mark.parametrize(
    "words", commands("docs/own.md"), ids=lambda words: re.search(r"_target_=(\S+)", " ".join(words))[1]
)
@pytest.mark.slow
def test_each_own_component_learns(run, words, tmp_path, monkeypatch):
    flax = any("=nets." in word for word in words)
    if flax:
        pytest.importorskip("flax")
    module = "nets" if flax else "mine"
    source = [text for text in blocks("docs/own.md", "python") if ("flax" in text) == flax]
    (tmp_path / f"{module}.py").write_text("\n".join(source))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, module, raising=False)
    sweep = run(shlex.join([*overrides(words), "population.inits=8"]))
    assert sweep.cells["accuracy_mean"][0] > 0.9


def wording(line):
    """A line of output without its numbers, which differ between machines, or its spacing."""
    return " ".join(re.sub(r"-?\d[\d.]*(,\d{3})*(e[+-]\d+)?", "#", line).split())


def lines_not_printed(page, printed):
    """The lines of a page's `text` blocks that the program does not print. A line may be cut at "…"."""
    found = list(map(wording, printed.splitlines()))
    shown = [line for text in blocks(f"docs/{page}.md", "text") for line in text.splitlines()]
    assert shown
    return [line for line in shown if not any(each.startswith(wording(line.rstrip("…"))) for each in found)]


@pytest.fixture
def follow(store, monkeypatch):
    """Follows a tutorial and checks its output against the page. Gives its Python names and its sweeps."""

    def follow(page):
        monkeypatch.delitem(sys.modules, "nets", raising=False)
        printed, names = TUTORIALS["follow"](page, store.parent)
        assert not lines_not_printed(page, printed)
        assert all(list(store.parent.glob(f"*/{name}")) for name in TUTORIALS["plots"](page))
        ids = dict.fromkeys(re.findall(r"^Sweep (\w+) of", printed, re.MULTILINE))
        return names, [basinlab.load(each, store) for each in ids]

    return follow


@pytest.mark.slow
def test_the_tutorial_on_xor(follow):
    names, (first, widths) = follow("getting-started")
    minima = names["minima"]
    losses = [0.0046, 0.0051, 0.0657, 0.0657, 0.0671, 0.0671, 0.125]
    assert minima["loss"].round(4).tolist() == losses[: max(6, len(minima))]
    assert minima["accuracy"][:2].tolist() == [1, 1] and 0.4 < minima["share"][:2].sum() < 0.6
    assert first.cells[["transition_states", "graph_minima"]].iloc[1].tolist() == [20, 7]
    assert first.lowest_path(1, 2, 0).saddle_loss - losses[2] == pytest.approx(0.0005, abs=5e-5)
    assert widths.cells["run_id"][0] == first.cells["run_id"][1]
    assert (widths.cells["accuracy_mean"][1:] > 0.98).all()


@pytest.mark.slow
def test_the_tutorial_on_a_cnn(follow):
    _, sweeps = follow("tutorial-cnn")
    crossed, forks, windows = (sweep.cells for sweep in sweeps)
    assert all(cells["test_accuracy_mean"].between(0.88, 0.92).all() for cells in (crossed, forks, windows))
    assert 0.1 < crossed["same_init_error_barrier"][0] < crossed["same_order_error_barrier"][0] - 0.2
    assert 0.1 < crossed["connectivity_error_barrier"][0] < crossed["same_order_error_barrier"][0]
    barriers = forks["fork_barrier"]
    assert 0.18 < barriers[0] < 0.33 and barriers[1] < barriers[0] / 2 and barriers[2:].max() < 0.02
    assert forks["stable_fork_epoch"][0] in (1, 3)
    assert windows["fork_barrier"][0] > 0.15 and windows["fork_barrier"][1] < 0.02


@pytest.mark.slow
def test_the_tutorial_on_a_paper(follow, store):
    pytest.importorskip("flax")
    names, _ = follow("tutorial-paper")
    mlp, gated = names["mlp"], names["gated"]
    assert (mlp.weights(0).shape[1], gated.weights(0).shape[1]) == (325, 330)
    first, second = mlp.best(), gated.best()
    assert first["optimizer.lr"] == second["optimizer.lr"] == 0.01
    assert 0.83 < first["test_accuracy_low"] < second["test_accuracy_mean"] < first["test_accuracy_high"]
    assert all((store.parent / name).exists() for name in ("plots/accuracy.pdf", "tables/pooled.tex"))


@pytest.mark.slow
@pytest.mark.parametrize("page", ["census", "data", "maps", "orders", "perturbations", "theory"])
def test_a_pages_opening_command_prints_what_the_page_shows(page, store, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    assert main([*commands(f"docs/{page}.md")[0], f"store='{store}'", "figures.enabled=false"]) == 0
    assert not lines_not_printed(page, "".join(capsys.readouterr()))


def test_the_results_example_predicts_setosa(example):
    outputs = example("results")["outputs"]
    assert outputs.shape == (100, 1, 3) and (outputs.argmax(2) == 0).all()


def test_the_comparison_accounts_for_every_initialization(example):
    assert example("results", 1)["paired"].transitions["count"].sum() == 100


def test_the_map_example_has_several_basins(example):
    values = example("maps")["found"].values
    assert values.shape == (32, 32) and values.min() == 0 and values.max() > 1


def test_the_perturbation_example_prints_each_epoch_and_size(example, capsys):
    example("perturbations")
    assert len(re.findall(r"minimum +(0|50) +(0.1|1.0) ", capsys.readouterr().out)) == 4


def test_the_surface_example_has_two_members_and_their_batch_paths(example):
    surface = example("surfaces")["surface"]
    pyplot.close()
    assert surface.loss.shape == (101, 101) and len(surface.paths) == 4


def test_the_orders_example_flips_more_with_the_initialization_than_with_the_order(example):
    (cell,) = example("orders")["sweep"].cells.to_dict("records")
    assert 0 < cell["order_flip_rate"] < cell["init_flip_rate"]


def test_the_examples_example_has_easy_flowers_and_doubtful_ones(example):
    accuracy = example("examples")["examples"].groupby("label")["accuracy"].min()
    assert accuracy.iloc[0] == 1 and accuracy.iloc[1:].max() < 0.9


def test_the_census_example_finds_its_four_wells(example):
    assert list(example("census", 1)["census"].minima["verdict"]) == ["minimum"] * 4


@pytest.mark.slow
def test_the_saddles_examples_find_the_lowest_path_of_xor_and_the_four_wells(example):
    names = example("saddles")
    line = names["sweep"].table("barriers")["line_loss"][0]
    assert (round(names["path"].saddle_loss, 4), round(line, 3)) == (0.0662, 0.126)
    assert names["sweep"].cells[["transition_states", "graph_minima"]].iloc[0].tolist() == [20, 7]
    graph = example("saddles", 1)["graph"]
    assert len(graph.minima) == len(graph.saddles) == 4


def test_the_figures_example_draws_on_the_axes_that_it_is_given(example):
    names = example("figures", drawn=True)
    pyplot.close()
    assert len(names["left"].lines) >= 2 and names["right"].has_data() and len(names["values"]) == 2


def test_the_escape_example_leaves_more_often_at_its_highest_learning_rate(example):
    shares = example("escapes")["hops"].cells.pivot(
        index="optimizer.lr", columns="order.name", values="escape_share"
    )
    assert (shares.loc[16] > shares.loc[4]).all()


def test_the_statistics_example_has_no_effect_of_order(example):
    names = example("statistics")
    share = names["variance_components"](names["loss"], names["design"]).order_share
    assert share.low <= 0 <= share.high < 0.1


def test_the_grids_have_the_cells_that_they_spell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text(blocks("docs/sweeps.md", "yaml")[0])
    grids = [*map(overrides, commands("docs/sweeps.md")[:4]), ["experiment=mine.yaml"]]
    assert [len(basinlab.dry_run(each)) for each in grids] == [6, 7, 2, 18, 10]


@pytest.mark.parametrize(
    "page",
    ["../README", "clusters", "concepts", "figures", "maps", "orders", "resuming", "surfaces"],
)
def test_a_pages_commands_are_accepted(page, store, monkeypatch):
    """A plane through minima is left out, because it needs an earlier census."""
    monkeypatch.chdir(ROOT)
    runs = [w for w in commands(f"docs/{page}.md") if w[0] == "run" and "init.axes=minima" not in w]
    assert runs and all(len(basinlab.dry_run([*overrides(words), f"store='{store}'"])) for words in runs)


def settings(path):
    return dotted(OmegaConf.to_container(OmegaConf.load(path)))


def test_the_reference_has_every_key_choice_and_default_of_conf():
    general = settings(CONF / "config.yaml")
    chosen = {key: value for each in general.pop("defaults")[1:] for key, value in each.items()}
    for name in chosen.pop("analyses"):
        general |= settings(CONF / "analyses" / f"{name}.yaml")
    files = {(path.parent.name, path.stem): path for group in chosen for path in CONF.glob(f"{group}/*.yaml")}
    true = {("", key): value for key, value in (general | chosen).items()}
    for (group, choice), path in files.items():
        true |= {(f"{group}={choice}", f"{group}.{key}"): value for key, value in settings(path).items()}
    true = {place: value for place, value in true.items() if not place[1].endswith(".name")}

    stated, meanings = {}, {}
    tables = re.findall(
        r"^\| Key and default .*\n.*\n((?:\|.*\n)+)", (ROOT / "docs/config.md").read_text("utf-8"), re.M
    )
    for row in "".join(tables).splitlines():
        _, keys, meaning, choices, *_ = row.split("|")
        for line in re.findall("`(.+?)`", keys):
            ((key, value),) = dotted(OmegaConf.to_container(OmegaConf.from_dotlist([line]))).items()
            stated |= {(choice, key): value for choice in re.findall("`(.+?)`", choices) or [""]}
            meanings[key] = meaning
    assert stated == true
    assert not [(group, choice) for group, choice in files if f"`{choice}`" not in meanings[group]]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
