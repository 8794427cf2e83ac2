"""Writes Python values in Hydra's grammar, so that a call from Python takes the same path as a command."""

import os
import re
import sys
from collections.abc import Mapping
from typing import Any

from basinlab.config.quoting import quoted
from basinlab.errors import InputError

_WORD = re.compile(r"[A-Za-z_][\w./:-]*", re.ASCII)
_NOT_TEXT = ("null", "true", "false", "inf", "nan")  # what Hydra reads these words as, in any case
_KEY = re.compile(r"\+{0,2}[\w./@$-]+", re.ASCII)


def is_module_with_state(value: Any) -> bool:
    """Returns whether a value is the pair (module, state) that `equinox.nn.make_with_state` gives."""
    nn = sys.modules.get("equinox.nn")
    return nn is not None and isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], nn.State)


def is_listed(value: Any) -> bool:
    """Returns whether a value is a list, a range, an array or a tuple of separate values.

    An Optax optimizer is a tuple, and so is an Equinox module with its state, but each is one value.
    """
    if isinstance(value, list | tuple | range):
        return not (hasattr(value, "_fields") or is_module_with_state(value))
    return hasattr(value, "tolist") and getattr(value, "ndim", 0) > 0


def spelled(key: str, value: Any) -> str:
    """Writes one value as an override would.

    Args:
        key: The config key, for the error.
        value: None, a number, text or a path, or lists, arrays and dictionaries of those.

    Returns:
        Text that Hydra reads as that value. A comma or a bracket in a string stays part of the string.

    Example:
        >>> spelled("data.drop", ["id", "a,b", 3, None])
        "[id,'a,b',3,null]"
    """
    value = value.tolist() if hasattr(value, "tolist") else value
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    if isinstance(value, int | float):
        return repr(value)
    if isinstance(value, str):
        return value if _WORD.fullmatch(value) and value.lower() not in _NOT_TEXT else quoted(value)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{name}:{spelled(key, each)}" for name, each in value.items()) + "}"
    if is_listed(value):
        return "[" + ",".join(spelled(key, each) for each in value) + "]"
    raise InputError(
        f"{key} takes a number, text, None or a list of them, not a {type(value).__name__}. Objects go to "
        "model=, loss=, optimizer=, order= and metrics=, and arrays of examples to data="
    )


def override(key: str, *values: Any) -> str:
    """Returns the override that gives a key this value, or that sweeps it over these values."""
    if not (isinstance(key, str) and _KEY.fullmatch(key)):
        raise InputError(f"{key!r} is not a config key, which is written like 'optimizer.lr'")
    return f"{key}={','.join(spelled(key, value) for value in values)}"
