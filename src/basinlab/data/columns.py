"""Selects the target and input columns of a table, and records why the others are left out."""

import re
from dataclasses import dataclass, replace

import numpy as np

from basinlab.data import one_hot
from basinlab.data.spec import DataSpec
from basinlab.data.table import (
    DATES,
    Column,
    FloatArray,
    RawTable,
    all_integers,
    columns_override,
    listing,
    normalized_name,
)
from basinlab.errors import InputError

# This covers the 26 letters. More distinct integers may be classes only if they count up from 0 or 1.
MAX_AMBIGUOUS_CLASSES = 30
MAX_LEVELS = 1000  # with more categories, one column would give more inputs than an MNIST image
MIN_COUNTER_ROWS = 5  # fewer rows can count up by chance, as in a truth table
# With fewer groups, a sorted column is as likely a month, a grade or a dose as a subject's number.
MIN_COUNTER_GROUPS = 20

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid|identifier)|id[\W_].*|#|n[or]\.?|index|idx|row[\W_]?(id|no|num\w*|names?)?"
    r"|unnamed: \d+)|.*[a-z]I[dD]"
)
_DATE_NAME = re.compile(r"(.*[\W_])?(date|datetime|timestamp)", re.IGNORECASE)
_YEAR_NAME = re.compile(r"(.*[\W_])?(year|yr|ann[ée]e|jahr|jaar|a[nñ]n?o)([\W_].*)?", re.IGNORECASE)


@dataclass(frozen=True)
class ColumnSelection:
    """The role of each column of a table.

    Attributes:
        targets: The positions of the target columns.
        inputs: The positions of the input columns.
        dropped: The positions of the columns in `data.drop`.
        left_out: The reason for leaving out each unused column, by its name.
        notes: Remarks for the data report, about columns that the user should check.
    """

    targets: tuple[int, ...]
    inputs: tuple[int, ...]
    dropped: tuple[int, ...]
    left_out: dict[str, str]
    notes: tuple[str, ...]


def with_categories(table: RawTable, spec: DataSpec) -> RawTable:
    """Returns the table with the columns of `data.categorical` converted to categories."""
    columns = list(table.columns)
    for index in _find_columns(table, spec, "categorical"):
        columns[index] = replace(columns[index].as_text(), defect=None, skip_reason=None)
    return replace(table, columns=tuple(columns))


def select_columns(table: RawTable, spec: DataSpec) -> ColumnSelection:
    """Chooses the inputs and the targets of a table.

    The keys of `spec` take priority, and then the roles that the source itself declares. Otherwise the last
    column is the target, and the other columns are inputs unless they look like identifiers, dates or free
    text.

    Raises:
        InputError: The keys conflict, no input remains, a chosen column is unusable, or an input would leak
            the target.
    """
    dropped, features = _find_columns(table, spec, "drop"), _find_columns(table, spec, "features")
    targets = _find_columns(table, spec, "target") or table.targets or _default_target(table, spec, dropped)
    for key, clash in (("drop", dropped), ("features", () if spec.lags else features)):
        if both := [table.names[index] for index in targets if index in clash]:
            raise InputError(f"data.{key} holds the target, {both[0]!r}; data.target chooses another")
    if both := [table.names[index] for index in features if index in dropped]:
        raise InputError(f"column {both[0]!r} is in both data.features and data.drop")

    requested = {*_find_columns(table, spec, "categorical"), *(table.inputs or ())}
    reasons = {}
    for index, column in enumerate(table.columns):
        if index in targets or index in features:
            continue
        if index in dropped:
            reasons[index] = "in data.drop"
        elif features or (table.inputs is not None and index not in requested):
            reasons[index] = "not in data.features"
        elif index not in requested and (reason := _skip_reason(column)):
            reasons[index] = reason
        elif spec.lags and table.inputs is None:
            reasons[index] = "not in data.features"
    inputs = features or tuple(i for i in range(len(table.columns)) if i not in reasons and i not in targets)
    if spec.lags and not inputs:
        inputs = targets
    left_out = {table.columns[index].name: reason for index, reason in reasons.items()}
    if not inputs:
        why = listing([f"{name} ({reason})" for name, reason in left_out.items()], 8)
        cause = (
            f" after leaving out {why}. Name the inputs in data.features" if why else ": it has one column"
        )
        raise InputError(
            f"{table.origin} has no input columns{cause}. To predict a series from its own past, set "
            "data.lags"
        )
    for index in (*targets, *inputs):
        column = table.checked(index)
        if column.skip_reason == DATES:
            raise table.error(
                int(np.isnan(column.values).argmin()),
                column,
                "dates and times cannot be trained on. Turn them into numbers, or list the column in "
                "data.categorical",
            )
    automatic = [table.columns[index] for index in inputs if not features and index not in requested]
    if not features and table.inputs is None and not spec.lags:
        _refuse_leak(table, targets, inputs, dropped)
    rising = [
        column for column in automatic if _always_increases(column) and not _YEAR_NAME.fullmatch(column.name)
    ]
    notes = [f"input {column.name!r} rises on every row, as an identifier may" for column in rising]
    for column in (table.columns[index] for index in dict.fromkeys((*inputs, *targets))):
        if alike := _look_alikes(column):
            notes.append(f"{column.name!r} has values that look alike, kept apart: {listing(alike, 4)}")
    return ColumnSelection(targets, inputs, dropped, left_out, tuple(notes))


def _refuse_leak(
    table: RawTable, targets: tuple[int, ...], inputs: tuple[int, ...], dropped: tuple[int, ...]
) -> None:
    """Raises InputError if some inputs only restate the target class.

    If there are no other inputs, restating the class is the task itself, as in a truth table, and it is
    allowed.
    """
    names = table.names
    group = one_hot.group_of(table, targets[0]) if len(targets) == 1 else []
    same = {*group, *one_hot.copies_of(table, group or targets)}
    leaking = [index for index in inputs if index in same]
    if not 0 < len(leaking) < len(inputs):
        return
    drop = columns_override("drop", [names[index] for index in (*dropped, *leaking)])
    cause, remedy = "they hold the same classes as data.target", f"Leave them out with {drop}"
    if group:
        cause = "they and the target are one class, which is one-hot encoded with exactly one column on"
        target = columns_override("target", [names[index] for index in group])
        remedy = f"Set {target} to predict the class, or {drop} to predict this column alone"
    raise InputError(
        f"{table.origin}: the target ({listing([names[index] for index in targets], 6)}) would leak through "
        f"the inputs {listing([names[index] for index in leaking], 6)}: {cause}. {remedy}. If they really "
        f"are inputs, name all the inputs in data.features"
    )


def _find_columns(table: RawTable, spec: DataSpec, key: str) -> tuple[int, ...]:
    """Returns the positions of the columns that `data.<key>` lists."""
    found = tuple(table.find(column, f"data.{key}") for column in getattr(spec, key) or ())
    if len(set(found)) < len(found):
        raise InputError(f"data.{key} names a column twice")
    return found


def _default_target(table: RawTable, spec: DataSpec, dropped: tuple[int, ...]) -> tuple[int, ...]:
    """Returns the last column that is not dropped, provided that it looks like a target."""
    kept = [index for index in range(len(table.columns)) if index not in dropped]
    if not kept:
        raise InputError("data.drop leaves no column")
    column = table.columns[kept[-1]]
    if table.inputs is None and column.defect is None and (reason := _skip_reason(column)):
        raise InputError(
            f"the last column of {table.origin}, {column.name!r}, does not look like a target ({reason}). "
            f"Set data.target to one of {listing(table.names, 30)}, or to a position from 0"
        )
    return (kept[-1],)


def _skip_reason(column: Column) -> str | None:
    """Returns why a column is left out unless the user names it, or None if it can be used."""
    values = column.present
    if len(values) == 0:
        return "empty"
    if column.skip_reason:
        return column.skip_reason
    if column.levels is None and not all_integers(values):
        return DATES if _DATE_NAME.fullmatch(column.name) else None
    if _ID_NAME.fullmatch(column.name):
        return "an identifier, by its name"
    if _DATE_NAME.fullmatch(column.name):
        return DATES
    if column.defect:
        return None  # a damaged numeric column must raise an error, not be left out
    if column.levels is not None:
        distinct = len(column.levels)
        if distinct == 1:
            return f"is {column.levels[0][:30]!r} throughout"
        if distinct == len(values) > 2 or distinct > min(max(10, len(values) / 2), MAX_LEVELS):
            return f"an identifier or free text: {distinct:,} different values in {len(values):,} rows"
    elif _YEAR_NAME.fullmatch(column.name):
        return None  # years count up too, and only their name tells them from row numbers
    elif len(values) >= MIN_COUNTER_ROWS and np.ptp(values) == len(values) - 1 == len(np.unique(values)) - 1:
        return f"counts the rows, {values.min():.0f} to {values.max():.0f}"
    elif values[0] in (0, 1) and values[-1] >= MIN_COUNTER_GROUPS and np.isin(np.diff(values), (0, 1)).all():
        return f"counts groups of rows, {values[0]:.0f} to {values[-1]:.0f}"
    elif len(values) >= MIN_COUNTER_ROWS and _are_yyyymmdd(values):
        return DATES
    return None


def _are_yyyymmdd(values: FloatArray) -> bool:
    if not 1700_00_00 <= values.min() <= values.max() < 2200_00_00:
        return False
    month, day = values // 100 % 100, values % 100
    return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())


def _always_increases(column: Column) -> bool:
    values = column.present
    numbers = column.levels is None and len(values) >= MIN_COUNTER_ROWS and all_integers(values)
    return numbers and bool((np.diff(values) > 0).all())


def _look_alikes(column: Column) -> list[str]:
    """Lists the categories that differ only in case, spacing or a full stop, and may be typos."""
    groups: dict[str, list[str]] = {}
    for level in column.levels or ():
        groups.setdefault(normalized_name(level).rstrip("."), []).append(level)
    return ["/".join(group) for group in groups.values() if len(group) > 1]


def decide_task(table: RawTable, targets: list[Column], spec: DataSpec) -> str:
    """Returns "classification" or "regression" for these target columns.

    Several target columns are classes only if they are one-hot.

    Raises:
        InputError: The targets do not suit `data.task`, or they are integers that could be classes or
            amounts.
    """
    task = table.task if spec.task == "auto" else spec.task
    if len(targets) > 1 and task != "regression" and one_hot.is_one_hot(targets):
        whole = all(all_integers(column.present) for column in targets)
        return "classification" if whole or task == "classification" else "regression"
    for column in targets:
        if column.levels is not None and (task == "regression" or len(targets) > 1):
            row = int(np.isnan(column.values).argmin())
            why = "data.task=regression needs numbers" if task == "regression" else "a class is one column"
            raise table.error(row, column, f"the target holds text ({column.cell(row)!r}), but {why}")
    if len(targets) > 1 and task != "regression":
        if task == "classification" or any(_may_be_classes(column) for column in targets):
            raise InputError(
                "several targets are classes only if each row has a 1 in one of them and 0 in the rest. Give "
                "data.target one column, or fit them all as numbers with data.task=regression"
            )
        return "regression"
    if task != "auto":
        return task
    (column,) = targets
    distinct = np.unique(column.present)
    if column.levels is not None or len(distinct) <= 2:
        return "classification"
    if _may_be_classes(column):
        raise InputError(
            f"the target {column.name!r} holds {len(distinct)} whole numbers, {distinct[0]:.0f} to "
            f"{distinct[-1]:.0f}, which may be classes or amounts: set data.task=classification or "
            f"data.task=regression"
        )
    return "regression"


def _may_be_classes(column: Column) -> bool:
    distinct = np.unique(column.present)
    consecutive = distinct[0] in (0, 1) and np.ptp(distinct) == len(distinct) - 1 < len(column.present) / 2
    return all_integers(distinct) and (len(distinct) <= MAX_AMBIGUOUS_CLASSES or bool(consecutive))
