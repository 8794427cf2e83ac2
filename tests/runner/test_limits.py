import os
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import basinlab
from basinlab.config.compose import Composer
from basinlab.runner import machine
from basinlab.runner.planning import limits
from basinlab.runner.planning.plan import plan

GIB = 2**30


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def test_the_tightest_cgroup_of_version_2_counts_as_under_slurm(tmp_path):
    files = {
        "proc/self/cgroup": "0::/slurm/job/step",
        "sys/fs/cgroup/slurm/job/step/memory.max": "max",
        "sys/fs/cgroup/slurm/job/memory.max": GIB,
        "sys/fs/cgroup/slurm/memory.max": 2 * GIB,
        "sys/fs/cgroup/slurm/other/memory.max": 1,
        "sys/fs/cgroup/slurm/job/step/cpu.max": "max 100000",
        "sys/fs/cgroup/slurm/job/cpu.max": "50000 100000",
    }
    assert (machine.memory(tree(tmp_path, files)), machine.cores(tmp_path)) == (GIB, 1)


def test_a_container_of_version_1_sees_its_cgroup_as_the_root(tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": GIB,
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": 100000,
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": 100000,
    }
    assert (machine.memory(tree(tmp_path, files)), machine.cores(tmp_path)) == (GIB, 1)


def test_without_limits_the_machine_counts(tmp_path):
    unlimited = {
        "proc/self/cgroup": "4:memory:/\n1:cpu:/",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": 2**63 - 4096,
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": -1,
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": 100000,
    }
    for root in (tmp_path / "none", tree(tmp_path, unlimited)):
        assert machine.memory(root) == psutil.virtual_memory().total
        assert 1 <= machine.cores(root) <= os.cpu_count()


class Undrawn:
    """Its starts would take minutes to draw."""

    def init(self, key, inputs, outputs):
        return np.zeros((1000, inputs), np.float32)

    def apply(self, weights, x):
        return (weights @ x)[:1]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            "population.inits=50000000",
            r"50,000,000 members of 9 weights would need about \d+.\d GiB.* 2.0 GiB; lower",
        ),
        ("model.hidden=[5000,5000]", "100 members of 25,025,001 weights .* lower .*model.hidden"),
        ("init=plane init.axes=[0,1] init.resolution=9000", "81,000,000 members .*init.resolution"),
        ("population.inits=1000000 population.orders=1000", "is 1,000,000,000, and the limit is 100,000,000"),
        ("model.hidden=[20000,20000]", "the limit is 100,000,000; lower model.hidden"),
        ("seed=range(1000) data.seed=range(1000)", "more than 100,000 cells"),
        (
            "model._target_=sizes.Undrawn init=model population.inits=10000000",
            "initializations of 2,000 weights",
        ),
        ("init=file init.path=sparse.npy", "init.path=sparse.npy would need .* lower its number of rows"),
    ],
)
def test_what_cannot_fit_is_refused_before_a_store_is_made(tmp_path, monkeypatch, overrides, message):
    monkeypatch.setattr(limits, "_memory", lambda: 2 * GIB)
    monkeypatch.setitem(sys.modules, "sizes", SimpleNamespace(Undrawn=Undrawn))
    monkeypatch.chdir(tmp_path)
    with open("sparse.npy", "wb") as file:
        file.truncate(GIB)
    with pytest.raises(basinlab.InputError, match=message):
        basinlab.run(overrides.split(), quiet=True)
    assert os.listdir() == ["sparse.npy"]


def test_the_data_of_all_cells_counts_once_for_each_distinct_set(monkeypatch):
    monkeypatch.setattr(limits, "_memory", lambda: limits.IMPORTS + 8 * 2**20)
    shared = ["data=curve", "data.size=50000", "population.inits=1"]  # 0.8 MB
    assert len(plan(Composer().cells([*shared, "seed=range(20)"]))) == 20
    with pytest.raises(basinlab.InputError, match=r"the cells' data.*lower the number of cells.*cell 10"):
        plan(Composer().cells([*shared, "data.seed=range(20)"]))


def test_cells_that_the_disk_cannot_hold_are_refused_before_training(run, monkeypatch):
    stored = run("population.inits=8 train.epochs=10")
    size = sum(file.stat().st_size for file in stored.store.location.database.parent.rglob("*.npz"))
    monkeypatch.setattr(limits.shutil, "disk_usage", lambda path: SimpleNamespace(free=size))
    run("population.inits=8 train.epochs=10 seed=0,1")
    with pytest.raises(basinlab.StoreError, match=r"the missing cells need at least \d+ MiB in the store"):
        run("population.inits=100000")
