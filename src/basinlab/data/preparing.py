"""From a table to examples: gaps dropped, lags taken, rows split, text expanded, inputs standardised."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from basinlab.data.columns import Choice, choose, decide_task
from basinlab.data.dataset import Dataset, Split
from basinlab.data.description import counted
from basinlab.data.encoding import (
    Feature,
    expand,
    fill_untrained,
    known_codes,
    moments,
    numbers_only,
    with_fills,
)
from basinlab.data.one_hot import marked_classes
from basinlab.data.spec import DataSpec
from basinlab.data.splits import split
from basinlab.data.table import DATES, Column, Floats, Ints, Table, listing, override
from basinlab.errors import InputError


@dataclass(frozen=True, eq=False)
class _Rows:
    """Some rows of a table, with the columns in use under their names in the training table."""

    table: Table
    columns: dict[str, Column]
    rows: Ints


def prepared(table: Table, test_table: Table | None, spec: DataSpec, rng: Generator) -> Dataset:
    """The data with its targets uncoded: numbers as they were read, classes as labels alone."""
    choice = choose(table, spec)
    names = table.names
    targets = [names[index] for index in choice.targets]
    features = [
        Feature(names[index], lag)
        for index in choice.inputs
        for lag in _lags(spec, is_target=index in choice.targets)
    ]
    used = (*choice.inputs, *choice.targets)
    optional = _optional_inputs(table, choice, spec)
    dropped = [names[index] for index in choice.dropped]

    def complete(table: Table, columns: dict[str, Column]) -> _Rows:
        gaps = _gaps(table, columns, features, targets)
        _refuse_heavy_loss(table, gaps, optional, dropped)
        return _complete(table, columns, gaps)

    main = complete(table, {names[index]: table.columns[index] for index in used})
    task = decide_task(table, [main.columns[name] for name in targets], spec)
    classes = _classes(main, targets) if task == "classification" else None

    places = split(len(main.rows), _labels(main, targets, classes), spec, rng)
    parts = {name: replace(main, rows=main.rows[place]) for name, place in places.items()}
    wholes = [main]
    if test_table is not None:
        parts["test"] = complete(test_table, _matched(table, used, test_table))
        wholes.append(parts["test"])
    if spec.lags:
        for whole in wholes:
            _check_time_order(whole.table)

    features = [_with_levels(feature, parts) for feature in features]
    input_names = [name for feature in features for name in feature.input_names]
    inputs = {name: expand(features, part.table, part.columns, part.rows) for name, part in parts.items()}
    labels = {name: _labels(part, targets, classes) for name, part in parts.items()}
    numbers = {name: _numbers(part, [] if classes else targets) for name, part in parts.items()}
    repeats = _also_in_training({name: (inputs[name], numbers[name], labels[name]) for name in parts})
    features = with_fills(features, inputs["train"])
    notes = _untrained_notes(features, input_names, inputs, classes, labels["train"])
    offset, scale = np.zeros(len(input_names)), np.ones(len(input_names))
    if spec.standardize:
        offset, scale = moments(inputs["train"], input_names)
    splits = {}
    for name, values in inputs.items():
        fill_untrained(features, values)
        values -= offset
        values /= scale
        splits[name] = Split(values, numbers[name], labels[name])

    gaps = {name: sum(int(np.isnan(w.columns[name].values).sum()) for w in wholes) for name in main.columns}
    kept, read = sum(len(whole.rows) for whole in wholes), sum(len(whole.table) for whole in wholes)
    test_notes = [f"test file: {note}" for note in _test_notes(table, test_table)] if test_table else []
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
        "left_out": choice.left_out,
        "notes": [*table.notes, *test_notes, *choice.notes, *notes],
    }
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
    )


def _lags(spec: DataSpec, is_target: bool) -> list[int | None]:
    """A target is known up to the row before; any other column, up to the row itself."""
    return [lag + is_target for lag in range(spec.lags)] if spec.lags else [None]


def _optional_inputs(table: Table, choice: Choice, spec: DataSpec) -> list[str]:
    """The inputs that the user has not asked for by name."""
    return [] if spec.features else [table.names[i] for i in choice.inputs if i not in choice.targets]


def _gaps(
    table: Table, columns: dict[str, Column], features: list[Feature], targets: list[str]
) -> dict[str, np.ndarray]:
    """For each column, which examples it leaves with a gap. Lags never reach across a gap."""
    reach = max(feature.lag or 0 for feature in features)
    if len(table) <= reach:
        raise InputError(f"data.lags needs more than {reach} rows, and {table.origin} has {len(table)}")
    gaps = {name: np.zeros(len(table) - reach, dtype=bool) for name in columns}
    for name, lag in [*((f.column, f.lag or 0) for f in features), *((name, 0) for name in targets)]:
        gaps[name] |= np.isnan(columns[name].values[reach - lag : len(table) - lag])
    return gaps


def _refuse_heavy_loss(
    table: Table, gaps: dict[str, np.ndarray], optional: list[str], dropped: list[str]
) -> None:
    """Refuse to lose over half of the examples to gaps in inputs that nobody asked for."""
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
        remedy = f"Set {override('drop', [*dropped, *worst])} to keep {np.count_nonzero(lacking == 0):,}"
    raise InputError(
        f"{table.origin}: only {complete:,} of {len(lacking):,} examples have every input, because {causes}. "
        f"{remedy}" + (". To go on with so few, name the inputs in data.features" if complete else "")
    )


def _complete(table: Table, columns: dict[str, Column], gaps: dict[str, np.ndarray]) -> _Rows:
    """The rows that have every value they need."""
    broken = np.any(list(gaps.values()), 0)
    if broken.all():
        worst = max(gaps, key=lambda name: gaps[name].sum())
        count = int(np.isnan(columns[worst].values).sum())
        raise InputError(
            f"{table.origin} has no row without a gap: column {worst!r} alone has {counted(count, 'gap')} in "
            f"{counted(len(table), 'row')}. Leave it out with data.drop"
        )
    return _Rows(table, columns, np.flatnonzero(~broken) + len(table) - len(broken))


def _matched(table: Table, used: tuple[int, ...], test: Table) -> dict[str, Column]:
    """The test file's columns: by name where both have names, otherwise by position."""
    if table.sparse and test.sparse:
        given = dict(zip(test.names, test.columns, strict=True))
        names, zeros = (table.names[index] for index in used), np.zeros(len(test))
        padded = replace(test, columns=tuple(given.get(name, Column(name, zeros)) for name in names))
        return {name: padded.checked(index) for index, name in enumerate(padded.names)}
    by_name = table.named and test.named
    if not by_name and len(test.columns) != len(table.columns):
        raise InputError(
            f"data.test_path: {test.origin} has {len(test.columns)} columns and {table.origin} has "
            f"{len(table.columns)}; without names in both, they must have the same"
        )
    matched = {}
    for index in used:
        column = table.columns[index]
        position = test.find(column.name, "data.test_path") if by_name else index
        matched[column.name] = test.checked(position, as_categories=column.levels is not None)
    return matched


def _check_time_order(table: Table) -> None:
    """Refuse dates that run backwards. Only year-first dates sort as text; others are taken on trust."""
    column = next((column for column in table.columns if column.aside == DATES), None)
    if column and column.levels and all(re.match(r"\d{4}-\d\d(?!\d)", level) for level in column.levels):
        rows = np.flatnonzero(~np.isnan(column.values))
        back = np.diff(column.values[rows]) < 0
        if back.any():
            row = int(rows[back.argmax() + 1])
            cause = f"{column.cell(row)} is before the row above; data.lags needs the oldest row first"
            raise table.error(row, column, cause)


def _classes(part: _Rows, targets: list[str]) -> tuple[str, ...]:
    classes = tuple(targets) if len(targets) > 1 else part.columns[targets[0]].levels_in(part.rows)
    if len(classes) < 2:
        raise InputError(
            f"the target {targets[0]!r} is {classes[0]!r} in every row kept, and classes need two values; "
            f"data.target chooses another column"
        )
    return classes


def _numbers(part: _Rows, targets: list[str]) -> Floats:
    columns = [numbers_only(part.table, part.columns[name])[part.rows] + 0.0 for name in targets]
    return np.column_stack(columns) if columns else np.empty((len(part.rows), 0))


def _labels(part: _Rows, targets: list[str], classes: tuple[str, ...] | None) -> Ints | None:
    if classes is None:
        return None
    if len(targets) == 1:
        return known_codes(part.table, part.columns[targets[0]], classes, part.rows)
    labels = marked_classes([part.columns[name] for name in targets])[part.rows].astype(np.int64)
    if (wrong := labels < 0).any():
        cause = "the targets must have a 1 in one column and 0 in the rest"
        raise part.table.error(int(part.rows[wrong.argmax()]), part.columns[targets[0]], cause)
    return labels


def _with_levels(feature: Feature, parts: dict[str, _Rows]) -> Feature:
    if parts["train"].columns[feature.column].levels is None:
        return feature
    met = {
        name: part.columns[feature.column].levels_in(part.rows - (feature.lag or 0))
        for name, part in parts.items()
    }
    held_out = set().union(*met.values()) - set(met["train"])
    return replace(feature, levels=met["train"], held_out_levels=tuple(sorted(held_out)))


def _also_in_training(splits: dict[str, tuple[Floats, Floats, Ints | None]]) -> dict[str, int]:
    """For each held-out split, how many of its examples have the inputs and target of a training example."""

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
    inputs: dict[str, Floats],
    classes: tuple[str, ...] | None,
    train_labels: Ints | None,
) -> list[str]:
    """Notes on what the held-out rows have and the training rows lack."""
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


def _test_notes(table: Table, test: Table) -> list[str]:
    known = set(table.names)
    extra = [name for name in test.names if name not in known] if table.sparse and test.sparse else []
    return [*test.notes, *([f"left out {listing(extra, 6)} (not in the training file)"] if extra else [])]
