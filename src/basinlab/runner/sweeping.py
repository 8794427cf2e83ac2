"""Runs a sweep. `basinlab run` and `basinlab.run` both come here."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import pandas as pd

from basinlab.config.compose import Composed, Request, faults
from basinlab.config.grammar import parsed
from basinlab.config.spec import dotted
from basinlab.errors import InputError
from basinlab.measurements.kit.results import Results
from basinlab.report.summary import show_plan
from basinlab.report.terminal import Terminal
from basinlab.runner import plugins
from basinlab.runner.arguments import Call, Folder, Overrides, ParamGrid, Passed, compose_call
from basinlab.runner.planning.plan import Cell, check_figure_keys, plan
from basinlab.runner.planning.provenance import Invocation
from basinlab.runner.publishing import publish
from basinlab.runner.signals import unswallowed_interrupts
from basinlab.runner.training.running import run_cells, stored_keys
from basinlab.store.settings import derived_keys


def _grid(request: Request, passed: Passed) -> list[Composed]:
    with faults():
        return request.composer.spread(request, own_data=passed.data is not None)


def _checked(composed: Sequence[Composed], passed: Passed, terminal: Terminal) -> list[Cell]:
    with terminal.progress("Reading the data and checking the cells", len(composed)) as tally:
        cells = plan(composed, passed, tally.cell_done)
    check_figure_keys(cells)
    return cells


def _search(requests: Sequence[Request], passed: Passed) -> plugins.Search | None:
    if not any(plugins.chosen(request, "sweeper") for request in requests):
        return None
    if len(requests) > 1:
        raise InputError("hydra/sweeper searches one experiment, and one grid, at a time")
    return plugins.Search(requests[0], passed)


def _launch(
    request: Request, grid: Sequence[Composed], cells: Sequence[Cell], passed: Passed, origin: dict[str, str]
) -> None:
    """Trains the missing cells of a grid with the request's launcher, if it has one."""
    if plugins.chosen(request, "launcher"):
        stored = stored_keys(cells)
        if missing := {c.key: each for c, each in zip(cells, grid, strict=True) if c.key not in stored}:
            plugins.launch(request, list(missing.values()), passed, origin)


def _varied(composed: Sequence[Composed], cells: Sequence[Cell]) -> list[str]:
    """The swept keys as columns of the cells' table.

    The choice of a group is its `name`, a dictionary stands for the keys in it, and an item for its list.
    """
    columns = {key for cell in cells for key in cell.config}
    swept = dict.fromkeys(pair for each in composed for pair in each.swept.items())
    values = (parsed(f"{key}={text}") for key, text in swept)
    keys = dict.fromkeys(key for each in values for key in dotted({each.key_or_group: each.value()}))

    def column(key: str) -> str:
        return next((name for name in (f"{key}.name", key, key.rpartition(".")[0]) if name in columns), key)

    return list(dict.fromkeys(map(column, keys)))


@unswallowed_interrupts()
def run_sweep(call: Call, quiet: bool) -> Results:
    """Plans, trains, measures and reports a sweep."""
    terminal, requests, passed = Terminal(quiet), call.requests, call.passed
    invocation, search = Invocation(call), _search(requests, passed)
    if search:
        examples = search.examples()
        cells = _checked(examples, passed, terminal)
        fingerprint = invocation.checked_fingerprint(cells, search.settings)
        origin = invocation.provenance(examples, cells, fingerprint, search.repeatable)
        composed = search.run(origin)
        cells = _checked(composed, passed, terminal)
        show_plan(terminal, cells)
    else:
        grids = [_grid(request, passed) for request in requests]
        composed = [cell for grid in grids for cell in grid]
        cells = _checked(composed, passed, terminal)
        origin = invocation.provenance(composed, cells, invocation.checked_fingerprint(cells))
        show_plan(terminal, cells)
        planned = iter(cells)
        for request, grid in zip(requests, grids, strict=True):
            _launch(request, grid, list(islice(planned, len(grid))), passed, origin)

    launched = bool(search) or any(plugins.chosen(request, "launcher") for request in requests)
    sweep = run_cells(cells, _varied(composed, cells), origin, terminal, launched=launched)
    publish(sweep, terminal, commands=[*map(invocation.cell_command, composed, cells)])
    if search:
        terminal.line(search.objective.verdict(sweep))
    sweep.raise_failures()
    return sweep


def dry_run(
    overrides: Overrides = (),
    *,
    grid: ParamGrid = None,
    data: Any = None,
    validation: Any = None,
    test: Any = None,
    model: Any = None,
    loss: Any = None,
    optimizer: Any = None,
    order: Any = None,
    metrics: Any = None,
    config_dir: Folder = None,
    config_name: str = "config",
) -> pd.DataFrame:
    """Checks and lists the cells that `run` would make from the same arguments, and writes nothing.

    Returns:
        A row for each cell, with the settings that vary, its numbers of `members`, `weights` and `epochs`,
        the most `updates` that it can take, and whether it is `stored`.

    Example:
        >>> basinlab.dry_run(["model.hidden=[2],[3]"])["weights"].tolist()
        [9, 13]
    """
    passed = Passed(data, validation, test)
    own = {"model": model, "loss": loss, "optimizer": optimizer, "order": order}
    call = compose_call(overrides, grid, passed, own, metrics, config_dir, config_name)
    requests = call.requests
    if any(plugins.chosen(request, "sweeper") for request in requests):
        raise InputError("a dry run lists a grid; hydra/sweeper chooses its cells as it goes")
    invocation = Invocation(call)
    composed = [cell for request in requests for cell in _grid(request, passed)]
    cells = _checked(composed, passed, Terminal(quiet=True))
    invocation.checked_fingerprint(cells)
    varied, stored = _varied(composed, cells), stored_keys(cells)
    varied += derived_keys([cell.config for cell in cells], varied)
    return pd.DataFrame(
        {"cell": cell.number}
        | {key: config.get(key) for key in varied}
        | {"members": job.members, "weights": job.program.objective.size, "epochs": job.epochs}
        | {"updates": job.members * job.epochs * job.steps_per_epoch, "stored": cell.key in stored}
        for cell in cells
        for job, config in [(cell.job, cell.config)]
    )
