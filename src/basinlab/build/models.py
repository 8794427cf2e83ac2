"""The registry of models: everything that the rest of the package needs to know about each built-in model.

Code that only reads a stored sweep uses this module, so it imports the engine, and with it JAX, only inside
the functions that build something.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from basinlab.config.layers import DENSE_KEYS, LAYER_KEYS
from basinlab.config.schema import registered
from basinlab.config.spec import ModelSpec, ResolvedModel

if TYPE_CHECKING:
    from basinlab.data import Dataset
    from basinlab.engine.models import Model
    from basinlab.engine.observers import Observer


def network(node: ResolvedModel, data: Dataset) -> Model:
    """Builds fully connected layers, with the node's hidden widths, activation and biases."""
    from basinlab.engine.models import Network

    return Network(node.hidden, node.activation, node.bias)


def _layered(node: ResolvedModel, data: Dataset) -> Model:
    from basinlab.build.layered import build_layered

    return build_layered(node, data)


def _mistake_counter() -> Observer:
    from basinlab.engine.observers import MistakeCounter

    return MistakeCounter()


@dataclass(frozen=True, kw_only=True)
class ModelKind:
    """One entry of `MODELS`.

    Attributes:
        build: Makes the engine's model from the resolved `model` node and the data. Equal models share
            compiled programs, so it should return a frozen dataclass.
        takes_hidden: Whether it uses `model.hidden`. If not, that key is resolved to no layers.
        default_hidden: The value of `model.hidden=auto`. With None, it is chosen for the task.
        layer_keys: The keys of `LayerSettings` that it uses. The others are dropped from its node.
        is_deep: Whether its `auto` settings follow the recipe for deep learning, on any data.
        is_single_layer: Whether each output's pre-activation is w·x + b, and the model has no other weights.
        output: The output activation under `model.output=auto`. With None, it is chosen for the task.
        own_loss: The loss that the model is always trained with, as a key of the engine's `LOSSES`. Such a
            model accepts no other loss and no other output activation.
        stop_rule: The engine's stop rule that ends its training, in place of `train.stop_loss` and
            `train.stop_grad`.
        observer: Makes the observer that adds this model's columns to the members' table, in place of the
            one that times escapes from a basin.
        learning_rate: SGD's learning rate under `optimizer.lr=auto`. A number is used as it is. A function
            is given the mean and the largest ‖x‖² of the training set, and its result is lowered for
            momentum. With None, the learning rate follows from the output activation.
        why_no_census: Why the model has no minima to count, as a sentence for the user, or None if it has.
    """

    build: Callable[[ResolvedModel, Dataset], Model] = network
    takes_hidden: bool = False
    default_hidden: tuple[int, ...] | None = None
    layer_keys: tuple[str, ...] = ()
    is_deep: bool = False
    is_single_layer: bool = False
    output: str | None = None
    own_loss: str | None = None
    stop_rule: str | None = None
    observer: Callable[[], Observer] | None = None
    learning_rate: float | Callable[[float, float], float] | None = None
    why_no_census: str | None = None


MODELS: dict[str, ModelKind] = {
    "mlp": ModelKind(takes_hidden=True, layer_keys=DENSE_KEYS),
    "cnn": ModelKind(
        build=_layered,
        takes_hidden=True,
        default_hidden=(),
        layer_keys=LAYER_KEYS,
        is_deep=True,
        why_no_census=(
            "the symmetries of a CNN are not known to the census, which would count copies of one minimum "
            "as different minima"
        ),
    ),
    "adaline": ModelKind(
        is_single_layer=True,
        output="linear",
        # The excess error of LMS is then about 5%, and no update overshoots.
        learning_rate=lambda mean, largest: min(0.1 / mean, 1 / largest),
    ),
    "perceptron": ModelKind(
        is_single_layer=True,
        output="sign",
        own_loss="perceptron",
        stop_rule="separated",  # its loss and its gradient can both be 0 while it still makes mistakes
        observer=_mistake_counter,
        learning_rate=1.0,
        why_no_census=(
            "a perceptron has no census: its loss is zero on a whole cone of weights, and at zero weights "
            "too, so it has no distinct minima. Its members' status says which of them separated the data"
        ),
    ),
    "soft_threshold": ModelKind(is_single_layer=True, output="logistic"),
}

_USER_MODEL = ModelKind()  # nothing special is assumed of a `model._target_`

_LAYERED_MLP = replace(
    MODELS["mlp"],
    build=_layered,
    why_no_census=(
        "layer normalisation and residual links change the symmetries of an MLP, so the census would count "
        "copies of one minimum as different minima"
    ),
)


def _kind(name: str, options: Mapping[str, Any]) -> ModelKind:
    kind = registered(MODELS, "model.name", name)
    return _LAYERED_MLP if name == "mlp" and any(map(options.get, DENSE_KEYS)) else kind


def model_kind(node: ModelSpec) -> ModelKind:
    """Returns the entry for a `model` node, or raises an InputError if its name is not registered."""
    kind = _kind(node.name, node.options)
    return _USER_MODEL if node.target else kind


def stored_model_kind(config: Mapping[str, Any]) -> ModelKind:
    """Returns the entry for a stored cell's model, given the cell's config by dotted key."""
    if config.get("model._target_"):
        return _USER_MODEL
    return _kind(config["model.name"], {key: config.get(f"model.{key}") for key in DENSE_KEYS})
