"""The random numbers of starts and orders. Number k is the same however many others are drawn."""

import numpy as np

STARTS, ORDERS, KEYS = range(3)


def _bits(seed: int, purpose: int, skip: int) -> np.random.PCG64:
    return np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(purpose,))).advance(skip)


def words(seed: int, purpose: int, numbers: np.ndarray) -> np.ndarray:
    """64 random bits for each of `numbers`, as (len(numbers), 2) words."""
    first, last = int(numbers.min()), int(numbers.max())
    bits = _bits(seed, purpose, first).random_raw(last - first + 1)[numbers - first]
    return np.stack([bits & 0xFFFFFFFF, bits >> 32], axis=1).astype(np.uint32)


def uniforms(seed: int, purpose: int, numbers: range, size: int) -> np.ndarray:
    """(len(numbers), size) draws from the open interval (0, 1)."""
    bits = _bits(seed, purpose, numbers.start * size).random_raw((len(numbers), size))
    return ((bits >> 12) + 0.5) * 2.0**-52
