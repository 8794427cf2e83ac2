"""What a census will cost, from sizes alone: the same answer on every machine."""

from basinlab.analysis.census.field import DENSE_LIMIT, SMALL_LIMIT

AUTO_SECONDS = 6.0  # a cell: a sweep has several
COMPILE_SECONDS = 2.0
MEMBER_SECONDS = 4e-5  # beside its steps, to judge and group a member: 4e-5 to 7e-5 on XOR 2-1-1 and 2-2-1


def census_seconds(
    size: int,
    examples: int,
    members: int,
    penalised: bool,
    activation: str = "tanh",
    regression: bool = False,
) -> float:
    """Seconds on one core of the machine in docs/census.md, for P = `size` weights.

    The constants are checked by `benchmarks/census.py cost`. The number of steps depends on the landscape
    and on how far training got, so expect to be out by a factor of three either way.
    """
    kinks = activation == "relu"
    # Without a penalty, an end took 200 steps on XOR, and 1,400 to 2,000 on a regression of 600 rows.
    steps = (50 if penalised else 1500 if regression else 200) * (10 if kinks else 1)
    if size > DENSE_LIMIT:
        step = 200 * (5e-6 + 5e-10 * size * examples)
    elif size > SMALL_LIMIT:
        step = 1e-8 * size**2 + 2e-11 * size**3 + (1e-9 * size if kinks else 2.5e-8) * size * examples
    else:
        step = 1.5e-9 * size**2 * (examples + size)
    return COMPILE_SECONDS + members * (MEMBER_SECONDS + steps * step)


def is_quick(
    size: int,
    examples: int,
    members: int,
    penalised: bool,
    activation: str = "tanh",
    regression: bool = False,
) -> bool:
    """The rule behind `census.enabled=auto`."""
    return census_seconds(size, examples, members, penalised, activation, regression) <= AUTO_SECONDS
