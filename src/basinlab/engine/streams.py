"""The random numbers behind initializations and orders.

Each seed and purpose has its own stream. What an id draws from it does not depend on which others are drawn.
"""

import numpy as np
from jaxtyping import Float, Int, UInt32

# The purposes. KEYS is for a model's own `init`, and SHARED_ORDERS for the order outside a fork's window.
INITS, ORDERS, KEYS, SHARED_ORDERS = range(4)


def _bits(seed: int, purpose: int, skip: int) -> np.random.PCG64:
    return np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(purpose,))).advance(skip)


def key_data(seed: int, purpose: int, ids: Int[np.ndarray, " ids"]) -> UInt32[np.ndarray, "ids 2"]:
    """Returns 64 random bits for each id, as two words."""
    first, last = int(ids.min()), int(ids.max())
    bits = _bits(seed, purpose, first).random_raw(last - first + 1)[ids - first]
    return np.stack([bits & 0xFFFFFFFF, bits >> 32], axis=1).astype(np.uint32)


def uniforms(seed: int, purpose: int, ids: range, size: int) -> Float[np.ndarray, "ids size"]:
    """Returns `size` uniform draws from the open interval (0, 1) for each id."""
    bits = _bits(seed, purpose, ids.start * size).random_raw((len(ids), size))
    return ((bits >> 12) + 0.5) * 2.0**-52
