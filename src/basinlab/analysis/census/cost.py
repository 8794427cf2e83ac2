"""What a census will cost, from sizes alone: the same answer on every machine."""

from typing import Any

from basinlab.analysis.census.field import DENSE_LIMIT, LANE_WEIGHTS

AUTO_SECONDS = 3.0  # a cell: a sweep has several
COMPILE_SECONDS = 1.0
MEMBER_SECONDS = 2e-5  # beside its steps, to judge and group a member of XOR 2-2-1


def census_seconds(
    size: int,
    examples: int,
    members: int,
    penalised: bool,
    activation: str = "tanh",
    regression: bool = False,
) -> float:
    """Seconds on one core of the machine in docs/performance.md, for P = `size` weights.

    The constants are checked by `benchmarks/census.py cost`. The number of steps depends on the landscape
    and on how far training got, so expect to be out by a factor of three either way.
    """
    # Without a penalty, an end took 100 steps on XOR and 100 to 650 on iris and spirals. Where noise keeps
    # the network far from a perfect fit, as on a regression or on vowels, it took thousands.
    noisy = regression or examples >= 1000
    kinks = activation == "relu"
    steps = (50 if penalised else 1500 if noisy else 200) * (10 if kinks else 1)
    if size > DENSE_LIMIT:
        step = 100 * (5e-6 + 5e-10 * size * examples)
    elif size > LANE_WEIGHTS:
        step = 5e-9 * size**2 + 1e-11 * size**3 + (5e-10 * size if kinks else 1.25e-8) * size * examples
    else:
        step = 7.5e-10 * size**2 * (examples + size)
    return COMPILE_SECONDS + members * (MEMBER_SECONDS + steps * step)


def is_quick(*sizes: Any, **kinds: Any) -> bool:
    """The rule behind `census.enabled=auto`, for the arguments of `census_seconds`."""
    return census_seconds(*sizes, **kinds) <= AUTO_SECONDS
