"""Random keys inside a state are kept as plain words, so that every state is arrays that NumPy can store."""

import jax
from jax import Array

from basinlab.engine.layout import Tree


def _is_key(leaf: Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def as_key(words: Array) -> Array:
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def pack(state: Tree) -> Tree:
    state = jax.tree.map(jax.numpy.asarray, state)
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, state)


def unpack(state: Tree, like: Tree) -> Tree:
    return jax.tree.map(lambda leaf, old: as_key(leaf) if _is_key(old) else leaf, state, like)
