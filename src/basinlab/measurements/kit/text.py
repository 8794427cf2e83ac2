"""Numbers, metrics and config values as text."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from basinlab.data.table import listing

MOST_NAMED = 8  # cells or values, in one sentence


def number(value: float, digits: int = 3) -> str:
    """Formats a value to `digits` significant digits, keeping all those before the point. NaN is a dash."""
    if math.isnan(value):
        return "–"
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e7 else f"{value:.{digits}g}"


def interval(row: Mapping[Any, Any], metric: str, centre: str | None = "mean") -> str:
    """Formats an estimate with its interval, as in "0.5 [0.4, 0.6]".

    Args:
        row: A table's row or a cell's summary.
        metric: The stem of the columns' names. The interval's ends are `<metric>_low` and `<metric>_high`.
        centre: The suffix of the estimate's column, or None if that column is `metric` itself.
    """
    keys = (f"{metric}_{centre}" if centre else metric, f"{metric}_low", f"{metric}_high")
    mean, low, high = (row.get(key, math.nan) for key in keys)
    if math.isnan(mean) or low == high or keys[1] not in row:
        return number(mean)
    if math.isnan(low) or math.isnan(high):
        return f"{number(mean)} [?]"  # too few members for an interval
    digits = next((n for n in range(3, 8) if number(low, n) != number(high, n)), None)
    if digits is None:  # the members differ by no more than float32's rounding
        return number(mean)
    return f"{number(mean, digits)} [{number(low, digits)}, {number(high, digits)}]"


def estimate(row: Mapping[Any, Any], name: str) -> str:
    """Formats `row[name]`, with its interval if it is a kind of value that has one."""
    return interval(row, name, None)


# The metrics whose column names do not say that they are measured on the training set.
TRAINING_METRICS = {
    "loss": "training loss",
    "data_loss": "training loss without penalty",
    "accuracy": "training accuracy",
    "rmse": "training rmse",
}


def metric_words(metric: str) -> str:
    """Returns a metric's column name in words that say which data it was measured on."""
    return TRAINING_METRICS.get(metric, metric).replace("_", " ").replace("rmse", "RMS error")


def cells_text(cells: Sequence[int]) -> str:
    """Names some cells in a sentence, as in "cell 3". A long list is cut short."""
    return f"cell{'s' * (len(cells) > 1)} {listing([str(cell) for cell in cells], MOST_NAMED)}"


def value_text(value: Any, digits: int = 15) -> str:
    """Formats a config value as it would be written in an override. The text is not escaped."""
    if isinstance(value, list | tuple):
        return "[" + ",".join(value_text(each, digits) for each in value) + "]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{value_text(each)}" for key, each in value.items()) + "}"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e6 else f"{value:.{digits}g}"
    return value if isinstance(value, str) else json.dumps(value)
