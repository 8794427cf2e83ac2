"""Finds the settings in which a sweep's cells differ, beyond those that the user swept."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

Config = Mapping[str, Any]  # by dotted key, with each `auto` resolved

_LABELS = ("name", "question", "experiment")  # these file a cell under a study, and change no result
_LONGEST = 12  # a longer list is a vector of weights, such as the centre of a map, and no hyperparameter


def analysis_of(key: str, configs: Sequence[Config]) -> str | None:
    """The analysis that a config key belongs to, or None for a key of the data or of training."""
    group = key.partition(".")[0]
    return group if any(f"{group}.enabled" in config for config in configs) else None


def _is_vector(value: Any) -> bool:
    return isinstance(value, list) and (len(value) > _LONGEST or any(map(_is_vector, value)))


def derived_keys(configs: Sequence[Config], varied: Collection[str]) -> list[str]:
    """The config keys that differ between cells although the sweep did not vary them.

    Most are an `auto` that resolved to different values, as the learning rate does with the momentum. The
    others come with the choice of a group, or from an interpolation. They are found by comparing the resolved
    configs, so no list of keys has to be kept up to date.

    A cell takes no part in the comparison of a key that does not apply to it: one that it lacks, that is null
    in it, or that belongs to an analysis that it does not run.

    Args:
        configs: Each cell's resolved config, by dotted key.
        varied: The keys that the sweep varied.

    Returns:
        The keys, in the order of the configs.

    Example:
        >>> derived_keys([{"data.size": 50, "train.epochs": 600}, {"data.size": 100, "train.epochs": 300}],
        ...              ["data.size"])
        ['train.epochs']
    """
    found: dict[str, dict[str, Any]] = {}
    for config in configs:
        for key, value in config.items():
            values = found.setdefault(key, {})
            if value is not None and config.get(f"{key.partition('.')[0]}.enabled", True):
                values[repr(value)] = value
    # A component of the user's own has its `_target_` as its `name` too.
    twins = {f"{key.rpartition('.')[0]}.name" for key in varied if key.endswith("._target_")}
    return [
        key
        for key, values in found.items()
        if len(values) > 1
        and key not in (*varied, *twins, *_LABELS)
        and not key.endswith("._target_")
        and not any(map(_is_vector, values.values()))
    ]


def training_keys(keys: Sequence[str], configs: Sequence[Config]) -> list[str]:
    """Those of `keys` that can change how a cell trains, which an analysis's settings cannot."""
    return [key for key in keys if analysis_of(key, configs) is None]
