"""The outputs of many members."""

import jax
import numpy as np

from basinlab.engine.compiler import arithmetic, compile_once, lower
from basinlab.engine.landscape import Objective


def _predict(objective: Objective, weights: jax.Array, inputs: jax.Array) -> jax.Array:
    return jax.lax.map(lambda flat: objective.predict(flat, inputs), weights)


def outputs(objective: Objective, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """(members, n, K), in the precision of the flat `weights`."""
    with arithmetic(weights.dtype):
        args = (weights, inputs.astype(weights.dtype))
        return np.asarray(compile_once(lower(_predict, objective, *args), True)(*args))
