"""The types that the config's schemas are made of."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from basinlab.errors import InputError


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Count = Annotated[int, BeforeValidator(_not_boolean), Field(ge=1)]
NonNegativeInt = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Size = Annotated[Number, Field(ge=0)]
Text = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]
Listed = BeforeValidator(lambda value: [value] if isinstance(value, int) else value)
Auto = BeforeValidator(lambda value: None if value == "auto" else value)  # None until the data is known


N = TypeVar("N", bound="Node")
T = TypeVar("T")


class Node(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True)


class Component(Node):
    """A part that a user can replace. Keys that are added to it are the arguments of its `_target_`."""

    model_config = ConfigDict(extra="allow")

    target: str | None = Field(default=None, alias="_target_")

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


def changed(node: N, **values: Any) -> N:
    return node.model_copy(update=values)


def registered(registry: Mapping[str, T], key: str, name: str) -> T:
    """Returns a registry's entry for the value of a config key, or raises an error that lists the names."""
    if name not in registry:
        raise InputError(f"{key}={name}: should be one of {', '.join(registry)}")
    return registry[name]
