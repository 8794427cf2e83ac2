"""The command in real processes, and a comparison of stored cells bit for bit.

The processes fork from a server that has done the imports, which would otherwise take most of their time.
"""

import itertools
import multiprocessing
import os
import shlex
import shutil
import sys
import time

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import basinlab
from basinlab.engine.part import Part
from basinlab.runner.training import executor
from basinlab.store.records import Outcome

PLAIN = ["census.enabled=false", "figures.enabled=false"]

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    ["basinlab.runner.sweeping", "mlflow.store.tracking.sqlalchemy_store", "pytest"]
)


def _main(words, log, environment, before):
    from basinlab.cli import main

    os.environ.clear()
    os.environ.update(environment)
    with open(log, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if before:
        exec(before, {})
    sys.exit(main(words))


class Command:
    """`basinlab run` with these overrides. `before` is Python to run in its process first."""

    def __init__(self, store, overrides, log, before=None):
        words = ["run", f"store='{store}'", *PLAIN, *shlex.split(overrides)]
        self.process = _context.Process(target=_main, args=(words, log, dict(os.environ), before))
        self._log = log
        self.process.start()

    def wait(self):
        """The exit status, or minus the signal that ended it."""
        self.process.join(300)
        if self.process.exitcode is None:
            self.process.kill()
            raise TimeoutError(self.output)
        return self.process.exitcode

    @property
    def output(self):
        return self._log.read_text()


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


def at_call(name, call, action):
    """For `before`: do `action` just before this call, from 1, of "module:attribute.attribute"."""
    module, _, path = name.partition(":")
    return f"""
import itertools, os, signal, {module}
usual, calls = {module}.{path}, itertools.count(1)
def hooked(*args, **options):
    if next(calls) == {call}:
        {action}
    return usual(*args, **options)
{module}.{path} = hooked
"""


def statuses(sweep):
    """Of every run in the sweep's store."""
    client = sweep.store.client
    studies = [study.experiment_id for study in client.search_experiments()]
    return [run.info.status for run in client.search_runs(studies, max_results=5000)]


def assert_same_bits(first, second):
    assert len(first.cells) == len(second.cells)
    for cell in range(len(first.cells)):
        one, other = Outcome.read(first.files(cell)), Outcome.read(second.files(cell))
        assert_frame_equal(one.members, other.members, check_exact=True)
        np.testing.assert_equal(one.about["summary"], other.about["summary"])
        for kind in ("weights", "curves", "state", "given"):
            ours, theirs = getattr(one, kind), getattr(other, kind)
            assert list(ours) == list(theirs)
            for name in ours:
                np.testing.assert_array_equal(ours[name], theirs[name], f"{kind} {name}", strict=True)
                assert ours[name].tobytes() == theirs[name].tobytes(), f"{kind} {name}"


def assert_same_findings(first, second, analyses):
    """Compares everything that these measurements stored for the first cell: tables, arrays and summary."""
    for name in analyses:
        folder = first.listing(0).analyses[name]
        assert folder == second.listing(0).analyses[name]
        np.testing.assert_equal(first.listing(0).summary, second.listing(0).summary)
        one, other = first.files(0), second.files(0)
        stored = [file for file in first.store.sizes(one.run_id, folder) if not file.endswith(".json")]
        assert stored
        for file in stored:
            if file.endswith(".npz"):
                np.testing.assert_equal(dict(one.arrays(file)), dict(other.arrays(file)))
            else:
                assert_frame_equal(one.table(file), other.table(file), check_exact=True)


@pytest.fixture
def afresh(tmp_path, _empty_store):
    """Runs the overrides, unbroken, into a store of their own."""
    numbers = itertools.count()

    def run(overrides):
        store = shutil.copytree(_empty_store, tmp_path / f"afresh-{next(numbers)}")
        return basinlab.run([f"store='{store}'", *PLAIN, *shlex.split(overrides)], quiet=True)

    return run


@pytest.fixture
def trained(monkeypatch):
    """A list that gets (members, first epoch, last epoch) for each stretch trained in this process."""
    stretches, usual = [], executor.train_for

    def noted(job, begun, *args):
        first = max(begun.epoch, 0) if isinstance(begun, Part) else 0
        part = usual(job, begun, *args)
        stretches.append((len(part.members), first, part.epoch))
        return part

    monkeypatch.setattr(executor, "train_for", noted)
    return stretches


def member_epochs(stretches):
    return sum(members * (last - first) for members, first, last in stretches)
