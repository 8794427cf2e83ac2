"""Looks up and adds runs through MLflow's client, in the same way for a folder, a database and a server.

A run is RUNNING while its files are written, and never while its cell trains.
"""

import json
import math
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import starmap
from typing import TypeVar

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run, RunInfo, RunTag
from mlflow.exceptions import MlflowException

from basinlab.store import writers

KIND_TAG, KEY_TAG = "basinlab.kind", "basinlab.key"
WRITER_TAG, WRITTEN_TAG = "basinlab.writer", "basinlab.written"
TAG_LENGTH = 8000  # the most characters that MLflow keeps
PAGE = 1000  # runs in one answer to a search
FEW = 16  # digests that are always asked for one by one
STALE_SECONDS = 600  # after which a run is closed though its writer cannot be seen to have ended

T = TypeVar("T")
OnRun = Callable[[RunInfo], None]


@dataclass(frozen=True)
class Entry:
    """What a run shows in MLflow.

    Attributes:
        kind: "data", "cell" or "sweep".
        key: The digest under which it is looked up.
        name: Its name.
        params: Its parameters.
        metrics: Each is one value, or a value for each step.
        tags: Its tags.
        data: The name, the digest and the description of its data set, if it has one.
        seconds: Its duration.
    """

    kind: str
    key: str
    name: str
    params: Mapping[str, object] = field(default_factory=dict)
    metrics: Mapping[str, float | Mapping[int, float]] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    data: tuple[str, str, str] | None = None
    seconds: float = 0


def _safe(key: str) -> str:
    return re.sub(r"[^\w.\- /]", "_", key)[:250]


def _metrics(values: Mapping[str, float | Mapping[int, float]]) -> list[Metric]:
    """Leaves out the values that are not finite, which MLflow would show as 0 or 1.8e308."""
    now = int(time.time() * 1000)
    return [
        Metric(_safe(name), float(value), now, int(step))
        for name, steps in values.items()
        for step, value in (steps.items() if isinstance(steps, Mapping) else [(0, steps)])
        if math.isfinite(value)
    ]


class StudyDeletedError(Exception):
    """The experiment takes no more runs."""


def pages(page: Callable[[str | None], list[T]]) -> Iterator[T]:
    """Every item of an MLflow search, given a function from a page's token to that page."""
    token = None
    while True:
        found = page(token)
        yield from found
        if not (token := getattr(found, "token", None)):
            return


class Runs:
    """Searches and changes the runs that an MLflow client can reach."""

    def __init__(self, client: MlflowClient) -> None:
        self._client = client

    def search(
        self, experiments: list[str], tag: str, test: str, limit: int | None = None, status: str = "FINISHED"
    ) -> Iterator[Run]:
        """The runs whose tag passes a test such as "= 'cell'", newest first, without deleted ones."""
        query = f"attributes.status = '{status}' and tags.`{tag}` {test}"

        def page(token: str | None) -> list[Run]:
            return self._client.search_runs(experiments, query, max_results=limit or PAGE, page_token=token)

        if experiments:
            yield from page(None) if limit else pages(page)

    def with_digests(self, experiments: list[str], tag: str, digests: Collection[str]) -> Iterator[Run]:
        """The FINISHED runs that have any of these digests as this tag, newest first for each digest."""
        tests = [f"= '{digest}'" for digest in digests]
        if len(digests) > FEW:
            # Listing a run takes 2 ms and asking for a digest 3, so a store with up to twice as many runs is
            # listed whole. A sixteenth of all digests begin with 0, which tells the store's size cheaply.
            most = min(2 * len(digests) // 16 + 1, PAGE)
            if len(list(self.search(experiments, tag, "LIKE '0%'", limit=most))) < most:
                tests = ["!= ''"]
        for test in tests:
            yield from (run for run in self.search(experiments, tag, test) if run.data.tags[tag] in digests)

    def with_ids(self, experiments: list[str], run_ids: Sequence[str]) -> Iterator[Run]:
        """Those of these runs that have not been deleted."""
        for first in range(0, len(run_ids) if experiments else 0, PAGE):
            listed = ", ".join(f"'{run_id}'" for run_id in run_ids[first : first + PAGE])
            yield from self._client.search_runs(
                experiments, f"attributes.run_id IN ({listed})", max_results=PAGE
            )

    def add(self, experiment: str, entry: Entry, status: str, put: OnRun, clear: OnRun) -> str:
        """Adds a run, which counts only once it is complete.

        Args:
            experiment: The experiment's id.
            entry: What MLflow shows of the run.
            status: Its status once it is complete.
            put: Writes the run's files.
            clear: Removes them again, if the run cannot be completed.

        Returns:
            The run's id.

        Raises:
            StudyDeletedError: If the experiment has been deleted.
        """
        client, info, now = self._client, None, round(1000 * time.time())
        tags = {name: text[:TAG_LENGTH] for name, text in entry.tags.items()}
        tags |= {KIND_TAG: entry.kind, KEY_TAG: entry.key}
        tags |= {WRITER_TAG: writers.this_process(), WRITTEN_TAG: str(now)}
        params = {_safe(name): str(value)[:6000] for name, value in entry.params.items()}
        try:
            info = client.create_run(
                experiment, now - round(1000 * entry.seconds), tags, entry.name[:250]
            ).info
            put(info)
            client.log_batch(
                info.run_id, _metrics(entry.metrics), [*starmap(Param, params.items())], synchronous=True
            )
            if entry.data:
                self._log_dataset(info.run_id, *entry.data)
            client.set_terminated(info.run_id, status, now)
        except BaseException as error:
            if info:
                self._discard(info, clear)
            if _refused(error) and client.get_experiment(experiment).lifecycle_stage != "active":
                raise StudyDeletedError from error
            raise
        return info.run_id

    def _log_dataset(self, run_id: str, name: str, digest: str, description: str) -> None:
        source = json.dumps({"tags": {KEY_TAG: digest}})
        datasets = [DatasetInput(Dataset(name[:250], digest[:8], "code", source, profile=description))]
        try:
            self._client.log_inputs(run_id, datasets)
        except MlflowException:  # MLflow fails if another command adds the same data set at that moment
            self._client.log_inputs(run_id, datasets)

    def log(self, run_id: str, metrics: Mapping[str, float], tags: Mapping[str, str]) -> None:
        """Adds metrics and tags to a run, unless it was deleted."""
        cut = [RunTag(name, text[:TAG_LENGTH]) for name, text in tags.items()]
        try:
            self._client.log_batch(run_id, _metrics(metrics), tags=cut, synchronous=True)
        except MlflowException as error:
            if not _refused(error) or self._client.get_run(run_id).info.lifecycle_stage == "active":
                raise

    def tidy(self, experiments: list[str], clear: OnRun) -> None:
        """Discards the runs that killed commands were adding, and leaves alone those of live commands."""
        for run in list(self.search(experiments, WRITER_TAG, "!= ''", status="RUNNING")):
            written = int(run.data.tags.get(WRITTEN_TAG, run.info.start_time))
            if writers.has_ended(run.data.tags[WRITER_TAG]):
                self._discard(run.info, clear)
            elif time.time() - written / 1000 > STALE_SECONDS:
                # Its files stay, so that a writer that was only slow still finishes the run afterwards.
                with suppress(MlflowException):
                    if self._unfinished(run.info):
                        self._client.set_terminated(run.info.run_id, "KILLED")

    def _unfinished(self, info: RunInfo) -> bool:
        """Asked anew, because the run may have been finished since it was last seen."""
        return self._client.get_run(info.run_id).info.status == "RUNNING"

    def _discard(self, info: RunInfo, clear: OnRun) -> None:
        # The store may be full or gone, or the run someone else's. A later command then tries again.
        with suppress(MlflowException, OSError):
            if self._unfinished(info):
                with suppress(MlflowException, OSError):  # a server may allow no deletion of files
                    clear(info)
                self._client.set_terminated(info.run_id, "KILLED")
                self._client.delete_run(info.run_id)


def _refused(error: BaseException) -> bool:
    """Whether this is how MLflow answers a write to something that is deleted."""
    return isinstance(error, MlflowException) and error.error_code == "INVALID_PARAMETER_VALUE"
