"""The schema of the `model` keys that describe the layers of `mlp` and `cnn`. docs/models.md explains them.

They are held among the node's options, because a user's own model can have arguments of the same names.
"""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from basinlab.config.schema import Auto, Count, Listed, Node, NonNegativeInt, Number

MAX_LAYERS = 100


def _per_layer(kind: Any) -> Any:
    """Returns the type of a key that takes one value for all layers, a list with one for each, or null."""
    listed = Annotated[tuple[kind, ...], Field(min_length=1, max_length=MAX_LAYERS)]
    return Annotated[listed | None, Listed, Auto]


def _padding(value: Any) -> Any:
    if value not in ("same", "valid") and not (type(value) is int and value >= 0):
        raise ValueError("should be a whole number from 0, same or valid")
    return value


Counts = _per_layer(Count)
Paddings = _per_layer(Annotated[NonNegativeInt | Literal["same", "valid"], BeforeValidator(_padding)])
Pools = _per_layer(Annotated[Count, BeforeValidator(lambda value: 1 if value is None else value)])


class DenseSettings(Node):
    """The keys that `mlp` and `cnn` share."""

    norm: Literal["layer"] | None = None
    residual: bool = False
    dropout: Annotated[Number, Field(ge=0, lt=1)] = 0.0


class LayerSettings(DenseSettings):
    """The keys of `DenseSettings`, and those of `cnn` alone. A single value is held as a tuple of one."""

    channels: Counts = None  # type: ignore[valid-type]
    kernel: Counts = None  # type: ignore[valid-type]
    stride: Counts = None  # type: ignore[valid-type]
    padding: Paddings = None  # type: ignore[valid-type]
    pool: Pools = None  # type: ignore[valid-type]


DENSE_KEYS = tuple(DenseSettings.model_fields)
LAYER_KEYS = tuple(LayerSettings.model_fields)
CONVOLUTION_KEYS = tuple(key for key in LAYER_KEYS if key not in DENSE_KEYS)
