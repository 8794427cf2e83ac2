"""Spaced values, keys that vary together, dry runs, experiment files, and Hydra's plugins."""

import numpy as np
import pytest
from omegaconf import OmegaConf

import basinlab
from basinlab.cli import main
from basinlab.config.compose import Composer
from basinlab.runner.objective import SearchObjective

SMALL = "model=adaline train.epochs=20 population.inits=8"


def values(lines, *keys):
    return [tuple(cell.config[group][key] for group, key in keys) for cell in Composer().cells(lines)]


def test_spaced_values():
    assert values(["optimizer.lr=geomspace(0.01,1,5)"], ("optimizer", "lr")) == [
        (0.01,),
        (0.0316228,),
        (0.1,),
        (0.316228,),
        (1,),
    ]
    assert values(["loss.l2=linspace(0,0.3,4)"], ("loss", "l2")) == [(0,), (0.1,), (0.2,), (0.3,)]
    with pytest.raises(basinlab.InputError, match="not their logarithms"):
        values(["optimizer.lr=geomspace(-3,0,4)"])


def test_keys_that_vary_together():
    lines = [
        "optimizer.lr=0.1,1",
        "order=batch,cyclic",
        "train.epochs=100,10",
        "sweep.together=[optimizer.lr,train.epochs]",
    ]
    assert values(lines, ("optimizer", "lr"), ("train", "epochs"), ("order", "name")) == [
        (0.1, 100, "batch"),
        (0.1, 100, "cyclic"),
        (1, 10, "batch"),
        (1, 10, "cyclic"),
    ]
    with pytest.raises(basinlab.InputError, match=r"optimizer.lr has 2 and train.epochs has 3"):
        values([*lines, "train.epochs=1,2,3"])
    with pytest.raises(basinlab.InputError, match=r"and not train.epoch$"):
        values([*lines, "sweep.together=[optimizer.lr,train.epoch]"])


def test_a_dry_run_lists_the_cells_and_writes_nothing(run, store, tmp_path, capsys):
    run(f"{SMALL} order.batch_size=3")
    lines = [*SMALL.split(), "order.batch_size=1,3"]
    listed = basinlab.dry_run([*lines, f"store={store}"])
    assert listed[["order.batch_size", "updates", "stored"]].to_numpy().tolist() == [
        [1, 640, False],
        [3, 320, True],
    ]
    assert main(["run", "--dry-run", *lines, f"store={tmp_path}/new"]) == 0
    assert "2 of 2 cells to train, in up to 960 updates" in capsys.readouterr().out
    assert not (tmp_path / "new").exists()


def test_an_experiment_file_anywhere_and_without_its_header(run, tmp_path):
    text = "defaults: [{override /data: or}]\nseed: 5\n"
    text += "hydra: {sweeper: {params: {+optimizer.momentum: '0.1,0.2'}}}\n"
    (tmp_path / "iris_minima.yaml").write_text(text)
    line = f"experiment={tmp_path}/iris_minima.yaml {SMALL} census.enabled=false"
    cells = run(line).cells
    assert cells[["data.name", "seed", "optimizer.momentum"]].to_numpy().tolist() == [
        ["or", 5, 0.1],
        ["or", 5, 0.2],
    ]
    assert run(f"{line} optimizer.momentum=0.2").cells["run_id"].tolist() == [cells["run_id"][1]]


def test_a_sweep_in_a_swept_group_is_not_dropped_silently(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "mine.yaml").write_text(
        "# @package _global_\nhydra: {sweeper: {params: {seed: '0,1'}}}\n"
    )
    assert len(Composer(tmp_path).cells(["model=mine"])) == 2
    with pytest.raises(basinlab.InputError, match="brings a sweep of its own"):
        Composer(tmp_path).cells(["model=mine,mlp"])


@pytest.mark.slow
def test_the_joblib_launcher_trains_the_same_bits_in_other_processes(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = f"experiment=iris_minima {SMALL} model.hidden=[2] init.scale=1"
    lines += " optimizer.lr=0.01,0.02 census.enabled=false"
    local = run(f"{lines} store={tmp_path}/local")
    monkeypatch.setattr("basinlab.engine.part.compile_once", None)  # this process can train no more
    launched = run(f"{lines} hydra/launcher=joblib hydra.launcher.n_jobs=2")
    for cell in (0, 1):
        np.testing.assert_array_equal(launched.weights(cell), local.weights(cell))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["local", "results"]


@pytest.mark.slow
def test_optuna_optimises_the_named_objective(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    search = (
        "hydra/sweeper=optuna hydra.sweeper.n_trials=10 hydra.sweeper.n_jobs=1 hydra.sweeper.sampler.seed=0"
    )
    search += f" hydra.sweeper.sampler.n_startup_trials=6 {SMALL}"
    search += " order=batch optimizer.lr=tag(log,interval(1e-6,30))"
    sweep = run(f"{search} sweep.objective=loss_mean hydra.sweep.dir=jobs", quiet=False)
    cells = sweep.cells
    assert len(cells) == 10 and sweep.varied == ["optimizer.lr"]
    losses = cells["loss_mean"].fillna(np.inf)
    seen = OmegaConf.load(tmp_path / "jobs" / "optimization_results.yaml")  # Optuna's own account
    assert seen.best_value == losses.min() and cells["diverged"].any()
    assert seen.best_params["optimizer.lr"] == cells["optimizer.lr"][losses.idxmin()]
    printed = capsys.readouterr()
    assert f"in cell {losses.idxmin()}:" in printed.out and "Already stored" not in printed.err
    with pytest.raises(basinlab.InputError, match=r"sweep.objective must name"):
        run(f"{search} sweep.objective=test_loss_mean")


SEARCH = "hydra/sweeper=optuna hydra.sweeper.n_trials=3 data=iris data.validation_fraction=0.3"
SEARCH += " model.hidden=[2] train.epochs=10 population.inits=4 optimizer.lr=tag(log,interval(1e-5,0.1))"


def test_optuna_maximizes_an_accuracy(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sweep = run(f"{SEARCH} sweep.objective=validation_accuracy_mean hydra.sweep.dir=jobs", quiet=False)
    accuracies = sweep.cells["validation_accuracy_mean"]
    assert OmegaConf.load("jobs/optimization_results.yaml").best_value == accuracies.max() > accuracies.min()
    assert f"is {accuracies.max():.6g}, in cell {accuracies.idxmax()}:" in capsys.readouterr().out

    (tmp_path / "lowest.yaml").write_text("hydra: {sweeper: {direction: minimize}}\n")
    run(
        f"{SEARCH} sweep.objective=validation_accuracy_mean experiment=lowest.yaml census.enabled=false",
        quiet=False,
    )
    assert f"is {accuracies.min():.6g}, in cell {accuracies.idxmin()}:" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("overrides", "direction"),
    [
        ("sweep.objective=validation_accuracy_score", "maximize"),
        ("sweep.objective=accuracy_low", "maximize"),
        ("sweep.objective=best_share", "maximize"),
        ("sweep.objective=converged_share", "maximize"),
        ("sweep.objective=validation_rmse_score", "minimize"),
        ("sweep.objective=validation_loss_median", "minimize"),
        ("sweep.objective=diverged_share", "minimize"),
        ("sweep.objective=accuracy_mean hydra.sweeper.direction=minimize", "minimize"),
        ("sweep.objective=accuracy_mean experiment=lowest", "minimize"),
        ("sweep.objective=loss_mean hydra.sweeper.direction=maximize", "maximize"),
        ("sweep.objective=minima hydra.sweeper.direction=[maximize]", "maximize"),
        ("sweep.objective=minima", None),
        ("sweep.objective=loss_mean hydra.sweeper.direction=up", None),
    ],
)
def test_the_direction_is_the_metrics_unless_the_user_sets_it(tmp_path, overrides, direction):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "lowest.yaml").write_text("hydra: {sweeper: {direction: minimize}}\n")
    (request,) = Composer(tmp_path).requests(["hydra/sweeper=optuna", *overrides.split()])
    if direction:
        assert SearchObjective.of(request).direction == direction
    else:
        with pytest.raises(basinlab.InputError, match=r"hydra.sweeper.direction.* maximize or minimize"):
            SearchObjective.of(request)
