"""A cell's bits depend on its own config alone, and starts and orders are separate streams."""

import os
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import basinlab
from basinlab.engine import compiler
from basinlab.store.records import WEIGHTS

CHAOTIC = "data=iris model.hidden=[8] optimizer.lr=3 train.epochs=60 population.inits=200"


def test_the_rate_in_these_tests_is_chaotic(run, tmp_path):
    starts = run(f"{CHAOTIC} train.epochs=0").weights(0)
    np.save(tmp_path / "a.npy", starts)
    np.save(tmp_path / "b.npy", np.nextafter(starts, np.float32(9)))
    sweep = run(f"{CHAOTIC} init=file init.path={tmp_path}/a.npy,{tmp_path}/b.npy")
    assert np.median(abs(sweep.weights(0) - sweep.weights(1)).max(1)) > 0.1


@pytest.mark.parametrize("extra", ["", "train.stop_loss=0.02"])
def test_neither_the_sweep_nor_the_workers_change_a_bit(run, tmp_path, extra):
    alone = run(f"{CHAOTIC} {extra} executor.workers=1")
    among = run(f"{CHAOTIC} {extra} optimizer.lr=0.1,3 seed=1,0 executor.workers=3 store={tmp_path}/other")
    np.testing.assert_array_equal(alone.weights(0), among.weights(3))
    pd.testing.assert_frame_equal(alone.cell_curves(0), among.cell_curves(3), check_exact=True)
    for member in (0, 77, 199):
        np.testing.assert_array_equal(alone.replay(0, member).weights[-1], among.weights(3)[member])


@pytest.mark.slow
def test_xlas_thread_pool_changes_no_bit(run, tmp_path):
    """Large products and sums are where it could."""
    lines = "data=digits model.hidden=[100] order=batch,reshuffle order.batch_size=600 optimizer.lr=30"
    lines += " train.epochs=20 population.inits=1 census.enabled=false"
    here = run(lines)
    command = [sys.executable, "-m", "basinlab", "run", "-q", *lines.split(), f"store={tmp_path}/many"]
    subprocess.run(command, env=os.environ | {"PJRT_NPROC": "12"}, check=True)
    there = basinlab.load(store=tmp_path / "many")
    for cell in (0, 1):
        np.testing.assert_array_equal(here.weights(cell), there.weights(cell))
    pd.testing.assert_frame_equal(here.curves, there.curves, check_exact=True)


@pytest.mark.parametrize(
    "overrides",
    [
        "optimizer.lr=30 train.epochs=500 population.inits=300",
        "order=batch optimizer=momentum optimizer.lr=30 model.hidden=[5] train.epochs=500",
        f"{CHAOTIC} population.inits=3",
        f"{CHAOTIC} optimizer=adam optimizer.lr=1 order.batch_size=7 train.precision=float64",
        "data=digits model.hidden=[32] optimizer.lr=2 train.epochs=2 population.inits=7",
        "data=digits model.hidden=[32] optimizer.lr=20 train.epochs=5 population.inits=3 order.batch_size=32",
    ],
)
def test_a_replay_ends_on_the_stored_bits_in_every_layout(run, overrides):
    sweep = run(overrides)
    last = len(sweep.members) - 1
    path, thin = sweep.replay(0, last), sweep.replay(0, last, every=7, until=50)
    np.testing.assert_array_equal(
        path.weights[[0, -1]], [sweep.weights(0, at)[last] for at in ("start", "end")]
    )
    assert thin.updates.tolist() == [*range(0, 50, 7), 50]
    np.testing.assert_array_equal(thin.weights, path.weights[thin.updates])
    np.testing.assert_array_equal(np.concatenate(thin.examples), np.concatenate(path.examples[:50:7]))


def test_a_replay_that_misses_says_so(run, store):
    sweep = run("train.epochs=5")
    (file,) = store.rglob(WEIGHTS)
    weights = dict(np.load(file))
    weights["end"][4, 0] = np.nextafter(weights["end"][4, 0], np.float32(9))
    np.savez(file, **weights)
    with pytest.raises(basinlab.ReplayError, match="member 4 misses its stored weights"):
        sweep.replay(0, 4, until=1)


@pytest.mark.slow
def test_start_k_is_the_same_whatever_else_changes(run):
    starts = run("train.epochs=0 population.inits=40").weights(0, "start")
    other = "order=replacement optimizer=adam optimizer.lr=3 train.precision=float64 train.epochs=1"
    np.testing.assert_array_equal(run(f"{other} population.inits=3").weights(0, "start"), starts[:3])
    crossed = run("train.epochs=0 population.inits=20000 population.orders=3")
    np.testing.assert_array_equal(crossed.weights(0, "start")[:120], starts.repeat(3, axis=0))
    assert len(np.unique(crossed.weights(0, "start"), axis=0)) == 20000
    assert crossed.members.loc[4, ["init", "order"]].tolist() == [1, 1]
    assert not np.isin(run("train.epochs=0 population.inits=40 seed=1").weights(0), starts).any()


def test_order_k_is_the_same_whatever_the_start(run):
    def order(overrides, member):
        return np.concatenate(run(f"data=iris train.epochs=2 {overrides}").replay(0, member).examples)

    second = order("population.inits=100", 2)
    assert (second != order("population.inits=100", 1)).any()
    np.testing.assert_array_equal(
        order("model=adaline init=zeros population.inits=3 order.batch_size=9", 2), second
    )
    np.testing.assert_array_equal(order("population.orders=4 train.precision=float64", 7 * 4 + 2), second)


def test_starts_have_their_distributions(run):
    sweep = run(
        "data=iris model.hidden=[8] init=normal,uniform,glorot,he,lecun,zeros init.scale=2 train.epochs=0"
    )
    normal, uniform, *scaled, zeros = (sweep.weights(cell, "start") for cell in range(6))
    assert stats.kstest(normal.ravel(), stats.norm(0, 2).cdf).pvalue > 1e-3
    assert stats.kstest(uniform.ravel(), stats.uniform(-2, 4).cdf).pvalue > 1e-3
    assert not zeros.any()
    for weights, variances in zip(scaled, [(2 / 12, 2 / 11), (2 / 4, 2 / 8), (1 / 4, 1 / 8)], strict=True):
        layers = weights[:, :40].reshape(-1, 8, 5), weights[:, 40:].reshape(-1, 3, 9)
        for layer, variance in zip(layers, variances, strict=True):
            assert not layer[..., 0].any()
            assert layer[..., 1:].var() == pytest.approx(4 * variance, rel=0.1)


def test_cells_that_differ_in_numbers_share_their_programs(run):
    compiled = []

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            compiled.append(details["fun_name"])

    base = "model.hidden=[7] optimizer=momentum optimizer.schedule=inverse"
    base += " train.stop_loss=1e-9 executor.workers=4"
    numbers = "optimizer.lr=0.1,0.2 init.scale=1,2 seed=0,1 loss.l2=0,0.1"
    numbers += " train.epochs=3,40 optimizer.momentum=0,0.5"
    compiler._lowered.cache_clear()
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        sweep = run(f"{base} {numbers}")
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert sweep.cells["loss_mean"].nunique() == 64
    assert sorted(compiled) == ["jit(_measure)", "jit(advance)", "jit(begin)"]


def test_the_users_jax_settings_change_nothing(run, tmp_path):
    plain = run("optimizer=adam train.epochs=20")
    jax.config.update("jax_enable_x64", True)
    try:
        wide = run(f"optimizer=adam train.epochs=20 store={tmp_path}/other")
    finally:
        jax.config.update("jax_enable_x64", False)
    np.testing.assert_array_equal(plain.weights(0), wide.weights(0))


def test_the_mathematics_runs_without_hydra_or_mlflow():
    script = """
import importlib, pkgutil, sys
sys.modules.update(hydra=None, omegaconf=None, mlflow=None)
for name in ("data", "engine", "analysis"):
    package = importlib.import_module(f"basinlab.{name}")
    for found in pkgutil.walk_packages(package.__path__, f"basinlab.{name}."):
        print(importlib.import_module(found.name).__name__)
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    ).stdout
    assert {"basinlab.engine.loop", "basinlab.analysis.census.flow", "basinlab.data.tasks"} <= set(
        printed.split()
    )
