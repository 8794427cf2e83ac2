"""Runs the measurements that a sweep's cells ask for and do not have yet."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from basinlab.analysis.parallel import Backend, Workers, using
from basinlab.build.targets import Targets
from basinlab.config.compose import Composer
from basinlab.config.spec import dotted, validated
from basinlab.engine.job import Job
from basinlab.errors import SchedulerError, StoreError, one_line
from basinlab.measurements.kit.base import CellContext, Resources, Settings
from basinlab.measurements.kit.results import Results
from basinlab.measurements.registry import MEASUREMENTS, resolve_settings
from basinlab.report.progress import duration
from basinlab.report.terminal import Terminal, counted
from basinlab.runner import keys
from basinlab.runner.journal import CheckpointJournal
from basinlab.runner.machine import cores
from basinlab.runner.planning.analyses import check_measurements
from basinlab.runner.planning.provenance import with_measurement
from basinlab.runner.rebuilding import check_own_code, stored_context
from basinlab.runner.signals import unswallowed_interrupts
from basinlab.store import records
from basinlab.store.checkpoints import Checkpoints
from basinlab.store.files import IncompleteError, RunFiles
from basinlab.store.records import Findings

LONG_SECONDS = 10
SHARING_SECONDS = 0.1  # for a cell whose work an earlier one has done


class Machines(NamedTuple):
    """Where the measurements run. It changes no result.

    Attributes:
        threads: The number of local threads.
        checkpoint_seconds: The time between checkpoints.
        cluster: Returns the workers for a job's analyses, if the long loops are to run on a cluster.
    """

    threads: int
    checkpoint_seconds: float
    cluster: Callable[[Job], Workers] | None = None


def _sharing(name: str, contexts: Sequence[CellContext]) -> list[list[CellContext]]:
    """Groups the cells that share a measurement's work. Without `shared_by`, each is alone."""
    shared_by, groups = MEASUREMENTS[name].shared_by, defaultdict(list)
    for each in contexts:
        groups[(shared_by(each), repr(each.settings[name])) if shared_by else each.number].append(each)
    return list(groups.values())


def _folder(name: str, group: Sequence[CellContext], results: Results) -> str:
    """Names the folder for the findings of a group's cells, by a hash of everything that they depend on."""
    context, listings = group[0], [results.listing(each.number) for each in group]
    used = [[each.key, *map(each.analyses.get, MEASUREMENTS[name].uses)] for each in listings]
    settings = context.settings[name]
    rest = MEASUREMENTS[name].also_depends_on(settings, context)
    key = keys.digest(settings.model_dump(mode="json"), keys.code(keys.ANALYSIS_CODE), used, rest)
    return f"{name}/{key[:16]}/"


def _list_if_stored(results: Results, cell: int, name: str, folder: str) -> bool:
    """Adds the findings in `folder` to the cell's listing if they are stored. Returns whether they are."""
    listing = results.listing(cell)
    try:
        record = RunFiles(results.store, results.files(cell).run_id, folder).record(records.FINDINGS)
    except IncompleteError:
        return False
    listing.analyses[name], listing.tables[name] = folder, record["tables"]
    listing.summary |= record["summary"]
    return True


def _update_command_tag(results: Results, cell: int) -> None:
    """Tags a run that was trained earlier with the command that also gives its new findings."""
    files, provenance = results.files(cell), results.provenance
    if files.json(records.CELL)["provenance"]["command"] != provenance["command"]:
        shown = {key: text for key, text in provenance.items() if key in ("command", "directory")}
        results.store.log(files.run_id, tags=records.provenance_tags(shown))


def _measure_and_store(
    name: str, folder: str, context: CellContext, results: Results, resources: Resources, machines: Machines
) -> bool:
    """Runs a measurement on one cell, and returns whether it went on from a checkpoint."""
    cell, settings, run = context.number, context.settings[name], MEASUREMENTS[name].run
    assert run is not None
    key = f"{results.listing(cell).key}-{folder.strip('/').replace('/', '-')}"
    journal = CheckpointJournal(Checkpoints(results.store.location), key, machines.checkpoint_seconds)
    cluster = machines.cluster and partial(machines.cluster, context.job)
    with journal.saved_on_failure(), using(Backend(cluster, journal)):
        findings = run(settings, context, results, resources)
        files = findings.files(folder, settings.model_dump(mode="json"))
        results.store.attach(results.files(cell).run_id, files, findings.summary)
    _list_if_stored(results, cell, name, folder)
    _update_command_tag(results, cell)
    return journal.resumed


def _run(
    name: str, results: Results, contexts: Sequence[CellContext], machines: Machines, terminal: Terminal
) -> None:
    measurement, workers, resumed = MEASUREMENTS[name], machines.threads, 0
    if measurement.run is None:  # it only has settings
        return
    folders, resources, paying = dict[int, str](), dict[int, Resources](), set[int]()
    for group in _sharing(name, contexts):
        cells = [each.number for each in group]
        folders |= dict.fromkeys(cells, _folder(name, group, results))
        resources |= dict.fromkeys(cells, Resources(workers, lambda done: None, cells))
        paying.add(cells[0])
    missing = [
        each for each in contexts if not _list_if_stored(results, each.number, name, folders[each.number])
    ]
    if not missing:
        return
    costs = [
        measurement.seconds(each.settings[name], each) if each.number in paying else SHARING_SECONDS
        for each in missing
    ]
    if sum(costs) / workers > LONG_SECONDS:
        hint = f"; {measurement.when_slow}" if measurement.when_slow else ""
        terminal.err.print(
            f"Running {name} on {counted(len(missing), 'cell')} will take roughly "
            f"{duration(sum(costs) / workers)} on {counted(workers, 'idle core')}{hint}."
        )
    done = f"Computed {measurement.computes or f'the {name}'} for"
    with terminal.progress(
        f"Running {name}", len(missing), sum(costs), sum(costs) / workers, done
    ) as progress:
        for context, cost in zip(missing, costs, strict=True):
            cell, report = context.number, progress.share_of(cost)
            if not _list_if_stored(results, cell, name, folders[cell]):  # an earlier cell may share this run
                lent = replace(resources.pop(cell), report_progress=report)
                try:
                    resumed += _measure_and_store(name, folders[cell], context, results, lent, machines)
                except (StoreError, SchedulerError):
                    raise
                except CancelledError as error:  # as Dask does to the parts of a scheduler that is gone
                    raise SchedulerError from error
                except Exception as error:
                    results.listing(cell).error = f"its {name} failed: {one_line(error)}"
            report(1.0)
            progress.cell_done()
    if resumed:
        terminal.err.print(f"Resumed {name} from a checkpoint: {counted(resumed, 'cell')}.")


def _use_settings(name: str, settings: Settings, context: CellContext, results: Results) -> None:
    context.settings[name] = settings
    results.listing(context.number).config |= dotted(settings.model_dump(mode="json"), f"{name}.")


@unswallowed_interrupts()
def measure(
    results: Results, contexts: Sequence[CellContext], machines: Machines, terminal: Terminal
) -> None:
    """Runs each enabled measurement on each cell, or reuses its stored findings.

    A measurement that fails is recorded as the cell's error, and the other cells go on.

    Args:
        results: The sweep. Its listings must hold no findings yet, and are filled in.
        contexts: The cells to measure.
        machines: Where the measurements run.
        terminal: Where progress is shown.
    """
    for name in MEASUREMENTS:
        unfailed = [each for each in contexts if not results.listing(each.number).error]
        for context in unfailed:
            if why_not := MEASUREMENTS[name].why_not(context):
                results.listing(context.number).ruled_out[name] = why_not
            if context.settings[name].enabled is None:
                decided = MEASUREMENTS[name].decide(context.settings[name], context, results)
                _use_settings(name, decided, context, results)
        _run(name, results, [each for each in unfailed if each.settings[name].enabled], machines, terminal)
    with terminal.progress("Joining the results of the cells"):
        for measurement in MEASUREMENTS.values():
            measurement.finish(results, contexts)


def _checked_context(results: Results, cell: int, targets: Targets, key: str) -> CellContext:
    """Rebuilds a stored cell, and refuses it unless the user's own code is known to be unchanged."""
    context = stored_context(results, cell, targets)
    check_own_code(results, cell, context.job, f"run its command again with {key}.enabled=true")
    return context


@cache
def _defaults() -> dict[str, Any]:
    return Composer().config([])


def _settings(key: str, values: Mapping[str, Any]) -> Settings:
    """Returns a measurement's settings, with its default for each that is not among these values."""
    return validated(MEASUREMENTS[key].settings, {**_defaults()[key], **values}, f"{key}.")


def resolve_asked(asked: Mapping[str, Mapping[str, Any]], context: CellContext) -> None:
    """Fills a rebuilt cell's `settings` from what its sweep asked of each measurement, over the defaults."""
    resolve_settings({key: _settings(key, asked.get(key, {})) for key in MEASUREMENTS}, context)


def add_measurement(
    results: Results, key: str, options: dict[str, Any], terminal: Terminal, targets: Targets
) -> None:
    """Adds a measurement to a stored sweep, runs again those that use it, and updates the sweep's command.

    Args:
        results: The sweep, which is changed.
        key: The measurement.
        options: Its `added_later` settings, apart from `enabled`.
        terminal: Where progress is shown.
        targets: Builds the user's own components.
    """
    added, listings = MEASUREMENTS[key], results.trained
    contexts = [_checked_context(results, listing.cell, targets, key) for listing in listings]
    possible = [context for context in contexts if not added.why_not(context)] or contexts

    recorded: dict[str, Any] = {"enabled": True} | options
    if len(possible) < len(contexts):  # enabled=true would refuse the others, which `auto` leaves out
        auto = _settings(key, options | {"enabled": None})
        if all(added.resolve(auto, context).enabled for context in possible):
            recorded["enabled"] = None
    before = [each.asked.get(key, {}) for each in results.manifest.cells]
    choices = {
        name: len({each.get(name) for each in before}) if f"{key}.{name}" in results.varied else 1
        for name in recorded
    }
    results.provenance["command"] = with_measurement(results.provenance["command"], key, recorded, choices)

    for listing, context in zip(listings, contexts, strict=True):
        # A cell that cannot have it keeps its `auto`, on which other measurements can depend.
        listing.asked[key] = (
            listing.asked.get(key, {}) | ({"enabled": True} if context in possible else {}) | options
        )
        resolve_asked(listing.asked, context)
        check_measurements(context, cores())
        for name, settings in context.settings.items():
            _use_settings(name, settings, context, results)
        listing.forget_findings(results.files(listing.cell).json(records.CELL)["summary"])
    measure(results, contexts, Machines(cores(), _defaults()["executor"]["checkpoint_seconds"]), terminal)
    records.rewrite_sweep(results.store, results.id, results.manifest)


@unswallowed_interrupts()
def measure_cell(
    results: Results, cell: int, key: str, options: dict[str, Any], targets: Targets
) -> Findings:
    """Runs the measurement `key` on a stored cell, with these settings over its defaults. Stores nothing."""
    measurement, context = MEASUREMENTS[key], stored_context(results, cell, targets)
    plain = {name: v.tolist() if isinstance(v, np.ndarray | np.generic) else v for name, v in options.items()}
    settings = measurement.resolve(_settings(key, plain | {"enabled": True}), context)
    assert measurement.run is not None
    expected = measurement.seconds(settings, context) / cores()
    with Terminal().progress(f"Running {key}", work=1, expected=expected) as progress:
        return measurement.run(settings, context, results, Resources(cores(), progress.share_of(1)))
