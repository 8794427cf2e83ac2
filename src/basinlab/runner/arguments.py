"""Turns the arguments of `basinlab.run` into Hydra overrides, and the values that no override can hold."""

import itertools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from basinlab.build.objects import COMPONENTS, Objects, register, short_name
from basinlab.config.compose import ONE_CHOICE, Composer, Request, faults
from basinlab.config.grammar import check_cell_count, parsed, values_of
from basinlab.config.grid import grid as expanded
from basinlab.config.spelling import is_listed, is_module_with_state, override, spelled
from basinlab.errors import InputError

Folder = str | os.PathLike[str] | None
Overrides = Mapping[str, Any] | Sequence[str]
ParamGrid = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

METRICS = "train.metrics"


@dataclass(frozen=True)
class Passed:
    """What was passed from Python and cannot be part of a command.

    Attributes:
        data: The training data, or None.
        validation: The validation set, or None.
        test: The test set, or None.
        objects: The models, losses, optimizers, orders and metrics, by their `_target_`.
    """

    data: Any = None
    validation: Any = None
    test: Any = None
    objects: Objects = field(default_factory=dict)

    @property
    def has_held_out(self) -> bool:
        """Whether a validation set or a test set was passed."""
        return self.validation is not None or self.test is not None


@dataclass(frozen=True)
class Call:
    """A call of `run`, in the terms of a command.

    Attributes:
        overrides: The overrides of the command that is recorded.
        requests: What the call was composed into.
        passed: Its data and its objects.
        is_one_command: Whether `overrides` spell all the cells. A union of grids is more than they can say.
    """

    overrides: list[str]
    requests: list[Request]
    passed: Passed
    is_one_command: bool


# Is shown each call. `reproduce` takes the objects that a bundle's script passes to `run` in this way.
WATCHER = ContextVar[Callable[[Call], None]]("watcher", default=lambda call: None)


def _metric_entries(metrics: Any, objects: Objects) -> list[Any]:
    """Returns the entries of `train.metrics` for named functions, or a list of names or functions."""
    if isinstance(metrics, Mapping) and "_target_" not in metrics:
        pairs = list(metrics.items())
    else:
        listed = metrics if is_listed(metrics) else [metrics]
        pairs = [(short_name(each) if callable(each) else None, each) for each in listed]
    entries = []
    for name, value in pairs:
        if name is None or (isinstance(value, str) and value == name):
            entries.append(value)
        elif not (isinstance(name, str) and callable(value)) or name == "lambda":
            raise InputError(
                "metrics takes a name for each function, as {'first_norm': lambda params, landscape: …}, "
                f"or a list of built-in names, as ['sharpness']; it was given {name!r}: {value!r}"
            )
        else:
            entries.append({"name": name, "_target_": register(objects, value)})
    return entries


def _setting(key: str, value: Any, objects: Objects) -> tuple[str, Any]:
    """Returns the key and the plain value for one setting. An object becomes its group's `_target_`."""
    if key == METRICS and value is not None:
        return key, _metric_entries(value, objects)
    if key == "data" and not isinstance(value, str | Mapping):
        raise InputError(
            "the setting 'data' takes one name, such as 'iris'. Several names go in grid=, and your own "
            "examples in data="
        )
    if key in ONE_CHOICE and is_listed(value):
        raise InputError(
            f"{key} takes one value, and was given a list of {len(value)}; to sweep over them, pass "
            f"grid={{{key!r}: […]}}"
        )
    if key not in COMPONENTS or isinstance(value, str | Mapping):
        return key, value
    has_methods = hasattr(value, "init") or hasattr(value, "epoch")
    if not (callable(value) or has_methods or is_module_with_state(value)):
        raise InputError(f"{key} takes the name of a built-in one, or an object of your own, not {value!r}")
    if key == "optimizer" and "learning_rate" in getattr(value, "keywords", ()):
        raise InputError(
            "optimizer.lr would replace the learning_rate of this partial; give it there instead"
        )
    return f"{key}._target_", register(objects, value)


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flattens nested settings into dotted keys. A dictionary of metrics stays one value."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        nested = isinstance(value, dict) and value and f"{prefix}{name}" != METRICS
        flat |= _flat(value, f"{prefix}{name}.") if nested else {f"{prefix}{name}": value}
    return flat


def _lines(settings: Overrides, objects: Objects) -> list[str]:
    if isinstance(settings, Mapping):
        return [override(*_setting(key, value, objects)) for key, value in _flat(settings).items()]
    if not is_listed(settings) or not all(isinstance(line, str) for line in settings):
        raise InputError(
            'the settings must be a dictionary, such as {"data": "iris", "optimizer.lr": 0.1}, or a list of '
            'strings, such as ["data=iris", "optimizer.lr=0.01,0.1"]'
        )
    return list(settings)


GridAxes = dict[str, list[tuple[str, Any]]]  # for each key of a grid, the `_setting` of each of its values


def _grids(grid: ParamGrid, objects: Objects) -> list[GridAxes]:
    parts = [] if grid is None else [grid] if isinstance(grid, Mapping) else grid
    if not (is_listed(parts) and all(isinstance(part, Mapping) for part in parts)):
        raise InputError(
            'grid must be a dictionary, such as {"optimizer.lr": [0.01, 0.1]}, or a list of them'
        )
    flat = [_flat(part) for part in parts] or [{}]
    for key, values in itertools.chain.from_iterable(part.items() for part in flat):
        if not (is_listed(values) and len(values)):
            raise InputError(f"grid needs a list of one or more values for {key}, not {values!r}")
    check_cell_count(sum(math.prod(map(len, part.values())) for part in flat))
    return [{key: [_setting(key, each, objects) for each in part[key]] for key in part} for part in flat]


def _is_metrics(line: str) -> bool:
    return parsed(line).key_or_group == METRICS


def _with_metrics(lines: list[str], new: str) -> list[str]:
    """Sets `train.metrics`. An override that is replaced keeps its place, and so the cells their order."""
    return list(dict.fromkeys([*(new if _is_metrics(line) else line for line in lines), new]))


def _metrics_line(request: Request, entries: list[Any], own_data: bool) -> str:
    """Returns the override that adds these metrics to each value that the request gives `train.metrics`."""
    lines = [line for line in request.lines if _is_metrics(line)]
    first = next(expanded([line for line in request.lines if line not in lines]))[0]
    choices = [[f"{METRICS}={text}"] for text in values_of(parsed(lines[-1]))] if lines else [[]]
    names, values = [each["name"] for each in entries if isinstance(each, dict) and "name" in each], []
    for choice in choices:
        before = request.composer.config([*first, *choice], own_data)["train"].get("metrics") or []
        before = before if isinstance(before, list) else [before]
        # A recorded command that is given its functions again already names them.
        kept = [
            e for e in before if e not in entries and not (isinstance(e, dict) and e.get("name") in names)
        ]
        values.append([*kept, *entries])
    return override(METRICS, *values)


def _cell_requests(composer: Composer, lines: list[str], grids: list[GridAxes]) -> list[Request]:
    """Returns the requests for each point of these grids in turn."""
    requests = []
    for axes in grids:
        for point in itertools.product(*axes.values()):
            named = {key.lstrip("+"): spelled(key, pair[1]) for key, pair in zip(axes, point, strict=True)}
            own = composer.requests([*lines, *(override(*pair) for pair in point)])
            requests += [each._replace(named=each.named | named) for each in own]
    return requests


def compose_call(
    settings: Overrides,
    grid: ParamGrid,
    passed: Passed,
    components: Mapping[str, Any],
    metrics: Any,
    config_dir: Folder,
    config_name: str,
) -> Call:
    """Composes the arguments of `basinlab.run`, which describes them.

    Args:
        settings: A dictionary of settings, or a list of overrides.
        grid: The values to sweep over.
        passed: The data. The objects are added to it.
        components: The model, loss, optimizer and order by their group, or None for each that is not given.
        metrics: More entries for `train.metrics`, or None.
        config_dir: A folder of the user's config files.
        config_name: The name of the primary config.

    Returns:
        The call.
    """
    given = {group: value for group, value in components.items() if value is not None}
    lines = _lines(settings, passed.objects)
    added = [override(*_setting(group, value, passed.objects)) for group, value in given.items()]
    grids = _grids(grid, passed.objects)
    with faults():
        swept = {parsed(line).key_or_group for line in lines if parsed(line).is_sweep_override()}
        swept |= {key for axes in grids for key in axes}
        fixed = [key for key in COMPONENTS if isinstance(settings, Mapping) and key in settings]
        for group in (*given, *fixed):
            if swept & {group, f"{group}._target_"} or (group in given and group in fixed):
                raise InputError(f"{group} is given twice; give it as {group}=, in the settings or in grid=")
        # One override can sweep over built-in names, or over objects, but not over a mixture of the two.
        one_command = len(grids) == 1 and all(len(dict(pairs)) == 1 for pairs in grids[0].values())
        if one_command:
            added += [override(pairs[0][0], *(value for _, value in pairs)) for pairs in grids[0].values()]
        keys = {parsed(line).get_key_element() for line in added}
        lines = [*(line for line in lines if parsed(line).get_key_element() not in keys), *added]
        composer = Composer(config_dir, config_name)
        requests = list(composer.requests(lines)) if one_command else _cell_requests(composer, lines, grids)
        if entries := [] if metrics is None else _metric_entries(metrics, passed.objects):
            extended = [_metrics_line(request, entries, passed.data is not None) for request in requests]
            requests = [
                request._replace(lines=_with_metrics(request.lines, line))
                for request, line in zip(requests, extended, strict=True)
            ]
            if one_command := one_command and len(set(extended)) == 1:
                lines = _with_metrics(lines, extended[0])
    WATCHER.get()(call := Call(lines, requests, passed, one_command))
    return call
