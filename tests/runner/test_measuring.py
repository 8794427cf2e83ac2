"""An analysis that is stopped or killed goes on from its checkpoint, and ends on the same bits."""

import signal

import pytest
from commands import Command, assert_same_findings, at_call

import basinlab
from basinlab.analysis.census import settling
from basinlab.runner.journal import CheckpointJournal
from basinlab.runner.planning import limits

CENSUS = "population.inits=40 train.epochs=50 loss.l2=1e-4 census.enabled=true"
SMALL_PARTS = "import basinlab.analysis.census.settling as it; it.PART_WORK = 4 * 9**3\n"  # 4 members


@pytest.fixture
def settled(monkeypatch):
    """A list that gets the number of members in each part that this process settles."""
    counts, usual = [], settling._Settler.__call__

    def noted(self, weights, skip):
        counts.append(len(weights))
        return usual(self, weights, skip)

    monkeypatch.setattr(settling._Settler, "__call__", noted)
    return counts


@pytest.mark.slow
def test_a_killed_census_resumes_on_other_threads(run, store, afresh, settled, tmp_path, capsys):
    kill = at_call("basinlab.store.checkpoints:Checkpoints.save", 4, "os.kill(os.getpid(), signal.SIGKILL)")
    overrides = f"{CENSUS} executor.workers=1 executor.checkpoint_seconds=0"
    run(f"{CENSUS} census.enabled=false")  # so that the only checkpoints are the census's
    assert Command(store, overrides, tmp_path / "log", SMALL_PARTS + kill).wait() == -signal.SIGKILL

    sweep = run(f"{CENSUS} executor.workers=3", quiet=False)
    assert 0 < sum(settled) <= 40 - 3 * 4
    assert "Resumed census from a checkpoint: 1 cell." in capsys.readouterr().err
    assert not list(store.glob("checkpoints/*"))
    assert_same_findings(sweep, afresh(CENSUS), ["census"])


def test_ctrl_c_keeps_the_finished_parts_of_every_loop(run, store, afresh, settled, monkeypatch):
    """A perturbation trains and then settles, and is interrupted while it settles."""
    overrides = f"{CENSUS} census.enabled=false perturb.enabled=true perturb.sizes=[0.1] perturb.sample=10"
    usual = CheckpointJournal.add

    def add(self, rows, results):
        usual(self, rows, results)
        if settled:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(settling, "PART_WORK", 4 * 9**3)
        patch.setattr(CheckpointJournal, "add", add)
        run(f"{overrides} executor.workers=1")
    with monkeypatch.context() as patch:
        patch.setattr("basinlab.analysis.perturbation.Training", None)
        patch.setattr(settling, "PART_WORK", 3 * 9**3)  # so that a part that was left running is told apart
        sweep = run(f"{overrides} executor.workers=1")
    assert sum(count for count in settled if count != 4) == 20 - 4
    assert_same_findings(sweep, afresh(overrides), ["perturb"])


def test_a_damaged_checkpoint_is_done_again(run, store, afresh, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CheckpointJournal, "save_if_due", lambda self: signal.default_int_handler(2, None))
        patch.setattr("basinlab.analysis.parallel.WAIT_SECONDS", 300)
        run(CENSUS)
    (saved,) = store.glob("checkpoints/*/*.npz")
    saved.write_bytes(saved.read_bytes()[:200])
    assert_same_findings(run(CENSUS), afresh(CENSUS), ["census"])


def test_an_analysis_too_large_for_the_memory_is_refused_before_training(run, trained, monkeypatch):
    """Without weight decay, the census may have to compare the outputs of all 50,000 members."""
    monkeypatch.setattr(limits, "_memory", lambda: 2 * 2**30)
    monkeypatch.setattr(CheckpointJournal, "begin", None)  # a census that is not refused then fails at once
    cell = "data=spirals data.size=2000 model.hidden=[2] population.inits=50000"
    cell += " train.epochs=0 executor.workers=1"
    with pytest.raises(basinlab.InputError, match=r"census.enabled=true would need .* lower census.sample"):
        run(f"{cell} census.enabled=true")
    assert not trained
    assert len(basinlab.dry_run([*cell.split(), "census.enabled=true", "census.sample=100"])) == 1

    stored = run("population.inits=2 train.epochs=0")
    monkeypatch.setattr(limits, "_memory", lambda: limits.IMPORTS)
    with pytest.raises(basinlab.InputError, match=r"census.enabled=true would need"):
        stored.census(quiet=True)


@pytest.mark.slow
def test_a_measurement_keeps_those_that_were_added_since_the_sweep_was_loaded(run, store):
    sweep = run(CENSUS)
    saddles = sweep.saddles(2000, quiet=True).table("saddles")
    sweep.census(quiet=True)
    assert basinlab.load(store=store).table("saddles").equals(saddles)
