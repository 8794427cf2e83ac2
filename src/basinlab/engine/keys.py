"""Stores the random keys inside a state as plain integers, so that NumPy can save every state."""

import jax
from jax import Array
from jaxtyping import PRNGKeyArray

from basinlab.engine.layout import Tree
from basinlab.engine.shapes import KeyData


def _is_key(leaf: Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def as_key(key_data: KeyData) -> PRNGKeyArray:
    """Returns the JAX random key that these two words hold."""
    return jax.random.wrap_key_data(key_data, impl="threefry2x32")


def pack(state: Tree) -> Tree:
    """Replaces each random key in a pytree with its two words."""
    state = jax.tree.map(jax.numpy.asarray, state)
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, state)


def unpack(state: Tree, like: Tree) -> Tree:
    """Reverses `pack`. `like` is a pytree of the same structure that has its keys in place."""
    return jax.tree.map(lambda leaf, old: as_key(leaf) if _is_key(old) else leaf, state, like)
