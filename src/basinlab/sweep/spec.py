"""The typed schema of a cell. Its defaults are in conf/."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from basinlab.data import DataSpec
from basinlab.errors import InputError

MAX_MEMBERS = 100_000_000


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Count = Annotated[int, BeforeValidator(_not_boolean), Field(ge=1)]
Whole = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Size = Annotated[Number, Field(ge=0)]
Text = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]
Listed = BeforeValidator(lambda value: [value] if isinstance(value, int) else value)
Auto = BeforeValidator(lambda value: None if value == "auto" else value)  # None until the data is known


class Node(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True)


class Component(Node):
    """A part that a user can replace. Keys that are added to it are the arguments of its `_target_`."""

    model_config = ConfigDict(extra="allow")

    target: str | None = Field(default=None, alias="_target_")

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class ModelSpec(Component):
    name: Literal["mlp", "adaline", "perceptron", "soft_threshold"]
    hidden: Annotated[tuple[Count, ...], Listed, Field(max_length=100)]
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


class OrderSpec(Component):
    name: Literal["reshuffle", "replacement", "batch", "cyclic", "shuffle_once"]
    batch_size: Count


class InitSpec(Node):
    name: Literal["normal", "uniform", "glorot", "he", "lecun", "zeros", "file", "model"]
    scale: Annotated[Size | None, Auto]
    path: Text | None


class PopulationSpec(Node):
    inits: Annotated[Count, Field(le=MAX_MEMBERS)]
    orders: Annotated[Count, Field(le=MAX_MEMBERS)] | None


class TrainSpec(Node):
    epochs: Annotated[Annotated[Whole, Field(le=10**9)] | None, Auto]
    precision: Literal["float32", "float64"]
    snapshots: Annotated[tuple[Whole, ...] | None, Listed]
    stop_loss: Number | None
    stop_grad: Size | None


class ExecutorSpec(Node):
    name: Literal["local"]
    workers: Annotated[Count, Field(le=4096)] | None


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
    choices = siblings or known
    guess = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(key, known, 1, 0.7))
    names = dict.fromkeys(each.removeprefix(f"{group}.").split(".")[0] for each in choices)
    where = group if group and siblings else "the config"
    extra = (
        f" An option of your own is added as +{key}=…" if group in Training.model_fields and not guess else ""
    )
    return InputError(f"{key} is not a key; {where} takes {', '.join(names)}.{guess}{extra}")


def parse(config: dict[str, Any]) -> Spec:
    """A composed config as a spec, or an error that names the key at fault and what it accepts."""
    data, own = config.get("data"), {}
    if isinstance(data, dict):
        data = dict(data)
        own = {"_target_": data.pop("_target_", None)}
        if own["_target_"]:  # what a table does not take is for the user's function
            own |= {
                key: data.pop(key)
                for key in list(data)
                if key not in DataSpec.model_fields or key in _GENERATED
            }
    try:
        spec = Spec.model_validate({**config, "data": data, "data_target": own})
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(part for part in fault["loc"][:2] if isinstance(part, str))
        if fault["type"] == "extra_forbidden":
            raise unknown_key(key, [each for each in dotted(config) if each != key]) from None
        if fault["type"] == "missing":
            raise InputError(f"{key} is missing from the config") from None
        rule = fault["msg"].removeprefix("Input ").removeprefix("Value error, ")
        raise InputError(
            f"{key}={dotted(config).get(key, fault['input'])}: {rule[0].lower()}{rule[1:]}"
        ) from None
    for group in ("model", "loss", "order"):
        node = getattr(spec, group)
        if node.options and not node.target:
            known = [f"{group}.{field.alias or name}" for name, field in type(node).model_fields.items()]
            raise unknown_key(f"{group}.{next(iter(node.options))}", known)
    return spec


_GENERATED = ("size", "noise", "bits", "turns", "cycles", "period", "eigenvalues", "coefficients", "path")
