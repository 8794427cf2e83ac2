"""Pooled cells are held to intervals that are worked out here from the members, with SciPy."""

import numpy as np
import pytest
from scipy import stats

import basinlab
from basinlab import figures
from basinlab.analysis.intervals import Design, mean_interval
from basinlab.measurements.kit.text import interval
from basinlab.report.page import report
from basinlab.report.summary import show_sweep
from basinlab.report.terminal import Terminal

IRIS = "data=iris data.validation_fraction=0.2 data.test_fraction=0.2 population.inits=6 train.epochs=3"


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    store = f"store='{tmp_path_factory.mktemp('pool')}'"
    lines = [*IRIS.split(), "optimizer.lr=0.01,0.3", "data.seed=0,1,2,3", store]
    return basinlab.run([*lines, "census.enabled=false", "figures.enabled=false"], quiet=True)


def margins(cells, metric, ratio):
    means = cells[f"{metric}_mean"]
    between = stats.t.ppf(0.975, len(cells) - 1) * means.std() * np.sqrt(1 / len(cells) + ratio)
    own = [(means - cells[f"{metric}_low"]).mean(), (cells[f"{metric}_high"] - means).mean()]
    return np.hypot(between, own)


def check(row, cells, metric, ratio):
    mean, (below, above) = cells[f"{metric}_mean"].mean(), margins(cells, metric, ratio)
    found = [row[f"{metric}_{end}"] for end in ("mean", "low", "high")]
    assert found == pytest.approx([mean, max(mean - below, 0), mean + above])


def test_splits_are_merged_with_nadeau_and_bengios_correction(tuned):
    pooled = tuned.pool("data.seed")
    assert pooled["optimizer.lr"].tolist() == [0.01, 0.3] and pooled["members"].tolist() == [24, 24]
    assert "data.seed" not in pooled
    for row in pooled.to_dict("records"):
        cells = tuned.cells[tuned.cells["optimizer.lr"] == row["optimizer.lr"]]
        assert row["cells"] == cells["cell"].tolist()
        check(row, cells, "test_loss", 30 / 120)
        check(row, cells, "loss", 90 / 60)
        assert row["diverged_high"] > 0  # none of six initializations diverged, which does not rule it out


def test_another_key_is_merged_without_the_correction(tuned):
    row = tuned.pool("optimizer.lr").iloc[2]
    check(row, tuned.cells[tuned.cells["data.seed"] == 2], "test_loss", 0)
    assert tuned.pool("optimizer.lr", "data.seed")["members"].tolist() == [48]
    for key in ("seed", "data.sed"):
        with pytest.raises(basinlab.InputError, match=r"varied \(optimizer.lr, data.seed\), not"):
            tuned.pool(key)


def test_best_chooses_a_setting_and_not_a_split(tuned):
    best, cells = tuned.best(), tuned.cells[tuned.cells["optimizer.lr"] == 0.3]
    assert best["optimizer.lr"] == 0.3 and best["cells"] == cells["cell"].tolist()
    assert best["validation_accuracy_score"] == pytest.approx(cells["validation_accuracy_score"].mean())
    assert best["validation_accuracy_score"] < cells["validation_accuracy_score"].max()
    assert best["test_accuracy_low"] == tuned.pool("data.seed")["test_accuracy_low"][1]


def test_a_setting_that_lost_a_split_does_not_compete(tuned):
    sweep = basinlab.load(tuned.id, store=tuned.store.location.database.parent)
    sweep.listing(7).run_id, sweep.listing(7).summary = None, {}
    assert sweep.pool("data.seed")["cells"][1] == [4, 5, 6]
    assert sweep.best()["optimizer.lr"] == 0.01


def test_figures_pool_unless_they_are_asked_for_the_splits(tuned):
    pooled, sheet = tuned.pool("data.seed"), figures.outcome.sheet(tuned, metric="test_accuracy")
    for column, end in (("value", "mean"), ("low", "low"), ("high", "high")):
        assert sheet.table[column].tolist() == pooled[f"test_accuracy_{end}"].tolist()
    assert "data.seed" not in sheet.table and "pooled over data.seed" in sheet.note
    assert sheet.cells == list(range(8))
    assert len(figures.outcome.table(tuned, x="data.seed")) == 8
    assert figures.outcome.table(tuned, where={"data.seed": 1})["cell"].tolist() == [1, 5]
    assert figures.outcome.table(tuned, metric="epochs")["value"].tolist() == [3, 3]
    assert len(figures.failures.table(tuned, x="optimizer.lr")) == 2


def test_seeds_merge_into_one_population(run):
    sweep = run(f"{IRIS} seed=0,1,2")
    (row,) = sweep.pool("seed").to_dict("records")
    expected = mean_interval(sweep.members["test_loss"], Design(18))
    assert [row[f"test_loss_{end}"] for end in ("mean", "low", "high")] == pytest.approx(list(expected))
    assert row["diverged_high"] == pytest.approx(stats.binomtest(0, 18).proportion_ci(method="wilson").high)


def test_seeds_that_move_in_step_are_merged_together(run):
    sweep = run(f"{IRIS} seed=0,1,2 data.seed=0,1,2 sweep.together=[seed,data.seed]")
    check(sweep.pool("data.seed").iloc[0], sweep.cells, "test_loss", 30 / 120)


def test_a_seed_that_changes_nothing_narrows_nothing(run):
    sweep = run("data=iris population.inits=6 train.epochs=3 data.seed=0,1,2")
    columns = ["loss_mean", "loss_low", "loss_high", "accuracy_low", "diverged_high"]
    assert sweep.pool("data.seed")[columns].iloc[0].tolist() == pytest.approx(sweep.cells[columns].iloc[0])


def test_best_compares_sizes_and_noise_on_the_same_validation_set(run):
    best = run(f"{IRIS} optimizer.lr=0.3 data.train_size=3,90 data.label_noise=0.9,0").best()
    assert (best["data.train_size"], best["data.label_noise"]) == (90, 0)


def test_curves_end_at_the_pooled_result(tuned):
    last = figures.curves.table(tuned, metric="test_loss").groupby("cell").last()
    np.testing.assert_allclose(last["high"], tuned.pool("data.seed")["test_loss_high"], rtol=1e-6)
    assert figures.spread.table(tuned).groupby("cell")["share"].last().to_dict() == {0: 1, 4: 1}


def test_the_terminal_and_the_report_name_the_best_setting(tuned, capsys):
    show_sweep(Terminal(), tuned)
    words = "cells 4, 5, 6, 7 have the best score, and best() returns them pooled. Their test accuracy is "
    words += interval(tuned.best(), "test_accuracy")
    printed, page = capsys.readouterr().out, report(tuned, [], {}, {}).decode()
    assert words in printed and "Pooled over data.seed" in printed and "Pooled over data.seed" in page
    assert "pooled over cells 4, 5, 6, 7" in page
    assert f"its test accuracy is {100 * tuned.best()['test_accuracy_mean']:.3g}%" in page
