"""Turns each `auto` into a value by a fixed rule, and checks that a cell's parts suit each other.

Keys that mean nothing for a cell take one neutral value, so that cells which train alike are stored once.
"""

from collections.abc import Sequence

from basinlab.build.layered import resolve_layers
from basinlab.build.models import MODELS, model_kind
from basinlab.build.objects import COMPONENTS
from basinlab.build.orders import resolve_order
from basinlab.build.targets import Targets, takes_argument
from basinlab.config.layers import LAYER_KEYS
from basinlab.config.schema import changed
from basinlab.config.spec import AugmentSpec, ResolvedSpec, Spec, TrainingSpec
from basinlab.data import Dataset
from basinlab.errors import InputError
from basinlab.runner.planning.learning_rate import default_learning_rate

EXAMPLES_SEEN = 30_000  # by default: 200 epochs of iris
# Tasks that a network small enough for a census learns. With `data=none` there is nothing to learn.
TASK_WIDTHS = {"xor": 2, "and": 2, "or": 2, "parity": 2, "none": 2, "iris": 3}
# Spirals need 8 units, and digits need 32 for every member to pass 95% on held-out examples.
WIDTHS = (8, 16, 32, 64, 128)
DEFAULT_SHIFT = 2  # pixels, as is usual for MNIST
MAX_UPDATES = 2**31 - 1  # Optax counts them in 32 bits


def own_components(spec: ResolvedSpec) -> dict[str, str]:
    """Returns the `_target_` of each of a cell's model, loss, optimizer and order that has one, by group."""
    return {group: target for group in COMPONENTS if (target := getattr(spec, group).target)}


def output_activation(spec: Spec, classes: tuple[str, ...] | None) -> str:
    """Returns a cell's output activation, given its classes (None for regression), and checks the loss."""
    model, entropy = spec.model, spec.loss.name == "cross_entropy" and not spec.loss.target
    if spec.data.name == "none":
        if not model.target or entropy or spec.loss.target or model.output not in ("auto", "linear"):
            raise InputError(
                "data=none takes a model._target_ whose one output is the loss, and no other loss or output"
            )
        return "linear"
    kind = model_kind(model)
    if kind.own_loss and (entropy or spec.loss.target):
        given = "loss=cross_entropy" if entropy else "loss._target_"
        raise InputError(
            f"{given} does not suit model={model.name}, which brings its own loss; leave loss at mse"
        )
    if kind.own_loss and model.output != "auto":
        raise InputError(
            f"model.output={model.output}: model={model.name} brings its own output activation, so it takes "
            "only auto"
        )
    output: str = model.output
    if output == "auto":
        if kind.output:
            output = kind.output
        elif classes is None:
            output = "linear"
        else:
            output = "softmax" if entropy and len(classes) > 2 else "logistic"
    if entropy and output not in ("logistic", "softmax"):
        raise InputError(
            f"loss=cross_entropy takes model.output logistic or softmax, and this one is {output}; use "
            "loss=mse"
        )
    return output


def default_hidden(spec: Spec, data: Dataset) -> tuple[int, ...]:
    """Chooses the hidden layer for `model.hidden=auto`.

    The width does not depend on the number of examples or inputs, so a sweep over those keeps one width.

    Args:
        spec: The cell's settings.
        data: Its data.

    Returns:
        One width: the task's entry in `TASK_WIDTHS`, or else the first of `WIDTHS` that gives two hidden
        units for each output.
    """
    if spec.data.name in TASK_WIDTHS:
        return (TASK_WIDTHS[spec.data.name],)
    return (next((width for width in WIDTHS if width >= 2 * data.targets.shape[1]), WIDTHS[-1]),)


def check_used(specs: Sequence[Spec]) -> None:
    """Refuses a key that no cell of the sweep uses. It is enough that one cell does."""
    if all(spec.optimizer.schedule == "constant" for spec in specs) and any(
        spec.optimizer.decay_epochs for spec in specs
    ):
        raise InputError(
            "optimizer.decay_epochs goes with an optimizer.schedule, and every cell's is constant"
        )
    for key in LAYER_KEYS:
        given = [spec.model for spec in specs if spec.model.options.get(key) and not spec.model.target]
        if given and not any(key in model_kind(spec.model).layer_keys for spec in specs):
            takers = " and ".join(f"model={name}" for name, kind in MODELS.items() if key in kind.layer_keys)
            raise InputError(f"model.{key} is for {takers}, and this is model={given[0].name}")
    if any(spec.data.max_shift for spec in specs) and not any(
        "shift" in (spec.data.augment or ()) for spec in specs
    ):
        raise InputError("data.max_shift goes with data.augment=shift, which no cell has")
    rules = [model_kind(spec.model).stop_rule for spec in specs]
    for key in ("stop_loss", "stop_grad"):
        if all(rules) and any(getattr(spec.train, key) is not None for spec in specs):
            raise InputError(
                f"train.{key} does not suit a {specs[0].model.name}, which stops by its own rule ({rules[0]})"
            )


def _augmentation(spec: Spec, data: Dataset) -> AugmentSpec | None:
    if not (kinds := spec.data.augment):
        return None
    if data.shape is None:
        raise InputError(
            "data.augment needs to know how the inputs of an example are arranged; set data.shape"
        )
    if model_kind(spec.model).own_loss:
        raise InputError(
            f"data.augment does not suit model={spec.model.name}, which stops once it fits the data"
        )
    shift = (spec.data.max_shift or DEFAULT_SHIFT) if "shift" in kinds else 0
    if shift >= max(data.shape[:-1]):
        raise InputError(
            f"data.max_shift={shift} would move an example of data.shape={list(data.shape)} out of sight"
        )
    return AugmentSpec(shift=shift, flip="flip" in kinds)


def resolve(spec: Spec, output: str, data: Dataset, targets: Targets) -> ResolvedSpec:
    """Replaces each `auto` in a cell's training settings, except those of `init`, which need the model built.

    Args:
        spec: The cell's settings, as they were requested.
        output: The output activation, from `output_activation`.
        data: The cell's data, encoded for that output.
        targets: Holds the objects that were passed from Python.

    Returns:
        The training settings with their values chosen.
    """
    model, optimizer, train = spec.model, spec.optimizer, spec.train
    kind, examples = model_kind(model), len(data.inputs)

    if not (kind.own_loss and kind.output):  # an output activation that cannot be chosen is stored as auto
        model = changed(model, output=output)
    if kind.stop_rule:
        train = changed(train, stop_loss=None, stop_grad=None)
    if not (takes_argument("model", model, "hidden", targets) if model.target else kind.takes_hidden):
        model = changed(model, hidden=())
    elif model.hidden is None:
        hidden = kind.default_hidden
        if hidden is None:  # a residual link needs two layers
            layers = 2 if model.options.get("residual") and not model.target else 1
            hidden = default_hidden(spec, data) * layers
        model = changed(model, hidden=hidden)
    if not model.target:
        model = resolve_layers(model, kind.layer_keys, data)

    order, orders = resolve_order(spec.order, data)
    population = changed(spec.population, orders=orders or spec.population.orders)

    epochs = train.epochs
    if epochs is None:
        epochs = int(float(f"{min(max(EXAMPLES_SEEN / examples, 10), 1000):.1g}"))
    if epochs * -(-examples // order.batch_size) > MAX_UPDATES:
        raise InputError(f"train.epochs={epochs}: a member can make at most {MAX_UPDATES:,} updates")
    if train.snapshots and max(train.snapshots) > epochs:
        raise InputError(
            f"train.snapshots takes epochs from 0 to train.epochs={epochs}, not {max(train.snapshots)}"
        )
    train = changed(train, epochs=epochs, snapshots=tuple(sorted(set(train.snapshots or ()))) or None)

    if 0 < epochs < optimizer.warmup_epochs:
        raise InputError(
            f"optimizer.warmup_epochs={optimizer.warmup_epochs:g} is longer than train.epochs={epochs}"
        )
    if optimizer.lr is None:
        optimizer = changed(optimizer, lr=default_learning_rate(changed(spec, model=model), output, data))
    if optimizer.schedule == "constant":
        optimizer = changed(optimizer, decay_epochs=None)
    elif optimizer.decay_epochs is None:
        after_warmup = max(epochs - optimizer.warmup_epochs, 0) or 1
        decays = 1 if optimizer.schedule in ("linear", "cosine") else 5
        optimizer = changed(optimizer, decay_epochs=after_warmup / decays)

    spec = changed(spec, model=model, optimizer=optimizer, order=order, population=population, train=train)
    return ResolvedSpec.model_validate(
        spec.model_dump(include=set(TrainingSpec.model_fields)) | {"augment": _augmentation(spec, data)}
    )
