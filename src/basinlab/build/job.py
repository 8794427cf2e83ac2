"""Builds the engine's objective and job from a cell's resolved settings and its data."""

import math
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from basinlab.build.metrics import build_metrics
from basinlab.build.models import model_kind
from basinlab.build.modules import user_model
from basinlab.build.optimizers import build_optimizer
from basinlab.build.orders import NO_TABLE, build_order, build_window, sequences
from basinlab.build.targets import Targets, blamed
from basinlab.config.spec import ResolvedSpec
from basinlab.data import Dataset
from basinlab.engine import initializers
from basinlab.engine.hyperparams import Hyperparams
from basinlab.engine.job import Job, Population, Scoring
from basinlab.engine.landscape import Objective
from basinlab.engine.layout import Layout
from basinlab.engine.loop import Program
from basinlab.engine.noise import Augmentation
from basinlab.engine.observers import EscapeObserver, Observer
from basinlab.engine.orders import STORED_ORDER
from basinlab.engine.tuning import Workload, choose_layout
from basinlab.errors import InputError

MAX_WEIGHTS = 100_000_000


def build_objective(spec: ResolvedSpec, data: Dataset, targets: Targets) -> Objective:
    """Returns a cell's model and loss. `targets` builds those that are the user's own."""
    node, kind = spec.model, model_kind(spec.model)
    model = user_model(node, data, targets) if node.target else kind.build(node, data)
    output: str = node.output
    loss: Any = spec.loss.name
    if kind.own_loss:
        output, loss = kind.output or output, kind.own_loss
    elif data.report["task"] == "none":
        loss = "value"
    elif spec.loss.target:
        loss = targets.build("loss", spec.loss)
    return _checked(Objective(model, data.inputs.shape[1], data.targets.shape[1], output, loss), node.target)


@lru_cache(maxsize=256)
def _checked(objective: Objective, target: str | None) -> Objective:
    """Checks an objective. Equal objectives become one object, so their shapes are worked out only once."""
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


def _observer(spec: ResolvedSpec, objective: Objective) -> Observer | None:
    train, own_observer = spec.train, model_kind(spec.model).observer
    if train.basin_low is None and train.basin_high is None:
        return own_observer() if own_observer else None
    if own_observer:
        raise InputError(
            f"train.basin_low and train.basin_high do not suit a {spec.model.name}, whose escapes from a "
            "basin cannot be timed"
        )
    low = tuple(-math.inf if end is None else end for end in train.basin_low or [None])
    high = tuple(math.inf if end is None else end for end in train.basin_high or [None])
    if not {len(low), len(high)} <= {1, objective.size}:
        raise InputError(
            f"train.basin_low and train.basin_high each take one number, or one for each of the "
            f"{objective.size} weights; null is no bound"
        )
    if not np.less(low, high).all():
        raise InputError("train.basin_low must be below train.basin_high, for every weight")
    if (trainable := objective.trainable) is not None:  # running statistics are not weights
        low, high = tuple(np.where(trainable, low, -math.inf)), tuple(np.where(trainable, high, math.inf))
    return EscapeObserver(objective, low, high)


def build_job(
    spec: ResolvedSpec,
    data: Dataset,
    objective: Objective,
    initializer: initializers.Initializer,
    targets: Targets,
    layout: Layout | None = None,
) -> Job:
    """Builds everything that the engine needs to train a cell.

    Args:
        spec: The cell's resolved settings.
        data: Its data.
        objective: Its model and loss, from `build_objective`.
        initializer: Gives its initial weights.
        targets: Builds the user's own components.
        layout: For a stored cell, the layout that it was trained with. Its order's table is stored too, so
            the caller supplies that through `Job.with_arrays`. The user's own metrics are not imported.

    Returns:
        The job.
    """
    train, population, size = spec.train, spec.population, spec.order.batch_size
    optimizer = build_optimizer(spec.optimizer, targets)
    stops = [rule for rule in ("loss", "grad") if getattr(train, f"stop_{rule}") is not None]
    if own_rule := model_kind(spec.model).stop_rule:
        stops.append(own_rule)
    window = build_window(spec, len(data.inputs))
    order = build_order(spec.order, targets, window, len(data.inputs))
    table = NO_TABLE if layout else sequences(spec.order, data)
    metrics = build_metrics(train.metrics, optimizer, data, None if layout else targets)
    members, shared = population.inits * (population.orders or 1), order == STORED_ORDER or len(table) == 1
    augmentation = None
    if spec.augment and data.shape:
        augmentation = Augmentation(data.shape, spec.augment.shift, spec.augment.flip)
    observer = _observer(spec, objective)
    if layout is None:
        workload = Workload(
            *(objective, members, size, shared, train.precision),
            augmented=augmentation is not None,
            plain_sgd=optimizer.is_plain_sgd,
            order_observes=order.observes_gradients,
            has_observer=observer is not None,
        )
        layout = choose_layout(workload)
    program = Program(
        objective, layout, optimizer, order, size, train.precision, tuple(stops), observer, augmentation
    )
    hyperparams = Hyperparams[Any](
        lr=spec.optimizer.lr,
        l2=spec.loss.l2,
        decay_epochs=spec.optimizer.decay_epochs or 1.0,
        optimizer={name: spec.optimizer.options[name] for name in optimizer.varying},
        stop_loss=train.stop_loss,
        stop_grad=train.stop_grad,
        warmup_epochs=spec.optimizer.warmup_epochs or None,
    )
    task_metric = {"classification": "accuracy", "regression": "rmse"}.get(data.report["task"])
    return Job(
        program=program,
        splits={name: (split.inputs, split.targets) for name, split in data.splits.items()},
        population=Population(initializer, population.inits, population.orders, spec.seed),
        epochs=train.epochs,
        hyperparams=hyperparams,
        scoring=Scoring(task_metric, data.target_scale),
        snapshots=train.snapshots or (),
        order_table=table,
        metrics=metrics,
        record_every=train.record_every,
        window=window,
    )
