"""Where a store is, and how to open it."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlparse

from mlflow import MlflowClient
from sqlalchemy import URL, make_url

from basinlab.errors import InputError
from basinlab.store.artifacts import ROOT

DATABASE = "mlflow.db"
ARTIFACT_ROOT = "MLFLOW_DEFAULT_ARTIFACT_ROOT"  # the variable that `mlflow server` reads too


def redacted(text: str) -> str:
    """`text` without the passwords of any URIs in it."""
    text = re.sub(r"([?&]password=)[^&\s'\"]*", r"\1***", text)
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1:***@", text)


@dataclass(frozen=True)
class Location:
    """A SQLite file, or else a tracking URI."""

    database: Path | None
    remote: str = ""

    @classmethod
    def of(cls, store: str | os.PathLike[str] | None) -> "Location":
        """Interprets a folder or a tracking URI. None is `MLFLOW_TRACKING_URI`, or else `results`."""
        text = os.fspath(store or os.environ.get("MLFLOW_TRACKING_URI") or "results")
        if text.startswith("sqlite:"):
            return cls(Path(make_url(text).database or DATABASE).resolve())
        if text.startswith("file:"):
            raise InputError(
                f"the store {text} is one of MLflow's file stores, which basinlab does not use. Give a "
                "folder without file:, where basinlab keeps a SQLite database, or a server's or a database's "
                "URI"
            )
        if "://" in text or text == "databricks":
            return cls(None, text)
        path = Path(text).expanduser().resolve()
        return cls(path if path.name == DATABASE else path / DATABASE)

    @property
    def uri(self) -> str:
        """The tracking URI to give to MLflow."""
        return self.remote or URL.create("sqlite", database=str(self.database)).render_as_string()

    @property
    def is_database(self) -> bool:
        """Whether MLflow's client opens the database itself, with no tracking server in between."""
        return re.match(r"(sqlite|postgresql|mysql|mssql)[+:]", self.uri) is not None

    @property
    def artifact_root(self) -> str | None:
        """Where a new study keeps its files. None leaves that to the tracking server."""
        if self.database:
            return ROOT
        if not self.is_database:
            return None
        if not (root := os.environ.get(ARTIFACT_ROOT)):
            data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
            root = str(data / "basinlab" / "artifacts" / self._digest)
        return root if urlparse(root).scheme else Path(root).expanduser().absolute().as_uri()

    @property
    def workspace(self) -> str | None:
        """The workspace of a tracking server that `MLFLOW_WORKSPACE` or `mlflow.set_workspace` chose."""
        return None if self.is_database else os.environ.get("MLFLOW_WORKSPACE")

    @property
    def _digest(self) -> str:
        return hashlib.sha256(str(self).encode()).hexdigest()[:16]

    @property
    def checkpoints(self) -> Path:
        """Beside the database. A server's are on this machine, where they outlast a lost connection."""
        if self.database:
            return self.database.with_name("checkpoints")
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return cache / "basinlab" / "checkpoints" / self._digest

    def __str__(self) -> str:
        """What `store` and `--store` take."""
        if self.database is None or self.database.name != DATABASE:
            return redacted(self.uri)
        folder = self.database.parent
        return str(folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder)

    def connect(self) -> MlflowClient:
        """A client. MLflow would migrate an outdated database, so `schema` must have prepared the store."""
        if self.database is None:
            return MlflowClient(self.remote)
        # MLflow keeps one connection for each URI. The inode makes the URI new when the folder has been
        # deleted or replaced in the meantime, where the old connection would write into the deleted file.
        return MlflowClient(f"{self.uri}?timeout=60.{self.database.stat().st_ino}")
