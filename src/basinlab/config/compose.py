"""Composes overrides into one config for each cell, in the order that Hydra would give the cells.

Hydra composes once for each choice of groups, and the value overrides are applied once for each top-level
node. That gives the same configs as composing each cell separately, in far less time.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import ValueType
from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BeforeValidator
from yaml import YAMLError

from basinlab.config.grammar import parsed, values_of
from basinlab.config.grid import grid, latest, overridden
from basinlab.config.hydra_internals import ConfigLoaderImpl, Hydra, apply_overrides, overrides_and_repository
from basinlab.config.quoting import quoted
from basinlab.config.schema import Node, Text
from basinlab.config.search_path import search_path
from basinlab.config.spec import dotted, unknown_key, validated
from basinlab.data.standard import installed_or
from basinlab.errors import InputError

OmegaConf.register_new_resolver("installed_or", installed_or, replace=True)  # for a study's choice of data

ONE_CHOICE = ("data", "model", "loss", "optimizer", "order", "init", "executor", "experiment")  # groups


def _nested(keys: Any) -> Any:
    return [keys] if isinstance(keys, list) and keys and isinstance(keys[0], str) else keys or ()


class SweepSpec(Node):
    """The `sweep` node, whose settings apply to the sweep as a whole."""

    together: Annotated[tuple[tuple[str, ...], ...], BeforeValidator(_nested)] = ()
    objective: str | None = None
    expect: Text | None = None  # the fingerprint in a recorded command


@dataclass(frozen=True)
class Composed:
    """One cell's config, before it is validated.

    Attributes:
        overrides: The overrides that give this cell alone.
        swept: The keys that were given several values, each with this cell's value as it was written.
        config: The composed config, with its interpolations resolved.
    """

    overrides: tuple[str, ...]
    swept: dict[str, str]
    config: dict[str, Any]


class Request(NamedTuple):
    """One experiment's sweep with the user's overrides, before it is expanded into cells.

    Attributes:
        composer: The composer that can find the experiment's file.
        lines: The experiment's own sweep, merged with the user's overrides.
        named: The key `experiment` with its value, if the command names several experiments.
        sweep: The `sweep` node.
        hydra: Hydra's own node.
    """

    composer: "Composer"
    lines: list[str]
    named: dict[str, str]
    sweep: SweepSpec
    hydra: DictConfig


@contextmanager
def faults() -> Iterator[None]:
    """Turns the exceptions of Hydra, OmegaConf and YAML into an InputError of one line."""
    try:
        yield
    except InputError:
        raise
    except MissingConfigException as error:
        group, _, choice = (error.missing_cfg_file or "").rpartition("/")
        if not error.options:
            raise InputError(str(error).splitlines()[0]) from None
        raise InputError(f"{group}={choice} is unknown; {group} takes {', '.join(error.options)}") from None
    except (HydraException, OmegaConfBaseException, YAMLError, ValueError) as error:
        raise InputError(" ".join(str(error).strip().splitlines()[:2])) from None


@contextmanager
def _as_hydras_job(config: DictConfig) -> Iterator[None]:
    """Lets `${hydra:…}` read this config, and then restores that of any Hydra program that called us."""
    current = HydraConfig.instance()
    before = current.cfg
    current.cfg = config  # type: ignore[assignment]
    try:
        yield
    finally:
        current.cfg = before


def _top_key(line: str) -> str:
    return parsed(line).key_or_group.partition(".")[0]


class Composer:
    """Composes configs without Hydra's global state, so it works repeatedly and inside another Hydra program.

    Args:
        config_dir: A folder of the user's config files, which is searched before the built-in one.
        config_name: The name of the primary config.
        experiments: One more folder of experiment files.
        resolved: OmegaConf's cache, which the cells share so that `${now:…}` is the same in all of them.
    """

    def __init__(
        self,
        config_dir: str | os.PathLike[str] | None = None,
        config_name: str = "config",
        experiments: Path | None = None,
        resolved: dict[str, Any] | None = None,
    ) -> None:
        self.config_dir, self.config_name, self.experiments = config_dir, config_name, experiments
        self._resolved = defaultdict(dict) if resolved is None else resolved
        self.loader = ConfigLoaderImpl(search_path(config_dir, experiments))
        self.hydra = Hydra("basinlab", self.loader)
        self._repository = cache(self._load_repository)
        self._base, self._nodes = cache(self._compose_groups), cache(self._overridden)

    def __reduce__(self) -> tuple[Any, ...]:
        """Makes the composer picklable, because a launcher sends it to other processes."""
        return Composer, (self.config_dir, self.config_name, self.experiments, self._resolved)

    def _compose_groups(self, lines: tuple[str, ...]) -> tuple[dict[str, Any], DictConfig]:
        """Returns the job's config as plain containers, and the whole config with Hydra's own node."""
        config = self.loader.load_configuration(self.config_name, list(lines), RunMode.RUN)
        plain: Any = OmegaConf.to_container(config)
        del plain["hydra"]
        return plain | {"experiment": config.hydra.runtime.choices.get("experiment")}, config

    def _load_repository(self, searchpath: tuple[str, ...]) -> Any:
        return overrides_and_repository(self.loader, self.config_name, [*searchpath])[1]

    def _is_group(self, key: str, searchpath: tuple[str, ...]) -> bool:
        return self._repository(searchpath).group_exists(key)

    def _groups(self, lines: Sequence[str]) -> tuple[str, ...]:
        """The overrides that Hydra must compose: its own settings, and the choices of groups.

        A dictionary is a value, also where its key names a group.
        """
        searchpath = tuple(line for line in lines if parsed(line).key_or_group == "hydra.searchpath")
        return tuple(
            line
            for line in lines
            if _top_key(line) == "hydra"
            or (
                self._is_group(parsed(line).key_or_group, searchpath)
                and not isinstance(parsed(line).value(), dict)
            )
        )

    def _overridden(
        self, groups: tuple[str, ...], keys: tuple[str, ...], lines: tuple[str, ...]
    ) -> dict[str, Any]:
        """Returns the top-level nodes in `keys`, with the overrides applied to them."""
        base, whole = self._base(groups)
        config = OmegaConf.create({key: base[key] for key in keys if key in base})
        OmegaConf.set_struct(config, True)
        for override in map(parsed, lines):
            try:
                with _as_hydras_job(whole):
                    apply_overrides([override], config)
            except ConfigCompositionException as error:
                if not str(error).startswith("Could not override"):
                    raise
                known = list(dotted(base))
                named = dotted({override.key_or_group: override.value()})
                raise unknown_key(
                    next((k for k in named if k not in known), override.key_or_group), known
                ) from None
        return OmegaConf.to_container(config)  # type: ignore[return-value]

    def _tree(self, lines: Sequence[str]) -> dict[str, Any]:
        """Returns a config with unresolved interpolations. Cells share its nodes, so do not change them."""
        groups, by_key = self._groups(lines), defaultdict(list)
        base, values = self._base(groups)[0], tuple(line for line in lines if line not in groups)
        for line in values:
            by_key[_top_key(line)].append(line)
        tree = dict(base)
        for key, own in by_key.items():
            # An override that meets an interpolation follows it, perhaps into another node.
            if "${" in repr([base.get(key), *(parsed(line).value() for line in own[:-1])]):
                return self._overridden(groups, tuple(base), values)
            node = self._nodes(groups, (key,), tuple(own))
            tree = tree | node if node else {name: value for name, value in tree.items() if name != key}
        return tree

    def _job(self, lines: Sequence[str], number: int) -> DictConfig:
        """Returns the whole config that Hydra's launcher makes for job `number`. It takes about 0.1 s."""
        spelled = [
            f"{each.get_key_element()}={each.get_value_element_as_str()}" for each in map(parsed, lines)
        ]
        config = self.loader.load_configuration(self.config_name, spelled, RunMode.RUN)
        OmegaConf.set_cache(config, self._resolved)
        config.hydra.mode, config.hydra.job.id, config.hydra.job.num = RunMode.MULTIRUN, number, number
        with _as_hydras_job(config):
            folder = Path(str(config.hydra.sweep.dir), str(config.hydra.sweep.subdir))
        config.hydra.runtime.output_dir = str(folder.absolute())
        self._resolved.update(OmegaConf.get_cache(config))
        return config

    def _resolve(self, lines: Sequence[str], number: int = 0, key: str | None = None) -> Any:
        """Returns the config, or one top-level node of it, with its interpolations resolved."""
        tree = self._tree(lines)
        wanted = tree if key is None else tree.get(key)
        if not re.search(r"\$\{|\?\?\?", repr(wanted)):  # resolving is most of a cell's cost
            return wanted
        varies_by_job = re.search(r"\$\{\s*hydra\s*:(?!runtime\.(cwd|choices))", repr(tree))
        whole = self._job(lines, number) if varies_by_job else self._base(self._groups(lines))[1]
        config = OmegaConf.create(tree)
        OmegaConf.set_cache(config, self._resolved)
        with _as_hydras_job(whole):
            node = config if key is None else config[key]
            plain = OmegaConf.to_container(node, resolve=True, throw_on_missing=True)
        self._resolved.update(OmegaConf.get_cache(config))
        return plain

    def config(self, lines: Sequence[str], own_data: bool = False, number: int = 0) -> dict[str, Any]:
        """Composes the config of one cell.

        Args:
            lines: The cell's overrides, each with a single value.
            own_data: Whether the data is passed from Python.
            number: The cell's position in its grid, which `${hydra:job.num}` reads.

        Returns:
            The config as nested dictionaries, with its interpolations resolved.
        """
        plain = self._resolve(lines, number)
        data = plain.get("data")
        own_data = isinstance(data, dict) and (own_data or bool(data.get("_target_")))
        if own_data and data.get("name") != "file" and "data=file" not in lines:
            # A user's data gets a file's defaults, and not those of whichever task it stands in for.
            tasks = [line for line in self._groups(lines) if parsed(line).key_or_group == "data"]
            return self.config([*(line for line in lines if line not in tasks), "data=file"], number=number)
        plain.pop("sweep", None)
        if plain.get("name") is None:
            plain["name"] = plain["experiment"] or "basinlab"
        return plain

    def _finding(self, experiment: str) -> tuple["Composer", list[str]]:
        """Returns a composer that finds an experiment, given by name or by path, and the override for it."""
        value = parsed(experiment).value()
        if not (isinstance(value, str) and value.endswith((".yaml", ".yml"))):
            return self, [experiment]
        file = Path(value).expanduser()
        if file.suffix != ".yaml" or not file.is_file():
            raise InputError(f"experiment={value}: there is no such file, or its name does not end in .yaml")
        composer = Composer(self.config_dir, self.config_name, file.parent, self._resolved)
        return composer, [f"experiment={quoted(file.stem)}"]

    def _spelled_out(self, line: str) -> str:
        """Returns the override with its names quoted, and any `glob()` replaced by its matches."""
        override = parsed(line)
        if override.value_type != ValueType.GLOB_CHOICE_SWEEP:
            return str(override.input_line)
        choices = values_of(replace(override, config_loader=self.loader))
        return f"{override.get_key_element()}=choice({','.join(choices)})"

    def requests(self, lines: Sequence[str]) -> Iterator[Request]:
        """Yields a request for each experiment named. The overrides take precedence over its own sweep."""
        lines = [self._spelled_out(line) for line in lines]
        for each in map(parsed, lines):
            if each.key_or_group in ONE_CHOICE and isinstance(each.value(), list):  # Hydra would merge them
                raise InputError(
                    f"{each.input_line}: {each.key_or_group} takes one value, and not a list. To sweep over "
                    "them, leave out the brackets"
                )
        chosen = [line for line in lines if parsed(line).key_or_group == "experiment"]
        rest = [line for line in lines if line not in chosen]
        for line in rest:
            if parsed(line).is_hydra_override() and parsed(line).is_sweep_override():
                raise InputError(f"{line}: Hydra's own settings take one value for the whole sweep")
        fixed = [str(each.input_line) for each in latest(rest).values() if not each.is_sweep_override()]
        for experiment, named in grid([line.lstrip("+") for line in chosen]):
            composer, experiment = self._finding(experiment[0]) if experiment else (self, [])
            hydra = composer._base((*experiment, *composer._groups(fixed)))[1].hydra
            params = [composer._spelled_out(line) for line in _params(hydra)]
            merged = [
                str(each.input_line) for each in latest([*experiment, *overridden(params, rest)]).values()
            ]
            own = [line for line in merged if _top_key(line) == "sweep"]
            if swept := [line for line in own if parsed(line).is_sweep_override()]:
                raise InputError(f"{swept[0]}: it takes one value for the whole sweep; write a list as [a,b]")
            node = composer._resolve([*experiment, *composer._groups(fixed), *own], key="sweep")
            yield Request(composer, merged, named, validated(SweepSpec, node or {}, "sweep."), hydra)

    def spread(self, request: Request, own_data: bool = False) -> list[Composed]:
        """Expands a request into the cells of its grid. `own_data` is as for `config`."""
        cells = list(grid(request.lines, request.sweep.together))
        for cell, swept in cells:
            chooses_data = "data" in swept and not swept["data"].startswith("{")
            if chooses_data and (own_data or self._tree(cell).get("data", {}).get("_target_")):
                raise InputError("data is swept, but your own data takes the place of each choice")
        for groups in {self._groups(cell) for cell, _ in cells}:
            if _params(self._base(groups)[1].hydra) != _params(request.hydra):
                raise InputError(
                    f"one of {', '.join(groups)} brings a sweep of its own; put that in an experiment"
                )
        return [
            Composed(tuple(cell), request.named | swept, self.config(cell, own_data, number))
            for number, (cell, swept) in enumerate(cells)
        ]

    def cells(self, lines: Sequence[str], own_data: bool = False) -> list[Composed]:
        """Returns the cells of every experiment that the overrides name. `own_data` is as for `config`."""
        with faults():
            return [cell for each in self.requests(lines) for cell in each.composer.spread(each, own_data)]


def _params(hydra: DictConfig) -> list[str]:
    params: Any = OmegaConf.to_container(hydra.sweeper, resolve=False)
    return [f"{key}={value}" for key, value in (params.get("params") or {}).items()]
