"""Estimates what lines cost beside training, from sizes alone, so that every machine measures the same pairs.

The times are those of one core of the machine in docs/performance.md. `benchmarks/connectivity.py cost`
checks the constants.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import jax
import numpy as np
from jax.extend.core import Jaxpr, jaxprs_in_params

from basinlab.analysis.connectivity.aligning import Alignment
from basinlab.analysis.connectivity.corrections import CALIBRATION_EXAMPLES
from basinlab.analysis.connectivity.lines import POINTS, first_layer_is_linear
from basinlab.analysis.connectivity.symmetries import as_layered, groups_of
from basinlab.engine.compiler import on_cpu
from basinlab.engine.job import Job
from basinlab.engine.landscape import Objective

SHARE = 0.08  # of the training time, for each of the two analyses that measure pairs by default
SHORT_TRAINING = 10.0  # seconds; a shorter training gets the allowance of one this long
COMPILE_SECONDS = 0.3
MULTIPLY_ADD, VALUE, CALL = 1e-11, 1e-10, 8e-5  # seconds
PASSES = 12  # of weight matching, where groups share weights
TRACED_EXAMPLES = 16


def _work(jaxpr: Jaxpr) -> np.ndarray:
    """Counts a program's multiply-adds, and the other values that it computes."""
    total = np.zeros(2)
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        shapes = [getattr(each.aval, "shape", ()) for each in (*equation.invars, *equation.outvars)]
        size = math.prod(shapes[-1]) if shapes else 0
        if inner := list(jaxprs_in_params(params)):
            total += params.get("length", 1) * sum(map(_work, inner))
        elif name == "dot_general":
            total += size * math.prod(shapes[0][axis] for axis in params["dimension_numbers"][0][0]), size
        elif name == "conv_general_dilated":
            total += size * math.prod(shapes[1]) / shapes[1][params["dimension_numbers"].rhs_spec[0]], size
        elif name not in ("reshape", "squeeze", "broadcast_in_dim"):
            total[1] += size
    return total


@lru_cache(maxsize=64)
def forward_seconds(objective: Objective) -> float:
    """Estimates the time of one example's forward pass, from the operations that the model traces to."""
    flat = jax.ShapeDtypeStruct((objective.size,), "float32")
    few, twice = (
        _work(jax.make_jaxpr(objective.logits)(flat, np.zeros((n, objective.inputs), "float32")).jaxpr)
        for n in (TRACED_EXAMPLES, 2 * TRACED_EXAMPLES)
    )
    return float((twice - few) @ [MULTIPLY_ADD, VALUE]) / TRACED_EXAMPLES


def allowance(job: Job) -> float:
    """Returns the seconds that one default analysis may spend on a cell's pairs.

    An update costs at least two forward passes of its examples. Nothing is assumed about a training that can
    stop early, or that runs on an accelerator.
    """
    passes = 2 * job.members * job.epochs * job.examples if on_cpu() and not job.program.stops else 0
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
        once = min(MULTIPLY_ADD * objective.inputs * network.layers[0].units, forward)
    words = np.dtype(job.program.dtype).itemsize / 4

    def on(split: str) -> float:
        count = min(len(job.splits[split][0]), examples)
        calls = -(-count // objective.chunk) * (1 if network and not corrected else POINTS)
        per_example = 2 * once + POINTS * (forward - once + 2e-9 * objective.outputs)
        return (1 + calls) * CALL + words * (count * per_example + 1e-9 * objective.size * calls)

    correction = corrected * POINTS * 3 * (CALL + min(job.examples, CALIBRATION_EXAMPLES) * forward)
    shared = _matching_seconds(objective, by) + correction
    held_out = next((on(name) for name in ("validation", "test") if name in job.splits), 0.0)
    full = shared + correction + 2 * on("train") + held_out + 4e-4 + 1e-8 * objective.size
    is_loss_on_train = not held_out and job.scoring.task_metric != "accuracy"
    return LineCost(full if is_loss_on_train else shared + (held_out or on("train")), full)
