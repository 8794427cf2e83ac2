"""Chooses the loss, optimizer, batch size and so on where they are `auto`. docs/models.md states the rules.

The small problems of the census are trained by SGD on single examples, which `config.spec.parse` has filled
in. That is far too slow for a CNN or a benchmark data set, so those get the usual recipe of deep learning.
"""

import inspect
from typing import Any

import optax

from basinlab.build.job import build_objective
from basinlab.build.models import model_kind
from basinlab.build.optimizers import USUAL_LEARNING_RATE, optimizer_kind
from basinlab.build.targets import Targets
from basinlab.config.schema import changed
from basinlab.config.spec import ResolvedSpec, Spec
from basinlab.data import Dataset, Source
from basinlab.data.standard import STANDARD_SETS
from basinlab.engine.landscape import Objective
from basinlab.engine.modules import LibraryModule
from basinlab.runner.planning.resolve import output_activation, resolve

BATCH_SIZE, EXAMPLES_SEEN = 100, 600_000  # MNIST-1D's authors make 6,000 updates of 100 examples
HIDDEN = (100, 100)  # their MLP
FEW_INPUTS = 200  # with more, members take longer, and Adam needs smaller steps


def _with_automatic(spec: Spec, values: dict[str, Any]) -> Spec:
    """Sets those of the dotted keys that the user left at `auto`."""
    for key in spec.automatic & values.keys():
        group, name = key.split(".")
        spec = changed(spec, **{group: changed(getattr(spec, group), **{name: values[key]})})
    return spec


def _deep_learning_rate(spec: Spec, data: Dataset) -> float | None:
    kind = optimizer_kind(spec.optimizer)
    if kind is None or kind.learning_rate == USUAL_LEARNING_RATE:
        return USUAL_LEARNING_RATE if data.inputs.shape[1] <= FEW_INPUTS else 0.002
    if kind.learning_rate is not None:
        return kind.learning_rate
    # A linear output's gradient is not bounded, and a smaller batch's is noisier.
    full = 0.1 if data.classes is not None and spec.model.output not in ("linear", "tanh") else 0.01
    share = min(1, spec.order.batch_size / BATCH_SIZE) if spec.order.name != "batch" else 1
    return float(f"{full * share * kind.damping(spec.optimizer.options):.1g}")


def _deep_recipe(spec: Spec, source: Source) -> tuple[Spec, Dataset]:
    """Returns the settings with the recipe's value for each that is `auto`, and the prepared data."""
    probabilities = source.classes is not None and spec.model.output in ("auto", "logistic", "softmax")
    values: dict[str, Any] = {
        "model.activation": "relu",
        "loss.name": "cross_entropy" if probabilities else "mse",
        "optimizer.name": "adam",
        "order.batch_size": BATCH_SIZE,
        "init.name": "normal" if spec.model.target or spec.init.center else "he",
    }
    spec = _with_automatic(spec, values)
    data = source.prepare(output_activation(spec, source.classes))
    spec = _with_automatic(spec, {"population.inits": 32 if data.inputs.shape[1] <= FEW_INPUTS else 8})
    model, optimizer, train = spec.model, spec.optimizer, spec.train
    if "optimizer.name" in spec.automatic and not optimizer.target:  # the same cell as under optimizer=adam
        adam = inspect.signature(optax.adam).parameters
        optimizer = changed(
            optimizer, **{name: adam[name].default for name in ("b1", "b2", "eps")} | optimizer.options
        )
    if optimizer.lr is None:
        optimizer = changed(optimizer, lr=_deep_learning_rate(spec, data))
    if model.hidden is None and model_kind(model).default_hidden is None:
        model = changed(model, hidden=HIDDEN)
    if train.epochs is None:
        epochs = min(max(EXAMPLES_SEEN / len(data.inputs), 10), 200)
        train = changed(train, epochs=int(float(f"{epochs:.2g}")))
    return changed(spec, model=model, optimizer=optimizer, train=train), data


def resolve_cell(
    requested: Spec, source: Source, targets: Targets
) -> tuple[ResolvedSpec, Dataset, Objective]:
    """Replaces each `auto` in a cell's training settings except `init.scale`, and builds its model and loss.

    Args:
        requested: The cell's settings, as they were requested.
        source: Its data.
        targets: Builds the user's own components.

    Returns:
        The resolved settings, the data as it is encoded for the model's outputs, and the objective.
    """

    def build(deep: bool) -> tuple[ResolvedSpec, Dataset, Objective]:
        if deep:
            chosen, data = _deep_recipe(requested, source)
        else:
            chosen, data = requested, source.prepare(output_activation(requested, source.classes))
        spec = resolve(chosen, output_activation(chosen, source.classes), data, targets)
        return spec, data, build_objective(spec, data, targets)

    kind = model_kind(requested.model)
    deep = kind.is_deep or (requested.data.name in STANDARD_SETS and not kind.is_single_layer)
    spec, data, objective = build(deep)
    if isinstance(objective.model, LibraryModule):
        # Only now is it known that the model is a module. Batch normalisation needs batches.
        if not deep and (objective.trainable is not None or data.shape is not None):
            spec, data, objective = build(True)
        if "init.name" in requested.automatic and spec.init.scale is None and not spec.init.center:
            spec = changed(spec, init=changed(spec.init, name="model"))
    return spec, data, objective
