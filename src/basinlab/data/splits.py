"""Which examples are held out."""

import numpy as np
from numpy.random import Generator

from basinlab.data.spec import DataSpec
from basinlab.data.table import Ints
from basinlab.errors import InputError


def split(count: int, labels: Ints | None, spec: DataSpec, rng: Generator) -> dict[str, Ints]:
    """Positions of the examples in each split, in their first order.

    The test rows are drawn first, so that they stay the same when the validation fraction changes. With
    lags they are the last rows, and the validation rows come just before them.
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
            kept = "one row" if labels is None or spec.lags else "a row of each class"
            raise InputError(
                f"data.{name}_fraction={fraction} holds out {size} of {count} rows. It must hold at least "
                f"one, and the held-out rows together must leave {kept} to train on"
            )
        taken = np.arange(len(rest)) >= len(rest) - size if spec.lags else _stratified(strata[rest], size)
        held[name], rest = np.sort(rest[taken]), rest[~taken]
    return {"train": np.sort(rest), **dict(reversed(held.items()))}


def _stratified(strata: Ints, size: int) -> np.ndarray:
    """Mark the first rows of each stratum, `size` in all, shared by largest remainder. Each keeps a row."""
    counts = np.bincount(strata)
    exact = counts * size / len(strata)
    spare = np.maximum(counts - 1, 0)
    quota = np.minimum(exact.astype(np.int64), spare)
    for _ in range(size - int(quota.sum())):
        quota[np.where(quota < spare, exact - quota, -np.inf).argmax()] += 1
    order = np.argsort(strata, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(strata)) - np.repeat(np.cumsum(counts) - counts, counts)
    return rank < quota[strata]
