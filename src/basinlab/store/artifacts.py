"""The `basinlab:` artifact scheme, which MLflow finds through an entry point.

MLflow stores absolute locations, so a moved folder would lose its files and a copy would write into the
original. These locations are relative to the folder that holds the SQLite database.
"""

from pathlib import Path
from urllib.parse import urlparse

from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from mlflow.tracking._tracking_service.utils import get_tracking_uri
from sqlalchemy import make_url

SCHEME = "basinlab"
FOLDER = "artifacts"
ROOT = f"{SCHEME}:/{FOLDER}"


class BesideDatabase(LocalArtifactRepository):
    """Keeps runs' files in a folder beside the database, so that a store can be moved."""

    def __init__(
        self, artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
    ) -> None:
        tracking_uri = tracking_uri or get_tracking_uri()
        if tracking_uri.startswith("sqlite:"):
            folder = Path(make_url(tracking_uri).database or "").resolve().parent
            place = (folder / urlparse(artifact_uri).path.lstrip("/")).resolve()
            if place.is_relative_to((folder / FOLDER).resolve()):
                super().__init__(place.as_uri(), tracking_uri, registry_uri)
                return
        raise OSError(f"{artifact_uri} lies beside a SQLite database; open that store by its folder")
