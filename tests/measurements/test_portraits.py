"""What each minimum computes and a path to it, and the command that draws any member."""

import sys

import numpy as np
import pytest
from pages import Page
from PIL import Image

from basinlab import InputError
from basinlab.cli import main
from basinlab.measurements import portraits
from basinlab.runner.member import member_charts

MAP = (
    "loss.l2=1e-3 optimizer.lr=4 train.epochs=40 order=batch init=plane init.axes=random init.scale=1 "
    "init.resolution=8 init.extent=8 census.enabled=true census.barriers=0 portraits.enabled=true"
)


def xor_net(w, x):
    hidden = np.tanh(w[[0, 3]] + x @ w[:6].reshape(2, 3)[:, 1:].T)
    return 1 / (1 + np.exp(-(w[6] + hidden @ w[7:])))


def test_each_minimum_has_its_function_and_a_path_that_leads_there(run):
    sweep = run(f"{MAP} init.extent=8,0.2")
    assert sweep.listing(1).minima[0] != 0  # the zoom's own numbers differ from the sweep's
    for cell in range(2):
        found, members = Page.of(sweep).explored(cell), sweep.cell_members(cell)
        (image,) = found["charts"][0]["images"]
        assert np.ravel(image["values"]).tolist() == members["minimum"].tolist()
        assert set(found["cards"]) == set(members["minimum"].astype(str))
        for number, card in found["cards"].items():
            member, (function, path, _) = card["member"], card["charts"]
            assert members["minimum"][member] == int(number)
            (outputs,) = function["images"]
            grid = np.stack(np.meshgrid(outputs["x"], outputs["y"]), -1)
            expected = xor_net(sweep.minimum_weights(cell, int(number)), grid)
            np.testing.assert_allclose(outputs["values"], expected, atol=2e-3)

            replayed = sweep.replay(cell, member).weights[path["marks"][0]["x"]]
            np.testing.assert_allclose([line["y"] for line in path["marks"]], replayed.T, rtol=1e-3)
            _, line = card["overlays"]["Map"]
            plane = sweep.arrays(cell, "maps")
            projected = np.linalg.lstsq(plane["directions"].T, (replayed - plane["center"]).T)[0]
            np.testing.assert_allclose([line["x"], line["y"]], projected, rtol=1e-3, atol=1e-4)


def test_a_path_that_misses_the_stored_weights_is_left_out_and_costs_nothing_else(run, monkeypatch):
    usual = portraits.training_paths
    monkeypatch.setattr(portraits, "training_paths", lambda *a: (usual(*a)[0], usual(*a)[1] * 1.001))
    sweep = run(f"{MAP} portraits.minima=1")
    cards = Page.of(sweep).explored(0)["cards"]
    assert [chart["title"] for chart in cards["0"]["charts"]] == ["What it computes", "Learning curve"]
    assert "other weights" in cards["0"]["remarks"][0]
    assert [chart["title"] for chart in cards["1"]["charts"]] == ["Learning curve"]
    with pytest.raises(InputError, match="needs the minima of a census"):
        run("portraits.enabled=true")


def test_the_command_draws_a_member_and_leaves_the_store_alone(run, store, tmp_path, capsys):
    sweep = run("data=iris population.inits=4 train.epochs=3")
    before = {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}
    command = ["member", "--store", str(store), "--out", str(tmp_path / "out")]
    assert main([*command, "--member", "3", "--path"]) == 0
    right = round(150 * float(sweep.members["accuracy"][3]))
    assert f"the 150 training examples: {right} match their labels" in capsys.readouterr().out
    assert Image.open(tmp_path / "out/member-0-3.png").width == 2100
    assert {path: path.read_bytes() for path in store.rglob("*") if path.is_file()} == before
    assert main([*command, "--member", "4"]) == 2 and "from 0 to 3, not 4" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    "data",
    [
        "curve",
        "linear",
        "linear data.eigenvalues=[1,2,3]",
        "iris data.features=[2,3]",
        "iris data.features=[2]",
    ],
)
def test_what_a_member_computes_is_what_predict_gives(run, store, tmp_path, data):
    sweep = run(f"data={data} population.inits=2 train.epochs=3")
    chart, inputs = member_charts(sweep, 0, 1, False)[0][-1], sweep.data(0).inputs
    if chart.images:
        (image,) = chart.images
        inputs, shown = np.stack(np.meshgrid(image.x, image.y), -1).reshape(-1, 2), image.values.ravel()
    else:
        inputs = chart.marks[-1].x[:, None] if inputs.shape[1] == 1 else inputs
        shown = chart.marks[-1].y
    outputs = sweep.predict(0, inputs)[1]
    np.testing.assert_allclose(shown, outputs.argmax(1) if "iris" in data else outputs[:, 0], atol=1e-5)
    assert main(["member", "--store", str(store), "--out", str(tmp_path / "out")]) == 0


@pytest.mark.slow
def test_a_member_is_drawn_as_far_as_it_can_be_without_importing_code(
    run, store, tmp_path, capsys, monkeypatch
):
    command = ["member", "--store", str(store), "--out", str(tmp_path / "out")]
    (tmp_path / "own_net.py").write_text(
        "from basinlab.engine.models import Network\nmake = lambda: Network((3,))"
    )
    monkeypatch.syspath_prepend(tmp_path)
    run("population.inits=2 train.epochs=3 model._target_=own_net.make")
    del sys.modules["own_net"]
    assert main(command) == 0 and "only --path imports" in capsys.readouterr().out
    assert "own_net" not in sys.modules
    assert main([*command, "--path"]) == 0 and "What it computes: " in capsys.readouterr().out
    run("population.inits=2 train.epochs=30 model.output=linear optimizer.lr=1e6")
    assert main([*command, "--path"]) == 0 and "The member diverged" in capsys.readouterr().out
