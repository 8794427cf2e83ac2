"""Writes a small store with every kind of result, which all later versions must open.

    python tests/store/make_archive.py

The archive is named after the version that made it. An archive of a released version is never made again.
"""

import json
import os
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import basinlab

SWEEPS = {
    "saddles": "loss.l2=1e-4 init.scale=2 optimizer.lr=3 population.inits=8 train.epochs=100 "
    "train.metrics=[sharpness] train.record_every=25 saddles.enabled=true saddles.steps=3000 "
    "hops.enabled=true hops.members=4 hops.minima=2 hops.checks=4 portraits.enabled=true",
    "forks": "data=digits data.shape=[8,8] data.train_size=40 data.test_fraction=0.02 data.augment=shift "
    "model=cnn model.channels=[4] model.dropout=0.1 order.batch_size=10 optimizer.lr=0.03 train.epochs=10 "
    "order.fork_epoch=0,1.5 population.inits=2 population.orders=2 examples.enabled=true",
    "splits": "data=iris data.test_fraction=0.3 data.seed=0,1 data.label_noise=0.1 population.inits=2 "
    "train.epochs=2 census.enabled=false",
}


def contents(sweep: basinlab.Sweep) -> dict:
    """Returns each table's number of rows, and the sum of each of its numeric columns."""
    return {
        name: {"rows": len(table), "sums": table.select_dtypes("number").astype(float).sum().to_dict()}
        for name, table in sweep.tables().items()
    }


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def main() -> None:
    archive = Path(__file__).resolve().with_name(f"version_{version('basinlab')}.tar.xz")
    private = [Path.cwd(), Path.home(), Path(basinlab.__file__).parent]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        expected = {}
        for name, overrides in SWEEPS.items():
            sweep = basinlab.run(
                [f"name={name}", "store=results", "figures.enabled=false", *overrides.split()]
            )
            expected[sweep.id] = contents(sweep)
        Path("expected.json").write_text(json.dumps(expected))
        with closing(sqlite3.connect("results/mlflow.db")) as database:
            database.execute("VACUUM")
        for file in filter(Path.is_file, Path().rglob("*")):
            for path in (folder, *private):
                if len(Path(path).parts) > 1 and os.fsencode(path) in file.read_bytes():
                    raise SystemExit(f"{file} names {path}")
        with tarfile.open(archive, "w:xz") as tar:
            for name in ("expected.json", "results/mlflow.db", "results/artifacts"):
                tar.add(name, filter=anonymous)
        os.chdir(archive.parent)
    print(f"{archive.name}: {archive.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
