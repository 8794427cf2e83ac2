"""Resolves and checks the layers of `model=cnn`, and of an MLP with layer norm, residual links or dropout."""

from typing import Any

from basinlab.config.layers import CONVOLUTION_KEYS, DENSE_KEYS, LAYER_KEYS, LayerSettings
from basinlab.config.spec import ModelSpec, ResolvedModel, validated
from basinlab.data import Dataset
from basinlab.engine.convolution import Windows
from basinlab.engine.layered import HiddenLayer, LayeredNetwork
from basinlab.errors import InputError

# By the number of spatial axes. The first is the CNN of MNIST-1D (Greydanus and Kobak, arXiv:2011.14439).
DEFAULT_CHANNELS = {1: (25, 25, 25), 2: (16, 32, 32)}
FIRST_KERNEL = {1: 5, 2: 3}
LATER_KERNEL = 3
MAX_PATCH_VALUES = 2**26  # of one channel of one example; a chunk of examples then takes over 8 GiB


def _settings(node: ModelSpec) -> LayerSettings:
    given = {key: value for key, value in node.options.items() if value is not None}
    return validated(LayerSettings, given, "model.")


def resolve_layers(node: ModelSpec, keys: tuple[str, ...], data: Dataset) -> ModelSpec:
    """Returns a built-in model's node with a value for each of `keys`, and no other layer key."""
    settings = _settings(node)
    if "channels" in keys:
        values = _resolve_convolutions(node, data)
    else:  # without hidden layers, they are all off
        values = (settings if node.hidden else LayerSettings()).model_dump(include=set(keys))
    return ModelSpec.model_validate(node.model_dump(exclude=set(LAYER_KEYS)) | values)


def _spatial_size(data: Dataset) -> tuple[int, ...]:
    if data.shape is None:
        raise InputError(
            f"model=cnn needs to know how the {data.inputs.shape[1]:,} inputs of an example are arranged. "
            f"Set data.shape, such as [{data.inputs.shape[1]}] for a signal, or [8,8] for data=digits"
        )
    if len(data.shape) not in (2, 3):
        raise InputError(
            f"model=cnn has convolutions in one or two dimensions, and data.shape={list(data.shape)} has "
            f"{len(data.shape) - 1} before its channels"
        )
    return data.shape[:-1]


def _resolve_convolutions(node: ModelSpec, data: Dataset) -> dict[str, Any]:
    """Returns the values of all of a CNN's layer keys. Those of the convolutions have an entry for each."""
    settings, axes = _settings(node), len(_spatial_size(data))
    lists = {key: len(value) for key in CONVOLUTION_KEYS if isinstance(value := node.options.get(key), list)}
    if len(set(lists.values())) > 1:
        lengths = " and ".join(f"model.{key} has {length}" for key, length in lists.items())
        raise InputError(f"each list of a CNN needs one entry for each convolution, but {lengths}")
    depth = next(iter(lists.values()), len(DEFAULT_CHANNELS[axes]))

    def by_layer(given: tuple | None, default: Any) -> list:
        """A single value holds for every layer, and a default's last entry for all the deeper ones."""
        values = given or tuple(default)
        return [values[min(layer, len(values) - 1)] for layer in range(depth)]

    pool = by_layer(settings.pool, [1])
    kernel = by_layer(settings.kernel, (FIRST_KERNEL[axes], LATER_KERNEL))
    return settings.model_dump(include=set(DENSE_KEYS)) | {
        "channels": by_layer(settings.channels, DEFAULT_CHANNELS[axes]),
        "kernel": kernel,
        "stride": by_layer(settings.stride, (2 if size == 1 else 1 for size in pool)),
        "padding": by_layer(settings.padding, (int(size >= 3) for size in kernel)),
        "pool": pool if max(pool) > 1 else None,
    }


def _padding(padding: int | str, length: int, kernel: int, stride: int) -> tuple[int, int]:
    if padding == "same":  # as in Flax and TensorFlow: there are ⌈length / stride⌉ windows
        total = max((-(-length // stride) - 1) * stride + kernel - length, 0)
        return total // 2, total - total // 2
    return (0, 0) if isinstance(padding, str) else (padding, padding)


def _sized(size: tuple[int, ...]) -> str:
    return " × ".join(map(str, size)) if len(size) > 1 else f"{size[0]} long"


def _convolutions(settings: LayerSettings, data: Dataset) -> list[HiddenLayer]:
    size, layers = _spatial_size(data), list[HiddenLayer]()
    axes, pools = len(size), settings.pool or [1] * len(settings.channels)
    each: Any = zip(settings.channels, settings.kernel, settings.stride, settings.padding, pools, strict=True)
    for number, (channels, kernel, stride, padding, pool) in enumerate(each, 1):
        zeros = tuple(_padding(padding, length, kernel, stride) for length in size)
        windows = Windows(size, (kernel,) * axes, (stride,) * axes, zeros)
        if min(windows.out_size) < 1:
            raise InputError(
                f"model.kernel={kernel} is larger than the input of convolution {number}, which is "
                f"{_sized(size)} with model.padding={padding}. Use a smaller kernel, more padding, fewer "
                "layers, or a smaller stride or pool in the layers before it"
            )
        size = windows.out_size
        if min(size) < pool:
            raise InputError(
                f"model.pool={pool} is larger than the output of convolution {number}, which is "
                f"{_sized(size)}"
            )
        pooling = Windows(size, (pool,) * axes, (pool,) * axes, ((0, 0),) * axes) if pool > 1 else None
        linked = settings.residual and bool(layers) and layers[-1].units == channels
        layers.append(HiddenLayer(channels, windows, pooling, linked))
        if windows.taps * layers[-1].positions > MAX_PATCH_VALUES:
            raise InputError(f"convolution {number} is too large; lower model.kernel or model.padding")
        size = pooling.out_size if pooling else size
    return layers


def build_layered(node: ResolvedModel, data: Dataset) -> LayeredNetwork:
    """Builds the network that a resolved `model` node describes, and checks that its layers fit the data."""
    settings = _settings(node)
    layers = _convolutions(settings, data) if settings.channels else []
    shape = data.shape if layers and data.shape else (data.inputs.shape[1],)
    for before, units in zip((None, *node.hidden), node.hidden, strict=False):
        layers.append(HiddenLayer(units, residual=settings.residual and before == units))
    if settings.residual and not any(layer.residual for layer in layers):
        raise InputError(
            "model.residual=true links consecutive layers with equal model.hidden or model.channels, and "
            "this network has none. Give it two, as in model.hidden=[100,100]"
        )
    if settings.norm and any(layer.units == 1 for layer in layers):
        raise InputError(
            "model.norm=layer would make a layer of one unit or channel constant; widen that layer"
        )
    return LayeredNetwork(
        shape, tuple(layers), node.activation, node.bias, bool(settings.norm), settings.dropout
    )
