"""Runs in MLflow. A run counts only once it is FINISHED, which comes last, so it is whole or absent."""

import logging
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from filelock import FileLock
from mlflow.entities import Experiment, Run, RunInfo, ViewType
from mlflow.environment_variables import MLFLOW_ENABLE_WORKSPACES
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from basinlab.errors import InputError, StoreError
from basinlab.store import schema
from basinlab.store.artifacts import FOLDER, ROOT
from basinlab.store.disk import Files, write_new, write_whole
from basinlab.store.faults import faults, is_denied
from basinlab.store.location import ARTIFACT_ROOT, Location, redacted
from basinlab.store.runs import KIND_TAG, Entry, Runs, StudyDeletedError, pages
from basinlab.store.schema import FORMAT_TAG

FORMAT = 1
DATA_STUDY = "basinlab data"
FAMILY_TAG = "basinlab.family"
NOTE_TAG = "mlflow.note.content"  # a run's description, in Markdown
MOST_SUCCESSORS = 1000  # of an experiment
RECENT_RUNS = 10  # of a study. If none of them has a file in sight, the study's files are out of reach

_log = logging.getLogger(__name__)

T = TypeVar("T")


class Found(NamedTuple):
    """A stored run, its experiment and its duration."""

    run_id: str
    experiment_id: str
    seconds: float


class Store:
    """A folder, a database or a tracking server. Opening and reading it change nothing there.

    Args:
        store: A folder or a tracking URI. By default `MLFLOW_TRACKING_URI`, or else the folder `results`.
        create: Whether to open it for writing at once, which creates it if necessary.
    """

    def __init__(self, store: str | os.PathLike[str] | None = None, create: bool = False) -> None:
        self.location = Location.of(store)
        self._artifacts: dict[str, str] = {}
        self._studies: dict[str, str] = {}
        self._repository = lru_cache(maxsize=4096)(self._open_repository)
        self._connect(create)

    def _connect(self, writing: bool) -> None:
        if self.location.is_database and MLFLOW_ENABLE_WORKSPACES.get():
            raise InputError(
                f"MLFLOW_ENABLE_WORKSPACES is set, and the store {self.location} has no tracking server. "
                "basinlab uses MLflow's workspaces only through a server: give its address as the store, or "
                "unset the variable"
            )
        with self._faults("open"):
            if writing:
                schema.prepare_for_writing(self.location)
            self.copy = None if writing else schema.prepare_for_reading(self.location)
            self.client = (self.copy or self).location.connect()
            self._runs = Runs(self.client)
            self._experiments = self._list_experiments()

    def open_for_writing(self) -> None:
        """Goes from the copy of an outdated database to the database itself, if that may be migrated."""
        if self.copy:
            self._connect(writing=True)

    def _writing(self) -> AbstractContextManager[None]:
        self.open_for_writing()
        return self._faults("write to")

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
        """The experiment's id. Where that of this name is deleted or another user's, it is "name (2)"."""
        if name not in self._studies:
            database = self.location.database
            with self._writing(), FileLock(f"{database}.lock") if database else nullcontext():
                self._studies[name] = self._find_or_create(name)
            self._experiments = sorted({*self._experiments, self._studies[name]})
        return self._studies[name]

    def _find_or_create(self, name: str) -> str:
        denied: MlflowException | None = None
        for number in range(1, MOST_SUCCESSORS):
            title = name if number == 1 else f"{name} ({number})"
            try:
                experiment = self.client.get_experiment_by_name(title)
                if experiment and not self._takes_runs(experiment):
                    continue
            except MlflowException as error:
                if not is_denied(error):
                    raise
                denied = error
                continue
            if denied and name != DATA_STUDY:
                _log.warning("You may not add runs to the experiment %r, so yours go to %r.", name, title)
            if experiment:
                self._check_reach(experiment)
                return experiment.experiment_id
            try:
                return self._create_study(title)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
                return self._find_or_create(name)
        raise denied or OSError(f"too many experiments called {name!r} are deleted; choose another name")

    def _takes_runs(self, experiment: Experiment) -> bool:
        """Raises what a server answers if this user may not change the experiment."""
        if experiment.lifecycle_stage != "active":
            return False
        if not self.location.is_database:  # MLflow's client cannot ask for a permission, but it can try
            self.client.set_experiment_tag(experiment.experiment_id, FORMAT_TAG, str(FORMAT))
        # An experiment made elsewhere, such as "Default", would keep a local store's files outside it.
        return FORMAT_TAG in experiment.tags or bool(self.location.remote)

    def _create_study(self, title: str) -> str:
        root = self.location.artifact_root
        # The UI would otherwise guess the experiment's kind, and offer to store its guess.
        tags = {FORMAT_TAG: str(FORMAT), "mlflow.experimentKind": "custom_model_development"}
        study = self.client.create_experiment(title, root, tags)
        if root and self.location.remote and not os.environ.get(ARTIFACT_ROOT):
            _log.warning(
                "The files of the experiment %r go to %s. To share them between machines, set %s before an "
                "experiment is created.",
                title,
                root,
                ARTIFACT_ROOT,
            )
        return study

    def _check_reach(self, experiment: Experiment) -> None:
        """Refuses a study whose files cannot be seen from here, as when their folder is not mounted.

        All its cells would be trained again, and stored where nobody else looks for them.
        """
        runs = list(self._runs.search([experiment.experiment_id], KIND_TAG, "!= ''", RECENT_RUNS))
        for run in runs:
            repository = self._repository(self._noted(run.info))
            if isinstance(repository, LocalArtifactRepository):
                root = Path(repository.artifact_dir).parents[1]  # which holds a folder for each run
                if root.is_dir() and any(root.iterdir()):
                    return
            elif repository.list_artifacts():
                return
        if runs:
            raise StoreError(
                f"the files of the experiment {experiment.name!r} in the store {self.location} cannot be "
                f"seen from here, such as those in {self.place(runs[0].info.run_id)}. Make them available. "
                "If they are gone for good, delete the experiment in MLflow or choose another store"
            )

    def find(self, kind: str, limit: int | None = None) -> list[Run]:
        """Whole runs that have not been deleted, newest first."""
        with self._faults("read"):
            runs = list(self._runs.search(self._experiments, KIND_TAG, f"= '{kind}'", limit))
        for run in runs:
            self._check_format(run.data.tags)
            self._noted(run.info)
        return runs

    def look_up(self, tag: str, digests: Iterable[str]) -> dict[str, list[Found]]:
        """For each digest, the whole and undeleted runs that have it as this tag, newest first."""
        found = defaultdict(list)
        with self._faults("read"):
            for run in self._runs.with_digests(self._experiments, tag, set(digests)):
                seconds = (run.info.end_time - run.info.start_time) / 1000
                found[run.data.tags[tag]].append(
                    Found(self._noted(run.info), run.info.experiment_id, seconds)
                )
        return found

    def runs(self, run_ids: Iterable[str]) -> dict[str, Run]:
        """Those of these runs that have not been deleted, by id."""
        with self._faults("read"):
            found = self._runs.with_ids(self._experiments, list(dict.fromkeys(run_ids)))
            return {self._noted(run.info): run for run in found}

    def study_named(self, name: str) -> Experiment | None:
        """The experiment with this name, if there is one. Unlike `study`, it creates none."""
        with self._faults("read"):
            return self.client.get_experiment_by_name(name)

    def study_tags(self, experiment_id: str) -> dict[str, str]:
        """The tags of a study's experiment."""
        with self._faults("read"):
            return dict(self.client.get_experiment(experiment_id).tags)

    def tag_study(self, experiment_id: str, tags: Mapping[str, str]) -> None:
        """Sets tags of a study's experiment."""
        with self._writing():
            for name, text in tags.items():
                self.client.set_experiment_tag(experiment_id, name, text)

    def write(self, study: str, entry: Entry, files: Files, status: str = "FINISHED") -> str:
        """Adds a run with these files to a study, and returns the run's id."""
        entry = replace(entry, tags={**entry.tags, FORMAT_TAG: str(FORMAT)})

        def put(info: RunInfo) -> None:
            self._put(self._noted(info), files, seen=False)

        with self._writing():
            while True:
                try:
                    return self._runs.add(self.study(study), entry, status, put, self._clear)
                except StudyDeletedError:  # while this command ran
                    del self._studies[study]

    def tidy(self) -> None:
        """Discards the unfinished runs that killed commands left behind."""
        with self._writing():
            self._runs.tidy(self._experiments, self._clear)

    def _clear(self, info: RunInfo) -> None:
        """Removes all of a run's files."""
        repository = self._repository(self._noted(info))
        repository.delete_artifacts()
        if isinstance(repository, LocalArtifactRepository):
            with suppress(OSError):
                Path(repository.artifact_dir).parent.rmdir()

    def retire(self, run_id: str, why: str) -> None:
        """Marks a run as FAILED, so that its results are never reused."""
        self.log(run_id, tags={"basinlab.error": why})
        with self._writing():
            self.client.set_terminated(run_id, "FAILED")

    def attach(self, run_id: str, files: Files, metrics: Mapping[str, float] | None = None) -> None:
        """Adds files and metrics to a stored run. Once the last file is there, all the rest is too."""
        *first, last = files.items()
        with self._writing():
            self._put(run_id, dict(first))
            if metrics:
                self.log(run_id, metrics)
            self._put(run_id, dict([last]))

    def log(
        self, run_id: str, metrics: Mapping[str, float] | None = None, tags: Mapping[str, str] | None = None
    ) -> None:
        """Sets metrics and tags of a stored run, unless it is deleted. No result is read from them."""
        with self._writing():
            self._runs.log(run_id, metrics or {}, tags or {})

    def remove(self, run_id: str, names: Iterable[str]) -> None:
        """Removes files from a run."""
        with self._writing():
            for name in names:
                self._repository(run_id).delete_artifacts(name)

    def delete(self, run_id: str) -> None:
        """Deletes a run in MLflow, and then its files, so that no run that counts is left without them."""
        with self._writing():
            info = self.client.get_run(run_id).info
            self.client.delete_run(run_id)
            self._clear(info)

    def untag(self, run_id: str, names: Iterable[str]) -> None:
        """Removes tags that a run has."""
        with self._writing():
            for name in names:
                self.client.delete_tag(run_id, name)

    def untag_study(self, experiment_id: str, name: str) -> None:
        """Removes a tag of a study's experiment, if it has it."""
        if name in self.study_tags(experiment_id):
            with self._writing():
                self.client.delete_experiment_tag(experiment_id, name)

    def _noted(self, info: RunInfo) -> str:
        """The run's id. Its files' address is remembered, which saves asking for it."""
        self._artifacts[info.run_id] = info.artifact_uri
        return info.run_id

    def _open_repository(self, run_id: str) -> ArtifactRepository:
        # Not the client's own, which is cached by run id and so shared between a store and its copy.
        if run_id not in self._artifacts:
            database = self.location.database
            if database and (database.parent / FOLDER / run_id).is_dir():  # asking would triple a cell's load
                self._artifacts[run_id] = f"{ROOT}/{run_id}/artifacts"
            else:
                self._noted(self.client.get_run(run_id).info)
        return get_artifact_repository(self._artifacts[run_id], tracking_uri=self.location.uri)

    def place(self, run_id: str) -> str:
        """Where a run's files are, for messages."""
        repository = self._repository(run_id)
        if isinstance(repository, LocalArtifactRepository):
            return repository.artifact_dir
        return redacted(repository.artifact_uri)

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

    def walk(self, run_id: str, folder: str | None = None) -> Iterator[tuple[str, int]]:
        """Yields the path and the bytes of each file below a folder of a run, at any depth."""
        for path, size in sorted(self.sizes(run_id, folder).items()):
            yield from self.walk(run_id, path) if size is None else [(path, size)]

    def in_sight(self, run_id: str) -> bool:
        """Whether the run's folder can be seen from here. MLflow lists one that cannot as empty."""
        with self._faults("read"):
            repository = self._repository(run_id)
            if isinstance(repository, LocalArtifactRepository):
                return os.access(repository.artifact_dir, os.R_OK | os.X_OK)
            return bool(repository.list_artifacts())

    def read(self, run_id: str, name: str, parse: Callable[[Path], T]) -> T:
        """Returns what `parse` makes of a run's file. A remote file is downloaded first."""
        with self._faults("read"):
            repository = self._repository(run_id)
            if isinstance(repository, LocalArtifactRepository):
                if not self.in_sight(run_id):
                    raise OSError(f"the files in {self.place(run_id)} cannot be seen from here")
                return parse(Path(repository.get_local_path(name)))
            with tempfile.TemporaryDirectory() as folder:
                return parse(Path(repository.download_artifacts(name, folder)))
