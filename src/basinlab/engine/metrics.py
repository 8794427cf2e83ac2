"""The metrics reported for a member: the loss, and the accuracy or error, on each split of the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.stages import Lowered
from jaxtyping import Float

from basinlab.engine.block import Block, Examples
from basinlab.engine.columns import ColumnBlock, make_block
from basinlab.engine.compiler import lower, on_cpu
from basinlab.engine.landscape import Objective
from basinlab.engine.layout import Layout
from basinlab.engine.models import Weights
from basinlab.engine.shapes import Index, PerOutput

LANE_WEIGHTS = 512  # larger nets were evaluated 2 to 3 times as fast by matrix products as in lanes

# Takes a part's weights and the l2 of each member in use. The metrics are in the order of `Evaluator.names`.
MetricsFn = Callable[[Weights, Float[np.ndarray, " members"]], Float[np.ndarray, "metrics members"]]


def _totals(
    evaluator: "Evaluator",
    weights: Weights,
    splits: dict[str, Examples],
    target_scale: PerOutput,
    blocks: Index,
) -> Float[Array, "members sums"]:
    """Returns each member's squared norm, followed by its sums over each split."""
    layout = evaluator.block.layout
    rows = evaluator.layout.capacity

    def block(_: Array, weights: Weights) -> Array:
        sums = [
            evaluator.block.metric_sums(weights, splits[split], target_scale, evaluator.summed)
            for split in evaluator.splits
        ]
        columns = [
            evaluator.block.squared_norm(weights),
            *(each[name] for each in sums for name in evaluator.summed),
        ]
        return layout.to_block(jnp.stack(columns, axis=1))

    result = jnp.zeros((rows, 1 + len(evaluator.splits) * len(evaluator.summed)), target_scale.dtype)
    return layout.map_blocks(block, blocks * (evaluator.layout.width // layout.width), result, weights)


def _measure(evaluator: "Evaluator", *args: Any) -> Array:
    return evaluator.block.layout.kernel(partial(_totals, evaluator), *args)


@dataclass(frozen=True)
class Evaluator:
    """Evaluates the metrics of one part at a time.

    Attributes:
        objective: The model and its loss.
        layout: The layout that the members are trained in.
        splits: The names of the splits, "train" first.
        task_metric: The metric that is reported beside the loss: "accuracy", "rmse" or None.
    """

    objective: Objective
    layout: Layout
    splits: tuple[str, ...]
    task_metric: str | None

    @property
    def block(self) -> Block:
        """The block that evaluates. A split is a large batch, so all but small nets use matrix products.

        A threshold unit keeps the arithmetic that it was trained with, so that it breaks ties alike.
        """
        layout = self.layout
        stays_in_lanes = layout.lanes and (self.objective.size <= LANE_WEIGHTS or not on_cpu())
        if stays_in_lanes or self.objective.has_threshold_output:
            return make_block(self.objective, layout)
        if not on_cpu():
            return Block(self.objective, replace(layout, matrix=True))
        if self.objective.is_vectorized:
            return ColumnBlock(self.objective, replace(layout, lanes=False, matrix=True, columns=True))
        return Block(self.objective, replace(layout, width=1, matrix=True))

    @property
    def summed(self) -> tuple[str, ...]:
        """The names of the per-example metrics that are summed over each split."""
        return (
            "data_loss",
            *{"accuracy": ["accuracy"], "rmse": ["squared_error"], None: []}[self.task_metric],
        )

    @property
    def names(self) -> tuple[str, ...]:
        """The metrics' names. `loss` includes the penalty; `data_loss` and the held-out losses do not."""
        names = ["loss"]
        for split in self.splits:
            prefix = "" if split == "train" else f"{split}_"
            names += [
                f"{prefix}loss" if prefix else "data_loss",
                *([prefix + self.task_metric] if self.task_metric else []),
            ]
        return tuple(names)

    def lower(self, weights: Weights, splits: dict[str, Examples], target_scale: PerOutput) -> Lowered:
        """Lowers the program that `bind` compiles."""
        return lower(_measure, self, weights, splits, target_scale, np.uint32(0))

    def bind(
        self, weights: Weights, splits: dict[str, Examples], target_scale: PerOutput, error_unit: float
    ) -> MetricsFn:
        """Compiles the evaluation, and binds it to the data.

        Args:
            weights: A full part's weights, of which only the shapes are used.
            splits: The examples of each split.
            target_scale: The scale of each target in the user's units, divided by `error_unit`.
            error_unit: The factor that turns the root-mean-square error back into the user's units.

        Returns:
            The function that evaluates a part. The loss is NaN for a member whose norm is not finite.
        """
        run = self.block.layout.compile(self.lower(weights, splits, target_scale))
        counts = np.repeat([len(splits[split].inputs) for split in self.splits], len(self.summed))

        def evaluate(weights: Weights, l2: np.ndarray) -> np.ndarray:
            totals = run(weights, splits, target_scale, np.uint32(-(-len(l2) // self.layout.width)))
            metrics = np.asarray(totals)[: len(l2)].T.astype(np.float64, order="C")
            metrics[1:] /= counts[:, None]
            with np.errstate(invalid="ignore", over="ignore"):
                finite = np.isfinite(metrics[0])
                metrics[0] = np.where(finite, metrics[1] + l2 / 2 * metrics[0], np.nan)
                if self.task_metric == "rmse":
                    metrics[2::2] = error_unit * np.sqrt(metrics[2::2])
            return metrics

        return evaluate
