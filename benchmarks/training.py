"""Reshuffled per-example SGD through `basinlab.run`, beside a hand-written JAX loop. Needs Linux.

basinlab's time is the whole of a second call, with composing, curves and storing; only imports and
compilation are left out. The yardstick gets the better of two population sizes. `--baseline FILE` takes one
of your own: a script that defines `updates_per_second(sizes, examples, members, epochs)`.
"""

import argparse
import multiprocessing
import os
import resource
import runpy
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

NETS = {  # overrides; the yardstick's sizes, examples and (members, epochs); the least ratio wanted
    "2-2-1, XOR": (
        "data=xor population.inits=65536 train.epochs=4000",
        (2, 2, 1),
        4,
        [(256, 2000), (1024, 500)],
        18,
    ),
    "4-8-3, iris": (
        "data=iris model.hidden=[8] population.inits=4096 train.epochs=300",
        (4, 8, 3),
        150,
        [(128, 100), (1024, 20)],
        4.5,
    ),
    "64-32-10, digits": (
        "data=digits model.hidden=[32] population.inits=128 train.epochs=50",
        (64, 32, 10),
        1797,
        [(16, 10), (64, 3)],
        2,
    ),
    "784-100-10, random": (
        "data._target_=peers.random_digits model.hidden=[100] population.inits=8 train.epochs=150",
        (784, 100, 10),
        2048,
        [(1, 10), (4, 3)],
        2,
    ),
}
TWO_CORES, MILLION_MIB = 1.7, 2048


def through_run(overrides, repeats=2):
    """Updates a second, and the process's peak memory in MiB."""
    import basinlab

    with tempfile.TemporaryDirectory() as store:
        lines = [*overrides.split(), f"store={store}", "census.enabled=false", "figures.enabled=false"]
        basinlab.run([*lines, "train.epochs=1"], quiet=True)
        rates = []
        for seed in range(1, repeats + 1):
            began = time.perf_counter()
            sweep = basinlab.run([*lines, f"seed={seed}"], quiet=True)
            seconds, cell = time.perf_counter() - began, sweep.cells.iloc[0]
            assert cell["finished"] == cell["members"]
            rates.append(cell["members"] * cell["train.epochs"] * len(sweep.data(0).inputs) / seconds)
    return max(rates), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def yardstick(script, sizes, examples, shapes):
    if script:
        measure = runpy.run_path(script)["updates_per_second"]
        return max(measure(sizes, examples, members, epochs) for members, epochs in shapes)
    from by_hand import Case, by_hand, epochs_a_second

    return max(n * examples * epochs_a_second(by_hand(Case(sizes, examples, n)), 0.5) for n, _ in shapes)


def on_cores(count, function, *args):
    """In a new process, which is pinned before JAX starts."""
    cores = sorted(os.sched_getaffinity(0))[:count]
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), os.sched_setaffinity, (0, cores)
    ) as pool:
        return pool.submit(function, *args).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", metavar="FILE")
    script, missed = parser.parse_args().baseline, []
    print("million updates a second    by hand  basinlab   ratio  two cores   gain")
    for name, (overrides, sizes, examples, shapes, least) in NETS.items():
        hand = on_cores(1, yardstick, script, sizes, examples, shapes)
        one, two = (on_cores(count, through_run, overrides)[0] for count in (1, 2))
        print(
            f"{name:26}{hand / 1e6:9.1f}{one / 1e6:10.1f}{one / hand:7.1f}×"
            f"{two / 1e6:11.1f}{two / one:6.2f}×",
            flush=True,
        )
        missed += [f"{name}: under {least}×"] * int(one / hand < least)
        missed += [f"{name}: two cores under {TWO_CORES}×"] * int(two / one < TWO_CORES)
    rate, peak = on_cores(2, through_run, "population.inits=1000000 train.epochs=1000", 1)
    print(f"A million XOR members, 1,000 epochs, two cores: {4e9 / rate:.1f} s, {peak:.0f} MiB at the peak")
    missed += [f"a million members: over {MILLION_MIB} MiB"] * (peak > MILLION_MIB)
    sys.exit("Missed: " + "; ".join(missed) if missed else 0)


if __name__ == "__main__":
    main()
