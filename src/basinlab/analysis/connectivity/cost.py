"""Estimates what lines cost beside training, from sizes alone, so that every machine measures the same pairs.

The times are those of one core of the machine in docs/performance.md. `benchmarks/connectivity.py cost`
checks the constants.
"""

from dataclasses import dataclass

import numpy as np

from basinlab.analysis.connectivity.aligning import Alignment
from basinlab.analysis.connectivity.corrections import CALIBRATION_EXAMPLES, values_per_example
from basinlab.analysis.connectivity.lines import POINTS, first_layer_is_linear
from basinlab.analysis.connectivity.symmetries import as_layered, groups_of
from basinlab.engine.compiler import on_cpu
from basinlab.engine.job import Job
from basinlab.engine.landscape import Objective

SHARE = 0.08  # of the training time, for each of the two analyses that measure pairs by default
SHORT_TRAINING = 10.0  # seconds; a shorter training gets the allowance of one this long
COMPILE_SECONDS = 0.3
MULTIPLY_ADD, VALUE, CALL = 1e-11, 1e-10, 8e-5  # seconds
PASSES = 6  # of weight matching, where groups share weights


def forward_seconds(objective: Objective) -> float:
    """Estimates the time of one example's forward pass."""
    return MULTIPLY_ADD * objective.cost + VALUE * values_per_example(objective)


def allowance(job: Job) -> float:
    """Returns the seconds that one default analysis may spend on a cell's pairs.

    An update costs at least two forward passes of its examples. Nothing is assumed about a training that can
    stop early, or that runs on an accelerator. The epochs before a fork count once for each initialization.
    """
    epochs = job.members * job.epochs - (job.members - job.population.inits) * job.shared_epochs
    passes = 2 * epochs * job.examples if on_cpu() and not job.program.stops else 0
    return SHARE * max(passes * forward_seconds(job.program.objective), SHORT_TRAINING)


@dataclass(frozen=True)
class LineCost:
    """The estimated seconds for one pair of members.

    Attributes:
        deciding: For the one barrier that says whether they are connected.
        full: For every measure.
    """

    deciding: float
    full: float


def _matching_seconds(objective: Objective, by: Alignment) -> float:
    groups = (groups_of(objective) if by else None) or ()
    passes = PASSES if by != "activations" and any(group.neighbours for group in groups) else 1
    seconds = 0.0
    for group in groups:
        entries = sum(each.indices.size for each in group.weights)
        assignment = 2e-8 * group.units**2 + 1e-10 * group.units**3
        seconds += passes * (1e-4 + entries * (8e-9 + 2 * MULTIPLY_ADD * group.units) + assignment)
    if by == "activations":
        return seconds + 10 * CALIBRATION_EXAMPLES * forward_seconds(objective)
    return seconds * (2.5 if by is True else 1)


def line_cost(job: Job, examples: int, by: Alignment, repair: bool) -> LineCost:
    """Estimates the time for one pair of a job's members, on at most this many examples of each set."""
    objective = job.program.objective
    network, forward = as_layered(objective), forward_seconds(objective)
    corrected = repair or objective.trainable is not None
    once = 0.0  # for the part of a forward pass that is computed only at the ends
    if network and first_layer_is_linear(network) and not corrected:
        first = network.layers[0]
        once = 0 if first.windows else MULTIPLY_ADD * objective.inputs * first.units
    words = np.dtype(job.program.dtype).itemsize / 4

    def on(split: str) -> float:
        count = min(len(job.splits[split][0]), examples)
        calls = -(-count // objective.chunk) * (POINTS if corrected else 1)
        per_example = 2 * once + POINTS * (forward - once + 2e-9 * objective.outputs)
        return (1 + calls) * CALL + words * (count * per_example + 1e-9 * objective.size * calls)

    correction = corrected * POINTS * 3 * (CALL + min(job.examples, CALIBRATION_EXAMPLES) * forward)
    shared = _matching_seconds(objective, by) + correction
    held_out = next((on(name) for name in ("validation", "test") if name in job.splits), 0.0)
    full = shared + correction + 2 * on("train") + held_out + 4e-4 + 1e-8 * objective.size
    is_loss_on_train = not held_out and job.scoring.task_metric != "accuracy"
    return LineCost(full if is_loss_on_train else shared + (held_out or on("train")), full)
