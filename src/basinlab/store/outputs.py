"""Output folders, such as `--out`. One folder holds the results of one sweep.

A hidden file in the folder records which sweep each file came from, and the file's SHA-256. It tells an
outdated result, which may be replaced or removed, from a file that the user made or changed, which may not.
"""

import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, TypeAdapter, ValidationError

from basinlab.store.disk import Files, backup_path, writing_to

if TYPE_CHECKING:
    from basinlab.store.results import StoredSweep

RECORD = ".basinlab.json"
_RESULT_SUFFIXES = (".csv", ".parquet", ".pdf", ".svg", ".png", ".json", ".html")

_log = logging.getLogger(__name__)


class _Written(BaseModel):
    sweep: str | None
    sha256: str
    is_table: bool | None = None  # True for an exported table, and False for a figure's file


_RECORD = TypeAdapter(dict[str, _Written])


def _sha256(path: Path) -> str | None:
    """None for what is not a plain file. basinlab writes no links, so a link is the user's."""
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _identity(sweep: "StoredSweep") -> str:
    """A new measurement keeps the sweep's id, but changes its results."""
    analyses = json.dumps([cell.analyses for cell in sweep.manifest.cells], sort_keys=True)
    return f"{sweep.id}-{hashlib.sha256(analyses.encode()).hexdigest()[:16]}"


def _read_record(folder: Path) -> dict[str, _Written]:
    """Only for files that are directly in the folder. Without a sound record, every file is the user's."""
    try:
        record = _RECORD.validate_json((folder / RECORD).read_bytes())
    except (FileNotFoundError, ValidationError):
        return {}
    return {name: record[name] for name in os.listdir(folder) if name in record}


def _set_aside(path: Path) -> None:
    backup = path.rename(backup_path(path))
    _log.warning(
        "%s was in the way, and is kept as %s. Either you made or changed it, or basinlab 0.1 wrote it.",
        path,
        backup.name,
    )


def _name_unrecorded(folder: Path, known: Collection[str]) -> None:
    """Names the files that could pass for this sweep's results. basinlab 0.1 kept no record of its files."""
    others = [path.name for path in folder.iterdir() if path.suffix in _RESULT_SUFFIXES]
    if others := [name for name in others if name not in known and name != RECORD]:
        _log.warning(
            "Do not take these files in %s for this sweep's results: %s. They were there before, and are "
            "kept. Either they are yours, or basinlab 0.1 wrote them, perhaps for another sweep.",
            folder,
            _listed(others),
        )


def write_outputs(
    folder: Path, files: Files, sweep: "StoredSweep | None", tables: bool = False
) -> list[Path]:
    """Writes files into a folder, and removes those that basinlab wrote there for another sweep.

    A file that basinlab did not write, or that has been changed since, is never removed. If a new file needs
    its name, it is renamed to `NAME.backup`. Nothing in the folder changes until every new file is complete.

    Args:
        folder: The folder, which is created if necessary.
        files: For each file name, a function that writes the file to the path that it is given.
        sweep: The sweep whose results these are. None, for files about no single sweep, removes nothing.
        tables: Whether these are exported tables. Where a table and a figure's values both want `NAME.csv`,
            the table keeps it and the figure's go to `NAME.plotted.csv`, whichever was written first.

    Returns:
        The paths of the new files.
    """
    identity = _identity(sweep) if sweep else None
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".draft") as temporary:
            drafts = Path(temporary)
            for name, write in files.items():
                if (folder / name).is_dir():
                    raise IsADirectoryError(f"{name} is a folder")
                write(drafts / name)

            record = _read_record(folder)
            if identity:
                if all(old.sweep != identity for old in record.values()):
                    _name_unrecorded(folder, {*record, *files})
                outdated = [name for name, old in record.items() if old.sweep not in (None, identity)]
                _remove(folder, {name: record.pop(name) for name in outdated if name not in files})
            paths = []
            for draft in files:
                new = _Written(sweep=identity, sha256=str(_sha256(drafts / draft)), is_table=tables)
                name = draft
                if (old := record.get(name)) and old.sweep == identity and old.is_table == (not tables):
                    plotted = Path(name).with_suffix(".plotted.csv").name
                    if tables:
                        _place(folder / name, folder / plotted, record.pop(name), record)
                        _log.warning("The values of the figure in %s are now in %s.", folder / name, plotted)
                    else:
                        name = plotted
                _place(drafts / draft, folder / name, new, record)
                paths.append(folder / name)
            (drafts / RECORD).write_bytes(_RECORD.dump_json(record, indent=1))
            (drafts / RECORD).replace(folder / RECORD)
    return paths


def _place(source: Path, path: Path, new: _Written, record: dict[str, _Written]) -> None:
    if os.path.lexists(path) and _sha256(path) not in (new.sha256, record.get(path.name, new).sha256):
        _set_aside(path)
    source.replace(path)
    record[path.name] = new


def _remove(folder: Path, outdated: dict[str, _Written]) -> None:
    unchanged = [name for name, written in outdated.items() if _sha256(folder / name) == written.sha256]
    for name in unchanged:
        (folder / name).unlink(missing_ok=True)
    if unchanged:
        _log.warning("Removed from %s, as results of another sweep or census: %s", folder, _listed(unchanged))
    if changed := [name for name in outdated if name not in unchanged]:
        _log.warning(
            "Kept in %s, because you changed them, though they are from another sweep or census: %s",
            folder,
            _listed(changed),
        )


def _listed(names: list[str]) -> str:
    return ", ".join(sorted(names))
