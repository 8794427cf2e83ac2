"""Builds a user's own components, which the config names by `_target_`."""

import inspect
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import invalidate_caches
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from basinlab.config.hydra_internals import locate
from basinlab.config.schema import Component
from basinlab.errors import BasinlabError, InputError, one_line

_SET_BY_THE_ENGINE = {"name", "target", "output", "lr", "schedule", "decay_epochs", "l2"}


@contextmanager
def blamed(what: str) -> Iterator[None]:
    """Reports any exception from a user's code as an InputError whose message begins with `what`."""
    try:
        yield
    except BasinlabError:
        raise
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, ImportError | InstantiationException) and cause.__cause__ is not None:
            cause = cause.__cause__
        raise InputError(f"{what}: {one_line(cause)}") from error


@contextmanager
def _working_directory_importable() -> Iterator[None]:
    """Puts the working directory on the import path, as `python -m` does and installed commands do not."""
    folder = os.getcwd()
    sys.path.insert(0, folder)
    invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(folder)


@dataclass(frozen=True, eq=False)
class UserComponent:
    """Wraps a user's model, loss or data. It is compared by identity, so it need not be hashable."""

    component: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "component"), name)

    def __call__(self, *args: Any) -> Any:
        return self.component(*args)


def _is_factory(found: Any) -> bool:
    """Returns whether a target takes arguments: a class or a function does, and a built model does not."""
    return callable(found) and (inspect.isclass(found) or not hasattr(found, "init"))


def takes_argument(group: str, node: Component, name: str) -> bool:
    """Tells whether a user's component names an argument, without building the component.

    Args:
        group: The config group, such as "model", under which an error is reported.
        node: That group's settings, with a `_target_`.
        name: The argument.

    Returns:
        Whether the target is a class or a function with an argument of that name.
    """
    with blamed(f"{group}._target_={node.target}"), _working_directory_importable():
        found = locate(node.target or "")
        return _is_factory(found) and name in inspect.signature(found).parameters


class Targets:
    """Builds each distinct component once, so that the cells that use it share a compiled program."""

    def __init__(self) -> None:
        self._built: dict[str, Any] = {}
        self.taken: dict[str | None, set[str]] = {}  # the group's own keys that each target names

    def build(
        self, group: str, node: Component, wrap: Callable[[Any], Any] = UserComponent, call: bool = True
    ) -> Any:
        """Builds the component that a node's `_target_` names.

        The target is given the keys that the user added, and any of the group's keys that it names as
        arguments. A class is called, and so is a function that needs no more arguments. An object, or a
        function that still takes arguments, is itself the component.

        Args:
            group: The config group, such as "model", under which an error is reported.
            node: That group's settings, with a `_target_`.
            wrap: Applied to the component, once.
            call: With False, the target is given its arguments but is never called.

        Returns:
            The wrapped component. Equal nodes give the same object.
        """
        with blamed(f"{group}._target_={node.target}"), _working_directory_importable():
            found, options = locate(node.target or ""), node.options
            if _is_factory(found):
                named = inspect.signature(found).parameters.keys() & type(node).model_fields.keys()
                self.taken[node.target] = named
                options = {name: getattr(node, name) for name in sorted(named - _SET_BY_THE_ENGINE)} | options
                call = call and not options.pop("_partial_", False)
                inspect.signature(found).bind_partial(**options)  # names an option that it does not take
                call = call and (
                    group in ("model", "data") or inspect.isclass(found) or _is_complete(found, options)
                )
            elif options:
                raise TypeError(f"it is an object already, and takes no {next(iter(options))}")
            else:
                call = False
            key = json.dumps([group, node.target, options, call], sort_keys=True)
            if key not in self._built:
                if options:  # which may have targets of their own
                    found = partial(found, **instantiate(options, _convert_="all"))
                self._built[key] = wrap(found() if call else found)
            return self._built[key]


def _is_complete(function: Callable[..., Any], options: dict[str, Any]) -> bool:
    return all(
        name in options or each.default is not each.empty or each.kind is each.VAR_KEYWORD
        for name, each in inspect.signature(function).parameters.items()
    )
