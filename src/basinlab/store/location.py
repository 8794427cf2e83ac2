"""Where a store is, and how to open it."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from sqlalchemy import URL, make_url

from basinlab.errors import StoreError
from basinlab.store.artifacts import ROOT

DATABASE = "mlflow.db"


def redacted(text: str) -> str:
    """`text` without the passwords of any URIs in it."""
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1:***@", text)


@dataclass(frozen=True)
class Location:
    """A SQLite file, or else a tracking URI."""

    database: Path | None
    remote: str = ""

    @classmethod
    def of(cls, store: str | os.PathLike[str] | None) -> "Location":
        text = os.fspath(store or os.environ.get("MLFLOW_TRACKING_URI") or "results")
        if text.startswith("sqlite:"):
            return cls(Path(make_url(text).database or DATABASE).resolve())
        if "://" in text or text == "databricks":
            return cls(None, text)
        path = Path(text).expanduser().resolve()
        return cls(path if path.name == DATABASE else path / DATABASE)

    @property
    def uri(self) -> str:
        return self.remote or _sqlite_uri(self.database)

    @property
    def checkpoints(self) -> Path:
        """Beside the database. A server's are on this machine, where they outlast a lost connection."""
        if self.database:
            return self.database.with_name("checkpoints")
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return cache / "basinlab" / "checkpoints" / hashlib.sha256(str(self).encode()).hexdigest()[:16]

    def __str__(self) -> str:
        """What `store` and `--store` take."""
        if self.database is None or self.database.name != DATABASE:
            return redacted(self.uri)
        folder = self.database.parent
        return str(folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder)

    def connect(self, create: bool) -> MlflowClient:
        if self.database is None:
            return MlflowClient(self.remote)
        if not self.database.exists():
            if not create:
                raise StoreError(f"there are no results in {self}: it has no {self.database.name}")
            self._create(self.database)
        # MLflow keeps one connection for each URI. The inode makes the URI new when the folder has been
        # deleted or replaced in the meantime, where the old connection would write into the deleted file.
        return MlflowClient(f"{self.uri}?timeout=60.{self.database.stat().st_ino}")

    @staticmethod
    def _create(database: Path) -> None:
        """Under a lock and another name: MLflow's migrations survive neither a rival nor a kill."""
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore  # half a second to import

        database.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{database}.lock"):
            if database.exists():
                return
            for leftover in database.parent.glob("*.basinlab-draft*"):
                leftover.unlink()
            draft = database.with_name(f"{os.urandom(8).hex()}.basinlab-draft")
            # Not through the client, which would write the working directory into the database.
            SqlAlchemyStore(_sqlite_uri(draft), ROOT).engine.dispose()
            draft.replace(database)


def _sqlite_uri(database: Path | None) -> str:
    return URL.create("sqlite", database=str(database)).render_as_string()
