"""Gives each object that is passed from Python a `_target_`, so that the config can stay plain text.

A name only labels an object. What identifies it in a cell's key is its traced program.
"""

import inspect
import re
import sys
from functools import partial
from typing import Any

COMPONENTS = ("model", "loss", "optimizer", "order")
PASSED = "python:"  # begins the `_target_` of an object that no command can import

Objects = dict[str, Any]  # by their `_target_`


def _import_path(value: Any) -> str | None:
    """Returns the name under which a command finds this very class or function, if there is one."""
    module, name = getattr(value, "__module__", None) or "", getattr(value, "__name__", None)
    public = module.partition("._")[0]  # optax.adam is defined in optax._src.alias
    for home in (public, module) if isinstance(name, str) else ():
        if getattr(sys.modules.get(home), name or "", None) is value:
            return f"{home}.{name}"
    return None


def short_name(value: Any) -> str:
    """Returns the name of a function or a class, or else that of an object's class."""
    value = value[0] if type(value) is tuple else value  # an Equinox module with its state
    while isinstance(value, partial):
        value = value.func
    name = getattr(value, "__name__", None)
    return re.sub(r"\W", "", name if isinstance(name, str) else type(value).__name__, flags=re.ASCII)


def register(objects: Objects, value: Any) -> str:
    """Adds an object to `objects`, unless it is there already.

    Args:
        objects: The objects of one sweep.
        value: The object.

    Returns:
        Its `_target_`, which no other object of the sweep has.

    Example:
        >>> objects = {}
        >>> [register(objects, each) for each in (lambda: 1, lambda: 2, inspect.signature)]
        ['python:lambda', 'python:lambda-2', 'inspect.signature']
    """
    target = stem = _import_path(value) or PASSED + short_name(value)
    number = 1
    while objects.setdefault(target, value) is not value:
        number += 1
        target = f"{stem}-{number}"
    return target


def is_ready_optimizer(value: Any) -> bool:
    """Returns whether an object is an Optax transformation, and so already has its learning rate."""
    return hasattr(value, "init") and hasattr(value, "update") and not inspect.isclass(value)
