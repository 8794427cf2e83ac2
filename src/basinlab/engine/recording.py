"""The metrics of `train.metrics`, which are measured on one member at a time, beside the training loop.

Each is a compiled program of its own that only reads a member's state, so none can change what is trained.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.stages import Lowered
from jaxtyping import Float

from basinlab.engine import curvature
from basinlab.engine.block import Examples
from basinlab.engine.compiler import compile_once, lower
from basinlab.engine.hyperparams import Hyperparams
from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.layout import Tree
from basinlab.engine.models import Weights
from basinlab.engine.shapes import FlatWeights, Index, MemberIds, Scalar

GROUP_WEIGHTS, MOST_IN_GROUP = 2**16, 256  # bound the members that one call measures, one after another


class Measured(NamedTuple):
    """What a metric can read of one member, or of several along a first axis.

    Attributes:
        weights: The current weights, as the model's pytree.
        initial_weights: The flat weights before training.
        optimizer: The optimizer's state.
        hyperparams: The member's hyperparameters.
    """

    weights: Weights
    initial_weights: Any
    optimizer: Tree
    hyperparams: Hyperparams[Array]

    @property
    def flat(self) -> FlatWeights:
        """The current weights of one member, as a flat vector."""
        return Objective.flatten(self.weights)


MetricFn = Callable[[Landscape, Measured], Scalar]


class Metric(NamedTuple):
    """A column of the learning curves.

    Attributes:
        name: The column's name.
        function: Measures one member. It is None in a stored cell that was rebuilt for an analysis, which
            needs only the name.
        is_users: Whether the function runs the user's own code.
    """

    name: str
    function: MetricFn | None
    is_users: bool = False


def _norm(landscape: Landscape, vector: FlatWeights) -> Scalar:
    return jnp.sqrt(jnp.square(curvature.only_trained(landscape, vector)).sum())


BUILT_IN: dict[str, MetricFn] = {
    "sharpness": lambda landscape, member: curvature.sharpness(landscape, member.flat),
    "hessian_trace": lambda landscape, member: curvature.hessian_trace(landscape, member.flat),
    "gradient_norm": lambda landscape, member: _norm(landscape, curvature.gradient(landscape, member.flat)),
    "gradient_noise": lambda landscape, member: curvature.gradient_noise(landscape, member.flat),
    "weight_norm": lambda landscape, member: _norm(landscape, member.flat),
    "distance_from_init": lambda landscape, member: _norm(landscape, member.flat - member.initial_weights),
}


@dataclass(frozen=True)
class PreconditionedSharpness:
    """The top eigenvalue of D⁻¹H, where D = diag(√v̂ + eps) is what Adam's last update divided by.

    Here v̂ is the bias-corrected mean of the squared gradients. It does not exist before the first update,
    where the metric is NaN. Full-batch Adam is stable while this is below (2 + 2 b1) / ((1 − b1) lr), which
    is 38 / lr for b1 = 0.9.

    Attributes:
        b2: The decay rate of that mean, unless the member's hyperparameters have their own.
        eps: Likewise, what is added to the root.
        eps_root: Likewise, what is added under the root.
    """

    b2: float
    eps: float
    eps_root: float

    def __call__(self, landscape: Landscape, member: Measured) -> Scalar:
        options, flat = vars(self) | member.hyperparams.optimizer, member.flat
        (adam,) = (
            state
            for state in jax.tree.leaves(member.optimizer, lambda s: isinstance(s, optax.ScaleByAdamState))
            if isinstance(state, optax.ScaleByAdamState)
        )
        squares = Objective.flatten(adam.nu) / (1 - options["b2"] ** adam.count.astype(flat.dtype))
        divisor = jnp.sqrt(squares + options["eps_root"]) + options["eps"]
        # Running statistics follow the trained weights, and have no place in the optimizer's state.
        divisor = jnp.pad(divisor, (0, len(flat) - len(divisor)), constant_values=1)
        return curvature.sharpness(landscape, flat, divisor)


def _measure_group(
    static: tuple[MetricFn, Objective], members: Measured, examples: Examples, count: Index
) -> Float[Array, " members"]:
    """Measures the first `count` members in turn, so that a value does not depend on a member's place."""
    function, objective = static

    def measure(row: Array, values: Array) -> Array:
        member = jax.tree.map(lambda leaf: leaf[row], members)
        value = function(Landscape(objective, *examples, member.hyperparams.l2), member)
        return values.at[row].set(value.astype(values.dtype))

    blank = jnp.zeros(len(members.initial_weights), members.initial_weights.dtype)
    return lax.fori_loop(jnp.zeros_like(count), count, measure, blank)


def _group_size(objective: Objective) -> int:
    return min(max(GROUP_WEIGHTS // objective.size, 1), MOST_IN_GROUP)


def lower_metric(metric: Metric, objective: Objective, members: Measured, examples: Examples) -> Lowered:
    """Traces and lowers a metric. Only the shapes of one member's arrays are used."""
    assert metric.function is not None
    size = _group_size(objective)
    group = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((size, *leaf.shape[1:]), leaf.dtype), members)
    return lower(_measure_group, (metric.function, objective), group, examples, np.uint32(0))


def measure_members(
    metrics: tuple[Metric, ...], objective: Objective, members: Measured, examples: Examples, rows: MemberIds
) -> Float[np.ndarray, "metrics rows"]:
    """Measures some members.

    Args:
        metrics: What to measure.
        objective: The model and its loss.
        members: The members' states, with the member axis first.
        examples: The training set, on the device.
        rows: The positions in `members` of those to measure.

    Returns:
        The values, in the precision of the weights.
    """
    lowered = (lower_metric(each, objective, members, examples) for each in metrics)
    programs = [compile_once(each, True, quickly=True) for each in lowered]
    members, size = jax.tree.map(np.asarray, members), _group_size(objective)
    values = np.empty((len(metrics), len(rows)), members.initial_weights.dtype)
    for first in range(0, len(rows), size):
        some = rows[first : first + size]
        group = jax.tree.map(lambda leaf, some=some: leaf[np.resize(some, size)], members)
        for row, program in zip(values, programs, strict=True):
            measured = np.asarray(program(group, examples, np.uint32(len(some))))
            row[first : first + size] = measured[: len(some)]
    return values
