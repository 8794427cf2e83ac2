"""Recognizes one-hot encoded classes, and finds the input columns that would leak the target."""

from collections.abc import Sequence

import numpy as np

from basinlab.data.table import Column, FloatArray, RawTable

# The ways of writing "not this class" and "this class". The last is customary for logistic outputs.
_CODES = np.array([(0, 1), (-1, 1), (0.1, 0.9)])
_WORDS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1, "f": 0, "t": 1, "n": 0, "y": 1}


def indicator(column: Column) -> FloatArray | None:
    """Returns a binary column as 0 and 1, with NaN where it is missing. Other columns give None."""
    values = column.values
    if column.levels is not None:
        if not all(level.lower() in _WORDS for level in column.levels):
            return None
        on = np.isin(values, [code for code, level in enumerate(column.levels) if _WORDS[level.lower()]])
    elif any(_holds_only(values[:16], *codes) and _holds_only(values, *codes) for codes in _CODES):
        on = values > 0.5
    else:
        return None
    return np.where(np.isnan(values), np.nan, on)


def _holds_only(values: FloatArray, off: float, on: float) -> bool:
    """Returns whether all values are `off`, `on` or missing, allowing for float32 rounding."""
    return not (np.minimum(abs(values - off), abs(values - on)) > 1e-7).any()


def marked_classes(columns: Sequence[Column]) -> FloatArray:
    """Returns the position of the one column that is on in each row.

    The result is −1 for a row that does not have exactly one column on, and NaN for a row with a missing
    value.
    """
    marks = [mark for column in columns if (mark := indicator(column)) is not None]
    if len(marks) < len(columns):
        return np.full(len(columns[0].values), -1.0)
    count = np.sum(marks, 0)
    return np.where(np.isnan(count), np.nan, np.where(count == 1, np.argmax(marks, 0), -1))


def is_one_hot(columns: Sequence[Column]) -> bool:
    """Returns whether there are several columns, and exactly one is on in every complete row."""
    classes = marked_classes(columns)
    return len(columns) > 1 and bool((classes >= 0).any() and not (classes < 0).any())


def group_of(table: RawTable, target: int) -> list[int]:
    """Returns the positions of the one-hot group that column `target` belongs to, or an empty list."""
    if (own := indicator(table.columns[target])) is None:
        return []
    marks = {target: own}
    for index, column in enumerate(table.columns):
        if (mark := indicator(column)) is not None and not (mark + own > 1).any():
            marks[index] = mark

    def run(step: int) -> list[int]:
        """Returns the target and its neighbours on one side, for as long as no two are on together."""
        found, total = [target], own
        while (index := found[-1] + step) in marks and not ((total := total + marks[index]) > 1).any():
            found.append(index)
        return found

    # A genuine input may also never be on together with the target. So runs of adjacent columns are tried
    # first. A run can be one-hot only if its number of ones equals the number of rows.
    first, last = run(-1)[-1], run(1)[-1]
    near = np.array([marks[index] for index in range(first, last + 1)])
    near = near[:, ~np.isnan(near).any(0)]
    before = dict(enumerate([0, *near.sum(1).cumsum()], first))
    stretches = [
        list(range(start, stop))
        for start in range(target, first - 1, -1)
        for stop in range(target + 1, last + 2)
        if before[stop] - before[start] == near.shape[1]
    ]
    groups = (*stretches, sorted(marks))
    return next((group for group in groups if is_one_hot([table.columns[i] for i in group])), [])


def copies_of(table: RawTable, targets: Sequence[int]) -> list[int]:
    """Returns the positions of the columns that repeat the target's classes in another encoding.

    For a column of labels these are its one-hot columns. For one-hot targets they are columns of labels.
    """
    columns = [table.columns[index] for index in targets]
    others = {index: column for index, column in enumerate(table.columns) if index not in targets}
    if len(columns) > 1:
        if not is_one_hot(columns):
            return []
        classes = marked_classes(columns)
        return [index for index, column in others.items() if _same_partition(classes, column.values)]
    labels = columns[0].values
    classes = np.unique(columns[0].present)
    if len(classes) > len(others):
        return []
    found = {}
    for index, column in others.items():
        if (mark := indicator(column)) is not None:
            marked = labels[(mark == 1) & ~np.isnan(labels)]
            if len(marked) and (marked == marked[0]).all() and not (labels[mark == 0] == marked[0]).any():
                found[index] = marked[0]
    return list(found) if len(set(found.values())) == len(classes) > 1 else []


def _same_partition(classes: FloatArray, other: FloatArray) -> bool:
    """Returns whether two columns divide the rows into the same groups, whatever their labels."""
    known = ~np.isnan(classes + other)
    labels, values = classes[known].astype(np.int64), other[known]
    value_of = np.full(labels.max(initial=0) + 1, np.nan)
    value_of[labels] = values
    return bool(known.any() and (value_of[labels] == values).all()) and len(set(values)) == len(set(labels))
