"""The typed schema of a cell's config. The defaults are in conf/, and docs/config.md explains each key.

In a `Spec`, `auto` is None. The planner chooses those values, and returns a `ResolvedSpec`.
"""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, create_model, model_validator

from basinlab.config.layers import LAYER_KEYS
from basinlab.config.schema import Auto, Component, Count, Listed, N, Node, NonNegativeInt, Number, Size, Text
from basinlab.data import DataSpec
from basinlab.errors import InputError

# With data._target_, these are arguments of the user's function, as is any key that is added.
_SOURCE_KEYS = ("path", "size", "noise", "bits", "turns", "cycles", "period", "eigenvalues", "coefficients")

# What `auto` stands for in these keys, unless the planner chooses its recipe for deep learning.
_USUALLY = {
    "model.activation": "tanh",
    "loss.name": "mse",
    "optimizer.name": "sgd",
    "order.batch_size": 1,
    "init.name": "normal",
    "population.inits": 100,
}

Bounds = Annotated[tuple[Number | None, ...] | None, Listed]


class ModelSpec(Component):
    """The `model` node. Its name is a key of `build.models.MODELS`. `LayerSettings` describes its options."""

    name: str
    hidden: Annotated[Annotated[tuple[Count, ...], Listed, Field(max_length=100)] | None, Auto]
    activation: Literal["tanh", "logistic", "relu", "gelu", "linear"]
    output: Literal["auto", "linear", "logistic", "tanh", "softmax"]
    bias: bool

    @model_validator(mode="before")
    @classmethod
    def _without_unset_layer_keys(cls, node: Any) -> Any:
        if not (isinstance(node, dict) and node.get("_target_")):
            return node
        return {key: value for key, value in node.items() if key not in LAYER_KEYS or value is not None}


class LossSpec(Component):
    """The `loss` node. `l2` is the coefficient of the weight decay."""

    name: Literal["mse", "cross_entropy"]
    l2: Size


class OptimizerSpec(Component):
    """The `optimizer` node. Its name is a key of `build.optimizers.OPTIMIZERS`."""

    name: str
    lr: Annotated[Size | None, Auto]
    schedule: Literal["constant", "inverse", "inverse_sqrt", "exponential", "linear", "cosine"]
    decay_epochs: Annotated[Annotated[Number, Field(gt=0)] | None, Auto]
    warmup_epochs: Size = 0.0


class OrderSpec(Component):
    """The `order` node. Its name is a key of `build.orders.ORDERS`."""

    name: str
    batch_size: Count
    by: Annotated[Literal["class", "column", "loss"] | None, Auto]
    column: Text | None
    descending: bool
    path: Text | None
    fork_epoch: Size | None = None
    rejoin_epoch: Size | None = None


MAX_MEMBERS = 100_000_000


def _one_or_two(axes: Any) -> Any:
    axes = (axes, axes) if isinstance(axes, str) else axes
    listed = isinstance(axes, list | tuple) and len(axes) in (1, 2)
    if not listed or any(isinstance(axis, bool) or not isinstance(axis, int | str) for axis in axes):
        raise ValueError("should be a list of one or two flat indices or names, or one name for both axes")
    return axes


Axes = Annotated[tuple[int | str, ...], BeforeValidator(_one_or_two)]

Point = tuple[Number, ...]


class InitSpec(Node):
    """The `init` node, which says how the initial weights are chosen.

    It is the same type once `build.initializations` has resolved it, because each key that can be `auto`
    applies only to some kinds of initialization, and stays None for the others.
    """

    name: Literal["normal", "uniform", "glorot", "he", "lecun", "zeros", "plane", "file", "model"]
    scale: Annotated[Size | None, Auto]
    path: Text | None
    center: Point | None = None
    grid: Annotated[bool | None, Auto] = None  # whether a file's rows are a fixed set, and not a sample

    # For a plane; None means that a key is not set.
    axes: Axes | None = None
    extent: Annotated[Annotated[Number, Field(gt=0)] | None, Auto] = None
    resolution: Annotated[Count, Field(ge=2, le=MAX_MEMBERS)] | None = None
    offset: Point | None = None
    ranges: tuple[tuple[Number, Number], ...] | None = None
    spacing: Annotated[Literal["log", "linear"] | None, Auto] = None
    minima: tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt] | None = None
    sweep: Text | None = None
    cell: NonNegativeInt | None = None
    store: Text | None = None
    points: tuple[Point, Point, Point] | None = None


class PopulationSpec(Node):
    """The `population` node: the numbers of initializations and of orders."""

    inits: Annotated[Count, Field(le=MAX_MEMBERS)]
    orders: Annotated[Count, Field(le=MAX_MEMBERS)] | None


class MetricSpec(Component):
    """An entry of `train.metrics`: the name of a built-in metric, or the user's own `_target_`."""

    name: str


def _metric_entries(entries: Any) -> Any:
    """Accepts one entry in place of a list. A `_target_` without a name is named after its function."""

    def named(entry: Any) -> Any:
        if isinstance(entry, str) and "." in entry:
            entry = {"_target_": entry}
        if isinstance(entry, Mapping) and isinstance(entry.get("_target_"), str):
            return {"name": entry["_target_"].rpartition(".")[2], **entry}
        if not isinstance(entry, str | MetricSpec):
            raise ValueError("should be a list of names such as sharpness, or of {_target_: module.function}")
        return entry

    listed = entries if isinstance(entries, list | tuple) else [entries]
    return None if entries is None else [*map(named, listed)] or None


class TrainSpec(Node):
    """The `train` node: how long to train, at which precision, and what to record."""

    epochs: Annotated[Annotated[NonNegativeInt, Field(le=10**9)] | None, Auto]
    precision: Literal["float32", "float64"]
    snapshots: Annotated[tuple[NonNegativeInt, ...] | None, Listed]
    stop_loss: Number | None
    stop_grad: Size | None
    basin_low: Bounds
    basin_high: Bounds
    metrics: Annotated[tuple[str | MetricSpec, ...] | None, BeforeValidator(_metric_entries)] = None
    record_every: Annotated[Number, Field(gt=0)] | None = None


class ExecutorSpec(Node):
    """The `executor` node, which says where training runs. It changes no result."""

    name: Literal["local", "dask"]
    workers: Annotated[Count, Field(le=4096)] | None
    checkpoint_seconds: Size
    address: Text | None = None


class TrainingSpec(Node):
    """The settings that a cell's results depend on, beside its data."""

    seed: NonNegativeInt
    model: ModelSpec
    loss: LossSpec
    optimizer: OptimizerSpec
    order: OrderSpec
    init: InitSpec
    population: PopulationSpec
    train: TrainSpec


class ResolvedModel(ModelSpec):
    """The `model` node, with its hidden layers chosen."""

    hidden: tuple[Count, ...]


class ResolvedOptimizer(OptimizerSpec):
    """The `optimizer` node, with its learning rate chosen. A constant schedule has no `decay_epochs`."""

    lr: Size


class ResolvedTrain(TrainSpec):
    """The `train` node, with its number of epochs chosen."""

    epochs: NonNegativeInt


class AugmentSpec(Node):
    """What `data.augment` and `data.max_shift` ask for. It changes training, and not the stored data."""

    shift: NonNegativeInt
    flip: bool


class ResolvedSpec(TrainingSpec):
    """The training settings after the planner has replaced each `auto`. They are stored with the cell."""

    model: ResolvedModel
    optimizer: ResolvedOptimizer
    train: ResolvedTrain
    augment: AugmentSpec | None = None


class Spec(TrainingSpec):
    """A cell's whole config, as it was requested.

    `data_target` holds the user's function for the data. `automatic` names the keys that were `auto`, which
    hold their usual value until the planner has seen the model and the data.
    """

    name: Annotated[Text, Field(min_length=1, max_length=200)]
    question: Annotated[Text, Field(min_length=1, max_length=1000)] | None
    experiment: str | None
    store: Text | None
    executor: ExecutorSpec
    data: DataSpec
    data_target: Component = Field(exclude=True)
    automatic: frozenset[str] = Field(default=frozenset(), exclude=True)


def spec_with(settings: Mapping[str, type[Node]]) -> type[Spec]:
    """Returns `Spec` with more nodes, given as the schema for each of their keys."""
    fields: dict[str, Any] = {key: (schema, ...) for key, schema in settings.items()}
    return create_model("Spec", __base__=Spec, **fields)


def dotted(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flattens nested dictionaries into one, with keys such as `optimizer.lr`."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        flat |= dotted(value, f"{name}.") if isinstance(value, Mapping) and value else {name: value}
    return flat


def unknown_key(key: str, known: list[str]) -> InputError:
    """Returns the error for a key that does not exist, which lists the known keys and suggests one."""
    group = key.rpartition(".")[0]
    siblings = [each for each in known if each.rpartition(".")[0] == group]
    where, choices = (group, siblings) if group and siblings else ("the config", known)
    names = dict.fromkeys(each.removeprefix(f"{group}.").split(".")[0] for each in choices)
    message = f"{key} is not a key; {where} takes {', '.join(names)}."
    if near := difflib.get_close_matches(key, known, 1, 0.7):
        message += f" Did you mean {near[0]}?"
    elif group in TrainingSpec.model_fields:
        message += f" An option of your own is added as +{key}=…"
    return InputError(message)


# Pydantic's faults for a value that should be a single number, text, truth value or choice.
_ONE_VALUE = ("int_type", "float_type", "string_type", "bool_type", "literal_error")


def validated(schema: type[N], values: Mapping[str, Any], prefix: str = "") -> N:
    """Validates values against a schema, or raises an InputError that names the key and what it accepts."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
    key = prefix + ".".join(part for part in fault["loc"][:2] if isinstance(part, str))
    flat = {
        key: value
        for key, value in dotted(values, prefix).items()
        if not key.startswith(("data_target", "automatic"))
    }
    if fault["type"] == "extra_forbidden":
        raise unknown_key(key, [each for each in flat if not f"{each}.".startswith(f"{key}.")])
    if fault["type"] == "missing":
        raise InputError(f"{key} is missing from the config")
    if fault["type"] in _ONE_VALUE and isinstance(fault["input"], list | tuple):
        fault["msg"] = (
            f"It takes one {'list' if fault['input'] != flat.get(key) else 'value'}. To sweep over several, "
            f"write {key}=a,b in a command, or pass grid={{{key!r}: […]}} in Python"
        )
    rule = fault["msg"].removeprefix("Input ").removeprefix("Value error, ")
    raise InputError(f"{key}={flat.get(key, fault['input'])}: {rule[0].lower()}{rule[1:]}")


def parse(config: dict[str, Any], schema: type[Spec]) -> Spec:
    """Checks a composed config against a schema from `spec_with`."""
    data, own = config.get("data"), {}
    if isinstance(data, dict):
        data = dict(data)
        own = {"_target_": data.pop("_target_", None)}
        if own["_target_"]:  # what a table does not take is for the user's function
            own |= {
                key: data.pop(key)
                for key in list(data)
                if key not in DataSpec.model_fields or (key in _SOURCE_KEYS and data[key] is not None)
            }
    config, automatic = dict(config), set()
    for key, usual in _USUALLY.items():
        group, name = key.split(".")
        if isinstance(node := config.get(group), dict) and node.get(name) == "auto":
            config[group] = node | {name: usual}
            automatic.add(key)
    spec = validated(schema, {**config, "data": data, "data_target": own, "automatic": automatic})
    for group in ("model", "loss", "order"):
        node = getattr(spec, group)
        layer_keys = LAYER_KEYS if group == "model" else ()
        if not node.target and (unknown := [key for key in node.options if key not in layer_keys]):
            known = [*(field.alias or name for name, field in type(node).model_fields.items()), *layer_keys]
            raise unknown_key(f"{group}.{unknown[0]}", [f"{group}.{name}" for name in known])
    return spec
