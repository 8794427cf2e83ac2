"""The typed schema of a cell. Its defaults are in conf/."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, create_model

from basinlab.build.orders import OrderSpec
from basinlab.build.starts import InitSpec, PopulationSpec
from basinlab.config.schema import Auto, Component, Count, Listed, N, Node, Number, Size, Text, Whole
from basinlab.data import DataSpec
from basinlab.errors import InputError
from basinlab.measurements.registry import ANALYSES
from basinlab.runner.training.executor import ExecutorSpec

# With data._target_, these are arguments of the user's function, as is any key that is added.
_SOURCE_KEYS = ("path", "size", "noise", "bits", "turns", "cycles", "period", "eigenvalues", "coefficients")

Bounds = Annotated[
    tuple[Number | None, ...] | None,
    BeforeValidator(lambda value: [value] if isinstance(value, int | float) else value),
]


class ModelSpec(Component):
    name: Literal["mlp", "adaline", "perceptron", "soft_threshold"]
    hidden: Annotated[Annotated[tuple[Count, ...], Listed, Field(max_length=100)] | None, Auto]
    activation: Literal["tanh", "logistic", "relu", "linear"]
    output: Literal["auto", "linear", "logistic", "tanh", "softmax"]
    bias: bool


class LossSpec(Component):
    name: Literal["mse", "cross_entropy"]
    l2: Size


class OptimizerSpec(Component):
    name: str
    lr: Annotated[Size | None, Auto]
    schedule: Literal["constant", "inverse", "inverse_sqrt", "exponential", "linear", "cosine"]
    decay_epochs: Annotated[Annotated[Number, Field(gt=0)] | None, Auto]


class TrainSpec(Node):
    epochs: Annotated[Annotated[Whole, Field(le=10**9)] | None, Auto]
    precision: Literal["float32", "float64"]
    snapshots: Annotated[tuple[Whole, ...] | None, Listed]
    stop_loss: Number | None
    stop_grad: Size | None
    basin_low: Bounds
    basin_high: Bounds


class Training(Node):
    """The settings that a cell's results depend on, beside its data."""

    seed: Whole
    model: ModelSpec
    loss: LossSpec
    optimizer: OptimizerSpec
    order: OrderSpec
    init: InitSpec
    population: PopulationSpec
    train: TrainSpec


class Spec(Training):
    name: Annotated[Text, Field(min_length=1, max_length=200)]
    experiment: str | None
    store: Text | None
    executor: ExecutorSpec
    data: DataSpec
    data_target: Component = Field(exclude=True)


_settings: dict[str, Any] = {name: (analysis.settings, ...) for name, analysis in ANALYSES.items()}
_WithAnalyses = create_model("Spec", __base__=Spec, **_settings)


def dotted(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= (
            dotted(value, f"{prefix}{key}.")
            if isinstance(value, Mapping) and value
            else {f"{prefix}{key}": value}
        )
    return flat


def unknown_key(key: str, known: list[str]) -> InputError:
    group = key.rpartition(".")[0]
    siblings = [each for each in known if each.rpartition(".")[0] == group]
    choices = siblings if group and siblings else known
    guess = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(key, known, 1, 0.7))
    names = dict.fromkeys(each.removeprefix(f"{group}.").split(".")[0] for each in choices)
    where = group if group and siblings else "the config"
    extra = (
        f" An option of your own is added as +{key}=…" if group in Training.model_fields and not guess else ""
    )
    return InputError(f"{key} is not a key; {where} takes {', '.join(names)}.{guess}{extra}")


def validated(schema: type[N], values: Mapping[str, Any], prefix: str = "") -> N:
    """Or an error that names the key at fault, and what it accepts."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
    key = prefix + ".".join(part for part in fault["loc"][:2] if isinstance(part, str))
    flat = {key: value for key, value in dotted(values, prefix).items() if not key.startswith("data_target")}
    if fault["type"] == "extra_forbidden":
        raise unknown_key(key, [each for each in flat if not f"{each}.".startswith(f"{key}.")])
    if fault["type"] == "missing":
        raise InputError(f"{key} is missing from the config")
    rule = fault["msg"].removeprefix("Input ").removeprefix("Value error, ")
    raise InputError(f"{key}={flat.get(key, fault['input'])}: {rule[0].lower()}{rule[1:]}")


def parse(config: dict[str, Any]) -> Spec:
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
    spec = validated(_WithAnalyses, {**config, "data": data, "data_target": own})
    for group in ("model", "loss", "order"):
        node = getattr(spec, group)
        if node.options and not node.target:
            known = [f"{group}.{field.alias or name}" for name, field in type(node).model_fields.items()]
            raise unknown_key(f"{group}.{next(iter(node.options))}", known)
    return spec
