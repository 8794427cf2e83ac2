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

from basinlab.build.objects import PASSED, Objects, is_ready_optimizer
from basinlab.config.hydra_internals import locate
from basinlab.config.schema import Component
from basinlab.errors import BasinlabError, InputError, one_line

_SET_BY_THE_ENGINE = {"name", "target", "output", "lr", "schedule", "decay_epochs", "warmup_epochs", "l2"}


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


def _is_factory(group: str, found: Any) -> bool:
    """Returns whether a target takes arguments: a class or a function does, and a built model does not."""
    if group == "model":  # a module of Flax or Equinox can be called too, but on its inputs
        return inspect.isclass(found) or inspect.isroutine(found) or isinstance(found, partial)
    return callable(found) and (inspect.isclass(found) or not hasattr(found, "init"))


def signature_of(factory: Any) -> inspect.Signature:
    """Like `inspect.signature`, but also for a class whose metaclass hides its arguments, as Flax's does."""
    bare = factory.func if isinstance(factory, partial) else factory
    if not (inspect.isclass(bare) and inspect.isfunction(bare.__init__)):
        return inspect.signature(factory)
    args, keywords = (factory.args, factory.keywords) if isinstance(factory, partial) else ((), {})
    return inspect.signature(partial(bare.__init__, None, *args, **keywords))


def _open_arguments(factory: Any) -> set[str]:
    """Returns the names of a factory's arguments, without those that `functools.partial` has given values."""
    return set(signature_of(factory).parameters) - set(getattr(factory, "keywords", ()))


class Targets:
    """Builds each distinct component once, so that the cells that use it share a compiled program.

    Args:
        objects: The objects that were passed from Python. Any other `_target_` is imported.
    """

    def __init__(self, objects: Objects | None = None) -> None:
        self.objects = objects or {}
        self._built: dict[str, Any] = {}
        self.taken: dict[str | None, set[str]] = {}  # the group's own keys that each target names

    def lacks(self, target: str | None) -> bool:
        """Returns whether a `_target_` stands for an object from Python that has not been passed."""
        if target is None or target in self.objects:
            return False
        module, _, name = target.partition(".")
        in_a_script = module == "__main__" and not hasattr(sys.modules[module], name.partition(".")[0])
        return target.startswith(PASSED) or in_a_script

    def find(self, group: str, node: Component) -> Any:
        """Returns what a node's `_target_` names, without building it."""
        if self.lacks(node.target):
            keyword = group.removeprefix("train.")
            raise InputError(
                f"{group}._target_={node.target} is an object from Python, which neither a command nor a "
                f"store can hold. Pass it again as {keyword}=…, to basinlab.run with the command's "
                "overrides, or to basinlab.load or the method that needs it"
            )
        if node.target in self.objects:
            return self.objects[node.target]
        with blamed(f"{group}._target_={node.target}"), _working_directory_importable():
            return locate(node.target or "")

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
            found, options = self.find(group, node), node.options
            if _is_factory(group, found):
                named = _open_arguments(found) & type(node).model_fields.keys()
                self.taken[node.target] = named
                options = {name: getattr(node, name) for name in sorted(named - _SET_BY_THE_ENGINE)} | options
                call = call and not options.pop("_partial_", False)
                signature_of(found).bind_partial(**options)  # names an option that it does not take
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
                if group == "optimizer" and is_ready_optimizer(found):
                    found = partial(_whatever_the_learning_rate, found)
                self._built[key] = wrap(found() if call else found)
            return self._built[key]


def takes_argument(group: str, node: Component, name: str, targets: Targets | None = None) -> bool:
    """Tells whether a user's component names an argument, without building the component.

    Args:
        group: The config group, such as "model", under which an error is reported.
        node: That group's settings, with a `_target_`.
        name: The argument, which is also a key of the node.
        targets: Holds the objects that were passed from Python.

    Returns:
        Whether the target is a class or a function with an argument of that name. For an object that is not
        at hand, whether the node has a value for it, since a resolved node keeps none that is not used.
    """
    targets = targets or Targets()
    if targets.lacks(node.target):
        return bool(getattr(node, name))
    with blamed(f"{group}._target_={node.target}"):
        found = targets.find(group, node)
        return _is_factory(group, found) and name in _open_arguments(found)


def _whatever_the_learning_rate(transformation: Any, learning_rate: Any) -> Any:
    return transformation


def _is_complete(function: Callable[..., Any], options: dict[str, Any]) -> bool:
    return all(
        name in options or each.default is not each.empty or each.kind is each.VAR_KEYWORD
        for name, each in inspect.signature(function).parameters.items()
    )
