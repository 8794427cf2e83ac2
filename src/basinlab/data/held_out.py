"""Finds the training table's columns in a validation or test set that was given separately."""

from dataclasses import replace

import numpy as np

from basinlab.data.columns import ColumnSelection
from basinlab.data.description import counted
from basinlab.data.shapes import with_channels
from basinlab.data.table import Column, RawTable, listing
from basinlab.errors import InputError


def match_columns(table: RawTable, selection: ColumnSelection, held: RawTable, key: str) -> dict[str, Column]:
    """Finds the columns in use in a held-out table: by name if both tables have names, else by position.

    Args:
        table: The table that the training set is taken from.
        selection: Its inputs and targets.
        held: The held-out table.
        key: The config key or the argument that gave it, for error messages.

    Returns:
        The held-out columns, by their names in the training table.

    Raises:
        InputError: A column is missing, or the examples have another width or shape.
    """
    used = (*selection.inputs, *selection.targets)
    if table.sparse and held.sparse:
        given = dict(zip(held.names, held.columns, strict=True))
        names, zeros = (table.names[index] for index in used), np.zeros(len(held))
        padded = replace(held, columns=tuple(given.get(name, Column(name, zeros)) for name in names))
        return {name: padded.checked(index) for index, name in enumerate(padded.names)}
    if table.named and held.named:
        positions = {index: held.find(table.names[index], key) for index in used}
    elif held.inputs and held.targets and (table.inputs or key != "data.test_path"):
        positions = _positions_in_pair(table, selection, held, key)
    elif table.named_inputs and held.named:
        raise InputError(f"{key}: the training data is a pair (inputs, targets), so give a pair here too")
    elif len(held.columns) == len(table.columns):
        positions = {index: index for index in used}
    else:
        raise InputError(
            f"{key}: {held.origin} has {len(held.columns)} columns and {table.origin} has "
            f"{len(table.columns)}; without names in both, they must have the same"
        )
    return {
        table.names[index]: held.checked(positions[index], table.columns[index].levels is not None)
        for index in used
    }


def _positions_in_pair(
    table: RawTable, selection: ColumnSelection, held: RawTable, key: str
) -> dict[int, int]:
    """Maps the positions of the columns in use to those in a held-out pair (inputs, targets).

    The pair may hold all the inputs of a training pair, or just the inputs in use.
    """
    assert held.inputs and held.targets
    inputs, targets = selection.inputs, selection.targets
    if table.inputs and table.targets and len(held.inputs) == len(table.inputs):
        inputs, targets = table.inputs, table.targets
    if len(held.targets) != len(targets):
        raise InputError(
            f"{key}: {held.origin} has {counted(len(held.targets), 'target column')}, but the training "
            f"set has {len(targets)}. Give the targets of both in the same form"
        )
    positions = dict(zip(targets, held.targets, strict=True))
    if held.named_inputs and (table.named or table.named_inputs):
        return positions | {index: held.find(table.names[index], key) for index in inputs}
    if len(held.inputs) != len(inputs):
        raise InputError(
            f"{key}: {held.origin} has {counted(len(held.inputs), 'input')} in each example, but the "
            f"training set has {len(inputs):,} ({listing([table.names[index] for index in inputs], 6)})"
        )
    if table.shape and held.shape and with_channels(table.shape) != with_channels(held.shape):
        raise InputError(
            f"{key}: the examples of {held.origin} have the shape {held.shape}, but those of the training "
            f"set have the shape {table.shape}"
        )
    return positions | dict(zip(inputs, held.inputs, strict=True))


def held_out_notes(table: RawTable, held: RawTable) -> list[str]:
    """Returns what the data report should say about a held-out table."""
    known = set(table.names)
    extra = [name for name in held.names if name not in known] if table.sparse and held.sparse else []
    return [*held.notes, *([f"left out {listing(extra, 6)} (not in the training file)"] if extra else [])]
