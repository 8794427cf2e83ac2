"""Compiles the census as the engine does, since `jax.jit` rounds differently on different thread counts."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from basinlab.analysis.parallel import stop_if_abandoned
from basinlab.engine.compiler import compile_once, lower

Result = TypeVar("Result")


def program(function: Callable[..., Result]) -> Callable[..., Result]:
    """Decorates a function as `jax.jit` would. Every leaf of its arguments must be an array."""

    @wraps(function)
    def run(*args: Any) -> Result:
        stop_if_abandoned()
        return compile_once(lower(_call, function, *args), True, quickly=True, short_sums=True)(*args)

    return run


def _call(function: Callable[..., Result], *args: Any) -> Result:
    return function(*args)
