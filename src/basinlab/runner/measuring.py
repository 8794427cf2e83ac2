"""Runs the analyses that a sweep's cells ask for and do not have yet."""

from collections.abc import Sequence
from typing import Any

from basinlab.build.targets import Targets
from basinlab.config.compose import Composer
from basinlab.config.spec import dotted, validated
from basinlab.engine.part import trace
from basinlab.errors import InputError, StoreError, one_line
from basinlab.measurements.census import why_no_census
from basinlab.measurements.census.numbering import number_minima
from basinlab.measurements.kit.base import Effort, Subject
from basinlab.measurements.registry import ANALYSES
from basinlab.report.terminal import Terminal, counted, duration
from basinlab.runner import keys
from basinlab.runner.machine import cores
from basinlab.runner.planning.provenance import with_census
from basinlab.runner.rebuilding import stored_job, stored_spec
from basinlab.store import records
from basinlab.store.records import Listing
from basinlab.store.results import Results

LONG_SECONDS = 10


def _folder(name: str, subject: Subject, listing: Listing) -> str:
    used = [listing.analyses.get(other) for other in ANALYSES[name].uses]
    key = keys.digest(subject.settings[name].model_dump(mode="json"), keys.code(keys.ANALYSIS_CODE), used)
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


def _run(name: str, results: Results, subjects: Sequence[Subject], workers: int, terminal: Terminal) -> None:
    analysis = ANALYSES[name]
    if analysis.run is None:  # it has settings, and finds nothing in a cell
        return
    folders = {s.number: _folder(name, s, results.listing(s.number)) for s in subjects}
    missing = [s for s in subjects if not _list(results, s.number, name, folders[s.number])]
    costs = [analysis.seconds(subject.settings[name], subject) for subject in missing]
    if sum(costs) / workers > LONG_SECONDS:
        hint = "; census.sample=N settles fewer members" if name == "census" else ""
        terminal.err.print(
            f"Running {name} on {counted(len(missing), 'cell')} will take roughly "
            f"{duration(sum(costs) / workers)} on {counted(workers, 'idle core')}{hint}."
        )
    with terminal.progress(f"Ran {name} on", len(missing), sum(costs)) as progress:
        for subject, cost in zip(missing, costs, strict=True):
            cell, settings, share = subject.number, subject.settings[name], progress.share_of(cost)
            if not _list(results, cell, name, folders[cell]):  # an earlier cell may have had the same run
                try:
                    found = analysis.run(settings, subject, results, Effort(workers, share))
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


def analyse(results: Results, subjects: Sequence[Subject], workers: int, terminal: Terminal) -> None:
    """Fills in the listings of `results`, which must hold no findings yet."""
    for name in ANALYSES:
        wanted = [s for s in subjects if s.settings[name].enabled and not results.listing(s.number).error]
        _run(name, results, wanted, workers, terminal)
    number_minima(results, subjects)


def _rebuilt(results: Results, listing: Listing, targets: Targets) -> Subject:
    cell = listing.cell
    job = stored_job(results, cell, targets)
    about = results.files(cell).json(records.CELL)
    # The digest covers basinlab's part of the program too. After an upgrade, only the losses can tell.
    own, comparable = about["own_code"], about.get("code") == keys.code(keys.TRAINING_CODE)
    if own and (own["opaque"] or (comparable and keys.OwnCode.of(trace(job)[0]).digest != own["digest"])):
        raise InputError(
            f"cell {cell} was trained with other code of yours than this, or its code calls back into "
            "Python; run its command again with census.enabled=true"
        )
    return Subject(cell, stored_spec(results, cell), results.data(cell), job, results.design(cell), {})


def _record_census(
    results: Results,
    subjects: Sequence[Subject],
    possible: Sequence[Subject],
    sample: int | None,
    defaults: dict[str, Any],
) -> None:
    """Change the sweep's command to one that takes this census of the `possible` cells."""
    analysis, before = ANALYSES["census"], [each.asked.get("census", {}) for each in results.manifest.cells]
    settings = {"enabled": True, "sample": sample}
    if len(possible) < len(subjects):  # census.enabled=true would refuse the others, which `auto` leaves out
        auto = validated(analysis.settings, defaults | {"enabled": None, "sample": sample}, "census.")
        if all(analysis.resolve(auto, subject).enabled for subject in possible):
            settings["enabled"] = None
    choices = {
        key: len({each.get(key) for each in before}) if f"census.{key}" in results.varied else 1
        for key in settings
    }
    results.provenance["command"] = with_census(results.provenance["command"], settings, choices)


def add_census(results: Results, sample: int | None, terminal: Terminal) -> None:
    """Take a stored sweep's census, and keep it in that sweep. Analyses that use a census are done again."""
    defaults, targets = Composer().config([]), Targets()
    listings = [listing for listing in results.manifest.cells if listing.run_id]
    subjects = [_rebuilt(results, listing, targets) for listing in listings]
    possible = [subject for subject in subjects if not why_no_census(subject)] or subjects
    _record_census(results, subjects, possible, sample, defaults["census"])
    for listing, subject in zip(listings, subjects, strict=True):
        listing.asked["census"] = listing.asked.get("census", {}) | {
            "enabled": subject in possible,
            "sample": sample,
        }
        for name, analysis in ANALYSES.items():
            asked = validated(analysis.settings, defaults[name] | listing.asked.get(name, {}), f"{name}.")
            subject.settings[name] = analysis.resolve(asked, subject)
            listing.config |= dotted(subject.settings[name].model_dump(mode="json"), f"{name}.")
        listing.summary = results.files(listing.cell).json(records.CELL)["summary"]
        listing.analyses, listing.tables, listing.minima, listing.landscape, listing.error = (
            {},
            {},
            None,
            None,
            None,
        )
    analyse(results, subjects, cores(), terminal)
    records.rewrite_sweep(results.store, results.id, results.manifest)
