"""Databases as an older MLflow leaves them."""

from importlib.resources import files

import sqlalchemy as sql
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from mlflow.store.tracking.dbmodels.initial_models import Base

MLFLOW_3_17 = "dc11669786a5"
TABLES = ("experiments", "experiment_tags", "runs", "tags", "params", "metrics", "latest_metrics")


def make_old(uri, rows_from):
    """Gives an empty database the schema of MLflow 3.17, and the runs of a current SQLite file."""
    config = Config()
    config.set_main_option("script_location", str(files("mlflow.store") / "db_migrations"))
    config.set_main_option("sqlalchemy.url", uri.replace("%", "%%"))
    assert ScriptDirectory.from_config(config).get_current_head() != MLFLOW_3_17
    old, new = (sql.create_engine(each, poolclass=sql.NullPool) for each in (uri, f"sqlite:///{rows_from}"))
    Base.metadata.create_all(old)
    command.upgrade(config, MLFLOW_3_17)
    with old.begin() as target, new.connect() as source:
        for name in TABLES:
            to, of = (sql.Table(name, sql.MetaData(), autoload_with=each) for each in (target, source))
            rows = source.execute(sql.select(*(of.c[column.name] for column in to.c))).mappings().all()
            target.execute(to.insert(), rows)
