"""Corrects the statistics of the hidden units at the points between two networks.

Averaging two networks shrinks the variance of their units, more so in every layer. A model with batch
normalisation then has the wrong running statistics, and any other has signals that fade with depth.
"""

from collections.abc import Callable
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from basinlab.analysis.connectivity.lines import Flat
from basinlab.analysis.connectivity.symmetries import as_layered
from basinlab.engine.compiler import arithmetic, compile_once, lower
from basinlab.engine.landscape import Objective
from basinlab.engine.models import BatchModel
from basinlab.errors import InputError

CALIBRATION_EXAMPLES = 1024
MOST_VALUES = 2**27  # activations in the one batch that statistics are measured on: 512 MiB
MANY_UPDATES = 10**5
PROBE = 1024.0  # added to a running statistic, to see how much of it an update keeps
SETTLED = 1e-3  # the relative change under which running statistics have converged

Moments = list[Float[Array, "2 units"]]  # for each hidden layer, its units' means and standard deviations
Corrected = Callable[[float], Flat]  # from α to that point's flat weights


def values_per_example(objective: Objective) -> int:
    """Returns the number of activations, and of values in patches, that one example gives rise to."""
    network = as_layered(objective)
    return network.example_sizes(objective.inputs, objective.outputs)[1] if network else objective.values


def calibration_batch(objective: Objective, inputs: np.ndarray, dtype: str) -> np.ndarray:
    """Returns the training examples on which the statistics of hidden units are measured."""
    fitting = MOST_VALUES // (objective.inputs + values_per_example(objective))
    rows = np.random.default_rng(0).permutation(len(inputs))[: np.clip(fitting, 32, CALIBRATION_EXAMPLES)]
    return inputs[np.sort(rows)].astype(dtype)


def check_repair(objective: Objective, key: str) -> None:
    """Raises InputError unless REPAIR can be applied to this model. `key` names the setting."""
    network = as_layered(objective)
    if network is None:
        raise InputError(
            f"{key} needs a built-in model, whose hidden units it can rescale. In a model of your own, "
            "batch normalisation does the same job: its statistics are always recomputed along the line"
        )
    if network.layers and not (network.bias or network.norm):
        raise InputError(f"{key} shifts each hidden unit's bias, and with model.bias=false there is none")


def _repaired(
    objective: Objective, flat: Array, wanted: Moments, x: Array, on: Array
) -> tuple[Array, Moments]:
    """Returns the weights whose units have the `wanted` moments, and the moments that were measured.

    With `on` false, nothing is corrected, so the moments are those of `flat` itself.
    """
    network, matrices = as_layered(objective), objective.unflatten(flat)
    assert network is not None
    # The last matrix of a layer is the one that gives its pre-activations: its layer norm, if it has one.
    last = {role.layer: number for number, role in enumerate(network.roles(objective.outputs))}
    corrected, measured = list(matrices), []

    def hook(layer: int, z: Array) -> Array:
        mean, deviation = z.mean((1, 2)), z.std((1, 2))
        measured.append(jnp.stack([mean, deviation]))
        varies = deviation > 1e-5 * (abs(mean) + wanted[layer][1])
        scale = jnp.where(on & varies, wanted[layer][1] / deviation, 1)
        shift = jnp.where(on, wanted[layer][0] - scale * mean, 0)
        corrected[last[layer]] = (matrices[last[layer]] * scale[:, None]).at[:, 0].add(shift)
        return z * scale[:, None, None] + shift[:, None, None]

    network.forward(matrices, x, hook=hook)
    return objective.flatten(corrected), measured


class Repair:
    """REPAIR (Jordan et al. 2023, arXiv:2211.08403), for the built-in models.

    At each point of a line, every hidden unit is rescaled and shifted, layer after layer, so that the mean
    and the standard deviation of its pre-activation are the interpolations of those at the two ends. A
    convolution's channel counts as one unit. The ends themselves stay as they are.

    Args:
        objective: A model that `check_repair` accepts.
        batch: The examples that the statistics are measured on.
    """

    def __init__(self, objective: Objective, batch: np.ndarray) -> None:
        network = as_layered(objective)
        assert network is not None
        self._objective, self._batch = objective, batch
        self._none = [np.zeros((2, layer.units), batch.dtype) for layer in network.layers]

    def _run(self, flat: Flat, wanted: list[np.ndarray], on: bool) -> tuple[np.ndarray, list[np.ndarray]]:
        args = flat.astype(self._batch.dtype), wanted, self._batch, np.bool_(on)
        with arithmetic(self._batch.dtype):
            program = compile_once(lower(_repaired, self._objective, *args), True, quickly=True)
            return jax.device_get(program(*args))

    def __call__(self, a: Flat, b: Flat) -> Corrected:
        """Returns the corrected line from `a` to `b`."""
        ends = [self._run(end, self._none, False)[1] for end in (a, b)]

        def point(alpha: float) -> Flat:
            flat = (1 - alpha) * a + alpha * b
            wanted = [(1 - alpha) * p + alpha * q for p, q in zip(*ends, strict=True)]
            return self._run(flat, wanted, True)[0] if 0 < alpha < 1 else flat

        return point


def _updated(objective: Objective, flat: Array, x: Array) -> Array:
    assert isinstance(objective.model, BatchModel)
    return objective.flatten(objective.model.train(objective.unflatten(flat), x, jnp.zeros(2, jnp.uint32))[1])


class BatchStatistics:
    """Recomputes a module's running statistics at every point of a line, its ends included.

    An update is s ← m·s + (1 − m)·(the batch's statistic), where m is the layer's momentum. So one update
    shows where endless updates on the same batch would lead, and the statistics are set to that. This is
    repeated until they stay, since some libraries normalise by the running statistics even in training.

    Args:
        objective: A model with running statistics.
        batch: The examples that the statistics are measured on.
    """

    def __init__(self, objective: Objective, batch: np.ndarray) -> None:
        assert objective.trainable is not None
        self._objective, self._batch, self._first = objective, batch, int(objective.trainable.sum())
        self._leaves = jax.tree.leaves(
            objective.unflatten(np.arange(objective.size) - self._first).statistics
        )

    def _update(self, flat: np.ndarray) -> Float[np.ndarray, " statistics"]:
        args = flat.astype(self._batch.dtype), self._batch
        with arithmetic(self._batch.dtype):
            program = compile_once(lower(_updated, self._objective, *args), True, quickly=True)
            return np.asarray(program(*args), float)[self._first :]

    @cached_property
    def _momentum(self) -> Float[np.ndarray, " statistics"]:
        """How much of each statistic an update keeps: 1 for a counter, and 0 for a flag."""
        flat = np.zeros(self._objective.size)
        usual, momentum = self._update(flat), np.zeros(self._objective.size - self._first)
        for leaf in self._leaves:
            probe = flat.copy()
            probe[self._first + leaf] = PROBE
            momentum[leaf] = (self._update(probe) - usual)[leaf] / PROBE
        return np.clip(np.nan_to_num(momentum), 0, 1)

    def __call__(self, a: Flat, b: Flat) -> Corrected:
        """Returns the corrected line from `a` to `b`."""
        counters = self._momentum > 1 - 1 / MANY_UPDATES
        steps = 1 / np.where(counters, 1 / MANY_UPDATES, 1 - self._momentum)

        def point(alpha: float) -> Flat:
            flat = ((1 - alpha) * a + alpha * b).astype(self._batch.dtype)
            statistics = flat[self._first :]
            for _ in self._leaves:  # each round settles at least one more layer
                change = steps * (self._update(flat) - statistics)
                statistics += change
                if (counters | (abs(change) <= SETTLED * (abs(statistics) + SETTLED))).all():
                    break
            return flat

        return point
