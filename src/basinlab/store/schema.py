"""Opens a store without letting MLflow migrate its database.

MLflow's client migrates an outdated database as soon as it connects, after which the MLflow that made the
database refuses it. So the schema's version is read first, and the client only ever meets a current one.
"""

import logging
import os
import shlex
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import sqlalchemy as sql
from filelock import FileLock

from basinlab.errors import StoreError
from basinlab.store.artifacts import FOLDER, ROOT
from basinlab.store.disk import backup_path
from basinlab.store.location import DATABASE, Location, redacted

FORMAT_TAG = "basinlab.format"

_log = logging.getLogger(__name__)


class NoStoreError(StoreError):
    """There is no database to read."""


@cache
def _revisions() -> list[str]:
    """The versions of the schema that the installed MLflow knows, its own first."""
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(str(files("mlflow.store") / "db_migrations"))
    return [script.revision for script in scripts.walk_revisions()]


@contextmanager
def _connected(location: Location) -> Iterator[sql.Connection]:
    options = {"timeout": 60} if location.database else {}
    with sql.create_engine(location.uri, poolclass=sql.NullPool, connect_args=options).begin() as connection:
        yield connection


def _table(connection: sql.Connection, name: str) -> sql.Table:
    return sql.Table(name, sql.MetaData(), autoload_with=connection, resolve_fks=False)


def _revision(location: Location) -> str | None:
    """The version of the database's schema, or None if MLflow has made no tables there."""
    from alembic.migration import MigrationContext

    if location.database and not location.database.exists():
        return None
    with _connected(location) as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
        if revision is None and not sql.inspect(connection).has_table("experiments"):
            return None
    if revision not in _revisions():
        raise StoreError(
            f"the database of the store {location} has a schema ({revision}) that MLflow {version('mlflow')} "
            "does not know. If a newer MLflow made it, upgrade MLflow here"
        )
    return revision


def _create_tables(location: Location) -> None:
    # Not through the client, which would give the experiment "Default" a folder in the working directory.
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore  # half a second to import

    SqlAlchemyStore(location.uri, location.artifact_root).engine.dispose()


def _upgrade(database: Path) -> None:
    """Runs `mlflow db upgrade`."""
    from mlflow.db import commands

    commands.main(["upgrade", Location(database).uri], standalone_mode=False)


def _copy_sqlite(source: Path, target: Path) -> None:
    """In one transaction at each end, so that other users of either file see it whole."""
    with (
        closing(sqlite3.connect(source, timeout=60)) as old,
        closing(sqlite3.connect(target, timeout=60)) as new,
    ):
        old.backup(new)


def _copy_runs(source: Location, target: Location) -> None:
    """Copies basinlab's runs from a database server into a new database, in the columns that both have."""
    _create_tables(target)
    with _connected(source) as old, _connected(target) as new:
        tags = _table(old, "tags")
        ours = sql.select(tags.c.run_uuid).where(tags.c.key == FORMAT_TAG)
        for name in ("experiments", "experiment_tags", "runs", "tags", "params", "metrics", "latest_metrics"):
            theirs, copy = _table(old, name), _table(new, name)
            query = sql.select(*(column for column in theirs.c if column.name in copy.c))
            if "run_uuid" in theirs.c:
                query = query.where(theirs.c.run_uuid.in_(ours))
            new.execute(copy.delete())
            for rows in old.execute(query).mappings().partitions(10_000):
                new.execute(copy.insert(), [dict(row) for row in rows])


class MigratedCopy:
    """A temporary folder with a current copy of an outdated database. It lasts as long as this object."""

    def __init__(self, original: Location) -> None:
        folder = Path(tempfile.mkdtemp(prefix="basinlab-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.location = Location(folder / DATABASE)
        if original.database:
            _copy_sqlite(original.database, folder / DATABASE)
            _upgrade(folder / DATABASE)
            (folder / FOLDER).symlink_to(original.database.with_name(FOLDER))  # for the MLflow UI
        else:
            _copy_runs(original, self.location)


def prepare_for_reading(location: Location) -> MigratedCopy | None:
    """Checks a store's database, and changes nothing.

    Args:
        location: The store.

    Returns:
        A copy to read instead of an outdated database, or None if the store can be read as it is.

    Raises:
        NoStoreError: If the database is absent or empty.
    """
    if not location.is_database:
        return None
    if (revision := _revision(location)) is None:
        lacks = location.database.name if location.database and not location.database.exists() else "runs"
        raise NoStoreError(f"there are no results in {location}: it has no {lacks}")
    return None if revision == _revisions()[0] else MigratedCopy(location)


def prepare_for_writing(location: Location) -> None:
    """Creates a store's database if it has none, and migrates an outdated one that is basinlab's own.

    Args:
        location: The store.

    Raises:
        StoreError: If the database is outdated, and others may depend on it.
    """
    if not location.is_database or (revision := _revision(location)) == _revisions()[0]:
        return
    if revision and not _is_basinlabs_own(location):
        raise StoreError(
            f"the database {location.database or location} was made by an older MLflow than this one "
            f"({version('mlflow')}), and others may use it, so basinlab will not upgrade it: the older "
            "MLflow could no longer open it. Choose another store, or back the database up and run: "
            f"mlflow db upgrade {shlex.quote(redacted(location.uri))}"
        )
    if (database := location.database) is None:
        return _create_tables(location)

    # Under a lock and on a draft, because MLflow's migrations survive neither a rival nor a kill.
    database.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{database}.lock"):
        for leftover in database.parent.glob("*.basinlab-draft*"):
            leftover.unlink()
        draft = database.with_name(f"{os.urandom(8).hex()}.basinlab-draft")
        if not database.exists():
            _create_tables(Location(draft))
            draft.replace(database)
        elif (revision := _revision(location)) is None:
            _create_tables(location)
        elif revision != _revisions()[0]:
            _migrate(database, draft)


def _is_basinlabs_own(location: Location) -> bool:
    """Whether basinlab created this SQLite database, and nobody else has added an experiment or a run."""
    if not location.database:
        return False
    with _connected(location) as connection:
        experiments, runs, tags = (_table(connection, name) for name in ("experiments", "runs", "tags"))
        ours = sql.select(tags.c.run_uuid).where(tags.c.key == FORMAT_TAG)
        foreign = (
            sql.select(experiments.c.name).where(~experiments.c.artifact_location.startswith(ROOT)),
            sql.select(runs.c.run_uuid).where(runs.c.run_uuid.not_in(ours)),
        )
        return not any(connection.execute(query.limit(1)).all() for query in foreign)


def _migrate(database: Path, draft: Path) -> None:
    backup = backup_path(database)
    with closing(sqlite3.connect(database, timeout=60)) as watcher:
        before = watcher.execute("PRAGMA data_version").fetchall()
        _copy_sqlite(database, draft)
        shutil.copymode(database, draft)
        draft.replace(backup)
        try:
            _copy_sqlite(backup, draft)
            _upgrade(draft)
            if watcher.execute("PRAGMA data_version").fetchall() != before:
                raise OSError("another program wrote to it during its upgrade; try again when that has ended")
            _copy_sqlite(draft, database)
        finally:
            draft.unlink(missing_ok=True)
    _log.warning(
        "Upgraded %s for MLflow %s. The old database is kept as %s.", database, version("mlflow"), backup.name
    )
