"""Wherever cells are compared, the reader is told what differs and which data a metric was measured on."""

import re
import sys

import numpy as np
import pytest
from pages import Page

import basinlab
from basinlab import InputError, figures
from basinlab.cli import main
from basinlab.store import records
from basinlab.store.settings import derived_keys

SMALL = "data=iris population.inits=4 train.epochs=2"
MOMENTUM = f"{SMALL} optimizer=momentum optimizer.momentum=0.9,0,0.99"
RATES = [0.04, 0.4, 0.004]  # 0.4 × (1 − momentum)


@pytest.fixture
def printed(store, capsys):
    def printed(*words):
        capsys.readouterr()
        assert not main([*words, "--store", str(store)])
        return capsys.readouterr().out

    return printed


def columns(text, heading):
    """This column of each printed table that has it."""
    found = []
    for head, body in re.findall(r"^(.*)\n─+\n((?:.*  .*\n)+)", text, re.MULTILINE):
        if match := re.search(rf"(?:^|  )({re.escape(heading)})(?:  | *$)", head):
            found.append([line[match.start(1) :].split()[0] for line in body.splitlines()])
    return found


def runs(sweep):
    return [sweep.store.client.get_run(run_id) for run_id in sweep.cells["run_id"]]


def test_an_automatic_learning_rate_is_shown_wherever_cells_are_compared(run, store, printed):
    sweep = run(f"{MOMENTUM} population.orders=2 effects.pairs=0")
    planned = basinlab.dry_run([f"store='{store}'", *MOMENTUM.split()])
    assert planned["optimizer.lr"].tolist() == RATES
    assert sweep.compare(1, 2).settings.equals(sweep.settings([1, 2]))
    assert (sweep.varied, sweep.derived) == (["optimizer.momentum"], ["optimizer.lr"])
    assert columns(printed("show"), "optimizer.lr") == [list(map(str, RATES))] * 2
    assert columns(printed("compare", "--cells", "1", "2"), "optimizer.lr") == [["0.4", "0.004"]]
    assert sweep.settings([1, 2]).to_dict("list") == {
        "cell": [1, 2],
        "optimizer.momentum": [0, 0.99],
        "optimizer.lr": [0.4, 0.004],
    }
    assert runs(sweep)[2].info.run_name.startswith("momentum=0.99 lr=0.004 #")
    page = Page.of(sweep)
    assert page.column("learning rate") == page.column("optimizer.lr") == list(map(str, RATES))

    curves = figures.curves.sheet(sweep)
    assert [text.get_text() for text in curves.figure.legends[0].texts] == [
        f"momentum {momentum} (learning rate {rate})"
        for momentum, rate in ((0, 0.4), (0.9, 0.04), (0.99, 0.004))
    ]
    assert curves.table.groupby("cell")["optimizer.lr"].first().tolist() == RATES
    (ax,) = figures.outcome.sheet(sweep).figure.axes
    assert ax.lines[0].get_xdata().tolist() == [0, 0.9, 0.99]  # one line, along the swept key
    assert ax.get_xlabel() == "optimizer.momentum\n(learning rate 0.4, 0.04, 0.004)"
    titles = [
        ax.get_title() for ax in figures.spread.sheet(sweep, panels=sweep.varied, columns=1).figure.axes
    ]
    assert titles[1] == "momentum 0 (learning rate 0.4)"


def test_a_run_is_named_in_full_although_a_job_saw_it_alone(run):
    alone = run(f"{SMALL} optimizer=momentum optimizer.momentum=0.9,0.9")
    assert runs(alone)[0].info.run_name.startswith("momentum=0.9 #")
    run(MOMENTUM)
    assert runs(alone)[0].info.run_name.startswith("momentum=0.9 lr=0.04 #")
    assert run(f"{SMALL} optimizer.lr=auto,0.1").listing(0).name == "optimizer.lr=auto optimizer.lr=0.4"


def test_a_setting_that_depends_on_two_swept_keys(run):
    sweep = run(f"{SMALL} loss=mse,cross_entropy optimizer=momentum optimizer.momentum=0.9,0,0.5")
    assert sweep.cells["optimizer.lr"].tolist() == [0.04, 0.4, 0.2, 0.01, 0.1, 0.05]

    def words(text):
        return " ".join(text.split())

    legend = [words(text.get_text()) for text in figures.outcome.sheet(sweep).figure.legends[0].texts]
    assert legend[1] == "cross_entropy (output unit softmax; learning rate 0.1, 0.05, 0.01)"
    panels = figures.curves.sheet(sweep, panels=["loss.name"]).figure
    assert [text.get_text() for text in panels.legends[0].texts] == [f"momentum {m}" for m in (0, 0.5, 0.9)]
    assert words(panels.axes[0].get_title()) == "mse (output unit logistic; learning rate 0.4, 0.2, 0.04)"
    assert figures.heat_map.sheet(sweep).figure.axes[0].get_title() == "learning rate 0.01 to 0.4"


def test_keys_that_do_not_apply_to_a_cell_are_not_differences():
    shared = {"optimizer.name": "sgd", "init.scale": 1, "maps.enabled": True, "maps.box": 5, "name": "a"}
    adam = shared | {"optimizer.name": "adam", "optimizer.b1": 0.9, "name": "b"}
    unmapped = shared | {"init.scale": None, "maps.enabled": False, "maps.box": 3}
    assert derived_keys([shared, adam, unmapped], ["optimizer.name"]) == []
    assert derived_keys([shared, shared | {"maps.box": 3, "any.key": 1}, adam | {"any.key": 2}], []) == [
        "optimizer.name",
        "maps.box",
        "any.key",
    ]


def test_metrics_say_which_data_they_are_of(run, printed):
    run(f"{SMALL} optimizer.lr=0.1,0.2")
    for text in (printed("show"), printed("compare")):
        assert "training accuracy" in text and "set data.validation_fraction" in text

    sweep = run(f"{SMALL} data.test_fraction=0.3 population.orders=3 effects.pairs=0")
    text, scores = printed("show"), sweep.members["test_accuracy"]
    assert float(columns(text, "test accuracy")[0][0]) == pytest.approx(scores.mean(), abs=1e-3)
    assert "no data is held out" not in text and "variance of the test accuracy" in text
    total = sweep.variance(0, scores).set_index("source")["variance"]["total"]
    assert float(columns(text, "variance")[0][0]) == pytest.approx(total, rel=0.01)
    assert {"training accuracy", "training accuracy_mean"} <= Page.of(sweep).explained.keys()

    run(
        f"{SMALL} data.test_fraction=0.3 population.orders=3 effects.pairs=0 effects.columns=[loss,test_loss]"
    )
    assert "variance of the training loss" in printed("show")


def test_the_score_counts_the_members_that_the_mean_leaves_out(run, store, printed, tmp_path):
    settings = f"{SMALL} data.validation_fraction=0.3 data.test_fraction=0.2 model=adaline optimizer.lr=1e-9"
    data = run(settings).data()
    fit = np.linalg.lstsq(np.c_[np.ones(len(data.inputs)), data.inputs], data.targets)[0].T
    np.save(tmp_path / "lucky.npy", [fit.ravel(), np.full(fit.size, 1e30)])
    np.save(
        tmp_path / "steady.npy",
        [fit.ravel(), (fit * [[1], [0], [1]] - [[0], [9], [0]] * np.eye(1, 5)).ravel()],
    )
    sweep = run(f"{settings} init=file init.path='{tmp_path}/lucky.npy','{tmp_path}/steady.npy'")
    cells, accuracy = sweep.cells, sweep.members["validation_accuracy"]
    assert cells["diverged"].tolist() == [1, 0] and cells["validation_accuracy_mean"].idxmax() == 0
    expected = pytest.approx([accuracy[0] / 2, (accuracy[2] + accuracy[3]) / 2], abs=1e-4)
    assert cells["validation_accuracy_score"].tolist() == expected and sweep.best()["cell"] == 1
    assert [each.data.metrics["validation_accuracy_score"] for each in runs(sweep)] == expected

    for listing in sweep.manifest.cells:  # as a sweep was stored before there were scores
        del listing.summary["validation_accuracy_score"], listing.summary["validation_loss_median"]
    records.rewrite_sweep(sweep.store, sweep.id, sweep.manifest)
    assert basinlab.load(store=store).cells["validation_accuracy_score"].tolist() == expected
    text = printed("show")
    assert list(map(float, columns(text, "validation_accuracy_score")[0])) == expected
    assert re.search(r"Cell 1 has the best score.* Its test accuracy is", text)


OWN = """
import jax.numpy as jnp

class Net:
    def init(self, key, inputs, outputs):
        return jnp.zeros((2, inputs + 1))
    def apply(self, weights, x):
        return (weights[:, 0] @ jnp.tanh(weights[:, 1:] @ x))[None]

class Declared(Net):
    def units(self, weights):
        return weights
"""


def test_aligning_a_model_of_ones_own_needs_its_units(run, trained, tmp_path, monkeypatch):
    (tmp_path / "aligned.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "aligned", raising=False)
    first = np.random.default_rng(0).normal(size=(2, 3))
    np.save("twins.npy", [first.ravel(), first[::-1].ravel()])
    settings = "init=file init.path=twins.npy population.orders=2 train.epochs=2 effects.align=true"
    with pytest.raises(InputError, match=r"aligned\.Net does not say.*units\(weights\)"):
        run(f"{settings} model._target_=aligned.Net")
    assert not trained
    assert run(f"{settings} model._target_=aligned.Declared").cells["same_order_distance"][0] < 1e-5
