"""Trains a bundle's sweep again, from its stored data, settings and initial weights, with its own code."""

import os
import runpy
import shlex
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

from basinlab.build.metrics import build_metrics
from basinlab.build.objects import PASSED
from basinlab.build.targets import Targets
from basinlab.config.compose import Composer
from basinlab.config.spec import Spec, dotted, parse
from basinlab.engine.part import trace
from basinlab.errors import BasinlabError, InputError, one_line
from basinlab.measurements.kit.base import CellContext
from basinlab.measurements.kit.results import Results
from basinlab.measurements.registry import MEASUREMENTS
from basinlab.report.agreement import Agreement, agreement, show_agreement
from basinlab.report.terminal import Terminal
from basinlab.runner import keys
from basinlab.runner.arguments import WATCHER, Call
from basinlab.runner.measuring import resolve_asked
from basinlab.runner.planning.plan import SCHEMA, Cell
from basinlab.runner.planning.provenance import environment
from basinlab.runner.planning.resolve import own_components
from basinlab.runner.publishing import publish
from basinlab.runner.rebuilding import check_own_code, given_targets, stored_context
from basinlab.runner.sources import targets_in
from basinlab.runner.training.running import run_cells
from basinlab.store import records
from basinlab.store.bundles import Bundle
from basinlab.store.location import Location, redacted
from basinlab.store.records import Listing


@dataclass(frozen=True, eq=False, kw_only=True)
class _StoredCell(Cell):
    """A cell whose config is a stored one. `requested` gives only its study, its store and its executor."""

    listing: Listing

    @property
    def asked(self) -> dict[str, dict[str, Any]]:
        return self.listing.asked

    @cached_property
    def config(self) -> dict[str, Any]:
        here = {"executor": self.requested.executor, **self.settings}
        return self.listing.config | dotted({key: node.model_dump(mode="json") for key, node in here.items()})


@contextmanager
def _importing_from(folder: Path, unloaded: Iterable[str] = ()) -> Iterator[None]:
    """Works in a folder of source files. They hide any loaded modules of the same names, and leave none.

    The modules in `unloaded` are hidden too, so that they must be found again.
    """
    tops = {*unloaded} | {
        path.stem for path in folder.iterdir() if path.suffix == ".py" or any(path.glob("**/*.py"))
    }
    tops -= {*sys.stdlib_module_names, "__main__", "basinlab"}

    def take_out() -> dict[str, Any]:
        return {name: sys.modules.pop(name) for name in [*sys.modules] if name.partition(".")[0] in tops}

    hidden = take_out()
    sys.path.insert(0, str(folder))
    invalidate_caches()
    try:
        with chdir(folder):
            yield
    finally:
        sys.path.remove(str(folder))
        take_out()
        sys.modules.update(hidden)


def _code_targets(listing: Listing) -> list[str]:
    """The function that made the data is not needed, because the data is stored."""
    return [*targets_in({key: value for key, value in listing.config.items() if not key.startswith("data.")})]


def _context(results: Results, cell: int, targets: Targets) -> CellContext:
    """Rebuilds a cell with its metrics, and refuses code that is known to differ from what was trained."""
    context, own = stored_context(results, cell, targets), results.files(cell).json(records.CELL)["own_code"]
    if own and not own["opaque"]:
        check_own_code(results, cell, context.job, "restore the code as it was")
    metrics = build_metrics(context.spec.train.metrics, context.job.program.optimizer, context.data, targets)
    return replace(context, job=replace(context.job, metrics=metrics))


def check_source(results: Results, folder: Path, installed: Collection[str]) -> None:
    """Raises an InputError unless a folder and the `installed` packages rebuild each importable cell."""
    tops = {name.partition(".")[0] for name in targets_in(results.configs)}
    with _importing_from(folder, tops - {*installed}):
        targets = Targets()
        for each in results.trained:
            names = _code_targets(each)
            if names and not any(name.startswith((PASSED, "__main__.")) for name in names):
                _context(results, each.cell, targets)


def _cells(results: Results, targets: Targets, store: str) -> list[Cell]:
    defaults, cells = Composer().config([]), list[Cell]()
    for number, listing in enumerate(results.trained):
        requested: Spec = parse(defaults | {"name": listing.config["name"], "store": store}, SCHEMA)
        context = replace(_context(results, listing.cell, targets), number=number)
        # A measurement that is newer than the bundle stays off.
        resolve_asked({name: {"enabled": False} for name in MEASUREMENTS} | listing.asked, context)
        key = keys.digest(os.urandom(16).hex())  # so that no stored result can stand in for the training
        own = keys.own_code(context.job, trace(context.job)[0], own_components(context.spec))
        cells.append(
            _StoredCell(
                **vars(context),
                requested=requested,
                name=listing.name,
                key=key,
                family=key,
                own_code=own,
                listing=listing,
            )
        )
    return cells


class _Finished(BaseException):
    """Ends the bundle's script. It is no Exception, so that the script does not catch it."""


def _from_script(results: Results, store: str, train: Callable[[list[Cell]], Agreement]) -> Agreement:
    """Runs the bundle's script up to the call of `run` that made the sweep, and trains with its objects."""
    (path, *arguments), found = shlex.split(results.provenance["script"]), list[Agreement | BasinlabError]()
    script, words = Path(path).name, shlex.split(results.provenance["command"])
    why = "it made no call of basinlab.run with the sweep's settings"

    def watch(call: Call) -> None:
        nonlocal why
        free = ("store", "executor", *MEASUREMENTS)
        if all(redacted(line) in words or line.lstrip("+").startswith(free) for line in call.overrides):
            try:
                cells = _cells(results, Targets(call.passed.objects), store)
            except InputError as error:  # a script can make several sweeps, with other objects
                why = str(error)
                return
            try:
                found.append(train(cells))
            except BasinlabError as error:
                found.append(error)
            raise _Finished

    before, argv, sys.argv = WATCHER.set(watch), sys.argv, [script, *arguments]
    try:
        runpy.run_path(script, run_name="__main__")
    except (Exception, SystemExit) as error:
        why = f"it stopped with {one_line(error)}. Files that it reads must be packed with --include"
    except _Finished:
        pass
    finally:
        WATCHER.reset(before)
        sys.argv = argv
    if not found:
        raise InputError(f"the bundle's script {script} did not give the objects of the sweep: {why}")
    if isinstance(found[0], BasinlabError):
        raise found[0]
    return found[0]


def _given(results: Results, objects: Mapping[str, Any]) -> Targets:
    entries = [entry for config in results.configs for entry in config.get("train.metrics") or ()]
    functions = objects.get("metrics") or {}
    held = {
        e["_target_"]: functions[e["name"]] for e in entries if isinstance(e, dict) and e["name"] in functions
    }
    return given_targets(results, held, objects)


def reproduce(
    bundle: str | os.PathLike[str],
    store: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    **objects: Any,
) -> Agreement:
    """Trains a bundle's sweep again on this machine, and compares the results. It runs the bundle's code.

    Args:
        bundle: The file that `basinlab.bundle` wrote.
        store: Where to store the new sweep. By default `MLFLOW_TRACKING_URI`, or else the folder `results`.
        quiet: Whether to print nothing.
        **objects: The `model`, `loss`, `optimizer`, `order` or dictionary of `metrics` that was passed to
            `run`. They are needed only if the bundle has no script that makes them.

    Returns:
        The `verdict`, tables of how far the `cells` and the `results` agree, and the new sweep's `sweep_id`.

    Raises:
        InputError: The code is missing, or is not the code that was trained.

    Example:
        >>> _ = basinlab.bundle(sweep, "paper.zip")
        >>> basinlab.reproduce("paper.zip", quiet=True).verdict
        'identical'
    """
    packed, terminal, location = Bundle(bundle), Terminal(quiet), Location.of(store)
    results = Results.read(packed, records.find_sweep(packed, None))
    if not results.trained:
        raise InputError(f"every cell in {bundle} failed, so there is nothing to compare")
    origin = {"command": shlex.join(["basinlab", "reproduce", os.fspath(bundle)]), "directory": os.getcwd()}
    origin |= environment() | {"reproduces": results.id}
    targets, where = _given(results, objects), location.uri

    def train(cells: list[Cell]) -> Agreement:
        again = run_cells(cells, results.varied, origin, terminal)
        publish(again, terminal, show=False)
        return agreement(results, again)

    with (
        tempfile.TemporaryDirectory() as folder,
        _importing_from(source := packed.unpack_source(Path(folder))),
    ):
        missing = [name for each in results.trained for name in _code_targets(each) if targets.lacks(name)]
        script = Path(shlex.split(results.provenance.get("script", "''"))[0]).name
        if not missing:
            found = train(_cells(results, targets, where))
        elif (source / script).is_file():
            terminal.err.print(f"Running the bundle's {script}, up to the call that made the sweep.")
            found = _from_script(results, where, train)
        else:
            raise InputError(
                f"this sweep was trained with objects from Python ({', '.join(dict.fromkeys(missing))}), and "
                "the bundle has no script that makes them. Pass them as they were passed to run, as in "
                "basinlab.reproduce(bundle, loss=…, metrics={…})"
            )
    show_agreement(terminal, found, results.provenance, origin)
    terminal.line(f"\nThe new sweep is {found.sweep_id[:8]} in {location}.")
    return found
