import shlex
import shutil
import signal

import pytest
from hypothesis import HealthCheck, Phase, settings

import basinlab

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("quick")

# A shell's background job ignores Ctrl-C, and so would every process that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def _empty_store(tmp_path_factory):
    """MLflow takes a second to make a database, so tests copy this one."""
    from basinlab.store.tracking import Store

    folder = tmp_path_factory.mktemp("empty")
    Store(folder, create=True)
    return folder


@pytest.fixture
def store(tmp_path, _empty_store):
    return shutil.copytree(_empty_store, tmp_path / "results")


@pytest.fixture
def run(store):
    """`run("data=iris optimizer.lr=0.1,1")` into this test's store. Ask for a census or figures."""

    def run(overrides="", **options):
        lines = shlex.split(overrides)
        census = [] if any(line.startswith("experiment=") for line in lines) else ["census.enabled=false"]
        return basinlab.run(
            [f"store='{store}'", "figures.enabled=false", *census, *lines], **{"quiet": True} | options
        )

    return run
