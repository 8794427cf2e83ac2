"""Turns `train.metrics` into the engine's metrics."""

import difflib
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array

from basinlab.build.targets import Targets
from basinlab.config.spec import MetricSpec
from basinlab.data import Dataset
from basinlab.engine.landscape import Landscape
from basinlab.engine.optimizers import Optimizer
from basinlab.engine.probe import LandscapeView
from basinlab.engine.recording import BUILT_IN, Measured, Metric, PreconditionedSharpness
from basinlab.errors import InputError

PRECONDITIONED = "preconditioned_sharpness"


@dataclass(frozen=True)
class UserMetric:
    """Calls a user's `function(params, landscape)`, and checks that it returns one real number.

    Attributes:
        function: The user's function.
        data: The cell's data, with which `landscape.predict` converts from and to the user's units.
    """

    function: Callable[..., Any]
    data: Dataset

    def __call__(self, landscape: Landscape, member: Measured) -> Array:
        data = self.data
        view = LandscapeView(landscape, data.encode, lambda x: x * data.target_scale + data.target_offset)
        result = self.function(member.weights, view)
        if result is None or isinstance(result, dict | str):
            raise TypeError(f"a metric must return one number, and this returns {type(result).__name__}")
        value = jnp.asarray(result)
        if value.ndim or jnp.iscomplexobj(value):
            got = f"an array of shape {value.shape}" if value.ndim else "a complex number"
            raise TypeError(f"a metric must return one real number for a member, and this returns {got}")
        return value


def _preconditioned_sharpness(optimizer: Optimizer) -> PreconditionedSharpness | None:
    """Returns the metric for Adam or AdamW, with or without Nesterov's momentum, and None for any other."""
    make = optimizer.make
    while isinstance(make, partial):
        make = make.func
    if make not in (optax.adam, optax.adamw):
        return None
    defaults = {name: each.default for name, each in inspect.signature(optimizer.make).parameters.items()}
    options: dict[str, Any] = defaults | dict(optimizer.fixed)
    return PreconditionedSharpness(options["b2"], options["eps"], options["eps_root"])


def _built_in(name: str, optimizer: Optimizer) -> Iterator[Metric]:
    if name not in BUILT_IN:
        near = ["sharpness"] if name == PRECONDITIONED else difflib.get_close_matches(name, BUILT_IN, 1)
        raise InputError(
            f"train.metrics: {name} is not a built-in metric.{''.join(f' Did you mean {n}?' for n in near)} "
            f"It takes {', '.join(BUILT_IN)}, and your own as {{_target_: module.function}}. With Adam, "
            f"sharpness also records {PRECONDITIONED}. Losses and accuracies are always recorded"
        )
    yield Metric(name, BUILT_IN[name])
    if name == "sharpness" and (preconditioned := _preconditioned_sharpness(optimizer)):
        yield Metric(PRECONDITIONED, preconditioned)


def build_metrics(
    entries: tuple[str | MetricSpec, ...] | None, optimizer: Optimizer, data: Dataset, targets: Targets | None
) -> tuple[Metric, ...]:
    """Builds the metrics that are recorded beside the losses and accuracies.

    Args:
        entries: The value of `train.metrics`.
        optimizer: The cell's optimizer. With Adam, `sharpness` brings the preconditioned sharpness along.
        data: The cell's data.
        targets: Builds the user's own functions. With None they are not imported, and keep only their names.

    Returns:
        The metrics, in the order of the entries.
    """
    metrics: list[Metric] = []
    for entry in entries or ():
        if isinstance(entry, str):
            metrics += _built_in(entry, optimizer)
        else:
            function = UserMetric(targets.build("train.metrics", entry), data) if targets else None
            metrics.append(Metric(entry.name, function, is_users=True))
    return tuple(metrics)
