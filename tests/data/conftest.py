from pathlib import Path

import pytest
import yaml

from basinlab.data import DataSpec, load

GROUPS = Path(__file__).parents[2] / "conf" / "data"
COMMON = {"task": "auto", "standardize": True, "validation_fraction": 0.0, "test_fraction": 0.0, "seed": 0}


@pytest.fixture(scope="session")
def make():
    """The data set of a group file in conf/data, with overrides."""
    groups = {path.stem: yaml.safe_load(path.read_text(encoding="utf-8")) for path in GROUPS.glob("*.yaml")}

    def make(name="file", given=None, output="linear", **keys):
        return load(DataSpec(**COMMON | groups[name] | keys), given).prepare(output)

    return make


@pytest.fixture(scope="session")
def read(make, tmp_path_factory):
    """The data set of a file with this content, not standardised unless asked."""
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(content, **keys):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return make(path=path, **{"standardize": False, **keys})

    return read
