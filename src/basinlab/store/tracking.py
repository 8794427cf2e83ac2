"""Runs in MLflow. A run counts only once it is FINISHED, which comes last, so it is whole or absent."""

import math
import os
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from mlflow.entities import Metric, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from basinlab.errors import StoreError
from basinlab.store.artifacts import ROOT
from basinlab.store.database import Database
from basinlab.store.disk import Files, write_new, write_whole
from basinlab.store.faults import faults
from basinlab.store.ledger import Found, Ledger, NewRun, StudyDeletedError, pages
from basinlab.store.location import Location
from basinlab.store.server import Server

FORMAT = 1
FORMAT_TAG, KIND_TAG, KEY_TAG = "basinlab.format", "basinlab.kind", "basinlab.key"
FAMILY_TAG = "basinlab.family"
TAG_LENGTH = 8000  # the most characters that MLflow keeps

T = TypeVar("T")


@dataclass(frozen=True)
class Entry:
    """What a run shows in MLflow. A metric is one value, or a value for each step."""

    kind: str
    key: str
    name: str
    params: Mapping[str, object] = field(default_factory=dict)
    metrics: Mapping[str, float | Mapping[int, float]] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)


def _safe(key: str) -> str:
    return re.sub(r"[^\w.\- /]", "_", key)[:250]


def _metrics(values: Mapping[str, float | Mapping[int, float]]) -> list[Metric]:
    """Without what is not finite, which MLflow would show as 0 or 1.8e308."""
    now = int(time.time() * 1000)
    return [
        Metric(_safe(name), float(value), now, int(step))
        for name, steps in values.items()
        for step, value in (steps.items() if isinstance(steps, Mapping) else [(0, steps)])
        if math.isfinite(value)
    ]


class Store:
    def __init__(self, store: str | os.PathLike[str] | None = None, create: bool = False) -> None:
        self.location = Location.of(store)
        self._artifacts: dict[str, str] = {}
        self._studies: dict[str, str] = {}
        self._repository = lru_cache(maxsize=4096)(self._open_repository)
        with self._faults("open"):
            self.client = self.location.connect(create)
            self._experiments = self._list_experiments()
        database = self.location.database
        self._ledger: Ledger = Database(database) if database else Server(self.client)

    def _faults(self, verb: str) -> AbstractContextManager[None]:
        return faults(verb, self.location)

    def _list_experiments(self) -> list[str]:
        found = list(pages(lambda at: self.client.search_experiments(ViewType.ALL, page_token=at)))
        for experiment in found:
            self._check_format(experiment.tags)
        return [each.experiment_id for each in found if each.lifecycle_stage == "active"]

    def _check_format(self, tags: Mapping[str, str]) -> None:
        if int(tags.get(FORMAT_TAG, FORMAT)) > FORMAT:
            raise StoreError(
                f"the store {self.location} has format {tags[FORMAT_TAG]}, and this basinlab reads up to "
                f"format {FORMAT}; upgrade basinlab"
            )

    def study(self, name: str) -> str:
        """The experiment's id. A deleted experiment keeps its name, so its successor is "name (2)"."""
        if name not in self._studies:
            database = self.location.database
            with self._faults("write to"), FileLock(f"{database}.lock") if database else nullcontext():
                self._studies[name] = self._find_or_create(name)
            self._experiments = sorted({*self._experiments, self._studies[name]})
        return self._studies[name]

    def _find_or_create(self, name: str) -> str:
        for title in (name if number == 1 else f"{name} ({number})" for number in count(1)):
            experiment = self.client.get_experiment_by_name(title)
            if experiment is None:
                place = ROOT if self.location.database else None
                try:
                    return self.client.create_experiment(title, place, {FORMAT_TAG: str(FORMAT)})
                except MlflowException as error:
                    if error.error_code != "RESOURCE_ALREADY_EXISTS":
                        raise
                    return self._find_or_create(name)
            # An experiment made elsewhere, such as "Default", would keep a local store's files outside it.
            if experiment.lifecycle_stage == "active" and (
                FORMAT_TAG in experiment.tags or self.location.remote
            ):
                return experiment.experiment_id
        raise AssertionError

    def find(self, kind: str, limit: int | None = None) -> list[Run]:
        """Whole runs that have not been deleted, newest first."""
        query = f"attributes.status = 'FINISHED' and tags.`{KIND_TAG}` = '{kind}'"

        def page(token: str | None) -> list[Run]:
            return self.client.search_runs(
                self._experiments, query, max_results=limit or 1000, page_token=token
            )

        with self._faults("read"):
            runs = [] if not self._experiments else list(page(None) if limit else pages(page))
        for run in runs:
            self._check_format(run.data.tags)
            self._artifacts[run.info.run_id] = run.info.artifact_uri
        return runs

    def look_up(self, tag: str, digests: Iterable[str]) -> dict[str, list[Found]]:
        """For each digest, the whole and undeleted runs that have it as this tag, newest first."""
        found = defaultdict(list)
        with self._faults("read"):
            for run in self._ledger.look_up(self._experiments, tag, set(digests)):
                self._artifacts[run.run_id] = run.artifact_uri
                found[run.value].append(run)
        return found

    def write(self, study: str, entry: Entry, files: Files, status: str = "FINISHED") -> str:
        tags = {name: text[:TAG_LENGTH] for name, text in entry.tags.items()}
        tags |= {FORMAT_TAG: str(FORMAT), KIND_TAG: entry.kind, KEY_TAG: entry.key}
        params = {_safe(name): str(value)[:6000] for name, value in entry.params.items()}
        run = NewRun(entry.name[:250], status, tags, params, _metrics(entry.metrics))

        def put(run_id: str, uri: str) -> None:
            self._artifacts[run_id] = uri
            self._put(run_id, files, seen=False)

        with self._faults("write to"):
            while True:
                try:
                    return self._ledger.add(self.study(study), run, put)
                except StudyDeletedError:  # while this command ran
                    del self._studies[study]

    def tidy(self) -> None:
        """After commands that were killed."""
        with self._faults("write to"):
            self._ledger.tidy(self._experiments)

    def retire(self, run_id: str, why: str) -> None:
        """Mark a run as FAILED, so that it is never answered from again."""
        with self._faults("write to"):
            self.client.set_tag(run_id, "basinlab.error", why, synchronous=True)
            self.client.set_terminated(run_id, "FAILED")

    def attach(self, run_id: str, files: Files, metrics: Mapping[str, float]) -> None:
        """Add to a run. The last file comes last, so it can stand for the whole."""
        *first, last = files.items()
        with self._faults("write to"):
            self._put(run_id, dict(first))
            self.log(run_id, metrics)
            self._put(run_id, dict([last]))

    def log(self, run_id: str, metrics: Mapping[str, float]) -> None:
        """A deleted run takes no metrics. The sweeps that list it read its files, and so miss nothing."""
        with self._faults("write to"):
            if finite := _metrics(metrics):
                self._ledger.log(run_id, finite)

    def tag(self, run_id: str, tags: Mapping[str, str]) -> None:
        """Set tags of a stored run. A deleted run takes none."""
        with self._faults("write to"):
            if self.client.get_run(run_id).info.lifecycle_stage == "active":
                self.client.log_batch(
                    run_id,
                    tags=[RunTag(name, text[:TAG_LENGTH]) for name, text in tags.items()],
                    synchronous=True,
                )

    def remove(self, run_id: str, names: Iterable[str]) -> None:
        """Remove files from a run."""
        with self._faults("write to"):
            for name in names:
                self._repository(run_id).delete_artifacts(name)

    def _open_repository(self, run_id: str) -> ArtifactRepository:
        # Not the client's own, which is cached by run id and so shared between a store and its copy.
        if run_id not in self._artifacts:
            self._artifacts |= self._ledger.artifact_uris(run_id)
        if run_id not in self._artifacts:
            raise StoreError(f"the store {self.location} no longer has the run {run_id}")
        return get_artifact_repository(self._artifacts[run_id], tracking_uri=self.location.uri)

    def _put(self, run_id: str, files: Files, seen: bool = True) -> None:
        """`seen` says that the run is whole already, and may be read meanwhile."""
        repository = self._repository(run_id)
        if isinstance(repository, LocalArtifactRepository):
            local = Path(repository.artifact_dir)
            return write_whole(local, files, local.parent) if seen else write_new(local, files)
        for name, write in files.items():
            path = Path(name)
            with tempfile.TemporaryDirectory() as drafts:
                write(draft := Path(drafts, path.name))
                repository.log_artifact(str(draft), path.parent.as_posix() if path.parent.name else None)

    def sizes(self, run_id: str, folder: str | None = None) -> dict[str, int | None]:
        """The paths of a run's files, with their bytes, and of its folders."""
        with self._faults("read"):
            return {found.path: found.file_size for found in self._repository(run_id).list_artifacts(folder)}

    def read(self, run_id: str, name: str, parse: Callable[[Path], T]) -> T:
        with self._faults("read"):
            repository = self._repository(run_id)
            if isinstance(repository, LocalArtifactRepository):
                return parse(Path(repository.get_local_path(name)))
            with tempfile.TemporaryDirectory() as folder:
                return parse(Path(repository.download_artifacts(name, folder)))
