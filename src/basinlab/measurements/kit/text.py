"""Numbers, metrics and config values as text."""

import json
import math
from collections.abc import Mapping
from typing import Any


def number(value: float, digits: int = 3) -> str:
    if math.isnan(value):
        return "–"
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e7 else f"{value:.{digits}g}"


def interval(row: Mapping[Any, Any], figure: str, centre: str | None = "mean") -> str:
    keys = (f"{figure}_{centre}" if centre else figure, f"{figure}_low", f"{figure}_high")
    mean, low, high = (row.get(key, math.nan) for key in keys)
    if math.isnan(mean) or low == high or keys[1] not in row:
        return number(mean)
    if math.isnan(low) or math.isnan(high):
        return f"{number(mean)} [?]"  # too few members for an interval
    digits = next((n for n in range(3, 7) if number(low, n) != number(high, n)), 7)  # so that the ends differ
    return f"{number(mean, digits)} [{number(low, digits)}, {number(high, digits)}]"


def estimate(row: Mapping[Any, Any], name: str) -> str:
    """With its interval. A value that never has one, such as a bound, is not marked as lacking it."""
    return interval(row, name, None) if f"{name}_low" in row else number(row.get(name, math.nan))


# The metrics whose column names do not say that they are measured on the training set.
TRAINING_METRICS = {
    "loss": "training loss",
    "data_loss": "training loss without penalty",
    "accuracy": "training accuracy",
    "rmse": "training rmse",
}


def metric_words(metric: str) -> str:
    """A metric's column name in words that say which data it was measured on."""
    return TRAINING_METRICS.get(metric, metric).replace("_", " ").replace("rmse", "RMS error")


def value_text(value: Any, digits: int = 15) -> str:
    """A config value as an override would give it, not yet made plain."""
    if isinstance(value, list | tuple):
        return "[" + ",".join(value_text(each, digits) for each in value) + "]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{value_text(each)}" for key, each in value.items()) + "}"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e6 else f"{value:.{digits}g}"
    return value if isinstance(value, str) else json.dumps(value)
