"""Hands the cells to one of Hydra's launchers or sweepers, such as joblib or Optuna.

Each job stores its own cell. The sweep is then put together from the store, as when a command is run again.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import IntervalSweep, Override
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from basinlab.config.compose import Composed, Composer, Request, faults
from basinlab.config.grammar import parsed, values_of
from basinlab.config.grid import latest, swept_names
from basinlab.config.hydra_internals import Callbacks
from basinlab.config.quoting import quoted
from basinlab.errors import InputError
from basinlab.report.terminal import Terminal
from basinlab.runner.arguments import Passed
from basinlab.runner.objective import SearchObjective
from basinlab.runner.planning.plan import plan
from basinlab.runner.training.running import run_cells


def chosen(request: Request, plugin: str) -> bool:
    """Whether the request chooses a "launcher" or a "sweeper" other than Hydra's basic one."""
    return request.hydra.runtime.choices[f"hydra/{plugin}"] != "basic"


def _unresolved(node: Any) -> Any:
    return OmegaConf.to_container(node, resolve=False, enum_to_str=True)


@dataclass(frozen=True)
class _Task:
    """What a job runs, perhaps in another process."""

    cell: Callable[[list[str], int], Composed]  # from the job's overrides and its number
    passed: Passed
    origin: dict[str, str]
    objective: SearchObjective | None = None

    def __call__(self, config: DictConfig) -> float | None:
        hydra = HydraConfig.get()
        cells = plan([self.cell(_unresolved(hydra.overrides.task), hydra.job.num)], self.passed)
        sweep = run_cells(cells, [], self.origin, Terminal(quiet=True), write_sweep=False)
        return self.objective.score(sweep.listing(0)) if self.objective else None


@contextmanager
def _hydra(request: Request, lines: Sequence[str]) -> Iterator[tuple[DictConfig, dict[str, Any]]]:
    """Hydra's own files for each job go in a folder that is removed, unless the user has named one."""
    loader = request.composer.loader
    with tempfile.TemporaryDirectory(prefix=".hydra-jobs-", dir=".") as folder:
        named = not str(_unresolved(request.hydra.sweep)["dir"]).startswith("multirun/")
        settings = [
            "hydra.job.chdir=false",
            "hydra.output_subdir=.hydra",
            "hydra.sweep.subdir=${hydra.job.num}",
        ]
        settings += ["hydra/hydra_logging=none", "hydra/job_logging=none"]
        settings += [] if named else [f"hydra.sweep.dir={quoted(str(Path(folder).resolve()))}"]
        config = loader.load_configuration(
            request.composer.config_name, [*lines, *settings], RunMode.MULTIRUN
        )
        yield config, {"config": config, "hydra_context": HydraContext(loader, Callbacks(config))}


def launch(request: Request, cells: Sequence[Composed], passed: Passed, origin: dict[str, str]) -> None:
    """Trains these cells of a grid with the request's launcher."""
    task = _Task(lambda lines, number: cells[number], passed, origin)
    with _hydra(request, cells[0].overrides) as (_, arguments):
        launcher = Plugins.instance().instantiate_launcher(task_function=task, **arguments)
        jobs = [[line for line in cell.overrides if not parsed(line).is_hydra_override()] for cell in cells]
        for job in launcher.launch(jobs, initial_job_idx=0):
            job.return_value  # noqa: B018 (raises what the job raised)


def _trial(
    composer: Composer,
    settings: Sequence[str],
    keys: Sequence[str],
    own_data: bool,
    lines: list[str],
    number: int,
) -> Composed:
    """The cell for one point of a search over `keys`. `settings` are the overrides of Hydra itself."""
    overrides = latest(lines)
    swept = {name: overrides[key].get_value_element_as_str() for key, name in swept_names(keys).items()}
    with faults():
        return Composed(tuple(lines), swept, composer.config([*settings, *lines], own_data, number))


def _examples_of(override: Override) -> list[str]:
    """Every choice of a searched key, or the middle of its interval or range."""
    if isinstance(span := override.value(), IntervalSweep):
        low, high = span.start or 0, span.end or 0
        return [str((low + high) // 2 if isinstance(span.start, int) else (low + high) / 2)]
    values = values_of(override)
    return values if override.is_choice_sweep() else [values[len(values) // 2]]


class Search:
    """A sweep whose cells are chosen by one of Hydra's sweepers, such as Optuna."""

    def __init__(self, request: Request, passed: Passed) -> None:
        self.request, self._passed, self.objective = request, passed, SearchObjective.of(request)
        if request.sweep.together:
            raise InputError("sweep.together is for grids, and not for a sweeper that chooses its own values")
        self._searched = {
            key: each for key, each in latest(request.lines).items() if each.is_sweep_override()
        }
        fixed = [line for line in request.lines if not parsed(line).is_sweep_override()]
        self._hydras = [line for line in fixed if parsed(line).is_hydra_override()]
        self._fixed = [line for line in fixed if line not in self._hydras]
        self._cell = partial(
            _trial, request.composer, self._hydras, list(self._searched), passed.data is not None
        )

    @property
    def repeatable(self) -> bool:
        """Whether the search chooses the same cells again: it takes a seed, and continues no stored study."""
        sweeper = self.request.hydra.sweeper
        return "seed" in sweeper.get("sampler", {}) and not sweeper.get("storage")

    @property
    def settings(self) -> list[Any]:
        """All that decides which cells are chosen, apart from their results."""
        space = sorted(str(each.input_line) for each in self._searched.values())
        return [space, _unresolved(self.request.hydra.sweeper), self.objective.name]

    def examples(self) -> list[Composed]:
        """Cells of the search space that between them use every choice, and so read every input."""
        values = {key: _examples_of(each) for key, each in self._searched.items()}
        return [
            self._cell([*(f"{key}={v[i % len(v)]}" for key, v in values.items()), *self._fixed], 0)
            for i in range(max(map(len, values.values()), default=1))
        ]

    def run(self, origin: dict[str, str]) -> list[Composed]:
        """Lets the sweeper choose and train cells, and returns those that it chose."""
        lines = [  # the sweeper's parser knows no geomspace
            f"{each.get_key_element()}={','.join(values_of(each))}" if each.is_choice_sweep() else line
            for line in self.request.lines
            for each in [parsed(line)]
        ]
        task = _Task(self._cell, self._passed, origin, self.objective)
        with _hydra(self.request, [*self._hydras, *self._fixed]) as (config, arguments):
            settings = config.hydra.sweeper
            settings.params = None  # they are among the lines
            if "direction" in settings:
                settings.direction = self.objective.direction
            if self.repeatable and settings.sampler.seed is None:
                settings.sampler.seed = 0
            folder = Path(config.hydra.sweep.dir)
            before = {file: file.stat().st_mtime_ns for file in folder.glob("*/.hydra/overrides.yaml")}
            sweeper = Plugins.instance().instantiate_sweeper(task_function=task, **arguments)
            sweeper.sweep([line for line in lines if not parsed(line).is_hydra_override()])
            tried = {
                int(file.parents[1].name): _unresolved(OmegaConf.load(file))
                for file in folder.glob("*/.hydra/overrides.yaml")
                if file.stat().st_mtime_ns != before.get(file)
            }
        return [self._cell(tried[number], number) for number in sorted(tried)]
