"""Turns a raw table into a data set.

It drops examples with missing values (gaps), takes lags, splits the examples, one-hot encodes categories and
standardises the inputs.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from basinlab.data.columns import decide_task, select_columns
from basinlab.data.dataset import Dataset, Split
from basinlab.data.description import counted
from basinlab.data.encoding import (
    Feature,
    expand,
    fill_untrained,
    known_level_codes,
    moments,
    numeric_values,
    with_fill_values,
)
from basinlab.data.held_out import held_out_notes, match_columns
from basinlab.data.one_hot import marked_classes
from basinlab.data.shapes import channel_moments, example_shape, with_channels
from basinlab.data.spec import DataSpec
from basinlab.data.splits import split, training_subset, with_label_noise
from basinlab.data.table import DATES, Column, FloatArray, IntArray, RawTable, columns_override, listing
from basinlab.errors import InputError

MAX_FLOAT64_VALUES = 2**24  # 128 MiB. MNIST has 55 million values


@dataclass(frozen=True, eq=False)
class _Examples:
    """The rows of a table that serve as examples. The columns have their names in the training table."""

    table: RawTable
    columns: dict[str, Column]
    rows: IntArray


def prepare_dataset(
    table: RawTable, held_out: dict[str, RawTable], spec: DataSpec, rng: Generator
) -> Dataset:
    """Builds a data set whose targets are not yet encoded for an output activation.

    Args:
        table: The table that the training set is taken from.
        held_out: The tables that were given for the "validation" and "test" sets, if any.
        spec: The `data` settings.
        rng: The generator that draws the split, the training subset and the wrong labels.

    Returns:
        The data set. Regression targets are as they were read, and classes have only their labels.
    """
    selection = select_columns(table, spec)
    names = table.names
    targets = [names[index] for index in selection.targets]
    features = [
        Feature(names[index], lag)
        for index in selection.inputs
        for lag in _lags(spec, is_target=index in selection.targets)
    ]
    used = (*selection.inputs, *selection.targets)
    # The inputs that the user did not ask for by name.
    optional = [] if spec.features else [names[i] for i in selection.inputs if i not in selection.targets]
    dropped = [names[index] for index in selection.dropped]

    def complete(table: RawTable, columns: dict[str, Column]) -> _Examples:
        gaps = _find_gaps(table, columns, features, targets)
        _refuse_mostly_incomplete(table, gaps, optional, dropped)
        return _complete_examples(table, columns, gaps)

    main = complete(table, {names[index]: table.columns[index] for index in used})
    task = decide_task(table, [main.columns[name] for name in targets], spec)
    classes = _classes(main, targets) if task == "classification" else None

    # Divide the examples among the training, validation and test sets.
    indices = split(len(main.rows), _labels(main, targets, classes), spec, rng)
    parts = {name: replace(main, rows=main.rows[chosen]) for name, chosen in indices.items()}
    subset_rng, noise_rng = rng.spawn(2)
    available = parts["train"].rows
    subset = training_subset(len(available), _labels(parts["train"], targets, classes), spec, subset_rng)
    parts["train"] = replace(main, rows=available[subset])
    files, notes = [main], list(table.notes)
    for name, held in held_out.items():
        from_file = name == "test" and spec.test_path is not None
        key = "data.test_path" if from_file else f"the {name} set"
        parts[name] = complete(held, match_columns(table, selection, held, key))
        files.append(parts[name])
        notes += [f"{name} {'file' if from_file else 'set'}: {note}" for note in held_out_notes(table, held)]
    parts = {name: parts[name] for name in ("train", "validation", "test") if name in parts}
    if spec.lags:
        for file in files:
            _check_time_order(file.table)

    # Encode each set as the training set decides.
    features = [_with_levels(feature, parts) for feature in features]
    input_names = [name for feature in features for name in feature.input_names]
    whole = selection.inputs == table.inputs and not spec.lags
    shape, shape_notes = example_shape(table, features, whole, spec)
    dtype = _input_type(files, features) if shape else np.float64
    inputs = {name: expand(features, p.table, p.columns, p.rows, dtype) for name, p in parts.items()}
    labels = {name: _labels(part, targets, classes) for name, part in parts.items()}
    numbers = {name: _regression_targets(part, [] if classes else targets) for name, part in parts.items()}
    repeats = _also_in_training({name: (inputs[name], numbers[name], labels[name]) for name in parts})
    if not shape:  # a pixel that is blank in training still meets the fitted weights of a convolution
        features = with_fill_values(features, inputs["train"])
    notes += [*selection.notes, *shape_notes]
    notes += _untrained_notes(features, input_names, inputs, classes, labels["train"])
    if len(subset) < len(available):
        notes.append(f"kept {len(subset):,} of {len(available):,} training examples (data.train_size)")
    if spec.label_noise:
        if not classes or (true := labels["train"]) is None:
            raise InputError("data.label_noise changes the classes of examples, and this task is regression")
        labels["train"] = with_label_noise(true, len(classes), spec.label_noise, noise_rng)
        changed = counted(int(np.sum(labels["train"] != true)), "training label")
        notes.append(f"changed {changed} (data.label_noise)")

    # Standardise the inputs, in place.
    offset, scale = np.zeros(len(input_names)), np.ones(len(input_names))
    if spec.standardize and shape:
        offset, scale = channel_moments(inputs["train"], with_channels(shape)[-1], input_names)
    elif spec.standardize:
        offset, scale = moments(inputs["train"], input_names)
    splits = {}
    for name, values in inputs.items():
        fill_untrained(features, values)
        values -= offset
        values /= scale
        splits[name] = Split(values, numbers[name], labels[name])

    gaps = {name: sum(int(np.isnan(f.columns[name].values).sum()) for f in files) for name in main.columns}
    kept, read = sum(len(file.rows) for file in files), sum(len(file.table) for file in files)
    report = {
        "task": task,
        "rows_read": read,
        "rows_kept": kept,
        "rows_dropped": read - kept,
        "rows_before_lags": max(feature.lag or 0 for feature in features),
        "gaps": {name: count for name, count in gaps.items() if count},
        "splits": {name: len(part.rows) for name, part in parts.items()},
        "also_in_training": repeats,
        "inputs": input_names,
        "standardized": spec.standardize,
        "target": targets,
        "classes": list(classes) if classes else None,
        "left_out": selection.left_out,
        "notes": notes,
    } | ({"shape": list(shape)} if shape else {})
    train = splits["train"]
    return Dataset(
        train.inputs,
        train.targets,
        train.labels,
        validation=splits.get("validation"),
        test=splits.get("test"),
        classes=classes,
        features=tuple(features),
        target_names=tuple(targets),
        input_offset=offset,
        input_scale=scale,
        target_offset=np.zeros(len(targets)),
        target_scale=np.ones(len(targets)),
        report=report,
        shape=with_channels(shape) if shape else None,
    )


def _input_type(files: list[_Examples], features: list[Feature]) -> type:
    """Returns float32 for a large set of images whose values it holds exactly, and otherwise float64."""
    columns = [file.columns[feature.column].values for file in files for feature in features]
    large = sum(map(len, columns)) > MAX_FLOAT64_VALUES
    exact = all(np.can_cast(each.dtype, np.float32) for each in columns)
    return np.float32 if large and exact else np.float64


def _lags(spec: DataSpec, is_target: bool) -> list[int | None]:
    """Returns the lags at which a column is an input. They begin at 1 for a target, and otherwise at 0."""
    return [lag + is_target for lag in range(spec.lags)] if spec.lags else [None]


def _find_gaps(
    table: RawTable, columns: dict[str, Column], features: list[Feature], targets: list[str]
) -> dict[str, np.ndarray]:
    """Marks, for each column, the examples that lack one of its values at any lag that they need."""
    max_lag = max(feature.lag or 0 for feature in features)
    if len(table) <= max_lag:
        raise InputError(f"data.lags needs more than {max_lag} rows, and {table.origin} has {len(table)}")
    gaps = {name: np.zeros(len(table) - max_lag, dtype=bool) for name in columns}
    for name, lag in [*((f.column, f.lag or 0) for f in features), *((name, 0) for name in targets)]:
        gaps[name] |= np.isnan(columns[name].values[max_lag - lag : len(table) - lag])
    return gaps


def _refuse_mostly_incomplete(
    table: RawTable, gaps: dict[str, np.ndarray], optional: list[str], dropped: list[str]
) -> None:
    """Raises InputError if gaps in `optional` inputs would drop over half of the examples."""
    usable = ~np.any([gaps[name] for name in gaps.keys() - set(optional)], 0)
    lacking = sum((gaps[name] for name in optional), np.zeros(len(usable), int))[usable]
    complete = np.count_nonzero(lacking == 0)
    worst: list[str] = []
    for name in sorted(optional, key=lambda name: -gaps[name][usable].sum()):
        if 2 * np.count_nonzero(lacking == 0) >= len(lacking):
            break
        worst.append(name)
        lacking -= gaps[name][usable]
    if not worst or (complete == 0 and len(worst) == len(optional)):
        return
    causes = listing([f"{name} has {counted(int(gaps[name].sum()), 'gap')}" for name in worst], 4)
    remedy = "Fill the gaps in the file"
    if len(worst) < len(optional):
        remedy = (
            f"Set {columns_override('drop', [*dropped, *worst])} to keep {np.count_nonzero(lacking == 0):,}"
        )
    raise InputError(
        f"{table.origin}: only {complete:,} of {len(lacking):,} examples have every input, because {causes}. "
        f"{remedy}" + (". To go on with so few, name the inputs in data.features" if complete else "")
    )


def _complete_examples(table: RawTable, columns: dict[str, Column], gaps: dict[str, np.ndarray]) -> _Examples:
    """Returns the examples that have every value they need."""
    broken = np.any(list(gaps.values()), 0)
    if broken.all():
        worst = max(gaps, key=lambda name: gaps[name].sum())
        count = int(np.isnan(columns[worst].values).sum())
        raise InputError(
            f"{table.origin} has no row without a gap: column {worst!r} alone has {counted(count, 'gap')} in "
            f"{counted(len(table), 'row')}. Leave it out with data.drop"
        )
    return _Examples(table, columns, np.flatnonzero(~broken) + len(table) - len(broken))


def _check_time_order(table: RawTable) -> None:
    """Raises InputError if the table's dates run backwards.

    Only dates that begin with the year can be sorted as text, so other dates are not checked.
    """
    column = next((column for column in table.columns if column.skip_reason == DATES), None)
    if column and column.levels and all(re.match(r"\d{4}-\d\d(?!\d)", level) for level in column.levels):
        rows = np.flatnonzero(~np.isnan(column.values))
        back = np.diff(column.values[rows]) < 0
        if back.any():
            row = int(rows[back.argmax() + 1])
            cause = f"{column.cell(row)} is before the row above; data.lags needs the oldest row first"
            raise table.error(row, column, cause)


def _classes(part: _Examples, targets: list[str]) -> tuple[str, ...]:
    classes = tuple(targets) if len(targets) > 1 else part.columns[targets[0]].levels_in(part.rows)
    if len(classes) < 2:
        raise InputError(
            f"the target {targets[0]!r} is {classes[0]!r} in every row kept, and classes need two values; "
            f"data.target chooses another column"
        )
    return classes


def _regression_targets(part: _Examples, targets: list[str]) -> FloatArray:
    columns = [numeric_values(part.table, part.columns[name])[part.rows] + np.float64(0) for name in targets]
    return np.column_stack(columns) if columns else np.empty((len(part.rows), 0))


def _labels(part: _Examples, targets: list[str], classes: tuple[str, ...] | None) -> IntArray | None:
    if classes is None:
        return None
    if len(targets) == 1:
        return known_level_codes(part.table, part.columns[targets[0]], classes, part.rows)
    labels = marked_classes([part.columns[name] for name in targets])[part.rows].astype(np.int64)
    if (wrong := labels < 0).any():
        cause = "the targets must have a 1 in one column and 0 in the rest"
        raise part.table.error(int(part.rows[wrong.argmax()]), part.columns[targets[0]], cause)
    return labels


def _with_levels(feature: Feature, parts: dict[str, _Examples]) -> Feature:
    """Returns a categorical feature with its training levels and its held-out levels filled in."""
    if parts["train"].columns[feature.column].levels is None:
        return feature
    met = {
        name: part.columns[feature.column].levels_in(part.rows - (feature.lag or 0))
        for name, part in parts.items()
    }
    held_out = set().union(*met.values()) - set(met["train"])
    return replace(feature, levels=met["train"], held_out_levels=tuple(sorted(held_out)))


def _also_in_training(splits: dict[str, tuple[FloatArray, FloatArray, IntArray | None]]) -> dict[str, int]:
    """Counts each held-out set's examples that have the inputs and target of a training example."""

    def examples(name: str) -> Iterator[tuple[bytes, bytes]]:
        inputs, numbers, labels = splits[name]
        targets = numbers if labels is None else labels[:, None]
        return zip(map(np.ndarray.tobytes, inputs), map(np.ndarray.tobytes, targets), strict=True)

    held_out = {name: Counter(examples(name)) for name in splits if name != "train"}
    shared = set().union(*held_out.values()).intersection(examples("train")) if held_out else set()
    return {name: sum(counts[example] for example in shared) for name, counts in held_out.items()}


def _untrained_notes(
    features: list[Feature],
    input_names: list[str],
    inputs: dict[str, FloatArray],
    classes: tuple[str, ...] | None,
    train_labels: IntArray | None,
) -> list[str]:
    """Returns notes on the values that held-out examples have and training examples lack."""
    unseen = [f"{feature.name}={level}" for feature in features for level in feature.held_out_levels]
    if classes and train_labels is not None:
        unseen += [f"class {classes[i]}" for i in np.setdiff1d(np.arange(len(classes)), train_labels)]
    notes = [f"met only in held-out rows: {listing(unseen, 6)}"] if unseen else []
    constants = {feature.name: feature.constant for feature in features if feature.constant is not None}
    varying = [
        name
        for index, name in enumerate(input_names)
        if name in constants
        and any((values[:, index] != constants[name]).any() for values in inputs.values())
    ]
    if varying:
        notes.append(f"constant in training, and so held at that value everywhere: {listing(varying, 6)}")
    return notes
