"""Whole commands, from start to stored results, beside stock Hydra and beside the imports alone.

python benchmarks/commands.py [start] [tiny] [hydra]     (default: all, in about five minutes)
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris

BASINLAB = [sys.executable, "-m", "basinlab"]
STOCK = [sys.executable, Path(__file__).with_name("stock_hydra.py").resolve(), "-m"]
BARE = ["census.enabled=false", "figures.enabled=false"]
WIDTHS, RATES, SCALES, SEEDS, EPOCHS = "2,4,8,16", "0.01,0.03,0.1,0.3", "0.1,0.3,1,3", 32, 200


def seconds(*command, before=None, repeats=1):
    """The least time on the clock, each in a new folder, where the command `before` has run."""
    times, quiet = [], {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    environment = {key: value for key, value in os.environ.items() if key != "MLFLOW_TRACKING_URI"} | quiet
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            for each in (before, command) if before else (command,):
                began = time.perf_counter()
                subprocess.run(each, cwd=folder, env=environment, check=True, capture_output=True)
            times.append(time.perf_counter() - began)
    return min(times)


def start():
    imports = seconds(sys.executable, "-c", "import jax, optax, hydra, mlflow", repeats=5)
    print(f"The imports alone: {imports:.2f} s")
    run = [*BASINLAB, "run"]
    for name, most, taken in (
        ("basinlab --help", 0.3, seconds(*BASINLAB, "--help", repeats=3)),
        ("basinlab run, on a new store", 3, seconds(*run, repeats=3)),
        ("the same again", 2, seconds(*run, before=run, repeats=3)),
        ("basinlab show", None, seconds(*BASINLAB, "show", before=run)),
    ):
        yield (
            name,
            f"{taken:.2f} s, {taken / imports:.2f} times the imports",
            not most or taken <= most * imports,
        )


def tiny():
    run = [*BASINLAB, "run", "population.inits=8", "train.epochs=10", "seed=range(1000)"]
    for name, most, taken in (
        ("1,000 tiny cells", None, seconds(*run)),
        ("the same again", 30, seconds(*run, before=run)),
        ("without census or figures", 45, seconds(*run, *BARE)),
    ):
        yield name, f"{taken:.1f} ms a cell", not most or taken <= most


def hydra():
    iris, cells = load_iris(), 4**3
    run = [*BASINLAB, "run", "data=iris", "model.hidden=" + ",".join(f"[{n}]" for n in WIDTHS.split(","))]
    run += [
        f"optimizer.lr={RATES}",
        f"init.scale={SCALES}",
        f"population.inits={SEEDS}",
        f"train.epochs={EPOCHS}",
    ]
    ours = seconds(*run, *BARE, repeats=2)
    yield f"{cells} cells of {SEEDS} seeds on iris", f"{ours:.1f} s", True
    yield "with figures", f"{seconds(*run, BARE[0]):.1f} s", True
    yield "with figures and a census", f"{seconds(*run):.1f} s", True
    with tempfile.TemporaryDirectory() as folder:
        inputs, data = (iris.data - iris.data.mean(0)) / iris.data.std(0), Path(folder, "iris.npz")
        np.savez(data, inputs.astype(np.float32), np.eye(3, dtype=np.float32)[iris.target])
        stock = [*STOCK, f"data={data}", f"width={WIDTHS}", f"epochs={EPOCHS}"]
        vmapped = seconds(*stock, f"lr={RATES}", f"scale={SCALES}", f"seeds={SEEDS}")
        few, more = (seconds(*stock, f"seed=range({count})") for count in (1, 16))
    yield (
        "stock Hydra, a run a cell",
        f"{vmapped:.1f} s, {vmapped / ours:.1f} times as long",
        vmapped >= 4 * ours,
    )
    single = few + (more - few) / 60 * (cells * SEEDS - 4)
    text = f"{single:.0f} s, {single / ours:.0f} times as long, extrapolated from 4 and 64 jobs"
    yield "stock Hydra, a run a seed", text, single >= 50 * ours


if __name__ == "__main__":
    missed = []
    for part in sys.argv[1:] or ["start", "tiny", "hydra"]:
        for name, text, met in {"start": start, "tiny": tiny, "hydra": hydra}[part]():
            print(f"{name}: {text}", flush=True)
            missed += [] if met else [name]
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)
