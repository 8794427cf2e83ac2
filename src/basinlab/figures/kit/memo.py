"""Keeps what every panel of a figure asks of the whole sweep."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from basinlab.measurements.kit.results import Results

T = TypeVar("T")


def per_sweep(work: Callable[..., T]) -> Callable[..., T]:
    """Caches `work(results, *arguments)`. `functools.cache` would keep the sweep's tables alive for good."""
    kept: WeakKeyDictionary[Results, dict[tuple, T]] = WeakKeyDictionary()

    @wraps(work)
    def remembered(results: Results, *arguments: Any) -> T:
        own = kept.setdefault(results, {})
        if arguments not in own:
            own[arguments] = work(results, *arguments)
        return own[arguments]

    return remembered
