"""Runs the measurements that a sweep's cells ask for and do not have yet."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from basinlab.build.targets import Targets
from basinlab.config.compose import Composer
from basinlab.config.spec import dotted, validated
from basinlab.engine.part import trace
from basinlab.errors import InputError, StoreError, one_line
from basinlab.measurements.kit.base import CellContext, Resources, Settings, stored_spec
from basinlab.measurements.kit.results import Results
from basinlab.measurements.registry import MEASUREMENTS
from basinlab.report.terminal import Terminal, counted, duration
from basinlab.runner import keys
from basinlab.runner.machine import cores
from basinlab.runner.planning.provenance import with_measurement
from basinlab.runner.rebuilding import stored_job
from basinlab.store import records
from basinlab.store.records import Findings, Listing

LONG_SECONDS = 10


def _folder(name: str, context: CellContext, listing: Listing) -> str:
    used = [listing.analyses.get(other) for other in MEASUREMENTS[name].uses]
    key = keys.digest(context.settings[name].model_dump(mode="json"), keys.code(keys.ANALYSIS_CODE), used)
    return f"{name}/{key[:16]}/"


def _list(results: Results, cell: int, name: str, folder: str) -> bool:
    """Enter the findings in the cell's listing, if they are stored."""
    listing, files = results.listing(cell), results.files(cell)
    if not files.whole(folder + records.FINDINGS):
        return False
    about = files.json(folder + records.FINDINGS)
    listing.analyses[name], listing.tables[name] = folder, about["tables"]
    listing.summary |= about["summary"]
    return True


def _show_command(results: Results, cell: int) -> None:
    """A run that gets findings after it was trained shows the command that gives those too."""
    files, origin = results.files(cell), results.provenance
    if files.json(records.CELL)["provenance"]["command"] != origin["command"]:
        shown = {key: text for key, text in origin.items() if key in ("command", "directory")}
        results.store.tag(files.run_id, records.provenance_tags(shown))


def _run(
    name: str, results: Results, contexts: Sequence[CellContext], workers: int, terminal: Terminal
) -> None:
    measurement = MEASUREMENTS[name]
    if measurement.run is None:  # it has settings, and finds nothing in a cell
        return
    folders = {s.number: _folder(name, s, results.listing(s.number)) for s in contexts}
    missing = [s for s in contexts if not _list(results, s.number, name, folders[s.number])]
    costs = [measurement.seconds(context.settings[name], context) for context in missing]
    if sum(costs) / workers > LONG_SECONDS:
        hint = f"; {measurement.when_slow}" if measurement.when_slow else ""
        terminal.err.print(
            f"Running {name} on {counted(len(missing), 'cell')} will take roughly "
            f"{duration(sum(costs) / workers)} on {counted(workers, 'idle core')}{hint}."
        )
    with terminal.progress(f"Ran {name} on", len(missing), sum(costs)) as progress:
        for context, cost in zip(missing, costs, strict=True):
            cell, settings, share = context.number, context.settings[name], progress.share_of(cost)
            if not _list(results, cell, name, folders[cell]):  # an earlier cell may have had the same run
                try:
                    found = measurement.run(settings, context, results, Resources(workers, share))
                except StoreError:
                    raise
                except Exception as error:
                    results.listing(cell).error = f"its {name} failed: {one_line(error)}"
                else:
                    files = found.files(folders[cell], settings.model_dump(mode="json"))
                    results.store.attach(results.files(cell).run_id, files, found.summary)
                    _list(results, cell, name, folders[cell])
                    _show_command(results, cell)
            share(1.0)
            progress.cell_done()


def measure(results: Results, contexts: Sequence[CellContext], workers: int, terminal: Terminal) -> None:
    """Fills in the listings of `results`, which must hold no findings yet."""
    for name in MEASUREMENTS:
        wanted = [s for s in contexts if s.settings[name].enabled and not results.listing(s.number).error]
        _run(name, results, wanted, workers, terminal)
    for measurement in MEASUREMENTS.values():
        measurement.finish(results, contexts)


def _rebuilt(results: Results, listing: Listing, targets: Targets, key: str) -> CellContext:
    cell = listing.cell
    job = stored_job(results, cell, targets)
    about = results.files(cell).json(records.CELL)
    # The digest covers basinlab's part of the program too. After an upgrade, only the losses can tell.
    own, comparable = about["own_code"], about.get("code") == keys.code(keys.TRAINING_CODE)
    if own and (own["opaque"] or (comparable and keys.OwnCode.of(trace(job)[0]).digest != own["digest"])):
        raise InputError(
            f"cell {cell} was trained with other code of yours than this, or its code calls back into "
            f"Python; run its command again with {key}.enabled=true"
        )
    return CellContext(cell, stored_spec(results, cell), results.data(cell), job, results.design(cell), {})


def _asked(key: str, values: Mapping[str, Any]) -> Settings:
    return validated(MEASUREMENTS[key].settings, values, f"{key}.")


def add_measurement(results: Results, key: str, options: dict[str, Any], terminal: Terminal) -> None:
    """Adds a measurement to a stored sweep, runs again those that use it, and updates the sweep's command.

    Args:
        results: The sweep, which is changed.
        key: The measurement.
        options: Its `added_later` settings, apart from `enabled`.
        terminal: Where progress is shown.
    """
    added, defaults, targets = MEASUREMENTS[key], Composer().config([]), Targets()
    listings = [listing for listing in results.manifest.cells if listing.run_id]
    contexts = [_rebuilt(results, listing, targets, key) for listing in listings]
    possible = [context for context in contexts if not added.why_not(context)] or contexts

    recorded: dict[str, Any] = {"enabled": True} | options
    if len(possible) < len(contexts):  # enabled=true would refuse the others, which `auto` leaves out
        auto = _asked(key, defaults[key] | options | {"enabled": None})
        if all(added.resolve(auto, context).enabled for context in possible):
            recorded["enabled"] = None
    before = [each.asked.get(key, {}) for each in results.manifest.cells]
    choices = {
        name: len({each.get(name) for each in before}) if f"{key}.{name}" in results.varied else 1
        for name in recorded
    }
    results.provenance["command"] = with_measurement(results.provenance["command"], key, recorded, choices)

    for listing, context in zip(listings, contexts, strict=True):
        listing.asked[key] = listing.asked.get(key, {}) | {"enabled": context in possible} | options
        for name, measurement in MEASUREMENTS.items():
            asked = _asked(name, defaults[name] | listing.asked.get(name, {}))
            context.settings[name] = measurement.resolve(asked, context)
            listing.config |= dotted(context.settings[name].model_dump(mode="json"), f"{name}.")
        listing.forget_findings(results.files(listing.cell).json(records.CELL)["summary"])
    measure(results, contexts, cores(), terminal)
    records.rewrite_sweep(results.store, results.id, results.manifest)


def measure_cell(results: Results, cell: int, key: str, options: dict[str, Any]) -> Findings:
    """Runs the measurement `key` on a stored cell, with these settings over its defaults. Stores nothing."""
    measurement, job = MEASUREMENTS[key], stored_job(results, cell, Targets())
    context = CellContext(cell, stored_spec(results, cell), results.data(cell), job, results.design(cell), {})
    plain = {name: v.tolist() if isinstance(v, np.ndarray | np.generic) else v for name, v in options.items()}
    settings = measurement.resolve(
        _asked(key, Composer().config([])[key] | plain | {"enabled": True}), context
    )
    assert measurement.run is not None
    return measurement.run(settings, context, results, Resources(cores(), lambda share: None))
