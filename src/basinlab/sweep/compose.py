"""Overrides → one composed config for each cell, in Hydra's order.

Hydra composes once for each choice of groups, and the value overrides are applied to copies. That gives the
same configs as a composition for each cell, some 50 times sooner.
"""

import copy
import itertools
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import (
    ConfigCompositionException,
    HydraException,
    MissingConfigException,
    OverrideParseException,
)
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from basinlab.errors import InputError
from basinlab.sweep.spec import dotted, unknown_key

MAX_CELLS = 100_000

_PACKAGE = Path(__file__).parents[1]
HOME = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1]  # in a wheel, or in a checkout


class ExperimentSource(FileConfigSource):
    """Shows a folder of files as the config group `experiment`."""

    @staticmethod
    def scheme() -> str:
        return "basinlab-experiments"

    def load_config(self, config_path: str) -> ConfigResult:
        return super().load_config(config_path.removeprefix("experiment/"))

    def is_group(self, config_path: str) -> bool:
        return config_path in ("", "experiment")

    def is_config(self, config_path: str) -> bool:
        return config_path.startswith("experiment/") and super().is_config(
            config_path.removeprefix("experiment/")
        )

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        if config_path == "experiment":
            return (
                []
                if results_filter == ObjectType.GROUP
                else sorted(f.stem for f in Path(self.path).glob("*.yaml"))
            )
        return ["experiment"] if not config_path and results_filter != ObjectType.CONFIG else []


@dataclass(frozen=True)
class Composed:
    overrides: tuple[str, ...]
    swept: dict[str, str]  # the keys that were given several values, each with this cell's as it was written
    config: dict[str, Any]


@cache
def _parsed(line: str) -> Override:
    try:
        return OverridesParser.create().parse_override(line)
    except OverrideParseException as error:
        hint = "write key=value, and quote a value with spaces or brackets in it: \"key='a (b)'\""
        raise InputError(
            f"cannot read the override {line!r} ({str(error).splitlines()[0]}); {hint}"
        ) from None


def _values(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if not override.is_discrete_sweep():
        raise InputError(
            f"{override.input_line}: a sweep takes a list of values or a range(), not an interval"
        )
    values = list(itertools.islice(override.sweep_string_iterator(), MAX_CELLS + 1))
    if not values:
        raise InputError(f"{override.input_line} gives no values")
    return values


def _grid(lines: Sequence[str]) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Every combination, the last key changing fastest. A later override replaces an earlier one's values."""
    last = {_parsed(line).key_or_group: _parsed(line) for line in lines}
    axes = {key: _values(override) for key, override in last.items()}
    if math.prod(map(len, axes.values())) > MAX_CELLS:
        raise InputError(f"the sweep has more than {MAX_CELLS:,} cells; give fewer values, or split it")
    swept = [key for key, values in axes.items() if len(values) > 1]
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        cell = [
            f"{each.get_key_element()}={chosen[key]}" if key in swept else each.input_line
            for key, each in last.items()
        ]
        yield cell, {key: chosen[key] for key in swept}  # type: ignore[misc]


class Composer:
    """Independent of Hydra's global state, so it works many times over and inside another Hydra program."""

    def __init__(self, config_dir: str | os.PathLike[str] | None = None, config_name: str = "config") -> None:
        path = create_config_search_path(str(HOME / "conf"))
        built_in = SearchPathQuery(provider="main")
        SourcesRegistry.instance().register(ExperimentSource)
        path.append("experiments", f"{ExperimentSource.scheme()}://{HOME / 'experiments'}", built_in)
        if config_dir is not None:  # ahead of the built-in files, which would otherwise hide the user's
            if not Path(config_dir).is_dir():
                raise InputError(f"the config folder {config_dir} does not exist")
            path.prepend("command-line", f"file://{Path(config_dir).resolve()}", built_in)
        self.loader, self.config_name = ConfigLoaderImpl(path), config_name
        self.hydra = Hydra("basinlab", self.loader)
        self._is_group = cache(self.loader.repository.group_exists)
        self._base = cache(self._compose_groups)

    @contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except MissingConfigException as error:
            group, _, choice = (error.missing_cfg_file or "").rpartition("/")
            if not error.options:
                raise InputError(str(error).splitlines()[0]) from None
            raise InputError(
                f"{group}={choice} is unknown; {group} takes {', '.join(error.options)}"
            ) from None
        except (HydraException, OmegaConfBaseException, YAMLError) as error:
            raise InputError(" ".join(str(error).strip().splitlines()[:2])) from None

    def _compose_groups(self, lines: tuple[str, ...]) -> tuple[DictConfig, list[str]]:
        """The job's config, and the sweep that it carries."""
        config = self.loader.load_configuration(self.config_name, list(lines), RunMode.RUN)
        hydra = config.hydra
        choices = hydra.runtime.choices
        for plugin in ("launcher", "sweeper"):
            if choices[f"hydra/{plugin}"] != "basic":
                raise InputError(
                    f"hydra/{plugin} takes basic: basinlab runs the cells itself, as `executor` says"
                )
        params = [f"{key}={value}" for key, value in (hydra.sweeper.params or {}).items()]
        with open_dict(config):
            config.experiment = choices.get("experiment")
            del config["hydra"]
        return config, params

    def _split(self, lines: Sequence[str]) -> tuple[tuple[str, ...], list[Override]]:
        """What Hydra must compose, and the values."""
        parsed = [_parsed(line) for line in lines]
        whole = [each.is_hydra_override() or self._is_group(each.key_or_group) for each in parsed]
        return tuple(itertools.compress(lines, whole)), [
            each for each, w in zip(parsed, whole, strict=True) if not w
        ]

    def config(self, lines: Sequence[str], own_data: bool = False) -> dict[str, Any]:
        groups, values = self._split(lines)
        config = copy.deepcopy(self._base(groups)[0])
        for override in values:
            try:
                ConfigLoaderImpl._apply_overrides_to_config([override], config)
            except ConfigCompositionException as error:
                if not str(error).startswith("Could not override"):
                    raise
                known: Any = OmegaConf.to_container(config)
                raise unknown_key(override.key_or_group, list(dotted(known))) from None
        plain: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        data = plain.get("data")
        if isinstance(data, dict) and (own_data or data.get("_target_")) and data.get("name") != "file":
            # A user's data gets a file's defaults, and not those of whichever task it stands in for.
            return self.config(
                [*(line for line in lines if _parsed(line).key_or_group != "data"), "data=file"]
            )
        if plain.get("name") is None:
            plain["name"] = plain["experiment"] or "basinlab"
        return plain

    def cells(self, lines: Sequence[str], own_data: bool = False) -> list[Composed]:
        """Each experiment's own sweep is kept, also when several are named; the overrides win over it."""
        cells = []
        with self.faults():
            chosen = [line for line in lines if _parsed(line).key_or_group == "experiment"]
            rest = [line for line in lines if line not in chosen]
            for experiment, named in _grid([line.lstrip("+") for line in chosen]):
                fixed = [line for line in self._split(rest)[0] if not _parsed(line).is_sweep_override()]
                for cell, swept in _grid([*experiment, *self._base((*experiment, *fixed))[1], *rest]):
                    cells.append(Composed(tuple(cell), named | swept, self.config(cell, own_data)))
        return cells
