"""Describes one cell to the engine: what to train, on which data, and from which initializations."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, UInt32

from basinlab.engine import streams
from basinlab.engine.block import Examples
from basinlab.engine.compiler import arithmetic
from basinlab.engine.forks import Window
from basinlab.engine.hyperparams import Hyperparams, MemberHyperparams
from basinlab.engine.initializers import Initializer
from basinlab.engine.landscape import Landscape
from basinlab.engine.loop import Program, SharedArrays
from basinlab.engine.metrics import Evaluator
from basinlab.engine.recording import Metric
from basinlab.engine.shapes import MemberIds, PerOutput, WeightMatrix

CURVE_POINTS = 32

Arrays = tuple[SharedArrays, dict[str, Examples], PerOutput]  # with the evaluator's splits and target scale


def divergence_check_epochs(epochs: int) -> list[int]:
    """Returns the epochs at which divergence is checked: 0, the rounded powers of √2, and the last epoch."""
    powers = {round(2 ** (step / 2)) for step in range(2 * epochs.bit_length())}
    return sorted({0, epochs} | {epoch for epoch in powers if epoch < epochs})


def curve_epochs(epochs: int) -> list[int]:
    """Returns the epochs at which the learning curves are recorded.

    They are the epochs at which divergence is checked, without as many early ones as it takes to leave
    CURVE_POINTS. Powers of two always stay.
    """
    points = divergence_check_epochs(epochs)
    droppable = [epoch for epoch in points[:-1] if epoch & (epoch - 1)]
    return sorted(set(points) - set(droppable[: max(0, len(points) - CURVE_POINTS)]))


@dataclass(frozen=True, eq=False)
class Population:
    """A cell's members: their initializations, crossed with their orders.

    Attributes:
        initializer: Gives the initial weights.
        inits: The number of initializations.
        orders: The number of orders, so that a member's id is its init id × `orders` + its order id. With
            None, each initialization has one member, with an order of its own.
        seed: The seed of the orders' random streams.
    """

    initializer: Initializer
    inits: int
    orders: int | None
    seed: int

    def init_ids(self, members: MemberIds) -> MemberIds:
        """Returns which of the initializations each of these members has."""
        return members // (self.orders or 1)

    def with_same_init(self, members: MemberIds) -> MemberIds:
        """Returns all the members that have the initialization of any of these, in ascending order."""
        orders = self.orders or 1
        return (np.unique(self.init_ids(members))[:, None] * orders + np.arange(orders)).ravel()

    def one_for_each_init(self, members: MemberIds) -> MemberIds:
        """Returns the first of these members that has each initialization."""
        return members[np.unique(self.init_ids(members), return_index=True)[1]]

    def order_ids(self, members: MemberIds) -> MemberIds:
        """Returns which of the orders each of these members has."""
        return members if self.orders is None else members % self.orders


class Scoring(NamedTuple):
    """How members are evaluated besides their loss.

    Attributes:
        task_metric: "accuracy", "rmse" or None.
        target_scale: The size of one unit of each target in the user's units, for "rmse".
    """

    task_metric: str | None = None
    target_scale: Float[np.ndarray, " outputs"] | float = 1.0

    @property
    def error_unit(self) -> float:
        """The largest target scale. Errors are measured in it, so that their squares stay within float32."""
        return float(np.max(self.target_scale))


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """Everything that the engine needs to train one cell.

    Attributes:
        program: What is compiled in.
        splits: The inputs and targets of each split, with "train" first.
        population: The members.
        epochs: The number of epochs to train for.
        hyperparams: The hyperparameters that are not compiled in.
        scoring: The metric that is reported beside the loss.
        snapshots: The epochs after which the weights are kept.
        order_table: The sequences (orders, epochs, examples) of an order that is listed beforehand. For
            other orders it is empty.
        metrics: What is recorded beside the losses and the task's metric.
        record_every: The epochs between the points of the learning curves. With None, they are spaced
            logarithmically.
        window: For a forked order, the updates in which the members of one initialization can differ.
    """

    program: Program
    splits: dict[str, tuple[np.ndarray, np.ndarray]]
    population: Population
    epochs: int
    hyperparams: Hyperparams[Any]
    scoring: Scoring = field(default_factory=Scoring)
    snapshots: tuple[int, ...] = ()
    order_table: UInt32[np.ndarray, "..."] = field(default_factory=lambda: np.zeros(0, np.uint32))
    metrics: tuple[Metric, ...] = ()
    record_every: float | None = None
    window: Window | None = None

    @property
    def members(self) -> int:
        """The number of members."""
        return self.population.inits * (self.population.orders or 1)

    @property
    def examples(self) -> int:
        """The number of training examples."""
        return len(self.splits["train"][0])

    @property
    def steps_per_epoch(self) -> int:
        """The number of updates in an epoch."""
        return -(-self.examples // self.program.batch_size)

    @property
    def shared_epochs(self) -> int:
        """The number of whole epochs before a fork, in which an initialization's members are equal."""
        return self.window.fork // self.steps_per_epoch if self.window else 0

    def is_shared_at(self, epoch: int) -> bool:
        """Returns whether a member after this many epochs can stand for the others of its initialization."""
        return self.shared_epochs > 0 and epoch <= self.shared_epochs

    @property
    def has_shared_order(self) -> bool:
        """Whether any update lies outside a fork's window, and so follows its initialization's own order."""
        if self.window is None:
            return False
        return self.window.fork > 0 or self.window.rejoin < self.epochs * self.steps_per_epoch

    @cached_property
    def evaluator(self) -> Evaluator:
        """What evaluates this job's metrics."""
        return Evaluator(
            self.program.objective, self.program.layout, tuple(self.splits), self.scoring.task_metric
        )

    @property
    def metric_names(self) -> tuple[str, ...]:
        """The names of all the learning curves: the evaluator's, and then those of `metrics`."""
        return (*self.evaluator.names, *(metric.name for metric in self.metrics))

    @property
    def updates_between_points(self) -> float:
        """`record_every` in updates, from one update to the whole of training."""
        assert self.record_every is not None
        return max(min(self.record_every, self.epochs) * self.steps_per_epoch, 1)

    @cached_property
    def curve_updates(self) -> Int[np.ndarray, " points"]:
        """The numbers of updates after which the learning curves are recorded.

        They include the snapshots and the end. Each multiple of `record_every` moves to the nearest update.
        """
        steps, total = self.steps_per_epoch, self.epochs * self.steps_per_epoch
        if self.record_every is None:
            points = steps * np.array(curve_epochs(self.epochs))
        else:
            gap = self.updates_between_points
            points = np.floor(np.arange(int(total / gap) + 1) * gap + 0.5).astype(np.int64)
        return np.union1d(points, steps * np.array([*self.snapshots, self.epochs]))

    @cached_property
    def curve_epochs(self) -> np.ndarray:
        """`curve_updates` in epochs. They are integers, unless a point lies inside an epoch."""
        whole, rest = np.divmod(self.curve_updates, self.steps_per_epoch)
        return self.curve_updates / self.steps_per_epoch if rest.any() else whole

    @property
    def stored_arrays(self) -> dict[str, np.ndarray]:
        """The arrays stored with the cell: the order's table, and each hyperparameter that varies."""
        return {"table": self.order_table} | self.hyperparams.per_member

    def with_arrays(self, arrays: dict[str, np.ndarray]) -> "Job":
        """Returns a copy of the job with these arrays, which are named as in `stored_arrays`."""
        varying = {name: array for name, array in arrays.items() if name != "table"}
        hyperparams = self.hyperparams.with_per_member(varying)
        options = sorted(name for name, value in hyperparams.optimizer.items() if np.ndim(value))
        program = replace(self.program, optimizer=replace(self.program.optimizer, per_member=tuple(options)))
        table = arrays.get("table", self.order_table)
        return replace(self, program=program, order_table=table, hyperparams=hyperparams)

    @property
    def landscape(self) -> Landscape:
        """The loss on the training set. It exists only if all members have the same weight decay."""
        return Landscape(self.program.objective, *self.splits["train"], float(self.hyperparams.l2))

    def consecutive_initial_weights(self, members: range) -> WeightMatrix:
        """Returns the initial weights of consecutive members."""
        ids = self.population.init_ids(np.arange(members.start, members.stop))
        with np.errstate(over="ignore"):
            drawn = self.population.initializer(range(int(ids[0]), int(ids[-1]) + 1))
            return drawn.astype(self.program.dtype)[ids - ids[0]]

    def initial_weights(self, members: MemberIds) -> WeightMatrix:
        """Returns the initial weights of any ascending members. Short gaps are drawn too, to save calls."""
        runs = np.split(members, np.flatnonzero(np.diff(members) > 8) + 1)
        return np.concatenate(
            [self.consecutive_initial_weights(range(each[0], each[-1] + 1))[each - each[0]] for each in runs]
        )

    def member_hyperparams(self, members: MemberIds) -> MemberHyperparams:
        """Returns the hyperparameters and orders of these members, as NumPy arrays."""
        dtype, orders = self.program.dtype, self.population.order_ids(members)
        values = jax.tree.map(
            lambda value: np.broadcast_to(value, self.members)[members].astype(dtype), self.hyperparams
        )
        stream = streams.key_data(self.population.seed, streams.ORDERS, orders)
        arrays: list[Any] = [orders.astype(np.uint32), stream]
        if self.window is not None:
            inits = self.population.init_ids(members)
            arrays.append(streams.key_data(self.population.seed, streams.SHARED_ORDERS, inits))
            arrays.append(np.tile(np.array(self.window, np.uint32), (len(members), 1)))
        return MemberHyperparams(values, *arrays)

    def _arrays(self, convert: Callable[[np.ndarray, Any], Any]) -> Arrays:
        dtype = self.program.dtype
        splits = {
            name: Examples(*(convert(array, dtype) for array in pair)) for name, pair in self.splits.items()
        }
        relative = self.scoring.target_scale / self.scoring.error_unit
        target_scale = convert(np.broadcast_to(relative, self.program.objective.outputs), dtype)
        table = convert(self.order_table, self.order_table.dtype)
        return SharedArrays(splits["train"], table), splits, target_scale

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
