"""From a spec to a source: find the table, and refuse the keys that it would ignore."""

from typing import Any

import numpy as np

from basinlab.data.coding import Source
from basinlab.data.columns import with_categories
from basinlab.data.dataset import Dataset
from basinlab.data.preparing import prepared
from basinlab.data.reading.arrays import pair_table
from basinlab.data.spec import FILE_KEYS, DataSpec
from basinlab.data.table import Table
from basinlab.data.tasks import TASKS
from basinlab.errors import InputError

_TABLE_KEYS = ("target", "features", "drop", "categorical", "missing", "lags", "test_path")


def load(spec: DataSpec, given: Any = None) -> Source:
    """Read or generate the data, split it and standardise its inputs.

    `given` takes the place of `spec.name`: a DataFrame, or a pair (inputs, targets) of arrays.
    """
    if given is None and spec.name == "none":
        return _nothing(spec)
    if spec.test_path is not None and spec.test_fraction:
        raise InputError("data.test_path and data.test_fraction both give the test rows; set only one")
    generating, splitting = np.random.default_rng(spec.seed).spawn(2)
    if given is not None:
        spec.check_keys(
            "data given from Python", (), _TABLE_KEYS + (FILE_KEYS if spec.test_path else ("decimal",))
        )
        tables = {"path": _given(given, spec), **_read(spec)}
    elif spec.name == "file":
        spec.check_keys("data=file", ("path",), _TABLE_KEYS + FILE_KEYS)
        tables = _read(spec)
    else:
        task = TASKS[spec.name]
        spec.check_keys(f"data={spec.name}", task.needs, task.allows)
        tables = {"path": task.make(spec, generating)}
    table = with_categories(tables["path"], spec)
    return Source(prepared(table, tables.get("test_path"), spec, splitting), spec.standardize)


def _read(spec: DataSpec) -> dict[str, Table]:
    if spec.path is None and spec.test_path is None:
        return {}
    from basinlab.data.reading.files import read_tables  # slow to import, and built-in tasks don't need it

    return read_tables(spec)


def _given(given: Any, spec: DataSpec) -> Table:
    if isinstance(given, tuple | list) and len(given) == 2:
        return pair_table(given[0], given[1], "the given data", spec.missing)
    if hasattr(given, "columns"):
        from basinlab.data.reading.frames import frame_table

        return frame_table(given, "the DataFrame", spec.missing, spec.decimal)
    raise InputError(
        f"data must be a pandas DataFrame or a pair (inputs, targets) of arrays, got {type(given).__name__}"
    )


def _nothing(spec: DataSpec) -> Source:
    """One example with no inputs, for a loss that is a function of the weights alone."""
    spec.check_keys("data=none", (), ())
    if spec.validation_fraction or spec.test_fraction or spec.task != "auto":
        raise InputError(
            "data.task, data.validation_fraction and data.test_fraction do not apply to data=none"
        )
    report: dict[str, Any] = {
        "task": "none",
        **dict.fromkeys(("rows_read", "rows_kept", "rows_dropped", "rows_before_lags"), 0),
        "gaps": {},
        "splits": {"train": 1},
        "inputs": [],
        "standardized": False,
        "target": [],
        "classes": None,
        "left_out": {},
        "notes": [],
    }
    data = Dataset(
        inputs=np.zeros((1, 0)),
        targets=np.zeros((1, 1)),
        labels=None,
        validation=None,
        test=None,
        classes=None,
        features=(),
        target_names=("loss",),
        input_offset=np.zeros(0),
        input_scale=np.ones(0),
        target_offset=np.zeros(1),
        target_scale=np.ones(1),
        report=report,
    )
    return Source(data, False)
