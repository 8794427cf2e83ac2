"""Dask on loopback. The workers are real processes, in a folder of their own."""

import os
import signal
import socket
import subprocess
import sys

import pytest
from commands import PLAIN, assert_same_bits, assert_same_findings

import basinlab
from basinlab.runner import keys
from basinlab.runner.journal import CheckpointJournal
from basinlab.store.checkpoints import Checkpoints

distributed = pytest.importorskip("distributed")
DaskPool = pytest.importorskip("basinlab.runner.training.cluster").DaskPool

CELLS = "optimizer=adam population.inits=300 train.epochs=20000 train.snapshots=[3,15000]"


@pytest.fixture(scope="module")
def scheduler():
    with (
        distributed.LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def workers(scheduler, tmp_path_factory):
    command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler.address]
    command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0"]
    folder = tmp_path_factory.mktemp("elsewhere")
    processes = [subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) for _ in range(2)]
    try:
        scheduler.wait_for_workers(2, timeout=120)
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture
def dask(scheduler, workers):
    """A sweep waits for its workers without end, and a test must not."""
    usual = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the sweep hangs"))
    signal.alarm(300)
    yield f"executor=dask executor.address={scheduler.scheduler.address}"
    signal.alarm(0)
    signal.signal(signal.SIGALRM, usual)


def test_a_cell_is_spread_over_workers_and_survives_one_being_killed(
    run, afresh, trained, dask, scheduler, workers, monkeypatch
):
    usual, busy = Checkpoints.save, []

    def save(*args):
        usual(*args)
        if not busy and len(at_work := [n for n in scheduler.processing().values() if n]) == 2:
            busy.extend(at_work)
            os.kill(workers[0].pid, signal.SIGKILL)

    monkeypatch.setattr(Checkpoints, "save", save)
    sweep = run(f"{CELLS} seed=0,1 {dask} executor.checkpoint_seconds=0.05")
    assert busy and workers[0].wait() == -signal.SIGKILL and not trained
    assert_same_bits(sweep, afresh(f"{CELLS} seed=0,1"))
    assert not any(scheduler.run(lambda: "mlflow" in __import__("sys").modules).values())


def test_a_users_files_travel_with_the_job(run, afresh, dask, scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr("basinlab.runner.training.cluster.SMALL_BYTES", 0)  # as large data goes
    monkeypatch.chdir(tmp_path)
    (tmp_path / "far_helper.py").write_text("POWER = 4\ndef raised(x):\n    return x ** POWER\n")
    (tmp_path / "far_loss.py").write_text(
        "import far_helper\ndef loss(o, t):\n    return far_helper.raised(o - t).sum()\n"
    )
    (tmp_path / "rows.csv").write_text("x,y\n0,a\n1,b\n2,a\n")
    overrides = "data=file data.path=rows.csv loss._target_=far_loss.loss population.inits=2 train.epochs=3"
    assert_same_bits(run(f"{overrides} {dask}"), afresh(overrides))
    assert not scheduler.list_datasets()


@pytest.mark.slow
def test_the_analyses_run_on_the_workers_with_the_same_bits(run, afresh, dask, scheduler, monkeypatch):
    analyses = ["census", "connectivity", "effects", "examples", "perturb", "saddles", "hops", "surface"]
    overrides = " ".join(f"{name}.enabled=true" for name in analyses)
    overrides += " population.inits=8 population.orders=3 train.epochs=200 loss.l2=1e-4 saddles.steps=3000"
    overrides += (
        " effects.pairs=4 perturb.sizes=[0.1] surface.resolution=9 hops.members=4 hops.checks=2 hops.minima=2"
    )
    sent, usual = set(), DaskPool.bind

    def bind(self, job, function, shared):
        sent.add(function.__module__.removeprefix("basinlab."))
        return usual(self, job, function, shared)

    with monkeypatch.context() as patch:
        patch.setattr("basinlab.runner.training.cluster.SMALL_BYTES", 3000)  # some go as large data does
        patch.setattr(DaskPool, "bind", bind)
        patch.setattr("basinlab.analysis.parallel._Threads.bind", None)
        sweep = run(f"{overrides} {dask}")
    assert len(sent) == 7, sent  # the effects' pairs are those of connectivity
    assert not scheduler.list_datasets()
    imported = scheduler.run(lambda: {"mlflow", "hydra"} & set(__import__("sys").modules))
    assert not any(imported.values())
    assert_same_findings(sweep, afresh(overrides), analyses)


@pytest.mark.slow
def test_a_census_that_loses_its_scheduler_goes_on_without_it(run, afresh, monkeypatch, capsys):
    overrides = "population.inits=40 train.epochs=50 loss.l2=1e-4 census.enabled=true"
    monkeypatch.setattr("basinlab.analysis.census.settling.PART_WORK", 4 * 9**3)  # 4 members
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        usual = CheckpointJournal.add
        with (
            monkeypatch.context() as patch,
            pytest.raises(basinlab.BasinlabError, match="scheduler was lost"),
        ):
            patch.setattr(CheckpointJournal, "add", lambda *args: (usual(*args), cluster.close()))
            run(f"{overrides} executor=dask executor.address={cluster.scheduler_address}")
    sweep = run(overrides, quiet=False)
    assert "Resumed census from a checkpoint" in capsys.readouterr().err
    assert_same_findings(sweep, afresh(overrides), ["census"])


def test_a_worker_with_other_code_is_refused(run, dask, monkeypatch):
    monkeypatch.setattr(keys, "code", lambda patterns: "another version")
    with pytest.raises(basinlab.SweepError, match="a worker has another basinlab"):
        run(f"train.epochs=2 {dask}")


@pytest.mark.slow
def test_a_plain_script_gets_a_cluster_on_this_machine(store, afresh, tmp_path):
    overrides = "population.inits=8 train.epochs=10 seed=0,1,2"
    words = [f"store={store}", *PLAIN, *overrides.split(), "executor=dask", "executor.workers=1"]
    (tmp_path / "script.py").write_text(f"import basinlab\nbasinlab.run({words})\n")
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "Dask workers: 1." in done.stderr and "Traceback" not in done.stderr
    assert_same_bits(basinlab.load(store=store), afresh(overrides))


def test_a_scheduler_that_is_not_there_is_named(run, monkeypatch):
    monkeypatch.setattr("basinlab.runner.training.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(basinlab.BasinlabError, match=f"cannot reach executor.address={address}"):
            run(f"executor=dask executor.address={address}")


def test_without_dask_the_message_says_what_to_install(run, monkeypatch):
    monkeypatch.delitem(sys.modules, "basinlab.runner.training.cluster", raising=False)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(basinlab.InputError, match=r"pip install '\.\[dask\]'"):
        run("executor=dask")
