"""The sources of variance in a crossed design, in words."""

import math
from collections.abc import Mapping
from typing import Any

from basinlab.measurements.kit.results import Results


def _has_shared_order(config: Mapping[str, Any]) -> bool:
    rejoin = config.get("order.rejoin_epoch") or math.inf
    return bool(config.get("order.fork_epoch")) or rejoin < config["train.epochs"]


def source_words(results: Results) -> dict[str, str]:
    """Names the sources `init`, `order` and `interaction`, for the tables and figures of a sweep.

    Under a fork, each initialization has its own order outside the window, and the two cannot be told apart.
    """
    shared = any(map(_has_shared_order, results.configs))
    init = "initialization and shared order" if shared else "initialization"
    return {"init": init, "order": "order", "interaction": "interaction"}
