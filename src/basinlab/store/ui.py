"""The MLflow UI on a store, on loopback."""

import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from basinlab.errors import InputError, StoreError
from basinlab.store.results import StoredSweep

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


@contextmanager
def serving(
    results: StoredSweep, port: int | None = None
) -> Iterator[tuple[str, subprocess.Popen[bytes] | None]]:
    """The address of the study's runs, and the server, unless the store is a server already."""
    store = results.store
    study = store.client.get_run(results.id).info.experiment_id
    page = (
        f"/#/experiments/{study}/runs?workflowType=machine_learning"  # without it, a new browser shows none
    )
    if store.location.remote.startswith(("http://", "https://")):
        yield str(store.location).rstrip("/") + page, None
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
    }
    server = subprocess.Popen(
        [*command, "--uvicorn-opts", "--log-level warning"], env=environment, stdout=subprocess.DEVNULL
    )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise StoreError("the MLflow UI did not start; its messages are above")
            time.sleep(0.1)
        yield f"http://{HOST}:{port}{page}", server
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(server.pid).children(recursive=True):
                child.terminate()
        server.terminate()
        server.wait()
