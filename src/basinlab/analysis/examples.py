"""Results by example: how members differ on each, and how its place in the last epoch affects its loss."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from basinlab.analysis.intervals import Design, share_interval
from basinlab.analysis.summary import column_means

UNSEEN = -1  # the place of an example that an epoch did not draw

ByExample = Float[np.ndarray, "members examples"]


def accuracies(correct: ByExample, design: Design) -> pd.DataFrame:
    """Returns the share of members that classify each example correctly, with its 95% interval.

    Args:
        correct: 1 where a member is right and 0 where it is wrong. A diverged member has NaN.
        design: How the members were drawn.

    Example:
        >>> accuracies(np.array([[1, 0], [1, 1], [np.nan, np.nan]]), Design(3))["accuracy"].tolist()
        [1.0, 0.5]
    """
    among = ~np.isnan(correct).all(1)
    patterns, pattern = np.unique(np.packbits(correct.T == 1, axis=1), axis=0, return_inverse=True)
    masks = np.unpackbits(patterns, axis=1, count=len(correct))  # most examples share a few patterns
    shares = np.array([share_interval(mask, design, among) for mask in masks])
    return pd.DataFrame(shares[pattern], columns=["accuracy", "accuracy_low", "accuracy_high"])


def last_places(sequences: Int[np.ndarray, "members examples"]) -> Int[np.ndarray, "members examples"]:
    """Returns each example's last position in each member's sequence, or UNSEEN.

    Example:
        >>> last_places(np.array([[2, 0, 2]])).tolist()
        [[1, -1, 2]]
    """
    places = np.full(sequences.shape, UNSEEN)
    np.maximum.at(places, (np.arange(len(sequences))[:, None], sequences), np.arange(sequences.shape[1]))
    return places


def _sums(values: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sum and the number of the values that are not NaN, in each of `count` groups."""
    known = ~np.isnan(values)
    return np.bincount(groups[known], values[known], count), np.bincount(groups[known], minlength=count)


def recency(
    losses: ByExample, bins: Int[np.ndarray, "members examples"], count: int, design: Design
) -> pd.DataFrame:
    """Measures the final loss of the training examples against their place in the last epoch.

    Examples differ far more in their difficulty than by their place. So `excess_loss` compares each example
    with itself: it is the example's loss, minus its mean loss in the members that saw it in another bin. Each
    member's own mean loss is subtracted first. If the place has no effect, its expectation is 0.

    Args:
        losses: Each member's final loss on each training example. A diverged member has NaN.
        bins: The part of the last epoch in which the member last saw the example, or UNSEEN.
        count: The number of bins.
        design: How the members were drawn.

    Returns:
        A row for each bin, with `loss` and `excess_loss` and their 95% intervals. The excess is NaN if every
        member sees the examples at the same places, since place and difficulty cannot then be told apart.

    Example:
        The second example is harder by 4, and whichever example comes last has its loss lowered by 1.

        >>> losses, bins = np.array([[1.0, 4.0], [0.0, 5.0]]), np.array([[0, 1], [1, 0]])
        >>> recency(losses, bins, 2, Design(2))["excess_loss"].tolist()
        [1.0, -1.0]
    """
    members, examples = losses.shape
    centred = np.where(bins == UNSEEN, np.nan, losses - losses.mean(1, keepdims=True, dtype=float))
    losses, bins = np.where(bins == UNSEEN, np.nan, losses), np.maximum(bins, 0)
    example = np.arange(examples)
    here = (each.reshape(count, -1) for each in _sums(centred, bins * examples + example, count * examples))
    elsewhere, seen_elsewhere = ((each.sum(0) - each)[bins, example] for each in here)
    tables = []
    with np.errstate(invalid="ignore", divide="ignore"):
        excess = np.where(seen_elsewhere > 0, centred - elsewhere / seen_elsewhere, np.nan)
        for name, values in (("loss", losses), ("excess_loss", excess)):
            total, number = _sums(values, np.arange(members)[:, None] * count + bins, members * count)
            by_bin = (total / number).reshape(members, count)
            tables.append(column_means(name, by_bin, design, signed=values is excess))
    return pd.concat(tables, axis=1)
