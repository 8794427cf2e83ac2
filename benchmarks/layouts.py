"""Times every layout that a cell could be given, and fits the table `COSTS` of engine/tuning.py to the times.

taskset -c 0 python benchmarks/layouts.py 6000 6340 >> times.jsonl   random cells, in about 15 minutes
taskset -c 0 python benchmarks/layouts.py >> times.jsonl             the named cells
python benchmarks/layouts.py times.jsonl                             prints the table and how well it chooses
"""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import shapes
from by_hand import Case, epochs_a_second
from scipy import optimize, special

from basinlab.config.compose import Composer
from basinlab.engine import tuning
from basinlab.engine.compiler import arithmetic
from basinlab.engine.loop import compile_advance
from basinlab.engine.part import initial_part
from basinlab.runner.arguments import Passed
from basinlab.runner.planning.plan import plan

MORE = [  # the usual small nets, and larger ones than the random cells have
    *(Case((2, 2, 1), 4, 4096), Case((4, 8, 3), 150, 4096), Case((4, 8, 3), 150, 32)),
    *(
        Case(sizes, 128, 8, batch_size=size, optimizer=optimizer)
        for sizes in ((784, 100, 10), (40, 100, 100, 10), (2000, 1), (200, 300, 100, 3))
        for optimizer, batch_sizes in (("sgd", (1, 4, 16)), ("momentum", (1,)), ("adam", (2, 8, 128)))
        for size in batch_sizes
    ),
]


def nanoseconds(job, layout):
    """For one member and one example, in the compiled loop alone."""
    job = replace(job, program=replace(job.program, layout=layout))
    members, blocks = np.arange(layout.capacity).clip(0, job.members - 1), -(-job.members // layout.width)
    timed = min(blocks, layout.blocks)
    state = initial_part(job, members).state
    with arithmetic(job.program.dtype):
        args = jax.device_put((state, job.member_hyperparams(members), job.on_device()[0]))
        advance = compile_advance(job.program, *args)

        def trained(epochs):
            jax.block_until_ready(advance(*args, np.array([timed, 0, epochs], np.uint32)))
            return epochs

        rate = max(epochs_a_second(trained, 0.04, time.process_time) for _ in range(2))
    return 1e9 / (rate * job.members * job.examples * timed / blocks)


def measured(case):
    """Each candidate's time and terms, by its name."""
    with mock.patch("basinlab.build.job.choose_layout", wraps=tuning.choose_layout) as choose:
        (cell,) = plan(Composer().cells(shapes.overrides(case)), Passed(data=case.data()))
    (work,) = choose.call_args.args
    layouts = tuning.candidates(work)
    return {name: (nanoseconds(cell.job, each), work.terms(each.width)) for name, each in layouts.items()}


def fitted(terms, log_times, free):
    """The costs, of which only the `free` ones are not 0.

    They lower the time that a softened choice loses, and the errors in the ratios of the faster layouts.
    """
    timed = np.isfinite(log_times)
    lost = np.minimum(log_times - log_times.min(1, keepdims=True), 5)
    weights, logs = timed * np.exp(-lost), np.where(timed, log_times, 0)
    scale = 1e-9 + (terms / np.exp(log_times)[..., None]).sum(0) / np.maximum((terms > 0).sum(0), 1)
    scaled, lost = terms / scale, np.minimum(lost, 1.2)

    def loss(flat):
        estimates = np.log((scaled * flat.reshape(free.shape)).sum(-1) + 1e-6)
        errors, chosen = estimates - logs, special.softmax(np.where(timed, -6 * estimates, -np.inf), 1)
        relative = errors - np.average(errors, 1, weights, keepdims=True)
        return (chosen * (lost + lost**2) + weights * (0.7 * relative**2 + 0.05 * errors**2)).sum()

    bounds = [(0, None if each else 0) for each in free.ravel()]
    best = optimize.minimize(loss, 0.15 * free.ravel(), bounds=bounds, options={"maxfun": 10**5})
    return best.x.reshape(free.shape) / scale


def sparse_fit(terms, log_times):
    """Fits twice: the second time without the terms that are seldom an eighth of an estimate."""
    parts = terms * fitted(terms, log_times, np.ones(terms.shape[1:], bool))
    return fitted(terms, log_times, (parts > parts.sum(-1, keepdims=True) / 8).sum(0) >= 8)


def fit(cells):
    names, keys = tuning.KINDS, tuning.COSTS
    absent = (np.inf, dict.fromkeys(keys, 0))
    log_times = np.log([[cell.get(name, absent)[0] for name in names] for cell in cells])
    terms = np.array([[list(cell.get(name, absent)[1].values()) for name in names] for cell in cells], float)
    for key, costs in zip(keys, sparse_fit(terms, log_times).T, strict=True):
        print(f'"{key}": {tuple(float(format(cost, ".2g")) for cost in costs)},')
    reached = []
    for fold in range(4):
        held = np.arange(len(cells)) % 4 == fold
        estimates = (terms[held] * sparse_fit(terms[~held], log_times[~held])).sum(-1)
        choices = np.where(np.isfinite(log_times[held]), estimates, np.inf).argmin(1)
        reached += [row.min() - row[choice] for row, choice in zip(log_times[held], choices, strict=True)]
    mean, least = np.exp([np.mean(reached), min(reached)])
    print(f"Of the best speed, on {len(cells)} held-out cells: geometric mean {mean:.2f}, least {least:.2f}")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        fit([json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()])
    else:
        cases = map(shapes.drawn, range(*map(int, sys.argv[1:]))) if sys.argv[1:] else shapes.NAMED + MORE
        for case in cases:
            if isinstance(case, Case):
                print(json.dumps(measured(case)), flush=True)
