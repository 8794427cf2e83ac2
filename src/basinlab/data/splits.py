"""Splits the examples into training, validation and test sets, and thins or mislabels the training set."""

import numpy as np
from numpy.random import Generator

from basinlab.data.spec import DataSpec
from basinlab.data.table import IntArray
from basinlab.errors import InputError


def split(count: int, labels: IntArray | None, spec: DataSpec, rng: Generator) -> dict[str, IntArray]:
    """Assigns each example to the training, validation or test set.

    The test set is drawn first, so that it stays the same when the validation fraction changes. A time series
    (with `data.lags`) is not shuffled: the test set is its end, and the validation set comes just before
    that.

    Args:
        count: The number of examples.
        labels: The class of each example, by which a random split is stratified. It is None for regression.
        spec: The settings that give the fractions to hold out.
        rng: The generator that shuffles the examples.

    Returns:
        The indices of each set's examples in ascending order, by the name of the set.
    """
    strata = np.zeros(count, dtype=np.int64) if labels is None else labels
    rest = np.arange(count) if spec.lags else rng.permutation(count)
    held = {}
    for name, fraction in (("test", spec.test_fraction), ("validation", spec.validation_fraction)):
        if fraction == 0:
            continue
        size = int(fraction * count + 0.5)
        spare = len(rest) - (1 if spec.lags else len(np.unique(strata)))
        if not 1 <= size <= spare:
            kept = "one example" if labels is None or spec.lags else "an example of each class"
            raise InputError(
                f"data.{name}_fraction={fraction} holds out {size} of {count} examples. It must hold at "
                f"least one, and the held-out sets together must leave {kept} to train on"
            )
        taken = np.arange(len(rest)) >= len(rest) - size if spec.lags else _stratified(strata[rest], size)
        held[name], rest = np.sort(rest[taken]), rest[~taken]
    return {"train": np.sort(rest), **dict(reversed(held.items()))}


def _stratified(strata: IntArray, size: int) -> np.ndarray:
    """Marks `size` examples to hold out, taking the first ones of each stratum.

    The strata share `size` in proportion, by the largest-remainder method, and each keeps at least one
    example.
    """
    counts = np.bincount(strata)
    exact = counts * size / len(strata)
    spare = np.maximum(counts - 1, 0)
    quota = np.minimum(exact.astype(np.int64), spare)
    for _ in range(size - int(quota.sum())):
        quota[np.where(quota < spare, exact - quota, -np.inf).argmax()] += 1
    return _rank_in_stratum(strata) < quota[strata]


def _rank_in_stratum(strata: IntArray) -> IntArray:
    """Counts, for each example, the earlier examples of its stratum."""
    counts, order = np.bincount(strata), np.argsort(strata, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(strata)) - np.repeat(np.cumsum(counts) - counts, counts)
    return rank


def training_subset(count: int, labels: IntArray | None, spec: DataSpec, rng: Generator) -> IntArray:
    """Chooses the training examples that `data.train_size` keeps.

    The examples are ranked once, whatever the size, so a smaller training set is part of every larger one.
    The classes keep their proportions, and each keeps an example. A time series keeps its latest examples.

    Args:
        count: The number of training examples.
        labels: The class of each, or None for regression.
        spec: The settings that give the size.
        rng: The generator that ranks the examples.

    Returns:
        The indices of the examples that are kept, in ascending order.
    """
    wanted = count if spec.train_size is None else spec.train_size
    size = wanted if isinstance(wanted, int) else int(wanted * count + 0.5)
    strata = np.zeros(count, dtype=np.int64) if labels is None or spec.lags else labels
    if not (fewest := len(np.unique(strata))) <= size <= count:
        least = "one" if fewest == 1 else f"one of each of the {fewest} classes"
        raise InputError(
            f"data.train_size={wanted} asks for {size:,} of the {count:,} examples that are not held out. It "
            f"must keep at least {least}, and at most all"
        )
    if spec.lags or size == count:
        return np.arange(count - size, count)
    shuffled = rng.permutation(count)
    rank = _rank_in_stratum(strata[shuffled])
    # Sainte-Laguë's apportionment, under which no class loses an example as the size grows.
    priority = np.where(rank == 0, 0, (rank + 0.5) / np.bincount(strata)[strata[shuffled]])
    return np.sort(shuffled[np.argsort(priority, kind="stable")[:size]])


def with_label_noise(labels: IntArray, classes: int, share: float, rng: Generator) -> IntArray:
    """Gives a share of the examples a wrong label, which is drawn uniformly from the other classes.

    The draws do not depend on the share, so a larger share keeps the wrong labels of a smaller one.

    Example:
        >>> int(with_label_noise(np.zeros(10, int), 2, 0.3, np.random.default_rng(0)).sum())
        3
    """
    wrong = rng.permutation(len(labels)) < int(share * len(labels) + 0.5)
    return np.where(wrong, (labels + rng.integers(1, classes, len(labels))) % classes, labels)
