"""One sweep in a zip file. It holds the files of the sweep's runs, and is read with no database."""

import json
import os
import shlex
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn, TypeVar
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from mlflow.entities import Run, RunData, RunInfo, RunTag

from basinlab.errors import InputError, StoreError
from basinlab.store.disk import writing_to
from basinlab.store.faults import faults
from basinlab.store.files import RunFiles
from basinlab.store.location import Location
from basinlab.store.records import CELL, SWEEP, Manifest, provenance_tags
from basinlab.store.tracking import Store

SUFFIX, INDEX, RUNS, SOURCE = ".zip", "bundle.json", "runs", "source"

T = TypeVar("T")


class Bundle(Store):
    """A bundle as a store that can only be read. Nothing is unpacked until it is asked for."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.location, self.copy = Location.of(path), None
        with self._reading("open"):
            self._zip = ZipFile(Path(path).expanduser())
            self._sizes = {
                each.filename: each.file_size for each in self._zip.infolist() if not each.is_dir()
            }
            if INDEX not in self._sizes:
                raise OSError(f"it has no {INDEX}, so `basinlab bundle` did not make it")
            index = json.loads(self._zip.read(INDEX))
        self._check_format(index["tags"])
        info = RunInfo(index["sweep"], "", "", "FINISHED", index["time"], index["time"], "active")
        self._sweep = Run(info, RunData(tags=[RunTag(*pair) for pair in index["tags"].items()]))

    @contextmanager
    def _reading(self, verb: str = "read") -> Iterator[None]:
        with faults(verb, self.location):
            try:
                yield
            except (BadZipFile, zlib.error, EOFError, json.JSONDecodeError) as error:
                raise OSError(f"it is damaged, or is not a bundle ({error})") from None

    def _refuse(self, *_: Any) -> NoReturn:
        raise StoreError(
            f"{self.location} is a bundle, which cannot be changed and has no MLflow database. `basinlab "
            f"reproduce {self.location}` trains it again into a store"
        )

    open_for_writing = _faults = _refuse  # type: ignore[assignment]
    client = property(_refuse)

    def find(self, kind: str, limit: int | None = None) -> list[Run]:
        """Returns the bundle's sweep. Its other runs are reached through that sweep's record."""
        return [self._sweep] if kind == "sweep" else []

    def sizes(self, run_id: str, folder: str | None = None) -> dict[str, int | None]:
        """The paths of a run's files, with their bytes, and of its folders."""
        inside, found = f"{folder}/" if folder else "", dict[str, int | None]()
        for name, size in self._sizes.items():
            if name.startswith(prefix := f"{RUNS}/{run_id}/{inside}"):
                first, is_folder, _ = name.removeprefix(prefix).partition("/")
                found[inside + first] = None if is_folder else size
        return found

    def read(self, run_id: str, name: str, parse: Callable[[Path], T]) -> T:
        """Returns what `parse` makes of a run's file, whose checksum is verified first."""
        with self._reading(), tempfile.TemporaryDirectory() as folder:
            if (member := f"{RUNS}/{run_id}/{name}") not in self._sizes:
                raise OSError(f"it lacks {member}")
            return parse(Path(self._zip.extract(member, folder)))

    def unpack_source(self, folder: Path) -> Path:
        """Unpacks the user's files under `folder`, and returns the folder that holds them."""
        with self._reading():
            self._zip.extractall(folder, [name for name in self._sizes if name.startswith(f"{SOURCE}/")])
        (folder / SOURCE).mkdir(exist_ok=True)
        return folder / SOURCE


def open_store(store: str | os.PathLike[str] | None) -> Store:
    """Opens a folder, a tracking URI or a bundle for reading."""
    name = os.fspath(store or "")
    is_bundle = name.endswith(SUFFIX) and "://" not in name and not os.path.isdir(name)
    return Bundle(name) if is_bundle else Store(store)


def _run_files(store: Store, sweep_id: str, manifest: Manifest) -> Iterator[tuple[str, str]]:
    """Yields the run and path of each file of a sweep, without the analyses that only other sweeps use."""
    folders: list[tuple[str, str | None]] = [(sweep_id, None)]
    for each in manifest.cells:
        folders.append((each.data_run_id, None))
        if each.run_id:
            folders.append((each.run_id, None))
            folders += [(each.run_id, folder.rstrip("/")) for folder in each.analyses.values()]
    for run_id, folder in dict.fromkeys(folders):
        found = store.walk(run_id) if run_id == sweep_id else store.sizes(run_id, folder).items()
        if not (paths := [path for path, size in found if size is not None]):
            raise StoreError(
                f"the store {store.location} has lost the files of run {run_id} ({folder or 'all'})"
            )
        yield from ((run_id, path) for path in sorted(paths))


def shareable(provenance: Mapping[str, Any]) -> dict[str, Any]:
    """Returns provenance without the author's store, working directory and script's folder."""
    words = [word for word in shlex.split(provenance["command"]) if not word.lstrip("+").startswith("store=")]
    shared = {**provenance, "command": shlex.join(words)}
    shared.pop("directory", None)
    if "script" in shared:
        script, *arguments = shlex.split(shared["script"])
        shared["script"] = shlex.join([Path(script).name, *arguments])
    return shared


def _pack(archive: ZipFile, name: str, path: Path) -> None:
    """Adds a run's file. The records of a cell, a sweep and a figure are made `shareable`."""
    if path.name in (CELL, SWEEP):
        record = json.loads(path.read_bytes())
        archive.writestr(name, json.dumps(record | {"provenance": shareable(record["provenance"])}))
    elif PurePosixPath(name).match("figures/*.json") and "command" in (
        record := json.loads(path.read_bytes())
    ):
        archive.writestr(name, json.dumps(shareable(record), indent=1))
    else:
        archive.write(path, name)


def write_bundle(
    path: Path, store: Store, sweep_id: str, manifest: Manifest, others: Mapping[str, bytes | Path]
) -> None:
    """Writes a bundle, whole or not at all. It replaces an earlier bundle, and no other file.

    Args:
        path: The zip file.
        store: The store that holds the sweep.
        sweep_id: The sweep's id.
        manifest: Its record.
        others: More files, by their path in the bundle. Each is given as its contents or as its path here.
    """
    if path.suffix != SUFFIX:
        raise InputError(f"a bundle's name ends in {SUFFIX}, and {path} does not")
    if path.exists():
        try:
            Bundle(path)
        except StoreError:
            raise InputError(
                f"{path} exists and is not a bundle; remove it, or choose another name"
            ) from None
    if (sweep := store.runs([sweep_id]).get(sweep_id)) is None:
        raise StoreError(f"the sweep {sweep_id} has been deleted from {store.location}")
    tags = sweep.data.tags | provenance_tags(shareable(manifest.provenance))
    kept = ("basinlab.format", "basinlab.study", "basinlab.cells", "basinlab.command", "basinlab.versions")
    index = {"sweep": sweep_id, "time": sweep.info.start_time, "tags": {key: tags[key] for key in kept}}
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft") as drafts:
            with ZipFile(
                draft := Path(drafts, path.name), "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
            ) as file:
                for name, content in {INDEX: json.dumps(index, indent=1).encode(), **others}.items():
                    file.write(content, name) if isinstance(content, Path) else file.writestr(name, content)
                for run_id, name in _run_files(store, sweep_id, manifest):
                    RunFiles(store, run_id).read(name, partial(_pack, file, f"{RUNS}/{run_id}/{name}"))
            draft.replace(path)
