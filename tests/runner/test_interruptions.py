"""Commands that are killed, stopped, starved of disk or started together. Each is a real process."""

import signal
import time

import numpy as np
import pytest
from commands import Command, assert_same_bits, at_call, member_epochs, statuses, until

import basinlab
from basinlab.store.tracking import Store

MANY = "population.inits=8 train.epochs=10 seed=range(60)"
LONG = "optimizer=adam population.inits=300 train.epochs=20000 train.snapshots=[3,15000]"
TRAINED = "basinlab.report.terminal:Tally.advance"  # after each call of the compiled loop


def folders(store):
    return list((store / "artifacts").glob("*"))


def assert_tidy(sweep, store):
    assert set(statuses(sweep)) == {"FINISHED"}
    assert len(folders(store)) == len(statuses(sweep))
    assert not list(store.glob("checkpoints/*"))


def running(store):
    client = Store(store).client
    studies = [study.experiment_id for study in client.search_experiments()]
    return client.search_runs(studies, "attributes.status = 'RUNNING'")


@pytest.mark.slow
def test_a_sweep_killed_again_and_again_ends_as_an_unbroken_one(run, store, afresh, trained, tmp_path):
    for delay in np.random.default_rng(0).uniform(0, 0.05, 2):
        more = len(folders(store)) + 5
        command = Command(store, MANY, tmp_path / "log")
        until(lambda: len(folders(store)) >= more)  # noqa: B023
        time.sleep(delay)
        command.process.kill()
        assert command.wait() == -signal.SIGKILL
    # Once more between a cell's files and its rows, and so with files to clear away.
    kill = at_call("mlflow:MlflowClient.log_batch", 3, "os.kill(os.getpid(), signal.SIGKILL)")
    assert Command(store, MANY, tmp_path / "log", kill).wait() == -signal.SIGKILL
    assert len(running(store)) == 1

    sweep = run(MANY)
    assert 0 < len(trained) <= 52
    assert_same_bits(sweep, afresh(MANY))
    assert_tidy(sweep, store)
    assert len(statuses(sweep)) == 60 + 2  # with the data and the sweep


def test_a_killed_cell_resumes_from_its_checkpoint_on_other_threads(run, store, afresh, trained, tmp_path):
    kill = at_call("basinlab.store.checkpoints:Checkpoints.save", 50, "os.kill(os.getpid(), signal.SIGKILL)")
    command = Command(
        store, f"{LONG} executor.checkpoint_seconds=0 executor.workers=2", tmp_path / "log", kill
    )
    assert command.wait() == -signal.SIGKILL

    sweep = run(f"{LONG} executor.workers=3")
    assert all(first > 0 for _, first, _ in trained) and member_epochs(trained) < 300 * 20000
    assert_same_bits(sweep, afresh(LONG))
    assert_tidy(sweep, store)


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", -signal.SIGTERM)])
def test_a_signal_saves_the_work_in_hand(run, store, afresh, trained, tmp_path, name, status):
    send = at_call(TRAINED, 8, f"os.kill(os.getpid(), signal.{name}); __import__('time').sleep(0.5)")
    command = Command(store, f"{LONG} executor.workers=1", tmp_path / "log", send)
    assert command.wait() == status
    assert "Traceback" not in command.output

    sweep = run(LONG)
    assert all(first > 0 for _, first, _ in trained) and trained
    assert_same_bits(sweep, afresh(LONG))
    assert_tidy(sweep, store)


@pytest.mark.slow
def test_a_kill_while_the_store_is_made_does_no_harm_to_four_commands_at_once(tmp_path, afresh):
    store = tmp_path / "new"
    kill = at_call("alembic.command:upgrade", 1, "os.kill(os.getpid(), signal.SIGKILL)")
    assert Command(store, MANY, tmp_path / "log", kill).wait() == -signal.SIGKILL

    overlapping = [f"population.inits=8 train.epochs=10 seed=range({k},{k + 12})" for k in range(4)]
    commands = [Command(store, each, tmp_path / f"log{k}") for k, each in enumerate(overlapping)]
    assert [command.wait() for command in commands] == [0] * 4, [command.output for command in commands]
    sweeps = [basinlab.load(run.info.run_id, store) for run in basinlab.load(store=store).store.find("sweep")]
    assert sorted(sweep.cells["seed"][0] for sweep in sweeps) == [0, 1, 2, 3]
    for sweep in sweeps:
        assert_same_bits(sweep, afresh(overlapping[sweep.cells["seed"][0]]))
    assert_tidy(sweeps[0], store)


def test_a_live_commands_half_written_cell_is_left_alone(run, store, afresh, tmp_path):
    one, paused, go = "population.inits=8 train.epochs=10", tmp_path / "paused", tmp_path / "go"
    wait = f"os.mkdir({str(paused)!r}); __import__('commands').until(lambda: os.path.exists({str(go)!r}))"
    command = Command(store, one, tmp_path / "log", at_call("numpy:savez", 3, wait))
    until(paused.exists)
    assert len(running(store)) == 1
    run(f"{one} seed=1")
    go.touch()
    assert command.wait() == 0
    assert_same_bits(basinlab.load(store=store), afresh(one))


@pytest.mark.parametrize("what", ["file", "database"])
@pytest.mark.slow
def test_a_write_that_the_disk_refuses_is_one_line_and_keeps_the_rest(
    run, store, afresh, trained, tmp_path, what
):
    # The system refuses to let any file grow past the limit, as it does on a full disk.
    limit = (store / "mlflow.db").stat().st_size + 100_000
    cells = {"file": "train.epochs=10 population.inits=8,40000", "database": MANY}[what]
    before = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
    command = Command(store, f"{cells} executor.workers=1", tmp_path / "log", before)
    assert command.wait() == 1
    assert "Traceback" not in command.output
    assert command.output.splitlines()[-1].startswith("basinlab: cannot write to the store")
    assert "Finished work is kept" in command.output

    sweep = run(cells)
    assert member_epochs(trained) < sweep.members["epochs"].sum()
    assert_same_bits(sweep, afresh(cells))
    assert_tidy(sweep, store)


def test_a_cell_that_fails_is_marked_and_the_others_finish(run, store, tmp_path):
    fail = at_call(
        "basinlab.runner.training.executor:train_for", 2, "raise RuntimeError('the device is gone')"
    )
    fail += (
        at_call("basinlab.runner.training.running:outcome_of", 2, "raise MemoryError('no room')")
        .replace("usual", "other")
        .replace("calls", "more")
    )
    cells = "population.inits=8 train.epochs=10 seed=range(4)"
    command = Command(store, f"{cells} executor.workers=1", tmp_path / "log", fail)
    assert command.wait() == 1
    assert "2 of 4 cells failed" in command.output and "Traceback" not in command.output

    sweep = basinlab.load(store=store)
    errors = sweep.cells["error"].fillna("").tolist()
    assert errors == ["", "RuntimeError: the device is gone", "MemoryError: no room", ""]
    assert sweep.members["cell"].unique().tolist() == [0, 3]
    assert statuses(sweep).count("FAILED") == 2
    again = run(cells).cells
    assert "error" not in again and again["run_id"][0] == sweep.cells["run_id"][0]
