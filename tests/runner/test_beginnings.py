"""The epochs before a fork are trained once for each initialization, and that changes no bit."""

import signal

import pytest
from commands import Command, assert_same_bits, at_call, member_epochs

from basinlab.engine.job import Job

XOR = (
    "optimizer=adam optimizer.lr=0.2 population.inits=70 population.orders=3 effects.enabled=false "
    "train.epochs=40 train.snapshots=[3,30]"
)
WIDE = (
    "data=iris model.hidden=[140] population.inits=5 population.orders=3 effects.enabled=false train.epochs=6"
)

# The settings, and the epochs of single members that have to be trained.
CASES = {
    "lanes, some of which stop before the fork": (
        f"{XOR} train.stop_loss=0.02 order.fork_epoch=21.5 executor.checkpoint_seconds=0",
        70 * 21 + 210 * 19,
    ),
    "members that diverge": (
        f"{XOR} model.output=linear optimizer=sgd optimizer.lr=0.9 order.fork_epoch=7",
        70 * 7 + 210 * 33,
    ),
    "a fork at the very end": (f"{XOR} order.fork_epoch=40", 70 * 40),
    "matrix products with dropout": (
        f"{WIDE} order.batch_size=16 model.dropout=0.2 order.fork_epoch=3 order.rejoin_epoch=5 "
        "train.record_every=0.5 train.metrics=distance_from_init",
        5 * 3 + 15 * 3,
    ),
}


@pytest.mark.parametrize(
    "case", [case if "lanes" in case else pytest.param(case, marks=pytest.mark.slow) for case in CASES]
)
def test_a_shared_beginning_is_trained_once(run, afresh, trained, monkeypatch, case):
    overrides, expected = CASES[case]
    sweep = run(overrides)
    assert member_epochs(trained) == expected
    assert sweep.cells["diverged"].item() or "diverge" not in case
    assert sweep.members["epochs"].min() < 21 < sweep.members["epochs"].max() or "stop" not in case

    trained.clear()
    monkeypatch.setattr(Job, "shared_epochs", 0)
    assert_same_bits(sweep, afresh(overrides))
    assert member_epochs(trained) == len(sweep.members) * sweep.cells["train.epochs"].item()


@pytest.mark.slow
def test_a_sweep_over_forks_goes_on_from_the_beginnings_of_its_earlier_cells(
    run, afresh, trained, monkeypatch
):
    # The learning rate varies fastest, so a cell's predecessor has another beginning. The last fork is early.
    overrides = f"{XOR} order.fork_epoch=10,20,30,5 optimizer.lr=0.1,0.2 executor.workers=1"
    sweep = run(overrides)
    alone = 2 * sum(70 * fork + 210 * (40 - fork) for fork in (10, 20, 30, 5))
    assert member_epochs(trained) <= alone - 2 * 70 * 20
    monkeypatch.setattr(Job, "shared_epochs", 0)
    assert_same_bits(sweep, afresh(overrides))


@pytest.mark.slow
def test_more_copies_and_epochs_build_on_a_stored_cell(run, afresh, trained):
    run(f"{XOR} order.fork_epoch=10")
    trained.clear()
    larger = f"{XOR} order.fork_epoch=10 population.orders=4 train.epochs=50"
    sweep = run(larger)
    assert member_epochs(trained) == 210 * 10 + 70 * 10 + 70 * 40
    assert_same_bits(sweep, afresh(larger))


@pytest.mark.slow
@pytest.mark.parametrize("saves", [4, 14, 30])
def test_a_killed_cell_resumes_before_or_after_its_fork(run, store, afresh, trained, tmp_path, saves):
    overrides = f"{XOR} population.inits=300 train.epochs=20000 order.fork_epoch=100.5"
    kill = at_call(
        "basinlab.store.checkpoints:Checkpoints.save", saves, "os.kill(os.getpid(), signal.SIGKILL)"
    )
    command = Command(
        store, f"{overrides} executor.checkpoint_seconds=0 executor.workers=1", tmp_path / "log", kill
    )
    assert command.wait() == -signal.SIGKILL

    sweep = run(f"{overrides} executor.workers=3")
    assert all(first > 0 for _, first, _ in trained)
    assert sum(members for members, first, _ in trained if first < 100) <= 300
    assert any(first > 100 for _, first, _ in trained) == (saves > 14)
    assert_same_bits(sweep, afresh(overrides))


@pytest.mark.slow
def test_dask_workers_share_a_beginning_with_the_same_bits(run, afresh):
    pytest.importorskip("distributed")
    overrides = f"{XOR} order.fork_epoch=21.5 order.rejoin_epoch=30"
    assert_same_bits(run(f"{overrides} executor=dask executor.workers=1"), afresh(overrides))
