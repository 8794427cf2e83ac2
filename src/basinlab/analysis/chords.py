"""The definition of a barrier: how far a metric rises above its chord along a straight line."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

Profiles = Float[np.ndarray, "*lines points"]


def above_chord(values: Profiles, at: Profiles, profiles: Profiles) -> Profiles:
    """Returns how far `values`, at these fractions of the way, lie above the chord of `profiles`.

    A value that is not a number counts as infinitely high, so that no barrier is hidden by it.
    """
    with np.errstate(invalid="ignore"):
        rise = values - ((1 - at) * profiles[..., :1] + at * profiles[..., -1:])
    return np.where(np.isnan(rise), np.inf, rise)


def barrier_height(profile: Float[np.ndarray, " points"]) -> float:
    """Returns max over α of E(α) − [(1 − α)E(0) + αE(1)], for a metric E at evenly spaced points.

    The definition is that of Entezari et al. (2022, arXiv:2110.06296). It is never negative.

    Example:
        >>> barrier_height(np.array([1, 5, 3])), barrier_height(np.array([1, 0, 3]))
        (3.0, 0.0)
    """
    return float(above_chord(profile, np.linspace(0, 1, len(profile)), profile).max())


def refined_peaks(profiles: Profiles, along: Callable[[Profiles], Profiles]) -> tuple[np.ndarray, np.ndarray]:
    """Samples each line again, between the neighbours of its highest point above the chord.

    Args:
        profiles: A metric at evenly spaced points of each line.
        along: Evaluates that metric at other fractions of the way.

    Returns:
        The height of each line's barrier, and the fraction of the way at which it lies.
    """
    points = profiles.shape[-1]
    fractions = np.linspace(0, 1, points)
    peaks = above_chord(profiles, fractions, profiles).argmax(-1)
    beside = fractions[np.clip([peaks - 1, peaks + 1], 0, points - 1)]
    near = np.linspace(beside[0], beside[1], points | 1, axis=-1)
    rise = above_chord(along(near), near, profiles)
    return rise.max(-1), np.take_along_axis(near, rise.argmax(-1)[..., None], -1)[..., 0]
