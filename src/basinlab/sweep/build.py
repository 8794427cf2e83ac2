"""A resolved spec and its data → the engine's objects."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from basinlab.analysis.intervals import Design
from basinlab.data import Dataset
from basinlab.engine import starts
from basinlab.engine.job import Job
from basinlab.engine.landscape import Objective
from basinlab.engine.layout import Layout, choose_layout
from basinlab.engine.loop import Program
from basinlab.engine.models import Network
from basinlab.engine.observers import Mistakes
from basinlab.engine.optimizers import Optimizer
from basinlab.engine.orders import ORDERS, MemberOrder
from basinlab.errors import InputError
from basinlab.sweep.resolve import is_perceptron
from basinlab.sweep.spec import InitSpec, OptimizerSpec, Training
from basinlab.sweep.targets import Targets, blamed

MAX_WEIGHTS = 100_000_000


def build_objective(spec: Training, data: Dataset, targets: Targets) -> Objective:
    node = spec.model
    model = targets.build("model", node) if node.target else Network(node.hidden, node.activation, node.bias)
    output: str = node.output
    loss: Any = spec.loss.name
    if is_perceptron(spec):
        output, loss = "sign", "perceptron"
    elif data.report["task"] == "none":
        loss = "value"
    elif spec.loss.target:
        loss = targets.build("loss", spec.loss)
    return _checked(Objective(model, data.inputs.shape[1], data.targets.shape[1], output, loss), node.target)


@lru_cache(maxsize=256)
def _checked(objective: Objective, target: str | None) -> Objective:
    """Equal objectives become one object, which works out its shapes once."""
    if target:
        with blamed(f"model._target_={target}"):
            leaves = jax.tree.leaves(objective.template)
            if not leaves or not all(np.issubdtype(leaf.dtype, np.floating) for leaf in leaves):
                raise TypeError("init must return a pytree of float arrays")
            x = jax.ShapeDtypeStruct((objective.inputs,), leaves[0].dtype)
            shape = jax.eval_shape(objective.model.apply, objective.template, x).shape
            if shape != (objective.outputs,):
                raise TypeError(
                    f"apply must return shape ({objective.outputs},) for one example, not {shape}"
                )
    if objective.size > MAX_WEIGHTS:
        raise InputError(
            f"the model has {objective.size:,} weights, and the limit is {MAX_WEIGHTS:,}; lower model.hidden"
        )
    return objective


def momentum(learning_rate: Any, momentum: Any = 0.9, nesterov: bool = False) -> optax.GradientTransformation:
    return optax.sgd(learning_rate, momentum, nesterov)


def _optax_optimizers() -> dict[str, Callable[..., Any]]:
    """Optax's functions that take a rate first, less the one that needs a line search."""
    found = {name: getattr(home, name) for home in (optax.contrib, optax) for name in dir(home)}
    return {
        name: make
        for name, make in found.items()
        if inspect.isfunction(make)
        and not name.startswith(("_", "scale_by", "lbfgs"))
        and next(iter(inspect.signature(make).parameters), "").endswith("learning_rate")
    } | {"momentum": momentum}


OPTIMIZERS = _optax_optimizers()


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def build_optimizer(node: OptimizerSpec, targets: Targets) -> Optimizer:
    if node.target:
        return Optimizer(targets.build("optimizer", node, wrap=lambda make: make, call=False), node.schedule)
    if node.name not in OPTIMIZERS:
        raise InputError(
            f"optimizer.name={node.name} is not a first-order Optax optimizer; it takes {', '.join(sorted(OPTIMIZERS))}"
        )
    make = OPTIMIZERS[node.name]
    takes = [name for name in inspect.signature(make).parameters if name != "key"][1:]
    for option, value in node.options.items():
        if option not in takes:
            raise InputError(
                f"optimizer.{option} is not an option of {node.name}, which takes lr, schedule, {', '.join(takes)}"
            )
        if (
            option in ("momentum", "b1", "b2")
            and value is not None
            and not (isinstance(value, int | float) and 0 <= value <= 1)
        ):
            raise InputError(f"optimizer.{option}={value}: should be a number from 0 to 1")
    if node.name == "rprop" and node.schedule != "constant":
        raise InputError(
            "optimizer.schedule takes only constant with rprop, whose rate is just its first step"
        )
    options = {name: _frozen(value) for name, value in sorted(node.options.items())}
    real = [
        name
        for name, value in options.items()
        if type(value) is float or (type(value) is int and _takes_reals(make, name))
    ]
    varying = tuple(name for name in real if _traceable(make, name))
    return Optimizer(
        make, node.schedule, tuple(item for item in options.items() if item[0] not in varying), varying
    )


def _takes_reals(make: Callable[..., Any], option: str) -> bool:
    return option == "momentum" or type(inspect.signature(make).parameters[option].default) is float


@lru_cache
def _traceable(make: Callable[..., Any], option: str) -> bool:
    """Whether the option can be an argument of the program. Optax tests a few of them in Python."""

    def step(value: jax.Array) -> Any:
        optimizer = Optimizer(make, varying=(option,))
        numbers = {"lr": value, "decay_epochs": value, f"optimizer.{option}": value}
        words, weights = jax.numpy.zeros(2, np.uint32), [value * jax.numpy.ones((2, 2))]
        return optimizer.update(
            value, numbers, words, value, weights, optimizer.init(numbers, words, weights), weights
        )

    try:
        jax.eval_shape(step, np.float32(0))
    except (TypeError, ValueError):
        return False
    return True


def read_starts(node: InitSpec) -> np.ndarray | None:
    if (node.name == "file") != (node.path is not None):
        raise InputError("init=file and init.path go together: a .npy array (starts, P) of flat weights")
    if node.path is None:
        return None
    with (
        blamed(f"init.path={node.path} must be a .npy array"),
        Path(node.path).expanduser().open("rb") as file,
    ):
        array = np.lib.format.read_array(file, allow_pickle=False)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "fiu" or not np.isfinite(array).all():
        raise InputError(
            f"init.path={node.path} must hold finite numbers (starts, P), not {array.dtype} of shape {array.shape}"
            if array.ndim != 2 or array.dtype.kind not in "fiu" or not array.size
            else f"init.path={node.path} holds a number that is not finite"
        )
    return array.astype(np.float64)


def build_starts(spec: Training, objective: Objective, from_file: np.ndarray | None) -> starts.Starts:
    init = spec.init
    if from_file is not None:
        if from_file.shape[1] != objective.size:
            raise InputError(
                f"init.path={init.path} has {from_file.shape[1]} weights a row, and the model has {objective.size}"
            )
        return starts.Given(from_file)
    if init.name == "model":
        if not spec.model.target:
            raise InputError(
                "init=model is for a model._target_; a built-in model takes normal, uniform, glorot, he or lecun"
            )
        return starts.from_model(objective, spec.seed, spec.population.inits)
    if init.name in starts.VARIANCES and spec.model.target:
        raise InputError(
            f"init={init.name} needs the layers of a built-in model; yours takes model, normal, uniform or file"
        )
    return starts.Drawn(objective, init.name, init.scale or 0.0, spec.seed)


def build_job(
    spec: Training,
    data: Dataset,
    objective: Objective,
    begin: starts.Starts,
    targets: Targets,
    layout: Layout | None = None,
) -> Job:
    """`layout` is that of a stored cell."""
    train, population, size = spec.train, spec.population, spec.order.batch_size
    assert train.epochs is not None and spec.optimizer.lr is not None
    optimizer = build_optimizer(spec.optimizer, targets)
    thresholds = {
        rule: value for rule in ("loss", "grad") if (value := getattr(train, f"stop_{rule}")) is not None
    }
    perceptron = is_perceptron(spec)
    program = Program(
        objective,
        layout or choose_layout(objective, population.inits * (population.orders or 1), size),
        optimizer,
        targets.build("order", spec.order, MemberOrder) if spec.order.target else ORDERS[spec.order.name],
        size,
        train.precision,
        (*thresholds, *(["separated"] if perceptron else [])),
        Mistakes() if perceptron else None,
    )
    numbers: dict[str, Any] = {
        "lr": spec.optimizer.lr,
        "l2": spec.loss.l2,
        "decay_epochs": spec.optimizer.decay_epochs or 1.0,
    }
    numbers |= {f"stop_{rule}": value for rule, value in thresholds.items()}
    numbers |= {f"optimizer.{name}": spec.optimizer.options[name] for name in optimizer.varying}
    return Job(
        program,
        {name: (split.inputs, split.targets) for name, split in data.splits.items()},
        begin,
        population.inits,
        population.orders,
        spec.seed,
        train.epochs,
        numbers,
        {"classification": "accuracy", "regression": "rmse"}.get(data.report["task"]),
        data.target_scale,
        train.snapshots or (),
    )


def build_design(spec: Training, job: Job) -> Design:
    drawn = spec.init.name == "model" or bool(spec.init.scale)
    return Design(job.inits, job.orders, drawn, job.program.order.random or job.program.optimizer.random)
