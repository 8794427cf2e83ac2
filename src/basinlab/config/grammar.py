"""Hydra's override grammar, with `linspace`, `geomspace` and unquoted names added."""

import itertools
import random
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import ChoiceSweep, Override, RangeSweep
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from basinlab.config.hydra_internals import grammar_functions, value_as_text
from basinlab.config.quoting import Quoter, quoted
from basinlab.errors import InputError

MAX_CELLS = 100_000


def _spaced(spacing: Callable[..., np.ndarray]) -> Callable[..., ChoiceSweep]:
    def values(first: int | float, last: int | float, count: int) -> ChoiceSweep:
        """Returns values from `first` to `last` inclusive, rounded to six digits so they can be typed."""
        if not 1 <= count <= MAX_CELLS:
            raise ValueError(f"it takes the first value, the last, and a count from 1 to {MAX_CELLS:,}")
        if spacing is np.geomspace and not (first > 0 and last > 0):
            raise ValueError(
                "it takes the first and last values themselves, both above 0, not their logarithms"
            )
        return ChoiceSweep(list=[float(f"{value:.6g}") for value in spacing(first, last, count)])

    return values


def check_cell_count(count: int) -> None:
    """Raises InputError if a sweep would have more than MAX_CELLS cells."""
    if count > MAX_CELLS:
        raise InputError(f"the sweep has more than {MAX_CELLS:,} cells; give fewer values, or split it")


def _bounded(values: Iterable[Any]) -> list[Any]:
    listed = list(itertools.islice(values, MAX_CELLS + 1))
    check_cell_count(len(listed))
    return listed


def _as_choice(value: Any) -> Any:
    if isinstance(value, RangeSweep):
        return ChoiceSweep(value.tags, _bounded(value.range()))
    return value


def _sort(*args: Any, **options: Any) -> Any:
    """Sorts a range as a list. Hydra's reversal of a range is wrong unless the step divides its length."""
    return grammar_functions.sort(*map(_as_choice, args), **{k: _as_choice(v) for k, v in options.items()})


def _shuffle(*args: Any, **options: Any) -> Any:
    """Shuffles with a fixed seed, so that a command gives the same cells each time."""
    given = [*args, *options.values()]
    value = _as_choice(given[0]) if len(given) == 1 else ChoiceSweep(list=given)
    values = value.list if isinstance(value, ChoiceSweep) else value if isinstance(value, list) else [value]
    random.Random(0).shuffle(values)
    return value if isinstance(value, ChoiceSweep) else values


@cache
def _parser() -> OverridesParser:
    functions = create_functions()
    functions.register("geomspace", _spaced(np.geomspace))
    functions.register("linspace", _spaced(np.linspace))
    # Only the functions are replaced, so Hydra's own signatures still check their arguments.
    functions.functions |= {"sort": _sort, "shuffle": _shuffle}
    return OverridesParser(functions)


def _is_valid(value: str) -> bool:
    try:
        _parser().parse_override(f"key={value}")
    except HydraException:
        return False
    return True


@cache
def parsed(line: str) -> Override:
    """Parses an override. The result's `input_line` has any quotes that Hydra's own parser would need."""
    try:
        return _parser().parse_override(line)
    except HydraException as error:
        cause = str(error).splitlines()[0]
    key, equals, value = line.partition("=")
    value = Quoter(_is_valid, _parser().functions.definitions).values(key.lstrip("+~"), value)
    try:
        return _parser().parse_override(key + equals + value)
    except HydraException:
        hint = "write key=value, and put a value that is meant as text in quotes: \"key='a (b'\""
        raise InputError(f"cannot read the override {line!r} ({cause}); {hint}") from None


def _written(value: Any) -> str:
    """Writes a value of a sweep, with the quotes that it needs. A function such as `choice` drops them."""
    text = value_as_text(value)
    return quoted(value) if isinstance(value, str) and not _is_valid(text) else text


def values_of(override: Override) -> list[str]:
    """Returns each of the values that an override gives its key, in Hydra's grammar."""
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if not override.is_discrete_sweep():
        raise InputError(
            f"{override.input_line}: a grid takes a list, range(), linspace() or geomspace(); "
            "an interval is for a sweeper such as Optuna"
        )
    if not (values := _bounded(override.sweep_iterator())):
        raise InputError(f"{override.input_line} gives no values")
    return [_written(value) for value in values]


def figure_entry(text: str) -> str | Mapping:
    """Reads the value of `--draw`, which is YAML, as an entry of `figures.draw`."""
    try:
        return OmegaConf.to_container(OmegaConf.from_dotlist([f"entry={text}"]))["entry"]  # type: ignore[index,call-overload]
    except (YAMLError, OmegaConfBaseException):
        raise InputError(f"--draw takes a name or 'name: {{option: value}}', not {text!r}") from None
