"""The shape of one example, for inputs that are a signal or an image, and their scaling by channel."""

import math
from collections.abc import Sequence

import numpy as np

from basinlab.data.encoding import Feature, moments
from basinlab.data.spec import DataSpec
from basinlab.data.table import FloatArray, RawTable
from basinlab.errors import InputError

MAX_CHANNELS = 4  # red, green, blue and alpha. Where a shape leaves a doubt, a longer axis is not channels
_MOVE_CHANNELS = "np.moveaxis(images, 1, -1) puts the channels last"


def with_channels(shape: Sequence[int]) -> tuple[int, ...]:
    """Returns a shape in the form (length, channels) or (height, width, channels).

    Of two axes, the second is the channels if it has at most MAX_CHANNELS entries. A signal with more
    channels is written (length, 1, channels). A first axis of length 1 is PyTorch's single channel.

    Example:
        >>> [with_channels(shape) for shape in ([40], [40, 3], [8, 8], [1, 8, 8], [40, 1, 12])]
        [(40, 1), (40, 3), (8, 8, 1), (8, 8, 1), (40, 12)]
    """
    if len(shape) > 1 and shape[0] == 1 and shape[-1] > MAX_CHANNELS:
        return (*shape[1:], 1)
    if len(shape) == 3 and shape[1] == 1:
        return (shape[0], shape[2])
    if len(shape) == 1 or (len(shape) == 2 and shape[1] > MAX_CHANNELS):
        return (*shape, 1)
    return tuple(shape)


def _channels_come_first(shape: Sequence[int]) -> bool:
    return len(shape) > 1 and 1 < shape[0] <= MAX_CHANNELS < min(shape[1:])


def example_shape(
    table: RawTable, features: Sequence[Feature], whole: bool, spec: DataSpec
) -> tuple[tuple[int, ...] | None, list[str]]:
    """Decides the value of `data.shape`: the user's, or else that of the examples in the source.

    Args:
        table: The table that the training set is taken from.
        features: The inputs in use.
        whole: Whether those are all the inputs that the source declares, in their order and without lags.
        spec: The `data` settings.

    Returns:
        The shape, or None if the inputs are separate columns, and notes for the data report.

    Raises:
        InputError: `data.shape` does not fit the inputs.
    """
    categorical = [feature.column for feature in features if feature.levels is not None]
    if spec.shape is None:
        if table.shape is None or categorical or not whole:
            return None, []
        if _channels_come_first(table.shape):
            return None, [f"flattened the examples of shape {table.shape}; {_MOVE_CHANNELS}"]
        return table.shape, []
    given = f"data.shape={list(spec.shape)}"
    if categorical:
        raise InputError(f"{given} needs inputs that are all numbers, and {categorical[0]!r} is categorical")
    if math.prod(spec.shape) != len(features):
        own = f", of shape {list(table.shape)}" if table.shape and whole else ""
        raise InputError(
            f"{given} holds {math.prod(spec.shape):,} values, but an example of {table.origin} has "
            f"{len(features):,} inputs{own}. Give the shape of one example, with any channels last"
        )
    if len(spec.shape) == 3 and _channels_come_first(spec.shape):
        raise InputError(f"{given} seems to begin with the channels, which must come last; {_MOVE_CHANNELS}")
    return spec.shape, []


def channel_moments(inputs: FloatArray, channels: int, names: Sequence[str]) -> tuple[FloatArray, FloatArray]:
    """Returns the mean and standard deviation of each input's channel, over all examples and positions.

    Unlike scaling each pixel on its own, this treats every position alike, as a convolution does.

    Example:
        >>> channel_moments(np.array([[0.0, 4.0], [4.0, 0.0]]), 1, ["left", "right"])
        (array([2., 2.]), array([2., 2.]))
    """
    means, deviations = (each.reshape(-1, channels) for each in moments(inputs, names, of_constant=0.0))
    # A channel's variance is the mean variance of its positions plus the variance of their means.
    mean, between = moments(means, names, of_constant=0.0)
    deviation = np.sqrt(np.mean(deviations**2, 0) + between**2)
    return np.tile(mean, len(means)), np.tile(np.where(deviation > 0, deviation, 1.0), len(means))
