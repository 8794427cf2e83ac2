"""Runs in MLflow. A run counts only once it is FINISHED, which is written last, so it is whole or absent."""

import math
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from mlflow.entities import Metric, Param, Run, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from sqlalchemy.exc import SQLAlchemyError

from basinlab.errors import StoreError
from basinlab.store.artifacts import SCHEME
from basinlab.store.location import Location, redacted

FORMAT = 1
FORMAT_TAG, KIND_TAG, KEY_TAG = "basinlab.format", "basinlab.kind", "basinlab.key"

T = TypeVar("T")
Files = Mapping[str, Callable[[Path], object]]  # a file's name, and what writes it to a path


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
        with self._faults("open"):
            self.client = self.location.connect(create)
            self._experiments = self._list_experiments()

    @contextmanager
    def _faults(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (MlflowException, SQLAlchemyError, OSError) as error:
            cause = redacted(str(error).strip().splitlines()[0])
            raise StoreError(f"cannot {verb} the store {self.location}: {cause}") from error

    def _list_experiments(self) -> list[str]:
        found = list(_pages(lambda token: self.client.search_experiments(ViewType.ALL, page_token=token)))
        for experiment in found:
            self._check_format(experiment.tags)
        return [each.experiment_id for each in found if each.lifecycle_stage == "active"]

    def _check_format(self, tags: Mapping[str, str]) -> None:
        if int(tags.get(FORMAT_TAG, FORMAT)) > FORMAT:
            raise StoreError(
                f"the store {self.location} has format {tags[FORMAT_TAG]}, and this basinlab reads up to "
                "format "
                f"{FORMAT}; upgrade basinlab"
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
                place = f"{SCHEME}:/artifacts" if self.location.database else None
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

    def find(self, kind: str, key: str | None = None, limit: int | None = None) -> list[Run]:
        """Whole runs that have not been deleted, newest first."""
        terms = ["attributes.status = 'FINISHED'", f"tags.`{KIND_TAG}` = '{kind}'"]
        query = " and ".join(terms if key is None else [f"tags.`{KEY_TAG}` = '{key}'", *terms])

        def page(token: str | None) -> list[Run]:
            return self.client.search_runs(
                self._experiments, query, max_results=limit or 1000, page_token=token
            )

        with self._faults("read"):
            runs = [] if not self._experiments else list(page(None) if limit else _pages(page))
        for run in runs:
            self._check_format(run.data.tags)
            self._artifacts[run.info.run_id] = run.info.artifact_uri
        return runs

    def write(self, study: str, entry: Entry, files: Files, status: str = "FINISHED") -> str:
        tags = {**entry.tags, FORMAT_TAG: str(FORMAT), KIND_TAG: entry.kind, KEY_TAG: entry.key}
        params = [Param(_safe(name), str(value)[:6000]) for name, value in entry.params.items()]
        with self._faults("write to"):
            tags = {name: text[:8000] for name, text in tags.items()}
            run = self.client.create_run(self.study(study), tags=tags, run_name=entry.name[:250]).info
            self._artifacts[run.run_id] = run.artifact_uri
            try:
                self._put(run.run_id, files)
                self.client.log_batch(run.run_id, _metrics(entry.metrics), params, synchronous=True)
                self.client.set_terminated(run.run_id, status)
            except BaseException:
                with suppress(MlflowException):
                    self.client.set_terminated(run.run_id, "FAILED")
                raise
        return run.run_id

    def attach(self, run_id: str, files: Files, metrics: Mapping[str, float]) -> None:
        """Add to a run. The last file comes last, so it can stand for the whole."""
        *first, last = files.items()
        with self._faults("write to"):
            self._put(run_id, dict(first))
            self.log(run_id, metrics)
            self._put(run_id, dict([last]))

    def log(self, run_id: str, metrics: Mapping[str, float]) -> None:
        with self._faults("write to"):
            self.client.log_batch(run_id, _metrics(metrics), synchronous=True)

    def _repository(self, run_id: str) -> ArtifactRepository:
        # Not the client's own, which is cached by run id and so shared between a store and its copy.
        if run_id not in self._artifacts:
            self._artifacts[run_id] = self.client.get_run(run_id).info.artifact_uri
        return get_artifact_repository(self._artifacts[run_id], tracking_uri=self.location.uri)

    def _put(self, run_id: str, files: Files) -> None:
        repository = self._repository(run_id)
        local = Path(repository.artifact_dir) if isinstance(repository, LocalArtifactRepository) else None
        if local:
            local.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=local, prefix=".draft") as drafts:
            for name, write in files.items():
                path, draft = Path(name), Path(drafts, Path(name).name)
                write(draft)
                if local:
                    (local / path).parent.mkdir(parents=True, exist_ok=True)
                    draft.replace(local / path)
                else:
                    repository.log_artifact(str(draft), path.parent.as_posix() if path.parent.name else None)

    def names(self, run_id: str, folder: str | None = None) -> list[str]:
        """The paths of a run's files and folders."""
        with self._faults("read"):
            return [found.path for found in self._repository(run_id).list_artifacts(folder)]

    def read(self, run_id: str, name: str, parse: Callable[[Path], T]) -> T:
        with self._faults("read"):
            repository = self._repository(run_id)
            if isinstance(repository, LocalArtifactRepository):
                return parse(Path(repository.get_local_path(name)))
            with tempfile.TemporaryDirectory() as folder:
                return parse(Path(repository.download_artifacts(name, folder)))


def _pages(page: Callable[[str | None], list[T]]) -> Iterator[T]:
    token = None
    while True:
        found = page(token)
        yield from found
        if not (token := getattr(found, "token", None)):
            return
