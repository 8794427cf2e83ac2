"""The sources of variance in a crossed design, in words."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from basinlab.measurements.kit.results import Results


def _has_shared_order(config: Mapping[str, Any]) -> bool:
    rejoin = config.get("order.rejoin_epoch") or math.inf
    return bool(config.get("order.fork_epoch")) or rejoin < config["train.epochs"]


def _source_names(shared_order: bool) -> dict[str, str]:
    """Names the sources `init`, `order` and `interaction`.

    Args:
        shared_order: Whether each initialization has its own order outside a fork's window. The effects of
            those two cannot be told apart.
    """
    init = "initialization and shared order" if shared_order else "initialization"
    return {"init": init, "order": "order", "interaction": "interaction"}


def source_words(results: Results) -> dict[str, str]:
    """Names the sources for a table or a figure in which any of a sweep's cells can appear."""
    return _source_names(any(map(_has_shared_order, results.configs)))


def with_source_names(variance: pd.DataFrame, config: Mapping[str, Any]) -> pd.DataFrame:
    """Adds to a cell's table of variance components the column `due_to`, which is its `source` in words."""
    return variance.assign(due_to=variance["source"].replace(_source_names(_has_shared_order(config))))
