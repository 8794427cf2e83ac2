"""Turns what goes wrong between basinlab and MLflow into an error of one line, within seconds."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from basinlab.errors import StoreError
from basinlab.store.location import Location, redacted

# Left to itself, MLflow tries a dead server for four minutes and a silent one for twenty.
OPENING = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
IN_USE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "60"}
_QUIET = {"MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false", "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}

# The packages of those drivers whose modules have another name.
_DRIVERS = {"MySQLdb": "mysqlclient", "psycopg": "'psycopg[binary]'", "psycopg2": "psycopg2-binary"}

# These log a traceback, or each retry, before the error is raised.
_LOGGERS = ("mlflow.store.db.utils", "urllib3.connectionpool")


def _cause(error: BaseException) -> str:
    """The system's own words, such as "Connection refused", from under the layers that wrap them."""
    told, inner = str(error), error
    while inner := inner.__cause__ or inner.__context__:  # type: ignore[assignment]
        if isinstance(inner, OSError | sqlite3.Error) and not isinstance(error, DamageError):
            told = str(inner)
    return redacted((told.strip() or type(error).__name__).splitlines()[0])


class DamageError(OSError):
    """A stored file cannot be parsed."""


class DeniedError(StoreError):
    """A server does not allow this user to do that."""


def is_denied(error: BaseException) -> bool:
    """Whether this is a server's answer that the user lacks a permission."""
    return isinstance(error, MlflowException) and error.error_code == "PERMISSION_DENIED"


@contextmanager
def _settings(values: dict[str, str]) -> Iterator[None]:
    """Sets those of these environment variables that the user has not set, and silences `_LOGGERS`."""
    added = {name: value for name, value in values.items() if name not in os.environ}
    loggers = [logger for name in _LOGGERS if not (logger := logging.getLogger(name)).disabled]
    os.environ.update(added)
    for logger in loggers:
        logger.disabled = True
    try:
        yield
    finally:
        for logger in loggers:
            logger.disabled = False
        for name in added:
            os.environ.pop(name, None)


@contextmanager
def faults(verb: str, location: Location) -> Iterator[None]:
    """Turns the errors of MLflow, the database and the disk into a StoreError that names the store."""
    server = (OPENING if verb == "open" else IN_USE) | _QUIET
    try:
        with _settings(server if location.remote else {}):
            yield
    except ImportError as error:  # of a database's driver, or of an artifact store's
        package = _DRIVERS.get(error.name or "", error.name)
        advice = f". Its driver is missing: pip install {package}" if package else ""
        raise StoreError(f"cannot {verb} the store {location}: {_cause(error)}{advice}") from error
    except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
        kind = DeniedError if is_denied(error) else StoreError
        raise kind(f"cannot {verb} the store {location}: {_cause(error)}") from error
