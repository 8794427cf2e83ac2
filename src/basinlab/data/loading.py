"""Loads the data that a `DataSpec` describes, and rejects the keys that would have no effect on it."""

from collections.abc import Collection
from typing import Any

import numpy as np

from basinlab.data.coding import Source
from basinlab.data.columns import with_categories
from basinlab.data.dataset import Dataset
from basinlab.data.preparing import prepare_dataset
from basinlab.data.reading.arrays import pair_table
from basinlab.data.spec import FILE_KEYS, GENERAL_KEYS, DataSpec
from basinlab.data.standard import STANDARD_SETS, standard_tables
from basinlab.data.table import RawTable
from basinlab.data.tasks import TASKS
from basinlab.errors import InputError

_TABLE_KEYS = ("target", "features", "drop", "categorical", "missing", "lags", "test_path")


def load(spec: DataSpec, given: Any = None, validation: Any = None, test: Any = None) -> Source:
    """Reads or generates the data, splits it, and standardises its inputs.

    Args:
        spec: The `data` settings.
        given: Data to use instead of `spec.name`: a DataFrame, or a pair (inputs, targets) of arrays.
        validation: A separate validation set, in either of those forms. It is encoded and standardised as the
            training set is, and plays no part in how.
        test: A separate test set, likewise.

    Returns:
        The data. Its `prepare` method encodes the targets and returns a `Dataset`.

    Raises:
        InputError: The data cannot be read or is ambiguous, or a key does not apply to it.

    Example:
        Fisher's iris data has 50 examples of each of three species, and the split is stratified.

        >>> spec = DataSpec(
        ...     name="iris", task="auto", standardize=True, validation_fraction=0, test_fraction=0.2, seed=0
        ... )
        >>> data = load(spec).prepare("softmax")
        >>> data.inputs.shape, np.bincount(data.test.labels).tolist()
        ((120, 4), [10, 10, 10])
    """
    separate = {name: each for name, each in (("validation", validation), ("test", test)) if each is not None}
    if given is None and spec.name == "none":
        if separate:
            raise InputError(f"data=none has no examples, so it takes no {next(iter(separate))} set")
        return _empty_source(spec)
    is_standard = given is None and spec.name in STANDARD_SETS
    _check_one_source_each(spec, separate, is_standard)
    task_rng, split_rng = np.random.default_rng(spec.seed).spawn(2)
    if given is not None:
        file_keys = FILE_KEYS if spec.test_path else ("decimal",)
        spec.check_keys("data given from Python", (), _TABLE_KEYS + file_keys)
        tables = {"train": _table_from_python(given, "data", spec), **_read(spec)}
    elif spec.name == "file":
        spec.check_keys("data=file", ("path",), _TABLE_KEYS + FILE_KEYS)
        tables = _read(spec)
    elif is_standard:
        tables = standard_tables(spec)
    else:
        task = TASKS[spec.name]
        spec.check_keys(f"data={spec.name}", task.needs, task.allows)
        tables = {"train": task.make(spec, task_rng)}
    tables |= {name: _table_from_python(each, name, spec) for name, each in separate.items()}
    table = with_categories(tables.pop("train"), spec)
    return Source(prepare_dataset(table, tables, spec, split_rng), spec.standardize)


def _check_one_source_each(spec: DataSpec, separate: Collection[str], is_standard: bool) -> None:
    """Raises InputError if two settings or arguments both give the validation set or the test set."""
    if is_standard and (spec.test_fraction or "test" in separate):
        other = "data.test_fraction" if spec.test_fraction else "the argument test"
        raise InputError(
            f"data={spec.name} comes with its usual test set, so {other} does not apply. "
            "data.validation_fraction holds out some of its training examples"
        )
    for name, path in (("validation", None), ("test", spec.test_path)):
        sources = {
            f"the argument {name}": name in separate,
            f"data.{name}_path": path is not None,
            f"data.{name}_fraction": getattr(spec, f"{name}_fraction"),
        }
        if len(both := [source for source, is_set in sources.items() if is_set]) > 1:
            raise InputError(f"{both[0]} and {both[1]} both give the {name} set; set only one")


def _read(spec: DataSpec) -> dict[str, RawTable]:
    if spec.path is None and spec.test_path is None:
        return {}
    from basinlab.data.reading.files import read_tables  # slow to import, and built-in tasks don't need it

    return read_tables(spec)


def _table_from_python(given: Any, argument: str, spec: DataSpec) -> RawTable:
    role = "" if argument == "data" else f"{argument} "
    if isinstance(given, tuple | list) and len(given) == 2:
        return pair_table(given[0], given[1], f"the given {role}data", spec.missing)
    if hasattr(given, "columns"):
        from basinlab.data.reading.frames import frame_table

        return frame_table(given, f"the {role}DataFrame", spec.missing, spec.decimal)
    raise InputError(
        f"{argument} must be a pandas DataFrame or a pair (inputs, targets) of arrays, got "
        f"{type(given).__name__}"
    )


def _empty_source(spec: DataSpec) -> Source:
    """Returns one example with no inputs, for a loss that is a function of the weights alone."""
    spec.check_keys("data=none", (), ())
    if spec.validation_fraction or spec.test_fraction or spec.task != "auto":
        raise InputError(
            "data.task, data.validation_fraction and data.test_fraction do not apply to data=none"
        )
    if keys := [key for key in GENERAL_KEYS if getattr(spec, key)]:
        raise InputError(f"data.{keys[0]} does not apply to data=none")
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
