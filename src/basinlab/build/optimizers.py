"""The registry of optimizers, and the code that turns the `optimizer` node into the engine's optimizer."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
import optax

from basinlab.build.targets import Targets
from basinlab.config.spec import OptimizerSpec
from basinlab.engine.hyperparams import Hyperparams
from basinlab.engine.optimizers import UNSUPPORTED, Optimizer
from basinlab.errors import InputError

USUAL_LEARNING_RATE = 0.01  # for an optimizer that normalises its steps


def _momentum_damping(options: Mapping[str, Any], default: float = 0.0) -> float:
    momentum = options.get("momentum", default)
    return 1 - momentum if isinstance(momentum, float) and 0 < momentum < 1 else 1


@dataclass(frozen=True)
class OptimizerKind:
    """One entry of `OPTIMIZERS`.

    Attributes:
        make: Returns the Optax transformation, given the learning rate and then the options.
        learning_rate: The value of `optimizer.lr=auto`. It is None for a kind of gradient descent, whose step
            is the learning rate times the gradient. That gets SGD's, which follows from the model and data.
        damping: For a kind of gradient descent, returns the factor on SGD's learning rate, given the options.
    """

    make: Callable[..., optax.GradientTransformation]
    learning_rate: float | None = USUAL_LEARNING_RATE
    damping: Callable[[Mapping[str, Any]], float] = _momentum_damping


def momentum(learning_rate: Any, momentum: Any = 0.9, nesterov: bool = False) -> optax.GradientTransformation:
    """Returns SGD with heavy-ball or Nesterov momentum."""
    return optax.sgd(learning_rate, momentum, nesterov)


def _optax_optimizers() -> dict[str, OptimizerKind]:
    """Finds Optax's functions that take a learning rate first, except L-BFGS, which needs a line search."""
    found = {name: getattr(home, name) for home in (optax.contrib, optax) for name in dir(home)}
    return {
        name: OptimizerKind(make, _OPTAX_LEARNING_RATES.get(name, USUAL_LEARNING_RATE))
        for name, make in found.items()
        if (inspect.isfunction(make) or isinstance(make, partial))
        and not name.startswith(("_", "scale_by", "lbfgs"))
        and next(iter(inspect.signature(make).parameters), "").endswith("learning_rate")
    }


# The kinds of gradient descent, and the optimizers that stall or do not settle at the usual learning rate.
_OPTAX_LEARNING_RATES: dict[str, float | None] = {
    **dict.fromkeys(("sgd", "dpsgd", "noisy_sgd", "schedule_free_sgd"), None),
    **dict.fromkeys(("adadelta", "dog", "momo", "polyak_sgd"), 1.0),
    "dowg": 0.3,
    **dict.fromkeys(("adagrad", "dadapt_adamw", "lars", "prodigy", "sm3"), 0.1),
    **dict.fromkeys(("ademamix", "lamb", "lion", "signum", "sophia"), 0.001),
    "simplified_ademamix": 0.0001,
}

OPTIMIZERS: dict[str, OptimizerKind] = _optax_optimizers() | {
    "momentum": OptimizerKind(momentum, None, partial(_momentum_damping, default=0.9)),
    # It is stable up to a third of the limit of plain gradient descent.
    "optimistic_gradient_descent": OptimizerKind(optax.optimistic_gradient_descent, None, lambda _: 1 / 3),
}


def optimizer_kind(node: OptimizerSpec) -> OptimizerKind | None:
    """Returns the entry for an `optimizer` node, or None for a `_target_` that is not one of Optax's own."""
    if node.target == "optax.contrib.sam" or node.name == "sam":
        raise InputError(UNSUPPORTED[optax.contrib.SAMState])
    if node.target:
        return OPTIMIZERS.get(node.target.rpartition(".")[2]) if node.target.startswith("optax.") else None
    if node.name not in OPTIMIZERS:
        raise InputError(
            f"optimizer.name={node.name} is not a first-order Optax optimizer; it takes "
            f"{', '.join(sorted(OPTIMIZERS))}"
        )
    return OPTIMIZERS[node.name]


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def build_optimizer(node: OptimizerSpec, targets: Targets) -> Optimizer:
    """Checks the options of an `optimizer` node, and returns the engine's optimizer for it."""
    kind = optimizer_kind(node)
    if node.target or kind is None:
        return Optimizer(targets.build("optimizer", node, wrap=partial, call=False), node.schedule)
    _check_options(node, kind.make)
    fixed, varying = [], []
    for name, value in sorted(node.options.items()):
        is_real = type(value) is float or (type(value) is int and _takes_reals(kind.make, name))
        if is_real and _traceable(kind.make, name):
            varying.append(name)
        else:
            fixed.append((name, _frozen(value)))
    return Optimizer(kind.make, node.schedule, tuple(fixed), tuple(varying))


def _check_options(node: OptimizerSpec, make: Callable[..., Any]) -> None:
    """Raises InputError if an option of a built-in optimizer is missing, unknown or out of range."""
    parameters = inspect.signature(make).parameters
    takes = [name for name in parameters if name not in ("key", "seed")][1:]  # each member has its own key
    required = [name for name in takes if parameters[name].default is inspect.Parameter.empty]
    if missing := [f"+optimizer.{name}=…" for name in required if node.options.get(name) is None]:
        raise InputError(f"optimizer.name={node.name} needs {' and '.join(missing)}")
    if node.name.startswith("schedule_free") and node.options.get("b1") == 0:
        raise InputError(f"optimizer.b1=0: should be above 0 for {node.name}, which divides by it")
    for option, value in node.options.items():
        if option not in takes:
            raise InputError(
                f"optimizer.{option} is not an option of {node.name}, which takes lr, schedule, "
                f"warmup_epochs, {', '.join(takes)}"
            )
        if isinstance(parameters[option].default, bool) and not isinstance(value, bool):
            raise InputError(f"optimizer.{option}={value}: should be true or false")
        if value is None:
            continue
        is_size = type(value) in (int, float) and 0 <= value < math.inf
        if option in ("momentum", "b1", "b2") and not (is_size and value <= 1):
            raise InputError(f"optimizer.{option}={value}: should be a number from 0 to 1")
        if _takes_reals(make, option) and not is_size:
            raise InputError(f"optimizer.{option}={value}: should be a number from 0")
    if node.name == "rprop" and (node.schedule != "constant" or node.warmup_epochs):
        refused = "warmup_epochs does not suit" if node.warmup_epochs else "schedule takes only constant with"
        raise InputError(f"optimizer.{refused} rprop, whose learning rate is just its first step")


def _takes_reals(make: Callable[..., Any], option: str) -> bool:
    default = inspect.signature(make).parameters[option].default
    return option == "momentum" or type(default) is float or default is inspect.Parameter.empty


@lru_cache
def _traceable(make: Callable[..., Any], option: str) -> bool:
    """Returns whether an option can be a traced argument. Optax tests a few of them in Python."""

    def step(value: jax.Array) -> Any:
        optimizer = Optimizer(make, varying=(option,))
        hyperparams = Hyperparams(lr=value, l2=value, decay_epochs=value, optimizer={option: value})
        key_data, weights = jax.numpy.zeros(2, np.uint32), [value * jax.numpy.ones((2, 2))]
        state = optimizer.init(hyperparams, key_data, weights)
        return optimizer.update(value, hyperparams, key_data, value, weights, state, weights)

    try:
        jax.eval_shape(step, np.float32(0))
    except (TypeError, ValueError):
        return False
    return True
