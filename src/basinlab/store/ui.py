"""The MLflow UI on a store, on loopback."""

import json
import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from basinlab.errors import InputError, StoreError
from basinlab.store import records, views
from basinlab.store.results import StoredSweep
from basinlab.store.tracking import Store
from basinlab.store.views import TEMPORARY_VIEW, VIEW_TAG, Overview

HOST = "127.0.0.1"
START_SECONDS = 120


def _free_port(port: int | None) -> int:
    """The port that was asked for; by default MLflow's usual one, or else any."""
    for candidate in (5000, 0) if port is None else (port,):
        with suppress(OSError, OverflowError), socket.create_server((HOST, candidate)) as probe:
            return probe.getsockname()[1]
    raise InputError(f"--port {port} is in use or not allowed; give another, or leave it out")


def _listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False


def find_sweep_or_study(store: Store, name: str | None) -> str:
    """The latest sweep of the study with this name, or else the sweep whose id begins with it."""
    study = store.study_named(name) if name else None
    for run in store.find("sweep") if name else ():
        # A sweep over several studies has its own run in the first of them, and its view in each.
        shown = study and (
            run.info.experiment_id == study.experiment_id or VIEW_TAG + run.info.run_id in study.tags
        )
        if shown or run.data.tags["basinlab.study"] == name:
            return run.info.run_id
    return records.find_sweep(store, name, "sweep or study")


@contextmanager
def serving(
    results: StoredSweep, overview: Callable[[], Overview], port: int | None = None
) -> Iterator[tuple[str, subprocess.Popen[bytes] | None]]:
    """Serves the MLflow UI, unless the store is a server already. It writes nothing to the store.

    Args:
        results: The sweep to open.
        overview: Says what to show, for a sweep that was stored without a view.
        port: The port. By default MLflow's usual one, or else a free one.

    Yields:
        The address of the sweep's view, and the server that was started.
    """
    store, key = results.store, VIEW_TAG + results.id
    in_each_study = {each.config["name"]: str(each.run_id) for each in results.trained}
    runs = store.runs([results.id, *in_each_study.values()])
    studies = sorted({run.info.experiment_id for run in runs.values()})
    has_view = key in store.study_tags(studies[0])
    page = views.runs_page(studies, viewStateShareKey=results.id)
    if store.location.remote.startswith(("http://", "https://")):
        if not has_view:
            page = views.runs_page(studies, **views.search_by_ids(results.run_ids, overview()))
        page += f"&workspace={store.location.workspace}" if store.location.workspace else ""
        yield f"{str(store.location).rstrip('/')}/{page}", None
        return

    port = _free_port(port)
    if store.copy:
        logging.getLogger(__name__).warning(
            "An older MLflow made this database, so the UI shows a temporary copy. "
            "Changes that you make there are not kept."
        )
    command = [sys.executable, "-P", "-m", "mlflow", "ui", f"--host={HOST}", f"--port={port}", "--workers=1"]
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": (store.copy or store).location.uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PYTHONWARNINGS": "ignore",  # MLflow's own use of its libraries, which the user cannot change
    }
    if not has_view:
        view = json.dumps(views.temporary_view(results.run_ids, overview()))
        environment[TEMPORARY_VIEW] = json.dumps({"key": key, "value": view})
    command += ["--app-name=basinlab", "--uvicorn-opts", "--log-level warning"]
    server = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise StoreError("the MLflow UI did not start; its messages are above")
            time.sleep(0.1)
        yield f"http://{HOST}:{port}/{page}", server
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(server.pid).children(recursive=True):
                child.terminate()
        server.terminate()
        server.wait()
