"""Writes format_1.tar.xz, the store that every later version must open.

    python tests/store/make_format_1.py

It was run once, for the first release. A new format gets a new archive, and this one is never made again.
"""

import json
import os
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import basinlab

OVERRIDES = [
    "name=format-1",
    "data=xor",
    "loss.l2=1e-4",
    "init.scale=2",
    "optimizer=momentum",
    "optimizer.lr=0.3,1e30",
    "population.inits=4",
    "population.orders=2",
    "train.epochs=300",
    "train.snapshots=[10]",
    "census.enabled=true",
    "figures.enabled=false",
    "store=results",
]


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def main() -> None:
    archive = Path(__file__).resolve().with_name("format_1.tar.xz")
    private = [Path.cwd(), Path.home(), Path(basinlab.__file__).parent]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sweep = basinlab.run(OVERRIDES, quiet=True)
        expected = {"id": sweep.id, "tables": {name: table.shape for name, table in sweep.tables().items()}}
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
