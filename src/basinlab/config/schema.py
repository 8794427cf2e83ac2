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
# Accepts a single value in place of a list.
Listed = BeforeValidator(lambda value: [value] if isinstance(value, int | float | str) else value)
Auto = BeforeValidator(lambda value: None if value == "auto" else value)  # None until it is resolved


N = TypeVar("N", bound="Node")
T = TypeVar("T")


class Node(BaseModel):
    """A node of the config. It is immutable, and refuses unknown keys and values that are not finite."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True)


class Component(Node):
    """A node that a user can replace by a `_target_`. Keys that are added to it become its arguments."""

    model_config = ConfigDict(extra="allow")

    target: str | None = Field(default=None, alias="_target_")

    @property
    def options(self) -> dict[str, Any]:
        """The keys that were added to the node, with their values."""
        return dict(self.model_extra or {})


def changed(node: N, **values: Any) -> N:
    """Returns a copy of a node with some values replaced. They are not validated."""
    return node.model_copy(update=values)


def registered(registry: Mapping[str, T], key: str, name: str) -> T:
    """Returns a registry's entry for the value of a config key, or raises an error that lists the names."""
    if name not in registry:
        raise InputError(f"{key}={name}: should be one of {', '.join(registry)}")
    return registry[name]
