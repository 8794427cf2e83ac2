"""Estimates what a census will cost from sizes alone, so that every machine gets the same answer."""

from typing import Any

from basinlab.analysis.census.chunks import CHUNK_VALUES, example_values
from basinlab.analysis.census.field import DENSE_LIMIT, block_width, has_kinks
from basinlab.analysis.census.fits import SKETCH_VALUES
from basinlab.analysis.census.spectrum import LANCZOS_LIMIT
from basinlab.engine.landscape import Objective

AUTO_SECONDS = 3.0  # for each cell, of which a sweep has several
COMPILE_SECONDS = 1.0
MEMBER_SECONDS = 2e-5  # to give a member of XOR 2-2-1 its verdict and group, apart from its steps
# How many copies of each are held at the peak. `benchmarks/analyses.py memory` checks the estimates.
CHUNK_COPIES, DATA_COPIES, FIT_COPIES, MEMBER_COPIES = 4, 5, 5, 12


def census_seconds(
    size: int,
    examples: int,
    members: int,
    penalised: bool,
    activation: str = "tanh",
    regression: bool = False,
    outputs: int = 1,
    depth: int = 1,
) -> float:
    """Estimates how long a census takes on one core of the machine in docs/performance.md.

    `benchmarks/census.py cost` checks the constants. The number of steps depends on the landscape and on how
    far training got, which the sizes do not show. With weight decay the estimate is mostly within a factor
    of two. Without it, members of one data set took 230 steps with two hidden units and 2,000 with four.

    Args:
        size: The number of weights.
        examples: The number of training examples.
        members: The number of members.
        penalised: Whether the loss has weight decay.
        activation: The hidden units' activation function.
        regression: Whether the targets are real values, and not classes.
        outputs: The number of output units.
        depth: The number of hidden layers.

    Returns:
        Seconds, including compilation.

    Example:
        >>> round(census_seconds(size=9, examples=4, members=10_000, penalised=True), 1)
        1.6
    """
    # Without a penalty, a member took 100 steps on XOR, 100 to 650 on iris and spirals, and thousands on
    # vowels and on regressions: the more targets there are for each weight, the less a network can fit.
    steps = 50 if penalised else 1500 if regression else min(max(12 * examples * outputs / size, 200), 1500)
    kinks, alone = activation == "relu", block_width(size, examples) == 1
    if size > DENSE_LIMIT:
        step = 100 * (5e-6 + 5e-10 * size * examples)
    elif alone and not (kinks and depth > 1):  # as in `Field._has_derivatives_by_units`
        step = 8e-6 + 5e-9 * size**2 + 1e-11 * size**3 + 4.5e-9 * size * examples
    else:
        step = 7.5e-10 * size**2 * (examples + size)
    if kinks:  # on iris, a member took 400 to 900 steps with weight decay, and 1,800 without
        steps = min(10 * steps, 2500 if alone and size <= DENSE_LIMIT else 10_000)
    return COMPILE_SECONDS + members * (MEMBER_SECONDS + steps * step)


def thread_bytes(objective: Objective, examples: int) -> int:
    """Estimates the memory of one thread that takes second derivatives of the loss."""
    size, values = objective.size, examples * example_values(objective)
    if size > DENSE_LIMIT:
        return 8 * (2 * CHUNK_COPIES * min(values, CHUNK_VALUES) + (LANCZOS_LIMIT + MEMBER_COPIES) * size)
    return 8 * (CHUNK_COPIES * min(size * values, CHUNK_VALUES) + MEMBER_COPIES * size**2)


def census_bytes(objective: Objective, examples: int, members: int, penalised: bool, threads: int) -> int:
    """Estimates the peak memory of a census, beside the data and the weights that it is given.

    Members in a valley, or on their way to infinity, are grouped by a sketch of their outputs. Those are
    counted for all the members, except on a smooth loss with weight decay, where they are rare.
    """
    data = DATA_COPIES * examples * (objective.inputs + objective.outputs)
    sketch = min(examples * objective.outputs, SKETCH_VALUES)
    fit = 0 if penalised and not has_kinks(objective) else FIT_COPIES * sketch
    each = MEMBER_COPIES * objective.size + fit
    return 8 * (data + members * each) + min(threads, members) * thread_bytes(objective, examples)


def is_quick(*sizes: Any, **kinds: Any) -> bool:
    """Decides whether `census.enabled=auto` takes a census.

    Args:
        *sizes: The positional arguments of `census_seconds`.
        **kinds: Its keyword arguments.

    Returns:
        Whether the estimate is at most `AUTO_SECONDS`.

    Example:
        >>> is_quick(9, 4, 1000, penalised=True), is_quick(500, 1000, 1000, penalised=True)
        (True, False)
    """
    return census_seconds(*sizes, **kinds) <= AUTO_SECONDS
