"""What a sweep says of unsettled members, of groups that are not minima, and of a census that was skipped."""

import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from mlflow import MlflowClient
from scipy.stats import binomtest

import basinlab
from basinlab import figures
from basinlab.analysis.census import counting
from basinlab.cli import main
from basinlab.measurements.census.notes import census_notes
from basinlab.report.page import report

XOR = "loss.l2=1e-4 init.scale=2 train.epochs=100 census.enabled=true census.barriers=0"


@pytest.fixture
def hide(monkeypatch):
    """`hide(rule)` makes the census leave unsettled the members for which `rule(settled)` holds."""
    settle = counting.settle

    def hide(rule):
        def hiding(*args, **options):
            settled = settle(*args, **options)
            mask = rule(settled) & (settled.verdict != "diverged")
            verdict = np.where(mask, "unsettled", settled.verdict)
            return replace(settled, verdict=verdict, spread=settled.spread & ~mask)

        monkeypatch.setattr(counting, "settle", hiding)

    return hide


def every_third(settled):
    return np.arange(len(settled.loss)) % 3 == 0


def shown(store, capsys):
    capsys.readouterr()
    assert main(["show", "--store", str(store)]) == 0
    return capsys.readouterr().out


def test_tables_comparisons_and_figures_hold_the_full_result(run, hide, tmp_path):
    settings = f"{XOR} optimizer.lr=0.5,8 population.inits=8 population.orders=4 effects.pairs=0"
    whole = run(f"{settings} store={tmp_path}/whole")
    hide(every_third)
    part = run(settings)
    assert (part.cells["verdict_unsettled"] == 11).all()
    for name in ("best_share", "unseen_share", "order_flip_rate", "init_flip_rate"):
        low, high = part.cells[f"{name}_low"], part.cells[f"{name}_high"]
        assert whole.cells[name].between(low, high).all() and (high - low >= 11 / 32).all()
    assert (part.minima["share_high"] > part.minima["share"] + 11 / 32).all()

    paired = part.compare(0, 1)
    best = paired.differences.loc["best_share"]
    assert best["difference_low"] < best["difference"] - 11 / 32 < best["difference_high"] - 22 / 32
    assert paired.transitions.query("a_verdict == b_verdict == 'unsettled'")["count"].tolist() == [11]
    drawn = figures.shares.table(part).query("end == 'minimum'").merge(part.minima, on=["cell", "minimum"])
    np.testing.assert_allclose(drawn[["low", "high"]], drawn[["share_low", "share_high"]])
    poor, known = (figures.poor_minima.table(each) for each in (part, whole))
    assert known["share"].between(poor["share"], poor["high"]).all()


def test_an_unsettled_member_of_another_cell_can_be_below_the_best(run, hide, tmp_path):
    whole = run(f"{XOR} population.inits=40 store={tmp_path}/whole")
    poor = (whole.members["settled_loss"] > 0.06).to_numpy()
    for name, rows in (("poor", poor), ("all", slice(None))):
        np.save(tmp_path / f"{name}.npy", whole.weights(0, "settled")[rows])
    hide(lambda settled: settled.loss < 0.06)
    sweep = run(f"{XOR} order=batch init=file init.path={tmp_path}/poor.npy,{tmp_path}/all.npy")
    assert sweep.cells["verdict_unsettled"][0] == 0 and (sweep.cells["best_share"] > 0).all()
    assert sweep.cells["best_share_low"].tolist() == [0, 0]


def test_where_nobody_is_placed_the_results_are_blank(run, hide, store, capsys):
    hide(lambda settled: np.ones(len(settled.loss), bool))
    grid = "init=plane init.resolution=8 population.orders=2 maps.boxes=[2,4] effects.pairs=0"
    sweep = run(f"{XOR} {grid} optimizer.lr=0.5,1")
    names = "_found|^best_|^unseen|flip_rate|^basin|^boundary|^uncertainty|^certainty"
    assert sweep.cells.filter(regex=names).isna().all(axis=None)
    metrics = MlflowClient(f"sqlite:///{store}/mlflow.db").get_run(sweep.cells["run_id"][0]).data.metrics
    assert metrics["verdict_unsettled"] == 128 and not {"minima_found", "best_share"} & set(metrics)
    assert sweep.compare(0, 1).differences.loc["best_share", ["a", "b", "difference"]].isna().all()
    assert figures.map_certainty.table(sweep)["certainty"].isna().all()
    assert figures.shares.table(sweep)["end"].tolist() == ["unsettled"] * 2
    row = next(line for line in shown(store, capsys).splitlines() if "128/128" in line)
    assert row.split()[2:6] == ["–"] * 4


def test_a_fixed_grid_and_its_perturbations_get_ranges(run, hide):
    hide(every_third)
    perturb = "perturb.enabled=true perturb.sizes=[0.01] perturb.sample=35"
    sweep = run(f"{XOR} init=plane init.resolution=6 order=batch {perturb}")
    basins = sweep.table("basins").query("by == 'minimum' and kind == 'basin'")
    np.testing.assert_allclose(basins["area_high"], basins["area_low"] + 1 / 3)
    row = sweep.cells.iloc[0]
    assert row["basin_area_rank1_high"] == pytest.approx(row["basin_area_rank1"] + 1 / 3)
    assert row["basin_entropy_low"] <= row["basin_entropy"] < row["basin_entropy_high"]
    rate = sweep.table("perturbations").iloc[0]
    most = binomtest(rate["changed"] + rate["unsettled"], 35).proportion_ci(method="wilson").high
    assert rate["unsettled"] > 11 and rate["share_high"] == pytest.approx(most)


def test_a_fit_at_infinity_is_no_minimum_and_has_a_spread(run, store, capsys):
    """The classes are separable, so all members fit them at infinity, and differ on the test set."""
    x = np.random.default_rng(0).normal(size=(60, 2))
    settings = "model.hidden=[3] data.test_fraction=0.85 population.inits=8 train.epochs=100"
    sweep = run(f"{settings} census.enabled=true", data=(x, np.where(x[:, 0] > x[:, 1], "a", "b")))
    cell, (group,) = sweep.cells.iloc[0], sweep.minima.to_dict("records")
    assert (cell["minima_found"], cell["infinite_fits_found"], group["count"]) == (0, 1, 8)

    weights, test = sweep.weights(0, "settled"), sweep.data(0).test
    first, last = weights[:, :9].reshape(8, 3, 3), weights[:, 9:].reshape(8, -1, 4)
    nets = last[..., :1] + last[..., 1:] @ np.tanh(first[..., :1] + first[..., 1:] @ test.inputs.T)
    accuracy = ((nets.argmax(1) if nets.shape[1] > 1 else nets[:, 0] > 0) == test.labels).mean(1)
    assert np.ptp(accuracy) > 0.01
    for name, values in (("test_accuracy", accuracy), ("weight_norm", np.linalg.norm(weights, axis=1))):
        found = [group[name + end] for end in ("_min", "", "_max")]
        assert found == pytest.approx(np.quantile(values, [0, 0.5, 1]))
    assert np.isnan([group[name] for name in ("stable_lr", "lr_over_stable", "eigenvalue_max")]).all()
    text = shown(store, capsys)
    assert "1 fit at infinity" in text and f"{accuracy.min():.3g} to {accuracy.max():.3g}" in text


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ("data=digits census.enabled=auto,false", "for cell 0, because it was estimated to be slow"),
        ("model=perceptron census.enabled=auto", "because a perceptron has no census"),
        ("init=plane init.resolution=2 init.axes=[0,loss.l2] census.enabled=auto", "weight decay varies"),
        ("census.enabled=false", None),
    ],
)
def test_a_census_that_auto_skips_says_why(run, store, capsys, settings, reason):
    sweep = run(f"{settings} train.epochs=0")
    text = shown(store, capsys)
    assert reason in text if reason else "The census" not in text
    assert (f"basinlab census {sweep.id[:8]}" in text) == ("slow" in (reason or ""))
    page = report(sweep, [], {}, {}).decode()
    assert reason in page if reason else "The census" not in page


def test_a_census_of_the_first_format_is_shown_drawn_and_compared(tmp_path, capsys):
    with tarfile.open(Path(__file__).parents[1] / "store/format_1.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    sweep = basinlab.load(store=tmp_path / "results")
    assert f"{len(sweep.minima)} strict minima" in shown(tmp_path / "results", capsys)
    assert figures.shares.table(sweep).groupby("cell")["share"].sum().tolist() == [1, 1]
    paired = sweep.compare(0, 1)
    assert set(paired.transitions["b_verdict"]) == {"diverged"} and set(paired.transitions["b_minimum"]) == {
        -1
    }
    assert not census_notes(sweep)
    sweep.listing(0).summary["verdict_unsettled"] = 1
    assert "stored by an earlier version" in census_notes(sweep)[0]
