"""What makes a stored sweep readable in the MLflow UI: its runs' names and descriptions, and its view.

Nothing here is read back as a result. A run is shared by the sweeps that list its cell, so a sweep adds to
the run's tags and description, and keeps what other sweeps and the user have put there.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from mlflow.entities import Run

from basinlab.store import views
from basinlab.store.markdown import code, escaped
from basinlab.store.records import Listing
from basinlab.store.results import StoredSweep
from basinlab.store.runs import TAG_LENGTH
from basinlab.store.tracking import NOTE_TAG, Store
from basinlab.store.views import VIEW_TAG, Overview

NAME_TAG, CELL_TAG, COMMAND_TAG = "mlflow.runName", "basinlab.cell", "basinlab.cell_command"
LONGEST_VALUE = 24  # characters of one setting in a run's name
MOST_LINKS = 20  # to sweeps, in a run's description
NAMED_VIEWS = 20  # in a study's menu of views. MLflow allows 40, and the user may want the others

_SETTING = re.compile(r"(?:^| )([+~]*[\w./@]+)=")
_LINK = re.compile(r"^- Cells? ([\d, ]+) of \[sweep (\w+).*\n?", re.MULTILINE)


def _short_value(text: str) -> str:
    text = re.sub(r"\d*\.\d{5,}(e[-+]?\d+)?", lambda found: f"{float(found[0]):.4g}", text.strip("'"))
    return text if len(text) <= LONGEST_VALUE else f"…{text[1 - LONGEST_VALUE :]}"


def run_name(name: str, key: str) -> str:
    """Shortens a cell's name, so that it fits a table and a legend. The cell's key makes it distinct.

    Example:
        >>> run_name("model.hidden=[16,8] optimizer=adam optimizer.lr=0.0031622776", "3fa2b0")
        '[16,8] adam lr=0.003162 #3fa2'
    """
    before, *pairs = _SETTING.split(name)
    settings = {setting: _short_value(text) for setting, text in zip(pairs[::2], pairs[1::2], strict=True)}
    ends = Counter(setting.rpartition(".")[2] for setting in settings)
    words = [before] if before else []
    for setting, text in settings.items():
        end = setting.rpartition(".")[2]
        # A name or an architecture speaks for itself, and a number does not.
        plain = end == "hidden" or not re.fullmatch(r"[-+\d.e,\[\]]+|true|false|null|none|auto", text, re.I)
        words.append(text if plain else f"{end if ends[end] == 1 else setting}={text}")
    return f"{' '.join(words)[:200]} #{key[:4]}"


def _sweep_name(results: StoredSweep, overview: Overview) -> str:
    return f"sweep {results.id[:8]}: {overview.title}"[:200]


def _with_link(note: str, link: str) -> str:
    """Puts a link to a sweep above those to earlier ones. Only the oldest links give way, if any must."""
    first = _LINK.search(note)
    place = first.start() if first else 0
    note = f"{note[:place]}{link}\n{'' if first else chr(10)}{note[place:]}"
    while (links := [*_LINK.finditer(note)]) and (len(links) > MOST_LINKS or len(note) > TAG_LENGTH):
        note = note[: links[-1].start()] + note[links[-1].end() :]
    return note


def _first_note(command: str | None) -> str:
    fits = command and command.isprintable() and len(command) < TAG_LENGTH // 2
    return f"To train this cell alone: {code(str(command))}" if fits else ""


def _cell_tags(run: Run, listings: Sequence[Listing], link: str, command: str | None) -> dict[str, str]:
    """The tags that a run gets from the latest sweep that lists it."""
    numbers, first = ", ".join(str(each.cell) for each in listings[:100]), listings[0]
    note = run.data.tags.get(NOTE_TAG) or _first_note(command)
    tags = {
        CELL_TAG: numbers,
        NOTE_TAG: _with_link(note, f"- Cell{'s' * (',' in numbers)} {numbers} of {link}"),
    }
    if command and len(command) <= TAG_LENGTH:  # cut short it could still run, with other values
        tags[COMMAND_TAG] = command
    # A launcher's job sees one cell, and cannot tell which `auto` values will differ from the others'.
    name, (stem, _, end) = run_name(first.name, first.key), run.info.run_name.rpartition("#")
    if stem and name.startswith(stem) and name.endswith(f"#{end}") and name != run.info.run_name:
        tags[NAME_TAG] = name
    return tags


def _label_cells(
    results: StoredSweep, overview: Overview, runs: Mapping[str, Run], page: str, commands: Sequence[str]
) -> None:
    listed: dict[str, list[Listing]] = defaultdict(list)  # in the order of the ranking
    for listing in map(results.listing, overview.ranking):
        listed[str(listing.run_id)].append(listing)
    link = f"[{escaped(_sweep_name(results, overview))}]({page})"
    for rank, (run_id, listings) in enumerate(listed.items(), 1):
        if (run := runs.get(run_id)) is None:  # it was deleted in MLflow
            continue
        cell, tags = listings[0].cell, {views.rank_tag(results.id): str(rank).zfill(len(str(len(listed))))}
        if views.cell_tag(results.id) not in run.data.tags:  # or else the sweep is only measured anew
            tags |= _cell_tags(run, listings, link, commands[cell] if commands else None)
            tags[views.cell_tag(results.id)] = tags[CELL_TAG]
            tags |= {"mlflow.runColor": overview.colours[cell]} if overview.colours else {}
        axes = {name: value for name, value in overview.axes[cell].items() if name not in run.data.metrics}
        results.store.log(run_id, axes, tags)


def _save_view(store: Store, study: str, sweep: Run, name: str, view: Mapping[str, object]) -> None:
    """Stores a view under its name. The oldest views leave the menu, and still open from their links."""
    key = VIEW_TAG + sweep.info.run_id
    named = {key: {"name": name, "createdAt": sweep.info.start_time, "state": json.dumps(view)}}
    for other, text in store.study_tags(study).items():
        if (
            other != key
            and re.fullmatch(rf"{VIEW_TAG}\w{{32}}", other)
            and text.startswith('{"name": "sweep')
        ):
            named[other] = json.loads(text)
    oldest = sorted(named, key=lambda each: named[each]["createdAt"])[:-NAMED_VIEWS]
    store.tag_study(study, {key: json.dumps(named[key])} | {each: named[each]["state"] for each in oldest})


def label(results: StoredSweep, overview: Overview, report: str | None, commands: Sequence[str] = ()) -> None:
    """Describes a sweep in its own run and in those of its cells, and stores its view.

    Args:
        results: The sweep.
        overview: What to show of it.
        report: The name of its report among its run's files, if it has one.
        commands: For each cell, a command that trains it alone. Runs keep theirs if there are none.
    """
    store, name = results.store, _sweep_name(results, overview)
    runs = store.runs([results.id, *results.run_ids])
    if (sweep := runs.pop(results.id, None)) is None:
        return
    home = sweep.info.experiment_id
    _label_cells(results, overview, runs, views.run_page(home, results.id), commands)

    studies = sorted({home, *(run.info.experiment_id for run in runs.values())})
    view = views.stored_view(results.id, overview, all("epoch" in run.data.metrics for run in runs.values()))
    for study in studies:
        _save_view(store, study, sweep, name, view)
    links = {"Report": views.run_page(home, results.id, report)} if report else {}
    links["Cells, best first"] = views.runs_page(studies, viewStateShareKey=results.id)
    links["Charts"] = views.runs_page(studies, viewStateShareKey=results.id, compareRunsMode="CHART")
    note = " · ".join(f"[{words}]({page})" for words, page in links.items())
    for paragraph in map(escaped, overview.paragraphs):
        note += f"\n\n{paragraph}" if len(note) + len(paragraph) < TAG_LENGTH // 2 else ""
    # The user may have renamed the sweep, or added to its description, before it was measured anew.
    before, ours = sweep.data.tags.get(NOTE_TAG, ""), sweep.data.tags.get("basinlab.description", "")
    tags = {
        NOTE_TAG: before.replace(ours, note, 1) if ours and ours in before else f"{note}\n\n{before}".strip()
    }
    store.log(results.id, tags=tags | {"basinlab.description": note} | ({} if ours else {NAME_TAG: name}))


def unlabel(store: Store, sweep_ids: Sequence[str], runs: Iterable[Run], studies: Iterable[str]) -> None:
    """Removes the views of some sweeps from these experiments, and what the sweeps added to these runs."""
    names = [tag(each) for each in sweep_ids for tag in (views.cell_tag, views.rank_tag)]
    starts = {each[:8] for each in sweep_ids}
    for run in runs:
        if own := [name for name in names if name in run.data.tags]:
            store.untag(run.info.run_id, own)
            note = _LINK.sub(lambda link: link[0] * (link[2] not in starts), run.data.tags.get(NOTE_TAG, ""))
            latest = _LINK.search(note)
            store.log(run.info.run_id, tags={NOTE_TAG: note} | ({CELL_TAG: latest[1]} if latest else {}))
    for study in studies:
        for each in sweep_ids:
            store.untag_study(study, VIEW_TAG + each)
