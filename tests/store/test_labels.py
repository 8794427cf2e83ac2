"""What a sweep adds to its runs for the MLflow UI, read back through MLflow's client."""

import json
import math
import re
import shlex
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import basinlab
from basinlab.cli import main
from basinlab.engine import training
from basinlab.store import labels
from basinlab.store.tracking import NOTE_TAG
from basinlab.store.ui import find_sweep_or_study
from basinlab.store.views import VIEW_TAG

TINY = "population.inits=8 train.epochs=10"
IRIS = "data=iris data.validation_fraction=0.2 model.hidden=[3] population.inits=4 train.epochs=3"


def run_of(sweep, cell):
    return sweep.store.client.get_run(sweep.listing(cell).run_id)


def study_of(sweep):
    return sweep.store.client.get_experiment(sweep.store.client.get_run(sweep.id).info.experiment_id)


def view_of(sweep):
    saved = json.loads(study_of(sweep).tags[VIEW_TAG + sweep.id])
    return json.loads(saved["state"]) if "state" in saved else saved


def listed(sweep):
    """The cells that MLflow finds for the sweep's view, in its order."""
    view, cells = view_of(sweep), dict(sweep.cells[["run_id", "cell"]].to_numpy())
    order = [f"{view['orderByKey']} {'ASC' if view['orderByAsc'] else 'DESC'}"]
    found = sweep.store.client.search_runs(
        [study_of(sweep).experiment_id], view["searchFilter"], order_by=order
    )
    return [cells[each.info.run_id] for each in found]


def test_a_shared_run_has_its_place_in_each_sweep_and_keeps_the_users_words(run):
    first = run(f"{TINY} optimizer.lr=geomspace(0.01,3,11)")
    client, shared = first.store.client, run_of(first, 10)
    client.set_tag(shared.info.run_id, NOTE_TAG, f"Mine.\n\n{shared.data.tags[NOTE_TAG]}\n\nMine too.")
    client.update_run(shared.info.run_id, name="my name")
    second = run(f"{TINY} optimizer.lr=1e30,3")
    assert second.listing(1).run_id == shared.info.run_id
    assert listed(first) == first.cells.sort_values("loss_median")["cell"].tolist() != list(range(11))
    assert listed(second) == [1, 0]

    shared = run_of(second, 1)
    tags, note = shared.data.tags, shared.data.tags[NOTE_TAG]
    assert [tags[name] for name in ("basinlab.cell", *(f"cell in {s.id[:8]}" for s in (first, second)))] == [
        "1",
        "10",
        "1",
    ]
    assert re.findall(r"Cell (\d+) of .*/runs/(\w+)", note) == [("1", second.id), ("10", first.id)]
    assert note.startswith("Mine.") and note.endswith("Mine too.") and shared.info.run_name == "my name"
    assert shared.data.metrics["log10 optimizer.lr"] == pytest.approx(math.log10(3))
    assert len({client.get_run(each.id).info.run_name for each in (first, second)}) == 2
    # No chart can place a loss that is infinite, so one of them leaves the loss out.
    assert view_of(second)["compareRunCharts"][0]["selectedMetrics"] == ["log10 optimizer.lr", "diverged"]


def test_the_order_is_that_of_best_and_no_test_metric_is_shown(run):
    sweep = run(f"{IRIS} data.test_fraction=0.2 optimizer.lr=0.001,1,0.1 data.seed=0,1")
    pools = sweep.pool("data.seed").sort_values("validation_accuracy_score", ascending=False)
    assert listed(sweep) == [cell for cells in pools["cells"] for cell in cells]
    assert listed(sweep)[:2] == sweep.best()["cells"]
    assert "validation_accuracy_score" in str(view_of(sweep)) and "test_" not in str(view_of(sweep))
    history = sweep.store.client.get_metric_history(sweep.listing(0).run_id, "validation_accuracy_mean")
    curve = sweep.cell_curves(0).groupby("epoch")["validation_accuracy"].mean()
    assert {point.step: point.value for point in history} == pytest.approx(curve.to_dict())
    (data,) = run_of(sweep, 1).inputs.dataset_inputs
    assert (data.dataset.name, data.dataset.digest) == ("iris", sweep.data(1).digest[:8])


@pytest.mark.slow
def test_a_later_census_joins_the_view_and_the_result_and_the_latest_sweep_stays_so(run):
    first, second = (run(f"{TINY} loss.l2=1e-3 seed={seeds}") for seeds in ("0,1", "1,0"))
    client = first.store.client
    before = client.get_run(first.id).data.tags[NOTE_TAG]
    client.set_tag(first.id, NOTE_TAG, f"{before}\n\nMine.")
    assert "metrics.`minima_found`" not in view_of(first)["selectedColumns"]
    first.census(quiet=True)
    assert "metrics.`minima_found`" in view_of(first)["selectedColumns"]
    after = client.get_run(first.id).data.tags[NOTE_TAG]
    assert len(after) > len(before) + 50 and after.endswith("Mine.") and after.count("[Charts]") == 1
    assert run_of(second, 0).data.tags["basinlab.cell"] == "0"


@pytest.mark.slow
def test_old_links_and_views_make_room(run, monkeypatch):
    monkeypatch.setattr(labels, "MOST_LINKS", 2)
    monkeypatch.setattr(labels, "NAMED_VIEWS", 2)
    sweeps = [run(TINY) for _ in range(3)]
    note, tags = run_of(sweeps[0], 0).data.tags[NOTE_TAG], study_of(sweeps[0]).tags
    assert [each.id in note for each in sweeps] == [False, True, True] and "basinlab run" in note
    assert ["name" in json.loads(tags[VIEW_TAG + each.id]) for each in sweeps] == [False, True, True]
    assert listed(sweeps[0]) == [0]


@pytest.mark.slow
def test_a_runs_duration_is_its_own_training_without_the_wait_for_a_worker(run, monkeypatch):
    run(TINY)  # compiles
    usual = training.initial_part
    monkeypatch.setattr(training, "initial_part", lambda *args: (time.sleep(0.5), usual(*args))[1])
    began = time.time()
    sweep = run(f"{TINY} seed=1,2 executor.workers=1")
    elapsed, copy = time.time() - began, run(f"{TINY} seed=1,2 name=another")
    seconds = [
        [(r.info.end_time - r.info.start_time) / 1000 for r in (run_of(s, 0), run_of(s, 1))]
        for s in (sweep, copy)
    ]
    assert min(seconds[0]) >= 0.5 and sum(seconds[0]) < elapsed and seconds[1] == seconds[0]


@pytest.mark.parametrize(
    "overrides",
    [
        "optimizer.schedule=linear,constant optimizer.decay_epochs=3",
        "seed=0,1 optimizer.lr=0.1,1 +sweep.together=[seed,optimizer.lr]",
        "experiment=studies/mine.yaml data=file data.path=table.csv order=sorted,cyclic order.column=x",
    ],
)
@pytest.mark.slow
def test_a_cells_command_trains_it_alone(run, overrides, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.csv").write_text("x,y\n" + "".join(f"{i % 7},{i * 0.37 % 1}\n" for i in range(20)))
    (tmp_path / "studies").mkdir()
    (tmp_path / "studies/mine.yaml").write_text(
        "# @package _global_\nhydra: {sweeper: {params: {seed: '3,4'}}}"
    )
    sweep = run(f"model=adaline {TINY} census.enabled=false {overrides}")
    last = sweep.listing(len(sweep.cells) - 1)
    command = run_of(sweep, last.cell).data.tags["basinlab.cell_command"]
    assert main([*shlex.split(command)[1:], "name=alone", "-q"]) == 0
    (alone,) = basinlab.load(store=str(sweep.store.location)).manifest.cells
    assert alone.key == last.key and alone.run_id != last.run_id
    if "file" in overrides:
        (tmp_path / "table.csv").write_text("x,y\n1,0.5\n2,0.25\n3,0.125\n")
        assert main([*shlex.split(command)[1:], "-q"]) == 2
        assert "its data, initial weights or orders differ" in capsys.readouterr().err


@pytest.mark.slow
def test_a_study_is_found_by_its_name(run, store):
    older, latest, both, last = (run(f"{TINY} name={name}") for name in ("a", "a", "b,c", "d"))
    found = [find_sweep_or_study(last.store, name) for name in ("a", "b", "c", older.id[:8], None)]
    assert found == [latest.id, both.id, both.id, older.id, last.id]
    with pytest.raises(basinlab.StoreError, match="no sweep or study 'z'"):
        find_sweep_or_study(last.store, "z")


@given(
    st.lists(st.sampled_from(["seed", "data.seed", "optimizer.lr", "loss.l2"]), min_size=1, unique=True),
    st.data(),
)
def test_a_short_name_keeps_every_value(keys, data):
    values = [data.draw(st.floats(1e-12, 1e12)) for _ in keys]
    name = labels.run_name(" ".join(f"{k}={v}" for k, v in zip(keys, values, strict=True)), "abcdef")
    shown = dict(word.split("=") for word in name.split()[:-1])
    assert len(shown) == len(keys) and name.endswith(" #abcd")
    np.testing.assert_allclose([*map(float, shown.values())], values, rtol=1e-3)
