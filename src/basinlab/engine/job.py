"""Describes one cell to the engine: what to train, on which data, and from which initializations."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import jax
import numpy as np

from basinlab.engine import streams
from basinlab.engine.block import Examples
from basinlab.engine.compiler import arithmetic
from basinlab.engine.landscape import Landscape
from basinlab.engine.loop import Program, Shared, Traits
from basinlab.engine.metrics import Evaluator
from basinlab.engine.shapes import MemberIds, PerOutput, WeightMatrix
from basinlab.engine.starts import Starts

CURVE_POINTS = 32

Arrays = tuple[Shared, dict[str, Examples], PerOutput]  # with the evaluator's splits and target scale


def rungs(epochs: int) -> list[int]:
    """Returns the epochs at which divergence is checked: 0, the rounded powers of √2, and the last epoch."""
    powers = {round(2 ** (step / 2)) for step in range(2 * epochs.bit_length())}
    return sorted({0, epochs} | {epoch for epoch in powers if epoch < epochs})


def curve_epochs(epochs: int) -> list[int]:
    """Returns the epochs at which the learning curves are recorded.

    They are those of `rungs`, without as many early ones as it takes to leave CURVE_POINTS. Powers of two
    stay.
    """
    points = rungs(epochs)
    droppable = [epoch for epoch in points[:-1] if epoch & (epoch - 1)]
    return sorted(set(points) - set(droppable[: max(0, len(points) - CURVE_POINTS)]))


@dataclass(frozen=True, eq=False)
class Job:
    """Member number = start × orders + order; with `orders` None, each start has an order of its own.

    Each of `numbers` is one value for the cell, or an array with one for each member.
    """

    program: Program
    splits: dict[str, tuple[np.ndarray, np.ndarray]]  # inputs and targets; "train" comes first
    starts: Starts
    inits: int
    orders: int | None
    seed: int
    epochs: int
    numbers: dict[str, float | np.ndarray]
    score: str | None = None
    units: np.ndarray | float = 1.0  # of the targets, for the root-mean-square error
    snapshots: tuple[int, ...] = ()
    table: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint32))  # for the order's own use

    @property
    def members(self) -> int:
        """The number of members."""
        return self.inits * (self.orders or 1)

    @property
    def examples(self) -> int:
        """The number of training examples."""
        return len(self.splits["train"][0])

    @property
    def unit(self) -> float:
        """The largest target scale. Errors are measured in it, so that their squares stay within float32."""
        return float(np.max(self.units))

    @property
    def steps(self) -> int:
        """The number of updates in an epoch."""
        return -(-self.examples // self.program.batch_size)

    @cached_property
    def meter(self) -> Evaluator:
        """What evaluates this job's metrics."""
        return Evaluator(self.program.objective, self.program.layout, tuple(self.splits), self.score)

    @cached_property
    def curve_epochs(self) -> list[int]:
        """The epochs at which the learning curves are recorded, including those of the snapshots."""
        return sorted({*curve_epochs(self.epochs), *self.snapshots})

    @property
    def given(self) -> dict[str, np.ndarray]:
        """The arrays stored with the cell: the order's table, and each hyperparameter that varies."""
        return {"table": self.table} | {
            name: value for name, value in self.numbers.items() if isinstance(value, np.ndarray)
        }

    def with_given(self, given: dict[str, np.ndarray]) -> "Job":
        """Returns a copy of the job with these arrays, which are named as in `given`."""
        numbers = self.numbers | {name: array for name, array in given.items() if name != "table"}
        return replace(self, table=given.get("table", self.table), numbers=numbers)

    @property
    def landscape(self) -> Landscape:
        """The loss on the training set. It exists only if all members have the same weight decay."""
        return Landscape(self.program.objective, *self.splits["train"], float(self.numbers["l2"]))

    def start_numbers(self, members: MemberIds) -> MemberIds:
        """Returns which of the cell's initializations each of these members has."""
        return members // (self.orders or 1)

    def order_numbers(self, members: MemberIds) -> MemberIds:
        """Returns which of the cell's orders each of these members has."""
        return members if self.orders is None else members % self.orders

    def start_weights(self, members: range) -> WeightMatrix:
        """Returns the initial weights of consecutive members."""
        ids = self.start_numbers(np.arange(members.start, members.stop))
        with np.errstate(over="ignore"):
            starts = self.starts(range(int(ids[0]), int(ids[-1]) + 1)).astype(self.program.dtype)
        return starts[ids - ids[0]]

    def starts_of(self, members: MemberIds) -> WeightMatrix:
        """Returns the initial weights of any ascending members. Short gaps are drawn too, to save calls."""
        runs = np.split(members, np.flatnonzero(np.diff(members) > 8) + 1)
        return np.concatenate(
            [self.start_weights(range(each[0], each[-1] + 1))[each - each[0]] for each in runs]
        )

    def traits(self, members: MemberIds) -> Traits:
        """Returns the hyperparameters and orders of these members, as NumPy arrays."""
        dtype, orders = self.program.dtype, self.order_numbers(members)
        numbers = {
            name: np.broadcast_to(value, self.members)[members].astype(dtype)
            for name, value in self.numbers.items()
        }
        stream = streams.key_data(self.seed, streams.ORDERS, orders)
        return Traits(numbers, orders.astype(np.uint32), stream)  # type: ignore[arg-type]

    def _arrays(self, convert: Callable[[np.ndarray, Any], Any]) -> Arrays:
        dtype = self.program.dtype
        splits = {
            name: Examples(*(convert(array, dtype) for array in pair)) for name, pair in self.splits.items()
        }
        units = convert(np.broadcast_to(self.units / self.unit, self.program.objective.outputs), dtype)
        return Shared(splits["train"], convert(self.table, self.table.dtype)), splits, units

    def shapes(self) -> Arrays:
        """Returns the shapes and dtypes of the arrays of `on_device`, without copying any data."""
        return self._arrays(lambda array, dtype: jax.ShapeDtypeStruct(array.shape, dtype))

    def on_device(self) -> Arrays:
        """Returns the job's data on the device, in the job's precision."""
        return _on_device(self)


@lru_cache(maxsize=2)  # a job's parts share one copy of its data, and finished jobs release theirs
def _on_device(job: Job) -> Arrays:
    with arithmetic(job.program.dtype):
        return job._arrays(lambda array, dtype: jax.device_put(array.astype(dtype, copy=False)))
