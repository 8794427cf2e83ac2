"""A real `mlflow server` on loopback."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

from commands import until


def listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


@contextmanager
def mlflow_server(folder, *options, **environment):
    """Serves a folder's `mlflow.db`. Yields the address, and a function that kills the server."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen(
            [*command, "--workers", "1", "--backend-store-uri", "sqlite:///mlflow.db", *options],
            cwd=folder,
            env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

    def kill():
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    try:
        until(lambda: listening(port) or process.poll() is not None)
        assert process.poll() is None, (folder / "server.log").read_text()
        yield f"http://127.0.0.1:{port}", kill
    finally:
        kill()
